"""What recall adds to a turn in a long session, and what a large stored result costs.

usage: python -m benchmarks.recall_speed [MESSAGES]

Times are CPU milliseconds. Recall gets its largest budget, and counts with a real vocabulary.
It goes by meaning too if `ctxchat download` has fetched the model.
"""

import json
import statistics
import sys
import tempfile
import time
from collections.abc import Callable
from contextlib import closing
from functools import partial
from pathlib import Path

from benchmarks.recall_chats import LANGUAGES, Script
from ctxchat.core.budget.encodings import encoder
from ctxchat.core.config.settings import RecallSettings
from ctxchat.core.context.recall.automatic import recall
from ctxchat.core.context.recall.searcher import Searcher
from ctxchat.core.context.view import View
from ctxchat.core.engine.recaller import MOST_RECALLED
from ctxchat.core.entries import Digest, ToolResult
from ctxchat.core.messages import ToolCall
from ctxchat.core.providers.embedded import embedder
from ctxchat.core.store.session import StoredSession
from ctxchat.core.store.store import Store
from ctxchat.core.store.transfer.importing import import_file


def milliseconds(work: Callable[[], object]) -> float:
    start = time.thread_time()
    work()
    return round((time.thread_time() - start) * 1000, 1)


def chat(script: Script, messages: int) -> tuple[list[dict[str, str]], list[str]]:
    """Messages to import, and questions about them."""
    turns = [script.turn(plant=n % max(messages // 200, 1) == 0) for n in range(messages // 2)]
    said = [
        {"role": role, "content": text}
        for turn in turns
        for role, text in (("user", turn.message), ("assistant", turn.reply))
    ]
    return said, [turn.fact.question for turn in turns if turn.fact]


def measure(store: Store, language: str, messages: int) -> dict[str, float]:
    said, questions = chat(Script(LANGUAGES[language], 1), messages)
    path = store.folder / "chat.json"
    path.write_text(json.dumps(said))
    importing = milliseconds(lambda: import_file(store, path, store.folder))
    session = store.open(store.sessions()[0].id)
    encode = encoder("o200k_base")
    searcher, began = Searcher(store, session, RecallSettings().model), time.process_time()
    session.index()
    searcher.catch_up(3600)
    indexing = round(time.process_time() - began, 1)
    view = View(digest=Digest(messages, ""))
    ask = partial(recall, searcher, view=view, budget=MOST_RECALLED, cost=lambda t: len(encode(t)))
    times = [milliseconds(partial(ask, question)) for question in questions]
    statements = [milliseconds(partial(ask, message["content"])) for message in said[:40]]
    return {
        "by_meaning": embedder.is_ready(searcher.model),
        "import_ms": importing,
        "indexing_s": indexing,
        "recall_median_ms": statistics.median(times),
        "recall_p95_ms": round(statistics.quantiles(times, n=20)[-1], 1),
        "long_message_median_ms": statistics.median(statements),
        **large_result(session, " ".join(message["content"] for message in said)[: 2 * 2**20]),
    }


def large_result(session: StoredSession, text: str) -> dict[str, float]:
    result = partial(ToolResult, ToolCall("1", "shell", "{}"), "cut")
    return {
        "store_2m_characters_ms": milliseconds(
            lambda: session.append(result(ref=session.keep(text)))
        ),
        "index_them_ms": milliseconds(session.index),
    }


if __name__ == "__main__":
    size = int(sys.argv[1]) if len(sys.argv) > 1 else 10_000
    for name in LANGUAGES:
        with tempfile.TemporaryDirectory() as folder, closing(Store(Path(folder))) as opened:
            print(json.dumps({"language": name, "messages": size, **measure(opened, name, size)}))
