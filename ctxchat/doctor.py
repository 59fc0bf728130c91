"""`ctxchat doctor`: what was found and what is wrong. It sends no prompt and downloads nothing."""

import asyncio
import os
import platform
import shutil
import sqlite3
import urllib.request
from collections.abc import AsyncIterator, Iterator, Mapping
from contextlib import closing
from typing import Literal, NamedTuple

from ctxchat import __version__
from ctxchat.core import paths
from ctxchat.core.config import load
from ctxchat.core.config.presets import EMBEDDED, split_model
from ctxchat.core.config.settings import Settings
from ctxchat.core.errors import CtxchatError, NoModelError
from ctxchat.core.providers import availability, catalog, embedded, setup
from ctxchat.core.providers.connect import connect
from ctxchat.core.providers.embedded import embedder, library
from ctxchat.core.providers.embedded.process import INSTALL_HINT, installed
from ctxchat.core.store.store import Store
from ctxchat.core.text import counted, visible

_SECONDS = 10
_WINDOW_SOURCES = {
    "learned": "learned from a refusal",
    "setting": "from your settings",
    "server": "from the server",
    "table": "from the built-in table",
    "assumed": "assumed: set context_window",
}


class Finding(NamedTuple):
    """One line of the report."""

    verdict: Literal["ok", "note", "PROBLEM"]
    topic: str
    text: str
    exit_status: int = 0


def run(overrides: Mapping[str, object]) -> int:
    async def tell() -> int:
        status = 0
        async for found in _findings(overrides):
            print(visible(f"{found.verdict:8}{found.topic:14} {found.text}"), flush=True)
            status = status or found.exit_status
        return status

    return asyncio.run(tell())


async def _findings(overrides: Mapping[str, object]) -> AsyncIterator[Finding]:
    system = f"Python {platform.python_version()}, SQLite {sqlite3.sqlite_version}"
    yield Finding("ok", "ctxchat", f"{__version__} on {platform.system()}, {system}")
    yield _sessions()
    try:
        settings = load.load_settings(overrides)
    except CtxchatError as error:
        yield _problem("settings", error)
        return
    absent = "" if paths.config_file().exists() else " (none yet, and none is needed)"
    yield Finding("ok", "settings", f"{paths.config_file()}{absent}")
    for found in (
        _keyring(),
        *_proxies(),
        _local_models(),
        _recall(settings),
        *_mcp_servers(settings),
    ):
        yield found
    for found in await _providers(settings):
        yield found
    yield await _model(settings, "model", "")
    if settings.compress.model:
        yield await _model(settings, "summaries", settings.compress.model)


def _problem(topic: str, error: CtxchatError) -> Finding:
    return Finding("PROBLEM", topic, str(error), error.exit_status)


def _sessions() -> Finding:
    folder = paths.data_folder()
    try:
        with closing(Store(folder)) as store:
            sessions = store.sessions(limit=1 << 30)
    except CtxchatError as error:
        return _problem("sessions", error)
    if damaged := [session.id for session in sessions if session.damaged]:
        advice = "`ctxchat export ID` shows what can still be read."
        return Finding("PROBLEM", "sessions", f"Damaged: {', '.join(damaged)}. {advice}", 1)
    return Finding("ok", "sessions", f"{len(sessions):,} in {folder}")


def _keyring() -> Finding:
    import keyring
    from keyring.backends import fail, null

    backend = keyring.get_keyring()
    if isinstance(backend, fail.Keyring | null.Keyring):
        return Finding("note", "keyring", "none here, so keys come from environment variables only")
    return Finding("ok", "keyring", backend.name)


def _proxies() -> Iterator[Finding]:
    for scheme, proxy in urllib.request.getproxies().items():
        if scheme in ("http", "https", "all"):
            place = proxy.rpartition("@")[2]  # without any password
            yield Finding("note", "proxy", f"{scheme} goes through {place}; loopback is direct")


def _local_models() -> Finding:
    if not installed():
        return Finding("note", "local models", f"not installed. {INSTALL_HINT}")
    names = ", ".join(library.downloaded()) or "none downloaded"
    return Finding("ok", "local models", f"{names}, in {library.models_folder()}")


def _recall(settings: Settings) -> Finding:
    name = settings.recall.model
    if not embedder.is_ready(name):
        cure = "`ctxchat download` fetches the model for recall by meaning."
        cure = cure if embedder.installed() else embedder.INSTALL_HINT
        cure = cure if name else "recall.model is empty."
        return Finding("note", "recall", f"by words alone. {cure}")
    try:
        embedder.load(embedder.folder_of(name))
    except CtxchatError as error:
        return _problem("recall", error)
    return Finding("ok", "recall", f"by words and by meaning, with {name}")


def _mcp_servers(settings: Settings) -> Iterator[Finding]:
    for name, server in settings.mcp.items():
        topic = f"mcp.{name}"
        program = os.path.expanduser(os.path.expandvars(server.command))  # noqa: PTH111
        if not server.enabled:
            yield Finding("note", topic, "switched off")
        elif bool(server.command) == bool(server.url):
            yield Finding("PROBLEM", topic, "Give it either command or url.", 2)
        elif server.command and not shutil.which(program, path=server.env.get("PATH")):
            yield Finding("PROBLEM", topic, f"There is no program {server.command}. Install it.", 2)
        else:
            yield Finding("note", topic, "configured; /tools shows whether it connects")


async def _providers(settings: Settings) -> list[Finding]:
    try:
        names = await catalog.providers(settings)
    except CtxchatError as error:
        return [_problem("keyring", error)]
    answers = await asyncio.gather(*(availability.ask(settings, name, _SECONDS) for name in names))
    return [_provider(settings, asked) for asked in answers]


def _provider(settings: Settings, asked: availability.Asked) -> Finding:
    """Only the model in use can be a problem; a provider that is down is otherwise a note."""
    variable = availability.key_variable(settings, asked.provider)
    key = f" (key in {variable})" if variable else ""
    if asked.problem:
        return Finding("note", asked.provider, f"{asked.problem}{key}")
    listed = f"lists {counted(len(asked.models), 'model')}{key}"
    return Finding("ok" if asked.models else "note", asked.provider, listed)


async def _model(settings: Settings, topic: str, model: str) -> Finding:
    try:
        settings = settings if model else await setup.detect(settings)
        return Finding("ok", topic, await _describe(settings, model or settings.model))
    except NoModelError as error:
        return Finding("note", topic, str(error))
    except CtxchatError as error:
        return _problem(topic, error)


async def _describe(settings: Settings, wanted: str) -> str:
    owner, name = split_model(settings, wanted)
    if owner == EMBEDDED:
        await embedded.check(name, settings)
        return f"{EMBEDDED}/{name} is on disk or can be downloaded"
    provider = await connect(settings, wanted, lambda _: None)
    await provider.close()
    model, limits = provider.model, provider.model.limits
    exact = model.counter == "local" or model.encoding
    return (
        f"{model.id} at {model.address}: window {limits.window:,} "
        f"({_WINDOW_SOURCES[limits.source]}), reserve {limits.reserve:,}, "
        f"tokens {'counted' if exact else 'estimated'}, {'' if model.tools else 'no '}tools"
    )
