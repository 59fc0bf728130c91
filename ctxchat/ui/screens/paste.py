"""Shows what a paste chip holds, for editing."""

from collections.abc import Iterable

from textual import events
from textual.widget import Widget

from ctxchat.core.chat import Chat
from ctxchat.ui.composer.chips import ChipArea
from ctxchat.ui.composer.pastes import Chip, as_copied
from ctxchat.ui.screens.dialog import Dialog
from ctxchat.ui.widgets.area import Area

LONGEST_EDITED = 500_000  # characters; the text area takes about a second for each million


class PasteArea(Area):
    """A text area in which Tab types a tab."""

    def on_paste(self, event: events.Paste) -> None:
        event.text = as_copied(event.text)

    async def take_key(self, key: str) -> bool:
        if key == "tab":
            self.write("\t")
        return key == "tab" or await super().take_key(key)


class PasteDialog(Dialog):
    """Edits a chip's text, and puts the result back into the composer on Esc."""

    def __init__(self, chat: Chat, composer: ChipArea, chip: Chip) -> None:
        super().__init__(chat, "Edit the paste", (("Esc", "done"), ("Ctrl+Z", "undo")))
        self._composer, self._chip = composer, chip
        self._area = PasteArea(chip.part.text)
        self._opened_with = self._area.text

    def contents(self) -> Iterable[Widget]:
        yield self._area

    def action_back(self) -> None:
        if self._area.text != self._opened_with:
            self._composer.rewrite(self._chip, self._area.text)
        self.close()
