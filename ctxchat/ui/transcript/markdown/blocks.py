"""Turns block tokens into pieces, each with the margins of the lists and quotes around it."""

import re
from collections.abc import Callable
from functools import partial

from markdown_it.token import Token
from msgspec import Struct
from msgspec.structs import replace

from ctxchat.ui.transcript.lines import Span, Spans, decoration
from ctxchat.ui.transcript.markdown.tables import cell_width
from ctxchat.ui.transcript.pieces import (
    INDENT,
    Body,
    Cells,
    Code,
    CodeLabel,
    Columns,
    InlineMarkdown,
    Piece,
    PlainText,
    Rule,
    Run,
    code_runs,
    pieces_of,
    prose_runs,
)

_BULLETS = "•◦▪"
_QUOTE = (decoration("▎ ", "muted"),)
_TASK = re.compile(r"\[([ xX])\] +(?=\S)")
_HEADINGS = {"h1": "heading underline", "h2": "heading"}

Margins = tuple[Spans, Spans]


class Finished(Struct):
    """The finished start of a block, whose lines have been taken out of the source."""

    pieces: list[Piece] = []
    widths: tuple[int, ...] = ()  # of a table's kept rows


class Leaf(Struct):
    """A block's pieces. If it is still growing, the lines in `spare` can give way to `kept`."""

    pieces: list[Piece]
    spare: range = range(0)
    kept: Finished | None = None


def paragraph(text: str, lines: range, margins: Margins, kept: Finished | None) -> Leaf:
    """Its first line always stays in the source, to open the block."""
    content = text.split("\n")
    runs = prose_runs(content[1:] if kept else content)
    # A table may yet claim the last two lines, and the one before them would end the paragraph.
    # What comes to follow the first line must not look like a table's rule.
    can_spare = len(content) == len(lines) and len(runs) > 3 and has_words(runs[-3][0])
    done = len(runs) - 3 if can_spare else 0
    count = sum(map(len, runs[:done])) + (1 if kept else 0)
    return _leaf(runs, done, InlineMarkdown, margins, kept, lines[1:count])


def has_words(line: str) -> bool:
    return any(character.isalnum() for character in line)


def code(token: Token, lines: range, margins: Margins, kept: Finished | None) -> Leaf:
    language = next(iter(token.info.split(maxsplit=1)), "")[:40]
    content = token.content.removesuffix("\n").split("\n") if token.content else []
    runs = code_runs(content)
    done = max(len(runs) - 1, 0) if token.type == "fence" else 0
    start = kept or Finished([Piece(CodeLabel(language), *margins)])
    spare = lines[1 : 1 + sum(map(len, runs[:done]))]
    return _leaf(runs, done, partial(Code, language=language), margins, start, spare)


def _leaf(
    runs: list[Run],
    done: int,
    body: Callable[[str], Body],
    margins: Margins,
    kept: Finished | None,
    spare: range,
) -> Leaf:
    first, rest = margins
    finished = kept.pieces if kept else []
    finished = finished + pieces_of(runs[:done], body, rest if finished else first, rest)
    growing = pieces_of(runs[done:], body, rest if finished else first, rest)
    return Leaf(finished + growing, spare, Finished(finished))


def table(tokens: list[Token], lines: range, margins: Margins, kept: Finished | None) -> Leaf:
    texts = [token.content for token in tokens if token.type == "inline"]
    styles = [str(token.attrs.get("style", "")) for token in tokens if token.type == "th_open"]
    titles, *rows = (
        tuple(texts[at : at + len(styles)]) for at in range(0, len(texts), len(styles))
    )
    kept = kept or Finished(widths=tuple(map(cell_width, titles)))
    finished_widths = _widened(kept.widths, rows[:-1])
    aligns = tuple(style.removeprefix("text-align:") for style in styles)
    columns = Columns(titles, aligns, _widened(finished_widths, rows[-1:]))
    pieces = _refitted(kept.pieces, columns) or [Piece(Cells(titles, columns, "head"), *margins)]
    for row in rows:
        cells = Cells(row, columns, "later" if len(pieces) > 1 else "first")
        pieces.append(Piece(cells, margins[1], margins[1]))
    return Leaf(pieces, lines[2:-1], Finished(pieces[:-1], finished_widths))


def _widened(widths: tuple[int, ...], rows: list[tuple[str, ...]]) -> tuple[int, ...]:
    for row in rows:
        widths = tuple(map(max, widths, map(cell_width, row)))
    return widths


def _refitted(pieces: list[Piece], columns: Columns) -> list[Piece]:
    if pieces and isinstance(pieces[0].body, Cells) and pieces[0].body.columns == columns:
        return list(pieces)
    return [replace(piece, body=replace(piece.body, columns=columns)) for piece in pieces]


class Restart(Struct):
    """A top-level block or list item, from whose line parsing could begin afresh."""

    line: int
    pieces: int  # how many come before it
    is_item: bool
    number: int | None  # an ordered item's


class _Container(Struct):
    marker: Spans  # for its first row
    indent: Spans
    is_item: bool = False


class BlockWalker:
    """One pass over the block tokens of a source."""

    def __init__(
        self, lines: list[str], kept: dict[int, Finished], marker: Spans, number: int | None
    ):
        self.pieces: list[Piece] = []
        self.restarts: list[Restart] = []
        self.last: tuple[int, Leaf] | None = None  # the last leaf that can grow, and its line
        self._lines = lines
        self._kept = kept
        self._first_number = number
        self._containers = [_Container(marker, INDENT)]
        self._marked = 0  # how many containers have shown their marker
        self._numbers: list[int | None] = []  # each open list's next number

    def read(self, tokens: list[Token]) -> None:
        for index, token in enumerate(tokens):
            match token.type:
                case "bullet_list_open" | "ordered_list_open":
                    self._begin(token)
                    self._open_list(token, is_first=index == 0)
                case "bullet_list_close" | "ordered_list_close":
                    self._numbers.pop()
                case "list_item_open":
                    if not tokens[index - 1].type.endswith("list_open"):
                        self._begin(token)
                    self._open_item()
                case "blockquote_open":
                    self._begin(token)
                    self._containers.append(_Container(_QUOTE, _QUOTE))
                case "list_item_close" | "blockquote_close":
                    self._close()
                case (
                    "paragraph_open" | "heading_open" | "table_open" | "fence" | "code_block" | "hr"
                ):
                    self._begin(token)
                    self._leaf(tokens, index)

    def _begin(self, token: Token) -> None:
        """Blocks are a row apart; in lists and quotes, only where the author left one."""
        line = _lines_of(token).start
        is_item = token.type == "list_item_open"
        if self._marked == len(self._containers) and (
            token.level == 0 or not self._lines[line - 1].strip("> \t")
        ):
            self.pieces.append(Piece(PlainText(), *self._margins()))
        if token.level == (1 if is_item else 0):
            number = self._numbers[-1] if is_item else None
            self.restarts.append(Restart(line, len(self.pieces), is_item, number))

    def _open_list(self, token: Token, is_first: bool) -> None:
        if is_first and self._first_number is not None:
            self._numbers.append(self._first_number)
        elif token.type == "ordered_list_open":
            self._numbers.append(int(token.attrs.get("start", 1)))
        else:
            self._numbers.append(None)

    def _open_item(self) -> None:
        if (number := self._numbers[-1]) is None:
            bullet = _BULLETS[(len(self._numbers) - 1) % len(_BULLETS)]
            marker = Span(f"{bullet} ", "assistant", source="- ")
        else:
            marker = Span(f"{number}. ", "assistant")
            self._numbers[-1] = number + 1
        self._containers.append(_Container((marker,), (decoration(" " * len(marker.text)),), True))

    def _close(self) -> None:
        if self._marked < len(self._containers):
            self.pieces.append(Piece(PlainText(), *self._margins()))
        self._containers.pop()
        self._marked = len(self._containers)

    def _margins(self) -> Margins:
        first: Spans = ()
        rest: Spans = ()
        for depth, container in enumerate(self._containers):
            first += container.indent if depth < self._marked else container.marker
            rest += container.indent
        self._marked = len(self._containers)
        return first, rest

    def _leaf(self, tokens: list[Token], index: int) -> None:
        token = tokens[index]
        lines = _lines_of(token)
        kept = self._kept.get(lines.start)
        match token.type:
            case "hr":
                leaf = Leaf([Piece(Rule(), *self._margins())])
            case "fence" | "code_block":
                leaf = code(token, lines, self._margins(), kept)
            case "table_open":
                end = next(i for i in range(index, len(tokens)) if tokens[i].type == "table_close")
                leaf = table(tokens[index:end], lines, self._margins(), kept)
            case "heading_open":
                leaf = self._heading(token, tokens[index + 1].content, kept)
            case _:
                text = self._without_checkbox(tokens[index + 1].content)
                leaf = paragraph(text, lines, self._margins(), kept)
        self.pieces += leaf.pieces
        self.last = lines.start, leaf

    def _heading(self, token: Token, text: str, kept: Finished | None) -> Leaf:
        lines = _lines_of(token)
        if len(lines) > 2:  # several lines with dashes beneath are meant as text and a rule
            text = self._without_checkbox(text)
            above = paragraph(text, lines[:-1], self._margins(), kept)
            return Leaf([*above.pieces, Piece(Rule(), *self._margins())])
        style = _HEADINGS.get(token.tag, "bold")
        return Leaf(pieces_of([[text]], lambda part: InlineMarkdown(part, style), *self._margins()))

    def _without_checkbox(self, text: str) -> str:
        item = self._containers[-1]
        if not (item.is_item and self._marked < len(self._containers)):
            return text
        if not (task := _TASK.match(text)):
            return text
        symbol, style = ("☐ ", "muted") if task[1] == " " else ("☑ ", "success")
        if self._numbers[-1] is None:
            item.marker = (Span(symbol, style, source=f"- [{task[1]}] "),)
            return text[task.end() :]
        return symbol + text[task.end() :]


def _lines_of(token: Token) -> range:
    return range(*token.map or (0, 0))
