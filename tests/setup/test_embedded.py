import asyncio
import subprocess
import sys
from contextlib import closing

import httpx
import psutil
import pytest

pytest.importorskip("xllamacpp")

import numpy as np

from ctxchat.core import paths
from ctxchat.core.config.settings import Settings
from ctxchat.core.errors import ProviderError, UsageError
from ctxchat.core.providers import embedded
from ctxchat.core.providers.embedded.selection import RECOMMENDED, SMALL
from tests.support.hub import HEAD, HEADS, KV_HEADS, SPECIAL, TOKENS, Hub, tiny_llama, weights


@pytest.fixture(autouse=True)
def hub(monkeypatch, tmp_path):
    hub = Hub()
    monkeypatch.setenv("HF_ENDPOINT", hub.url)
    monkeypatch.setenv("HF_HOME", str(tmp_path / "hf"))
    monkeypatch.delenv("HF_TOKEN", raising=False)
    monkeypatch.delenv("HF_HUB_OFFLINE", raising=False)
    hub.repos["test/tiny"] = tiny_llama()
    yield hub
    hub.stop()


async def start(name="test/tiny", report=lambda _: None, **settings):
    return closing(await embedded.start(name, Settings(model=f"local/{name}", **settings), report))


def ask(server, path, body=None):
    headers = {"Authorization": f"Bearer {server.key}"}
    method = "POST" if body else "GET"
    url = server.base_url + path
    return httpx.request(
        method, url, json=body, headers=headers, trust_env=False, timeout=60
    ).json()


def children(process=None):
    everyone = (process or psutil.Process()).children()
    return [child for child in everyone if "embedded.child" in " ".join(child.cmdline())]


def saved(folder, files):
    folder.mkdir()
    for name, content in files.items():
        (folder / name).write_bytes(content)
    return str(folder)


async def test_a_sharded_repository_is_converted_once_and_then_runs_offline(hub):
    events = []
    with await start(report=events.append) as server:
        tokens = ask(server, "/tokenize", {"content": "<|im_end|> the12", "add_special": True})
        assert [TOKENS[n] for n in tokens["tokens"]] == ["<|im_end|>", "Ġthe", "1", "2"]
    steps = list(dict.fromkeys(event.label.partition(" ")[0] for event in events))
    assert steps == ["Preparing", "Downloading", "Converting", "Loading", ""]
    assert not list(paths.cache_folder().rglob("*.safetensors"))

    hub.requests = 0
    with await start(context_window=512) as server:
        assert ask(server, "/props")["default_generation_settings"]["n_ctx"] == 512
    assert hub.requests == 0


async def test_the_server_is_private_and_has_one_slot(monkeypatch):
    monkeypatch.setenv("OPENAI_API_KEY", "sk-not-for-children")
    with await start() as server:
        [child] = children()
        assert server.key not in str([child.cmdline(), child.environ(), server])
        assert "OPENAI_API_KEY" not in child.environ()
        assert server.base_url.startswith("http://127.0.0.1:")
        unkeyed = httpx.post(f"{server.base_url}/tokenize", json={"content": "a"}, trust_env=False)
        assert unkeyed.status_code == 401
        props = ask(server, "/props")
        assert (props["total_slots"], props["default_generation_settings"]["n_ctx"]) == (1, 8192)
    assert not child.is_running()


def reference(tokens, divisors):
    """The next token's log-probabilities, with the weights laid out as transformers has them."""
    w = {name.split(".")[-2]: values for name, values in weights().items()}
    angles = np.outer(np.arange(len(tokens)), 100 ** -(np.arange(0, HEAD, 2) / HEAD) / divisors)

    def norm(x, name):
        return x / np.sqrt((x * x).mean(-1, keepdims=True) + 1e-6) * w[name]

    def heads(x, name):
        split = (x @ w[name].T).reshape(len(tokens), -1, HEAD).swapaxes(0, 1)
        return split if name == "q_proj" else split.repeat(HEADS // KV_HEADS, 0)

    def rotated(x):
        return (x[..., : HEAD // 2] + 1j * x[..., HEAD // 2 :]) * np.exp(1j * angles)

    x = w["embed_tokens"][tokens]
    h = norm(x, "input_layernorm")
    q, k = rotated(heads(h, "q_proj"))[:, -1], rotated(heads(h, "k_proj"))
    scores = np.exp(np.einsum("hd,htd->ht", q, k.conj()).real / HEAD**0.5)
    seen = np.einsum("ht,htd->hd", scores / scores.sum(1, keepdims=True), heads(h, "v_proj"))
    x = x[-1] + w["o_proj"] @ seen.ravel()
    h = norm(x, "post_attention_layernorm")
    gate = w["gate_proj"] @ h
    x = x + w["down_proj"] @ (gate / (1 + np.exp(-gate)) * (w["up_proj"] @ h))
    logits = w["lm_head"] @ norm(x, "norm")
    return logits - np.log(np.exp(logits).sum())


LLAMA3 = {"rope_type": "llama3", "factor": 8, "original_max_position_embeddings": 32}


@pytest.mark.parametrize(
    ("scaling", "divisors"),
    [
        (None, 1),
        ({"type": "linear", "factor": 4}, 4),
        (LLAMA3, np.array([1, 1.496, 3.302, 8, 8, 8, 8, 8])),
    ],
)
async def test_a_converted_model_computes_what_the_original_does(tmp_path, scaling, divisors):
    prompt = list(range(40, 70))
    with await start(saved(tmp_path / "model", tiny_llama(rope_scaling=scaling))) as server:
        reply = ask(
            server,
            "/completion",
            {
                "prompt": prompt,
                "n_predict": 1,
                "n_probs": 20,
                "seed": 3,
                "temperature": 0,
                "grammar": "root ::= [a-z]",
            },
        )
    likeliest = reply["completion_probabilities"][0]["top_logprobs"]
    expected = reference(prompt, divisors)[[token["id"] for token in likeliest]]
    assert [token["logprob"] for token in likeliest] == pytest.approx(expected, abs=0.15)


async def test_a_sentencepiece_vocabulary_merges_by_rank(tmp_path):
    pieces = [*SPECIAL, *(f"<0x{byte:02X}>" for byte in range(256)), "▁", "a", "b", "c", "ab", "bc"]
    model = {
        "vocab": {piece: n for n, piece in enumerate(pieces[:2] + pieces[4:])},
        "merges": ["b c", "a b"],
        "byte_fallback": True,
    }
    tokenizer = {"model": model, "pre_tokenizer": {"type": "Metaspace", "prepend_scheme": "first"}}
    with await start(saved(tmp_path / "model", tiny_llama(tokenizer))) as server:
        tokens = ask(server, "/tokenize", {"content": "abcé"})["tokens"]
    assert tokens == [model["vocab"][piece] for piece in ("▁", "a", "bc", "<0xC3>", "<0xA9>")]


async def test_a_cancelled_download_goes_on_where_it_stopped(hub):
    with await start():
        [converted] = paths.cache_folder().rglob("tiny.gguf")
    padded = converted.read_bytes() + bytes(12 << 20)
    hub.repos["test/quants"] = {"m-Q8_0.gguf": padded, "m-Q4_K_M.gguf": b""}
    hub.fetched.clear()
    hub.stall_at = 11 << 20
    moved = asyncio.Event()
    first = asyncio.create_task(start("test/quants:q8_0", lambda e: e.fraction and moved.set()))
    await moved.wait()
    first.cancel()
    await asyncio.wait([first])
    assert not children()

    hub.stall_at = None
    with await start("test/quants:q8_0") as server:
        assert ask(server, "/health") == {"status": "ok"}
    assert hub.fetched == [("m-Q8_0.gguf", 0), ("m-Q8_0.gguf", 10 << 20)]


async def test_a_window_beyond_the_trained_length_is_refused():
    with pytest.raises(UsageError, match="trained for 16,384 tokens"):
        await start(context_window=20_000)


async def test_a_damaged_download_is_not_kept(hub):
    hub.damage = True
    with pytest.raises(ProviderError, match="damaged on the way"):
        await start()
    assert not list(paths.cache_folder().rglob("*.json*"))


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ({"model_type": "gemma3"}, "architecture is gemma3"),
        ({"tokenizer": {"pre_tokenizer": {"type": "Whitespace"}}}, "splits text in an unknown way"),
        ({"template": None}, "no chat template"),
    ],
)
async def test_what_cannot_be_converted_is_refused_before_its_weights(hub, change, cause):
    hub.repos["test/tiny"] = tiny_llama(**change)
    with pytest.raises(UsageError, match=cause):
        await start()
    assert all(name.endswith(".json") for name, _ in hub.fetched)


async def test_the_small_model_is_offered_when_the_recommended_one_is_refused(hub):
    hub.refusal = 403
    with pytest.raises(ProviderError, match=f"HTTP 403.*local/{SMALL.name}"):
        await embedded.check(RECOMMENDED.name, Settings())


async def test_an_unreachable_hub_is_named(hub):
    hub.stop()
    with pytest.raises(ProviderError, match="cannot be reached"):
        await start()


@pytest.mark.parametrize(
    ("name", "cause"),
    [("test/absent", "no such repository"), ("absent.gguf", "no file"), ("a/../b", "is no model")],
)
async def test_a_wrong_name_says_so(name, cause):
    with pytest.raises((UsageError, ProviderError), match=cause):
        await start(name)
    assert not children()


async def test_a_file_that_is_no_model_is_named(tmp_path):
    (tmp_path / "notes.gguf").write_text("not a model at all")
    with pytest.raises(ProviderError, match=r"could not load .*notes\.gguf: .*magic"):
        await start(str(tmp_path / "notes.gguf"))


def test_the_server_ends_when_the_app_is_killed():
    program = (
        "import asyncio, time; from ctxchat.core.providers import embedded;"
        "from ctxchat.core.config.settings import Settings;"
        "server = asyncio.run(embedded.start('test/tiny', Settings(), lambda _: None));"
        "print('ready', flush=True); time.sleep(100)"
    )
    with subprocess.Popen([sys.executable, "-c", program], stdout=subprocess.PIPE) as app:
        assert app.stdout.readline() == b"ready\n"
        [child] = children(psutil.Process(app.pid))
        app.kill()
    gone, alive = psutil.wait_procs([child], timeout=20)
    assert gone or alive[0].status() == psutil.STATUS_ZOMBIE
