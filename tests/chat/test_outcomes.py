"""An incomplete reply is never reported as done, and a session says where it works."""

import shutil

import pytest

from ctxchat.core import entries as e
from ctxchat.core.errors import StorageError
from tests.support.mock import Answer
from tests.support.talk import in_turn

WRITE = ("write_file", {"path": "new.txt", "content": "x"})
ALLOWED = {"tools": {"allow": ["write_file"]}}


def refusing(word):
    refusal = Answer("I will", calls=[WRITE], finish="content_filter")
    return lambda seen: refusal if word in seen.text else Answer("Fine.")


async def test_a_cut_reply_is_an_error_and_keeps_its_text(start):
    talk = await start()
    talk.answer = in_turn(Answer("The first half", finish="length"), Answer("Fine."))
    await talk.say("Write it all.")
    assert (talk.outcomes, talk.chat.exit_status) == (["error"], 1)
    await talk.say("go on")
    assert "The first half" in talk.sent()[-1].text


async def test_a_refused_reply_runs_no_call_and_spoils_no_later_turn(start):
    talk = await start(settings=ALLOWED)
    talk.answer = refusing("lockpick")
    for text in ("Hello", "How do I lockpick?", "What is the time?"):
        await talk.say(text)
    assert talk.outcomes == ["done", "error", "done"]
    assert not (talk.folder / "new.txt").exists() and not talk.entries(e.ToolResult)
    assert "Hello" in talk.sent()[-1].text and "I will" not in talk.sent()[-1].text


async def test_a_refused_tool_result_leaves_the_next_request(start):
    talk = await start(settings=ALLOWED)
    (talk.folder / "a.txt").write_text("lockpick")
    read = Answer(calls=[("read_file", {"path": "a.txt"})])
    talk.answer = lambda seen: refusing("lockpick")(seen) if seen.number > 1 else read
    await talk.say("Read a.txt")
    await talk.say("Never mind.")
    assert talk.outcomes == ["error", "done"] and "Read a.txt" in talk.sent()[-1].text


async def test_a_refused_message_can_be_reworded(start):
    talk = await start()
    talk.answer = refusing("lockpick")
    for text in ("Hello", "How do I lockpick?", "/edit How do locks work?"):
        await talk.say(text)
    assert talk.outcomes[-1] == "done" and "Hello" in talk.sent()[-1].text


@pytest.mark.parametrize("gone", [False, True])
async def test_a_session_works_in_its_own_folder_unless_that_is_gone(start, tmp_path, gone):
    talk = await start(settings=ALLOWED)
    (other := tmp_path / "other").mkdir()
    (other / "AGENTS.md").write_text("Rules of the other.")
    (talk.folder / "AGENTS.md").write_text("Rules of this one.")
    stored = talk.store.create(other)
    stored.append(e.Note("Made elsewhere."))
    stored.close()
    if gone:
        shutil.rmtree(other)
    talk.answer = in_turn(Answer(calls=[WRITE]), Answer("Done."))
    await talk.say(f"/session resume {stored.id}")
    await talk.say("Write.")
    folder = talk.folder if gone else other
    assert talk.chat.folder == folder and (folder / "new.txt").exists()
    assert (folder / "AGENTS.md").read_text() in talk.sent()[-1].text
    assert f"{folder}." in talk.notices


async def test_a_draft_that_cannot_be_stored_is_handed_to_the_front_end(start, monkeypatch):
    def full(*_, **__):
        raise StorageError("The disk is full.")

    talk = await start()
    monkeypatch.setattr(talk.chat.stored, "_writing", full)
    talk.chat.set_draft("An hour of thought")
    await talk.chat.close()
    assert talk.chat.unsaved == ["An hour of thought"]
