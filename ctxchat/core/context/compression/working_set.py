"""The working set: the parts of files that the task is working on, read afresh from the disk.

Every recent read or edit warms the lines that it showed, An edit also warms the lines around it,
the rest of its file a little, and the next places that hold what it replaced, since renaming or
ticking off a list repeats one change. The warmest lines stay in view. Lines are recognised by
their text, since each edit changes their numbers.
"""

import itertools
import re
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import cache
from pathlib import Path

import msgspec

from ctxchat.core import entries as e
from ctxchat.core.context.view import View, drops_in_force
from ctxchat.core.errors import UsageError
from ctxchat.core.files.decoding import file_encoding, with_newlines
from ctxchat.core.files.media import is_notebook
from ctxchat.core.files.opening import read_bytes
from ctxchat.core.files.places import locate
from ctxchat.core.files.redaction import Redactor
from ctxchat.core.messages import ToolSpec, Value
from ctxchat.core.store.session import StoredSession
from ctxchat.core.text import shared_ends
from ctxchat.core.tools.approvals import permit_to_read
from ctxchat.core.tools.arguments import path_of

_ENTRIES_LOOKED_AT = 400
_MOST_FILES = 24
_LARGEST_FILE = 2_000_000  # bytes
_BLOCK = 10  # lines that stay or go together
_TELLING = 8  # characters; a shorter line could be from anywhere in the file
_COOLING = 20  # entries after which a use counts half
_NARROW = 10  # blocks; a longer read says less about each of its lines
_NEAR_AN_EDIT = 0.5  # of an edit's warmth, for the next block; it falls with the distance
_IN_AN_EDITED_FILE = 5  # times an edit's warmth, spread over all of the file's blocks
_TOO_COLD = 0.02  # to be worth its tokens in every request
_SHORTEST_PIECE = 3  # characters
_MOST_PIECES = 3  # of one edit
_HEADING_TOKENS = 15
_WORD = re.compile(r"\w")
_CHANGED_LINES = re.compile(r"(?<=\n)((?:-.*\n)+)((?:\+.*\n)*)")


class Workspace(Value, frozen=True):
    """Where a session's files are, and which keys to hide in them."""

    folder: Path
    redactor: Callable[[], Redactor]


class _Use(Value, frozen=True):
    """One read or change of a file."""

    seq: int
    lines: frozenset[str]
    changes: bool
    replaced: tuple[str, ...] = ()  # the words that it changed within lines


class _Block(Value, frozen=True):
    path: str
    first: int
    lines: Sequence[str]
    warmth: float


class WorkingSet:
    """The lines of the files in recent use, warmest first. Making one blocks."""

    def __init__(
        self, view: View, tools: Sequence[ToolSpec], stored: StoredSession, workspace: Workspace
    ) -> None:
        self._blocks: list[_Block] = []
        # Where the model may not read files, nothing is read for it.
        if not any(tool.name == "read_file" for tool in tools):
            return
        # If nothing since the last compression has touched a file, the task has moved on.
        recent = view.messages[-_ENTRIES_LOOKED_AT:]
        if not any(isinstance(entry, e.ToolResult) and entry.seen for entry in recent):
            return
        now = stored.last_seq
        uses = _uses(stored.before(now + 1, _ENTRIES_LOOKED_AT), view, workspace.folder)
        dropped = _dropped_files(stored)
        newest_first = sorted(uses.keys() - dropped, key=lambda path: -uses[path][-1].seq)
        for path in newest_first[:_MOST_FILES]:
            if found := _read(path, workspace):
                self._blocks += _warmed(*found, uses[path], now)
        self._blocks.sort(key=lambda block: -block.warmth)

    def excerpts(
        self, tokens: float, cost: Callable[[str], int], in_view: Iterable[e.MessageEntry] = ()
    ) -> tuple[e.Excerpt, ...]:
        """The warmest lines within that many tokens, but for those that `in_view` still shows."""
        shown = frozenset().union(*map(_lines_in, in_view)) if self._blocks else frozenset()
        chosen: dict[tuple[str, int], _Block] = {}
        for block in self._blocks:
            text, telling = "\n".join(block.lines), _telling(block.lines)
            if len(text) > 8 * tokens or (telling and telling <= shown):
                continue
            neighbours = sum((block.path, block.first + n) in chosen for n in (-_BLOCK, _BLOCK))
            needed = cost(text) + 1 + _HEADING_TOKENS * (1 - neighbours)
            if needed > tokens:
                break
            tokens -= needed
            chosen[block.path, block.first] = block
        return tuple(_joined([chosen[place] for place in sorted(chosen)]))


def _uses(entries: Sequence[e.Entry], view: View, folder: Path) -> dict[str, list[_Use]]:
    """By file, oldest first. An edit that missed still shows where the work is."""
    uses: dict[str, list[_Use]] = defaultdict(list)
    for entry in entries:
        if not isinstance(entry, e.ToolResult) or entry.seq in view.hidden:
            continue
        for seen in entry.seen:
            lines = _lines_of_arguments(entry.call.arguments) if seen.changed else _lines_in(entry)
            diff = entry.change.diff if entry.change else ""
            # The arguments of an edit may hold only a part of a line, but its diff has them whole.
            lines |= _telling(line[1:] for line in diff.split("\n"))
            uses[seen.path].append(_Use(entry.seq, lines, seen.changed, _replaced(diff)))
        if entry.status == "error" and entry.call.name == "edit_file":
            path = str(folder / path_of(entry.call))
            if path in uses:
                uses[path].append(_Use(entry.seq, _lines_of_arguments(entry.call.arguments), True))
    return uses


def _replaced(diff: str) -> tuple[str, ...]:
    """What an edit most often took out of the lines that it changed only in part."""
    pieces: Counter[str] = Counter()
    for removed, added in _CHANGED_LINES.findall(diff):
        for old, new in zip(removed.splitlines(), added.splitlines(), strict=False):
            head, tail = shared_ends(old[1:], new[1:])
            start, end = head + 1, len(old) - tail
            if 2 * (end - start) > len(old):
                continue
            # Whole words, and enough of them that the piece does not occur everywhere.
            while start > 1 and (_WORD.match(old, start - 1) or end - start < _SHORTEST_PIECE - 1):
                start -= 1
            while end < len(old) and (_WORD.match(old, end) or end - start < _SHORTEST_PIECE):
                end += 1
            if (piece := old[start:end]).strip() and piece not in new:
                pieces[piece] += 1
    return tuple(piece for piece, _ in pieces.most_common(_MOST_PIECES))


def _dropped_files(stored: StoredSession) -> set[str]:
    """What the user took out of view must not come back from the disk."""
    entries = (stored.entry(seq) for drop in drops_in_force(stored) for seq in drop.targets)
    return {seen.path for entry in entries if entry for seen in e.files_shown(entry)}


def _read(path: str, workspace: Workspace) -> tuple[str, list[str]] | None:
    """A file's name and lines, if reading it needs no approval and no guess of its encoding."""
    try:
        place = locate(path, workspace.folder)
        if permit_to_read(place) or is_notebook(place.path):  # The model never saw its JSON.
            return None
        data = read_bytes(place.path, _LARGEST_FILE, "")
        encoding = file_encoding(data, place.name)
    except UsageError:
        return None
    text = workspace.redactor().hide(with_newlines(encoding.decode(data)))
    return None if encoding.guessed else (place.name, text.removesuffix("\n").split("\n"))


def _warmed(name: str, lines: list[str], uses: Sequence[_Use], now: int) -> Iterator[_Block]:
    starts = range(0, len(lines), _BLOCK)
    holders: dict[str, set[int]] = defaultdict(set)
    for place, start in enumerate(starts):
        for line in _telling(lines[start : start + _BLOCK]):
            holders[line].add(place)
    texts = ["\n".join(lines[start : start + _BLOCK]) for start in starts]
    holding = cache(lambda piece: {place for place, text in enumerate(texts) if piece in text})
    warmth, everywhere = [0.0] * len(starts), 0.0
    for use in uses:
        fresh = 1 / (1 + (now - use.seq) / _COOLING)
        found = (holders[line] for line in use.lines if line in holders)
        places = {place for held in found if len(held) == 1 for place in held}
        # A block whose lines all occur elsewhere too is known by the blocks on both sides of it.
        places |= {place + 1 for place in places if place + 2 in places}
        each = fresh * min(1, _NARROW / max(len(places), 1))
        for place in places:
            warmth[place] += each
        if use.changes:
            everywhere += fresh * min(1, _IN_AN_EDITED_FILE / len(starts))
            for place, distance in _around(places, len(starts)):
                warmth[place] += each * _NEAR_AN_EDIT / distance
            alike = sorted(set().union(*map(holding, use.replaced)))
            # Work tends to go down a file, so the places after the edit come first.
            alike.sort(key=lambda place: place < min(places, default=0))
            for order, place in enumerate(alike):
                warmth[place] += fresh / (1 + order / _NARROW * 2)
    for start, own in zip(starts, warmth, strict=True):
        if own + everywhere >= _TOO_COLD:
            yield _Block(name, start + 1, lines[start : start + _BLOCK], own + everywhere)


def _around(places: set[int], count: int) -> Iterator[tuple[int, int]]:
    """The blocks just before and after these, each with its distance."""
    for distance in range(1, _NARROW + 1) if places else ():
        for place in (min(places) - distance, max(places) + distance):
            if 0 <= place < count:
                yield place, distance


def _joined(blocks: Sequence[_Block]) -> Iterator[e.Excerpt]:
    """One excerpt for each run of neighbouring blocks."""
    runs = itertools.groupby(enumerate(blocks), lambda n: (n[1].path, n[1].first - n[0] * _BLOCK))
    for (path, _), numbered in runs:
        run = [block for _, block in numbered]
        lines = [line for block in run for line in block.lines]
        yield e.Excerpt(path, run[0].first, run[0].first + len(lines) - 1, "\n".join(lines))


def _telling(lines: Iterable[str]) -> frozenset[str]:
    return frozenset(line for line in map(str.strip, lines) if len(line) >= _TELLING)


def _lines_in(entry: e.MessageEntry) -> frozenset[str]:
    """The lines of files that an entry may show."""
    if isinstance(entry, e.AssistantMessage):
        return frozenset().union(*(_lines_of_arguments(call.arguments) for call in entry.calls))
    if isinstance(entry, e.ToolResult) and entry.seen:
        return _telling(entry.text.split("\n"))
    return frozenset()


def _lines_of_arguments(arguments: str) -> frozenset[str]:
    try:
        texts = list(_strings(msgspec.json.decode(arguments)))
    except (msgspec.DecodeError, RecursionError):
        return frozenset()
    return _telling(line for text in texts for line in text.split("\n"))


def _strings(value: object) -> Iterator[str]:
    if isinstance(value, str):
        yield value
    elif isinstance(value, dict | list):
        for inner in value.values() if isinstance(value, dict) else value:
            yield from _strings(inner)
