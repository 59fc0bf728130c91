"""How tool calls look, running and finished, and the diffs of what they changed."""

import re
from collections.abc import Iterator
from itertools import groupby
from typing import NamedTuple

import msgspec

from ctxchat.core.entries import FileChange, ResultStatus, ToolResult
from ctxchat.core.messages import ToolCall
from ctxchat.core.text import counted, one_line, shared_ends, well_formed
from ctxchat.ui.transcript.lines import Span, Spans, cut, decoration
from ctxchat.ui.transcript.pieces import (
    INDENT,
    INSIDE,
    LIMIT,
    IsOpen,
    Piece,
    PlainText,
    folded,
    line_count,
    numbered,
    plain,
    quiet,
    sign,
    tail,
    words,
)

_SIGNS: dict[ResultStatus, Spans] = {
    "ok": sign("✓", "success"),
    "error": sign("✗", "failed"),
    "denied": sign("⊘", "degraded"),
    "cancelled": sign("■", "degraded"),
}
_PREVIEW_LINES, _PREVIEW_WIDTH = 10, 200  # of a diff that is not opened
_HUNK = re.compile(r"@@ -(\d{1,9})(?:,(\d{1,9}))? \+(\d{1,9})(?:,(\d{1,9}))? @@")
_TALLY = re.compile(r"(.*) (\+[\d,]+) (−[\d,]+)(.*)")
_DIFF_STYLES = {"+": "success", "-": "failed", " ": "muted"}


def running(call: ToolCall, printed: str) -> list[Piece]:
    title, first = PlainText(_title(call), one_row=True), (*sign("○", "tool"), *sign(" ", ""))
    return [Piece(title, first, note="running"), *tail(printed, 6)]


def result(entry: ToolResult, is_open: IsOpen) -> list[Piece]:
    if entry.change and entry.status == "ok":
        return numbered(_edit(entry, entry.change, is_open), entry.seq)
    if entry.call.name == "update_plan" and entry.status == "ok":
        return []  # The plan has an entry of its own.
    text = entry.text.rstrip("\n")
    facts = quiet(
        counted(line_count(text), "line") if text and entry.status in ("ok", "error") else "",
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


# Diffs.


class _Line(NamedTuple):
    kind: str  # "+", "-" or " " within a hunk, "@" for its head, and empty for any other line
    text: str
    number: int = 0  # in the new file, or in the old one if it was removed
    differs: range = range(0)  # the characters in which it differs from its counterpart


def _edit(entry: ToolResult, change: FileChange, is_open: IsOpen) -> list[Piece]:
    title = (
        Span(one_line(entry.call.name, 60), "tool bold"),
        Span(f" {_shortened(change.name)}"),
        *_tally("  " + change.tally),
        Span("" if change.before else "  new file", "muted"),
    )
    lines = _lines(change.diff)[2:]  # The first two only name the file.
    pieces = folded("result", is_open, title, lambda: _drawn(lines, INDENT), _SIGNS["ok"])
    return pieces if is_open("result") else pieces + _preview(lines)


def _shortened(path: str) -> str:
    """A long path gives up its start, so that the tally after it stays in view."""
    return one_line(path if len(path) <= 36 else f"…{path[-35:]}", 36)


def _preview(lines: list[_Line]) -> list[Piece]:
    """The first changed lines, with one line around each change."""
    changed = {at for at, line in enumerate(lines) if line.kind in ("+", "-")}
    near = [
        _narrowed(line)
        for at, line in enumerate(lines)
        if line.kind != " " or not changed.isdisjoint((at - 1, at + 1))
    ]
    shown = near[: _PREVIEW_LINES + 1]
    pieces = _drawn(shown, INDENT)
    if any(line.kind in ("+", "-") for line in near[len(shown) :]):
        pieces.append(Piece(words("▸ the whole diff", "muted"), fold="result"))
    return pieces


def _narrowed(line: _Line) -> _Line:
    """A very long line, cut to the part around its change."""
    if len(line.text) <= _PREVIEW_WIDTH:
        return line
    start = max(line.differs.start - _PREVIEW_WIDTH // 4, 0)
    lead, end = "…" * (start > 0), start + _PREVIEW_WIDTH
    text = lead + line.text[start:end] + "…" * (end < len(line.text))
    shift = start - len(lead)
    differs = range(line.differs.start - shift, line.differs.stop - shift)
    return line._replace(text=text, differs=differs)


def diff(text: str, edge: Spans) -> list[Piece]:
    """Unified diffs of any number of files, among lines of plain text."""
    return _drawn(_lines(text), edge)


def _lines(text: str) -> list[_Line]:
    """A hunk's head gives its length, which tells a removed `-- comment` from a file's name."""
    lines, old, new = [], range(0), range(0)
    for line in text.rstrip("\n").split("\n"):
        kind = line[:1]
        if (kind == "-" and old) or (kind == "+" and new) or (kind == " " and old and new):
            lines.append(_Line(kind, line[1:], (old if kind == "-" else new).start))
            old, new = old[kind != "+" :], new[kind != "-" :]
        elif hunk := _HUNK.match(line):
            old_start, old_size, new_start, new_size = (int(n or 1) for n in hunk.groups())
            old, new = (
                range(old_start, old_start + old_size),
                range(new_start, new_start + new_size),
            )
            lines.append(_Line("@", line))
        else:
            if not line.startswith("\\ No newline"):
                old = new = range(0)
            lines.append(_Line("", line))
    return list(_compared(lines))


def _compared(lines: list[_Line]) -> Iterator[_Line]:
    """Where lines are replaced one for one, finds the part of each that changed."""
    for is_change, group in groupby(lines, lambda line: line.kind in ("+", "-")):
        run = list(group)
        half = len(run) // 2
        if is_change and [line.kind for line in run] == ["-"] * half + ["+"] * half:
            for at in range(half):
                head, end = shared_ends(run[at].text, run[at + half].text)
                for index in (at, at + half) if run[at].text[:head].strip() or end else ():
                    differs = range(head, len(run[index].text) - end)
                    run[index] = run[index]._replace(differs=differs)
        yield from run


def _drawn(lines: list[_Line], edge: Spans) -> list[Piece]:
    digits = len(str(max((line.number for line in lines), default=0)))
    rest = (*edge, decoration(" " * (digits + 2)))
    pieces = []
    for at, line in enumerate(lines):
        if line.kind == "@":
            if at and lines[at - 1].kind:
                pieces.append(Piece(words("⋮".rjust(digits), "faint"), edge, edge))
        elif line.kind:
            number = decoration(f"{line.number:>{digits}} ", "muted")
            pieces += _code(line, (*edge, number, Span(line.kind, _DIFF_STYLES[line.kind])), rest)
        elif line.text.startswith("+++ "):
            if lines[at - 2].text or lines[at - 2].kind:  # Files are a row apart.
                pieces += [Piece(PlainText(), edge, edge)] * bool(pieces)
            pieces.append(
                Piece(words(_file_named(lines[at - 1].text, line.text), "bold"), edge, edge)
            )
        elif not line.text.startswith("--- "):
            pieces.append(Piece(PlainText(_tally(line.text)), edge, edge))
    return pieces


def _code(line: _Line, first: Spans, rest: Spans) -> Iterator[Piece]:
    style, text = _DIFF_STYLES[line.kind], line.text
    start, end = line.differs.start, line.differs.stop
    spans = (
        Span(text[:start], style),
        Span(text[start:end], f"{style} bold underline"),
        Span(text[end:], style),
    )
    yield Piece(PlainText(tuple(cut(spans, 0, LIMIT))), first, rest)
    for at in range(LIMIT, len(text), LIMIT):
        yield Piece(PlainText(tuple(cut(spans, at, at + LIMIT))), rest, rest, separator="")


def _file_named(before: str, after: str) -> str:
    if after == "+++ /dev/null":
        return before[4:].removeprefix("a/")
    return after[4:].removeprefix("b/")


def _tally(text: str) -> Spans:
    """A line, with colours if it counts the lines that were added and removed."""
    if not (found := _TALLY.fullmatch(text[:LIMIT])):
        return (Span(text, "muted" if text.startswith("\\") else ""),)
    name, added, removed, more = found.groups()
    return Span(f"{name} "), Span(added, "success"), Span(f" {removed}", "failed"), Span(more)
