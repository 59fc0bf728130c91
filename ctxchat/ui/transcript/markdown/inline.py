"""Inline Markdown to spans."""

import re
from collections.abc import Iterator
from itertools import takewhile

from markdown_it.token import Token

from ctxchat.ui.transcript.lines import Span
from ctxchat.ui.transcript.markdown.parser import inline_tokens

_MARKUP = re.compile(r"[\n\\`*_~\[$]")
_ADDRESS = re.compile(r"https?://[!#-&*-;=?-Z^-z~]*(?:\([\w.-]*\)|[\w/=#])", re.ASCII)
_OPENABLE = re.compile(r"https?://\S+", re.IGNORECASE)
_STYLES = {"strong_open": "bold", "em_open": "italic", "s_open": "strike", "link_open": "link"}


def is_plain(text: str) -> bool:
    return not _MARKUP.search(text)


def inline(text: str, style: str = "") -> list[Span]:
    if is_plain(text):
        return list(_with_addresses(text, style))
    return [span for span in _spans(inline_tokens(text), style) if span.text]


def _spans(tokens: list[Token], base: str) -> Iterator[Span]:
    styles, link, after_link = [base], "", Span("")
    for index, token in enumerate(tokens):
        match token.type:
            case "link_open":
                address = str(token.attrs["href"])
                label = takewhile(lambda t: t.type != "link_close", tokens[index:])
                named = address and address != "".join(t.content for t in label)
                link, after_link = _openable(address), _destination(token, address if named else "")
            case "link_close":
                link = ""
                yield after_link
            case "softbreak" | "hardbreak":
                yield Span("\n")
            case "code_inline":
                yield Span(token.content, f"{styles[-1]} inline-code", link)
            case "formula":
                from ctxchat.ui.transcript.markdown.maths import as_unicode

                yield Span(as_unicode(token.content) or token.markup, f"{styles[-1]} maths", link)
            case "image":
                yield Span(f"[image: {token.content}]" if token.content else "[image]", "muted")
                yield _destination(token, str(token.attrs["src"]))
            case _ if link:
                yield Span(token.content, styles[-1], link)
            case _:
                yield from _with_addresses(token.content, styles[-1])
        if token.nesting > 0:
            styles.append(_added(styles[-1], _STYLES[token.type]))
        elif token.nesting < 0 and len(styles) > 1:
            styles.pop()


def _added(style: str, name: str) -> str:
    return style if name in style.split() else f"{style} {name}"


def _destination(token: Token, address: str) -> Span:
    """A link always shows where it leads, since its label can claim anything."""
    if address.startswith("data:"):
        address = "data:…"
    shown = f'{address} "{title}"'.lstrip() if (title := token.attrs.get("title")) else address
    return Span(shown and f" ({shown})", "muted", _openable(address))


def _openable(address: str) -> str:
    return address if _OPENABLE.fullmatch(address) and address.isprintable() else ""


def _with_addresses(text: str, style: str) -> Iterator[Span]:
    start = 0
    for found in _ADDRESS.finditer(text):
        yield Span(text[start : found.start()], style)
        yield Span(found[0], f"{style} link", found[0])
        start = found.end()
    yield Span(text[start:], style)
