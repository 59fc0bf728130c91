"""One piece at one width, as rows. Markdown and Pygments load when a piece first needs them."""

from functools import lru_cache
from typing import assert_never

from ctxchat.ui.transcript import pieces as p
from ctxchat.ui.transcript.lines import Line, Span, Spans, clip, cut, decoration, width_of, wrap

COPY = decoration(" copy ", "code muted")
_NARROWEST = 10  # cells of text that a margin must leave
_CODE_EDGE, _CODE_WRAPPED = decoration(" ", "code"), decoration("↪", "code faint")


@lru_cache(400)
def lay_out(piece: p.Piece, width: int, coloured: bool = True) -> tuple[Line, ...]:
    """At least one row, none wider than `width` (from 12 cells up)."""
    first, rest = _margin(piece.first, width), _margin(piece.rest, width)
    room = width - width_of(first)
    note = piece.note if room - len(piece.note) - 2 >= _NARROWEST else ""
    rows: list[Line] = []
    for row in _body(piece.body, room - (len(note) + 2 if note else 0), coloured):
        if rows:
            rows.append(Line(rest + row.spans, row.separator))
        else:
            rows.append(Line(first + row.spans, row.separator and piece.separator))
    if note:
        rows[0] = Line(
            _spread(rows[0].spans, decoration(note + " ", "muted"), width), rows[0].separator
        )
    return (
        tuple(_on(piece.background, row, width) for row in rows)
        if piece.background
        else tuple(rows)
    )


def _margin(spans: Spans, width: int) -> Spans:
    excess = width_of(spans) + _NARROWEST - width
    return tuple(cut(spans, excess, excess + width)) if excess > 0 else spans


def _body(body: p.Body, width: int, coloured: bool) -> list[Line]:
    match body:
        case p.PlainText(spans, one_row):
            return [Line(clip(spans, width))] if one_row else wrap(spans, width)
        case p.InlineMarkdown(text, style):
            from ctxchat.ui.transcript.markdown.inline import inline

            return wrap(inline(text, style), width)
        case p.Cells():
            from ctxchat.ui.transcript.markdown.tables import table_rows

            return table_rows(body, width)
        case p.CodeLabel(text):
            return _code_label(text, width)
        case p.Code(text, language):
            return _code(text, language if coloured else "", width)
        case p.Rule():
            return [Line((Span("─" * width, "faint", source="---"),))]
        case _:
            assert_never(body)


def _code_label(text: str, width: int) -> list[Line]:
    rows = wrap([decoration(text, "code muted")], width - len(COPY.text) - 2)
    ends = [COPY] + [_CODE_EDGE] * (len(rows) - 1)
    return [
        Line(_spread((_CODE_EDGE, *row.spans), end, width, "code"), separator="")
        for row, end in zip(rows, ends, strict=True)
    ]


def _code(text: str, language: str, width: int) -> list[Line]:
    spans = [Span(text, "code")]
    if language:
        from ctxchat.ui.transcript.highlight import highlight

        spans = highlight(text, language, "code")
    rows = []
    for row in wrap(spans, width - 2, words=False):
        edge = _CODE_EDGE if row.separator else _CODE_WRAPPED
        padding = decoration(" " * (width - 1 - width_of(row.spans)), "code")
        rows.append(Line((edge, *row.spans, padding), row.separator))
    return rows


def _spread(left: Spans, right: Span, width: int, style: str = "") -> Spans:
    return (*left, decoration(" " * (width - width_of(left) - len(right.text)), style), right)


def _on(background: str, row: Line, width: int) -> Line:
    spans = [Span(s.text, f"{background} {s.style}", s.link, s.source) for s in row.spans]
    return Line((*spans, decoration(" " * (width - width_of(spans)), background)), row.separator)
