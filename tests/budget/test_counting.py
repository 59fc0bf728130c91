import base64
import hashlib
import inspect
import random

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from tiktoken_ext import openai_public

from ctxchat.core.budget import encodings, weights
from ctxchat.core.budget.counter import TokenCounter
from ctxchat.core.budget.limits import Limits
from ctxchat.core.budget.weights import Weight, weigh
from ctxchat.core.context.truncation import shorten
from tests.support import filler
from tests.support.mock import count_pieces
from tests.support.talk import Talk, conversation

quick = settings(max_examples=60, derandomize=True, deadline=None)


@pytest.mark.parametrize("name", ["cl100k_base", "o200k_base"])
def test_the_bundled_vocabularies_are_tiktokens_own(name, monkeypatch):
    tokens = encodings.tokens_by_rank(name)
    original = b"".join(b"%s %d\n" % (base64.b64encode(t), n) for n, t in enumerate(tokens))
    definition = getattr(openai_public, name)
    assert hashlib.sha256(original).hexdigest() in inspect.getsource(definition)
    monkeypatch.setattr(openai_public, "load_tiktoken_bpe", lambda *_, **__: {})
    assert definition()["pat_str"] == encodings._PATTERNS[name]


@pytest.mark.parametrize("character", ["a", " ", "上"])
def test_a_megabyte_of_one_character_is_counted_in_slices(character):
    weight = weigh(character * 1_000_000, "cl100k_base")
    assert 0 < weight.tokens <= weight.size == 1_000_000 * len(character.encode())


@pytest.mark.parametrize(
    ("limits", "reserve", "room"),
    [
        (Limits(8192, "server"), 1024, 7168),
        (Limits(1_000_000, "server"), 32_000, 968_000),
        (Limits(400_000, "table", max_input=272_000), 32_000, 272_000),
        (Limits(128_000, "table", max_output=4096), 4096, 123_904),
        (Limits(128_000, "table", max_output=4096, chosen_reserve=9000), 4096, 123_904),
    ],
)
def test_the_reserve_and_the_room(limits, reserve, room):
    assert (limits.reserve, limits.room) == (reserve, room)


@pytest.mark.parametrize("text", ["━" * 60 + "\n", "\\n\\t\\t"], ids=["rules", "escapes"])
def test_prose_teaches_nothing_about_what_only_a_large_vocabulary_merges(text):
    counter = TokenCounter("", known_encoding=False)
    for seed in range(30):
        prose = weigh(filler.prose(500, seed), "cl100k_base")
        counter.observe(prose, [bytes([seed])], prose.tokens)
    a_token_each = len(text * 50)
    assert counter.count(weigh(text * 50, "cl100k_base"), [b"new"]).at_most >= a_token_each


def test_the_margin_is_on_the_estimated_part_only_and_narrows_with_experience():
    counter, seen = (
        TokenCounter("", known_encoding=False),
        weigh(filler.chinese(900), "cl100k_base"),
    )
    more = seen.plus(weigh(filler.chinese(900, 1), "cl100k_base"))
    first = counter.count(seen, [b"a"])
    counter.observe(seen, [b"a"], 1300)
    counter = TokenCounter(counter.saved(), known_encoding=False)
    same, grown = counter.count(seen, [b"a"]), counter.count(more, [b"a", b"b"])
    assert (same.tokens, same.at_most) == (1300, 1300)
    assert grown.tokens == pytest.approx(2600, rel=0.03)
    assert grown.at_most - grown.tokens < (first.at_most - first.tokens) / 3


def test_thrift_with_one_kind_of_text_does_not_open_the_gate_for_another():
    counter, blob, log = TokenCounter("", known_encoding=False), filler.blob(900), filler.log(100)
    counter.observe(weigh(blob, "cl100k_base"), [b"a"], count_pieces(blob))
    assert counter.count(weigh(log, "cl100k_base"), [b"b"]).at_most >= count_pieces(log)


@quick
@given(st.randoms(use_true_random=True))
def test_no_reports_however_wild_break_the_estimate(rng: random.Random):
    counter = TokenCounter("", known_encoding=rng.random() < 0.5)
    for step in range(30):
        weight = Weight(*(rng.choice([0, 3, 900, 10**6]) for _ in Weight._fields))
        counter.observe(weight, [bytes([step])], rng.choice([1, 500, 10**7]))
    count = counter.count(Weight(tokens=1000, size=4000), [b"new"])
    assert 200 <= count.tokens <= count.at_most


@quick
@given(st.text(min_size=1, max_size=40), st.integers(1, 3000), st.integers(100, 2000))
def test_a_shortened_text_is_its_head_and_tail_within_the_limit(unit, times, limit):
    def cost(text):
        return weigh(text, "cl100k_base").tokens

    text, kept = unit * times, []
    shown, ref = shorten(text, limit, cost, lambda whole: kept.append(whole) or "out-1")
    assert cost(shown) <= limit
    assert kept == ([text] if ref else [])
    assert shown[:5] + shown[-3:] == text[:5] + text[-3:]


async def test_reopening_tokenises_nothing_and_a_turn_only_what_is_new(tmp_path, monkeypatch):
    async with Talk(tmp_path, 128_000, interactive=False) as talk:
        await talk.load(conversation(50))
        await talk.say("One.")
        encoder, texts = weights.encoder, []
        monkeypatch.setattr(
            weights, "encoder", lambda name: lambda text: texts.append(text) or encoder(name)(text)
        )
        await talk.restart()
        await talk.chat.inspect()
        assert set(texts) <= {"."}
        await talk.say("Two.")
        assert set(texts) == {".", "Two."}


def test_a_text_that_grows_is_tokenised_only_where_it_is_new(monkeypatch):
    text, tokenised = " ".join(f"word{number}" for number in range(20_000)), []
    whole, encode = weights.weigh(text, "cl100k_base"), weights.encoder("cl100k_base")
    monkeypatch.setattr(weights, "encoder", lambda _: lambda t: tokenised.append(t) or encode(t))
    assert weights.weigh(text + " more", "cl100k_base").tokens == whole.tokens + 1
    assert sum(map(len, tokenised)) <= weights.SLICE + len(" more")
