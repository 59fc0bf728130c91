"""What a front end holds: input goes in, and one stream of events comes out.

The first frame imports only this. The engine behind it is loaded afterwards, by `start`.
"""

import asyncio
import importlib
from collections.abc import AsyncIterator
from pathlib import Path
from typing import TYPE_CHECKING

from ctxchat.core.commands import parse
from ctxchat.core.commands.table import Command, skill_commands
from ctxchat.core.config.settings import RunOptions, Settings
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
    from ctxchat.core.engine.engine import Engine
    from ctxchat.core.providers.setup import Choice
    from ctxchat.core.tools.contract import ToolCost


class Chat:
    """Accepts input from the first frame on, and passes it to the engine in the order it came."""

    def __init__(
        self,
        settings: Settings,
        folder: Path,
        store: Store,
        stored: StoredSession,
        *,
        interactive: bool,
        options: RunOptions | None = None,
    ) -> None:
        self.store = store
        self.interactive = interactive
        self._settings = settings
        self._options = options or RunOptions()
        self._started_in = folder
        self._first_session = stored
        self._first_folder = stored.working_folder(folder)
        self._events = EventQueue(interactive=interactive)
        self._tasks = Tasks(self._events.fail)
        self._in_order = asyncio.Lock()
        self._starting: asyncio.Task[Engine] | None = None
        self._engine: Engine | None = None
        self._early_draft = UserInput()
        self._closing: asyncio.Task[None] | None = None

    @property
    def settings(self) -> Settings:
        return self._engine.settings if self._engine else self._settings

    @property
    def stored(self) -> StoredSession:
        """The open session's log, from which a front end reads history in a thread."""
        return self._engine.session.stored if self._engine else self._first_session

    @property
    def folder(self) -> Path:
        """Where the open session works."""
        return self._engine.session.folder if self._engine else self._first_folder

    @property
    def skills(self) -> list[Command]:
        """The skills that /NAME starts. There are none until the engine has started."""
        return skill_commands(self._engine.session.skills if self._engine else ())

    @property
    def unsaved(self) -> list[str]:
        """What the user typed that could not be stored. It is complete once the chat is closed."""
        if self._engine:
            return self._engine.unsaved
        return [self._early_draft.text] if self._early_draft else []

    @property
    def exit_status(self) -> int:
        return self._events.exit_status

    def events(self) -> AsyncIterator[Event]:
        return self._events.read()

    def start(self) -> None:
        self._starting = self._starting or self._tasks.spawn(self._start())

    async def engine(self) -> "Engine":
        """Waits until the engine has started."""
        self.start()
        assert self._starting
        return await asyncio.shield(self._starting)

    def submit(self, given: UserInput | str, *, after_turn: bool = False) -> None:
        """A message, a `/command` or a `!command`. What is refused comes back as an event.

        A message steers the running turn, unless `after_turn` has it wait for that to end.
        """
        if (given := UserInput.of(given)).text.strip():
            self._tasks.spawn(self._submit(given, after_turn))

    def stop(self) -> None:
        self._tasks.spawn(self._stop())

    def answer(self, request: ApprovalRequested, decision: Decision) -> None:
        if self._engine:
            self._engine.session.answer(request, decision)

    def set_draft(self, given: UserInput | str) -> None:
        draft = UserInput.of(given)
        if self._engine:
            self._engine.session.set_draft(draft, is_message=parse.kind_of(draft) == "message")
        else:
            self._early_draft = draft

    def take_queued(self) -> UserInput | None:
        return self._engine.session.take_queued() if self._engine else None

    async def tokens(self, given: UserInput | str) -> int:
        text = given if isinstance(given, str) else given.text
        return await (await self.engine()).session.tokens(well_formed(text))

    async def inspect(self) -> "Inspection":
        return await (await self.engine()).session.inspect()

    async def tool_costs(self) -> "list[ToolCost]":
        return await (await self.engine()).session.tool_costs()

    async def set_up(self, choice: "Choice") -> None:
        await (await self.engine()).set_up(choice)

    async def idle(self) -> None:
        """Waits until no turn, command or compression runs."""
        while tasks := self._tasks or (self._engine and self._engine.busy_with()):
            await tasks.wait()

    async def close(self) -> None:
        self._closing = self._closing or asyncio.create_task(self._close())
        await asyncio.shield(self._closing)

    async def _start(self) -> "Engine":
        await in_thread(importlib.import_module, "ctxchat.core.engine.engine")
        from ctxchat.core.engine.engine import Engine

        engine = Engine(
            self._settings,
            self._options,
            self._started_in,
            self.store,
            self._events,
            interactive=self.interactive,
        )
        try:
            await engine.start(self._first_session)
        except CtxchatError:
            self._starting = None  # Whatever is typed next tries again.
            raise
        self._engine = engine
        if self._early_draft:
            self.set_draft(UserInput.joined([engine.session.draft, self._early_draft]))
        return engine

    async def _submit(self, given: UserInput, after_turn: bool) -> None:
        async with self._in_order:
            try:
                engine = await self.engine()
            except CtxchatError:
                self._events.emit(TextReturned(given.text, given.spans))
                raise
            await parse.dispatch(engine, given, after_turn=after_turn)

    async def _stop(self) -> None:
        async with self._in_order:
            await (await self.engine()).session.stop()

    async def _close(self) -> None:
        try:
            if self._early_draft:
                self.start()
            await self._tasks.wait()  # All that was typed must reach the engine first.
            if self._engine:
                await self._engine.close()
        finally:
            self._events.end()
