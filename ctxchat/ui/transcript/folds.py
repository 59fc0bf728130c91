"""The shapes that entries share: plain text, and one-row blocks that open."""

from collections.abc import Callable, Iterable
from functools import partial

from msgspec.structs import replace

from ctxchat.core.text import one_line
from ctxchat.ui.transcript.lines import Span, Spans, decoration
from ctxchat.ui.transcript.pieces import INDENT, Piece, PlainText, pieces_of, prose_runs, words

IsOpen = Callable[[str], bool]  # given the name of a part of the entry
INSIDE: Spans = (decoration("  "), decoration("│ ", "faint"))


def sign(symbol: str, style: str) -> Spans:
    return (decoration(f"{symbol} ", style),)


def plain(text: str, style: str = "", first: Spans = INSIDE, rest: Spans = INSIDE) -> list[Piece]:
    lines = text.replace("\r\n", "\n").split("\n")
    return pieces_of(prose_runs(lines), partial(words, style=style), first, rest)


def tail(text: str, rows: int, style: str = "muted") -> list[Piece]:
    """The last lines, a row each, so that the block keeps its height."""
    lines = text[-2000:].strip("\r\n").splitlines()[-rows:]
    return [Piece(PlainText((Span(line, style),), one_row=True), INSIDE) for line in lines]


def folded(
    name: str,
    is_open: IsOpen,
    title: Iterable[Span],
    inside: Callable[[], list[Piece]],
    first: Spans = INDENT,
) -> list[Piece]:
    arrow = decoration("▾ " if is_open(name) else "▸ ", "muted")
    head = Piece(PlainText((arrow, *title), one_row=True), first, fold=name)
    return [head, *inside()] if is_open(name) else [head]


def quiet(*parts: str) -> Span:
    return Span(" · ".join(one_line(part, 200) for part in parts if part), "muted")


def numbered(pieces: list[Piece], seq: int, state: str = "") -> list[Piece]:
    return [replace(pieces[0], note=f"{state} #{seq}".lstrip()), *pieces[1:]]


def line_count(text: str) -> int:
    return text.rstrip("\n").count("\n") + 1
