"""The meter: the size of the next request against its budget, and the model and cost."""

from itertools import groupby
from typing import get_args

from ctxchat.core.events import Budget, Category, MeterMoved, StatusChanged
from ctxchat.core.text import dollars
from ctxchat.ui.widgets.lines import Lines, Piece, Row, fit, spread, width_of

PARTS: tuple[Category, ...] = get_args(Category)
USED, FREE, RESERVED, TRIGGER = "█", "░", "╱", "┃"
SHORTEST_BAR = 8  # cells
PAUSE = 0.2  # seconds between paints while the figure keeps moving


class Meter(Lines):
    """One row with the bar, the figures, the model and the cost."""

    def __init__(self, model: str) -> None:
        super().__init__()
        self.reading: MeterMoved | None = None
        self.status = StatusChanged(model, title="", plan="", cost=None)
        self._pausing = False

    def show_reading(self, reading: MeterMoved) -> None:
        self.reading = reading
        if not self._pausing:
            self._pausing = True
            self.redraw()
            self.set_timer(PAUSE, self._catch_up)

    def _catch_up(self) -> None:
        self._pausing = False
        self.redraw()

    def show_status(self, status: StatusChanged) -> None:
        self.status = status
        self.redraw()

    def draw(self, width: int, height: int) -> list[Row]:
        cells = max(SHORTEST_BAR, min(48, width * 3 // 10))
        cost = f" · {dollars(self.status.cost)}" if self.status.cost is not None else ""
        name = self.status.model or "no model"
        if self.reading is None:
            left = [(FREE * cells, "faint")]
        else:
            words = figures(self.reading)
            spare = width - width_of(words)
            beside_the_model = spare - len(name.rpartition("/")[2] + cost) - 2
            cells = max(SHORTEST_BAR, min(cells, beside_the_model))
            left = bar(self.reading.budget, self.reading.trigger, cells) + words
        space = width - width_of(left) - len(cost) - 2
        name = name if len(name) <= space else name.rpartition("/")[2]
        return [spread(left, [(fit(name, space) + cost, "muted")] if space > 3 else [], width)]


def bar(budget: Budget, trigger: float | None, width: int) -> Row:
    """The parts, then what is free with the trigger marked, then the reserve.

    Under a working budget the bar ends with that budget, and the reserve lies far beyond it.
    """
    reserved = min(width // 2, max(1, round(width * budget.reserve / budget.window)))
    reserved = reserved if budget.budget == budget.room else 0
    room = width - reserved
    cells = _used(budget, room)
    cells += [(FREE, "faint")] * (room - len(cells))
    if trigger is not None:
        cells[min(room - 1, round(room * trigger))] = (TRIGGER, "outcome-degraded")
    cells += [(RESERVED, "faint")] * reserved
    return [(glyph * len(list(run)), style) for (glyph, style), run in groupby(cells)]


def _used(budget: Budget, room: int) -> list[Piece]:
    """Each cell goes to the part that its middle falls in."""
    total = sum(budget.parts.values())
    if not total:
        return []
    filled = max(1, min(room, round(room * budget.tokens / max(1, budget.budget))))
    cells: list[Piece] = []
    so_far = 0
    for part in PARTS:
        so_far += budget.parts.get(part, 0)
        over = budget.tokens > budget.room
        style = "outcome-failed" if over else f"part-{part}"
        cells += [(USED, style)] * (round(filled * so_far / total) - len(cells))
    return cells


def figures(reading: MeterMoved) -> Row:
    budget = reading.budget
    fill, over = budget.tokens / max(1, budget.budget), budget.tokens > budget.room
    near = fill >= (reading.trigger or 0.8)
    colour = "outcome-failed" if over else "outcome-degraded" if near else ""
    row = [
        (f" {fill:.0%}", f"bold {colour}"),
        (f" {'' if budget.exact else '~'}{budget.tokens:,}", colour),
        (f" / {budget.budget:,}", "muted"),
    ]
    flags = (
        (budget.budget < budget.room, f" · window {budget.window:,}", "muted"),
        (reading.assumed, " assumed", "outcome-degraded"),
        (over, " ✗ over the limit", "bold outcome-failed"),
        (reading.breaker_open, " ▲ breaker open", "bold outcome-degraded"),
    )
    return row + [(text, style) for raised, text, style in flags if raised]
