"""Asks whether a tool call may run, showing exactly what it would do."""

from collections.abc import Collection
from itertools import chain
from typing import ClassVar

from textual import events
from textual.app import ComposeResult
from textual.binding import Binding, BindingType
from textual.containers import Vertical
from textual.message import Message
from textual.widgets import Input

from ctxchat.core.events import ApprovalRequested, Decision
from ctxchat.ui.widgets.diff_preview import change_first, tally
from ctxchat.ui.widgets.field import Field
from ctxchat.ui.widgets.lines import Lines, Row, width_of
from ctxchat.ui.widgets.pager import Pager

# The lasting grant has no letter, so that the first key of a message can never give it.
SAVE = "plus"
ANSWERS = {
    "y": "Allow once",
    "a": "Allow for this session",
    SAVE: "Always allow in this folder",
    "n": "Deny",
    "r": "Deny with a reason",
}
YES_OR_NO = {"y": "Yes", "n": "No"}  # for a question of our own, which names no tool
DECISIONS = {"y": Decision("once"), "a": Decision("session"), SAVE: Decision("always")}
ROWS_AROUND = 11  # for its frame, the composer, the meter and some of the transcript
DIFF_STYLES = {"+": "outcome-success", "-": "outcome-failed", "@": "muted"}


class Answers(Lines):
    """The buttons of an approval prompt, on as many rows as they need."""

    def __init__(self, labels: dict[str, str]) -> None:
        super().__init__()
        self._labels = labels
        self.keys = self._keys(())
        self.chosen = "n"
        self.live = False

    def offer(self, grants: Collection[str], width: int) -> int:
        """Adds those buttons to the ones that are always there. Returns the rows that all take."""
        self.keys = self._keys(grants)
        self.chosen = self.chosen if self.chosen in self.keys else "n"
        self.resize_to(rows := len(self._key_rows(width)))
        self.redraw()
        return rows

    def move(self, step: int) -> None:
        self.chosen = self.keys[(self.keys.index(self.chosen) + step) % len(self.keys)]
        self.redraw()

    def key_at(self, x: int, y: int) -> str | None:
        for key in chain(*self._key_rows(self.size.width)[max(y, 0) : y + 1]):
            if (x := x - width_of(self._button(key))) < 0:
                return key
        return None

    def draw(self, width: int, height: int) -> list[Row]:
        return [
            [piece for key in row for piece in self._button(key)] for row in self._key_rows(width)
        ]

    def _keys(self, grants: Collection[str]) -> list[str]:
        return [key for key in self._labels if key in ("y", "n", "r", *grants)]

    def _key_rows(self, width: int) -> list[list[str]]:
        rows: list[list[str]] = []
        for key in self.keys:
            if rows and sum(width_of(self._button(each)) for each in (*rows[-1], key)) <= width:
                rows[-1].append(key)
            else:
                rows.append([key])
        return rows

    def _button(self, key: str) -> Row:
        label = "+" if key == SAVE else key
        if self.live and key == self.chosen:
            return [(f" {label} {self._labels[key]} ", "bold reverse")]
        key_style, style = ("bold outcome-degraded", "") if self.live else ("muted", "muted")
        return [(f" {label}", key_style), (f" {self._labels[key]} ", style)]


class Approval(Vertical, can_focus=True):
    """The prompt for one call. It takes keys only once `ApprovalQueue` gives it the focus."""

    DEFAULT_CSS = """
    Approval { height: auto; padding: 0 1; border: round $outcome-degraded; }
    Approval Answers { margin-top: 1; }
    Approval #question { text-style: bold; }
    Approval #scope { color: $muted; }
    Approval Field { display: none; }
    """
    BINDINGS: ClassVar[list[BindingType]] = [
        Binding("left,shift+tab", "choose(-1)"),
        Binding("right,tab", "choose(1)"),
        Binding("up", "scroll(-1)"),
        Binding("down", "scroll(1)"),
        Binding("pageup", "scroll(-1, True)"),
        Binding("pagedown", "scroll(1, True)"),
        Binding("escape", "back"),
    ]

    class Answered(Message):
        """The user has decided on the request."""

        def __init__(self, request: ApprovalRequested, decision: Decision) -> None:
            super().__init__()
            self.request, self.decision = request, decision

    def __init__(self, request: ApprovalRequested) -> None:
        super().__init__()
        self.request = request
        self._question = Pager(request.question)
        self._detail = Pager(request.detail, self._line_style)
        self._detail.wrap_mark = "↪"
        covers = "Allowing with a or + covers" if request.rules else "For this session covers"
        self._scope = Pager(f"{covers}: {request.scope}")
        self._question.id, self._scope.id = "question", "scope"
        self._answers = Answers(ANSWERS if request.call.name else YES_OR_NO)
        self._reason = Field("Tell the model why, or what to do instead")

    def _line_style(self, line: str) -> str:
        return DIFF_STYLES.get(line[:1], "") if self.request.language == "diff" else "code-inline"

    @property
    def asking_why(self) -> bool:
        return self.screen.focused is self._reason

    def compose(self) -> ComposeResult:
        yield from (self._question, self._detail, self._answers, self._scope, self._reason)

    def on_mount(self) -> None:
        self.on_resize()

    def on_resize(self) -> None:
        width, height = max(4, self.app.size.width - 4), self.app.size.height
        question = min(3, len(self._question.rows(width)))
        scope = len(self._scope.rows(width))
        if not self.request.scope or scope > max(2, height // 6):
            scope = 0  # A grant that cannot be shown in full is not offered.
        grants = ("a", SAVE) if self.request.rules else ("a",)
        answers = self._answers.offer(grants if scope else (), width)
        most = max(3, min(height - ROWS_AROUND - question - scope - answers, height // 2))
        if self.request.language == "diff":
            self._detail.show(change_first(self.request.detail, max(1, width - 3), most))
            self.border_title = tally(self.request.detail)
        rows = len(self._detail.rows(width))
        self._question.resize_to(question)
        self._scope.resize_to(scope)
        self._detail.resize_to(min(rows, most))
        self.border_subtitle = f"{rows:,} lines, ↑↓ to read them all" if rows > most else ""

    def watch_has_focus(self, focused: bool) -> None:
        self._answers.live = focused
        if focused:
            self._reason.display = False
        self._answers.redraw()

    def takes(self, key: str) -> bool:
        return key in self._answers.keys

    def on_key(self, event: events.Key) -> None:
        if self.has_focus and (event.key == "enter" or self.takes(event.key)):
            event.stop()
            self._answer(self._answers.chosen if event.key == "enter" else event.key)

    def on_click(self, event: events.Click) -> None:
        x, y = event.screen_offset - self._answers.region.offset
        if event.widget is self._answers and (key := self._answers.key_at(x, y)):
            self._answer(key)

    def on_input_submitted(self, event: Input.Submitted) -> None:
        self.post_message(self.Answered(self.request, Decision("deny", event.value.strip())))

    def _answer(self, key: str) -> None:
        if key == "r":
            self._reason.display = True
            self.screen.set_focus(self._reason)
        else:
            self.post_message(self.Answered(self.request, DECISIONS.get(key, Decision("deny"))))

    def check_action(self, action: str, parameters: tuple[object, ...]) -> bool:
        return action != "back" or self.asking_why

    def action_back(self) -> None:
        self.screen.set_focus(self)

    def action_choose(self, step: int) -> None:
        self._answers.move(step)

    def action_scroll(self, direction: int, page: bool = False) -> None:
        self._detail.move(direction * (self._detail.size.height if page else 1))
