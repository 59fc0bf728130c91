"""Where a model's limits come from, and how long what was found or learned holds."""

import asyncio
import time

import pytest

from ctxchat.core import paths
from ctxchat.core.config.settings import ModelSettings, Settings
from ctxchat.core.errors import ContextOverflowError, ProviderError, UsageError
from ctxchat.core.events import Working
from ctxchat.core.providers import availability
from ctxchat.core.providers.models.facts import look_up
from tests.providers.talk import ask, reply, settings_for, until
from tests.support.mock import Answer, Mock


def found(provider):
    return provider.model.limits.window, provider.model.limits.source


async def test_the_order_of_sources(dial):
    with Mock(6000, model="gpt-4o") as mock:
        assert found(await dial(mock)) == (6000, "server")
        assert found(await dial(mock, context_window=9000)) == (9000, "setting")
        mock.advertise = False
        assert found(await dial(mock)) == (128_000, "table")
        assert found(await dial(mock, "own/other")) == (8192, "assumed")


async def test_settings_belong_to_their_model(dial):
    sections = {"own/b": ModelSettings(context_window=3000, max_output=100, effort="low")}
    with Mock(advertise=False) as mock:
        changes = {"context_window": 5000, "max_output": 700, "models": sections, "effort": "high"}
        providers = [await dial(mock, f"own/{name}", **changes) for name in ("mock", "b", "c")]
    assert [(p.model.limits.window, p.model.limits.reserve, p.effort) for p in providers] == [
        (5000, 700, "high"),
        (3000, 100, "low"),
        (8192, 1024, "high"),
    ]


async def test_a_cap_that_leaves_no_room_is_refused(dial):
    with Mock(2048) as mock, pytest.raises(UsageError, match="--max-output"):
        await dial(mock, max_output=2048)


async def test_a_learned_limit_holds_until_the_servers_figure_changes(dial):
    with Mock(32_000) as mock:
        provider = await dial(mock, context_window=64_000, max_output=8000)
        provider.learn(ContextOverflowError("", limit=4096, tokens=5000), 5000)
        assert found(provider) == (4096, "learned") and provider.model.limits.reserve == 512
        assert found(await dial(mock, context_window=64_000)) == (4096, "learned")
        assert found(await dial(mock, context_window=2000)) == (2000, "setting")
        assert found(await dial(mock, "own/other")) == (8192, "assumed")
        mock.window = 16_000
        assert found(await dial(mock)) == (16_000, "server")
        mock.window = 32_000
        assert found(await dial(mock)) == (32_000, "server")


async def test_an_unstated_limit_is_found_in_a_few_steps(dial):
    with Mock(8192, dialect="responses", advertise=False) as mock:
        provider = await dial(mock, context_window=128_000)
        for _ in range(8):
            limits = provider.model.limits
            sent = min(limits.room, 20_000)
            try:
                await reply(provider, ask("word " * (sent - 20), max_output=limits.reserve))
                break
            except ContextOverflowError as error:
                provider.learn(error, sent)
    assert len(mock.refused) <= 5 and 5000 < provider.model.limits.window <= 8192


@pytest.mark.parametrize("flavour", ["plain", "llama.cpp"])
async def test_a_restarted_server_is_asked_afresh(dial, flavour):
    with Mock(4096, flavour=flavour) as first:
        assert found(await dial(first)) == (4096, "server")
    with Mock(9000, flavour=flavour, port=first.port) as second:
        assert found(await dial(second)) == (9000, "server")


async def test_a_hosted_provider_is_asked_once_a_week(dial, vendor, monkeypatch):
    with Mock(300_000, dialect="anthropic") as mock:
        settings = vendor("anthropic", mock)
        assert found(await dial(settings)) == found(await dial(settings)) == (300_000, "server")
        assert len(mock.visits) == 1
        mock.window, later = 500_000, time.time() + 8 * 86_400
        monkeypatch.setattr(time, "time", lambda: later)
        mock.routes["/v1/models/mock"] = Answer(status=503)
        assert found(await dial(settings)) == (300_000, "server")
        mock.routes.clear()
        assert found(await dial(settings)) == (500_000, "server")


async def test_the_cache_is_private_and_may_be_damaged(dial, vendor):
    with Mock(300_000) as mock:
        await dial(vendor("groq", mock))
        (file,) = (paths.cache_folder() / "limits").iterdir()
        assert file.stat().st_mode & 0o077 == 0 and b"sk-" not in file.read_bytes()
        file.write_bytes(b"\xff{")
        assert found(await dial(vendor("groq", mock))) == (300_000, "server")


async def test_openai_needs_no_request_and_has_an_input_limit(dial, vendor):
    with Mock(dialect="responses", model="gpt-5.4") as mock:
        model = (await dial(vendor("openai", mock))).model
    assert (model.limits.room, model.encoding, mock.visits) == (922_000, "o200k_base", [])


async def test_gemini_states_its_limits_natively(dial, vendor):
    with Mock() as mock:
        listed = {"name": "models/mock", "inputTokenLimit": 70_000, "outputTokenLimit": 2000}
        mock.routes["/v1beta/models"] = {"models": [listed]}
        limits = (await dial(vendor("gemini", mock, "/v1beta/openai"))).model.limits
    assert (limits.window, limits.reserve) == (70_000, 2000)
    assert "x-goog-api-key" in mock.visits[0][1] and "authorization" not in mock.visits[0][1]


@pytest.mark.parametrize(
    ("loaded", "expected"), [(True, (4000, "server")), (False, (8192, "assumed"))]
)
async def test_lm_studio_has_the_window_it_was_loaded_with(dial, loaded, expected):
    instances = [{"config": {"context_length": 4000}}] if loaded else []
    listed = {"key": "mock", "max_context_length": 131_072, "loaded_instances": instances}
    with Mock() as mock:
        mock.routes["/v1/models"] = {"data": [{"id": "mock", "owned_by": "organization_owner"}]}
        mock.routes["/api/v1/models"] = {"models": [{"key": "text-embedding"}, listed]}
        provider = await dial(Settings(base_url=mock.url))
    assert found(provider) == expected and provider.model.id == "compatible/mock"


async def test_vllm_counts_until_its_route_turns_out_missing(dial):
    with Mock() as mock:
        mock.routes["/v1/models"] = {"data": [{"id": "mock", "owned_by": "vllm"}]}
        mock.routes["/tokenize"] = {"count": 17, "tokens": [1] * 17}
        provider = await dial(mock)
        assert (provider.model.counter, await provider.count(ask())) == ("local", 17)
        del mock.routes["/tokenize"]
        assert await provider.count(ask()) is None and provider.model.counter is None


async def test_llama_is_waited_for_while_it_loads(dial, reported):
    with Mock(3000, flavour="llama.cpp") as mock:
        mock.routes = dict.fromkeys(["/props", "/v1/models"], Answer("Loading model", status=503))
        loading = asyncio.create_task(dial(mock))
        await until(lambda: reported)
        mock.routes = {}
        assert found(await loading) == (3000, "server") and reported[-1] == Working("")


@pytest.mark.parametrize("model", ["", "mock", "openai/mock", "anthropic/mock", "ollama/mock"])
@pytest.mark.parametrize("path", ["", "/v1"])
async def test_ollama_is_driven_natively_however_it_is_named(dial, model, path):
    with Mock(4096, dialect="ollama") as mock:
        provider = await dial(Settings(model=model, base_url=mock.root + path))
        with pytest.raises(ContextOverflowError) as caught:
            await reply(provider, ask("word " * 5000))
        provider.learn(caught.value, 3500)
        await reply(provider)
    assert found(provider) == (4096, "server") and provider.model.limits.room < 3500
    assert [seen.refusal for seen in mock.requests] == ["overflow", ""]
    assert {seen.body["options"]["num_ctx"] for seen in mock.requests} == {4096}


@pytest.mark.parametrize(("chosen", "served"), [(20_000, 20_000), (500_000, 131_072)])
async def test_ollama_is_given_the_chosen_window_up_to_the_trained_one(dial, chosen, served):
    with Mock(4096, dialect="ollama") as mock:
        provider = await dial(mock, context_window=chosen)
        await reply(provider, ask("word " * 5000))
    assert provider.model.limits.window == mock.loaded == served


async def test_a_model_that_ollama_lacks(dial):
    with Mock(dialect="ollama") as mock:
        mock.routes["/api/show"] = Answer("model 'nope' not found", status=404)
        with pytest.raises(ProviderError, match="ollama pull nope"):
            await dial(mock, "own/nope")


async def test_listing_models(vendor):
    with Mock(5000) as mock, Mock(dialect="ollama") as ollama:
        hosted = await availability.ask(vendor("groq", mock), "groq", 30)
        own = await availability.ask(settings_for(ollama), "own", 30)
    assert hosted == availability.Asked("groq", {"mock": 5000})
    assert own == availability.Asked("own", {"mock:latest": None})


@pytest.mark.parametrize(
    ("name", "window", "max_input"),
    [
        ("gpt-6.2-sol", 1_050_000, 922_000),
        ("gpt-5.4-mini", 400_000, 272_000),
        ("gpt-5.2-chat-latest", 128_000, None),
        ("o3-mini", 200_000, None),
        ("gpt-4", 8192, None),
        ("anthropic/claude-sonnet-4.5", 200_000, None),
        ("claude-sonnet-4-20250514", 200_000, None),
        ("claude-opus-4-6", 1_000_000, None),
        ("olmo3", None, None),
    ],
)
def test_the_table(name, window, max_input):
    assert (look_up(name).window, look_up(name).max_input) == (window, max_input)
