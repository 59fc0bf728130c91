"""The session picker: search, preview, open, rename and delete."""

import asyncio
import time
from collections.abc import Iterable
from pathlib import PurePath
from typing import ClassVar, Literal

from textual.binding import Binding, BindingType
from textual.widget import Widget
from textual.widgets import Input

from ctxchat.core.chat import Chat
from ctxchat.core.errors import CtxchatError
from ctxchat.core.events import Event, Noticed, Reported, StatusChanged
from ctxchat.core.store.listing import SessionInfo
from ctxchat.core.text import counted
from ctxchat.core.threads import in_thread
from ctxchat.ui.screens.dialog import Dialog
from ctxchat.ui.widgets.choices import Choices
from ctxchat.ui.widgets.field import Field
from ctxchat.ui.widgets.hints import Keys
from ctxchat.ui.widgets.lines import Caption, Row, column, fit, paragraph, width_of

Mode = Literal["pick", "rename", "delete"]

MOST_LISTED = 1000
PREVIEW_ROWS = 3
SEARCH = "Search titles and everything said"
KEYS: dict[Mode, Keys] = {
    "pick": (("Enter", "open"), ("F2", "rename"), ("Ctrl+D", "delete"), ("Esc", "close")),
    "rename": (("Enter", "save the title"), ("Esc", "cancel")),
    "delete": (("y", "delete for good"), ("Esc", "keep it")),
}


class SearchField(Field):
    """Leaves Ctrl+D to the dialog."""

    BINDINGS: ClassVar[list[BindingType]] = [Binding("ctrl+d", "screen.ask('delete')")]


class SessionDialog(Dialog):
    """Lists the sessions that match a search."""

    BINDINGS: ClassVar[list[BindingType]] = [
        Binding("f2,ctrl+r", "ask('rename')"),
        Binding("ctrl+d", "ask('delete')"),
        Binding("y", "delete"),
        Binding("n,enter", "begin('pick')"),
    ]

    def __init__(self, chat: Chat, search: str) -> None:
        super().__init__(chat, "Sessions", KEYS["pick"])
        self._mode: Mode = "pick"
        self._subject: SessionInfo | None = None  # of the renaming or deleting
        self._search = SearchField(SEARCH, search)
        self._new_title = Field("New title")
        self._new_title.display = False
        self._list = self.moving = Choices(self._row)
        self._preview = Caption(self._preview_rows)
        self._fetching = asyncio.Lock()
        self._searched: str | None = None

    def contents(self) -> Iterable[Widget]:
        return self._search, self._new_title, self._list, self._preview

    def on_mount(self) -> None:
        self._load()

    def on_chat_event(self, event: Event) -> None:
        super().on_chat_event(event)
        if isinstance(event, Noticed | Reported | StatusChanged) and self._mode == "pick":
            self._load(self._list.index)

    def _load(self, index: int = 0) -> None:
        self._searched = self._search.value
        self.run_worker(self._fetch(self._searched, index))

    async def _fetch(self, search: str, index: int) -> None:
        async with self._fetching:
            if search != self._searched:
                return
            try:
                found = await in_thread(self.chat.store.sessions, search, MOST_LISTED)
            except CtxchatError as error:
                self.hints.flash(str(error), "error")
            else:
                self._list.empty = "No session matches."
                self._list.offer(found, index)

    async def _listed(self) -> None:
        """Waits until the list answers what is typed, so that a quick key acts on the right row."""
        self.on_input_changed()
        for worker in [worker for worker in self.workers if worker.node is self]:
            await worker.wait()

    def on_input_changed(self) -> None:
        if self._search.value != self._searched:
            self._load()

    async def on_input_submitted(self, event: Input.Submitted) -> None:
        if self._mode == "pick":
            await self._listed()
            self.on_choices_picked()
        elif (session := self._list.chosen) and event.value.strip():
            self.action_begin("pick")
            self.command(f"/session rename {session.id} {event.value}")

    def on_choices_moved(self) -> None:
        if self._mode != "pick" and self._list.chosen is not self._subject:
            self.action_begin("pick")
        self._preview.update()

    def on_choices_picked(self) -> None:
        if session := self._list.chosen:
            self.close()
            sought = self._search.value.strip()
            # Words can match apart, or in the title, where the transcript would find nothing.
            sought = sought if sought.casefold() in session.preview.casefold() else ""
            if session.id != self.chat.stored.id:
                self.command(f"/session resume {session.id}", then_find=sought)
            elif sought:
                self.command(f"/find {sought}")

    async def action_ask(self, mode: Mode) -> None:
        await self._listed()
        self.action_begin(mode)

    def action_begin(self, mode: Mode) -> None:
        session = self._subject = self._list.chosen
        self._mode = mode = mode if session else "pick"
        self._search.display, self._new_title.display = mode != "rename", mode == "rename"
        self._new_title.value = fit(session.title, 200) if session else ""
        self._new_title.select_all()
        self.set_focus({"pick": self._search, "rename": self._new_title}.get(mode))
        self.hints.show_keys(KEYS[mode])
        self._preview.update()

    def action_delete(self) -> None:
        if self._mode == "delete" and (session := self._list.chosen):
            self.action_begin("pick")
            self.command(f"/session delete {session.id}")

    def action_back(self) -> None:
        if self._mode == "pick":
            self.close()
        else:
            self.action_begin("pick")

    def _row(self, session: SessionInfo, width: int) -> Row:
        marks: Row = [(" ✗ damaged", "outcome-failed")] if session.damaged else []
        marks += [(" open", "assistant")] if session.id == self.chat.stored.id else []
        folder = column(PurePath(session.short_folder).name or session.short_folder, width // 5)
        size = counted(session.messages, "message")
        marks += [(f"  {folder}{size:>14}{ago(session.updated):>12}", "muted")]
        title = session.title or session.preview or "Untitled"
        return [(column(title, width - width_of(marks)), ""), *marks]

    def _preview_rows(self, width: int) -> list[Row]:
        rows: list[Row] = [[("─" * width, "faint")]]
        if session := self._list.chosen:
            rows.append(
                [("  " + fit(f"{session.id} · {session.short_folder}", width - 2), "muted")]
            )
            text, style = " ".join(session.preview.split()), ""
            if self._mode == "delete":
                text = f"Delete “{fit(session.title, 40)}” for good? This cannot be undone. y / n"
                style = "bold outcome-failed"
            rows += paragraph(text, style, width)
        return (rows + [[]] * (PREVIEW_ROWS + 1))[: PREVIEW_ROWS + 2]


def ago(moment: float) -> str:
    minutes = int(time.time() - moment) // 60
    if minutes < 60:
        return f"{minutes} min ago" if minutes > 0 else "just now"
    if minutes < 24 * 60:
        return f"{minutes // 60} h ago"
    return time.strftime("%Y-%m-%d", time.localtime(moment)) if moment > 0 else ""
