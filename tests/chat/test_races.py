import threading

import pytest

from ctxchat.core.entries import AssistantMessage, Compression, ToolResult, UserMessage
from ctxchat.core.events import (
    ApprovalRequested,
    CompressionEnded,
    Decision,
    QueueChanged,
    TextDelta,
)
from tests.support import filler
from tests.support.mock import Answer
from tests.support.talk import SUMMARY, conversation, in_turn, tool_work


async def mid_summary(talk, text, turns, then=None):
    """Submits the text, and returns once the summariser is holding its answer back."""
    release = threading.Event()
    talk.summarise = lambda seen: Answer(**(then or {"text": SUMMARY}), hold=release)
    await talk.load(conversation(turns))
    talk.chat.submit(text)
    await talk.until(lambda: talk.sent("summary"))
    return release


@pytest.mark.parametrize(("text", "turns"), [("/compress", 15), ("Go on.", 22), ("Go on.", 30)])
async def test_esc_leaves_the_summary_request_open(start, text, turns):
    talk = await start()
    release = await mid_summary(talk, text, turns)
    talk.chat.stop()
    await talk.until(lambda: "Compression goes on" in talk.notices)
    assert not talk.sent("summary")[0].ended
    release.set()
    await talk.settle()
    assert talk.states == ["success"]
    assert not talk.sent("summary")[0].hung_up


async def test_the_chat_goes_on_beside_a_summary_and_what_it_adds_is_kept(start):
    talk = await start()
    release = await mid_summary(talk, "/compress", 15)
    talk.chat.submit("Meanwhile.")
    await talk.until(lambda: talk.outcomes == ["done"])
    release.set()
    await talk.settle()
    await talk.say("Afterwards.")
    assert [m.text for m in talk.sent()[-1].messages[-3:]] == ["Meanwhile.", "Fine.", "Afterwards."]
    assert SUMMARY in talk.sent()[-1].text


async def test_a_second_compress_does_not_hold_up_the_queue(start):
    talk = await start()
    await mid_summary(talk, "/compress", 15)
    talk.chat.submit("/compress")
    talk.chat.submit("Meanwhile.")
    await talk.until(lambda: talk.outcomes == ["done"])
    assert (len(talk.sent("summary")), "under way" in talk.notices) == (1, True)


async def test_a_larger_model_frees_a_waiting_message(start):
    large = await start(128_000)
    talk = await start(settings={"providers": {"large": {"base_url": large.mock.url}}})
    await mid_summary(talk, "Go on.", 40)
    talk.chat.submit("/model large/mock")
    await talk.until(lambda: talk.outcomes == ["done"])
    assert "Answer 0." in large.sent()[0].text


async def test_a_local_server_gets_one_request_at_a_time(start):
    talk = await start(flavour="llama.cpp")
    release = await mid_summary(talk, "/compress", 15)
    talk.chat.submit("Meanwhile.")
    await talk.until(lambda: talk.of(QueueChanged))
    assert talk.sent() == []
    release.set()
    await talk.settle()
    assert SUMMARY in talk.sent()[0].text


async def test_messages_queue_visibly_and_are_sent_once_and_in_order(start):
    talk = await start()
    release = await mid_summary(talk, "First.", 30)
    talk.chat.submit("Second.")
    talk.chat.set_draft("A draft")
    await talk.until(lambda: QueueChanged(("First.", "Second."), (1,)) in talk.events)
    release.set()
    await talk.settle()
    assert [seen.messages[-1].text for seen in talk.sent()] == ["First.", "Second."]
    await talk.restart()
    assert talk.returned == ["A draft"]


async def test_queued_messages_come_back_in_order_when_the_summary_fails(start):
    talk = await start()
    release = await mid_summary(talk, "First.", 40, then={"text": "No.", "status": 400})
    talk.chat.submit("Second.")
    talk.chat.set_draft("A draft")
    await talk.until(lambda: any("Second." in event.texts for event in talk.of(QueueChanged)))
    assert talk.states == []
    release.set()
    await talk.settle()
    assert (talk.states, talk.sent()) == (["failed"], [])
    assert talk.chat.stored.state("draft") == "First.\n\nSecond.\n\nA draft"


async def test_a_timeout_ends_in_the_fallback(start):
    talk = await start(settings={"compress": {"timeout": 0.2}})
    talk.summarise = lambda seen: Answer(SUMMARY, hold=threading.Event())
    await talk.load(tool_work(8))
    await talk.say("/compress")
    assert talk.states == ["degraded"]
    assert "timed out" in talk.of(CompressionEnded)[0].reason
    await talk.until(lambda: all(seen.hung_up for seen in talk.sent("summary")))


@pytest.mark.parametrize(("flavour", "state"), [("llama.cpp", "success"), ("plain", "failed")])
async def test_progress_restarts_the_clock_only_on_a_local_server(start, flavour, state):
    talk = await start(flavour=flavour, settings={"compress": {"timeout": 1}})
    talk.summarise = lambda seen: Answer(SUMMARY, chunk=1, drip=0.04)
    await talk.load(conversation(15))
    await talk.say("/compress")
    assert talk.states == [state]


async def test_cancels_fail_it_never_trip_the_breaker_and_hold_until_the_next_message(start):
    talk = await start()
    talk.summarise = lambda seen: Answer(SUMMARY, hold=threading.Event())
    await talk.load(conversation(22))
    for done in range(1, 5):
        talk.chat.submit("Go on.")
        await talk.until(lambda n=done: len(talk.sent("summary")) == len(talk.outcomes) == n)
        await talk.say("/compress cancel")
    assert talk.states == ["failed"] * 4
    assert all("cancelled" in event.reason for event in talk.of(CompressionEnded))


@pytest.mark.parametrize("change", ["/drop 2", "/edit 29 Another question?", "/retry"])
async def test_a_change_to_what_it_covers_discards_its_result(start, change):
    talk = await start()
    await mid_summary(talk, "/compress", 15)
    await talk.say(change)
    await talk.say("Go on.")
    assert talk.states == ["failed"]
    assert "discarded" in talk.of(CompressionEnded)[0].reason
    assert SUMMARY not in talk.sent()[-1].text


async def test_leaving_the_session_does_not_wait_and_keeps_the_queue(start):
    talk = await start()
    await mid_summary(talk, "Still unsent.", 30)
    left = talk.chat.stored
    await talk.say("/session new")
    assert talk.chat.stored.id != left.id
    assert [entry.state for entry in left.entries(kinds=(Compression,))] == ["failed"]
    assert left.state("draft") == "Still unsent."


async def test_after_quitting_mid_summary_a_larger_window_needs_no_compression(start):
    talk = await start()
    await mid_summary(talk, "Go on.", 30)
    talk.mock.window = 64_000
    await talk.restart()
    await talk.say("Go on.")
    assert (talk.states, len(talk.sent("summary"))) == (["failed"], 1)
    assert "Answer 0." in talk.sent()[-1].text


async def test_a_call_awaiting_approval_survives_a_compression(start):
    talk = await start()
    talk.answer = in_turn(Answer(calls=[("shell", {"command": "echo ran"})]), Answer("Done."))
    release = await mid_summary(talk, "Run it.", 22)
    await talk.until(lambda: talk.of(ApprovalRequested))
    release.set()
    await talk.until(lambda: talk.states == ["success"])
    [asked] = talk.of(ApprovalRequested)
    talk.chat.answer(asked, Decision("once"))
    await talk.settle()
    *_, called, result = talk.sent()[-1].messages
    assert called.calls == [(asked.call.id, "shell", asked.call.arguments)]
    assert "ran" in result.text


async def test_esc_keeps_what_arrived_and_hands_back_the_queue(start):
    talk = await start()
    talk.answer = in_turn(Answer(filler.prose(50_000), drip=0.005), Answer("Fine."))
    talk.chat.submit("Talk.")
    talk.chat.submit("Queued.")
    await talk.until(lambda: talk.of(TextDelta))
    talk.chat.stop()
    await talk.settle()
    await talk.until(lambda: talk.sent()[0].hung_up)
    [kept] = talk.entries(AssistantMessage)
    assert (kept.text, kept.stop) == ("".join(d.text for d in talk.of(TextDelta)), "cancelled")
    assert (talk.outcomes, talk.returned) == (["cancelled"], ["Queued."])


async def test_esc_straight_after_enter_loses_nothing(start):
    talk = await start()
    talk.chat.submit("Hello")
    talk.chat.stop()
    await talk.settle()
    assert talk.returned + [message.text for message in talk.entries(UserMessage)] == ["Hello"]


async def test_the_step_limit_asks_and_a_denial_stops(start):
    talk = await start(settings={"tools": {"max_steps": 3}})
    talk.answer = lambda seen: Answer(calls=[("list_files", {})])
    talk.chat.submit("Loop.")
    for asked, verdict in enumerate(["once", "deny"], 1):
        await talk.until(lambda n=asked: len(talk.of(ApprovalRequested)) == n)
        talk.chat.answer(talk.of(ApprovalRequested)[-1], Decision(verdict))
    await talk.settle()
    assert (len(talk.entries(ToolResult)), talk.outcomes) == (6, ["cancelled"])
