"""Keeps what was discovered and learned about each model, one small file for each."""

import hashlib
import time
from contextlib import suppress
from pathlib import Path

import msgspec

from ctxchat.core import paths
from ctxchat.core.files.saving import save_file
from ctxchat.core.messages import Value
from ctxchat.core.providers.models.facts import Facts, Learned

_FRESH_SECONDS = 7 * 24 * 3600


class Record(Value, frozen=True):
    address: str
    model: str
    found: Facts | None = None  # kept for hosted providers only
    found_at: float = 0.0
    learned: Learned = Learned()

    @property
    def fresh(self) -> bool:
        return self.found is not None and 0 <= time.time() - self.found_at < _FRESH_SECONDS


def load(address: str, model: str) -> Record:
    try:
        return msgspec.json.decode(_file(address, model).read_bytes(), type=Record)
    except (OSError, ValueError):
        return Record(address, model)


def save(record: Record) -> None:
    """It is only a cache: where it cannot be written, the same is found out again."""
    file = _file(record.address, record.model)
    with suppress(OSError):
        paths.make_private(file.parent)
        save_file(file, msgspec.json.encode(record), new_mode=0o600)


def _file(address: str, model: str) -> Path:
    digest = hashlib.sha256(ascii((address, model)).encode()).hexdigest()[:24]
    return paths.cache_folder() / "limits" / f"{digest}.json"
