"""A strict scripted provider on loopback.

It counts in its own way, refuses what real providers refuse and records every request:

    with Mock(window=8192, script=lambda seen: Answer("Fine.")) as mock:
        ...  # talk to mock.url, model mock.model
        assert not mock.refused

Each dialect's server side is a module mock_NAME.py, of which mock_ollama.py is the shortest:

    BASE, PATH, CONTENT_TYPE   where it listens, and what it streams
    read, check                parse a request, and refuse what the real service refuses
    opening, closing, failure  write a reply's stream
    error, overflow            write a refusal
    side                       answer the other routes, such as the list of models
"""

import contextlib
import importlib
import json
import select
import socket
import socketserver
import threading
import time
from http.server import BaseHTTPRequestHandler

from tests.support.mock_shapes import (
    IMAGE_TOKENS,
    Answer,
    RefusedError,
    Said,
    Seen,
    count_pieces,
    dumps,
    require,
)

__all__ = ["Answer", "Mock", "Said", "Seen", "count_pieces"]

TOKENS_A_MESSAGE = 4
TOKENS_A_CALL = 6


class Mock:
    """The server. `script` gives the `Answer` to each request, which it is shown as a `Seen`."""

    def __init__(
        self,
        window=8192,
        script=lambda seen: Answer("Fine."),
        *,
        dialect="chat",  # or anthropic, responses, ollama
        flavour="plain",  # or llama.cpp; for chat also gemini or deepseek
        count=count_pieces,
        advertise=True,  # whether it states its window
        model="mock",
        key="",  # if set, a request without it gets a 401
        takes_tools=True,
        port=0,
        tls=None,  # an ssl.SSLContext
    ):
        self.window, self.script, self.flavour, self.count = window, script, flavour, count
        self.advertise, self.model, self.key, self.takes_tools = advertise, model, key, takes_tools
        self.dialect = dialect
        self.loaded = None  # the window that Ollama has the model loaded with
        self.wire = importlib.import_module(f"tests.support.mock_{dialect}")
        self.requests: list[Seen] = []  # for a reply, refused ones included
        self.visits: list[tuple[str, dict]] = []  # every request's path and headers
        self.routes = {}  # path -> the JSON or the Answer to give in place of the usual
        self._server = _Server(("127.0.0.1", port), _Handler)
        self._server.mock, self._server.connections = self, set()
        self._server.closing, self._server.lock = threading.Event(), threading.Lock()
        if tls:
            self._server.socket = tls.wrap_socket(
                self._server.socket, server_side=True, do_handshake_on_connect=False
            )
        self.port = self._server.server_address[1]
        self.root = f"{'https' if tls else 'http'}://127.0.0.1:{self.port}"
        self.url = self.root + self.wire.BASE

    def __enter__(self):
        threading.Thread(target=self._server.serve_forever, args=(0.01,), daemon=True).start()
        return self

    def __exit__(self, *_):
        self._server.closing.set()
        self._server.shutdown()
        self._server.server_close()
        for connection in list(self._server.connections):
            with contextlib.suppress(OSError):
                connection.shutdown(socket.SHUT_RDWR)

    @property
    def refused(self):
        return [seen for seen in self.requests if seen.refusal]

    def weigh(self, messages, tools):
        total = 3 + sum(self.count(dumps(tool)) for tool in tools.values())
        for message in messages:
            total += TOKENS_A_MESSAGE + self.count(message.text) + message.images * IMAGE_TOKENS
            total += self.count(message.reasoning) if message.reasoning else 0
            for call in message.calls:
                total += TOKENS_A_CALL + self.count(call.name + call.arguments)
        return total

    def _judge(self, seen):
        """Fills in what the request holds; gives the refusal, if it earns one."""
        try:
            seen.messages, tools, seen.reserve = self.wire.read(self, seen.body)
            seen.tools, seen.tokens = list(tools), self.weigh(seen.messages, tools)
            require(self._has_key(seen.headers), "key", "Incorrect API key provided.")
            require(self.takes_tools or not tools, "field", f"{self.model} does not support tools")
            require(_is_unicode(seen.body), "field", "The request holds a lone surrogate.")
            self.wire.check(self, seen)
        except RefusedError as refusal:
            seen.refusal = refusal.kind
            return Answer(str(refusal), status=401 if refusal.kind == "key" else 400)
        if body := self.wire.overflow(self, seen):
            seen.refusal = "overflow"
            return Answer(status=400, error=body)
        return None

    def _has_key(self, headers):
        sent = headers.get("x-api-key"), headers.get("api-key"), headers.get("authorization")
        return not self.key or self.key in sent or f"Bearer {self.key}" in sent


def _is_unicode(body):
    try:
        dumps(body).encode()
    except UnicodeEncodeError:
        return False
    return True


class _Server(socketserver.ThreadingTCPServer):
    allow_reuse_address = daemon_threads = True
    request_queue_size = 64


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def log_message(self, *_):
        pass

    def handle(self):
        self.server.connections.add(self.connection)
        with contextlib.suppress(OSError):
            super().handle()
        self.server.connections.discard(self.connection)

    def do_GET(self):
        self._route(None)

    def do_POST(self):
        size = int(self.headers["Content-Length"])
        if len(body := self.rfile.read(size)) < size:
            raise ConnectionAbortedError
        self._route(json.loads(body))

    def _route(self, body):
        mock, path = self.server.mock, self.path.partition("?")[0]
        headers = {name.lower(): value for name, value in self.headers.items()}
        mock.visits.append((path, headers))
        if path in mock.routes:
            found = mock.routes[path]
        elif path == mock.wire.PATH and body is not None:
            return self._converse(mock, Seen(body, headers, port=self.client_address[1]))
        elif not mock._has_key(headers):
            found = Answer("Incorrect API key provided.", status=401)
        else:
            found = self._side(mock, path, body)
        if isinstance(found, Answer):
            return self._whole(mock, found)
        if found is None:
            return self._whole(mock, Answer("Not found", status=404))
        return self._whole(mock, Answer(raw=json.dumps(found).encode()))

    def _side(self, mock, path, body):
        try:
            return mock.wire.side(mock, path, body)
        except RefusedError as refusal:
            return Answer(str(refusal), status=400)

    def _converse(self, mock, seen):
        refusal = mock._judge(seen)
        with self.server.lock:
            mock.requests.append(seen)
            seen.number = len(mock.requests)
        try:
            answer = refusal or mock.script(seen)
            self._pause(answer.delay)
            while answer.hold and not answer.hold.is_set():
                self._pause(0.005)
            if answer.status == 200:
                self._stream(mock, seen, answer)
            else:
                self._whole(mock, answer)
        except OSError:
            seen.hung_up = self.close_connection = True
        finally:
            seen.ended = True

    def _pause(self, seconds):
        """Waits, but raises as soon as the client hangs up or the mock stops."""
        if not seconds:
            return
        if select.select([self.connection], [], [], seconds)[0] or self.server.closing.is_set():
            raise ConnectionAbortedError

    def _whole(self, mock, answer):
        error = answer.error or mock.wire.error(answer.text or "The server failed.", answer.status)
        data = json.dumps(error).encode() if answer.raw is None else answer.raw
        self._head(answer, {"Content-Type": "application/json", "Content-Length": str(len(data))})
        self.wfile.write(data)

    def _head(self, answer, headers):
        self.send_response(answer.status)
        for name, value in (headers | answer.headers).items():
            self.send_header(name, value)
        self.end_headers()

    def _stream(self, mock, seen, answer):
        self._head(answer, {"Content-Type": mock.wire.CONTENT_TYPE, "Transfer-Encoding": "chunked"})
        due = time.monotonic()
        for data in self._chunks(mock, seen, answer):
            self.wfile.write(b"%x\r\n%s\r\n" % (len(data), data))
            if answer.drip:
                due += answer.drip
                self._pause(max(0, due - time.monotonic()))
        if answer.cut:
            self.close_connection = True
        else:
            self.wfile.write(b"0\r\n\r\n")

    def _chunks(self, mock, seen, answer):
        if answer.raw is not None:
            yield from filter(None, [answer.raw] if isinstance(answer.raw, bytes) else answer.raw)
            return
        yield from mock.wire.opening(mock, seen, answer)
        if answer.error:
            yield mock.wire.failure(answer.error)
        elif not answer.cut:
            yield from mock.wire.closing(mock, seen, answer)
