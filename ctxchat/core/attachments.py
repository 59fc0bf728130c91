"""The files that go with a message: its `@path` mentions."""

import os
import re
from functools import lru_cache
from itertools import islice
from pathlib import Path
from threading import Lock

from ctxchat.core.entries import Attachment, Seen
from ctxchat.core.errors import UsageError
from ctxchat.core.files.completion import complete_path
from ctxchat.core.files.decoding import file_encoding, with_newlines
from ctxchat.core.files.diffs import line_count
from ctxchat.core.files.media import read_media
from ctxchat.core.files.opening import MAX_TEXT_BYTES, read_bytes
from ctxchat.core.files.places import locate
from ctxchat.core.files.redaction import NO_KEYS, Redactor
from ctxchat.core.files.versions import content_hash
from ctxchat.core.messages import Image
from ctxchat.core.text import well_formed

__all__ = ["attach", "complete_path", "mentions"]

_MOST_MENTIONS = 500
_MENTION = re.compile(r"@(?<![A-Za-z0-9_@\\/.]@)(?=([^\s@\0][^\n\0]{0,400}))")
# Where a path may end: before a space or punctuation, or where Chinese or Japanese goes on.
_PATH_END = re.compile(
    r"(?<=[^\s\\])(?=[^\w./\\@-]|\.(?!\w)|$)|(?<=[A-Za-z0-9])(?=[\u2e80-\uffff])"
)
_QUOTED = re.compile(r"""(["'`])(.+?)\1""")
_ESCAPE = re.compile(r"\\(?=[ ()&'\[\]])")  # as a terminal writes a file that is dropped on it
_reading = Lock()  # the meter asks again at each key, while a long PDF is still being read


def mentions(text: str, folder: Path) -> list[Path]:
    """The files named after an `@`. An `@word` that is no file is plain text."""
    rests = dict.fromkeys(match[1] for match in islice(_MENTION.finditer(text), _MOST_MENTIONS))
    paths = (_mentioned(rest, folder) for rest in rests)
    return list(dict.fromkeys(path for path in paths if path))


def _mentioned(rest: str, folder: Path) -> Path | None:
    """The longest start of `rest` that names a file."""
    if quoted := _QUOTED.match(rest):
        names = [quoted[2]]
    else:
        names = [rest[: end.start()] for end in islice(_PATH_END.finditer(rest), 12)]
    for name in reversed(names):
        # Plain strings, because pathlib would take most of the time on a pasted listing.
        path = os.path.join(folder, os.path.expanduser(_ESCAPE.sub("", name)))  # noqa: PTH111, PTH118
        if os.path.isfile(path):  # noqa: PTH113
            return Path(path)
    return None


def attach(path: Path, folder: Path, redactor: Redactor = NO_KEYS) -> Attachment:
    """The whole text of a text file or PDF, or an image scaled down. Raises UsageError."""
    path = folder / path
    try:
        status = path.stat()
    except OSError as error:
        raise UsageError(f"Cannot attach {path}: {error.strerror}.") from error
    name = (path.relative_to(folder) if path.is_relative_to(folder) else path).as_posix()
    with _reading:
        version = status.st_mtime_ns, status.st_ctime_ns, status.st_size
        found = _read(folder, name, redactor, version)
    if isinstance(found, str):
        raise UsageError(found)
    return found


@lru_cache(maxsize=32)
def _read(
    folder: Path, name: str, redactor: Redactor, version: tuple[int, int, int]
) -> Attachment | str:
    """The attachment, or why there is none. `version` only keys the cache."""
    path = folder / name
    place, name = locate(str(path), folder), well_formed(name)
    # The mention may be in pasted or piped text that the user has not read.
    if place.secret:
        return f"{name} may hold secrets. Name it without the @, and approve the model's read."
    try:
        media = read_media(path)
        if isinstance(media, Image):
            return Attachment(name, image=media)
        if media is not None:
            return Attachment(name, redactor.hide(media))
        advice = "Name it without the @, and the model can search it and read it in parts."
        return _text(place.path, name, read_bytes(path, MAX_TEXT_BYTES, advice), redactor)
    except UsageError as error:
        return str(error)


def _text(path: Path, name: str, data: bytes, redactor: Redactor) -> Attachment:
    encoding = file_encoding(data, name)
    text = redactor.hide(with_newlines(encoding.decode(data)))
    seen = Seen(str(path), content_hash(data), 1, line_count(text), whole=True)
    shown = text + encoding.note or "(empty file)"
    return Attachment(name, shown, seen=(seen,), notice=encoding.notice(name))
