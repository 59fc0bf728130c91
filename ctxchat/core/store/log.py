"""Writes a session's rows. Everything here runs within the caller's transaction."""

import os
import time
from collections.abc import Mapping, Sequence

from ctxchat.core.entries import AssistantMessage, Entry, UserMessage
from ctxchat.core.errors import StorageError
from ctxchat.core.store.codec import encodable, encode, kind_of
from ctxchat.core.store.database import Database
from ctxchat.core.store.search.index import LAST_SEQ, LAST_SESSION
from ctxchat.core.text import one_line, visible

TITLE_WIDTH = 60
PREVIEW_WIDTH = 160


def new_id() -> str:
    return os.urandom(5).hex()


def label(text: str, width: int) -> str:
    """One harmless line, for a list of sessions."""
    return visible(one_line(text.lstrip(), width))


def register(
    db: Database,
    session_id: str,
    folder: str,
    title: str,
    *,
    staged: int = 0,
    scripted: bool = False,
) -> int:
    """Makes the session's row, and gives its number. A staged session is not listed."""
    db.run(
        "INSERT INTO sessions (id, folder, title, updated, staged, scripted)"
        " VALUES (?, ?, ?, ?, ?, ?)",
        *(session_id, folder, title, time.time(), staged, scripted),
    )
    number: int = db.value("SELECT last_insert_rowid()")
    if number > LAST_SESSION:
        raise StorageError(f"{db.path} can take no more sessions. Move it aside to start afresh.")
    return number


def write(db: Database, session: int, entries: Sequence[Entry]) -> list[Entry]:
    """Adds numbered entries, and gives them as they will read back."""
    if entries[-1].seq >= LAST_SEQ:
        raise StorageError("This session is full. Go on in another with /session new --carry.")
    encoded = [encode(entry) for entry in entries]
    db.run_each(
        "INSERT INTO entries VALUES (?, ?, ?, ?)",
        ((session, entry.seq, kind_of(type(entry)), body) for entry, body in encoded),
    )
    written = [entry for entry, _ in encoded]
    _update_listing(db, session, written)
    return written


def write_state(db: Database, session: int, state: Mapping[str, str]) -> None:
    for key, value in state.items():
        if value:
            db.run("INSERT OR REPLACE INTO state VALUES (?, ?, ?)", session, key, encodable(value))
        else:
            db.run("DELETE FROM state WHERE session = ? AND key = ?", session, key)


def _subject(message: UserMessage) -> str:
    """What the user typed names a session better than what was pasted, piped or added to it."""
    typed = "".join(part.text if part.is_typed else " " for part in message.input.parts)
    return typed.strip() or message.text


def _update_listing(db: Database, session: int, entries: list[Entry]) -> None:
    messages = [entry for entry in entries if isinstance(entry, UserMessage | AssistantMessage)]
    said = [message for message in messages if message.text.strip()]
    first = next((_subject(message) for message in said if isinstance(message, UserMessage)), "")
    db.run(
        "UPDATE sessions SET last_seq = ?, updated = ?, messages = messages + ?,"
        " title = coalesce(nullif(title, ''), ?), preview = coalesce(?, preview) WHERE number = ?",
        *(entries[-1].seq, time.time(), len(messages), label(first, TITLE_WIDTH)),
        *(label(said[-1].text, PREVIEW_WIDTH) if said else None, session),
    )
