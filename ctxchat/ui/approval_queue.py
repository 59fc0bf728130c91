"""Shows approval prompts one at a time, and keeps typing from answering them by accident.

A prompt gets the keyboard only after a pause in typing. Until then, and again from any paste or
letter that is no answer, input goes on into the composer, so none of it is lost either. A
message may begin with an answer's letter, as "also" does, so such a letter counts only alone.
"""

import asyncio
from typing import TYPE_CHECKING, NamedTuple

from textual import events
from textual.timer import Timer
from textual.widget import Widget

from ctxchat.core.events import ApprovalRequested
from ctxchat.ui.composer.widget import Composer

if TYPE_CHECKING:
    from ctxchat.ui.widgets.approval import Approval

PAUSE = 0.4  # seconds without input
PAUSE_WHILE_WRITING = 1.5  # people stop to think in mid-sentence
CHOOSING_KEYS = ("left", "right", "tab", "shift+tab")
FINAL_LETTERS = ("y", "a", "n")
NEXT_LETTER = 0.3  # seconds in which more typing makes such a letter the start of a word


class _Letter(NamedTuple):
    key: str
    prompt: "Approval"
    timer: asyncio.TimerHandle


class ApprovalQueue:
    """The requests that wait for an answer, and the prompt for the first of them."""

    def __init__(self, composer: Composer, above: Widget) -> None:
        self.prompt: Approval | None = None
        self._composer, self._above = composer, above
        self._waiting: list[ApprovalRequested] = []
        self._pause: Timer | None = None
        self._letter: _Letter | None = None  # an answer, unless more is typed at once
        self.choosing = False  # The user has moved between the prompt's answers.

    def ask(self, request: ApprovalRequested) -> None:
        self._waiting.append(request)
        self._show_next()

    def withdraw(self, call_id: str | None = None) -> None:
        """Closes that call's prompt, or every one."""
        self._waiting = [r for r in self._waiting if call_id not in (None, r.call.id)]
        if self.prompt and self.prompt.request not in self._waiting:
            self._composer.screen.set_focus(self._composer)
            self.prompt.remove()
            self.prompt = None
            self._show_next()

    def _show_next(self) -> None:
        from ctxchat.ui.widgets.approval import Approval

        if self._waiting and not self.prompt:
            self.prompt = Approval(self._waiting[0])
            self._composer.screen.mount(self.prompt, before=self._above)
            self.hold()

    def intercept(self, event: events.Key | events.Paste) -> bool:
        """Sees all input first, and returns whether it is kept from the widget in focus."""
        if self._letter:
            return self._follow_letter(self._letter.key, event)
        if not self.prompt or self.prompt.asking_why:
            return False
        writing = isinstance(event, events.Paste) or self._is_for_the_draft(event, self.prompt)
        if writing or self._composer.screen.focused is not self.prompt:
            self.hold(writing=writing)
        elif isinstance(event, events.Key) and event.key in CHOOSING_KEYS:
            self.choosing = True
        elif isinstance(event, events.Key) and event.key in FINAL_LETTERS:
            timer = asyncio.get_running_loop().call_later(NEXT_LETTER, self._answer_with_letter)
            self._letter = _Letter(event.key, self.prompt, timer)
            return True
        return False

    def _follow_letter(self, letter: str, event: events.Key | events.Paste) -> bool:
        """Enter or the same letter confirms it. Anything else shows that it began a message."""
        if isinstance(event, events.Key) and event.key in ("enter", letter):
            self._answer_with_letter()
            return True
        self._composer.write(self._release_letter().key)
        self.hold(writing=True)
        return False

    def _answer_with_letter(self) -> None:
        key, prompt, _ = self._release_letter()
        if prompt is self.prompt:
            prompt.post_message(events.Key(key, key))

    def _release_letter(self) -> _Letter:
        letter, self._letter = self._letter, None
        assert letter
        letter.timer.cancel()
        return letter

    def _is_for_the_draft(self, event: events.Key, prompt: "Approval") -> bool:
        """Enter sends a draft in place of an answer, unless the user has begun to choose one."""
        if event.key in ("enter", "backspace"):
            return bool(self._composer.text) and not self.choosing
        return event.is_printable and not prompt.takes(event.key)

    def hold(self, *, writing: bool = False) -> None:
        """Starts the pause afresh."""
        if not self.prompt:
            return
        screen, self.choosing = self._composer.screen, False
        if screen.focused is self.prompt:
            screen.set_focus(self._composer)
        if self._pause:
            self._pause.stop()
        seconds = PAUSE_WHILE_WRITING if writing or self._composer.text else PAUSE
        self._pause = screen.set_timer(seconds, self._admit)

    def _admit(self) -> None:
        screen = self._composer.screen
        if self.prompt and screen.is_active and screen.focused is self._composer:
            screen.set_focus(self.prompt)
