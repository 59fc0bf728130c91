"""A chat as its front ends see it: text and answers go in, and one stream of events comes out.

This is all that the first frame imports. The machinery behind it is loaded by `start`.
"""

import asyncio
import importlib
from collections.abc import AsyncIterator
from pathlib import Path
from typing import TYPE_CHECKING

from ctxchat.core.config.settings import Settings
from ctxchat.core.errors import CtxchatError
from ctxchat.core.event_queue import EventQueue
from ctxchat.core.events import ApprovalRequested, Decision, Event, TextReturned
from ctxchat.core.store.session import StoredSession
from ctxchat.core.store.store import Store
from ctxchat.core.tasks import Tasks
from ctxchat.core.text import well_formed
from ctxchat.core.threads import in_thread
from ctxchat.core.user_input import UserInput

if TYPE_CHECKING:
    from ctxchat.core.context.inspection import Inspection
    from ctxchat.core.engine.engine import Desk
    from ctxchat.core.providers.setup import Choice
    from ctxchat.core.tools.toolbox import ToolCost


class Chat:
    def __init__(
        self,
        settings: Settings,
        folder: Path,
        store: Store,
        session: StoredSession,
        *,
        interactive: bool,
    ) -> None:
        self._started_in = folder
        self.store = store
        self.interactive = interactive
        self._settings = settings
        self._first_session = session
        self._outlet = EventQueue()
        self._tasks = Tasks(self._outlet.fail)
        self._in_order = asyncio.Lock()
        self._opening: asyncio.Task[Desk] | None = None
        self._desk: Desk | None = None
        self._early_draft = UserInput()
        self._closing: asyncio.Task[None] | None = None

    @property
    def settings(self) -> Settings:
        return self._desk.models.settings if self._desk else self._settings

    @property
    def stored(self) -> StoredSession:
        return self._desk.open.journal.stored if self._desk else self._first_session

    @property
    def folder(self) -> Path:
        """Where the open session works."""
        return self._desk.folder if self._desk else self.stored.working_folder(self._started_in)

    @property
    def unsaved(self) -> list[str]:
        """What the user typed that could not be stored. It is complete once the chat is closed."""
        return (
            self._desk.unsaved if self._desk else [self._early_draft.text] * bool(self._early_draft)
        )

    @property
    def exit_status(self) -> int:
        return self._outlet.exit_status

    def events(self) -> AsyncIterator[Event]:
        return self._outlet.events()

    def start(self) -> None:
        self._opening = self._opening or self._tasks.spawn(self._open())

    def submit(self, given: UserInput | str) -> None:
        """A message, a `/command` or a `!command`. What is refused comes back as an event."""
        if (given := UserInput.of(given)).text.strip():
            self._tasks.spawn(self._submit(given))

    def stop(self) -> None:
        self._tasks.spawn(self._stop())

    def answer(self, request: ApprovalRequested, decision: Decision) -> None:
        if self._desk:
            self._desk.calls.answer(request, decision)

    def set_draft(self, given: UserInput | str) -> None:
        if self._desk:
            self._desk.open.inbox.set_draft(UserInput.of(given))
        else:
            self._early_draft = UserInput.of(given)

    def take_queued(self) -> UserInput | None:
        return self._desk.open.inbox.take_newest() if self._desk else None

    async def tokens(self, given: UserInput | str) -> int:
        text = given if isinstance(given, str) else given.text
        return await (await self._opened()).tokens(well_formed(text))

    async def inspect(self) -> "Inspection":
        return await (await self._opened()).inspect()

    async def tool_costs(self) -> "list[ToolCost]":
        return await (await self._opened()).tool_costs()

    async def set_up(self, choice: "Choice") -> None:
        await (await self._opened()).set_up(choice)

    async def idle(self) -> None:
        """Waits until no turn, command or compression runs."""
        while tasks := self._tasks or (self._desk and self._desk.busy_with()):
            await tasks.wait()

    async def close(self) -> None:
        self._closing = self._closing or asyncio.create_task(self._close())
        await asyncio.shield(self._closing)

    async def _open(self) -> "Desk":
        await in_thread(importlib.import_module, "ctxchat.core.engine.engine")
        from ctxchat.core.engine.engine import Desk

        desk = Desk(self._settings, self._started_in, self.store, self._outlet, self.interactive)
        try:
            await desk.begin(self._first_session)
        except CtxchatError:
            self._opening = None  # whatever is typed next tries again
            raise
        self._desk = desk
        if early := self._early_draft:
            desk.open.inbox.set_draft(UserInput.joined([desk.open.inbox.draft, early]))
        return desk

    async def _opened(self) -> "Desk":
        self.start()
        assert self._opening
        return await asyncio.shield(self._opening)

    async def _submit(self, given: UserInput) -> None:
        async with self._in_order:
            try:
                desk = await self._opened()
            except CtxchatError:
                self._outlet.emit(TextReturned(given.text, given.spans))
                raise
            await desk.submit(given)

    async def _stop(self) -> None:
        async with self._in_order:
            await (await self._opened()).stop()

    async def _close(self) -> None:
        try:
            if self._early_draft:
                self.start()
            await self._tasks.wait()  # so that all that was typed has reached the store
            if self._desk:
                await self._desk.close()
        finally:
            self._outlet.end()
