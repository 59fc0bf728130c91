"""Adds piped standard input to the text of a run without the app."""

import os
import select
import sys
from collections.abc import Callable
from pathlib import Path

from ctxchat.core.commands.parse import is_shell
from ctxchat.core.errors import UsageError
from ctxchat.core.files.decoding import decode_unicode, with_newlines
from ctxchat.core.user_input import UserInput

LARGEST_INPUT = 32 * 1024 * 1024
PATIENCE = 2.0  # seconds


def with_input(prompt: str, tell: Callable[[str], None]) -> UserInput:
    """With `-p -` the input counts as typed, except that it never runs a `!command`."""
    if is_shell(prompt):
        return UserInput.of(prompt)  # piped text must never become part of a shell command
    alone = prompt == "-"
    piped = _read() if alone or _is_coming(tell) else ""
    parts = [UserInput.of(prompt), UserInput.of(piped, "piped")]
    if alone:
        parts = [UserInput.of(f" {piped}" if is_shell(piped) else piped, "piped_prompt")]
    if not (given := UserInput.joined(part for part in parts if not part.text.isspace())):
        raise UsageError(
            "There is nothing to send, and the app needs a terminal. Give some text, or pipe it in."
        )
    return given


def _is_coming(tell: Callable[[str], None]) -> bool:
    if sys.stdin.isatty():
        return False
    if sys.platform == "win32" or select.select([sys.stdin], [], [], PATIENCE)[0]:
        return True
    if _is_inherited():
        tell("Standard input is open but silent, so going on without it. -p - waits for it.")
        return False
    tell("Waiting for standard input. If there is none, add < /dev/null.")
    return True


def _is_inherited() -> bool:
    """Whether the parent merely left its pipe open. A shell keeps no end of a pipeline."""
    ours = Path("/proc/self/fd/0")
    try:
        pipe = ours.readlink()
        theirs = Path(f"/proc/{os.getppid()}/fd").iterdir()
        return ours.is_socket() or any(link.readlink() == pipe for link in theirs)
    except OSError:
        return False


def _read() -> str:
    data = sys.stdin.buffer.read(LARGEST_INPUT + 1)
    if len(data) > LARGEST_INPUT:
        raise UsageError(
            f"Standard input is over {LARGEST_INPUT >> 20} MB. "
            "Save it to a file and ask about the file, which is then read in parts."
        )
    return with_newlines(decode_unicode(data, "Standard input")).rstrip("\n")
