"""Following, holding still, jumping and finding."""

import re

import pytest

from ctxchat.core import entries as e
from ctxchat.core import events
from tests.support.transcripts import ANSWER, Stage


def talk(session, turns):
    for turn in range(1, turns + 1):
        session.append(e.UserMessage(f"question {turn}?"))
        session.append(e.AssistantMessage(f"answer {turn}.\n\n" + "Some more words. " * 20))
    return session


async def stream(pilot, numbers):
    for number in numbers:
        pilot.app.transcript.show(events.TextDelta(f"- item {number}.\n"))
    await pilot.pause(0.15)


def body(app):
    """The rows without the position indicator."""
    return [row[:-1] for row in app.rows()]


async def test_the_view_holds_still_when_scrolled_up_and_follows_again_at_the_end(session):
    app = Stage(talk(session, 3))
    async with app.run_test() as pilot:
        await stream(pilot, range(100))
        assert "item 99." in app.text()
        app.transcript.page(-1)
        await pilot.pause()
        held = body(app)
        assert not app.transcript.following
        assert "more below" in app.text()
        await stream(pilot, range(100, 200))
        app.transcript.show(events.EntryLogged(session.append(e.Pinned("meanwhile"))))
        await pilot.pause()
        assert body(app) == held
        text = await app.transcript.last_answer() + "- item 200."
        app.transcript.show(events.EntryLogged(session.append(e.AssistantMessage(text))))
        await pilot.pause()
        assert body(app) == held
        await pilot.click(offset=app.at("more below"))
        assert app.transcript.following
        assert "item 200." in app.text()


async def test_the_first_token_and_the_finished_answer_wait_for_no_timer(session, monkeypatch):
    monkeypatch.setattr("ctxchat.ui.transcript.live.QUICK", 600)
    app = Stage(session)
    async with app.run_test() as pilot:
        app.transcript.show(events.TextDelta("Hel"))
        await pilot.pause()
        assert "● Hel" in app.text()
        app.transcript.show(events.TextDelta("lo"))
        await pilot.pause()
        assert "● Hello" not in app.text()
        app.transcript.show(events.EntryLogged(session.append(e.AssistantMessage("Hello"))))
        await pilot.pause()
        assert "● Hello" in app.text()


async def test_a_streamed_answer_looks_the_same_when_reopened(session):
    app = Stage(session)
    async with app.run_test(size=(80, 50)) as pilot:
        for start in range(0, len(ANSWER), 150):
            app.transcript.show(events.TextDelta(ANSWER[start : start + 150]))
            await pilot.pause(0.05)
        app.transcript.show(events.EntryLogged(session.append(e.AssistantMessage(ANSWER))))
        await pilot.pause()
        streamed = app.transcript.render_lines(app.transcript.size.region)
        app.transcript.open(session)
        await pilot.pause()
        assert app.transcript.render_lines(app.transcript.size.region) == streamed


async def test_paging_down_undoes_paging_up(session):
    app = Stage(talk(session, 20))
    async with app.run_test() as pilot:
        end = app.text()
        for direction in (-1, -1, -1, 1, 1):
            app.transcript.page(direction)
        await pilot.pause()
        assert app.text() != end
        app.transcript.page(1)
        await pilot.pause()
        assert app.text() == end
        assert app.transcript.following


async def test_resizing_keeps_the_same_words_at_the_top(session):
    session.append(e.AssistantMessage(" ".join(f"w{n:03}" for n in range(700))))
    app = Stage(talk(session, 5))
    async with app.run_test(size=(80, 12)) as pilot:
        app.transcript.to_top()
        app.transcript.page(1)
        app.transcript.page(1)
        await pilot.pause()
        before = app.text()
        word = re.search(r"w\d+", before)[0]
        for width in (50, 120, 33, 80):
            await pilot.resize_terminal(width, 12)
            assert word in "".join(app.rows()[:2])
        assert app.text() == before


async def test_jumping_goes_from_message_to_message(session):
    app = Stage(talk(session, 20))
    async with app.run_test() as pilot:
        app.transcript.to_top()
        tops = []
        for direction in (1, 1, 1, -1):
            app.transcript.jump(direction)
            await pilot.pause()
            tops.append(" ".join(app.rows()[1].split()[1:3]))
        assert tops == ["answer 1.", "question 2?", "answer 2.", "question 2?"]


@pytest.mark.parametrize("resumed", [False, True])
async def test_compression_takes_nothing_from_the_transcript(session, resumed):
    card = e.Compression("success", 900, 90, digest=e.Digest(39, "They talked."))
    talk(session, 20)
    if resumed:
        session.append(card)
    app = Stage(session)
    async with app.run_test() as pilot:
        if not resumed:
            app.transcript.show(events.EntryLogged(session.append(card)))
        app.transcript.toggle_details()
        await pilot.pause()
        assert "Compression succeeded" in app.text()
        assert "They talked." in app.text()
        app.transcript.to_top()
        await pilot.pause()
        assert "question 1?" in app.text()


async def test_find_goes_back_from_the_newest_match_and_wraps(session):
    session.append(e.UserMessage("needle one"))
    talk(session, 10).append(e.AssistantMessage("NEEDLE two" + "\n\nfar" * 40 + "\n\nneedle three"))
    talk(session, 10).append(e.AssistantMessage("Done.", reasoning="needle [four]"))
    app = Stage(session)
    async with app.run_test() as pilot:
        for text, rank in [("[four]", 3), ("three", 2), ("two", 2), ("one", 1), ("[four]", 3)]:
            assert await app.transcript.find("Needle", -1) == (rank, 3)
            await pilot.pause()
            x, y = app.at(f" {text}")
            assert app.screen.get_style_at(x - 1, y).bold
        assert await app.transcript.find("[(absent", 1) == (0, 0)
        assert await app.transcript.find("", 0) == (0, 0)
        await pilot.pause()
        assert not app.screen.get_style_at(x - 1, y).bold


async def test_sending_a_message_returns_to_the_end(session):
    app = Stage(talk(session, 10))
    async with app.run_test() as pilot:
        app.transcript.to_top()
        app.transcript.show(events.EntryLogged(session.append(e.UserMessage("new"))))
        await pilot.pause()
        assert "❯ new" in app.text()


async def test_typing_a_search_reads_the_log_once(session, monkeypatch):
    app = Stage(talk(session, 100))
    async with app.run_test():
        read, after = [], session.after
        monkeypatch.setattr(session, "after", lambda *at: read.append(after(*at)) or read[-1])
        for text in ("q", "qu", "question 7", "quest"):
            assert (await app.transcript.find(text, -1))[1]
        assert sum(map(len, read)) == session.last_seq
