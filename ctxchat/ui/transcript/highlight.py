"""Code to coloured spans. Importing this loads Pygments."""

from functools import cache, lru_cache

from pygments.lexer import Lexer
from pygments.lexers import get_all_lexers, get_lexer_by_name
from pygments.token import Token

from ctxchat.ui.transcript.lines import Span

_STYLES: dict[tuple[str, ...], str] = {
    Token.Comment: "comment",
    Token.Comment.Preproc: "keyword",
    Token.Keyword: "keyword",
    Token.Keyword.Constant: "number",
    Token.Keyword.Type: "type",
    Token.Operator.Word: "keyword",
    Token.Literal.String: "string",
    Token.Literal.Number: "number",
    Token.Name.Attribute: "type",
    Token.Name.Builtin: "type",
    Token.Name.Class: "type",
    Token.Name.Exception: "type",
    Token.Name.Decorator: "function",
    Token.Name.Function: "function",
    Token.Name.Tag: "function",
    Token.Name.Variable: "number",
    Token.Generic.Inserted: "success",
    Token.Generic.Deleted: "failed",
    Token.Generic.Heading: "bold",
    Token.Generic.Subheading: "function",
    Token.Generic.Prompt: "muted",
}
_ALIASES = {"yml": "yaml", "jsonc": "json", "htm": "html", "h": "c", "patch": "diff"}


def highlight(code: str, language: str, background: str) -> list[Span]:
    """Spans that join to exactly `code`. An unknown language is never guessed at."""
    lexer = _lexer(language.lower())
    if lexer is None:
        return [Span(code, background)]
    spans = []
    start = end = 0
    current = background
    # Only the tokens' lengths are used, so a lexer that drops or adds text cannot alter the code.
    for _, token, text in lexer.get_tokens_unprocessed(code + "\n"):
        if (style := _style_of(token, background)) != current and text != " ":
            spans.append(Span(code[start:end], current))
            start, current = end, style
        end += len(text)
    spans.append(Span(code[start:], current))
    return [span for span in spans if span.text]


@lru_cache(32)
def _lexer(language: str) -> Lexer | None:
    name = _ALIASES.get(language, language)
    # Asking Pygments for a name it lacks makes it scan every installed package for plug-ins.
    if any(name in aliases for _, aliases, _, _ in get_all_lexers(plugins=False)):
        return get_lexer_by_name(name, startinline=True)
    return None


@cache
def _style_of(token: tuple[str, ...], background: str) -> str:
    if token in _STYLES:
        return f"{background} {_STYLES[token]}"
    return _style_of(token[:-1], background) if token else background
