"""What the dialogs share: a heading, key hints, Esc to close, and the meter left in view."""

from collections.abc import Iterable
from typing import TYPE_CHECKING, Any, ClassVar

from textual.app import ComposeResult
from textual.binding import Binding, BindingType
from textual.containers import Vertical
from textual.message import Message
from textual.screen import ModalScreen
from textual.widget import Widget

from ctxchat.core.chat import Chat
from ctxchat.core.events import ApprovalRequested, Event, Noticed
from ctxchat.ui.widgets.hints import Hints, Keys

if TYPE_CHECKING:
    from ctxchat.ui.widgets.choices import Choices
    from ctxchat.ui.widgets.pager import Scroller

FAR = 10**9


class Dialog(ModalScreen[None], inherit_bindings=False):
    """A screen that opens over the transcript."""

    DEFAULT_CSS = """
    Dialog {
        background: transparent;
        overflow: hidden hidden;
        & > Vertical {
            height: 1fr;
            margin-bottom: 2;
            padding: 1 1 0 1;
            background: $background;
            border-top: solid $faint;
            border-title-color: $user;
            border-title-style: bold;
        }
        & > Hints { background: $background; }
        Field { margin-bottom: 1; padding: 0 2; }
        Choices, Scroller, Area { height: 1fr; }
    }
    """
    BINDINGS: ClassVar[list[BindingType]] = [
        Binding("escape,ctrl+c", "back"),
        Binding("up", "move(-1)"),
        Binding("down", "move(1)"),
        Binding("pageup", "page(-1)"),
        Binding("pagedown", "page(1)"),
        Binding("home", f"move({-FAR})"),
        Binding("end", f"move({FAR})"),
    ]

    class Commanded(Message):
        """Asks the app to run a command that the user did not type."""

        def __init__(self, text: str, then_find: str) -> None:
            super().__init__()
            self.text = text
            self.then_find = then_find  # in the session that it opens

    def __init__(self, chat: Chat, heading: str, keys: Keys) -> None:
        super().__init__()
        self.chat = chat
        self.hints = Hints(keys)
        self.moving: Choices[Any] | Scroller | None = None  # what the arrow keys move
        self._heading = heading

    def contents(self) -> Iterable[Widget]:
        raise NotImplementedError

    def compose(self) -> ComposeResult:
        body = Vertical(*self.contents())
        body.border_title = self._heading
        yield from (body, self.hints)

    def on_chat_event(self, event: Event) -> None:
        """Gets the chat's events while it covers the transcript."""
        if isinstance(event, Noticed):
            self.hints.flash(event.text, event.level)
        elif isinstance(event, ApprovalRequested):
            self.hints.flash("A tool waits for your approval. Esc goes back to it.", "warning", 60)

    def command(self, text: str, then_find: str = "") -> None:
        self.app.post_message(self.Commanded(text, then_find))

    def close(self) -> None:
        if self.is_active:
            self.dismiss()

    def action_back(self) -> None:
        self.close()

    def action_move(self, rows: int) -> None:
        if self.moving:
            self.moving.move(rows)

    def action_page(self, direction: int) -> None:
        if self.moving:
            self.moving.move(direction * max(1, self.moving.size.height - 1))
