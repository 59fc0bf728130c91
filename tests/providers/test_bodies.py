"""Request bodies fit the official SDKs' types, and each preset asks in its provider's words."""

from collections.abc import Iterator
from functools import cache

import pytest
from msgspec.structs import replace
from pydantic import BaseModel, TypeAdapter

from ctxchat.core.config.settings import Settings
from ctxchat.core.messages import Message
from tests.providers.talk import ALL, PICTURE, WEATHER, ask, continued, reply, stripped
from tests.support.mock import Answer, Mock
from tests.support.mock_shapes import sse


@cache
def sdk_type(dialect):
    match dialect:
        case "chat":
            from openai.types.chat.completion_create_params import CompletionCreateParamsStreaming

            return TypeAdapter(CompletionCreateParamsStreaming)
        case "responses":
            from openai.types.responses.response_create_params import ResponseCreateParamsStreaming

            return TypeAdapter(ResponseCreateParamsStreaming)
        case "anthropic":
            from anthropic.types.message_create_params import MessageCreateParamsStreaming

            return TypeAdapter(MessageCreateParamsStreaming)
    from ollama._types import ChatRequest

    return TypeAdapter(ChatRequest)


def plain(value):
    """Pydantic checks an Iterable only as it is read, and drops the fields it does not know."""
    match value:
        case BaseModel():
            return value.model_dump(exclude_none=True)
        case dict():
            return {name: plain(inner) for name, inner in value.items()}
        case list() | Iterator():
            return [plain(inner) for inner in value]
    return value


def without(value, names):
    if isinstance(value, dict):
        return {name: without(inner, names) for name, inner in value.items() if name not in names}
    return [without(inner, names) for inner in value] if isinstance(value, list) else value


def calling(seen):
    calls = [] if seen.messages[-1].role == "tool" else [("weather", {"city": "Oslo"})] * 2
    return Answer("Well.", reasoning="Thinking.", calls=calls)


@pytest.mark.parametrize("effort", [None, "none", "high"])
@pytest.mark.parametrize("dialect", ALL)
async def test_bodies_validate(dial, dialect, effort):
    with Mock(dialect=dialect, script=calling) as mock:
        provider = await dial(mock, effort=effort)
        request = ask(messages=(Message("user", "Look.", (PICTURE,)),), tools=(WEATHER,))
        for _ in range(3):
            request = continued(request, await reply(provider, request), (PICTURE,))
        failed = replace(request.messages[-1], failed=True)
        request = replace(request, messages=(*request.messages[:-1], failed), purpose="summary")
        await reply(provider, stripped(request))
    # Ollama's server takes these; its Python client has no field for them.
    beyond = {"truncate", "shift", "id", "tool_call_id"} if dialect == "ollama" else set()
    for seen in mock.requests:
        body = without(seen.body, beyond)
        checked = plain(sdk_type(dialect).validate_python(body))
        assert without(checked, {"content"} if beyond else ()) == without(
            body, {"content"} if beyond else ()
        )


ADAPTIVE = {"type": "adaptive", "display": "summarized"}
LOW = {"effort": "low", "summary": "auto"}
CACHED = {"type": "ephemeral"}
THOUGHTS = {"google": {"thinking_config": {"include_thoughts": True}}}


@pytest.mark.parametrize(
    ("name", "model", "effort", "purpose", "expected"),
    [
        ("anthropic", "claude-sonnet-5-6", None, "chat", {"thinking": ADAPTIVE}),
        ("anthropic", "claude-sonnet-5-6", None, "chat", {"cache_control": CACHED}),
        ("anthropic", "claude-opus-5-6", "none", "chat", {"output_config": {"effort": "low"}}),
        ("anthropic", "claude-opus-4-6", "none", "chat", {"thinking": {"type": "disabled"}}),
        ("anthropic", "claude-opus-5-6", "high", "summary", {"output_config": {"effort": "low"}}),
        ("anthropic", "claude-haiku-4-5", None, "chat", {"thinking": None}),
        ("anthropic", "claude-haiku-4-5", "high", "summary", {"thinking": None}),
        ("openai", "gpt-6.2-sol", None, "chat", {"reasoning": {"summary": "auto"}}),
        ("openai", "gpt-6.2-sol", "none", "summary", {"reasoning": LOW}),
        ("openai", "gpt-5.4", "none", "chat", {"reasoning": {"effort": "none"}}),
        ("openai", "gpt-4o", "high", "chat", {"reasoning": None, "include": None}),
        ("gemini", "gemini-3.8-flash", None, "chat", {"extra_body": THOUGHTS}),
        ("gemini", "gemini-3.8-flash", None, "summary", {"reasoning_effort": "low"}),
        ("openrouter", "x/y", "medium", "chat", {"reasoning": {"effort": "medium"}}),
        ("openrouter", "anthropic/claude-sonnet-5.6", None, "chat", {"cache_control": CACHED}),
        ("deepseek", "deepseek-v4-pro", None, "summary", {"thinking": {"type": "disabled"}}),
        ("groq", "any", None, "chat", {"max_completion_tokens": 4000, "max_tokens": None}),
        ("mistral", "any", None, "summary", {"stream_options": None, "reasoning_effort": None}),
    ],
)
async def test_presets(dial, vendor, name, model, effort, purpose, expected):
    dialect = {"anthropic": "anthropic", "openai": "responses"}.get(name, "chat")
    with Mock(100_000, dialect=dialect, model=model) as mock:
        provider = await dial(vendor(name, mock, effort=effort))
        await reply(provider, ask(purpose=purpose, max_output=4000))
    assert {field: mock.requests[0].body.get(field) for field in expected} == expected


async def test_a_thinking_budget_is_left_out_of_a_loop_that_lost_its_thinking(dial, vendor):
    with Mock(100_000, calling, dialect="anthropic", model="claude-haiku-4-5") as mock:
        provider = await dial(vendor("anthropic", mock, effort="high"))
        request = ask(tools=(WEATHER,), max_output=4000)
        request = continued(request, await reply(provider, request))
        await reply(provider, request)
        await reply(provider, stripped(request))
    assert not mock.refused
    assert ["thinking" in seen.body for seen in mock.requests] == [True, True, False]


async def test_gemini_gets_its_signature_back_or_the_stand_in(dial, vendor):
    with Mock(script=calling, flavour="gemini") as mock:
        provider, request = await dial(vendor("gemini", mock)), ask(tools=(WEATHER,))
        request = continued(request, await reply(provider, request))
        await reply(provider, request)
        await reply(provider, stripped(request))
    sent = [str(seen.body["messages"][2]["tool_calls"][0]) for seen in mock.requests[1:]]
    assert not mock.refused and ["skip_thought" in each for each in sent] == [False, True]


async def test_openrouter_gets_its_reasoning_details_back(dial, vendor):
    def chunk(**detail):
        delta = {"reasoning_details": [{"type": "reasoning.text", "index": 0, **detail}]}
        return sse({"choices": [{"delta": delta | {"content": "."}, "finish_reason": "stop"}]})

    raw = [chunk(text="One", signature=""), chunk(text=" two"), chunk(signature="signed")]
    with Mock(script=lambda _: Answer(raw=raw)) as mock:
        provider = await dial(vendor("openrouter", mock))
        await reply(provider, continued(ask(), await reply(provider)))
    merged = {"type": "reasoning.text", "index": 0, "text": "One two", "signature": "signed"}
    assert mock.requests[1].body["messages"][2]["reasoning_details"] == [merged]
    assert mock.requests[1].body["plugins"] == [{"id": "context-compression", "enabled": False}]


async def test_a_server_that_wants_reasoning_back_is_remembered(dial):
    with Mock(script=calling, flavour="deepseek") as mock:
        provider, request = await dial(mock), ask(tools=(WEATHER,))
        request = continued(request, await reply(provider, request))
        await reply(provider, request)
        later = await dial(mock)
        await reply(later, request)
    assert provider.model.needs_reasoning and later.model.needs_reasoning
    assert [seen.refusal for seen in mock.requests] == ["", "signature", "", ""]
    assert mock.requests[-1].messages[2].reasoning == "Thinking."


@pytest.mark.parametrize(
    ("field", "message"),
    [
        ("max_tokens", "'max_tokens' is not supported. Use 'max_completion_tokens' instead."),
        ("stream_options", "Unrecognized request argument supplied: stream_options"),
        ("reasoning_effort", "Unsupported parameter: 'reasoning_effort'"),
        ("tool_choice", "tool_choice is not allowed here"),
    ],
)
async def test_a_refused_field_is_not_sent_again(dial, field, message):
    with Mock(script=lambda seen: Answer(message, status=400 if field in seen.body else 200)) as m:
        provider = await dial(m, effort="high")
        for _ in range(2):
            await reply(provider, ask(tools=(WEATHER,), purpose="summary"))
    assert [field in seen.body for seen in m.requests] == [True, False, False]
    assert m.requests[-1].reserve == 64


async def test_a_cap_above_the_models_maximum_is_lowered(dial):
    message = "max_tokens is too large: 9000. This model supports at most 4096 completion tokens."
    with Mock(
        100_000, lambda seen: Answer(message, status=400 if seen.reserve > 4096 else 200)
    ) as m:
        await reply(await dial(m), ask(max_output=9000))
        assert (await dial(m)).model.limits.reserve == 4096
    assert [seen.reserve for seen in m.requests] == [9000, 4096]


async def test_openai_at_an_address_without_responses_speaks_chat(dial):
    with Mock() as mock:
        provider = await dial(Settings(model="openai/mock", base_url=mock.url))
        assert (await reply(provider)).text == "Fine."
    assert provider.model.counter is None
