"""Everything that touches the MCP SDK. Importing it is slow, so it is done in a thread."""

import base64
import json
import logging
import os
import re
from collections.abc import AsyncIterator, Callable
from contextlib import AsyncExitStack, asynccontextmanager
from pathlib import Path
from typing import Any, TextIO
from urllib.parse import urlsplit

import anyio
import httpx2
from mcp import Client, MCPError, StdioServerParameters, types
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

    async with AsyncExitStack() as stack:
        if settings.url:
            http = await stack.enter_async_context(await in_thread(_http, settings))
            transport = streamable_http_client(
                _expanded(settings.url), http_client=http, max_sse_event_size=4 * MAX_TEXT_BYTES
            )
        else:
            transport = stdio_client(_program(settings, folder), stderr)
        info = types.Implementation(name="ctxchat", version=__version__)
        yield await stack.enter_async_context(
            Client(
                transport,
                client_info=info,
                message_handler=on_message,
                cache=None,
                validate_tool_results=False,
            )
        )


def _http(settings: McpSettings) -> httpx2.AsyncClient:
    async def check(response: httpx2.Response) -> None:
        if response.status_code in (401, 403) and response.request.method == "POST":
            raise UsageError(f"it answered {response.status_code}; check its headers setting")

    loopback = urlsplit(settings.url).hostname in ("localhost", "127.0.0.1", "::1")
    return httpx2.AsyncClient(
        headers={name: _expanded(value) for name, value in settings.headers.items()},
        timeout=httpx2.Timeout(settings.timeout, read=None),
        transport=httpx2.AsyncHTTPTransport() if loopback else None,  # which skips any proxy
        event_hooks={"response": [check]},
    )


def _program(settings: McpSettings, folder: Path) -> StdioServerParameters:
    """The SDK passes on only a few harmless variables, such as PATH, beside those given here."""
    return StdioServerParameters(
        command=os.path.expanduser(settings.command),  # noqa: PTH111 (Path would drop a "./")
        args=[_expanded(argument) for argument in settings.args],
        env={name: _expanded(value) for name, value in settings.env.items()},
        cwd=folder / Path(settings.cwd).expanduser(),
    )


def _expanded(text: str) -> str:
    def value(match: re.Match[str]) -> str:
        if match[1] not in os.environ:
            raise UsageError(f"its settings use the variable {match[1]}, which is not set")
        return os.environ[match[1]]

    return re.sub(r"\$\{(\w+)\}", value, text)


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
