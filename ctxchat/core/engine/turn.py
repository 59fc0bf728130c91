"""One turn: the user's message, then replies and tool calls until the model is done."""

import asyncio
import itertools
from collections.abc import AsyncIterator, Callable, Sequence
from contextlib import aclosing, asynccontextmanager, suppress
from pathlib import Path

from msgspec.structs import replace

from ctxchat.core import entries as e
from ctxchat.core import reply_schema
from ctxchat.core.config.settings import Settings
from ctxchat.core.context import intake
from ctxchat.core.context.compression.compressor import Compressor
from ctxchat.core.context.journal import Journal
from ctxchat.core.context.model_client import GetClient, ModelClient, SizedPrompt
from ctxchat.core.context.notices import why_it_can_never_fit, why_it_is_far_too_long
from ctxchat.core.context.segments import UNSENT
from ctxchat.core.engine import history
from ctxchat.core.engine.message_queue import MessageQueue
from ctxchat.core.engine.reply import LiveReply
from ctxchat.core.engine.tool_runner import ToolRunner
from ctxchat.core.engine.undo import Undo
from ctxchat.core.errors import (
    CeilingError,
    ContextOverflowError,
    CtxchatError,
    DoesNotFitError,
    ProviderError,
    StorageError,
    ToolSchemaError,
    UnsupportedError,
)
from ctxchat.core.event_queue import EventQueue
from ctxchat.core.events import (
    ApprovalRequested,
    ReasoningDelta,
    TextDelta,
    TurnEnded,
    TurnOutcome,
    TurnStarted,
)
from ctxchat.core.files.mentions import unmatched
from ctxchat.core.messages import Reply, ToolCall
from ctxchat.core.tasks import Signal
from ctxchat.core.threads import in_thread
from ctxchat.core.tools.contract import SteeredError
from ctxchat.core.user_input import UserInput
from ctxchat.core.web.pages import mentioned_pages

_REFUSALS_LEARNED_FROM = 6  # for one request; each teaches a limit, so the next try differs
_COUNTED_AT_ONCE = 1 << 17  # characters


class _StepsUsedUpError(CtxchatError):
    """The user did not let the turn go on past `tools.max_steps`."""


class TurnRunner:
    """Runs a session's turns. The `MessageQueue` starts them, one at a time."""

    def __init__(
        self,
        journal: Journal,
        events: EventQueue,
        changes: Signal,
        settings: Settings,
        folder: Path,
        queue: MessageQueue,
        compressor: Compressor,
        tools: ToolRunner,
        undo: Undo,
        client: GetClient,
    ) -> None:
        self._journal, self._events, self._changes = journal, events, changes
        self._settings, self._folder = settings, folder
        self._queue, self._compressor, self._tools, self._client = queue, compressor, tools, client
        self._undo = undo
        self._live: LiveReply | None = None

    @property
    def live(self) -> LiveReply | None:
        """The reply that is streaming now."""
        return self._live

    async def send(self, given: UserInput, *, replacing: int = 0) -> None:
        """`replacing` numbers an earlier message, which this one takes the place of."""
        async with self._turn():
            message = await self._message_from(given)
            files_changed = replacing and await self._make_way_for(message, replacing)
            if files_changed and message.attachments:
                message = await self._message_from(given)
            await self._ask(message)

    async def steer(self, given: UserInput) -> None:
        """Adds a message to the running turn. The queue calls this between two steps."""
        await self._admit(replace(await self._message_from(given), steers=True))

    async def send_again(self, message: e.UserMessage) -> None:
        async with self._turn():
            again = replace(message, seq=UNSENT, at=0)
            await self._make_way_for(again, message.seq)
            await self._ask(again)

    async def run_shell(self, command: str) -> None:
        async with self._turn():
            await self._client()  # The output is cut to suit the model's window.
            await self._tools.run_own(command, self._log)

    async def build_message(
        self,
        given: UserInput,
        client: ModelClient,
        keep: Callable[[str], str],
        pages: Sequence[e.Attachment] = (),
    ) -> e.UserMessage:
        """The message with its attachments. `keep` stores those too large to send whole."""
        if not (pages or given.slash_word or "@" in given.typed):
            return e.UserMessage(given.text, spans=given.spans, seq=UNSENT)
        toolbox = self._tools.toolbox
        return await in_thread(
            lambda: intake.user_message(given, self._folder, client, toolbox.redactor, keep, pages)
        )

    async def _message_from(self, given: UserInput) -> e.UserMessage:
        client = await self._client()
        if len(text := given.text) > _COUNTED_AT_ONCE:
            await in_thread(_refuse_if_vast, text, client)
        # Pages are fetched here, since the meter calls `build_message` while the user still types.
        pages = await mentioned_pages(given.typed, self._tools.toolbox.redactor)
        message = await self.build_message(given, client, self._journal.stored.keep, pages)
        misses = await in_thread(unmatched, given.typed, self._folder) if "@" in text else []
        for notice in filter(None, [*(each.notice for each in message.attachments), *misses]):
            self._events.notice(notice, "warning")
        return message

    async def _ask(self, message: e.UserMessage) -> None:
        logged = await self._admit(message)
        try:
            await self._answer()
        except DoesNotFitError:
            if not self._queue.holds_unlogged:
                await self._take_back_unread(logged.seq)
            raise

    async def _admit(self, message: e.UserMessage) -> e.UserMessage:
        """The message is logged only once it fits. Until then it belongs to the queue."""
        await self._refuse_if_too_large(message)
        message = await self._undo.with_note(message)
        await self._drop_what_was_refused()
        self._compressor.resume()
        with self._journal.expecting(message):
            client, sized = await self._compressor.make_room("before a message")
            recalled = await self._tools.recaller.for_message(self._journal.upcoming, client, sized)
        return await self._log(message, *recalled)

    async def _answer(self) -> None:
        """The turn's loop: a request, then its calls, then whatever the user has said meanwhile."""
        for step in itertools.count(1):
            reply, sized = await self._request()
            if reply.stop != "refused":
                self._compressor.after_reply(ends_the_turn=not reply.calls)
            if not reply.calls:
                _check_complete(reply)
                if sized.schema is not None:
                    await in_thread(reply_schema.check, sized.schema, reply.text)
                return
            await self._tools.run(reply.calls, sized.prompt.offer)
            if step % self._settings.tools.max_steps == 0:
                await self._ask_to_go_on()
            await self._queue.run_steering()

    async def _request(self) -> tuple[e.AssistantMessage, SizedPrompt]:
        refusals = 0
        while refusals < _REFUSALS_LEARNED_FROM:
            client, sized = await self._compressor.make_room("before a request")
            try:
                return await self._stream(client, sized), sized
            except ToolSchemaError as error:
                await self._tools.switch_off_refused(error)
                continue  # This ends, since each round leaves one tool fewer.
            except (CeilingError, UnsupportedError):
                pass  # The user is told, and the next request is within what the model takes.
            except ContextOverflowError:
                fitting = f"Fitting it to {client.model.limits.window:,} tokens."
                self._events.notice(
                    f"The provider found the request too long. {fitting}", "warning"
                )
            refusals += 1
        raise DoesNotFitError("The provider keeps refusing the length. Set --context-window lower.")

    async def _stream(self, client: ModelClient, sized: SizedPrompt) -> e.AssistantMessage:
        if notice := sized.prompt.offer.notice:
            self._events.notice_once(notice)
        self._events.emit(sized.budget())
        live = LiveReply(self._journal, self._changes, client.model.id, sized.prompt.prefix_hash)
        self._live = live
        try:
            reply = await self._receive(client, sized, live)
        except (asyncio.CancelledError, ProviderError) as error:
            await live.cut_short("error" if isinstance(error, ProviderError) else "cancelled")
            raise
        finally:
            self._live = None
            self._changes.notify()
        if reply.stop not in ("done", "length"):  # No call of a refused or broken reply may run.
            reply = replace(reply, calls=(), replay=None)
        if sized.schema is not None:
            reply = replace(reply, text=reply_schema.unfenced(reply.text))
        return await live.finish(reply)

    async def _receive(self, client: ModelClient, sized: SizedPrompt, live: LiveReply) -> Reply:
        async with aclosing(client.send(sized, "chat", sized.limits.reserve)) as stream:
            async for item in stream:
                if isinstance(item, Reply):
                    return item
                if isinstance(item, TextDelta | ReasoningDelta):
                    live.add(item)
                self._events.emit(item)
        raise ProviderError("The reply ended early. /retry asks again.")

    async def _log(self, message: e.UserMessage, *recalled: e.Recalled) -> e.UserMessage:
        before = self._journal.last_seq
        try:
            state = self._queue.state_once_logged()
            return await self._journal.append(message, *recalled, state=state)
        finally:
            # The message can be in the log although a passage after it could not be written.
            if any(m.seq > before for m in self._journal.view.messages[-1:]):
                self._queue.release()

    async def _refuse_if_too_large(self, message: e.UserMessage) -> None:
        client, view = await self._client(), self._journal.view
        is_slight = not message.attachments and len(message.text) < client.model.limits.room // 100
        if is_slight and view.messages:
            return  # Counting would only delay it, since it fits wherever earlier messages did.
        if (await client.size(view.with_messages([message]), for_the_gate=False)).fits:
            return
        alone = await client.size(view.bare().with_messages([message]))
        if not alone.fits:
            raise DoesNotFitError(why_it_can_never_fit(alone.budget(), alone.count.at_most))

    async def _make_way_for(self, message: e.UserMessage, replacing: int) -> bool:
        """Goes back to before the message that is replaced. True if files were undone too."""
        await self._refuse_if_too_large(message)
        files_changed = await self._undo.rewind(replacing)
        self._queue.hold(message.input)
        return files_changed

    async def _take_back_unread(self, turn_start: int) -> None:
        """The real window proved smaller, so what the model never saw returns to the composer."""
        since = max(turn_start, self._journal.view.read_up_to)
        logged = await in_thread(self._journal.stored.entries, since=since, kinds=(e.UserMessage,))
        if unread := [entry for entry in logged if isinstance(entry, e.UserMessage)]:
            await self._undo.rewind(unread[0].seq)
            self._queue.hold(UserInput.joined([message.input for message in unread]))

    async def _drop_what_was_refused(self) -> None:
        """A provider refuses again for as long as the request holds what it refused.

        This waits for the next message, so that /retry and /edit still find the refused one.
        """
        if self._journal.view.ends_refused and (
            dropped := await in_thread(history.drop_refused, self._journal)
        ):
            await self._compressor.rewrite(dropped)
            self._events.notice(
                "What the provider refused is left out from here on. /drop undo brings it back."
            )

    async def _ask_to_go_on(self) -> None:
        steps = self._settings.tools.max_steps
        question = f"The model has taken {steps:,} steps. Let it go on?"
        request = ApprovalRequested(ToolCall("steps", "", "{}"), question, "", "", "")
        with suppress(SteeredError):  # A new message is answer enough.
            if (await self._tools.approve(request)).verdict == "deny":
                raise _StepsUsedUpError(
                    f"Stopped after {steps:,} steps (tools.max_steps). Send a message to go on."
                )

    @asynccontextmanager
    async def _turn(self) -> AsyncIterator[None]:
        """Every turn ends in one event, which comes after any error's message."""
        self._events.emit(TurnStarted())
        outcome: TurnOutcome = "error"
        try:
            yield
            outcome = "done"
        except asyncio.CancelledError:
            outcome = "cancelled"
            raise
        except CtxchatError as error:
            outcome = _outcome_of(error)
            await self._report(error)
        finally:
            if outcome == "blocked":
                self._queue.forget_piped()
            if outcome != "done":
                self._queue.give_back_all()
            self._events.emit(TurnEnded(outcome, self._journal.stored.id))

    async def _report(self, error: CtxchatError) -> None:
        if isinstance(error, ProviderError) and not self._queue.holds_unlogged:
            # The message is in the log, so the log should say why it has no answer.
            with suppress(StorageError):
                await self._journal.append(e.Note(str(error), "error"))
                self._events.fail_quietly(error.exit_status)
                return
        self._events.fail(error)


def _refuse_if_vast(text: str, client: ModelClient) -> None:
    """Counting all of a vast text takes seconds, so this stops once the answer is plain."""
    limits, tokens = client.model.limits, 0
    for end in range(_COUNTED_AT_ONCE, len(text), _COUNTED_AT_ONCE):
        tokens += client.cost(text[end - _COUNTED_AT_ONCE : end])
        if tokens > 2 * limits.window:
            roughly = round(tokens * len(text) // end, -3)
            raise DoesNotFitError(why_it_is_far_too_long(roughly, limits.room))


def _check_complete(reply: e.AssistantMessage) -> None:
    """An incomplete answer must never end its turn as done."""
    detail = f" ({reply.stop_detail})" if reply.stop_detail else ""
    if reply.stop == "refused":
        raise ProviderError(
            f"The provider refused this reply{detail}. Reword the message with /edit."
        )
    if reply.stop == "error":
        raise ProviderError(f"The provider ended the reply early{detail}. /retry asks again.")
    if reply.stop == "length":
        raise ProviderError(
            "The reply reached its output limit. Say “go on”, or raise --max-output."
        )
    if not reply.text.strip():
        raise ProviderError("The model's reply was empty. /retry asks again.")


def _outcome_of(error: CtxchatError) -> TurnOutcome:
    if isinstance(error, _StepsUsedUpError):
        return "cancelled"
    return "blocked" if isinstance(error, DoesNotFitError) else "error"
