"""Asks a server what it is, where its API lies and what it says about a model."""

import asyncio
import time
from collections.abc import Callable
from contextlib import suppress
from typing import Any
from urllib.parse import quote

from msgspec.structs import replace

from ctxchat.core.errors import ProviderError, UsageError
from ctxchat.core.events import Noticed, Working
from ctxchat.core.messages import Value
from ctxchat.core.providers.endpoints.address import candidates, root_of
from ctxchat.core.providers.errors.explain import TransientError, explain_fault
from ctxchat.core.providers.errors.faults import Fault
from ctxchat.core.providers.http.client import Client
from ctxchat.core.providers.models.facts import Facts, Server
from ctxchat.core.providers.models.listing import dig, entries, facts_of, flag, size
from ctxchat.core.providers.wire import MalformedError

Report = Callable[[Working | Noticed], None]

_LOADING_SECONDS = 300
_POLL_SECONDS = 0.25


class Found(Value, frozen=True):
    url: str  # the base of the API
    server: Server | None = None
    listing: Any = None  # None if the server gave none
    props: Any = None  # llama.cpp's


async def survey(client: Client, report: Report, name: str = "") -> Found:
    """Waits while llama.cpp is loading its model."""
    deadline, waiting = time.monotonic() + _LOADING_SECONDS, False
    try:
        while True:
            try:
                return await _survey(client, name)
            except Fault as fault:
                if fault.status != 503 or time.monotonic() > deadline:
                    raise explain_fault(
                        fault, client.endpoint, client.endpoint.address.url
                    ) from None
            report(Working("Waiting for the server to load its model"))
            waiting = True
            await asyncio.sleep(_POLL_SECONDS)
    finally:
        if waiting:
            report(Working(""))


async def _survey(client: Client, name: str) -> Found:
    url = client.endpoint.address.url
    root, bases = root_of(url), candidates(url)
    if client.endpoint.preset.quirks.dialect == "ollama":
        return Found(root, "ollama", *await _probe(client, f"{root}/api/tags"))
    model = f"?model={quote(name, errors='replace')}" if name else ""
    routes = (*(f"{base}/models" for base in bases), f"{root}/props{model}", f"{root}/api/version")
    *listings, props, version = await _probe(client, *routes)
    listed = [(base, each) for base, each in zip(bases, listings, strict=True) if entries(each)]
    base, listing = listed[0] if listed else (bases[0], None)
    if dig(props, "default_generation_settings"):
        return Found(base, "llama.cpp", listing, props)
    if dig(version, "version"):  # Open WebUI has this route too, but not the next
        tags = await _optional(client, f"{root}/api/tags")
        if isinstance(dig(tags, "models"), list):
            return Found(root, "ollama", tags)
    owner = dig(listing, "data.owned_by")
    if client.endpoint.provider == "lmstudio" or owner == "organization_owner":
        return Found(base, "lmstudio", await _optional(client, f"{root}/api/v1/models") or listing)
    return Found(base, "vllm" if owner == "vllm" else None, listing)


async def _probe(client: Client, *urls: str) -> list[Any]:
    """Asks side by side, the list of models first. A route that fails is taken to be missing."""
    fetches = (client.fetch(url, object) for url in urls)
    results = await asyncio.gather(*fetches, return_exceptions=True)
    errors = [result for result in results if isinstance(result, BaseException)]
    for error in errors:
        if not isinstance(error, (ProviderError, Fault, MalformedError)) or _is_loading(error):
            raise error
    unreachable = all(isinstance(result, ProviderError) for result in results)
    locked = isinstance(results[0], Fault) and results[0].status == 401 and errors == results
    if unreachable or locked:
        raise errors[0]
    return [None if isinstance(result, BaseException) else result for result in results]


def _is_loading(error: Exception) -> bool:
    return isinstance(error, Fault) and error.status == 503 and "Loading model" in error.message


async def _optional(client: Client, url: str) -> Any:
    with suppress(Fault, MalformedError):
        return await client.fetch(url, object)
    return None


def first_model(found: Found, client: Client) -> str:
    rows = entries(found.listing)
    usable = [name for name in rows if "embed" not in name.lower()]
    loaded = [name for name in usable if dig(rows[name], "loaded_instances")]
    if not usable:
        raise UsageError(f"{client.endpoint.address.url} lists no model. Name one with --model.")
    return (loaded or usable)[0]


def served_facts(found: Found, entry: Any) -> Facts:
    facts = facts_of(entry)
    if found.server == "lmstudio" and not dig(entry, "loaded_instances"):
        return replace(facts, window=None)  # its maximum is not what it will be loaded with
    if found.server == "vllm":
        return replace(facts, reasoning="template")
    if found.server != "llama.cpp":
        return facts
    return Facts(
        window=size(dig(found.props, "default_generation_settings.n_ctx")) or facts.window,
        tools=flag(dig(found.props, "chat_template_caps.supports_tools")),
        sees=flag(dig(found.props, "modalities.vision")),
        reasons="enable_thinking" in str(dig(found.props, "chat_template")),
        reasoning="template",
    )


async def hosted_listing(client: Client, name: str = "") -> Any:
    """The vendor's list of models, or the part of it that is about the named one."""
    endpoint, headers = client.endpoint, {}
    url = f"{endpoint.address.url}/models"
    if endpoint.provider == "gemini":  # only its native API states limits
        url = f"{endpoint.address.url.removesuffix('/openai')}/models?pageSize=1000"
        headers = {"x-goog-api-key": endpoint.key}
    elif endpoint.preset.quirks.dialect == "anthropic":
        url += f"/{quote(name, safe='', errors='replace')}" if name else "?limit=1000"
    try:
        listing: Any = await client.fetch(url, object, headers=headers)
    except Fault as fault:
        raise explain_fault(fault, endpoint, url) from None
    except MalformedError:
        raise TransientError(f"{url} sent no list of models.", "Check the network.") from None
    return [listing | {"id": name}] if dig(listing, "type") == "model" else listing
