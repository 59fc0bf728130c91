"""A reply that was cut, refused or filtered is never taken for a finished one."""

import json

import pytest

from tests.providers.talk import ALL, parse, reply
from tests.support.mock import Answer, Mock
from tests.support.mock_shapes import sse

DECLINED = "refusal: cyber: This request was declined because it could enable cyber harm."
MALFORMED = "function_call_filter: MALFORMED_FUNCTION_CALL"


@pytest.mark.parametrize(
    ("dialect", "finish", "stop", "detail"),
    [
        *((dialect, "", "done", "") for dialect in ALL),
        *((dialect, "out_of_tea", "error", "out_of_tea") for dialect in ALL),
        *(("chat", word, "done", "") for word in ("STOP", "eos", "eos_token", "function_call")),
        ("chat", "MAX_TOKENS", "length", "MAX_TOKENS"),
        ("chat", "content_filter", "refused", "content_filter"),
        ("chat", "content_filter: RECITATION", "refused", "content_filter: RECITATION"),
        ("chat", "SAFETY", "refused", "SAFETY"),
        ("chat", MALFORMED, "error", MALFORMED),
        ("chat", "abort", "error", "abort"),
        ("anthropic", "refusal", "refused", DECLINED),
        ("anthropic", "pause_turn", "error", "pause_turn"),
        ("anthropic", "model_context_window_exceeded", "length", "model_context_window_exceeded"),
        ("responses", "length", "length", "max_output_tokens"),
        ("responses", "content_filter", "refused", "content_filter"),
        ("responses", "max_messages", "error", "max_messages"),
        ("ollama", "unload", "error", "unload"),
    ],
)
async def test_the_reason_is_kept_with_the_text(dial, dialect, finish, stop, detail):
    with Mock(dialect=dialect, script=lambda _: Answer("So far", finish=finish)) as mock:
        got = await reply(await dial(mock))
    assert (got.text, got.stop, got.stop_detail) == ("So far", stop, detail)


def chat(*choices):
    return [*(sse({"choices": [choice]}) for choice in choices), sse("[DONE]")]


@pytest.mark.parametrize(
    ("choices", "stop"),
    [
        ([{"delta": {"refusal": "I cannot."}}, {"finish_reason": "stop"}], "refused"),
        ([{"delta": {"refusal": "I cannot."}}], "refused"),
        ([{"message": {"refusal": "I cannot."}}], "refused"),
        ([{"delta": {"content": "Hi", "refusal": ""}, "finish_reason": "stop"}], "done"),
        ([{"finish_reason": "length"}, {"finish_reason": "stop"}], "length"),
        ([{"finish_reason": "stop"}, {"finish_reason": "content_filter"}], "refused"),
        ([{"finish_reason": "stop", "native_finish_reason": "RECITATION"}], "refused"),
        ([{"finish_reason": "tool_calls", "native_finish_reason": "max_tokens"}], "length"),
        ([{"finish_reason": "stop", "native_finish_reason": "natural"}], "done"),
    ],
)
def test_chat_says_it_in_several_places(choices, stop):
    assert parse("chat", chat(*choices)).stop == stop


def message(part, **fields):
    return {"output": [{"type": "message", "content": [part], **fields}]}


@pytest.mark.parametrize("streamed", [True, False])
@pytest.mark.parametrize(
    ("response", "stop"),
    [
        (message({"type": "refusal", "refusal": "No."}), "refused"),
        (message({"text": "No."}) | {"status": "completed"}, "done"),
        (message({"text": "No."}) | {"status": "incomplete"}, "error"),
        (message({"text": "No."}) | {"status": "cancelled"}, "error"),
        (message({"text": "No."}, status="incomplete"), "error"),
        (message({"text": "No."}) | {"incomplete_details": {"reason": "max_tokens"}}, "length"),
    ],
)
def test_responses_says_it_in_several_places(response, stop, streamed):
    event = sse({"type": "response.completed", "response": response})
    got = parse("responses", [event if streamed else json.dumps(response).encode()])
    assert (got.text, got.stop) == ("No.", stop)


async def test_a_reason_is_plain_text_of_bounded_length(dial):
    with Mock(script=lambda _: Answer("Hi", finish="\x1b[2J\ud83d\n" + "x" * 9000)) as mock:
        got = await reply(await dial(mock))
    assert got.stop == "error" and got.stop_detail.isprintable() and len(got.stop_detail) < 500


async def test_a_reason_shows_no_key(dial, vendor):
    key = "sk-secret-0123456789abcdefghij"
    with Mock(script=lambda _: Answer("Hi", finish=f"revoked: {key}"), key=key) as mock:
        got = await reply(await dial(vendor("deepseek", mock)))
    assert got.stop_detail == "revoked: [hidden]"
