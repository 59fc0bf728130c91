"""The `write_file` and `edit_file` tools: work a change out, show it, then apply it."""

import os
from collections.abc import Sequence
from pathlib import Path

from ctxchat.core.entries import Seen
from ctxchat.core.errors import UsageError
from ctxchat.core.files.decoding import file_encoding, with_newlines
from ctxchat.core.files.diffs import line_count, unified_diff
from ctxchat.core.files.editing import EditableText
from ctxchat.core.files.opening import MAX_TEXT_BYTES, read_bytes
from ctxchat.core.files.places import Place
from ctxchat.core.files.redaction import Redactor
from ctxchat.core.files.saving import save_file
from ctxchat.core.files.versions import content_hash, first_unseen_line
from ctxchat.core.messages import Value
from ctxchat.core.text import counted
from ctxchat.core.tools.approvals import Permit, caution, permit_to_change
from ctxchat.core.tools.contract import Output
from ctxchat.core.tools.specs import EditFile, WriteFile


class Change(Value, frozen=True):
    """A write that is worked out but not yet made."""

    place: Place
    before: bytes | None  # None if the file is new
    after: bytes
    permit: Permit
    output: Output  # what the model is told once it is made


def plan_change(
    place: Place,
    wanted: WriteFile | EditFile,
    sightings: Sequence[Seen],
    redactor: Redactor,
    folder: Path,
) -> Change:
    """`sightings` are what the model has seen of the newest version that it knows."""
    if wanted.path.endswith("/"):
        raise UsageError("Name a file. Its folders are created with it.")
    before = _current(place.path)
    if before is None and isinstance(wanted, EditFile):
        raise UsageError(f"{place.name} does not exist. Create it with write_file.")
    encoding = file_encoding(before or b"", place.name, wanted.encoding)
    if before and sightings and sightings[-1].hash != content_hash(before):
        raise _stale(place)
    file = EditableText(before or b"", place.name, encoding, redactor)
    old = file.shown
    unseen = first_unseen_line(sightings, line_count(old))
    if isinstance(wanted, EditFile):
        first, last = _edit(file, wanted, place.name, redactor)
        verb, report = "Edit", f"Edited {place.name} at line {first}."
    else:
        if unseen:
            raise _unseen(place, unseen)
        file.replace(0, len(old), wanted.content)
        first, last = 1, line_count(file.shown)
        verb = "Create" if before is None else "Overwrite"
        report = f"Wrote {counted(last, 'line')} to {place.name}."
    after = file.encode()
    diff = unified_diff(old, file.shown, place.name)
    question = f"{verb} {place.name}{caution(place)}?"
    permit = permit_to_change(question, diff, wanted.path, place, folder)
    seen = Seen(str(place.path), content_hash(after), first, last, not unseen, changed=True)
    output = Output(report + _links_note(place.path), seen=(seen,))
    return Change(place, before, after, permit, output)


def apply_change(change: Change) -> Output:
    path = change.place.path
    if _current(path) != change.before:
        raise _stale(change.place)
    try:
        save_file(path, change.after)
    except OSError as error:
        raise UsageError(f"Cannot write {path}: {error.strerror}. It is unchanged.") from error
    return change.output


def _current(path: Path) -> bytes | None:
    if not os.path.lexists(path):
        return None
    data = read_bytes(path, MAX_TEXT_BYTES, "Change it with the shell.")
    # Renaming over a file would get round its own permissions.
    if not (os.access(path, os.W_OK) and path.stat().st_mode & 0o222):
        raise UsageError(f"{path} is read-only.")
    return data


def _stale(place: Place) -> UsageError:
    return UsageError(f"{place.name} has changed since it was read. Read it again first.")


def _unseen(place: Place, line: int) -> UsageError:
    part = f" from line {line} on" if line > 1 else ""
    return UsageError(
        f"{place.name} exists, and you have not read it{part}. "
        "Read it before you replace it, or use edit_file."
    )


def _links_note(path: Path) -> str:
    others = path.stat().st_nlink - 1 if path.exists() else 0
    return f" The change also shows under {counted(others, 'other hard link')}." if others else ""


def _edit(file: EditableText, wanted: EditFile, name: str, redactor: Redactor) -> tuple[int, int]:
    """The first and last line of the new text."""
    text, old = file.shown, with_newlines(wanted.old)
    # A match that takes only part of a placeholder would destroy the key behind it.
    inside = {n for key in redactor.placeholders.finditer(text) for n in range(*key.span())[1:]}
    starts: list[int] = []
    start = -1
    while len(starts) < 2 and (start := text.find(old, start + 1)) >= 0:
        if inside.isdisjoint((start, start + len(old))):
            starts.append(start)
    if not starts:
        raise UsageError(f"`old` is not in {name}. Read the file and copy the text exactly.")
    if len(starts) > 1:
        raise UsageError(f"`old` occurs more than once in {name}. Add the lines around it.")
    file.replace(starts[0], starts[0] + len(old), wanted.new)
    first = text.count("\n", 0, starts[0]) + 1
    return first, first + max(line_count(with_newlines(wanted.new)) - 1, 0)
