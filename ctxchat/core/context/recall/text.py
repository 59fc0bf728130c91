"""Ranked pieces as passages, and passages as the text that a model reads."""

import time
from collections.abc import Iterable, Sequence

from msgspec.structs import replace

from ctxchat.core.context.recall.rank import Ranked
from ctxchat.core.entries import Passage

_OPENING = "<recalled> Quoted from earlier in this conversation, for reference:"
_CLOSING = "</recalled>"


def as_passages(chosen: Iterable[Ranked]) -> tuple[Passage, ...]:
    """In the order of the log, with pieces that touch joined up."""
    passages: list[Passage] = []
    for one in sorted(chosen, key=lambda one: one.piece.id):
        piece = one.piece
        last = passages[-1] if passages else None
        if last and last.ref == piece.ref and last.offset + len(last.text) == piece.start:
            passages[-1] = replace(last, text=last.text + piece.text)
        else:
            place = (piece.ref, piece.start) if one.is_part else ()
            passages.append(Passage(piece.seq, piece.at, piece.speaker, piece.text, *place))
    return tuple(passages)


def render_passages(passages: Sequence[Passage]) -> str:
    """The text that goes before the user's message."""
    return "\n".join([_OPENING, *quoted(passages), _CLOSING]) if passages else ""


def quoted(passages: Sequence[Passage]) -> list[str]:
    """A date stands only where it changes, and a number only after a gap."""
    lines = []
    day, seq = "", -1
    for passage in passages:
        if passage.at and day != (day := _day(passage.at)):
            lines.append(f"[{day}]")
        number = f"#{passage.seq} " if passage.seq > seq + 1 else ""
        place = f" (ref {passage.ref}, offset {passage.offset})" if passage.ref else ""
        text = passage.text.strip("\n").replace(_CLOSING, "<\\/recalled>")
        lines.append(f"{number}{passage.speaker}{place}: {text}")
        seq = passage.seq
    return lines


def _day(at: float) -> str:
    # In UTC, so that a change of time zone leaves a request's prefix as it was.
    return time.strftime("%Y-%m-%d", time.gmtime(at))
