"""The bar that searches the transcript as you type."""

from typing import ClassVar

from textual.app import ComposeResult
from textual.binding import Binding, BindingType
from textual.containers import Horizontal
from textual.message import Message
from textual.widgets import Input, Static

from ctxchat.ui.transcript.widget import Transcript
from ctxchat.ui.widgets.field import Field


class FindBar(Horizontal):
    """The search field, with the number of the current match."""

    DEFAULT_CSS = """
    FindBar { height: 1; padding: 0 1; background: $surface; }
    FindBar Static { width: auto; color: $muted; padding-right: 1; }
    FindBar Field { width: 1fr; }
    """
    BINDINGS: ClassVar[list[BindingType]] = [
        Binding("up,ctrl+f", "step(-1)"),
        Binding("down,shift+enter", "step(1)"),
        Binding("escape,ctrl+c", "close"),
    ]

    class Closed(Message):
        """The user has left the bar."""

        pass

    def __init__(self, transcript: Transcript, text: str) -> None:
        super().__init__()
        self._transcript = transcript
        self._field = Field("text to find", text)
        self._count = Static(markup=False)
        self._sought = ""

    def compose(self) -> ComposeResult:
        yield from (Static("Find"), self._field, self._count)

    def on_mount(self) -> None:
        self.screen.set_focus(self._field)

    async def on_input_changed(self, event: Input.Changed) -> None:
        if self._field.value != self._sought:
            await self.action_step(-1)

    async def on_input_submitted(self, event: Input.Submitted) -> None:
        await self.action_step(-1)

    async def action_step(self, direction: int) -> None:
        self._sought = self._field.value
        index, total = await self._transcript.find(self._sought, direction)
        nothing = "no match" if self._field.value else ""
        self._count.update(f"{index} of {total}" if total else nothing)

    async def action_close(self) -> None:
        await self._transcript.find("", 0)
        self.post_message(self.Closed())
