"""Finds the JSON documents in a file or a zip archive, within a limit on their size."""

import codecs
import json
import re
import tempfile
import zipfile
import zlib
from collections import Counter
from collections.abc import Iterator
from io import BufferedReader
from typing import IO

from ctxchat.core.store.transfer.formats.conversation import LeftOut
from ctxchat.core.store.transfer.json_stream import JsonStream, MalformedError

MOST_BYTES = 2048 * 2**20
MOST_ARCHIVE_DEPTH = 3

# An archive's documents are its members of the first of these kinds that it has.
_MEMBERS = (
    r"(.*/)?conversations((-[0-9]+)?\.json|[^/]*\.zip)",
    r"(.*/)?[^/.][^/]*\.jsonl",
    r"(.*/)?[^/.][^/]*\.zip",
)
_NO_FILE = r"/$|(^|/)(__MACOSX/|\.DS_Store$)"
_COMPRESSED = {b"\x1f\x8b": "gunzip", b"\x28\xb5": "zstd -d"}
# zipfile raises RuntimeError for a password, and for a method that it lacks.
_ARCHIVE_FAULTS = (zipfile.BadZipFile, zlib.error, EOFError, RuntimeError)
_DAMAGED = "the archive is damaged, incomplete or encrypted"


class Documents:
    """The documents of one import. It counts their bytes together, as they are unpacked."""

    def __init__(self, left_out: Counter[LeftOut]) -> None:
        self._left_out = left_out
        self._bytes = 0

    def of(self, file: BufferedReader) -> Iterator[tuple[str, JsonStream]]:
        """Each with its name in the archive, if any. Read one before asking for the next."""
        start = file.peek(2)[:2]
        if start in _COMPRESSED:
            raise MalformedError(f"it is compressed, so unpack it with {_COMPRESSED[start]} first")
        if start == b"PK":
            yield from self._unzipped(file, 1)
            return
        if file.seekable():
            _check_size(file.seek(0, 2))
            file.seek(0)
        yield "", self._json(file)

    def _unzipped(self, file: IO[bytes], depth: int) -> Iterator[tuple[str, JsonStream]]:
        if depth > MOST_ARCHIVE_DEPTH:
            raise MalformedError(f"its archives are nested more than {MOST_ARCHIVE_DEPTH} deep")
        try:
            with zipfile.ZipFile(file) as archive:
                files = [m for m in archive.infolist() if not re.search(_NO_FILE, m.filename)]
                if not (members := _wanted(files, depth)) and depth == 1:
                    raise MalformedError("the archive holds no conversations.json or .jsonl file")
                self._left_out[LeftOut.OTHER_FILE] += len(files) - len(members)
                _check_size(self._bytes + sum(member.file_size for member in members))
                for member in members:
                    with archive.open(member) as stream:
                        yield from self._member(member, stream, depth)
        except (*_ARCHIVE_FAULTS, UnicodeDecodeError) as error:
            raise MalformedError(_DAMAGED) from error

    def _member(
        self, member: zipfile.ZipInfo, stream: IO[bytes], depth: int
    ) -> Iterator[tuple[str, JsonStream]]:
        if not member.filename.lower().endswith(".zip"):
            yield member.filename, self._json(stream)
            return
        # Seeking within a member would unpack it again each time.
        with tempfile.TemporaryFile() as inner:
            while data := self._take(stream, 2**20):
                inner.write(data)
            yield from self._unzipped(inner, depth + 1)

    def _json(self, stream: IO[bytes]) -> JsonStream:
        unread = [self._take(stream, 4)]
        decoder = codecs.getincrementaldecoder(json.detect_encoding(unread[0]))("surrogatepass")

        def read(size: int) -> str:
            data = (unread.pop() if unread else b"") + self._take(stream, size)
            try:
                # A character that the last read cut in two is an error only at the end.
                return decoder.decode(data, final=len(data) < size)
            except UnicodeDecodeError as error:
                raise MalformedError("it is not UTF-8 or UTF-16, so save it as UTF-8") from error

        return JsonStream(read)

    def _take(self, stream: IO[bytes], size: int) -> bytes:
        try:
            data = stream.read(size)
        except _ARCHIVE_FAULTS as error:
            raise MalformedError(_DAMAGED) from error
        self._bytes += len(data)
        _check_size(self._bytes)
        return data


def _wanted(files: list[zipfile.ZipInfo], depth: int) -> list[zipfile.ZipInfo]:
    for pattern in _MEMBERS:
        if found := [one for one in files if re.fullmatch(pattern, one.filename, re.I)]:
            return found
    # Somebody zipped one file. An inner archive may instead hold the user's uploads.
    is_one = depth == len(files) == 1 and files[0].filename.lower().endswith(".json")
    return files if is_one else []


def _check_size(size: int) -> None:
    if size > MOST_BYTES:
        raise MalformedError(f"it holds more than {MOST_BYTES >> 20:,} MB, so import it in parts")
