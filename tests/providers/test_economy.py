"""What requests cost: summaries that hit the cache, room to think, and images encoded once."""

import pytest
from msgspec.structs import replace

from ctxchat.core.messages import Image, Message
from ctxchat.core.providers import wire
from tests.providers.talk import ALL, ask, continued, reply
from tests.support import filler
from tests.support.mock import Answer, Mock
from tests.support.talk import SUMMARY, Talk, conversation, in_turn

# All else in a body is something that some provider's cache depends on.
FREE_TO_DIFFER = ("max_tokens", "max_completion_tokens", "max_output_tokens", "num_predict")


def settled(body):
    inner = body | body.get("options", {})
    changing = (*FREE_TO_DIFFER, "options", "messages", "input")
    return {name: value for name, value in inner.items() if name not in changing}


@pytest.mark.parametrize("effort", [None, "high"])
@pytest.mark.parametrize(
    ("provider", "model", "dialect", "mutes"),
    [
        ("openai", "gpt-6.2-sol", "responses", True),
        ("openrouter", "anthropic/claude-sonnet-5.6", "chat", False),
        ("anthropic", "claude-sonnet-5-6", "anthropic", False),
        ("anthropic", "claude-haiku-4-5", "anthropic", False),
        ("gemini", "gemini-3.8-flash", "chat", False),
        ("deepseek", "deepseek-flash", "chat", False),
        ("compatible", "claude-sonnet-5-6", "chat", False),
        ("ollama", "mock", "ollama", False),
    ],
)
async def test_a_summary_changes_nothing_that_a_cache_depends_on(
    tmp_path, monkeypatch, provider, model, dialect, mutes, effort
):
    monkeypatch.setenv("KEY", "sk-some-key")
    chosen = {"model": f"{provider}/{model}", "api_key_env": "KEY", "effort": effort}
    async with Talk(tmp_path, 100_000, settings=chosen, dialect=dialect, model=model) as talk:
        await talk.load(conversation(30))
        await talk.say("And then?")
        await talk.say("/compress")
    [chat], [summary] = talk.sent(), talk.sent("summary")
    assert talk.states == ["success"] and summary.messages[: len(chat.messages)] == chat.messages
    assert settled(summary.body) == settled(chat.body) | ({"tool_choice": "none"} if mutes else {})


async def test_a_summary_that_thought_its_cap_away_is_asked_for_with_less_effort(tmp_path):
    async with Talk(tmp_path, 32_000, settings={"effort": "high"}) as talk:
        await talk.load(conversation(30))
        talk.summarise = in_turn(Answer(reasoning="Hm.", finish="length"), Answer(SUMMARY))
        await talk.say("/compress")
    first, second = talk.sent("summary")
    assert [seen.body["reasoning_effort"] for seen in (first, second)] == ["high", "low"]
    assert talk.states == ["success"] and first.reserve > 16_000


async def test_a_summary_that_timed_out_is_followed_by_one_with_less_effort(tmp_path):
    chosen = {"effort": "high", "compress": {"timeout": 0.5}}
    async with Talk(tmp_path, 32_000, settings=chosen) as talk:
        await talk.load(conversation(30))
        talk.summarise = in_turn(Answer(delay=60), Answer(SUMMARY))
        await talk.say("/compress")
        await talk.say("/compress")
    assert [seen.body["reasoning_effort"] for seen in talk.sent("summary")] == ["high", "low"]


async def test_a_model_that_only_summarises_reasons_little(tmp_path):
    chosen = {"effort": "high", "compress": {"model": "small"}}
    async with Talk(tmp_path, 32_000, settings=chosen) as talk:
        await talk.load(conversation(10))
        await talk.say("/compress")
    assert [seen.body["reasoning_effort"] for seen in talk.sent("summary")] == ["low"]


@pytest.mark.parametrize("dialect", ALL)
async def test_the_cap_uses_what_the_window_has_left(tmp_path, dialect):
    talk = Talk(tmp_path, 4096, dialect=dialect)
    own = {"own": {"base_url": talk.mock.url, "dialect": dialect}}
    talk.settings = {"model": "own/mock", "providers": own}
    async with talk:
        for turn in range(12):
            await talk.say(filler.prose(250, turn))
    assert talk.sent()[0].reserve > 2000 and not talk.mock.refused
    assert all(512 <= seen.reserve <= 4096 - seen.tokens for seen in talk.sent())


@pytest.mark.parametrize(("chosen", "cap"), [({}, 32_000), ({"max_output": 300}, 300)])
async def test_the_cap_has_a_maximum_and_the_users_own_stands(tmp_path, chosen, cap):
    async with Talk(tmp_path, 128_000, settings=chosen) as talk:
        await talk.say("Hi")
    assert talk.sent()[0].reserve == cap


@pytest.mark.parametrize(
    "words",
    ["Invalid max_tokens value.", "Please reduce the length of the messages or completion."],
)
async def test_a_refused_large_cap_costs_nothing_but_itself(tmp_path, words):
    async with Talk(tmp_path, 32_000) as talk:
        talk.answer = lambda seen: Answer(words, status=400 if seen.reserve > 4096 else 200)
        await talk.say("Hi")
        await talk.say("Again")
    assert [seen.reserve for seen in talk.sent()][1:] == [4000, 4000]
    assert talk.outcomes == ["done"] * 2 and not talk.notices


@pytest.mark.parametrize("dialect", ALL)
async def test_an_image_is_encoded_once_and_forgotten_when_it_leaves(dial, monkeypatch, dialect):
    encoded, b64encode = [], wire.b64encode
    monkeypatch.setattr(wire, "b64encode", lambda data: encoded.append(data) or b64encode(data))
    images = [Image("image/png", bytes([n]) * 300, 8, 8) for n in range(3)]
    with Mock(dialect=dialect) as mock:
        provider = await dial(mock)
        request = first = ask(messages=(Message("user", "See \0 these.", tuple(images)),))
        for _ in range(3):
            await provider.count(request)
            await reply(provider, replace(ask(), purpose="summary"))
            request = continued(request, await reply(provider, request))
        assert len(encoded) == 3 and mock.requests[-1].messages[1].images == 3
        assert b64encode(images[2].data).decode() in str(mock.requests[-1].body)
        await reply(provider)
        await reply(provider, first)
    assert len(encoded) == 6
