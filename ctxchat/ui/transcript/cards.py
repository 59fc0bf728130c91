"""The pieces of any entry. Messages and tool calls are drawn by their own modules."""

import time
from collections.abc import Iterable

from ctxchat.core import entries as e
from ctxchat.core.describe import HEADLINES, describe
from ctxchat.core.text import counted
from ctxchat.ui.theme import OUTCOME_SYMBOLS
from ctxchat.ui.transcript import messages, tools
from ctxchat.ui.transcript.folds import INSIDE, IsOpen, folded, numbered, plain, quiet, sign
from ctxchat.ui.transcript.lines import Span, Spans
from ctxchat.ui.transcript.pieces import GAP, INDENT, Piece, PlainText, Rule, words

_LEVELS: dict[e.Level, tuple[Spans, str]] = {
    "info": (sign("·", "muted"), "muted"),
    "warning": (sign("!", "degraded bold"), "degraded"),
    "error": (sign("✗", "failed"), "failed"),
}
_TIPS = (
    ("@path", "attach a file, PDF or image"),
    ("!command", "run it and add its output to the chat"),
    ("/model", "choose a model"),
    ("/session", "go back to an earlier chat"),
    ("/help", "all commands and keys"),
)
_NAME = (Span("ctxchat", "heading"), Span("  a chat that never runs out of context", "muted"))

WELCOME = [
    GAP,
    Piece(PlainText(_NAME), sign("●", "assistant")),
    GAP,
    Piece(words("Type a message below and press Enter.")),
    GAP,
    *(Piece(PlainText((Span(f"{key:<10}", "user"), Span(use, "muted")))) for key, use in _TIPS),
]


def card(entry: e.Entry, is_open: IsOpen) -> list[Piece]:
    match entry:
        case e.UserMessage():
            return messages.user(entry, is_open)
        case e.AssistantMessage():
            return messages.assistant(entry, markdown(entry.text, messages.ANSWER), is_open)
        case e.ToolResult():
            return tools.result(entry, is_open)
        case e.Recalled():
            title = (Span(describe(entry), "muted"),)
            return folded("passages", is_open, title, lambda: _passages(entry.passages))
        case e.Compression():
            return _compression(entry, is_open)
        case e.Note():
            return notice(entry.text, entry.level)
        case e.PlanUpdated(plan=text):
            return folded("text", is_open, (quiet(describe(entry)),), lambda: plain(text))
        case e.SummaryEdited(text=text) | e.Pinned(text=text) | e.SystemPromptSet(text=text):
            title = (quiet(describe(entry)),)
            return [GAP, *folded("text", is_open, title, lambda: plain(text))]
        case _:
            return notice(describe(entry), "info")


def markdown(text: str, marker: Spans = INDENT) -> list[Piece]:
    if not text:
        return []
    from ctxchat.ui.transcript.markdown.document import Document

    return Document(text, marker).pieces


def notice(text: str, level: e.Level) -> list[Piece]:
    first, style = _LEVELS[level]
    return [GAP, *plain(text, style, first, INDENT)]


def report(text: str) -> list[Piece]:
    edge = sign("│", "faint")
    return [GAP, *plain(text.rstrip("\n"), "", edge, edge)]


def _passages(passages: Iterable[e.Passage]) -> list[Piece]:
    pieces = []
    for passage in passages:
        origin = quiet(f"#{passage.seq}", passage.speaker, _date(passage.at))
        pieces += [Piece(PlainText((origin,)), INSIDE, INSIDE), *plain(passage.text)]
    return pieces


def _date(at: float) -> str:
    return time.strftime("%Y-%m-%d %H:%M", time.localtime(at)) if 0 < at < 1e10 else ""


def _compression(entry: e.Compression, is_open: IsOpen) -> list[Piece]:
    style, headline = entry.state, HEADLINES[entry.state]
    edge = sign("┃", style)
    rest = Span(describe(entry).removeprefix(headline), style)
    head = PlainText((Span(headline, f"{style} bold"), rest))
    pieces = [Piece(head, sign(OUTCOME_SYMBOLS[entry.state], f"{style} bold"), edge)]
    if entry.left:
        pieces += plain("Left the view: " + "; ".join(entry.left), "muted", edge, edge)
    if digest := entry.digest:
        took = f"{entry.seconds:.1f} s" if entry.seconds else ""
        name = "Summary  " if digest.summary else "What was kept  "
        title = (Span(name), quiet(entry.model, took))
        pieces += folded("summary", is_open, title, lambda: _digest(digest, edge), edge)
    return [GAP, Piece(Rule(), (), ()), *numbered(pieces, entry.seq)]


def _digest(digest: e.Digest, edge: Spans) -> list[Piece]:
    pieces = markdown(digest.summary)
    said = list(dict.fromkeys(f"#{quote.seq}" for quote in digest.said))
    kept = {
        f"{counted(len(said), 'message')} of yours, word for word": ", ".join(said),
        "Details": ", ".join(digest.details),
        "Files read": ", ".join(digest.files_read),
        "Files changed": ", ".join(digest.files_changed),
    }
    if lists := "\n".join(f"{name}: {items}" for name, items in kept.items() if items):
        pieces += [GAP, *plain(lists, "muted", INDENT, INDENT)]
    return [Piece(p.body, edge + p.first, edge + p.rest, p.separator) for p in pieces]
