"""Writing messages: new lines, pastes, history and completion."""

import pytest
from textual.events import Key

from ctxchat.core.entries import UserMessage
from ctxchat.ui.keyboard import LONGEST_PASTE

LOG = "".join(f"line {n}\tok\r\n" for n in range(5000))


def last_said(mock):
    return mock.requests[-1].messages[-1].text


@pytest.mark.parametrize("key", ["\x1b[13;2u", "\x1b[13;3u", "\x1b\r", "\n", "\\\r"])
async def test_each_newline_key_adds_a_line(start, mock, key):
    async with start() as user:
        await user.type(f"one{key}two")
        assert (user.draft, mock.requests) == ("one\ntwo", [])
        assert "Ctrl+J new line" in user.screen


async def test_keys_in_one_burst_act_in_order(start, mock):
    async with start() as user:
        await user.type("helo\x1b[Dl\x1b[Cx\x7f!\rnext")
        await user.sees("Fine.")
        assert (last_said(mock), user.draft) == ("hello!", "next")


async def test_text_from_an_input_method_arrives_once(start):
    async with start() as user:
        await user.type("你好\x1b[32;;32u\x1b[0;;19990:30028u\x1b[32u.")
        await user.type("\x1b[0;;" + ":".join(str(ord(c)) for c in "这是很长的一句话") + "u")
        await user.type("\x1b[99999999u")
        assert user.draft == "你好 世界 .这是很长的一句话"


async def test_a_large_paste_shows_its_cost_first_and_arrives_whole(start, mock):
    mock.window = 200_000
    async with start() as user:
        await user.paste(LOG)
        await user.sees("[Paste #1: 5,000 lines, ~", "tokens]")
        assert not mock.requests
        await user.send(" what failed?")
        await user.sees("Fine.")
        assert last_said(mock) == LOG + " what failed?"


async def test_a_chip_is_passed_deleted_and_restored_whole(start):
    async with start() as user:
        await user.paste(LOG)
        await user.sees("tokens]")
        await user.type("\x1b[D>")
        assert user.draft == ">" + LOG
        await user.type("\x1b[C\x7f")
        assert user.draft == ">"
        await user.press("ctrl+z")
        assert user.draft == ">" + LOG


async def test_a_chip_can_be_edited(start):
    async with start() as user:
        await user.paste("row\r" * 20)
        await user.press("tab")
        await user.sees("Edit the paste")
        await user.type("top\t")
        await user.press("escape")
        await user.sees("[Paste #2: 20 lines")
        assert user.draft == "top\t" + "row\n" * 20


async def test_a_coloured_log_neither_sends_itself_nor_shows_as_escapes(start, mock):
    log = "\x1b[31mFAIL\x1b[0m\ry\r\x1b]0;title\x07"
    async with start() as user:
        await user.paste(log)
        await user.press("tab")
        await user.sees("␛[31mFAIL")
        assert "\x1b" not in user.screen
        await user.press("escape")
        assert (user.draft, mock.requests) == (log.replace("\r", "\n"), [])


async def test_a_paste_over_the_limit_is_refused_and_the_draft_stays(start):
    async with start() as user:
        await user.type("keep")
        await user.paste("x" * (LONGEST_PASTE + 1))
        await user.sees("over 10,000,000 characters")
        assert user.draft == "keep"


async def test_a_message_that_can_never_fit_stays_in_the_composer(start, mock):
    text = "word " * 20_000 + "end"
    async with start() as user:
        await user.paste(text)
        await user.sees("over the limit")
        await user.type("\r")
        await user.chat.idle()
        await user.until(lambda: user.draft == text)
        await user.until(lambda: user.screen.count("7,168") >= 2)  # the meter and the refusal
        assert not mock.requests


@pytest.mark.parametrize("text", ["/[", "/unknown", "/unknown [/] x"])
async def test_a_wrong_command_is_not_lost(start, mock, text):
    async with start() as user:
        await user.send(text)
        await user.chat.idle()
        await user.until(lambda: user.draft == text)
        assert not mock.requests


async def test_a_message_may_start_with_a_path(start, mock):
    async with start() as user:
        await user.send("/usr/bin/env is missing")
        await user.sees("Fine.")
        assert last_said(mock) == "/usr/bin/env is missing"


@pytest.mark.parametrize(
    ("keys", "command"),
    [
        ("/compress\r", "/compress"),
        ("/session new\r", "/session new"),
        ("/pin\r", "/pin"),
        ("/compress \r", "/compress"),
        ("/compress of\r\r", "/compress offline"),
        ("/cont\r", "/context"),
        ("/new\r", "/session new"),
        ("/compact\r", "/compress"),
        ("/compress on the tests\r", "/compress on the tests"),
        ("/comp\x1b[B\r", "/compress offline"),
        ("/unp\t3\r", "/unpin 3"),
        ("/unp\r3\r", "/unpin 3"),
    ],
)
async def test_enter_runs_what_was_typed_or_chosen(start, keys, command):
    async with start() as user:
        submitted = []
        user.chat.submit = lambda given, **_: submitted.append(given)
        await user.type(keys)
        assert [given.text for given in submitted] == [command]


@pytest.mark.parametrize("opening", ["/", "\x10"], ids=["menu", "palette"])
@pytest.mark.parametrize(
    ("typed", "completed"),
    [("offl", "/compress offline"), ("ret", "/retry"), ("q", "/quit"), ("fork", "/session fork ")],
)
async def test_an_abbreviation_only_completes_a_command_that_changes_something(
    start, opening, typed, completed
):
    async with start() as user:
        submitted = []
        user.chat.submit = lambda given, **_: submitted.append(given)
        await user.type(opening)
        await user.send(typed)
        await user.until(lambda: user.draft == completed)
        assert not submitted


async def test_the_palette_runs_a_command_that_was_named_in_full(start, mock):
    async with start() as user:
        await user.ask("hello")
        await user.type("keep\x10")
        await user.send("retry")
        await user.until(lambda: len(mock.requests) == 2)
        assert user.draft == "keep"


async def test_completion_follows_the_folder_of_the_open_session(start, folder, tmp_path):
    other = tmp_path / "other"
    other.mkdir()
    (other / "theirs.txt").touch()
    (folder / "these.txt").touch()
    async with start() as user:
        session = user.chat.store.create(other)
        session.append(UserMessage("hello"))
        session.close()
        await user.ask(f"/session resume {session.id}")
        await user.type("@the")
        await user.sees("theirs.txt")
        assert "these.txt" not in user.screen


async def test_esc_closes_the_menu_and_keeps_the_text(start):
    async with start() as user:
        await user.type("/")
        await user.sees("Show commands and keys")
        await user.press("escape")
        await user.no_longer_sees("Show commands and keys")
        assert user.draft == "/"


async def test_a_path_is_completed_and_attached(start, mock, folder):
    (folder / "src").mkdir()
    (folder / "src" / "my [b]notes.txt").write_text("the answer is 42")
    async with start() as user:
        await user.type("read @notes")
        await user.sees("src/my [b]notes.txt")
        await user.type("\t")
        assert user.draft == 'read @"src/my [b]notes.txt" '
        await user.type("\r")
        await user.sees("Fine.")
        assert "the answer is 42" in last_said(mock)


async def test_history_and_the_draft_survive_a_restart(start):
    async with start() as user:
        await user.ask("first")
        await user.ask("second")
        await user.type("unsent")
        session = user.chat.stored.id
    async with start(resume=session) as user:
        await user.until(lambda: user.draft == "unsent")
        await user.press("up")
        assert user.draft == "unsent"
        await user.press("ctrl+c")
        seen = []
        for key in ("up", "up", "up", "up", "down", "down", "down"):
            await user.press(key)
            seen.append(user.draft)
        assert seen == ["unsent", "second", "first", "first", "second", "unsent", ""]


async def test_a_drop_on_the_inactive_window_arrives(start):
    async with start() as user:
        await user.type("\x1b[O")
        await user.paste("/tmp/dropped.png")
        assert user.draft == "/tmp/dropped.png"


async def test_typing_beside_a_huge_paste_does_not_pass_it_on_at_each_key(start, monkeypatch):
    monkeypatch.setattr("ctxchat.ui.composer.widget.HEAVY_PAUSE", 60)
    async with start() as user:
        await user.paste(LOG * 4)
        await user.sees("tokens]", "over the limit")
        passed, set_draft, session = [], user.chat.set_draft, user.chat.stored.id
        monkeypatch.setattr(user.chat, "set_draft", lambda t: (passed.append(t), set_draft(t)))
        await user.press(*"why")
        assert not passed
        await user.press("ctrl+q")
    monkeypatch.setattr("ctxchat.ui.composer.widget.HEAVY_PAUSE", 0.01)
    async with start(resume=session) as user:
        await user.until(lambda: user.draft == LOG * 4 + "why")
        await user.press("?")
        await user.until(lambda: user.chat.stored.state("draft").endswith("why?"))


async def test_history_reaches_other_sessions_until_they_are_deleted(start):
    async with start() as user:
        await user.ask("the oldest")
    async with start() as user:
        await user.ask("a secret")
        await user.ask("the oldest")
        secret = user.chat.stored.id
    async with start() as user:
        await user.ask("the newest")
        for shown in ("the newest", "the oldest", "a secret", "a secret"):
            await user.press("up")
            await user.until(lambda shown=shown: user.draft == shown)
        await user.press("down", "down", "down")
        user.chat.submit(f"/session delete {secret}")
        await user.sees("Deleted")
        await user.type("\x1b[A" * 4 + "!")
        await user.until(lambda: user.draft == "the oldest!")


async def test_ctrl_d_deletes_while_there_is_text_and_else_quits(start):
    async with start() as user:
        await user.type("a\x04")
        await user.press("left", "ctrl+d")
        assert (user.draft, user.app.is_running) == ("", True)
        user.app.post_message(Key("ctrl+d", None))
        await user.until(lambda: user.app.return_code is not None)
