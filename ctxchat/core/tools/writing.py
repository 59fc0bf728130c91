"""The `write_file` and `edit_file` tools: work a change out, show it, then apply it."""

import asyncio
import os
from collections.abc import Sequence
from functools import partial
from itertools import takewhile
from pathlib import Path

from ctxchat.core.entries import FileChange, Seen
from ctxchat.core.errors import UsageError
from ctxchat.core.files.decoding import file_encoding, with_newlines
from ctxchat.core.files.diffs import line_count, shortened, tally, unified_diff
from ctxchat.core.files.editing import EditableText
from ctxchat.core.files.opening import MAX_TEXT_BYTES, read_bytes
from ctxchat.core.files.places import Place, locate
from ctxchat.core.files.redaction import Redactor
from ctxchat.core.files.saving import is_read_only, save_file
from ctxchat.core.files.versions import content_hash, first_unseen_line, version_of
from ctxchat.core.messages import Value
from ctxchat.core.text import counted
from ctxchat.core.threads import in_thread
from ctxchat.core.tools.approvals import (
    Permit,
    caution,
    permit_to_change,
    permit_to_read,
    require_unmoved,
)
from ctxchat.core.tools.arguments import Arguments, Filled
from ctxchat.core.tools.contract import Output
from ctxchat.core.tools.tool import Context, Step, Tool


class WriteFile(Arguments, frozen=True):
    """The arguments of `write_file`."""

    path: Filled
    content: str
    encoding: str = ""


class EditFile(Arguments, frozen=True):
    """The arguments of `edit_file`."""

    path: Filled
    old: Filled
    new: str
    encoding: str = ""


class Change(Value, frozen=True):
    """A write that is worked out but not yet made."""

    place: Place
    before: bytes | None  # None if the file is new
    after: bytes
    permit: Permit
    output: Output  # what the model is told once it is made


def _prepare(wanted: WriteFile | EditFile, context: Context) -> Step:
    place = locate(wanted.path, context.folder)
    seen = context.host.seen(str(place.path))
    try:
        change = plan_change(place, wanted, seen, context.keys.redactor, context.folder)
    except UsageError as error:
        # That some text is not in a file says something of what is, so it counts as a read.
        return Step(partial(_fail, error), permit_to_read(place))
    return Step(partial(_perform, change, context), change.permit)


async def _fail(error: UsageError) -> Output:
    raise error


async def _perform(change: Change, context: Context) -> Output:
    async def write() -> Output:
        if record := change.output.change:
            await context.host.keep_versions(record, change.before or b"", change.after)
        return await in_thread(apply_change, change, context.folder)

    writing = asyncio.create_task(write())
    try:
        return await asyncio.shield(writing)
    except asyncio.CancelledError:
        # The thread cannot be stopped, and the model must learn what became of the file.
        await asyncio.wait([writing])
        error = writing.exception()
        context.interrupted(Output(str(error), "error") if error else writing.result())
        raise


WRITE_FILE = Tool("write_file", "Create or overwrite a file", WriteFile, _prepare, rank=6)
EDIT_FILE = Tool("edit_file", "Replace exact, unique text", EditFile, _prepare, rank=4)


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
    missing = takewhile(lambda parent: not parent.exists(), place.path.parents)
    record = FileChange(
        *(str(place.path), place.name, version_of(before), seen.hash, *tally(diff)),
        diff=shortened(diff),
        encoding=wanted.encoding,
        folders=tuple(map(str, missing)),
    )
    output = Output(report + _links_note(place.path), seen=(seen,), change=record)
    return Change(place, before, after, permit, output)


def apply_change(change: Change, folder: Path) -> Output:
    require_unmoved(change.place, folder)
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
    if is_read_only(path):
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
