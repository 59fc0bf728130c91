"""Works out a provider's address, key and headers from the settings and the environment."""

import os
from base64 import b64encode
from urllib.parse import urlsplit

from msgspec import field

from ctxchat.core.config.presets import PRESETS, Preset, known_providers, main_provider
from ctxchat.core.config.settings import ProviderSettings, Settings
from ctxchat.core.errors import UsageError
from ctxchat.core.files.redaction import hide_from_now_on
from ctxchat.core.messages import Value
from ctxchat.core.providers.dialects import DIALECTS
from ctxchat.core.providers.dialects.base import Dialect
from ctxchat.core.providers.endpoints import keys
from ctxchat.core.providers.endpoints.address import (
    Address,
    is_loopback,
    parse_address,
    with_suffix,
)
from ctxchat.core.threads import in_thread


class Endpoint(Value, frozen=True):
    """A provider's address, with the credentials that may be sent there."""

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
    def dialect(self) -> Dialect:
        return DIALECTS[self.preset.quirks.dialect]

    @property
    def loopback(self) -> bool:
        return is_loopback(urlsplit(self.address.url).hostname or "")

    def all_headers(self) -> dict[str, str]:
        headers = dict(self.dialect.headers)
        if self.address.login:
            headers["authorization"] = f"Basic {b64encode(self.address.login.encode()).decode()}"
        if self.key:
            name = self.dialect.key_header or self.preset.key_header.lower()
            headers[name] = f"Bearer {self.key}" if name == "authorization" else self.key
        return headers | {name.lower(): value for name, value in self.headers.items()}

    def scrub(self, text: str) -> str:
        tokens = [value.rpartition(" ")[2] for value in self.all_headers().values()]
        arguments = [pair.partition("=")[2] for pair in self.address.query.split("&")]
        password = self.address.login.partition(":")[2]
        return keys.scrub(text, (self.key, password, *tokens, *arguments))


async def find_endpoint(settings: Settings, provider: str) -> Endpoint:
    preset = known_providers(settings)[provider]
    section = settings.providers.get(provider, ProviderSettings())
    own = provider == main_provider(settings)
    given = (settings.base_url if own else "") or section.base_url
    address = _address(provider, preset, given or os.environ.get(preset.url_variable, "").strip())
    hosted = preset.hosted and preset.base_url in ("", address.url)
    named = (settings.api_key_env if own else "") or section.api_key_env
    variables = (named,) if named else preset.key_variables
    key = keys.from_environment(variables)
    if not key and (preset.hosted or (named and provider not in PRESETS)):
        key = await in_thread(keys.from_keyring, provider)
        hide_from_now_on(next(iter(variables), provider), key)
    if not key and (named or (hosted and not section.headers)):
        raise _no_key(provider, variables)
    for name, value in section.headers.items():
        keys.checked(name + value, f"A header of providers.{provider}")
    headers = {name.strip(): value.strip() for name, value in section.headers.items()}
    for name, variable in preset.header_variables.items():
        if value := keys.from_environment([variable]):
            headers = {name: value} | headers
    return Endpoint(provider, preset, address, key, headers, hosted, variables)


def _address(provider: str, preset: Preset, given: str) -> Address:
    if not (given or preset.base_url):
        variable = f"{preset.url_variable}, " if preset.url_variable else ""
        raise UsageError(
            f"The provider {provider!r} has no address. "
            f"Set {variable}--base-url or providers.{provider}.base_url."
        )
    dialect = DIALECTS[preset.quirks.dialect]
    address = parse_address(given or preset.base_url, dialect.default_port)
    suffix = dialect.suffix or preset.suffix
    bare_host = preset.base_url.removesuffix(urlsplit(preset.base_url).path)
    url = preset.base_url if address.url == bare_host else with_suffix(address.url, suffix)
    return Address(url, address.query, address.login)


def _no_key(provider: str, variables: tuple[str, ...]) -> UsageError:
    names = " or ".join(variables)
    if not all(name.isidentifier() and name.isupper() for name in variables):
        names = "the variable that api_key_env names (that setting is a name, never the key itself)"
    return UsageError(f"There is no key for {provider}. Set {names}, or choose another model.")
