"""An Excel workbook, each sheet as CSV with the values that Excel would show."""

import csv
import re
import warnings
from collections.abc import Iterable, Iterator
from datetime import datetime, time
from io import BytesIO, StringIO
from itertools import repeat
from typing import Any

from docx.opc.package import OpcPackage
from openpyxl import load_workbook

from ctxchat.core.files.documents import UnreadableError, joined
from ctxchat.core.files.documents.office import Markup, Part, attribute, parsed, related, unpacked

_MOST_PLACES = 20_000_000  # cells, counting the empty ones between the others
_UNCALCULATED = re.compile(rb"(?:</f>|<f [^<>]*/>)\s*(?:<v\s*/>|<v></v>)?\s*</c>")
_LITERALS = re.compile(r'"[^"]*"|\\.|\[[^\]]*\]')
_CURRENCY = re.compile(r"(?<!\[)[$€£¥₹₩₽]")

warnings.filterwarnings("ignore", module=r"openpyxl\.")  # or it warns across the screen


def read(data: bytes) -> str:
    return joined(_old_sheets(data) if _is_old(data) else _sheets(unpacked(data))).lstrip("\n")


def _is_old(data: bytes) -> bool:
    """A newer workbook with a password has the same container as Excel 97's, but no such stream."""
    names = (name.encode("utf-16-le") for name in ("Workbook", "Book"))
    return not data.startswith(b"PK") and any(name in data for name in names)


def _sheets(file: BytesIO) -> Iterator[str]:
    values = load_workbook(file, read_only=True, data_only=True, keep_links=False)
    # A workbook that a program wrote has formulas without results, and then those are shown.
    has_gaps = _UNCALCULATED.search(file.getbuffer())
    formulas = load_workbook(file, read_only=True, keep_links=False) if has_gaps else None
    # openpyxl's streaming reader passes over comments and drawings, so those are found apart.
    book = OpcPackage.open(file).main_document_part
    grid = _Grid()
    for listed in parsed(book).iterfind(".//{*}sheet"):
        name = attribute(listed, "name")
        yield _title(name, is_hidden=attribute(listed, "state") not in ("", "visible"))
        if hasattr(values[name], "iter_rows"):  # It is not a sheet that only holds a chart.
            yield from grid.lines(_rows(values[name], formulas[name] if formulas else None))
        yield from _beside_the_cells(book.rels[attribute(listed, "id")].target_part)


def _rows(values: Any, formulas: Any) -> Iterator[list[str]]:
    for sheet in filter(None, (values, formulas)):
        sheet.reset_dimensions()  # The size that a sheet states is often wrong.
    written = formulas.iter_rows(values_only=True) if formulas else repeat(())
    for cells, sources in zip(values.iter_rows(), written, strict=False):
        row = ["" if c.value is None else _shown(c.value, c.number_format or "") for c in cells]
        for at, source in enumerate(sources):
            row[at] = row[at] or str(getattr(source, "text", source) or "")
        yield row


def _beside_the_cells(sheet: Part) -> Iterator[str]:
    for part in related(sheet, "comments"):
        for comment in parsed(part).iterfind(".//{*}comment"):
            yield f"[comment on {attribute(comment, 'ref')}: {Markup(part).inside(comment)}]"
    yield from filter(None, (Markup(part).read() for part in related(sheet, "drawing")))


def _old_sheets(data: bytes) -> Iterator[str]:
    import xlrd

    book = xlrd.open_workbook(
        file_contents=data, formatting_info=True, ragged_rows=True, logfile=StringIO()
    )

    def shown(cell: Any) -> str:
        match cell.ctype:
            case xlrd.XL_CELL_DATE:
                moment = xlrd.xldate_as_datetime(cell.value, book.datemode)
                return _shown(moment.time() if cell.value < 1 else moment, "")
            case xlrd.XL_CELL_BOOLEAN:
                return _shown(bool(cell.value), "")
            case xlrd.XL_CELL_ERROR:
                return str(xlrd.error_text_from_code[cell.value])
        form = book.format_map.get(book.xf_list[cell.xf_index].format_key)
        return _shown(cell.value, (form and form.format_str) or "")

    grid = _Grid()
    for sheet in book.sheets():
        yield _title(sheet.name, is_hidden=bool(sheet.visibility))
        yield from grid.lines([shown(cell) for cell in row] for row in sheet.get_rows())
        for place, note in sheet.cell_note_map.items():
            yield f"[comment on {xlrd.cellname(*place)}: {note.text}]"


def _title(name: str, is_hidden: bool) -> str:
    return f"\n[sheet {name}, hidden]" if is_hidden else f"\n[sheet {name}]"


def _shown(value: object, form: str) -> str:
    """A number keeps all its digits, and takes from its format only what changes its meaning."""
    match value:
        case bool():
            return str(value).upper()
        case datetime():
            return value.date().isoformat() if value.time() == time() else value.isoformat(" ")
        case int() | float() if form != "General":
            if "%" in _LITERALS.sub("", form):
                return f"{value * 100:.15g}%"
            currency = _CURRENCY.search(form.replace("[$", "[ "))
            digits = len(form) if not form.strip("0") else 0  # as for a postal code
            return (currency[0] if currency else "") + _shown(value, "General").zfill(digits)
        case float():
            return f"{value:.15g}"
    return str(value)


class _Grid:
    """Writes the rows of one workbook's sheets, and counts their cells."""

    def __init__(self) -> None:
        self._places = 0
        self._writer = csv.writer(self, lineterminator="\n")

    def write(self, line: str) -> str:
        return line[:-1]

    def lines(self, rows: Iterable[list[str]]) -> Iterator[str]:
        """Empty rows are left out, and the row after them gives its number."""
        expected = 1
        for number, row in enumerate(rows, 1):
            self._places += max(len(row), 4)
            if self._places > _MOST_PLACES:
                raise UnreadableError(f"spans over {_MOST_PLACES:,} cells. Split it.")
            if not any(row):
                continue
            while not row[-1]:
                row.pop()
            if number != expected:
                yield f"[row {number}]"
            expected = number + 1
            yield self._writer.writerow(row)
