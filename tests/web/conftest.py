"""Web servers on loopback, and a resolver that knows only them. Nothing here reaches outside."""

import socket
import threading
from contextlib import ExitStack, suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest

from ctxchat.core.web import download

OUTSIDE = "127.0.0.2"  # It stands in for a public address.


class Site(ThreadingHTTPServer):
    """`pages` gives each path a function of the handler, or a (body, headers, status) to send."""

    def __init__(self, address, tls):
        super().__init__((address, 0), _Handler)
        self.pages, self.visits, self.closing = {}, [], threading.Event()
        self.port = self.server_address[1]
        if tls:
            self.socket = tls.wrap_socket(self.socket, server_side=True)

    def put(self, path, body, kind="text/html", status=200, **headers):
        data = body if isinstance(body, bytes) else body.encode()
        named = {name.replace("_", "-"): value for name, value in headers.items()}
        self.pages[path] = (data, {"content-type": kind, **named}, status)

    def redirect(self, path, location):
        self.put(path, "", status=302, location=location)

    def url(self, path="/", host=None):
        return f"http://{host or self.server_address[0]}:{self.port}{path}"


class _Handler(BaseHTTPRequestHandler):
    def log_message(self, *_):
        pass

    def do_GET(self):
        self.server.visits.append((self.path, self.headers))
        page = self.server.pages.get(self.path, (b"", {}, 404))
        with suppress(OSError):
            if callable(page):
                page(self)
                return
            self.send_response(page[2])
            for name, value in page[1].items():
                self.send_header(name, value)
            self.end_headers()
            self.wfile.write(page[0])


@pytest.fixture
def serve():
    with ExitStack() as stack:

        def serve(address="127.0.0.1", tls=None):
            try:
                site = stack.enter_context(Site(address, tls))
            except OSError:
                pytest.skip(f"{address} is not a loopback address here")
            threading.Thread(target=site.serve_forever, args=(0.01,), daemon=True).start()
            stack.callback(site.shutdown)
            stack.callback(site.closing.set)
            return site

        yield serve


@pytest.fixture
def inside(serve):
    return serve()


@pytest.fixture
def outside(serve):
    return serve(OUTSIDE)


class Resolver:
    """A name's answers are given in turn, and its last one from then on."""

    def __init__(self):
        self.answers = {"a.test": [OUTSIDE], "b.test": [OUTSIDE], "wiki.test": ["127.0.0.1"]}
        self.asked = []

    def getaddrinfo(self, host, port, *_, **__):
        host = host.decode() if isinstance(host, bytes) else host
        if not host.startswith("127.0.0."):
            self.asked.append(host)
            if not (answers := self.answers.get(host)):
                raise socket.gaierror(socket.EAI_NONAME, "not known")
            host = answers.pop(0) if len(answers) > 1 else answers[0]
        return [(socket.AF_INET, socket.SOCK_STREAM, 6, "", (host, port or 0))]


@pytest.fixture(autouse=True)
def resolver(monkeypatch):
    resolver, is_public = Resolver(), download._is_public
    monkeypatch.setattr(socket, "getaddrinfo", resolver.getaddrinfo)
    monkeypatch.setattr(download, "_is_public", lambda one: str(one) == OUTSIDE or is_public(one))
    return resolver
