"""Commands that decide what the model sees of the past: pin, drop, retry and edit."""

from __future__ import annotations

import re
from typing import TYPE_CHECKING

from msgspec.structs import replace

from ctxchat.core import entries as e
from ctxchat.core.context.dropping import with_their_results, without_copies
from ctxchat.core.context.journal import Journal
from ctxchat.core.context.pins import check_protected_size
from ctxchat.core.context.segments import UNSENT
from ctxchat.core.context.view import drops_in_force
from ctxchat.core.errors import UsageError
from ctxchat.core.events import Noticed, Reported
from ctxchat.core.text import one_line
from ctxchat.core.threads import in_thread
from ctxchat.core.user_input import UserInput

if TYPE_CHECKING:
    from ctxchat.core.engine.engine import Desk

_NUMBER = re.compile(r"#?([0-9]{1,12})")


def number(word: str) -> int:
    if not (match := _NUMBER.fullmatch(word)):
        raise UsageError(f"“{one_line(word, 30)}” is not a message's number, such as 12.")
    return int(match[1])


async def pin(desk: Desk, argument: str) -> None:
    journal = desk.open.journal
    if argument and not _NUMBER.fullmatch(argument):
        pinned = e.Pinned(argument)
    else:
        said = (
            _said(journal, number(argument)) if argument else _newest(journal, e.AssistantMessage)
        )
        if any(existing.source == said.seq for existing in journal.view.pins):
            raise UsageError(f"#{said.seq} is pinned already.")
        pinned = e.Pinned(_pinned_text(said), said.seq)
    client = await desk.open.sizers.chat()
    await in_thread(check_protected_size, journal.view.then(pinned), client)
    journal.append(pinned)


async def list_pins(desk: Desk, _: str) -> None:
    pins = desk.open.journal.view.pins
    text = "\n".join(f"#{pin.seq:<5} {one_line(pin.text, 70)}" for pin in pins)
    desk.outlet.emit(Reported(text or "Nothing is pinned. /pin keeps a message or a note.", pins))


async def unpin(desk: Desk, argument: str) -> None:
    seq, journal = number(argument), desk.open.journal
    if not (found := [pin for pin in journal.view.pins if seq and seq in (pin.seq, pin.source)]):
        raise UsageError(f"#{seq} is not pinned. /pins lists the pins.")
    journal.append(e.Unpinned(found[0].seq))


async def drop(desk: Desk, argument: str) -> None:
    journal = desk.open.journal
    seqs = [_said(journal, number(word)).seq for word in argument.replace(",", " ").split()]
    dropped = e.Dropped(with_their_results(journal.stored, seqs), seq=UNSENT)
    for pinned in journal.view.pins:
        source = journal.stored.entry(pinned.source)
        if isinstance(source, e.MessageEntry) and (
            source.seq in dropped.targets
            or without_copies(source, [dropped], journal.stored) != source
        ):
            raise UsageError(f"#{source.seq} is pinned. /unpin {pinned.seq} comes first.")
    desk.open.keeper.rewrite(dropped)
    view = journal.view
    # A summary is written from the whole request, so it covers some messages after the cut too.
    if view.digest and view.digest.summary and min(seqs, default=UNSENT) < view.undoable:
        desk.outlet.emit(Noticed("The summary may still mention it; /summary edit changes that."))


async def undo_drop(desk: Desk, _: str) -> None:
    journal = desk.open.journal
    if not (drops := drops_in_force(journal.stored)):
        raise UsageError("There is no drop to undo.")
    desk.open.keeper.rewrite(e.Undone(drops[-1].seq))
    oldest = min(drops[-1].targets, default=UNSENT)
    if oldest < journal.view.cut and drops[-1].seq < journal.view.undoable:
        desk.outlet.emit(
            Noticed(
                f"#{oldest} can be recalled again, but the summary was written without it. "
                "/compress undo brings it back into view."
            )
        )


async def retry(desk: Desk, _: str) -> None:
    message = _newest(desk.open.journal, e.UserMessage)
    assert isinstance(message, e.UserMessage)
    again = replace(message, seq=UNSENT, at=0)
    await desk.open.as_turn(desk.open.turns.ask(again, replacing=message.seq))


async def edit(desk: Desk, argument: UserInput) -> None:
    journal = desk.open.journal
    word, *_ = [*argument.text.split(None, 1), ""]
    if _NUMBER.fullmatch(word):
        message, text = _said(journal, number(word)), argument.slice(len(word)).stripped()
    else:
        message, text = _newest(journal, e.UserMessage), argument
    if not isinstance(message, e.UserMessage):
        raise UsageError(f"#{message.seq} is not a message of yours.")
    if not text:
        desk.hand_over(UserInput.joined([UserInput.of(f"/edit {message.seq}"), message.input], " "))
        return
    await desk.open.as_turn(desk.open.turns.send(text, replacing=message.seq))


def _said(journal: Journal, seq: int) -> e.MessageEntry:
    entry = journal.stored.entry(seq)
    if not isinstance(entry, e.MessageEntry):
        raise UsageError(f"There is no message #{seq}. /context lists them.")
    shown = without_copies(entry, drops_in_force(journal.stored), journal.stored)
    if seq in journal.view.hidden or shown is None:
        raise UsageError(f"#{seq} is out of view already: dropped, or on an old branch.")
    return shown


def _newest(journal: Journal, kind: type[e.UserMessage | e.AssistantMessage]) -> e.MessageEntry:
    before = journal.stored.last_seq + 1
    while page := journal.stored.before(before, 50):
        for entry in reversed(page):
            if isinstance(entry, kind) and entry.text and entry.seq not in journal.view.hidden:
                return entry
        before = page[0].seq
    raise UsageError("There is no such message yet.")


def _pinned_text(said: e.MessageEntry) -> str:
    if isinstance(said, e.Recalled):
        return "\n".join(passage.text for passage in said.passages)
    attached = [a.text for a in said.attachments] if isinstance(said, e.UserMessage) else []
    if not (text := "\n\n".join(filter(None, [said.text, *attached]))):
        raise UsageError(f"#{said.seq} has no text to pin.")
    return text
