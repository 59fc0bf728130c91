"""How each kind of entry styles on screen."""

import re
import typing

import pytest

from ctxchat.core import entries as e
from ctxchat.core import events
from ctxchat.core.files.diffs import unified_diff
from ctxchat.core.messages import ToolCall
from ctxchat.core.text import visible
from ctxchat.ui.transcript.cards import card
from ctxchat.ui.transcript.layout import lay_out
from tests.support.transcripts import ANSWER, Stage, every_kind

TALL = (130, 160)


def fill(session, entries):
    for entry in entries:
        session.append(entry)
    return session


def test_the_sample_has_every_kind():
    assert {type(entry) for entry in every_kind()} == set(typing.get_args(e.Entry))


async def test_an_empty_session_teaches_the_first_step_until_there_is_a_message(session):
    app = Stage(session)
    async with app.run_test() as pilot:
        assert "Type a message below" in app.text()
        app.transcript.show(events.EntryLogged(session.append(e.UserMessage("hello"))))
        await pilot.pause()
        assert app.text().split() == ["❯", "hello", "#1"]


async def test_details_are_folded_until_asked_for(session):
    app = Stage(fill(session, every_kind()))
    details = ["Look at the code first", "def load_rows", "Never touch", "A faster import", "slow"]
    async with app.run_test(size=TALL) as pilot:
        for shown in [
            "recalled 1 passage",
            "read_file src/importer.py",
            "FAILED test_import.py",
            "small-model · 5,210 in (4,096 cached) · 312 out · 4.2 s",
            "Left the view: messages #1 to #2",
            "■ Stopped",
            "M src/importer.py",
        ]:
            assert shown in app.text()
        assert not [text for text in details if text in app.text()]
        await pilot.click(offset=app.at("Summary"))
        assert [text for text in details if text in app.text()] == ["A faster import"]
        app.transcript.toggle_details()
        await pilot.pause()
        assert all(text in app.text() for text in details)


@pytest.mark.parametrize("theme", ["dark", "light"])
async def test_each_outcome_has_its_own_words_symbol_and_colour(session, theme):
    app = Stage(fill(session, every_kind()), theme)
    heads = ["✓ Compression succeeded", "▲ Compression degraded", "✗ Compression failed"]
    async with app.run_test(size=TALL):
        assert len({app.screen.get_style_at(*app.at(head)).color for head in heads}) == 3


@pytest.mark.parametrize(
    ("stop", "detail", "shown"),
    [
        ("length", "", "■ Cut off at the output limit\n"),
        ("refused", "RECITATION", "■ Refused or filtered (RECITATION)"),
        ("error", "[/odd]\x1b", "■ Cut off by an error ([/odd]␛)"),
        ("done", "paused", "■ Ended for an unknown reason (paused)"),
    ],
)
async def test_a_reply_that_ended_early_gives_the_reason(session, stop, detail, shown):
    app = Stage(fill(session, [e.AssistantMessage("Half", stop=stop, stop_detail=detail)]))
    async with app.run_test():
        assert shown in app.text()


async def test_a_long_reason_is_shown_whole(session):
    reason = " ".join(f"cause{n}" for n in range(60))
    app = Stage(fill(session, [e.Compression("failed", 1, 1, reason)]))
    async with app.run_test():
        assert set(reason.split()) <= set(app.text().split())


async def test_without_colour_everything_is_grey_and_speakers_keep_their_signs(
    session, monkeypatch
):
    monkeypatch.setenv("NO_COLOR", "1")
    app = Stage(fill(session, every_kind()))
    async with app.run_test(size=TALL):
        strips = app.transcript.render_lines(app.transcript.size.region)
        styles = {segment.style for strip in strips for segment in strip}
        assert all(len(set(c.triplet)) == 1 for s in styles for c in (s.color, s.bgcolor))
        assert "❯ Why does" in app.text()
        assert "● It commits" in app.text()


async def test_a_change_of_theme_repaints(session):
    app = Stage(fill(session, every_kind()))
    async with app.run_test() as pilot:
        app.theme = "light"
        await pilot.pause()
        style = app.screen.get_style_at(0, 0)
        assert sum(style.bgcolor.triplet) > sum(style.color.triplet)


@pytest.mark.parametrize(
    "text", [" [/]", " [b", " [x=1,y=2]", " [@click=app.quit]x", " \x1b]0;t\x07"]
)
async def test_markup_and_escapes_are_shown_literally_everywhere(session, text):
    app = Stage(fill(session, every_kind(text)))
    async with app.run_test(size=TALL) as pilot:
        call = ToolCall("c", f"tool{text}", f"broken{text}")
        for event in [
            events.Noticed(f"notice{text}"),
            events.Reported(f"report{text}"),
            events.ReasoningDelta(f"thought{text}"),
            events.TextDelta(f"delta{text}"),
            events.ToolStarted(call),
            events.ToolPrinted("c", f"printed{text}"),
        ]:
            app.transcript.show(event)
        app.transcript.toggle_details()
        await pilot.pause()
        for start in [
            *("minutes?", "import.log", "slow", "schema.", "first.", "read_file", "importer.py"),
            *("load_rows():", "each row.", "small-model", "faster import.", "timed out.", "500."),
            *("notice", "report", "thought", "delta", "tool", "broken", "printed"),
        ]:
            assert visible(start + text) in app.text()
        assert app.text() == visible(app.text())


async def test_a_running_tool_shows_its_tail_until_its_result_arrives(session):
    app, call = Stage(session), ToolCall("a", "shell", '{"command": "make"}')
    async with app.run_test() as pilot:
        app.transcript.show(events.ToolStarted(call))
        app.transcript.show(events.ToolPrinted("a", "compiling\nlinking"))
        await pilot.pause()
        assert re.search("shell make +running", app.text())
        assert "linking" in app.text()
        app.transcript.show(events.EntryLogged(session.append(e.ToolResult(call, "linking"))))
        await pilot.pause()
        assert app.text().split() == ["✓", "▸", "shell", "make", "1", "line", "#1"]


@pytest.mark.parametrize("text", ["\n".join(f"log {n}" for n in range(3000)), "x" * 10**6], ids=len)
async def test_a_long_message_folds_to_its_start_and_end(session, text):
    app = Stage(fill(session, [e.UserMessage(f"First\n{text}\nWhy?")]))
    async with app.run_test() as pilot:
        assert "First" in app.text()
        assert "Why?" in app.text()
        await pilot.click(offset=app.at(" more "))
        assert "First" in app.text()
        assert "Why?" not in app.text()
        app.transcript.to_end()
        await pilot.pause()
        await pilot.click(offset=app.at("show less"))
        assert "First" in app.text()


async def test_notices_keep_their_place_among_entries(session):
    app = Stage(fill(session, [e.UserMessage("one")]))
    async with app.run_test() as pilot:
        app.transcript.show(events.Noticed("two"))
        app.transcript.show(events.Reported("three"))
        app.transcript.show(events.TextDelta("five"))
        app.transcript.show(events.EntryLogged(session.append(e.Note("four"))))
        app.transcript.show(events.TurnEnded("error", session.id))
        await pilot.pause()
        words = [word for word in app.text().split() if word.isalpha()]
        assert words[:5] == ["one", "two", "three", "four", "five"]


@pytest.mark.parametrize("delta", [events.TextDelta, events.ReasoningDelta])
@pytest.mark.parametrize("saved", [False, True])
async def test_a_reply_that_was_not_saved_says_so(session, delta, saved):
    app = Stage(fill(session, [e.AssistantMessage("Earlier")]))
    async with app.run_test() as pilot:
        app.transcript.show(delta("Sow kale"))
        if saved:
            app.transcript.show(events.EntryLogged(session.append(e.AssistantMessage("Sow kale"))))
        app.transcript.show(events.TurnEnded("done" if saved else "error", session.id))
        await pilot.pause()
        assert "Sow kale" in app.text()
        assert ("Not saved" in app.text()) != saved


async def test_a_reply_that_was_not_saved_can_be_copied_until_a_newer_one_comes(session):
    app = Stage(fill(session, [e.AssistantMessage("Earlier")]))
    async with app.run_test():
        app.transcript.show(events.TextDelta("Sow kale"))
        app.transcript.show(events.TurnEnded("error", session.id))
        assert await app.transcript.last_answer() == "Sow kale"
        app.transcript.show(events.EntryLogged(session.append(e.AssistantMessage("Later"))))
        assert await app.transcript.last_answer() == "Later"


@pytest.mark.parametrize("width", range(-3, 13))
def test_every_piece_has_a_row_at_any_width(width):
    for entry in [*every_kind(), e.AssistantMessage(f"{ANSWER}\n---\n```\n\n字\n```")]:
        assert all(lay_out(piece, width) for piece in card(entry, lambda _: True))


@pytest.mark.parametrize("size", [(1, 1), (1, 24), (2, 24), (3, 24), (4, 2), (12, 3), (20, 5)])
async def test_a_tiny_window_is_survived(session, size):
    app = Stage(fill(session, [*every_kind(), e.AssistantMessage(ANSWER)]))
    async with app.run_test(size=(80, 24)) as pilot:
        app.transcript.toggle_details()
        app.transcript.page(-3)
        await pilot.resize_terminal(*size)
        await pilot.click(offset=(0, 0))
        for _ in range(12):
            app.transcript.page(-1)
            await pilot.pause()
            strips = app.transcript.render_lines(app.transcript.size.region)
            assert {sum(s.cell_length for s in strip) for strip in strips} == {size[0]}


@pytest.mark.parametrize("resumed", [False, True])
@pytest.mark.parametrize(
    ("changes", "notes", "faded"),
    [
        ([e.Dropped((2,))], ["dropped #2"], ["two"]),
        ([e.Rewound(3)], ["old branch #3", "old branch #4"], ["three", "succeeded"]),
        ([e.Undone(4)], ["undone #4"], ["succeeded"]),
        ([e.Pinned("a copy", 1)], ["pinned #1"], []),
        ([e.Pinned("a copy", 1), e.Unpinned(5)], [], []),
    ],
)
async def test_what_became_of_an_entry_is_marked(session, resumed, changes, notes, faded):
    said = [e.UserMessage("one"), e.AssistantMessage("two"), e.UserMessage("three")]
    app = Stage(fill(session, [*said, e.Compression("success", 9, 1), *changes * resumed]))
    async with app.run_test(size=TALL) as pilot:
        for change in changes * (not resumed):
            app.transcript.show(events.EntryLogged(session.append(change)))
        await pilot.pause()
        assert re.findall(r"(?m)  ([a-z][a-z ]+ #\d)$", app.text()) == notes
        assert re.findall(r"┆.*\b(one|two|three|succeeded)\b", app.text()) == faded


async def test_a_long_command_does_not_hide_how_it_ended(session):
    call = ToolCall("a", "shell", f'{{"command": "{"make all; " * 20}"}}')
    app = Stage(fill(session, [e.ToolResult(call, "Stopped.", "cancelled")]))
    async with app.run_test() as pilot:
        app.transcript.show(events.ToolStarted(call))
        await pilot.pause()
        assert "cancelled #1" in app.text()
        assert "running" in app.text()


def edited(before, after, name="app.py"):
    diff = unified_diff(before, after, name)
    added, removed = (diff.count(f"\n{sign}") for sign in "+-")
    change = e.FileChange(
        path=name, name=name, before="old", after="new", added=added - 1, removed=removed, diff=diff
    )
    return e.ToolResult(ToolCall("a", "edit_file", "{}"), "Edited.", change=change)


def squeezed(app):
    return [" ".join(row.split()) for row in app.text().strip().split("\n")]


async def test_an_edit_shows_as_a_diff_with_its_tally(session):
    before = "".join(f"row {n}\n" for n in range(1, 30))
    after = before.replace("row 5\n", "row 50\nnew\n").replace("row 20\n", "")
    app = Stage(fill(session, [edited(before, after)]))
    async with app.run_test() as pilot:
        assert squeezed(app) == [
            "✓ ▸ edit_file app.py +2 −2 #1",
            *("4 row 4", "5 -row 5", "5 +row 50", "6 +new", "7 row 6", "⋮"),
            *("20 row 19", "20 -row 20", "21 row 21"),
        ]
        colours = {app.screen.get_style_at(*app.at(text)).color for text in ("-row 5", "+new")}
        assert len(colours) == 2
        await pilot.click(offset=app.at("edit_file"))
        assert "2 row 2" in squeezed(app)


async def test_a_long_edit_shows_its_start_until_it_is_opened(session):
    name = "a/very/" * 20 + "long.py"
    app = Stage(fill(session, [edited("", "".join(f"row {n}\n" for n in range(15)), name)]))
    async with app.run_test(size=(80, 24)) as pilot:
        assert "long.py  +15 −0" in app.text() and "row 14" not in app.text()
        await pilot.click(offset=app.at("the whole diff"))
        assert "+row 14" in app.text()


async def test_a_change_deep_in_a_long_line_is_in_view(session):
    line = "x" * 5000 + " %s " + "y" * 5000 + "\n"
    app = Stage(fill(session, [edited(line % "OLD", line % "NEW")]))
    async with app.run_test(size=(80, 24)):
        assert "edit_file" in app.text() and "OLD" in app.text() and "NEW" in app.text()


async def test_a_report_of_diffs_is_drawn_as_one(session):
    first = unified_diff("-- note\nkept\n", "++ more\nkept\n", "a.sql")
    text = f"a.sql  +1 −1\nb.txt  +1 −0\n\n{first}" + unified_diff("", "\x1b[2J", "b.txt")
    app = Stage(fill(session, [e.UserMessage("/diff")]))
    async with app.run_test() as pilot:
        app.transcript.show(events.Reported(text, language="diff"))
        await pilot.pause()
        assert [row[2:] for row in squeezed(app)[2:]] == [
            *("a.sql +1 −1", "b.txt +1 −0", ""),
            *("a.sql", "1 --- note", "1 +++ more", "2 kept", ""),
            *("b.txt", "1 +␛[2J", "\\ No newline at end of file"),
        ]


async def test_a_plan_update_shows_once_and_a_steering_message_says_what_it_is(session):
    call = ToolCall("a", "update_plan", '{"plan": "1. Read"}')
    steering = e.UserMessage("Not that file", steers=True)
    app = Stage(fill(session, [e.PlanUpdated("1. Read"), e.ToolResult(call, "Done."), steering]))
    async with app.run_test():
        assert squeezed(app) == ["▸ Updated the plan", "", "❯ Not that file mid-turn #3"]
