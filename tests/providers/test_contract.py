"""What every dialect has to do, against mocks that refuse what the real services refuse."""

import asyncio
import threading

import msgspec
import pytest
from msgspec.structs import replace

from ctxchat.core.errors import ContextOverflowError, ProviderError, UnsupportedError
from ctxchat.core.events import Retrying, TextDelta
from ctxchat.core.messages import Message, Reply
from tests.providers.talk import (
    ALL,
    PICTURE,
    SIGNING,
    WEATHER,
    ask,
    continued,
    events,
    reply,
    shown,
    stream,
    stripped,
    until,
)
from tests.support.mock import Answer, Mock

CALLS = [("weather", {"city": "Oslo"}), ("weather", {"city": "北京"})]


def working(seen):
    if seen.messages[-1].role == "tool":
        return Answer("Both are sunny.", reasoning="Now I know.")
    return Answer("Looking.", reasoning="Two cities.", calls=CALLS, chunk=3)


@pytest.fixture(params=ALL)
def mock(request):
    with Mock(dialect=request.param) as mock:
        yield mock


def in_turn(mock, *answers):
    mock.script = lambda seen: answers[min(seen.number, len(answers)) - 1]


async def test_text_reasoning_and_usage(mock, dial):
    text = "Line\u2028separator, 你好 🙂 and <|endoftext|>."
    in_turn(mock, Answer(text, reasoning="Hm, well.", chunk=2))
    *deltas, last = await events(await dial(mock))
    assert shown(deltas) == (last.reasoning, last.text) == ("Hm, well.", text)
    (seen,) = mock.requests
    assert (last.usage.input, last.stop) == (seen.tokens, "done") and last.usage.output > 0
    assert (seen.purpose, seen.reserve, seen.text) == ("chat", 64, "Be brief.\nHello.")


async def test_the_window_comes_from_the_server(mock, dial):
    mock.window = 5000
    limits = (await dial(mock)).model.limits
    assert (limits.window, limits.source) == (5000, "server")


async def test_a_tool_loop_with_parallel_calls_and_images(mock, dial):
    mock.script = working
    provider = await dial(mock)
    request = ask(messages=(Message("user", "", (PICTURE,)),), tools=(WEATHER,))
    for _ in range(4):
        answer = await reply(provider, request)
        saved = msgspec.json.decode(msgspec.json.encode(answer), type=Reply)
        request = continued(request, saved, (PICTURE,))
    last = mock.requests[-1]
    assert not mock.refused and last.tools == ["weather"]
    assert [msgspec.json.decode(c.arguments) for c in last.messages[2].calls] == [
        arguments for _, arguments in CALLS
    ]
    assert sum(message.images for message in last.messages) == 5
    if mock.dialect in SIGNING:
        assert last.messages[2].reasoning == "Two cities."


async def test_a_tool_loop_goes_on_once_its_reasoning_is_stripped(mock, dial):
    mock.script = working
    provider, request = await dial(mock, effort="high"), ask(tools=(WEATHER,))
    request = stripped(continued(request, await reply(provider, request)))
    assert (await reply(provider, replace(request, system="Changed."))).text == "Both are sunny."
    assert not mock.refused


@pytest.mark.parametrize("dialect", SIGNING)
async def test_a_refused_signature_is_dropped_for_good(dialect, dial):
    with Mock(dialect=dialect, script=working) as mock:
        provider, request = await dial(mock), ask(tools=(WEATHER,))
        request = replace(continued(request, await reply(provider, request)), system="Changed.")
        for _ in range(3):
            request = continued(request, await reply(provider, request))
    assert [seen.refusal for seen in mock.requests] == ["", "signature", "", "", ""]
    assert any(message.reasoning for message in mock.requests[-1].messages)


@pytest.mark.parametrize("first", ALL)
async def test_another_dialect_takes_over_in_a_tool_loop(first, mock, dial):
    mock.script, request = working, ask(tools=(WEATHER,))
    with Mock(dialect=first, script=working) as other:
        request = continued(request, await reply(await dial(other), request))
    assert (await reply(await dial(mock), request)).text == "Both are sunny."
    assert not mock.refused


@pytest.mark.parametrize(
    ("kept", "refusal"), [((0, 1, 2), "pairing"), ((0, 2, 3), "pairing"), ((1, 2, 3), "order")]
)
async def test_the_mock_is_strict(mock, dial, kept, refusal):
    mock.script = working
    provider, request = await dial(mock), ask(tools=(WEATHER,))
    whole = stripped(continued(request, await reply(provider, request))).messages
    with pytest.raises(ProviderError):
        await reply(provider, replace(request, messages=tuple(whole[at] for at in kept)))
    assert [seen.refusal for seen in mock.refused] == [refusal]


async def test_an_overflow_is_raised_and_lowers_the_room(mock, dial):
    provider = await dial(mock, context_window=None if mock.dialect == "ollama" else 100_000)
    reserve, sent = provider.model.limits.reserve, min(9000, provider.model.limits.room)
    with pytest.raises(ContextOverflowError) as caught:
        await reply(provider, ask("word " * 9000, max_output=reserve))
    provider.learn(caught.value, sent)
    assert [seen.refusal for seen in mock.requests] == ["overflow"]
    assert provider.model.limits.room_beside(reserve) < sent


async def test_a_summary_keeps_the_prefix(mock, dial):
    provider, request = await dial(mock), ask(tools=(WEATHER,))
    await reply(provider, request)
    await reply(provider, replace(continued(request, Reply("Fine.")), purpose="summary"))
    chat, summary = mock.requests
    assert summary.purpose == "summary" and summary.body["tools"] == chat.body["tools"]
    assert summary.messages[:2] == chat.messages
    muted = mock.dialect in ("chat", "responses")
    assert summary.body.get("tool_choice") == ("none" if muted else None)


async def test_a_reply_cut_by_its_cap(mock, dial):
    in_turn(mock, Answer("Half a sen", finish="length"))
    assert (await reply(await dial(mock))).stop == "length"


async def test_missing_usage_is_zero(mock, dial):
    in_turn(mock, Answer("Hi.", usage=False))
    assert (await reply(await dial(mock))).usage.input == 0


async def test_a_stream_without_its_end_fails_and_is_not_repeated(mock, dial):
    in_turn(mock, Answer("Partial text", calls=CALLS, cut=True))
    got = []
    with pytest.raises(ProviderError):
        async for event in stream(await dial(mock), ask()):
            got.append(event)
    assert shown(got) == ("", "Partial text") and len(mock.requests) == 1
    assert all(isinstance(event, TextDelta) for event in got)


async def test_an_error_within_the_stream_keeps_what_came_before(mock, dial):
    in_turn(mock, Answer("So far", error=mock.wire.error("Overloaded", 529)))
    got = []
    with pytest.raises(ProviderError, match="Overloaded"):
        async for event in stream(await dial(mock), ask()):
            got.append(event)
    assert shown(got) == ("", "So far") and len(mock.requests) == 1


async def test_an_overflow_within_the_stream(mock, dial):
    in_turn(mock, Answer(error=mock.wire.error("Your input exceeds the context window.", 400)))
    with pytest.raises(ContextOverflowError):
        await reply(await dial(mock))


async def test_passing_faults_are_retried_visibly(mock, dial):
    asked = Answer(status=429, headers={"retry-after-ms": "3"})
    in_turn(mock, asked, Answer(status=529), Answer(cut=True), Answer("At last."))
    *before, last = await events(await dial(mock))
    retries = [event for event in before if isinstance(event, Retrying)]
    assert [each.attempt for each in retries] == [1, 2, 3] and retries[0].seconds == 0.003
    assert last.text == "At last."


async def test_a_model_without_tools(mock, dial):
    provider = await dial(mock)
    mock.takes_tools = False
    with pytest.raises(UnsupportedError):
        await reply(provider, ask(tools=(WEATHER,)))
    assert not provider.model.tools and (await reply(provider)).text == "Fine."


@pytest.mark.parametrize("begun", [False, True])
async def test_cancelling_hangs_up(mock, dial, begun):
    endless = Answer("x" * 100_000, drip=0.002, chunk=1)
    in_turn(mock, endless if begun else Answer(hold=threading.Event()), Answer("Again."))
    provider, got = await dial(mock), []

    async def listen():
        async for event in stream(provider, ask()):
            got.append(event)

    task = asyncio.create_task(listen())
    await until(lambda: len(got) > 20 if begun else mock.requests)
    task.cancel()
    await until(lambda: mock.requests[0].hung_up)
    assert task.cancelled() and (await reply(provider)).text == "Again."


async def test_closing_the_stream_hangs_up(mock, dial):
    in_turn(mock, Answer("x" * 100_000, drip=0.002, chunk=1))
    deltas = stream(await dial(mock), ask())
    await anext(deltas)
    await deltas.aclose()
    await until(lambda: mock.requests[0].hung_up)


async def test_the_connection_is_used_again(mock, dial):
    provider = await dial(mock)
    for _ in range(10):
        await reply(provider)
    assert len({seen.port for seen in mock.requests}) <= 3  # a stalled mock may lose it one


async def test_surrogates_are_paired_or_replaced_both_ways(mock, dial):
    in_turn(mock, Answer("a\ud83d\ude42 b\ud83d c\ud83d", reasoning="\ud83d\ude42", chunk=1))
    *deltas, last = await events(await dial(mock), ask("Lone \udc80 here"))
    assert shown(deltas) == (last.reasoning, last.text) == ("🙂", "a🙂 b\ufffd c\ufffd")
    assert msgspec.json.encode(last) and not mock.refused


@pytest.mark.parametrize(
    ("body", "named"),
    [
        (b"<!DOCTYPE html><title>Sign in</title>", "a web page"),
        (b"{]\n", "unexpected"),
        (b"", "ended"),
    ],
)
async def test_what_is_no_reply_names_the_address(mock, dial, body, named):
    in_turn(mock, Answer(raw=body))
    with pytest.raises(ProviderError, match=named) as caught:
        await reply(await dial(mock))
    assert mock.root + mock.wire.PATH in str(caught.value)


@pytest.mark.parametrize(
    ("dialect", "flavour", "counter"),
    [
        ("chat", "llama.cpp", "local"),
        ("anthropic", "llama.cpp", "local"),
        ("anthropic", "plain", "remote"),
        ("responses", "plain", "remote"),
        ("chat", "plain", None),
        ("ollama", "plain", None),
    ],
)
async def test_a_counter_gives_the_servers_own_figure(dial, dialect, flavour, counter):
    with Mock(3000, working, dialect=dialect, flavour=flavour) as mock:
        provider, request = await dial(mock), ask(tools=(WEATHER,))
        request = continued(request, await reply(provider, request))
        counted, used = await provider.count(request), (await reply(provider, request)).usage.input
    assert (provider.model.counter, provider.model.limits.window) == (counter, 3000)
    assert counted == (used if counter else None)
    assert await provider.count(request) is None  # the server is gone
