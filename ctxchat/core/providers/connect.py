"""The way in: from a model's name to a provider that is ready. It is quick to import."""

from collections.abc import Callable
from importlib import import_module
from typing import TYPE_CHECKING

from ctxchat.core.config.presets import EMBEDDED, PRESETS
from ctxchat.core.config.settings import Settings
from ctxchat.core.events import Noticed, Working
from ctxchat.core.threads import in_thread

if TYPE_CHECKING:
    from ctxchat.core.providers.provider import Provider


async def connect(
    settings: Settings, model: str, report: Callable[[Working | Noticed], None]
) -> "Provider":
    """`model` is as `--model` takes it. Raises UsageError or ProviderError."""
    await in_thread(import_module, "ctxchat.core.providers.opening")
    from ctxchat.core.providers.endpoints.endpoint import find_endpoint, split_model
    from ctxchat.core.providers.opening import open_provider

    provider, name = split_model(settings, model)
    if provider == EMBEDDED:
        return await _connect_embedded(settings, name, report)
    return await open_provider(settings, await find_endpoint(settings, provider), name, report)


async def _connect_embedded(
    settings: Settings, name: str, report: Callable[[Working | Noticed], None]
) -> "Provider":
    from ctxchat.core.providers import embedded
    from ctxchat.core.providers.endpoints.address import parse_address
    from ctxchat.core.providers.endpoints.endpoint import Endpoint
    from ctxchat.core.providers.opening import open_provider

    server = await embedded.start(name, settings, report)
    try:
        endpoint = Endpoint(EMBEDDED, PRESETS[EMBEDDED], parse_address(server.base_url), server.key)
        return await open_provider(settings, endpoint, name, report, server.close)
    except BaseException:
        await in_thread(server.close)
        raise
