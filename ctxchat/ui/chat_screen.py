"""The main screen: its layout, and what the keys do there."""

import asyncio
import time
from contextlib import ExitStack
from typing import TYPE_CHECKING, ClassVar

from textual import events
from textual.app import ComposeResult, SuspendNotSupported
from textual.binding import BindingType
from textual.widget import Widget

from ctxchat.compat.textual import BareScreen
from ctxchat.core.chat import Chat
from ctxchat.core.commands.parse import kind_of
from ctxchat.core.errors import UsageError
from ctxchat.core.text import counted, well_formed
from ctxchat.core.threads import in_thread
from ctxchat.core.user_input import UserInput
from ctxchat.ui import keys
from ctxchat.ui.approval_queue import ApprovalQueue
from ctxchat.ui.clipboard import copy_to_system
from ctxchat.ui.composer.menu import Menu
from ctxchat.ui.composer.widget import Composer
from ctxchat.ui.transcript.widget import Transcript
from ctxchat.ui.widgets.activity import Activity
from ctxchat.ui.widgets.hints import Hints, Keys
from ctxchat.ui.widgets.meter import Meter
from ctxchat.ui.widgets.plan_and_queue import PlanAndQueue

QUIT_WINDOW = 2.0  # seconds in which a second Ctrl+C quits
LONGEST_HOLD = 1 / 60  # seconds for which frames wait for a request: one refresh of a display

if TYPE_CHECKING:
    from ctxchat.ui.composer.editor import OutsideEditor
    from ctxchat.ui.widgets.approval import Approval


class ChatScreen(BareScreen, inherit_bindings=False):
    """The transcript, the composer and the rows of status around them."""

    BINDINGS: ClassVar[list[BindingType]] = keys.BINDINGS
    AUTO_FOCUS = "Composer"

    def __init__(self, chat: Chat) -> None:
        super().__init__()
        self.chat = chat
        self.transcript = Transcript(chat.stored)
        self.plan_and_queue = PlanAndQueue()
        self.menu = Menu(chat)
        self.activity = Activity()
        self.composer = Composer(chat, self.menu)
        self.meter = Meter(chat.settings.model)
        self.hints = Hints(keys.IDLE)
        self.approvals = ApprovalQueue(self.composer, above=self.activity)
        self._find_bar: Widget | None = None
        self._interrupted_at = -QUIT_WINDOW
        self._cleared = UserInput()
        self._held_frames = ExitStack()
        self.editing = asyncio.Lock()  # held while the outside editor has the terminal
        self.editor: OutsideEditor | None = None

    def compose(self) -> ComposeResult:
        yield from (self.transcript, self.plan_and_queue, self.menu, self.activity)
        yield from (self.composer, self.meter, self.hints)

    def update_state(self) -> None:
        self.composer.turn_running = self.activity.busy
        self.hints.show_keys(self._keys())
        self.activity.show_shell(self.composer.is_shell)
        self.plan_and_queue.fold_plan(self.approvals.prompt is not None)

    def _keys(self) -> Keys:
        if self._find_bar and self._find_bar.has_focus_within:
            return keys.FIND
        if self.menu.items:
            return keys.MENU
        if (prompt := self.approvals.prompt) and prompt.is_attached:
            if prompt.asking_why:
                return keys.REASON
            if self.composer.text and not self.approvals.choosing:
                return keys.APPROVAL_WRITING
            return keys.APPROVAL if self.focused is prompt else keys.APPROVAL_SOON
        if self.composer.is_shell:
            return keys.SHELL
        if self.composer.chip_at_cursor:
            return keys.CHIP
        # The message that opens the turn may show in the queue, but cannot be taken back.
        if len(self.plan_and_queue.queue.texts) > self.activity.opening and not self.composer.text:
            return keys.QUEUED
        return keys.BUSY if self.activity.busy else keys.IDLE

    def on_descendant_focus(self) -> None:
        self.update_state()

    def on_screen_resume(self, event: events.ScreenResume) -> None:
        event.refresh_styles = False  # they are current, and applying them again slows the start
        self.approvals.hold()

    def on_text_area_changed(self) -> None:
        self.composer.report_draft()
        self.on_text_area_selection_changed()

    def on_text_area_selection_changed(self) -> None:
        self.composer.follow_cursor()
        self.update_state()

    def on_choices_moved(self) -> None:
        self.update_state()

    def on_choices_picked(self) -> None:
        if completion := self.menu.completion:
            self.composer.complete(completion, run=True, chosen=True)

    def on_chip_area_remarked(self, message: Composer.Remarked) -> None:
        self.hints.flash(message.text, message.level)

    def on_composer_sent(self, message: Composer.Sent) -> None:
        if not self.transcript.following:
            self.transcript.to_end()
        if kind_of(message.given) == "message" and not self.activity.busy:
            # The request leaves first, and then one frame shows the message where three would.
            self._held_frames.callback(self.check_idle)
            self._held_frames.enter_context(self.app.batch_update())
            asyncio.get_running_loop().call_later(LONGEST_HOLD, self.release_frames)

    def release_frames(self) -> None:
        self._held_frames.close()

    def on_composer_chip_opened(self, message: Composer.ChipOpened) -> None:
        from ctxchat.ui.screens.paste import LONGEST_EDITED, PasteDialog

        if len(message.chip.part.text) > LONGEST_EDITED:
            self.hints.flash("Too large to edit here. Ctrl+G opens it in your editor.", "warning")
        else:
            self.app.push_screen(PasteDialog(self.chat, self.composer, message.chip))

    def on_approval_answered(self, message: "Approval.Answered") -> None:
        if self.approvals.prompt and self.approvals.prompt.request is message.request:
            self.chat.answer(message.request, message.decision)
            self.approvals.withdraw(message.request.call.id)

    def on_transcript_copy_requested(self, message: Transcript.CopyRequested) -> None:
        self._copy(message.text, "the code")

    def on_text_selected(self) -> None:
        if text := self.get_selected_text():
            self._copy(text, "the selection")

    def on_find_bar_closed(self) -> None:
        self.set_focus(self.composer)
        self.approvals.hold()
        if self._find_bar:
            self._find_bar.remove()
            self._find_bar = None

    def action_find(self, text: str = "") -> None:
        from ctxchat.ui.widgets.find_bar import FindBar

        self.on_find_bar_closed()
        self._find_bar = FindBar(self.transcript, text)
        self.mount(self._find_bar, before=self.activity)

    def action_stop(self) -> None:
        self.clear_selection()
        self.chat.stop()

    async def action_interrupt(self) -> None:
        if text := self.composer.copy_selection() or self.get_selected_text():
            self._copy(text, "the selection")
            self.clear_selection()
            self.composer.move_cursor(self.composer.cursor_location)
        elif time.monotonic() - self._interrupted_at < QUIT_WINDOW and not self.composer.text:
            self.composer.set_draft(self._cleared)  # it was cleared only on the way out
            self.app.call_later(self.app.action_quit)
        else:
            self._interrupted_at, self._cleared = time.monotonic(), self.composer.input
            if self._cleared:
                self.composer.shelve()
            else:
                self.chat.stop()
            cleared = "Cleared; ↑ brings it back. " if self._cleared else ""
            self.hints.flash(f"{cleared}Ctrl+C again to quit.", "info", QUIT_WINDOW)

    def action_end_of_input(self) -> None:
        if not self.composer.text:
            self.app.call_later(self.app.action_quit)

    def action_copy(self, block: str = "") -> None:
        self.run_worker(self._copy_answer(block))

    async def _copy_answer(self, block: str) -> None:
        answer = await self.transcript.last_answer()
        blocks = await self.transcript.code_blocks() if block else []
        if not answer:
            self.hints.flash("There is no answer to copy yet.", "warning")
        elif not block:
            self._copy(answer, "the answer")
        elif code := {str(n): code for n, code in enumerate(blocks, 1)}.get(block):
            self._copy(code, f"code block {block}")
        else:
            has = counted(len(blocks), "code block")
            self.hints.flash(f"No code block {block}: the last answer has {has}.", "warning")

    def _copy(self, text: str, what: str) -> None:
        async def finish() -> None:
            self.hints.flash(*await in_thread(copy_to_system, text, what))

        text = well_formed(text)
        self.app.copy_to_clipboard(text)
        self.run_worker(finish())

    async def action_edit_outside(self) -> None:
        async with self.editing:
            await self._edit_outside()

    async def _edit_outside(self) -> None:
        from ctxchat.ui.composer.editor import OutsideEditor

        composer, draft = self.composer, self.composer.input
        self.editor = editor = OutsideEditor(draft, on_save=self.chat.set_draft)
        try:
            # The chat goes on meanwhile; the batch keeps it from painting over the editor.
            with self.app.batch_update(), self.app.suspend():
                editing = asyncio.ensure_future(editor.run())
                await asyncio.wait([editing])  # raising in here would leave the app suspended
            editing.result()
        except (UsageError, SuspendNotSupported) as error:
            self.hints.flash(str(error), "error")
            if editor.saved != draft:
                composer.sent.add(editor.saved)
            self.chat.set_draft(composer.input)
        else:
            if editor.saved != draft:
                # Text that came back from the queue meanwhile was put ahead of the draft.
                returned = composer.input.slice(0, len(composer.draft) - len(draft.text))
                parts = (*returned.parts, *editor.saved.parts)
                composer.put(UserInput.of(UserInput(parts)).parts, (0, 0), composer.document.end)
                self.chat.set_draft(composer.input)
        finally:
            self.editor = None

    def action_page(self, direction: int) -> None:
        self.transcript.page(direction)

    def action_jump(self, direction: int) -> None:
        self.transcript.jump(direction)

    def action_to_top(self) -> None:
        self.transcript.to_top()

    def action_to_end(self) -> None:
        self.transcript.to_end()

    def action_details(self) -> None:
        self.transcript.toggle_details()

    def action_plan(self) -> None:
        self.plan_and_queue.toggle_plan()
