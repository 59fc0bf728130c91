"""Plays a short conversation through the real app, and prints its screen as SVG."""

import asyncio
import os
import sys
import tempfile
from pathlib import Path

from ctxchat.core.entries import Compression
from ctxchat.ui.app import ChatApp
from tests.support.mock import Answer, Mock
from tests.support.user import User, open_chat

SIZE = (104, 36)
WORKER = """\
def run(job):
    for attempt in range(5):
        try:
            return send(job)
        except Timeout:
            time.sleep(1)
"""
HELPERS = "".join(f"def check_{n}(job):\n    return job.amount > {n}\n\n\n" for n in range(60))
ROUTINE = "The worker takes jobs from the queue and sends each one to the payment gateway. " * 170
FINDINGS = """

All **214** duplicate charges fall in the minute after the gateway came back:

- each has a `Timeout` in the worker's log just before it
- the gateway answered `429` to most requests in that minute
- jobs that succeeded at the first attempt were never charged twice
"""
SUMMARY = """\
## Goal
Stop the payment worker from flooding the gateway after an outage.

## Progress
Traced the duplicate charges to retries that all fire at the same moment.
"""
EDIT = {
    "path": "payments/worker.py",
    "old": "            return send(job)\n        except Timeout:\n            time.sleep(1)",
    "new": "            return send(job, key=job.id)\n        except Timeout:\n"
    "            time.sleep(random.uniform(0, min(8, 2**attempt)))",
}
FIXED = """\
Every worker waited exactly **one second**, so after an outage they all retried at once. \
They now back off with jitter, and each retry carries `job.id` as its idempotency key.

| Retry policy | Longest wait | Workers retry |
|---|--:|---|
| Fixed delay | 5 s | all together |
| Backoff with jitter | 23 s | spread out |
"""


def script(seen):
    last = seen.messages[-1]
    if seen.purpose == "summary":
        return Answer(SUMMARY * 12, delay=0.5)
    if last.role == "tool":
        edited = seen.messages[-2].calls[0].name == "edit_file"
        return Answer(FIXED, drip=0.03) if edited else Answer(calls=[("edit_file", EDIT)])
    if "retries" in last.text[-80:]:
        return Answer(calls=[("read_file", {"path": "payments/worker.py"})])
    return Answer(ROUTINE + FINDINGS, chunk=256, drip=0.04)


async def play(folder: Path, mock: Mock) -> str:
    settings = {"model": mock.model, "base_url": mock.url}
    settings |= {"tools": {"allow": ["edit_file"]}, "recall": {"model": ""}}
    async with open_chat(folder, settings) as chat:
        app = ChatApp(chat)
        async with app.run_test(size=SIZE) as pilot:
            user = User(app, pilot)
            await user.ask("Duplicate charges after the outage")
            while not chat.stored.entries(kinds=(Compression,)):
                await user.ask("Go on.")
            await user.ask("Stop the retries from flooding the gateway")
            await user.type("Add a test that we stay under the gateway's 30 s window")
            await asyncio.sleep(0.5)
            return app.export_screenshot()


def main() -> None:
    with tempfile.TemporaryDirectory() as home, Mock(32_768, script, model="demo") as mock:
        os.environ["CTXCHAT_HOME"] = home
        os.environ.pop("NO_COLOR", None)
        folder = Path(home, "shop")
        (folder / "payments").mkdir(parents=True)
        (folder / "payments" / "worker.py").write_text(HELPERS + WORKER)
        svg = asyncio.run(play(folder, mock))
    # rsvg-convert loads no web fonts, and drops leading spaces unless told not to.
    svg = svg.replace("Fira Code", "DejaVu Sans Mono").replace(
        "font-size: 20px", "font-size: 20.26px"
    )
    sys.stdout.write(svg.replace("<text ", '<text xml:space="preserve" '))


if __name__ == "__main__":
    main()
