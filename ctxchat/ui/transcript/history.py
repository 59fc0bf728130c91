"""The transcript's copy of the log: the entries near the view, and what became of each.

The log is read in a thread, so that a busy database cannot hold up a key. Code that draws stays
synchronous: it raises `NotReadyError` for an entry that is missing, and `when_ready` runs it again
once that has been read.
"""

from collections.abc import Awaitable, Callable, Iterable
from contextlib import suppress
from functools import partial
from typing import TypeVar, get_args

from msgspec.structs import replace

from ctxchat.core import entries as e
from ctxchat.core.errors import StorageError
from ctxchat.core.store.session import StoredSession
from ctxchat.core.threads import in_thread
from ctxchat.ui.transcript.pieces import GAP, Piece, sign

T = TypeVar("T")

_READ_AROUND = 32  # entries that are read on each side of a missing one
_KEPT_AROUND = 100  # entries that stay in memory on each side of the view
_Marking = e.Dropped | e.Rewound | e.Undone | e.Pinned | e.Unpinned
_OfABranch = e.MessageEntry | e.Compression | e.SummaryEdited | e.PlanUpdated
_EDGE = sign("┆", "muted")


class NotReadyError(Exception):
    """Something that drawing needs is missing, and awaiting `prepare` provides it."""

    def __init__(self, prepare: Callable[[], Awaitable[None]]) -> None:
        self.prepare = prepare


async def when_ready(action: Callable[[], T]) -> T:
    """Runs the action until nothing is missing, so it must be safe to start again."""
    while True:
        try:
            return action()
        except NotReadyError as missing:
            await missing.prepare()


class History:
    """The entries of one session that are in memory."""

    def __init__(self, session: StoredSession) -> None:
        self.session = session
        self.last_seq = self._opened_at = session.last_seq
        self.marks = Marks()
        self._has_old_marks = not session.last_seq
        self._entries: dict[int, e.Entry | None] = {}

    def entry(self, seq: int) -> e.Entry | None:
        """None if the log has no such entry. Raises NotReadyError if it has yet to be read."""
        if not 0 < seq <= self.last_seq:
            return None
        if seq not in self._entries or not self._has_old_marks:
            raise NotReadyError(partial(self._load, seq))
        return self._entries[seq]

    @property
    def latest(self) -> e.Entry | None:
        return self._entries.get(self.last_seq)

    def add(self, entry: e.Entry) -> bool:
        """Takes a newly logged entry, and says whether earlier ones may look different now."""
        self.last_seq = max(self.last_seq, entry.seq)
        self._entries[entry.seq] = _without_image_data(entry)
        return self.marks.take(entry)

    def keep_around(self, first: int, last: int) -> None:
        """Forgets the entries that are far from these, apart from the latest."""
        near = range(first - _KEPT_AROUND, last + _KEPT_AROUND)
        if self._has_old_marks and len(self._entries) > len(near):
            kept = (seq for seq in self._entries if seq in near or seq == self.last_seq)
            self._entries = {seq: self._entries[seq] for seq in kept}

    async def _load(self, seq: int) -> None:
        around = range(max(seq - _READ_AROUND, 1), min(seq + _READ_AROUND, self.last_seq) + 1)
        missing = [other for other in around if other not in self._entries] or [seq]
        page, marking = await in_thread(self._read, range(missing[0], missing[-1] + 1))
        if not self._has_old_marks:
            new = (one for one in self._entries.values() if one and one.seq > self._opened_at)
            self.marks, self._has_old_marks = Marks([*marking, *new]), True
        self._entries = page | self._entries

    def _read(self, seqs: range) -> tuple[dict[int, e.Entry | None], list[e.Entry]]:
        page: dict[int, e.Entry | None] = dict.fromkeys(seqs)
        try:
            found = self.session.before(seqs.stop, len(seqs))
            page |= {entry.seq: _without_image_data(entry) for entry in found}
        except StorageError as error:
            page = {seq: e.Note(str(error), "error", seq=seq) for seq in seqs}
        marking: list[e.Entry] = []
        if not self._has_old_marks:
            with suppress(StorageError):  # Reading the entries themselves reports the failure.
                marking = self.session.entries(kinds=get_args(_Marking))
        return page, [entry for entry in marking if entry.seq <= self._opened_at]


def _without_image_data(entry: e.Entry) -> e.Entry:
    """The screen shows only an image's size, and its data can take a megabyte."""
    if isinstance(entry, e.ToolResult) and entry.images:
        return replace(entry, images=tuple(replace(image, data=b"") for image in entry.images))
    if isinstance(entry, e.UserMessage) and entry.attachments:
        files = (
            replace(a, image=a.image and replace(a.image, data=b"")) for a in entry.attachments
        )
        return replace(entry, attachments=tuple(files))
    return entry


class Marks:
    """What later entries made of earlier ones: pinned, dropped, undone or left on an old branch."""

    def __init__(self, entries: Iterable[e.Entry] = ()) -> None:
        self._removed: dict[int, str] = {}
        self._drops: dict[int, tuple[int, ...]] = {}
        self._old_branches: dict[int, range] = {}  # by the entry that went back
        self._pinned: dict[int, int] = {}  # the message that each pin copies
        for entry in entries:
            self.take(entry)

    def take(self, entry: e.Entry) -> bool:
        """Whether earlier entries may look different now."""
        match entry:
            case e.Dropped():
                self._removed |= dict.fromkeys(entry.targets, "dropped")
                self._drops[entry.seq] = entry.targets
            case e.Undone(redo=True):
                self._old_branches[entry.target] = range(entry.target, entry.seq)
            case e.Undone():
                self._removed[entry.target] = "undone"
                for seq in self._drops.pop(entry.target, ()):
                    self._removed.pop(seq, None)
            case e.Rewound():
                self._old_branches[entry.seq] = range(entry.target, entry.seq)
            case e.Pinned():
                self._pinned[entry.seq] = entry.source
            case e.Unpinned():
                self._pinned.pop(entry.target, None)
        return isinstance(entry, _Marking)

    def put_on(self, entry: e.Entry, pieces: list[Piece]) -> list[Piece]:
        """The entry's pieces with its marks. Their number is kept, so positions stay valid."""
        if why := self._why_removed(entry):
            return [piece if piece == GAP else _noted(_faded(piece), why) for piece in pieces]
        if entry.seq in self._pinned.values():
            return [_noted(piece, "pinned") for piece in pieces]
        return pieces

    def _why_removed(self, entry: e.Entry) -> str:
        branches = self._old_branches.values()
        if isinstance(entry, _OfABranch) and any(entry.seq in old for old in branches):
            return "old branch"
        return self._removed.get(entry.seq, "")


def _faded(piece: Piece) -> Piece:
    """An edge is added because it shows without colour, and when the note is out of view."""
    return replace(piece, first=_EDGE + piece.first, rest=_EDGE + piece.rest, background="muted")


def _noted(piece: Piece, word: str) -> Piece:
    return replace(piece, note=f"{word} {piece.note}") if piece.note else piece
