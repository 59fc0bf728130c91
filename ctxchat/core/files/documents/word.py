"""A Word document: its body, with the numbers of its lists, then its notes and comments."""

import re
from collections.abc import Iterator
from xml.etree.ElementTree import Element

from docx.package import Package

from ctxchat.core.files.documents import joined
from ctxchat.core.files.documents.office import (
    Markup,
    Part,
    attribute,
    is_on,
    name_of,
    parsed,
    related,
    unpacked,
)

_HEADING = re.compile(r"heading ([1-9])|title", re.IGNORECASE)
_ROMAN = {1000: "m", 900: "cm", 500: "d", 400: "cd", 100: "c", 90: "xc", 50: "l", 40: "xl"}
_ROMAN |= {10: "x", 9: "ix", 5: "v", 4: "iv", 1: "i"}
_SYMBOLS = {"F0FC": "✓", "F0FB": "✗", "F0FE": "☑", "F0FD": "☒", "F0A8": "☐", "F0B7": "•"}


def read(data: bytes) -> str:
    return joined(_sections(Package.open(unpacked(data)).main_document_part))


def _sections(document: Part) -> Iterator[str]:
    if name_of(root := parsed(document)) != "document":
        raise ValueError("The archive holds another kind of document.")
    styles = _Styles(document)
    yield _WordMarkup(document, styles).inside(root).strip("\n")
    for kind in ("header", "footer"):
        texts = (_WordMarkup(part, styles).read() for part in related(document, kind))
        yield from (f"[{kind}: {text}]" for text in dict.fromkeys(texts) if text)
    for kind in ("footnote", "endnote", "comment"):
        for part in related(document, f"{kind}s"):
            for note in parsed(part):
                if text := _WordMarkup(part, styles).inside(note).strip():
                    by = f" by {author}" if (author := attribute(note, "author")) else ""
                    yield f"[{kind} {attribute(note, 'id')}{by}: {text}]"


class _Styles:
    """The paragraph styles and list definitions of a document, and the count of each list."""

    def __init__(self, document: Part) -> None:
        self._styles = _by_id(related(document, "styles"), "style", "styleId")
        self._lists = _by_id(related(document, "numbering"), "num", "numId")
        self._designs = _by_id(related(document, "numbering"), "abstractNum", "abstractNumId")
        self._counts: dict[str, dict[int, int]] = {}  # by design, since its lists share a count
        self._started: set[tuple[str, int]] = set()

    def marker(self, paragraph: Element) -> str:
        """Markdown's signs for a heading, and the number or bullet that Word would show."""
        style = self._styles.get(attribute(paragraph.find("{*}pPr/{*}pStyle")))
        owners = [paragraph]
        while style is not None and style not in owners:
            owners.append(style)
            style = self._styles.get(attribute(style.find("{*}basedOn")))
        heading = _HEADING.fullmatch(_first(owners[1:], "{*}name"))
        level = int(_first(owners, "{*}pPr/{*}numPr/{*}ilvl") or 0)
        number = self._number(_first(owners, "{*}pPr/{*}numPr/{*}numId"), level)
        if heading:
            return f"\n{'#' * int(heading[1] or 1)} {number}"
        return number and "  " * min(level, 8) + number

    def _number(self, list_id: str, level: int) -> str:
        if (definition := self._lists.get(list_id)) is None:
            return ""
        design_id = attribute(definition.find("{*}abstractNumId"))
        owners = (self._designs.get(design_id, definition), definition)
        levels = {int(attribute(x, "ilvl")): x for o in owners for x in o.iterfind(".//{*}lvl")}
        if level not in levels or _first([levels[level]], "{*}numFmt") == "bullet":
            return "- "
        starts = {depth: int(_first([x], "{*}start") or 1) for depth, x in levels.items()}
        counts = {d: n for d, n in self._counts.get(design_id, {}).items() if d <= level}
        counts[level] = counts.get(level, starts[level] - 1) + 1
        if (list_id, level) not in self._started:
            self._started.add((list_id, level))
            overrides = (x for x in definition if attribute(x, "ilvl") == str(level))
            counts[level] = int(_first(list(overrides), "{*}startOverride") or counts[level])
        self._counts[design_id] = counts

        def numeral(found: re.Match[str]) -> str:
            depth = int(found[1]) - 1
            form = _first([levels[depth]], "{*}numFmt") if depth in levels else ""
            return _numeral(counts.get(depth, starts.get(depth, 1)), form)

        label = re.sub(r"%(\d)", numeral, _first([levels[level]], "{*}lvlText")[:100])
        return label and f"{label} "


class _WordMarkup(Markup):
    """Adds what only Word has."""

    def __init__(self, part: Part, styles: _Styles) -> None:
        super().__init__(part)
        self._styles = styles

    def marker(self, paragraph: Element) -> str:
        return self._styles.marker(paragraph)

    def text(self, element: Element) -> str:
        match name := name_of(element):
            case "footnoteReference" | "endnoteReference" | "commentReference":
                return f"[{name.removesuffix('Reference')} {attribute(element, 'id')}]"
            case "checkBox":
                state = element.find("{*}checked")
                return "☒" if is_on(element.find("{*}default") if state is None else state) else "☐"
            case "ddList":
                options = [attribute(option) for option in element.findall("{*}listEntry")]
                return "".join(options[int(_first([element], "{*}result") or 0) :][:1])
            case "sym":
                return _SYMBOLS.get(attribute(element, "char").upper(), "[symbol]")
        return super().text(element)


def _by_id(parts: list[Part], name: str, key: str) -> dict[str, Element]:
    return {attribute(x, key): x for part in parts for x in parsed(part).iterfind(f"{{*}}{name}")}


def _first(owners: list[Element], path: str) -> str:
    """The value of a setting, from the first of these elements that has it."""
    return next(filter(None, (attribute(owner.find(path)) for owner in owners)), "")


def _numeral(number: int, form: str) -> str:
    text = ""
    if form.endswith("Letter") and 0 < number < 1000:
        text = chr(ord("a") + (number - 1) % 26) * ((number - 1) // 26 + 1)
    elif form.endswith("Roman") and 0 < number < 4000:
        for value, letters in _ROMAN.items():
            times, number = divmod(number, value)
            text += letters * times
    return (text.upper() if form.startswith("upper") else text) or str(number)
