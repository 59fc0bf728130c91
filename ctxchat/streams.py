"""The standard streams, which a script may have closed and a terminal may have hung up."""

import errno
import io
import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import TextIO

from ctxchat.core.text import visible


def prepare() -> None:
    """Makes all three streams exist, and the two outputs write UTF-8."""
    # Python sets a closed stream to None, and `print(file=None)` writes to standard output.
    if sys.stdin is None:
        sys.stdin = open(os.devnull)  # noqa: PTH123, SIM115
    if sys.stdout is None:
        sys.stdout = _pipe_without_reader()
    if sys.stderr is None:
        sys.stderr = open(os.devnull, "w")  # noqa: PTH123, SIM115
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(encoding="utf-8", errors="replace", newline="\n")


def write_error(text: str) -> None:
    """Writes to standard error as it is. A notice that nobody can read stops no work."""
    try:
        print(text, end="", file=sys.stderr, flush=True)
    except OSError:
        _discard(sys.stderr)


def tell(text: str) -> None:
    """Writes one notice to standard error, with its control characters made visible."""
    write_error(f"{visible(text)}\n")


@contextmanager
def flushed_output() -> Iterator[None]:
    """Flushes standard output at the end. If it is closed, in any way, raises BrokenPipeError."""
    try:
        try:
            yield
        finally:
            sys.stdout.flush()
    except OSError as error:
        is_gone = isinstance(error, BrokenPipeError) or _output_is_gone()
        _discard(sys.stdout)
        if is_gone:
            raise BrokenPipeError from error
        raise


def _output_is_gone() -> bool:
    try:
        os.write(sys.stdout.fileno(), b"")
    except OSError as error:
        return error.errno in (errno.EBADF, errno.EIO)  # not open for writing, or hung up
    return False


def _discard(stream: TextIO) -> None:
    """Drops what the stream still holds, since Python would try it again at exit and complain."""
    with suppress(io.UnsupportedOperation):
        number = stream.fileno()
        os.dup2(os.open(os.devnull, os.O_WRONLY), number)


def _pipe_without_reader() -> TextIO:
    """A closed standard output then fails just as one whose reader has left."""
    reader, writer = os.pipe()
    os.close(reader)
    return os.fdopen(writer, "w")
