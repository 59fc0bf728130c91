"""The `read_file` tool: as many whole lines as fit in a result, and the offset of the next."""

import os
from collections.abc import Callable, Iterator
from io import BytesIO, StringIO
from threading import Event
from typing import Annotated, TextIO

from ctxchat.core.entries import Seen
from ctxchat.core.errors import UsageError
from ctxchat.core.events import Noticed
from ctxchat.core.files.decoding import file_encoding
from ctxchat.core.files.media import read_media, seen_of_document
from ctxchat.core.files.opening import MAX_TEXT_BYTES, opened
from ctxchat.core.files.places import Place, locate, require_existing
from ctxchat.core.files.redaction import Redactor
from ctxchat.core.files.versions import content_hash
from ctxchat.core.messages import Image, Value
from ctxchat.core.text import counted
from ctxchat.core.threads import in_thread
from ctxchat.core.tools.approvals import permit_to_read, require_unmoved
from ctxchat.core.tools.arguments import Arguments, Count, Filled, about
from ctxchat.core.tools.contract import Output
from ctxchat.core.tools.tool import Context, Step, Tool

_PIECE = 1 << 18
_SAMPLE = 1 << 20  # bytes from which the encoding of a file that is too large to hold is guessed
_PAGE = 200_000  # characters read of such a file


class ReadFile(Arguments, frozen=True):
    """The arguments of `read_file`."""

    path: Filled
    offset: Annotated[Count, about("First line, from 1")] = 1
    limit: Annotated[Count, about("Number of lines")] = 0
    encoding: Annotated[str, about("Only if a guess was wrong")] = ""


def _prepare(wanted: ReadFile, context: Context) -> Step:
    place = locate(wanted.path, context.folder)
    reader = Reader(wanted, context.keys.redactor, context.host.fit)

    async def perform() -> Output:
        await in_thread(require_unmoved, place, context.folder)
        try:
            output = await in_thread(reader.read, place)
        finally:
            reader.stop.set()
        if output.notice:
            context.host.emit(Noticed(output.notice, "warning"))
        return output

    return Step(perform, permit_to_read(place))


READ_FILE = Tool(
    "read_file",
    "Read a file, or limit lines from line offset. Also documents and images.",
    ReadFile,
    _prepare,
    rank=1,
    read_only=True,
)


class _Page(Value, frozen=True):
    text: str  # with a note at the end if more follows
    first: int
    last: int  # the last line that is shown whole
    more: bool


class Reader:
    """Reads one page of a file, holding only a piece at a time if the file is huge."""

    def __init__(self, wanted: ReadFile, redactor: Redactor, fit: Callable[[str], int]) -> None:
        self._wanted = wanted
        self._redactor = redactor
        self._fit = fit
        self.stop = Event()

    def read(self, place: Place) -> Output:
        require_existing(place)
        media = read_media(place.path)
        if isinstance(media, Image):
            return Output(f"{place.name}: an image, {media.width}x{media.height}", images=(media,))
        if media is not None:
            page = self._page(StringIO(media), MAX_TEXT_BYTES)
            return Output(
                page.text, seen=seen_of_document(place, page.first == 1 and not page.more)
            )
        with opened(place.path) as file:
            small = os.fstat(file.fileno()).st_size <= MAX_TEXT_BYTES
            data = file.read(MAX_TEXT_BYTES if small else _SAMPLE)
            encoding = file_encoding(data, place.name, self._wanted.encoding, whole=small)
            with encoding.stream(BytesIO(data) if small else file) as stream:
                page = self._page(stream, MAX_TEXT_BYTES if small else _PAGE)
        whole = page.first == 1 and not page.more
        seen = Seen(place.key, content_hash(data), page.first, page.last, whole)
        text = page.text + encoding.note or "(empty file)"
        return Output(text, seen=(seen,) if small else (), notice=encoding.notice(place.name))

    def _pieces(self, stream: TextIO) -> Iterator[str]:
        while not self.stop.is_set() and (piece := stream.read(_PIECE)):
            yield piece

    def _page(self, stream: TextIO, most: int) -> _Page:
        first = max(self._wanted.offset, 1)
        pieces = _from_line(self._redactor.hide_in_pieces(self._pieces(stream)), first)
        text, more = _take(pieces, self._wanted.limit, most)
        if (size := self._fit(text)) < len(text):
            # A first line that is too long goes whole, and the chat stores it for `recall`.
            end = text.rfind("\n", 0, size) + 1 or text.find("\n") + 1 or len(text)
            text, more = text[:end], more or end < len(text)
        if not more:
            return _Page(text, first, first + text.count("\n") - text.endswith("\n"), more)
        if "\n" not in text:
            note = (
                f"[Line {first} is cut at {most:,} characters; search it, or use the shell. "
                f"The next line is offset {first + 1}.]"
            )
            return _Page(f"{text}\n{note}", first, first - 1, more)
        text = text[: text.rfind("\n") + 1]
        last = first + text.count("\n") - 1
        note = f"[Lines {first}-{last}. More follows from offset {last + 1}.]"
        return _Page(text + note, first, last, more)


def _from_line(pieces: Iterator[str], first: int) -> Iterator[str]:
    ends, unended = 0, False
    for piece in pieces:
        count = piece.count("\n")
        if ends + count >= first - 1 and (rest := piece.split("\n", max(first - 1 - ends, 0))[-1]):
            yield rest
            yield from pieces
            return
        ends, unended = ends + count, not piece.endswith("\n")
    if first > 1:
        lines = counted(ends + unended, "line")
        raise UsageError(f"Offset {first} is past the end: the file has {lines}.")


def _take(pieces: Iterator[str], lines: int, most: int) -> tuple[str, bool]:
    """At most that many lines (0 is any number) and characters, and whether more follows."""
    taken, size, ends = [], 0, 0
    for piece in pieces:
        taken.append(piece)
        size, ends = size + len(piece), ends + piece.count("\n")
        if size > most or 0 < lines < ends + (not piece.endswith("\n")):
            break
    text = "".join(taken)
    end = size - len(text.split("\n", lines)[-1]) if 0 < lines <= ends else size
    return text[: min(end, most)], min(end, most) < size
