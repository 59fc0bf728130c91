"""The composer: what its keys do, given the text, the menu and the history."""

import asyncio
from itertools import takewhile
from pathlib import Path
from typing import ClassVar

from rich.segment import Segment
from rich.style import Style
from textual import events
from textual.binding import Binding, BindingType
from textual.message import Message
from textual.strip import Strip
from textual.timer import Timer
from textual.widgets.text_area import Location

from ctxchat.core.chat import Chat
from ctxchat.core.commands.parse import kind_of
from ctxchat.core.errors import UsageError
from ctxchat.core.text import counted
from ctxchat.core.threads import in_thread
from ctxchat.core.user_input import InputPart, UserInput
from ctxchat.ui.clipboard import PastedPictures
from ctxchat.ui.composer.chips import ChipArea
from ctxchat.ui.composer.history import History
from ctxchat.ui.composer.menu import Completion, Menu
from ctxchat.ui.composer.pastes import Chip, dropped_files, may_be_a_drop

PROMPT, SHELL_PROMPT = "❯ ", "$ "
HEAVY = 200_000  # pasted characters, beyond which a draft is too costly to pass on at each key
HEAVY_PAUSE = 2.0  # seconds
CLIPBOARD_PATIENCE = 5.0  # seconds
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
        Binding("ctrl+v,alt+v", "paste_picture"),  # Windows terminals keep Ctrl+V to themselves.
    ]

    class ChipOpened(Message):
        """Tab was pressed beside a chip."""

        def __init__(self, chip: Chip) -> None:
            super().__init__()
            self.chip = chip

    class Sent(Message):
        """A message or a command was sent."""

        def __init__(self, given: UserInput) -> None:
            super().__init__()
            self.given = given

    def __init__(self, chat: Chat, menu: Menu) -> None:
        super().__init__(chat.tokens, placeholder="Ask anything")
        self.sent = History(chat)
        self.pictures = PastedPictures()
        self.turn_running = False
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
            elif self.turn_running:
                self._send(after_turn=True)
        else:
            return key in ("up", "down") and await self._browse(1 if key == "up" else -1)
        return True

    def check_action(self, action: str, parameters: tuple[object, ...]) -> bool:
        if action in ("cursor_line_start", "delete_right"):
            return bool(self.text)
        if action == "cursor_line_end":
            return not self.cursor_at_end_of_line
        return action not in SCREEN_ACTIONS

    async def on_paste(self, event: events.Paste) -> None:
        event.stop()
        event.prevent_default()
        if not event.text:  # Some terminals paste nothing when the clipboard holds a picture.
            await self.action_paste_picture()
            return
        # After a `!` or a `/`, a path is that command's argument.
        drop = may_be_a_drop(event.text) and kind_of(self.input) == "message"
        files = await in_thread(dropped_files, event.text) if drop else []
        start = min(self.selection)
        self.paste(event.text)
        if files:
            self.history.checkpoint()
            self._put_mentions(files, start, self.cursor_location)
            attached = files[0].name if len(files) == 1 else counted(len(files), "file")
            self.post_message(self.Remarked(f"Attached {attached}. Ctrl+Z for plain text.", "info"))

    async def action_paste_picture(self) -> None:
        """Without a picture on the clipboard, it pastes what was last copied in the app."""
        trouble = "There is no picture on the clipboard. Your terminal's own key pastes text."
        try:
            if files := await asyncio.wait_for(in_thread(self.pictures.take), CLIPBOARD_PATIENCE):
                self._put_mentions(files, *sorted(self.selection))
                return
        except (UsageError, TimeoutError) as error:
            trouble = str(error) or "The clipboard did not answer."
        if self.app.clipboard:
            self.paste_copied()
        else:
            self.post_message(self.Remarked(trouble, "warning"))

    def _put_mentions(self, files: list[Path], start: Location, end: Location) -> None:
        """Replaces a range with mentions, which show what will be sent and can be deleted."""
        from ctxchat.core.files.mentions import mention_of

        row, column = start
        before, folder = self.document[row][:column], self._chat.folder
        if before.endswith("@"):
            start, before = (row, column - 1), before[:-1]
        names = (
            file.relative_to(folder) if file.is_relative_to(folder) else file for file in files
        )
        mentions = "".join(f"{mention_of(name.as_posix())} " for name in names)
        self.put([InputPart(" " * bool(before[-1:].strip()) + mentions)], start, end)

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

    def _send(self, *, after_turn: bool = False) -> None:
        if (given := self._trimmed()).text.strip():
            self.post_message(self.Sent(given))
            self.shelve()
            self._chat.submit(given, after_turn=after_turn)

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
