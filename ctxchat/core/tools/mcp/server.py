"""The connections to MCP servers: connecting in the background, calls, failure and restart."""

import asyncio
import importlib
import os
import re
from collections.abc import Callable
from functools import partial
from pathlib import Path
from threading import Thread
from typing import TYPE_CHECKING, Any

from ctxchat.core.config.settings import McpSettings, Settings
from ctxchat.core.errors import UsageError
from ctxchat.core.events import Noticed
from ctxchat.core.text import counted, one_line
from ctxchat.core.threads import in_thread
from ctxchat.core.tools.contract import Output
from ctxchat.core.tools.mcp.catalog import McpTool, adopt
from ctxchat.core.tools.processes import within

if TYPE_CHECKING:
    from mcp import Client

READY_SECONDS = 10.0


class _Stderr:
    """Drains a server's standard error, keeping only its last words."""

    def __init__(self) -> None:
        reader, writer = os.pipe()
        self.file = os.fdopen(writer, "w")
        self._end = b""
        self._thread = Thread(target=self._drain, args=(reader,), daemon=True)
        self._thread.start()

    def _drain(self, reader: int) -> None:
        while data := os.read(reader, 65_536):
            self._end = (self._end + data)[-2_000:]
        os.close(reader)

    def last_line(self) -> str:
        self._thread.join(0.05)
        return self._end.decode("utf-8", "replace").strip().rpartition("\n")[2]


class Server:
    """The connection to one MCP server, and the tools that it last listed."""

    def __init__(
        self, name: str, settings: McpSettings, folder: Path, emit: Callable[[Noticed], None]
    ) -> None:
        self.name = name
        self.tools: list[McpTool] = []  # kept if it dies, so that the request's prefix holds
        self.problem = "still connecting"
        self.settled = asyncio.Event()  # it has connected, or failed to
        self._settings = settings
        self._folder = folder
        self._emit = emit
        self._client: Client | None = None
        self._task: asyncio.Task[None] | None = None
        self._tools_changed = asyncio.Event()

    def start(self) -> None:
        self.settled.clear()
        self._task = asyncio.create_task(self._live())

    async def close(self) -> None:
        self._client = None
        if self._task and not self._task.done():
            if not self._task.cancelling():  # a second cancel would cut the SDK's clean-up short
                self._task.cancel()
            await asyncio.wait([self._task])

    async def call(self, tool: str, arguments: dict[str, Any]) -> Output:
        from ctxchat.core.tools.mcp import wire

        client = await self._connection()
        try:
            async with asyncio.timeout(self._settings.timeout):
                return await wire.call_tool(client, tool, arguments)
        except wire.FAULTS as error:
            if wire.is_disconnection(error) and self._client:
                self._client = None
                self._fail("it stopped, and is restarted at the next call")
            raise UsageError(f"MCP server {self.name} failed: {self._why(error)}.") from error

    async def _connection(self) -> "Client":
        if self._client is None and self.settled.is_set():
            await self.close()
            self.start()
        await self.settled.wait()
        if self._client is None:
            raise UsageError(f"MCP server {self.name} is not available: {self.problem}.")
        return self._client

    async def _live(self) -> None:
        """The SDK's context must be entered and left by one task."""
        await in_thread(importlib.import_module, "ctxchat.core.tools.mcp.wire")
        from ctxchat.core.tools.mcp import wire

        stderr, reason = _Stderr(), ""
        try:
            with stderr.file:
                await self._serve(stderr)
        except* wire.FAULTS as faults:
            reason = self._why(faults)
        finally:
            self._client = None
            self.settled.set()
        words = self._without_secrets(await in_thread(stderr.last_line))
        self._fail(f"{reason}; its last words: {words}" if words else reason)

    async def _serve(self, stderr: _Stderr) -> None:
        from ctxchat.core.tools.mcp import wire

        if bool(self._settings.command) == bool(self._settings.url):
            raise UsageError(f"set either command or url in [mcp.{self.name}]")
        connection = wire.connected(
            self._settings, self._folder, stderr.file, self._tools_changed.set
        )
        async with asyncio.timeout(self._settings.timeout) as limit, connection as client:
            while True:
                self._tools_changed.clear()
                specs = await wire.list_tools(client)
                self._listed(await in_thread(list, map(partial(adopt, self.name), specs)))
                limit.reschedule(None)
                self._client, self.problem = client, ""
                self.settled.set()
                await self._tools_changed.wait()
                await asyncio.sleep(0.2)  # such notices come in bursts

    def _listed(self, tools: list[McpTool]) -> None:
        if tools != self.tools or self.problem:
            self.tools = tools
            self._emit(Noticed(f"MCP server {self.name} offers {counted(len(tools), 'tool')}."))

    def _fail(self, problem: str) -> None:
        self.problem = problem
        self._emit(Noticed(f"MCP server {self.name} is not available: {problem}.", "warning"))

    def _why(self, error: BaseException) -> str:
        while isinstance(error, BaseExceptionGroup):
            error = error.exceptions[0]
        if isinstance(error, TimeoutError):
            return f"no answer in {self._settings.timeout:g} s (mcp.{self.name}.timeout)"
        return self._without_secrets(str(error) or type(error).__name__)

    def _without_secrets(self, text: str) -> str:
        settings = self._settings
        # A proxy's address may hold a login.
        text = re.sub(r"(?<=://)[^\s/@]+@", "[hidden]@", text)
        for value in (*settings.env.values(), *settings.headers.values(), settings.url):
            variables = re.findall(r"\$\{(?:env:)?(\w+)", value)
            for word in [*value.split(), *(os.environ.get(name, "") for name in variables)]:
                text = text.replace(word, "[hidden]") if len(word) >= 8 else text
        return one_line(text, 300).rstrip(".")


class McpServers:
    """All configured servers. They live as long as the engine, and its sessions share them."""

    def __init__(self, settings: Settings, folder: Path, emit: Callable[[Noticed], None]) -> None:
        configured = settings.mcp if settings.tools.enabled else {}
        self.by_name = {
            name: Server(name, own, folder, emit) for name, own in configured.items() if own.enabled
        }
        self._emit = emit

    @property
    def tools(self) -> list[McpTool]:
        return [tool for server in self.by_name.values() for tool in server.tools]

    def start(self) -> None:
        for server in self.by_name.values():
            server.start()

    async def ready(self) -> None:
        """Waits a while for the servers to connect, and names those that have not."""
        servers = self.by_name.values()
        await asyncio.gather(*(within(READY_SECONDS, server.settled) for server in servers))
        for server in servers:
            if not server.settled.is_set():
                text = f"MCP server {server.name} has not answered yet. Going on without it."
                self._emit(Noticed(text, "warning"))

    async def close(self) -> None:
        await asyncio.gather(*(server.close() for server in self.by_name.values()))
