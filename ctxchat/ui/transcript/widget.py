"""The transcript widget: takes events, keys and the mouse, and repaints the rows that changed."""

import time
from collections import deque
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from functools import partial

from textual import events as ui
from textual.geometry import Region
from textual.message import Message
from textual.selection import Selection
from textual.strip import Strip
from textual.widget import Widget

from ctxchat.core.entries import UserMessage
from ctxchat.core.events import EntryLogged, Event, ReasoningDelta, Reported, TextDelta, ToolPrinted
from ctxchat.core.store.session import StoredSession
from ctxchat.ui.transcript import selection
from ctxchat.ui.transcript.frame import LEFT, MORE, RIGHT, Frame, Painter
from ctxchat.ui.transcript.history import NotReadyError, when_ready
from ctxchat.ui.transcript.layout import COPY
from ctxchat.ui.transcript.live import Answer, FrameTimer
from ctxchat.ui.transcript.pieces import code_blocks, code_under
from ctxchat.ui.transcript.search import TextSearch
from ctxchat.ui.transcript.timeline import STRIDE, Timeline
from ctxchat.ui.transcript.viewport import Position, Row, Viewport

_WHEEL_ROWS = 3


class Transcript(Widget):
    """Shows a session. It paints its own margins, so CSS padding and borders do not apply.

    A move of the view may have to wait for entries to be read, so moves are queued and made in
    order before the next frame.
    """

    DEFAULT_CSS = "Transcript { height: 1fr; background: $background; }"

    class CopyRequested(Message):
        """The user clicked the label of a code block."""

        def __init__(self, text: str) -> None:
            super().__init__()
            self.text = text

    def __init__(self, session: StoredSession, *, id: str | None = None) -> None:
        super().__init__(id=id)
        self.auto_links = False
        self._viewport = Viewport(Timeline(session))
        # A lexer takes tens of milliseconds to load, so the first frame shows code without one.
        self._viewport.coloured = not session.last_seq
        self._search: TextSearch | None = None
        self._painter: Painter | None = None
        self._frame: Frame | None = None
        self._frame_timer = FrameTimer(self._ask_for_frame)
        self._frame_asked = False
        self._moves: deque[Callable[[], object]] = deque()
        self._readers = 0  # how many searches and copies need entries that may be far from view

    async def on_mount(self) -> None:
        """The screen waits for this, so the first frame already has the end of the session."""
        history = self._viewport.timeline.history
        await when_ready(partial(history.entry, history.last_seq))

    # What the app calls.

    @property
    def following(self) -> bool:
        return self._viewport.top is None

    def open(self, session: StoredSession) -> None:
        self._viewport = Viewport(Timeline(session))
        self._search = None
        self._moves.clear()
        if self.is_attached and self.text_selection:
            self.screen.clear_selection()
        self._ask_for_frame()

    def show(self, event: Event) -> None:
        if not self._viewport.take(event):
            return
        match event:
            case TextDelta(text) | ReasoningDelta(text) | ToolPrinted(tail=text):
                self._frame_timer.soon(len(text))
            case Reported():  # One that is taller than the view is read from its head.
                self._move(self._viewport.show, Position(self._viewport.timeline.latest_notice))
            case EntryLogged(UserMessage()):
                self._frame_timer.stop()
                self.to_end()
            case _:
                self._frame_timer.stop()
                self._ask_for_frame()

    def page(self, direction: int) -> None:
        self._move(self._viewport.scroll, direction * max(self._viewport.height - 2, 1))

    def to_top(self) -> None:
        self._move(self._viewport.show, Position(0))

    def to_end(self) -> None:
        self._move(self._viewport.follow)

    def jump(self, direction: int) -> None:
        self._move(self._viewport.jump, direction)

    def toggle_details(self) -> None:
        self._move(self._viewport.toggle_all)

    async def find(self, text: str, direction: int) -> tuple[int, int]:
        """Goes to the next match, and gives its message's rank and how many messages match.

        An empty text ends the search.
        """
        if not self._search or self._search.text != text:
            self._search = TextSearch(self._viewport, text, self._search) if text else None
        with self._keeping_entries():
            found = await self._search.step(1 if direction > 0 else -1) if self._search else (0, 0)
        self._ask_for_frame()
        return found

    async def last_answer(self) -> str:
        with self._keeping_entries():
            return await when_ready(self._viewport.timeline.last_answer)

    async def code_blocks(self) -> list[str]:
        text = await self.last_answer()
        return list(code_blocks(await when_ready(partial(Answer().whole, text))))

    @contextmanager
    def _keeping_entries(self) -> Iterator[None]:
        self._readers += 1
        try:
            yield
        finally:
            self._readers -= 1

    # Painting.

    def render_lines(self, crop: Region) -> list[Strip]:
        """Finished strips go straight to the compositor, past Textual's per-row styling."""
        strips = self._current().strips[crop.y : crop.bottom]
        if crop.width == self.outer_size.width:
            return strips
        return [strip.crop(crop.x, crop.right) for strip in strips]

    def render_line(self, y: int) -> Strip:
        """Textual calls this only to find the text under the pointer, so only it has offsets."""
        frame, width = self._current(), self.outer_size.width
        if not frame.rows:
            return Strip.blank(width)
        if y < len(frame.rows):
            return frame.strips[y].apply_offsets(-LEFT, selection.ordinal(frame.rows[y][0]))
        return Strip.blank(width).apply_offsets(0, selection.ordinal(frame.rows[-1][0]) + 1)

    def _current(self) -> Frame:
        """The frame to paint now. It is blank if a new size needs entries that are not read yet."""
        if self._frame is None or self._frame.size != self.outer_size:
            try:
                self._frame = self._new_frame(self._rows_in_view())
            except NotReadyError:
                self._frame = self._new_frame([])
                self._ask_for_frame()
        return self._frame

    def _rows_in_view(self) -> list[Row]:
        viewport, (width, height) = self._viewport, self.outer_size
        if (viewport.width, viewport.height) != (width - LEFT - RIGHT, height):
            viewport.resize(width - LEFT - RIGHT, height)
        return viewport.rows()

    def _new_frame(self, rows: list[Row]) -> Frame:
        if self._painter is None or self._painter.size != self.outer_size:
            dark, background = self.app.current_theme.dark, self.background_colors[1]
            self._painter = Painter(dark, background, self.get_line_filters(), self.outer_size)
        if rows and not self._viewport.coloured:
            self.call_after_refresh(self._colour)
        return Frame(rows, self._viewport, self._painter, self._search, self.text_selection)

    def _colour(self) -> None:
        self._viewport.coloured = True
        self._ask_for_frame()

    def _move(self, move: Callable[..., object], *arguments: object) -> None:
        self._moves.append(partial(move, *arguments))
        self._ask_for_frame()

    def _ask_for_frame(self) -> None:
        """Changes that come together share a frame."""
        if not self._frame_asked:
            self._frame_asked = self.call_later(self._draw)

    async def _draw(self) -> None:
        self._frame_asked = False
        while self._moves:
            await when_ready(self._moves.popleft())
        if self.outer_size:
            await when_ready(self._repaint)
        else:
            self._frame = None

    def _repaint(self) -> None:
        began = time.thread_time()
        rows = self._rows_in_view()
        before, self._frame = self._frame, self._new_frame(rows)
        self._frame_timer.cost = time.thread_time() - began
        if before is None or before.size != self._frame.size:
            self.refresh()
        elif changed := self._frame.changed_since(before):
            self.refresh(Region(0, changed.start, self.outer_size.width, len(changed)))
        if self._viewport.timeline.catch_up():
            self._frame_timer.soon(0)
        if rows and not (self._readers or self.text_selection):
            first, last = (rows[y][0].key // STRIDE for y in (0, -1))
            self._viewport.timeline.history.keep_around(first, last)

    def notify_style_update(self) -> None:
        super().notify_style_update()
        self._painter = self._frame = None
        self.refresh()

    def on_unmount(self) -> None:
        self._frame_timer.stop()

    # The mouse.

    def get_selection(self, chosen: Selection) -> tuple[str, str] | None:
        with suppress(NotReadyError):
            return self._selected_text(chosen), "\n"
        return None

    def _selected_text(self, chosen: Selection) -> str:
        if not (rows := self._current().rows):
            return ""
        ends = selection.bounded(chosen, rows[0][0], rows[-1][0])
        return selection.selected_text(self._viewport, *ends)

    def selection_updated(self, chosen: Selection | None) -> None:
        """A drag can span a jump, so the entries between its ends are read before it is copied."""
        if chosen and chosen.start and chosen.end:
            self._move(selection.require_entries, self._viewport, chosen.start, chosen.end)
        self._ask_for_frame()

    def on_mouse_scroll_up(self, event: ui.MouseScrollUp) -> None:
        event.stop()
        self._move(self._viewport.scroll, -_WHEEL_ROWS)

    def on_mouse_scroll_down(self, event: ui.MouseScrollDown) -> None:
        event.stop()
        if self._moves or not self.following:
            self._move(self._viewport.scroll, _WHEEL_ROWS)

    def on_click(self, event: ui.Click) -> None:
        event.prevent_default().stop()  # Textual would select the whole widget on a double click.
        frame, (width, height) = self._current(), self.outer_size
        if not 0 <= event.y < len(frame.rows) or self.text_selection:
            return
        if not self.following and event.y == height - 1 and event.x >= width - RIGHT - len(MORE):
            self.to_end()
        elif not self.following and event.x == width - 1:
            self._move(self._viewport.seek, event.y / height)
        else:
            self._move(self._click_row, frame, event)

    def _click_row(self, frame: Frame, event: ui.Click) -> None:
        position, line = frame.rows[event.y]
        column, span = frame.under(event.x, event.y)
        piece = self._viewport.piece_at(position)
        if piece and piece.fold:
            self._viewport.toggle(position, event.y)
        elif span is COPY:
            source = code_under(self._viewport.timeline.pieces(position.key), position.piece)
            self.post_message(self.CopyRequested(source))
        elif span and span.link:
            if event.chain == 1:
                self.app.open_url(span.link)
        elif event.chain == 2:
            self._select(selection.word_at(position, line, column))
        elif event.chain == 3:
            self._select(selection.paragraph_at(self._viewport, position))

    def _select(self, chosen: Selection | None) -> None:
        if chosen:
            self.screen.selections = {self: chosen}
            self.screen.post_message(ui.TextSelected())
