"""The steps that free room without a model: micro-compact, then the last resorts."""

from collections.abc import Iterator

from msgspec.structs import replace

from ctxchat.core import entries as e
from ctxchat.core.context.segments import UNSENT
from ctxchat.core.context.view import View

NEWEST_KEPT = 2
_WORTH_CLEARING = 128  # bytes; a shorter text is about as cheap as its placeholder


def micro_compact(view: View) -> tuple[int, ...]:
    """The results and attachments to clear: all that the model has read, but the newest two."""
    results = [entry.seq for entry in view.messages if isinstance(entry, e.ToolResult)]
    spared = {*results[-NEWEST_KEPT:], view.latest.seq if view.latest else 0}
    read_up_to = view.read_up_to
    return tuple(seq for seq in _clearable(view) if seq < read_up_to and seq not in spared)


def last_resorts(
    view: View, change: e.Compression, *, has_spare_tools: bool
) -> Iterator[tuple[e.Compression, str]]:
    """Versions of `change` that each remove more, with the sentence that tells the user so."""
    view = view.then(change)
    if recalled := [entry.seq for entry in view.messages if isinstance(entry, e.Recalled)]:
        change = replace(change, recall_from=recalled[-1])
        yield change, "Dropped the recalled passages."
    for seq in _clearable(view):
        change = replace(change, cleared=(*change.cleared, seq))
        yield change, "Set the newest results aside too."
    if has_spare_tools:
        yield replace(change, tools_narrowed=True), "Narrowed the tool set."


def _clearable(view: View) -> list[int]:
    return [
        m.seq for m in view.messages if m.seq < UNSENT and m.seq not in view.cleared and _bulky(m)
    ]


def _bulky(entry: e.MessageEntry) -> bool:
    match entry:
        case e.ToolResult():
            return bool(entry.images) or len(entry.text.encode()) > _WORTH_CLEARING
        case e.UserMessage():
            return any(a.image or len(a.text.encode()) > _WORTH_CLEARING for a in entry.attachments)
        case _:
            return False
