"""Turns the call of a built-in tool into a step: what to ask the user, and what to do then."""

import asyncio
from functools import cached_property, partial
from pathlib import Path
from typing import assert_never

from ctxchat.core.config.settings import Settings
from ctxchat.core.errors import UsageError
from ctxchat.core.events import Noticed, ToolPrinted
from ctxchat.core.files.places import Place, locate
from ctxchat.core.messages import ToolCall
from ctxchat.core.threads import in_thread
from ctxchat.core.tools import specs
from ctxchat.core.tools.approvals import (
    Permit,
    Step,
    permit_to_read,
    permit_to_scan,
    require_unmoved,
)
from ctxchat.core.tools.contract import Host, Output
from ctxchat.core.tools.finding import Scan, run_scan, starting_point
from ctxchat.core.tools.processes import Keys
from ctxchat.core.tools.reading import Reader
from ctxchat.core.tools.shell import Command
from ctxchat.core.tools.writing import Change, apply_change, plan_change

_LONGEST_TIMEOUT = 3_600


class BuiltIns:
    def __init__(self, settings: Settings, folder: Path, host: Host) -> None:
        self._settings = settings
        self._folder = folder
        self._host = host
        self.interrupted: dict[ToolCall, Output] = {}  # what cancelled calls had done by then

    @cached_property
    def keys(self) -> Keys:
        return Keys(self._settings)

    async def prepare(self, call: ToolCall, wanted: specs.BuiltIn) -> Step:
        match wanted:
            case specs.ReadFile():
                place = locate(wanted.path, self._folder)
                return Step(partial(self._read, place, wanted), permit_to_read(place))
            case specs.ListFiles():
                return self._scan(wanted.pattern, "")
            case specs.Search():
                return self._scan(wanted.path, wanted.pattern)
            case specs.Shell():
                line = wanted.command
                permit = Permit("Run this command?", line, "bash", "this exact command", line)
                return Step(partial(self.shell, call, line, wanted.timeout), permit)
            case specs.WriteFile() | specs.EditFile():
                return await self._change(call, wanted)
            case specs.UpdatePlan():
                return Step(partial(self._set_plan, wanted.plan))
            case specs.Recall():
                return Step(partial(self._recall, wanted))
            case _:
                assert_never(wanted)

    async def shell(self, call: ToolCall, line: str, timeout: float = 0) -> Output:
        def show(tail: str) -> None:
            self._host.emit(ToolPrinted(call.id, tail))

        command = Command(line, self._folder, self.keys, show)
        seconds = min(timeout, _LONGEST_TIMEOUT) or self._settings.tools.shell_timeout
        try:
            return await command.run(seconds)
        except asyncio.CancelledError:
            self.interrupted[call] = command.interrupted()
            raise

    async def _read(self, place: Place, wanted: specs.ReadFile) -> Output:
        require_unmoved(place, self._folder)
        reader = Reader(wanted, self.keys.redactor, self._host.fit)
        try:
            output = await in_thread(reader.read, place)
        finally:
            reader.stop.set()
        if output.notice:
            self._host.emit(Noticed(output.notice, "warning"))
        return output

    def _scan(self, where: str, regex: str) -> Step:
        place, glob = starting_point(where, self._folder)
        anywhere = "search" in self._settings.tools.allow
        trusted = place.secret or anywhere
        scan = Scan(str(self._folder), str(place.path), place.name, glob, regex, trusted, anywhere)

        async def perform() -> Output:
            require_unmoved(place, self._folder)
            return await run_scan(scan, self.keys)

        return Step(perform, permit_to_scan(place, glob, regex))

    async def _change(self, call: ToolCall, wanted: specs.WriteFile | specs.EditFile) -> Step:
        place = locate(wanted.path, self._folder)

        def plan() -> Change:
            seen = self._host.seen(str(place.path))
            return plan_change(place, wanted, seen, self.keys.redactor, self._folder)

        try:
            change = await in_thread(plan)
        except UsageError as error:
            # That some text is not in a file says something of what is, so it counts as a read.
            return Step(partial(_fail, error), permit_to_read(place))
        return Step(partial(self._apply, call, change), change.permit)

    async def _apply(self, call: ToolCall, change: Change) -> Output:
        require_unmoved(change.place, self._folder)
        writing = asyncio.create_task(in_thread(apply_change, change))
        try:
            return await asyncio.shield(writing)
        except asyncio.CancelledError:
            # The thread cannot be stopped, and the model must learn what became of the file.
            await asyncio.wait([writing])
            error = writing.exception()
            self.interrupted[call] = Output(str(error), "error") if error else writing.result()
            raise

    async def _set_plan(self, plan: str) -> Output:
        self._host.set_plan(plan)
        return Output("The plan is updated.")

    async def _recall(self, wanted: specs.Recall) -> Output:
        if not (wanted.query.strip() or wanted.ref.strip()):
            raise UsageError("Give a query to search for, or a ref to read.")
        return Output(self._host.recall(wanted.query, wanted.ref, wanted.offset))


async def _fail(error: UsageError) -> Output:
    raise error
