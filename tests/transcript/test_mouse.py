"""Selecting, copying, links and the wheel."""

from textual.events import MouseScrollDown, MouseScrollUp

from ctxchat.core import entries as e
from tests.support.transcripts import Stage

CODE = "def first():\n\treturn " + " + ".join(f"term_{n}" for n in range(30)) + "  \n\n字 = last"


def answering(session, text):
    session.append(e.AssistantMessage(text))
    return Stage(session)


async def drag(pilot, start, end):
    await pilot.mouse_down(offset=start)
    await pilot.hover(offset=end)
    await pilot.mouse_up(offset=end)
    return pilot.app.screen.get_selected_text()


async def wheel(pilot, kind):
    pilot.app.transcript.post_message(
        kind(pilot.app.transcript, 5, 5, 0, 0, 0, False, False, False)
    )
    await pilot.pause()


async def test_selecting_wrapped_code_gives_its_source(session):
    app = answering(
        session, f"- Try:\n  ```python\n  {CODE.replace(chr(10), chr(10) + '  ')}\n  ```"
    )
    async with app.run_test() as pilot:
        assert "↪" in app.text()
        start, end = (0, app.at("def first")[1]), (70, app.at("last")[1])
        plain = app.screen.get_style_at(*app.at("first"))
        assert await drag(pilot, start, end) == CODE
        assert app.screen.get_style_at(*app.at("first")).bgcolor != plain.bgcolor
        assert await drag(pilot, end, start) == CODE


async def test_selecting_wrapped_prose_gives_one_line(session):
    text = "Start " + "and then some more " * 12 + "finish"
    app = answering(session, f"{text} beyond")
    async with app.run_test() as pilot:
        x, y = app.at("finish")
        assert await drag(pilot, app.at("Start"), (x + 5, y)) == text


async def test_a_selection_can_reach_beyond_the_view(session):
    lines = [f"row {n:02}" for n in range(60)]
    app = answering(session, "\n".join(lines))
    async with app.run_test() as pilot:
        await pilot.mouse_down(offset=(40, app.at("row 59")[1]))
        for _ in range(10):
            await wheel(pilot, MouseScrollUp)
        await pilot.hover(offset=app.at("row 10"))
        assert app.screen.get_selected_text() == "\n".join(lines[10:])


async def test_a_selection_can_span_a_jump_over_entries_that_were_never_in_view(session):
    for number in range(150):
        session.append(e.AssistantMessage(f"row {number:03}"))
    app = Stage(session)
    async with app.run_test() as pilot:
        await pilot.mouse_down(offset=(40, app.at("row 149")[1]))
        app.transcript.to_top()
        await pilot.pause()
        await pilot.hover(offset=app.at("row 001"))
        await pilot.pause()
        assert app.screen.get_selected_text().count("row") == 149


async def test_two_clicks_select_a_word_and_three_a_paragraph(session):
    paragraph = "Open 文件 src/a_b.py, " + "then go on " * 12 + "to the end."
    app = answering(session, f"Before\n\n{paragraph}\n\nAfter")
    async with app.run_test() as pilot:
        await pilot.double_click(offset=app.at("b.py"))
        assert app.screen.get_selected_text() == "src/a_b.py"
        await pilot.triple_click(offset=app.at("the end"))
        assert app.screen.get_selected_text() == paragraph


async def test_the_copy_label_gives_its_own_block(session):
    app = answering(session, f"```sh\nls\n```\n\n```python\n{CODE}\n```")
    async with app.run_test() as pilot:
        await pilot.click(offset=(app.at("copy")[0], app.at("python")[1]))
        assert app.copied == [CODE]
        assert await app.transcript.code_blocks() == ["ls", CODE]


async def test_only_web_links_open(session):
    app = answering(session, "[web](https://a.example/x) [file](file:///etc/passwd) <ssh://host>")
    async with app.run_test() as pilot:
        for label in ("web", "file", "passwd", "ssh"):
            await pilot.click(offset=app.at(label))
        assert app.opened == ["https://a.example/x"]


async def test_the_wheel_and_the_indicator_move_the_view(session):
    app = answering(session, "\n\n".join(f"row {n}." for n in range(200)))
    async with app.run_test() as pilot:
        await wheel(pilot, MouseScrollUp)
        assert app.at("▐")[1] > 20
        await wheel(pilot, MouseScrollDown)
        assert app.transcript.following
        await wheel(pilot, MouseScrollUp)
        await pilot.click(offset=(79, 12))
        assert "row 102." in app.text()
        assert 9 < app.at("▐")[1] < 14
