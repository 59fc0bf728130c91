"""Downloads from the Hugging Face Hub, going on from where an earlier attempt stopped."""

import hashlib
import io
import shutil
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path, PureWindowsPath

import httpx2
import huggingface_hub as hub
from huggingface_hub import errors
from huggingface_hub.file_download import http_get

from ctxchat.core.errors import ProviderError, StorageError
from ctxchat.core.providers.embedded.protocol import Progress
from ctxchat.core.providers.embedded.selection import RECOMMENDED, SMALL

_SHA256_DIGITS = 64


class Repository:
    """A repository on the hub, and the files in it."""

    def __init__(self, name: str) -> None:
        self.name = name
        token = hub.get_token()
        self._headers = {"authorization": f"Bearer {token}"} if token else {}
        with self._translated():
            info = hub.model_info(name, timeout=30)
        self.revision = info.sha
        self.files = [file.rfilename for file in info.siblings or ()]

    def download(self, names: Sequence[str], folder: Path, progress: Progress) -> list[Path]:
        with self._translated():
            remotes = [hub.get_hf_file_metadata(self._url(name)) for name in names]
            total, done = sum(remote.size or 0 for remote in remotes), 0
            label = f"Downloading {self.name} ({_size(total)})"

            def advanced(position: int) -> None:
                progress(label, min(1, (done + position) / max(total, 1)))

            files = []
            for name, remote in zip(names, remotes, strict=True):
                files.append(self._file(name, remote, folder, advanced))
                done += remote.size or 0
            return files

    def _url(self, name: str) -> str:
        return hub.hf_hub_url(self.name, name, revision=self.revision)

    def _file(
        self, name: str, remote: hub.HfFileMetadata, folder: Path, advanced: Callable[[int], None]
    ) -> Path:
        # hf_hub_download throws a partial file away, so only its transfer is used.
        target = folder / PureWindowsPath(name).name  # the last part, by either kind of slash
        if target.is_file() and target.stat().st_size == remote.size:
            return target
        version = hashlib.sha256((remote.etag or "").encode()).hexdigest()[:12]
        part = folder / f"{target.name}.{version}.part"
        with _Watched(part, advanced) as file:
            _need_space(folder, (remote.size or 0) - file.tell())
            advanced(file.tell())
            http_get(
                self._url(name),
                file,
                resume_size=file.tell(),
                headers=self._headers,
                expected_size=remote.size,
            )
        _verify(part, remote.etag or "", name)
        return part.replace(target)

    @contextmanager
    def _translated(self) -> Iterator[None]:
        try:
            yield
        except errors.HfHubHTTPError as error:
            raise self._error(_refusal(error), error.response.status_code) from None
        except (httpx2.HTTPError, ConnectionError, errors.FileMetadataError) as error:
            raise self._error(
                f"the hub cannot be reached ({type(error).__name__}). Check the network or proxy "
                "and try again; a download goes on where it stopped."
            ) from None
        except errors.HFValidationError:
            raise self._error("that is not a repository's name.") from None

    def _error(self, cause: str, status: int | None = None) -> ProviderError:
        offer = f" Or take the small model: local/{SMALL.name}" * (self.name == RECOMMENDED.name)
        return ProviderError(f"Cannot download {self.name}: {cause}{offer}", status=status)


class _Watched(io.BufferedWriter):
    def __init__(self, path: Path, advanced: Callable[[int], None]) -> None:
        super().__init__(io.FileIO(path, "ab"))
        self._advanced = advanced

    def write(self, data: bytes, /) -> int:  # type: ignore[override]
        written = super().write(data)
        self._advanced(self.tell())
        return written


def _refusal(error: errors.HfHubHTTPError) -> str:
    status = error.response.status_code
    if isinstance(error, errors.GatedRepoError):
        return "it is gated. Accept its terms on the hub, and set HF_TOKEN."
    if status in (401, 404):
        return "the hub has no such repository. Check the name; a private one needs HF_TOKEN."
    if status == 403:
        return "the hub, or a proxy before it, refuses (HTTP 403). Check HF_TOKEN and the proxy."
    return f"the hub answered HTTP {status}. Try again later."


def _need_space(folder: Path, size: int) -> None:
    if (free := shutil.disk_usage(folder).free) < size:
        raise StorageError(
            f"The model needs {_size(size)} more in {folder}, and {_size(free)} is free. "
            "Free some space and try again."
        )


def _verify(part: Path, etag: str, name: str) -> None:
    """The tag of a large file on the hub is its SHA-256."""
    if len(etag) != _SHA256_DIGITS:
        return
    with part.open("rb") as file:
        intact = hashlib.file_digest(file, "sha256").hexdigest() == etag
    if not intact:
        part.unlink()
        raise ProviderError(f"{name} was damaged on the way and has been removed. Try again.")


def _size(size: int) -> str:
    return f"{size / 1e9:.1f} GB" if size >= 1e9 else f"{size / 1e6:.0f} MB"
