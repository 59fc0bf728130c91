"""Styled rows of text, and how text is cut to fit a width."""

from collections.abc import Iterable, Iterator, Sequence

from rich.cells import cell_len, split_graphemes

from ctxchat.core.messages import Value
from ctxchat.core.text import visible

TAB_SIZE = 4
_NEVER_FIRST = frozenset("，。、；：？！）」』】》")


class Span(Value, frozen=True, gc=False):
    """A run of text in one style."""

    text: str
    style: str = ""  # names from `frame.STYLES`, separated by spaces; later ones win
    link: str = ""
    source: str | None = None  # what copying gives, where that is not `text`


Spans = tuple[Span, ...]


class Line(Value, frozen=True, gc=False):
    """One row on screen."""

    spans: Spans = ()
    separator: str = "\n"  # what copying puts between the row above and this one

    @property
    def text(self) -> str:
        return "".join([span.text for span in self.spans])


def decoration(text: str, style: str = "") -> Span:
    """A span that copying leaves out, such as a margin or a symbol."""
    return Span(text, style, "", "")


def width_of(spans: Iterable[Span]) -> int:
    return sum([len(span.text) if span.text.isascii() else cell_len(span.text) for span in spans])


def wrap(spans: Iterable[Span], width: int, *, words: bool = True) -> list[Line]:
    """Rows of at most `width` cells. All text passes here, and is made harmless on the way."""
    width = max(width, 2)  # A wide character needs two cells; the painter crops any excess.
    rows = []
    for line in _split_lines(spans):
        text = "".join([span.text for span in line])
        if len(text) <= width and text.isascii():
            rows.append(Line(tuple(line)))
        else:
            rows += _rows(line, text, width, words)
    return rows


def clip(spans: Iterable[Span], width: int) -> Spans:
    """One row, ending in an ellipsis if there was more."""
    first, *more = wrap(spans, width, words=False)
    if not more:
        return first.spans
    return (*wrap(first.spans, width - 1, words=False)[0].spans, decoration("…", "muted"))


def cut(spans: Iterable[Span], start: int, end: int) -> list[Span]:
    """The characters from `start` to `end`. A span's `source` goes with its first character."""
    parts, at = [], 0
    for span in spans:
        size = len(span.text)
        if start <= at and at + size <= end:
            parts.append(span)
        elif text := span.text[max(start - at, 0) : end - at]:
            source = span.source if start <= at or span.source is None else ""
            parts.append(Span(text, span.style, span.link, source))
        at += size
        if at >= end:
            break
    return parts


def _split_lines(spans: Iterable[Span]) -> list[list[Span]]:
    lines: list[list[Span]] = [[]]
    for span in spans:
        if span.text.isprintable():
            lines[-1].append(span)
            continue
        for number, text in enumerate(visible(span.text).split("\n")):
            if number:
                lines.append([])
            if text:
                _expand_tabs(lines[-1], Span(text, span.style, span.link, span.source))
    return lines


def _expand_tabs(line: list[Span], span: Span) -> None:
    if "\t" not in span.text:
        line.append(span)
        return
    column = width_of(line)
    for number, text in enumerate(span.text.split("\t")):
        if number:
            gap = TAB_SIZE - column % TAB_SIZE
            line.append(Span(" " * gap, span.style, span.link, "\t"))
            column += gap
        if text:
            line.append(Span(text, span.style, span.link))
            column += cell_len(text)


def _rows(line: list[Span], text: str, width: int, words: bool) -> Iterator[Line]:
    start, separator = 0, "\n"
    while start < len(text):
        end = following = _fitting(text, start, width)
        if words and end < len(text):
            end, following = _word_break(text, start, end)
        yield Line(tuple(cut(line, start, end)), separator)
        start, separator = following, text[end:following]


def _fitting(text: str, start: int, width: int) -> int:
    """Where the longest row from `start` ends, between two graphemes."""
    if text[start : start + width + 1].isascii():
        return min(start + width, len(text))
    reach = 2 * width
    while True:
        used = 0
        for begin, _, cells in split_graphemes(text[start : start + reach])[0]:
            used += cells
            if used > width:
                return start + max(begin, 1)
        if start + reach >= len(text):
            return len(text)
        reach *= 2


def _word_break(text: str, start: int, end: int) -> tuple[int, int]:
    """Where the row ends and the next begins: at a space, or beside a wide character."""
    space = text.rfind(" ", start, end + 1)
    if not text[max(space, start) : end + 1].isascii():
        for at in range(end, max(space, start), -1):
            if text[at] not in _NEVER_FIRST and _is_ideograph(text[at - 1 : at + 1]):
                return at, at
    if space > start and not text[start:space].isspace():
        return space, space + 1
    return end, end


def _is_ideograph(pair: Sequence[str]) -> bool:
    return any("\u3000" <= character <= "\u9fff" for character in pair)
