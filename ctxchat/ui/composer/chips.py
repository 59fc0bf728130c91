"""A text area that knows the origin of every character, and shows a large paste as one chip.

Beside the document runs a list with one mark for each character: its origin, or the chip whose
label it belongs to. Every edit, undo and redo changes both.
"""

from collections.abc import Awaitable, Callable, Iterable, Iterator
from dataclasses import dataclass, field
from itertools import groupby

from rich.text import Text
from textual.message import Message
from textual.widgets import TextArea
from textual.widgets.text_area import Edit, EditResult, Location, Selection

from ctxchat.core.entries import Level
from ctxchat.core.user_input import InputPart, Origin, UserInput
from ctxchat.ui.composer.pastes import Chip, needs_chip, pasted_part
from ctxchat.ui.keyboard import LONGEST_PASTE
from ctxchat.ui.widgets.area import Area

Mark = Origin | Chip


@dataclass
class MarkedEdit(Edit):
    """An edit that changes the marks along with the text."""

    marks: list[Mark] = field(default_factory=list)
    _removed: list[Mark] = field(default_factory=list)

    def do(self, text_area: TextArea, record_selection: bool = True) -> EditResult:
        assert isinstance(text_area, ChipArea)
        span = slice(text_area.index_of(self.top), text_area.index_of(self.bottom))
        self._removed, text_area.marks[span] = text_area.marks[span], self.marks
        return super().do(text_area, record_selection)

    def undo(self, text_area: TextArea) -> EditResult:
        assert isinstance(text_area, ChipArea)
        start = text_area.index_of(self.top)
        text_area.marks[start : start + len(self.marks)] = self._removed
        return super().undo(text_area)


class ChipArea(Area):
    """Holds a `UserInput`. A chip is moved over, deleted and restored as a whole."""

    class Remarked(Message):
        """Something to tell the user about a paste."""

        def __init__(self, text: str, level: Level) -> None:
            super().__init__()
            self.text = text
            self.level: Level = level

    def __init__(self, count: Callable[[str], Awaitable[int]], placeholder: str) -> None:
        self.marks: list[Mark] = []
        self._count = count
        self._chips_made = 0
        self._copied = UserInput()
        super().__init__(placeholder=placeholder)

    @property
    def input(self) -> UserInput:
        return self.input_between(0, len(self.marks))

    @property
    def draft(self) -> str:
        return self.input.text

    @property
    def folded_size(self) -> int:
        """The number of characters that the chips stand for."""
        return sum(len(mark.part.text) for mark in set(self.marks) if isinstance(mark, Chip))

    def input_between(self, start: int, end: int) -> UserInput:
        text = self.text
        return UserInput(
            tuple(
                mark.part if isinstance(mark, Chip) else InputPart(text[first:last], mark)
                for mark, first, last in self._runs(start, end)
            )
        )

    def index_of(self, location: Location) -> int:
        row, column = location
        lines = self.document.lines
        before = sum(map(len, lines[:row])) + row
        return before + min(column, len(lines[row])) if row < len(lines) else len(self.marks)

    def set_draft(self, given: UserInput | str) -> None:
        self._chips_made = 0
        text, self.marks = self._folded(UserInput.of(given).parts)
        self.load_text(text)
        self.move_cursor(self.document.end)

    def put(self, parts: Iterable[InputPart], start: Location, end: Location) -> None:
        """Replaces a range, which Ctrl+Z undoes, and leaves the cursor behind the new text."""
        text, marks = self._folded(parts)
        self.edit(MarkedEdit(text, start, end, False, marks))

    def put_ahead(self, given: UserInput) -> None:
        if self.text:
            text, marks = self._folded([*given.parts, InputPart("\n\n")])
            self.edit(MarkedEdit(text, (0, 0), (0, 0), True, marks))
        else:
            self.set_draft(given)

    def paste(self, text: str) -> None:
        if len(text) > LONGEST_PASTE:
            refusal = f"Not pasted: over {LONGEST_PASTE:,} characters."
            self.post_message(self.Remarked(f"{refusal} Attach it as a file with @path.", "error"))
        else:
            self.put([pasted_part(text)], *self.selection)

    def copy_selection(self) -> str:
        """The selected text with its chips opened. Pasting it back restores its origins."""
        self._copied = self.input_between(*map(self.index_of, sorted(self.selection)))
        return self._copied.text

    def action_cut(self) -> None:
        if self.selection.is_empty:
            row = self.cursor_location[0]
            self.selection = Selection((row, 0), min((row + 1, 0), self.document.end))
        self.app.copy_to_clipboard(self.copy_selection())
        self.write("")

    def paste_copied(self) -> None:
        """Pastes what was last copied in the app."""
        if self.app.clipboard == self._copied.text:
            self.put(self._copied.parts, *self.selection)
        else:
            self.paste(self.app.clipboard)

    @property
    def chip_at_cursor(self) -> Chip | None:
        index = self.index_of(self.cursor_location)
        beside = self.marks[max(index - 1, 0) : index + 1]
        return next((mark for mark in beside if isinstance(mark, Chip)), None)

    def rewrite(self, chip: Chip, text: str) -> None:
        """Whatever comes out of an opened chip is data, since more may have been pasted into it."""
        origin = "pasted" if chip.part.is_typed else chip.part.origin
        self._swap(chip, *self._folded([InputPart(text, origin)]))

    def _folded(self, parts: Iterable[InputPart]) -> tuple[str, list[Mark]]:
        """The text to show for these parts, and its marks."""
        shown = ""
        marks: list[Mark] = []
        for part in parts:
            mark: Mark = part.origin
            if needs_chip(part):
                self._chips_made += 1
                mark = Chip(self._chips_made, part)
                self.run_worker(self._price(mark))
            text = mark.label() if isinstance(mark, Chip) else part.text.replace("\r\n", "\n")
            shown += text
            marks += [mark] * len(text)
        return shown, marks

    async def _price(self, chip: Chip) -> None:
        label = chip.label(await self._count(chip.part.text))
        self._swap(chip, label, [chip] * len(label))

    def _swap(self, chip: Chip, text: str, marks: list[Mark]) -> None:
        if chip in self.marks:
            start = self.marks.index(chip)
            before = self.text[:start]
            row, column = before.count("\n"), start - before.rfind("\n") - 1
            end = (row, column + self.marks.count(chip))
            self.edit(MarkedEdit(text, (row, column), end, True, marks))

    def _runs(self, start: int, end: int) -> Iterator[tuple[Mark, int, int]]:
        for mark, run in groupby(self.marks[start:end]):
            length = len(list(run))
            yield mark, start, start + length
            start += length

    def _chips_in(self, row: int) -> Iterator[tuple[int, int]]:
        """The columns at which each chip of that row starts and ends."""
        if self._chips_made and row < self.document.line_count:
            start = self.index_of((row, 0))
            for mark, first, last in self._runs(start, start + len(self.document[row])):
                if isinstance(mark, Chip):
                    yield first - start, last - start

    def _outside_chips(self, location: Location, *, forward: bool) -> Location:
        row, column = location
        for start, end in self._chips_in(row):
            if start < column < end:
                return row, end if forward else start
        return location

    def edit(self, edit: Edit) -> EditResult:
        """Textual's own edits come from keys, so their text is typed."""
        top = self._outside_chips(edit.top, forward=edit.top == edit.bottom)
        bottom = self._outside_chips(edit.bottom, forward=True)
        text, marks = edit.text, edit.marks if isinstance(edit, MarkedEdit) else None
        if marks is None:
            text, marks = self._folded([InputPart(text)])
        return super().edit(MarkedEdit(text, top, bottom, edit.maintain_selection_offset, marks))

    def validate_selection(self, selection: Selection) -> Selection:
        start, end = selection
        moved = self._outside_chips(end, forward=end > self.selection.end)
        return Selection(moved if start == end else start, moved)

    def get_line(self, line_index: int) -> Text:
        line = super().get_line(line_index)
        for span in self._chips_in(line_index):
            line.stylize(f"bold {self.app.theme_variables['part-attachments']}", *span)
        return line
