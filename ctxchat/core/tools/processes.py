"""Child processes: cut off from the terminal and from provider keys, and never left behind."""

import asyncio
import json
import os
import re
import sys
from collections.abc import AsyncIterator, Callable, Sequence
from contextlib import AbstractAsyncContextManager, asynccontextmanager, suppress
from pathlib import Path
from typing import Any

import msgspec

from ctxchat.core.config.presets import key_variables
from ctxchat.core.config.settings import Settings
from ctxchat.core.errors import UsageError
from ctxchat.core.files.redaction import Redactor, hide_from_now_on
from ctxchat.core.messages import Value
from ctxchat.core.threads import uninterrupted

_SECRET_NAME = re.compile(r"(key|token|secret|password|authorization)$", re.IGNORECASE)
_CLEAN_UP_SECONDS = 10  # The supervisor needs about one, on a machine that is not overloaded.


class Keys:
    """The keys that this process knows of: providers', and those written into the settings."""

    def __init__(self, settings: Settings) -> None:
        self._names = key_variables(settings)
        tables = [provider.headers for provider in settings.providers.values()]
        tables += [
            table for server in settings.mcp.values() for table in (server.headers, server.env)
        ]
        for name, value in (item for table in tables for item in table.items()):
            if _SECRET_NAME.search(name) and "${" not in value:
                hide_from_now_on(name, value.strip().rpartition(" ")[2])  # after any "Bearer"

    @property
    def redactor(self) -> Redactor:
        """Made afresh each time, since a key can be added after the session has opened."""
        return Redactor.of_environment(self._names)

    def environment(self) -> dict[str, str]:
        """The environment for a child process, without any variable that holds a key."""
        hide = self.redactor.hide
        return {
            name: value
            for name, value in os.environ.items()
            if name not in self._names and hide(value) == value
        }

    def hide(self, text: str) -> str:
        return self.redactor.hide(text)


class Report(Value, frozen=True):
    """What became of a supervised command."""

    status: int | None = None  # negative for a signal
    ended: bool = False  # some of its processes had to be ended
    left: tuple[str, ...] = ()  # those that still run
    error: str = ""  # why it could not be started


class Child(asyncio.SubprocessProtocol):
    """A running program that starts no others. Its output goes to `receive`."""

    def __init__(self, receive: Callable[[bytes], None]) -> None:
        self._receive = receive
        self.exited = asyncio.Event()
        self.drained = asyncio.Event()  # every process that held its output has let go
        self.status: int | None = None

    def connection_made(self, transport: asyncio.BaseTransport) -> None:
        assert isinstance(transport, asyncio.SubprocessTransport)
        self._transport = transport

    def pipe_data_received(self, fd: int, data: bytes) -> None:
        self._receive(data)

    def pipe_connection_lost(self, fd: int, exc: Exception | None) -> None:
        if fd == 1:
            self.drained.set()

    def process_exited(self) -> None:
        self.status = self._transport.get_returncode()
        self.exited.set()

    async def end(self) -> None:
        self._transport.close()
        await within(_CLEAN_UP_SECONDS, self.exited)


class Supervised(Child):
    """A command that runs under `supervisor`, which ends whatever the command starts."""

    def __init__(self, command: Sequence[str], receive: Callable[[bytes], None]) -> None:
        super().__init__(receive)
        self._command = command
        self._reported = bytearray()

    @property
    def report(self) -> Report | None:
        """None if the supervisor has not finished, or was killed."""
        with suppress(msgspec.DecodeError):
            return msgspec.json.decode(self._reported.rpartition(b"\n")[2], type=Report)
        return None

    def connection_made(self, transport: asyncio.BaseTransport) -> None:
        super().connection_made(transport)
        pipe = self._transport.get_pipe_transport(0)
        assert isinstance(pipe, asyncio.WriteTransport)
        self._input = pipe
        # As an argument, the command would make the supervisor a target of `pkill -f`.
        self._input.write(json.dumps(self._command).encode() + b"\n")

    def pipe_data_received(self, fd: int, data: bytes) -> None:
        (self._receive if fd == 1 else self._reported.extend)(data)

    async def end(self) -> None:
        self._input.close()
        await within(_CLEAN_UP_SECONDS, self.exited)
        await within(0.2, self.drained)
        await super().end()


async def within(seconds: float, event: asyncio.Event) -> bool:
    with suppress(TimeoutError):
        async with asyncio.timeout(seconds):
            await event.wait()
    return event.is_set()


def spawned(
    command: Sequence[str], folder: Path, env: dict[str, str], receive: Callable[[bytes], None]
) -> AbstractAsyncContextManager[Child]:
    """Runs a program of our own, and kills it on leaving."""
    return _running(Child(receive), command, folder, env)


def supervised(
    child: Supervised, folder: Path, env: dict[str, str]
) -> AbstractAsyncContextManager[Child]:
    """Runs a command. On leaving, for whatever reason, its processes are ended."""
    # With these flags, no module of the working folder can be imported, even through PYTHONPATH.
    program = [sys.executable, "-E", "-P", str(Path(__file__).with_name("supervisor.py"))]
    return _running(child, program, folder, env)


@asynccontextmanager
async def _running(
    child: Child, command: Sequence[str], folder: Path, env: dict[str, str]
) -> AsyncIterator[Child]:
    loop = asyncio.get_running_loop()
    starting = loop.subprocess_exec(
        lambda: child, *command, cwd=folder, env=env, start_new_session=True
    )
    started = asyncio.create_task(starting)
    try:
        await asyncio.wait([started])
        if isinstance(error := started.exception(), OSError | ValueError):
            raise UsageError(f"The command could not be started: {error}.") from error
        started.result()
        yield child
    finally:
        await uninterrupted(_end(child, started))
        await asyncio.sleep(0)  # A cancellation that came meanwhile is raised here.


async def _end(child: Child, started: asyncio.Task[Any]) -> None:
    await asyncio.wait([started])
    if not started.exception():
        await child.end()
