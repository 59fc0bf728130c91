"""Turns a model's name into a GGUF file on disk, fetching and converting it only once."""

import hashlib
import math
import os
import re
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from ctxchat.core import paths
from ctxchat.core.errors import StorageError, UsageError
from ctxchat.core.files.locking import FileLock
from ctxchat.core.providers.embedded import selection
from ctxchat.core.providers.embedded.protocol import Progress

_HUB_NAME = re.compile(r"(\w[\w.-]*/\w[\w.-]*)(?::(\w[\w.-]*))?", re.ASCII)
_READY = "ready-"


def models_folder() -> Path:
    chosen = os.environ.get("CTXCHAT_MODELS")
    return Path(chosen).expanduser().resolve() if chosen else paths.cache_folder() / "models"


def downloaded() -> list[str]:
    """The names of the hub models that run without a network."""
    names = (
        f"{mark.parent.parent.name}/{mark.parent.name}:{mark.name.removeprefix(_READY)}"
        for mark in models_folder().glob(f"*/*/{_READY}*")
        if _marked(mark)
    )
    return sorted(name.removesuffix(":") for name in names)


def check(name: str) -> None:
    if not _own_path(name):
        repo, quant = _split(name)
        if not _marked(_mark(repo, quant)):
            from ctxchat.core.providers.embedded.hub import Repository

            selection.files(repo, Repository(repo).files, quant)


def obtain(name: str, progress: Progress) -> Path:
    if path := _own_path(name):
        return _convert_folder(path, progress) if path.is_dir() else path
    repo, quant = _split(name)
    mark = _mark(repo, quant)
    if ready := _marked(mark):
        return ready
    with writing(mark.parent, progress):
        path = _marked(mark) or _fetch(repo, quant, mark.parent, progress)
        mark.write_text(str(path), encoding="utf-8")
    return path


def _own_path(name: str) -> Path | None:
    if not (name.startswith((".", "~")) or Path(name).is_absolute() or _is_file_name(name)):
        return None
    # The slash of `local/` may also be meant as the start of an absolute path.
    for path in (Path(name).expanduser(), Path("/", name)):
        if path.exists():
            return path.absolute()
    raise UsageError(
        f"There is no file {name}. Give its path after local/, "
        "or name a file on the hub as local/OWNER/REPO:FILE.gguf."
    )


def _is_file_name(name: str) -> bool:
    return name.lower().endswith(".gguf") and ":" not in name


def _split(name: str) -> tuple[str, str]:
    if match := _HUB_NAME.fullmatch(name):
        return match[1], (match[2] or "").upper()
    raise UsageError(
        f"local/{name} is no model. Use local/OWNER/REPO, local/OWNER/REPO:QUANT "
        "or local/PATH.gguf."
    )


def _mark(repo: str, quant: str) -> Path:
    return models_folder() / repo / f"{_READY}{quant}"


def _marked(mark: Path) -> Path | None:
    path = Path(mark.read_text(encoding="utf-8")) if mark.is_file() else None
    return path if path and path.is_file() else None


@contextmanager
def writing(folder: Path, progress: Progress) -> Iterator[None]:
    try:
        paths.make_private(folder)
        progress(f"Preparing {folder.name}", None)
        with FileLock(folder / ".lock", wait=math.inf):
            yield
    except OSError as error:
        raise StorageError(
            f"Could not save the model in {folder}: {error.strerror or error}. "
            "Check its permissions and free space, then try again."
        ) from None


def _fetch(repo: str, quant: str, folder: Path, progress: Progress) -> Path:
    from ctxchat.core.providers.embedded import convert
    from ctxchat.core.providers.embedded.hub import Repository

    repository = Repository(repo)
    names = selection.files(repo, repository.files, quant)
    if selection.is_gguf(names[0]):
        return repository.download(names, folder, progress)[0]
    source = paths.make_private(folder / "source")
    weights = [name for name in names if name.endswith(".safetensors")]
    repository.download([name for name in names if name not in weights], source, progress)
    convert.check(source, repo)  # before the gigabytes
    shards = repository.download(weights, source, progress)
    target = convert.to_gguf(source, shards, folder / f"{folder.name}.gguf", progress)
    shutil.rmtree(source)
    return target


def _convert_folder(source: Path, progress: Progress) -> Path:
    from ctxchat.core.providers.embedded import convert

    names = selection.files(str(source), [path.name for path in source.iterdir()], "")
    if selection.is_gguf(names[0]):
        return source / names[0]
    stamps = [(source / name, (source / name).stat().st_mtime_ns) for name in names]
    version = hashlib.sha256(repr(stamps).encode()).hexdigest()[:12]
    target = models_folder() / "converted" / version / f"{source.resolve().name}.gguf"
    with writing(target.parent, progress):
        if not target.exists():
            convert.check(source, str(source))
            shards = [source / name for name in names if name.endswith(".safetensors")]
            convert.to_gguf(source, shards, target, progress)
    return target
