"""The addresses that a message mentions, and what a model gets of a download."""

import asyncio
import re
from contextlib import suppress
from importlib import import_module
from typing import TYPE_CHECKING

from ctxchat.core.entries import Attachment
from ctxchat.core.errors import UsageError
from ctxchat.core.files.decoding import Encoding, file_encoding, with_newlines
from ctxchat.core.files.documents import missing_library
from ctxchat.core.files.media import document_text
from ctxchat.core.files.redaction import Redactor
from ctxchat.core.messages import Image
from ctxchat.core.text import one_line, well_formed
from ctxchat.core.threads import in_thread

if TYPE_CHECKING:
    from ctxchat.core.web.download import Download, Hop

MOST_MENTIONED = 20

_MENTION = re.compile(r"(?<![a-z0-9_@\\/.])@(https?://[^\s<>\"`“”。，、；：？！（）「」]+)", re.I)
_BRACKETS = {")": "(", "]": "[", "}": "{"}
_HTML_KINDS = ("text/html", "application/xhtml+xml")
_OFFICE = "application/vnd.openxmlformats-officedocument"
_DOCUMENTS = {
    f"{_OFFICE}.wordprocessingml.document": "docx",
    f"{_OFFICE}.spreadsheetml.sheet": "xlsx",
    f"{_OFFICE}.presentationml.presentation": "pptx",
}
_META_CHARSET = re.compile(rb"<meta[^<>]+charset\s*=\s*[\"']?([\w-]+)", re.I)


def mentioned_addresses(text: str) -> list[str]:
    """The web addresses after an `@`, without the punctuation of the sentence around them."""
    return list(dict.fromkeys(_trimmed(match[1]) for match in _MENTION.finditer(text)))


async def mentioned_pages(typed: str, redactor: Redactor) -> list[Attachment]:
    """Fetches them all. Typing an address approves its host, even a private one."""
    if not (addresses := mentioned_addresses(typed)):
        return []
    if len(addresses) > MOST_MENTIONED:
        raise UsageError(f"A message can attach {MOST_MENTIONED} pages. Send the rest in another.")
    await in_thread(import_module, "ctxchat.core.web.download")
    fetching = [asyncio.create_task(_attach(address, redactor)) for address in addresses]
    try:
        return await asyncio.gather(*fetching)
    except UsageError as error:
        raise UsageError(f"{error} Without its @, the address is sent as text.") from None
    finally:
        for task in fetching:
            task.cancel()


def read_page(found: "Download", redactor: Redactor) -> Image | str:
    """A page's main text, a document's or a plain file's text, or an image. Blocking."""
    name = one_line(found.url, 200)
    document = "pdf" if found.data.startswith(b"%PDF-") else _DOCUMENTS.get(found.kind)
    if document and (text := document_text(found.data, name, document)):
        return redactor.hide(text)
    if found.kind.startswith("image/") and "svg" not in found.kind:
        from ctxchat.core.files.pictures import prepare_image

        return prepare_image(found.data, name)
    text = with_newlines(_encoding(found, name).decode(found.data))
    if found.kind in _HTML_KINDS or (not found.kind and text.lstrip().startswith("<")):
        text = _main_text(text, found.url)
    if not text.strip():
        raise UsageError(f"{name} has no text. It may need JavaScript or a login.")
    return redactor.hide(well_formed(text))


def _trimmed(address: str) -> str:
    unopened = {end: address.count(end) - address.count(start) for end, start in _BRACKETS.items()}
    length = len(address)
    while (last := address[length - 1]) in ".,;:!?'*" or unopened.get(last, 0) > 0:
        unopened[last] = unopened.get(last, 0) - 1
        length -= 1
    return address[:length]


async def _attach(address: str, redactor: Redactor) -> Attachment:
    from ctxchat.core.web.download import download, first_hop

    start = first_hop(address)
    typed = {(start.host, start.port), (start.host, 443)}  # Many servers redirect to https.

    async def check(hop: "Hop") -> None:
        if hop.private and (hop.host, hop.port) not in typed:
            raise UsageError(
                f"{one_line(address, 200)} leads to {one_line(hop.url, 200)}, a private address. "
                "If you want that page, attach it by that address."
            )

    page = await in_thread(read_page, await download(start, check), redactor)
    return Attachment(address, image=page) if isinstance(page, Image) else Attachment(address, page)


def _encoding(found: "Download", name: str) -> Encoding:
    """As in a browser: what the server says, then what the page says, and else a guess."""
    meta = _META_CHARSET.search(found.data[:2048])
    for stated in (found.charset or (meta[1].decode() if meta else ""), ""):
        with suppress(UsageError):
            return file_encoding(found.data, name, stated)
    raise UsageError(f"{name} is {one_line(found.kind, 80) or 'binary'}, which is not text.")


def _main_text(html: str, url: str) -> str:
    try:
        from ctxchat.core.web.extraction import main_text
    except ImportError:
        raise missing_library(one_line(url, 200)) from None
    return main_text(html, url)
