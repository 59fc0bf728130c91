"""The terminal app: routes the chat's events to the widgets, and opens screens."""

import gc
from typing import Literal, assert_never

from textual import events

from ctxchat.core import events as e
from ctxchat.core.chat import Chat
from ctxchat.core.entries import ToolResult
from ctxchat.core.errors import CtxchatError
from ctxchat.core.threads import in_thread
from ctxchat.core.user_input import UserInput
from ctxchat.ui.attention import Attention
from ctxchat.ui.chat_screen import ChatScreen
from ctxchat.ui.composer.history import History
from ctxchat.ui.screens.dialog import Dialog
from ctxchat.ui.terminal import THEMES, TerminalApp

DialogName = Literal["help", "sessions", "models", "setup", "context", "tools", "palette"]


class ChatApp(TerminalApp):
    """Shows one chat: its main screen, and any dialog on top of it."""

    TITLE = "ctxchat"
    CSS_PATH = "app.tcss"
    ENABLE_COMMAND_PALETTE = False  # ours never runs a command on a loose match

    def __init__(self, chat: Chat, first: UserInput | None = None, *, pick: bool = False) -> None:
        super().__init__(chat.settings.ui.theme)
        self.chat = chat
        self._first, self._pick = first, pick
        self._commanded = self._then_find = ""
        self.attention = Attention(self._call_back)

    def get_default_screen(self) -> ChatScreen:
        self.main = ChatScreen(self.chat)
        return self.main

    def on_ready(self) -> None:
        self.main.call_later(self._begin)  # This runs after the first frame is painted.

    def _begin(self) -> None:
        if not gc.isenabled():
            gc.freeze()  # What start-up made stays for good, so collections can skip it.
            gc.enable()
        self.chat.start()
        self.app_resume_signal.subscribe(self, lambda _: self.attention.refresh_title())
        self.run_worker(self._follow())
        if self._pick:
            self.action_open("sessions")
        if self._first and self._pick:  # It waits in the composer until there is a session for it.
            self.main.composer.put_ahead(self._first)
        elif self._first:
            self.chat.submit(self._first)

    async def _follow(self) -> None:
        async for event in self.chat.events():
            if not self.is_running:
                return  # The screens are being taken down.
            self._show(event)
            self.attention.take(event)
            if not isinstance(event, e.TextDelta | e.ReasoningDelta | e.MeterMoved):
                self.main.update_state()
            if isinstance(self.screen, Dialog):
                self.screen.on_chat_event(event)

    def _show(self, event: e.Event) -> None:
        main = self.main
        match event:
            case e.TextDelta() | e.ReasoningDelta():
                main.transcript.show(event)
                phase = "Answering" if isinstance(event, e.TextDelta) else "Thinking"
                main.activity.show_phase(phase, spinning=False)
            case e.MeterMoved():
                main.meter.show_reading(event)
            case e.EntryLogged(ToolResult(call)):
                main.transcript.show(event)
                main.activity.end_call(call)
            case e.EntryLogged() | e.ToolPrinted() | e.Noticed() | e.Reported():
                main.transcript.show(event)
            case e.ToolStarted(call):
                main.transcript.show(event)
                main.activity.begin_call(call)
            case e.TurnStarted():
                main.activity.begin_turn()
            case e.Budget():
                main.activity.await_model()
            case e.TurnEnded():
                main.transcript.show(event)
                main.activity.show_phase("")
                main.release_frames()
            case e.Working():
                main.activity.show_work(event)
            case e.Retrying():
                main.activity.show_retry(event)
            case e.CompressionProgressed(step):
                main.activity.show_compression(step or "starting")
            case e.CompressionEnded():
                main.activity.show_compression("")
            case e.ApprovalRequested():
                main.approvals.ask(event)
                main.activity.show_phase("Waiting for your answer", spinning=False)
            case e.ApprovalClosed(call_id):
                main.approvals.withdraw(call_id)
            case e.QueueChanged():
                main.plan_and_queue.show_queue(event)
            case e.TextReturned():
                self._take_back(event.input)
            case e.StatusChanged():
                main.meter.show_status(event)
                main.activity.show_title(event.title)
                main.plan_and_queue.show_plan(event.plan)
            case e.SessionOpened():
                self._show_session()
            case e.ScreenRequested(screen, argument):
                self.action_open(screen, argument)
            case e.QuitRequested():
                self.call_later(self.action_quit)
            case _:
                assert_never(event)

    def _show_session(self) -> None:
        main = self.main
        main.transcript.open(self.chat.stored)
        main.composer.sent = History(self.chat)
        main.approvals.withdraw()
        self._save_draft()
        if sought := self._then_find:
            self._then_find = ""
            main.action_find(sought)

    def on_dialog_commanded(self, message: Dialog.Commanded) -> None:
        self._commanded, self._then_find = message.text, message.then_find
        self.chat.submit(message.text)

    def _take_back(self, given: UserInput) -> None:
        """A screen's refused command was never typed, so it does not belong in the draft."""
        composer, text = self.main.composer, given.text
        if text not in (self._commanded, composer.draft):
            composer.put_ahead(given)
        if text == self._commanded:
            self._then_find = ""
        self._commanded = ""
        self.chat.set_draft(composer.input)

    def action_open(self, screen: e.Screen | Literal["palette"], argument: str = "") -> None:
        match screen:
            case "find":
                self.main.action_find(argument)
            case "copy":
                self.main.action_copy(argument)
            case "theme":
                self.run_worker(self._switch_theme(argument.lower()))
            case _:
                dialog = self._dialog(screen, argument)
                if type(dialog) is not type(self.screen):
                    self.push_screen(dialog)

    def _dialog(self, name: DialogName, argument: str) -> Dialog:
        """Each one is imported when it is first opened, to keep the start quick."""
        chat, composer = self.chat, self.main.composer
        match name:
            case "help":
                from ctxchat.ui.screens.help import HelpDialog

                return HelpDialog(chat)
            case "sessions":
                from ctxchat.ui.screens.sessions import SessionDialog

                return SessionDialog(chat, argument)
            case "models":
                from ctxchat.ui.screens.models import ModelDialog

                return ModelDialog(chat, argument)
            case "setup":
                from ctxchat.ui.screens.models import SetupDialog

                return SetupDialog(chat, composer)
            case "context":
                from ctxchat.ui.screens.inspector import InspectorDialog

                return InspectorDialog(chat)
            case "tools":
                from ctxchat.ui.screens.tools import ToolDialog

                return ToolDialog(chat)
            case "palette":
                from ctxchat.ui.screens.help import PaletteDialog

                return PaletteDialog(chat, composer)
            case _:
                assert_never(name)

    async def _switch_theme(self, name: str) -> None:
        from ctxchat.core.config import load

        name = name or next(other for other in THEMES if other != self.theme)
        if name not in THEMES:
            self.main.hints.flash(f"No theme {name}. Choose {' or '.join(THEMES)}.", "warning")
            return
        self.theme = name
        try:
            await in_thread(load.remember, "ui.theme", name)
        except CtxchatError as error:
            self.main.transcript.show(e.Noticed(str(error), "warning"))

    async def on_event(self, event: events.Event) -> None:
        if isinstance(event, events.Key | events.Paste | events.MouseDown | events.MouseScrollUp):
            self.attention.notice_input()
        if isinstance(event, events.Key | events.Paste) and not event.is_forwarded:
            if self.main.approvals.intercept(event):
                return
            if self.main.approvals.choosing:
                self.main.update_state()
        await super().on_event(event)

    def on_app_focus(self) -> None:
        self.attention.notice_focus(True)
        self.main.approvals.hold()

    def on_app_blur(self) -> None:
        self.attention.notice_focus(False)

    def _call_back(self, sequence: str) -> None:
        if self.chat.settings.ui.notify and self.is_running and not self.main.editor:
            self.write_to_terminal(sequence)

    async def action_quit(self) -> None:
        if editor := self.main.editor:
            editor.stop_waiting()
        # Keys that came just before are still in the composer's queue, so this goes behind them.
        if not self.main.composer.call_later(self._leave):
            self.exit()

    async def _leave(self) -> None:
        async with self.main.editing:
            self._save_draft()
            self.exit()

    def _save_draft(self) -> None:
        """An empty composer may only mean that the saved draft has not reached it yet."""
        if draft := self.main.composer.input:
            self.chat.set_draft(draft)
