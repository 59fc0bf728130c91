"""Pieces, the small units that an entry is shown in, and the shapes that entries make of them.

A piece does not depend on the width. No cut depends on the text after it, so text that grows
keeps its earlier pieces.
"""

import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import partial
from itertools import takewhile
from typing import Literal

from msgspec.structs import replace

from ctxchat.core.messages import Value
from ctxchat.core.text import one_line
from ctxchat.ui.transcript.lines import Span, Spans, decoration

INDENT: Spans = (decoration("  "),)
INSIDE: Spans = (decoration("  "), decoration("│ ", "faint"))  # the margin of what a fold holds
LIMIT = 4000  # characters in a piece
_SENTENCE_END = re.compile(r"(?<=[.!?]) |(?<=[。！？])")
_CODE_QUOTES = ('"""', "'''", "`")
_CODE_PAIRS = (("/*", "*/"), ("<!--", "-->"), ("<script", "</script"), ("<style", "</style"))

Run = list[str]  # lines that make one piece
IsOpen = Callable[[str], bool]  # given the name of a part of the entry


class PlainText(Value, frozen=True, gc=False):
    """Text shown as it is."""

    spans: Spans = ()
    one_row: bool = False


class InlineMarkdown(Value, frozen=True, gc=False):
    """Text with inline Markdown."""

    text: str
    style: str = ""


class CodeLabel(Value, frozen=True, gc=False):
    """The row above a code block, with the button that copies it."""

    text: str  # what follows the opening fence: the language, and perhaps a file's name


class Code(Value, frozen=True, gc=False):
    """Some lines of a code block."""

    text: str
    language: str


class Columns(Value, frozen=True, gc=False):
    """What all the rows of one table share."""

    titles: tuple[str, ...]
    aligns: tuple[str, ...]
    widths: tuple[int, ...]  # of the widest cell in each


class Cells(Value, frozen=True, gc=False):
    """One row of a table."""

    texts: tuple[str, ...]
    columns: Columns
    kind: Literal["head", "first", "later"]


class Rule(Value, frozen=True, gc=False):
    """A horizontal line."""


Body = PlainText | InlineMarkdown | CodeLabel | Code | Cells | Rule


class Piece(Value, frozen=True, gc=False):
    """A body with its margins. It is laid out only while in view, and its rows are cached."""

    body: Body
    first: Spans = INDENT  # the margin of the first row
    rest: Spans = INDENT  # the margin of the others
    separator: str = "\n"  # what copying puts before it
    note: str = ""  # set quietly at the right end of the first row
    background: str = ""  # a style for the whole width, margin included
    fold: str = ""  # the part of the entry that a click opens or closes


GAP = Piece(PlainText())


def text_of(piece: Piece) -> str:
    match piece.body:
        case PlainText(spans):
            return "".join(span.text for span in spans)
        case InlineMarkdown(text) | Code(text):
            return text
        case Cells(texts):
            return " ".join(texts)
        case CodeLabel() | Rule():
            return ""


def words(text: str, style: str = "") -> PlainText:
    return PlainText((Span(text, style),))


def code_under(pieces: Sequence[Piece], label: int) -> str:
    """The source of the code block whose label is the piece at that index."""
    code = takewhile(lambda piece: isinstance(piece.body, Code), pieces[label + 1 :])
    return "".join(piece.separator + text_of(piece) for piece in code)[1:]


def code_blocks(pieces: Sequence[Piece]) -> Iterator[str]:
    for index, piece in enumerate(pieces):
        if isinstance(piece.body, CodeLabel):
            yield code_under(pieces, index)


# Cutting long text into pieces.


def prose_runs(lines: Iterable[str]) -> list[Run]:
    """Groups of lines, cut where no emphasis or code span seems to be open."""
    return _runs(lines, lambda run, size: size > 400 and _paired("".join(run), ("`", "**")))


def code_runs(lines: Iterable[str]) -> list[Run]:
    """Groups of lines that a lexer can take singly: cut outside strings and comments."""
    return _runs(lines, lambda run, _: (not run[-1] or len(run) >= 8) and _at_rest("\n".join(run)))


def _runs(lines: Iterable[str], ends: Callable[[Run, int], bool]) -> list[Run]:
    runs: list[Run] = []
    run: Run = []
    size = 0
    for line in lines:
        run.append(line)
        size += len(line) + 1
        if size > LIMIT // 2 or ends(run, size):
            runs.append(run)
            run, size = [], 0
    return [*runs, run] if run else runs


def _paired(text: str, marks: tuple[str, ...]) -> bool:
    return not any(text.count(mark) % 2 for mark in marks)


def _at_rest(code: str) -> bool:
    if not _paired(code, _CODE_QUOTES):
        return False
    return all(code.rfind(opening) <= code.rfind(end) for opening, end in _CODE_PAIRS)


def pieces_of(
    runs: Iterable[Run], body: Callable[[str], Body], first: Spans, rest: Spans
) -> list[Piece]:
    pieces = []
    for run in runs:
        for separator, text in _parts("\n".join(run)):
            pieces.append(Piece(body(text), first, rest, separator))
            first = rest
    return pieces


def _parts(text: str) -> Iterator[tuple[str, str]]:
    """A very long line starts a new row now and then, after a sentence if it has any."""
    start, separator = 0, "\n"
    while len(text) - start > LIMIT:
        if found := _SENTENCE_END.search(text, start + LIMIT // 2, start + LIMIT):
            end, following = found.span()
        elif (space := text.rfind(" ", start + LIMIT // 2, start + LIMIT)) > 0:
            end, following = space, space + 1
        else:
            end = following = start + LIMIT
        yield separator, text[start:end]
        start, separator = following, text[end:following]
    yield separator, text[start:]


# Shapes that entries share.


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
