"""Imports a file of conversations: all of them, or none."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

import msgspec

from ctxchat.core.errors import UsageError
from ctxchat.core.store.store import Store, folder_name
from ctxchat.core.store.transfer import staging
from ctxchat.core.store.transfer.documents import documents
from ctxchat.core.store.transfer.formats import chatgpt, claude, openai, own
from ctxchat.core.store.transfer.formats.conversation import Conversation, MalformedError

MOST_CONVERSATIONS = 100_000
MOST_ENTRIES = 1_000_000

_KINDS = "a JSON array of OpenAI chat messages, or an export from ctxchat, ChatGPT or Claude"


def import_file(store: Store, path: Path, folder: Path) -> list[str]:
    """The ids of the new sessions, which belong to `folder`."""
    try:
        conversations = _conversations(path)
    except OSError as error:
        raise UsageError(f"Cannot read {path}: {error.strerror or error}.") from error
    except MemoryError as error:
        raise UsageError(f"Cannot import {path}: memory ran out, so split it.") from error
    except MalformedError as error:
        raise UsageError(f"Cannot import {path}: {error}. Nothing was imported.") from error
    return staging.add_all(store, conversations, folder_name(folder))


def _conversations(path: Path) -> list[Conversation]:
    found: list[Conversation] = []
    for document in documents(path):
        found += _read_all(_listed(document))
        if len(found) > MOST_CONVERSATIONS:
            raise MalformedError(f"it holds more than {MOST_CONVERSATIONS:,} conversations")
    if not found:
        raise MalformedError("it holds no messages")
    if any(len(conversation.entries) > MOST_ENTRIES for conversation in found):
        raise MalformedError(f"a conversation in it has more than {MOST_ENTRIES:,} messages")
    return found


def _listed(document: Any) -> list[Any]:
    """The conversations in a document, which may itself be one, or a bare list of messages."""
    if isinstance(document, dict):
        fields = openai.folded(document)
        if isinstance(inner := fields.get("conversations"), list):
            return _listed(inner)
        return _listed([fields])
    if not isinstance(document, list):
        raise MalformedError(f"it is not {_KINDS}")
    if any(isinstance(item, dict) and "role" in openai.folded(item) for item in document[:100]):
        return [{"messages": document}]
    return document


def _read_all(listed: list[Any]) -> Iterator[Conversation]:
    for number, written in enumerate(listed, 1):
        try:
            conversation = _read(written)
        except (MalformedError, msgspec.ValidationError, UnicodeEncodeError) as error:
            place = f"conversation {number}: " if len(listed) > 1 else ""
            raise MalformedError(f"{place}{error}") from error
        if conversation.entries:
            yield conversation


def _read(written: Any) -> Conversation:
    match openai.folded({"messages": written} if isinstance(written, list) else written):
        case {"format": own.NAME} as fields:
            return own.read(fields)
        case {"mapping": _} as fields:
            return chatgpt.read(fields)
        case {"chat_messages": _} as fields:
            return claude.read(fields)
        case {"messages": _} as fields:
            return openai.read(fields)
        case _:
            raise MalformedError(f"it is not {_KINDS}")
