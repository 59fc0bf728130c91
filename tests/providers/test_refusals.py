"""Sampling settings and a reply's schema, and giving up no more than a provider refused."""

import pytest
from msgspec.structs import replace

from ctxchat.core.config.load import load_settings, remember
from ctxchat.core.config.settings import ModelSettings
from ctxchat.core.errors import ProviderError, ToolSchemaError
from tests.providers.talk import ALL, SCHEMA, WEATHER, ask, reply
from tests.support.mock import Answer, Mock

EVERY = {
    **{"temperature": 0, "top_p": 0.9, "top_k": 40, "min_p": 0.05, "seed": 7, "stop": ["END"]},
    **{"frequency_penalty": 0.1, "presence_penalty": 0.2, "repeat_penalty": 1.1},
}
CLOSED = SCHEMA | {"additionalProperties": False}


def refusing(condition, message, status=400, **fields):
    refusal = Answer(status=status, error={"error": {"message": message, **fields}})
    return lambda seen: refusal if condition(seen.body) else Answer("Fine.")


def said(reported):
    return "\n".join(event.text for event in reported if hasattr(event, "text"))


@pytest.mark.parametrize(
    ("dialect", "sent"),
    [
        ("chat", EVERY),
        ("ollama", EVERY),
        ("responses", {"temperature": 0, "top_p": 0.9}),
        ("anthropic", {"temperature": 0, "top_p": 0.9, "top_k": 40, "stop_sequences": ["END"]}),
    ],
)
async def test_each_setting_is_sent_or_said_to_be_missing(dial, reported, dialect, sent):
    with Mock(dialect=dialect) as mock:
        provider = await dial(mock, **EVERY)
        for purpose in ("chat", "chat", "summary"):
            await reply(provider, ask(purpose=purpose))
    chat, _, summary = (seen.body.get("options", seen.body) for seen in mock.requests)
    assert {name: chat[name] for name in chat if name in (*EVERY, "stop_sequences")} == sent
    assert said(reported).count("has no") == len(EVERY) - len(sent)
    assert not summary.keys() & {"stop", "stop_sequences"}


@pytest.mark.parametrize(
    ("name", "field", "value"),
    [("mistral", "random_seed", 7), ("openrouter", "repetition_penalty", 1.1)],
)
async def test_a_providers_own_name_for_a_setting(dial, vendor, name, field, value):
    with Mock() as mock:
        await reply(await dial(vendor(name, mock, **EVERY)))
    assert mock.requests[0].body[field] == value


async def test_a_models_own_setting_lies_between_the_general_one_and_a_flag(dial):
    with Mock() as mock:
        models = {"own/mock": ModelSettings(temperature=0)}
        await reply(await dial(mock, temperature=1, top_p=0.5, models=models))
    assert (mock.requests[0].body["temperature"], mock.requests[0].body["top_p"]) == (0, 0.5)
    remember("models.own/mock.temperature", 0.2)
    assert load_settings({"temperature": "0.7"}).sampling_for("own/mock") == {"temperature": 0.7}


@pytest.mark.parametrize(
    ("field", "message"),
    [
        ("temperature", "Unsupported value: 'temperature' does not support 0 with this model."),
        ("temperature", "`temperature` may only be set to 1 when thinking is enabled."),
        ("top_p", "`temperature` and `top_p` cannot both be specified for this model."),
        ("top_k", 'Invalid JSON payload received. Unknown name "topK": Cannot find field.'),
        ("stop", "Unsupported parameter: 'stop' is not supported with this model."),
        ("repeat_penalty", "Penalty is not enabled for this model"),
        ("min_p", [{"type": "extra_forbidden", "loc": ["body", "min_p"], "msg": "Not permitted"}]),
    ],
)
async def test_only_the_refused_setting_is_given_up(dial, reported, field, message):
    with Mock(script=refusing(lambda body: field in body, message)) as mock:
        provider = await dial(mock, effort="high", **EVERY)
        for _ in range(2):
            await reply(provider)
    first, *later = (seen.body for seen in mock.requests)
    del first[field]
    assert later == [first, first] and said(reported).count(f"refuses {field}") == 1


async def test_it_is_given_up_only_for_requests_like_that_one(dial):
    words = "Function tools with reasoning_effort are not supported. Set it to 'none'."
    script = refusing(
        lambda body: "tools" in body and body.get("reasoning_effort") != "none", words
    )
    with Mock(script=script) as mock:
        provider = await dial(mock, effort="high")
        for tools in ((WEATHER,), (), (WEATHER,)):
            await reply(provider, ask(tools=tools))
    efforts = [seen.body.get("reasoning_effort") for seen in mock.requests]
    assert efforts == ["high", None, "none", "high", "none"]


async def test_nothing_is_given_up_if_that_did_not_help(dial, reported):
    with Mock(script=lambda _: Answer("Bad temperature of the GPU.", status=400)) as mock:
        provider = await dial(mock, temperature=0.5)
        with pytest.raises(ProviderError):
            await reply(provider)
        mock.script = lambda _: Answer("Fine.")
        await reply(provider)
    assert mock.requests[-1].body["temperature"] == 0.5 and not said(reported)


async def test_an_unverified_organisation_loses_only_the_reasoning_summary(dial, vendor, reported):
    words = "Your organization must be verified to generate reasoning summaries."
    script = refusing(lambda body: "summary" in body["reasoning"], words, param="reasoning.summary")
    with Mock(100_000, script, dialect="responses", model="gpt-6.2-sol") as mock:
        await reply(await dial(vendor("openai", mock, effort="high")))
    body = mock.requests[-1].body
    assert (body["reasoning"], body["include"]) == (
        {"effort": "high"},
        ["reasoning.encrypted_content"],
    )
    assert "will not show its reasoning" in said(reported)


async def test_mistral_gets_the_nearest_effort_that_it_takes(dial, vendor, reported):
    words = (
        "reasoning_effort low is not supported for this model, supported values: "
        "[<ReasoningEffort.high: 'high'>, <ReasoningEffort.none: 'none'>]"
    )
    with Mock(script=refusing(lambda body: body["reasoning_effort"] == "low", words)) as mock:
        provider = await dial(vendor("mistral", mock))
        for effort in ("low", "none", "high", "low"):
            await reply(provider, ask(effort=effort))
    efforts = [seen.body["reasoning_effort"] for seen in mock.requests]
    assert efforts == ["low", "high", "none", "high", "high"]
    assert said(reported) == "mistral/mock refuses the effort low, so it gets high."


async def test_refusing_tool_choice_is_not_refusing_tools(dial):
    script = refusing(lambda body: "tool_choice" in body, "mock does not support tool_choice")
    with Mock(script=script) as mock:
        provider = await dial(mock)
        await reply(provider, ask(tools=(WEATHER,), purpose="summary"))
    assert provider.model.tools and mock.requests[-1].tools == ["weather"]


def schema_in(body):
    wrapped = body.get("response_format", {}).get("json_schema")
    wrapped = wrapped or (body.get("text") or body.get("output_config") or {}).get("format")
    return wrapped["schema"] if wrapped else body.get("format")


@pytest.mark.parametrize(
    ("words", "status"),
    [("This response_format type is unavailable now", 400), ("invalid JSON schema in format", 500)],
)
@pytest.mark.parametrize("dialect", ALL)
async def test_a_refused_schema_is_given_up_alone(dial, reported, dialect, words, status):
    script = refusing(schema_in, words, status)
    with Mock(dialect=dialect, script=script) as mock:
        provider = await dial(mock, effort="high")
        await reply(provider, ask(schema=CLOSED))
        await reply(provider)
    assert schema_in(mock.requests[0].body) == CLOSED and "schema" in said(reported)
    assert mock.requests[-2].body == mock.requests[-1].body


@pytest.mark.parametrize(
    ("schema", "strict"),
    [(CLOSED, True), (SCHEMA, False), (CLOSED | {"properties": {"city": SCHEMA}}, False)],
)
async def test_a_schema_is_strict_only_where_openai_allows_that(dial, schema, strict):
    with Mock() as mock:
        await reply(await dial(mock), ask(schema=schema))
    assert mock.requests[0].body["response_format"]["json_schema"]["strict"] is strict


@pytest.mark.parametrize(
    "message",
    [
        "Invalid schema for function 'tags': In context=('properties', 'x'), array schema missing "
        "items.",
        "tools.1.custom.input_schema: JSON schema is invalid.",
        "* GenerateContentRequest.tools[0].function_declarations[1].parameters.properties[seed]"
        ".items: missing field.",
        "Invalid 'tools[1].function.name': string too long.",
    ],
)
async def test_a_refused_tool_is_named(dial, message):
    tools = (WEATHER, replace(WEATHER, name="tags"))
    with Mock(script=lambda _: Answer(message, status=400)) as mock:
        provider = await dial(mock, seed=1)
        with pytest.raises(ToolSchemaError) as caught:
            await reply(provider, ask(tools=tools))
    assert caught.value.tool == "tags" and len(mock.requests) == 1 and provider.model.tools
