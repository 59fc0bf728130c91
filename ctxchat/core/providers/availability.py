"""Which providers can be used right now: those with a key, and servers that are running."""

import asyncio
import os
from importlib import import_module

from msgspec.structs import replace

from ctxchat.core.config.presets import PRESETS, known_providers
from ctxchat.core.config.settings import ProviderSettings, Settings
from ctxchat.core.errors import CtxchatError, ProviderError
from ctxchat.core.messages import Value
from ctxchat.core.providers.endpoints import keys
from ctxchat.core.providers.endpoints.endpoint import find_endpoint
from ctxchat.core.threads import in_thread

LOCAL_SERVERS = tuple(name for name, it in PRESETS.items() if it.base_url and not it.hosted)


class Asked(Value, frozen=True):
    """A provider's chat models with their windows, or why it gave none."""

    provider: str
    models: dict[str, int | None]
    problem: CtxchatError | None = None


def key_variable(settings: Settings, provider: str) -> str:
    """The variable that holds the provider's key; empty if none does."""
    variables = known_providers(settings)[provider].key_variables
    return next((name for name in variables if os.environ.get(name, "").strip()), "")


def keyed_by_environment(settings: Settings) -> list[str]:
    return [name for name, it in PRESETS.items() if it.hosted and key_variable(settings, name)]


async def keyed_by_keyring() -> list[str]:
    hosted = [name for name, preset in PRESETS.items() if preset.hosted]
    return await in_thread(lambda: list(filter(keys.from_keyring, hosted)))


def servers_to_ask(settings: Settings) -> list[str]:
    """Those whose address the user gave; failing that, each kind on its usual port."""
    return [name for name in LOCAL_SERVERS if _is_located(settings, name)] or list(LOCAL_SERVERS)


async def ask(settings: Settings, provider: str, seconds: float) -> Asked:
    opening = await in_thread(import_module, "ctxchat.core.providers.opening")
    try:
        endpoint = await find_endpoint(settings, provider)
        if provider in LOCAL_SERVERS and not _is_located(settings, provider):
            endpoint = replace(endpoint, key="")  # anything at all may be listening on that port
        listed = await asyncio.wait_for(opening.windows(endpoint), seconds)
    except CtxchatError as error:
        return Asked(provider, {}, error)
    except TimeoutError:
        silence = f"{provider} did not answer in {seconds:.0f} s. Check it and the network."
        return Asked(provider, {}, ProviderError(silence))
    return Asked(provider, listed)


def _is_located(settings: Settings, provider: str) -> bool:
    section = settings.providers.get(provider, ProviderSettings())
    own = settings.model.partition("/")[0].lower() == provider and settings.base_url
    return bool(own or section.base_url or os.environ.get(PRESETS[provider].url_variable))
