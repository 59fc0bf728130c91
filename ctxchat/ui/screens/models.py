"""Choosing a model: the picker, and the first run's choice of a local model, a key or a server."""

from collections.abc import Iterable
from typing import ClassVar, NamedTuple

from msgspec.structs import replace
from textual import events
from textual.binding import Binding, BindingType
from textual.widget import Widget

from ctxchat.core.chat import Chat
from ctxchat.core.config.presets import PRESETS
from ctxchat.core.errors import CtxchatError
from ctxchat.core.events import Event, Working
from ctxchat.core.providers import catalog
from ctxchat.core.providers.catalog import CatalogModel
from ctxchat.core.providers.setup import KEY_PROVIDERS, LOCAL_MODELS, Choice
from ctxchat.ui.screens.dialog import Dialog
from ctxchat.ui.widgets.activity import progress_bar
from ctxchat.ui.widgets.area import Area
from ctxchat.ui.widgets.choices import Choices
from ctxchat.ui.widgets.field import Field
from ctxchat.ui.widgets.hints import Keys
from ctxchat.ui.widgets.lines import Caption, Row, column, fit, paragraph

WINDOW_CELLS, PRICE_CELLS = 11, 22
PICKING: Keys = (("Enter", "switch"), ("Ctrl+N", "add a key or a server"), ("Esc", "close"))

WELCOME = "Choose where the answers come from. It is remembered, and /model changes it.\n"
CHOOSING: Keys = (("↑↓", "choose"), ("Enter", "take it"), ("Esc", "later"))
ENTERING: Keys = (("Enter", "check and save"), ("Esc", "back"))
KEPT = "Your message is kept. First choose a model: Enter takes the marked one."
LABEL_CELLS = 42


class ModelDialog(Dialog):
    """Lists models with their windows and prices, and switches to one."""

    BINDINGS: ClassVar[list[BindingType]] = [Binding("ctrl+n", "set_up")]

    def __init__(self, chat: Chat, search: str) -> None:
        super().__init__(chat, "Models", PICKING)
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


class Option(NamedTuple):
    """A row of the setup dialog."""

    label: str
    note: str
    detail: str
    choice: Choice  # its value is asked for if it has none
    asks: str = ""


def options() -> list[Option]:
    local = [
        Option(
            f"Run {model.name.rpartition('/')[2].removesuffix('-GGUF')} here",
            f"{model.size} download",
            f"{model.blurb} Free, private, and offline once downloaded.",
            Choice("local", value=model.name),
        )
        for model in LOCAL_MODELS
    ]
    keyed = [
        Option(
            f"Use a key for {PRESETS[name].title}",
            PRESETS[name].default_model,
            "The key is kept in your system's keyring, and sent to that provider only.",
            Choice("key", name),
            asks="Paste the key",
        )
        for name in KEY_PROVIDERS
    ]
    server = Option(
        "Connect to a server",
        "by its address",
        "Anything that speaks OpenAI Chat Completions: llama.cpp, vLLM, LM Studio, a gateway.",
        Choice("server"),
        asks="Its address, such as http://localhost:8080/v1",
    )
    return [*local, *keyed, server]


class SetupDialog(Dialog):
    """Asks where answers should come from, and checks the choice before it is saved."""

    DEFAULT_CSS = "SetupDialog Choices { margin-bottom: 1; } SetupDialog Field { display: none; }"
    BINDINGS: ClassVar[list[BindingType]] = [Binding("enter", "take")]
    AUTO_FOCUS = ""

    def __init__(self, chat: Chat, composer: Area) -> None:
        super().__init__(chat, "Welcome to ctxchat", CHOOSING)
        self._composer = composer
        self._writing = bool(composer.text)  # then an Enter was probably meant for the message
        self._taken: Option | None = None
        self._status = ("", "")
        self._fraction: float | None = None
        self._list: Choices[Option] = Choices(_row)
        self._list.items, self.moving = options(), self._list
        self._list.styles.height = len(self._list.items)
        self._value = Field("")
        self._detail = Caption(self._detail_rows)

    def contents(self) -> Iterable[Widget]:
        welcome = Caption(lambda width: paragraph(WELCOME, "", width))
        return welcome, self._list, self._value, self._detail

    def _detail_rows(self, width: int) -> list[Row]:
        text, style = self._status if self._status[0] else (self._option.detail, "muted")
        return [*paragraph(text, style, width), [(" ", ""), *progress_bar(self._fraction)]]

    @property
    def _option(self) -> Option:
        return self._list.items[self._list.index]

    def _say(self, text: str, style: str = "", fraction: float | None = None) -> None:
        self._status, self._fraction = (text, style), fraction
        self._detail.update()

    def on_chat_event(self, event: Event) -> None:
        super().on_chat_event(event)
        if isinstance(event, Working) and event.label and self._list.disabled:
            self._say(event.label, "assistant", event.fraction)

    def _lock(self, locked: bool) -> None:
        """While a choice is tried, a stray key must not start another download."""
        self._list.disabled, self.moving = locked, None if locked else self._list

    def _ask(self, asking: bool) -> None:
        self._value.display, self._value.value = asking, ""
        self._value.placeholder = self._option.asks
        self._value.password = self._option.choice.kind == "key"
        self.set_focus(self._value if asking else None)
        self.hints.show_keys(ENTERING if asking else CHOOSING)

    def on_key(self, event: events.Key) -> None:
        """The dialog can open in mid-sentence, so letters go on into the composer."""
        if event.is_printable and event.character and not self._value.display:
            self._composer.write(event.character)
            self._writing = True
            self.hints.flash(KEPT)

    def on_choices_moved(self) -> None:
        if self._option != self._taken:  # news of a move can arrive after the Enter that followed
            self._start_over()

    def action_move(self, rows: int) -> None:
        super().action_move(rows)
        self._writing = False

    def _start_over(self) -> None:
        self._writing, self._taken = False, None
        self._ask(False)
        self._say("")

    def on_choices_picked(self) -> None:
        self.action_take()

    def action_take(self) -> None:
        if self._list.disabled:
            return
        if self._writing:
            self._writing = False
            self.hints.flash(KEPT)
        elif self._option.asks:
            self._taken = self._option
            self._ask(True)
        else:
            self.run_worker(self._apply(self._option.choice), exclusive=True)

    def on_input_submitted(self) -> None:
        if value := self._value.value.strip():
            self.run_worker(self._apply(replace(self._option.choice, value=value)), exclusive=True)

    def action_back(self) -> None:
        if self._value.display and not self._list.disabled:
            self._start_over()
        else:
            self.close()

    async def _apply(self, choice: Choice) -> None:
        self._say("Checking…", "assistant")
        self._lock(True)
        try:
            await self.chat.set_up(choice)
        except CtxchatError as error:
            self._lock(False)
            offer = ""
            if choice.kind == "local" and self._list.index == 0:
                self._list.index, offer = 1, "\n\nEnter takes the smaller model instead."
                self._list.redraw()
            self._say(f"{error}{offer}", "outcome-failed")
        else:
            self.close()


def _row(option: Option, width: int) -> Row:
    return [
        (column(option.label, LABEL_CELLS), ""),
        (fit(option.note, width - LABEL_CELLS), "muted"),
    ]
