import statistics

import pytest

from ctxchat.core.budget.gate import Admitted
from ctxchat.core.entries import UserMessage
from ctxchat.core.events import Budget, MeterMoved
from tests.support import filler
from tests.support.mock import Answer, count_pieces
from tests.support.talk import conversation, in_turn


async def overhead(start):
    talk = await start(4096, flavour="llama.cpp")
    await talk.say("x")
    return talk.sent()[0].tokens - 1


def words(number):
    return " ".join(["word"] * number)


def last_meter(talk):
    return talk.of(MeterMoved)[-1] if talk.of(MeterMoved) else None


async def test_a_request_of_exactly_the_room_is_sent(start):
    free = 4096 - 512 - await overhead(start)
    talk = await start(4096, flavour="llama.cpp")
    await talk.say(words(free))
    [sent], [budget] = talk.sent(), talk.of(Budget)
    assert (sent.tokens, sent.reserve) == (3584, 512)
    assert (budget.tokens, budget.exact, sum(budget.parts.values())) == (3584, True, 3584)


async def test_one_token_more_is_refused_with_no_call_and_the_text_kept(start):
    text = words(4096 - 512 - await overhead(start) + 1)
    talk = await start(4096, flavour="llama.cpp")
    await talk.say(text)
    assert talk.mock.requests == []
    assert (talk.outcomes, talk.returned, talk.chat.exit_status) == (["blocked"], [text], 3)
    assert "3,585" in talk.notices
    assert "3,584" in talk.notices


@pytest.mark.parametrize(
    ("window", "count", "outcome"),
    [(4096, count_pieces, "done"), (2048, count_pieces, "blocked"), (4096, len, "blocked")],
)
async def test_the_counter_and_the_window_decide_the_verdict(start, window, count, outcome):
    talk = await start(window, flavour="llama.cpp", count=count)
    await talk.say(words(2000))
    assert talk.outcomes == [outcome]
    assert len(talk.mock.requests) == (outcome == "done")


async def test_an_oversized_message_compresses_nothing(start):
    talk = await start()
    await talk.load(conversation(15))
    await talk.say(text := filler.prose(20_000))
    assert (talk.mock.requests, talk.states, talk.returned) == ([], [], [text])
    assert len(talk.entries(UserMessage)) == 15
    assert talk.chat.stored.state("draft") == text


async def test_overhead_that_cannot_fit_is_named(start):
    talk = await start(2048, settings={"system": filler.prose(3000)})
    await talk.say("Hello")
    assert talk.mock.requests == []
    assert "leaves no room" in talk.notices
    assert "system prompt" in talk.notices


def test_only_the_gate_admits():
    with pytest.raises(TypeError):
        Admitted(None, 0, object())


@pytest.mark.parametrize(
    "count",
    [count_pieces, lambda text: len(text.encode()) // 3, lambda text: len(text) // 4 + 1],
    ids=["pieces", "bytes", "characters"],
)
async def test_an_unknown_tokenizer_is_learned_without_an_overflow(start, count):
    talk = await start(count=count)
    talk.answer = lambda seen: Answer(filler.mixed(300, seen.number), chunk=999)
    for turn in range(40):
        await talk.say(filler.mixed(150, -turn))
    pairs = zip(talk.of(Budget), talk.sent(), strict=True)
    assert statistics.median(abs(b.tokens / seen.tokens - 1) for b, seen in pairs) <= 0.03
    assert set(talk.outcomes) == {"done"}
    assert set(talk.states) == {"success"}
    assert not any(budget.exact for budget in talk.of(Budget))


async def test_chinese_does_not_overflow_a_tokenizer_that_is_poor_at_it(start):
    talk = await start(4096, count=lambda text: count_pieces(text) * (1 + (not text.isascii())))
    talk.answer = lambda seen: Answer(filler.chinese(200, seen.number))
    for turn in range(15):
        await talk.say(filler.chinese(100, -turn))
    assert talk.outcomes == ["done"] * 15


@pytest.mark.parametrize("usage", [False, {"prompt_tokens": 0, "completion_tokens": 0}])
async def test_without_usage_the_estimate_still_guards(start, usage):
    talk = await start(4096)
    talk.answer = lambda seen: Answer(filler.prose(400, seen.number), usage=usage, chunk=999)
    talk.summarise = lambda seen: Answer("They talked.", usage=usage)
    for _ in range(15):
        await talk.say("Go on.")
    assert talk.outcomes == ["done"] * 15
    assert all(
        0.8 < b.tokens / s.tokens < 1.25 for b, s in zip(talk.of(Budget), talk.sent(), strict=True)
    )


async def test_cached_tokens_are_counted_once(start):
    talk = await start()
    await talk.load(conversation(14))

    def cached(seen):
        details = {"cached_tokens": seen.tokens - 100}
        usage = {"prompt_tokens": seen.tokens, "prompt_tokens_details": details}
        return Answer("Fine.", usage=usage | {"completion_tokens": 2})

    talk.answer = cached
    await talk.say("One.")
    await talk.say("Two.")
    assert talk.of(Budget)[-1].tokens == pytest.approx(talk.sent()[-1].tokens, abs=15)


async def test_tokens_read_from_anthropics_cache_count_toward_the_trigger(start, monkeypatch):
    monkeypatch.setenv("ANTHROPIC_API_KEY", "sk-test")
    talk = await start(dialect="anthropic", settings={"model": "anthropic/mock"})
    await talk.load(conversation(18))
    usage = {"input_tokens": 3, "cache_read_input_tokens": 7000, "cache_creation_input_tokens": 100}
    talk.answer = lambda seen: Answer("Fine.", usage=usage)
    await talk.say("Go on.")
    assert talk.of(Budget)[0].tokens < 0.75 * 7168
    assert talk.states == ["success"]


async def test_a_far_too_low_count_is_reported_and_not_learned_from(start):
    talk = await start(128_000)
    await talk.load(conversation(60))
    talk.answer = lambda seen: Answer(
        "Fine.", usage={"prompt_tokens": 4000, "completion_tokens": 2}
    )
    await talk.say("One.")
    await talk.say("Two.")
    assert talk.notices.count("cutting the conversation short") == 1
    assert talk.of(Budget)[-1].tokens == pytest.approx(talk.sent()[-1].tokens, rel=0.1)


async def test_an_overflow_teaches_the_real_limit_which_beats_the_setting(start):
    talk = await start(4096, advertise=False, refusals=True, settings={"context_window": 32_000})
    await talk.load(conversation(30))
    await talk.say("Go on.")
    await talk.restart()
    await talk.say("And on.")
    assert talk.outcomes == ["done", "done"]
    assert [seen.refusal for seen in talk.mock.refused] == ["overflow"]
    assert talk.of(Budget)[-1].window == 4096


async def test_a_message_too_long_for_the_learned_limit_comes_back(start):
    talk = await start(4096, advertise=False, refusals=True, settings={"context_window": 32_000})
    await talk.say(text := filler.prose(8000))
    await talk.say("Shorter.")
    assert (talk.outcomes, talk.returned) == (["blocked", "done"], [text])
    assert text[:200] not in talk.sent()[-1].text


async def test_a_rate_limit_is_no_overflow(start):
    talk = await start()
    await talk.load(conversation(10))
    limited = Answer("Request too large for mock on tokens per min (TPM): Limit 500", status=429)
    talk.answer = in_turn(limited, Answer("Fine."))
    await talk.say("Go on.")
    await talk.say("/retry")
    assert (talk.outcomes, talk.states) == (["error", "done"], [])
    assert talk.of(Budget)[-1].window == 8192
    assert talk.sent()[-1].text.count("Go on.") == 1


async def test_special_tokens_are_ordinary_text(start):
    special = "<|endoftext|> and <|fim_prefix|>"
    talk = await start()
    (talk.folder / "odd.txt").write_text(special)
    talk.answer = in_turn(Answer(special, calls=[("read_file", {"path": "odd.txt"})]), Answer("Ok"))
    await talk.say(special)
    assert talk.outcomes == ["done"]
    assert talk.sent()[-1].text.count(special) == 3


async def test_the_meter_follows_the_draft_and_equals_what_is_then_sent(start):
    talk = await start(flavour="llama.cpp")
    await talk.say("Hello")
    talk.chat.set_draft(draft := filler.prose(300))
    await talk.until(lambda: last_meter(talk) and "draft" in last_meter(talk).budget.parts)
    shown = last_meter(talk).budget
    await talk.say(draft)
    assert (shown.tokens, shown.exact) == (talk.sent()[-1].tokens, True)


async def test_the_meter_moves_while_a_reply_streams(start):
    talk = await start()
    talk.answer = lambda seen: Answer(filler.prose(50_000), drip=0.01)
    talk.chat.submit("Go on.")
    await talk.until(lambda: talk.of(Budget))
    before = talk.of(Budget)[0].tokens
    await talk.until(lambda: last_meter(talk) and last_meter(talk).budget.tokens > before + 30)
    assert talk.outcomes == []


async def test_the_meter_drops_at_once_after_a_compression_which_is_not_repeated(start):
    talk = await start()
    await talk.load(conversation(26))
    await talk.say("/compress")
    await talk.until(lambda: last_meter(talk) and last_meter(talk).budget.tokens < 4000)
    await talk.say("Word.")
    assert len(talk.sent("summary")) == 1
