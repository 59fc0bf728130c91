"""The rule above the composer, which says what is going on and for how long."""

import math
import time

from textual.timer import Timer

from ctxchat.core.events import Retrying, Working
from ctxchat.core.messages import ToolCall
from ctxchat.ui.widgets.lines import RULE, Lines, Row, fit, spread, width_of

SPINNER = "⠋⠙⠹⠸⠼⠴⠦⠧⠇⠏"
TICK = 0.125
PROGRESS_CELLS = 12
LONG_TURN = 10  # seconds before the present phase, from which the whole turn is timed as well
WAITING = "Waiting for the model"
UNSENT = "Waiting to send"


class Activity(Lines):
    """One row that follows the turn, a compression and other slow work."""

    def __init__(self) -> None:
        super().__init__()
        self._title = ""
        self._shell = False
        self._phase = ""  # of the turn; empty between turns
        self._spinning = True
        self._calls: set[str] = set()  # the ids of tool calls
        self.opening = False  # the turn has yet to send or run anything
        self._turn_began = self._phase_began = 0.0
        self._work = Working("")
        self._retry: Retrying | None = None
        self._retry_due = 0.0
        self._step = ""  # of the compression; empty if none runs
        self._compression_began = 0.0
        self._clock: Timer | None = None

    @property
    def busy(self) -> bool:
        """Whether there is something for Esc to stop."""
        return bool(self._phase or self._work.label)

    def show_title(self, title: str) -> None:
        self._title = title
        self.redraw()

    def show_shell(self, shell: bool) -> None:
        """Says that the composer below holds a shell command."""
        if shell != self._shell:
            self._shell = shell
            self.redraw()

    def begin_turn(self) -> None:
        self._turn_began = time.monotonic()
        self._calls.clear()
        self.show_phase(UNSENT)
        self.opening = True

    def begin_call(self, call: ToolCall) -> None:
        self._calls.add(call.id)
        self.show_phase(f"Running {call.name}")

    def end_call(self, call: ToolCall) -> None:
        self._calls.discard(call.id)
        if self._phase and not self._calls:
            self.show_phase(UNSENT)

    def show_phase(self, phase: str, *, spinning: bool = True) -> None:
        """Text that streams in shows life by itself, and spares the spinner's repaints."""
        self.opening = False
        if phase != self._phase:
            self._phase_began = time.monotonic()
        if phase != self._phase or self._retry or self._work.label:
            self._phase, self._spinning = phase, spinning
            self._retry, self._work = None, Working("")
            self._changed()

    def await_model(self) -> None:
        if self._phase:
            self.show_phase(WAITING)

    def show_work(self, work: Working) -> None:
        self._work = work
        self._changed()

    def show_retry(self, retry: Retrying) -> None:
        self._retry, self._retry_due = retry, time.monotonic() + retry.seconds
        self._changed()

    def show_compression(self, step: str) -> None:
        if not self._step:
            self._compression_began = time.monotonic()
        self._step = step
        self._changed()

    def _changed(self) -> None:
        running = self.busy or bool(self._step)
        if running and not self._clock:
            self._clock = self.set_interval(TICK, self.redraw)
        elif self._clock and not running:
            self._clock.stop()
            self._clock = None
        self.redraw()

    def draw(self, width: int, height: int) -> list[Row]:
        now = time.monotonic()
        left: Row = [RULE]
        if self._shell:
            left += [(" Shell command ", "bold outcome-degraded"), RULE]
        space = (width // 2 - 11 if self._step and self.busy else width - 13) - width_of(left)
        if turn := self._turn(now, space):
            mark = SPINNER[int(now / TICK) % len(SPINNER)] if self._spinning else "●"
            left += [(f" {mark} ", "assistant"), *turn, (" ─", "faint")]
        if self._step:
            left += [(" ◆ Compressing ", "part-summary")]
            step = f"{_clock(now - self._compression_began)} {self._step}"
            left += [(fit(step, width - width_of(left) - 2) + " ", "muted")]
        title = fit(self._title, min(40, width - width_of(left) - 8))
        right = [(f" {title} ", "muted"), RULE] if len(title) > 3 else []
        return [spread(left, right, width, RULE)]

    def _turn(self, now: float, space: int) -> Row:
        if self._retry and now < self._retry_due:
            wait = math.ceil(self._retry_due - now)
            words = f"Retrying in {wait} s (attempt {self._retry.attempt}): {self._retry.reason}"
            return [(fit(words, space), "outcome-degraded")]
        if self._work.label:
            progress = progress_bar(self._work.fraction)
            return [(fit(self._work.label, space - width_of(progress)), ""), *progress]
        if self._phase:
            # Only a compression holds a request back for long enough to be worth a word.
            phase = WAITING if self._phase == UNSENT and not self._step else self._phase
            clock = f" {_clock(now - self._phase_began)}"
            if self._phase_began - self._turn_began >= LONG_TURN and not self._step:
                clock += f" · turn {_clock(now - self._turn_began)}"
            return [(fit(phase, space), ""), (clock, "muted")]
        return []


def progress_bar(fraction: float | None) -> Row:
    if fraction is None:
        return []
    done = round(PROGRESS_CELLS * min(1, max(0, fraction)))
    return [
        (" " + "█" * done, "assistant"),
        ("░" * (PROGRESS_CELLS - done), "faint"),
        (f" {fraction:.0%}", "muted"),
    ]


def _clock(seconds: float) -> str:
    minutes, rest = divmod(int(seconds), 60)
    return f"{minutes}m {rest:02}s" if minutes else f"{rest}s"
