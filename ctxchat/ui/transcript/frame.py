"""Paints the rows in view, with find marks, the selection and the position indicator."""

from collections.abc import Sequence
from functools import lru_cache

from rich.cells import cell_len
from rich.segment import Segment
from rich.style import Style
from textual.color import Color
from textual.filter import LineFilter
from textual.geometry import Size
from textual.selection import Selection
from textual.strip import Strip

from ctxchat.ui.theme import colours
from ctxchat.ui.transcript import selection
from ctxchat.ui.transcript.lines import Line, Span, cut, decoration, width_of
from ctxchat.ui.transcript.search import TextSearch
from ctxchat.ui.transcript.viewport import Position, Row, Viewport

STYLES = {  # Rich style definitions, with the theme's colours in braces
    "bold": "bold",
    "italic": "italic",
    "underline": "underline",
    "strike": "strike",
    "muted": "{muted}",
    "faint": "{faint}",
    "user": "{user}",
    "said": "on {user-background}",
    "assistant": "{assistant}",
    "tool": "{tool}",
    "success": "{outcome-success}",
    "degraded": "{outcome-degraded}",
    "failed": "{outcome-failed}",
    "heading": "bold {assistant}",
    "link": "underline {link}",
    "inline-code": "{code-inline}",
    "maths": "{code-type}",
    "code": "on {code-background}",
    "comment": "italic {muted}",
    "keyword": "{code-keyword}",
    "string": "{code-string}",
    "number": "{code-number}",
    "function": "{code-function}",
    "type": "{code-type}",
    "selected": "{foreground} on {selection}",
    "match": "bold underline {match-text} on {match}",
    "other-match": "underline {foreground} on {faint}",
    "badge": "{foreground} on {panel}",
}
LEFT, RIGHT = 1, 2  # cells beside the text; the last one holds the position indicator
MORE = " ↓ more below · End "
_THUMB = "▐"


class Painter:
    """Turns lines into strips, in one theme and at one width.

    Textual's colour filters run here once for each style, not on every row of every frame.
    """

    def __init__(self, dark: bool, background: Color, filters: Sequence[LineFilter], size: Size):
        self._colours = colours(dark)
        self._background = background
        self._filters = filters
        self.size = size
        self._style = lru_cache(512)(self._make_style)
        self.strip = lru_cache(400)(self._make_strip)

    def _make_style(self, style: str) -> Style:
        base = Style(color=self._colours["foreground"], bgcolor=self._background.rich_color)
        parts = (Style.parse(STYLES[name].format_map(self._colours)) for name in style.split())
        segments = [Segment("", Style.combine([base, *parts]))]
        for line_filter in self._filters:
            segments = line_filter.apply(segments, self._background)
        return segments[0].style or base

    def _make_strip(self, line: Line, edge: str = " ") -> Strip:
        spare = self.size.width - LEFT - 1 - width_of(line.spans)
        texts, styles = [" " * LEFT], [""]
        for span in (*line.spans, Span(" " * spare), Span(edge, "muted" if edge != " " else "")):
            if span.style == styles[-1]:
                texts[-1] += span.text
            elif span.text:
                texts.append(span.text)
                styles.append(span.style)
        segments = map(Segment, texts, map(self._style, styles))
        if spare < 0:
            return Strip(segments).adjust_cell_length(self.size.width, self._style(""))
        return Strip(segments, self.size.width)


def marked(line: Line, start: int, end: int, style: str) -> Line:
    """The line with a style over some characters, decoration excepted."""
    size = len(line.text)
    inside = [
        span if span.source == "" else Span(span.text, f"{span.style} {style}", span.link)
        for span in cut(line.spans, start, min(end, size))
    ]
    return Line((*cut(line.spans, 0, start), *inside, *cut(line.spans, end, size)))


def with_badge(line: Line, badge: str, width: int) -> Line:
    """The line with a label over its right end."""
    room = max(width - len(badge), 0)
    spans = cut(line.spans, 0, room)
    while width_of(spans) > room:
        spans = cut(spans, 0, sum(len(span.text) for span in spans) - 1)
    return Line((*spans, decoration(" " * (room - width_of(spans))), decoration(badge, "badge")))


class Frame:
    """One picture of the transcript."""

    def __init__(
        self,
        rows: list[Row],
        viewport: Viewport,
        painter: Painter,
        search: TextSearch | None,
        chosen: Selection | None,
    ) -> None:
        self.rows = rows
        self.size = painter.size
        self._viewport = viewport
        lines = [line for _, line in self.rows]
        if search:
            lines = [_with_matches(line, position, search) for position, line in self.rows]
        if chosen and self.rows:
            ends = selection.bounded(chosen, self.rows[0][0], self.rows[-1][0])
            for y, (position, _) in enumerate(self.rows):
                if columns := selection.columns(*ends, position):
                    lines[y] = marked(lines[y], *columns, "selected")
        lines += [Line()] * (self.size.height - len(lines))
        thumb = range(0)
        if viewport.top is not None and self.rows:
            lines[-1] = with_badge(lines[-1], MORE, viewport.width)
            thumb = self._thumb()
        self.strips: list[Strip] = [
            painter.strip(line, _THUMB if y in thumb else " ") for y, line in enumerate(lines)
        ]

    def changed_since(self, before: "Frame") -> range:
        """From the first row that differs to the last. Equal rows share one cached strip."""
        changed = [y for y, strip in enumerate(self.strips) if strip is not before.strips[y]]
        return range(changed[0], changed[-1] + 1) if changed else range(0)

    def _thumb(self) -> range:
        height = self._viewport.height
        start, end = (self._viewport.progress(self.rows[y][0]) * height for y in (0, -1))
        size = min(max(round(end - start), 2), height // 3 + 1)
        top = round(start * (height - size) / max(height - (end - start), 1))
        return range(min(top, height - size), top + size)

    def under(self, x: int, y: int) -> tuple[int, Span | None]:
        """The index of the character at a cell, and the span that holds it."""
        line = self.rows[y][1]
        text = line.text
        index = next((i for i in range(len(text)) if cell_len(text[: i + 1]) > x - LEFT), None)
        if index is None or x < LEFT:
            return len(text), None
        at = 0
        for span in line.spans:
            at += len(span.text)
            if at > index:
                return index, span
        return index, None


def _with_matches(line: Line, position: Position, search: TextSearch) -> Line:
    style = "match" if position == search.hit else "other-match"
    for found in search.pattern.finditer(line.text):
        line = marked(line, *found.span(), style)
    return line
