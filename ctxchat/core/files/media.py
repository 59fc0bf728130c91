"""Files that are not plain text: which they are, and what a model gets of them."""

from functools import lru_cache
from importlib import import_module
from pathlib import Path

from ctxchat.core.entries import Seen
from ctxchat.core.errors import UsageError
from ctxchat.core.files.decoding import with_newlines
from ctxchat.core.files.documents import UnreadableError, missing_library
from ctxchat.core.files.opening import MAX_MEDIA_BYTES, opened, read_bytes
from ctxchat.core.files.places import Place
from ctxchat.core.files.versions import version_on_disk
from ctxchat.core.messages import Image
from ctxchat.core.text import counted, well_formed

_HEAD = 8_192  # bytes that tell what a file is
_IMAGES = {"png", "jpg", "jpeg", "gif", "webp", "bmp", "tif", "tiff", "heic", "heif", "hif", "avif"}
_DOCUMENTS = {  # the module in `documents` that reads each, and what it is called
    "pdf": ("pdf", "PDF"),
    "ipynb": ("notebooks", "notebook"),
    **dict.fromkeys(["docx", "docm", "dotx"], ("word", "Word document")),
    **dict.fromkeys(["xlsx", "xlsm", "xltx", "xls"], ("sheets", "Excel workbook")),
    **dict.fromkeys(["pptx", "pptm", "ppsx", "potx"], ("slides", "PowerPoint presentation")),
}
_UNPACK = "Unpack it, and name a file in it."
_OTHERS = {  # what each is, and the way to its text
    "doc": ("an old Word document", "Save it as .docx or PDF."),
    "ppt": ("an old PowerPoint presentation", "Save it as .pptx or PDF."),
    "xlsb": ("an Excel workbook", "Save it as .xlsx."),
    "odt": ("an OpenDocument text", "Save it as .docx or PDF."),
    "ods": ("an OpenDocument spreadsheet", "Save it as .xlsx."),
    "odp": ("an OpenDocument presentation", "Save it as .pptx or PDF."),
    "pages": ("a Pages document", "Export it as .docx or PDF."),
    "numbers": ("a Numbers spreadsheet", "Export it as .xlsx."),
    "epub": ("an EPUB book", "Convert it to text or PDF."),
    "msg": ("an Outlook message", "Save it as text or PDF."),
    "sqlite": ("an SQLite database", "Query it with sqlite3."),
    "parquet": ("a Parquet table", "Convert it to CSV."),
    "pyc": ("compiled Python", "Name its source file."),
    **dict.fromkeys(["elf", "exe", "wasm", "class"], ("a compiled program", "Name its source.")),
    **{kind: (f"a {kind} archive", _UNPACK) for kind in ("zip", "tar", "rar", "7z")},
    **{kind: (f"a compressed file ({kind})", _UNPACK) for kind in ("gz", "bz2", "xz", "zst")},
}
_FAMILIES = {
    "audio": ("a sound recording", "Attach a transcript of it."),
    "video": ("a video", "Attach a frame or a transcript of it."),
    "image": ("an image", "Save it as PNG or JPEG."),
}


def read_media(path: Path) -> Image | str | None:
    """An image, a document's text, or None for plain text. Raises UsageError for anything else."""
    with opened(path) as file:
        head, status = file.read(_HEAD), path.stat()
    if not (kind := _kind(path, head)):
        return None
    found = _converted(path, kind, (status.st_mtime_ns, status.st_ctime_ns, status.st_size))
    if isinstance(found, UsageError):
        raise UsageError(str(found))
    return found


def is_notebook(path: Path) -> bool:
    return path.suffix.lower() == ".ipynb"


def seen_of_document(place: Place, whole: bool) -> tuple[Seen, ...]:
    """Of all documents only a notebook can be edited, so only its version is recorded."""
    if not is_notebook(place.path) or not (version := version_on_disk(place.path)):
        return ()
    return (Seen(place.key, version, whole=whole),)


def unread_notice(text: str, name: str) -> str:
    """What the user is told if a document has parts that the model does not get."""
    if not (count := text.count("[not read: ")):
        return ""
    places = counted(count, "place")
    return f"{name} has pictures or other parts that were not read, in {places}. Each is marked."


def _kind(path: Path, head: bytes) -> str:
    """The usual suffix of the file's format, or nothing for text."""
    suffix = path.suffix.lower().removeprefix(".")
    if suffix in _IMAGES or suffix in ("pdf", "ipynb"):
        return suffix
    if head.startswith(b"%PDF-"):
        return "pdf"
    if b"\0" not in head:  # Programs also export HTML and CSV under the suffixes of Office.
        return ""
    import filetype

    found = filetype.guess(head)
    is_binary = found or b"\0" * 8 in head or suffix in _OTHERS
    if not is_binary or (not found and suffix in ("txt", "log", "csv")):
        return ""  # It may be UTF-16, or damaged text, which decoding it will tell.
    if suffix in _DOCUMENTS:
        return suffix
    if found and found.extension in (*_IMAGES, *_DOCUMENTS):
        return str(found.extension)
    kind = suffix if suffix in _OTHERS or not found else found.extension
    family = found.mime.partition("/")[0] if found else ""
    if kind in _OTHERS:
        what, advice = _OTHERS[kind]
    elif family in _FAMILIES:
        what, advice = f"{_FAMILIES[family][0]} ({kind})", _FAMILIES[family][1]
    else:
        what, advice = f"a .{kind} file" if kind else "data", "Use a program that knows the format."
    raise UsageError(f"{path.name} is {what}, in a binary format that cannot be read. {advice}")


@lru_cache(maxsize=4)
def _converted(path: Path, kind: str, version: tuple[int, ...]) -> Image | str | UsageError | None:
    """`read_file` asks again for each page of the text. `version` only keys the cache."""
    try:
        if kind in _IMAGES:
            from ctxchat.core.files.pictures import prepare_image

            return prepare_image(read_bytes(path, MAX_MEDIA_BYTES, "Scale it down."), path.name)
        return document_text(read_bytes(path, MAX_MEDIA_BYTES, "Split it."), path.name, kind)
    except UsageError as error:
        return UsageError(str(error))  # A new one holds no traceback, and so none of the file.


def document_text(data: bytes, name: str, kind: str) -> str | None:
    """`kind` is the usual suffix of its format. None if it turns out to be plain text."""
    module, called = _DOCUMENTS[kind]
    try:
        text = import_module(f"ctxchat.core.files.documents.{module}").read(data)
    except ImportError as error:
        raise missing_library(name) from error
    except UnreadableError as error:
        raise UsageError(f"{name} {error}") from error
    except Exception as error:  # The libraries meet damage with whichever error they run into.
        raise UsageError(f"{name} is not a readable {called}. Export it again.") from error
    return text if text is None else with_newlines(well_formed(text)) or f"(empty {called})"
