"""How the user's messages and the model's answers look."""

from collections.abc import Iterator

from msgspec.structs import replace

from ctxchat.core.entries import AssistantMessage, Attachment, UserMessage
from ctxchat.core.messages import Stop
from ctxchat.core.text import counted, one_line
from ctxchat.ui.transcript.folds import (
    IsOpen,
    folded,
    line_count,
    numbered,
    plain,
    quiet,
    sign,
    tail,
)
from ctxchat.ui.transcript.lines import Span, decoration
from ctxchat.ui.transcript.pieces import GAP, INDENT, Piece, PlainText, words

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


def user(entry: UserMessage, is_open: IsOpen) -> list[Piece]:
    said = _said(entry.text, is_open) if entry.text or not entry.attachments else []
    pieces = [replace(piece, background="said") for piece in said]
    for index, attachment in enumerate(entry.attachments):
        pieces += _attachment(attachment, f"attachment {index}", is_open)
    return [GAP, *numbered(pieces, entry.seq)]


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


def _attachment(attachment: Attachment, name: str, is_open: IsOpen) -> list[Piece]:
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


def assistant(entry: AssistantMessage, answer: list[Piece], is_open: IsOpen) -> list[Piece]:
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


def _facts(entry: AssistantMessage) -> Iterator[str]:
    usage = entry.usage
    yield entry.model
    if usage.input:
        yield f"{usage.input:,} in" + (f" ({usage.cached:,} cached)" if usage.cached else "")
    if usage.output:
        yield f"{usage.output:,} out"
    if entry.seconds:
        yield f"{entry.seconds:.1f} s"
