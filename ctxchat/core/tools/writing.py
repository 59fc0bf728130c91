"""The `write_file` and `edit_file` tools: work a change out, show it, then apply it atomically."""

import os
import re
import stat
from contextlib import suppress
from itertools import islice
from pathlib import Path

from ctxchat.core.errors import UsageError
from ctxchat.core.files.decoding import TextFile, decode, with_newlines
from ctxchat.core.files.guard import Place
from ctxchat.core.files.opening import MOST_TEXT, read_bytes
from ctxchat.core.messages import Value
from ctxchat.core.text import counted
from ctxchat.core.tools.approvals import Permit, caution, permit_to_change
from ctxchat.core.tools.contract import Output
from ctxchat.core.tools.diffs import unified_diff
from ctxchat.core.tools.reading import Stamps
from ctxchat.core.tools.specs import EditFile, WriteFile

_LINE_END = re.compile(r"\r\n?|\n")


class Change(Value, frozen=True):
    place: Place
    before: bytes | None  # None if the file is new
    after: bytes
    permit: Permit
    report: str


def plan_change(place: Place, wanted: WriteFile | EditFile, stamps: Stamps, folder: Path) -> Change:
    if wanted.path.endswith("/"):
        raise UsageError("Name a file. Its folders are created with it.")
    before = _current(place.path)
    if before is None and isinstance(wanted, EditFile):
        raise UsageError(f"{place.name} does not exist. Create it with write_file.")
    if before is not None and stamps.changed(place.path, before):
        raise _stale(place)
    file = decode(before, place.name) if before else TextFile("")
    if isinstance(wanted, EditFile):
        if file.encode(file.text) != before:
            raise UsageError(f"An edit would damage bytes of {place.name} that are not valid text.")
        text, line = _edited(file, wanted, place.name)
        verb, report = "Edit", f"Edited {place.name} at line {line}."
    else:
        text = _in_style(wanted.content, file)
        verb = "Create" if before is None else "Overwrite"
        report = f"Wrote {counted(len(text.splitlines()), 'line')} to {place.name}."
    diff = unified_diff(with_newlines(file.text), with_newlines(text), place.name)
    question = f"{verb} {place.name}{caution(place)}?"
    permit = permit_to_change(question, diff, wanted.path, place, folder)
    return Change(place, before, _encoded(file, text, place.name), permit, report)


def apply_change(change: Change, stamps: Stamps) -> Output:
    path = change.place.path
    if _current(path) != change.before:
        raise _stale(change.place)
    try:
        _replace(path, change.after)
    except OSError as error:
        raise UsageError(f"Cannot write {path}: {error.strerror}. It is unchanged.") from error
    stamps.note(path, change.after)
    return Output(change.report)


def _current(path: Path) -> bytes | None:
    if not os.path.lexists(path):
        return None
    data = read_bytes(path, MOST_TEXT, "Change it with the shell.")
    # Renaming over a file would get round its own permissions.
    if not (os.access(path, os.W_OK) and path.stat().st_mode & 0o222):
        raise UsageError(f"{path} is read-only.")
    return data


def _stale(place: Place) -> UsageError:
    return UsageError(f"{place.name} has changed since it was read. Read it again first.")


def _in_style(text: str, file: TextFile) -> str:
    if not _LINE_END.search(file.text):
        return text
    return with_newlines(text).replace("\n", file.line_end)


def _edited(file: TextFile, wanted: EditFile, name: str) -> tuple[str, int]:
    """The new text, in which every other line keeps its own end, and the line that changed."""
    seen, old = with_newlines(file.text), with_newlines(wanted.old)
    start = seen.find(old)
    if start < 0:
        raise UsageError(f"`old` is not in {name}. Read the file and copy the text exactly.")
    if seen.find(old, start + 1) >= 0:
        raise UsageError(f"`old` occurs more than once in {name}. Add the lines around it.")
    head = file.text[: _position(file.text, seen, start)]
    tail = file.text[_position(file.text, seen, start + len(old)) :]
    return head + _in_style(wanted.new, file) + tail, seen.count("\n", 0, start) + 1


def _position(text: str, seen: str, index: int) -> int:
    """Where an index into the text as the model sees it lies in the text as stored."""
    lines = seen.count("\n", 0, index)
    if not lines or len(text) == len(seen):
        return index
    line_start = next(islice(_LINE_END.finditer(text), lines - 1, None)).end()
    return line_start + index - seen.rfind("\n", 0, index) - 1


def _encoded(file: TextFile, text: str, name: str) -> bytes:
    try:
        return file.encode(text)
    except UnicodeEncodeError as error:
        raise UsageError(
            f"{name} is saved as {file.encoding}, which has no {error.object[error.start]!r}. "
            "Leave that out, or convert the file first."
        ) from error


def _replace(path: Path, data: bytes) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    draft = path.with_name(f".ctxchat-{os.urandom(6).hex()}.tmp")
    existing = path.stat() if path.exists() else None
    draft.touch(0o600 if existing else 0o666, exist_ok=False)
    try:
        with draft.open("wb") as file:
            file.write(data)
            file.flush()
            os.fsync(file.fileno())
        if existing:
            with suppress(PermissionError, AttributeError):  # not ours to give, or Windows
                os.chown(draft, existing.st_uid, existing.st_gid)
            draft.chmod(stat.S_IMODE(existing.st_mode))
        draft.replace(path)
    finally:
        draft.unlink(missing_ok=True)
