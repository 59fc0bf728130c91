"""The input of one line. It stands apart from `area.py`, since the first frame needs none."""

from textual import events
from textual.widgets import Input

from ctxchat.core.text import one_line, visible
from ctxchat.ui.widgets.area import run_binding_now

LONGEST_FIELD = 4000


class Field(Input):
    """An input of one line."""

    def __init__(self, placeholder: str, value: str = "") -> None:
        super().__init__(value, placeholder, compact=True, select_on_focus=False)
        self.cursor_blink = False

    async def on_key(self, event: events.Key) -> None:
        await run_binding_now(self, event)

    def on_paste(self, event: events.Paste) -> None:
        event.text = visible(one_line(event.text, LONGEST_FIELD))
