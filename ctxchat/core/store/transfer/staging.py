"""Adds many sessions, all or none, without keeping other instances off the database meanwhile.

They are written in short transactions, marked with the import's number and so unlisted. One last
statement clears the mark. What a killed import leaves is erased by the next.
"""

import os
import time
from collections.abc import Sequence
from contextlib import suppress

from ctxchat.core.errors import SessionBusyError, StorageError
from ctxchat.core.store import log, outputs
from ctxchat.core.store.database import Database, SessionLock
from ctxchat.core.store.search.index import Index
from ctxchat.core.store.search.indexer import catch_up
from ctxchat.core.store.store import Store
from ctxchat.core.store.transfer.formats.conversation import Conversation

_BATCH = 200


def add_all(store: Store, conversations: Sequence[Conversation], folder: str) -> list[str]:
    _sweep(store)
    mark = int.from_bytes(os.urandom(4)) + 1
    lock = _lock(store, mark)
    try:
        ids = [_stage(store.db, conversation, folder, mark) for conversation in conversations]
        store.db.run("UPDATE sessions SET staged = 0 WHERE staged = ?", mark)
    finally:
        lock.remove()
        _sweep(store)
    return ids


def _stage(db: Database, conversation: Conversation, folder: str, mark: int) -> str:
    session_id, title = log.new_id(), log.label(conversation.title, log.PREVIEW_WIDTH)
    with db.step():
        number = log.register(db, session_id, folder, title, staged=mark)
    for ref, text in conversation.outputs.items():
        with db.step():
            outputs.write(db, number, ref, text)
    for start in range(0, len(conversation.entries), _BATCH):
        with db.step():
            log.write(db, number, conversation.entries[start : start + _BATCH])
    catch_up(db, Index(db, number))
    if conversation.updated:
        updated = min(conversation.updated, time.time())
        db.run("UPDATE sessions SET updated = ? WHERE number = ?", updated, number)
    return session_id


def _sweep(store: Store) -> None:
    """Erases what failed imports left. If that fails too, it stays unlisted until next time."""
    with suppress(StorageError):
        for (mark,) in store.db.rows("SELECT DISTINCT staged FROM sessions WHERE staged"):
            with suppress(SessionBusyError):
                _lock(store, mark).remove()
                rows = store.db.rows("SELECT number FROM sessions WHERE staged = ?", mark)
                store.erase(number for (number,) in rows)


def _lock(store: Store, mark: int) -> SessionLock:
    return store.db.lock(f"import-{mark}")
