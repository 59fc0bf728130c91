"""The transcript widget: takes events, keys and the mouse, and repaints the rows that changed."""

import time

from textual import events as ui
from textual.geometry import Region
from textual.message import Message
from textual.selection import Selection
from textual.strip import Strip
from textual.widget import Widget

from ctxchat.core.entries import UserMessage
from ctxchat.core.events import EntryLogged, Event, ReasoningDelta, Reported, TextDelta, ToolPrinted
from ctxchat.core.store.session import StoredSession
from ctxchat.ui.transcript import cards, selection
from ctxchat.ui.transcript.flow import Flow
from ctxchat.ui.transcript.frame import MORE, Frame
from ctxchat.ui.transcript.layout import COPY
from ctxchat.ui.transcript.pace import Pace
from ctxchat.ui.transcript.paint import LEFT, RIGHT, Painter
from ctxchat.ui.transcript.pieces import code_blocks, code_under
from ctxchat.ui.transcript.search import Search
from ctxchat.ui.transcript.viewport import Place, Viewport

_WHEEL_ROWS = 3


class Transcript(Widget):
    """It paints its own margins and background, so CSS padding and borders do not apply."""

    DEFAULT_CSS = "Transcript { height: 1fr; background: $background; }"

    class CopyRequested(Message):
        def __init__(self, text: str) -> None:
            super().__init__()
            self.text = text

    def __init__(self, session: StoredSession, *, id: str | None = None) -> None:
        super().__init__(id=id)
        self.auto_links = False
        self._viewport = Viewport(Flow(session))
        # A lexer takes tens of milliseconds to load, so the first frame shows code without one.
        self._viewport.coloured = not session.last_seq
        self._search: Search | None = None
        self._painter: Painter | None = None
        self._frame: Frame | None = None
        self._pace = Pace(self._ask_for_frame)
        self._frame_asked = False

    # What the app calls.

    @property
    def following(self) -> bool:
        return self._viewport.top is None

    def open(self, session: StoredSession) -> None:
        self._viewport = Viewport(Flow(session))
        self._search = None
        if self.is_attached and self.text_selection:
            self.screen.clear_selection()
        self._start_over()

    def show(self, event: Event) -> None:
        viewport = self._viewport
        if not viewport.take(event):
            return
        match event:
            case TextDelta(text) | ReasoningDelta(text) | ToolPrinted(tail=text):
                self._pace.soon(len(text))
            case EntryLogged(UserMessage()) | Reported():
                self._pace.stop()
                self.to_end()
            case _:
                self._pace.stop()
                self._ask_for_frame()

    def page(self, direction: int) -> None:
        self._scroll_rows(direction * max(self._viewport.height - 2, 1))

    def to_top(self) -> None:
        self._viewport.top = Place(0)
        self._ask_for_frame()

    def to_end(self) -> None:
        self._viewport.top = None
        self._ask_for_frame()

    def jump(self, direction: int) -> None:
        self._viewport.jump(direction)
        self._ask_for_frame()

    def toggle_details(self) -> None:
        self._viewport.toggle_all()
        self._ask_for_frame()

    def find(self, text: str, direction: int) -> tuple[int, int]:
        """Go to the next match: its message's rank and how many messages match. "" clears."""
        if not self._search or self._search.text != text:
            self._search = Search(self._viewport, text, self._search) if text else None
        found = self._search.step(1 if direction > 0 else -1) if self._search else (0, 0)
        self._ask_for_frame()
        return found

    def last_answer(self) -> str:
        return self._viewport.flow.last_answer()

    def code_blocks(self) -> list[str]:
        return list(code_blocks(cards.markdown(self.last_answer())))

    # Painting.

    def render_lines(self, crop: Region) -> list[Strip]:
        """Finished strips go straight to the compositor, past Textual's per-row styling."""
        strips = self._current().strips[crop.y : crop.bottom]
        if crop.width == self._size.width:
            return strips
        return [strip.crop(crop.x, crop.right) for strip in strips]

    def render_line(self, y: int) -> Strip:
        """Textual calls this only to find the text under the pointer, so only it has offsets."""
        frame = self._current()
        if not frame.rows:
            return Strip.blank(self._size.width)
        if y < len(frame.rows):
            return frame.strips[y].apply_offsets(-LEFT, selection.ordinal(frame.rows[y][0]))
        below = selection.ordinal(frame.rows[-1][0]) + 1
        return Strip.blank(self._size.width).apply_offsets(0, below)

    def _current(self) -> Frame:
        viewport, (width, height) = self._viewport, self._size
        if (viewport.width, viewport.height) != (width - LEFT - RIGHT, height):
            viewport.resize(width - LEFT - RIGHT, height)
            self._painter = self._frame = None
        if self._painter is None:
            dark, ground = self.app.current_theme.dark, self.background_colors[1]
            self._painter = Painter(dark, ground, self.get_line_filters(), width)
        if self._frame is None:
            self._frame = Frame(viewport, self._painter, self._search, self.text_selection)
            if not viewport.coloured:
                self.call_after_refresh(self._colour)
        return self._frame

    def _colour(self) -> None:
        self._viewport.coloured = True
        self._ask_for_frame()

    def _ask_for_frame(self) -> None:
        """Changes that come together share a frame."""
        if not self._frame_asked:
            self._frame_asked = self.call_later(self._draw)

    def _draw(self) -> None:
        self._frame_asked = False
        before, self._frame = self._frame, None
        if before is None or not self._size:
            self.refresh()
            return
        began = time.thread_time()
        pairs = zip(before.strips, self._current().strips, strict=False)
        self._pace.cost = time.thread_time() - began
        if changed := [y for y, (old, new) in enumerate(pairs) if old is not new]:
            self.refresh(Region(0, changed[0], self._size.width, changed[-1] - changed[0] + 1))

    def _start_over(self) -> None:
        self._painter = self._frame = None
        self.refresh()

    def notify_style_update(self) -> None:
        super().notify_style_update()
        self._start_over()

    def on_unmount(self) -> None:
        self._pace.stop()

    # The mouse.

    def get_selection(self, chosen: Selection) -> tuple[str, str] | None:
        if not (rows := self._current().rows):
            return None
        ends = selection.bounded(chosen, rows[0][0], rows[-1][0])
        return selection.selected_text(self._viewport, *ends), "\n"

    def selection_updated(self, chosen: Selection | None) -> None:
        self._ask_for_frame()

    def _scroll_rows(self, rows: int) -> None:
        self._viewport.scroll(rows)
        self._ask_for_frame()

    def on_mouse_scroll_up(self, event: ui.MouseScrollUp) -> None:
        event.stop()
        self._scroll_rows(-_WHEEL_ROWS)

    def on_mouse_scroll_down(self, event: ui.MouseScrollDown) -> None:
        event.stop()
        if not self.following:
            self._scroll_rows(_WHEEL_ROWS)

    def on_click(self, event: ui.Click) -> None:
        event.prevent_default().stop()  # Textual would select the whole widget on a double click
        frame, (width, height) = self._current(), self._size
        if not 0 <= event.y < len(frame.rows) or self.text_selection:
            return
        if not self.following and event.y == height - 1 and event.x >= width - RIGHT - len(MORE):
            self.to_end()
        elif not self.following and event.x == width - 1:
            self._viewport.seek(event.y / height)
        else:
            self._click_row(frame, event)
        self._ask_for_frame()

    def _click_row(self, frame: Frame, event: ui.Click) -> None:
        place, line = frame.rows[event.y]
        column, span = frame.under(event.x, event.y)
        piece = self._viewport.piece_at(place)
        if piece and piece.fold:
            self._viewport.toggle(place, event.y)
        elif span is COPY:
            source = code_under(self._viewport.flow.pieces(place.key), place.piece)
            self.post_message(self.CopyRequested(source))
        elif span and span.link:
            if event.chain == 1:
                self.app.open_url(span.link)
        elif event.chain == 2:
            self._select(selection.word_at(place, line, column))
        elif event.chain == 3:
            self._select(selection.paragraph_at(self._viewport, place))

    def _select(self, chosen: Selection | None) -> None:
        if chosen:
            self.screen.selections = {self: chosen}
            self.screen.post_message(ui.TextSelected())
