"""Dropped text leaves everything that code carries, and comes back with `/drop undo`."""

import json

import pytest

from ctxchat.core import entries as e
from tests.support import filler
from tests.support.mock import Answer
from tests.support.talk import conversation, in_turn

SECRET = "zebra_umbrella_77"
TOLD = f"VaultError: the vault passphrase is {SECRET}."


def everything_in(seen):
    return json.dumps(seen.body)


async def next_request(talk):
    talk.answer = lambda seen: Answer("Fine.")
    await talk.say("Go on.")
    return everything_in(talk.sent()[-1])


async def calling(talk, tool, **arguments):
    """The result that the model gets."""
    talk.answer = in_turn(Answer(calls=[(tool, arguments)]), Answer("Fine."))
    await talk.say("Please look.")
    return talk.sent()[-1].messages[-1].text


async def summarised(start, place, **settings):
    """A chat whose message number `place` + 1 told the secret, and is out of view."""
    messages = conversation(15)
    messages[place]["content"] = TOLD
    talk = await start(settings=settings)
    await talk.load(messages)
    await talk.say("/compress")
    return talk


async def leaves_and_comes_back(talk, seq):
    assert SECRET in await next_request(talk)
    await talk.say(f"/drop {seq}")
    assert SECRET not in await next_request(talk)
    await talk.restart()
    assert SECRET not in await next_request(talk)
    await talk.say("/drop undo")
    assert SECRET in await next_request(talk)


async def test_it_leaves_what_is_kept_beside_a_summary(start):
    await leaves_and_comes_back(await summarised(start, 2), 3)


async def test_it_leaves_passages_that_were_recalled_already(start):
    talk = await summarised(start, 3)
    await talk.say("What is the vault passphrase?")
    assert any(SECRET in p.text for entry in talk.entries(e.Recalled) for p in entry.passages)
    await leaves_and_comes_back(talk, 4)


@pytest.mark.parametrize("arguments", [{"query": "vault passphrase"}, {"ref": "msg-4"}])
async def test_it_leaves_results_of_the_recall_tool(start, arguments):
    talk = await summarised(start, 3, recall={"auto": False})
    assert SECRET in await calling(talk, "recall", **arguments)
    await leaves_and_comes_back(talk, 4)


async def test_a_read_of_another_message_stays(start):
    talk = await summarised(start, 3, recall={"auto": False})
    await calling(talk, "recall", ref="msg-2")
    await talk.say("/drop 4")
    assert "Answer 0." in await next_request(talk)


async def test_no_reference_gives_it_back(start):
    talk = await summarised(start, 3)
    await talk.say("What is the vault passphrase?")
    await calling(talk, "recall", query="vault passphrase")
    await talk.say("/pin 4")
    await talk.say("/unpin 4")
    copies = talk.chat.stored.entries(kinds=(e.Recalled, e.ToolResult, e.Pinned, e.Compression))
    await talk.say("/drop 4")
    for seq in [4, *(entry.seq for entry in copies)]:
        assert SECRET not in await calling(talk, "recall", ref=f"msg-{seq}")
    assert SECRET not in await calling(talk, "recall", query="vault passphrase Question Answer")


@pytest.mark.parametrize("change", ["/drop 1", "/edit 1 Never mind."])
@pytest.mark.parametrize("arguments", [{}, {"query": "vault"}, {"offset": 1}])
async def test_its_stored_text_cannot_be_read(start, change, arguments):
    talk = await start()
    (talk.folder / "big.txt").write_text(f"{TOLD}\n{filler.prose(9000)}")
    await talk.say("Read @big.txt")
    assert SECRET in await calling(talk, "recall", ref="out-1")
    await talk.say(change)
    assert "took out-1 out" in await calling(talk, "recall", ref="out-1", **arguments)
    assert SECRET not in await next_request(talk)


async def test_a_retried_message_keeps_its_stored_text(start):
    talk = await start()
    (talk.folder / "big.txt").write_text(f"{TOLD}\n{filler.prose(9000)}")
    await talk.say("Read @big.txt")
    await talk.say("/retry")
    assert SECRET in await calling(talk, "recall", ref="out-1")


async def test_a_call_out_of_view_takes_its_results_and_paths_along(start):
    arguments = json.dumps({"path": "hidden-ü.txt"})
    call = {"id": "c", "function": {"name": "read_file", "arguments": arguments}}
    talk = await start()
    await talk.load(
        [
            {"role": "user", "content": "Look."},
            {"role": "assistant", "tool_calls": [call]},
            {"role": "tool", "tool_call_id": "c", "content": TOLD},
            *conversation(15)[1:],
        ]
    )
    await talk.say("/compress")
    assert "hidden-" in await next_request(talk)
    await talk.say("/drop 2")
    await talk.say("What is the vault passphrase?")
    request = everything_in(talk.sent()[-1])
    assert SECRET not in request and "hidden-" not in request


@pytest.mark.parametrize("command", ["/compress", "/handoff"])
async def test_later_summaries_and_handoffs_never_see_it(start, command):
    talk = await summarised(start, 2)
    await talk.say("What is the vault passphrase?")
    await calling(talk, "recall", query="vault passphrase")
    await talk.say("/drop 3")
    talk.answer = lambda seen: Answer(filler.prose(500, seen.number))
    for _ in range(4):
        await talk.say("Tell me more.")
    summaries = len(talk.sent("summary"))
    await talk.say(command)
    assert SECRET not in everything_in(talk.sent("summary")[summaries])
    assert SECRET not in "".join(map(str, talk.returned)) + await next_request(talk)


async def test_a_pin_that_quotes_it_must_go_first(start):
    talk = await summarised(start, 3)
    await talk.say("What is the vault passphrase?")
    [recalled] = talk.entries(e.Recalled)
    await talk.say(f"/pin {recalled.seq}")
    await talk.say("/drop 4")
    assert "is pinned" in talk.notices and not talk.entries(e.Dropped)


async def test_a_dropped_result_is_not_taken_for_a_crash(start):
    talk = await start()
    await calling(talk, "list_files")
    await talk.say("/drop 3 4")
    await talk.restart()
    assert len(talk.entries(e.ToolResult)) == 1


async def test_undoing_a_drop_says_that_a_newer_summary_lacks_it(start):
    talk = await start()
    await talk.load(conversation(15))
    for command in ("/drop 2", "/compress", "/drop undo"):
        await talk.say(command)
    assert "the summary was written without it" in talk.notices


@pytest.mark.parametrize(
    ("told", "noted", "secret"),
    [
        (TOLD, f"The passphrase is `{SECRET}`.", SECRET),
        ("Our door code is 48213.", "The user gave 48213 as a code.", "48213"),
        ("保险箱的口令是青龙白虎。", "口令：青龙白虎。", "青龙白虎"),
    ],
)
async def test_it_leaves_a_summary_that_quotes_it(start, told, noted, secret):
    messages = conversation(15)
    messages[2]["content"] = told
    talk = await start()
    await talk.load(messages)
    talk.summarise = lambda seen: Answer(f"- Question 0 was first. {noted} Question 2 followed.")
    await talk.say("/compress")
    await talk.say("/drop 3")
    await talk.restart()
    await talk.say("Go on.")
    assert "- Question 0 was first. [dropped] Question 2 followed." in talk.sent()[-1].text
    assert secret not in talk.sent()[-1].text
    await talk.say("/drop undo")
    await talk.say("Go on.")
    assert noted in talk.sent()[-1].text


async def test_the_title_does_not_bring_it_back_after_a_handoff(start):
    talk = await summarised(start, 0)
    await talk.say("/drop 1")
    await talk.say("/handoff")
    found = await calling(talk, "recall", query="Question Answer 3")
    assert "Answer 3" in found and "passphrase" not in found
