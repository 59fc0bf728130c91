"""Assembles a chat from the flags, and hands it to the app or to headless mode."""

import argparse
import gc
import os
import sys
from collections.abc import Callable
from contextlib import closing
from pathlib import Path
from typing import Any

from msgspec.structs import replace

from ctxchat import flags
from ctxchat.core import paths
from ctxchat.core.chat import Chat
from ctxchat.core.commands.parse import kind_of
from ctxchat.core.config import load
from ctxchat.core.config.settings import RunOptions, Settings
from ctxchat.core.errors import UsageError
from ctxchat.core.store.session import StoredSession
from ctxchat.core.store.store import Store
from ctxchat.core.text import well_formed
from ctxchat.core.user_input import UserInput

FrontEnd = Callable[[Chat], int]


def run(args: argparse.Namespace, tell: Callable[[str], None]) -> int:
    # httpx imports click and rich for its own command unless that fails: half its import time.
    sys.modules.setdefault("httpx._main", None)  # type: ignore[arg-type]
    system = well_formed(args.system)
    settings, in_the_app = _settings(args, system), _wants_the_app(args)
    options = RunOptions(system, _schema(args))
    front_end = _app(args) if in_the_app else _headless(args, options, tell)
    folder = paths.working_folder()
    data = None if args.no_session else paths.data_folder()
    with closing(Store(data, scripted=not in_the_app)) as store:
        session = _session(store, folder, args, tell)
        chat = Chat(settings, folder, store, session, interactive=in_the_app, options=options)
        # What start-up made lives until exit, so no collection need ever look at it.
        gc.freeze()
        gc.enable()
        return front_end(chat)


def _settings(args: argparse.Namespace, system: str) -> Settings:
    settings = load.load_settings(flags.overrides(args))
    tools = replace(settings.tools, allow=(*settings.tools.allow, *args.allow))
    return replace(settings, system=system or settings.system, tools=tools)


def _schema(args: argparse.Namespace) -> dict[str, Any] | None:
    if args.schema is None:
        return None
    from ctxchat.core import reply_schema

    return reply_schema.read(Path(args.schema))


def _wants_the_app(args: argparse.Namespace) -> bool:
    for_a_script = args.prompt is not None or args.json or args.schema is not None
    return not for_a_script and args.text != "-" and os.isatty(0) and sys.stdout.isatty()


def _app(args: argparse.Namespace) -> FrontEnd:
    from ctxchat.ui import launch

    first = UserInput.of(args.text) if args.text.strip() else None
    return lambda chat: launch.run(chat, first, pick=args.resume == flags.PICK)


def _headless(
    args: argparse.Namespace, options: RunOptions, tell: Callable[[str], None]
) -> FrontEnd:
    from ctxchat import headless, piped

    if args.resume == flags.PICK:
        raise UsageError("Without the app, --resume needs an id. ctxchat sessions lists them.")
    if args.resume and not args.text and len(args.resume.split()) > 1:
        raise UsageError("--resume takes a session's id, before any text. -c takes the latest.")
    given = piped.with_input(args.text, tell)
    if options.schema is not None and kind_of(given) == "message":
        from ctxchat.core import reply_schema

        asked = UserInput.of(reply_schema.in_words(options.schema), "quoted")
        given = UserInput.joined([given, asked])
    return lambda chat: headless.run(chat, given, as_json=args.json)


def _session(
    store: Store, folder: Path, args: argparse.Namespace, tell: Callable[[str], None]
) -> StoredSession:
    if args.resume:
        return store.open(args.resume)
    if args.latest:
        if latest := store.latest(folder):
            return store.open(latest)
        tell("This folder has no session yet, so this is a new one.")
    return store.create(folder)
