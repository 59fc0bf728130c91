"""The record of what a session's tools did to files."""

import msgspec

from ctxchat.core import entries as e
from ctxchat.core.context.journal import Journal
from ctxchat.core.errors import UsageError
from ctxchat.core.files.versions import packed
from ctxchat.core.messages import Value
from ctxchat.core.threads import in_thread

_ANNOUNCED = "announced changes"  # a key of the side state


class Made(Value, frozen=True):
    """A change, and the place in the log at which it was made."""

    seq: int
    change: e.FileChange


class ChangeLog:
    """Stores a file's versions before it is written.

    A change is logged with its tool's result, after the write. Until then it is noted in the side
    state, so that neither a kill nor a full disk leaves a change that cannot be undone.
    """

    def __init__(self, journal: Journal) -> None:
        self._journal = journal
        self._awaits_result = False

    async def announce(self, change: e.FileChange, before: bytes, after: bytes) -> None:
        await in_thread(self._keep, change, before, after)
        announced = [*self._announced(), Made(self._journal.last_seq, change)]
        self._journal.set_state(_ANNOUNCED, _encoded(announced))
        self._awaits_result = True
        if not await self._journal.flush():
            raise UsageError(f"{change.name} is unchanged, as no copy could be saved for /undo.")

    def state_once_logged(self) -> dict[str, str]:
        """What is committed with a result. Writes run alone, so the next result is the write's."""
        awaited, self._awaits_result = self._awaits_result, False
        return {_ANNOUNCED: _encoded(self._announced()[:-1])} if awaited else {}

    def _announced(self) -> list[Made]:
        return self._journal.decoded_state(_ANNOUNCED, list[Made]) or []

    def _keep(self, change: e.FileChange, before: bytes, after: bytes) -> None:
        stored = self._journal.stored
        if change.before and stored.kept_file(change.before) is None:
            stored.keep_file(change.before, packed(before, change.before))
        stored.keep_file(change.after, packed(after, change.after, before, change.before))


def _encoded(announced: list[Made]) -> str:
    return msgspec.json.encode(announced).decode() if announced else ""
