"""A connected model: it counts requests, and streams those that the gate has admitted."""

import asyncio
import random
import time
from collections.abc import AsyncGenerator, Callable
from contextlib import aclosing
from functools import partial
from secrets import token_hex

from msgspec.structs import replace

from ctxchat.core.budget.gate import Admitted
from ctxchat.core.budget.model import Model
from ctxchat.core.config.settings import Settings
from ctxchat.core.errors import (
    ContextOverflowError,
    ProviderError,
    ToolSchemaError,
    UnsupportedError,
)
from ctxchat.core.events import Noticed, ReasoningDelta, Retrying, TextDelta, Working
from ctxchat.core.messages import Effort, Reply, Request, ToolCall
from ctxchat.core.providers.adapting import Draft, Writer
from ctxchat.core.providers.dialects.reader import CutOffError, Reader
from ctxchat.core.providers.faults import Fault
from ctxchat.core.providers.http.client import Client
from ctxchat.core.providers.http.explain import (
    TransientError,
    explain_fault,
    explain_malformed,
    quote,
    reason_of,
    sentence,
)
from ctxchat.core.providers.http.streaming import exchange
from ctxchat.core.providers.models import limits_cache
from ctxchat.core.providers.models.discovery import Report
from ctxchat.core.providers.models.profile import Profile
from ctxchat.core.providers.plain_text import call_written_as_text, rejected_call
from ctxchat.core.providers.wire import MalformedError
from ctxchat.core.text import one_line
from ctxchat.core.threads import in_thread

Streamed = TextDelta | ReasoningDelta | Working | Retrying | Reply

FIRST_WAIT = 0.5
_LONGEST_BACKOFF = 8
_LONGEST_WAIT = 120  # a provider that asks for more is not waited for
_SUMMARY_RETRIES = 2  # a failed summary has a fallback, which is better than a long wait
_SILENCE = 600
_LOCAL_SILENCE = 3600  # Ollama says nothing while it reads a prompt
_BAD_CALLS_IN_A_ROW = 3  # that go back to the model; the next one is reported


class _AmendedError(Exception):
    """The request was refused, and is to be tried in another form."""

    def __init__(self, draft: Draft) -> None:
        self.draft = draft


class Provider:
    """Sends requests to one model. It retries a transient failure, and adapts to a refusal."""

    def __init__(
        self,
        client: Client,
        profile: Profile,
        report: Report,
        settings: Settings,
        *,
        effort: Effort | None,
        on_close: Callable[[], object] | None = None,
    ) -> None:
        self.effort = effort
        self._client, self._profile, self._report = client, profile, report
        self._retries, self._on_close = settings.retries, on_close
        self._writer = Writer(profile, settings.sampling_for(profile.id), self._warn)
        self._has_reasoned = False
        # A model that only writes the summaries has no cache of the chat to keep.
        self._only_summarises = settings.compress.model not in ("", settings.model)
        self._summary_seconds = settings.compress_for(profile.id).timeout
        self._summaries_overthink = False  # the last one used up its cap or its time
        self._untagged: dict[Effort | None, bool] = {}  # its reasoning had no opening tag
        self._bad_calls = 0

    @property
    def model(self) -> Model:
        return self._profile.model()

    def reasons(self, effort: Effort | None) -> bool:
        """Whether a reply at this effort is likely to spend part of its cap on reasoning."""
        effort = self._allowed(effort or self.effort)
        expected = effort or self._profile.facts.reasons or self._has_reasoned
        return bool(expected) and effort != "none"

    async def count(self, request: Request) -> int | None:
        """The exact input; None if there is no counter or it failed."""
        profile = self._profile
        # llama.cpp counts only an image's marker.
        blind = profile.server == "llama.cpp" and _has_images(request)
        if not profile.counts or blind:
            return None
        try:
            draft = self._draft(request, 0)
            target, body = self._writer.target(draft), self._writer.body(draft)
            counted = await profile.dialect.count(self._client.fetch, target, body)
        except Fault as fault:
            if fault.status in (404, 405, 501):
                profile.counts = False
            return None
        except (ProviderError, MalformedError):
            return None
        return counted if counted > 0 else None

    async def stream(self, admitted: Admitted) -> AsyncGenerator[Streamed, None]:
        """Ends with one Reply, or raises ProviderError. It retries only before the first delta."""
        draft, attempt, begun = self._draft(admitted.request, admitted.at_most), 0, False
        summary = draft.request.purpose == "summary"
        retries = min(self._retries, _SUMMARY_RETRIES) if summary else self._retries
        started = time.monotonic()
        while True:
            try:
                async with aclosing(self._attempt(draft)) as events:
                    async for event in events:
                        begun = begun or not isinstance(event, Working)
                        yield event
                return
            except asyncio.CancelledError:
                slow = time.monotonic() - started > self._summary_seconds / 2
                self._summaries_overthink |= summary and slow
                raise
            except _AmendedError as amended:
                draft = amended.draft
                continue
            except TransientError as error:
                attempt += 1
                wait = _backoff(attempt) if error.wait is None else error.wait
                if begun or attempt > retries or wait > _LONGEST_WAIT:
                    raise
                retrying = Retrying(wait, attempt, error.reason)
            yield retrying
            await asyncio.sleep(retrying.seconds)

    def learn(self, error: ContextOverflowError, sent: int) -> None:
        """`sent` is our own count of the input that was refused."""
        self._profile.learn_overflow(error, sent)

    async def close(self) -> None:
        try:
            await self._client.close()
            await limits_cache.written()
        finally:
            if self._on_close:
                await in_thread(self._on_close)

    def _draft(self, request: Request, at_most: int) -> Draft:
        """A summary keeps the chat's effort, since another one would lose the prompt cache."""
        effort, profile = request.effort or self.effort, self._profile
        nothing_cached = len(request.messages) == 1 or self._only_summarises
        briefly = request.purpose == "summary" and (nothing_cached or self._summaries_overthink)
        if briefly and self.reasons(effort):
            switches = profile.quirks.reasoning in ("template", "deepseek", "budget")
            effort = "none" if switches or profile.dialect.stops_reasoning else "low"
        return self._writer.draft(replace(request, effort=self._allowed(effort)), at_most)

    def _allowed(self, effort: Effort | None) -> Effort | None:
        return "low" if effort == "none" and self._profile.quirks.always_reasons else effort

    async def _attempt(self, draft: Draft) -> AsyncGenerator[Streamed, None]:
        profile, request, body = self._profile, draft.request, await self._packed(draft)
        url, reader = profile.url + profile.dialect.path, profile.dialect.reader()
        reader.buffer.untagged = self._untagged.get(request.effort, False)
        silence = _LOCAL_SILENCE if profile.local else _SILENCE
        events = exchange(self._client, url, body, reader, request.purpose, silence)
        begun = False
        try:
            async with aclosing(events):
                async for event in events:
                    if not (begun or isinstance(event, Working)):
                        begun = True
                        self._writer.accepted(draft)
                    yield self._ended(request, reader, event) if isinstance(event, Reply) else event
        except Fault as fault:
            if fault.bad_call and request.tools and self._bad_calls < _BAD_CALLS_IN_A_ROW:
                self._bad_calls += 1
                yield self._with_bad_call(reader, fault)
                return
            size = sum(map(len, body))
            if not begun and (amended := self._writer.amended(draft, fault, size)):
                raise _AmendedError(amended) from None
            raise self._explain(request, fault, url) from None
        except MalformedError as error:
            raise explain_malformed(error, profile.endpoint, url) from None
        except CutOffError:
            reason = f"The reply from {url} ended before it was complete."
            raise TransientError(reason, "Try /retry.") from None

    async def _packed(self, draft: Draft) -> list[bytes]:
        """The images of a chat request are all that the next one can have in common with it."""
        chat, body = draft.request.purpose == "chat", self._writer.body(draft)
        pack = partial(self._client.packer.pack, body, forget_others=chat)
        return await in_thread(pack) if _has_images(draft.request) else pack()

    def _ended(self, request: Request, reader: Reader, reply: Reply) -> Reply:
        """Takes note of what the reply shows about the model."""
        reasoned = bool(reply.reasoning or reply.usage.reasoning or reply.replay)
        self._has_reasoned = self._has_reasoned or reasoned
        self._untagged[request.effort], self._bad_calls = reader.buffer.untagged, 0
        if request.purpose == "summary":
            # A small local window leaves as little room next time, and a failed try is slow there.
            lasting = self._summaries_overthink and self._profile.local
            self._summaries_overthink = lasting or (reasoned and reply.stop == "length")
        elif not reply.calls and (
            tool := call_written_as_text(reply.text, [tool.name for tool in request.tools])
        ):
            self._warn(
                f"The model wrote a call of {tool} as text, so it was not run. /retry may help; "
                "if it goes on, the server does not understand this model's tool calls."
            )
        detail = reply.stop_detail and quote(reply.stop_detail, self._profile.endpoint)
        return replace(reply, stop_detail=detail)

    def _with_bad_call(self, reader: Reader, fault: Fault) -> Reply:
        """The reply so far, and the rejected call, whose result tells the model what to mend."""
        why = sentence(quote(fault.message, self._profile.endpoint))
        name, arguments = rejected_call(fault.failed_generation)
        wrote = "" if arguments else f" You wrote: {one_line(fault.failed_generation, 1000)}"
        problem = f"The provider rejected this call, so nothing was run. {why}"
        problem += f"{wrote if fault.failed_generation else ''}\nCorrect it and call again."
        call = ToolCall(f"bad{token_hex(3)}", name or "unknown", arguments or "{}", problem)
        return Reply(reader.buffer.text, reader.buffer.reasoning, (call,))

    def _explain(self, request: Request, fault: Fault, url: str) -> ProviderError:
        """Also takes note of what the model cannot do, so that the next request is without it."""
        profile, self._bad_calls = self._profile, 0
        reason, error = (
            reason_of(fault, profile.endpoint),
            explain_fault(fault, profile.endpoint, url),
        )
        if tool := fault.refused_tool(request.tools):
            return ToolSchemaError(reason, tool=tool, status=fault.status)
        if fault.refuses_images and _has_images(request):
            profile.sees = False
            self._warn(f"{profile.id} takes no images, so it is told only that there is one.")
            return UnsupportedError(reason, status=fault.status)
        if isinstance(error, UnsupportedError):
            if not request.tools:
                return ProviderError(reason, status=fault.status)
            profile.tools = False
        shared = profile.server == "llama.cpp" and fault.limit is None and fault.status != 400
        if isinstance(error, ContextOverflowError) and shared:
            return TransientError(reason, "Another request is sharing its window. Try /retry.")
        return error

    def _warn(self, text: str) -> None:
        self._report(Noticed(text, "warning"))


def _has_images(request: Request) -> bool:
    return any(message.images for message in request.messages)


def _backoff(attempt: int) -> float:
    return float(min(FIRST_WAIT * 2 ** (attempt - 1), _LONGEST_BACKOFF) * random.uniform(0.75, 1))
