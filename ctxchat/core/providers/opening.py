"""Finds out all that a provider needs before its first request."""

import time
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager

from msgspec.structs import replace

from ctxchat.core.config.presets import EMBEDDED, PRESETS, split_model
from ctxchat.core.config.settings import ModelSettings, Settings
from ctxchat.core.errors import ProviderError, UsageError
from ctxchat.core.providers.endpoints.address import parse_address
from ctxchat.core.providers.endpoints.endpoint import Endpoint, find_endpoint
from ctxchat.core.providers.http.client import Client
from ctxchat.core.providers.models import discovery, limits_cache
from ctxchat.core.providers.models.discovery import Found, Report
from ctxchat.core.providers.models.facts import Chosen, Facts, look_up
from ctxchat.core.providers.models.listing import chats, entries, entry_for, facts_of
from ctxchat.core.providers.models.profile import Profile
from ctxchat.core.providers.provider import Provider
from ctxchat.core.threads import in_thread


async def open_model(settings: Settings, model: str, report: Report) -> Provider:
    provider, name = split_model(settings, model)
    if provider != EMBEDDED:
        return await _open(settings, await find_endpoint(settings, provider), name, report)
    from ctxchat.core.providers import embedded

    server = await embedded.start(name, settings, report)
    try:
        endpoint = Endpoint(EMBEDDED, PRESETS[EMBEDDED], parse_address(server.base_url), server.key)
        return await _open(settings, endpoint, name, report, server.close)
    except BaseException:
        await in_thread(server.close)
        raise


async def _open(
    settings: Settings,
    endpoint: Endpoint,
    name: str,
    report: Report,
    on_close: Callable[[], object] | None = None,
) -> Provider:
    async with _closed_on_failure(endpoint) as client:
        hosted = endpoint.hosted
        found = (
            Found(endpoint.address.url) if hosted else await discovery.survey(client, report, name)
        )
        named = name or discovery.first_model(found, client)
        own = _model_settings(settings, endpoint.provider, name, named)
        chosen = Chosen(own.context_window, own.max_output)
        stated = await _stated(client, found, named, report, chosen)
        learned = (await limits_cache.load(found.url, named)).learned
        profile = Profile(endpoint, found.url, named, found.server, stated, chosen, learned)
        _check_room(profile)
    return Provider(client, profile, report, settings, effort=own.effort, on_close=on_close)


async def windows(endpoint: Endpoint) -> dict[str, int | None]:
    """The provider's chat models, each with its window if that is known without loading it."""
    async with _closed_on_failure(endpoint) as client:
        if endpoint.hosted:
            found = Found(endpoint.address.url, None, await discovery.hosted_listing(client))
        else:
            found = await discovery.survey(client, lambda _: None)
    await client.close()
    return {
        name: discovery.served_facts(found, entry).window
        or (None if found.server else look_up(name).window)
        for name, entry in entries(found.listing).items()
        if chats(name, entry)
    }


@asynccontextmanager
async def _closed_on_failure(endpoint: Endpoint) -> AsyncIterator[Client]:
    client = await in_thread(Client, endpoint)
    try:
        yield client
    except BaseException:
        await client.close()
        raise


def _model_settings(settings: Settings, provider: str, asked: str, name: str) -> ModelSettings:
    """The model's section, under the top-level limits if it is the model that they belong to."""
    own = settings.for_model(f"{provider}/{name}")
    own = replace(own, effort=own.effort or settings.effort)
    try:
        main = split_model(settings, settings.model)
    except UsageError:
        return own
    if main not in ((provider, asked), (provider, name)):
        return own
    window, reserve = settings.context_window, settings.max_output
    return replace(
        own, context_window=window or own.context_window, max_output=reserve or own.max_output
    )


async def _stated(client: Client, found: Found, name: str, report: Report, chosen: Chosen) -> Facts:
    if found.server == "ollama":
        return await discovery.ollama_facts(
            client, found.url, name, report, window_chosen=bool(chosen.window)
        )
    if not client.endpoint.hosted:
        return discovery.served_facts(found, entry_for(found.listing, name))
    return await _hosted_facts(client, name) if client.endpoint.preset.lists_limits else Facts()


async def _hosted_facts(client: Client, name: str) -> Facts:
    record = await limits_cache.load(client.endpoint.address.url, name)
    if record.found and record.fresh:
        return record.found
    try:
        facts = facts_of(entry_for(await discovery.hosted_listing(client, name), name))
    except ProviderError as error:
        if error.status in (401, 404):
            raise
        return record.found or Facts()  # the first request will show whether it is down
    limits_cache.update(record.address, name, found=facts, found_at=time.time())
    return facts


def _check_room(profile: Profile) -> None:
    limits = profile.limits
    if limits.room <= 0:
        assumed = " (assumed)" if limits.source == "assumed" else ""
        raise UsageError(
            f"An output cap of {limits.reserve:,} tokens leaves no room in a window of "
            f"{limits.window:,}{assumed}. Lower --max-output, or set --context-window."
        )
