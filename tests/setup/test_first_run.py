import json
import os
import subprocess
import sys
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import keyring
import pytest
from keyring.backend import KeyringBackend
from keyring.backends import fail
from msgspec.structs import replace

from ctxchat import cli
from ctxchat.core import paths
from ctxchat.core.config import load
from ctxchat.core.config.presets import PRESETS
from ctxchat.core.config.settings import Settings
from ctxchat.core.errors import NoModelError, ProviderError, UsageError
from ctxchat.core.messages import Usage
from ctxchat.core.providers import availability, catalog, setup
from ctxchat.core.providers.connect import connect
from ctxchat.core.providers.models import prices
from ctxchat.core.providers.setup import Choice

KEY = "sk-the-right-key"


class MemoryKeyring(KeyringBackend):
    priority = 0

    def __init__(self):
        self.keys = {}

    def get_password(self, service, username):
        return self.keys.get(username)

    def set_password(self, service, username, password):
        self.keys[username] = password

    def delete_password(self, service, username):
        del self.keys[username]


class Listing(BaseHTTPRequestHandler):
    def do_GET(self):
        key = self.headers.get("Authorization", "").removeprefix("Bearer ")
        self.server.keys.append(key)
        models = [{"id": "text-embedding-3"}, {"id": "gpt-4o", "context_length": 4096}]
        found = 200 if self.path == "/v1/models" else 404
        self.send_response(found if self.server.key in (None, key) else 401)
        self.end_headers()
        self.wfile.write(json.dumps({"data": models}).encode())

    def log_message(self, *_):
        pass


@pytest.fixture(autouse=True)
def ring():
    keyring.set_keyring(ring := MemoryKeyring())
    yield ring.keys
    keyring.set_keyring(fail.Keyring())


@pytest.fixture
def server(monkeypatch):
    """Lists models, and stands in for OpenAI."""
    with ThreadingHTTPServer(("127.0.0.1", 0), Listing) as server:
        server.url, server.key, server.keys = f"http://127.0.0.1:{server.server_port}/v1", None, []
        threading.Thread(target=server.serve_forever, args=(0.02,), daemon=True).start()
        monkeypatch.setenv("OPENAI_BASE_URL", server.url)
        yield server
        server.shutdown()


async def test_nothing_found_names_every_way_on():
    with pytest.raises(NoModelError, match=r"API_KEY.*--base-url.*--model local/"):
        await setup.detect(Settings())


async def test_a_key_in_the_environment_is_used_without_a_request(server, monkeypatch):
    monkeypatch.setenv("OPENAI_API_KEY", KEY)
    found = await setup.detect(Settings(api_key_env="FOR_ANOTHER_SERVER"))
    assert (found.model, found.api_key_env) == (f"openai/{PRESETS['openai'].default_model}", "")
    assert server.keys == []


async def test_a_running_server_gives_its_first_chat_model(server):
    found = await setup.detect(load.load_settings({"providers.vllm.base_url": server.url}))
    assert found.model == "vllm/gpt-4o"


async def test_a_usual_port_is_tried_without_a_key(server, monkeypatch):
    monkeypatch.delenv("OLLAMA_HOST")
    monkeypatch.setenv("VLLM_API_KEY", KEY)
    monkeypatch.setattr(availability, "LOCAL_SERVERS", ("vllm",))
    monkeypatch.setitem(PRESETS, "vllm", replace(PRESETS["vllm"], base_url=server.url))
    assert (await setup.detect(Settings())).model == "vllm/gpt-4o"
    assert set(server.keys) == {""}


async def test_a_key_goes_to_the_keyring_and_never_to_a_file(server, ring):
    server.key = KEY
    choice = Choice("key", "openai", f" {KEY}\n")
    applied = await setup.apply(Settings(retries=1), choice)
    assert (ring, applied.retries) == ({"openai": KEY}, 1)
    assert applied.model == load.load_settings().model == (await setup.detect(Settings())).model
    assert KEY not in paths.config_file().read_text() + repr([choice, applied])


async def test_a_refused_key_is_not_kept(server, ring):
    server.key = KEY
    with pytest.raises(UsageError, match="refused that key"):
        await setup.apply(Settings(), Choice("key", "openai", "sk-the-wrong-key"))
    assert not ring
    assert not paths.config_file().exists()


async def test_without_a_keyring_the_variable_is_named(server):
    keyring.set_keyring(fail.Keyring())
    with pytest.raises(UsageError, match="export OPENAI_API_KEY="):
        await setup.apply(Settings(), Choice("key", "openai", KEY))


async def test_a_server_is_remembered_and_gets_no_other_providers_key(server, monkeypatch):
    monkeypatch.setenv("WORK_KEY", KEY)
    load.remember("model", "openai/gpt-4o")
    load.remember("api_key_env", "WORK_KEY")
    applied = await setup.apply(load.load_settings(), Choice("server", value=server.url))
    assert applied == load.load_settings()
    provider = await connect(applied, applied.model, lambda _: None)
    await provider.close()
    assert provider.model.id == "compatible/gpt-4o"
    assert set(server.keys) == {""}


async def test_what_cannot_work_is_not_remembered():
    with pytest.raises(ProviderError, match="Cannot reach"):
        await setup.apply(Settings(), Choice("server", value=os.environ["OLLAMA_HOST"]))
    with pytest.raises(UsageError):
        await setup.apply(Settings(), Choice("local", value="absent.gguf"))
    assert not paths.config_file().exists()


async def test_a_local_model_is_remembered(tmp_path):
    pytest.importorskip("xllamacpp")
    (tmp_path / "mine.gguf").touch()
    await setup.apply(Settings(), Choice("local", value=str(tmp_path / "mine.gguf")))
    assert load.load_settings().model == f"local/{tmp_path}/mine.gguf"


async def test_the_catalog_has_windows_and_prices_despite_a_dead_server(server, monkeypatch):
    monkeypatch.setenv("OPENAI_API_KEY", KEY)
    listed = {model.id: model for model in await catalog.models(Settings())}
    assert listed["openai/gpt-4o"] == catalog.CatalogModel("openai/gpt-4o", 4096, 2.5, 10)
    assert not [id for id in listed if "embed" in id]


def test_cached_tokens_are_priced_at_their_own_rates():
    usage = Usage(input=100_000, cached=80_000, cache_written=10_000, output=1000, reasoning=400)
    dollars = (10_000 * 3 + 80_000 * 0.3 + 10_000 * 3.75 + 1000 * 15) / 1e6
    assert sum(prices.cost("anthropic/claude-sonnet-4-5", usage).values()) == pytest.approx(dollars)
    assert prices.cost("anthropic/no-such-model", usage) == {}


@pytest.mark.parametrize("provider", setup.KEY_PROVIDERS)
def test_every_default_model_has_a_price(provider):
    assert (
        prices.cost(f"{provider}/{PRESETS[provider].default_model}", Usage(1000, 10))["input"] > 0
    )


def test_a_local_model_never_loads_the_price_table():
    program = (
        "import sys; from ctxchat.core.providers.models.prices import Usage, cost;"
        "print(cost('compatible/gpt-4o', Usage(9)), 'genai_prices' in sys.modules)"
    )
    assert subprocess.check_output([sys.executable, "-c", program]).split() == [b"{}", b"False"]


def test_the_doctor_reports_the_model_and_no_secret(server, monkeypatch, capsys):
    monkeypatch.setenv("CTXCHAT_API_KEY", KEY)
    monkeypatch.setenv("HTTPS_PROXY", f"http://me:{KEY}@127.0.0.1:{server.server_port}")
    assert cli.main(["--base-url", server.url, "doctor"]) == 0
    report = capsys.readouterr().out
    assert f"compatible/gpt-4o at {server.url}: window 4,096 (from the server)" in report
    assert "key in CTXCHAT_API_KEY" in report
    assert KEY not in report


@pytest.mark.parametrize(
    ("flags", "status", "cause"),
    [
        ("--model ollama/x", 1, "Cannot reach"),
        ("--model anthropic/x", 2, "Set ANTHROPIC_API_KEY"),
        ("--set retrys=1", 2, "Did you mean retries?"),
        ("--set mcp.files.command=no-such-program", 2, "no program no-such-program"),
    ],
)
def test_the_doctor_names_what_is_wrong(capsys, flags, status, cause):
    assert cli.main(["doctor", *flags.split()]) == status
    problems = [line for line in capsys.readouterr().out.splitlines() if line.startswith("PROBLEM")]
    assert cause in problems[0]
