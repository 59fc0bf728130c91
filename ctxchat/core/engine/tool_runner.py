"""Runs a reply's calls and logs one result for each. It is the chat as its tools see it."""

import asyncio
from collections.abc import Callable, Sequence
from contextlib import aclosing
from pathlib import Path

from ctxchat.core import entries as e
from ctxchat.core.config.settings import Settings
from ctxchat.core.context import truncation
from ctxchat.core.context.journal import Journal
from ctxchat.core.context.model_client import ModelClient
from ctxchat.core.context.pins import check_protected_size
from ctxchat.core.context.recall.tool import look_up
from ctxchat.core.event_queue import EventQueue
from ctxchat.core.events import ApprovalClosed, ApprovalRequested, Decision, Event, Noticed
from ctxchat.core.messages import ToolCall, ToolSpec
from ctxchat.core.text import well_formed
from ctxchat.core.threads import in_thread
from ctxchat.core.tools.toolbox import Output, Toolbox, own_call


class Calls:
    _journal: Journal
    _sizer: ModelClient

    def __init__(
        self,
        settings: Settings,
        folder: Path,
        outlet: EventQueue,
        *,
        can_ask: bool,
        tools_changed: Callable[[], None],
    ) -> None:
        self.toolbox = Toolbox(settings, folder, self)
        self._outlet = outlet
        self._can_ask = can_ask
        self._tools_changed = tools_changed
        self._asking: list[tuple[ApprovalRequested, asyncio.Future[Decision]]] = []

    async def run(
        self,
        journal: Journal,
        client: ModelClient,
        calls: Sequence[ToolCall],
        offered: Sequence[ToolSpec],
    ) -> None:
        self._journal, self._sizer = journal, client
        logged, in_hand = 0, None
        try:
            async with aclosing(self.toolbox.run(calls, offered)) as outputs:
                async for call, in_hand in outputs:
                    journal.append(await in_thread(self._result, call, in_hand))
                    logged, in_hand = logged + 1, None
        except asyncio.CancelledError:
            for call in calls[logged:]:
                journal.append(self._result(call, in_hand or self.toolbox.unfinished(call)))
                in_hand = None
            raise

    async def run_own(
        self,
        journal: Journal,
        client: ModelClient,
        command: str,
        log: Callable[[e.UserMessage], object],
    ) -> None:
        self._journal, self._sizer = journal, client
        try:
            output = await self.toolbox.run_own(command)
        except asyncio.CancelledError:
            log(self._own_output(command, self.toolbox.unfinished(own_call(command))))
            raise
        log(await in_thread(self._own_output, command, output))

    def answer(self, request: ApprovalRequested, decision: Decision) -> None:
        """Only the very request that is open can be answered."""
        for asked, answered in self._asking:
            if asked is request and not answered.done():
                answered.set_result(decision)

    async def approve(self, request: ApprovalRequested) -> Decision:
        if not self._can_ask:
            return Decision(
                "deny", f"nobody is here to ask; --allow {request.call.name} permits it"
            )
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
        self._outlet.emit(event)
        if isinstance(event, Noticed):  # a server has come or gone, and its schemas with it
            self._tools_changed()

    def set_plan(self, plan: str) -> None:
        updated = e.PlanUpdated(well_formed(plan))
        check_protected_size(self._journal.view.then(updated), self._sizer)
        self._journal.append(updated)

    def load_tools(self, names: tuple[str, ...]) -> None:
        tools = self._journal.view.tools
        loaded = (*(name for name in tools.loaded if name not in names), *names)
        self._journal.append(e.ToolsChanged(tools.off, loaded))

    def recall(self, query: str, ref: str, offset: int) -> str:
        def page(size: int) -> str:
            session, hidden = self._journal.stored, self._journal.view.hidden
            return look_up(session, query, ref, offset, size, hidden)

        return truncation.fitting_page(page, self._limit, self._sizer.cost)

    def seen(self, path: str) -> list[e.Seen]:
        return self._journal.seen(path)

    def fit(self, text: str) -> int:
        return truncation.fitting_size(text, self._limit, self._sizer.cost)

    @property
    def _limit(self) -> int:
        return truncation.result_limit(self._sizer.model.limits.room)

    def _result(self, call: ToolCall, output: Output) -> e.ToolResult:
        text, ref = self._shortened(output.text)
        return e.ToolResult(call, text, output.status, output.images, ref, output.seen)

    def _own_output(self, command: str, output: Output) -> e.UserMessage:
        text, ref = self._shortened(output.text)
        return e.UserMessage("", (e.Attachment(f"$ {command}", text, ref=ref),))

    def _shortened(self, text: str) -> tuple[str, str]:
        keep = self._journal.stored.keep
        return truncation.shorten(text, self._limit, self._sizer.cost, keep)


def close_open_calls(journal: Journal) -> None:
    """After a crash. They are never run again, since they may have had their effect."""
    text = "ctxchat stopped before this call finished. It may or may not have taken effect."
    for call in journal.view.open_calls():
        journal.append(e.ToolResult(call, text, "cancelled"))
