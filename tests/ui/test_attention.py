"""The window's title, and the notifications that call the user back."""

import re
import threading

import pytest

from ctxchat.ui import attention
from tests.support.mock import Answer

FOCUS, BLUR = "\x1b[I", "\x1b[O"


@pytest.fixture
def written(monkeypatch):
    from ctxchat.ui.app import ChatApp

    sequences = []
    monkeypatch.setattr(ChatApp, "write_to_terminal", lambda _, text: sequences.append(text))
    monkeypatch.setattr(attention, "LONG_TURN", 0)
    monkeypatch.delenv("TMUX", raising=False)
    return sequences


def titles(written):
    return re.findall("\x1b]2;(.*?)\x07", "".join(written))


def notifications(written):
    return re.findall("\x1b]9;(.*?)\x07\x07", "".join(written))


@pytest.mark.parametrize(
    ("focus", "away_after", "long_turn", "called"),
    [
        (BLUR, 60, 0, True),
        (BLUR, 0, 60, False),
        (FOCUS, 0, 0, False),
        ("", 0, 0, True),
        ("", 60, 0, False),
    ],
)
async def test_only_a_long_turn_calls_back_and_only_whoever_is_away(
    start, mock, written, monkeypatch, focus, away_after, long_turn, called
):
    monkeypatch.setattr(attention, "AWAY_AFTER", away_after)
    monkeypatch.setattr(attention, "LONG_TURN", long_turn)
    hold = threading.Event()
    mock.script = lambda seen: Answer("Fine.", hold=hold)
    async with start() as user:
        await user.type(f"Build it\rand then\t{focus}")
        await user.until(lambda: titles(written)[-1] == "Working · Build it · ctxchat")
        hold.set()
        await user.until(lambda: not titles(written)[-1].startswith("Working"))
        assert notifications(written) == ["ctxchat: Done · Build it"] * called
        assert titles(written)[-1] == "Done · " * called + "Build it · ctxchat"
        await user.type("x")
        assert titles(written)[-1] == "Build it · ctxchat"


async def test_an_approval_calls_back_once_when_the_user_leaves(start, mock, written):
    mock.script = lambda seen: Answer(calls=[("shell", {"command": "make"})])
    async with start() as user:
        await user.type(f"{FOCUS}Build it\r")
        await user.until(lambda: titles(written)[-1].startswith("Approval needed"))
        assert not notifications(written)
        await user.type(BLUR + FOCUS + BLUR)
        [notification] = notifications(written)
        assert notification.startswith("ctxchat: Approval needed")


async def test_a_title_is_text(start, written):
    async with start() as user:
        await user.ask("hello")
        user.chat.submit("/session rename a\x07\x1b]52;c;x\x9c\x1b\\b")
        await user.until(lambda: "52;c" in titles(written)[-1])
        assert titles(written)[-1].isprintable()
        assert written[-1].count("\x1b") == written[-1].count("\x07") == 1


async def test_a_setting_turns_it_all_off(start, written):
    async with start(ui={"notify": False}) as user:
        await user.type(f"hello\r{BLUR}")
        await user.sees("Fine.", "Enter send")
        assert not written


async def test_a_command_queued_behind_the_turn_does_not_keep_it_working(start, mock, written):
    hold = threading.Event()
    mock.script = lambda seen: Answer("Fine.", hold=hold)
    async with start() as user:
        await user.type(f"Build it\r/effort low\r{BLUR}")
        await user.sees("Queued /effort")
        hold.set()
        await user.until(lambda: titles(written)[-1].startswith("Done"))
