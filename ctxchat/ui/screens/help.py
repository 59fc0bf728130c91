"""The commands and keys, from their tables."""

from collections.abc import Iterable

from textual.widget import Widget

from ctxchat.core.chat import Chat
from ctxchat.core.commands.table import COMMANDS, Command
from ctxchat.ui.keys import KEYS
from ctxchat.ui.screens.dialog import Dialog
from ctxchat.ui.widgets.lines import Row, column, paragraph
from ctxchat.ui.widgets.pager import Scroller

IN_A_MESSAGE = (
    ("@PATH", "Attach a file or a folder; dragging a file in does the same"),
    ("@PATH:10-20", "Attach those lines"),
    ("@https://…", "Attach the text of a web page"),
    ("!COMMAND", "Run a shell command and add its output to the chat"),
)


class Manual(Scroller):
    """The text of the help dialog."""

    def __init__(self, skills: list[Command]) -> None:
        super().__init__()
        sections = {
            "Commands": [(command.usage, command.summary) for command in COMMANDS],
            "Skills": [(f"/{skill.name}", skill.summary) for skill in skills],
            "In a message": list(IN_A_MESSAGE),
            "Keys": [(key.label, key.summary) for key in KEYS],
        }
        self._sections = {heading: pairs for heading, pairs in sections.items() if pairs}

    def lay_out(self, width: int) -> list[Row]:
        rows: list[Row] = []
        for heading, pairs in self._sections.items():
            rows.append([(f" {heading}", "bold")])
            cells = min(width // 2, max(len(name) for name, _ in pairs) + 2)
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
        self.moving = Manual(self.chat.skills)
        yield self.moving
