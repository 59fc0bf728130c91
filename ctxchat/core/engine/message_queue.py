"""What the user typed that is not in the log yet: the draft and the queue, both kept on disk."""

import asyncio
from collections.abc import Awaitable, Callable, Mapping

import msgspec

from ctxchat.core.context.journal import Journal
from ctxchat.core.errors import CtxchatError
from ctxchat.core.event_queue import EventQueue
from ctxchat.core.events import QueueChanged, TextReturned
from ctxchat.core.messages import Value
from ctxchat.core.store.session import StoredSession
from ctxchat.core.tasks import Signal, Tasks
from ctxchat.core.user_input import Span, UserInput

Work = Callable[[], Awaitable[None]]

_DRAFT_SAVED_AFTER = 0.3  # seconds
_SHOWN_AFTER = 0.15  # A message that is sent sooner never flickers through the queue.


class _Job(Value, frozen=True):
    given: UserInput
    work: Work
    steer: Work | None  # what a running turn does with it instead, if it may be taken early
    rewinds: bool  # it takes the newest turn back


class MessageQueue:
    """Runs what the user submitted, one job at a time.

    A job's text stays here until it is logged. If the job ends before that, the text goes back to
    the composer, and so does everything that was queued behind it.
    """

    def __init__(self, journal: Journal, events: EventQueue, changes: Signal, tasks: Tasks) -> None:
        self._journal, self._events, self._changes, self._tasks = journal, events, changes, tasks
        self._draft = _draft_in(journal.state)
        self._draft_is_message = True
        self._unlogged = UserInput()  # the running job's text
        self._unlogged_is_shown = False
        self._waiting: list[_Job] = []
        self._shown = QueueChanged(())
        self._worker: asyncio.Task[None] | None = None
        self._saving: asyncio.TimerHandle | None = None

    @property
    def draft(self) -> UserInput:
        return self._draft

    @property
    def drafted_message(self) -> UserInput:
        """The draft, unless it is a command or blank, and so would send nothing."""
        return self._draft if self._draft_is_message and self._draft.text.strip() else UserInput()

    @property
    def holds_unlogged(self) -> bool:
        return bool(self._unlogged)

    @property
    def has_steering(self) -> bool:
        return any(job.steer for job in self._waiting)

    def add(
        self, given: UserInput, work: Work, steer: Work | None = None, *, rewinds: bool = False
    ) -> None:
        """A message never steers past a job that `rewinds`, which would take it back too."""
        if any(job.rewinds for job in self._waiting):
            steer = None
        self._waiting.append(_Job(given, work, steer, rewinds))
        self._save_queue()
        if self._worker:
            self._show()
        else:
            self._worker = self._tasks.spawn(self._run())

    async def run_steering(self) -> None:
        """Lets the running turn take in the messages that steer it, ahead of all other jobs."""
        while found := [(n, job.steer) for n, job in enumerate(self._waiting) if job.steer]:
            place, steer = found[0]
            await self._run_job(self._waiting.pop(place).given, steer)

    async def stop(self) -> None:
        if worker := self._worker:
            worker.cancel()
            await asyncio.wait([worker])
            self._worker = None
            self.give_back_all()

    def recover(self) -> None:
        """Messages that a crash left queued join the draft; sending them unasked could surprise."""
        if saved := self._journal.state("queue"):
            # Format 1 stored the texts without their origins.
            queued = self._journal.decoded_state("queue", list[UserInput | str]) or [saved]
            texts = [UserInput.of(text, "quoted") for text in queued]
            self._draft = UserInput.joined([*texts, self._draft])
            self.save_draft()
            self._save_queue()

    def set_draft(self, draft: UserInput, *, is_message: bool = True) -> None:
        if (draft, is_message) != (self._draft, self._draft_is_message):
            self._draft, self._draft_is_message = draft, is_message
            loop = asyncio.get_running_loop()
            self._saving = self._saving or loop.call_later(_DRAFT_SAVED_AFTER, self.save_draft)
            self._changes.notify()

    def save_draft(self) -> None:
        if self._saving:
            self._saving.cancel()
            self._saving = None
        for key, value in _draft_state(self._draft).items():
            self._journal.set_state(key, value)

    def hold(self, given: UserInput) -> None:
        """From now on, this is the text that goes back to the composer if the job ends."""
        self._unlogged = given
        self._changed()

    def forget_piped(self) -> None:
        """Piped text that was refused does not become a draft, since its source still has it."""
        self.hold(self._unlogged.without_pipes())

    def release(self) -> None:
        """The running job's text has been logged or used, and is not to come back."""
        self.hold(UserInput())

    def state_once_logged(self) -> dict[str, str]:
        """Committed with the running job's message, so a crash neither loses nor repeats it."""
        return {"queue": _encoded([job.given for job in self._waiting])}

    def take_newest(self) -> UserInput | None:
        """Moves the newest queued text to the draft."""
        if not self._waiting:
            return None
        given = self._waiting.pop().given
        self._draft = UserInput.joined([given, self._draft])
        self.save_draft()
        self._changed()
        return given

    def give_back_all(self) -> None:
        texts = [self._unlogged, *(job.given for job in self._waiting)]
        self._unlogged, self._waiting = UserInput(), []
        self.give_back(UserInput.joined(texts))
        self._changed()

    def give_back(self, given: UserInput) -> None:
        if given:
            same = given.text == self._draft.text
            self._draft = given if same else UserInput.joined([given, self._draft])
            self.save_draft()
            self._events.emit(TextReturned(given.text, given.spans))
            self._changes.notify()

    async def _run(self) -> None:
        worker = asyncio.current_task()
        assert worker
        try:
            while self._waiting and not worker.cancelling():
                job = self._waiting.pop(0)
                await self._run_job(job.given, job.work)
        except CtxchatError:
            self.give_back_all()
            raise
        finally:
            if not worker.cancelling():  # Otherwise `stop` is waiting, and clears it.
                self._worker = None

    async def _run_job(self, given: UserInput, work: Work) -> None:
        self._unlogged, self._unlogged_is_shown = given, False
        asyncio.get_running_loop().call_later(_SHOWN_AFTER, self._show_if_held, given)
        self._show()
        await work()
        self.release()

    def _show_if_held(self, given: UserInput) -> None:
        if given is self._unlogged:
            self._unlogged_is_shown = True
            self._show()

    def _changed(self) -> None:
        self._save_queue()
        self._show()

    def _save_queue(self) -> None:
        texts = [self._unlogged, *(job.given for job in self._waiting)]
        self._journal.set_state("queue", _encoded(texts))

    def _show(self) -> None:
        held = [self._unlogged] if self._unlogged and self._unlogged_is_shown else []
        texts = tuple(given.text for given in (*held, *(job.given for job in self._waiting)))
        steering = tuple(n for n, job in enumerate(self._waiting, len(held)) if job.steer)
        if (shown := QueueChanged(texts, steering)) != self._shown:
            self._shown = shown
            self._events.emit(shown)


def move_draft(source: StoredSession, target: StoredSession) -> None:
    """It is written to the target before it is erased from the source. Blocking."""
    if draft := _draft_in(source.state):
        target.set_states(_draft_state(UserInput.joined([draft, _draft_in(target.state)])))
        source.set_states(_draft_state(UserInput()))


def _draft_in(state: Callable[[str], str]) -> UserInput:
    try:
        spans = msgspec.json.decode(state("draft spans"), type=tuple[Span, ...])
    except (msgspec.DecodeError, RecursionError):
        spans = ()
    return UserInput.restored(state("draft"), spans)


def _draft_state(draft: UserInput) -> Mapping[str, str]:
    spans = msgspec.json.encode(draft.spans).decode() if draft else ""
    return {"draft": draft.text, "draft spans": spans}


def _encoded(texts: list[UserInput]) -> str:
    """Piped text may be vast, so it is not stored before it is known to fit."""
    kept = [text for text in map(UserInput.without_pipes, texts) if text]
    return msgspec.json.encode(kept).decode() if kept else ""
