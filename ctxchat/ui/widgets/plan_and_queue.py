"""What is still to come: the model's plan, and the messages that wait in the queue."""

import re

from ctxchat.core.events import QueueChanged
from ctxchat.ui.widgets.lines import RULE, Lines, Row, fit, spread

PLAN_ROWS = 5
QUEUE_ROWS = 3
_DONE = re.compile(r"\W*(\d+\W+)?\[[xX✓]\]")
_OPEN = re.compile(r"\W*(\d+\W+)?\[[^xX✓]?\]|([-*+]|\d+[.)]) ")


class PlanAndQueue(Lines):
    """The rows above the composer, which are hidden while nothing is left to do."""

    def __init__(self) -> None:
        super().__init__()
        self.queue = QueueChanged(())
        self._plan: list[str] = []
        self._plan_open = True
        self._folded = False

    def show_plan(self, plan: str) -> None:
        lines = [line for line in plan.splitlines() if line.strip()]
        lines = [] if _is_finished(lines) else lines
        if lines != self._plan:
            self._plan = lines
            self._changed()

    def fold_plan(self, folded: bool) -> None:
        """Folds the plan while something else needs the rows."""
        if folded != self._folded:
            self._folded = folded
            self._changed()

    def show_queue(self, queue: QueueChanged) -> None:
        self.queue = queue
        self._changed()

    def toggle_plan(self) -> None:
        self._plan_open = not self._plan_open
        self._changed()

    def on_click(self) -> None:
        self.toggle_plan()

    def _changed(self) -> None:
        self.resize_to(len(self.draw(self.size.width, 0)))

    def draw(self, width: int, height: int) -> list[Row]:
        return self._plan_rows(width) + self._queue_rows(width)

    def _plan_rows(self, width: int) -> list[Row]:
        if not self._plan:
            return []
        is_open = self._plan_open and not self._folded
        most = max(PLAN_ROWS, self.app.size.height // 4) if is_open else 0
        done = [index for index, line in enumerate(self._plan) if _DONE.match(line)]
        first = max(0, min(done[-1] if done else 0, len(self._plan) - most))
        shown = self._plan[first : first + most]
        steps = len(_steps(self._plan))
        note = f" {len(done)} of {steps} done " if steps else " "
        key = [(f" Ctrl+T {'hide' if is_open else 'show'} ", "muted"), RULE] * (not self._folded)
        heading = spread([RULE, (" Plan", "bold tool"), (note, "muted")], key, width, RULE)
        return [heading] + [
            [(" ", ""), (fit(line, width - 2), "muted" if _DONE.match(line) else "")]
            for line in shown
        ]

    def _queue_rows(self, width: int) -> list[Row]:
        earlier = max(0, len(self.queue.texts) - QUEUE_ROWS)
        rows: list[Row] = [[(f" {earlier} more queued", "muted")]] if earlier else []
        for place, text in enumerate(self.queue.texts[earlier:], earlier):
            label = " Steering " if place in self.queue.steering else " Queued "
            rows.append([(label, "user"), (fit(text, width - len(label) - 1), "muted")])
        return rows


def _steps(plan: list[str]) -> list[str]:
    """The lines that are neither headings nor notes under a step."""
    return [line for line in plan if _DONE.match(line) or _OPEN.match(line)]


def _is_finished(plan: list[str]) -> bool:
    steps = _steps(plan)
    return bool(steps) and all(map(_DONE.match, steps))
