"""A one-line input that does not blink, and acts on its keys in the order they came."""

from textual import events
from textual.widget import Widget
from textual.widgets import Input


async def run_binding_now(widget: Widget, event: events.Key) -> None:
    """Textual runs a binding after the key has bubbled up, when later letters are in already."""
    if not event.is_printable:
        event.stop()
        event.prevent_default()
        await widget.app._check_bindings(event.key)


class Field(Input):
    def __init__(self, placeholder: str, value: str = "") -> None:
        super().__init__(value, placeholder, compact=True, select_on_focus=False)
        self.cursor_blink = False

    async def on_key(self, event: events.Key) -> None:
        await run_binding_now(self, event)
