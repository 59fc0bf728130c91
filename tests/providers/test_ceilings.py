"""Limits of a plan, a balance or a gateway, each refused in the words of the real service."""

import json
import random
import time

import pytest
from PIL import Image

from ctxchat.core.providers.models import ceilings
from tests.support import filler
from tests.support.mock import Answer
from tests.support.talk import SUMMARY, Talk, conversation


def error(status, message, **fields):
    return Answer(status=status, error={"error": {"message": message, **fields}})


def guard(talk, refusal):
    """Puts the rule before chats and summaries alike. Gives the requests that it refused."""
    refused = []

    def script(seen):
        if answer := refusal(seen):
            refused.append(seen)
        return answer or Answer(SUMMARY if seen.purpose == "summary" else "Fine.")

    talk.answer = talk.summarise = script
    return refused


def groq(seen, counted=1.0):
    if (requested := int(seen.tokens * counted) + seen.reserve) > 8000:
        words = (
            "Request too large for model `mock` in organization `org_1` service tier `on_demand` "
            f"on tokens per minute (TPM): Limit 8000, Requested {requested}, please reduce your "
            "message size and try again."
        )
        return error(413, words, type="tokens", code="rate_limit_exceeded")
    return None


def gemini_quota(value):
    violation = {
        "quotaMetric": "generativelanguage.googleapis.com/generate_content_free_tier_input_token_count",  # noqa: E501
        "quotaId": "GenerateContentInputTokensPerModelPerMinute-FreeTier",
        "quotaDimensions": {"location": "global", "model": "mock"},
        "quotaValue": str(value),
    }
    details = [{"violations": [violation]}, {"retryDelay": "0.001s"}]
    body = {"code": 429, "message": "You exceeded your current quota.", "details": details}
    return Answer(status=429, error=[{"error": body}])


def balance(affords):
    def refusal(seen):
        words = (
            "This request requires more credits, or fewer max_tokens. You requested up to "
            f"{seen.reserve} tokens, but can only afford {affords()}."
        )
        return error(402, words, code=402) if seen.reserve > affords() else None

    return refusal


@pytest.mark.parametrize("counted", [1.0, 1.6])
async def test_groqs_free_plan_holds_a_long_conversation(tmp_path, counted):
    async with Talk(tmp_path, 131_072) as talk:
        refused = guard(talk, lambda seen: groq(seen, counted))
        for turn in range(16):
            await talk.say(f"Hi. {filler.prose(400, turn)}")
    assert talk.outcomes == ["done"] * 16 and set(talk.states) == {"success"}
    assert talk.notices.count("Keeping to 8,000 tokens") == 1
    assert len(refused) == 1 if counted == 1 else len(refused) < 8


@pytest.mark.parametrize(
    "refusal",
    [
        gemini_quota(20_000),
        error(429, "This request would exceed the rate limit of 20,000 input tokens per minute."),
        error(429, "Request too large on tokens per min (TPM): Limit 20000, Requested 50000."),
        error(402, "Prompt tokens limit exceeded: 50000 > 20000. To increase, add credit."),
        error(413, "Request body too large for mock model. Max size: 20000 tokens."),
    ],
    ids=["gemini", "anthropic", "openai", "openrouter", "github"],
)
async def test_a_request_above_the_quota_is_compressed(tmp_path, refusal):
    async with Talk(tmp_path, 1_000_000, settings={"retries": 4}) as talk:
        refused = guard(talk, lambda seen: refusal if seen.tokens > 20_000 else None)
        await talk.load(conversation(40, 1000))
        await talk.say("And then?")
    assert talk.outcomes == ["done"] and talk.states == ["success"] and len(refused) == 1
    assert "Keeping to" in talk.notices and "too long" not in talk.notices


async def test_a_quota_that_is_only_used_up_is_waited_for(tmp_path):
    async with Talk(tmp_path, 1_000_000, settings={"retries": 4}) as talk:
        guard(talk, lambda seen: gemini_quota(250_000) if seen.number == 1 else None)
        await talk.say("Hi")
    assert talk.outcomes == ["done"] and not talk.notices
    assert talk.sent()[0].body == talk.sent()[1].body


async def test_the_cap_follows_a_balance_and_is_tried_afresh(tmp_path, monkeypatch):
    affords = 3919
    async with Talk(tmp_path, 200_000) as talk:
        refused = guard(talk, balance(lambda: affords))
        await talk.say("Hi")
        affords = 3800
        await talk.say("Again")
        assert len(refused) == 1 and 3000 < talk.sent()[-1].reserve <= affords
        affords = 10
        await talk.say("With nothing left")
        affords, now = 100_000, time.monotonic
        clock = type("Clock", (), {"monotonic": lambda: now() + 601})
        monkeypatch.setattr(ceilings, "time", clock)
        await talk.say("After paying")
    assert talk.outcomes == ["done", "done", "error", "done"]
    assert talk.notices.count("in one reply") == 1
    assert talk.sent()[-1].reserve == talk.sent()[0].reserve


def screenshot(talk, name, side=200):
    """About three bytes a pixel, since noise does not compress."""
    noise = random.Random(name).randbytes(side * side * 3)
    Image.frombytes("RGB", (side, side), noise).save(talk.folder / name)
    return f"@{name}"


def above(size, answer):
    return lambda seen: answer if len(json.dumps(seen.body)) > size else None


@pytest.mark.parametrize(
    "refusal",
    [
        above(1e6, error(413, "Request exceeds the maximum size", type="request_too_large")),
        above(1e6, Answer(status=413, raw=b"<html>413 Request Entity Too Large</html>")),
        above(1e6, error(400, "Request payload size exceeds the limit: 1000000 bytes.")),
        lambda seen: (
            sum(message.images for message in seen.messages) > 3
            and error(400, "Too many images provided.  This model supports up to 3 images")
        ),
    ],
    ids=["anthropic", "nginx", "gemini", "groq"],
)
async def test_screenshots_never_block_a_session(tmp_path, refusal):
    async with Talk(tmp_path, 200_000) as talk:
        refused = guard(talk, refusal)
        for turn in range(14):
            await talk.say(f"What is in {screenshot(talk, f'{turn}.png')} ?")
            assert talk.sent()[-1].messages[-1].images == 1
    assert talk.outcomes == ["done"] * 14 and "failed" not in talk.states
    assert len(refused) == 1 and "Keeping to" in talk.notices


async def test_one_image_above_the_ceiling_leaves_the_room_for_text(tmp_path):
    async with Talk(tmp_path, 200_000) as talk:
        guard(talk, above(500_000, Answer(status=413, raw=b"<html>Too large</html>")))
        await talk.say(f"See {screenshot(talk, 'big.png', 500)}")
        await talk.say(filler.prose(20_000, "long"))
    assert talk.outcomes == ["done", "done"] and talk.states == ["degraded"]
    assert talk.sent()[-1].tokens > 20_000
