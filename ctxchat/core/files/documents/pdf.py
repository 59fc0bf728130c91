"""The text of a PDF, page by page, with its filled-in fields and its annotations."""

import logging
import time
from collections.abc import Iterator
from io import BytesIO
from typing import Any

from pypdf import PageObject, PdfReader
from pypdf.errors import FileNotDecryptedError
from pypdf.generic import DictionaryObject, StreamObject

from ctxchat.core.files.documents import UnreadableError, joined, not_read
from ctxchat.core.text import counted

_MOST_PAGES = 2_000
_MOST_SECONDS = 60  # of CPU time, since a small file can draw the same large object without end
_LARGEST_PAGE = 5_000_000  # bytes of drawing commands
_SMALLEST_PICTURE = 16  # pixels a side; smaller ones are rules and bullets
_HIDDEN = 2 | 32  # flags of an annotation
_PASSWORD, _PUSH_BUTTON = 1 << 13, 1 << 16  # flags of a field
_NOTES = {"/Text": "note", "/FreeText": "text box", "/StrikeOut": "struck out", "/Ink": "drawing"}

logging.getLogger("pypdf").addHandler(logging.NullHandler())  # or it warns across the screen


def read(data: bytes) -> str:
    try:
        reader = PdfReader(BytesIO(data))
        if len(reader.pages) > _MOST_PAGES:
            raise UnreadableError(f"is over the limit of {_MOST_PAGES:,} pages. Split it.")
    except FileNotDecryptedError as error:
        raise UnreadableError("needs a password. Save a copy without one.") from error
    document = _Document(reader)
    text = joined(document.sections(), "\n\n")
    if not document.has_words:
        raise UnreadableError("has no text; it may be a scan. Attach its pages as images.")
    return text


class _Document:
    """One pass over the pages."""

    def __init__(self, reader: PdfReader) -> None:
        self.has_words = False
        self._reader = reader
        self._deadline = time.thread_time() + _MOST_SECONDS
        self._fields_shown: set[str] = set()

    def sections(self) -> Iterator[str]:
        for number, page in enumerate(self._reader.pages, 1):
            text, unread = self._contents(page)
            lines = [text, *self._annotations(page)]
            self.has_words |= any(lines)
            yield "\n".join(filter(None, [f"[page {number}]", *lines, unread]))
        form = _dictionary(self._reader.root_object, "/AcroForm")
        if unplaced := [line for field in _items(form, "/Fields") if (line := self._field(field))]:
            self.has_words = True
            yield "\n".join(unplaced)
        if "/XFA" in form and not self._fields_shown:
            yield not_read("the fields of an XFA form")
        if "/EmbeddedFiles" in _dictionary(self._reader.root_object, "/Names"):
            yield from (not_read(f"the attached file {name}") for name in self._reader.attachments)

    def _contents(self, page: PageObject) -> tuple[str, str]:
        """The page's text, and a mark for what else it shows."""
        contents = page.get_contents()
        size = 0 if contents is None else len(contents.get_data())
        if size > _LARGEST_PAGE:
            return "", not_read("a very large drawing")
        names, pictures = set(_picture_names(page, set())), 0

        def visit(operator: bytes, operands: Any, *_: object) -> None:
            nonlocal pictures
            self._check_time()
            if operator == b"Do":
                pictures += bool(operands) and operands[0] in names
            elif operator == b"INLINE IMAGE":
                pictures += _is_large(operands["settings"])

        text = page.extract_text(visitor_operand_before=visit).strip()
        self._check_time()
        if pictures:
            return text, not_read(counted(pictures, "picture"))
        return text, not_read("a drawing") if size > 1000 and not text else ""

    def _check_time(self) -> None:
        if time.thread_time() > self._deadline:
            raise UnreadableError(f"takes over {_MOST_SECONDS} s to read. Split it.")

    def _annotations(self, page: PageObject) -> Iterator[str]:
        for annotation in _items(page, "/Annots"):
            kind, flags = _text(annotation, "/Subtype"), _value(annotation, "/F")
            if kind == "/Widget":
                line = self._field(annotation)
                yield "" if isinstance(flags, int) and flags & _HIDDEN else line
            elif isinstance(flags, int) and flags & _HIDDEN:
                continue
            elif kind == "/Link":
                address = _text(_dictionary(annotation, "/A"), "/URI")
                yield address and f"[link: {address}]"
            elif kind != "/Popup":
                yield _note(annotation, kind)

    def _field(self, widget: DictionaryObject) -> str:
        """A field that has a value. It is shown once, however many buttons or boxes it has."""
        names: list[str] = []
        node = widget
        while node and len(names) < 20:
            names.append(_text(node, "/T"))
            node = _dictionary(node, "/Parent")
        name = ".".join(filter(None, reversed(names)))
        value, flags = widget.get_inherited("/V"), widget.get_inherited("/Ff", 0)
        if name in self._fields_shown or (isinstance(flags, int) and flags & _PUSH_BUTTON):
            return ""
        self._fields_shown.add(name)
        shown = _as_text(value)
        match widget.get_inherited("/FT"):
            case "/Sig":
                shown = "signed" if value else ""
            case "/Btn":
                state = (shown or _text(widget, "/AS")).removeprefix("/")
                shown = "not ticked" if state in ("", "Off") else f"ticked ({state})"
            case "/Ch":  # An option can have one text to export and another to show.
                pairs = (option.get_object() for option in widget.get_inherited("/Opt", []))
                labels = {_as_text(p[0]): _as_text(p[-1]) for p in pairs if isinstance(p, list)}
                shown = labels.get(shown, shown)
            case _ if isinstance(flags, int) and flags & _PASSWORD:
                shown = shown and "(a password)"
        label = _as_text(widget.get_inherited("/TU")) or name
        return shown and f"[field {label}: {shown}]"


def _note(annotation: DictionaryObject, kind: str) -> str:
    what = _NOTES.get(kind, kind.removeprefix("/").lower())
    author, text = _text(annotation, "/T"), _text(annotation, "/Contents")
    if not text:
        return not_read(f"{what} annotation")
    return f"[{what} by {author}: {text}]" if author else f"[{what}: {text}]"


def _picture_names(owner: DictionaryObject, visited: set[int]) -> Iterator[str]:
    """Those of a page, and of the forms that it can draw."""
    objects = _dictionary(_dictionary(owner, "/Resources"), "/XObject")
    if id(objects) in visited or not objects:
        return
    visited.add(id(objects))
    for name in objects:
        drawn = _dictionary(objects, name)
        if _text(drawn, "/Subtype") != "/Image":
            yield from _picture_names(drawn, visited)
        elif _is_large(drawn):
            yield name


def _is_large(picture: DictionaryObject) -> bool:
    sides = (_value(picture, side) or _value(picture, side[:2]) for side in ("/Width", "/Height"))
    return all(isinstance(side, int) and side >= _SMALLEST_PICTURE for side in sides)


# Any value in a PDF may be a reference, missing, or of the wrong type.


def _value(owner: DictionaryObject, key: str) -> object:
    value = owner.get(key)
    return None if value is None else value.get_object()


def _dictionary(owner: DictionaryObject, key: str) -> DictionaryObject:
    value = _value(owner, key)
    return value if isinstance(value, DictionaryObject) else DictionaryObject()


def _items(owner: DictionaryObject, key: str) -> list[DictionaryObject]:
    value = _value(owner, key)
    items = [item.get_object() for item in value] if isinstance(value, list) else []
    return [item for item in items if isinstance(item, DictionaryObject)]


def _text(owner: DictionaryObject, key: str) -> str:
    return _as_text(_value(owner, key))


def _as_text(value: object) -> str:
    match value:
        case list():
            return ", ".join(_as_text(item.get_object()) for item in value)
        case StreamObject():
            return _as_text(value.get_data())
        case bytes():
            return value.decode("utf-16" if value.startswith(b"\xfe\xff") else "utf-8", "replace")
        case str() | int() | float():
            return str(value).strip()
    return ""
