"""Hands the draft to the user's own editor, and reports each save as it happens."""

import asyncio
import os
import shlex
import shutil
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

from ctxchat.core.errors import UsageError
from ctxchat.core.threads import in_thread
from ctxchat.core.user_input import UserInput
from ctxchat.ui.composer.origins import carry_origins

POLL = 0.05  # seconds
GRACE = 2.0  # seconds for which a quitting app waits for the editor's last save


class OutsideEditor:
    """One run of $EDITOR. Each save is passed on, so a lost terminal or a kill loses none."""

    def __init__(self, draft: UserInput, on_save: Callable[[UserInput], None]) -> None:
        self.saved = draft
        self._draft, self._on_save = draft, on_save
        self._stamp: tuple[int, int] | None = None
        self._deadline = float("inf")

    async def run(self) -> None:
        """Returns when the editor has ended. It needs the terminal until then."""
        fallback = "notepad" if sys.platform == "win32" else "vi"
        editor = os.environ.get("VISUAL") or os.environ.get("EDITOR") or fallback
        file, process = await in_thread(self._start, editor)
        while process.poll() is None and time.monotonic() < self._deadline:
            await asyncio.sleep(POLL)
            await self._look_at(file)
        if (status := process.returncode) is None:
            return  # The file stays, because the editor may still save to it.
        self._stamp = None
        await self._look_at(file)
        await in_thread(shutil.rmtree, file.parent, ignore_errors=True)
        # While the terminal is still there, a failure means "cancel", as with Vim's :cq.
        if status > 0 and os.isatty(0) and self._deadline == float("inf"):
            raise UsageError(f"{editor} ended with status {status}. The draft is unchanged.")

    def stop_waiting(self) -> None:
        self._deadline = min(self._deadline, time.monotonic() + GRACE)

    def _start(self, editor: str) -> tuple[Path, "subprocess.Popen[bytes]"]:
        folder = ""
        problem = "Could not write a file for the editor. Free some disk space."
        try:
            folder = tempfile.mkdtemp(prefix="ctxchat-")
            file = Path(folder, "message.md")
            file.write_bytes(self._draft.text.encode(errors="replace"))
            problem = f"Could not run {editor}. Set $EDITOR to your editor."
            return file, subprocess.Popen([*shlex.split(editor, posix=os.name == "posix"), file])
        except (OSError, ValueError) as error:
            shutil.rmtree(folder, ignore_errors=True)
            raise UsageError(problem) from error

    async def _look_at(self, file: Path) -> None:
        if (saved := await in_thread(self._read, file)) != self.saved:
            self.saved = saved
            self._on_save(saved)

    def _read(self, file: Path) -> UserInput:
        with suppress(OSError):  # Some editors remove the file for a moment as they save.
            status = file.stat()
            if (stamp := (status.st_mtime_ns, status.st_size)) != self._stamp:
                text, self._stamp = file.read_bytes().decode("utf-8-sig", "replace"), stamp
                if text == self._draft.text:
                    return self._draft
                return carry_origins(self._draft, text.rstrip("\r\n"))
        return self.saved
