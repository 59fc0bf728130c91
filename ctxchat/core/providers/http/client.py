"""The one HTTP client: proxies, certificates, timeouts, and the words for a failed connection.

Importing this and making a client both block, so they belong in a worker thread.
"""

import asyncio
import ssl
from collections.abc import AsyncIterator
from contextlib import aclosing, asynccontextmanager

import anyio
import httpx

from ctxchat import __version__
from ctxchat.core import network
from ctxchat.core.errors import ProviderError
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
        self._proxy = None if endpoint.loopback else network.proxy_for(endpoint.address.url)
        secure = endpoint.address.url.startswith("https:")
        transport = httpx.AsyncHTTPTransport(
            verify=network.certificates() if secure else ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT),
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
        except network.failures(self._proxy) as error:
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

    def _explain(self, error: Exception, seconds: float) -> ProviderError:
        url, cause = self.endpoint.address.url, network.root_cause(error)
        detail = quote(network.describe(cause), self.endpoint)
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
    if (data := await network.read_body(response, LARGEST_EVENT)) is None:
        raise MalformedError(f"an answer of more than {LARGEST_EVENT >> 20} MB")
    return data
