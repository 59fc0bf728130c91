"""Cuts a reply's bytes into JSON documents, however the network divided them."""

from ctxchat.core.providers.wire import LARGEST_EVENT, LARGEST_REPLY, MalformedError

_BOM = b"\xef\xbb\xbf"


class Frames:
    """Reads server-sent events, JSON lines, or the one document of a server that will not stream.

    It works on bytes, so U+2028 is no line end and a split character needs no care.
    """

    def __init__(self, *, json_lines: bool) -> None:
        self.streamed = False  # a document came before the end of the body
        self._json_lines = json_lines
        self._started = self._whole = self._after_return = False
        self._unfinished = bytearray()
        self._data: list[bytes] = []
        self._data_size = self._total = 0

    def feed(self, received: bytes) -> list[bytes]:
        self._total += len(received)
        if self._total > LARGEST_REPLY:
            raise MalformedError(f"a reply of more than {LARGEST_REPLY >> 20} MB")
        documents = [each for line in self._lines(received) if (each := self._read(line))]
        _check_size(len(self._unfinished) + self._data_size)
        self.streamed = self.streamed or bool(documents)
        return documents

    def finish(self) -> list[bytes]:
        """Whatever the last line end or blank line was missing from."""
        last = (self._read(bytes(self._unfinished)), self._dispatch())
        return [document for document in last if document]

    def _lines(self, received: bytes) -> list[bytes]:
        if received:
            if self._after_return:
                received = received.removeprefix(b"\n")
            self._after_return = received.endswith(b"\r")
        lines = received.splitlines()
        rest = lines.pop() if lines and received[-1] not in b"\r\n" else b""
        if lines and self._unfinished:
            lines[0] = bytes(self._unfinished) + lines[0]
            self._unfinished.clear()
        self._unfinished += rest
        return lines

    def _read(self, line: bytes) -> bytes:
        _check_size(len(line))
        if not self._started:
            line = self._start(line)
        if self._json_lines:
            return line.strip()
        if self._whole:
            self._hold(line)
        elif line.startswith(b"data:"):
            self._hold(line[5:])
        elif not line:
            return self._dispatch()
        elif line.startswith(b"error:"):  # older llama.cpp
            self._hold(b'{"error":%s}' % line[6:])
        return b""

    def _start(self, line: bytes) -> bytes:
        line = line.removeprefix(_BOM).lstrip()
        if line.startswith(b"<"):
            raise MalformedError("a web page")
        self._started, self._whole = bool(line), line.startswith((b"{", b"["))
        return line

    def _hold(self, data: bytes) -> None:
        self._data.append(data)
        self._data_size += len(data) + 1

    def _dispatch(self) -> bytes:
        _check_size(self._data_size)
        document = b"\n".join(self._data).strip()
        self._data.clear()
        self._data_size = 0
        return document


def _check_size(size: int) -> None:
    if size > LARGEST_EVENT:
        raise MalformedError(f"an event of more than {LARGEST_EVENT >> 20} MB")
