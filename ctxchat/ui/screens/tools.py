"""/tools: what each tool and server costs in every request, with switches."""

from collections.abc import Iterable, Iterator
from typing import ClassVar, NamedTuple

from textual.binding import Binding, BindingType
from textual.widget import Widget

from ctxchat.core.chat import Chat
from ctxchat.core.errors import CtxchatError
from ctxchat.core.events import EntryLogged, Event, Noticed
from ctxchat.core.tools.contract import ToolCost
from ctxchat.ui.screens.dialog import Dialog
from ctxchat.ui.widgets.choices import Choices
from ctxchat.ui.widgets.lines import Caption, Row, column, fit, paragraph

NOTES = {"deferred": "loaded when needed", "narrowed": "left out to fit", "off": "off", "on": ""}


class Switch(NamedTuple):
    """A row of the tools dialog: one tool, or all those of a server."""

    name: str  # as /tools takes it; empty for the built-in group
    on: bool
    tokens: int
    note: str
    group: bool = False


def switches(costs: list[ToolCost]) -> Iterator[Switch]:
    for server in dict.fromkeys(cost.server for cost in costs):
        tools = [cost for cost in costs if cost.server == server]
        problem = next((tool.problem for tool in tools if tool.problem), "")
        on = any(tool.state != "off" for tool in tools)
        yield Switch(server, on, sum(tool.tokens for tool in tools), problem, group=True)
        for tool in tools:
            if tool.name and not tool.problem:
                yield Switch(tool.name, tool.state != "off", tool.tokens, NOTES[tool.state])


class ToolDialog(Dialog):
    """Lists the tools with their costs, and switches them on and off."""

    BINDINGS: ClassVar[list[BindingType]] = [Binding("space,enter", "switch")]

    def __init__(self, chat: Chat) -> None:
        super().__init__(chat, "Tools", (("Space", "switch on or off"), ("Esc", "close")))
        self._sent = 0
        self._list = self.moving = Choices(_row, "Counting…")
        self._total = Caption(self._total_rows)

    def contents(self) -> Iterable[Widget]:
        return self._total, self._list

    def on_mount(self) -> None:
        self.run_worker(self._load(), exclusive=True)

    def on_chat_event(self, event: Event) -> None:
        super().on_chat_event(event)
        if isinstance(event, EntryLogged | Noticed):
            self.on_mount()

    async def _load(self) -> None:
        try:
            costs, self._list.empty = await self.chat.tool_costs(), "No tools are offered."
        except CtxchatError as error:
            costs, self._list.empty = [], str(error)
        self._sent = sum(cost.tokens for cost in costs if cost.state == "on")
        self._list.offer(list(switches(costs)), self._list.index)
        self._total.update()

    def _total_rows(self, width: int) -> list[Row]:
        words = f"The tools that are on take {self._sent:,} tokens of every request.\n"
        return paragraph(words, "muted", width)

    def on_choices_picked(self) -> None:
        self.action_switch()

    def action_switch(self) -> None:
        if (switch := self._list.chosen) and switch.name:
            self.command(f"/tools {'off' if switch.on else 'on'} {switch.name}")


def _row(switch: Switch, width: int) -> Row:
    mark = ("● ", "outcome-success") if switch.on else ("○ ", "muted")
    indent, cells = "" if switch.group else "  ", min(44, width // 2)
    style = "bold" if switch.group else "" if switch.on else "muted"
    return [
        (indent, ""),
        mark,
        (column(switch.name or "Built in", cells - len(indent)), style),
        (f"{switch.tokens:>8,}  ", style),
        (fit(switch.note, width - cells - 12), "outcome-failed" if switch.group else "muted"),
    ]
