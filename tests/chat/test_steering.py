"""A message sent during a tool loop reaches the model before anything more is done."""

import pytest

from ctxchat.core import entries, events
from tests.support.mock import Answer
from tests.support.talk import in_turn

STEER = "Do not touch README.md."
WRITE = ("write_file", {"path": "README.md", "content": "new"})
# It ends once the test has made the file.
WAIT = ("shell", {"command": "until [ -e go ]; do sleep 0.01; done; echo went"})
ALLOWED = {"tools": {"allow": ["shell", "write_file"]}}


async def send_during_the_first_call(talk, *texts, **how):
    talk.chat.submit("Tidy up.")
    await talk.until(lambda: talk.of(events.ToolStarted))
    for text in texts:
        talk.chat.submit(text, **how)
    await talk.until(lambda: any(len(q.texts) == len(texts) for q in talk.of(events.QueueChanged)))


async def finish(talk):
    (talk.folder / "go").touch()
    await talk.settle()


@pytest.mark.parametrize("dialect", ["chat", "responses", "anthropic", "ollama"])
async def test_calls_that_have_not_started_are_not_run(start, dialect):
    talk = await start(dialect=dialect, settings=ALLOWED)
    provider = {"base_url": talk.mock.url, "dialect": dialect}
    await talk.restart(base_url="", model="own/mock", providers={"own": provider})
    talk.answer = in_turn(Answer(calls=[WAIT, WRITE]), Answer("Left alone."))
    await send_during_the_first_call(talk, STEER)
    assert talk.of(events.QueueChanged)[-1].steering == (0,)
    await finish(talk)

    assert not (talk.folder / "README.md").exists()
    assert [result.status for result in talk.entries(entries.ToolResult)] == ["ok", "cancelled"]
    assert [message.steers for message in talk.entries(entries.UserMessage)] == [False, True]
    _, second = talk.sent()
    assert "went" in second.text
    assert second.messages[-1].role == "user" and STEER in second.messages[-1].text
    assert talk.outcomes == ["done"]


async def test_the_model_is_not_told_that_it_stopped(start):
    talk = await start(settings=ALLOWED)
    talk.answer = in_turn(Answer(calls=[WAIT]), Answer("Left alone."))
    await send_during_the_first_call(talk, STEER)
    await finish(talk)
    between = talk.sent()[-1].messages[-2]
    assert (between.role, between.text) == ("assistant", "I have read the tool results.")


async def test_the_other_key_waits_for_the_turn_to_end(start):
    talk = await start(settings=ALLOWED)
    talk.answer = in_turn(Answer(calls=[WAIT, WRITE]), Answer("Done."))
    await send_during_the_first_call(talk, "Then say hello.", after_turn=True)
    assert talk.of(events.QueueChanged)[-1].steering == ()
    await finish(talk)
    assert (talk.folder / "README.md").read_text() == "new"
    assert ["say hello" in seen.text for seen in talk.sent()] == [False, False, True]
    assert talk.outcomes == ["done", "done"]


async def test_several_messages_arrive_together_and_pass_what_waits(start):
    talk = await start(settings=ALLOWED)
    talk.answer = in_turn(Answer(calls=[WAIT]), Answer("Done."))
    await send_during_the_first_call(talk, "!echo later", "First.", "Second.")
    await finish(talk)
    assert [m.text for m in talk.entries(entries.UserMessage)] == [
        *["Tidy up.", "First.", "Second.", ""]
    ]
    assert len(talk.sent()) == 2


async def test_a_message_withdraws_the_question_that_is_open(start):
    talk = await start()
    talk.answer = in_turn(Answer(calls=[WRITE, WAIT]), Answer("Left alone."))
    talk.chat.submit("Tidy up.")
    await talk.until(lambda: talk.of(events.ApprovalRequested))
    await talk.say(STEER)
    assert len(talk.of(events.ApprovalRequested)) == len(talk.of(events.ApprovalClosed)) == 1
    assert not talk.of(events.ToolStarted)
    assert STEER in talk.sent()[-1].text


async def test_a_message_answers_the_question_whether_to_go_on(start):
    talk = await start(settings={"tools": {"max_steps": 1}})
    talk.answer = in_turn(Answer(calls=[("list_files", {})]), Answer("Done."))
    talk.chat.submit("Look.")
    await talk.until(lambda: talk.of(events.ApprovalRequested))
    await talk.say("Go on, briefly.")
    assert talk.outcomes == ["done"]


async def test_a_message_that_cannot_be_sent_stops_the_turn_and_comes_back(start):
    talk = await start(2048, settings=ALLOWED)
    talk.answer = in_turn(Answer(calls=[WAIT, WRITE]), Answer("Done."))
    await send_during_the_first_call(talk, text := "Mind this too. " * 2000)
    await finish(talk)
    assert (talk.outcomes, talk.returned) == (["blocked"], [text])
    assert not (talk.folder / "README.md").exists()


async def test_esc_hands_back_a_message_that_has_not_reached_the_model(start):
    talk = await start(settings=ALLOWED)
    talk.answer = in_turn(Answer(calls=[WAIT]), Answer("Done."))
    await send_during_the_first_call(talk, STEER)
    talk.chat.stop()
    await talk.settle()
    assert (talk.outcomes, talk.returned) == (["cancelled"], [STEER])


async def test_messages_come_back_if_the_real_window_proves_too_small_for_them(start):
    talk = await start(32_000, settings=ALLOWED, refusals=True)
    talk.answer = in_turn(Answer(calls=[WAIT]), Answer("Done."))
    await send_during_the_first_call(talk, STEER, long := "Mind this too. " * 1500 + "End.")
    talk.mock.window = 4096
    await finish(talk)
    assert (talk.outcomes, talk.returned) == (["blocked"], [f"{STEER}\n\n{long}"])
    await talk.say("Next.")
    assert "went" in talk.sent()[-1].text and STEER not in talk.sent()[-1].text


@pytest.mark.parametrize("command", ["/undo", "/retry", "/edit Tidy less."])
async def test_a_message_does_not_pass_a_command_that_takes_the_turn_back(start, command):
    talk = await start(settings=ALLOWED)
    talk.answer = in_turn(Answer(calls=[WAIT]), Answer("Done."))
    await send_during_the_first_call(talk, command, STEER)
    shown = talk.of(events.QueueChanged)[-1]
    await finish(talk)
    await talk.say("Next.")
    assert STEER in talk.sent()[-1].text
    assert ("Tidy up." in talk.sent()[-1].text) == (command == "/retry")
    assert shown.steering == ()
