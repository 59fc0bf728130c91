"""Everything that touches the MCP SDK. Importing it is slow, so it is done in a thread."""

import base64
import json
import logging
import os
import re
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager
from pathlib import Path
from typing import Any, TextIO
from urllib.parse import urlsplit

import anyio
import httpx2
from mcp import Client, MCPError, StdioServerParameters, types
from mcp.client import Transport
from mcp.client.sse import sse_client
from mcp.client.stdio import stdio_client
from mcp.client.streamable_http import StreamableHTTPError, streamable_http_client

from ctxchat import __version__
from ctxchat.core.config.settings import McpSettings
from ctxchat.core.errors import UsageError
from ctxchat.core.files.opening import MAX_TEXT_BYTES
from ctxchat.core.messages import Image, ToolSpec
from ctxchat.core.threads import in_thread
from ctxchat.core.tools.contract import Output

_MOST_TOOLS = 5_000
_MOST_IMAGES = 8
_CONNECTED = 0  # Among the statuses, it marks the end of the handshake.
_TRANSPORT_NAMES = {"http": "Streamable HTTP", "sse": "SSE"}
_NETWORK = re.compile(
    r"(?:npm_config_)?(?:(?:https?|all|no)_?)?proxy|npm_config_cafile|SSL_CERT_(?:FILE|DIR)"
    r"|(?:REQUESTS|CURL|AWS)_CA_BUNDLE|NODE_(?:EXTRA_CA_CERTS|USE_ENV_PROXY|USE_SYSTEM_CA)"
    r"|UV_(?:NATIVE_TLS|SYSTEM_CERTS)|(?:PIP|DENO)_CERT|GIT_SSL_CAINFO",
    re.IGNORECASE,
)
# What the SDK and the libraries under it raise when a server misbehaves.
FAULTS = (
    MCPError,
    StreamableHTTPError,
    httpx2.HTTPError,
    httpx2.InvalidURL,
    anyio.BrokenResourceError,
    anyio.ClosedResourceError,
    OSError,
    RuntimeError,
    ValueError,
    UsageError,
)

for _name in ("mcp", "client"):  # or they log tracebacks across the screen
    logging.getLogger(_name).addHandler(logging.NullHandler())
    logging.getLogger(_name).propagate = False


@asynccontextmanager
async def connected(
    settings: McpSettings, folder: Path, stderr: TextIO, tools_changed: Callable[[], None]
) -> AsyncIterator[Client]:
    async def on_message(message: object) -> None:
        if isinstance(message, types.ToolListChangedNotification):
            tools_changed()

    def client(transport: Transport, *, old: bool = False) -> Client:
        return Client(
            transport,
            mode="legacy" if old else "auto",
            client_info=types.Implementation(name="ctxchat", version=__version__),
            message_handler=on_message,
            cache=None,
            validate_tool_results=False,
        )

    if settings.command:
        program = await in_thread(_program, settings, folder)
        async with client(stdio_client(program, stderr)) as connection:
            yield connection
        return
    url, refusals = _expanded(settings.url, folder), []
    for kind in _transports(settings.type, url):
        statuses: list[int] = []
        http = await in_thread(_http, settings, folder, statuses.append)
        try:
            async with client(_over_http(kind, url, http), old=kind == "sse") as connection:
                statuses.append(_CONNECTED)
                yield connection
            return
        except* FAULTS:
            if _CONNECTED in statuses or not statuses or statuses[-1] < 300:
                raise
            refusals.append(f"{statuses[-1]} to {_TRANSPORT_NAMES[kind]}")
        if statuses[-1] in (401, 403):
            raise UsageError(f"it answered {statuses[-1]}; check its headers setting")
    raise UsageError(f"it answered {' and '.join(refusals)}; check its url setting")


def _transports(chosen: str | None, url: str) -> list[str]:
    """Which to try, in order. Many servers that are said to speak one have moved to the other."""
    is_sse = chosen == "sse" if chosen else urlsplit(url).path.rstrip("/").endswith("/sse")
    return ["sse", "http"] if is_sse else ["http", "sse"]


@asynccontextmanager
async def _over_http(kind: str, url: str, http: httpx2.AsyncClient) -> AsyncIterator[Any]:
    most = 4 * MAX_TEXT_BYTES
    if kind == "sse":
        sse = sse_client(url, httpx_client_factory=lambda *_, **__: http, max_sse_event_size=most)
        async with sse as streams:
            yield streams
    else:
        async with (
            http,
            streamable_http_client(url, http_client=http, max_sse_event_size=most) as streams,
        ):
            yield streams


def _http(settings: McpSettings, folder: Path, note: Callable[[int], None]) -> httpx2.AsyncClient:
    """`note` is given the status of each response, which the SDK does not pass on."""

    async def check(response: httpx2.Response) -> None:
        note(response.status_code)
        if response.status_code in (401, 403) and response.request.method == "POST":
            raise UsageError(f"it answered {response.status_code}; check its headers setting")

    host = urlsplit(_expanded(settings.url, folder)).hostname
    loopback = host in ("localhost", "127.0.0.1", "::1")
    return httpx2.AsyncClient(
        headers={name: _expanded(value, folder) for name, value in settings.headers.items()},
        timeout=httpx2.Timeout(settings.timeout, read=None),
        transport=httpx2.AsyncHTTPTransport() if loopback else None,  # which skips any proxy
        event_hooks={"response": [check]},
    )


def _program(settings: McpSettings, folder: Path) -> StdioServerParameters:
    """The SDK passes on only a few harmless variables, such as PATH, beside those given here."""
    command, *arguments, cwd = (
        os.path.expanduser(_expanded(word, folder))  # noqa: PTH111 (Path would drop a "./")
        for word in (settings.command, *settings.args, settings.cwd)
    )
    own = {name: _expanded(value, folder) for name, value in settings.env.items()}
    return StdioServerParameters(
        command=command, args=arguments, env=_network_variables() | own, cwd=folder / cwd
    )


def _network_variables() -> dict[str, str]:
    """Behind a company's proxy, neither `npx` nor the server gets anywhere without these."""
    return {name: value for name, value in os.environ.items() if _NETWORK.fullmatch(name)}


def _expanded(text: str, folder: Path) -> str:
    def value(match: re.Match[str]) -> str:
        kind, name, default = match.groups()
        if kind == "input:":
            raise UsageError(f"its settings hold {match[0]}; put the value or ${{VARIABLE}} there")
        known = {"workspaceFolder": str(folder), **os.environ}
        if name not in known and default is None:
            raise UsageError(f"its settings use the variable {name}, which is not set")
        return known.get(name) or default or ""

    return re.sub(r"\$\{(env:|input:)?([\w-]+)(?::-([^{}]*))?\}", value, text)


async def list_tools(client: Client) -> list[ToolSpec]:
    tools: dict[str, ToolSpec] = {}
    cursors: set[str | None] = set()
    cursor = None
    while cursor not in cursors:
        cursors.add(cursor)
        page = await client.list_tools(cursor=cursor)
        tools |= {t.name: ToolSpec(t.name, t.description or "", t.input_schema) for t in page.tools}
        if len(tools) > _MOST_TOOLS:
            raise UsageError(f"it lists over {_MOST_TOOLS:,} tools")
        cursor = page.next_cursor or None
    return list(tools.values())


async def call_tool(client: Client, name: str, arguments: dict[str, Any]) -> Output:
    return await in_thread(_output, await client.call_tool(name, arguments))


def is_disconnection(error: Exception) -> bool:
    if isinstance(error, MCPError):
        return error.code == types.CONNECTION_CLOSED or "session terminated" in str(error).lower()
    return isinstance(error, anyio.BrokenResourceError | anyio.ClosedResourceError)


def _output(result: types.CallToolResult) -> Output:
    parts = [_part(block) for block in result.content]
    images = [part for part in parts if isinstance(part, Image)]
    texts = [part for part in parts if isinstance(part, str)]
    if not texts and result.structured_content is not None:
        texts = [json.dumps(result.structured_content, ensure_ascii=False)]
    if len(images) > _MOST_IMAGES:
        texts.append(f"[Only the first {_MOST_IMAGES} of {len(images)} images are shown.]")
    text = "\n".join(texts)
    if (excess := len(text) - MAX_TEXT_BYTES) > 0:
        text = f"{text[:MAX_TEXT_BYTES]}\n[{excess:,} more characters were not kept]"
    if not text.strip():
        text = "(an image)" if images else "(no output)"
    return Output(text, "error" if result.is_error else "ok", tuple(images[:_MOST_IMAGES]))


def _part(block: types.ContentBlock) -> str | Image:
    match block:
        case types.TextContent(text=text):
            return text
        case types.EmbeddedResource(resource=types.TextResourceContents(text=text)):
            return text
        case types.ImageContent():
            return _image(block.data)
        case types.ResourceLink():
            return f"[{block.name}]({block.uri})"
        case _:
            return f"[The {block.type} content cannot be shown.]"


def _image(encoded: str) -> str | Image:
    from ctxchat.core.files.pictures import prepare_image

    try:
        return prepare_image(base64.b64decode(encoded), "The image")
    except (UsageError, ValueError):
        return "[An image could not be read.]"
