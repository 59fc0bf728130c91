"""Checks the user's changes to what the model sees of the past, and makes their entries.

Whatever takes the journal reads the log, so it runs in a thread.
"""

from collections.abc import Sequence

from ctxchat.core import entries as e
from ctxchat.core.context.dropping import with_their_results, without_copies
from ctxchat.core.context.journal import Journal
from ctxchat.core.context.segments import UNSENT
from ctxchat.core.context.view import View, drops_in_force
from ctxchat.core.errors import UsageError

NOTE = "a note from ctxchat"  # the attachment that tells the model which files stayed changed


def pin(journal: Journal, what: str | int | None) -> e.Pinned:
    if isinstance(what, str):
        return e.Pinned(what)
    message = _newest(journal, e.AssistantMessage) if what is None else _message(journal, what)
    if any(existing.source == message.seq for existing in journal.view.pins):
        raise UsageError(f"#{message.seq} is pinned already.")
    return e.Pinned(_text_to_pin(message), message.seq)


def unpin(view: View, seq: int) -> e.Unpinned:
    if not (found := [pin for pin in view.pins if seq and seq in (pin.seq, pin.source)]):
        raise UsageError(f"#{seq} is not pinned. /pins lists the pins.")
    return e.Unpinned(found[0].seq)


def drop(journal: Journal, seqs: Sequence[int]) -> tuple[e.Dropped, str]:
    """The entry, and what the user should know about it."""
    view, stored = journal.view, journal.stored
    seqs = [_message(journal, seq).seq for seq in seqs]
    dropped = e.Dropped(with_their_results(stored, seqs), seq=UNSENT)
    for pinned in view.pins:
        source = stored.entry(pinned.source)
        if isinstance(source, e.MessageEntry) and (
            source.seq in dropped.targets or without_copies(source, [dropped], stored) != source
        ):
            raise UsageError(f"#{source.seq} is pinned. /unpin {pinned.seq} comes first.")
    # A summary is written from the whole request, so it covers some messages after the cut too.
    if view.digest and view.digest.summary and min(seqs, default=UNSENT) < view.undoable:
        return dropped, (
            "The summary may still mention it in other words; /summary edit changes that."
        )
    return dropped, ""


def undo_drop(journal: Journal) -> tuple[e.Undone, str]:
    """The entry, and what the user should know about it."""
    if not (drops := drops_in_force(journal.stored)):
        raise UsageError("There is no drop to undo.")
    undone, oldest = e.Undone(drops[-1].seq), min(drops[-1].targets, default=UNSENT)
    if oldest < journal.view.cut and undone.target < journal.view.undoable:
        return undone, (
            f"#{oldest} can be recalled again, but the summary was written without it. "
            "/compress undo brings it back into view."
        )
    return undone, ""


def drop_refused(journal: Journal) -> e.Dropped | None:
    """Drops the newest reply if it was refused, with all that was new in the request for it."""
    messages = journal.view.messages
    replies = [m for m in messages if isinstance(m, e.AssistantMessage)][-2:]
    if not replies or replies[-1].stop != "refused":
        return None
    after, refused = replies[0].seq if len(replies) == 2 else 0, replies[-1].seq
    later = journal.stored.entries(since=refused, kinds=(e.Dropped,))
    if any(isinstance(drop, e.Dropped) and refused in drop.targets for drop in later):
        return None  # It is back in view because the user undid that drop.
    return e.Dropped(tuple(sorted(m.seq for m in messages if after < m.seq <= refused)))


def own_message(journal: Journal, seq: int | None) -> e.UserMessage:
    message = _newest(journal, e.UserMessage) if seq is None else _message(journal, seq)
    if not isinstance(message, e.UserMessage):
        raise UsageError(f"#{message.seq} is not a message of yours.")
    return message


def lasting_changes(view: View) -> list[e.Change]:
    """What the user set for good, and so holds in a session that takes over from this one."""
    system = [e.SystemPromptSet(view.system)] if view.system else []
    tools = [e.ToolsChanged(view.tools.off)] if view.tools.off else []
    return [*system, *tools, *(e.Pinned(pin.text) for pin in view.pins)]


def _message(journal: Journal, seq: int) -> e.MessageEntry:
    entry = journal.stored.entry(seq)
    if not isinstance(entry, e.MessageEntry):
        raise UsageError(f"There is no message #{seq}. /context lists them.")
    shown = without_copies(entry, drops_in_force(journal.stored), journal.stored)
    if seq in journal.view.hidden or shown is None:
        raise UsageError(f"#{seq} is out of view already: dropped, or on an old branch.")
    return shown


def _newest(journal: Journal, kind: type[e.UserMessage | e.AssistantMessage]) -> e.MessageEntry:
    before = journal.last_seq + 1
    while page := journal.stored.before(before, 50):
        for entry in reversed(page):
            if isinstance(entry, kind) and entry.text and entry.seq not in journal.view.hidden:
                return entry
        before = page[0].seq
    raise UsageError("There is no such message yet.")


def _text_to_pin(message: e.MessageEntry) -> str:
    if isinstance(message, e.Recalled):
        return "\n".join(passage.text for passage in message.passages)
    attachments = message.attachments if isinstance(message, e.UserMessage) else ()
    attached = [each.text for each in attachments if each.name != NOTE]
    if not (text := "\n\n".join(filter(None, [message.text, *attached]))):
        raise UsageError(f"#{message.seq} has no text to pin.")
    return text
