"""The `shell` tool: one command, with live and bounded output."""

import asyncio
import shutil
import sys
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Annotated

from msgspec import Meta

from ctxchat.core.entries import ResultStatus
from ctxchat.core.errors import UsageError
from ctxchat.core.events import ToolPrinted
from ctxchat.core.text import listed
from ctxchat.core.threads import in_thread, uninterrupted
from ctxchat.core.tools.approvals import Permit
from ctxchat.core.tools.arguments import Arguments, Filled, about
from ctxchat.core.tools.contract import Output
from ctxchat.core.tools.printed import Printed
from ctxchat.core.tools.processes import Keys, Report, Supervised, supervised, within
from ctxchat.core.tools.programs import targets_of
from ctxchat.core.tools.tool import Context, Step, Tool

MOST_PRINTED = 200_000_000  # bytes, after which a command counts as endless
_LONGEST_TIMEOUT = 3_600
_LIVE_SECONDS = 0.1
_LIVE_LINES = 8
_LIVE_WIDTH = 400
_SHELL = (
    ("powershell", "-NoProfile", "-NonInteractive", "-Command")
    if sys.platform == "win32"
    else (shutil.which("bash") or "/bin/sh", "-c", "--")
)
SHELL_NAME = Path(_SHELL[0]).name
_NO_EDITOR = "echo No editor can run here, so this was left unchanged:"
_UNATTENDED = {
    "TERM": "dumb",
    "NO_COLOR": "1",
    "PAGER": "cat",
    "GIT_PAGER": "cat",
    "EDITOR": "true",
    "VISUAL": "true",
    # These outrank Git's own settings. A merge goes on with its default message.
    "GIT_EDITOR": _NO_EDITOR,
    "GIT_SEQUENCE_EDITOR": _NO_EDITOR,
    "GIT_TERMINAL_PROMPT": "0",
    "PYTHONUNBUFFERED": "1",
}


class Shell(Arguments, frozen=True):
    """The arguments of `shell`."""

    command: Filled
    timeout: Annotated[float, Meta(ge=0), about("Seconds; raise it for slow commands")] = 0


def _prepare(wanted: Shell, context: Context) -> Step:
    line = wanted.command
    targets = () if sys.platform == "win32" else targets_of(line, context.folder)
    permit = Permit("Run this command?", line, "bash", "this exact command", line, targets)
    return Step(partial(run_command, wanted, context), permit)


async def run_command(wanted: Shell, context: Context) -> Output:
    def show(tail: str) -> None:
        context.host.emit(ToolPrinted(context.call.id, tail))

    command = Command(wanted.command, context.folder, context.keys, show)
    seconds = min(wanted.timeout, _LONGEST_TIMEOUT) or context.settings.tools.shell_timeout
    try:
        return await command.run(seconds)
    except asyncio.CancelledError:
        context.interrupted(await uninterrupted(command.interrupted()))
        raise


SHELL = Tool(
    "shell",
    "Run a command. Each call starts afresh in the working folder, with no input, terminal or "
    "editor, and its background jobs end with it",
    Shell,
    _prepare,
    rank=5,
    takes_patterns=True,
)


class Command:
    """One run of a command line. `show` gets its last few lines as they change."""

    def __init__(self, line: str, folder: Path, keys: Keys, show: Callable[[str], None]) -> None:
        self._folder = folder
        self._keys = keys
        self._show = show
        self._printed = Printed(keys.hide)
        self._child = Supervised([*_SHELL, line], self._printed.add)
        self._shown = 0

    async def run(self, timeout: float) -> Output:
        env = _unattended(self._keys.environment())
        async with supervised(self._child, self._folder, env):
            stopped = await self._watch(timeout)
        report = self._child.report
        if stopped or report is None:
            return await self._output([stopped, _survivors(report)], "error")
        if report.error:
            raise UsageError(f"The command could not be started: {report.error}.")
        ended = "Its background processes were ended." * report.ended
        notes = [_exit_note(report.status), ended, _survivors(report)]
        return await self._output(notes, "ok" if report.status == 0 else "error")

    async def interrupted(self) -> Output:
        notes = ["Cancelled by the user before it finished.", _survivors(self._child.report)]
        return await self._output(notes, "cancelled")

    async def _watch(self, timeout: float) -> str:
        """Shows output until the command ends, or says why it has to be stopped."""
        deadline = time.monotonic() + timeout
        while not await within(min(_LIVE_SECONDS, timeout), self._child.exited):
            self._show_news()
            if self._printed.size > MOST_PRINTED:
                return f"Stopped: it printed over {MOST_PRINTED // 1_000_000} MB."
            if time.monotonic() >= deadline:
                return f"Stopped: it timed out after {timeout:g} s."
        return ""

    def _show_news(self) -> None:
        if self._printed.size > self._shown:
            self._shown = self._printed.size
            lines = self._printed.end(8_000).rstrip().split("\n")[-_LIVE_LINES:]
            self._show("\n".join(line[:_LIVE_WIDTH] for line in lines))

    async def _output(self, notes: list[str], status: ResultStatus) -> Output:
        text = await in_thread(self._printed.text)
        if note := " ".join(filter(None, notes)):
            text += "\n" * (text[-1:] not in "\n") + f"[{note}]"
        return Output(text if text.strip() else "(no output)", status)


def _unattended(environment: dict[str, str]) -> dict[str, str]:
    """Many programs have a variable of their own, such as KUBE_EDITOR or MANPAGER."""
    editors = {name: "true" for name in environment if name.endswith("EDITOR")}
    pagers = {name: "cat" for name in environment if name.endswith("PAGER")}
    return environment | editors | pagers | _UNATTENDED


def _survivors(report: Report | None) -> str:
    if report is None:
        return "Its supervisor was killed, so its processes may still be running."
    return f"Left running: {listed(report.left)}." if report.left else ""


def _exit_note(status: int | None) -> str:
    if not status:
        return ""
    return f"Exit status {status}." if status > 0 else f"Ended by signal {-status}."
