"""Draws the fill over a session, with each compression marked beneath it."""

from collections.abc import Sequence

from ctxchat.core.context.inspection import FillPoint
from ctxchat.ui.theme import OUTCOME_SYMBOLS
from ctxchat.ui.widgets.lines import Row

BLOCKS = " ▁▂▃▄▅▆▇█"
AXIS_CELLS = 7
WIDEST_POINT = 3


def chart(points: Sequence[FillPoint], room: int, width: int, height: int) -> list[Row]:
    groups = _columns(points, max(1, width - AXIS_CELLS))
    top = max(1, room, *(point.tokens for point in points))
    eighths = [max(1, round(max(p.tokens for p in g) / top * height * 8)) for g in groups]
    rows: list[Row] = []
    for level in reversed(range(height)):
        label = f"{top / max(1, room):.0%}" if level == height - 1 else "" if level else "0%"
        bars = "".join(BLOCKS[max(0, min(8, tall - level * 8))] for tall in eighths)
        rows.append([(f"{label:>5} ", "muted"), ("│", "faint"), (bars, "part-messages")])
    marks: Row = [(" " * (AXIS_CELLS - 1) + "└", "faint")]
    for index, group in enumerate(groups):
        outcomes = [point.compression for point in group if point.compression]
        fresh = outcomes and (index == 0 or groups[index - 1] != group)
        marks.append(
            (OUTCOME_SYMBOLS[outcomes[-1]], f"bold outcome-{outcomes[-1]}")
            if fresh
            else ("─", "faint")
        )
    return [*rows, marks]


def _columns(points: Sequence[FillPoint], width: int) -> list[Sequence[FillPoint]]:
    """The points that each column stands for."""
    width = min(width, len(points) * WIDEST_POINT)
    starts = [len(points) * index // width for index in range(width)] + [len(points)]
    return [points[starts[i] : max(starts[i + 1], starts[i] + 1)] for i in range(width)]
