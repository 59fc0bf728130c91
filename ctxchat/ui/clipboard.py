"""The system clipboard: text goes to it, and pictures come from it."""

import shutil
import tempfile
from pathlib import Path

from ctxchat.core.entries import Level
from ctxchat.core.errors import UsageError
from ctxchat.core.text import counted


def copy_to_system(text: str, what: str) -> tuple[str, Level]:
    """Returns the message to show. Neither OSC 52 nor pyperclip's tools confirm a copy."""
    import pyperclip

    try:
        pyperclip.copy(text)
    except (pyperclip.PyperclipException, OSError):
        return f"Sent {what} to the terminal, unconfirmed: no system clipboard here", "warning"
    return f"Sent {what} to the clipboard ({counted(len(text), 'character')})", "info"


class PastedPictures:
    """Saves pictures from the clipboard in private temporary folders, to be attached as files."""

    def __init__(self) -> None:
        self._files: list[Path] = []

    def take(self) -> list[Path]:
        """A new file with the clipboard's picture, or the files that it names. Blocking."""
        from PIL import Image, ImageGrab, UnidentifiedImageError

        try:
            found = ImageGrab.grabclipboard()
            if not isinstance(found, Image.Image):
                return [Path(name) for name in found or ()]
            file = Path(tempfile.mkdtemp(prefix="ctxchat-"), f"pasted-{len(self._files) + 1}.png")
            self._files.append(file)
            found.save(file, compress_level=1)
        except UnidentifiedImageError:  # xclip hands over text when it is asked for a picture.
            return []
        except NotImplementedError:
            raise UsageError("Pasting a picture needs wl-clipboard or xclip.") from None
        except (OSError, ValueError, Image.DecompressionBombError) as error:
            raise UsageError(f"Cannot paste a picture: {error}") from error
        return [file]

    def remove(self, saved_draft: str) -> None:
        """Deletes the files, of which the session has copies, unless the draft names them."""
        for file in self._files:
            if file.parent.name not in saved_draft:
                shutil.rmtree(file.parent, ignore_errors=True)
