"""A text area that can hold any text without its control characters reaching the terminal."""

from rich.text import Text
from textual import events
from textual.widgets import TextArea

from ctxchat.core.text import visible
from ctxchat.ui.widgets.field import run_binding_now


class Area(TextArea):
    def __init__(self, text: str = "", placeholder: str = "") -> None:
        super().__init__(text, placeholder=placeholder, compact=True, highlight_cursor_line=False)
        self.set_reactive(TextArea.cursor_blink, False)
        self.set_reactive(TextArea.match_cursor_bracket, False)

    def get_line(self, line_index: int) -> Text:
        return Text(visible(self.document.get_line(line_index)), end="", no_wrap=True)

    def write(self, text: str) -> None:
        """Puts text in as typing would."""
        self.replace(text, *self.selection, maintain_selection_offset=False)

    def take_key(self, key: str) -> bool:
        """Whether it dealt with the key, which then goes no further."""
        if key == "enter":
            self.write("\n")
        return key == "enter"

    async def on_key(self, event: events.Key) -> None:
        if self.take_key(event.key):
            event.stop()
            event.prevent_default()
        else:
            await run_binding_now(self, event)
