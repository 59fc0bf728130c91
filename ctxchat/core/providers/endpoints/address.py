"""Turns an address as people type it into the base URL that requests go to."""

import ipaddress
import re
from urllib.parse import unquote, urlsplit

from ctxchat.core.errors import UsageError
from ctxchat.core.messages import Value

_ENDPOINT = re.compile(r"/(chat/completions|responses|messages|models|api/(chat|generate))$")


class Address(Value, frozen=True):
    """A base URL, with the parts that may be secret kept apart."""

    url: str  # fit to be shown: no password, query or trailing slash
    query: str = ""
    login: str = ""  # USER:PASSWORD

    def __repr__(self) -> str:
        return f"Address({self.url!r})"


def parse_address(text: str, default_port: int | None = None) -> Address:
    """`default_port` is for an address without a scheme, as in OLLAMA_HOST=0.0.0.0."""
    text = text.strip()
    try:
        parts = urlsplit(text if "://" in text else f"//{text}")
        host, port = parts.hostname or "", parts.port or (None if parts.scheme else default_port)
    except ValueError:
        raise _unusable("its host or port is malformed") from None
    scheme = parts.scheme or ("http" if port not in (None, 443) or is_loopback(host) else "https")
    if scheme not in ("http", "https"):
        raise _unusable("it must begin with http:// or https://")
    if not host or not text.isprintable() or " " in text:
        raise _unusable("it has no host, or holds a space")
    host = {"0.0.0.0": "127.0.0.1", "::": "::1"}.get(host, host)
    place = (f"[{host}]" if ":" in host else host) + (f":{port}" if port else "")
    path = _ENDPOINT.sub("", re.sub("/+", "/", parts.path).rstrip("/"))
    login = unquote(parts.netloc.rpartition("@")[0])
    return Address(f"{scheme}://{place}{path}", parts.query, login)


def _unusable(why: str) -> UsageError:
    return UsageError(
        f"The server's address cannot be used: {why}. Write it like http://localhost:8080/v1."
    )


def with_suffix(url: str, suffix: str) -> str:
    """The URL ending in the suffix, whichever start of that it already had."""
    steps = suffix.split("/")
    for length in range(len(steps), 1, -1):
        if urlsplit(url).path.endswith(start := "/".join(steps[:length])):
            return url.removesuffix(start) + suffix
    return url + suffix


def candidates(url: str) -> tuple[str, ...]:
    """Where the API may be, the likeliest first."""
    path = urlsplit(url).path
    if path.endswith("/v1"):
        return (url,)
    return (url, f"{url}/v1") if path else (f"{url}/v1", url)


def root_of(url: str) -> str:
    """Where llama.cpp, Ollama, vLLM and LM Studio keep their own routes."""
    path = urlsplit(url).path
    return url.removesuffix(path) + path.removesuffix("/v1").removesuffix("/api")


def is_loopback(host: str) -> bool:
    try:
        address = ipaddress.ip_address(host)
    except ValueError:
        return host == "localhost" or host.endswith(".localhost")
    return address.is_loopback or address.is_unspecified
