"""Turns block tokens into pieces, each with the margins of the lists and quotes around it."""

import re
from collections.abc import Callable
from functools import partial

from markdown_it.token import Token
from msgspec import Struct

from ctxchat.core.text import one_line
from ctxchat.ui.transcript.lines import Span, Spans, decoration
from ctxchat.ui.transcript.markdown.tables import head_of, with_rows
from ctxchat.ui.transcript.pieces import (
    INDENT,
    Body,
    Code,
    CodeLabel,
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
_LEAVES = {"paragraph_open", "heading_open", "table", "formula", "fence", "code_block", "hr"}

Margins = tuple[Spans, Spans]


class Leaf(Struct):
    """A block that holds no other. The source need not keep the finished start of a long one."""

    lines: range
    pieces: list[Piece]
    finished: list[Piece] = []  # the pieces of that start
    spare: range = range(0)  # its lines, apart from those that open the block
    filler: tuple[str, ...] = ()  # the lines that take their place


def _paragraph(text: str, lines: range, margins: Margins, kept: list[Piece]) -> Leaf:
    content = text.split("\n")
    skipped = 2 if kept else 0
    runs = prose_runs(content[skipped:])
    # A table may yet claim the last two lines, and the one before them would end the paragraph.
    done = max(len(runs) - 3, 0) if len(content) == len(lines) else 0
    leaf = _growing(lines, runs, done, InlineMarkdown, margins, kept)
    # Whatever line continued the paragraph does so after a number too, and none underlines it.
    leaf.spare, leaf.filler = lines[1 : skipped + sum(map(len, runs[:done]))], ("0",)
    return leaf


def _code(token: Token, lines: range, margins: Margins, kept: list[Piece]) -> Leaf:
    label = one_line(token.info, 400)
    content = token.content.removesuffix("\n").split("\n") if token.content else []
    is_fenced = token.type == "fence"
    runs = code_runs(content[1:] if kept and not is_fenced else content)
    done = max(len(runs) - 1, 0)
    body = partial(Code, language=label.partition(" ")[0][:40])
    leaf = _growing(lines, runs, done, body, margins, kept or [Piece(CodeLabel(label), *margins)])
    leaf.spare = lines[1 : (is_fenced or bool(kept)) + sum(map(len, runs[:done]))]
    return leaf


def _growing(
    lines: range,
    runs: list[Run],
    done: int,
    body: Callable[[str], Body],
    margins: Margins,
    kept: list[Piece],
) -> Leaf:
    first, rest = margins
    finished = kept + pieces_of(runs[:done], body, rest if kept else first, rest)
    growing = pieces_of(runs[done:], body, rest if finished else first, rest)
    return Leaf(lines, finished + growing, finished)


def _table(text: str, lines: range, margins: Margins, kept: list[Piece]) -> Leaf:
    titles, rule, *rows = text.split("\n")
    finished = with_rows(kept or [head_of(titles, rule, *margins)], rows[:-1])
    return Leaf(lines, with_rows(finished, rows[-1:]), finished, lines[2:-1])


class Opening(Struct, frozen=True):
    """Where a list item or a quote begins."""

    line: int
    is_quote: bool
    is_filled: bool  # its first block starts on this line, at the indentation of the others


class Restart(Struct):
    """A block or list item from whose line parsing could begin afresh."""

    line: int
    pieces: int  # how many come before it
    is_item: bool
    inside: list[Opening]  # the items and quotes around it, outermost first


class _Container(Struct):
    marker: Spans  # for its first row
    indent: Spans
    opening: Opening | None = None
    is_bullet: bool = False


class BlockWalker:
    """One pass over the block tokens of a source."""

    def __init__(self, lines: list[str], start: int, kept: dict[int, list[Piece]], marker: Spans):
        """The lines before `start` only open containers. `kept` has each `Leaf.finished`."""
        self.pieces: list[Piece] = []
        self.restarts: list[Restart] = []
        self.last: Leaf | None = None
        self._lines = lines
        self._start = start
        self._kept = kept
        self._containers = [_Container(marker, INDENT)]
        self._marked = 0  # how many containers have shown their marker
        self._lists = 0  # how many are open

    def read(self, tokens: list[Token]) -> None:
        for index, token in enumerate(tokens):
            match token.type:
                case "bullet_list_open" | "ordered_list_open":
                    self._begin(token)
                    self._lists += 1
                case "bullet_list_close" | "ordered_list_close":
                    self._lists -= 1
                case "list_item_open":
                    if not tokens[index - 1].type.endswith("list_open"):
                        self._begin(token)
                    self._open_item(token, _opening(token, tokens[index + 1]))
                case "blockquote_open":
                    self._begin(token)
                    opening = _opening(token, tokens[index + 1])
                    self._containers.append(_Container(_QUOTE, _QUOTE, opening))
                case "list_item_close" | "blockquote_close":
                    self._close()
                case kind if kind in _LEAVES:
                    self._begin(token)
                    leaf = self._leaf(token, tokens[index + (token.nesting > 0)].content)
                    if leaf.lines.start >= self._start:
                        self.pieces += leaf.pieces
                        self.last = leaf

    def _begin(self, token: Token) -> None:
        """Blocks are a row apart; in lists and quotes, only where the author left one."""
        line = _lines_of(token).start
        if line <= self._start or self._marked < len(self._containers):
            return
        if token.level == 0 or not self._lines[line - 1].strip("> \t"):
            self.pieces.append(Piece(PlainText(), *self._margins()))
        inside = [container.opening for container in self._containers if container.opening]
        self.restarts.append(Restart(line, len(self.pieces), token.tag == "li", inside))

    def _open_item(self, token: Token, opening: Opening) -> None:
        """Numbers are shown as they were written, and so is a plus, which may be a sign."""
        if token.info or token.markup == "+":
            marker = Span(f"{token.info}{token.markup} ", "assistant")
        else:
            bullet = _BULLETS[(self._lists - 1) % len(_BULLETS)]
            marker = Span(f"{bullet} ", "assistant", source=f"{token.markup} ")
        indent = decoration(" " * len(marker.text))
        self._containers.append(_Container((marker,), (indent,), opening, not token.info))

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

    def _leaf(self, token: Token, text: str) -> Leaf:
        lines = _lines_of(token)
        kept = self._kept.get(lines.start, [])
        match token.type:
            case "hr":
                return Leaf(lines, [Piece(Rule(), *self._margins())])
            case "fence" | "code_block":
                return _code(token, lines, self._margins(), kept)
            case "table":
                return _table(text, lines, self._margins(), kept)
            case "formula":
                return Leaf(lines, pieces_of([[text]], InlineMarkdown, *self._margins()))
            case "heading_open":
                heading = partial(InlineMarkdown, style=_HEADINGS.get(token.tag, "bold"))
                return Leaf(lines, pieces_of([[text]], heading, *self._margins()))
        text = self._without_checkbox(text)
        return _paragraph(text, lines, self._margins(), kept)

    def _without_checkbox(self, text: str) -> str:
        item = self._containers[-1]
        is_item = item.opening and not item.opening.is_quote
        if not (is_item and self._marked < len(self._containers) and (task := _TASK.match(text))):
            return text
        symbol, style = ("☐ ", "muted") if task[1] == " " else ("☑ ", "success")
        if item.is_bullet:
            item.marker = (Span(symbol, style, source=f"- [{task[1]}] "),)
            return text[task.end() :]
        return symbol + text[task.end() :]


def _opening(container: Token, child: Token) -> Opening:
    line = _lines_of(container).start
    is_filled = child.nesting >= 0 and child.type != "code_block" and _lines_of(child).start == line
    return Opening(line, container.type == "blockquote_open", is_filled)


def _lines_of(token: Token) -> range:
    return range(*token.map or (0, 0))
