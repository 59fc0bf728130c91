"""Hands the draft to the user's own editor, and reports each save as it happens.

An editor returns plain text. What is new in it counts as typed, but a line of data stays data when
it is moved, copied or changed a little.
"""

import asyncio
import os
import re
import shlex
import shutil
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from contextlib import suppress
from pathlib import Path

from ctxchat.core.errors import UsageError
from ctxchat.core.text import shared_ends
from ctxchat.core.threads import in_thread
from ctxchat.core.user_input import InputPart, Origin, UserInput

POLL = 0.05  # seconds
GRACE = 2.0  # seconds for which a quitting app waits for the editor's last save

MOST_COMPARED = 250_000  # pairs of lines; beyond that, every new line counts as data
_ORDER = re.compile(r"([@!/]\S+)")  # might attach or run something

Line = tuple[InputPart, ...]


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


def carry_origins(before: UserInput, after: str) -> UserInput:
    if after == before.text:
        return before
    known: dict[str, Line] = {}
    for line in _lines(before):
        if _has_data(line) or _text(line) not in known:
            known[_text(line)] = line
    texts = after.split("\n")
    gone = [known[text] for text in sorted(known.keys() - set(texts)) if _has_data(known[text])]
    if len(gone) * len(set(texts) - known.keys()) > MOST_COMPARED:
        lines = [known.get(text, (InputPart(text, "pasted"),)) for text in texts]
    else:
        candidates = [(set(_text(line).split()), line) for line in gone]
        data = "\n".join(part.text for part in before.parts if not part.is_typed)
        in_data = set(_ORDER.findall(data)) - set(_ORDER.findall(before.typed))
        lines = [
            known.get(text) or tuple(_held_back(_changed(text, candidates), in_data))
            for text in texts
        ]
    return UserInput.of(UserInput(tuple(_joined(lines))))


def _lines(given: UserInput) -> Iterator[Line]:
    line: list[InputPart] = []
    for part in given.parts:
        for index, text in enumerate(part.text.split("\n")):
            if index:
                yield tuple(line)
                line = []
            line += [InputPart(text, part.origin)] * bool(text)
    yield tuple(line)


def _joined(lines: list[Line]) -> Iterator[InputPart]:
    """A line break takes the origin of the text before it, so that a paste stays one part."""
    last = InputPart("")
    for index, line in enumerate(lines):
        if index:
            yield InputPart("\n", last.origin)
        for last in line:
            yield last


def _changed(text: str, candidates: list[tuple[set[str], Line]]) -> Line:
    """A new line is typed, unless it holds half the words of a line of data that is gone."""
    words = set(text.split())
    shares = ((len(words & old) / len(old), line) for old, line in candidates if old)
    share, line = max(shares, key=lambda pair: pair[0], default=(0.0, ()))
    if share < 0.5:
        return (InputPart(text),)
    old, old_text = UserInput(line), _text(line)
    head, tail = shared_ends(old_text, text)
    replaced = old.slice(head, len(old_text) - tail).parts
    origin: Origin = next((part.origin for part in replaced if not part.is_typed), "typed")
    middle = InputPart(text[head : len(text) - tail], origin)
    return (*old.slice(0, head).parts, middle, *old.slice(len(old_text) - tail).parts)


def _held_back(line: Line, in_data: set[str]) -> Iterator[InputPart]:
    """An @path or a command that only the data held stays data, wherever it is put."""
    for part in line:
        for text in filter(None, _ORDER.split(part.text)):
            yield InputPart(text, "pasted" if part.is_typed and text in in_data else part.origin)


def _text(line: Line) -> str:
    return "".join(part.text for part in line)


def _has_data(line: Line) -> bool:
    return not all(part.is_typed for part in line)
