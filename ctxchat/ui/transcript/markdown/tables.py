"""Fits a table's rows to the width, by wrapping its widest columns first."""

from functools import lru_cache
from itertools import zip_longest

from ctxchat.ui.transcript.lines import Line, Span, Spans, decoration, width_of, wrap
from ctxchat.ui.transcript.markdown.inline import inline
from ctxchat.ui.transcript.pieces import Cells

_WIDEST = 200
_NARROWEST = 6  # with less for a column, each row is shown as a list of fields
_DIVIDER = Span(" │ ", "faint", source=" | ")


@lru_cache(512)
def cell_width(text: str) -> int:
    return max(width_of(row.spans) for row in wrap(inline(text), _WIDEST, words=False)) or 1


def table_rows(cells: Cells, width: int) -> list[Line]:
    natural = cells.columns.widths
    widths = _fitted(natural, width - len(_DIVIDER.text) * (len(natural) - 1))
    if widths is None:
        return _as_fields(cells, width)
    style = "bold" if cells.kind == "head" else ""
    wrapped = [
        wrap(inline(text, style), size) for text, size in zip(cells.texts, widths, strict=True)
    ]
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
    for title, text in zip(cells.columns.titles, cells.texts, strict=True):
        rows += wrap([*inline(title, "muted"), Span(": ", "muted"), *inline(text)], width)
    return [*rows, rule]
