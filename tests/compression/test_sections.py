import random
import re
from datetime import date

import pytest

from ctxchat.core.context import assembler
from ctxchat.core.context.compression.summary import UnusableSummaryError, read_answer
from ctxchat.core.context.summary_sections import STATUS_HEADING, Section, Summary
from ctxchat.core.entries import Compression, ToolResult
from ctxchat.core.events import CompressionEnded
from tests.support import filler
from tests.support.mock import Answer
from tests.support.talk import conversation, down, in_turn

QUIET = {"recall": {"auto": False}}


def in_form(seen, words=20):
    notes = f"Note {seen.number}. {filler.prose(words, seen.number)}"
    return Answer(f"{STATUS_HEADING}\nStatus {seen.number}.\n## Notes\n{notes}", chunk=9999)


def is_merge(seen):
    return "Merge the summaries" in seen.messages[-1].text


async def compress(talk, times):
    talk.answer = lambda seen: Answer(filler.prose(3000, seen.number), chunk=99_999)
    wanted = len(talk.states) + times
    while len(talk.states) < wanted:
        await talk.say("Go on.")
    talk.answer = lambda seen: Answer("Fine.")
    await talk.say("And now?")
    return talk.sent()[-1].text


def summary_of(talk):
    return Summary.parse(talk.entries(Compression)[-1].digest.summary)


@pytest.mark.parametrize("words", [20, 900])
@pytest.mark.parametrize("form", ["{}", STATUS_HEADING + "\nBusy.\n## Notes\n{}"])
async def test_a_fact_in_the_first_summary_outlasts_four_more_that_repeat_nothing(
    start, form, words
):
    talk = await start(32_768, settings=QUIET)
    talk.summarise = lambda seen: Answer(form.format("The vault code is 4417."))
    await compress(talk, 1)
    talk.summarise = lambda seen: Answer(form.format(filler.prose(words, seen.number)), chunk=9999)
    assert "The vault code is 4417." in await compress(talk, 4)
    assert talk.states == ["success"] * 5


async def test_sections_are_dated_and_numbered_and_only_the_status_is_rewritten(start):
    talk = await start(32_768, settings=QUIET)
    talk.summarise = in_form
    text = await compress(talk, 3)
    numbers = [seen.number for seen in talk.sent("summary")]
    assert re.findall(r"Note (\d+)\.", text) == list(map(str, numbers))
    assert re.findall(r"Status (\d+)\.", text) == [str(numbers[-1])]
    one, two, three = summary_of(talk).sections
    assert one.first == 1 < one.last < two.first < two.last < three.first
    assert f"## Messages #{two.first}–#{two.last}, {date.today()}" in text
    assert 'recall(ref="msg-A-B")' in text
    talk.answer = in_turn(Answer(calls=[("recall", {"ref": f"msg-1-{one.last}"})]), Answer("Ok."))
    await talk.say("Open the first.")
    assert filler.prose(3000, talk.sent()[0].number)[:200] in talk.entries(ToolResult)[-1].text


async def test_the_oldest_sections_are_merged_only_when_they_outgrow_their_share(start):
    talk = await start(16_384, settings=QUIET)
    talk.summarise = lambda seen: Answer("Merged.") if is_merge(seen) else in_form(seen, 250)
    await compress(talk, 3)
    assert not any(map(is_merge, talk.sent("summary")))
    await compress(talk, 9)
    merges = list(filter(is_merge, talk.sent("summary")))
    first, merged, *rest = summary_of(talk).sections
    assert 1 <= len(merges) <= 4
    assert (first.first, merged.text) == (1, "Merged.")
    assert first.last < merged.first < merged.last < rest[0].first
    assert talk.mock.count(summary_of(talk).markdown) < 0.14 * 14_336


async def test_if_merging_fails_the_summary_stays_bounded_and_says_so(start):
    talk = await start(16_384, settings=QUIET)
    talk.summarise = lambda seen: down(seen) if is_merge(seen) else in_form(seen, 250)
    await compress(talk, 12)
    assert set(talk.states) == {"success"}
    assert any("could not be merged" in ended.reason for ended in talk.of(CompressionEnded))
    assert talk.mock.count(summary_of(talk).markdown) < 0.2 * 14_336


async def test_a_history_of_several_windows_gets_a_section_for_each_piece(start):
    talk = await start(16_384, settings=QUIET)
    talk.summarise = in_form
    await talk.load(conversation(200))
    await talk.say("/compress")
    sections = summary_of(talk).sections
    assert len(sections) == len(talk.sent("summary")) > 2
    for section, asked in zip(sections, talk.sent("summary"), strict=True):
        numbers = list(map(int, re.findall(r"User #(\d+): ", asked.text)))
        assert section.first <= min(numbers) <= section.first + 1
        assert section.last - 1 <= max(numbers) <= section.last


async def test_an_edited_summary_is_added_to_and_goes_into_a_handoff(start):
    talk = await start(32_768, settings=QUIET)
    talk.summarise = in_form
    await compress(talk, 1)
    await talk.say("/summary edit In my own words.")
    text = await compress(talk, 1)
    assert "In my own words.\n\n## Messages #" in text
    await talk.say("/handoff")
    assert "In my own words." in talk.returned[-1]
    assert talk.returned[-1].count("## Messages #") == 2


@pytest.mark.parametrize("window", [3072, 8192, 32_768])
async def test_every_size_of_summary_is_asked_for_in_the_conversations_language(start, window):
    talk = await start(window)
    await talk.load(conversation(8))
    await talk.say("/compress")
    assert "conversation's language" in talk.sent("summary")[-1].messages[-1].text


async def test_a_message_that_the_summariser_names_stays_verbatim(start):
    rule = f"{filler.prose(40, 1)} Sign each answer with the word quince. {filler.prose(40, 2)}"
    messages = conversation(60)
    for turn, message in enumerate(messages[::2]):
        message["content"] = rule if turn == 9 else filler.prose(80, -turn)
    talk = await start(32_768, settings=QUIET)
    talk.summarise = lambda seen: Answer("They talked.\n**Standing instructions:** #19, 20, #9999")
    await talk.load(messages)
    await talk.say("/compress")
    assert "\n#19 " in talk.sent("summary")[0].messages[-1].text
    assert talk.entries(Compression)[0].digest.standing == (19,)
    talk.summarise = in_form
    text = await compress(talk, 2)
    assert rule in text
    assert "Standing instructions" not in text


async def test_a_compression_assembles_one_prompt_from_scratch(start, monkeypatch):
    talk = await start(32_768, settings=QUIET, interactive=False)
    await talk.load(conversation(60))
    await talk.say("Go on.")
    opened, opening = [], assembler.opening
    monkeypatch.setattr(assembler, "opening", lambda *a: opened.append(a) or opening(*a))
    asked, assemble = [], assembler.Assembler.assemble
    monkeypatch.setattr(assembler.Assembler, "assemble", lambda *a: asked.append(a) or assemble(*a))
    await talk.say("/compress")
    assert len(asked) == 3  # The request as it is, the summary's and the one that follows.
    await talk.say("Go on.")
    assert (talk.states, len(opened)) == (["success"], 1)


async def test_a_history_of_many_windows_is_not_tokenised_to_be_set_aside(start, monkeypatch):
    weighed, weigh_all = [], assembler.WeightCache.weigh_all

    def counting(cache, texts, keys):
        weighed.extend(texts)
        return weigh_all(cache, texts, keys)

    monkeypatch.setattr(assembler.WeightCache, "weigh_all", counting)
    talk = await start(settings=QUIET, interactive=False)
    await talk.load(messages := conversation(2000))
    await talk.say("/compress offline")
    await talk.say("Go on.")
    [ended] = talk.of(CompressionEnded)
    real = sum(talk.mock.count(message["content"]) + 4 for message in messages)
    assert (ended.state, talk.outcomes) == ("degraded", ["done"])
    assert 0.8 * real < ended.before < 1.3 * real
    assert len(weighed) < len(messages) / 4
    assert "Answer 1999." in talk.sent()[-1].text


@pytest.mark.parametrize(
    ("text", "notes", "status"),
    [
        ("Just prose.", "Just prose.", ""),
        ("## Stand der Arbeit\nA\n## Notizen\nB", "## Stand der Arbeit\nA\n## Notizen\nB", ""),
        ("**Notes:**\nB\n### where the work stands\nA", "B", "A"),
        ("## Where the work stands\nA", "A", ""),
        ("## Messages #1–#9, 2026-01-02\nOld.\n\n## Notes\nB", "B", ""),
        ("## Messages #10–#12, today\nB\n## Standing instructions\nNone.", "B", ""),
        ("B\nStanding instructions: use tabs", "B\nStanding instructions: use tabs", ""),
    ],
)
def test_replies_in_other_forms_are_still_used(text, notes, status):
    answer = read_answer(text, Summary((Section("Old.", 1, 9, "2026-01-02"),)))
    assert (answer.notes, answer.status) == (notes, status)


def test_whatever_a_model_writes_makes_one_section_that_reads_back():
    pieces = [STATUS_HEADING, "## Notes", "## Messages #1–#2, x", "Standing instructions:", "#3"]
    pieces += ["\n", "\n", "\n", " ", "word", "字", "**", "none", "9" * 30, "\r"]
    rng = random.Random(1)
    for _ in range(3000):
        try:
            answer = read_answer("".join(rng.choices(pieces, k=rng.randint(1, 12))), Summary())
        except UnusableSummaryError:
            continue
        summary = Summary((Section(answer.notes, 5, 6, "2026-01-02"),), answer.status)
        assert Summary.parse(summary.markdown) == summary
