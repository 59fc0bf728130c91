"""What the model gets of the files and folders that a message mentions."""

import os
from functools import lru_cache
from io import StringIO
from itertools import islice
from pathlib import Path
from threading import Lock
from typing import TextIO

from ctxchat.core.entries import Attachment, Seen
from ctxchat.core.errors import UsageError
from ctxchat.core.files.decoding import file_encoding, with_newlines
from ctxchat.core.files.diffs import line_count
from ctxchat.core.files.media import read_media, seen_of_document, unread_notice
from ctxchat.core.files.mentions import Lines, Mention, mentions
from ctxchat.core.files.opening import MAX_TEXT_BYTES, opened, read_bytes
from ctxchat.core.files.places import Place, locate
from ctxchat.core.files.redaction import NO_KEYS, Redactor
from ctxchat.core.files.versions import content_hash
from ctxchat.core.files.walking import children, walk
from ctxchat.core.messages import Image
from ctxchat.core.text import counted, well_formed

__all__ = ["attach", "mentions"]

_MOST_LISTED = 300  # names in a folder's listing
_SAMPLE = 1 << 20  # bytes from which the encoding of a file that is too large to hold is guessed
_reading = Lock()  # the meter asks again at each key, while a long PDF is still being read


def attach(named: Mention | Path, folder: Path, redactor: Redactor = NO_KEYS) -> Attachment:
    """A file's text or some of its lines, an image, or a folder's listing. Raises UsageError."""
    path, lines = (
        (named.path, named.lines) if isinstance(named, Mention) else (folder / named, None)
    )
    try:
        status = path.stat()
    except OSError as error:
        raise UsageError(f"Cannot attach {path}: {error.strerror}.") from error
    name = (path.relative_to(folder) if path.is_relative_to(folder) else path).as_posix()
    if path.is_dir():
        return _listing(_place(name, folder), well_formed(name), folder)
    with _reading:
        version = status.st_mtime_ns, status.st_ctime_ns, status.st_size
        found = _read(folder, name, redactor, lines, version)
    if isinstance(found, str):
        raise UsageError(found)
    return found


def _place(name: str, folder: Path) -> Place:
    # A one-line paste counts as typed, and the user may not have read all of it.
    if (place := locate(str(folder / name), folder)).secret:
        advice = "Name it without the @, and approve the model's read."
        raise UsageError(f"{well_formed(name)} may hold secrets. {advice}")
    return place


def _listing(place: Place, name: str, folder: Path) -> Attachment:
    """Names only: the model reads the files that it needs, which costs less than sending all."""
    top, note = folder.resolve(), ""
    names = [each for each, _ in islice(walk(place.path, top), _MOST_LISTED + 1)]
    if len(names) > _MOST_LISTED:
        names = list(children(place.path, top))
        more = f", and only the first {_MOST_LISTED}" if len(names) > _MOST_LISTED else ""
        note = f"\n[It holds over {_MOST_LISTED} files, so only its top level is listed{more}.]"
    prefix = "" if name == "." else f"{name}/"
    text = "\n".join(prefix + each for each in names[:_MOST_LISTED]) + note
    return Attachment(f"{name}/", well_formed(text) or "(empty folder)")


@lru_cache(maxsize=32)
def _read(
    folder: Path, name: str, redactor: Redactor, lines: Lines | None, version: tuple[int, int, int]
) -> Attachment | str:
    """The attachment, or why there is none. `version` only keys the cache."""
    try:
        place, media = _place(name, folder), read_media(folder / name)
        name = well_formed(name)
        if isinstance(media, Image):
            return Attachment(name, image=media)
        if media is None:
            return _lines(place, name, lines, redactor) if lines else _whole(place, name, redactor)
        if lines:
            media = _cut(StringIO(media), name, lines)
            name = _with_range(name, lines, media)
        seen, notice = seen_of_document(place, whole=not lines), unread_notice(media, name)
        return Attachment(name, redactor.hide(media), seen=seen, notice=notice)
    except UsageError as error:
        return str(error)


def _whole(place: Place, name: str, redactor: Redactor) -> Attachment:
    advice = "Add a range such as :1-200, or name it without the @ and the model can search it."
    data = read_bytes(place.path, MAX_TEXT_BYTES, advice)
    encoding = file_encoding(data, name)
    text = redactor.hide(with_newlines(encoding.decode(data)))
    seen = Seen(place.key, content_hash(data), 1, line_count(text), whole=True)
    shown = text + encoding.note or "(empty file)"
    return Attachment(name, shown, seen=(seen,), notice=encoding.notice(name))


def _lines(place: Place, name: str, lines: Lines, redactor: Redactor) -> Attachment:
    """The file may be of any size."""
    with opened(place.path) as file:
        small = os.fstat(file.fileno()).st_size <= MAX_TEXT_BYTES
        data = file.read(MAX_TEXT_BYTES if small else _SAMPLE)
        encoding = file_encoding(data, name, whole=small)
        with encoding.stream(file) as stream:
            text = redactor.hide(_cut(stream, name, lines))
    first = max(lines[0], 1)
    seen = (Seen(place.key, content_hash(data), first, first + line_count(text) - 1),) * small
    named = _with_range(name, lines, text)
    return Attachment(named, text + encoding.note, seen=seen, notice=encoding.notice(name))


def _cut(stream: TextIO, name: str, lines: Lines) -> str:
    first, last = max(lines[0], 1), lines[1]
    if 0 < last < first:
        raise UsageError(f"{name}:{first}-{last} ends before it starts. Write {last}-{first}.")
    taken, size, number, ended = [], 0, 1, True
    while (not last or number <= last) and (piece := stream.readline(_SAMPLE)):
        if number >= first:
            taken.append(piece)
            if (size := size + len(piece)) > MAX_TEXT_BYTES:
                limit = f"{MAX_TEXT_BYTES // 1_000_000} MB"
                raise UsageError(f"Those lines of {name} are over the limit of {limit}.")
        ended = piece.endswith("\n")
        number += ended
    if not taken:
        raise UsageError(f"{name} has only {counted(number - ended, 'line')}, not {first}.")
    return "".join(taken)


def _with_range(name: str, lines: Lines, text: str) -> str:
    """The name with the lines that there really are."""
    first = max(lines[0], 1)
    return f"{name}:{first}-{first + line_count(text) - 1}"
