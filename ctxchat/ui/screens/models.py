"""The model picker: searches what the providers offer, and takes any other name as typed."""

from collections.abc import Iterable
from typing import ClassVar

from textual.binding import Binding, BindingType
from textual.widget import Widget

from ctxchat.core.chat import Chat
from ctxchat.core.errors import CtxchatError
from ctxchat.core.providers import catalog
from ctxchat.core.providers.catalog import CatalogModel
from ctxchat.ui.screens.dialog import Dialog
from ctxchat.ui.widgets.choices import Choices
from ctxchat.ui.widgets.field import Field
from ctxchat.ui.widgets.hints import Keys
from ctxchat.ui.widgets.lines import Caption, Row, column

WINDOW_CELLS, PRICE_CELLS = 11, 22
KEYS: Keys = (("Enter", "switch"), ("Ctrl+N", "add a key or a server"), ("Esc", "close"))


class ModelDialog(Dialog):
    """Lists models with their windows and prices, and switches to one."""

    BINDINGS: ClassVar[list[BindingType]] = [Binding("ctrl+n", "set_up")]

    def __init__(self, chat: Chat, search: str) -> None:
        super().__init__(chat, "Models", KEYS)
        self._known: list[CatalogModel] = []
        self._search = Field("Search, or type any PROVIDER/NAME", search)
        self._list = self.moving = Choices(self._row, "Asking the providers…")

    def contents(self) -> Iterable[Widget]:
        return self._search, Caption(_headings), self._list

    def on_mount(self) -> None:
        self.run_worker(self._load())

    async def _load(self) -> None:
        try:
            self._known = await catalog.models(self.chat.settings)
            self._list.empty = "No provider listed a model. Type a name, or press Ctrl+N."
        except CtxchatError as error:
            self._list.empty = str(error)
        self.on_input_changed()

    def on_input_changed(self) -> None:
        typed = self._search.value.strip()
        words = typed.lower().split()
        found = [model for model in self._known if all(w in model.id.lower() for w in words)]
        found.sort(key=lambda model: model.id != (typed or self.chat.settings.model))
        if len(words) == 1 and not any(model.id == typed for model in found):
            found.append(CatalogModel(typed, note="as typed"))
        self._list.offer(found)

    def on_input_submitted(self) -> None:
        self.on_choices_picked()

    def on_choices_picked(self) -> None:
        if model := self._list.chosen:
            self.close()
            self.command(f"/model {model.id}")

    async def action_set_up(self) -> None:
        self.close()
        await self.app.run_action("open('setup')")

    def _row(self, model: CatalogModel, width: int) -> Row:
        window = f"{model.window:,}" if model.window else ""
        priced = model.input_price is not None and model.output_price is not None
        price = f"{model.input_price:.2f} / {model.output_price:.2f}" if priced else model.note
        in_use = model.id == self.chat.settings.model
        return [
            (column(model.id, width - WINDOW_CELLS - PRICE_CELLS), "bold assistant" * in_use),
            (f"{window:>{WINDOW_CELLS}}{price:>{PRICE_CELLS}}", "muted"),
        ]


def _headings(width: int) -> list[Row]:
    figures = f"{'Window':>{WINDOW_CELLS}}{'$ a million in / out':>{PRICE_CELLS}}"
    return [[("  " + column("Model", width - 3 - len(figures)) + figures, "bold")]]
