"""Files that are not plain text: which they are, and what a model gets of them."""

from pathlib import Path

from ctxchat.core.files.opening import MAX_MEDIA_BYTES, read_bytes
from ctxchat.core.messages import Image

_IMAGES = frozenset({".png", ".jpg", ".jpeg", ".gif", ".webp", ".bmp", ".tif", ".tiff"})


def read_media(path: Path) -> Image | str | None:
    """An image, a PDF's text, or None for any other kind of file."""
    suffix = path.suffix.lower()
    if suffix in _IMAGES:
        from ctxchat.core.files.pictures import prepare_image

        return prepare_image(read_bytes(path, MAX_MEDIA_BYTES, "Scale it down."), path.name)
    if suffix == ".pdf":
        from ctxchat.core.files.pdf import pdf_text

        return pdf_text(read_bytes(path, MAX_MEDIA_BYTES, "Split it."), path.name)
    return None
