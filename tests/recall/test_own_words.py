import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from ctxchat.core import entries as e
from ctxchat.core.context.compression.retention import own_words
from ctxchat.core.user_input import InputPart, UserInput
from tests.support import filler
from tests.support.talk import Talk, conversation

RULES = [
    "Two spaces of indent.",
    "Bitte keine Anglizismen.",
    "Пиши комментарии по-русски.",
    "हमेशा हिंदी में जवाब दो।",
    "ตอบเป็นภาษาไทยเท่านั้น",
    "لا تستخدم الرموز التعبيرية.",
    "日付は西暦で書いてください。",
]


def message(seq, *parts):
    given = UserInput.of(UserInput(tuple(InputPart(*part) for part in parts)))
    return e.UserMessage(given.text, spans=given.spans, seq=seq)


def typed(*texts, first=2):
    return [message(seq, (text,)) for seq, text in enumerate(texts, first)]


def kept(messages, share, standing=(), earlier=()):
    quotes = own_words(earlier, messages, standing, share, share, lambda text: len(text) // 4)
    return [quote.text.strip() for quote in quotes]


def chatter(count, seed=0):
    return [f"Could you {filler.prose(10, f'{seed} {n}')[:-1]}?" for n in range(count)]


async def test_rules_in_any_language_outlast_compressions_and_each_can_be_dropped(tmp_path):
    messages = conversation(60, words=150)
    for turn, text in enumerate(chatter(60)):
        messages[2 * turn]["content"] = RULES[turn // 8] if turn % 8 == 3 and turn < 56 else text
    async with Talk(tmp_path, settings={"recall": {"auto": False}}) as talk:
        await talk.load(messages)
        for round in range(4):
            await talk.say("/compress")
            for turn in range(4):
                await talk.say(filler.prose(400, f"{round} {turn}"))
        assert talk.states.count("success") >= 4
        assert all(rule in talk.sent()[-1].text for rule in RULES)
        [row] = [row for row in (await talk.chat.inspect()).rows if RULES[1] in row.text]
        await talk.say(f"/drop {row.seq}")
        await talk.say("Go on.")
        assert [rule for rule in RULES if rule not in talk.sent()[-1].text] == [RULES[1]]


def test_typed_goes_before_pasted_and_statements_before_questions():
    messages = [
        *typed("Hello there, friend."),
        message(3, ("alpha\nbeta", "pasted")),
        *typed("Is it raining?", "Sign your commits with the work key.", first=4),
    ]
    assert kept(messages, 19) == ["Hello there, friend.", "Sign your commits with the work key."]
    assert "alpha\nbeta" not in kept(messages, 24)
    assert len(kept(messages, 100)) == 4


def test_repeats_count_once_from_the_last_time_and_filler_not_at_all():
    said = typed("Use tabs.", "OK.", "Use spaces.", "thanks", "use tabs")
    assert kept(said, 100) == ["Use spaces.", "use tabs"]


@pytest.mark.parametrize("has_origins", [True, False])
@pytest.mark.parametrize("share", range(20, 200, 12))
def test_a_correction_beside_a_paste_outlives_its_rule(share, has_origins):
    rule, correction = "Use tabs.", "Forget the tabs, this project is indented with four spaces."
    later = message(90, (correction + "\n",), (filler.log(40), "pasted"))
    others = typed("Begin the audit.", rule, *(f"Rename item{n} today." for n in range(40)))
    found = kept([*others, later if has_origins else e.UserMessage(later.text, seq=90)], share)
    assert correction in found
    assert not any("took=" in text for text in found if has_origins)


def test_no_sentence_is_broken():
    text = (
        "Ask Dr. Okafor first, e.g. By mail, and mention that Python 3.8 is\nthe oldest we run. "
        f"{filler.prose(60)}\n\nConstraints:\n```\nx = 1. Y = 2.\n```\nReply by Friday."
    )
    found = kept([*typed("Hello there, friend."), e.UserMessage(text, seq=9)], 500)
    assert found[1] == text[: text.index("run.") + 4]
    assert found[-1] == "Reply by Friday."
    assert not any("Constraints" in one or "Y = 2" in one for one in found)


def test_a_message_that_the_summariser_named_stays_whole():
    guide = message(3, ("Follow this:\n",), (filler.prose(80), "pasted"))
    messages = [*typed("Hello there, friend."), guide, *typed(*chatter(60), first=4)]
    assert guide.text not in kept(messages, 400)
    earlier = own_words((), messages, {3}, 400, 400, lambda text: len(text) // 4)
    assert guide.text in kept(typed(*chatter(60, 1), first=70), 400, {3}, earlier)


@settings(derandomize=True, deadline=None, max_examples=60)
@given(
    st.lists(st.lists(st.sampled_from([*"\n.?。 `:", "```", "Word", "tabs", "语言", "x " * 70]))),
    st.integers(0, 300),
)
def test_quotes_are_verbatim_and_within_the_share(texts, share):
    messages = typed(*map("".join, texts))
    quotes = own_words((), messages, {3}, share, share, len)
    assert sum(len(quote.text) for quote in quotes) <= share
    assert all(messages[q.seq - 2].text.startswith(q.text, q.offset) for q in quotes)
