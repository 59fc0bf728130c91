"""Opening, listing, searching and deleting, in a store of many sessions of 40 messages.

usage: python -m benchmarks.search [SESSIONS]

Times are CPU milliseconds, the median of five. One session in four is in Chinese.
"""

import json
import statistics
import sys
import tempfile
from collections.abc import Callable
from contextlib import closing
from functools import partial
from pathlib import Path

from benchmarks.recall_chats import CHINESE, ENGLISH, Script
from benchmarks.recall_speed import chat, milliseconds
from ctxchat.core.store.store import Store
from ctxchat.core.store.transfer.importing import import_file

SEARCHES = ("", "the", "bil", "billing port", "/etc/keys", "absent", "服务", "连接池")


def median(work: Callable[[], object]) -> float:
    return statistics.median(milliseconds(work) for _ in range(5))


def fill(store: Store, sessions: int) -> list[str]:
    scripts = (Script(ENGLISH if seed % 4 else CHINESE, seed) for seed in range(sessions))
    path = store.folder / "chats.json"
    path.write_text(json.dumps([{"messages": chat(script, 40)[0]} for script in scripts]))
    return import_file(store, path, store.folder)


def reopen(folder: Path, session_id: str) -> None:
    with closing(Store(folder)) as store:
        store.open(session_id).before(10**6, 40)


def measure(folder: Path, sessions: int) -> dict[str, object]:
    with closing(Store(folder)) as store:
        ids = fill(store, sessions)
        return {
            "sessions": sessions,
            "database_mb": round(store.db.path.stat().st_size / 2**20),
            "open_ms": median(partial(reopen, folder, ids[0])),
            "search_ms": {text: median(partial(store.sessions, text)) for text in SEARCHES},
            "delete_ms": median(lambda: store.delete(ids.pop())),
        }


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        figures = measure(Path(scratch), int(sys.argv[1]) if len(sys.argv) > 1 else 1000)
    print(json.dumps(figures, ensure_ascii=False))
