"""Asks a server what it is, where its API lies and what it says about a model."""

import asyncio
import re
import time
from collections.abc import Callable
from contextlib import suppress
from typing import Any
from urllib.parse import quote

from msgspec.structs import replace

from ctxchat.core.errors import ProviderError, UsageError
from ctxchat.core.events import Noticed, Working
from ctxchat.core.messages import Value
from ctxchat.core.providers.dialects.base import Server
from ctxchat.core.providers.dialects.ollama import NEVER_CUT
from ctxchat.core.providers.endpoints.address import candidates, root_of
from ctxchat.core.providers.faults import Fault
from ctxchat.core.providers.http.client import Client
from ctxchat.core.providers.http.explain import TransientError, explain_fault
from ctxchat.core.providers.models.facts import Facts
from ctxchat.core.providers.models.listing import chats, dig, entries, facts_of, flag, has, size
from ctxchat.core.providers.wire import MalformedError

Report = Callable[[Working | Noticed], None]

_LOADING_SECONDS = 300
_POLL_SECONDS = 0.25
_OLLAMA_LOADING_SECONDS = 600
_OLLAMA_WINDOW = 4096  # its own default


class Found(Value, frozen=True):
    """What a server turned out to be."""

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
    if client.endpoint.dialect.server == "ollama":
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
    usable = [name for name in rows if chats(name, rows[name])] or [
        name
        for name in rows
        if "embed" not in name.lower()  # Its name may mislead.
    ]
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
    url = endpoint.address.url + endpoint.dialect.listing_path(name)
    if endpoint.provider == "gemini":  # only its native API states limits
        url = f"{endpoint.address.url.removesuffix('/openai')}/models?pageSize=1000"
        headers = {"x-goog-api-key": endpoint.key}
    try:
        listing: Any = await client.fetch(url, object, headers=headers)
    except Fault as fault:
        raise explain_fault(fault, endpoint, url) from None
    except MalformedError:
        raise TransientError(f"{url} sent no list of models.", "Check the network.") from None
    return [listing | {"id": name}] if dig(listing, "type") == "model" else listing


async def ollama_facts(
    client: Client, root: str, name: str, report: Report, *, window_chosen: bool
) -> Facts:
    """Ollama seldom serves a model with the window that it was trained for."""
    shown = await _show(client, root, name)
    info, can = dig(shown, "model_info"), dig(shown, "capabilities")
    lengths = info.items() if isinstance(info, dict) else ()
    trained = next((size(n) for key, n in lengths if key.endswith(".context_length")), None)
    parameter = re.search(r"^num_ctx\s+(\d+)", str(dig(shown, "parameters")), re.MULTILINE)
    window = size(parameter[1]) if parameter else None
    if dig(shown, "remote_host"):  # a cloud model, which is never loaded here
        window = window or trained
    if not (window or window_chosen):
        window = await _served(client, root, name) or await _load(client, root, name, report)
    window = window or _OLLAMA_WINDOW
    return Facts(
        window=min(window, trained or window),
        largest_window=trained,
        tools=has(can, "tools"),
        sees=has(can, "vision"),
        reasons=has(can, "thinking"),
        reasoning="off" if has(can, "thinking") is False else "effort",
    )


async def _show(client: Client, root: str, name: str) -> Any:
    url = f"{root}/api/show"
    try:
        return await client.fetch(url, object, {"model": name})
    except MalformedError:
        return None
    except Fault as fault:
        if fault.status == 404 and "model" in fault.message:
            raise ProviderError(
                f"Ollama at {root} has no model {name!r}. Fetch it with `ollama pull {name}`, "
                "or choose another with /model.",
                status=404,
            ) from None
        if fault.status == 404:
            return None
        raise explain_fault(fault, client.endpoint, url) from None


async def _served(client: Client, root: str, name: str) -> int | None:
    with suppress(Fault, MalformedError):
        loaded = entries(await client.fetch(f"{root}/api/ps", object))
        return size(dig(loaded.get(name) or loaded.get(f"{name}:latest"), "context_length"))
    return None


async def _load(client: Client, root: str, name: str, report: Report) -> int | None:
    """Ollama picks a window to suit the machine, and tells it only once the model is loaded."""
    report(Working(f"Loading {name}"))
    try:
        body = {"model": name, "stream": False, **NEVER_CUT}
        await client.fetch(f"{root}/api/generate", object, body, seconds=_OLLAMA_LOADING_SECONDS)
    except (Fault, MalformedError):
        return None  # the first request will name the cause
    finally:
        report(Working(""))
    return await _served(client, root, name)
