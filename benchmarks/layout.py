"""CPU time of the transcript's layout, with no terminal: streaming, opening and scrolling.

usage: python -m benchmarks.layout

Each stream arrives 200 characters a frame at 120x40. A flat cost shows as equal figures for the
first and the last quarter of its frames. Every case is also run at ten times its usual size.
"""

import asyncio
import statistics
import tempfile
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path

from ctxchat.core.entries import AssistantMessage, Entry, UserMessage
from ctxchat.core.events import EntryLogged, TextDelta
from ctxchat.core.store.session import StoredSession
from ctxchat.core.store.store import Store
from ctxchat.ui.transcript.history import when_ready
from ctxchat.ui.transcript.layout import lay_out
from ctxchat.ui.transcript.timeline import Timeline
from ctxchat.ui.transcript.viewport import Viewport

FRAME = 200
_RUNNER = asyncio.Runner()


def repeated(template: str, count: int) -> str:
    return "".join(template.format(n=n) for n in range(count))


SECTION = (
    "## Part {n}\n\nA paragraph with **emphasis** and `code`, number {n}, that runs on for long "
    "enough to wrap at the edge of an ordinary terminal window.\n\n- one\n- two {n}\n\n"
    "```python\ndef part_{n}(rows):\n    return sum(rows) * {n}\n```\n\n"
)
SHAPES: dict[str, Callable[[int], str]] = {
    "Markdown": lambda k: repeated(SECTION, 150 * k),
    "fence": lambda k: "```python\n" + repeated('row_{n} = load("name", {n})\n', 1000 * k),
    "list": lambda k: repeated("- **Item {n}** and a few words about it\n", 400 * k),
    "nested": lambda k: "- Top\n" + repeated("  - **Item {n}**\n    - a detail of it\n", 400 * k),
    "quote": lambda k: repeated("> Paragraph {n} of a long quotation.\n>\n", 400 * k),
    "table": lambda k: "|n|name|\n|-|-|\n" + repeated("|{n}|`row` {n} of the table|\n", 400 * k),
    "paragraph": lambda k: repeated("This is *sentence* number {n}. ", 1300 * k),
}


@contextmanager
def session_of(entries: list[Entry]) -> Iterator[StoredSession]:
    with tempfile.TemporaryDirectory() as folder:
        store = Store(Path(folder))
        session = store.create(Path(folder))
        for entry in entries:
            session.append(entry)
        lay_out.cache_clear()
        yield session
        store.close()


def view_of(session: StoredSession) -> Viewport:
    viewport = Viewport(Timeline(session))
    viewport.resize(120, 40)
    return viewport


def milliseconds(viewport: Viewport, action: Callable[..., object], *arguments: object) -> float:
    began = time.process_time()
    _RUNNER.run(when_ready(partial(action, *arguments)))
    _RUNNER.run(when_ready(viewport.rows))
    return (time.process_time() - began) * 1000


def stream(text: str) -> str:
    with session_of([]) as session:
        view = view_of(session)
        deltas = [TextDelta(text[at : at + FRAME]) for at in range(0, len(text), FRAME)]
        frames = [milliseconds(view, view.take, delta) for delta in deltas]
        end = milliseconds(view, view.take, EntryLogged(session.append(AssistantMessage(text))))
    quarter = len(frames) // 4
    first, last = statistics.mean(frames[:quarter]), statistics.mean(frames[-quarter:])
    return f"frame {first:5.2f} first, {last:5.2f} last; finish {end:5.2f}"


def longest_turn(text: str) -> float:
    """The longest that a key could wait while this answer, which came all at once, is parsed."""
    with session_of([]) as session:
        view, turns = view_of(session), []

        def turn() -> None:
            began = time.process_time()
            try:
                view.rows()
            finally:
                turns.append(time.process_time() - began)

        for event in (TextDelta(text), EntryLogged(session.append(AssistantMessage(text)))):
            view.take(event)
            _RUNNER.run(when_ready(turn))
    return max(turns) * 1000


def reopen(entries: list[Entry]) -> str:
    with session_of(entries) as session:
        view = view_of(session)
        opening = milliseconds(view, view.rows)
        page = max(milliseconds(view, view.scroll, -40) for _ in range(3))
    return f"open {opening:6.1f}; page up {page:5.1f}"


def main() -> None:
    turn: list[Entry] = [UserMessage("Go on"), AssistantMessage(repeated(SECTION, 6))]
    reopen(turn)  # loads the parser and the lexer
    print("All figures are milliseconds of CPU time.")
    for name, make in SHAPES.items():
        for text in (make(1), make(10)):
            print(f"{name:10}{len(text) // 1000:5} KB  {stream(text)}; ", end="")
            print(reopen([AssistantMessage(text)]))
    for name, make in SHAPES.items():
        text = make(1_000_000 // len(make(1)) + 1)
        print(f"{name:10} 1 MB at once: longest turn {longest_turn(text):5.1f}")
    for turns in (5, 5000):
        print(f"{turns * 2:,} messages: {reopen(turn * turns)}")
    for name, text in {"3,000 lines": "a log line\n" * 3000, "a 1 MB line": "x" * 10**6}.items():
        print(f"user message of {name}: {reopen([UserMessage(text)])}")
    print(f"answer of a 1 MB line: {reopen([AssistantMessage('word ' * 200_000)])}")


if __name__ == "__main__":
    main()
