"""The text of a PDF, page by page."""

import logging
from io import BytesIO

from pypdf import PdfReader
from pypdf.errors import DependencyError, FileNotDecryptedError, PyPdfError

from ctxchat.core.errors import UsageError
from ctxchat.core.files.opening import MAX_TEXT_BYTES
from ctxchat.core.text import well_formed

_MOST_PAGES = 2_000
# pypdf meets a damaged file with whichever built-in error it runs into.
_DAMAGED = (
    PyPdfError,
    DependencyError,
    ArithmeticError,
    AssertionError,
    AttributeError,
    LookupError,
    RuntimeError,
    TypeError,
    ValueError,
)

logging.getLogger("pypdf").addHandler(logging.NullHandler())  # or it warns across the screen


def pdf_text(data: bytes, name: str) -> str:
    try:
        pages = _pages(PdfReader(BytesIO(data)), name)
    except FileNotDecryptedError as error:
        raise UsageError(f"{name} needs a password. Save a copy without one.") from error
    except _DAMAGED as error:
        raise UsageError(f"{name} is not a readable PDF. Export it again.") from error
    if not any(pages):
        raise UsageError(f"{name} has no text; it may be a scan. Attach its pages as images.")
    return well_formed("\n\n".join(f"[page {n}]\n{text}" for n, text in enumerate(pages, 1)))


def _pages(reader: PdfReader, name: str) -> list[str]:
    if len(reader.pages) > _MOST_PAGES:
        raise UsageError(f"{name} is over the limit of {_MOST_PAGES:,} pages. Split it.")
    pages, size = [], 0
    for page in reader.pages:
        pages.append(page.extract_text().strip())
        size += len(pages[-1])
        if size > MAX_TEXT_BYTES:
            raise UsageError(f"{name} has over {MAX_TEXT_BYTES:,} characters. Split it.")
    return pages
