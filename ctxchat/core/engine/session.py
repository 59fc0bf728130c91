"""One open session: its parts wired together, and the queue that runs one job at a time."""

import asyncio
from collections.abc import Awaitable, Callable
from contextlib import suppress
from pathlib import Path

from ctxchat.core import entries as e
from ctxchat.core.attachments import project_instructions
from ctxchat.core.context.assembler import Instructions
from ctxchat.core.context.compression.compressor import Compressor
from ctxchat.core.context.compression.keeper import RoomKeeper
from ctxchat.core.context.journal import Journal
from ctxchat.core.context.sizers import Sizers
from ctxchat.core.context.view import View, load_view
from ctxchat.core.engine.connections import Models
from ctxchat.core.engine.message_queue import Inbox
from ctxchat.core.engine.meter import Meter
from ctxchat.core.engine.reply import recover_reply
from ctxchat.core.engine.status import Status
from ctxchat.core.engine.tool_runner import Calls, close_open_calls
from ctxchat.core.engine.turn import StepsUsedUpError, Turns
from ctxchat.core.errors import CtxchatError, DoesNotFitError, ProviderError, StorageError
from ctxchat.core.event_queue import EventQueue
from ctxchat.core.events import Noticed, TurnEnded, TurnOutcome, TurnStarted
from ctxchat.core.store.session import StoredSession
from ctxchat.core.tasks import Tasks
from ctxchat.core.threads import in_thread
from ctxchat.core.user_input import UserInput

Job = Callable[["OpenSession", UserInput], Awaitable[None]]


class OpenSession:
    @classmethod
    async def load(
        cls,
        session: StoredSession,
        folder: Path,
        models: Models,
        calls: Calls,
        outlet: EventQueue,
        job: Job,
    ) -> "OpenSession":
        view = await in_thread(load_view, session)
        project = ""
        try:
            project = await in_thread(lambda: project_instructions(folder, calls.toolbox.redactor))
        except CtxchatError as error:
            outlet.emit(Noticed(str(error), "warning"))
        return cls(session, view, project, folder, models, calls, outlet, job)

    def __init__(
        self,
        session: StoredSession,
        view: View,
        project: str,
        folder: Path,
        models: Models,
        calls: Calls,
        outlet: EventQueue,
        job: Job,
    ) -> None:
        self.tasks = Tasks(outlet.fail)
        self.journal = journal = Journal(session, view, outlet.emit, self.touch)
        self.inbox = Inbox(journal)
        self.instructions = Instructions(models.settings.system, project)
        self.sizers = Sizers(journal, models, calls.toolbox, self.instructions)
        self.compressor = Compressor(journal, self.sizers, self.tasks)
        self.keeper = RoomKeeper(journal, self.sizers, self.compressor, self.tasks)
        self.meter = Meter(journal, self.inbox, self.sizers, self.compressor, folder)
        self.turns = Turns(journal, self.inbox, self.sizers, self.keeper, self.meter, calls, folder)
        self._status = Status(journal, models)
        self._displays = Tasks(outlet.fail)
        self._outlet = outlet
        self._job = job
        self._worker: asyncio.Task[None] | None = None

    def recover(self) -> None:
        """Settles whatever a crash left half done."""
        self.inbox.recover()
        recover_reply(self.journal)
        close_open_calls(self.journal)
        self.compressor.recover()

    def keep_displays_current(self) -> None:
        self._displays.spawn(self.meter.run())
        self._displays.spawn(self._status.run())
        self.touch()

    def touch(self) -> None:
        self.meter.touch()
        self._status.touch()

    def enqueue(self, text: UserInput) -> None:
        self.inbox.add(text, waits=self._worker is not None)
        self._worker = self._worker or self.tasks.spawn(self._work())

    async def stop(self) -> None:
        """Ends the turn and hands back the queue. A compression goes on."""
        if worker := self._worker:
            worker.cancel()
            await asyncio.wait([worker])
            self._worker = None
            self.inbox.give_back_all()

    async def close(self, why: str) -> None:
        self.keeper.paused = True
        await self.stop()
        self.compressor.cancel(why)
        await self.tasks.cancel()
        await self._displays.cancel()

    async def as_turn(self, work: Awaitable[None]) -> None:
        """Every turn ends in one event, which comes after any error's message."""
        self.journal.emit(TurnStarted())
        outcome: TurnOutcome = "error"
        try:
            await work
            outcome = "done"
        except asyncio.CancelledError:
            outcome = "cancelled"
            raise
        except CtxchatError as error:
            outcome = _outcome(error)
            self._report(error)
        finally:
            if outcome != "done":
                self.inbox.give_back_all()
            self.journal.emit(TurnEnded(outcome, self.journal.stored.id))

    async def _work(self) -> None:
        try:
            while text := self.inbox.begin_next():
                await self._job(self, text)
                self.inbox.done_with_current()
        except CtxchatError:
            self.inbox.give_back_all()
            raise
        finally:
            self._worker = None

    def _report(self, error: CtxchatError) -> None:
        if isinstance(error, ProviderError) and not self.inbox.has_current:
            # The message is in the log, so the log should say why it has no answer.
            with suppress(StorageError):
                self.journal.append(e.Note(str(error), "error"))
                self._outlet.exit_status = error.exit_status
                return
        self._outlet.fail(error)


def _outcome(error: CtxchatError) -> TurnOutcome:
    if isinstance(error, StepsUsedUpError):
        return "cancelled"
    return "blocked" if isinstance(error, DoesNotFitError) else "error"
