"""Keeps what was discovered and learned about each model, one small file for each."""

import asyncio
import hashlib
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path

import msgspec

from ctxchat.core import paths
from ctxchat.core.files.saving import save_file
from ctxchat.core.messages import Value
from ctxchat.core.providers.models.facts import Facts, Learned

_FRESH_SECONDS = 7 * 24 * 3600
# With one worker, a read always sees the updates that came before it.
_WORKER = ThreadPoolExecutor(1, "limits-cache")


class Record(Value, frozen=True):
    """What is kept about one model at one address."""

    address: str
    model: str
    found: Facts | None = None  # kept for hosted providers only
    found_at: float = 0.0
    learned: Learned = Learned()

    @property
    def fresh(self) -> bool:
        return self.found is not None and 0 <= time.time() - self.found_at < _FRESH_SECONDS


async def load(address: str, model: str) -> Record:
    file = _file(address, model)
    return await asyncio.wrap_future(_WORKER.submit(_read, file, Record(address, model)))


def update(address: str, model: str, **changes: object) -> None:
    """Changes the record's fields in the background."""
    _WORKER.submit(_write, _file(address, model), Record(address, model), changes)


async def written() -> None:
    """Waits for every update so far."""
    await asyncio.wrap_future(_WORKER.submit(lambda: None))


def _read(file: Path, blank: Record) -> Record:
    try:
        return msgspec.json.decode(file.read_bytes(), type=Record)
    except (OSError, ValueError):
        return blank


def _write(file: Path, blank: Record, changes: dict[str, object]) -> None:
    """It is only a cache: where it cannot be written, the same is found out again."""
    record = msgspec.structs.replace(_read(file, blank), **changes)
    with suppress(OSError):
        paths.make_private(file.parent)
        save_file(file, msgspec.json.encode(record), new_mode=0o600)


def _file(address: str, model: str) -> Path:
    digest = hashlib.sha256(ascii((address, model)).encode()).hexdigest()[:24]
    return paths.cache_folder() / "limits" / f"{digest}.json"
