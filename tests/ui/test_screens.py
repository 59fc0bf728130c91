"""The screens that open over the chat, the find bar, copying and themes."""

import contextlib
import sqlite3

import pytest

from ctxchat.core import paths
from ctxchat.core.commands.table import COMMANDS
from ctxchat.core.config import load
from ctxchat.core.entries import AssistantMessage, Dropped, Pinned, UserMessage
from ctxchat.core.errors import UsageError
from ctxchat.core.providers import embedded
from ctxchat.core.providers.setup import LOCAL_MODELS
from ctxchat.core.store.store import Store
from ctxchat.ui.screens.sessions import SessionDialog
from tests.support.mock import Answer

DOWN, PAGE_DOWN = "\x1b[B", "\x1b[6~"


def save_sessions(folder, count):
    with contextlib.closing(Store(paths.data_folder())) as store:
        ids = []
        for number in range(count):
            with contextlib.closing(store.create(folder)) as session:
                session.append(UserMessage(f"topic {number} [/]"))
                session.append(AssistantMessage(f"the word is zebra{number}x \x1b[2J"))
                ids.append(session.id)
        return ids


async def test_help_lists_every_command(start):
    async with start() as user:
        await user.press("f1")
        await user.sees("Commands")
        seen = ""
        for _ in range(6):
            seen += user.screen
            await user.type(PAGE_DOWN)
        assert all(command.usage in seen for command in COMMANDS)
        assert "Shift+Enter" in seen


async def test_the_palette_runs_a_command_of_the_table(start):
    async with start() as user:
        await user.press("ctrl+p")
        await user.sees("/compress cancel")
        await user.type("/context")
        await user.no_longer_sees("/compress cancel")
        await user.sees("Inspect the next request")
        await user.type("\r")
        await user.sees("The next request")


async def test_a_session_among_500_is_found_by_what_was_said(start, folder, monkeypatch):
    ids, drawn, row = save_sessions(folder, 500), [], SessionDialog._row
    monkeypatch.setattr(SessionDialog, "_row", lambda *a: drawn.append(a[1].id) or row(*a))
    async with start() as user:
        await user.send("/session")
        await user.sees("topic 499 [/]", "zebra499x ␛[2J")
        assert len(set(drawn)) < 24
        await user.type("zebra7x")
        await user.sees("topic 7 [/]")
        await user.type("\r")
        await user.until(lambda: user.chat.stored.id == ids[7])
        await user.sees("the word is zebra7x", "1 of 1")


async def test_a_damaged_session_is_flagged(start, folder):
    save_sessions(folder, 2)
    file = paths.data_folder() / paths.DATABASE_NAME
    with contextlib.closing(sqlite3.connect(file)) as db, db:
        db.execute("UPDATE entries SET body = 'torn' WHERE session = 2 AND seq = 2")
    async with start() as user:
        await user.send("/session")
        await user.sees("topic 0")
        assert user.screen.count("✗ damaged") == 1


async def test_a_session_is_renamed_and_deleted_only_after_a_yes(start, folder):
    save_sessions(folder, 2)
    async with start() as user:
        await user.send("/session")
        await user.sees("topic 1")
        await user.press("f2")
        await user.send("A [b]etter title")
        await user.sees("A [b]etter title", "topic 0")
        await user.press("ctrl+d")
        await user.sees("cannot be undone")
        await user.type("\r")
        await user.no_longer_sees("cannot be undone")
        assert len(user.chat.store.sessions()) == 2
        await user.press("ctrl+d", "y")
        await user.no_longer_sees("› A [b]etter title")
        assert [session.title for session in user.chat.store.sessions()] == ["topic 0 [/]"]


async def test_the_model_picker_lists_windows_and_takes_any_name(start):
    async with start() as user:
        await user.send("/model")
        await user.sees("› compatible/mock", "8,192")
        await user.paste("other\x1b[2J")
        await user.sees("as typed", "other␛[2J")
        await user.type("\x7f" * 4 + "\r")
        await user.until(lambda: user.app.main.meter.status.model.endswith("other"))


async def test_the_first_run_takes_a_server_address_and_remembers_it(start, mock):
    async with start(connected=False) as user:
        await user.sees("Welcome", f"{LOCAL_MODELS[0].size} download")
        await user.type(DOWN * 20 + "\r")
        await user.send(mock.url)
        await user.no_longer_sees("Welcome")
        await user.send("hello")
        await user.sees("Fine.")
        assert load.load_settings().base_url == mock.url


async def test_the_small_model_is_offered_if_the_first_cannot_be_had(start, monkeypatch):
    tried = []

    async def refuse(name, settings):
        tried.append(name)
        raise UsageError("The download was refused.")

    monkeypatch.setattr(embedded, "check", refuse)
    async with start(connected=False) as user:
        await user.sees("Welcome")
        await user.type("\r")
        await user.sees("The download was refused.", "Enter takes the smaller model")
        await user.type("\r")
        await user.until(lambda: tried == [model.name for model in LOCAL_MODELS])


async def test_a_message_typed_into_the_first_run_is_kept_and_starts_no_download(start):
    async with start(connected=False) as user:
        chosen = []
        user.chat.set_up = chosen.append
        await user.sees("Welcome")
        await user.send("hello")
        await user.sees("Your message is kept")
        assert (user.draft, chosen) == ("hello", [])


async def test_a_key_is_never_on_screen(start):
    async with start(connected=False) as user:
        await user.sees("Welcome")
        await user.type(DOWN * len(LOCAL_MODELS))
        await user.type("\r")
        await user.paste("sk-very-secret")
        await user.sees("•" * 14)
        assert "very-secret" not in user.screen


@pytest.mark.parametrize(("key", "kind"), [("p", Pinned), ("d", Dropped)])
async def test_the_inspector_shows_the_largest_first_and_acts_on_it(start, mock, key, kind):
    mock.script = lambda seen: Answer("a long [/] answer " * 100 + "the very end")
    async with start() as user:
        await user.ask("hello")
        await user.send("/context")
        await user.sees("tool schemas", "largest first", "/ 7,168")
        assert " #2 " in next(line for line in user.screen.splitlines() if "›" in line)
        await user.press("enter", "end")
        await user.sees("the very end")
        await user.press("escape", key)
        await user.until(lambda: user.chat.stored.entries(kinds=(kind,)))


async def test_what_a_screen_is_refused_is_said_there_and_stays_out_of_the_draft(start):
    async with start() as user:
        await user.ask("hello")
        await user.send("/context")
        await user.sees("largest first")
        await user.press("s", "end", "u")
        await user.chat.idle()
        await user.sees("/pins")
        await user.press("escape")
        assert user.draft == ""


async def test_a_tool_is_switched_off_in_place(start, mock):
    async with start() as user:
        await user.send("/tools")
        await user.sees("● read_file")
        await user.type(DOWN + " ")
        await user.sees("○ read_file")
        await user.press("escape")
        await user.ask("hello")
        assert "shell" in mock.requests[0].tools
        assert "read_file" not in mock.requests[0].tools


async def test_find_counts_matches_and_gives_the_keys_back(start):
    async with start() as user:
        await user.ask("needle [/] one")
        await user.ask("needle [/] two")
        await user.press("ctrl+f")
        await user.type("needle [/]")
        await user.sees("2 of 2")
        await user.type("\r")
        await user.sees("1 of 2")
        await user.press("escape")
        await user.type("x")
        assert user.draft == "x"


async def test_the_answer_a_block_and_a_selection_are_copied(start, mock):
    answer = "Use **this**:\n\n```sh\nls -l\n```\n\nor\n\n```\npwd\n```"
    mock.script = lambda seen: Answer(answer)
    async with start() as user:
        await user.ask("how?")
        await user.press("ctrl+y")
        assert user.app.clipboard == answer
        await user.ask("/copy 2")
        assert user.app.clipboard.strip() == "pwd"
        await user.sees("unconfirmed")
        await user.ask("/copy 3")
        await user.sees("has 2 code blocks")
        y, x = next(
            (y, row.index("how?"))
            for y, row in enumerate(user.screen.split("\n"), 1)
            if "how?" in row
        )
        await user.type(f"\x1b[<0;{x + 1};{y}M\x1b[<32;{x + 9};{y}M\x1b[<0;{x + 9};{y}m")
        await user.until(lambda: user.app.clipboard == "how?")


async def test_page_up_holds_the_view_and_end_follows_again(start, mock):
    mock.script = lambda seen: Answer("row\n\n" * 60)
    async with start() as user:
        await user.ask("go")
        await user.press("pageup")
        assert not user.app.main.transcript.following
        await user.press("end")
        assert user.app.main.transcript.following


async def test_the_theme_is_switched_and_remembered(start):
    async with start() as user:
        await user.ask("/theme")
        await user.until(lambda: user.app.theme == "light")
        assert load.load_settings().ui.theme == "light"
    async with start(ui={"theme": "light"}) as user:
        assert user.app.main.background_colors[1].brightness > 0.9


@pytest.mark.parametrize("size", [(20, 6), (40, 12), (250, 70)])
async def test_every_screen_survives_an_odd_size(start, size):
    async with start(size) as user:
        await user.ask("hello")
        await user.ask("again")
        for command in ("/context", "/tools", "/session", "/model", "/help"):
            await user.ask(command)
            await user.until(lambda: user.app.screen is not user.app.main)
            await user.press("down", "escape")
        assert user.app.screen is user.app.main


async def test_a_key_right_after_a_move_acts_on_the_row_moved_to(start, folder):
    save_sessions(folder, 2)
    async with start() as user:
        await user.send("/session")
        await user.sees("topic 1")
        await user.type(DOWN + "\x04")
        await user.sees("Delete “topic 0")
        await user.type("\x1b[A")
        await user.no_longer_sees("cannot be undone")


async def test_a_session_found_by_its_text_opens_at_the_match(start, mock):
    mock.script = lambda seen: Answer("More.\n\n" * 30)
    async with start() as user:
        for text in ("hello", "got ECONNRESET at 09:12", "/session new"):
            await user.ask(text)
        await user.send("/session")
        await user.sees("Sessions")
        await user.send("econnreset")
        await user.sees("❯ got ECONNRESET at 09:12", "1 of 1")


async def test_a_first_message_is_sent_at_once(start, mock):
    async with start(first="What is a monad?") as user:
        await user.sees("What is a monad?", "Fine.")
        assert [seen.messages[-1].text for seen in mock.requests] == ["What is a monad?"]


async def test_the_picker_can_open_at_once_and_a_first_message_waits_for_it(start, mock):
    async with start() as user:
        await user.ask("the earlier question")
    async with start(pick=True, first="and then?") as user:
        await user.sees("Sessions", "the earlier question")
        await user.type("earlier\r")
        await user.sees("Fine.", "❯ and then?")
        assert len(mock.requests) == 1


async def test_sending_with_no_model_opens_the_chooser_again_and_keeps_the_message(start, mock):
    async with start(connected=False) as user:
        await user.sees("Welcome")
        await user.press("escape")
        await user.send("hello")
        await user.sees("Welcome")
        await user.type(DOWN * 20 + "\r")
        await user.send(mock.url)
        await user.sees("❯ hello")
        assert "no model yet" not in user.screen
        await user.type("\r")
        await user.sees("Fine.")


async def test_skills_are_in_the_menu_the_palette_and_the_help(start, mock, folder):
    (skill := folder / ".agents/skills/review/SKILL.md").parent.mkdir(parents=True)
    skill.write_text("---\nname: review\ndescription: Look [/] for bugs\n---\nCheck every line.")
    async with start(size=(80, 70)) as user:
        for opening in ("f1", "ctrl+p"):
            await user.press(opening)
            await user.sees("/review", "Look [/] for bugs")
            await user.press("escape")
        await user.type("/revi\tthe parser\r")
        await user.sees("Fine.")
        assert "Check every line." in mock.requests[0].messages[-1].text


async def test_the_meter_and_the_inspector_show_the_budget_beside_the_window(start, mock):
    mock.window = 1_000_000
    async with start(budget=50_000) as user:
        await user.sees("/ 50,000 · window 1,000,000", "mock")
        await user.send("/context")
        await user.sees("of 50,000 tokens", "window 1,000,000 · kept")


async def test_a_session_row_shows_its_folder(start, tmp_path):
    with contextlib.closing(Store(paths.data_folder())) as store:
        store.create(tmp_path / "billing[b]").append(UserMessage("an older question"))
    async with start(pick=True) as user:
        await user.sees("an older question")
        assert "billing[b]" in next(row for row in user.screen.splitlines() if "›" in row)
