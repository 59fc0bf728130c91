"""Whole conversations: changing provider between turns, and keeping signed reasoning valid."""

from contextlib import ExitStack

import pytest
from PIL import Image

from ctxchat.core.entries import AssistantMessage
from tests.support import filler
from tests.support.mock import Answer, Mock
from tests.support.talk import Talk


def working(seen):
    """Reads a file twice in parallel and then answers, reasoning at each step."""
    if seen.messages[-1].role == "tool":
        return Answer(filler.prose(150, seen.number), reasoning=f"Thought {seen.number}.")
    calls = [("read_file", {"path": "notes.txt"})] * 2
    return Answer("Reading.", reasoning=f"Thought {seen.number}.", calls=calls)


def talk_to(root, window=16_000, providers=None, **mock):
    talk = Talk(root, window, **mock)
    own = {"own": {"base_url": talk.mock.url, "dialect": talk.mock.dialect}}
    talk.settings = {"model": "own/mock", "retries": 0, "providers": own | (providers or {})}
    talk.answer = working
    (talk.folder / "notes.txt").write_text(filler.prose(100, "notes"))
    return talk


def thoughts(seen):
    return sum(bool(message.reasoning) for message in seen.messages)


async def test_a_conversation_changes_provider_between_turns(tmp_path):
    with ExitStack() as stack:
        names = ("anthropic", "responses", "ollama")
        others = {f"{n}2": stack.enter_context(Mock(32_000, working, dialect=n)) for n in names}
        providers = {name: {"base_url": m.url, "dialect": m.dialect} for name, m in others.items()}
        async with talk_to(tmp_path, 32_000, providers) as talk:
            for turn, name in enumerate(["own", *others] * 2):
                await talk.say(f"/model {name}/mock")
                await talk.say(f"Question {turn}?")
            assert talk.outcomes == ["done"] * 8
    for mock in (talk.mock, *others.values()):
        assert len(mock.requests) == 4 and not mock.refused
        assert all(f"Question {turn}?" in mock.requests[-1].text for turn in range(5))
    assert [thoughts(mock.requests[-1]) for mock in others.values()] == [3, 3, 0]


@pytest.mark.parametrize("dialect", ["anthropic", "responses"])
@pytest.mark.parametrize(
    "change", ["/compress", "/tools off shell", "/system Be terse.", "/drop 1"]
)
async def test_signed_reasoning_survives_saving_and_a_changed_prefix(tmp_path, dialect, change):
    async with talk_to(tmp_path, dialect=dialect) as talk:
        for turn in range(6):
            await talk.say(f"Question {turn}?")
        await talk.restart()
        await talk.say("After the restart?")
        assert thoughts(talk.sent()[-1]) == 13
        await talk.say(change)
        await talk.say("After the change?")
        assert thoughts(talk.sent()[-1]) == 1
        await talk.restart()
        await talk.say("And once more?")
        assert thoughts(talk.sent()[-1]) == 3
        assert all(entry.replay for entry in talk.entries(AssistantMessage))
    assert set(talk.outcomes) == {"done"} and set(talk.states) <= {"success"}
    assert not talk.mock.refused


@pytest.mark.parametrize(
    ("dialect", "flavour"),
    [("anthropic", "plain"), ("responses", "plain"), ("ollama", "plain"), ("chat", "llama.cpp")],
)
async def test_a_tool_loop_goes_on_through_compressions(tmp_path, dialect, flavour):
    def long_task(seen):
        calls = [("read_file", {"path": "notes.txt"})] * 2 if len(talk.sent()) < 30 else []
        return Answer("Step.", reasoning=f"Thought {seen.number}.", calls=calls)

    async with talk_to(tmp_path, 6000, dialect=dialect, flavour=flavour) as talk:
        talk.answer = long_task
        await talk.say("Do the long task.")
    assert talk.outcomes == ["done"] and "success" in talk.states and not talk.mock.refused


@pytest.mark.parametrize(
    "words",
    ["unknown variant `image_url`, expected `text`", "messages[1].content must be a string"],
)
async def test_a_model_that_refuses_images_goes_on_without_them(tmp_path, words):
    refusal = Answer(words, status=400)
    async with talk_to(tmp_path) as talk:
        talk.answer = lambda seen: (
            refusal if any(m.images for m in seen.messages) else Answer("Hm.")
        )
        Image.new("RGB", (8, 8)).save(talk.folder / "dot.png")
        await talk.say("What is in @dot.png ?")
    assert talk.outcomes == ["done"] and "takes no images" in talk.notices
    assert "cannot see" in talk.sent()[-1].text


async def test_required_reasoning_survives_saving_and_compression(tmp_path):
    async with talk_to(tmp_path, flavour="deepseek") as talk:
        for turn in range(6):
            await talk.say(f"Question {turn}?")
        await talk.restart()
        await talk.say("/compress")
        await talk.say("After the change?")
    calling = [message for message in talk.sent()[-1].messages if message.calls]
    assert len(calling) > 1 and all(message.reasoning for message in calling)
    assert set(talk.outcomes) == {"done"} and talk.states == ["success"]
    assert [seen.number for seen in talk.mock.refused] == [2]  # which is how it is found out
