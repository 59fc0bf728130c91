"""What outlives a session (the models and the tools), and the routing of what the user submits."""

import asyncio
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING

from ctxchat.core.budget import encodings
from ctxchat.core.budget.model import DEFAULT_ENCODING
from ctxchat.core.budget.weights import weigh
from ctxchat.core.commands import parse
from ctxchat.core.commands.handlers import carry_out
from ctxchat.core.commands.table import Command
from ctxchat.core.config import load
from ctxchat.core.config.settings import Settings
from ctxchat.core.context.inspection import Inspection, inspect
from ctxchat.core.context.prompt import schema_text
from ctxchat.core.engine.connections import Models
from ctxchat.core.engine.message_queue import stored_draft
from ctxchat.core.engine.session import OpenSession
from ctxchat.core.engine.tool_runner import Calls
from ctxchat.core.entries import Note
from ctxchat.core.errors import CtxchatError, NoModelError, SessionBusyError
from ctxchat.core.event_queue import EventQueue
from ctxchat.core.events import Noticed, Reported, ScreenRequested, SessionOpened, TextReturned
from ctxchat.core.store.session import StoredSession
from ctxchat.core.store.store import Store, folder_name
from ctxchat.core.tasks import Tasks
from ctxchat.core.threads import in_thread
from ctxchat.core.tools.toolbox import ToolCost
from ctxchat.core.user_input import UserInput

if TYPE_CHECKING:
    from ctxchat.core.providers.setup import Choice


class Desk:
    open: OpenSession
    calls: Calls

    def __init__(
        self, settings: Settings, folder: Path, store: Store, outlet: EventQueue, interactive: bool
    ) -> None:
        self.folder = self._started_in = folder
        self.unsaved: list[str] = []
        self.store = store
        self.outlet = outlet
        self.interactive = interactive
        self.models = Models(settings, outlet)
        self.tasks = Tasks(outlet.fail)

    async def begin(self, session: StoredSession) -> None:
        folder = session.working_folder(self._started_in)
        self.calls = self._calls_in(folder)
        self.open, self.folder = await self._load(session, folder, self.calls), folder
        self._say_where(self._started_in)
        self._settle_in()
        self.calls.toolbox.start()
        if self.interactive:
            self._adopt_unsent_draft()
            self.tasks.spawn(self._warm_up())

    async def submit(self, text: UserInput) -> None:
        try:
            command, argument = (
                parse.parse(text) if parse.kind_of(text) == "command" else (None, text)
            )
        except CtxchatError as error:
            self._refuse(text, error)
            return
        if not self.interactive and text.text == self.open.inbox.draft.text:
            self.open.inbox.set_draft(UserInput())  # as a composer would
        if command is None or command.waits:
            self.open.enqueue(text)
        elif command.name.startswith("session "):
            await self._obey(command, argument, text)  # what is typed next is for the next session
        else:
            self.tasks.spawn(self._obey(command, argument, text))

    async def stop(self) -> None:
        await self.open.stop()
        if self.open.compressor.announced:
            self.outlet.emit(Noticed("Compression goes on. /compress cancel stops it."))

    async def switch_to(self, session: StoredSession) -> None:
        before, folder = self.folder, session.working_folder(self._started_in)
        calls = self.calls if folder == before else self._calls_in(folder)
        opened = await self._load(session, folder, calls)
        await self._leave("The session was left before it finished.")
        if calls is not self.calls:
            await self.calls.toolbox.close()
            calls.toolbox.start()
        self.open, self.calls, self.folder = opened, calls, folder
        self.calls.toolbox.forget()
        self.outlet.emit(SessionOpened(session.id))
        self._say_where(before)
        self._settle_in()
        if not (self.interactive or session.last_seq):
            # --continue passes over an empty session.
            opened.journal.append(Note("This session is new."))

    def hand_over(self, text: UserInput) -> None:
        """Text for the user to review and send."""
        if self.interactive:
            self.open.inbox.give_back(text)
        else:
            self.outlet.emit(Reported(text.text, text.text))

    def remember_model(self, model_id: str) -> None:
        """Not one at an address that only this run's flags gave, which the next would not know."""
        if self.models.settings.base_url in ("", load.load_settings().base_url):
            load.remember_model(model_id)

    def busy_with(self) -> Tasks:
        return self.tasks or self.open.tasks

    async def tokens(self, text: str) -> int:
        if client := self.open.sizers.connected():
            return await in_thread(client.cost, text)
        return (await in_thread(weigh, text, DEFAULT_ENCODING)).tokens

    async def inspect(self) -> Inspection:
        opened = self.open
        client = await opened.sizers.chat()
        sized = await opened.meter.read(
            client, opened.inbox.draft if self.interactive else UserInput()
        )
        return await in_thread(inspect, sized, client.weight_cache, opened.journal.stored)

    async def tool_costs(self) -> list[ToolCost]:
        client = await self.open.sizers.chat()
        terms = await in_thread(client.assembler.tool_terms, self.open.journal.view, client.model)
        costs = self.calls.toolbox.costs
        return await in_thread(costs, terms, lambda spec: client.cost(schema_text(spec)))

    async def set_up(self, choice: "Choice") -> None:
        from ctxchat.core.providers import setup

        self.models.settings = await setup.apply(self.models.settings, choice)
        await self.models.switch(self.models.settings.model)
        self.open.touch()

    async def close(self) -> None:
        await self.tasks.cancel()
        await self._leave("ctxchat was closed before it finished.")
        await asyncio.gather(self.calls.toolbox.close(), self.models.close())

    async def _leave(self, why: str) -> None:
        await self.open.close(why)
        if not self.open.inbox.save_draft() and self.open.inbox.draft:
            self.unsaved.append(self.open.inbox.draft.text)
        self.open.journal.stored.close()

    def _calls_in(self, folder: Path) -> Calls:
        return Calls(
            self.models.settings,
            folder,
            self.outlet,
            can_ask=self.interactive,
            tools_changed=lambda: self.open.touch(),
        )

    async def _load(self, session: StoredSession, folder: Path, calls: Calls) -> OpenSession:
        return await OpenSession.load(
            session, folder, self.models, calls, self.outlet, self._run_queued
        )

    def _say_where(self, before: Path) -> None:
        own = self.open.journal.stored.folder
        if own not in (str(self.folder), folder_name(self.folder)):
            text = f"This session's folder, {own}, is gone. It now works in {self.folder}."
            self.outlet.emit(Noticed(text, "warning"))
        elif self.folder.resolve() != before.resolve():
            self.outlet.emit(Noticed(f"This session works in its own folder, {self.folder}."))

    def _settle_in(self) -> None:
        try:
            self.open.recover()
        except CtxchatError as error:
            self.outlet.fail(error)
        if self.interactive:
            if draft := self.open.inbox.draft:
                self.outlet.emit(TextReturned(draft.text, draft.spans))
            self.open.keep_displays_current()
        elif not self.open.journal.stored.last_seq:
            # A script is told the session's id, so the session must exist to be resumed.
            self.open.journal.remember("named", "yes")

    def _adopt_unsent_draft(self) -> None:
        """A session that never got past its draft goes on in the next new one."""
        session = self.open.journal.stored
        latest = None if session.last_seq else self.store.latest(self.folder)
        if latest and latest != session.id and not self.store.read(latest).last_seq:
            with suppress(SessionBusyError):
                unsent = self.store.open(latest)
                self.open.inbox.give_back(stored_draft(unsent))
                unsent.set_state("draft", "")
                unsent.close()

    async def _warm_up(self) -> None:
        try:
            provider = await self.models.chat()
        except NoModelError:
            self.outlet.emit(ScreenRequested("setup"))
            return
        self.open.touch()
        await in_thread(encodings.encoder, provider.model.vocabulary)

    async def _run_queued(self, opened: OpenSession, text: UserInput) -> None:
        if self.models.current:
            await self.models.chosen()  # what is typed after /model is not for the old model
        if not self.interactive:
            await self.calls.toolbox.ready()
        if (kind := parse.kind_of(text)) == "command":
            command, argument = parse.parse(text)
            await carry_out(self, command.name, argument)
        elif kind == "shell":
            await opened.as_turn(opened.turns.run_command(text.text[1:].strip()))
        else:
            await opened.as_turn(opened.turns.send(text))

    async def _obey(self, command: Command, argument: UserInput, text: UserInput) -> None:
        try:
            await carry_out(self, command.name, argument)
        except CtxchatError as error:
            self._refuse(text, error)

    def _refuse(self, text: UserInput, error: CtxchatError) -> None:
        self.outlet.fail(error)
        if self.interactive:
            self.open.inbox.give_back(text)
