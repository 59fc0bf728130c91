"""Real replies parse to what the official SDKs read from them, however they are cut."""

import json
import random
from itertools import pairwise
from pathlib import Path

import pytest

from ctxchat.core.config.settings import Settings
from ctxchat.core.errors import ContextOverflowError, ProviderError, UnsupportedError
from ctxchat.core.providers.faults import Fault
from tests.providers.talk import WEATHER, ask, parse, reply, sliced
from tests.support.mock import Answer, Mock

LOCAL = Path(__file__).parent / "recordings"
HOSTED = Path(__file__).parents[3] / "shared" / "recordings" / "hosted"
SPOKEN = {
    "openai-chat": "chat",
    "openai-responses": "responses",
    "anthropic-messages": "anthropic",
    "ollama": "ollama",
}


def recordings(folder):
    if not folder.is_dir():
        return [pytest.param(folder, {}, marks=pytest.mark.skip("the recordings are absent"))]
    streams = json.loads((folder / "index.json").read_bytes())["streams"]
    return [pytest.param(folder, s, id=s["file"]) for s in streams if s["dialect"] in SPOKEN]


def chunkings(data):
    yield from (sliced(data, size) for size in (len(data), 1, 7, 1460))
    for seed in range(3):
        cuts = sorted(random.Random(seed).sample(range(len(data)), 40))
        yield [data[start:end] for start, end in pairwise([0, *cuts, len(data)])]
    yield sliced(data.replace(b"\n", b"\r\n"), 5)


def arguments(text):
    try:
        return json.loads(text)
    except ValueError:
        return text


@pytest.mark.parametrize(("folder", "recording"), [*recordings(LOCAL), *recordings(HOSTED)])
def test_recording(folder, recording):
    data, expected = (folder / recording["file"]).read_bytes(), recording["expected"]
    dialect = SPOKEN[recording["dialect"]]
    if recording["status"] != 200:
        assert expected["error"]["message"] in Fault.read(data, recording["status"], {}).message
        return
    if expected["error"]:
        for chunks in chunkings(data):
            with pytest.raises(Fault) as caught:
                parse(dialect, chunks)
            assert caught.value.message == expected["error"]["message"]
        return
    got, *others = (parse(dialect, chunks) for chunks in chunkings(data))
    assert others == [got] * len(others)
    assert got.text == expected["text"]
    # The parts of a reasoning summary are shown with a blank line between them.
    assert got.reasoning.replace(".\n\n**", ".**") == expected["reasoning"].replace(
        ".\n\n**", ".**"
    )
    calls = [{"id": c.id, "name": c.name, "arguments": arguments(c.arguments)} for c in got.calls]
    assert calls == expected["tool_calls"]
    assert got.usage.input == (expected["prompt_tokens_total"] or 0)
    assert (got.stop == "length") == (expected["finish_reason"] in ("length", "max_tokens"))
    blocks = expected.get("block_types", ())
    if {"thinking", "redacted_thinking", "reasoning"} & set(blocks):
        assert [item["type"] for item in got.replay.items] == blocks


def recorded(name):
    return json.loads((LOCAL / name).read_bytes())


@pytest.mark.parametrize(
    ("name", "dialect", "status", "kind", "figures"),
    [
        ("llama_overflow.json", "chat", 400, ContextOverflowError, (2048, 3010)),
        ("llama_anthropic_overflow.json", "anthropic", 400, ContextOverflowError, (2048, 3010)),
        ("ollama_overflow_truncate_false.json", "ollama", 400, ContextOverflowError, (None, None)),
        ("ollama_tools_unsupported.json", "ollama", 400, UnsupportedError, None),
        ("ollama_model_not_found.json", "ollama", 404, ProviderError, None),
        ("llama_lone_surrogate.json", "chat", 500, ProviderError, None),
        ("llama_history_with_broken_tool_arguments.json", "chat", 500, ProviderError, None),
    ],
)
async def test_recorded_refusal_is_final(dial, name, dialect, status, kind, figures):
    answer = Answer(status=status, error=recorded(name))
    with Mock(dialect=dialect, script=lambda _: answer) as mock, pytest.raises(kind) as caught:
        await reply(await dial(mock), ask(tools=(WEATHER,)))
    assert type(caught.value) is kind and len(mock.requests) == 1
    assert not figures or (caught.value.limit, caught.value.tokens) == figures


async def test_ollama_that_cannot_think_is_asked_again_without(dial, reported):
    refusal = Answer(status=400, error=recorded("ollama_think_unsupported.json"))
    with Mock(
        dialect="ollama", script=lambda s: refusal if "think" in s.body else Answer("Hi")
    ) as m:
        assert (await reply(await dial(m, effort="high"))).text == "Hi"
    assert "effort" in reported[-1].text


async def test_a_shared_llama_window_running_out_teaches_no_limit(dial):
    broken = Answer(raw=(LOCAL / "llama_stream_error_shared_kv_exhausted.sse").read_bytes())
    with Mock(flavour="llama.cpp", script=lambda _: broken) as mock:
        with pytest.raises(ProviderError, match="sharing its window") as caught:
            await reply(await dial(mock))
        assert not isinstance(caught.value, ContextOverflowError)


@pytest.mark.parametrize(
    ("routes", "tools"),
    [
        ({"/props": "llama_props.json", "/v1/models": "llama_models.json"}, True),
        ({"/props": "llama_props_template_without_tools.json"}, False),
        ({f"/api/{n}": f"ollama_{n}.json" for n in ("version", "tags", "show", "ps")}, True),
    ],
)
async def test_recorded_servers_are_recognised(dial, routes, tools):
    with Mock() as mock:
        mock.routes = {path: recorded(name) for path, name in routes.items()}
        model = (await dial(Settings(model="smollm2", base_url=mock.url))).model
    props = mock.routes.get("/props", {"default_generation_settings": {"n_ctx": 2048}})
    assert model.limits.window == props["default_generation_settings"]["n_ctx"]
    assert (model.limits.source, model.tools, model.images) == ("server", tools, None)
    assert model.local
