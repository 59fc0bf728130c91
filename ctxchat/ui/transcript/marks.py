"""What later entries made of an earlier one: pinned, dropped, undone or left on an old branch."""

from contextlib import suppress
from typing import get_args

from msgspec.structs import replace

from ctxchat.core import entries as e
from ctxchat.core.errors import StorageError
from ctxchat.core.store.session import StoredSession
from ctxchat.ui.transcript.folds import sign
from ctxchat.ui.transcript.pieces import GAP, Piece

_Marking = e.Dropped | e.Rewound | e.Undone | e.Pinned | e.Unpinned
_OfABranch = e.MessageEntry | e.Compression | e.SummaryEdited | e.PlanUpdated
_EDGE = sign("┆", "muted")


class Marks:
    def __init__(self, session: StoredSession) -> None:
        self._removed: dict[int, str] = {}
        self._drops: dict[int, tuple[int, ...]] = {}
        self._old_branches: list[range] = []
        self._pinned: dict[int, int] = {}  # the message that each pin copies
        with suppress(StorageError):  # reading the entries themselves reports it
            for entry in session.entries(kinds=get_args(_Marking)):
                self.take(entry)

    def take(self, entry: e.Entry) -> bool:
        """Whether earlier entries may look different now."""
        match entry:
            case e.Dropped():
                self._removed |= dict.fromkeys(entry.targets, "dropped")
                self._drops[entry.seq] = entry.targets
            case e.Undone():
                self._removed[entry.target] = "undone"
                for seq in self._drops.pop(entry.target, ()):
                    self._removed.pop(seq, None)
            case e.Rewound():
                self._old_branches.append(range(entry.target, entry.seq))
            case e.Pinned():
                self._pinned[entry.seq] = entry.source
            case e.Unpinned():
                self._pinned.pop(entry.target, None)
        return isinstance(entry, _Marking)

    def put_on(self, entry: e.Entry, pieces: list[Piece]) -> list[Piece]:
        """The same number of pieces, so that a place in them stays valid."""
        if why := self._why_removed(entry):
            return [piece if piece == GAP else _noted(_faded(piece), why) for piece in pieces]
        if entry.seq in self._pinned.values():
            return [_noted(piece, "pinned") for piece in pieces]
        return pieces

    def _why_removed(self, entry: e.Entry) -> str:
        if isinstance(entry, _OfABranch) and any(entry.seq in old for old in self._old_branches):
            return "old branch"
        return self._removed.get(entry.seq, "")


def _faded(piece: Piece) -> Piece:
    """The edge shows without colour, and where the note is off screen."""
    return replace(piece, first=_EDGE + piece.first, rest=_EDGE + piece.rest, ground="muted")


def _noted(piece: Piece, word: str) -> Piece:
    return replace(piece, note=f"{word} {piece.note}") if piece.note else piece
