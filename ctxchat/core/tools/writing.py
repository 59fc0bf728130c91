"""The `write_file` and `edit_file` tools: work a change out, show it, then apply it."""

import asyncio
import os
from bisect import bisect_left
from collections.abc import Sequence
from functools import partial
from itertools import islice, takewhile
from pathlib import Path
from typing import Annotated

from msgspec import Meta
from msgspec.structs import replace

from ctxchat.core.entries import FileChange, Seen
from ctxchat.core.errors import UsageError
from ctxchat.core.files.decoding import Encoding, file_encoding, with_newlines
from ctxchat.core.files.diffs import line_count, shortened, tally, unified_diff
from ctxchat.core.files.editing import EditableText
from ctxchat.core.files.matching import explain_miss, line_numbers, occurrences
from ctxchat.core.files.media import is_notebook
from ctxchat.core.files.opening import MAX_TEXT_BYTES, read_bytes
from ctxchat.core.files.places import Place, locate, require_existing
from ctxchat.core.files.redaction import Redactor
from ctxchat.core.files.saving import is_read_only, save_file
from ctxchat.core.files.versions import content_hash, first_unseen_line, version_of
from ctxchat.core.messages import Value
from ctxchat.core.text import counted, listed, well_formed
from ctxchat.core.threads import in_thread
from ctxchat.core.tools.approvals import (
    Permit,
    caution,
    permit_to_change,
    permit_to_read,
    require_unmoved,
)
from ctxchat.core.tools.arguments import Arguments, Filled, about
from ctxchat.core.tools.contract import Output
from ctxchat.core.tools.tool import Context, Step, Tool

_MOST_EDITS = 200
_MOST_PLACES = 50_000  # that one edit replaces
_MOST_SIGHTINGS = 20  # of one call; more are recorded as one range


class WriteFile(Arguments, frozen=True):
    """The arguments of `write_file`."""

    path: Filled
    content: str
    encoding: str = ""


class Edit(Arguments, frozen=True):
    """One replacement within a file."""

    old: Filled
    new: str
    replace_all: bool = False


class EditFile(Arguments, frozen=True):
    """The arguments of `edit_file`."""

    path: Filled
    old: str = ""
    new: str | None = None
    replace_all: bool = False
    edits: Annotated[
        tuple[Edit, ...],
        Meta(max_length=_MOST_EDITS),
        about("Instead of old and new: several, made in order, all or none"),
    ] = ()
    encoding: str = ""

    @property
    def each(self) -> list[Edit]:
        """Some models fill in every argument, so an empty `old` beside `edits` is no fault."""
        if self.old and self.new is not None:
            first = Edit(self.old, self.new, self.replace_all)
            return [first] * (first not in self.edits) + list(self.edits)
        if self.old or self.new or not self.edits:
            raise UsageError("Wrong arguments. Give `old`, which cannot be empty, and `new`.")
        return [replace(e, replace_all=e.replace_all or self.replace_all) for e in self.edits]


class _BriefEditFile(Arguments, frozen=True):
    path: str
    old: str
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
    seen = context.host.seen(place.key)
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


WRITE_FILE = Tool(
    "write_file",
    "Create or overwrite a file. Makes its folders. Read all of an existing file first.",
    WriteFile,
    _prepare,
    rank=6,
)
EDIT_FILE = Tool(
    "edit_file",
    "Replace exact, unique text. Copy old with its whitespace; it must occur once, unless "
    "replace_all.",
    EditFile,
    _prepare,
    rank=4,
    brief_arguments=_BriefEditFile,
)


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
    if isinstance(wanted, EditFile):
        require_existing(place, " write_file creates a file.")
    before = _current(place.path)
    encoding = file_encoding(before or b"", place.name, wanted.encoding)
    if before and sightings and sightings[-1].hash != content_hash(before):
        raise _stale(place)
    file = EditableText(before or b"", place.name, encoding, redactor)
    old = file.shown
    unseen = first_unseen_line(sightings, line_count(old))
    if isinstance(wanted, EditFile):
        edit = _edit_notebook if is_notebook(place.path) else _edit
        written = edit(file, wanted.each, place, redactor)
        places = f" in {len(written):,} places," if len(written) > 1 else ""
        at = _lines([first for first, _ in written])
        verb, report = "Edit", f"Edited {place.name}{places} at {at}."
    else:
        if unseen:
            raise _unseen(place, unseen)
        file.replace(0, len(old), wanted.content)
        if is_notebook(place.path):
            _require_still_a_notebook(old, file.shown, place)
        written = [(1, line_count(file.shown))]
        verb = "Create" if before is None else "Overwrite"
        report = f"Wrote {counted(written[0][1], 'line')} to {place.name}."
    after = file.encode()
    diff = unified_diff(old, file.shown, place.name)
    question = f"{verb} {place.name}{caution(place)}?"
    permit = permit_to_change(question, diff, wanted.path, place, folder)
    if len(written) > _MOST_SIGHTINGS:
        written = [(written[0][0], written[-1][1])]
    if is_notebook(place.path):
        written = [(1, 0)]  # The model knows its cells, and no line of its JSON.
    version = content_hash(after)
    seen = tuple(Seen(place.key, version, *lines, not unseen, changed=True) for lines in written)
    missing = takewhile(lambda parent: not parent.exists(), place.path.parents)
    record = FileChange(
        *(place.key, place.name, version_of(before), version, *tally(diff)),
        diff="" if place.secret else shortened(diff),
        encoding=wanted.encoding,
        folders=tuple(well_formed(str(parent)) for parent in missing),
        secret=place.secret,
    )
    output = Output(report + _links_note(place.path), seen=seen, change=record)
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


def _edit(
    file: EditableText, edits: Sequence[Edit], place: Place, redactor: Redactor
) -> list[tuple[int, int]]:
    """Makes the edits in turn. Returns the first and last line of each new text."""
    original = file.shown
    changed: list[tuple[int, int]] = []  # each with its first line, and how many more it has
    for number, edit in enumerate(edits, 1):
        old, text = with_newlines(edit.old), file.shown
        try:
            starts = _places_of(old, edit, text, place, redactor)
        except UsageError as error:
            if len(edits) == 1:
                raise
            overlaps = old in original and old not in text
            why = "An earlier edit of this call changes its `old`." if overlaps else error
            raise UsageError(
                f"Edit {number} of {len(edits)} failed, so none was made. {why}"
            ) from error
        file.replace_each(((start, start + len(old)) for start in starts), edit.new)
        new, lines = with_newlines(edit.new), line_numbers(text, starts)
        growth, height = new.count("\n") - old.count("\n"), max(line_count(new) - 1, 0)
        changed = [(first + growth * bisect_left(lines, first), more) for first, more in changed]
        changed += [(line + growth * n, height) for n, line in enumerate(lines)]
    return sorted((max(first, 1), max(first, 1) + more) for first, more in changed)


def _edit_notebook(
    file: EditableText, edits: Sequence[Edit], place: Place, redactor: Redactor
) -> list[tuple[int, int]]:
    """Edits the sources of its cells, or else its JSON, if that is what the model quotes."""
    from ctxchat.core.files.documents.notebooks import put_sources, sources

    cells, old = sources(file.shown), with_newlines(edits[0].old)
    if cells is None or (old not in cells and old in file.shown):
        before = file.shown
        written = _edit(file, edits, place, redactor)
        _require_still_a_notebook(before, file.shown, place)
        return written
    text = EditableText(well_formed(cells).encode(), place.name, Encoding(), redactor)
    written = _edit(text, edits, place, redactor)
    put_sources(file, text.shown)
    return written


def _require_still_a_notebook(before: str, after: str, place: Place) -> None:
    """The model read the notebook as cells, and may take that text for the file's contents."""
    from ctxchat.core.files.documents.notebooks import sources

    if sources(after) is None and sources(before) is not None:
        raise UsageError(
            f"That would leave {place.name} invalid. "
            "Use edit_file, with `old` and `new` as text of one cell."
        )


def _places_of(old: str, edit: Edit, text: str, place: Place, redactor: Redactor) -> list[int]:
    # A match that takes only part of a placeholder would destroy the key behind it.
    inside = {n for key in redactor.placeholders.finditer(text) for n in range(*key.span())[1:]}
    found = (at for at in occurrences(text, old) if inside.isdisjoint((at, at + len(old))))
    starts = list(islice(found, _MOST_PLACES + 1))
    if not starts:
        # Being allowed to edit a file is not being allowed to read it.
        may_quote = place.inside and not place.secret
        how = explain_miss(text, old) if may_quote else "Read the file and copy the text exactly."
        raise UsageError(f"`old` is not in {place.name}. {how}")
    if len(starts) > 1 and not edit.replace_all:
        lines = _lines(line_numbers(text, starts))
        raise UsageError(
            f"`old` occurs more than once in {place.name}, at {lines}. "
            "Add the text around the one that you mean, or set replace_all."
        )
    if len(starts) > _MOST_PLACES:
        raise UsageError(f"`old` occurs over {_MOST_PLACES:,} times. Use the shell.")
    apart = starts[:1]
    for start in starts:
        if start >= apart[-1] + len(old):
            apart.append(start)
    return apart


def _lines(numbers: Sequence[int]) -> str:
    each = [str(number) for number in dict.fromkeys(numbers)]
    return f"line{'s' * (len(each) > 1)} {listed(each, 20)}"
