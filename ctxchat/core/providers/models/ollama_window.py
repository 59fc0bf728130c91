"""Finds the window that Ollama serves a model with, which is seldom the one it was trained for."""

import re
from contextlib import suppress
from typing import Any

from ctxchat.core.errors import ProviderError
from ctxchat.core.events import Working
from ctxchat.core.providers.dialects.ollama import NEVER_CUT
from ctxchat.core.providers.errors.explain import explain_fault
from ctxchat.core.providers.errors.faults import Fault
from ctxchat.core.providers.http.client import Client
from ctxchat.core.providers.models.discovery import Report
from ctxchat.core.providers.models.facts import Facts
from ctxchat.core.providers.models.listing import dig, entries, has, size
from ctxchat.core.providers.wire import MalformedError

_OWN_DEFAULT = 4096
_LOADING_SECONDS = 600


async def ollama_facts(
    client: Client, root: str, name: str, report: Report, *, window_chosen: bool
) -> Facts:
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
    window = window or _OWN_DEFAULT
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
        await client.fetch(f"{root}/api/generate", object, body, seconds=_LOADING_SECONDS)
    except (Fault, MalformedError):
        return None  # the first request will name the cause
    finally:
        report(Working(""))
    return await _served(client, root, name)
