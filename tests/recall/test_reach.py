"""What recall reaches in a chat: images, files, a handoff's source and other sessions."""

import io
import re

from PIL import Image

from ctxchat.core import entries as e
from ctxchat.core.events import ApprovalRequested, Decision
from tests.support import filler
from tests.support.mock import Answer
from tests.support.talk import Talk, conversation, in_turn, tool_work

SECRET = "The vault code is 4471."


async def call(talk, **arguments):
    talk.answer = in_turn(Answer(calls=[("recall", arguments)]), Answer("Fine."))
    await talk.say("Look it up.")
    return talk.entries(e.ToolResult)[-1]


async def push_out_of_view(talk):
    for turn in range(4):
        await talk.say(filler.prose(900, turn))
    await talk.say("/compress")


async def test_a_passage_names_its_file(tmp_path):
    messages = tool_work(3) + conversation(30)
    messages[4]["content"] = "The walrus eats clams."
    async with Talk(tmp_path) as talk:
        await talk.load(messages)
        await talk.say("/compress")
        await talk.say("What does the walrus eat?")
        assert "read_file c1_0.txt: The walrus eats clams." in talk.sent()[-1].text


async def test_an_image_comes_back_as_an_image_until_it_is_dropped(tmp_path):
    async with Talk(tmp_path) as talk:
        Image.new("RGB", (64, 64), "red").save(picture := io.BytesIO(), "PNG")
        (talk.folder / "wiring.png").write_bytes(picture.getvalue())
        await talk.say("Here is the boiler diagram: @wiring.png")
        await push_out_of_view(talk)

        async def images_sent_with(text):
            await talk.say(text)
            return str(talk.sent()[-1].body).count("data:image/png")

        assert await images_sent_with("Which planet has rings?") == 0
        assert await images_sent_with("What colour was the boiler diagram?") == 1
        assert await images_sent_with("Is the boiler diagram complete?") == 1
        assert len((await call(talk, ref="msg-1")).images) == 1
        await talk.say("/drop 1")
        assert await images_sent_with("And the boiler diagram?") == 0


async def test_references_and_searches_reach_the_session_of_a_handoff(tmp_path):
    async with Talk(tmp_path) as talk:
        (talk.folder / "big.log").write_text(f"{filler.log(400)}\n{SECRET}\n{filler.log(400, 1)}")
        await talk.say("Keep @big.log in mind.")
        await talk.say("The alarm word is pelican.")
        await talk.say("/drop 3")
        await talk.say("/handoff")
        await talk.say(talk.returned[-1])
        await talk.restart()
        [ref] = re.findall(r'recall\(ref="(\S*out-1)"', talk.returned[-1])
        assert "took=" in (await call(talk, ref=ref)).text
        assert "took=" in (await call(talk, ref="out-1")).text
        assert SECRET in (await call(talk, query="vault code")).text
        assert "pelican" not in (await call(talk, query="alarm word")).text
        assert not talk.of(ApprovalRequested)


async def test_other_sessions_are_sent_only_as_approved(tmp_path):
    async with Talk(tmp_path) as talk:
        await talk.say(SECRET)
        other = talk.chat.stored.id
        await talk.say("/session new")
        assert SECRET not in (await call(talk, query="vault code")).text
        searching = {"query": "What was the vault code?", "other_sessions": True}
        calls = [(searching, "deny"), ({"ref": f"{other}:msg-1"}, "deny"), (searching, "once")]
        for number, (arguments, verdict) in enumerate(calls):
            assert SECRET not in talk.sent()[-1].text
            talk.answer = in_turn(Answer(calls=[("recall", arguments)]), Answer("Fine."))
            talk.chat.submit("Look in my other chats.")
            await talk.until(lambda: len(talk.of(ApprovalRequested)) > number)  # noqa: B023
            asked = talk.of(ApprovalRequested)[-1]
            assert SECRET in asked.detail
            talk.chat.answer(asked, Decision(verdict))
            await talk.settle()
        assert talk.entries(e.ToolResult)[-1].text == asked.detail
