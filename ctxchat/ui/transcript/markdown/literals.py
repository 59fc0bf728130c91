"""Inline rules that keep Markdown from eating text that was never meant as markup.

Models write arithmetic, paths, globs and formulas outside code spans. Where a mark could be
either markup or text, it stays on screen: a stray asterisk costs less than a changed number.
"""

import re
import unicodedata

from markdown_it.rules_inline import StateInline, link
from markdown_it.rules_inline.state_inline import Delimiter

_CJK = "\u2e80-\u9fff\uac00-\ud7af\uf900-\ufaff\uff00-\uffef"
_WORD = rf"[^\W_{_CJK}]"  # a letter or digit of a script that puts spaces between words
_IS_CJK = re.compile(f"[{_CJK}]")

# Emphasis.

_RUN = re.compile(r"\*+|_+")
_NAME_OR_GLOB = re.compile(
    r"""__(?:[a-z][a-z\d_]{0,60}|[A-Z][A-Z\d_]{0,60})__  # a special name in Python or C
      | \*\*/(?:[\w.-]{1,60}/){0,9}\*+(?:/\*+)?(?![\w*])  # any folder, then any name""",
    re.VERBOSE,
)
_NEVER_OPENS = re.compile(
    rf"""(?<={_WORD}|[)\]}}\\=^@$])[*_]  # 2*3, f(x)*y
       | (?<=[{_CJK}])(?<=\w)\*(?=\w)  # the same with Chinese names
       | (?<=[/.])(?<!\*/)(?!\*\*\w)[*_]  # src/*.py, a.*b, /_next_
       | \*[./,;)\]}}]  # *.py, */5, count(*)
       | \*+[,;)\]]
       | (?<=\w[|"'′!%])\*[\w|"'(]  # |x|*|y|, "a"*n, 5%*2
       | (?<=\w_)\*|(?<=_\*)_  # test_*_case""",
    re.VERBOSE,
)
_NEVER_CLOSES = re.compile(
    rf"""\*{_WORD} | (?<={_WORD}|\))\*\*?[\d(]  # x*y, x**2, x**(n - 1)
       | (?<=[(\[/\\^])\*(?!\*)  # count(*), src/*
       | (?<=[(,])\*\*{_WORD}  # f(a,**b)
       | (?:(?<=\bint)|(?<=\bchar)|(?<=\bvoid))\*(?!\*\s*$)(?!\*)  # a pointer in C
       | _+(?:[/(]|\.\w)  # _a_.py""",
    re.VERBOSE,
)


def emphasis(state: StateInline, silent: bool) -> bool:
    """As in CommonMark, but never within arithmetic or a name, and also beside CJK punctuation."""
    source, start = state.src, state.pos
    if silent or not (run := _RUN.match(source, start, state.posMax)):
        return False
    name = _NAME_OR_GLOB.match(source, start, state.posMax)
    if name or len(run[0]) > 5:
        return _as_text(state, (name or run)[0], silent)
    can_open, can_close, length = state.scanDelims(start, run[0][0] == "*")
    before, after = source[start - 1 : start].strip(), source[run.end() : run.end() + 1].strip()
    if run[0][0] == "*" and before and after:
        is_cjk = _IS_CJK.search(before + after) is not None
        can_open |= is_cjk and _is_punctuation(after) and after not in "，。：；！？、）」』】》”"
        can_close |= (is_cjk or before == ":") and _is_punctuation(before)
    can_open &= not _NEVER_OPENS.match(source, start)
    can_close &= not _NEVER_CLOSES.match(source, start)
    for mark in run[0]:
        state.push("text", "", 0).content = mark
        place = len(state.tokens) - 1
        state.delimiters.append(Delimiter(ord(mark), length, place, -1, can_open, can_close))
    state.pos = run.end()
    return True


def _is_punctuation(character: str) -> bool:
    return unicodedata.category(character)[0] in "PS"


# Backslashes.

_ESCAPE = re.compile(
    r"""\\(?:[_`$\]]|\*(?!\.\w)|\[(?=[^\n]{0,200}\\\]))
      | (?<![^\n])\\[-+\#>] | (?<![^\s(])\\~ | (?<=\d)\\\.(?=\s)""",
    re.VERBOSE,
)
_PATH_OR_PATTERN = re.compile(r"\\[\w\\.(](?<!\\_)(?<!\d\\\.)|\b[A-Za-z]:\\|[.%¯]\\")


def escape(state: StateInline, silent: bool) -> bool:
    """A backslash goes only if it guards a mark of Markdown, outside a path or a pattern."""
    source, start = state.src, state.pos
    if source[start] != "\\":
        return False
    pair = source[start : min(start + 2, state.posMax)].removesuffix("\n")
    if _ESCAPE.match(source, start) and not _PATH_OR_PATTERN.search(_word_at(source, start)):
        _as_text(state, pair[1:], silent)
        state.pos += 1
        return True
    return _as_text(state, pair if pair[1:] in "\\_[$" else "\\", silent)


def _word_at(source: str, at: int) -> str:
    before, after = source[max(at - 200, 0) : at + 1], source[at : at + 200]
    return before.rsplit(maxsplit=1)[-1][:-1] + after.split(maxsplit=1)[0]


def _as_text(state: StateInline, text: str, silent: bool) -> bool:
    if not silent:
        state.append_pending(text)
    state.pos += len(text)
    return True


# Links.

_ADDRESS_FOLLOWS = re.compile(r"\]\(\s*<?(?:(\w+:)|[^\s()]*(?:[/#]|\.[A-Za-z]))")
_INDEXED = re.compile(rf"{_WORD}|[_)\]]")


def real_link(state: StateInline, silent: bool) -> bool:
    """`handlers[name](event)` is a call, so a link must lead to something like an address."""
    start = state.pos
    if state.src[start] != "[" or (end := state.md.helpers.parseLinkLabel(state, start, True)) < 0:
        return False
    if not (address := _ADDRESS_FOLLOWS.match(state.src, end)):
        return False
    is_index = start > 0 and not address[1] and _INDEXED.match(state.src, start - 1)
    return not is_index and link(state, silent)


# Formulas.

_FORMULA = re.compile(
    r"""(?<![A-Za-z\d$])\$\$ (?P<display>(?:\\.|[^$`\\])+) \$\$(?!\$)
      | (?<![A-Za-z\d$/])\$ (?P<dollars>(?:\\.|[^$`\\\n])+) \$
        (?![\d${_]|\((?!\w+\)\s)|[A-Za-z](?<!\$(?=(?:th|st|nd|rd)\b)[a-z]))
      | (?<![A-Za-z\d^])(?<!s/)(?<!\\\))\\\( (?P<round>(?:\\[^()]|[^`\\])+) \\\)
      | (?<![A-Za-z\d^])\\\[ (?P<square>(?:\\[^\[\]]|[^`\\])+) \\\]""",
    re.VERBOSE | re.DOTALL,
)
_LATEX = re.compile(r"\\[A-Za-z,;%{]|[\w})]\^|_\{")
_NOT_MATHS = re.compile(rf'["@#{_CJK}]|\*\*|\A[=/*,;:)}}]|\A\{{\w+\}}|(?<![\^_])[-+*/=,;:(]\Z')
_OPERATION = re.compile(r"[=+<>_]")
_LETTERS = re.compile(r"[^\W\d_]{2,}")
_PROSE = re.compile(r"(?<!\S)[^\W\d_]{3,}(?![^\s,.])")


def formula(state: StateInline, silent: bool) -> bool:
    """A formula is one token, so no mark inside it is taken for Markdown."""
    if state.src[state.pos] not in "$\\":
        return False
    found = _FORMULA.match(state.src, state.pos, state.posMax)
    if not found or not found.lastgroup or not _is_maths(found[found.lastgroup], found.lastgroup):
        return False
    if not silent:
        token = state.push("formula", "", 0)
        token.content, token.markup = found[found.lastgroup], found[0]
    state.pos = found.end()
    return True


def _is_maths(inside: str, delimiters: str) -> bool:
    """Whether this is a formula, and not what lies between two prices or shell variables."""
    body = inside.strip()
    if not body or (delimiters == "dollars" and inside[0].isspace() != inside[-1].isspace()):
        return False
    if _LATEX.search(body) or (inside[0] == "\n" and delimiters != "dollars"):
        return True
    if _NOT_MATHS.search(body):
        return False
    has_operation = _OPERATION.search(body) is not None
    if delimiters == "dollars":
        if inside != body and not has_operation:
            return False
        if not has_operation and any(map(str.islower, re.findall(r"\w{4,}", body))):
            return False
        return not (" " in body and (_PROSE if has_operation else _LETTERS).search(body))
    if delimiters == "square" and inside == body:
        return has_operation
    return has_operation or not (" " in body and _LETTERS.search(body))
