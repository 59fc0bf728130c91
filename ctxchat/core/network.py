"""What every HTTP request shares: proxies, certificates, bounded reads, and words for a failure.

Importing this blocks, so it is first imported in a worker thread.
"""

import os
import ssl
import urllib.request
from importlib import import_module
from urllib.parse import urlsplit

import httpx

from ctxchat.core.errors import UsageError


def failures(proxy: httpx.Proxy | None) -> tuple[type[Exception], ...]:
    """httpx lets some errors of TLS and of SOCKS through as they are."""
    socks = proxy and proxy.url.scheme.startswith("socks")
    proxy_errors = (import_module("socksio").SOCKSError,) if socks else ()
    return (httpx.HTTPError, httpx.InvalidURL, ssl.SSLError, TimeoutError, *proxy_errors)


def root_cause(error: BaseException) -> BaseException:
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


def describe(cause: BaseException) -> str:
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


async def read_body(response: httpx.Response, most: int) -> bytes | None:
    """The whole body, or None as soon as it proves to have more than that many bytes."""
    data = bytearray()
    async for piece in response.aiter_bytes():
        data += piece
        if len(data) > most:
            return None
    return bytes(data)


def proxy_for(url: str) -> httpx.Proxy | None:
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


def certificates() -> ssl.SSLContext:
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
