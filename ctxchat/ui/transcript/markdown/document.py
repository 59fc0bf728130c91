"""Markdown that arrives bit by bit. However it is split, the pieces are those of the whole.

Only a short working copy of the source is parsed again. Finished blocks and list items leave it,
at any depth, and so do the finished lines inside a growing fence, table or paragraph.
"""

import re
from itertools import groupby

from ctxchat.ui.transcript.lines import Spans
from ctxchat.ui.transcript.markdown.blocks import BlockWalker, Leaf, Opening, Restart
from ctxchat.ui.transcript.markdown.parser import FORMULA_LINES, block_tokens
from ctxchat.ui.transcript.pieces import INDENT, Code, Piece

_MARKER = r"[ \t]*(?:>|[-+*]|\d+[.)])"


class Document:
    """The pieces of a Markdown text that may still be growing."""

    def __init__(self, text: str = "", marker: Spans = INDENT) -> None:
        """`marker` stands in the margin of the first row."""
        self.pieces: list[Piece] = []
        self._settled = 0  # how many pieces will never change
        self._source = ""
        self._start = 0  # how many lines of it only open the containers that it starts in
        self._return = ""  # a carriage return that may be half of a line end
        self._marker = marker
        self._kept: dict[int, list[Piece]] = {}  # the finished start of the block at each line
        self.feed(text)

    def feed(self, text: str) -> None:
        text = (self._return + text).replace("\r\n", "\n")
        self._return = "\r" if text.endswith("\r") else ""
        if not (text := text.removesuffix("\r")):
            return
        source = self._source + text
        lines = source.split("\n")
        walker = BlockWalker(lines, self._start, self._kept, self._marker)
        walker.read(block_tokens(source))
        self.pieces[self._settled :] = walker.pieces
        restart = next((r for r in reversed(walker.restarts) if _is_certain(r, lines)), None)
        _drop_blank_lines(lines, walker.last)
        if walker.last:
            self._drop_finished_lines(lines, walker.last, restart)
        if restart:
            self._drop_finished_blocks(lines, restart)
        self._source = "\n".join(lines)

    def _drop_finished_lines(self, lines: list[str], leaf: Leaf, restart: Restart | None) -> None:
        if leaf.spare:
            self._kept[leaf.lines.start] = leaf.finished
            lines[leaf.spare.start : leaf.spare.stop] = leaf.filler
            if restart and restart.line > leaf.lines.start:
                restart.line -= len(leaf.spare) - len(leaf.filler)

    def _drop_finished_blocks(self, lines: list[str], restart: Restart) -> None:
        openers = _openers(lines, restart.inside)
        lines[: restart.line] = openers
        self._settled += restart.pieces
        self._start, self._marker = len(openers), INDENT
        self._kept = {
            line - restart.line + len(openers): kept
            for line, kept in self._kept.items()
            if line >= restart.line
        }


def _openers(lines: list[str], openings: list[Opening]) -> list[str]:
    """The lines that open these containers, with an empty heading in place of their text.

    Nothing can continue a heading, so the line after it always starts a block.
    """
    openers, quotes = [], 0
    for line, on_line in groupby(openings, lambda opening: opening.line):
        opened = list(on_line)
        markers = re.match(rf"((?:{_MARKER}){{{quotes + len(opened)}}})([ \t]*)", lines[line])
        assert markers
        openers.append(markers[1] + (markers[2] if opened[-1].is_filled else " ") + "#")
        quotes += sum(opening.is_quote for opening in opened)
    return openers


def _drop_blank_lines(lines: list[str], last: Leaf | None) -> None:
    """A model can get stuck on newlines. Outside code, a few mean the same as any number."""
    if last and isinstance(last.pieces[-1].body, Code):
        return
    while len(lines) > 2 * FORMULA_LINES and not "".join(lines[-2 * FORMULA_LINES :]).strip(" "):
        del lines[-FORMULA_LINES:-1]


def _is_certain(restart: Restart, lines: list[str]) -> bool:
    """Whether a block starts here whatever follows, and whatever came before.

    Two whole lines decide, because the second can make a table of the first.
    """
    if restart.line + 2 >= len(lines):
        return False
    first, second = lines[restart.line : restart.line + 2]
    return not (restart.is_item and "|" in first and not second.strip(">|:- \t") and "-" in second)
