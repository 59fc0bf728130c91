"""The models that `/model` offers, with their windows and prices."""

import asyncio

from ctxchat.core.config.presets import COMPATIBLE, EMBEDDED, PRESETS
from ctxchat.core.config.settings import Settings
from ctxchat.core.messages import Value
from ctxchat.core.providers import availability
from ctxchat.core.providers.embedded import library
from ctxchat.core.providers.embedded.process import installed
from ctxchat.core.providers.embedded.selection import LOCAL_MODELS
from ctxchat.core.providers.models import prices
from ctxchat.core.threads import in_thread

_LISTING_SECONDS = 5


class CatalogModel(Value, frozen=True):
    """One row of the list of models."""

    id: str  # as `--model` takes it
    window: int | None = None
    input_price: float | None = None  # US dollars a million tokens
    output_price: float | None = None
    note: str = ""


async def models(settings: Settings) -> list[CatalogModel]:
    """Asks every usable provider at once. One that does not answer leaves out only its own."""
    names = await providers(settings)
    answers = await asyncio.gather(
        *(availability.ask(settings, it, _LISTING_SECONDS) for it in names)
    )
    windows = {
        f"{asked.provider}/{name}": window
        for asked in answers
        for name, window in (asked.models or _default_model(asked.provider)).items()
    }
    return await in_thread(lambda: [*_priced(windows, settings), *_local()])


async def providers(settings: Settings) -> list[str]:
    """Those worth asking for their models, the one in use first."""
    head = settings.model.partition("/")[0].lower()
    current = head if head in PRESETS else COMPATIBLE if settings.base_url else ""
    names = (
        current,
        *settings.providers,
        *availability.keyed_by_environment(settings),
        *await availability.keyed_by_keyring(),
        *availability.servers_to_ask(settings),
    )
    return [name for name in dict.fromkeys(names) if name not in ("", EMBEDDED)]


def _default_model(provider: str) -> dict[str, int | None]:
    name = PRESETS[provider].default_model if provider in PRESETS else ""
    return {name: None} if name else {}


def _priced(windows: dict[str, int | None], settings: Settings) -> list[CatalogModel]:
    chosen = {id: own.context_window for id, own in settings.models.items()}
    listings = {id: prices.listing(id) for id in (*windows, *chosen)}
    return [
        CatalogModel(id, chosen.get(id) or windows.get(id) or it.window, it.input, it.output)
        for id, it in listings.items()
        if not id.startswith(f"{EMBEDDED}/")
    ]


def _local() -> list[CatalogModel]:
    notes = {model.name: f"{model.size} download" for model in LOCAL_MODELS}
    notes |= dict.fromkeys(library.downloaded(), "downloaded")
    listed = [CatalogModel(f"{EMBEDDED}/{name}", note=note) for name, note in notes.items()]
    return listed if installed() else []
