"""Assembles a chat from the flags, and hands it to the app or to headless mode."""

import argparse
import gc
import os
import sys
from collections.abc import Callable
from contextlib import closing
from pathlib import Path

from msgspec.structs import replace

from ctxchat import flags
from ctxchat.core import paths
from ctxchat.core.chat import Chat
from ctxchat.core.config import load
from ctxchat.core.config.settings import Settings
from ctxchat.core.errors import UsageError
from ctxchat.core.store.session import StoredSession
from ctxchat.core.store.store import Store


def run(args: argparse.Namespace, tell: Callable[[str], None]) -> int:
    # httpx imports click and rich for its own command unless that fails: half its import time.
    sys.modules.setdefault("httpx._main", None)  # type: ignore[arg-type]
    settings = _settings(args)
    front_end = _app() if args.prompt is None else _headless(args, tell)
    folder = paths.working_folder()
    with closing(Store(paths.data_folder())) as store:
        session = _session(store, folder, args, tell)
        chat = Chat(settings, folder, store, session, interactive=args.prompt is None)
        # What start-up made lives until exit, so no collection need ever look at it.
        gc.freeze()
        gc.enable()
        return front_end(chat)


def _settings(args: argparse.Namespace) -> Settings:
    settings = load.load_settings(flags.overrides(args))
    allowed = (*settings.tools.allow, *args.allow)
    return replace(settings, tools=replace(settings.tools, allow=allowed))


def _app() -> Callable[[Chat], int]:
    if not (os.isatty(0) and sys.stdout.isatty()):
        raise UsageError("The app needs a terminal. In a pipe or a script, use -p TEXT or -p -.")
    from ctxchat.ui import launch

    return launch.run


def _headless(args: argparse.Namespace, tell: Callable[[str], None]) -> Callable[[Chat], int]:
    from ctxchat import headless, piped

    given = piped.with_input(args.prompt, tell)
    return lambda chat: headless.run(chat, given, as_json=args.json)


def _session(
    store: Store, folder: Path, args: argparse.Namespace, tell: Callable[[str], None]
) -> StoredSession:
    if args.resume is not None:
        return store.open(args.resume)
    if args.latest:
        if latest := store.latest(folder):
            return store.open(latest)
        tell("This folder has no session yet, so this is a new one.")
    return store.create(folder)
