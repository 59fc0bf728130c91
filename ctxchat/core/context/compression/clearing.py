"""Frees room without a model, by turning results, attachments and calls into references."""

from collections.abc import Collection, Iterator, Sequence

from msgspec.structs import replace

from ctxchat.core import entries as e
from ctxchat.core.context.segments import UNSENT, can_shrink
from ctxchat.core.context.view import View, exchanges, pair_up

NEWEST_KEPT = 2
_WORTH_CLEARING = 128  # bytes; a shorter text is about as cheap as its placeholder
_BYTES_A_TOKEN = 4


def micro_compact(view: View, largest: int, staying: Collection[int]) -> tuple[int, ...]:
    """What to clear: all that the model has read, but the newest two results and their calls.

    A call of over `largest` tokens is cleared however new it is, since the model wrote it itself.
    """
    results = [entry.seq for entry in view.messages if isinstance(entry, e.ToolResult)]
    spared = {*results[-NEWEST_KEPT:], view.latest.seq if view.latest else 0, *staying}
    calling = _calls_of(view.messages, spared)
    read_up_to = view.read_up_to
    old = {seq for seq in _clearable(view) if seq < read_up_to} - spared - calling
    return tuple(sorted(old | _oversized_calls(view, largest)))


def needless(view: View, largest: int) -> set[int]:
    """What is cleared even from the turns that stay: superseded reads and oversized calls."""
    return (_superseded_reads(view) - view.cleared) | _oversized_calls(view, largest)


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


def _superseded_reads(view: View) -> set[int]:
    """Those whose lines a later read, or a write of the whole file, shows anew."""
    later: dict[str, list[e.Seen]] = {}
    superseded = set()
    for entry in reversed(view.messages):
        if not isinstance(entry, e.ToolResult):
            continue
        for seen in entry.seen:
            newer = later.setdefault(seen.path, [])
            if not seen.changed and _bulky(entry) and any(_covers(one, seen) for one in newer):
                superseded.add(entry.seq)
            elif entry.seq not in view.cleared and not entry.ref:
                newer += [seen] if not seen.changed or entry.call.name == "write_file" else []
    return superseded


def _covers(newer: e.Seen, older: e.Seen) -> bool:
    same_lines = newer.hash == older.hash and newer.first <= older.first <= older.last <= newer.last
    return newer.whole or same_lines


def _oversized_calls(view: View, largest: int) -> set[int]:
    return {
        reply.seq
        for reply in _finished_calls(view)
        if sum(len(call.arguments.encode()) for call in reply.calls) > largest * _BYTES_A_TOKEN
    }


def _finished_calls(view: View) -> list[e.AssistantMessage]:
    """The replies with long arguments. A call that has no result yet may be awaiting approval."""
    return [
        reply
        for reply, *results in exchanges(view.messages)
        if isinstance(reply, e.AssistantMessage)
        and results
        and reply.seq not in view.cleared
        and any(map(can_shrink, reply.calls))
        and all(result for _, result in pair_up([reply, *results]))
    ]


def _calls_of(messages: Sequence[e.MessageEntry], results: Collection[int]) -> set[int]:
    return {group[0].seq for group in exchanges(messages) if group[-1].seq in results}


def _clearable(view: View) -> list[int]:
    bulky = [m.seq for m in view.messages if m.seq < UNSENT and _bulky(m)]
    return sorted({*bulky, *(reply.seq for reply in _finished_calls(view))} - view.cleared)


def _bulky(entry: e.MessageEntry) -> bool:
    match entry:
        case e.ToolResult():
            return bool(entry.images) or len(entry.text.encode()) > _WORTH_CLEARING
        case e.UserMessage():
            return any(a.image or len(a.text.encode()) > _WORTH_CLEARING for a in entry.attachments)
        case _:
            return False
