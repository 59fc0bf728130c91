"""Downloads one address, within limits, and only from the hosts that the caller lets it reach.

Importing this blocks, so it is first imported in a worker thread.
"""

import asyncio
import re
import socket
import ssl
import time
from collections.abc import Awaitable, Callable, Sequence
from contextlib import aclosing, suppress
from ipaddress import IPv4Address, IPv6Address, ip_address, ip_network
from typing import TypeVar

import anyio
import httpx
from msgspec.structs import replace

from ctxchat import __version__
from ctxchat.core import network
from ctxchat.core.errors import UsageError
from ctxchat.core.messages import Value
from ctxchat.core.text import one_line
from ctxchat.core.threads import in_thread

MOST_BYTES = 20 * 2**20
MOST_SECONDS = 30  # for all of a download, apart from the time that the user takes to approve it
MOST_REDIRECTS = 10

_CONNECT_SECONDS = 8  # for each of a host's addresses
_NAT64 = ip_network("64:ff9b::/96")
_HEADERS = {
    "user-agent": f"ctxchat/{__version__} (fetch)",
    "accept": "text/markdown, text/html;q=0.9, */*;q=0.8",
    "accept-encoding": "gzip",
}

T = TypeVar("T")
Address = IPv4Address | IPv6Address


class Hop(Value, frozen=True):
    """One request that a download is about to make."""

    url: str
    host: str  # in ASCII, as the address has it
    port: int
    private: str = ""  # the address, if it is on this machine or its network
    redirected: bool = False


class Download(Value, frozen=True):
    """What a server sent."""

    url: str  # after any redirects
    kind: str  # the media type, such as text/html
    charset: str
    data: bytes


Check = Callable[[Hop], Awaitable[None]]


def first_hop(address: str) -> Hop:
    """What can be told from the address alone. Even looking its name up would send data out."""
    return _hop(_parsed(address if "://" in address else f"https://{address}"), redirected=False)


async def download(start: Hop, check: Check) -> Download:
    """Fetches `start`, which the caller has allowed. Raises UsageError.

    `check` raises to refuse. It is asked before each redirect, and again when a name turns out to
    stand for a private address. The connection goes to the very address that was checked.
    """
    hop, clock = start, _Clock()
    for _ in range(MOST_REDIRECTS + 1):
        url = httpx.URL(hop.url)
        proxy = await in_thread(network.proxy_for, hop.url)
        failures: tuple[type[Exception], ...] = (OSError, *network.failures(proxy))
        try:
            addresses = await clock.run(_addresses(url, has_proxy=bool(proxy)))
            if addresses and not _is_public(addresses[0]):
                proxy = None
                if not hop.private:
                    await check(replace(hop, private=_as_host(addresses[0])))
            found = await clock.run(_get(url, addresses, proxy))
        except failures as error:
            cause = error if isinstance(error, _FailedError) else network.root_cause(error)
            why = one_line(network.describe(cause), 200).rstrip(".")
            raise UsageError(f"Cannot fetch {one_line(hop.url, 200)}: {why}.") from None
        if isinstance(found, Download):
            return found
        await check(hop := _hop(_parsed(found, url), redirected=True))
    raise UsageError(f"{one_line(start.url, 200)} redirects more than {MOST_REDIRECTS} times.")


class _FailedError(OSError):
    """A failure that is already in the user's words."""


class _Clock:
    """The time that one download has left."""

    def __init__(self) -> None:
        self._left: float = MOST_SECONDS

    async def run(self, work: Awaitable[T]) -> T:
        began = time.monotonic()
        try:
            return await asyncio.wait_for(work, self._left)
        except TimeoutError:
            raise _FailedError(f"it took more than {MOST_SECONDS} s") from None
        finally:
            self._left -= time.monotonic() - began


def _parsed(address: str, base: httpx.URL | None = None) -> httpx.URL:
    with suppress(httpx.InvalidURL, ValueError):
        url = base.join(address) if base else httpx.URL(address.strip())
        has_host = _literal(url) or re.fullmatch(rb"[\w.-]{1,254}", url.raw_host)
        if url.scheme in ("http", "https") and has_host and 0 <= (url.port or 0) < 2**16:
            return url.copy_with(fragment=None)
    raise UsageError(f"{one_line(address, 200)} is not an http:// or https:// address.")


def _hop(url: httpx.URL, *, redirected: bool) -> Hop:
    literal = _literal(url)
    host = _as_host(literal) if literal else url.raw_host.decode()
    is_private = host == "localhost" or (literal and not _is_public(literal))
    port = url.port or (443 if url.scheme == "https" else 80)
    return Hop(str(url), host, port, host if is_private else "", redirected)


def _literal(url: httpx.URL) -> Address | None:
    with suppress(ValueError):
        return ip_address(url.raw_host.decode())
    return None


def _as_host(address: Address) -> str:
    return f"[{address}]" if address.version == 6 else str(address)


def _is_public(address: Address) -> bool:
    if isinstance(address, IPv6Address):
        translated = IPv4Address(int(address) & 0xFFFFFFFF) if address in _NAT64 else None
        if within := address.ipv4_mapped or address.sixtofour or translated:
            return _is_public(within)
        if address.is_site_local:
            return False
    return address.is_global and not (address.is_multicast or address.is_reserved)


async def _addresses(url: httpx.URL, *, has_proxy: bool) -> list[Address]:
    """The host's public addresses, or else one private one, which the user can be asked about."""
    if literal := _literal(url):
        return [literal]
    if url.raw_host == b"localhost":
        return [ip_address("127.0.0.1"), ip_address("::1")]
    try:
        found = await in_thread(
            socket.getaddrinfo, url.raw_host.decode(), None, type=socket.SOCK_STREAM
        )
    except (OSError, UnicodeError):
        if has_proxy:  # Behind some proxies, only the proxy can look up outside names.
            return []
        raise _FailedError("no such host is known") from None
    addresses = list(dict.fromkeys(ip_address(place[0]) for *_, place in found))
    return [*filter(_is_public, addresses)] or [min(addresses, key=lambda one: one.version)]


async def _get(
    url: httpx.URL, addresses: Sequence[Address], proxy: httpx.Proxy | None
) -> Download | str:
    """The download, or where it redirects to."""
    # A proxy is given the name, since it needs that to choose a route and the certificate.
    targets = [url] if proxy else [url.copy_with(host=str(address)) for address in addresses]
    async with await in_thread(_transport, url, proxy) as transport:
        for target in targets[:-1]:
            with suppress(httpx.ConnectError, httpx.ConnectTimeout):
                return await _get_from(transport, url, target)
        return await _get_from(transport, url, targets[-1])


def _transport(url: httpx.URL, proxy: httpx.Proxy | None) -> httpx.AsyncHTTPTransport:
    # This loads anyio's asyncio backend, which the request would else do on the event loop.
    anyio.run(anyio.sleep, 0)
    secure = url.scheme == "https"
    verify = network.certificates() if secure else ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    return httpx.AsyncHTTPTransport(verify=verify, proxy=proxy)


async def _get_from(
    transport: httpx.AsyncHTTPTransport, url: httpx.URL, target: httpx.URL
) -> Download | str:
    """It sends no cookie and no password, so a page is only ever what a stranger would see."""
    request = httpx.Request(
        "GET",
        target,
        headers=_HEADERS | {"host": url.netloc.decode()},
        extensions={
            "sni_hostname": url.raw_host.decode(),
            "timeout": {"connect": _CONNECT_SECONDS},
        },
    )
    async with aclosing(await transport.handle_async_request(request)) as response:
        if response.has_redirect_location:
            return response.headers["location"]
        if not response.is_success:
            status = f"{response.status_code} {httpx.codes.get_reason_phrase(response.status_code)}"
            raise _FailedError(f"the server answered {status.strip()}")
        kind = response.headers.get("content-type", "").partition(";")[0].strip().lower()
        return Download(str(url), kind, response.charset_encoding or "", await _body(response))


async def _body(response: httpx.Response) -> bytes:
    # With any stronger packing, a single piece could unpack to gigabytes before it is counted.
    packing = response.headers.get("content-encoding", "").strip().lower()
    if packing in ("br", "zstd") or "," in packing:
        raise _FailedError(f"it is packed as {packing}, which was not asked for")
    if (data := await network.read_body(response, MOST_BYTES)) is None:
        raise _FailedError(f"it is larger than {MOST_BYTES >> 20} MB")
    return data
