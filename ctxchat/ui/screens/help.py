"""The dialogs that show what the app can do: the help, and the palette of commands."""

from collections.abc import Iterable

from textual.widget import Widget

from ctxchat.core.chat import Chat
from ctxchat.core.commands.table import COMMANDS, Command
from ctxchat.ui.composer.menu import Completion, commands_for, paint
from ctxchat.ui.composer.widget import Composer
from ctxchat.ui.keys import KEYS
from ctxchat.ui.screens.dialog import Dialog
from ctxchat.ui.widgets.choices import Choices
from ctxchat.ui.widgets.field import Field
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


class PaletteDialog(Dialog):
    """A command that may not run as it stands goes into the composer instead."""

    def __init__(self, chat: Chat, composer: Composer) -> None:
        super().__init__(chat, "Commands", (("↑↓", "choose"), ("Enter", "take"), ("Esc", "close")))
        self._composer = composer
        self._search = Field("Search the commands")
        self._list: Choices[Completion] = Choices(paint, "No command matches.")
        self._list.items, self.moving = commands_for("/", chat), self._list
        self._searched = ""

    def contents(self) -> Iterable[Widget]:
        return self._search, self._list

    def on_input_changed(self) -> None:
        typed = self._search.value.strip().lower().removeprefix("/")
        if typed != self._searched:
            self._searched = typed
            named = commands_for(f"/{typed}", self.chat)
            every = commands_for("/", self.chat)
            others = [c for c in every if c.text not in {n.text for n in named}]
            words = typed.split()
            described = [
                c for c in others if all(w in f"{c.label} {c.summary}".lower() for w in words)
            ]
            self._list.offer(named + described)

    def on_input_submitted(self) -> None:
        self.on_input_changed()
        self._take(chosen=self._list.moved)

    def on_choices_picked(self) -> None:
        self._take(chosen=True)

    def _take(self, *, chosen: bool) -> None:
        if not (completion := self._list.chosen):
            return
        self.close()
        if completion.may_run(chosen=chosen):
            self.command(completion.text.strip())
        else:
            if self._composer.text:
                self._composer.shelve()
            self._composer.set_draft(completion.text)
