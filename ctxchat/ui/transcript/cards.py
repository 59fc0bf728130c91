"""The pieces of any entry. Tool calls and diffs are drawn by `tools`."""

import time
from collections.abc import Iterable, Iterator

from msgspec.structs import replace

from ctxchat.core import entries as e
from ctxchat.core.describe import HEADLINES, describe
from ctxchat.core.messages import Stop
from ctxchat.core.text import counted, one_line
from ctxchat.ui.theme import OUTCOME_SYMBOLS
from ctxchat.ui.transcript import tools
from ctxchat.ui.transcript.lines import Span, Spans, decoration
from ctxchat.ui.transcript.pieces import (
    GAP,
    INDENT,
    INSIDE,
    IsOpen,
    Piece,
    PlainText,
    Rule,
    folded,
    line_count,
    numbered,
    plain,
    quiet,
    sign,
    tail,
    words,
)

ANSWER = sign("●", "assistant")
_PROMPT = sign("❯", "user bold")
_FOLD_LINES, _FOLD_SIZE = 20, 2400  # a longer message shows its start and its end
_STOPS: dict[Stop, tuple[str, str]] = {
    "done": ("Ended for an unknown reason", "degraded"),
    "cancelled": ("Stopped", "degraded"),
    "length": ("Cut off at the output limit", "degraded"),
    "refused": ("Refused or filtered", "degraded"),
    "error": ("Cut off by an error", "failed"),
    "interrupted": ("Interrupted when ctxchat closed", "degraded"),
}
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
            return _user(entry, is_open)
        case e.AssistantMessage():
            return assistant(entry, markdown(entry.text, ANSWER), is_open)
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


def report(text: str, language: str) -> list[Piece]:
    edge = sign("│", "faint")
    if language == "diff":
        return [GAP, *tools.diff(text, edge)]
    return [GAP, *plain(text.rstrip("\n"), "", edge, edge)]


# Messages.


def _user(entry: e.UserMessage, is_open: IsOpen) -> list[Piece]:
    said = _said(entry.text, is_open) if entry.text or not entry.attachments else []
    pieces = [replace(piece, background="said") for piece in said]
    for index, attachment in enumerate(entry.attachments):
        pieces += _attachment(attachment, f"attachment {index}", is_open)
    return [GAP, *numbered(pieces, entry.seq, "mid-turn" if entry.steers else "")]


def _said(text: str, is_open: IsOpen) -> list[Piece]:
    if len(text) <= _FOLD_SIZE and line_count(text) <= _FOLD_LINES:
        return plain(text, "", _PROMPT, INDENT)
    if is_open("text"):
        less = Piece(PlainText((decoration("▴ show less", "user"),)), separator="", fold="text")
        return [*plain(text, "", _PROMPT, INDENT), less]
    text = text.rstrip()
    start = "\n".join(text[:600].split("\n")[:6])
    end = "\n".join(text[len(start) :][-300:].split("\n")[-3:])
    hidden = text[len(start) : len(text) - len(end)]
    lines = hidden.count("\n") - 1
    size = counted(lines, "more line") if lines > 1 else counted(len(hidden), "more character")
    more = Piece(PlainText((Span(f"▸ {size}", "user", source=hidden),)), separator="", fold="text")
    after = plain(end, "", INDENT, INDENT)
    return [*plain(start, "", _PROMPT, INDENT), more, replace(after[0], separator=""), *after[1:]]


def _attachment(attachment: e.Attachment, name: str, is_open: IsOpen) -> list[Piece]:
    title = Span(one_line(attachment.name, 200) + "  ", "tool")
    if image := attachment.image:
        size = quiet("image", f"{image.width}×{image.height}")
        return [Piece(PlainText((decoration("▪ ", "muted"), title, size), one_row=True))]
    text = attachment.text.rstrip("\n")
    stored = f"whole in {attachment.ref}" if attachment.ref else ""
    size = quiet(counted(line_count(text), "line") if text else "empty", stored)
    if not attachment.name.startswith("$ "):
        return folded(name, is_open, (title, size), lambda: plain(text))
    pieces = folded(name, is_open, (title, size), lambda: plain(text), _PROMPT)
    return pieces if is_open(name) else pieces + tail(text, 12, "")


def assistant(entry: e.AssistantMessage, answer: list[Piece], is_open: IsOpen) -> list[Piece]:
    """A step that only calls tools has no row of its own: the results show the calls."""
    pieces = [GAP, *reasoning(entry.reasoning, is_open), *answer]
    if entry.stop != "done" or entry.stop_detail:
        pieces.append(stopped(entry.stop, entry.stop_detail))
    elif not answer and entry.calls:
        return pieces
    elif not answer:
        pieces.append(Piece(words("Empty reply", "muted italic"), ANSWER))
    facts = PlainText((decoration(quiet(*_facts(entry)).text, "muted"),), one_row=True)
    first = sign("╰", "faint") if facts.spans[0].text else INDENT
    return [*pieces, Piece(facts, first, separator="", note=f"#{entry.seq}")]


def unsaved(thoughts: str, answer: list[Piece]) -> list[Piece]:
    """A reply that the log could not take. The edge shows even when its last row is out of view."""
    edge = sign("┆", "failed")
    shown = answer or plain(thoughts.strip(), "muted italic", ANSWER, INDENT)
    advice = " /copy copies it." if answer else ""
    warning = words(f"Not saved: this reply is only on screen.{advice}", "failed")
    return [
        GAP,
        *(replace(piece, first=edge + piece.first, rest=edge + piece.rest) for piece in shown),
        Piece(warning, sign("✗", "failed")),
    ]


def stopped(stop: Stop, detail: str = "") -> Piece:
    text, style = _STOPS[stop]
    text += f" ({one_line(detail, 400)})" if detail else ""
    return Piece(words(text, style), sign("■", style))


def reasoning(text: str, is_open: IsOpen, title: str = "Reasoning") -> list[Piece]:
    if not (text := text.strip()):
        return []
    head = (Span(f"{title}  ", "muted italic"), quiet(counted(len(text), "character")))
    return folded("reasoning", is_open, head, lambda: [*plain(text, "muted italic"), GAP])


def _facts(entry: e.AssistantMessage) -> Iterator[str]:
    usage = entry.usage
    yield entry.model
    if usage.input:
        yield f"{usage.input:,} in" + (f" ({usage.cached:,} cached)" if usage.cached else "")
    if usage.output:
        yield f"{usage.output:,} out"
    if entry.seconds:
        yield f"{entry.seconds:.1f} s"


# Recall and compression.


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
        "Kept whole": ", ".join(f"#{seq}" for seq in digest.kept),
        "Lines kept in view": ", ".join(f"{x.path}:{x.first}-{x.last}" for x in digest.excerpts),
        "Files read": ", ".join(digest.files_read),
        "Files changed": ", ".join(digest.files_changed),
    }
    if lists := "\n".join(f"{name}: {items}" for name, items in kept.items() if items):
        pieces += [GAP, *plain(lists, "muted", INDENT, INDENT)]
    return [Piece(p.body, edge + p.first, edge + p.rest, p.separator) for p in pieces]
