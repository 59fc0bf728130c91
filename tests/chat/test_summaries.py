import re
from itertools import pairwise

import pytest

from ctxchat.core.entries import Compression
from ctxchat.core.events import CompressionEnded
from tests.support import filler
from tests.support.mock import Answer
from tests.support.talk import SUMMARY, conversation, in_turn, tool_work


def long_answers(words=500):
    return lambda seen: Answer(filler.prose(words, seen.number), chunk=9999)


async def test_a_summary_replaces_the_older_turns_and_at_least_halves_them(start):
    talk = await start()
    await talk.load(conversation(22))
    await talk.say("/compress the database")
    await talk.say("Go on.")
    [ended], [asked], [sent] = talk.of(CompressionEnded), talk.sent("summary"), talk.sent()
    assert ended.state == "success"
    assert ended.after - 700 < (ended.before - 700) / 2
    assert "the database" in asked.messages[-1].text
    assert SUMMARY in sent.text
    assert "Answer 21." in sent.text
    assert "Answer 0." not in sent.text
    assert "Question 0?" in sent.text


async def test_the_summary_request_is_the_unchanged_conversation_plus_an_instruction(start):
    talk = await start()
    await talk.load(conversation(15))
    await talk.say("Go on.")
    await talk.say("/compress")
    chat, summary = talk.sent()[-1].body, talk.sent("summary")[-1].body
    assert summary["messages"][:-2] == chat["messages"]
    assert summary["tools"] == chat["tools"]


async def test_a_history_larger_than_the_window_is_folded_in_pieces(start):
    talk = await start()
    talk.summarise = lambda seen: Answer(f"Summary number {seen.number}.")
    await talk.load(conversation(130))
    await talk.say("/compress")
    asked = talk.sent("summary")
    assert talk.states == ["success"]
    assert len(asked) >= 4
    assert all(f"Summary number {a.number}." in b.text for a, b in pairwise(asked))
    seen = {int(n) for a in asked for n in re.findall(r"Question (\d+)\?", a.text)}
    assert seen >= set(range(115))


async def test_folding_stops_at_the_first_piece_that_fails(start):
    talk = await start()
    talk.summarise = in_turn(Answer(SUMMARY), Answer("No.", status=400))
    await talk.load(conversation(130))
    await talk.say("/compress")
    assert (talk.states, len(talk.sent("summary"))) == (["failed"], 2)


UNUSABLE = {
    "empty": (Answer(""), "was empty", 1),
    "whitespace": (Answer(" \n\t "), "was empty", 1),
    "reasoning": (Answer("", reasoning="Let me see."), "only reasoning", 1),
    "think tag": (Answer("<think>Let me see.</think>"), "only reasoning", 1),
    "cut off": (Answer(SUMMARY, finish="length"), "cut off", 2),
    "closed": (Answer(SUMMARY, cut=True), "failed", 1),
    "call": (Answer("Sure.", calls=[("list_files", {})]), "tool call", 1),
    "markup": (Answer('<tool_call>[{"name": "search"}]</tool_call>'), "tool call", 1),
    "bare call": (Answer('{"name": "search", "arguments": {}}'), "tool call", 1),
    "400": (Answer("Bad request.", status=400), "Bad request", 1),
    "500": (Answer("Broken.", status=500), "Broken", 1),
    "inflated": (Answer(filler.prose(9000), chunk=9999), "too long", 1),
}


@pytest.mark.parametrize(("answer", "reason", "requests"), UNUSABLE.values(), ids=UNUSABLE)
async def test_an_unusable_summary_replaces_nothing(start, answer, reason, requests):
    talk = await start()
    talk.summarise = lambda seen: answer
    await talk.load(conversation(15))
    await talk.say("/compress")
    assert talk.chat.exit_status == 3
    await talk.say("Go on.")
    [ended] = talk.of(CompressionEnded)
    assert (ended.state, ended.after, len(talk.sent("summary"))) == (
        "failed",
        ended.before,
        requests,
    )
    assert reason in ended.reason
    assert all(way in ended.reason for way in ("/compress offline", "/session new", "messages"))
    assert all(f"Answer {turn}." in talk.sent()[-1].text for turn in range(15))


async def test_a_cut_off_summary_gets_one_retry_that_asks_for_less(start):
    talk = await start()
    talk.summarise = in_turn(Answer("Far too", finish="length"), Answer(SUMMARY))
    await talk.load(conversation(20))
    await talk.say("/compress")
    first, second = (re.search(r"(\d+) words", s.messages[-1].text) for s in talk.sent("summary"))
    assert talk.states == ["success"]
    assert int(second[1]) < int(first[1])


async def test_with_nothing_to_compress_it_says_so_and_is_no_compression(start):
    talk = await start()
    await talk.say("/compress")
    await talk.say("Hello")
    await talk.say("/compress offline")
    assert (talk.states, talk.sent("summary"), talk.chat.exit_status) == ([], [], 0)
    assert talk.notices.count("Nothing to compress") == 2


@pytest.mark.parametrize("turns", [2, 3, 4, 6, 8, 12])
async def test_a_wordy_summariser_never_fails_on_a_modest_conversation(start, turns):
    talk = await start(128_000)
    talk.summarise = lambda seen: Answer(filler.prose(170))
    await talk.load(conversation(turns, words=80))
    await talk.say("/compress")
    assert talk.states == ([] if "Nothing to compress" in talk.notices else ["success"])
    assert talk.states or turns < 8


async def test_the_tail_shrinks_when_it_holds_nearly_everything(start):
    talk = await start()
    await talk.load([*conversation(2, words=20), *conversation(1, words=5000)])
    await talk.say("/compress")
    await talk.say("/compress")
    assert talk.states == ["success"]
    assert talk.of(CompressionEnded)[0].after < 1500


async def test_where_nothing_can_be_gained_it_says_so_once_and_does_not_loop(start):
    talk = await start(settings={"system": filler.prose(4750)})
    for _ in range(2):
        await talk.say("Go on.")
        await talk.say("Go on.")
        await talk.restart()
    assert (talk.outcomes, talk.states) == (["done"] * 4, [])
    assert talk.notices.count("would gain little") == 1


async def test_ten_compressions_leave_one_bounded_summary_and_all_that_is_protected(start):
    talk = await start(settings={"system": "SYSTEM-MARK"})
    (talk.folder / "AGENTS.md").write_text("PROJECT-MARK")
    await talk.restart()
    talk.summarise = lambda seen: Answer(f"Forgetful summary {seen.number}.")
    plan = "1. Find it\n2. Fix it"
    talk.answer = in_turn(Answer(calls=[("update_plan", {"plan": plan})]), Answer("Fine."))
    await talk.say("Reply in French, RULE-MARK.")
    await talk.say("/pin PIN-MARK is the password hint")
    talk.answer = long_answers(1200)
    while len(talk.states) < 10:
        await talk.say(latest := f"Tell me about {filler.prose(100, len(talk.mock.requests))}")
    await talk.say("/retry")
    text = talk.sent()[-1].text
    marks = ["SYSTEM-MARK", "PROJECT-MARK", "Reply in French, RULE-MARK.", "PIN-MARK", plan, latest]
    assert [text.count(mark) for mark in marks] == [1] * 6
    assert text.count("Forgetful summary") == 1
    assert set(talk.states) == {"success"}
    assert max(event.after for event in talk.of(CompressionEnded)) < 0.62 * 7168
    asked = talk.sent("summary")[:10]
    assert all(f"Forgetful summary {a.number}." in b.text for a, b in pairwise(asked))


async def test_standing_instructions_are_the_last_of_the_users_words_to_go(start):
    rules = ["Never push to main.", "From now on use tabs.", "以后都用中文写注释。"]
    messages = conversation(120, words=30)
    for turn, message in enumerate(messages[::2]):
        message["content"] += " " + filler.prose(60, -turn)
    for turn, rule in zip((7, 20, 41), rules, strict=True):
        messages[2 * turn]["content"] += f" {rule}"
    talk = await start(settings={"recall": {"auto": False}})
    await talk.load(messages)
    await talk.say("/compress")
    await talk.say("Go on.")
    text = talk.sent()[-1].text
    assert all(rule in text for rule in rules)
    assert "Question 30?" not in text


async def test_the_names_of_files_are_carried_but_no_scraps_of_text(start):
    report = "It fails in src/billing/tax.py with KeyError: 'vat_rate' on port 7432, see BILL-218."
    messages = [*tool_work(2), *conversation(20)]
    messages[5]["content"] = report
    talk = await start(settings={"recall": {"auto": False}})
    await talk.load(messages)
    await talk.say("/compress")
    await talk.say("Go on.")
    text = talk.sent()[-1].text
    assert "vat_rate" not in text
    assert "c0_0.txt" in text


@pytest.mark.parametrize("words", range(40, 260, 30))
async def test_calls_and_results_stay_together_wherever_the_cut_lands(start, words):
    talk = await start(4096)
    await talk.load(
        [*tool_work(4, calls=3, words=words), *tool_work(3, calls=3, words=260 - words)]
    )
    for _ in range(2):
        await talk.say("/compress")
        await talk.say("Go on.")
    assert talk.outcomes == ["done", "done"]
    assert talk.states[0] == "success"
    assert "No result is available" not in talk.sent()[-1].text


async def test_the_prefix_changes_only_at_a_compression(start):
    talk = await start(flavour="llama.cpp")
    talk.answer = long_answers()
    for turn in range(30):
        await talk.say(f"Next, {turn}.")
        if turn == 12:
            await talk.restart()
    bodies = [seen.body["messages"] for seen in talk.sent()]
    breaks = sum(after[: len(before)] != before for before, after in pairwise(bodies))
    assert 2 <= breaks <= len(talk.states)


async def test_a_separate_model_writes_the_summaries(start):
    other = await start(2048)
    providers = {"small": {"base_url": other.mock.url}}
    talk = await start(settings={"providers": providers, "compress": {"model": "small/mock"}})
    await talk.load(conversation(20))
    await talk.say("/compress")
    assert (talk.states, talk.sent("summary")) == (["success"], [])
    assert len(other.sent("summary")) > 1
    assert talk.entries(Compression)[0].model == "small/mock"


@pytest.mark.parametrize("window", [2048, 4096, 128_000])
async def test_a_summary_beyond_its_cap_counts_if_it_saves_and_outlasts_going_offline(
    start, window
):
    talk = await start(window, settings={"recall": {"auto": False}})
    summary = filler.prose(window // 6, "summary")
    talk.summarise = lambda seen: Answer(summary, chunk=9999)
    talk.answer = long_answers(window // 10)
    await talk.load(conversation(12, words=window // 20))
    await talk.say("/compress")
    await talk.say("Go on.")
    await talk.say("/compress offline")
    await talk.say("Go on.")
    assert talk.states[0] == "success"
    assert summary in talk.sent()[-1].text
