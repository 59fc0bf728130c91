"""Damaged side state, a full disk, a model that goes away, and bugs."""

import asyncio
import threading

import pytest

from ctxchat.core.engine.turn import TurnRunner
from ctxchat.core.entries import AssistantMessage
from ctxchat.core.errors import ProviderError, StorageError
from ctxchat.core.events import Noticed, QueueChanged, Reported, TurnEnded
from ctxchat.core.store.session import PARTIAL_REPLY, StoredSession
from tests.support import filler
from tests.support.mock import Answer
from tests.support.talk import SUMMARY, Talk, conversation, in_turn


def errors(talk):
    return [notice.text for notice in talk.of(Noticed) if notice.level == "error"]


@pytest.mark.parametrize("value", ['["half a mess', '{"failures": "x"}'])
@pytest.mark.parametrize("key", ["breaker", "queue", "compression under way", PARTIAL_REPLY])
async def test_damaged_side_state_does_not_keep_a_session_shut(start, key, value):
    talk = await start()
    await talk.say("Hello")
    session_id = talk.chat.stored.id
    await talk.close()
    await talk.open()
    damaged = talk.store.open(session_id)
    damaged.set_state(key, value)
    damaged.close()
    await talk.say(f"/session resume {session_id}")
    await talk.say("Again")
    assert talk.outcomes == ["done", "done"]
    assert talk.states == ["failed"] * (key == "compression under way")
    assert talk.returned == [value] * (key == "queue")


async def test_a_disk_that_fills_at_any_write_loses_no_text_and_can_be_freed(start, monkeypatch):
    for writes in range(14):
        talk = await start()
        await talk.load(conversation(22))
        talk.answer = in_turn(Answer(calls=[("list_files", {})]), Answer("Done."))
        allowed, transaction = iter(range(writes)), talk.store.db.transaction

        def filling(allowed=allowed, transaction=transaction):
            if next(allowed, None) is None:
                raise StorageError("The disk is full.")
            return transaction()

        with monkeypatch.context() as patch:
            patch.setattr(talk.store.db, "transaction", filling)
            await talk.say("Keep me.")
        assert len(talk.outcomes) == 1
        assert len(talk.states) >= len(talk.sent("summary"))
        await talk.say("Freed.")
        assert talk.outcomes[-1] == "done"
        assert ("Keep me." in talk.sent()[-1].text) != ("Keep me." in talk.returned)


async def test_one_fault_is_reported_once_however_many_wait_for_it(start, monkeypatch):
    def unreadable(keys):
        raise StorageError("The database is damaged.")

    talk = await start(interactive=False)
    await talk.load(conversation(15))
    monkeypatch.setattr(talk.chat.stored, "weights", unreadable)
    await talk.say("/compress")
    assert (errors(talk), talk.chat.exit_status) == (["The database is damaged."], 1)


async def test_a_session_that_cannot_be_read_hands_the_text_back_and_is_tried_again(
    start, monkeypatch
):
    def locked(*_):
        raise StorageError("The database is locked.")

    with monkeypatch.context() as patch:
        patch.setattr(StoredSession, "states", locked)
        talk = await start()
        await talk.say("Hello")
    await talk.say("Hello")
    assert (talk.returned, talk.outcomes, len(errors(talk))) == (["Hello"], ["done"], 2)


async def test_a_bug_ends_the_turn_as_an_error(tmp_path, monkeypatch):
    async def broken(*_):
        raise KeyError

    monkeypatch.setattr(TurnRunner, "_ask", broken)
    with pytest.raises(KeyError):
        async with Talk(tmp_path) as talk:
            await talk.say("Hello")
    assert ([e.outcome for e in talk.of(TurnEnded)], talk.returned) == (["error"], ["Hello"])


@pytest.mark.parametrize("text", ["/compress", "List them."])
async def test_a_model_that_is_slow_to_refuse_disturbs_nothing_under_way(start, monkeypatch, text):
    async def slow_to_refuse(*_):
        await refuse.wait()
        raise ProviderError("There is no such model.")

    talk, release, refuse = await start(), threading.Event(), asyncio.Event()
    monkeypatch.setattr("ctxchat.core.engine.connections.connect", slow_to_refuse)
    talk.summarise = lambda seen: Answer(SUMMARY, hold=release)
    talk.answer = in_turn(Answer(calls=[("list_files", {})], hold=release), Answer("Done."))
    await talk.load(conversation(15))
    talk.chat.submit(text)
    await talk.until(lambda: talk.mock.requests)
    talk.chat.submit("/model other")
    release.set()
    await talk.until(lambda: talk.states or talk.outcomes)
    talk.chat.submit("Only for the other model.")
    await talk.until(lambda: talk.of(QueueChanged))
    refuse.set()
    await talk.settle()
    assert talk.states + talk.outcomes in (["success"], ["done"])
    assert "Only for the other model." in talk.returned
    assert len(errors(talk)) == 1


@pytest.mark.parametrize("fault", ["404", "stopped"])
async def test_a_session_outlives_its_model(start, fault):
    other = await start()
    talk = await start(settings={"providers": {"other": {"base_url": other.mock.url}}})
    await talk.say("Remember me.")
    talk.answer = lambda seen: Answer("The model `mock` does not exist.", status=404)
    if fault == "stopped":
        talk.mock.__exit__()
    await talk.restart()
    await talk.say("Anyone there?")
    assert (talk.outcomes[-1], talk.chat.exit_status) == ("error", 1)
    assert [reply.text for reply in talk.entries(AssistantMessage)] == ["Fine."]
    assert "Remember me." in talk.of(Reported, await talk.say("/session list"))[0].text
    await talk.say("/model other/mock")
    await talk.say("And now?")
    assert talk.outcomes[-1] == "done"
    assert "Remember me." in other.sent()[-1].text


async def test_messages_come_back_in_order_when_the_window_proves_smaller(start):
    talk = await start(4096, advertise=False, refusals=True, settings={"context_window": 32_000})
    talk.chat.submit(first := filler.prose(8000))
    await talk.say("Second.")
    assert talk.chat.stored.state("draft") == f"{first}\n\nSecond."
