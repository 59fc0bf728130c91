"""/context: the next request by part and by message, its exact text, and the fill over time."""

from collections.abc import Iterable, Sequence
from typing import ClassVar

from textual.binding import Binding, BindingType
from textual.widget import Widget

from ctxchat.core.chat import Chat
from ctxchat.core.context import inspection
from ctxchat.core.context.notices import PART_NAMES, about
from ctxchat.core.context.spending import FillPoint, as_sentences
from ctxchat.core.describe import describe
from ctxchat.core.entries import Dropped, Pinned, Unpinned
from ctxchat.core.errors import CtxchatError
from ctxchat.core.events import Budget, EntryLogged, Event
from ctxchat.core.text import counted
from ctxchat.ui.screens.dialog import Dialog
from ctxchat.ui.theme import OUTCOME_SYMBOLS
from ctxchat.ui.widgets import meter
from ctxchat.ui.widgets.choices import Choices
from ctxchat.ui.widgets.hints import Keys
from ctxchat.ui.widgets.lines import Caption, Row, column, fit, paragraph, spread, width_of
from ctxchat.ui.widgets.pager import Pager

BLOCKS = " ▁▂▃▄▅▆▇█"
AXIS_CELLS = 7
WIDEST_POINT = 3
LIST_KEYS: Keys = (
    ("Enter", "exact text"),
    ("p", "pin"),
    ("u", "unpin"),
    ("d", "drop"),
    ("s", "sort"),
    ("a", "all"),
    ("Esc", "close"),
)
TEXT_KEYS: Keys = (("↑↓ PgUp PgDn", "scroll"), ("Esc", "back"))


class InspectorDialog(Dialog):
    """Lists what the next request holds, and pins or drops its rows."""

    BINDINGS: ClassVar[list[BindingType]] = [
        Binding("enter", "read"),
        Binding("a", "read_all"),
        Binding("p", "apply('pin')"),
        Binding("u", "apply('unpin')"),
        Binding("d", "apply('drop')"),
        Binding("s", "sort"),
    ]

    def __init__(self, chat: Chat) -> None:
        super().__init__(chat, "The next request", LIST_KEYS)
        self._found: inspection.Inspection | None = None
        self._largest_first = True
        self._overview = Caption(self._overview_rows)
        self._list = self.moving = Choices(self._row, "Counting…")
        self._text = Pager()
        self._text.display = False

    def contents(self) -> Iterable[Widget]:
        return self._overview, self._list, self._text

    def on_mount(self) -> None:
        self.run_worker(self._load(), exclusive=True)

    def on_chat_event(self, event: Event) -> None:
        super().on_chat_event(event)
        if isinstance(event, EntryLogged):
            if isinstance(event.entry, Pinned | Unpinned | Dropped):
                self.hints.flash(describe(event.entry))
            self.on_mount()

    async def _load(self) -> None:
        try:
            self._found = await self.chat.inspect()
        except CtxchatError as error:
            self._list.empty = str(error)
        self._fill_list(self._list.index)

    def _fill_list(self, index: int) -> None:
        rows = list(self._found.rows) if self._found else []
        if self._largest_first:
            rows.sort(key=lambda row: -row.tokens)
        self._list.offer(rows, index)
        if self._list.display:
            self._overview.update()

    def action_sort(self) -> None:
        self._largest_first = not self._largest_first
        self._fill_list(0)

    def action_apply(self, command: str) -> None:
        row = self._list.chosen
        if row and row.seq:
            self.hints.flash(f"/{command} {row.seq}")
            self.command(f"/{command} {row.seq}")
        elif row:
            self.hints.flash(f"Only a numbered row can take /{command}.", "warning")

    def on_choices_picked(self) -> None:
        self.action_read()

    def action_read(self) -> None:
        if row := self._list.chosen:
            self._show_text(row.text)

    def action_read_all(self) -> None:
        if self._found:
            self._show_text("\n\n".join(f"── {r.label} ──\n{r.text}" for r in self._found.rows))

    def action_back(self) -> None:
        if self._text.display:
            self._show_text(None)
        else:
            self.close()

    def _show_text(self, text: str | None) -> None:
        reading = text is not None
        self._text.show(text or "")
        self._text.display, self._list.display = reading, not reading
        self._overview.display = not reading
        self.moving = self._text if reading else self._list
        self.hints.show_keys(TEXT_KEYS if reading else LIST_KEYS)

    def _row(self, row: inspection.Row, width: int) -> Row:
        head: Row = [
            (f"{row.tokens:>8,} ", ""),
            ("■ ", f"part-{row.part}"),
            (column(f"#{row.seq}" if row.seq else "", 7), "muted"),
            (fit(row.label, width - 18), ""),
        ]
        return [*head, ("  " + fit(row.preview or row.text, width - width_of(head) - 2), "muted")]

    def _overview_rows(self, width: int) -> list[Row]:
        if not (found := self._found):
            return []
        budget = found.budget
        rows = [_headline(budget, width), [("  ", ""), *meter.bar(budget, None, width - 4)]]
        rows += _legend(budget, width)
        rows += paragraph(found.method, "muted", width)
        if found.costs.next_cold is not None or found.costs.spend.total is not None:
            rows += paragraph(as_sentences(found.costs), "muted", width)
        if len(found.history) > 1:
            tall = self.app.size.height >= 32
            compressions = counted(sum(bool(p.compression) for p in found.history), "compression")
            rows += [[]] * tall + [
                [("  Fill over the session", "bold"), (f" {compressions}", "muted")]
            ]
            rows += chart(found.history, budget.budget, width - 2, 5 if tall else 2)
        order = "largest first" if self._largest_first else "in request order"
        return [*rows, [], [("    Tokens", "bold"), (f" {order}", "muted")]]


def _headline(budget: Budget, width: int) -> Row:
    size = f"  {about(budget, budget.tokens)} of {budget.budget:,} tokens"
    limits = f"window {budget.window:,} · kept for the reply {budget.reserve:,}  "
    return spread([(size, "bold")], [(limits, "muted")], width)


def _legend(budget: Budget, width: int) -> list[Row]:
    rows: list[Row] = [[]]
    for part, tokens in sorted(budget.parts.items(), key=lambda item: -item[1]):
        item = [("  ■ ", f"part-{part}"), (PART_NAMES[part], ""), (f" {tokens:,}", "muted")]
        if width_of(rows[-1] + item) > width:
            rows.append([])
        rows[-1] += item
    return rows


def chart(points: Sequence[FillPoint], budget: int, width: int, height: int) -> list[Row]:
    """The fill over the session, with each compression marked beneath it."""
    groups = _columns(points, max(1, width - AXIS_CELLS))
    top = max(1, budget, *(point.tokens for point in points))
    eighths = [max(1, round(max(p.tokens for p in g) / top * height * 8)) for g in groups]
    rows: list[Row] = []
    for level in reversed(range(height)):
        label = f"{top / max(1, budget):.0%}" if level == height - 1 else "" if level else "0%"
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
