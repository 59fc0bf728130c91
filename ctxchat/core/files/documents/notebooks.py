"""A Jupyter notebook as its cells and the text of their output, without any base64."""

import json
import re
from collections.abc import Iterator

import msgspec
from msgspec import Struct

from ctxchat.core.files.decoding import decode_unicode
from ctxchat.core.files.documents import joined, not_read

_LONGEST_OUTPUT = 4_000  # characters for one cell, so that a training log cannot crowd out the code
_DATA_ADDRESS = re.compile(r"(data:[\w/+.-]+;base64,)[A-Za-z0-9+/=]{200,}")
_NOT_ON_SCREEN = re.compile(r"\x1b\[[0-9;?]*[A-Za-z]|(?<![^\n])[^\n]*\r(?=[^\n])|\r")
_TEXT_TYPES = ("text/markdown", "text/plain", "text/latex")
_PLACEHOLDER = re.compile(r"<[\w. ]*(?:IPython|Figure|Styler)[^\n]*>")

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


class _Notebook(Struct):
    cells: list[_Cell] | None = None
    worksheets: list["_Notebook"] = []  # which held the cells before format 4
    metadata: dict[str, object] = {}


def read(data: bytes) -> str | None:
    """None if it is not a valid notebook, as after a merge conflict. It is then read as text."""
    try:
        notebook = msgspec.convert(json.loads(decode_unicode(data, "The notebook")), _Notebook)
    except (ValueError, RecursionError):
        return None
    if notebook.cells is None and not notebook.worksheets:
        return None
    cells = [cell for sheet in (notebook, *notebook.worksheets) for cell in sheet.cells or ()]
    kernel = notebook.metadata.get("kernelspec")
    language = kernel.get("language") if isinstance(kernel, dict) else ""
    head = f"[notebook in {language}]" if language else "[notebook]"
    return joined([head, *(_cell(cell, number) for number, cell in enumerate(cells, 1))], "\n\n")


def _cell(cell: _Cell, number: int) -> str:
    lines = [f"[cell {number}: {cell.cell_type}]", "".join(cell.source or cell.input)]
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
