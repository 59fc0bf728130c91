"""What `/cost` and `/context` say was spent, and how much of the log they read to say it."""

import pytest
from genai_prices import Usage as Counts
from genai_prices import calc_price

from ctxchat.core import events
from ctxchat.core.messages import Usage
from ctxchat.core.providers.models import prices
from ctxchat.core.store.session import StoredSession
from tests.support.mock import Answer
from tests.support.talk import Talk, conversation

SONNET = "anthropic/claude-sonnet-4.5"  # $3 a million, $0.30 read, $3.75 written, $15 output
USAGE = {
    "prompt_tokens": 100_000,
    "completion_tokens": 1000,
    "prompt_tokens_details": {"cached_tokens": 80_000, "cache_write_tokens": 10_000},
}
LISTED = {"input": 0.03, "cache_read": 0.024, "cache_write": 0.0375, "output": 0.015}


def priced(root, monkeypatch, model=SONNET, **usage):
    monkeypatch.setenv("OPENROUTER_API_KEY", "sk-or-key")
    talk = Talk(root, 1_000_000, model=model, interactive=False)
    talk.settings["model"] = f"openrouter/{model}"
    talk.answer = lambda _: Answer("Fine.", usage=USAGE | usage)
    return talk


async def report(talk, command="/cost"):
    [shown] = talk.of(events.Reported, await talk.say(command))
    return shown


async def test_the_spend_is_split_and_the_next_request_is_priced(tmp_path, monkeypatch):
    async with priced(tmp_path, monkeypatch) as talk:
        assert "nothing yet" in (await report(talk)).text
        await talk.say("Hi")
        shown, context = await report(talk), await report(talk, "/context")
    costs = shown.data
    assert costs.spend.dollars == pytest.approx(LISTED)
    assert costs.next_cold == pytest.approx(costs.next_tokens * 3.75e-6)
    assert costs.next_cold / 12.5 <= costs.next_warm < costs.next_cold / 8
    for text in (shown.text.lower(), context.text.lower()):
        assert all(words in text for words in ("$0.11", "cache reads", "output", "warm", "cold"))


@pytest.mark.parametrize(
    ("model", "usage", "total"),
    [
        (SONNET, {"cost": 0.5}, 0.5),
        ("nobody/knows-this", {"cost": 0.5}, 0.5),
        (
            SONNET,
            {"cost": 0.1, "is_byok": True, "cost_details": {"upstream_inference_cost": 2}},
            2.1,
        ),
        (SONNET, {"cost": "free"}, sum(LISTED.values())),
        ("nobody/knows-this", {}, None),
    ],
)
async def test_the_providers_own_figure_comes_first(tmp_path, monkeypatch, model, usage, total):
    async with priced(tmp_path, monkeypatch, model, **usage) as talk:
        await talk.say("Hi")
        spend = (await report(talk)).data.spend
    assert spend.total == pytest.approx(total) and spend.tokens["cache_read"] == 80_000
    assert sum(spend.dollars.values()) == pytest.approx(total if model == SONNET else 0)


async def test_summaries_count_and_what_is_unknown_is_said(tmp_path, monkeypatch):
    async with priced(tmp_path, monkeypatch) as talk:
        await talk.load(conversation(30))
        talk.summarise = lambda _: Answer("They talked.", usage=USAGE | {"cost": 1})
        await talk.say("/compress")
        talk.answer = lambda _: Answer("Fine.", usage=False)
        await talk.say("Hi")
        shown = await report(talk)
    assert (shown.data.spend.total, shown.data.spend.requests) == (1, 1)
    assert "No token counts came for 1 request" in shown.text


async def test_no_entry_is_read_twice_even_after_a_restart(tmp_path, monkeypatch):
    read, pages = [], StoredSession.pages

    def watched(self, after=0):
        for page in pages(self, after):
            read.extend(page)
            yield page

    async with priced(tmp_path, monkeypatch, cost=1) as talk:
        await talk.load(conversation(100, words=5))
        await talk.say("Hi")
        await report(talk)
        await talk.restart()
        await talk.say("Again")
        monkeypatch.setattr(StoredSession, "pages", watched)
        assert (await report(talk)).data.spend.total == 2 and len(read) == 2
        await report(talk, "/context")
        read.clear()
        await report(talk, "/context")
        assert not read
        await talk.say("/session fork 200")
        assert (await report(talk)).data.spend.total is None


@pytest.mark.parametrize("prompt", [1000, 272_000, 272_001, 900_000])
@pytest.mark.parametrize(
    "model", ["openai/gpt-6.2-sol", "anthropic/claude-sonnet-4-5", "mistral/mistral-medium-latest"]
)
def test_the_split_adds_up_to_the_price_tables_own_total(model, prompt):
    read, written = prompt // 2, prompt // 4
    counts = Counts(
        input_tokens=prompt, cache_read_tokens=read, cache_write_tokens=written, output_tokens=700
    )
    provider, name = model.split("/")
    expected = float(calc_price(counts, name, provider_id=provider).total_price)
    assert sum(prices.cost(model, Usage(prompt, 700, read, written)).values()) == pytest.approx(
        expected
    )


async def test_the_status_line_shows_the_same_total(tmp_path, monkeypatch):
    talk = priced(tmp_path, monkeypatch, cost=0.25)
    talk.interactive = True
    async with talk:
        await talk.say("Hi")
        await talk.say("Again")
        await talk.until(lambda: talk.of(events.StatusChanged)[-1].cost == 0.5)
        assert (await report(talk)).data.spend.total == 0.5
