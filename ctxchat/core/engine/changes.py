"""The record of what a session's tools did to files, and the report of `/diff`."""

from collections.abc import Iterable
from contextlib import suppress

import msgspec
from msgspec.structs import replace

from ctxchat.core import entries as e
from ctxchat.core.context.journal import Journal
from ctxchat.core.context.view import rewinds_in_force
from ctxchat.core.errors import UsageError
from ctxchat.core.events import Reported
from ctxchat.core.files.decoding import file_encoding, with_newlines
from ctxchat.core.files.diffs import tally, unified_diff
from ctxchat.core.files.redaction import Redactor
from ctxchat.core.files.versions import packed, path_of_change, unpacked, version_on_disk
from ctxchat.core.messages import Value
from ctxchat.core.text import counted
from ctxchat.core.threads import in_thread

_ANNOUNCED = "announced changes"  # a key of the side state


class Made(Value, frozen=True):
    """A change, and the place in the log at which it was made."""

    seq: int
    change: e.FileChange


class ChangeLog:
    """Stores a file's versions before it is written, and reads the changes back.

    A change is logged with its tool's result, after the write. Until then it is noted in the side
    state, so that neither a kill nor a full disk leaves a change that cannot be undone. The
    methods that are not `async` block.
    """

    def __init__(self, journal: Journal) -> None:
        self._journal = journal
        self._awaits_result = False

    async def announce(self, change: e.FileChange, before: bytes, after: bytes) -> None:
        await in_thread(self._keep, change, before, after)
        announced = [*self._announced(), Made(self._journal.last_seq, replace(change, diff=""))]
        self._journal.set_state(_ANNOUNCED, _encoded(announced))
        self._awaits_result = True
        if not await self._journal.flush():
            raise UsageError(f"{change.name} is unchanged, as no copy could be saved for /undo.")

    def state_once_logged(self) -> dict[str, str]:
        """What is committed with a result. Writes run alone, so the next result is the write's."""
        awaited, self._awaits_result = self._awaits_result, False
        return {_ANNOUNCED: _encoded(self._announced()[:-1])} if awaited else {}

    async def recover(self) -> None:
        """Forgets the last announced change if the program was killed before it was made."""
        if (announced := self._announced()) and announced[-1].seq == self._journal.last_seq:
            change = announced[-1].change
            if await in_thread(_is_at, change, change.before):
                self._journal.set_state(_ANNOUNCED, _encoded(announced[:-1]))

    def made(self, since: int) -> list[Made]:
        """The tools' changes from that entry on, oldest first."""
        logged = [
            Made(entry.seq, entry.change)
            for page in self._journal.stored.pages(since - 1)
            for entry in page
            if isinstance(entry, e.ToolResult) and entry.change
        ]
        unlogged = [made for made in self._announced() if made.seq >= since]
        return sorted(logged + unlogged, key=lambda made: made.seq)

    def contents(self, version: str) -> bytes | None:
        """None if the store has no copy of it, as after an import."""
        return unpacked(version, self._journal.stored.kept_file) if version else b""

    def with_diff(self, change: e.FileChange, redactor: Redactor) -> e.FileChange:
        """The change with its whole diff, under the names that `git apply` takes."""

        def shown(data: bytes) -> str:
            encoding = file_encoding(data, change.name, change.encoding)
            return redactor.hide(with_newlines(encoding.decode(data)))

        before, after = self.contents(change.before), self.contents(change.after)
        if before is None or after is None:
            return replace(change, diff="")
        name = change.name.removeprefix("/")
        old_name = f"a/{name}" if change.before else "/dev/null"
        new_name = f"b/{name}" if change.after else "/dev/null"
        try:
            diff = unified_diff(shown(before), shown(after), old_name, new_name)
        except UsageError:  # The model wrote NUL bytes, so the file is no longer text.
            diff = f"Binary files {old_name} and {new_name} differ\n"
        added, removed = tally(diff)
        return replace(change, diff="" if change.secret else diff, added=added, removed=removed)

    def report(self, redactor: Redactor) -> Reported:
        """What the tools have changed in this session, less what has been undone."""
        rewinds = rewinds_in_force(self._journal.stored)
        made = self.made(1) + [Made(r.seq, change) for r in rewinds for change in r.restored]
        runs = net_changes(each.change for each in sorted(made, key=lambda each: each.seq))
        files = [[self.with_diff(c, redactor) for c in runs[path]] for path in sorted(runs)]
        changes = [change for file in files for change in file]
        if not changes:
            return Reported("No file is changed by this session's file tools.", [])
        lines = [f"{counted(len(files), 'file')} changed  {_total(changes)}"]
        lines += [f"  {file[0].name}  {_total(file)}{_remarks(file)}" for file in files]
        text = "\n".join(lines) + "\n\n" + "".join(change.diff for change in changes)
        return Reported(text.rstrip("\n"), changes, "diff")

    def _announced(self) -> list[Made]:
        return self._journal.decoded_state(_ANNOUNCED, list[Made]) or []

    def _keep(self, change: e.FileChange, before: bytes, after: bytes) -> None:
        stored = self._journal.stored
        if change.before and stored.kept_file(change.before) is None:
            stored.keep_file(change.before, packed(before, change.before))
        stored.keep_file(change.after, packed(after, change.after, before, change.before))


def net_changes(changes: Iterable[e.FileChange]) -> dict[str, list[e.FileChange]]:
    """Joins each file's changes into one. A new one starts where someone else changed the file."""
    runs: dict[str, list[e.FileChange]] = {}
    for change in changes:
        own = runs.setdefault(change.path, [])
        if own and own[-1].after == change.before:
            earlier = own.pop()
            change = replace(
                change,
                before=earlier.before,
                added=earlier.added + change.added,
                removed=earlier.removed + change.removed,
                encoding=change.encoding or earlier.encoding,
                folders=earlier.folders + change.folders,
                secret=earlier.secret or change.secret,
            )
        if change.before != change.after:
            own.append(change)
    return {path: own for path, own in runs.items() if own}


def _total(changes: list[e.FileChange]) -> str:
    added, removed = sum(c.added for c in changes), sum(c.removed for c in changes)
    return replace(changes[0], added=added, removed=removed).tally


def _remarks(file: list[e.FileChange]) -> str:
    remarks = {
        "new": not file[0].before,
        "not shown, as it may hold secrets": any(change.secret for change in file),
        "no copy is stored": not all(change.diff or change.secret for change in file),
        "also changed by something else": len(file) > 1 or not _is_at(file[-1], file[-1].after),
    }
    said = ", ".join(remark for remark, holds in remarks.items() if holds)
    return f"  ({said})" if said else ""


def _is_at(change: e.FileChange, version: str) -> bool:
    with suppress(UsageError):
        return version_on_disk(path_of_change(change)) == version
    return False


def _encoded(announced: list[Made]) -> str:
    return msgspec.json.encode(announced).decode() if announced else ""
