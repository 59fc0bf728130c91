"""One turn: a message, then replies and tool calls until the model is done."""

import asyncio
from contextlib import aclosing
from pathlib import Path

from msgspec.structs import replace

from ctxchat.core import entries as e
from ctxchat.core.context import intake
from ctxchat.core.context.compression.keeper import RoomKeeper
from ctxchat.core.context.journal import Journal
from ctxchat.core.context.model_client import ModelClient, SizedPrompt
from ctxchat.core.context.notices import why_it_can_never_fit
from ctxchat.core.context.sizers import Sizers
from ctxchat.core.context.view import View
from ctxchat.core.engine.message_queue import Inbox
from ctxchat.core.engine.meter import Meter
from ctxchat.core.engine.reply import LiveReply
from ctxchat.core.engine.tool_runner import Calls
from ctxchat.core.errors import (
    ContextOverflowError,
    CtxchatError,
    DoesNotFitError,
    ProviderError,
    ToolsUnsupportedError,
)
from ctxchat.core.events import ApprovalRequested, Noticed, ReasoningDelta, TextDelta
from ctxchat.core.messages import Reply, ToolCall
from ctxchat.core.threads import in_thread
from ctxchat.core.user_input import UserInput

_REFUSALS_LEARNED_FROM = 6


class Turns:
    def __init__(
        self,
        journal: Journal,
        inbox: Inbox,
        sizers: Sizers,
        keeper: RoomKeeper,
        meter: Meter,
        calls: Calls,
        folder: Path,
    ) -> None:
        self._journal = journal
        self._inbox = inbox
        self._sizers = sizers
        self._keeper = keeper
        self._meter = meter
        self._calls = calls
        self._folder = folder

    async def send(self, given: UserInput, *, replacing: int = 0) -> None:
        """The message is logged only once it fits. Until then it belongs to the inbox."""
        client = await self._sizers.chat()
        keep = self._journal.stored.keep
        message = await in_thread(intake.user_message, given, self._folder, client, keep)
        for attached in message.attachments:
            if attached.notice:
                self._journal.emit(Noticed(attached.notice, "warning"))
        await self.ask(message, replacing=replacing)

    async def ask(self, message: e.UserMessage, *, replacing: int = 0) -> None:
        await self._refuse_if_too_large(message)
        if replacing:
            self._keeper.rewrite(e.Rewound(replacing))
            self._inbox.now_stands_for(message.input)
        self._drop_what_was_refused()
        self._keeper.paused = False
        recalled = await self._make_room_for(message)
        logged = self._log(message)
        for passages in recalled:
            self._journal.append(passages)
        try:
            await self._answer()
        except DoesNotFitError:
            if self._journal.view.read_up_to < logged.seq:  # the real window proved smaller
                self._keeper.rewrite(e.Rewound(logged.seq))
                self._inbox.now_stands_for(message.input)
            raise

    async def run_command(self, command: str) -> None:
        client = await self._sizers.chat()
        await self._calls.run_own(self._journal, client, command, self._log)

    def _drop_what_was_refused(self) -> None:
        """A provider refuses again for as long as the request holds what it refused.

        This waits for the next message, so that /retry and /edit still find the refused one.
        """
        refused = refused_exchange(self._journal.view)
        # A drop that the user has undone is not made again.
        if refused and not self._journal.stored.entries(since=refused[-1], kinds=(e.Dropped,)):
            self._keeper.rewrite(e.Dropped(refused))
            text = "What the provider refused is left out from here on. /drop undo brings it back."
            self._journal.emit(Noticed(text))

    def _log(self, message: e.UserMessage) -> e.UserMessage:
        logged = self._journal.append(message, state=self._inbox.state_once_logged())
        self._inbox.done_with_current()
        return logged

    async def _refuse_if_too_large(self, message: e.UserMessage) -> None:
        client = await self._sizers.chat()
        view = self._journal.view
        if (await client.size(view.with_messages([message]), for_the_gate=False)).fits:
            return
        alone = await client.size(view.bare().with_messages([message]))
        if not alone.fits:
            raise DoesNotFitError(why_it_can_never_fit(alone.budget(), alone.count.at_most))

    async def _make_room_for(self, message: e.UserMessage) -> tuple[e.Recalled, ...]:
        self._journal.unsent = (message,)
        try:
            client, sized = await self._keeper.before_request()
            return await self._sizers.recalled(self._journal.upcoming, message.text, client, sized)
        finally:
            self._journal.unsent = ()

    async def _answer(self) -> None:
        while True:
            for _ in range(self._sizers.settings.tools.max_steps):
                reply, client, sized = await self._request()
                await self._after(reply, client, sized)
                if not reply.calls:
                    return
            await self._ask_to_go_on()

    async def _after(
        self, reply: e.AssistantMessage, client: ModelClient, sized: SizedPrompt
    ) -> None:
        detail = f" ({reply.stop_detail})" if reply.stop_detail else ""
        if reply.stop == "refused":
            raise ProviderError(
                f"The provider refused this reply{detail}. Reword the message with /edit."
            )
        self._keeper.after_reply()
        if reply.stop == "error":
            raise ProviderError(f"The provider ended the reply early{detail}. /retry asks again.")
        if reply.calls:
            await self._calls.run(self._journal, client, reply.calls, sized.prompt.tools)
        elif reply.stop == "length":
            advice = "The reply reached its output limit. Say “go on”, or raise --max-output."
            raise ProviderError(advice)
        elif not reply.text.strip():
            raise ProviderError("The model's reply was empty. /retry asks again.")

    async def _request(self) -> tuple[e.AssistantMessage, ModelClient, SizedPrompt]:
        for _ in range(_REFUSALS_LEARNED_FROM):
            client, sized = await self._keeper.before_request()
            try:
                return await self._stream(client, sized), client, sized
            except ContextOverflowError:
                window = client.model.limits.window
                lesson = (
                    f"The provider found the request too long. Fitting it to {window:,} tokens."
                )
                self._journal.emit(Noticed(lesson, "warning"))
            except ToolsUnsupportedError:
                pass  # the next request goes without, and says so
        raise DoesNotFitError("The provider keeps refusing the length. Set --context-window lower.")

    async def _stream(self, client: ModelClient, sized: SizedPrompt) -> e.AssistantMessage:
        if notice := client.assembler.tools_notice(self._journal.view, client.model):
            self._journal.emit_once(Noticed(notice))
        self._journal.emit(sized.budget())
        live = LiveReply(self._journal, client.model.id, sized.prompt.prefix_hash)
        try:
            with self._meter.following(live):
                return live.finish(await self._receive(client, sized, live))
        except asyncio.CancelledError:
            live.cut_short("cancelled")
            raise
        except ProviderError:
            live.cut_short("error")
            raise

    async def _receive(self, client: ModelClient, sized: SizedPrompt, live: LiveReply) -> Reply:
        async with aclosing(client.send(sized, "chat", sized.limits.reserve)) as stream:
            async for item in stream:
                if isinstance(item, Reply):
                    is_sound = item.stop in ("done", "length")
                    return item if is_sound else replace(item, calls=(), replay=None)
                if isinstance(item, TextDelta | ReasoningDelta):
                    live.add(item)
                self._journal.emit(item)
        raise ProviderError("The reply ended early. /retry asks again.")

    async def _ask_to_go_on(self) -> None:
        steps = self._sizers.settings.tools.max_steps
        question = f"The model has taken {steps:,} steps. Let it go on?"
        request = ApprovalRequested(ToolCall("steps", "", "{}"), question, "", "", "")
        if (await self._calls.approve(request)).verdict == "deny":
            raise StepsUsedUpError(
                f"Stopped after {steps:,} steps (tools.max_steps). Send a message to go on."
            )


def refused_exchange(view: View) -> tuple[int, ...]:
    """The newest reply if it was refused, with all that was new in the request that drew it."""
    replies = [m for m in view.messages if isinstance(m, e.AssistantMessage)][-2:]
    if not replies or replies[-1].stop != "refused":
        return ()
    after = replies[0].seq if len(replies) == 2 else 0
    return tuple(sorted(m.seq for m in view.messages if after < m.seq <= replies[-1].seq))


class StepsUsedUpError(CtxchatError):
    pass
