"""What a session of your own costs with the working budget, and without it.

usage: python -m benchmarks.bill FILE [WINDOW]

FILE is anything that `ctxchat import` reads; its first session is played back by the mock provider.
No recorded command is run: each call becomes one that prints the recorded result. The bill is in
millions of plain input tokens.
"""

import asyncio
import hashlib
import os
import sys
import tempfile
from contextlib import closing
from pathlib import Path

from ctxchat.core import entries as e
from ctxchat.core.store.store import Store
from ctxchat.core.store.transfer.importing import import_file
from ctxchat.core.user_input import UserInput
from tests.support import filler
from tests.support.mock import Answer, count_pieces
from tests.support.talk import Talk

CACHED, UNCACHED, OUTPUT = 0.1, 1.25, 5  # common prices, against a plain input token's
SUMMARY = filler.prose(1000)


def recorded_turns(file):
    """Each message of the user's, with the replies to it and the results of their calls."""
    turns = []
    with closing(Store(None)) as store:
        session = store.read(next(iter(import_file(store, file, Path.cwd()))))
        for entry in session.entries():
            if isinstance(entry, e.UserMessage):
                turns.append((entry.text or "Go on.", []))
            elif isinstance(entry, e.AssistantMessage) and turns:
                turns[-1][1].append((entry.text, []))
            elif isinstance(entry, e.ToolResult) and turns and turns[-1][1]:
                turns[-1][1][-1][1].append(entry)
    return turns


class Replay:
    def __init__(self, talk):
        self.talk, self.steps, self.prefixes = talk, [], set()
        self.bill = self.peak = self.summaries = 0
        talk.answer, talk.summarise = self.step, self.summary

    def step(self, seen):
        text, results = self.steps.pop(0) if self.steps else ("Done.", [])
        calls = []
        for result in results:
            (self.talk.folder / str(result.seq)).write_text(result.text)
            # The recorded arguments go along as a comment on one line, so that they are paid for.
            comment = " ".join(result.call.arguments.split())
            calls.append(("shell", {"command": f"cat {result.seq} # {comment}"}))
        return self._charged(seen, Answer(text or "…", calls=calls, chunk=9999))

    def summary(self, seen):
        self.summaries += 1
        return self._charged(seen, Answer(SUMMARY, chunk=9999))

    def _charged(self, seen, answer):
        prefix, known = hashlib.sha256(), 0
        for place, message in enumerate(seen.messages, 1):
            prefix.update(repr(message).encode())
            known = place if prefix.digest() in self.prefixes else known
            self.prefixes.add(prefix.digest())
        new = self.talk.mock.weigh(seen.messages[known:], {}) if known else seen.tokens
        written = count_pieces(answer.text + repr(answer.calls))
        self.bill += CACHED * (seen.tokens - new) + UNCACHED * new + OUTPUT * written
        self.peak = max(self.peak, seen.tokens)
        self.talk.mock.requests.clear()  # or the mock would hold every request of the run
        return answer


async def play(turns, window, settings):
    with tempfile.TemporaryDirectory() as folder:
        os.environ["CTXCHAT_HOME"] = folder
        settings = settings | {"tools": {"allow": ["shell"]}, "recall": {"model": ""}}
        async with Talk(Path(folder), window, interactive=False, settings=settings) as talk:
            replay = Replay(talk)
            for text, steps in turns:
                replay.steps = list(steps)
                await talk.say(UserInput.of(text, "quoted"))
    return (
        f"bill {replay.bill / 1e6:.2f}, {talk.outcomes.count('done')}/{len(turns)} turns, "
        f"{replay.summaries} summaries, largest request {replay.peak:,}"
    )


if __name__ == "__main__":
    if not sys.argv[1:]:
        sys.exit(__doc__)
    turns, window = recorded_turns(Path(sys.argv[1])), int(sys.argv[2]) if sys.argv[2:] else 10**6
    for name, settings in {"default": {}, "budget=max": {"budget": "max"}}.items():
        print(f"{name:<11}", asyncio.run(play(turns, window, settings)), flush=True)
