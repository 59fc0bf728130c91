"""Calls the user back: the window's title says what is going on, and a notification says when."""

import asyncio
import os
import time
from collections.abc import Callable

from ctxchat.core import events as e
from ctxchat.core.text import one_line, visible

LONG_TURN = 5.0  # seconds
AWAY_AFTER = 10.0  # seconds without input, which stand in where the terminal reports no focus
NEXT_TURN = 0.5  # seconds within which a queued message starts its turn
LONGEST_TEXT = 80

WORKING, APPROVAL = "Working", "Approval needed"
ENDINGS: dict[e.TurnOutcome, str] = {"done": "Done", "blocked": "Failed", "error": "Failed"}

SAVE_TITLE = "\x1b[22;0t"
# A terminal that cannot save a title goes back to its default when it is given an empty one.
RESTORE_TITLE = "\x1b]2;\x07\x1b[23;0t"


class Attention:
    """Follows the chat's events and the user's presence, and writes to the terminal."""

    def __init__(self, write: Callable[[str], None]) -> None:
        self.window_title = ""  # as last written; empty while the terminal still has its own
        self._write = write
        self._session_title = ""
        self._working_since: float | None = None
        self._more_queued = False
        self._between_turns: asyncio.TimerHandle | None = None
        self._questions: dict[str, str] = {}  # of the approvals that wait, by call id
        self._ending = ""  # how the last turn ended, until the user has seen that
        self._focused: bool | None = None  # unknown until the terminal reports it
        self._input_at = time.monotonic()
        self._reminder: asyncio.TimerHandle | None = None
        self._reminded = False

    def take(self, event: e.Event) -> None:
        match event:
            case e.StatusChanged():
                self._session_title = event.title
            case e.QueueChanged(texts):
                self._more_queued = bool(texts)
            case e.TurnStarted():
                self._working_since, self._ending = self._working_since or time.monotonic(), ""
                if self._between_turns:
                    self._between_turns.cancel()
            case e.TurnEnded("done") if self._more_queued:
                # A queued message carries the same wait on, but a queued command starts no turn.
                self._between_turns = asyncio.get_running_loop().call_later(
                    NEXT_TURN, self._end_turn, "done"
                )
            case e.TurnEnded(outcome):
                self._end_turn(outcome)
            case e.ApprovalRequested():
                self._questions[event.call.id] = event.question
                self._remind()
            case e.ApprovalClosed(call_id):
                self._questions.pop(call_id, None)
                self._reminded = self._reminded and bool(self._questions)
            case _:
                return
        self._show_title()

    def notice_input(self) -> None:
        self._input_at = time.monotonic()
        if self._focused is False:
            self._focused = True
        if self._ending:
            self._ending = ""
            self._show_title()

    def notice_focus(self, focused: bool) -> None:
        if focused:
            self.notice_input()
        self._focused = focused
        self._remind()

    def refresh_title(self) -> None:
        """Writes the title again, after another program has had the terminal."""
        self._write(_title_sequence(self.window_title))

    @property
    def _away(self) -> bool:
        if self._focused is None:
            return time.monotonic() - self._input_at >= AWAY_AFTER
        return not self._focused

    def _end_turn(self, outcome: e.TurnOutcome) -> None:
        took = time.monotonic() - (self._working_since or time.monotonic())
        self._working_since = None
        if outcome in ENDINGS and took >= LONG_TURN and self._away:
            self._ending = ENDINGS[outcome]
            self._notify(self._ending, self._session_title)
        self._show_title()

    def _remind(self) -> None:
        """Notifies once for the approvals that wait, as soon as the user is away."""
        if self._reminder:
            self._reminder.cancel()
        if not self._questions or self._reminded:
            return
        if self._away:
            self._reminded = True
            self._notify(APPROVAL, next(iter(self._questions.values())))
        elif self._focused is None:
            self._reminder = asyncio.get_running_loop().call_later(AWAY_AFTER / 10, self._remind)

    def _notify(self, state: str, detail: str) -> None:
        """The bell reaches the terminals, and the settings of tmux, that drop a notification."""
        # Our name comes first, because some terminals take a leading number for a command.
        notification = f"\x1b]9;ctxchat: {_joined(state, detail)}\x07"
        if os.environ.get("TMUX"):
            notification = "\x1bPtmux;" + notification.replace("\x1b", "\x1b\x1b") + "\x1b\\"
        self._write(notification + "\x07")

    def _show_title(self) -> None:
        state = APPROVAL if self._questions else WORKING if self._working_since else self._ending
        title = _joined(state, self._session_title, "ctxchat")
        if title != self.window_title:
            self._write(("" if self.window_title else SAVE_TITLE) + _title_sequence(title))
            self.window_title = title


def _title_sequence(title: str) -> str:
    return f"\x1b]2;{title}\x07"


def _joined(*texts: str) -> str:
    """One line without a control character, which could end the sequence and start another."""
    return " · ".join(visible(one_line(text, LONGEST_TEXT)) for text in texts if text)
