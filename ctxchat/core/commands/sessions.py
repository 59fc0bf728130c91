"""`/session` and `/export`."""

from __future__ import annotations

import asyncio
import os
import re
from collections.abc import Iterator
from contextlib import ExitStack, closing
from pathlib import Path
from typing import TYPE_CHECKING

from ctxchat.core import entries as e
from ctxchat.core.commands.history import number
from ctxchat.core.commands.screens import opened_screen
from ctxchat.core.context.compression.handoff import write_handoff
from ctxchat.core.context.journal import Journal
from ctxchat.core.context.view import View
from ctxchat.core.errors import StorageError, UsageError
from ctxchat.core.events import Noticed, Reported
from ctxchat.core.store.session import StoredSession
from ctxchat.core.store.transfer.exporting import export
from ctxchat.core.threads import in_thread
from ctxchat.core.user_input import UserInput

if TYPE_CHECKING:
    from ctxchat.core.engine.engine import Desk

_ID_AND_TITLE = re.compile(r"([0-9a-f]{10})\s+(.+)", re.DOTALL)  # only a whole id is no title
_CARRIED = " (continued)"
_REVIEW = "Review the handoff below; Tab beside a chip opens it. Enter sends it."


async def pick(desk: Desk, _: str) -> None:
    if not opened_screen(desk, "sessions"):
        await list_all(desk, "")


async def list_all(desk: Desk, search: str) -> None:
    found = await in_thread(desk.store.sessions, search)
    text = "\n".join(session.line(with_preview=bool(search)) for session in found)
    desk.outlet.emit(Reported(text or "No sessions found.", found))


async def new(desk: Desk, argument: str) -> None:
    if argument not in ("", "--carry"):
        raise UsageError("Usage: /session new [--carry]")
    if not argument:
        await desk.switch_to(desk.store.create(desk.folder))
        return
    _check_something_to_carry(desk)
    await desk.open.stop()
    desk.open.enqueue(UserInput.of("/handoff"))


async def hand_off(desk: Desk, _: str) -> None:
    """Runs from the queue, so that Esc stops it and what is sent meanwhile is not answered here."""
    old = desk.open
    _check_something_to_carry(desk)
    old.inbox.done_with_current()
    old.compressor.cancel("The session was left before it finished.")
    handoff = await write_handoff(old.journal, old.sizers)
    # Leaving the session cancels this job, and must outlive it.
    await asyncio.shield(desk.tasks.spawn(_begin_with(desk, handoff, old.journal)))


def _check_something_to_carry(desk: Desk) -> None:
    if not desk.open.journal.stored.last_seq:
        raise UsageError("There is nothing to carry yet.")


async def _begin_with(desk: Desk, handoff: str, old: Journal) -> None:
    await desk.switch_to(desk.store.create(desk.folder))
    journal = desk.open.journal
    for rule in _rules(old.view):
        journal.append(rule)
    desk.hand_over(UserInput.of(handoff, "quoted"))
    if desk.interactive:
        if title := old.stored.title.removesuffix(_CARRIED):
            journal.stored.rename(title + _CARRIED)
        desk.outlet.emit(Noticed(_REVIEW))


def _rules(view: View) -> Iterator[e.Change]:
    """What the user set for good, and so holds in the next session too."""
    if view.system:
        yield e.SystemPromptSet(view.system)
    if view.tools.off:
        yield e.ToolsChanged(view.tools.off)
    yield from (e.Pinned(pin.text) for pin in view.pins)


async def resume(desk: Desk, session_id: str) -> None:
    if not session_id:
        await pick(desk, "")
        return
    if desk.store.read(session_id).id == desk.open.journal.stored.id:
        desk.outlet.emit(Noticed("That is the open session."))
        return
    await desk.switch_to(desk.store.open(session_id))


async def rename(desk: Desk, argument: str) -> None:
    session, named = desk.open.journal.stored, _ID_AND_TITLE.fullmatch(argument)
    with ExitStack() as opened:
        if named and named[1] != session.id:
            session = opened.enter_context(closing(desk.store.open(named[1])))
        session.rename(named[2] if named else argument)
    desk.open.touch()
    desk.outlet.emit(Noticed(f"Renamed {session.id} to “{session.title}”."))


async def fork(desk: Desk, argument: str) -> None:
    upto = number(argument) if argument else None
    await desk.open.stop()
    original = desk.open.journal.stored
    await desk.switch_to(await in_thread(desk.store.fork, original, upto))
    desk.outlet.emit(Noticed(f"This is a copy. /session resume {original.id} goes back."))


async def delete(desk: Desk, session_id: str) -> None:
    doomed = desk.store.read(session_id)
    if doomed.id == desk.open.journal.stored.id:
        await desk.switch_to(desk.store.create(desk.folder))
    await in_thread(desk.store.delete, doomed.id)
    desk.outlet.emit(Noticed(f"Deleted session {doomed.id}."))


async def export_to_file(desk: Desk, name: str) -> None:
    session = desk.open.journal.stored
    path = desk.folder / os.path.expanduser(name or f"ctxchat-{session.id}.md")  # noqa: PTH111
    try:
        await in_thread(_write, session, path)
    except FileExistsError:
        raise UsageError(f"{path} exists already. Give another name.") from None
    except (OSError, ValueError) as error:
        raise StorageError(f"Could not export: {error}. Give another path.") from None
    desk.outlet.emit(Noticed(f"Exported to {path}."))


def _write(session: StoredSession, path: Path) -> None:
    with open(
        path, "x", encoding="utf-8", opener=lambda p, flags: os.open(p, flags, 0o600)
    ) as file:
        file.writelines(export(session, "json" if path.suffix.lower() == ".json" else "md"))
