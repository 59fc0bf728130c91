import pytest
from msgspec.structs import replace

from ctxchat.core.config.presets import PRESETS
from ctxchat.core.config.settings import Settings
from ctxchat.core.providers import provider
from ctxchat.core.providers.connect import connect
from tests.providers.talk import settings_for


@pytest.fixture(autouse=True)
def quick_retries_and_no_own_certificates(monkeypatch):
    monkeypatch.delenv("SSL_CERT_FILE", raising=False)
    monkeypatch.delenv("SSL_CERT_DIR", raising=False)
    monkeypatch.setattr(provider, "FIRST_WAIT", 0.001)


@pytest.fixture
def reported():
    return []


@pytest.fixture
async def dial(reported):
    """Connects to a mock in its own dialect, or by the settings given."""
    opened = []

    async def dial(to, model=None, **changes):
        settings = to if isinstance(to, Settings) else settings_for(to, **changes)
        opened.append(await connect(settings, model or settings.model, reported.append))
        return opened[-1]

    yield dial
    for each in opened:
        await each.close()


@pytest.fixture
def vendor(monkeypatch):
    """Makes a mock stand where a hosted provider's own service is."""

    def vendor(name, mock, path="/v1", **changes):
        monkeypatch.setitem(PRESETS, name, replace(PRESETS[name], base_url=mock.root + path))
        monkeypatch.setenv(PRESETS[name].key_variables[0], mock.key or "sk-vendor-key")
        return Settings(model=f"{name}/{mock.model}", **changes)

    return vendor
