"""Turns an image file into one that every provider accepts."""

import warnings
from io import BytesIO
from math import sqrt

from PIL import Image as Pillow
from PIL import ImageOps

from ctxchat.core.errors import UsageError
from ctxchat.core.files.documents import missing_library
from ctxchat.core.messages import Image

_FORMATS = ("PNG", "JPEG", "GIF", "WEBP", "BMP", "TIFF")
_OF_CAMERAS = ("JPEG", "MPO", "HEIF", "AVIF")
_MOST_PIXELS_READ = 80_000_000
_LONGEST_SIDE = 1_568
_MOST_PIXELS = 1_150_000
_MOST_BYTES = 1_000_000  # it is stored, and sent again with every request

warnings.filterwarnings("ignore", module=r"PIL\.")  # or it warns across the screen


def prepare_image(data: bytes, name: str) -> Image:
    """Upright, scaled down, and without its metadata, which may say where it was taken."""
    formats = _formats_for(data, name)
    try:
        with Pillow.open(BytesIO(data), formats=formats) as source:
            if source.width * source.height > _MOST_PIXELS_READ:
                raise Pillow.DecompressionBombError
            return _encode(_shrink(source), lossy=source.format in _OF_CAMERAS)
    except Pillow.DecompressionBombError as error:
        limit = f"{_MOST_PIXELS_READ // 1_000_000} megapixels"
        raise UsageError(f"{name} is over the limit of {limit}. Scale it down.") from error
    except (OSError, ValueError, SyntaxError, EOFError, TypeError, RuntimeError) as error:
        raise UsageError(f"{name} is not a readable image. Save it as PNG or JPEG.") from error


def _formats_for(data: bytes, name: str) -> tuple[str, ...]:
    """HEIC, in which phones take photographs, needs a library of its own."""
    if data[4:8] != b"ftyp":
        return _FORMATS
    if b"avif" in data[8:32]:
        return ("AVIF",)
    try:
        from pillow_heif import register_heif_opener
    except ImportError as error:
        raise missing_library(name) from error
    register_heif_opener(thumbnails=False, depth_images=False)
    return ("HEIF",)


def _shrink(source: Pillow.Image) -> Pillow.Image:
    width, height = source.size
    scale = min(1, _LONGEST_SIDE / max(width, height), sqrt(_MOST_PIXELS / (width * height)))
    size = max(int(width * scale), 1), max(int(height * scale), 1)
    source.draft("RGB", size)
    picture = source.point(lambda level: level / 256) if source.mode == "I;16" else source
    mode = "RGBA" if picture.has_transparency_data else "RGB"
    picture = picture if picture.mode == mode else picture.convert(mode)
    picture = picture.resize(size, Pillow.Resampling.LANCZOS, reducing_gap=3)
    picture = ImageOps.exif_transpose(picture)
    # Providers drop transparency, which leaves dark text on black.
    page = Pillow.new("RGB", picture.size, "white")
    page.paste(picture, mask=picture if mode == "RGBA" else None)
    return page


def _encode(picture: Pillow.Image, *, lossy: bool) -> Image:
    file = BytesIO()
    picture.save(file, "JPEG" if lossy else "PNG", quality=85)
    if not lossy and file.tell() > _MOST_BYTES:
        return _encode(picture, lossy=True)
    return Image("image/jpeg" if lossy else "image/png", file.getvalue(), *picture.size)
