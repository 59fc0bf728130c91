"""The way in: from a model's name to a provider that is ready. It is quick to import."""

from collections.abc import Callable
from importlib import import_module
from typing import TYPE_CHECKING

from ctxchat.core.config.settings import Settings
from ctxchat.core.events import Noticed, Working
from ctxchat.core.threads import in_thread

if TYPE_CHECKING:
    from ctxchat.core.providers.provider import Provider


async def connect(
    settings: Settings, model: str, report: Callable[[Working | Noticed], None]
) -> "Provider":
    """`model` is as `--model` takes it. Raises UsageError or ProviderError."""
    await in_thread(import_module, "ctxchat.core.providers.opening")  # httpx is slow to import
    from ctxchat.core.providers.opening import open_model

    return await open_model(settings, model, report)
