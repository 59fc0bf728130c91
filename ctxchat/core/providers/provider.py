"""A connected model: it counts requests, and streams those that the gate has admitted."""

import asyncio
import random
from collections.abc import AsyncGenerator, Callable
from contextlib import aclosing
from typing import Any

from msgspec.structs import replace

from ctxchat.core.budget.gate import Admitted
from ctxchat.core.errors import ContextOverflowError, ProviderError, ToolsUnsupportedError
from ctxchat.core.events import Noticed, ReasoningDelta, Retrying, TextDelta, Working
from ctxchat.core.messages import Effort, Reply, Request
from ctxchat.core.providers.dialects.base import Target
from ctxchat.core.providers.dialects.reader import CutOffError
from ctxchat.core.providers.endpoints.address import root_of
from ctxchat.core.providers.errors import adapting
from ctxchat.core.providers.errors.faults import Fault
from ctxchat.core.providers.http.client import Client
from ctxchat.core.providers.http.explain import (
    TransientError,
    explain_fault,
    explain_malformed,
    quote,
)
from ctxchat.core.providers.http.streaming import exchange
from ctxchat.core.providers.models import limits_cache
from ctxchat.core.providers.models.discovery import Report
from ctxchat.core.providers.models.profile import Profile
from ctxchat.core.providers.wire import MalformedError
from ctxchat.core.threads import in_thread

Streamed = TextDelta | ReasoningDelta | Working | Retrying | Reply

FIRST_WAIT = 0.5
_LONGEST_BACKOFF = 8
_LONGEST_WAIT = 120  # a provider that asks for more is not waited for
_SUMMARY_RETRIES = 2  # a failed summary has a fallback, which is better than a long wait
_SILENCE = 600
_LOCAL_SILENCE = 3600  # Ollama says nothing while it reads a prompt


class _AdaptedError(Exception):
    """The request was refused, and will now be written differently."""


class Provider:
    """Sends requests to one model. It retries a transient failure, and adapts to a refusal."""

    def __init__(
        self,
        client: Client,
        profile: Profile,
        report: Report,
        *,
        effort: Effort | None,
        retries: int,
        on_close: Callable[[], object] | None = None,
    ) -> None:
        self.model = profile.model()
        self.effort = effort
        self._client, self._profile, self._report = client, profile, report
        self._retries, self._on_close = retries, on_close
        self._replays = adapting.Replays()

    async def count(self, request: Request) -> int | None:
        """The exact input; None if there is no counter or it failed."""
        profile = self._profile
        # llama.cpp counts only an image's marker.
        blind = profile.server == "llama.cpp" and any(each.images for each in request.messages)
        if not profile.counts or blind:
            return None
        try:
            target, body = self._target(request), self._body(request)
            counted = await profile.dialect.count(self._client.fetch, target, body)
        except Fault as fault:
            if fault.status in (404, 405, 501):
                profile.counts = False
                self.model = profile.model()
            return None
        except (ProviderError, MalformedError):
            return None
        return counted if counted > 0 else None

    async def stream(self, admitted: Admitted) -> AsyncGenerator[Streamed, None]:
        """Ends with one Reply, or raises ProviderError. It retries only before the first delta."""
        request, attempt, begun = admitted.request, 0, False
        summary = request.purpose == "summary"
        retries = min(self._retries, _SUMMARY_RETRIES) if summary else self._retries
        while True:
            try:
                async with aclosing(self._attempt(request)) as events:
                    async for event in events:
                        begun = begun or not isinstance(event, Working)
                        yield event
                return
            except _AdaptedError:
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
        self.model = self._profile.model()

    async def close(self) -> None:
        try:
            await self._client.close()
            await limits_cache.written()
        finally:
            if self._on_close:
                await in_thread(self._on_close)

    def _target(self, request: Request) -> Target:
        profile = self._profile
        return Target(
            profile.name,
            profile.quirks,
            self.model.limits.window,
            request.effort or self.effort,
            bool(profile.facts.reasons),
            profile.server,
            profile.url,
            root_of(profile.url),
        )

    def _body(self, request: Request) -> dict[str, Any]:
        target = self._target(request)
        cap = min(request.max_output, self.model.limits.max_output or request.max_output)
        request = self._replays.usable(replace(request, max_output=cap), target.quirks.dialect)
        return self._profile.dialect.body(request, target)

    async def _attempt(self, request: Request) -> AsyncGenerator[Streamed, None]:
        profile, endpoint = self._profile, self._client.endpoint
        dialect, body = profile.dialect, self._body(request)
        url, silence = profile.url + dialect.path, _LOCAL_SILENCE if profile.local else _SILENCE
        events = exchange(self._client, url, body, dialect.reader(), request.purpose, silence)
        begun = False
        try:
            async with aclosing(events):
                async for event in events:
                    begun = begun or not isinstance(event, Working)
                    if isinstance(event, Reply) and event.stop_detail:
                        event = replace(event, stop_detail=quote(event.stop_detail, endpoint))
                    yield event
        except Fault as fault:
            if not begun and self._adapt(request, fault) and self._body(request) != body:
                raise _AdaptedError from None
            raise self._explain(request, fault, url) from None
        except MalformedError as error:
            raise explain_malformed(error, endpoint, url) from None
        except CutOffError:
            reason = f"The reply from {url} ended before it was complete."
            raise TransientError(reason, "Try /retry.") from None

    def _adapt(self, request: Request, fault: Fault) -> bool:
        """Whether the refusal changed anything. No change adds to the input, so it still fits."""
        profile = self._profile
        if fault.status == 404 and profile.dialect.fallback:
            elsewhere = profile.endpoint.provider == "openai" and not profile.endpoint.hosted
            if elsewhere and "model" not in fault.message.lower():
                profile.adopt(replace(profile.quirks, dialect=profile.dialect.fallback))
        elif not adapting.is_about_the_request(fault):
            return False
        elif (cap := adapting.largest_cap(fault)) and cap < request.max_output:
            profile.learn_largest_cap(cap)
        elif not (adapting.refuses_signature(fault) and self._replays.refuse(request)):
            effort = request.effort or self.effort
            quirks = adapting.adapted(fault, profile.quirks, profile.name, effort)
            if effort and quirks.reasoning != profile.quirks.reasoning:
                self._report(Noticed(f"{self.model.id} refuses the effort setting.", "warning"))
            profile.adopt(quirks)
        self.model = profile.model()
        return True

    def _explain(self, request: Request, fault: Fault, url: str) -> ProviderError:
        """Also takes note of what the model cannot do, so that the next request is without it."""
        profile, error = self._profile, explain_fault(fault, self._client.endpoint, url)
        if isinstance(error, ToolsUnsupportedError) and not request.tools:
            return ProviderError(str(error), status=error.status)
        shared = profile.server == "llama.cpp" and fault.limit is None and fault.status != 400
        if isinstance(error, ContextOverflowError) and shared:
            return TransientError(str(error), "Another request is sharing its window. Try /retry.")
        profile.tools = profile.tools and not fault.refuses_tools
        profile.sees = profile.sees and not fault.refuses_images
        self.model = profile.model()
        return error


def _backoff(attempt: int) -> float:
    return float(min(FIRST_WAIT * 2 ** (attempt - 1), _LONGEST_BACKOFF) * random.uniform(0.75, 1))
