"""The one HTTP client: proxies, certificates, timeouts, and the words for a failed connection.

Importing this and making a client both block, so they belong in a worker thread.
"""

import asyncio
import os
import ssl
import urllib.request
from collections.abc import AsyncIterator
from contextlib import aclosing, asynccontextmanager
from importlib import import_module
from urllib.parse import urlsplit

import anyio
import httpx

from ctxchat import __version__
from ctxchat.core.errors import ProviderError, UsageError
from ctxchat.core.providers.endpoints.endpoint import Endpoint
from ctxchat.core.providers.faults import Fault
from ctxchat.core.providers.http.explain import TransientError, quote, sentence
from ctxchat.core.providers.wire import LARGEST_EVENT, MalformedError, Packer, Shape, decode
from ctxchat.core.threads import in_thread

_CONNECT_SECONDS = 10
_LOOKUP_SECONDS = 10
_IDLE_SECONDS = 120  # how long a connection is kept for the next turn
_JSON = "application/json"
_DROPPED = (httpx.RemoteProtocolError, httpx.ReadError, httpx.WriteError)


class Client:
    """The connection to one endpoint. It follows no redirect, so a key goes nowhere else."""

    def __init__(self, endpoint: Endpoint) -> None:
        self.endpoint = endpoint
        self.packer = Packer()
        self._proxy = None if endpoint.loopback else _proxy_for(endpoint.address.url)
        secure = endpoint.address.url.startswith("https:")
        transport = httpx.AsyncHTTPTransport(
            verify=_certificates() if secure else ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT),
            proxy=self._proxy,
            limits=httpx.Limits(keepalive_expiry=_IDLE_SECONDS),
        )
        self._http = httpx.AsyncClient(transport=transport, trust_env=False)
        # This loads anyio's asyncio backend, which the first request would else do on the loop.
        anyio.run(anyio.sleep, 0)

    async def close(self) -> None:
        await self._http.aclose()

    @asynccontextmanager
    async def stream(
        self, url: str, body: list[bytes], purpose: str, silence: float
    ) -> AsyncIterator[AsyncIterator[bytes]]:
        """The reply's bytes as they come. Raises Fault if the server refuses."""
        async with self._open(url, body, purpose, silence, {}) as response:
            try:
                yield response.aiter_bytes()
            except Fault as fault:
                # Azure reports a rate limit within the stream, and its wait in the headers.
                headers = response.headers.items()
                fault.headers = {name: value for name, value in headers if "retry-after" in name}
                raise

    async def fetch(
        self,
        url: str,
        shape: type[Shape],
        body: object = None,
        *,
        seconds: float | None = None,
        headers: dict[str, str] | None = None,
    ) -> Shape:
        """A small JSON answer, by POST if there is a body. `headers` replace the endpoint's."""
        seconds = seconds or _LOOKUP_SECONDS
        pieces = None if body is None else await in_thread(self.packer.pack, body)
        for last in (False, True):
            try:
                async with self._open(url, pieces, "lookup", seconds, headers or {}) as response:
                    data = await _read(response)
                break
            except TransientError as error:
                # A server may close a kept connection just as it is used again.
                if last or not isinstance(error.__context__, _DROPPED):
                    raise
        return decode(data, shape)

    @asynccontextmanager
    async def _open(
        self,
        url: str,
        body: list[bytes] | None,
        purpose: str,
        seconds: float,
        headers: dict[str, str],
    ) -> AsyncIterator[httpx.Response]:
        if self._http.is_closed:  # the meter may still be asking a model that was just replaced
            raise ProviderError("The model was switched meanwhile. Try again.")
        try:
            request = self._request(url, body, purpose, seconds, headers)
            # httpx's own timeouts do not cover a SOCKS handshake.
            async with asyncio.timeout(seconds + _CONNECT_SECONDS):
                response = await self._http.send(request, stream=True)
            async with aclosing(response):
                if not response.is_success:
                    raise Fault.read(await _read(response), response.status_code, response.headers)
                yield response
        except self._failures() as error:
            raise self._explain(error, seconds) from None

    def _request(
        self,
        url: str,
        body: list[bytes] | None,
        purpose: str,
        seconds: float,
        headers: dict[str, str],
    ) -> httpx.Request:
        query = self.endpoint.address.query
        ours = {"user-agent": f"ctxchat/{__version__} ({purpose})", "content-type": _JSON}
        if body:  # Without a length, pieces are sent chunked, which some servers refuse.
            ours["content-length"] = str(sum(map(len, body)))
        return self._http.build_request(
            "GET" if body is None else "POST",
            f"{url}{'&' if '?' in url else '?'}{query}" if query else url,
            content=(body[0] if len(body) == 1 else _each(body)) if body else None,
            headers=ours | (headers or self.endpoint.all_headers()),
            timeout=httpx.Timeout(seconds, connect=_CONNECT_SECONDS),
        )

    def _failures(self) -> tuple[type[Exception], ...]:
        """httpx lets some errors of TLS and of SOCKS through as they are."""
        socks = self._proxy and self._proxy.url.scheme.startswith("socks")
        proxy_errors = (import_module("socksio").SOCKSError,) if socks else ()
        return (httpx.HTTPError, httpx.InvalidURL, ssl.SSLError, TimeoutError, *proxy_errors)

    def _explain(self, error: Exception, seconds: float) -> ProviderError:
        url, cause = self.endpoint.address.url, _root_cause(error)
        detail = quote(_describe(cause), self.endpoint)
        if isinstance(cause, ssl.SSLCertVerificationError):
            return ProviderError(
                f"The certificate of {url} is not trusted: {sentence(detail)} If your company "
                "signs it, set SSL_CERT_FILE to the file that holds its CA certificate."
            )
        if isinstance(error, httpx.ReadTimeout):
            return ProviderError(f"{url} sent nothing for {seconds:.0f} s. Check the server.")
        route = url
        if self._proxy:
            route += (
                f" through the proxy {self._proxy.url.scheme}://{self._proxy.url.netloc.decode()}"
            )
        if isinstance(error, (*_DROPPED, httpx.DecodingError)):
            return TransientError(
                f"The connection to {route} broke: {sentence(detail)}", "Try /retry."
            )
        if isinstance(cause, ssl.SSLError) and not self._proxy:
            return ProviderError(f"TLS with {url} failed: {sentence(detail)} Is it plain http://?")
        if isinstance(error, (httpx.InvalidURL, httpx.LocalProtocolError)):
            return ProviderError(f"No request to {url} can be made. Check its address and headers.")
        advice = "Check the network." if self.endpoint.hosted else "Is the server running there?"
        advice = "Check HTTPS_PROXY, ALL_PROXY and NO_PROXY." if self._proxy else advice
        return TransientError(f"Cannot reach {route}: {sentence(detail)}", advice)


async def _each(pieces: list[bytes]) -> AsyncIterator[bytes]:
    for piece in pieces:
        yield piece


async def _read(response: httpx.Response) -> bytes:
    data = bytearray()
    async for piece in response.aiter_bytes():
        data += piece
        if len(data) > LARGEST_EVENT:
            raise MalformedError(f"an answer of more than {LARGEST_EVENT >> 20} MB")
    return bytes(data)


def _root_cause(error: BaseException) -> BaseException:
    """The innermost failure of the network or of TLS, which httpx's own text often omits."""
    found: BaseException = error
    link: BaseException | None = error
    while link and not isinstance(found, ssl.SSLCertVerificationError):
        if isinstance(link, OSError) and not isinstance(link, ssl.SSLWantReadError):
            found = link
        link = link.exceptions[0] if isinstance(link, ExceptionGroup) else _behind(link)
    return found


def _behind(error: BaseException) -> BaseException | None:
    return error.__cause__ or error.__context__


def _describe(cause: BaseException) -> str:
    match cause:
        case ssl.SSLCertVerificationError():
            return getattr(cause, "verify_message", "") or str(cause)
        case ConnectionRefusedError():
            return "the connection was refused"
        case TimeoutError() | httpx.TimeoutException():
            return "it timed out"
        case OSError(strerror=str(text)):
            return text
    return str(cause) or "the other side closed it"


def _proxy_for(url: str) -> httpx.Proxy | None:
    parts, proxies = urlsplit(url), urllib.request.getproxies()
    proxy = proxies.get(parts.scheme) or proxies.get("all")
    if not proxy or urllib.request.proxy_bypass(parts.netloc):
        return None
    scheme, _, place = proxy.strip().rpartition("://")
    # Desktops write socks:// and mean SOCKS5, with names resolved by the proxy.
    scheme = {"": "http", "socks": "socks5h"}.get(scheme.lower(), scheme)
    try:
        return httpx.Proxy(f"{scheme}://{place}")
    except (ValueError, httpx.InvalidURL):
        raise UsageError(
            "The proxy in HTTPS_PROXY, HTTP_PROXY or ALL_PROXY cannot be used. "
            "Write it like http://HOST:PORT or socks5://HOST:PORT."
        ) from None


def _certificates() -> ssl.SSLContext:
    """The system's store, and whatever SSL_CERT_FILE and SSL_CERT_DIR add."""
    import truststore

    context = truststore.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    file, folder = os.environ.get("SSL_CERT_FILE") or None, os.environ.get("SSL_CERT_DIR") or None
    try:
        if file or folder:
            context.load_verify_locations(file, folder)
    except OSError as error:
        raise UsageError(
            f"The certificates in SSL_CERT_FILE ({file}) cannot be read: {error.strerror}. "
            "Point it at a PEM file, or unset it."
        ) from None
    return context
