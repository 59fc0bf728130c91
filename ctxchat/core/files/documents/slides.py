"""A PowerPoint presentation, slide by slide, with the speaker's notes and the comments."""

from collections.abc import Iterator
from xml.etree.ElementTree import Element

from pptx.package import Package

from ctxchat.core.files.documents import joined
from ctxchat.core.files.documents.office import Markup, Part, attribute, name_of, related, unpacked

_FURNITURE = ("sldNum", "sldImg")  # placeholders that say nothing of their own


def read(data: bytes) -> str:
    slides = Package.open(unpacked(data)).presentation_part.presentation.slides
    texts = (
        "\n".join(_slide(slide.part, number, slide.element.get("show") in ("0", "false")))
        for number, slide in enumerate(slides, 1)
    )
    return joined(texts, "\n\n")


def _slide(part: Part, number: int, is_hidden: bool) -> Iterator[str]:
    yield f"[slide {number}, hidden]" if is_hidden else f"[slide {number}]"
    if text := _SlideMarkup(part).read():
        yield text
    for kind, label in (("notesSlide", "speaker's notes"), ("comments", "comments")):
        texts = (_SlideMarkup(other).read() for other in related(part, kind))
        yield from (f"[{label}: {text}]" for text in texts if text)


class _SlideMarkup(Markup):
    """Marks titles, and leaves out what is hidden."""

    def text(self, element: Element) -> str:
        if name_of(element) == "cm":
            return self.inside(element).rstrip("\n") + "\n"
        if name_of(element) != "sp":
            return super().text(element)
        role = attribute(element.find("{*}nvSpPr/{*}nvPr/{*}ph"), "type")
        hidden = attribute(element.find("{*}nvSpPr/{*}cNvPr"), "hidden") in ("1", "true")
        text = "" if hidden or role in _FURNITURE else self.inside(element)
        return f"# {text}" if text and role in ("title", "ctrTitle") else text
