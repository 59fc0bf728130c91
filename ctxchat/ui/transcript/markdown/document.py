"""Markdown that arrives bit by bit. However it is split, the pieces are those of the whole.

Only a short working copy of the source is parsed again. Finished blocks and list items leave
it, and so do the finished lines inside a growing fence, table or paragraph. What is nested
in one list item or quote stays until that ends.
"""

from markdown_it.token import Token

from ctxchat.ui.transcript.lines import Spans
from ctxchat.ui.transcript.markdown.blocks import BlockWalker, Finished, Restart, has_words
from ctxchat.ui.transcript.markdown.parser import block_tokens
from ctxchat.ui.transcript.pieces import INDENT, Piece

_LONG_LINE = 400


class Document:
    """The pieces of a Markdown text that may still be growing."""

    def __init__(self, text: str = "", marker: Spans = INDENT) -> None:
        """`marker` stands in the margin of the first row."""
        self.pieces: list[Piece] = []
        self._settled = 0  # how many pieces will never change
        self._source = ""
        self._return = ""  # a carriage return that may be half of a line end
        self._marker = marker
        self._number: int | None = None  # of the list item that the source starts with
        self._kept: dict[int, Finished] = {}  # by the block's line in the source
        self._long_line: list[Token] = []  # the source's tokens, while it ends in a long line
        self.feed(text)

    def feed(self, text: str) -> None:
        text = (self._return + text).replace("\r\n", "\n")
        self._return = "\r" if text.endswith("\r") else ""
        if not (text := text.removesuffix("\r")):
            return
        tokens = self._extended(text) or block_tokens(self._source + text)
        self._source += text
        lines = self._source.split("\n")
        walker = BlockWalker(lines, self._kept, self._marker, self._number)
        walker.read(tokens)
        self.pieces[self._settled :] = walker.pieces
        self._shorten(lines, walker)
        source = "\n".join(lines)
        is_long = len(lines[-1]) > _LONG_LINE and has_words(lines[-1])
        self._long_line = tokens if is_long and len(source) == len(self._source) else []
        self._source = source

    def _extended(self, text: str) -> list[Token]:
        """More of a long line of prose or code cannot change the structure around it."""
        tokens = self._long_line
        last = next((i for i in reversed(range(len(tokens))) if tokens[i].nesting >= 0), None)
        if last is None or "\n" in text:
            return []
        leaf = tokens[last]
        line = leaf.content.rpartition("\n")[2]
        if len(line) <= _LONG_LINE or not has_words(line):
            return []
        if leaf.type == "fence":
            leaf.content += text
        elif leaf.type == "inline" and tokens[last - 1].type == "paragraph_open":
            spaces = self._source[len(self._source.rstrip()) :]
            leaf.content += (spaces + text).rstrip()
        else:
            return []
        return tokens

    def _shorten(self, lines: list[str], walker: BlockWalker) -> None:
        restart = next((r for r in reversed(walker.restarts) if _is_certain(r, lines)), None)
        if walker.last:
            line, leaf = walker.last
            if leaf.spare and leaf.kept:
                self._kept[line] = leaf.kept
                del lines[leaf.spare.start : leaf.spare.stop]
                if restart and restart.line > line:
                    restart.line -= len(leaf.spare)
        if restart and restart.pieces:
            del lines[: restart.line]
            self._settled += restart.pieces
            self._marker, self._number = INDENT, restart.number
            self._kept = {
                line - restart.line: kept
                for line, kept in self._kept.items()
                if line >= restart.line
            }


def _is_certain(restart: Restart, lines: list[str]) -> bool:
    """Whether a block starts here whatever follows, and whatever came before.

    Two whole lines decide, because the second can make a table of the first.
    """
    if restart.line + 2 >= len(lines):
        return False
    first, second = lines[restart.line : restart.line + 2]
    return not (restart.is_item and "|" in first and not second.strip("|:- \t") and "-" in second)
