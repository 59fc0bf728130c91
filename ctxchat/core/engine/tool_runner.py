"""Runs a reply's tool calls, and logs one result for each."""

import asyncio
import shlex
from collections.abc import Awaitable, Callable, Sequence
from contextlib import aclosing
from pathlib import Path

from ctxchat.core import entries as e
from ctxchat.core.config.settings import Settings
from ctxchat.core.context import preamble, truncation
from ctxchat.core.context.journal import Journal
from ctxchat.core.context.model_client import ModelClient
from ctxchat.core.engine.changes import ChangeLog
from ctxchat.core.engine.message_queue import MessageQueue
from ctxchat.core.engine.recaller import Recaller
from ctxchat.core.errors import ToolSchemaError
from ctxchat.core.event_queue import EventQueue
from ctxchat.core.events import ApprovalClosed, ApprovalRequested, Decision, Event
from ctxchat.core.messages import ToolCall
from ctxchat.core.text import one_line, well_formed
from ctxchat.core.threads import in_thread, uninterrupted
from ctxchat.core.tools.contract import Offer, Output, SteeredError
from ctxchat.core.tools.mcp.server import McpServers
from ctxchat.core.tools.toolbox import Toolbox, own_call


class ToolRunner:
    """Stands between a session and its toolbox, for which it is the `Host`."""

    def __init__(
        self,
        journal: Journal,
        events: EventQueue,
        settings: Settings,
        folder: Path,
        servers: McpServers,
        queue: MessageQueue,
        recaller: Recaller,
        client: Callable[[], ModelClient],
        can_ask: bool,
    ) -> None:
        self.toolbox = Toolbox(settings, folder, servers, self)
        self._journal, self._events, self._client, self._can_ask = journal, events, client, can_ask
        self._queue = queue
        self.recaller = recaller
        self.changes = ChangeLog(journal)
        self._asking: list[tuple[ApprovalRequested, asyncio.Future[Decision]]] = []

    async def run(self, calls: Sequence[ToolCall], offer: Offer) -> None:
        logged = 0
        try:
            async with aclosing(self.toolbox.run(calls, offer)) as outputs:
                async for call, output in outputs:
                    await self._log_result(call, output)
                    logged += 1
        except asyncio.CancelledError:
            for call in calls[logged:]:
                await self._log_result(call, self.toolbox.unfinished(call))
            raise

    async def run_own(
        self, command: str, log: Callable[[e.UserMessage], Awaitable[object]]
    ) -> None:
        """Runs the user's own `!command`, whose output is logged as a message of theirs."""

        async def log_output(output: Output) -> None:
            text, ref = await self._shortened(output.text)
            await log(e.UserMessage("", (e.Attachment(f"$ {command}", text, ref=ref),)))

        try:
            output = await self.toolbox.run_own(command)
        except asyncio.CancelledError:
            await log_output(self.toolbox.unfinished(own_call(command)))
            raise
        await log_output(output)

    async def close_open_calls(self) -> None:
        """Calls that a crash left open are never run again, since they may have taken effect."""
        text = "ctxchat stopped before this call finished. It may or may not have taken effect."
        for call in self._journal.view.open_calls():
            await self._journal.append(e.ToolResult(call, text, "cancelled"))

    async def switch_off_refused(self, error: ToolSchemaError) -> None:
        tools = self._journal.view.tools
        if error.tool in tools.off:
            raise error
        await self._journal.append(e.ToolsChanged((*tools.off, error.tool), tools.loaded))
        self._events.notice(
            f"The provider refused the tool {error.tool}, so it is switched off. {error.reason} "
            f"/tools on {error.tool} tries it again.",
            "warning",
        )

    def answer(self, request: ApprovalRequested, decision: Decision) -> None:
        """Only the very request that is open can be answered."""
        for asked, answered in self._asking:
            if asked is request and not answered.done():
                answered.set_result(decision)

    def withdraw_questions(self) -> None:
        """The user has answered with a message, which the model should read before it acts."""
        for _, answered in self._asking:
            if not answered.done():
                answered.set_exception(SteeredError())

    # What the tools ask of their host

    def check_not_steered(self) -> None:
        if self._queue.has_steering:
            raise SteeredError

    async def approve(self, request: ApprovalRequested) -> Decision:
        self.check_not_steered()
        if not self._can_ask:
            return Decision("deny", await self._how_to_allow(request))
        waiting = request, asyncio.get_running_loop().create_future()
        self._asking.append(waiting)
        self.emit(request)
        try:
            decision: Decision = await waiting[1]
            return decision
        finally:
            self._asking.remove(waiting)
            self.emit(ApprovalClosed(request.call.id))

    def emit(self, event: Event) -> None:
        self._events.emit(event)

    async def set_plan(self, plan: str) -> None:
        updated, client = e.PlanUpdated(well_formed(plan)), self._client()
        view = self._journal.view.then(updated)
        await in_thread(preamble.check_protected_size, view, client.model.limits.room, client.cost)
        await self._journal.append(updated)

    async def load_tools(self, names: tuple[str, ...]) -> None:
        tools = self._journal.view.tools
        loaded = (*(name for name in tools.loaded if name not in names), *names)
        await self._journal.append(e.ToolsChanged(tools.off, loaded))

    def recall(self, query: str, ref: str, offset: int, everywhere: bool) -> tuple[Output, bool]:
        found = self.recaller.look_up(query, ref, offset, everywhere=everywhere)
        text = truncation.fitting_page(found.page, self._limit, self._client().cost)
        return Output(text, images=found.images), found.is_private

    async def keep_versions(self, change: e.FileChange, before: bytes, after: bytes) -> None:
        await self.changes.announce(change, before, after)

    def seen(self, path: str) -> list[e.Seen]:
        return self._journal.seen(path)

    def fit(self, text: str) -> int:
        return truncation.fitting_size(text, self._limit, self._client().cost)

    @property
    def _limit(self) -> int:
        return truncation.result_limit(self._client().budget)

    async def _how_to_allow(self, request: ApprovalRequested) -> str:
        """The model is told the patterns too, as it may manage with those."""
        tool = request.call.name
        flags = " ".join(f"--allow {shlex.quote(rule)}" for rule in request.rules)
        reason = f"Nobody is here to ask; --allow {tool} permits it"
        if request.needs_rules:
            reason = f"Nobody is here to ask; only {flags} permits it"
        elif flags:
            reason += f", and so does {flags}"
        if patterns := ", ".join(await in_thread(self.toolbox.grants.patterns_for, tool)):
            plain = " if used without $, ` or a redirection" * (tool == "shell")
            reason += f". Already allowed{plain}: {one_line(patterns, 400)}"
        return reason

    async def _log_result(self, call: ToolCall, output: Output) -> None:
        text, ref = await self._shortened(output.text)
        result = e.ToolResult(
            call, text, output.status, output.images, ref, output.seen, output.change
        )
        await self._journal.append(result, state=self.changes.state_once_logged())

    async def _shortened(self, text: str) -> tuple[str, str]:
        """What a tool has done must reach the log, so Esc does not interrupt this."""
        cost, keep = self._client().cost, self._journal.stored.keep
        return await uninterrupted(in_thread(truncation.shorten, text, self._limit, cost, keep))
