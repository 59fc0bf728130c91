"""Documents as the text that a reader would see. Each module loads its library when imported."""

from collections.abc import Iterable

from ctxchat.core.errors import UsageError
from ctxchat.core.files.opening import MAX_TEXT_BYTES


class UnreadableError(Exception):
    """Why a document is refused, and what to do. The message follows the file's name."""


def not_read(what: str) -> str:
    """The mark that stands where a document has something other than text."""
    return f"[not read: {what}]"


def joined(parts: Iterable[str], separator: str = "\n") -> str:
    """Stops taking parts as soon as they are over the limit."""
    taken, size = [], 0
    for part in parts:
        taken.append(part)
        size += len(part) + len(separator)
        if size > MAX_TEXT_BYTES:
            raise UnreadableError(f"has over {MAX_TEXT_BYTES:,} characters. Split it.")
    return separator.join(taken)


def missing_library(name: str) -> UsageError:
    return UsageError(
        f"Reading {name} needs libraries that are not installed. In ctxchat's source folder, "
        "run: pip install '.[documents]' (or uv tool install)"
    )
