"""Keeps what was set for one model or address from reaching another.

The top-level address and key variable belong to the top-level model's provider, and the limits
to that model. When another is chosen, they move to their owner's own table.
"""

from collections.abc import Mapping
from typing import Any

from ctxchat.core.config.presets import COMPATIBLE, split_model
from ctxchat.core.config.settings import ProviderSettings, Settings
from ctxchat.core.config.validation import Editable, Key, get, put
from ctxchat.core.errors import UsageError


def switch(table: Editable, model: str, address: str) -> None:
    """Chooses another model or server in the table."""
    chosen = {"model": model} | ({"base_url": address} if address else {})
    make_way(table, chosen)
    for name, value in chosen.items():
        put(table, (name,), value or None)


def make_way(table: Editable, chosen: Mapping[str, Any]) -> None:
    """Moves the previous model's settings aside, before `chosen` overrides the table."""
    if not (table and chosen.keys() & {"model", "base_url"}):
        return
    model, address = get(table, "model") or "", get(table, "base_url") or ""
    names = [*(get(table, "providers") or ()), *chosen.get("providers", ())]
    before = _resolve(model, address, names)
    elsewhere = not _same(chosen.get("base_url", address), address)
    if elsewhere and (address or before[0] != COMPATIBLE):
        # A bare address is some other server, which must not be sent this provider's key.
        put(table, ("model",), None)
    wanted = chosen.get("model", get(table, "model") or "")
    shared = address if before[0] == COMPATIBLE else ""
    after = _resolve(wanted, chosen.get("base_url", shared), names)
    if model or address:
        _rehome(table, before, after, bare="model" in chosen and "/" not in wanted)
    if after[0] == COMPATIBLE and "base_url" in chosen:
        _withhold_keys(table, chosen["base_url"])


def _rehome(table: Editable, before: tuple[str, str], after: tuple[str, str], bare: bool) -> None:
    owner, name = before
    # Beside a top-level address, a bare name would mean a compatible server.
    if after[0] != owner or (bare and owner != COMPATIBLE):
        if get(table, "base_url") and owner == COMPATIBLE:
            _withhold_keys(table, get(table, "base_url"))
        _move(table, ("base_url", "api_key_env"), ("providers", owner))
    if name and after != before:
        _move(table, ("context_window", "max_output"), ("models", f"{owner}/{name}"))


def _withhold_keys(table: Editable, address: str) -> None:
    """Drops the credentials that stand beside any other compatible server's address."""
    for place in (table, get(get(table, "providers") or {}, COMPATIBLE) or {}):
        if not _same(get(place, "base_url") or address, address):
            put(place, ("api_key_env",), None)
            put(place, ("headers",), None)


def _resolve(model: str, address: str, providers: list[str]) -> tuple[str, str]:
    known = dict.fromkeys(providers, ProviderSettings())
    try:
        return split_model(Settings(model=model, base_url=address, providers=known), model)
    except UsageError:
        return COMPATIBLE, model


def _same(address: str, other: str) -> bool:
    return address.rstrip("/").removesuffix("/v1") == other.rstrip("/").removesuffix("/v1")


def _move(table: Editable, names: tuple[str, ...], to: Key) -> None:
    for name in names:
        if value := get(table, name):
            put(table, (name,), None)
            put(table, (*to, name), value)
