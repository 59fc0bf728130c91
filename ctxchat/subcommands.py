"""The commands that run no chat, such as `ctxchat sessions`."""

import argparse
import sys
from contextlib import closing
from pathlib import Path

from ctxchat import flags, streams
from ctxchat.core import paths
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

    for session_id in import_file(store, Path(args.file), paths.working_folder(), streams.tell):
        print(session_id)


def _export(store: Store, args: argparse.Namespace) -> None:
    from ctxchat.core.store.transfer.exporting import export

    with closing(store.read(args.id)) as session:
        pieces = export(session, args.format)
        sys.stdout.writelines(map(visible, pieces) if sys.stdout.isatty() else pieces)
