"""Splits a command line into the plain commands that it would run, or declines to.

Only lists and pipelines of commands with fixed words are understood. The grammar, tree-sitter's,
differs from Bash in small ways, so it is trusted only to find the tokens. Each token, and each gap
between two, is then checked against the narrow form that both read alike.
"""

import re
from collections.abc import Iterator
from functools import cache
from typing import TYPE_CHECKING

from ctxchat.core.tools.patterns import Word

if TYPE_CHECKING:
    from tree_sitter import Language, Node

LONGEST_LINE = 20_000

_GROUPS = frozenset(
    {"program", "list", "pipeline", "subshell", "negated_command"}
    | {"redirected_statement", "command", "command_name"}
)
_WORDS = frozenset(
    {"word", "number", "string", "raw_string", "concatenation", "variable_assignment"}
)
_SEPARATORS = frozenset({"&&", "||", ";", "|", "|&", "&", ")"})
_OPENERS = frozenset({"(", "!"})
_RESERVED = frozenset(
    {"if", "then", "elif", "else", "fi", "case", "esac", "for", "select", "while", "until", "do"}
    | {"done", "in", "function", "time", "coproc", "{", "}", "[[", "]]", "!"}
)
# In some East Asian locales, Bash takes a backslash for the second half of the character before.
_MISREAD = re.compile(r"[\x00-\x08\x0b-\x1f\x7f\ud800-\udfff]|[^\x00-\x7f]\\")
_GAP = re.compile(r"(?:[ \t]\\\n|[ \t\n])*")
_HARMLESS_REDIRECTION = re.compile(r"[12]?>&[12]|(?:[12&]?>>?|<)[ \t]*/dev/null")
_HARMLESS_ASSIGNMENT = re.compile(
    r"(?:CI|NO_COLOR|FORCE_COLOR|TERM|COLUMNS|TZ|LANG|LC_ALL|DEBUG|NODE_ENV|RUST_(?:BACKTRACE|LOG)"
    r"|PYTHON(?:UNBUFFERED|DONTWRITEBYTECODE|HASHSEED))=[\w.,:+-]*"
)
_PIECE = re.compile(
    r"""  (?P<bare> [^\s'"\\$`|&;<>()]+ )
        | \\ (?P<escaped> [^\n] )
        | ' (?P<single> [^']* ) '
        | " (?P<double> (?: [^"\\$`] | \\[^\n] )*+ \$? ) "
    """,
    re.VERBOSE,
)
_EXPANDING = re.compile(r"[*?\[]|(?:^|[=:])~")
_BRACES = re.compile(r"\{.*(?:,|\.\.)")


class _NotPlainError(Exception):
    pass


def plain_commands(line: str) -> list[tuple[Word, ...]]:
    """The words of each command. There are none if the line does anything besides running them."""
    if len(line) > LONGEST_LINE or _MISREAD.search(line):
        return []
    try:
        return [_command(words) for words in _split(line.encode()) if words]
    except _NotPlainError:
        return []


def _split(source: bytes) -> list[list[str]]:
    """Each command's words as they are written."""
    commands: list[list[str]] = [[]]
    end, previous = 0, ";"
    for token in _tokens(source):
        gap, text = source[end : token.start_byte].decode(), (token.text or b"").decode()
        _require(token.start_byte >= end and _GAP.fullmatch(gap))
        _require(previous != "comment" or gap.startswith("\n"))
        if "\n" in gap.replace("\\\n", ""):
            commands.append([])
        stands_apart = gap or previous in _SEPARATORS - {")"} or previous == "("
        if token.type in _SEPARATORS:
            commands.append([])
        elif token.type in _OPENERS:  # "((" would open arithmetic, which can run commands.
            _require(not commands[-1] and stands_apart and (gap or previous != "("))
        elif token.type == "file_redirect":
            _require(gap and (commands[-1] or previous == ")"))
            _require(_HARMLESS_REDIRECTION.fullmatch(text))
        elif token.type == "comment":
            _require(stands_apart and "\n" not in text)
        else:
            _require(token.type in _WORDS and stands_apart)
            commands[-1].append(text)
        end, previous = token.end_byte, token.type
    _require(not source[end:].strip(b" \t\n"))
    return commands


def _tokens(source: bytes) -> Iterator["Node"]:
    from tree_sitter import Parser

    root = Parser(_grammar()).parse(source).root_node
    _require(not root.has_error)
    waiting = [root]
    while waiting:
        node = waiting.pop()
        if node.type in _GROUPS:
            waiting += reversed(node.children)
        else:
            yield node


@cache
def _grammar() -> "Language":
    import tree_sitter_bash
    from tree_sitter import Language

    return Language(tree_sitter_bash.language())


def _command(written: list[str]) -> tuple[Word, ...]:
    harmless = (n for n, word in enumerate(written) if not _HARMLESS_ASSIGNMENT.fullmatch(word))
    words = tuple(map(_word, written[next(harmless, 0) :]))
    name = words[0]
    _require(name.text and "=" not in name.text and name.text not in _RESERVED)
    _require(not name.expands or re.fullmatch(r"~/[\w./-]+", name.text))
    return words


def _word(written: str) -> Word:
    text, unquoted, at = "", "", 0
    while at < len(written):
        if not (piece := _PIECE.match(written, at)):
            raise _NotPlainError
        value = piece[piece.lastgroup or 0]
        text += re.sub(r'\\([$`"\\])', r"\1", value) if piece.lastgroup == "double" else value
        unquoted += piece["bare"] or "_"
        at = piece.end()
    _require(written and written[0] != "#" and not _BRACES.match(unquoted, unquoted.find("{")))
    return Word(text, expands=bool(_EXPANDING.search(unquoted)))


def _require(condition: object) -> None:
    if not condition:
        raise _NotPlainError
