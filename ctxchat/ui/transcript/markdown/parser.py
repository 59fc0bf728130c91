"""The Markdown dialect: CommonMark with tables, strikethrough and formulas.

It departs from CommonMark wherever that would change what an answer says. Raw HTML, entities and
link definitions are text. The block rules here, and the inline rules in `literals`, do the rest.
"""

import re

from markdown_it import MarkdownIt, rules_block
from markdown_it.parser_block import RuleFuncBlockType
from markdown_it.rules_block import StateBlock
from markdown_it.token import Token

from ctxchat.ui.transcript.markdown import literals

NESTING_LIMIT = 16  # a quote counts once and a list twice; deeper markers are shown as text
FORMULA_LINES = 40  # A formula that is never closed ends after this many.
_LONGEST_ROW = 10_000  # characters; a longer line is prose, which is laid out a part at a time

_UNDERLINE = re.compile(r"(?:={3,}|-{3,})\s*")
_NOT_A_QUOTE = re.compile(r">[=\d]|>>> ")
_NUMBER = re.compile(r"[-+*]?[\s$€£]*\d[\d\s.,%]*")
_FORMULA_OPENS = re.compile(r"\A(\$\$|\\\[)(?=.*[\\=^])(?!.*(?:\$\$|\\\]))|(\$\$|\\[\[(])\s*\Z")
_CLOSERS = {"$$": "$$", r"\[": r"\]", r"\(": r"\)"}
_ENDS_A_FORMULA = re.compile(r"```|~~~|#+ ")


class _Parser(MarkdownIt):
    """Leaves addresses alone: `inline` decides which of them can be opened."""

    def validateLink(self, url: str) -> bool:
        return True

    def normalizeLink(self, url: str) -> str:
        return url


def block_tokens(source: str) -> list[Token]:
    """The block structure only; inline content stays as text."""
    return _PARSER.block.parse(source, _PARSER, {}, []) or []


def inline_tokens(source: str) -> list[Token]:
    return _PARSER.inline.parse(source, _PARSER, {}, [])


def _text(state: StateBlock, line: int) -> str:
    """A line without its indentation, and without the markers of the containers around it."""
    return state.src[state.bMarks[line] + state.tShift[line] : state.eMarks[line]]


def _is_short(state: StateBlock, line: int) -> bool:
    return state.eMarks[line] - state.bMarks[line] <= _LONGEST_ROW


def _push(state: StateBlock, kind: str, start: int, end: int, lines: list[str]) -> bool:
    token = state.push(kind, "", 0)
    token.content, token.map = "\n".join(lines), [start, end]
    state.line = end
    return True


def _too_deep(state: StateBlock, start: int, end: int, silent: bool) -> bool:
    """markdown-it's own limit would drop the text."""
    return state.level >= NESTING_LIMIT and rules_block.paragraph(state, start, end, silent)


def _table(state: StateBlock, start: int, end: int, silent: bool) -> bool:
    """Keeps each row whole, because markdown-it would drop any cell beyond the head's last."""
    if not (rules_block.table(state, start, end, True) and _is_short(state, start)):
        return False
    if silent:
        return True
    outer, state.parentType = state.parentType, "table"
    enders, line = state.md.block.ruler.getRules("blockquote"), start + 2
    while (
        line < end
        and not state.isEmpty(line)
        and 0 <= state.sCount[line] - state.blkIndent < 4
        and _is_short(state, line)
        and not any(rule(state, line, end, True) for rule in enders)
    ):
        line += 1
    state.parentType = outer
    return _push(state, "table", start, line, [_text(state, row) for row in range(start, line)])


def _quote(state: StateBlock, start: int, end: int, silent: bool) -> bool:
    """`>= 5`, `>90%` and Python's prompt keep their signs."""
    if _NOT_A_QUOTE.match(state.src, state.bMarks[start] + state.tShift[start]):
        return False
    return rules_block.blockquote(state, start, end, silent)


def _list(state: StateBlock, start: int, end: int, silent: bool) -> bool:
    """In a column of figures, `- 30` below `100` is a subtraction."""
    continues = silent and state.parentType == "paragraph"
    if continues and all(_NUMBER.fullmatch(_text(state, line)) for line in (start - 1, start)):
        return False
    return rules_block.list_block(state, start, end, silent)


def _underlined(state: StateBlock, start: int, end: int, silent: bool) -> bool:
    """Only one line with a real rule beneath is a heading. A lone `=` or `-` is a sign."""
    is_ruled = start + 1 < end and _UNDERLINE.fullmatch(_text(state, start + 1))
    return bool(is_ruled) and rules_block.lheading(state, start, start + 2, silent)


def _formula(state: StateBlock, start: int, end: int, silent: bool) -> bool:
    """The lines of a formula stay together, so that none is taken for a bullet or a heading."""
    first = _text(state, start)
    opens = _is_short(state, start) and ("$$" in first or "\\" in first)
    if not (found := opens and _FORMULA_OPENS.search(first)):
        return False
    opener = found[1] or found[2]
    if (opener == "$$" and first.count("$$") % 2 == 0) or state.is_code_block(start):
        return False
    if silent:
        return True
    last = start
    for line in range(start + 1, min(end, start + FORMULA_LINES)):
        if state.isEmpty(line):
            if first.strip() != opener:
                break
            continue
        if state.sCount[line] < state.blkIndent or _ENDS_A_FORMULA.match(_text(state, line)):
            break
        last = line
        if _CLOSERS[opener] in _text(state, line):
            break
    lines = [_text(state, line) for line in range(start, last + 1)]
    return _push(state, "formula", start, last + 1, lines)


def _dialect() -> MarkdownIt:
    parser = _Parser("commonmark", {"html": False}).enable(["table", "strikethrough"])
    parser.disable(["reference", "html_block", "html_inline", "autolink", "entity"])
    blocks, inline = parser.block.ruler, parser.inline.ruler
    replaced: list[tuple[str, RuleFuncBlockType, list[str]]] = [  # and the blocks that each can end
        ("table", _table, ["paragraph"]),
        ("blockquote", _quote, ["paragraph", "blockquote", "list"]),
        ("list", _list, ["paragraph", "blockquote"]),
        ("lheading", _underlined, []),
    ]
    for name, rule, ends in replaced:
        blocks.at(name, rule, {"alt": ends})
    blocks.before("table", "too_deep", _too_deep)
    blocks.before("lheading", "formula", _formula, {"alt": ["paragraph", "blockquote"]})
    inline.before("escape", "formula", literals.formula)
    inline.at("escape", literals.escape)
    inline.at("emphasis", literals.emphasis)
    inline.at("link", literals.real_link)
    return parser


_PARSER = _dialect()
