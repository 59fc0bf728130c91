"""How tool calls look, running and finished."""

import msgspec

from ctxchat.core.entries import ResultStatus, ToolResult
from ctxchat.core.messages import ToolCall
from ctxchat.core.text import counted, one_line, well_formed
from ctxchat.ui.transcript.folds import (
    INSIDE,
    IsOpen,
    folded,
    line_count,
    numbered,
    plain,
    quiet,
    sign,
    tail,
)
from ctxchat.ui.transcript.lines import Span, Spans
from ctxchat.ui.transcript.pieces import Piece, PlainText

_SIGNS: dict[ResultStatus, Spans] = {
    "ok": sign("✓", "success"),
    "error": sign("✗", "failed"),
    "denied": sign("⊘", "degraded"),
    "cancelled": sign("■", "degraded"),
}


def running(call: ToolCall, printed: str) -> list[Piece]:
    title, first = PlainText(_title(call), one_row=True), (*sign("○", "tool"), *sign(" ", ""))
    return [Piece(title, first, note="running"), *tail(printed, 6)]


def result(entry: ToolResult, is_open: IsOpen) -> list[Piece]:
    text = entry.text.rstrip("\n")
    facts = quiet(
        counted(line_count(text), "line") if text else "",
        counted(len(entry.images), "image") if entry.images else "",
        f"whole in {entry.ref}" if entry.ref else "",
    )
    title = (*_title(entry.call), facts)
    pieces = folded(
        "result", is_open, title, lambda: _inside(entry.call, text), _SIGNS[entry.status]
    )
    if entry.status == "error" and not is_open("result"):
        pieces += tail(text, 2)
    return numbered(pieces, entry.seq, entry.status if entry.status != "ok" else "")


def _title(call: ToolCall) -> Spans:
    gist = one_line(next(iter(_arguments(call).values()), ""), 60)
    return Span(one_line(call.name, 60), "tool bold"), Span(f" {gist}  " if gist else "  ")


def _inside(call: ToolCall, output: str) -> list[Piece]:
    given = "\n".join(f"{name}: {value}" for name, value in _arguments(call).items())
    above = [*plain(given, "muted"), Piece(PlainText(), INSIDE)] if given else []
    return above + plain(output)


def _arguments(call: ToolCall) -> dict[str, str]:
    try:
        given = msgspec.json.decode(well_formed(call.arguments) or "{}", type=dict[str, object])
    except (msgspec.DecodeError, RecursionError):
        return {"arguments": call.arguments}
    return {
        name: value if isinstance(value, str) else msgspec.json.encode(value).decode()
        for name, value in given.items()
    }
