"""A reply while it streams, and its recovery after a crash."""

import asyncio
import time

import msgspec

from ctxchat.core.context.journal import Journal
from ctxchat.core.context.segments import UNSENT
from ctxchat.core.entries import AssistantMessage
from ctxchat.core.events import ReasoningDelta, TextDelta
from ctxchat.core.messages import Reply, Stop
from ctxchat.core.store.session import PARTIAL_REPLY
from ctxchat.core.tasks import Signal

_SAVED_AFTER = 0.5  # seconds


class LiveReply:
    """Collects a reply's deltas, and saves them twice a second so that a crash loses little."""

    def __init__(self, journal: Journal, changes: Signal, model: str, prompt: str) -> None:
        self._journal = journal
        self._changes = changes
        self._model = model
        self._prompt = prompt
        self._began = time.monotonic()
        self._text: list[str] = []
        self._reasoning: list[str] = []
        self._saving: asyncio.TimerHandle | None = None

    @property
    def begun(self) -> bool:
        return bool(self._text or self._reasoning)

    def add(self, delta: TextDelta | ReasoningDelta) -> None:
        (self._text if isinstance(delta, TextDelta) else self._reasoning).append(delta.text)
        self._saving = self._saving or asyncio.get_running_loop().call_later(
            _SAVED_AFTER, self._save
        )

    def so_far(self, stop: Stop = "interrupted") -> AssistantMessage:
        return self._entry(Reply("".join(self._text), "".join(self._reasoning), stop=stop))

    async def finish(self, reply: Reply) -> AssistantMessage:
        return await self._log(self._entry(reply))

    async def cut_short(self, stop: Stop) -> None:
        if self.begun:
            await self._log(self.so_far(stop))

    def _entry(self, reply: Reply) -> AssistantMessage:
        seconds = round(time.monotonic() - self._began, 2)
        fields = msgspec.structs.asdict(reply)
        return AssistantMessage(
            **fields, model=self._model, seconds=seconds, prompt=self._prompt, seq=UNSENT
        )

    async def _log(self, entry: AssistantMessage) -> AssistantMessage:
        self._text, self._reasoning = [], []
        if self._saving:
            self._saving.cancel()
        return await self._journal.append(entry, state={PARTIAL_REPLY: ""})

    def _save(self) -> None:
        self._saving = None
        self._journal.set_state(PARTIAL_REPLY, msgspec.json.encode(self.so_far()).decode())
        self._changes.notify()


async def recover_reply(journal: Journal) -> None:
    if reply := journal.decoded_state(PARTIAL_REPLY, AssistantMessage):
        await journal.append(reply, state={PARTIAL_REPLY: ""})
