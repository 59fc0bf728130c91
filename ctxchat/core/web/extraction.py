"""A web page's main text, without its menus and footers."""

import os
import re
import warnings
from copy import deepcopy
from urllib.parse import urldefrag, urljoin

from lxml.etree import strip_tags
from lxml.html import HtmlElement

from ctxchat.core.text import one_line

with warnings.catch_warnings(action="ignore"):  # Its downloader, unused here, warns about SOCKS.
    import trafilatura
    from trafilatura.settings import DEFAULT_CONFIG

_HEADINGS = ("h1", "h2", "h3", "h4", "h5", "h6")
_SHORT = 2000  # characters
_MOST_CHARACTERS = 5_000_000  # Extraction takes up to 2 s and 100 MB for each million.
_DEEPEST = "/*" * 255  # The parser stops at the first element that is nested deeper.


def main_text(html: str, url: str) -> str:
    """Empty if it has none. Headings, code and links are marked as in Markdown.

    The extractor's own Markdown is not used, since it puts backslashes into names such as `a_b`.
    """
    start = html[:_MOST_CHARACTERS]
    # The extractor takes only whole documents.
    tree = trafilatura.load_html(start if "<html" in start.lower() else f"<html><body>{start}")
    if tree is None:
        return ""
    is_cut = len(start) < len(html) or tree.xpath(_DEEPEST)
    title = one_line(tree.findtext(".//title") or "", 200)
    _thin_links(tree, url)
    for heading in tree.iter(*_HEADINGS):
        heading.text = f"{'#' * int(heading.tag[1])} {(heading.text or '').lstrip()}"
    code = _CodeBlocks(tree)
    text = _extract(tree, url)
    if len(text) < min(_SHORT, len(trafilatura.html2txt(tree)) / 2):
        # It may be a table of contents, which the extractor takes for a menu while it has links.
        _spell_out_links(tree)
        text = _extract(tree, url) or text
    text = code.restored(text).strip()
    if text and is_cut:
        text += "\n\n[The page is too long or too deeply nested, so only its start was read.]"
    return f"# {title}\n\n{text}" if text and title and not text.startswith("# ") else text


def _extract(tree: HtmlElement, url: str) -> str:
    config = deepcopy(DEFAULT_CONFIG)
    config["DEFAULT"]["MIN_EXTRACTED_SIZE"] = "1"  # Or a short page would come with its menus.
    found = trafilatura.extract(tree, url, favor_recall=True, include_links=True, config=config)
    return found or ""


def _thin_links(tree: HtmlElement, url: str) -> None:
    """An address costs many tokens, so only the first link to each other page is kept."""
    seen = {url}
    for link in tree.iter("a"):
        try:
            address = urljoin(url, link.get("href", "").strip())
        except ValueError:
            address = url
        page = urldefrag(address).url
        if page in seen or not page.startswith(("http://", "https://")):
            link.tag = "span"
            link.text = None if link.text in ("¶", "#") else link.text
        else:
            link.set("href", address)
        seen.add(page)


def _spell_out_links(tree: HtmlElement) -> None:
    for link in tree.iter("a"):
        link.text, link.tail = f"[{link.text or ''}", f"]({link.get('href')}){link.tail or ''}"
    strip_tags(tree, "a")


class _CodeBlocks:
    """Takes code out of a page and puts it back after extraction, which would reflow it."""

    def __init__(self, tree: HtmlElement) -> None:
        self._mark = f"code{os.urandom(8).hex()}"
        self._blocks: list[str] = []
        for block in tree.xpath("//pre[not(ancestor::pre)]"):
            for line_break in block.iter("br"):
                line_break.tail = f"\n{line_break.tail or ''}"
            text = "".join(block.itertext()).strip("\n")
            block.clear(keep_tail=True)
            block.tag, block.text = "p", f"{self._mark}x{len(self._blocks)}x"
            self._blocks.append(text)

    def restored(self, text: str) -> str:
        def fenced(match: re.Match[str]) -> str:
            code = self._blocks[int(match[1])]
            fence = "`" * max([3, *(len(run) + 1 for run in re.findall("`+", code))])
            return f"\n{fence}\n{code}\n{fence}\n"

        return re.sub(rf"\n? ?{self._mark}x([0-9]+)x ?\n?", fenced, text)
