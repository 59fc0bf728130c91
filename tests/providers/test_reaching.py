"""Names, addresses, keys, proxies and certificates."""

import contextlib
import select
import socket
import socketserver
import ssl
import subprocess
import sys
import threading

import keyring
import pytest
import trustme

from ctxchat.core.config.presets import key_variables, split_model
from ctxchat.core.config.settings import ProviderSettings, Settings
from ctxchat.core.errors import ProviderError, UsageError
from ctxchat.core.providers.endpoints.endpoint import find_endpoint
from ctxchat.core.providers.http import client
from tests.providers.talk import reply
from tests.support.mock import Answer, Mock

SERVER = "http://127.0.0.1:1"  # never contacted


@pytest.mark.parametrize(
    ("settings", "model", "expected"),
    [
        (Settings(), "OpenAI/gpt-5", ("openai", "gpt-5")),
        (Settings(), "openrouter/a/b:free", ("openrouter", "a/b:free")),
        (Settings(), "claude-opus-5", ("anthropic", "claude-opus-5")),
        (Settings(), "groq", ("groq", "openai/gpt-oss-120b")),
        (Settings(model="ollama/a"), "b", ("ollama", "b")),
        (Settings(base_url=SERVER), "gpt-4o", ("compatible", "gpt-4o")),
        (Settings(base_url=SERVER), "Qwen/Qwen3", ("compatible", "Qwen/Qwen3")),
        (Settings(base_url=SERVER), "compatible/openai/x", ("compatible", "openai/x")),
    ],
)
def test_names(settings, model, expected):
    assert split_model(settings, model) == expected


@pytest.mark.parametrize("model", ["", "mystery", "opnai/gpt-5"])
def test_a_name_that_says_too_little(model):
    with pytest.raises(UsageError, match="PROVIDER/NAME"):
        split_model(Settings(), model)


@pytest.mark.parametrize(
    "form",
    [
        *("http://{}", "http://{}/", "HTTP://{}/v1/", " {}/v1 ", "{}", "http://{}//v1"),
        *("http://{}/v1/chat/completions", "http://{}/v1/models", "http://{}/v1?tenant=a"),
    ],
)
async def test_addresses_as_people_type_them(dial, form):
    with Mock() as mock:
        provider = await dial(Settings(base_url=form.format(f"127.0.0.1:{mock.port}")))
        assert (await reply(provider)).text == "Fine." and provider.model.address == mock.url


@pytest.mark.parametrize(
    ("provider", "given", "url"),
    [
        ("ollama", "0.0.0.0", "http://127.0.0.1:11434"),
        ("ollama", "[::1]:9", "http://[::1]:9"),
        ("azure", "x.example/openai/", "https://x.example/openai/v1"),
        ("azure", "https://x.example", "https://x.example/openai/v1"),
        ("anthropic", "https://x.example/claude", "https://x.example/claude/v1"),
        ("anthropic", "https://api.anthropic.com/", "https://api.anthropic.com/v1"),
    ],
)
async def test_each_providers_address(monkeypatch, provider, given, url):
    monkeypatch.setenv("KEY", "a-long-key")
    settings = Settings(model=f"{provider}/m", base_url=given, api_key_env="KEY")
    endpoint = await find_endpoint(settings, provider)
    assert endpoint.address.url == url and "a-long-key" not in repr(endpoint)


@pytest.mark.parametrize("address", ["ftp://x", "http://", "http://x:port", "http://[", "a b"])
async def test_an_unusable_address(dial, address):
    with pytest.raises(UsageError, match="address cannot be used"):
        await dial(Settings(model="m", base_url=address))


async def test_a_dead_server_is_named_without_its_password(dial):
    with socket.socket() as unanswered:
        unanswered.bind(("127.0.0.1", 0))
        place = f"127.0.0.1:{unanswered.getsockname()[1]}"
        with pytest.raises(
            ProviderError, match=f"reach http://{place}.*refused.*running"
        ) as caught:
            await dial(Settings(base_url=f"http://me:hunter22@{place}"))
    assert "hunter22" not in str(caught.value)


@pytest.fixture
def stored(monkeypatch):
    asked = []
    monkeypatch.setattr(keyring, "get_password", lambda _, name: asked.append(name) or "from-ring")
    return asked


async def test_a_bare_address_gets_only_its_own_key(dial, monkeypatch, stored):
    monkeypatch.setenv("OPENAI_API_KEY", "sk-openai")
    with Mock(model="gpt-4o") as mock:
        await reply(await dial(Settings(model="gpt-4o", base_url=mock.url)))
        assert not stored and not any("authorization" in headers for _, headers in mock.visits)
        monkeypatch.setenv("CTXCHAT_API_KEY", " own-key\n")
        await reply(await dial(Settings(model="gpt-4o", base_url=mock.url)))
    assert mock.requests[-1].headers["authorization"] == "Bearer own-key"


async def test_the_keyring_is_asked_only_without_a_variable(monkeypatch, stored):
    assert (await find_endpoint(Settings(), "gemini")).key == "from-ring"
    monkeypatch.setenv("GEMINI_API_KEY", "from-variable")
    assert (await find_endpoint(Settings(), "gemini")).key == "from-variable"
    assert stored == ["gemini"]


async def test_address_and_key_stay_with_their_provider(monkeypatch):
    monkeypatch.setenv("MINE", "my-key")
    monkeypatch.setenv("GROQ_API_KEY", "groq-key")
    settings = Settings(model="m", base_url=SERVER, api_key_env="MINE")
    own, other = [await find_endpoint(settings, name) for name in ("compatible", "groq")]
    assert (own.address.url, own.key) == (SERVER, "my-key")
    assert (other.address.url, other.key) == ("https://api.groq.com/openai/v1", "groq-key")
    assert {"MINE", "GROQ_API_KEY", "CTXCHAT_API_KEY"} <= key_variables(settings)


async def test_a_missing_or_broken_key(monkeypatch):
    with pytest.raises(UsageError, match="Set MISTRAL_API_KEY"):
        await find_endpoint(Settings(), "mistral")
    monkeypatch.setenv("MISTRAL_API_KEY", "secret\nsecret")
    pasted = Settings(base_url=SERVER, api_key_env="sk-secret")
    for settings, provider in ((Settings(), "mistral"), (pasted, "compatible")):
        with pytest.raises(UsageError) as caught:
            await find_endpoint(settings, provider)
        assert "secret" not in str(caught.value)


async def test_a_wrong_key_names_its_variable(dial, monkeypatch):
    monkeypatch.setenv("CTXCHAT_API_KEY", "wrong-key")
    with Mock(key="right") as mock, pytest.raises(ProviderError, match=r"401.*CTXCHAT_API_KEY"):
        await reply(await dial(Settings(model="mock", base_url=mock.url)))


async def test_a_gateway_that_guards_unknown_routes(dial):
    with Mock(5000) as mock:
        mock.routes = dict.fromkeys(["/models", "/props"], Answer("No.", status=401))
        assert (await dial(Settings(base_url=mock.root))).model.limits.window == 5000


async def test_the_users_own_provider(dial, monkeypatch):
    monkeypatch.setenv("WORK_KEY", "work-key")
    with Mock(dialect="anthropic", key="work-key") as mock:
        work = ProviderSettings(mock.url, "anthropic", "WORK_KEY", {"X-Team": "blue"})
        await reply(await dial(Settings(model="work/mock", providers={"work": work})))
    assert mock.requests[0].headers["x-team"] == "blue"


async def test_azure(dial, monkeypatch):
    monkeypatch.setenv("AZURE_OPENAI_API_KEY", "azure-key")
    with Mock(dialect="responses") as mock:
        monkeypatch.setenv("AZURE_OPENAI_ENDPOINT", mock.root)
        mock.routes["/openai/v1/responses"] = {"output": []}
        await reply(await dial(Settings(model="azure/deployment")))
    assert [headers["api-key"] for _, headers in mock.visits] == ["azure-key"]


async def test_a_redirect_is_not_followed(dial, vendor):
    with Mock() as other:
        moved = Answer(status=307, headers={"Location": other.url + "/chat/completions"})
        with Mock(script=lambda _: moved) as mock, pytest.raises(ProviderError, match=other.url):
            await reply(await dial(vendor("deepseek", mock)))
    assert not other.visits


class Tunnel(socketserver.StreamRequestHandler):
    """A SOCKS5 or CONNECT proxy that notes the host asked for, and leads only to the mock."""

    rbufsize = 0

    def handle(self):
        self.server.hosts.append(self.socks() if self.rfile.read(1) == b"\x05" else self.connect())
        far = socket.create_connection(("127.0.0.1", self.server.target))
        with far, contextlib.suppress(OSError):
            ends = {self.request: far, far: self.request}
            while data := (ready := select.select(list(ends), [], [])[0][0]).recv(65_536):
                ends[ready].sendall(data)

    def socks(self):
        self.rfile.read(self.rfile.read(1)[0])
        self.wfile.write(b"\x05\x00")
        host = self.rfile.read(self.rfile.read(5)[4] + 2)[:-2]
        self.wfile.write(b"\x05\x00\x00\x01" + bytes(6))
        return host.decode()

    def connect(self):
        host = self.rfile.readline().split()[1].partition(b":")[0]
        while self.rfile.readline().strip():
            pass
        self.wfile.write(b"HTTP/1.1 200 OK\r\n\r\n")
        return host.decode()


@pytest.fixture
def proxy():
    with socketserver.ThreadingTCPServer(("127.0.0.1", 0), Tunnel) as server:
        server.hosts, server.daemon_threads = [], True
        server.place = f"127.0.0.1:{server.server_address[1]}"
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        yield server
        server.shutdown()


@pytest.fixture
def secure(tmp_path):
    authority, context = trustme.CA(), ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    authority.issue_cert("127.0.0.1", "provider.test").configure_cert(context)
    authority.cert_pem.write_to_path(tmp_path / "ca.pem")
    with Mock(tls=context) as mock:
        mock.authority = str(tmp_path / "ca.pem")
        yield mock


@pytest.mark.parametrize(
    ("variable", "scheme"),
    [("ALL_PROXY", "socks://"), ("HTTPS_PROXY", "http://"), ("https_proxy", "")],
)
async def test_a_proxy_is_used_except_for_loopback(
    dial, monkeypatch, proxy, secure, variable, scheme
):
    proxy.target = secure.port
    monkeypatch.setenv(variable, scheme + proxy.place)
    monkeypatch.setenv("SSL_CERT_FILE", secure.authority)
    await reply(await dial(secure))
    assert not proxy.hosts
    await reply(await dial(Settings(base_url="https://provider.test/v1")))
    assert set(proxy.hosts) == {"provider.test"} and len(secure.requests) == 2


@pytest.mark.parametrize("scheme", ["socks5", "http"])
async def test_a_proxy_that_is_none_is_named(dial, monkeypatch, secure, scheme):
    monkeypatch.setenv("ALL_PROXY", f"{scheme}://me:hunter22@127.0.0.1:{secure.port}")
    monkeypatch.setattr(client, "_LOOKUP_SECONDS", 0.3)
    monkeypatch.setattr(client, "_CONNECT_SECONDS", 0.3)
    with pytest.raises(ProviderError, match=f"proxy {scheme}://127.0.0.1:{secure.port}"):
        await dial(Settings(base_url="https://provider.test/v1"))


async def test_a_kind_of_proxy_that_cannot_be_used(dial, monkeypatch, proxy):
    monkeypatch.setenv("ALL_PROXY", f"socks4://{proxy.place}")
    with pytest.raises(UsageError, match="ALL_PROXY"):
        await dial(Settings(base_url="https://provider.test/v1"))


async def test_an_unknown_authority_is_named(dial, monkeypatch, secure, tmp_path):
    with pytest.raises(ProviderError, match=f"certificate of {secure.root}.*issuer.*SSL_CERT_FILE"):
        await dial(secure)
    monkeypatch.setenv("SSL_CERT_FILE", str(tmp_path / "missing.pem"))
    with pytest.raises(UsageError, match=r"missing\.pem"):
        await dial(secure)


async def test_https_to_a_plain_server(dial):
    with Mock() as mock, pytest.raises(ProviderError, match="plain http"):
        await dial(Settings(base_url=mock.url.replace("http", "https")))


def test_the_modules_that_start_up_needs_are_light():
    code = (
        "import sys, ctxchat.core.providers.connect, ctxchat.core.config.presets;"
        "print(sorted({'httpx', 'keyring', 'truststore'} & set(sys.modules)))"
    )
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == "[]"
