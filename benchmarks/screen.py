"""Times the app in a pseudo-terminal, against the mock provider.

usage: python -m benchmarks.screen [start] [resume] [echo] [idle] [stream] [turns] [help]
"""

import contextlib
import os
import statistics
import subprocess
import sys
import tempfile
import threading
import time
from pathlib import Path

import psutil

from ctxchat.core.entries import AssistantMessage, Compression, Digest, UserMessage
from ctxchat.core.store.store import Store
from tests.support.mock import Answer, Mock
from tests.support.terminal import CTXCHAT, Terminal

RUNS = 7
EMPTY_APP = """
from textual.app import App
from textual.widgets import TextArea
class Empty(App):
    def compose(self):
        yield TextArea(placeholder="Ask anything")
Empty().run()
"""
ANSWER = (
    "## Findings\n\nThe **worker** retries each job three times, and then moves it to the "
    "`failed` table, where nothing reads it. Two changes would make that visible:\n\n"
    "- count the failures by queue\n- alert when the count grows for ten minutes\n\n"
    "```python\ndef failures(db, queue):\n    return db.count('failed', queue=queue)\n```\n\n"
)
PROBES = "αβγδεζηθικλμνξπρστυφχψω"  # letters that nothing else on the screen has


class Bench:
    def __init__(self, folder: Path, mock: Mock):
        self.folder, self.mock, self.launches = folder, mock, 0

    def new_home(self) -> Path:
        self.launches += 1
        return self.folder / f"home{self.launches}"

    def launch(self, *flags: str, home: Path | None = None) -> Terminal:
        command = [*CTXCHAT, "--base-url", self.mock.url, "--model", self.mock.model, *flags]
        return Terminal(command, self.folder, {"CTXCHAT_HOME": str(home or self.new_home())})

    @contextlib.contextmanager
    def chatting(self, *flags: str):
        """An app that has answered once and has gone quiet."""
        self.mock.script = lambda seen: Answer(ANSWER + "Ready.")
        with self.launch(*flags) as terminal:
            terminal.shows("Ask anything")
            terminal.type("hello\r")
            terminal.shows("Ready.")
            terminal.idle(2)
            yield terminal


def echo(terminal: Terminal, letter: str) -> float:
    """Milliseconds from a key to its appearing."""
    since, began = len(terminal.output), time.perf_counter()
    terminal.type(letter)
    return 1000 * (terminal.until(lambda: letter.encode() in terminal.output[since:]) - began)


def echoes(terminal: Terminal, count: int) -> list[float]:
    times = []
    for index in range(count):
        times.append(echo(terminal, PROBES[index % len(PROBES)]))
        terminal.type("\x7f")
        terminal.idle(0.04)
    return times


def to_typing(terminal: Terminal) -> float:
    with terminal:
        terminal.shows("Ask anything")
        echo(terminal, PROBES[0])
        return 1000 * (time.perf_counter() - terminal.started)


def medians(**measures) -> dict[str, float]:
    """They take turns, so that a busy machine slows them alike. The first round warms up."""
    rounds = [{name: measure() for name, measure in measures.items()} for _ in range(RUNS + 1)]
    return {name: statistics.median(row[name] for row in rounds[1:]) for name in measures}


def cpu_seconds(terminal: Terminal) -> float:
    return sum(psutil.Process(terminal.process.pid).cpu_times()[:2])


def start(bench: Bench) -> dict[str, float]:
    return medians(
        start_ms=lambda: to_typing(bench.launch()),
        empty_textual_app_ms=lambda: to_typing(
            Terminal([sys.executable, "-c", EMPTY_APP], bench.folder)
        ),
    )


def resume(bench: Bench) -> dict[str, float]:
    def opening(messages: int):
        home = bench.new_home()
        with contextlib.closing(Store(home)) as store:
            session = store.create(bench.folder)
            for number in range(messages // 2):
                session.append(UserMessage(f"What about queue {number}?"))
                session.append(AssistantMessage(ANSWER * 4))
                if number % 100 == 99:
                    digest = Digest(session.last_seq - 19, "Queues were reviewed.")
                    session.append(Compression("success", 50_000, 5_000, digest=digest))
        return lambda: to_typing(bench.launch("--resume", session.id, home=home))

    return medians(open_10_messages_ms=opening(10), open_10000_messages_ms=opening(10_000))


def echo_times(bench: Bench) -> dict[str, float]:
    with bench.launch() as terminal:
        terminal.shows("Ask anything")
        loading = echoes(terminal, 40)
    with bench.chatting() as terminal:
        bench.mock.script = lambda seen: Answer(ANSWER * 200, chunk=4, drip=0.001)
        terminal.type("go\r")
        terminal.shows("Answering")
        streaming = echoes(terminal, 100)
    with bench.chatting("--context-window", "16384", "--set", "compress.auto=false") as terminal:
        for number in range(4):
            bench.mock.script = lambda seen, number=number: Answer(f"{ANSWER * 25}End{number}")
            terminal.type("more\r")
            terminal.shows(f"End{number}")
        bench.mock.script = lambda seen: Answer(hold=threading.Event())
        terminal.type("/compress\r")
        terminal.shows("Compressing")
        compressing = echoes(terminal, 100)
    return {
        "echo_while_loading_worst_ms": max(loading),
        "echo_while_streaming_p95_ms": statistics.quantiles(streaming, n=20)[-1],
        "echo_while_compressing_p95_ms": statistics.quantiles(compressing, n=20)[-1],
    }


def idle(bench: Bench) -> dict[str, float]:
    with bench.chatting() as terminal:
        before = cpu_seconds(terminal)
        terminal.idle(10)
        return {"idle_cpu_percent": 10 * (cpu_seconds(terminal) - before)}


def stream(bench: Bench) -> dict[str, float]:
    """40 KB of Markdown in 10,000 chunks over ten seconds."""
    text = (ANSWER * 200)[:40_000] + "\n\nFinished."
    with bench.chatting() as terminal:
        bench.mock.script = lambda seen: Answer(text, chunk=4, drip=0.001)
        before = cpu_seconds(terminal)
        terminal.type("go\r")
        terminal.idle(9.5)
        terminal.until(lambda: b"Finished." in terminal.output[-50_000:])
        terminal.idle(1)
        return {"stream_cpu_s": cpu_seconds(terminal) - before}


def turns(bench: Bench) -> dict[str, float]:
    """150 answers of 2 KB: from Enter to the end of the answer, and then the memory in use."""
    times = []
    with bench.chatting() as terminal:
        for number in range(150):
            end = f"End{number}x"
            bench.mock.script = lambda seen, end=end: Answer(ANSWER * 6 + end, chunk=64)
            terminal.type("go on")
            terminal.idle(0.15)
            since, began = len(terminal.output), time.perf_counter()
            terminal.type("\r")
            shown = terminal.until(lambda end=end, at=since: end.encode() in terminal.output[at:])
            times.append(1000 * (shown - began))
        return {
            "turn_10_ms": statistics.median(times[5:15]),
            "turn_150_ms": statistics.median(times[-10:]),
            "memory_mb": psutil.Process(terminal.process.pid).memory_full_info().uss / 1e6,
        }


def help_time(bench: Bench) -> dict[str, float]:
    def once() -> float:
        began = time.perf_counter()
        subprocess.run([*CTXCHAT, "--help"], check=True, capture_output=True)
        return 1000 * (time.perf_counter() - began)

    return medians(help_ms=once)


MEASURES = {
    "start": start,
    "resume": resume,
    "echo": echo_times,
    "idle": idle,
    "stream": stream,
    "turns": turns,
    "help": help_time,
}


def main(names: list[str]) -> None:
    if set(names) - set(MEASURES):
        sys.exit(__doc__)
    os.environ.pop("PYTHONDONTWRITEBYTECODE", None)  # an installed program has its bytecode
    # The mock's own count of a long request would take longer than the app's whole turn.
    mock = Mock(window=1_000_000, count=lambda text: len(text) // 4)
    with tempfile.TemporaryDirectory() as folder, mock:
        bench = Bench(Path(folder), mock)
        for name in names or MEASURES:
            for figure, value in MEASURES[name](bench).items():
                print(f"{figure:32}{value:8.2f}", flush=True)


if __name__ == "__main__":
    main(sys.argv[1:])
