"""The approval prompt, and what must not answer it."""

import threading

import pytest

from ctxchat.core.config.load import folder_rules
from ctxchat.ui import approval_queue
from tests.support.mock import Answer
from tests.support.talk import in_turn

READY = "Enter confirm"


@pytest.fixture
def writing(mock, folder, monkeypatch):
    """The model writes a file once a turn."""
    monkeypatch.setattr(approval_queue, "PAUSE", 0.02)

    def script(seen):
        content = "".join(f"line {n} [/] \x1b[31m\n" for n in range(100))
        call = ("write_file", {"path": f"out{seen.number}.txt", "content": content})
        return Answer(calls=[call]) if seen.messages[-1].role == "user" else Answer("Done.")

    mock.script = script
    return folder / "out1.txt"


@pytest.mark.parametrize(("keys", "written"), [("\r", False), ("n", False), ("y", True)])
async def test_only_a_yes_allows_it(start, writing, keys, written):
    async with start() as user:
        await user.send("write it")
        await user.sees(READY, "out1.txt", "write it", "/ 7,168")
        await user.type(keys)
        await user.sees("Done.", "Enter send")
        assert writing.exists() is written


async def test_a_question_about_undoing_is_answered_with_yes_or_no(start, writing):
    async with start() as user:
        await user.send("write it")
        await user.sees(READY, "out1.txt")
        await user.type("y")
        await user.sees("Done.", "Enter send")
        await user.send("/retry")
        await user.sees(READY, "Also undo", "y Yes  n No")
        await user.type("y")
        await user.until(lambda: not writing.exists())


async def test_all_of_the_diff_can_be_read(start, writing):
    async with start() as user:
        await user.send("write it")
        await user.sees(READY, "+line 0 [/] ␛[31m")
        await user.type("\x1b[6~" * 20)
        await user.sees("+line 99 [/]")


@pytest.mark.parametrize("words", [3, 400], ids=["short lines", "long lines"])
async def test_a_one_line_edit_shows_both_its_lines_at_80_by_24(start, mock, folder, words):
    filler = "word " * words
    path = folder / "settings for the payment gateway" / f"{'long-name-' * 8}.md"
    path.parent.mkdir()
    path.write_text("".join(f"{filler}port={n} {filler}\n" for n in range(20, 40)))
    edit = ("edit_file", {"path": str(path), "old": "port=30", "new": "port=8080"})
    mock.script = lambda seen: Answer(calls=[edit])
    async with start() as user:
        await user.send("change it")
        await user.sees(READY, "+1 −1")
        rows = [row.strip("│ ") for row in user.screen.split("\n")]
        assert any(row.startswith("-") and "port=30" in row for row in rows), user.screen
        assert any(row.startswith("+") and "port=8080" in row for row in rows), user.screen
        print(user.screen)


def running(mock, *commands):
    calls = [Answer(calls=[("shell", {"command": command})]) for command in commands]
    mock.script = in_turn(*calls, Answer("Done."))


@pytest.mark.parametrize(("key", "saved"), [("a", False), ("+", True)])
async def test_a_pattern_is_shown_and_granted_at_80_by_24(start, mock, folder, writing, key, saved):
    running(mock, "echo one 2>&1 | tail -1", "echo two")
    async with start() as user:
        await user.send("go")
        await user.sees(READY, "a or + covers: shell(echo *), shell(tail *)")
        await user.sees("+ Always allow in this folder", "r Deny with a reason")
        await user.type(key)
        await user.sees("Done.")
    assert folder_rules(folder) == (("shell(echo *)", "shell(tail *)") if saved else ())


async def test_a_grant_too_long_to_show_is_not_offered(start, mock, folder, writing):
    path = folder.parent.joinpath(*["long" * 30] * 3, "note")
    mock.script = lambda seen: Answer(calls=[("read_file", {"path": str(path)})])
    async with start() as user:
        await user.send("go")
        await user.sees(READY, "y Allow once  n Deny")
        assert "for this session" not in user.screen.lower()


async def test_a_reason_reaches_the_model(start, mock, writing):
    async with start() as user:
        await user.send("write it")
        await user.sees(READY)
        await user.type("r")
        await user.send("use any other name")
        await user.sees("Done.")
        assert "use any other name" in mock.requests[-1].messages[-1].text
        assert not writing.exists()


async def test_allowing_for_the_session_asks_no_more(start, folder, writing):
    async with start() as user:
        await user.send("write it")
        await user.sees(READY)
        await user.type("a")
        await user.chat.idle()
        await user.ask("again")
        assert len(list(folder.iterdir())) == 2


async def test_typing_as_it_opens_goes_on_into_the_composer(start, mock, writing, monkeypatch):
    monkeypatch.setattr(approval_queue, "PAUSE_WHILE_WRITING", 60)
    hold, script = threading.Event(), mock.script
    mock.script = lambda seen: Answer(calls=script(seen).calls, hold=hold)
    async with start() as user:
        await user.type("write it\rand s")
        hold.set()
        await user.sees("Allow once", "Pause typing")
        await user.type("ay yay")
        assert (user.draft, writing.exists()) == ("and say yay", False)
        assert "Allow once" in user.screen


async def test_a_paste_never_answers_it(start, writing):
    async with start() as user:
        await user.send("write it")
        await user.sees(READY)
        await user.paste("\x1b[32my\r\x1b[0my\ra\r")
        await user.sees("[Paste #1", "Allow once")
        assert not writing.exists()


async def test_esc_stops_the_turn_and_closes_it(start, writing):
    async with start() as user:
        await user.send("write it")
        await user.sees(READY)
        await user.press("escape")
        await user.no_longer_sees("Allow once")
        await user.type("y")
        assert (user.draft, writing.exists()) == ("y", False)


async def test_one_that_opened_while_the_window_was_inactive_can_be_answered(start, mock, writing):
    hold, script = threading.Event(), mock.script
    mock.script = lambda seen: Answer("Done.", calls=script(seen).calls, hold=hold)
    async with start() as user:
        await user.send("write it")
        await user.type("\x1b[O")
        hold.set()
        await user.sees("Allow once")
        await user.pilot.pause(0.1)
        await user.type("\x1b[I")
        await user.sees(READY)
        await user.type("yy")
        await user.until(writing.exists)


async def test_a_message_can_be_sent_in_place_of_an_answer(start, mock, folder, monkeypatch):
    monkeypatch.setattr("ctxchat.ui.approval_queue.PAUSE_WHILE_WRITING", 0.3)
    answers = iter([Answer(calls=[("shell", {"command": "touch ran"})])])
    mock.script = lambda seen: next(answers, Answer("Fine."))
    async with start() as user:
        await user.send("go")
        await user.sees("Enter confirm")
        await user.type("just explain itt")
        await user.until(lambda: user.app.main.approvals.prompt.has_focus)
        await user.sees("Enter send this instead")
        await user.type("\x7f\r")
        await user.sees("Fine.")
        assert mock.requests[1].messages[-1].text.endswith("just explain it")
        assert not (user.app.main.approvals.prompt or (folder / "ran").exists())
