"""Opens regular files only: a pipe would block for ever, and a device may never end."""

import os
import stat
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import BinaryIO

from ctxchat.core.errors import UsageError
from ctxchat.core.paths import DATABASE_NAME, LOCKS_NAME, data_folder

MAX_TEXT_BYTES = 10_000_000  # of a result, an attachment or a file to edit
MAX_MEDIA_BYTES = 50_000_000  # of an image or a PDF


@contextmanager
def opened(path: Path) -> Iterator[BinaryIO]:
    _refuse_the_store(path)
    try:
        _require_regular(path, path.stat().st_mode)
        with open(path, "rb", opener=_without_waiting) as file:
            _require_regular(path, os.fstat(file.fileno()).st_mode)
            yield file
    except OSError as error:
        raise UsageError(f"Cannot read {path}: {error.strerror}.") from error


def read_bytes(path: Path, most: int, advice: str) -> bytes:
    """The whole file. One of over `most` bytes is refused with `advice`."""
    with opened(path) as file:
        if os.fstat(file.fileno()).st_size <= most and len(data := file.read(most + 1)) <= most:
            return data
    raise UsageError(f"{path.name} is over the limit of {most // 1_000_000} MB. {advice}")


def _refuse_the_store(path: Path) -> None:
    """It holds other sessions, and closing it would drop this process's POSIX locks on it."""
    is_lock = path.parent.name == LOCKS_NAME
    folder = path.parent.parent if is_lock else path.parent
    if (is_lock or path.name.startswith(DATABASE_NAME)) and folder == data_folder().resolve():
        raise UsageError(f"{path} is part of ctxchat's session store. Use `ctxchat export`.")


def _without_waiting(path: str, flags: int) -> int:
    return os.open(path, flags | getattr(os, "O_NONBLOCK", 0))


def _require_regular(path: Path, mode: int) -> None:
    if stat.S_ISDIR(mode):
        raise UsageError(f"{path} is a folder. Name a file in it.")
    if not stat.S_ISREG(mode):
        raise UsageError(f"{path} is a pipe, socket or device. Name a regular file.")
