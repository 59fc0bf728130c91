"""A Jupyter notebook as its cells and the text of their output, and edits to those cells."""

import json
import re
from collections.abc import Iterator

import msgspec
from msgspec import Struct

from ctxchat.core.errors import UsageError
from ctxchat.core.files.decoding import decode_unicode, with_newlines
from ctxchat.core.files.diffs import split_lines
from ctxchat.core.files.documents import joined, not_read
from ctxchat.core.files.editing import EditableText

_LONGEST_OUTPUT = 4_000  # characters for one cell, so that a training log cannot crowd out the code
_DATA_ADDRESS = re.compile(r"(data:[\w/+.-]+;base64,)[A-Za-z0-9+/=]{200,}")
_NOT_ON_SCREEN = re.compile(r"\x1b\[[0-9;?]*[A-Za-z]|(?<![^\n])[^\n]*\r(?=[^\n])|\r")
_TEXT_TYPES = ("text/markdown", "text/plain", "text/latex")
_PLACEHOLDER = re.compile(r"<[\w. ]*(?:IPython|Figure|Styler)[^\n]*>")
_SOURCE_KEY = re.compile(r'(?<!\\)"(?:source|input)"\s*:\s*')
_BETWEEN_CELLS = re.compile("\x1e\n*\x1f")

Lines = str | list[str]


class _Output(Struct):
    text: Lines = ""
    data: dict[str, object] = {}
    traceback: list[str] = []
    ename: str = ""
    evalue: str = ""
    png: Lines = ""  # before format 4, which moved it into `data`


class _Cell(Struct):
    cell_type: str
    source: Lines = ""
    input: Lines = ""  # the source of a code cell before format 4
    outputs: list[_Output] = []

    @property
    def text(self) -> str:
        return "".join(self.source or self.input)


class _Notebook(Struct):
    cells: list[_Cell] | None = None
    worksheets: list["_Notebook"] = []  # which held the cells before format 4
    metadata: dict[str, object] = {}

    @property
    def all_cells(self) -> list[_Cell]:
        return [cell for sheet in (self, *self.worksheets) for cell in sheet.cells or ()]


def read(data: bytes) -> str | None:
    """None if it is not a valid notebook, as after a merge conflict. It is then read as text."""
    if not (notebook := _parsed(decode_unicode(data, "The notebook"))):
        return None
    kernel = notebook.metadata.get("kernelspec")
    language = kernel.get("language") if isinstance(kernel, dict) else ""
    head = f"[notebook in {language}]" if language else "[notebook]"
    cells = (_cell(cell, number) for number, cell in enumerate(notebook.all_cells, 1))
    return joined([head, *cells], "\n\n")


def _parsed(text: str) -> _Notebook | None:
    try:
        notebook = msgspec.convert(json.loads(text), _Notebook)
    except (ValueError, RecursionError):
        return None
    return notebook if notebook.cells is not None or notebook.worksheets else None


def _cell(cell: _Cell, number: int) -> str:
    lines = [f"[cell {number}: {cell.cell_type}]", cell.text]
    output = "\n".join(text.strip("\n") for one in cell.outputs for text in _output(one) if text)
    output = _DATA_ADDRESS.sub(r"\1…", _NOT_ON_SCREEN.sub("", output))
    if (excess := len(output) - _LONGEST_OUTPUT) > 0:
        half = _LONGEST_OUTPUT // 2
        left_out = not_read(f"{excess:,} characters of output")
        output = f"{output[:half]}\n{left_out}\n{output[-half:]}"
    return _DATA_ADDRESS.sub(r"\1…", "\n".join(lines + ["[output]", output] * bool(output)))


def _output(output: _Output) -> Iterator[str]:
    yield "".join(output.text)
    yield "\n".join(output.traceback) or (output.ename and f"{output.ename}: {output.evalue}")
    kind = next((kind for kind in _TEXT_TYPES if kind in output.data), "")
    value = output.data.get(kind, "")
    text = "".join(map(str, value)) if isinstance(value, list) else str(value)
    has_text = text and not _PLACEHOLDER.fullmatch(text)
    others = [other for other in output.data if other != kind]
    if has_text or not others:
        yield text
    if output.png or any(other.startswith("image/") for other in others):
        yield not_read("a picture")
    elif others and not has_text:
        yield not_read(f"output of type {others[0]}")


# Editing. The model copies its text from the cells that it read, which the JSON holds in quotes.


def sources(stored: str) -> str | None:
    """The sources of all the cells as one text, each on the lines where `read` gives it."""
    if not (notebook := _parsed(stored)):
        return None
    parts = ["\x1e\n\n\n\x1f"]
    for number, cell in enumerate(notebook.all_cells, 1):
        gap = _cell(cell, number).count("\n") - cell.text.count("\n") + 2
        parts += with_newlines(cell.text), "\x1e" + "\n" * gap + "\x1f"
    return "".join(parts)


def put_sources(file: EditableText, edited: str) -> None:
    """Writes back what `sources` gave. Only the source of each changed cell is touched."""
    stored, wanted = file.shown, _BETWEEN_CELLS.split(edited)[1:-1]
    present = _BETWEEN_CELLS.split(sources(stored) or "")[1:-1]
    places = _source_places(stored)
    changes = []
    for old, new in zip(present, wanted, strict=False):
        place = next((span for text, span in places if text == old), None)
        if place and old != new:
            changes.append((*place, _written_like(stored[slice(*place)], new)))
    for start, end, text in reversed(changes):
        file.replace(start, end, text)
    if _BETWEEN_CELLS.split(sources(file.shown) or "")[1:-1] != wanted:
        raise UsageError("This notebook's cells cannot be edited safely. Use the shell.")


def _source_places(stored: str) -> Iterator[tuple[str, tuple[int, int]]]:
    """Each value in the JSON that may be a cell's source, and where it stands."""
    for key in _SOURCE_KEY.finditer(stored):
        value, end = json.JSONDecoder().raw_decode(stored, key.end())
        if isinstance(value, str | list):
            yield with_newlines("".join(map(str, value))), (key.end(), end)


def _written_like(before: str, source: str) -> str:
    """A source as JSON, laid out as the one that it replaces."""
    escape = before.isascii() and "\\u" in before
    if before.startswith('"'):
        return json.dumps(source, ensure_ascii=escape)
    lines = [json.dumps(line, ensure_ascii=escape) for line in split_lines(source)]
    if not lines or not (layout := re.fullmatch(r"\[(\n\s*).*?(\n\s*)\]", before, re.DOTALL)):
        return f"[{', '.join(lines)}]"
    return f"[{layout[1]}{(',' + layout[1]).join(lines)}{layout[2]}]"
