"""The work done depends on what is in view, not on the size of the session."""

import asyncio
import gc
import subprocess
import sys
import threading
from pathlib import Path

from ctxchat.core import entries as e
from ctxchat.core import events
from ctxchat.ui.transcript import live
from ctxchat.ui.transcript.layout import lay_out
from ctxchat.ui.transcript.lines import Line
from ctxchat.ui.transcript.markdown.document import Document
from ctxchat.ui.transcript.pieces import Piece
from ctxchat.ui.transcript.timeline import Timeline
from ctxchat.ui.transcript.viewport import Viewport
from tests.support.transcripts import ANSWER, Stage


class MadeUpLog:
    """A session of any length, which counts its reads."""

    def __init__(self, length):
        self.last_seq, self.reads = length, 0
        self.entries_read, self.threads, self.free = 0, set(), threading.Event()
        self.free.set()

    def entries(self, kinds):
        return []

    def before(self, seq, limit):
        self.reads += 1
        self.entries_read += limit
        self.threads.add(threading.current_thread())
        self.free.wait(10)
        return [self._entry(n) for n in range(seq - limit, seq)]

    def _entry(self, seq):
        if seq % 2:
            return e.UserMessage(f"Question {seq}", seq=seq)
        return e.AssistantMessage(f"Answer {seq}\n\n{ANSWER}", seq=seq)


async def work_to_open_and_stream(length):
    lay_out.cache_clear()
    log = MadeUpLog(length)
    app = Stage(log)
    async with app.run_test(size=(120, 40)) as pilot:
        await pilot.pause()
        assert f"Answer {length}" in app.text()
        app.transcript.show(events.TextDelta("More"))
        await pilot.pause()
        app.transcript.page(-1)
        await pilot.pause()
    assert log.entries_read < 50
    return log.reads, lay_out.cache_info().misses


async def test_ten_thousand_messages_cost_what_ten_do():
    assert await work_to_open_and_stream(10_000) == await work_to_open_and_stream(10)


async def test_moves_wait_in_order_for_a_busy_log_while_the_event_loop_goes_on():
    log = MadeUpLog(10_000)
    app = Stage(log)
    async with app.run_test() as pilot:
        log.free.clear()
        app.transcript.to_top()
        for _ in range(70):
            app.transcript.jump(1)
        while log.reads < 2:
            await asyncio.sleep(0.01)
        assert "Durability" in app.text()
        log.free.set()
        await pilot.pause()
        assert "Question 71" in app.rows()[1]
    assert threading.current_thread() not in log.threads


async def test_entries_far_from_the_view_are_forgotten():
    app = Stage(MadeUpLog(1000))
    async with app.run_test() as pilot:
        for _ in range(12):
            for _ in range(50):
                app.transcript.jump(-1)
            await pilot.pause()
        assert len(app.transcript._viewport.timeline.history._entries) < 250
        assert (await app.transcript.last_answer()).startswith("Answer 1000")


async def test_only_the_visible_end_of_a_huge_answer_is_laid_out(session):
    session.append(e.AssistantMessage("```python\n" + "".join(f"x = {n}\n" for n in range(20_000))))
    app = Stage(session)
    async with app.run_test() as pilot:
        await pilot.pause()
        assert "x = 19999" in app.text()
    assert lay_out.cache_info().misses < 20


async def test_a_huge_answer_that_comes_at_once_is_parsed_in_turns(session, monkeypatch):
    monkeypatch.setattr(live, "_SHORT_TURN", 0)
    monkeypatch.setattr(live, "_LONG_TURN", 0)
    text = "- Top\n" + "".join(f"  - item {n}\n" for n in range(2000))
    app, fed, feed = Stage(session), [], Document.feed
    loop, turn = asyncio.get_running_loop(), [0]

    def counting(document, part):
        fed.append(turn[0])
        loop.call_soon(lambda: turn.insert(0, turn.pop() + 1))
        feed(document, part)

    monkeypatch.setattr(Document, "feed", counting)
    async with app.run_test() as pilot:
        app.transcript.show(events.TextDelta(text))
        while len(fed) < 4:  # Frames go on although no more text comes.
            await pilot.pause(0.01)
        app.transcript.show(events.EntryLogged(session.append(e.AssistantMessage(text))))
        await pilot.pause()
        assert "item 1999" in app.text()
    assert len(fed) > 50 and max(map(fed.count, fed)) <= 2


def test_memory_stays_flat():
    def alive():
        gc.collect()
        return sum(isinstance(thing, Piece | Line) for thing in gc.get_objects())

    viewport, counts = Viewport(Timeline(MadeUpLog(0))), []
    for seq in range(1, 1501):
        viewport.take(events.TextDelta(f"Answer {seq}"))
        viewport.take(events.EntryLogged(e.AssistantMessage(f"Answer {seq}", seq=seq)))
        viewport.take(events.Noticed(f"Notice {seq}"))
        viewport.rows()
        if seq in (500, 1500):
            counts.append(alive())
    assert counts[1] <= counts[0] * 1.05


async def test_a_delta_repaints_one_row_and_then_nothing_runs(session, monkeypatch):
    session.append(e.UserMessage("Hello"))
    app, repainted = Stage(session), []
    async with app.run_test() as pilot:
        app.transcript.show(events.TextDelta("One\n\nTwo"))
        await pilot.pause(0.15)
        monkeypatch.setattr(app.transcript, "refresh", lambda *r, **how: repainted.append((r, how)))
        app.transcript.show(events.TextDelta(" three"))
        await pilot.pause(0.2)
        assert [(region.height, how) for (region,), how in repainted] == [(1, {})]
        assert app.transcript._frame_timer._timer is None


EMPTY_START = """
import asyncio, sys, types
from tests.support.transcripts import Stage

async def start():
    empty = types.SimpleNamespace(last_seq=0, entries=lambda kinds: [])
    async with Stage(empty).run_test() as pilot:
        await pilot.pause()
        assert "Type a message" in pilot.app.text()

asyncio.run(start())
print([name for name in sys.modules if name.startswith(("markdown_it", "pygments.lexers"))])
"""


def test_an_empty_transcript_loads_no_parser_and_no_lexer():
    root = Path(__file__).parents[2]
    loaded = subprocess.check_output([sys.executable, "-c", EMPTY_START], cwd=root, text=True)
    assert loaded.strip() == "[]"
