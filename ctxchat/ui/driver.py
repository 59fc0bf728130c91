"""Textual's POSIX driver, reading input through `InputParser`."""

import codecs
import io
import os
import select
from functools import partial
from typing import Any

from textual import constants
from textual.app import App
from textual.drivers.linux_driver import LinuxDriver

from ctxchat.compat.textual import set_output
from ctxchat.ui.keyboard import InputParser

EXIT_POLL = 0.1


class _Terminal(io.FileIO):
    """Discards output once the terminal is gone, where an error would end Textual's writer."""

    def write(self, data: Any, /) -> int:
        try:
            return super().write(data)
        except OSError:
            os.dup2(os.open(os.devnull, os.O_WRONLY), self.fileno())
            return len(data)


class Driver(LinuxDriver):
    """Keeps a paste whole, and quits the app when the terminal is lost."""

    def __init__(self, app: App[Any], **options: Any) -> None:
        super().__init__(app, **options)
        self._quit = partial(app.call_later, app.action_quit)
        terminal = io.BufferedWriter(_Terminal(2, "w", closefd=False))
        set_output(self, io.TextIOWrapper(terminal, "utf-8", "replace"))

    def run_input_thread(self) -> None:
        parser = InputParser()
        decoder = codecs.getincrementaldecoder("utf-8")("replace")
        while not self.exit_event.is_set():
            wait = constants.ESCAPE_DELAY if parser.undecided else EXIT_POLL
            if select.select([self.fileno], [], [], wait)[0]:
                if not (data := self._read()):
                    self._quit()
                    return
                events = parser.feed(decoder.decode(data))
            else:
                events = parser.tick()
            for event in events:
                self.process_message(event)

    def _read(self) -> bytes:
        """Empty once the terminal is gone."""
        try:
            return os.read(self.fileno, 65536)
        except OSError:
            return b""
