"""What the store costs: its size, an import's memory, and the bytes that writes put on the disk.

usage: python -m benchmarks.storage [FILE]

FILE is anything that `ctxchat import` reads. Without one, 130 MB of chats are made up. It needs
Linux, for the count of bytes that a process has written.
"""

import asyncio
import json
import os
import resource
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path

import psutil

from ctxchat.core import entries as e
from ctxchat.core.store.store import Store
from ctxchat.core.store.texts import sources
from tests.support import filler
from tests.support.mock import Answer
from tests.support.talk import Talk

MB = 1_000_000


def make_up(path: Path) -> Path:
    with path.open("w") as file:
        for chat in range(1000):
            messages = [
                {"role": role, "content": filler.prose(words, chat * 100 + turn)}
                for turn in range(58)
                for role, words in (("user", 50), ("assistant", 350))
            ]
            print(json.dumps({"messages": messages}), file=file)
    return path


@contextmanager
def writing(figures: dict[str, float], name: str) -> Iterator[None]:
    before, began = psutil.Process().io_counters().write_chars, time.process_time()
    yield
    figures[f"{name}_cpu_s"] = time.process_time() - began
    figures[f"{name}_written_mb"] = (psutil.Process().io_counters().write_chars - before) / MB


def import_and_delete(file: Path, folder: Path, figures: dict[str, float]) -> None:
    command = [sys.executable, "-m", "ctxchat", "import", str(file)]
    environment = os.environ | {"CTXCHAT_HOME": str(folder)}
    ids = subprocess.check_output(command, env=environment, text=True).split()
    used = resource.getrusage(resource.RUSAGE_CHILDREN)
    figures["file_mb"] = file.stat().st_size / MB
    figures["import_cpu_s"] = used.ru_utime + used.ru_stime
    figures["import_memory_mb"] = used.ru_maxrss * 1024 / MB
    with closing(Store(folder)) as store:
        entries = (entry for one in ids for page in store.read(one).pages() for entry in page)
        figures["text_mb"] = sum(len(s.text.encode()) for x in entries for s in sources(x)) / MB
        figures["store_mb"] = store.db.path.stat().st_size / MB
        with closing(store.create(folder)) as small:
            for turn in range(10):
                small.append(e.UserMessage(filler.prose(100, turn)))
        store.db.flush()
        with writing(figures, "delete"):
            store.delete(small.id)


async def stream(folder: Path, figures: dict[str, float]) -> None:
    """The reply takes about half a minute, and so is saved some sixty times."""
    text = filler.prose(500_000)
    async with Talk(folder, 2_000_000) as talk:
        talk.answer = lambda seen: Answer(text, chunk=5000, drip=0.05)
        with writing(figures, "stream"):
            await talk.say("Write a book.")
    figures["reply_mb"] = len(text) / MB


if __name__ == "__main__":
    measured: dict[str, float] = {}
    with tempfile.TemporaryDirectory() as scratch:
        root = Path(scratch)
        given = Path(sys.argv[1]) if len(sys.argv) > 1 else make_up(root / "chats.jsonl")
        import_and_delete(given, root / "home", measured)
        os.environ["CTXCHAT_HOME"] = str(root / "home")
        asyncio.run(stream(root, measured))
    print(json.dumps({name: round(value, 2) for name, value in measured.items()}))
