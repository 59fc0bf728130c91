"""What is still to come: the model's plan, and the messages that wait in the queue."""

import re

from ctxchat.ui.widgets.lines import RULE, Lines, Row, fit, spread

PLAN_ROWS = 5
QUEUE_ROWS = 3
_DONE = re.compile(r"\W*(\d+\W+)?\[[xX✓]\]")


class PlanAndQueue(Lines):
    """The rows above the composer, which are hidden while there is neither plan nor queue."""

    def __init__(self) -> None:
        super().__init__()
        self.queue: tuple[str, ...] = ()
        self._plan: list[str] = []
        self._plan_open = True
        self._folded = False

    def show_plan(self, plan: str) -> None:
        lines = [line for line in plan.splitlines() if line.strip()]
        if lines != self._plan:
            self._plan = lines
            self._changed()

    def fold_plan(self, folded: bool) -> None:
        """Folds the plan while something else needs the rows."""
        if folded != self._folded:
            self._folded = folded
            self._changed()

    def show_queue(self, texts: tuple[str, ...]) -> None:
        self.queue = texts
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
        note = f" {len(done)} done" if done else ""
        if len(shown) < len(self._plan):
            note += f"{' ·' if done else ''} {len(self._plan) - len(shown)} more"
        key = [(f" Ctrl+T {'hide' if self._plan_open else 'show'} ", "muted"), RULE]
        heading = spread([RULE, (" Plan", "bold tool"), (f"{note} ", "muted")], key, width, RULE)
        return [heading] + [
            [(" ", ""), (fit(line, width - 2), "muted" if _DONE.match(line) else "")]
            for line in shown
        ]

    def _queue_rows(self, width: int) -> list[Row]:
        earlier = len(self.queue) - QUEUE_ROWS
        rows: list[Row] = [[(f" {earlier} more queued", "muted")]] if earlier > 0 else []
        return rows + [
            [(" Queued ", "user"), (fit(text, width - 9), "muted")]
            for text in self.queue[-QUEUE_ROWS:]
        ]
