"""A model's slips, and servers that pass its reasoning or its calls on as plain text."""

import json

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from ctxchat.core import events
from ctxchat.core.entries import AssistantMessage, ToolResult
from ctxchat.core.providers import plain_text
from tests.support.mock import Answer
from tests.support.mock_shapes import sse
from tests.support.talk import Talk, conversation, in_turn

READ = '{"name": "read_file", "arguments": {"path": "a.txt"}}'


@pytest.fixture
async def talk(tmp_path):
    async with Talk(tmp_path, 16_000) as talk:
        (talk.folder / "a.txt").write_text("pear")
        (talk.folder / "b.txt").write_text("plum")
        yield talk


def rejected(generation, status):
    fields = {"code": "tool_use_failed", "failed_generation": generation, "status_code": 400}
    body = {"error": {"message": "parameters for tool read_file did not match schema", **fields}}
    return Answer(reasoning="I read it.", status=status, error=body)


@pytest.mark.parametrize("status", [200, 400])
@pytest.mark.parametrize("generation", [READ, '<function=read_file{"path": "a.txt"}</function>'])
async def test_a_call_that_groq_rejects_goes_back_to_the_model(talk, generation, status):
    talk.answer = in_turn(rejected(generation, status), Answer("Sorry."))
    await talk.say("Read it.")
    *_, called, result = talk.sent()[-1].messages
    assert talk.outcomes == ["done"] and not talk.mock.refused and not talk.of(events.ToolStarted)
    assert called.calls[0].name == "read_file" and "did not match schema" in result.text
    assert "a.txt" in called.calls[0].arguments + result.text


async def test_a_model_that_cannot_mend_its_call_is_not_asked_for_ever(talk):
    talk.answer = lambda _: rejected("", 200)
    await talk.say("Read it.")
    assert talk.outcomes == ["error"] and len(talk.sent()) == 4


def calls(*each):
    chunks = [{"delta": {"tool_calls": [call]}} for call in each] + [{"finish_reason": "stop"}]
    return Answer(raw=[sse({"choices": [chunk]}) for chunk in chunks])


@pytest.mark.parametrize("indexes", [(0, 1), (0, 0), (None, None)])
async def test_two_calls_that_share_an_id_both_run(talk, indexes):
    twins = [
        {"index": at, "id": "1", "function": {"name": "read_file", "arguments": json.dumps(given)}}
        for at, given in zip(indexes, [{"path": "a.txt"}, {"path": "b.txt"}], strict=True)
    ]
    talk.answer = in_turn(calls(*twins), Answer("Both."))
    await talk.say("Read both.")
    first, second = talk.sent()[-1].messages[-2:]
    assert "pear" in first.text and "plum" in second.text and not talk.mock.refused
    assert len({result.call.id for result in talk.entries(ToolResult)}) == 2


@pytest.mark.parametrize("arguments", [["a.txt"], 7, True, '"a.txt"', {"path": ["a.txt"]}])
async def test_arguments_of_the_wrong_type_go_back_to_the_model(talk, arguments):
    call = {"id": 12, "function": {"name": "read_file", "arguments": arguments}}
    talk.answer = in_turn(calls(call), Answer("Sorry."))
    await talk.say("Read it.")
    assert talk.outcomes == ["done"] and "Nothing was run" in talk.sent()[-1].messages[-1].text


@pytest.mark.parametrize(
    ("text", "noticed"),
    [
        (f"I will look.\n<tool_call>\n{READ}\n</tool_call>", True),
        ("<function=read_file>\n<parameter=path>a.txt</parameter>\n</function>", True),
        ('[TOOL_CALLS]read_file[ARGS]{"path": "a.txt"}', True),
        ('<function_calls>\n<invoke name="read_file">', True),
        ("<｜tool▁calls▁begin｜><｜tool▁call▁begin｜>read_file<｜tool▁sep｜>{}", True),
        ('[read_file(path="a.txt")]', True),
        (READ, True),
        (f"Let me read it.\n```json\n{READ}\n```", True),
        ("I used read_file, and Qwen writes `<tool_call>` for that.", False),
        ('{"name": "Robin", "arguments": 3}', False),
    ],
)
async def test_a_call_written_as_text_is_pointed_out_and_not_run(talk, text, noticed):
    talk.answer = lambda _: Answer(text)
    await talk.say("Read it.")
    assert ("call of read_file as text" in talk.notices) is noticed
    assert not talk.of(events.ToolStarted) and talk.entries(AssistantMessage)[0].text == text


@pytest.mark.parametrize("joint", ["\n</think>\n\n", "</think>", " </think>\n"])
async def test_reasoning_with_only_a_closing_tag_is_never_the_answer(talk, joint):
    await talk.load(conversation(20))
    talk.summarise = lambda _: Answer(f"They want a summary.{joint}## Goal\nBees.", chunk=3)
    await talk.say("/compress")
    talk.answer = lambda _: Answer(f"A greeting, so I greet back.{joint}Hello.", chunk=3)
    shown = await talk.say("Hi")
    await talk.say("Again")
    sent = talk.sent()[-1].text
    assert "Bees." in sent and "want a summary" not in sent and "greet back" not in sent
    # The summary showed how this model writes, so its reasoning streams as reasoning.
    assert "".join(delta.text for delta in talk.of(events.TextDelta, shown)) == "Hello."

    talk.answer = lambda _: Answer("No thinking this time.")
    await talk.say("And now?")
    last = talk.entries(AssistantMessage)[-1]
    assert (last.reasoning, last.text) == ("", "No thinking this time.")


async def test_a_reply_that_breaks_off_keeps_its_reasoning_apart(talk):
    talk.answer = lambda _: Answer("Hm.\n</think>\nHalf an ans", cut=True)
    await talk.say("Hi")
    [kept] = talk.entries(AssistantMessage)
    assert (kept.reasoning, kept.text) == ("Hm.", "Half an ans")


@pytest.mark.parametrize(
    "text",
    [
        "Strip the `</think>` tag.",
        "The tag </think> closes it.",
        "It ends with </think>\nand nothing else.",
        "</think> is the closing tag.",
        "Use this:\n```\nfoo\n</think>\n```",
        '{"tag": "a.</think>B"}',
        "text.split('</think>')[-1]",
        "A reply looks like\n<think>\nHm.\n</think>\nHello.",
    ],
)
def test_an_answer_may_speak_of_the_tag(text):
    assert plain_text.split_reasoning(text) is None


PIECES = ["</think>", "<think>", "\n", "```", "`", '"', "a", " ", "<function=", "{", "[", READ]


@settings(max_examples=200, derandomize=True, deadline=None)
@given(st.lists(st.sampled_from(PIECES) | st.text(max_size=3), max_size=12).map("".join))
def test_any_text_is_judged_without_losing_a_word(text):
    if parts := plain_text.split_reasoning(text):
        assert "".join("".join(parts).split()) == "".join(text.replace("</think>", "", 1).split())
    assert plain_text.call_written_as_text(text, ["read_file"]) in ("", "read_file")
    assert all(isinstance(part, str) for part in plain_text.rejected_call(text))
