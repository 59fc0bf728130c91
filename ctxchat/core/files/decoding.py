"""Bytes to text and back, in the encoding that a file came in."""

import codecs
import string
from io import TextIOWrapper
from typing import BinaryIO

from ctxchat.core.errors import UsageError
from ctxchat.core.messages import Value

_HEAD = 8_000  # A NUL among this many bytes marks a binary file, as it does for Git.
_PIECE = 1 << 18
# UTF-32 comes first, because its little-endian mark starts with that of UTF-16.
_MARKS = {
    codecs.BOM_UTF32_LE: "utf-32-le",
    codecs.BOM_UTF32_BE: "utf-32-be",
    codecs.BOM_UTF16_LE: "utf-16-le",
    codecs.BOM_UTF16_BE: "utf-16-be",
    codecs.BOM_UTF8: "utf-8",
}
_MARKED = {"utf-8-sig": "utf-8", "utf-16": "utf-16-le", "utf-32": "utf-32-le"}
# chardetng uses the web's names, which stand for these larger character sets.
_WEB_NAMES = {"shift_jis": "cp932", "euc-kr": "cp949", "big5": "big5hkscs"}
_ASCII = string.ascii_letters + string.digits + "\n\r +-_\\u0041"


class Encoding(Value, frozen=True):
    """How a file's text is stored."""

    name: str = "utf-8"
    mark: bytes = b""  # the byte order mark that the file starts with
    guessed: bool = False

    def decode(self, data: bytes, errors: str = "replace") -> str:
        return data.removeprefix(self.mark).decode(self.name, errors)

    def encode(self, text: str) -> bytes:
        return self.mark + text.encode(self.name, "surrogateescape")

    def stream(self, file: BinaryIO) -> TextIOWrapper:
        """A file of any size, to be read in pieces, with every line end as a newline."""
        file.seek(len(self.mark))
        return TextIOWrapper(file, self.name, "replace")

    def notice(self, name: str) -> str:
        """What the user is told of a guess."""
        if not self.guessed:
            return ""
        return (
            f"{name} is not UTF-8, so it was read as {self.name}, a guess. "
            "If that is wrong, tell the model its encoding."
        )

    @property
    def note(self) -> str:
        """What the model is told of a guess, after the text."""
        if not self.guessed:
            return ""
        return f"\n[Not Unicode; read as {self.name}, a guess. Give `encoding` if it is wrong.]"


def unicode_encoding(head: bytes, name: str) -> Encoding:
    """What a byte order mark says, or else UTF-8. Raises UsageError for a binary file."""
    return _unless_binary(_marked(head) or Encoding(), head, name)


def decode_unicode(data: bytes, name: str) -> str:
    """Text without a guess: a byte that is not valid becomes U+FFFD."""
    return unicode_encoding(data, name).decode(data)


def file_encoding(data: bytes, name: str, stated: str = "", *, whole: bool = True) -> Encoding:
    """What a byte order mark says, or else the stated encoding, or else a guess."""
    if stated and not _marked(data):
        return _unless_binary(_stated(stated, data, name), data, name)
    encoding = unicode_encoding(data, name)
    guess = "utf-8" if encoding.mark else _guess(data, whole)
    return encoding if guess == "utf-8" else Encoding(guess, guessed=True)


def _marked(head: bytes) -> Encoding | None:
    return next((Encoding(_MARKS[mark], mark) for mark in _MARKS if head.startswith(mark)), None)


def _guess(data: bytes, whole: bool) -> str:
    from chardetng_py import EncodingDetector

    detector = EncodingDetector()
    for start in range(0, len(data), _PIECE):  # Other threads cannot run during a call.
        detector.feed(data[start : start + _PIECE], last=whole and start + _PIECE >= len(data))
    guess = detector.guess(tld=None, allow_utf8=True).lower()
    return _WEB_NAMES.get(guess) or codecs.lookup(guess).name


def _stated(stated: str, data: bytes, name: str) -> Encoding:
    """It must show ASCII as it is, or a read could pass on a key in a form that is not hidden."""
    try:
        codec = codecs.lookup(stated).name
        plain = _MARKED.get(codec, codec)
        if plain.startswith(("utf-16", "utf-32")):
            fits = not data or b"\0" in data[:_HEAD]
        else:
            fits = _ASCII.encode().decode(plain, "replace") == _ASCII
    except LookupError:
        raise UsageError(f"{stated[:40]!r} is not an encoding. Name one such as cp1252.") from None
    except ValueError:
        fits = False
    if not fits:
        raise UsageError(f"{name} cannot be read as {stated[:40]!r}. Try without `encoding`.")
    return Encoding(plain, "\ufeff".encode(plain) if codec in _MARKED and not data else b"")


def _unless_binary(encoding: Encoding, data: bytes, name: str) -> Encoding:
    if "\0" in encoding.decode(data[:_HEAD]):
        raise UsageError(
            f"{name} holds NUL bytes, so it is binary, or UTF-16 without a byte order mark. "
            "If it is text, save it as UTF-8."
        )
    return encoding


def with_newlines(text: str) -> str:
    return text.replace("\r\n", "\n").replace("\r", "\n")
