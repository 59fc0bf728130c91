"""The first run: finds a model without asking, or takes the user's choice and remembers it."""

import asyncio
from typing import Literal

from msgspec.structs import replace

from ctxchat.core.config import load
from ctxchat.core.config.presets import COMPATIBLE, EMBEDDED, PRESETS, WORKSPACE_HEADER
from ctxchat.core.config.settings import Settings
from ctxchat.core.errors import NoModelError, ProviderError, UsageError
from ctxchat.core.messages import Value
from ctxchat.core.providers import availability, embedded
from ctxchat.core.providers.embedded.selection import LOCAL_MODELS, RECOMMENDED
from ctxchat.core.providers.endpoints import keys
from ctxchat.core.providers.endpoints.address import parse_address
from ctxchat.core.threads import in_thread

__all__ = ["KEY_PROVIDERS", "LOCAL_MODELS", "Choice", "apply", "detect"]

KEY_PROVIDERS = tuple(name for name, it in PRESETS.items() if it.hosted and it.default_model)
_PROBE_SECONDS = 3
_CHECK_SECONDS = 15


class Choice(Value, frozen=True):
    """What the user picked at the first run: a local model, a key or a server."""

    kind: Literal["local", "key", "server"]
    provider: str = ""
    value: str = ""  # a repository, a key or an address

    def __repr__(self) -> str:
        return f"Choice({self.kind!r}, {self.provider!r})"


async def detect(settings: Settings) -> Settings:
    """A key in the environment, else a running server, else a key in the keyring."""
    if settings.model or settings.base_url:
        return settings
    model = (
        _default_model(availability.keyed_by_environment(settings))
        or await _served_model(settings)
        or _default_model(await availability.keyed_by_keyring())
    )
    if not model:
        raise NoModelError(
            "There is no model yet. Run ctxchat alone to choose one, set a key such as "
            "ANTHROPIC_API_KEY or OPENAI_API_KEY, give a server with --base-url URL, or download "
            f"one ({RECOMMENDED.size}) with --model {EMBEDDED}/{RECOMMENDED.name}"
        )
    # A variable named without an address was meant for some server, not for what was found.
    return replace(settings, model=model, api_key_env="")


async def apply(settings: Settings, choice: Choice) -> Settings:
    """Tries the choice first, so that one that cannot work is not remembered."""
    value, model, address = choice.value.strip(), "", ""
    match choice.kind:
        case "local":
            name = value.removeprefix(f"{EMBEDDED}/") or RECOMMENDED.name
            await embedded.check(name, settings)
            model = f"{EMBEDDED}/{name}"
        case "key":
            await _keep_key(settings, choice.provider, value.strip("\"'"))
            model = _default_model([choice.provider])
        case "server":
            await _try_server(load.switched(settings, "", value))
            address = value
    await in_thread(load.remember_model, model, address)
    return load.switched(settings, model, address)


def _default_model(providers: list[str]) -> str:
    usable = (name for name in providers if name in KEY_PROVIDERS)
    return next((f"{name}/{PRESETS[name].default_model}" for name in usable), "")


async def _served_model(settings: Settings) -> str:
    servers = availability.servers_to_ask(settings)
    answers = await asyncio.gather(
        *(availability.ask(settings, it, _PROBE_SECONDS) for it in servers)
    )
    return next((f"{asked.provider}/{name}" for asked in answers for name in asked.models), "")


async def _try_server(settings: Settings) -> None:
    url = parse_address(settings.base_url).url
    asked = await availability.ask(settings, COMPATIBLE, _CHECK_SECONDS)
    if not asked.models:
        raise asked.problem or UsageError(
            f"{url} lists no model. Check the address, or pass --base-url and --model."
        )


async def _keep_key(settings: Settings, provider: str, key: str) -> None:
    if provider not in KEY_PROVIDERS or not key:
        raise UsageError(f"Choose one of {', '.join(KEY_PROVIDERS)}, and paste its key.")
    if variable := availability.key_variable(settings, provider):
        raise UsageError(f"{variable} is set, and would be used instead. Change or unset it.")
    previous = await in_thread(keys.from_keyring, provider)
    await in_thread(keys.to_keyring, provider, keys.checked(key, "The key"))
    problem = (await availability.ask(settings, provider, _CHECK_SECONDS)).problem
    if WORKSPACE_HEADER in str(problem):
        raise UsageError(f"The key is good, and is saved. {problem} Then start ctxchat again.")
    # Gemini refuses a key with 400. A 403 may only mean that the key cannot list models.
    if isinstance(problem, ProviderError) and problem.status in (400, 401):
        await in_thread(keys.to_keyring, provider, previous)
        raise UsageError(
            f"{PRESETS[provider].title} refused that key. Check it and paste it again."
        )
