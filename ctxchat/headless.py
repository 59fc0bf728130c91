"""`-p`: one turn or one command, with its events written as text or as JSON lines."""

import asyncio
import contextlib
import signal
import sys
import time
from collections.abc import Callable

import msgspec

from ctxchat import streams
from ctxchat.core import entries as e
from ctxchat.core import events
from ctxchat.core.chat import Chat
from ctxchat.core.describe import describe
from ctxchat.core.errors import INTERRUPTED
from ctxchat.core.events import Event, TurnEnded, TurnOutcome
from ctxchat.core.text import one_line, visible
from ctxchat.core.user_input import UserInput

_REPORT_EVERY = 10  # seconds
_OUTCOMES: dict[int, TurnOutcome] = {0: "done", 3: "blocked", INTERRUPTED: "cancelled"}
_ONLY_FOR_THE_SCREEN = (events.QueueChanged, events.ToolPrinted, events.Working)


def run(chat: Chat, given: UserInput, *, as_json: bool) -> int:
    if as_json:
        return asyncio.run(_run(chat, given, _write_json))
    writer = _TextWriter(streaming=sys.stdout.isatty())
    return asyncio.run(_run(chat, given, writer.write))


async def _run(chat: Chat, given: UserInput, write: Callable[[Event], None]) -> int:
    chat.submit(given)
    working = asyncio.create_task(chat.idle())
    closing = asyncio.create_task(_close_after(working, chat))
    for number in _ending_signals():
        with contextlib.suppress(NotImplementedError):  # Windows
            asyncio.get_running_loop().add_signal_handler(number, working.cancel)
    had_a_turn = False
    try:
        async for event in chat.events():
            had_a_turn |= isinstance(event, TurnEnded)
            write(event)
    finally:
        working.cancel()
        status = await closing
    if not had_a_turn:
        write(TurnEnded(_OUTCOMES.get(status, "error"), chat.stored.id))
    return status


def _ending_signals() -> list[signal.Signals]:
    """Under nohup a hang-up is ignored, and must stay so."""
    ending = [signal.SIGINT, signal.SIGTERM]
    if sys.platform != "win32" and signal.getsignal(signal.SIGHUP) != signal.SIG_IGN:
        ending.append(signal.SIGHUP)
    return ending


async def _close_after(working: asyncio.Task[None], chat: Chat) -> int:
    await asyncio.wait([working])
    await chat.close()
    return INTERRUPTED if working.cancelled() else chat.exit_status


def _write_json(event: Event) -> None:
    if not isinstance(event, _ONLY_FOR_THE_SCREEN):
        print(msgspec.json.encode(event).decode().translate(_ESCAPES), flush=True)
    match event.entry if isinstance(event, events.EntryLogged) else event:
        case events.Noticed(text, "error") | e.Note(text, "error"):
            streams.tell(text)  # whoever reads the events may not show it


# JSON allows these as they are, but terminals act on them, or line readers split at them.
_ESCAPES = {
    code: f"\\u{code:04x}"
    for code in (*range(0x7F, 0xA0), *range(0x2028, 0x202F), *range(0x2066, 0x206A))
}


class _TextWriter:
    """Writes the answer to standard output, and everything else to standard error.

    A terminal is shown each reply as it streams. A file or a pipe gets only the turn's last reply,
    unaltered, so a reply is held back until it is known whether another follows.
    """

    def __init__(self, *, streaming: bool) -> None:
        self._streaming = streaming
        self._held: list[str] = []
        self._line_open = False
        self._progress_shown = False
        self._next_report = time.monotonic() + _REPORT_EVERY

    def write(self, event: Event) -> None:
        match event:
            case events.TextDelta() if self._streaming:
                self._out(event.text)
            case events.TextDelta():
                self._held.append(event.text)
            case events.Budget():
                self._tell_narration()
            case TurnEnded():
                self._write_answer()
            case events.Reported(language="diff") if not self._streaming:
                print(event.text, flush=True)  # With symbols in it, a patch would not apply.
            case events.Reported():
                self._out(event.text)
                self._end_line()
            case events.EntryLogged():
                self._logged(event.entry)
            case events.SessionOpened():
                self._tell(f"Session {event.session}")
            case events.Noticed():
                self._tell(event.text)
            case events.Retrying():
                self._tell(f"{event.reason} Trying again in {event.seconds:.1f} s.")
            case events.Working():
                self._progress(event)
            case _:
                pass

    def _logged(self, entry: e.Entry) -> None:
        match entry:
            # With nothing held, it is the reply of a run that was killed, logged on resuming.
            case e.AssistantMessage() if self._held:
                self._held = [entry.text]
                if entry.calls:
                    self._tell_narration()
            case e.AssistantMessage():
                self._end_line()
            case e.UserMessage(text=""):
                self.write(events.Reported(entry.attachments[0].text))
            case e.UserMessage():
                pass
            case e.ToolResult():
                call = one_line(f"{entry.call.name} {entry.call.arguments}", 100)
                self._tell(call if entry.status == "ok" else f"{call}: {one_line(entry.text, 200)}")
            case _:
                self._tell(describe(entry))

    def _tell_narration(self) -> None:
        if narration := self._take_held().strip():
            self._tell(narration)

    def _write_answer(self) -> None:
        self._end_line()
        if answer := self._take_held():
            self._erase_progress()
            print(answer, end="" if answer.endswith("\n") else "\n", flush=True)

    def _take_held(self) -> str:
        held, self._held = self._held, []
        return "".join(held)

    def _progress(self, work: events.Working) -> None:
        """A terminal gets one line that is rewritten, and a log only what takes long."""
        done = "" if work.fraction is None else f" {work.fraction:.0%}"
        if sys.stderr.isatty():
            self._erase_progress()
            streams.write_error(visible(work.label + done))
            self._progress_shown = bool(work.label)
        elif work.label and time.monotonic() > self._next_report:
            self._next_report = time.monotonic() + _REPORT_EVERY
            self._tell(work.label + done)

    def _erase_progress(self) -> None:
        if self._progress_shown:
            streams.write_error("\r\x1b[K")
            self._progress_shown = False

    def _out(self, text: str) -> None:
        if text:
            self._erase_progress()
            print(visible(text.removesuffix("\r")), end="", flush=True)
            self._line_open = not text.endswith("\n")

    def _end_line(self) -> None:
        if self._line_open:
            self._out("\n")

    def _tell(self, text: str) -> None:
        self._erase_progress()
        streams.tell(text)
