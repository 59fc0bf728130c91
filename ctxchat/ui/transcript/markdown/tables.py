"""Tables: their cells, the widths of their columns, and their rows at one width."""

import re
from functools import lru_cache
from itertools import zip_longest

from msgspec.structs import replace

from ctxchat.ui.transcript.lines import Line, Span, Spans, decoration, width_of, wrap
from ctxchat.ui.transcript.markdown.inline import inline, is_plain
from ctxchat.ui.transcript.pieces import Cells, Columns, Piece

_SECTION = 200  # rows; a wider cell realigns only its own section, however long the table is
_WIDEST = 200
_NARROWEST = 6  # with less for a column, each row is shown as a list of fields
_DIVIDER = Span(" │ ", "faint", source=" | ")
_BAR = re.compile(r"(?<!\\)\|")
_BAR_OR_SPAN = re.compile(r"`[^`]+`|\$[^\s$][^$]*\$|\\\(.*?\\\)|(?<!\\)(\|)")
_BREAK_OR_CODE = re.compile(r"(`[^`]+`)|(?<=\S) *<br ?/?> *(?=\S)", re.IGNORECASE)
_ESCAPED_BAR_OR_FORMULA = re.compile(r"(\$[^\s$`][^$`]*\$|\\\([^`]*?\\\))|\\\|")


def head_of(titles: str, rule: str, first: Spans, rest: Spans) -> Piece:
    """The piece for a table's first two lines."""
    marks = [mark.strip() for mark in rule.split("|") if mark.strip()]
    aligns = tuple(
        "center" if mark[0] == mark[-1] == ":" else "right" if mark[-1] == ":" else ""
        for mark in marks
    )
    texts = _cells(titles, len(aligns))
    columns = Columns(texts, aligns, _widened((1,) * len(aligns), texts))
    return Piece(Cells(texts, columns, "head"), first, rest)


def with_rows(pieces: list[Piece], rows: list[str]) -> list[Piece]:
    """A table's pieces with more rows, and with columns that are wide enough for them."""
    pieces, rest = list(pieces), pieces[0].rest
    while rows:
        last = pieces[-1].body
        assert isinstance(last, Cells)
        filled = len(pieces) % _SECTION
        added = [_cells(row, len(last.columns.aligns)) for row in rows[: _SECTION - filled]]
        columns, rows = last.columns, rows[len(added) :]
        for texts in added:
            columns = replace(columns, widths=_widened(columns.widths, texts))
        if columns != last.columns:
            for at in range(len(pieces) - filled, len(pieces)):
                pieces[at] = replace(pieces[at], body=replace(pieces[at].body, columns=columns))
        for texts in added:
            cells = Cells(texts, columns, "later" if len(pieces) > 1 else "first")
            pieces.append(Piece(cells, rest, rest))
    return pieces


def _cells(row: str, count: int) -> tuple[str, ...]:
    """At most that many. A bar in code or a formula, or else one too many, stays in its cell."""
    row = row.strip().removeprefix("|")
    row = row if row.endswith(r"\|") else row.removesuffix("|")
    texts = _BAR.split(row)
    if len(texts) > count:
        bars = [found.start() for found in _BAR_OR_SPAN.finditer(row) if found[1]]
        if len(bars) < count - 1:
            bars = [found.start() for found in _BAR.finditer(row)]
        bars = bars[: count - 1]
        texts = [row[a + 1 : b] for a, b in zip([-1, *bars], [*bars, len(row)], strict=True)]
    return tuple(_unescaped(text.strip()) for text in texts)


def _unescaped(text: str) -> str:
    """A row is one line, so `<br>` stands for a line break in it, and `\\|` for a bar."""
    if "<" in text:
        text = _BREAK_OR_CODE.sub(lambda found: found[1] or "\n", text)
    if "\\" in text:
        text = _ESCAPED_BAR_OR_FORMULA.sub(lambda found: found[1] or "|", text)
    return text


def _widened(widths: tuple[int, ...], texts: tuple[str, ...]) -> tuple[int, ...]:
    return (*map(max, widths, map(_cell_width, texts)), *widths[len(texts) :])


@lru_cache(512)
def _cell_width(text: str) -> int:
    if text.isascii() and text.isprintable() and is_plain(text):
        return min(len(text), _WIDEST)
    return max(width_of(row.spans) for row in wrap(inline(text), _WIDEST, words=False))


def table_rows(cells: Cells, width: int) -> list[Line]:
    """The widest columns wrap first."""
    natural = cells.columns.widths
    widths = _fitted(natural, width - len(_DIVIDER.text) * (len(natural) - 1))
    if widths is None:
        return _as_fields(cells, width)
    style = "bold" if cells.kind == "head" else ""
    texts = cells.texts + ("",) * (len(widths) - len(cells.texts))
    wrapped = [wrap(inline(text, style), size) for text, size in zip(texts, widths, strict=True)]
    rows = [
        _joined(parts, widths, cells.columns.aligns)
        for parts in zip_longest(*wrapped, fillvalue=Line())
    ]
    rule = Line((decoration("─┼─".join("─" * size for size in widths), "faint"),), separator="")
    if cells.kind == "head":
        return [*rows, rule]
    return [rule, *rows] if cells.kind == "later" and widths != natural else rows


@lru_cache(16)
def _fitted(natural: tuple[int, ...], room: int) -> tuple[int, ...] | None:
    if sum(min(size, _NARROWEST) for size in natural) > room:
        return None
    widths = list(natural)
    for done, column in enumerate(sorted(range(len(natural)), key=natural.__getitem__)):
        widths[column] = min(natural[column], room // (len(natural) - done))
        room -= widths[column]
    return tuple(widths)


def _joined(parts: tuple[Line, ...], widths: tuple[int, ...], aligns: tuple[str, ...]) -> Line:
    spans: Spans = ()
    for part, size, align in zip(parts, widths, aligns, strict=True):
        spare = size - width_of(part.spans)
        left = spare if align == "right" else spare // 2 if align == "center" else 0
        spans += (_DIVIDER, decoration(" " * left), *part.spans, decoration(" " * (spare - left)))
    return Line(tuple(span for span in spans[1:] if span.text))


def _as_fields(cells: Cells, width: int) -> list[Line]:
    rule = Line((decoration("─" * width, "faint"),), separator="")
    if cells.kind == "head":
        return [*wrap(inline(" · ".join(cells.texts), "bold"), width), rule]
    rows = []
    for title, text in zip(cells.columns.titles, cells.texts, strict=False):
        rows += wrap([*inline(title, "muted"), Span(": ", "muted"), *inline(text)], width)
    return [*rows, rule]
