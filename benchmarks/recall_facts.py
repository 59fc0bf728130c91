"""What survives 20 compressions by a summariser that forgets everything.

usage: python -m benchmarks.recall_facts [SEED...]

The real chat talks to the strict mock in a window of 8,192 tokens. A fact returns if its value is
in the request that asks about it. The model calls no tool to find it.
"""

import asyncio
import json
import os
import sys
import tempfile
from collections import Counter
from contextlib import closing
from dataclasses import dataclass, field
from itertools import product
from pathlib import Path

from benchmarks.recall_chats import LANGUAGES, Fact, Language, Script
from ctxchat.core.chat import Chat
from ctxchat.core.config.settings import RecallSettings, Settings, ToolSettings
from ctxchat.core.entries import Compression
from ctxchat.core.store.store import Store
from tests.support.mock import Answer, Mock, Seen

FORGETFUL = "## Goal\nSome work on a system.\n\n## State\nIt has been going on for a while."


@dataclass
class Result:
    compressions: int = 0
    refused: int = 0
    unprotected: int = 0  # requests that lacked a pin, the plan or the current message
    asked: Counter[str] = field(default_factory=Counter)  # by where the fact was planted
    returned: Counter[str] = field(default_factory=Counter)

    @property
    def rate(self) -> float:
        return self.returned.total() / self.asked.total()


class Trial:
    def __init__(self, chat: Chat, mock: Mock, language: Language) -> None:
        self.result = Result()
        self._chat, self._mock, self._language = chat, mock, language
        self._answers: list[Answer] = []
        self._protected: list[str] = []
        mock.script = self._answer

    async def run(self, seed: int, compressions: int) -> Result:
        await self._protect()
        for fact in await self._talk(Script(self._language, seed), compressions):
            requests = await self._say(fact.question, Answer("Noted."))
            self.result.asked[fact.place] += 1
            self.result.returned[fact.place] += fact.value in requests[0].text
        self.result.refused = len(self._mock.refused)
        return self.result

    async def _protect(self) -> None:
        planning = Answer(calls=[("update_plan", {"plan": self._language.plan})])
        await self._say("Hello.", planning, Answer("Ready."))
        for pin in self._language.pins:
            await self._say(f"/pin {pin}")
        self._protected = [*self._language.pins, *self._language.plan.splitlines()]

    async def _talk(self, script: Script, compressions: int) -> list[Fact]:
        """The last two compressions push the newest facts out of view."""
        facts = []
        while self.result.compressions < compressions:
            turn = script.turn(plant=self.result.compressions < compressions - 2)
            name = f"{self._chat.stored.last_seq}.log"
            (self._chat.folder / name).write_text(turn.file, encoding="utf-8")
            # A command's long output is stored whole. `read_file` would show only a first page.
            reading = [Answer(calls=[("shell", {"command": f"cat {name}"})])] if turn.file else []
            assert await self._say(turn.message, *reading, Answer(turn.reply, chunk=400)), "unsent"
            facts += [turn.fact] if turn.fact else []
            ended = self._chat.stored.entries(kinds=(Compression,))
            self.result.compressions = sum(one.state == "success" for one in ended)
        return facts

    async def _say(self, text: str, *answers: Answer) -> list[Seen]:
        self._answers, earlier = list(answers), len(self._mock.requests)
        self._chat.submit(text)
        await self._chat.idle()
        requests = [seen for seen in self._mock.requests[earlier:] if seen.purpose == "chat"]
        for seen in requests:
            sent = seen.text + json.dumps(seen.body, ensure_ascii=False)  # a plan may be in a call
            self.result.unprotected += any(part not in sent for part in (text, *self._protected))
        return requests

    def _answer(self, seen: Seen) -> Answer:
        return Answer(FORGETFUL) if seen.purpose == "summary" else self._answers.pop(0)


async def measure(
    folder: Path, language: str, seed: int, compressions: int = 20, recall: bool = True
) -> Result:
    (folder / "work").mkdir(parents=True)
    with Mock(window=8192) as mock, closing(Store(folder / "data")) as store:
        tools = ToolSettings(allow=("shell",))
        settings = Settings(mock.model, mock.url, recall=RecallSettings(auto=recall), tools=tools)
        chat = Chat(settings, folder / "work", store, store.create(folder), interactive=False)
        try:
            return await Trial(chat, mock, LANGUAGES[language]).run(seed, compressions)
        finally:
            await chat.close()


def main(seeds: list[int]) -> None:
    for language, seed, recall in product(LANGUAGES, seeds, (True, False)):
        with tempfile.TemporaryDirectory() as folder:
            os.environ["CTXCHAT_HOME"] = folder
            result = asyncio.run(measure(Path(folder), language, seed, recall=recall))
        run = {"language": language, "seed": seed, "recall": recall}
        print(json.dumps({**run, "rate": round(result.rate, 3), **vars(result)}), flush=True)


if __name__ == "__main__":
    main([int(seed) for seed in sys.argv[1:]] or [1])
