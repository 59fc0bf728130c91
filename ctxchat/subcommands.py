"""The commands that run no chat, such as `ctxchat sessions`."""

import argparse
import sys
from contextlib import closing, suppress
from pathlib import Path

from ctxchat import flags, streams
from ctxchat.core import paths
from ctxchat.core.errors import CtxchatError
from ctxchat.core.store.store import Store
from ctxchat.core.text import visible


def run(args: argparse.Namespace) -> int:
    if args.command == "doctor":
        from ctxchat import doctor

        return doctor.run(flags.overrides(args))
    if args.command == "completions":
        import shtab

        print(shtab.complete(flags.grammar()[0], args.shell))
        return 0
    if args.command == "download":
        return _download(args)
    command = {"sessions": _sessions, "import": _import, "export": _export}[args.command]
    with closing(Store(paths.data_folder())) as store:
        command(store, args)
    return 0


def _sessions(store: Store, args: argparse.Namespace) -> None:
    found = store.sessions(args.search, limit=sys.maxsize)
    for session in found:
        print(visible(session.line(with_preview=bool(args.search))))
    if not found:
        streams.tell("No session holds that." if args.search else "No sessions yet.")


def _import(store: Store, args: argparse.Namespace) -> None:
    from ctxchat.core.store.transfer.importing import import_file

    imported = list(import_file(store, Path(args.file), paths.working_folder(), streams.tell))
    for session_id in imported:
        print(session_id, flush=True)
    # Of a whole archive few chats are ever resumed, so each gets its vectors only when it is.
    if len(imported) == 1:
        _get_ready_for_recall(store, imported[0])


def _get_ready_for_recall(store: Store, session_id: str) -> None:
    from ctxchat.core.config.load import load_settings
    from ctxchat.core.context.recall.searcher import get_ready

    def begin() -> None:
        if sys.stderr.isatty():
            streams.tell("Preparing it for recall by meaning. Ctrl+C leaves that for later.")

    # The import is done, and a fault in the settings is reported when they are next needed.
    with suppress(CtxchatError, KeyboardInterrupt), closing(store.read(session_id)) as session:
        get_ready(store, session, load_settings({}).recall.model, begin)


def _download(args: argparse.Namespace) -> int:
    from ctxchat.core.config.load import load_settings
    from ctxchat.core.providers.embedded import embedder

    labels = [""]

    def progress(label: str, fraction: float | None) -> None:
        if fraction is not None and label not in labels:
            labels.append(label)
            streams.tell(label)

    folder = embedder.download(load_settings(flags.overrides(args)).recall.model, progress)
    embedder.load(folder)
    streams.tell(f"The model for recall is ready, in {folder}")
    return 0


def _export(store: Store, args: argparse.Namespace) -> None:
    from ctxchat.core.store.transfer.exporting import export

    with closing(store.read(args.id)) as session:
        pieces = export(session, args.format)
        sys.stdout.writelines(map(visible, pieces) if sys.stdout.isatty() else pieces)
