"""Imports a file of conversations, all of them or none, and tells each one's format by content."""

from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from functools import partial
from io import BufferedReader
from itertools import chain
from pathlib import Path
from typing import Any

import msgspec

from ctxchat.core.errors import UsageError
from ctxchat.core.store.store import Store, folder_name
from ctxchat.core.store.transfer.documents import Documents
from ctxchat.core.store.transfer.formats import agents, chatgpt, claude, openai, own
from ctxchat.core.store.transfer.formats.conversation import Builder, LeftOut
from ctxchat.core.store.transfer.json_stream import JsonStream, MalformedError, Spool
from ctxchat.core.store.transfer.staging import Stage, staging

MOST_CONVERSATIONS = 200_000

Reader = Callable[[Builder], None]

_KINDS = (
    "a JSON array of chat messages, a ShareGPT file, an export from ctxchat, ChatGPT or Claude, "
    "or a session of Claude Code, Codex or pi"
)


def import_file(
    store: Store, path: Path, folder: Path, tell: Callable[[str], object] = lambda _: None
) -> list[str]:
    """The ids of the new sessions, which belong to `folder`. `tell` is told what was left out."""
    left_out: Counter[LeftOut] = Counter()
    try:
        with path.open("rb") as file, staging(store.db, folder_name(folder)) as stage:
            _add_all(file, stage, left_out)
    except OSError as error:
        raise UsageError(f"Cannot read {path}: {error.strerror or error}.") from error
    except MemoryError as error:
        raise UsageError(f"Cannot import {path}: memory ran out, so split it.") from error
    except MalformedError as error:
        raise UsageError(f"Cannot import {path}: {error}. Nothing was imported.") from error
    if counts := [f"\n{count:>9,}  {kind.value}" for kind, count in (+left_out).most_common()]:
        tell(f"Left out:{''.join(counts)}")
    return stage.ids


def _add_all(file: BufferedReader, stage: Stage, left_out: Counter[LeftOut]) -> None:
    for name, document in Documents(left_out).of(file):
        try:
            for read in _conversations(document):
                if len(stage.ids) + left_out[LeftOut.EMPTY_CONVERSATION] >= MOST_CONVERSATIONS:
                    raise MalformedError(f"it holds over {MOST_CONVERSATIONS:,} conversations")
                read(log := Builder(stage.add, stage.keep, left_out))
                if log.finish():
                    stage.finish(log.title, log.updated)
        except MalformedError as error:
            raise MalformedError(f"{name}: {error}" if name else error) from error
    if not stage.ids:
        raise MalformedError("it holds no messages with any text")


def _conversations(document: JsonStream) -> Iterator[Reader]:
    values = document.values()
    first = next(values)
    if not isinstance(first, Iterator):
        yield from _in_list(chain([first], values))
        return
    for value in _unbroken(chain([first], values)):
        yield from _in_list(value if isinstance(value, Iterator) else [value])


def _in_list(listed: Iterable[Any]) -> Iterator[Reader]:
    """The list may be one conversation's messages or records, or hold many conversations."""
    rest = iter(listed)
    for first in rest:
        items = chain([first], rest)
        if agents.is_record(first):
            yield partial(agents.read, items)
        elif openai.is_message(first):
            yield partial(openai.read, {"messages": _unbroken(items)})
        else:
            for number, item in enumerate(_unbroken(items), 1):
                yield from _in_item(item, number)


def _in_item(item: Any, number: int) -> Iterator[Reader]:
    fields = openai.folded({"messages": item} if isinstance(item, list) else item)
    match fields:
        case {"conversations": list() | Spool() as inner}:
            if (first := next(iter(inner), None)) and not openai.is_message(first):
                yield from _in_list(inner)
                return
    yield partial(_read, fields, number)


def _read(fields: Any, number: int, log: Builder) -> None:
    try:
        match fields:
            case {"format": own.NAME}:
                own.read(fields, log)
            case {"mapping": _}:
                chatgpt.read(fields, log)
            case {"chat_messages": _}:
                claude.read(fields, log)
            case {"messages": m} | {"conversations": m} | {"conversation": m} | {"items": m}:
                openai.read(fields | {"messages": m}, log)
            case _:
                raise MalformedError(f"it is not {_KINDS}")
    except (MalformedError, msgspec.ValidationError, UnicodeEncodeError) as error:
        raise MalformedError(f"conversation {number}: {error}" if number > 1 else error) from error


def _unbroken(items: Iterable[Any]) -> Iterator[Any]:
    for item in items:
        if isinstance(item, MalformedError):
            raise item
        yield item
