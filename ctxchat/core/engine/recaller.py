"""When recall runs in a session: before each message, for the tool, and in the background."""

import asyncio
from contextlib import suppress
from functools import partial

from ctxchat.core import entries as e
from ctxchat.core import paths
from ctxchat.core.budget.model import image_tokens
from ctxchat.core.config.settings import Settings
from ctxchat.core.context.journal import Journal
from ctxchat.core.context.model_client import ModelClient, SizedPrompt
from ctxchat.core.context.recall.automatic import recall, scope_of
from ctxchat.core.context.recall.query import has_meaning
from ctxchat.core.context.recall.searcher import MOMENT, SECONDS_TO_GET_READY, Searcher
from ctxchat.core.context.recall.text import Scope
from ctxchat.core.context.recall.tool import Found, Lookup, Source
from ctxchat.core.context.segments import UNSENT
from ctxchat.core.context.view import View
from ctxchat.core.event_queue import EventQueue
from ctxchat.core.events import Working
from ctxchat.core.providers.embedded import embedder
from ctxchat.core.store.store import Store
from ctxchat.core.tasks import Signal
from ctxchat.core.threads import in_thread

MOST_RECALLED = 3600  # tokens for one message
EARLIER = "handed off from"  # a key of the side state, which holds ids, the nearest first

_SCRIPT_PATIENCE = 5.0  # seconds that its message waits for the vectors of what has left the view
_PAUSE = 0.5  # seconds; the background work keeps clear of start-up and of a turn's first moments
_LOOKED_AT = 20  # messages
_OFFER = (
    "Older turns are now found by their words alone. /download fetches a small model that also "
    "finds them by meaning, and runs on this computer."
)


class Recaller:
    """One session's recall. It loads nothing until something has left the view."""

    def __init__(
        self,
        journal: Journal,
        store: Store,
        events: EventQueue,
        settings: Settings,
        *,
        interactive: bool,
    ) -> None:
        self._journal, self._events, self._settings = journal, events, settings
        self._searcher = Searcher(store, journal.stored, settings.recall.model)
        self._patience = MOMENT if interactive else _SCRIPT_PATIENCE
        self._waited_for = 0

    async def for_message(
        self, view: View, client: ModelClient, sized: SizedPrompt
    ) -> tuple[e.Recalled, ...]:
        """The passages to add for the message that ends `view`. `sized` is that view, counted."""
        if not (self._settings.recall.auto and view.latest and self._is_needed(view)):
            return ()
        if has_meaning(view.latest.text):
            await self._wait_for_vectors(scope_of(view))
        formula = client.model.images
        image_cost = (lambda image: image_tokens(image, formula)) if formula else None
        find = partial(recall, self._searcher, view.latest.text, view, image_cost=image_cost)
        budget = self._budget(client, sized)
        try:
            # The budget is in estimated tokens, and the gate adds a margin to those.
            while passages := await in_thread(find, budget, client.cost):
                found = (e.Recalled(passages, seq=UNSENT + 1),)
                if (await client.size(view.with_messages(found), for_the_gate=False)).fits:
                    return found
                budget //= 2
            return ()
        finally:
            if self._searcher.problem:
                self._events.notice_once(self._searcher.problem, "warning")

    def look_up(self, query: str, ref: str, offset: int, *, everywhere: bool) -> Found:
        """Answers a call of the tool. Blocking."""
        view = self._journal.view
        if query and self._is_needed(view):
            self._searcher.catch_up(self._patience, view.cut)
        lookup = Lookup(Source(self._searcher, view.hidden), self._earlier)
        return lookup.answer(query, ref, offset, everywhere=everywhere)

    def reach(self, old: "Recaller") -> None:
        """Lets the tool read the session that this one was handed off from, without asking."""
        self._journal.set_state(EARLIER, " ".join([old._journal.stored.id, *old._earlier]))

    async def keep_current(self, changes: Signal) -> None:
        """For the app: makes vectors as the log grows, or offers the model that they need."""
        changed, seen = changes.listen(), 0
        while self._settings.recall.auto and self._searcher.model:
            changed.clear()
            if seen != (seen := self._journal.last_seq) and self._is_needed(self._journal.view):
                await asyncio.sleep(_PAUSE)
                if self._waited_for or _has_a_subject(self._journal.view):
                    self._searcher.wake()
                if await in_thread(self._is_time_to_offer):
                    self._events.notice(_OFFER)
            await changed.wait()

    async def get_ready(self) -> None:
        """For a script, which has no later moment in which to make the vectors."""
        if self._settings.recall.auto and self._is_needed(self._journal.view):
            await in_thread(self._searcher.catch_up, SECONDS_TO_GET_READY)

    async def download(self) -> None:
        loop, stopping = asyncio.get_running_loop(), False

        def progress(label: str, fraction: float | None) -> None:
            if stopping:
                raise asyncio.CancelledError  # It ends the thread, which nothing else can.
            loop.call_soon_threadsafe(self._events.emit, Working(label, fraction))

        try:
            await in_thread(embedder.download, self._searcher.model, progress)
        finally:
            stopping = True
            self._events.emit(Working("", None))
        self._events.notice("Recall goes by meaning as well as by words.")
        if self._is_needed(self._journal.view):
            self._searcher.wake()

    async def close(self) -> None:
        await in_thread(self._searcher.close)

    @property
    def _earlier(self) -> list[str]:
        return self._journal.state(EARLIER).split()

    def _is_needed(self, view: View) -> bool:
        return scope_of(view) != Scope()

    async def _wait_for_vectors(self, scope: Scope) -> None:
        """It waits once for what has left the view. A long backlog then holds up no more turns."""
        newest = max(
            [scope.cut - 1, *scope.cleared, *(seq for seq in scope.partial if seq < UNSENT)]
        )
        if newest > max(self._searcher.ready_up_to, self._waited_for):
            await in_thread(self._searcher.catch_up, self._patience, newest)
            self._waited_for = newest

    def _budget(self, client: ModelClient, sized: SizedPrompt) -> int:
        """Recall stays under the trigger if it can, and otherwise leaves half of what is free."""
        trigger = self._settings.compress_for(client.model.id).trigger
        working, free = sized.working.tokens, sized.limits.room - sized.count.at_most
        wanted = max(0.97 * trigger * working - sized.count.tokens, free / 2)
        return int(min(self._settings.recall.share * working, MOST_RECALLED, wanted, 0.8 * free))

    def _is_time_to_offer(self) -> bool:
        """It is true once for each user, since a file records the offer."""
        if embedder.installed() and not embedder.is_ready(self._searcher.model):
            with suppress(OSError):
                (paths.make_private(paths.cache_folder()) / "recall-offered").touch(exist_ok=False)
                return True
        return False


def _has_a_subject(view: View) -> bool:
    """Until the user writes something that the model could search for, it stays unloaded."""
    asked = [message.text for message in view.messages if isinstance(message, e.UserMessage)]
    said = [quote.text for quote in view.digest.said] if view.digest else []
    return any(map(has_meaning, asked[-_LOOKED_AT:] + said[:_LOOKED_AT]))
