"""A text area that does not blink, and that acts on its keys in the order in which they came."""

from rich.text import Text
from textual import events
from textual.widget import Widget
from textual.widgets import TextArea

from ctxchat.compat.textual import run_binding
from ctxchat.core.text import visible


async def run_binding_now(widget: Widget, event: events.Key) -> None:
    """Textual runs a binding after the key has bubbled up, when later letters are in already."""
    if not event.is_printable:
        event.stop()
        event.prevent_default()
        await run_binding(widget.app, event.key)


class Area(TextArea):
    """A text area that can hold any text without its control characters reaching the terminal."""

    def __init__(self, text: str = "", placeholder: str = "") -> None:
        super().__init__(text, placeholder=placeholder, compact=True, highlight_cursor_line=False)
        self.set_reactive(TextArea.cursor_blink, False)
        self.set_reactive(TextArea.match_cursor_bracket, False)

    def get_line(self, line_index: int) -> Text:
        return Text(visible(self.document.get_line(line_index)), end="", no_wrap=True)

    def write(self, text: str) -> None:
        """Puts text in as typing would."""
        self.replace(text, *self.selection, maintain_selection_offset=False)

    async def take_key(self, key: str) -> bool:
        """Returns whether it handled the key, which then goes no further."""
        if key == "enter":
            self.write("\n")
        return key == "enter"

    async def on_key(self, event: events.Key) -> None:
        if await self.take_key(event.key):
            event.stop()
            event.prevent_default()
        else:
            await run_binding_now(self, event)
