"""The liberties that servers take, the limits on a reply, and fuzzing."""

import json
from pathlib import Path

import msgspec
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from ctxchat.core.config.presets import Quirks
from ctxchat.core.messages import Usage
from ctxchat.core.providers.dialects import DIALECTS, framing
from ctxchat.core.providers.dialects.base import Target
from ctxchat.core.providers.dialects.reader import CutOffError
from ctxchat.core.providers.faults import Fault
from ctxchat.core.providers.models.listing import entries, facts_of
from ctxchat.core.providers.wire import LARGEST_EVENT, MalformedError, encode
from tests.providers.talk import ALL, ask, continued, events, parse, sliced
from tests.support.mock import Answer, Mock
from tests.support.mock_shapes import Seen, sse

seeded = settings(derandomize=True, deadline=None, max_examples=150, database=None)
DONE = sse("[DONE]")


def deltas(*each):
    return [*(sse({"choices": [{"delta": delta}]}) for delta in each), DONE]


def call(name=None, arguments=None, **fields):
    return {"tool_calls": [{**fields, "function": {"name": name, "arguments": arguments}}]}


@pytest.mark.parametrize(
    ("text", "reasoning", "answer"),
    [
        ("<think>a < b</think>\n\nYes.", "a < b", "Yes."),
        ("\n <thought>x</thought>y <think>z</think>", "x", "y <think>z</think>"),
        ("<think>never closed </thi", "never closed </thi", ""),
        ("Use <think> tags.", "", "Use <think> tags."),
        ("  <thin", "", "  <thin"),
        ("<table>", "", "<table>"),
    ],
)
def test_inline_reasoning_at_every_split(text, reasoning, answer):
    for size in range(1, len(text) + 1):
        got = parse("chat", deltas(*({"content": piece} for piece in sliced(text, size))))
        assert (got.reasoning, got.text) == (reasoning, answer)


@pytest.mark.parametrize(
    ("sent", "expected"),
    [
        (
            [call("a", '{"x":', index=0), call("b", "{}", index=1), call(None, "1}", index=0)],
            "a1 b",
        ),
        ([call("a", '{"x":1}', id=""), call("a", '{"x":2}', id="")], "a1 a2"),
        ([call("a", '{"x":1}', index=0, id="p"), call("a", '{"x":2}', index=0, id="q")], "a1 a2"),
        ([call("a", "", index=0, id="p"), call("a", '{"x":1}', index=0, id="p")], "a1"),
        ([call("a", '{"x"', index=0), call("a", ":1}", index=0)], "a1"),
        ([call("a", None, index=3), call("b", {"x": 2}, index=4)], "a b2"),
    ],
)
def test_calls_are_told_apart(sent, expected):
    calls = parse("chat", deltas(*sent)).calls
    assert " ".join(f"{c.name}{json.loads(c.arguments).get('x', '')}" for c in calls) == expected


def test_a_call_cut_before_its_arguments_does_not_look_whole():
    cut = sse({"choices": [{"delta": call("shell", "", index=0), "finish_reason": "length"}]})
    assert parse("chat", [cut]).calls[0].arguments == ""


def test_cached_tokens_are_counted_once():
    usage = {"prompt_tokens": 4000, "prompt_tokens_details": {"cached_tokens": 3900}}
    assert parse("chat", [sse({"usage": usage}), DONE]).usage == Usage(4000, 0, 3900)
    usage = {"input_tokens": 3, "cache_read_input_tokens": 7000, "cache_creation_input_tokens": 100}
    start = sse({"type": "message_start", "message": {"usage": usage | {"output_tokens": 1}}})
    end = sse({"type": "message_delta", "usage": {"input_tokens": 3, "output_tokens": 9}})
    stop = sse({"type": "message_stop"})
    assert parse("anthropic", [start, end, stop]).usage == Usage(7103, 9, 7000, 100)


@pytest.mark.parametrize(
    ("dialect", "document"),
    [
        ("chat", {"choices": [{"message": {"content": "Hi"}}]}),
        ("anthropic", {"type": "message", "content": [{"text": "Hi"}], "stop_reason": "end_turn"}),
        ("responses", {"output": [{"type": "message", "content": [{"text": "Hi"}]}]}),
    ],
)
def test_a_server_that_does_not_stream(dialect, document):
    data = b"\xef\xbb\xbf\n" + json.dumps(document, indent=2).encode()
    assert parse(dialect, sliced(data, 2)).text == "Hi"


def test_event_framing():
    data = b': hi\rid: 1\revent: x\rdata:{"choices":\rdata: [{"delta":{"content":"\xff"}}]}\r\rdata: [DONE]'  # noqa: E501
    assert parse("chat", sliced(data, 1)).text == "\ufffd"


@pytest.mark.parametrize("dialect", ALL)
@pytest.mark.parametrize(
    "piece", [b"x" * 65_536, b"x" * 65_530 + b"\ndata:"], ids=["line", "event"]
)
def test_an_endless_event_is_refused_at_the_limit(dialect, piece):
    reader, fed = DIALECTS[dialect].reader(), 0
    with pytest.raises(MalformedError):
        reader.feed(b"data:")
        while fed < 2 * LARGEST_EVENT:
            reader.feed(piece)
            fed += len(piece)
    assert fed < LARGEST_EVENT * 1.01


def test_an_endless_reply_is_refused(monkeypatch):
    monkeypatch.setattr(framing, "LARGEST_REPLY", 10_000)
    with pytest.raises(MalformedError, match="a reply of more"):
        parse("chat", deltas(*[{"content": "x"}] * 1000))
    monkeypatch.undo()
    with pytest.raises(MalformedError, match="parts"):
        parse("chat", deltas(*(call("a", index=index) for index in range(5000))))


@pytest.mark.parametrize("depth", [150, 100_000])
def test_deep_nesting_is_refused(depth):
    nested = "[" * depth + "]" * depth
    line = f'{{"message":{{"tool_calls":[{{"function":{{"arguments":{nested}}}}}]}}}}\n'
    with pytest.raises(MalformedError, match="nested"):
        parse("ollama", [line.encode()])
    assert not Fault.read(nested.encode(), 400, {}).overflow


async def test_a_fast_stream_arrives_in_batches(dial):
    with Mock(script=lambda _: Answer("abcd" * 600, chunk=4, drip=0.0005)) as mock:
        *pieces, last = await events(await dial(mock))
    assert last.text == "abcd" * 600 and len(pieces) < 200


def valid_documents(dialect):
    mock = Mock(dialect=dialect, flavour="gemini")
    seen = Seen(
        {"model": "m", "messages": [], "input": [], "stream_options": {"include_usage": 1}}, {}
    )
    answer = Answer("Some text", "A thought", [("weather", {"city": "Oslo"})], chunk=9)
    with mock:
        chunks = [*mock.wire.opening(mock, seen, answer), *mock.wire.closing(mock, seen, answer)]
    return [json.loads(chunk[chunk.index(b"{") :]) for chunk in chunks if b"{" in chunk]


def places(value):
    for key in value if isinstance(value, dict) else range(len(value)):
        yield value, key
        if isinstance(value[key], (dict, list)):
            yield from places(value[key])


WORDS = st.sampled_from(
    ["type", "text", "error", "message", "index", "reasoning", "\ud83d", "data"]
)
JSON = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats() | WORDS | st.text(max_size=5),
    lambda inner: st.lists(inner, max_size=2) | st.dictionaries(WORDS, inner, max_size=2),
    max_leaves=4,
)
ADDED = st.sampled_from(
    ["error", "reasoning_details", "content", "usage", "item", "output", "delta"]
)


def outcome(dialect, chunks):
    """A reply that can be saved and sent back, or the kind of failure."""
    try:
        got = parse(dialect, chunks)
    except Fault as fault:
        return fault.overflow, fault.limit, fault.tokens, fault.transient, fault.wait
    except (MalformedError, CutOffError) as error:
        return type(error)
    assert msgspec.json.decode(msgspec.json.encode(got), type=type(got)) == got
    assert encode(DIALECTS[dialect].body(continued(ask(), got), Target("m", Quirks(), 100)))
    return got


@pytest.mark.parametrize("dialect", ALL)
def test_fuzzed_values(dialect):
    valid = json.dumps(valid_documents(dialect))

    @seeded
    @given(st.lists(st.tuples(st.integers(0, 999), JSON, st.none() | ADDED), max_size=3))
    def check(changes):
        documents = json.loads(valid)
        for at, value, added in changes:
            found = list(places(documents))
            holder, key = found[at % len(found)]
            holder[added if added and isinstance(holder, dict) else key] = json.loads(
                json.dumps(value)
            )
        frame = "{}\n" if dialect == "ollama" else "data: {}\n\n"
        data = "".join(frame.format(json.dumps(each)) for each in documents).encode()
        assert outcome(dialect, [data]) == outcome(dialect, sliced(data, 13))

    check()


@pytest.mark.parametrize(
    ("dialect", "name"),
    [
        ("chat", "llama_chat_stream_tool_call.sse"),
        ("anthropic", "llama_anthropic_stream_thinking.sse"),
        ("ollama", "ollama_chat_stream_tool_call.ndjson"),
    ],
)
def test_fuzzed_bytes(dialect, name):
    valid = (Path(__file__).parent / "recordings" / name).read_bytes()
    place = st.integers(0, len(valid))

    @seeded
    @given(place, st.integers(0, 400), st.binary(max_size=6), place, st.integers(3, 99))
    def check(start, removed, inserted, end, size):
        data = (valid[:start] + inserted + valid[start + removed :])[: len(valid) - end // 4]
        assert outcome(dialect, [data]) == outcome(dialect, sliced(data, size))

    check()


@seeded
@given(st.sampled_from(["context_length", "meta", "capabilities", "top_provider", "id"]), JSON)
def test_fuzzed_listings(field, value):
    for entry in entries({"data": [{"id": "m", field: value}, value]}).values():
        window = facts_of(entry).window
        assert window is None or 16 <= window <= 100_000_000
