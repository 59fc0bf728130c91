import json
import threading

import pytest

from ctxchat.core.commands.table import COMMANDS, HANDLERS
from ctxchat.core.entries import Compression, Recalled, ToolResult, UserMessage
from ctxchat.core.events import Budget, MeterMoved, QueueChanged, Reported, StatusChanged
from tests.support import filler
from tests.support.mock import Answer
from tests.support.talk import SUMMARY, conversation, down, in_turn, tool_work

NO_RECALL = {"recall": {"auto": False}}


async def next_request(talk):
    await talk.say("Go on.")
    return talk.sent()[-1].text


def test_every_command_has_a_handler():
    assert list(HANDLERS) == [command.name for command in COMMANDS]


@pytest.mark.parametrize(
    "text",
    [
        "/",
        "/[",
        "/unknown",
        "/unpin",
        "/unpin 9",
        "/drop x",
        "/pin 99",
        "/retry",
        "/edit",
        "/quit x",
    ],
)
async def test_a_wrong_command_is_explained_and_handed_back(start, text):
    talk = await start()
    await talk.say(text)
    assert (talk.returned, talk.mock.requests, talk.chat.exit_status) == ([text], [], 2)


@pytest.mark.parametrize("text", ["/usr/bin/env is missing", " /help me", "![a](b)", "/* why */"])
async def test_text_that_only_looks_like_a_command_is_sent(start, text):
    talk = await start()
    await talk.say(text)
    assert talk.sent()[0].messages[-1].text == text


async def test_undo_brings_back_the_very_same_request(start):
    talk = await start()
    await talk.load(conversation(15))
    before = await talk.chat.inspect()
    await talk.say("/compress")
    assert "messages, #1–#" in talk.entries(Compression)[0].left[0]
    await talk.say("/compress undo")
    await talk.restart()
    after = await talk.chat.inspect()
    assert [row.text for row in after.rows] == [row.text for row in before.rows]
    assert SUMMARY not in await next_request(talk)
    assert "Answer 0." in talk.sent()[-1].text


async def test_the_summary_can_be_read_and_edited(start):
    talk = await start()
    await talk.load(conversation(15))
    await talk.say("/compress")
    assert SUMMARY in talk.of(Reported, await talk.say("/summary"))[0].text
    await talk.say("/summary edit")
    await talk.say(talk.returned[-1].replace("many things", "my own words"))
    assert "They talked about my own words." in await next_request(talk)


async def test_a_pinned_message_appears_once_and_for_good(start):
    talk = await start(settings=NO_RECALL)
    await talk.load(conversation(15))
    await talk.say("/pin 2")
    assert (await next_request(talk)).count("Answer 0.") == 1
    await talk.say("/compress")
    assert (await next_request(talk)).count("Answer 0.") == 1
    await talk.say("/unpin 2")
    assert "Answer 0." not in await next_request(talk)


async def test_pins_cannot_crowd_out_the_chat(start):
    talk = await start()
    await talk.say(text := f"/pin {filler.prose(3000)}")
    assert talk.returned == [text]
    assert "limit" in talk.notices


@pytest.mark.parametrize("seq", range(1, 9))
async def test_dropping_any_entry_leaves_a_valid_request_without_it(start, seq):
    talk = await start()
    await talk.load(tool_work(2, calls=2))
    entry = talk.chat.stored.entry(seq)
    await talk.say(f"/drop {seq}")
    text = await next_request(talk)
    assert talk.outcomes == ["done"]
    assert (entry.text or f"Result {entry.calls[0].id}") not in text


async def test_a_drop_can_be_undone(start):
    talk = await start()
    await talk.load(conversation(3))
    for command in ("/drop 2", "/drop 4", "/drop undo"):
        await talk.say(command)
    text = await next_request(talk)
    assert ("Answer 0." in text, "Answer 1." in text) == (False, True)
    await talk.say("/drop undo")
    assert "Answer 0." in await next_request(talk)


async def test_an_imported_plan_survives_a_compression(start):
    call = {"id": "p", "function": {"name": "update_plan", "arguments": '{"plan": "1. PLANNED"}'}}
    planning = [
        {"role": "user", "content": "Plan it."},
        {"role": "assistant", "tool_calls": [call]},
        {"role": "tool", "tool_call_id": "p", "content": "Noted."},
    ]
    talk = await start()
    await talk.load([*planning, *conversation(15)])
    await talk.say("/compress")
    assert "1. PLANNED" in await next_request(talk)


async def test_damaged_token_counts_are_made_afresh(start):
    talk = await start()
    await talk.say("Hello")
    talk.store.db.run("UPDATE weights SET value = x'c1'")
    await talk.restart()
    await talk.say("Again")
    assert talk.outcomes == ["done", "done"]


async def test_what_was_dropped_is_neither_quoted_nor_recalled(start):
    messages = conversation(15)
    messages[2]["content"] = "The vault passphrase is zebra-umbrella."
    talk = await start()
    await talk.load(messages)
    await talk.say("/compress")
    await talk.say("/drop 3")
    await talk.say("What is the vault passphrase?")
    assert "zebra" not in talk.sent()[-1].text


async def test_recall_brings_back_a_fact_and_stays_with_its_turn(start):
    messages = conversation(15)
    messages[3]["content"] += " The staging database is called heron-blue."
    talk = await start()
    await talk.load(messages)
    await talk.say("/compress")
    assert "heron-blue" not in await next_request(talk)
    await talk.say(question := "What is the staging database called?")
    asked = talk.sent()[-1]
    assert "heron-blue" in asked.messages[-1].text
    assert asked.messages[-1].text.endswith(question)
    await talk.restart()
    await talk.say("Thanks.")
    assert talk.sent()[-1].messages[: len(asked.messages)] == asked.messages
    assert len(talk.entries(Recalled)) == 1


async def test_editing_goes_on_from_there_and_the_old_branch_can_be_forked(start):
    talk = await start()
    await talk.load(conversation(15))
    await talk.say("/compress")
    await talk.say("/edit 5")
    assert talk.returned == ["/edit 5 Question 2?"]
    await talk.say("/edit 5 Something else?")
    assert [m.text[:9] for m in talk.sent()[-1].messages[1:]] == [
        "Question ",
        "Answer 0.",
        "Question ",
        "Answer 1.",
        "Something",
    ]
    await talk.say("/session fork 31")
    assert "Answer 14." in await next_request(talk)
    assert "Something else?" not in talk.sent()[-1].text


async def test_a_fork_keeps_the_budget_and_the_reach_of_recall(start):
    talk = await start(200_000)
    for text in ("The heron is Bartholomew.", "/handoff", "Go on.", "/budget 20k", "/session fork"):
        await talk.say(text)
    await talk.restart()
    talk.answer = in_turn(Answer(calls=[("recall", {"query": "heron"})]), Answer("Fine."))
    await talk.say("And the bird?")
    assert "Bartholomew" in talk.entries(ToolResult)[-1].text
    assert talk.of(Budget)[-1].budget == 20_000


async def test_a_retry_that_is_held_hands_back_the_message_itself(start):
    talk = await start()
    await talk.load(conversation(40))
    await talk.say("/compress")
    talk.summarise = down
    await talk.say("/retry")
    assert (talk.outcomes, talk.returned) == (["blocked"], ["Question 39?"])


async def test_the_model_cannot_read_the_session_store(start, monkeypatch):
    talk = await start(settings={"tools": {"allow": ["read_file"]}})
    monkeypatch.setenv("CTXCHAT_HOME", str(talk.store.folder))
    call = ("read_file", {"path": str(talk.store.db.path)})
    talk.answer = in_turn(Answer(calls=[call]), Answer("Fine."))
    await talk.say("Read it.")
    assert "session store" in talk.sent()[-1].messages[-1].text


async def test_a_smaller_model_warns_at_once_and_compresses_only_on_sending(start):
    small = await start(4096)
    talk = await start(128_000, settings={"providers": {"small": {"base_url": small.mock.url}}})
    await talk.load(conversation(60))
    await talk.say("/model small/mock")
    await talk.until(lambda: talk.of(MeterMoved) and talk.of(MeterMoved)[-1].budget.window == 4096)
    assert "compressed when you send" in talk.notices
    await talk.say("/model compatible/mock")
    assert "Answer 0." in await next_request(talk)
    assert talk.states == []
    await talk.say("/model small/mock")
    await talk.say("And here?")
    assert (talk.states, talk.outcomes, len(small.sent())) == (["success"], ["done", "done"], 1)


async def test_a_model_that_cannot_be_reached_leaves_the_old_one(start):
    talk = await start()
    await talk.say("/model ollama/absent")
    await talk.say("Hello")
    assert talk.outcomes == ["done"]


async def test_a_model_without_tools_chats_without_them(start):
    talk = await start(takes_tools=False, refusals=True)
    await talk.load(tool_work(1))
    await talk.say("Hello")
    assert talk.outcomes == ["done"]
    assert "chats without them" in talk.notices
    assert "Result c0_0." in talk.sent()[-1].text


@pytest.mark.parametrize("summariser_works", [True, False])
async def test_a_handoff_is_reviewed_before_the_new_session_starts(start, summariser_works):
    talk = await start()
    talk.summarise = talk.summarise if summariser_works else down
    await talk.load(conversation(15))
    await talk.say("/pin Never push to main.")
    await talk.say("/session new --carry")
    [handoff] = talk.returned
    assert talk.entries(UserMessage) == []
    assert (SUMMARY in handoff) == summariser_works
    await talk.say(handoff)
    assert talk.sent()[-1].text.count("Never push to main.") == 1


async def test_the_inspector_shows_the_request_as_it_is_sent(start):
    talk = await start(flavour="llama.cpp")
    await talk.load(tool_work(2))
    talk.chat.set_draft("And now?")
    inspection = await talk.chat.inspect()
    await talk.say("And now?")
    sent = talk.sent()[-1]
    assert inspection.budget.tokens == sent.tokens
    shown = [row.text for row in inspection.rows]
    assert all(message.text in shown for message in sent.messages if not message.calls)
    assert [row.label for row in inspection.rows if row.part == "tools"] == sent.tools


async def test_a_tool_costs_the_same_in_both_lists(start):
    talk = await start()
    rows = {row.label: row.tokens for row in (await talk.chat.inspect()).rows}
    assert all(abs(tool.tokens - rows[tool.name]) <= 1 for tool in await talk.chat.tool_costs())


async def test_without_a_composer_a_kept_draft_is_no_part_of_the_next_request(start):
    talk = await start(interactive=False)
    await talk.say(filler.prose(20_000))
    assert (await talk.chat.inspect()).budget.tokens < 1000


async def test_the_system_prompt_and_the_tools_can_be_changed(start):
    talk = await start()
    await talk.say("/system Be a pirate.")
    await talk.say("/tools off shell")
    await talk.say("Hello")
    await talk.say("/system reset")
    await talk.say("/tools on shell")
    await talk.say("Hello")
    first, second = talk.sent()
    assert (first.messages[0].text, "shell" in first.tools) == ("Be a pirate.", False)
    assert ("pirate" in second.text, "shell" in second.tools) == (False, True)


async def test_the_users_own_command_joins_the_chat_without_a_request(start):
    talk = await start()
    await talk.say("!echo from-the-shell")
    assert talk.sent() == []
    assert (await next_request(talk)).count("from-the-shell") == 2


async def test_an_attachment_too_large_for_the_window_is_stored(start):
    talk = await start()
    (talk.folder / "big.log").write_text(filler.log(20_000))
    (talk.folder / "small.txt").write_text(small := filler.prose(300))
    await talk.say("Compare @big.log and @small.txt")
    assert small in talk.sent()[-1].text
    assert 'recall(ref="out-1"' in talk.sent()[-1].text


async def test_sessions_are_renamed_exported_and_deleted(start):
    talk = await start()
    talk.answer = lambda seen: Answer("An unforgettable answer.")
    await talk.say("Hello")
    await talk.say("/session rename My title")
    await talk.until(lambda: talk.of(StatusChanged)[-1].title == "My title")
    await talk.say("/export out.json")
    await talk.say("/export out.json")
    assert "exists already" in talk.notices
    assert "unforgettable" in json.dumps(json.loads((talk.folder / "out.json").read_text()))
    assert "My title" in talk.of(Reported, await talk.say("/session list unforgettable"))[0].text
    await talk.say(f"/session delete {talk.chat.stored.id}")
    assert talk.store.sessions() == []


async def test_a_draft_survives_a_restart_into_a_new_session(start):
    talk = await start()
    talk.chat.set_draft("Half a thought")
    await talk.restart()
    assert talk.returned == ["Half a thought"]
    assert len(talk.store.sessions()) == 1


async def test_a_handoff_keeps_the_rules_and_the_title(start):
    talk = await start()
    for text in ("Fix the importer", "/pin Use tabs.", "/tools off shell", "/handoff"):
        await talk.say(text)
    assert talk.chat.stored.title == "Fix the importer (continued)"
    assert "Use tabs." in await next_request(talk)
    assert "shell" not in talk.sent()[-1].tools


@pytest.mark.parametrize("stopped", [True, False])
async def test_a_handoff_can_be_stopped_and_loses_nothing_sent_meanwhile(start, stopped):
    talk, hold = await start(), threading.Event()
    talk.summarise = lambda seen: Answer(SUMMARY, hold=hold)
    await talk.load(conversation(15))
    old = talk.chat.stored.id
    talk.chat.submit("/session new --carry")
    await talk.until(lambda: talk.sent("summary"))
    talk.chat.submit("And the tests?")
    await talk.until(lambda: talk.of(QueueChanged))
    (talk.chat.stop if stopped else hold.set)()
    await talk.settle()
    assert (talk.chat.stored.id == old) == stopped
    assert (talk.returned[0], talk.sent()) == ("And the tests?", [])


async def test_another_session_is_renamed_by_its_id(start):
    talk = await start()
    await talk.say("First")
    first = talk.chat.stored.id
    for text in ("/session new", "Second", f"/session rename {first} Mine", "/session rename a b"):
        await talk.say(text)
    assert [session.title for session in talk.chat.store.sessions()] == ["a b", "Mine"]
    await talk.say(f"/session resume {first}")
    assert talk.chat.stored.id == first
