"""The commands and keys, from their tables."""

from collections.abc import Iterable

from textual.widget import Widget

from ctxchat.core.chat import Chat
from ctxchat.core.commands.table import COMMANDS
from ctxchat.ui.keys import KEYS
from ctxchat.ui.screens.dialog import Dialog
from ctxchat.ui.widgets.lines import Row, column, paragraph
from ctxchat.ui.widgets.pager import Scroller

IN_A_MESSAGE = (
    ("@PATH", "Attach a text file, a PDF or an image"),
    ("!COMMAND", "Run a shell command and add its output to the chat"),
)
SECTIONS = {
    "Commands": [(command.usage, command.summary) for command in COMMANDS],
    "In a message": list(IN_A_MESSAGE),
    "Keys": [(key.label, key.summary) for key in KEYS],
}


class Manual(Scroller):
    """The text of the help dialog."""

    def lay_out(self, width: int) -> list[Row]:
        rows: list[Row] = []
        for heading, pairs in SECTIONS.items():
            rows.append([(f" {heading}", "bold")])
            cells = max(len(name) for name, _ in pairs) + 2
            for name, summary in pairs:
                for index, line in enumerate(paragraph(summary, "", width - cells - 2, 0)):
                    rows.append([("  " + column("" if index else name, cells), "assistant"), *line])
            rows.append([])
        return rows


class HelpDialog(Dialog):
    """Lists the commands and the keys."""

    def __init__(self, chat: Chat) -> None:
        super().__init__(chat, "Help", (("↑↓ PgUp PgDn", "scroll"), ("Esc", "close")))

    def contents(self) -> Iterable[Widget]:
        self.moving = Manual()
        yield self.moving
