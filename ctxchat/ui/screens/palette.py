"""The command palette: finds a command by its name or by what it does."""

from collections.abc import Iterable

from textual.widget import Widget

from ctxchat.core.chat import Chat
from ctxchat.ui.composer.menu import Completion, commands_for, paint
from ctxchat.ui.composer.widget import Composer
from ctxchat.ui.screens.dialog import Dialog
from ctxchat.ui.widgets.choices import Choices
from ctxchat.ui.widgets.field import Field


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
