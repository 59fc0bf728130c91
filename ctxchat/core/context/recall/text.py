"""What a search is given and gives, and passages as the text that a model reads."""

import re
import time
from collections.abc import Iterable, Sequence

from msgspec.structs import replace

from ctxchat.core import entries as e
from ctxchat.core.messages import Image, Value
from ctxchat.core.store.search.index import IndexedPassage
from ctxchat.core.store.session import StoredSession
from ctxchat.core.tools.arguments import path_of

_OPENING = "<recalled> Quoted from earlier in this conversation, for reference:"
_CLOSING = "</recalled>"
_REST = re.compile(r".{0,600}?(?:[.?!] |[。？！\n]|$)")


class Scope(Value, frozen=True):
    """The entries whose passages a search may give."""

    cut: int = 0  # those before this
    cleared: frozenset[int] = frozenset()  # and these later ones
    partial: frozenset[int] = frozenset()  # and what was cut out of the attachments of these
    hidden: frozenset[int] = frozenset()  # but never these


class Ranked(Value, frozen=True, gc=False):
    """A passage with its score for a question."""

    piece: IndexedPassage
    score: float
    excerpt: IndexedPassage  # the lines of it that bear on the question, or all of it
    is_part: bool  # of a longer text
    is_match: bool  # it holds a term or is close in meaning, or is the neighbour of one that does
    is_personal: bool  # the user speaks of themselves
    similarity: float  # in meaning, beyond what is usual in the session; 0 if that is unknown


def as_passages(stored: StoredSession, chosen: Iterable[Ranked]) -> tuple[e.Passage, ...]:
    """In the order of the log, with pieces that touch joined up."""
    passages: list[e.Passage] = []
    for one in sorted(chosen, key=lambda one: one.piece.id):
        piece = one.piece
        last, speaker = passages[-1] if passages else None, _with_its_file(stored, piece)
        overlap = last.offset + len(last.text) - piece.start if last else -1
        if last and (last.ref, last.speaker) == (piece.ref, speaker) and overlap >= 0:
            passages[-1] = replace(last, text=last.text + piece.text[overlap:])
        else:
            place = (piece.ref, piece.start) if one.is_part else ()
            passages.append(e.Passage(piece.seq, piece.at, speaker, piece.text, *place))
    return tuple(passages)


def to_sentence_end(stored: StoredSession, piece: IndexedPassage) -> IndexedPassage:
    """The index cuts a very long sentence in two. This gives the rest of one of the user's."""
    if piece.speaker != "user" or not piece.text.endswith((", ", "，")):
        return piece
    entry = stored.entry(piece.seq)
    rest = _REST.match(entry.text, piece.end) if isinstance(entry, e.UserMessage) else None
    return replace(piece, text=piece.text + rest[0]) if rest else piece


def _with_its_file(stored: StoredSession, piece: IndexedPassage) -> str:
    entry = None if piece.speaker in ("user", "assistant") else stored.entry(piece.seq)
    calls = [entry.call] if isinstance(entry, e.ToolResult) else []
    if isinstance(entry, e.AssistantMessage):
        calls = [call for call in entry.calls if piece.text in call.arguments]
    return " ".join([piece.speaker, *(path_of(call)[-200:] for call in calls[:1])]).strip()


def images_of(entry: e.Entry | None) -> tuple[Image, ...]:
    if isinstance(entry, e.UserMessage):
        return tuple(attached.image for attached in entry.attachments if attached.image)
    return entry.images if isinstance(entry, e.ToolResult) else ()


def render_passages(passages: Sequence[e.Passage]) -> str:
    """The text that goes before the user's message."""
    return "\n".join([_OPENING, *quoted(passages), _CLOSING]) if passages else ""


def quoted(passages: Sequence[e.Passage]) -> list[str]:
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
