"""Reads the JSON in a file or a zip archive, within limits of size and nesting."""

import json
import re
import zipfile
import zlib
from collections.abc import Iterator
from pathlib import Path
from typing import IO, Any

from ctxchat.core.store.transfer.formats.conversation import MalformedError

MOST_BYTES = 512 * 2**20
MOST_VALUES = 30_000_000
MOST_DEPTH = 200

_MEMBER = re.compile(r"(?:.*/)?conversations(?:-[0-9]+)?\.json", re.IGNORECASE)
# zipfile raises RuntimeError for a password, and for a method that it lacks.
_ARCHIVE_FAULTS = (zipfile.BadZipFile, zlib.error, EOFError, RuntimeError, UnicodeDecodeError)
_TOO_DEEP = f"it is nested more than {MOST_DEPTH} levels deep"


def documents(path: Path) -> Iterator[Any]:
    """One for a file, or for each part of an archive. JSON Lines reads as an array."""
    with path.open("rb") as file:
        if file.peek(2).startswith(b"PK"):
            yield from _unzipped(file)
        else:
            _check_size(path.stat().st_size)
            yield from _parsed(_all_of(file))


def _unzipped(file: IO[bytes]) -> Iterator[Any]:
    try:
        with zipfile.ZipFile(file) as archive:
            members = [
                member for member in archive.infolist() if _MEMBER.fullmatch(member.filename)
            ]
            if not members:
                raise MalformedError("the archive holds no conversations.json")
            _check_size(sum(member.file_size for member in members))
            for member in members:
                with archive.open(member) as stream:
                    yield from _parsed(_all_of(stream))
    except _ARCHIVE_FAULTS as error:
        raise MalformedError("the archive is damaged, incomplete or encrypted") from error


def _all_of(stream: IO[bytes]) -> bytearray:
    """A pipe's size is not known ahead."""
    data = bytearray()
    while more := stream.read(2**22):
        data += more
        _check_size(len(data))
    return data


def _check_size(size: int) -> None:
    if size > MOST_BYTES:
        raise MalformedError(f"it holds more than {MOST_BYTES >> 20} MB of JSON, so split it")


def _parsed(data: bytearray) -> list[Any]:
    if sum(map(data.count, (b",", b"[", b"{"))) > MOST_VALUES:
        raise MalformedError(f"it holds more than {MOST_VALUES:,} values, so split it")
    try:
        values = _values(data)
    except UnicodeDecodeError as error:
        raise MalformedError(f"byte {error.start:,} is not UTF-8, so save it as UTF-8") from error
    except json.JSONDecodeError as error:
        if not error.doc.strip():
            raise MalformedError("it is empty") from error
        place = f"line {error.lineno}, column {error.colno}"
        raise MalformedError(f"it is not valid JSON at {place} ({error.msg})") from error
    except RecursionError as error:
        raise MalformedError(_TOO_DEEP) from error
    except ValueError as error:
        raise MalformedError("a number in it has thousands of digits") from error
    _check_depth(values)
    return values


def _values(data: bytearray) -> list[Any]:
    try:
        return [json.loads(data)]
    except json.JSONDecodeError as error:
        if error.msg != "Extra data" or not error.doc.lstrip().startswith("{"):
            raise
        return [list(_one_after_another(error.doc))]


def _one_after_another(text: str) -> Iterator[Any]:
    decoder, visible, end = json.JSONDecoder(), re.compile(r"\S"), 0
    while start := visible.search(text, end):
        value, end = decoder.raw_decode(text, start.start())
        yield value


def _check_depth(level: list[Any]) -> None:
    level = [value for value in level if type(value) in (dict, list)]
    for _ in range(MOST_DEPTH):
        inner = (value.values() if type(value) is dict else value for value in level)
        level = [value for values in inner for value in values if type(value) in (dict, list)]
        if not level:
            return
    raise MalformedError(_TOO_DEEP)
