"""What the user typed that is not in the log yet: the draft and the queue, both kept on disk."""

import asyncio

import msgspec

from ctxchat.core.context.journal import Journal
from ctxchat.core.events import QueueChanged, TextReturned
from ctxchat.core.store.session import StoredSession
from ctxchat.core.user_input import Span, UserInput

_DRAFT_SAVED_AFTER = 0.3  # seconds
_SHOWN_AFTER = 0.15  # a message that is sent sooner never flickers through the queue


class Inbox:
    def __init__(self, journal: Journal) -> None:
        self.draft = stored_draft(journal.stored)
        self._journal = journal
        self._current = UserInput()  # taken by a turn, but not logged yet
        self._current_waits = False
        self._waiting: list[UserInput] = []
        self._shown: tuple[str, ...] = ()
        self._saving: asyncio.TimerHandle | None = None

    @property
    def has_current(self) -> bool:
        return bool(self._current)

    def recover(self) -> None:
        """Messages that a crash left queued join the draft; sending them unasked could surprise."""
        if saved := self._journal.stored.state("queue"):
            # Format 1 stored the texts without their origins.
            queued = self._journal.remembered("queue", list[UserInput | str]) or [saved]
            texts = [UserInput.of(text, "quoted") for text in queued]
            self.draft = UserInput.joined([*texts, self.draft])
            self.save_draft()
            self._journal.remember("queue", "")

    def set_draft(self, text: UserInput) -> None:
        if text != self.draft:
            self.draft = text
            loop = asyncio.get_running_loop()
            self._saving = self._saving or loop.call_later(_DRAFT_SAVED_AFTER, self.save_draft)
            self._journal.changed()

    def save_draft(self) -> bool:
        if self._saving:
            self._saving.cancel()
            self._saving = None
        spans = msgspec.json.encode(self.draft.spans).decode() if self.draft else ""
        remember = self._journal.remember
        return remember("draft", self.draft.text) and remember("draft spans", spans)

    def add(self, text: UserInput, *, waits: bool) -> None:
        self._waiting.append(text)
        self._save_queue()
        if waits:
            self._show()

    def begin_next(self) -> UserInput:
        self._current = self._waiting.pop(0) if self._waiting else UserInput()
        self._current_waits = False
        asyncio.get_running_loop().call_later(_SHOWN_AFTER, self._still_waiting, self._current)
        self._show()
        return self._current

    def now_stands_for(self, text: UserInput) -> None:
        """What is left of the current job, and comes back if that ends here, is this message."""
        self._current = text
        self._changed()

    def state_once_logged(self) -> dict[str, str]:
        """To commit with the message, so that a crash neither loses nor repeats it."""
        return {"queue": _saved(self._waiting)}

    def done_with_current(self) -> None:
        self._current = UserInput()
        self._changed()

    def take_newest(self) -> UserInput | None:
        if not self._waiting:
            return None
        text = self._waiting.pop()
        self.draft = UserInput.joined([text, self.draft])
        self.save_draft()
        self._changed()
        return text

    def give_back_all(self) -> None:
        texts, self._current, self._waiting = [self._current, *self._waiting], UserInput(), []
        self.give_back(UserInput.joined(texts))
        self._changed()

    def give_back(self, text: UserInput) -> None:
        if text:
            self.draft = (
                UserInput.joined([text, self.draft]) if text.text != self.draft.text else text
            )
            self.save_draft()
            self._journal.emit(TextReturned(text.text, text.spans))
            self._journal.changed()

    def _still_waiting(self, text: UserInput) -> None:
        if text and text is self._current:
            self._current_waits = True
            self._show()

    def _changed(self) -> None:
        self._save_queue()
        self._show()

    def _save_queue(self) -> None:
        self._journal.remember("queue", _saved([self._current, *self._waiting]))

    def _show(self) -> None:
        texts = tuple(
            text.text for text in [self._current] * self._current_waits + self._waiting if text
        )
        if texts != self._shown:
            self._shown = texts
            self._journal.emit(QueueChanged(texts))


def stored_draft(session: StoredSession) -> UserInput:
    try:
        spans = msgspec.json.decode(session.state("draft spans"), type=tuple[Span, ...])
    except (msgspec.DecodeError, RecursionError):
        spans = ()
    return UserInput.restored(session.state("draft"), spans)


def _saved(texts: list[UserInput]) -> str:
    return msgspec.json.encode(kept).decode() if (kept := list(filter(None, texts))) else ""
