import re
import time
from itertools import pairwise

import pytest

from ctxchat.core.entries import Compression, Passage, ToolResult
from ctxchat.core.errors import StorageError
from ctxchat.core.events import Budget, CompressionEnded, MeterMoved
from tests.support import filler
from tests.support.mock import Answer
from tests.support.talk import SUMMARY, conversation, down, in_turn, tool_work


def reading(talk, steps, words=500, at_once=1):
    """Scripts a turn that reads a new file, or several, at each step."""
    answers = []
    for step in range(steps):
        names = [f"f{step}_{n}.txt" for n in range(at_once)]
        for name in names:
            (talk.folder / name).write_text(f"Contents of {name}. {filler.prose(words, name)}")
        answers.append(Answer(calls=[("read_file", {"path": name}) for name in names]))
    return [*answers, Answer("All read.")]


async def test_micro_compact_keeps_the_newest_two_and_the_rest_can_be_recalled(start):
    talk = await start(settings={"recall": {"auto": False}})
    talk.summarise = down
    await talk.load(tool_work(8))
    await talk.say("/compress")
    await talk.say("Go on.")
    [ended], text = talk.of(CompressionEnded), talk.sent()[-1].text
    assert (ended.state, ended.cleared, talk.chat.exit_status) == ("degraded", 6, 0)
    assert "summariser is down" in ended.reason
    assert ended.after < ended.before
    assert re.findall(r"Result (c\d)", text) == ["c6", "c7"]
    ref = re.search(r'ref="([\w-]+)"', text)[1]
    talk.answer = in_turn(Answer(calls=[("recall", {"ref": ref})]), Answer("Found."))
    await talk.say("Bring back the first.")
    assert f"Result c0_0. {filler.prose(300, 'c0_0')}" in talk.sent()[-1].messages[-1].text


async def test_a_tool_loop_carries_on_through_compressions(start):
    talk = await start()
    talk.answer = in_turn(*reading(talk, 1, words=2000, at_once=6)[:1], *reading(talk, 30))
    await talk.say("Read all of it, TASK-MARK.")
    assert talk.outcomes == ["done"]
    assert len({result.call.id for result in talk.entries(ToolResult)}) == 36
    assert len(talk.entries(ToolResult)) == 36
    assert "success" in talk.states
    assert all("Read all of it, TASK-MARK." in seen.text for seen in talk.sent())


async def test_with_the_summariser_down_results_are_cleared_in_batches(start):
    talk = await start()
    talk.summarise = down
    talk.answer = in_turn(*reading(talk, 40))
    await talk.say("Read all of it.")
    bodies = [seen.body["messages"] for seen in talk.sent()]
    assert talk.outcomes == ["done"]
    assert set(talk.states) == {"degraded"}
    assert sum(b[: len(a)] != a for a, b in pairwise(bodies)) <= len(talk.states) <= 12
    assert len(talk.sent("summary")) == 3
    assert all("Contents of" in seen.messages[-1].text for seen in talk.sent()[1:])


async def test_the_last_resort_sets_unread_results_aside_and_says_so(start):
    talk = await start()
    talk.answer = in_turn(*reading(talk, 1, words=700, at_once=12))
    await talk.say("Read all of it.")
    [ended] = talk.of(CompressionEnded)
    assert (talk.outcomes, ended.state) == (["done"], "degraded")
    assert "newest results aside" in ended.reason
    assert 0 < ended.cleared < 12


async def test_a_request_that_cannot_be_made_to_fit_is_held_with_its_text(start):
    talk = await start()
    talk.summarise = down
    await talk.load(conversation(40))
    await talk.say("Please keep me.")
    assert (talk.states, talk.outcomes, talk.sent()) == (["failed"], ["blocked"], [])
    assert talk.returned == ["Please keep me."]
    await talk.say("/compress offline")
    await talk.say("Please keep me.")
    assert (talk.states, talk.outcomes) == (["failed", "degraded"], ["blocked", "done"])
    assert talk.sent()[-1].text.count("Please keep me.") == 1


async def test_the_breaker_opens_is_saved_allows_a_trial_and_closes(start, monkeypatch):
    talk = await start()
    talk.summarise = down
    await talk.load(conversation(22))
    for _ in range(6):
        await talk.say("Go on.")
    assert (talk.states, talk.outcomes) == (["failed"] * 3, ["done"] * 6)

    await talk.restart()
    await talk.say("Go on.")
    await talk.until(lambda: talk.of(MeterMoved) and talk.of(MeterMoved)[-1].breaker_open)
    assert len(talk.sent("summary")) == 3

    monkeypatch.setattr(time, "time", lambda now=time.time: now() + 301)
    await talk.say("Go on.")
    await talk.say("Go on.")
    assert len(talk.sent("summary")) == 4

    talk.summarise = lambda seen: Answer(SUMMARY)
    await talk.say("/compress")
    assert talk.states[-1] == "success"
    await talk.until(lambda: not talk.of(MeterMoved)[-1].breaker_open)


async def test_sixty_turns_are_answered_offline_with_the_summariser_down(start):
    talk = await start(settings={"compress": {"offline_fallback": True}})
    talk.summarise = down
    talk.answer = lambda seen: Answer(filler.prose(600, seen.number), chunk=9999)
    for turn in range(60):
        await talk.say(f"Always use port {7000 + turn}." if turn < 5 else "Go on.")
    assert talk.outcomes == ["done"] * 60
    assert len(talk.sent("summary")) == 3
    assert talk.states.count("failed") == 3
    assert all(f"port {7000 + turn}" in talk.sent()[-1].text for turn in range(5))


async def test_with_automatic_compression_off_it_blocks_and_explains(start):
    talk = await start(settings={"compress": {"auto": False}})
    talk.answer = in_turn(*reading(talk, 20))
    await talk.say("Read all of it.")
    bodies = [seen.body["messages"] for seen in talk.sent()]
    assert (talk.outcomes, talk.states) == (["blocked"], [])
    assert all(after[: len(before)] == before for before, after in pairwise(bodies))
    assert "automatic compression is off" in talk.notices


async def test_a_large_result_is_stored_whole_and_read_in_parts_after_a_restart(start):
    talk = await start(settings={"tools": {"allow": ["shell"]}})
    talk.answer = in_turn(Answer(calls=[("shell", {"command": "seq 300000"})]), Answer("Ok."))
    await talk.say("Count.")
    shown = talk.sent()[-1].messages[-1].text
    assert talk.mock.count(shown) < 7168 / 6 * 1.5
    assert "1\n2\n3\n" in shown
    assert "300000" in shown
    await talk.restart()
    wanted = {"ref": re.search(r'ref="([\w-]+)"', shown)[1], "offset": 1_000_000}
    talk.answer = in_turn(Answer(calls=[("recall", wanted)]), Answer("Ok."))
    await talk.say("Read the middle.")
    assert "158735\n158736" in talk.sent()[-1].messages[-1].text
    assert not talk.entries(ToolResult)[-1].ref


async def test_a_failed_write_gives_no_reference(start, monkeypatch):
    def full(text):
        raise StorageError("The disk is full.")

    talk = await start()
    monkeypatch.setattr(talk.chat.stored, "keep", full)
    talk.answer = in_turn(*reading(talk, 1, words=5000))
    await talk.say("Read it.")
    shown = talk.sent()[-1].messages[-1].text
    assert "not saved" in shown
    assert "ref=" not in shown


async def test_a_compression_that_cannot_be_saved_fails_and_changes_nothing(start, monkeypatch):
    talk = await start()
    await talk.load(conversation(15))
    append = talk.chat.stored.append

    def failing(entry, **options):
        if isinstance(entry, Compression):
            raise StorageError("The disk is full.")
        return append(entry, **options)

    monkeypatch.setattr(talk.chat.stored, "append", failing)
    await talk.say("/compress")
    await talk.say("Go on.")
    assert talk.states == ["failed"]
    assert "Compression failed: The disk is full." in talk.notices
    assert "Answer 0." in talk.sent()[-1].text


@pytest.fixture
def eager_recall(monkeypatch):
    """Recall spends its whole budget, on Chinese."""

    def recall(searcher, question, view, budget, cost, image_cost):
        text = filler.chinese(10_000)
        return (Passage(1, 0, "user", text[: len(text) * budget // cost(text)]),) if budget else ()

    monkeypatch.setattr("ctxchat.core.engine.recaller.recall", recall)


async def test_recall_does_not_start_another_compression_straight_away(start, eager_recall):
    talk = await start(flavour="llama.cpp")
    talk.summarise = down
    await talk.load([*tool_work(14), *conversation(16)])
    await talk.say("Go on.")
    assert talk.of(Budget)[0].parts["recalled"] > 0.05 * 7168
    assert (talk.states, talk.outcomes) == (["degraded"], ["done"])


async def test_recall_never_keeps_a_request_from_fitting(start, eager_recall):
    talk = await start()
    await talk.load(conversation(8))
    await talk.say("/compress")
    await talk.say(filler.prose(1900))
    assert "recalled" in talk.of(Budget)[0].parts
    assert talk.states == ["success"]


async def test_a_question_is_never_filed_as_an_earlier_message_before_its_answer(
    start, eager_recall
):
    talk = await start(16_384, refusals=True)
    await talk.load(conversation(12))
    await talk.say("/compress")
    talk.mock.window = 4096
    await talk.say("What now?")
    assert (len(talk.mock.refused), talk.outcomes) == (1, ["done"])
    assert talk.sent()[-1].text.splitlines()[-1] == "What now?"


async def test_an_inflated_summary_ends_in_clearing_tool_output(start):
    talk = await start()
    talk.summarise = lambda seen: Answer(f"INFLATED {seen.text * 2}", chunk=9999)
    await talk.load(tool_work(8))
    await talk.say("/compress")
    await talk.say("Go on.")
    assert talk.states == ["degraded"]
    assert "INFLATED" not in talk.sent()[-1].text


async def test_with_the_breaker_open_the_wall_is_reported_as_one_failure(start):
    talk = await start(settings={"recall": {"auto": False}})
    talk.summarise = down
    talk.answer = in_turn(*reading(talk, 24))
    await talk.say("Read all of it.")
    talk.answer = lambda seen: Answer(filler.prose(700, seen.number), chunk=9999)
    while talk.outcomes.count("blocked") < 3:
        await talk.say("Go on.")
    assert (len(talk.sent("summary")), talk.states[-2:]) == (3, ["degraded", "failed"])


async def test_short_results_are_cleared_too(start):
    talk = await start()
    talk.summarise = down
    await talk.load(tool_work(80, words=30))
    await talk.say("/compress")
    [ended] = talk.of(CompressionEnded)
    assert (ended.state, ended.cleared) == ("degraded", 78)


async def test_a_held_message_stops_being_the_draft_once_a_script_sends_it(start):
    talk = await start(interactive=False)
    talk.summarise = down
    await talk.load(conversation(40))
    for text in ("Held.", "/compress offline", "Held."):
        await talk.say(text)
        await talk.restart()
    assert (talk.outcomes, talk.chat.stored.state("draft")) == (["blocked", "done"], "")
