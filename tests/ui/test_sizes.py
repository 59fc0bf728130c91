"""No size of terminal crashes the app."""

import pytest

from tests.support.mock import Answer

SIZES = [(2, 24), (1, 1), (3, 3), (5, 24), (9, 2), (80, 1)]


async def squeeze(user):
    for size in [*SIZES, (80, 24)]:
        await user.pilot.resize_terminal(*size)
        await user.settle()
        assert user.screen.count("\n") == size[1] - 1
        assert user.app.bug is None


@pytest.mark.parametrize(
    "keys",
    [
        "",
        "你好 there",
        "/",
        "\x06x",
        "\x10",
        "\x12",
        "/help\r",
        "/context\r",
        "/tools\r",
        "/model\r",
    ],
)
async def test_every_screen_can_be_squeezed(start, mock, keys):
    mock.script = lambda seen: Answer(
        "# 你好\n\n- a\n\n| a | b |\n|-|-|\n| 1 | 2 |\n\n```py\nx\n```"
    )
    async with start() as user:
        await user.ask("hello")
        await user.ask("again")
        await user.type(keys)
        await squeeze(user)


async def test_an_approval_can_open_in_two_columns(start, mock):
    call = ("write_file", {"path": "a.txt", "content": "你好\n" * 30})
    mock.script = lambda seen: Answer(calls=[call])
    async with start(size=(2, 24)) as user:
        await user.send("write")
        await user.until(lambda: user.app.query("Approval"))
        await squeeze(user)
        await user.sees("Allow once", "+你好")


async def test_the_first_run_can_open_in_two_columns(start, monkeypatch):
    async with start(size=(2, 24)) as user:
        await user.app.run_action("open('setup')")
        await squeeze(user)
        await user.sees("Welcome")
