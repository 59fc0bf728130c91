"""Takes a turn back together with the files that its tools changed, and brings it back again.

A file is written only while it holds exactly what ctxchat left in it. The files come first and the
log's entry last, so whatever a kill interrupts is finished by giving the same command again.
"""

import stat
from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from pathlib import Path

import msgspec
from msgspec.structs import replace

from ctxchat.core import entries as e
from ctxchat.core.context.compression.compressor import Compressor
from ctxchat.core.context.journal import Journal
from ctxchat.core.context.view import rewinds_in_force
from ctxchat.core.engine.changes import ChangeLog, net_changes
from ctxchat.core.engine.history import NOTE
from ctxchat.core.engine.tool_runner import ToolRunner
from ctxchat.core.errors import CtxchatError, StorageError, UsageError
from ctxchat.core.event_queue import EventQueue
from ctxchat.core.events import ApprovalRequested
from ctxchat.core.files.redaction import NO_KEYS
from ctxchat.core.files.saving import half_overwritten, is_read_only, remove_drafts, save_file
from ctxchat.core.files.versions import content_hash, path_of_change, version_on_disk
from ctxchat.core.messages import ToolCall, Value
from ctxchat.core.text import counted, listed, well_formed
from ctxchat.core.threads import in_thread, uninterrupted
from ctxchat.core.tools.arguments import path_of
from ctxchat.core.tools.contract import SteeredError

_UNDER_WAY = "undo under way"  # a key of the side state
_NO_COPY = "this session has no copy to restore"
_NOT_THE_SHELL = "What shell commands and MCP tools did is not undone."


class _UnderWay(Value, frozen=True):
    """Saved while files are being restored, so that the next start can report a kill."""

    command: str
    seq: int  # the newest entry when it began
    paths: list[str]


class Undo:
    """Rewinds a session for `/undo`, `/retry` and `/edit`. No turn may run meanwhile."""

    def __init__(
        self, journal: Journal, events: EventQueue, tools: ToolRunner, compressor: Compressor
    ) -> None:
        self._journal, self._events, self._changes = journal, events, tools.changes
        self._rewrite, self._approve = compressor.rewrite, tools.approve

    async def undo(self) -> None:
        target = await in_thread(self._last_turn)
        untracked = await in_thread(self._untracked, target)
        await self._undo_from(target, await in_thread(self._standing, target), "/undo")
        if untracked:
            self._warn(f"Left as it is, because {_NO_COPY}: {listed(untracked)}.")
        self._events.notice(f"{_NOT_THE_SHELL} /redo brings the turn back.")

    async def redo(self) -> None:
        undone = await in_thread(self._last_undo)

        def entry(restored: tuple[e.FileChange, ...], _: Iterable[str]) -> e.Undone:
            return e.Undone(undone.seq, redo=True, restored=restored)

        await uninterrupted(self._reverse(undone.restored, entry, "/redo"))

    async def rewind(self, seq: int) -> bool:
        """Goes back to before a message, and asks whether to undo the files too. True if so."""
        files = await in_thread(self._standing, seq)
        if files and await self._is_wanted(files):
            await self._undo_from(seq, files, "/undo")
            self._events.notice(_NOT_THE_SHELL)
            return True
        await self._rewrite(e.Rewound(seq, kept=tuple(file[-1].name for file in files)))
        return False

    async def with_note(self, message: e.UserMessage) -> e.UserMessage:
        """The message, telling the model of any files that an abandoned branch left changed."""
        attachments = [attached for attached in message.attachments if attached.name != NOTE]
        if self._journal.view.hidden and (names := await in_thread(self._left_changed)):
            text = (
                "The user went back in this conversation. In the part that is no longer shown you "
                f"changed these files, and they stayed changed: {listed(names, 50)}. "
                "Read them again before you rely on them."
            )
            attachments.insert(0, e.Attachment(NOTE, text))
        return replace(message, attachments=tuple(attachments))

    async def recover(self) -> None:
        """Says so if a kill left an undo half done."""
        await self._changes.recover()
        if not (cut_short := self._journal.decoded_state(_UNDER_WAY, _UnderWay)):
            return
        stored, kinds = self._journal.stored, (e.Rewound, e.Undone)
        if not await in_thread(stored.entries, since=cut_short.seq + 1, kinds=kinds):
            for folder in {Path(path).parent for path in cut_short.paths}:
                await in_thread(remove_drafts, folder)
            self._events.notice(
                "ctxchat stopped while it was restoring files, so only some may be restored. "
                f"{cut_short.command} finishes that.",
                "warning",
            )
        self._journal.set_state(_UNDER_WAY, "")

    async def _is_wanted(self, files: list[list[e.FileChange]]) -> bool:
        question = f"Also undo what was done to {counted(len(files), 'file')} since that message?"
        names = "\n".join(file[-1].name for file in files)
        request = ApprovalRequested(ToolCall("undo", "", "{}"), question, names, "", "")
        with suppress(SteeredError):
            return (await self._approve(request)).verdict != "deny"
        return False

    async def _undo_from(self, target: int, files: list[list[e.FileChange]], command: str) -> None:
        # If someone else changed a file between two of the model's changes, undoing both would
        # erase that work, so only the later ones are undone.
        partly = [file[-1].name for file in files if len(file) > 1]

        def entry(restored: tuple[e.FileChange, ...], left: Iterable[str]) -> e.Rewound:
            kept = tuple(dict.fromkeys([*left, *partly]))
            return e.Rewound(target, undo=True, restored=restored, kept=kept)

        left = await uninterrupted(self._reverse([file[-1] for file in files], entry, command))
        if names := [name for name in partly if name not in left]:
            self._warn(
                f"Only partly undone: {listed(names)}. You or a command made a change between two "
                "of the model's, and only those after it were taken back."
            )

    async def _reverse(
        self,
        changes: Sequence[e.FileChange],
        entry: Callable[[tuple[e.FileChange, ...], Iterable[str]], e.Change],
        command: str,
    ) -> list[str]:
        """Reverses the changes and logs the entry, or does neither. Returns the names it left."""
        under_way = _UnderWay(command, self._journal.last_seq, [change.path for change in changes])
        files = _Restoration(self._changes)
        try:
            if changes:
                self._journal.set_state(_UNDER_WAY, msgspec.json.encode(under_way).decode())
                if not await self._journal.flush():
                    raise StorageError("The session cannot be saved.")
                await in_thread(files.reverse, changes)
            await self._rewrite(entry(tuple(files.restored), files.left))
        except CtxchatError as error:
            stuck = await in_thread(files.take_back)
            state = f"{listed(stuck)} changed already" if stuck else "Nothing was changed"
            raise CtxchatError(f"{error} {state}. Mend that, and try {command} again.") from error
        finally:
            self._journal.set_state(_UNDER_WAY, "")
        for why in dict.fromkeys(files.left.values()):
            names = [name for name, reason in files.left.items() if reason == why]
            self._warn(f"Left as it is, because {why}: {listed(names)}.")
        return list(files.left)

    def _warn(self, text: str) -> None:
        """What is left undone makes a script's run a failure."""
        self._events.notice(text, "warning")
        self._events.fail_quietly(1)

    # These read the log, so they run in a thread.

    def _last_turn(self) -> int:
        """The first entry that an undo takes back."""
        rewinds = rewinds_in_force(self._journal.stored)
        start = self._newest_message(rewinds, steering=False)
        # The files that a /retry or an /edit left changed are a step of their own.
        for rewound in reversed(rewinds):
            if rewound.seq > start and rewound.kept and self._standing(rewound.target):
                return rewound.target
        if not start:
            raise UsageError("There is no turn to undo.")
        return start

    def _last_undo(self) -> e.Rewound:
        stored = self._journal.stored
        for rewound in rewinds_in_force(stored)[-1:]:
            if rewound.undo and not stored.entries(since=rewound.seq, kinds=(e.UserMessage,)):
                return rewound
        raise UsageError("There is nothing to redo. /redo reverses /undo, until your next message.")

    def _standing(self, since: int) -> list[list[e.FileChange]]:
        """For each file, its changes from that entry on that no undo has dealt with."""
        undos = [rewound for rewound in rewinds_in_force(self._journal.stored) if rewound.undo]
        made = (each for each in self._changes.made(since) if not _is_within(each.seq, undos))
        return list(net_changes(each.change for each in made).values())

    def _untracked(self, since: int) -> list[str]:
        """The files written from that entry on with no versions kept, as in format 1."""
        hidden = self._journal.view.hidden
        names = (
            path_of(entry.call)
            for entry in self._journal.stored.entries(since=since, kinds=(e.ToolResult,))
            if isinstance(entry, e.ToolResult) and entry.call.name in ("write_file", "edit_file")
            if entry.status == "ok" and not entry.change and entry.seq not in hidden
        )
        return list(dict.fromkeys(names))

    def _left_changed(self) -> list[str]:
        """The files that stayed changed when the chat went back, since the newest message."""
        names: dict[str, None] = {}
        rewinds = rewinds_in_force(self._journal.stored)
        if any(rewound.kept for rewound in rewinds):
            told = self._newest_message(rewinds, steering=True)
            for rewound in (rewound for rewound in rewinds if rewound.seq > told):
                for change in rewound.restored:
                    names.pop(change.name, None)
                names |= dict.fromkeys(rewound.kept)
        return list(names)

    def _newest_message(self, rewinds: list[e.Rewound], *, steering: bool) -> int:
        """The user's newest message on the present branch, or 0. It may be out of view."""
        before = self._journal.last_seq + 1
        while page := self._journal.stored.before(before, 50):
            for entry in reversed(page):
                if (
                    isinstance(entry, e.UserMessage)
                    and entry.text
                    and (steering or not entry.steers)
                    and not _is_within(entry.seq, rewinds)
                ):
                    return entry.seq
            before = min([page[0].seq, *(r.target for r in rewinds if r.seq >= page[0].seq)])
        return 0


def _is_within(seq: int, rewinds: Iterable[e.Rewound]) -> bool:
    return any(rewound.target <= seq < rewound.seq for rewound in rewinds)


def _folder_is_gone(change: e.FileChange) -> bool:
    """A file that moved with its folder is missing here, which must not pass for being removed."""
    name = Path(change.name)
    return not (name.is_absolute() or path_of_change(change).parents[len(name.parts) - 1].is_dir())


class _Restoration:
    """Puts files back, and remembers enough to take that back if a later one fails. Blocking."""

    def __init__(self, changes: ChangeLog) -> None:
        self.restored: list[e.FileChange] = []
        self.left: dict[str, str] = {}  # the name of each file that was not touched, and why
        self._changes = changes
        self._written: list[e.FileChange] = []

    def reverse(self, changes: Iterable[e.FileChange]) -> None:
        for change in changes:
            try:
                self._reverse(replace(change, before=change.after, after=change.before))
            except OSError as error:
                raise UsageError(f"Cannot write {change.name}: {error.strerror}.") from error
        created = {folder for change in self.restored for folder in change.folders}
        above = {up for c in self.restored if not c.after for up in path_of_change(c).parents}
        for folder in sorted(above, reverse=True):
            if well_formed(str(folder)) in created:
                with suppress(OSError):  # It holds files that are not the model's.
                    folder.rmdir()

    def take_back(self) -> list[str]:
        """Returns the names of the files for which that failed too."""
        stuck = []
        for change in reversed(self._written):
            try:
                _Restoration(self._changes).reverse([change])
            except CtxchatError:
                stuck.append(change.name)
        return stuck

    def _reverse(self, wanted: e.FileChange) -> None:
        path, data = path_of_change(wanted), self._changes.contents(wanted.after)
        if data is None or (present := self._changes.contents(wanted.before)) is None:
            self.left[wanted.name] = _NO_COPY
            return
        if _folder_is_gone(wanted):
            self.left[wanted.name] = "its working folder was moved or deleted"
            return
        now = version_on_disk(path)
        torn = content_hash(half_overwritten(data, present)) if data and present else wanted.after
        if now not in (wanted.before, wanted.after, torn):
            self.left[wanted.name] = "you or a command changed it afterwards"
            return
        if now != wanted.after:  # Otherwise it is done already, as after a kill.
            if now and is_read_only(path):
                raise UsageError(f"{wanted.name} is read-only.")
            if not wanted.after:
                wanted = replace(wanted, mode=stat.S_IMODE(path.stat().st_mode))
                path.unlink()
            else:
                save_file(path, data, 0o600 if wanted.mode else 0o666)
                if wanted.mode:
                    path.chmod(wanted.mode & 0o777)
            self._written.append(wanted)
        self.restored.append(replace(self._changes.with_diff(wanted, NO_KEYS), diff=""))
