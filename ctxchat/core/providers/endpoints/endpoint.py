"""Works out which provider a model's name means, where it is, and what opens it."""

import os
from base64 import b64encode
from urllib.parse import urlsplit

from msgspec import field

from ctxchat.core.config.presets import COMPATIBLE, PRESETS, Preset, known_providers
from ctxchat.core.config.settings import ProviderSettings, Settings
from ctxchat.core.errors import NoModelError, UsageError
from ctxchat.core.messages import Value
from ctxchat.core.providers.endpoints import keys
from ctxchat.core.providers.endpoints.address import (
    Address,
    is_loopback,
    parse_address,
    with_suffix,
)
from ctxchat.core.threads import in_thread

_FAMILIES = {"claude-": "anthropic", "gpt-": "openai", "gemini-": "gemini"}
_OLLAMA_PORT = 11434


class Endpoint(Value, frozen=True):
    provider: str
    preset: Preset
    address: Address
    key: str = ""
    headers: dict[str, str] = field(default_factory=dict)
    hosted: bool = False  # the vendor's own service, not a server that the user pointed it at
    key_variables: tuple[str, ...] = ()

    def __repr__(self) -> str:
        return f"Endpoint({self.provider!r}, {self.address.url!r})"

    @property
    def title(self) -> str:
        return self.preset.title

    @property
    def loopback(self) -> bool:
        return is_loopback(urlsplit(self.address.url).hostname or "")

    def all_headers(self) -> dict[str, str]:
        headers = {}
        if self.preset.quirks.dialect == "anthropic":
            headers["anthropic-version"] = "2023-06-01"
        if self.address.login:
            headers["authorization"] = f"Basic {b64encode(self.address.login.encode()).decode()}"
        if self.key:
            name = self.preset.key_header.lower()
            headers[name] = f"Bearer {self.key}" if name == "authorization" else self.key
        return headers | {name.lower(): value for name, value in self.headers.items()}

    def scrub(self, text: str) -> str:
        tokens = [value.rpartition(" ")[2] for value in self.all_headers().values()]
        arguments = [pair.partition("=")[2] for pair in self.address.query.split("&")]
        password = self.address.login.partition(":")[2]
        return keys.scrub(text, (self.key, password, *tokens, *arguments))


def split_model(settings: Settings, model: str) -> tuple[str, str]:
    """The provider and the model's name there; the name is empty if the server is to say."""
    known, model = known_providers(settings), model.strip()
    name = model.partition("/")[2]
    if provider := _named_provider(settings, model):
        return provider, name or known[provider].default_model
    own = _own_provider(settings)
    if own == COMPATIBLE:
        return COMPATIBLE, model
    if not model:
        raise NoModelError("No model is chosen. Give one with --model PROVIDER/NAME.")
    if provider := _family(model) or (None if name else own):
        return provider, model
    raise UsageError(
        f"No provider is known for the model {model!r}. Write it as PROVIDER/NAME, with one of "
        f"{', '.join(sorted(known))}, or give the server's address with --base-url."
    )


def _own_provider(settings: Settings) -> str | None:
    """The provider that the top-level address and key variable belong to."""
    unnamed = COMPATIBLE if settings.base_url else _family(settings.model)
    return _named_provider(settings, settings.model) or unnamed


def _named_provider(settings: Settings, model: str) -> str | None:
    head = model.strip().partition("/")[0].lower()
    return next((name for name in known_providers(settings) if name.lower() == head), None)


def _family(model: str) -> str | None:
    return next((to for start, to in _FAMILIES.items() if model.startswith(start)), None)


async def find_endpoint(settings: Settings, provider: str) -> Endpoint:
    preset = known_providers(settings)[provider]
    section = settings.providers.get(provider, ProviderSettings())
    own = provider == _own_provider(settings)
    given = (settings.base_url if own else "") or section.base_url
    address = _address(provider, preset, given or os.environ.get(preset.url_variable, "").strip())
    hosted = preset.hosted and preset.base_url in ("", address.url)
    named = (settings.api_key_env if own else "") or section.api_key_env
    variables = (named,) if named else preset.key_variables
    key = keys.from_environment(variables)
    if not key and (preset.hosted or (named and provider not in PRESETS)):
        key = await in_thread(keys.from_keyring, provider)
    if not key and (named or (hosted and not section.headers)):
        raise _no_key(provider, variables)
    for name, value in section.headers.items():
        keys.checked(name + value, f"A header of providers.{provider}")
    headers = {name.strip(): value.strip() for name, value in section.headers.items()}
    return Endpoint(provider, preset, address, key, headers, hosted, variables)


def _address(provider: str, preset: Preset, given: str) -> Address:
    if not (given or preset.base_url):
        variable = f"{preset.url_variable}, " if preset.url_variable else ""
        raise UsageError(
            f"The provider {provider!r} has no address. "
            f"Set {variable}--base-url or providers.{provider}.base_url."
        )
    port = _OLLAMA_PORT if preset.quirks.dialect == "ollama" else None
    address = parse_address(given or preset.base_url, port)
    bare_host = preset.base_url.removesuffix(urlsplit(preset.base_url).path)
    url = preset.base_url if address.url == bare_host else with_suffix(address.url, preset.suffix)
    return Address(url, address.query, address.login)


def _no_key(provider: str, variables: tuple[str, ...]) -> UsageError:
    names = " or ".join(variables)
    if not all(name.isidentifier() and name.isupper() for name in variables):
        names = "the variable that api_key_env names (that setting is a name, never the key itself)"
    return UsageError(f"There is no key for {provider}. Set {names}, or choose another model.")
