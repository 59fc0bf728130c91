"""What Word, Excel and PowerPoint files share: their archive, and the markup of their text.

The libraries find a file's parts. The text is taken from the XML here, because their own `text`
leaves out tracked insertions, text boxes, form controls, equations and charts.
"""

import re
from collections.abc import Iterator
from io import BytesIO
from typing import Any, Protocol
from xml.etree.ElementTree import Element
from zipfile import ZIP_DEFLATED, ZIP_STORED, ZipFile

from defusedxml.ElementTree import fromstring

from ctxchat.core.files.documents import UnreadableError, joined, not_read

_MOST_PARTS = 20_000
_MOST_XML = 100_000_000  # bytes, unpacked
_MOST_TAGS = 4_000_000
_COMPOUND_FILE = b"\xd0\xcf\x11\xe0"
_STRICT = re.compile(rb'="http://purl\.oclc\.org/ooxml/(\w+)/')
_ORDINALS = ("st", "nd", "rd", "th")
_SIGNS = {"tab": "\t", "ptab": "\t", "br": "\n", "cr": "\n", "noBreakHyphen": "-"}
_UNREAD = {"oleObj": "an embedded file", "OLEObject": "an embedded file", "altChunk": "an inset"}
_SKIPPED = {"pPr", "rPr", "sectPr", "tblPr", "lstStyle", "moveFrom", "Fallback", "rt", "extLst"}
_OF_EQUATIONS = {"num": "({})/", "den": "({})", "sup": "^({})", "sub": "_({})", "rad": "√({})"}
_OF_EQUATIONS |= {"deg": "[{}] ", "lim": "_({})", "fName": "{} "}


class Part(Protocol):
    """A file within the archive, as python-docx and python-pptx both give it."""

    @property
    def blob(self) -> bytes: ...
    @property
    def rels(self) -> Any: ...


def unpacked(data: bytes) -> BytesIO:
    """A copy that is safe to hand to a library: within the limits, and with only the XML filled."""
    if data.startswith(_COMPOUND_FILE):
        raise UnreadableError("needs a password, or is in an old format. Save a new copy of it.")
    copy = BytesIO()
    with ZipFile(BytesIO(data)) as archive, ZipFile(copy, "w") as target:
        parts = {part.filename: part for part in archive.infolist()}
        xml = {name for name in parts if name.lower().endswith((".xml", ".rels"))}
        if len(parts) > _MOST_PARTS:
            raise UnreadableError(f"has over {_MOST_PARTS:,} parts. Split it.")
        if sum(parts[name].file_size for name in xml) > _MOST_XML:
            raise UnreadableError(f"unpacks to over {_MOST_XML // 1_000_000} MB. Split it.")
        tags = 0
        for name, part in parts.items():
            content = b""
            if name in xml and part.compress_type in (ZIP_STORED, ZIP_DEFLATED):
                with archive.open(part) as file:
                    content = file.read(part.file_size)  # The stated size may be a lie.
            if (tags := tags + content.count(b"<")) > _MOST_TAGS:
                raise UnreadableError(f"has over {_MOST_TAGS:,} XML tags. Split it.")
            # Strict Open XML differs in the names of its namespaces, which no library knows.
            content = _STRICT.sub(rb'="http://schemas.openxmlformats.org/\1/2006/', content)
            target.writestr(name, content)
    return copy


def parsed(part: Part) -> Element:
    root: Element = fromstring(part.blob, forbid_dtd=True)
    return root


def related(part: Part, kind: str) -> list[Part]:
    """The parts that this one refers to in a certain way, such as its "comments"."""
    found = (r for r in part.rels.values() if r.reltype.endswith(f"/{kind}") and not r.is_external)
    return list(dict.fromkeys(relation.target_part for relation in found))


def name_of(element: Element) -> str:
    return element.tag.rpartition("}")[2]


def attribute(element: Element | None, name: str = "val") -> str:
    """An attribute in any namespace. It is empty if the element or the attribute is missing."""
    items = () if element is None else element.items()
    return next((value for key, value in items if key.rpartition("}")[2] == name), "")


def is_on(switch: Element | None) -> bool:
    return switch is not None and attribute(switch) not in ("0", "false", "off")


class Markup:
    """The text of one part. Paragraphs, runs and tables have the same names in each format."""

    def __init__(self, part: Part) -> None:
        self._part = part
        self._graphics: dict[str, str] = {}

    def read(self) -> str:
        return self.inside(parsed(self._part)).strip("\n")

    def inside(self, element: Element) -> str:
        return joined(map(self.text, element), "")

    def text(self, element: Element) -> str:
        match name := name_of(element):
            case "t" | "delText" | "text" if not len(element):
                return element.text or ""
            case _ if name in _SKIPPED:
                return ""
            case "r":
                return self._run(element)
            case "p":
                text = self.inside(element).strip("\n")
                return f"{self.marker(element)}{text}\n" if text.strip() else ""
            case "tbl":
                return joined(self._rows(element)) + "\n"
            case "txbxContent":
                return f"\n[text box]\n{self.inside(element)}"
            case "hyperlink":
                return self.inside(element) + self._address(element)
            case "del" if text := self.inside(element):
                return f"[deleted: {text}]"
            case "pic" | "imagedata":
                about = attribute(element.find(".//{*}cNvPr"), "descr")
                return not_read(" ".join(f"a picture: {about}".split()).rstrip(":")) + "\n"
            case "chart" | "relIds":
                return self._graphic(element)
            case _ if element.tag.endswith(f"math}}{name}"):
                return self._equation(element, name)
        return (
            not_read(_UNREAD[name]) if name in _UNREAD else _SIGNS.get(name) or self.inside(element)
        )

    def marker(self, paragraph: Element) -> str:
        """What stands before a paragraph, such as its number."""
        level = attribute(paragraph.find("{*}pPr"), "lvl")
        return "  " * min(int(level or 0), 8)

    def _run(self, run: Element) -> str:
        """Formatting is kept only where the words would mean something else without it."""
        text = self.inside(run)
        if (style := run.find("{*}rPr")) is None or not text.strip():
            return text
        switches = {name_of(switch): switch for switch in style}
        if is_on(switches.get("vanish")):
            return ""
        position, height = attribute(switches.get("vertAlign")), style.get("baseline", "0")
        if "position" in switches and len(text) <= 3:  # LibreOffice can raise an exponent by hand.
            height = attribute(switches["position"])
        if position == "subscript" or height.startswith("-"):
            text = f"_({text})"
        elif (position == "superscript" or height.strip("0%")) and text.strip() not in _ORDINALS:
            text = text if text.startswith("[") else f"^({text})"
        if is_on(switches.get("strike")) or style.get("strike", "noStrike") != "noStrike":
            text = f"~~{text}~~"
        return text + self._address(switches.get("hlinkClick"))

    def _rows(self, table: Element) -> Iterator[str]:
        for row in _nearest(table, "tr"):
            cells = []
            for cell in _nearest(row, "tc"):
                span = int(attribute(cell.find("{*}tcPr/{*}gridSpan")) or 1)
                text = self.inside(cell).strip().replace("|", r"\|")
                cells += [" / ".join(text.split("\n"))]
                cells += [""] * (min(span, 64) - 1)
            yield f"| {' | '.join(cells)} |"

    def _address(self, link: Element | None) -> str:
        relation = self._part.rels.get(attribute(link, "id"))
        return f" ({relation.target_ref})" if relation and relation.is_external else ""

    def _equation(self, element: Element, name: str) -> str:
        if name.endswith("Pr"):
            sign = attribute(element.find("{*}chr"))
            return sign or ("∫" if name == "naryPr" else "")
        if name == "d":
            ends = (element.find(f"{{*}}dPr/{{*}}{end}Chr") for end in ("beg", "end"))
            left, right = (
                d if e is None else attribute(e) for e, d in zip(ends, "()", strict=True)
            )
            return left + ", ".join(map(self.inside, element.findall("{*}e"))) + right
        if name == "mr":
            return f"[{', '.join(map(self.inside, element))}]"
        text = self.inside(element)
        return text and _OF_EQUATIONS.get(name, "{}").format(text)

    def _graphic(self, element: Element) -> str:
        """A chart's figures or a diagram's words, which are kept in a part of their own."""
        key = attribute(element, "id") or attribute(element, "dm")
        if key not in self._graphics:
            relation = self._part.rels.get(key)
            has_part = relation and not relation.is_external
            self._graphics[key] = _graphic(parsed(relation.target_part)) if has_part else ""
        return self._graphics[key]


def _nearest(element: Element, name: str) -> Iterator[Element]:
    """Rows and cells can be wrapped in form controls."""
    for child in element:
        yield from [child] if name_of(child) == name else _nearest(child, name)


def _graphic(root: Element) -> str:
    labels = ("".join(p.itertext()).strip() for p in root.iterfind(".//{*}p"))
    lines = [label for label in labels if label]
    series = root.findall(".//{*}ser")
    for one in series:
        names = _points(one, "cat") or _points(one, "xVal")
        values = _points(one, "val") or _points(one, "yVal")
        pairs = (f"{names[at]} = {value}" if at in names else value for at, value in values.items())
        if values:
            lines.append(f"{one.findtext('{*}tx//{*}v') or 'series'}: {', '.join(pairs)}")
    head = "[chart]" if series else "[diagram]" if lines else not_read("a chart or diagram")
    return "\n".join(["", head, *lines, ""])


def _points(series: Element, axis: str) -> dict[str, str]:
    points = series.iterfind(f"{{*}}{axis}//{{*}}pt")
    found: dict[str, str] = {}
    for point in points:
        found.setdefault(point.get("idx", ""), point.findtext("{*}v") or "")
    return found
