"""What single services do in their own way, each answered here as its source describes."""

import keyring
import pytest
from keyring.errors import KeyringLocked
from PIL import Image

from ctxchat.core.config.settings import Settings
from ctxchat.core.errors import ProviderError
from ctxchat.core.events import Retrying
from ctxchat.core.providers import availability
from ctxchat.core.providers.models.listing import chats
from tests.providers.talk import ask, continued, events, reply
from tests.support.mock import Answer, Mock
from tests.support.mock_shapes import sse
from tests.support.talk import Talk, in_turn


async def test_openrouters_aliases_of_claude_are_cached(dial, vendor):
    with Mock(model="~anthropic/claude-sonnet-latest") as mock:
        await reply(await dial(vendor("openrouter", mock)))
    assert mock.requests[0].body["cache_control"] == {"type": "ephemeral"}


async def test_a_key_that_spans_workspaces(dial, vendor, monkeypatch):
    def script(seen):
        words = (
            "anthropic-workspace-id is required when authenticating with an identity-linked API key"
        )
        named = seen.headers.get("anthropic-workspace-id") == "wrkspc_1"
        return Answer("Fine.") if named else Answer(words, status=400)

    with Mock(script=script, dialect="anthropic") as mock:
        with pytest.raises(ProviderError, match="Set ANTHROPIC_WORKSPACE_ID") as caught:
            await reply(await dial(vendor("anthropic", mock)))
        monkeypatch.setenv("ANTHROPIC_WORKSPACE_ID", "wrkspc_1")
        assert (await reply(await dial(vendor("anthropic", mock)))).text == "Fine."
    assert "Check the key" not in str(caught.value)


async def test_an_empty_balance_at_anthropic_is_not_to_be_retried(dial):
    empty = Answer("Your credit balance is too low to access the Anthropic API.", status=400)
    with Mock(script=lambda _: empty, dialect="anthropic") as mock:
        provider = await dial(mock)
        with pytest.raises(ProviderError, match="Add credit") as caught:
            await reply(provider)
    assert "/retry" not in str(caught.value) and len(mock.requests) == 1


async def test_mistral_gets_its_thinking_chunks_back(dial, vendor):
    def thinking(text):
        return {"type": "thinking", "thinking": [{"type": "text", "text": text}]}

    contents = [[thinking("One")], [thinking(" two.")], "Three."]
    raw = [sse({"choices": [{"delta": {"content": each}}]}) for each in contents] + [sse("[DONE]")]
    with Mock(script=lambda _: Answer(raw=raw)) as mock:
        provider = await dial(vendor("mistral", mock))
        await reply(provider, continued(ask(), await reply(provider)))
    sent = mock.requests[1].body["messages"][2]["content"]
    assert sent == [thinking("One two."), {"type": "text", "text": "Three."}]


@pytest.mark.parametrize(("takes", "sees"), [(["text"], False), (["text", "image"], True)])
async def test_groq_lists_which_models_see(dial, vendor, takes, sees):
    with Mock() as mock:
        mock.routes["/v1/models"] = {"data": [{"id": "mock", "input_modalities": takes}]}
        assert bool((await dial(vendor("groq", mock))).model.images) is sees


FAILED = sse({"type": "response.failed", "response": {"status": "failed", "error": None}})
LIMITED = {"type": "too_many_requests", "code": "rate_limit_exceeded", "message": "Slow down."}


@pytest.mark.parametrize(
    ("raw", "reason"),
    [([FAILED, sse({"type": "error", "error": LIMITED})], "Slow down"), ([FAILED], "failed")],
)
async def test_azure_gives_its_reason_late_and_its_wait_in_the_headers(dial, raw, reason):
    script = in_turn(Answer(raw=raw, headers={"Retry-After": "0.007"}), Answer("Fine."))
    with Mock(script=script, dialect="responses") as mock:
        retrying, *_, last = await events(await dial(mock))
    assert isinstance(retrying, Retrying) and retrying.seconds == 0.007
    assert reason in retrying.reason and last.text == "Fine."


async def test_deepseeks_default_model_is_current_and_sees(dial, vendor):
    with Mock() as mock:
        model = (await dial(vendor("deepseek", mock), "deepseek")).model
    assert model.id == "deepseek/deepseek-flash" and model.images


async def test_a_locked_keyring_is_asked_once(monkeypatch):
    asked = []

    def locked(service, name):
        asked.append(name)
        raise KeyringLocked

    monkeypatch.setattr(keyring, "get_keyring", lambda: locked)
    monkeypatch.setattr(keyring, "get_password", locked)
    assert await availability.keyed_by_keyring() == []
    assert (await availability.ask(Settings(), "groq", 1)).problem and len(asked) == 1


@pytest.mark.parametrize(
    ("name", "entry", "listed"),
    [
        ("lyria-3-pro-preview", {"supportedGenerationMethods": ["generateContent"]}, False),
        ("davinci-002", {}, False),
        ("gpt-3.5-turbo-instruct", {}, False),
        ("canopylabs/orpheus-v1-english", {}, False),
        ("new", {"supportedGenerationMethods": ["predictLongRunning"]}, False),
        ("new", {"architecture": {"output_modalities": ["video"]}}, False),
        ("new", {"capabilities": {"completion_chat": False}}, False),
        ("qwen3-4b-instruct", {"type": "llm", "output_modalities": ["text"]}, True),
        ("gpt-6.2-sol", {}, True),
    ],
)
def test_only_models_that_chat_are_listed(name, entry, listed):
    assert chats(name, entry) is listed


async def test_no_user_message_follows_a_result_that_holds_an_image(tmp_path):
    async with Talk(tmp_path, 16_000) as talk:
        Image.new("RGB", (8, 8)).save(talk.folder / "a.png")
        talk.answer = in_turn(Answer(calls=[("read_file", {"path": "a.png"})]), Answer("Black."))
        await talk.say("Look at a.png")
        await talk.say("Thanks.")
    roles = "".join(message["role"][0] for message in talk.sent()[-1].body["messages"])
    assert roles == "suatauau" and talk.outcomes == ["done"] * 2
