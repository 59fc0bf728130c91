"""The text that an entry holds, for searching and for reading back, and how it is cut up."""

from collections.abc import Iterator

from ctxchat.core import entries as e
from ctxchat.core.describe import describe
from ctxchat.core.messages import Value

Spoken = e.UserMessage | e.AssistantMessage | e.ToolResult

_GAP = "\n\n"
_BREAKS = ("\n\n", "\n", ". ", "。", "? ", "! ", "？", "！", "；", "\\n", ", ", "，", " ")


class Source(Value, frozen=True):
    """One voice within an entry: a message, an attachment, a call or its result."""

    speaker: str
    text: str
    stored: str = ""  # the ref of the whole text, if `text` is only part of it


def sources(entry: e.Entry) -> list[Source]:
    match entry:
        case e.UserMessage():
            attached = [Source(a.name, a.text, a.ref) for a in entry.attachments]
            return [Source("user", entry.text), *attached]
        case e.AssistantMessage():
            calls = [Source(f"{call.name} call", call.arguments) for call in entry.calls]
            return [Source("assistant", entry.text), *calls]
        case e.ToolResult():
            return [Source(entry.call.name, entry.text, entry.ref)]
        case _:
            return []


def placed(entry: e.Entry) -> Iterator[tuple[int, Source]]:
    """Each source, with the offset of its text in `full_text`."""
    offset = 0
    for number, source in enumerate(sources(entry)):
        offset += len(_heading(number, source))
        yield offset, source
        offset += len(source.text)


def full_text(entry: e.Entry) -> str:
    """What the ref msg-N reads."""
    if not isinstance(entry, Spoken):
        return visible_text(entry)
    return "".join(_heading(n, source) + source.text for n, source in enumerate(sources(entry)))


def visible_text(entry: e.Entry) -> str:
    """All that the transcript can show of it."""
    match entry:
        case e.AssistantMessage(reasoning=reasoning) if reasoning:
            return reasoning + _GAP + full_text(entry)
        case e.UserMessage() | e.AssistantMessage() | e.ToolResult():
            return full_text(entry)
        case _:
            return _GAP.join(filter(None, (describe(entry), body(entry))))


def body(entry: e.Change | e.Recalled | e.Note) -> str:
    """What there is to read beyond the line that describes it."""
    match entry:
        case e.Compression(digest=e.Digest(summary=summary)):
            return summary
        case e.Recalled():
            return _GAP.join(passage.text for passage in entry.passages)
        case e.PlanUpdated():
            return entry.plan
        case e.SummaryEdited() | e.Pinned() | e.SystemPromptSet():
            return entry.text
        case _:
            return ""


def pieces(text: str, size: int) -> Iterator[tuple[int, str]]:
    """All of the text with offsets, cut at natural breaks to about `size` bytes a piece."""
    start = 0
    while start < len(text):
        piece = text[start : start + size]
        if not piece.isascii():
            piece = piece.encode()[:size].decode(errors="ignore")
        if start + len(piece) < len(text):
            piece = _to_last_break(piece)
        yield start, piece
        start += len(piece)


def _to_last_break(piece: str) -> str:
    for mark in _BREAKS:
        if (found := piece.rfind(mark, len(piece) // 3)) >= 0:
            return piece[: found + len(mark)]
    return piece


def _heading(number: int, source: Source) -> str:
    return f"{_GAP}[{source.speaker}]\n" if number else ""
