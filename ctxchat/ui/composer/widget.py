"""The composer: what its keys do, given the text, the menu and the history."""

from itertools import takewhile
from typing import ClassVar

from rich.segment import Segment
from rich.style import Style
from textual.binding import Binding, BindingType
from textual.message import Message
from textual.strip import Strip
from textual.timer import Timer

from ctxchat.core.chat import Chat
from ctxchat.core.commands.parse import kind_of
from ctxchat.core.user_input import UserInput
from ctxchat.ui.composer.chips import ChipArea
from ctxchat.ui.composer.history import History
from ctxchat.ui.composer.menu import Completion, Menu
from ctxchat.ui.composer.pastes import Chip

PROMPT, SHELL_PROMPT = "❯ ", "$ "
HEAVY = 200_000  # pasted characters, beyond which a draft is too costly to pass on at each key
HEAVY_PAUSE = 2.0  # seconds
NEW_LINE_KEYS = ("shift+enter", "alt+enter", "ctrl+j", "ctrl+enter")
# The text area binds these too, and yields them to the chat screen.
SCREEN_ACTIONS = ("cursor_page_up", "cursor_page_down", "copy")
_ACTS_AS_TYPED = ("typed", "pasted_line")


class Composer(ChipArea):
    """The text area in which messages and commands are written."""

    # "copy" is one of the SCREEN_ACTIONS, which frees Ctrl+Y from Textual's "redo".
    BINDINGS: ClassVar[list[BindingType]] = [
        Binding("ctrl+y", "copy"),
        Binding("ctrl+shift+z", "redo"),
    ]

    class ChipOpened(Message):
        """Tab was pressed beside a chip."""

        def __init__(self, chip: Chip) -> None:
            super().__init__()
            self.chip = chip

    def __init__(self, chat: Chat, menu: Menu) -> None:
        super().__init__(chat.tokens, placeholder="Ask anything")
        self.sent = History(chat.stored)
        self._chat, self._menu = chat, menu
        self._reported_size = 0
        self._reporting: Timer | None = None

    def report_draft(self) -> None:
        """Passes the draft on to be counted and saved, but not at each key beside a huge paste."""
        size = self.folded_size
        if size < HEAVY or size != self._reported_size:
            self._report()
        elif not self._reporting:
            self._reporting = self.set_timer(HEAVY_PAUSE, self._report)

    def _report(self) -> None:
        self._reporting, self._reported_size = None, self.folded_size
        self._chat.set_draft(self.input)

    @property
    def is_shell(self) -> bool:
        """Whether Enter would run the draft as a shell command."""
        opening = self.input_between(0, 2).slice(0, 2)
        return opening.text.startswith("!") and kind_of(opening) == "shell"

    async def take_key(self, key: str) -> bool:
        self.follow_cursor()
        if self._menu.items and self._take_menu_key(key):
            return True
        if key in NEW_LINE_KEYS:
            self.write("\n")
        elif key == "enter":
            self._enter()
        elif key == "tab":
            if chip := self.chip_at_cursor:
                self.post_message(self.ChipOpened(chip))
        else:
            return key in ("up", "down") and await self._browse(1 if key == "up" else -1)
        return True

    def check_action(self, action: str, parameters: tuple[object, ...]) -> bool:
        if action == "cursor_line_start":
            return bool(self.text)
        if action == "cursor_line_end":
            return not self.cursor_at_end_of_line
        return action not in SCREEN_ACTIONS

    def follow_cursor(self) -> None:
        row, column = self.cursor_location
        end = self.index_of(self.cursor_location)
        typing = self._cursor_follows_typing and not self._browsing
        start = end - column
        # Completing pasted text would turn data into an order.
        while_typed = takewhile(_ACTS_AS_TYPED.__contains__, reversed(self.marks[start:end]))
        length = len(list(while_typed)) if typing else 0
        before = self.document[row][column - length : column]
        self._menu.follow(before, whole=length == len(self.marks))

    @property
    def _cursor_follows_typing(self) -> bool:
        end = self.index_of(self.cursor_location)
        return end > 0 and self.marks[end - 1] == "typed"

    def _take_menu_key(self, key: str) -> bool:
        completion = self._menu.completion
        if key in ("up", "down"):
            index = self._menu.index
            self._menu.move((index + (1 if key == "down" else -1)) % len(self._menu.items) - index)
        elif key == "escape":
            self._menu.close()
        elif completion and key in ("tab", "enter"):
            self.complete(completion, run=key == "enter", chosen=self._menu.moved)
        else:
            return False
        return True

    def complete(self, completion: Completion, *, run: bool, chosen: bool) -> None:
        if run and completion.text.strip() == completion.typed.strip():
            self._send()
            return
        row, column = self.cursor_location
        start = (row, column - len(completion.typed))
        self.replace(completion.text, start, (row, column), maintain_selection_offset=False)
        if run and completion.may_run(chosen=chosen):
            self._send()

    def _enter(self) -> None:
        row, column = self.cursor_location
        if self.document[row][:column].endswith("\\") and self._cursor_follows_typing:
            self.replace("\n", (row, column - 1), (row, column), maintain_selection_offset=False)
        else:
            self._send()

    def _send(self) -> None:
        if (given := self._trimmed()).text.strip():
            self.shelve()
            self._chat.submit(given)

    def _trimmed(self) -> UserInput:
        given = self.input
        return given.slice(0, len(given.text.rstrip(" ")))

    def shelve(self) -> None:
        """Empties the composer. Up brings the text back."""
        self.sent.add(self._trimmed())
        self.set_draft("")
        self._report()

    @property
    def _browsing(self) -> bool:
        shown = self.sent.shown.text
        return bool(shown) and self.draft in (shown, shown.replace("\r\n", "\n"))

    async def _browse(self, back: int) -> bool:
        """History never replaces text that is not in it."""
        if not self.text:
            self.sent.rewind()
            queued = self._chat.take_queued() if back > 0 else None
            self.set_draft(queued or await self.sent.step(back))
            return True
        at_edge = self.navigator.is_first_wrapped_line(self.cursor_location) and back > 0
        if self._browsing and (at_edge or self.cursor_at_end_of_text):
            self.set_draft(await self.sent.step(back))
            return True
        return False

    @property
    def gutter_width(self) -> int:
        return len(PROMPT)

    def render_line(self, y: int) -> Strip:
        mark, colour = (PROMPT if y + self.scroll_offset.y == 0 else "  "), "user"
        if self.is_shell:
            mark, colour = SHELL_PROMPT, "outcome-degraded"
        style = self.rich_style + Style(color=self.app.theme_variables[colour], bold=True)
        line = Strip.join([Strip([Segment(mark, style)]), super().render_line(y)])
        return line.adjust_cell_length(self.size.width, self.rich_style)
