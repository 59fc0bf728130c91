"""A reply while it streams, and its recovery after a crash."""

import asyncio
import time

import msgspec

from ctxchat.core.context.journal import Journal
from ctxchat.core.context.segments import UNSENT
from ctxchat.core.entries import AssistantMessage
from ctxchat.core.events import ReasoningDelta, TextDelta
from ctxchat.core.messages import Reply, Stop
from ctxchat.core.providers.plain_text import split_reasoning
from ctxchat.core.store import codec
from ctxchat.core.store.session import PARTIAL_REPLY, partial_reply, reply_part_key
from ctxchat.core.tasks import Signal

_SAVED_AFTER = 0.5  # seconds


class LiveReply:
    """Collects a reply's deltas, and saves the new ones twice a second, in case of a crash."""

    def __init__(self, journal: Journal, changes: Signal, model: str, prompt: str) -> None:
        self._journal = journal
        self._changes = changes
        self._model = model
        self._prompt = prompt
        self._began = time.monotonic()
        self._text: list[str] = []
        self._reasoning: list[str] = []
        self._saved_parts = self._saved_text = self._saved_reasoning = 0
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
            reasoning, text = "".join(self._reasoning), "".join(self._text)
            if not reasoning and (parts := split_reasoning(text)):
                reasoning, text = parts
            await self.finish(Reply(text, reasoning, stop=stop))

    def _entry(self, reply: Reply) -> AssistantMessage:
        seconds = round(time.monotonic() - self._began, 2)
        fields = msgspec.structs.asdict(reply)
        return AssistantMessage(
            **fields, model=self._model, seconds=seconds, prompt=self._prompt, seq=UNSENT
        )

    async def _log(self, entry: AssistantMessage) -> AssistantMessage:
        self._text, self._reasoning = [], []
        self._saved_parts = self._saved_text = self._saved_reasoning = 0
        if self._saving:
            self._saving.cancel()
        return await _log_in_place_of_parts(self._journal, entry)

    def _save(self) -> None:
        self._saving = None
        if not self._saved_parts:
            # A reply that a full disk kept out of the log must not be joined to this one.
            for key in self._journal.states(PARTIAL_REPLY):
                self._journal.set_state(key, "")
        text = "".join(self._text[self._saved_text :])
        reasoning = "".join(self._reasoning[self._saved_reasoning :])
        _, part = codec.encode(self._entry(Reply(text, reasoning, stop="interrupted")))
        self._journal.set_state(reply_part_key(self._saved_parts), part.decode())
        self._saved_parts += 1
        self._saved_text, self._saved_reasoning = len(self._text), len(self._reasoning)
        self._changes.notify()


async def recover_reply(journal: Journal) -> None:
    if reply := partial_reply(journal.states(PARTIAL_REPLY)):
        await _log_in_place_of_parts(journal, reply)


async def _log_in_place_of_parts(journal: Journal, reply: AssistantMessage) -> AssistantMessage:
    return await journal.append(reply, state=dict.fromkeys(journal.states(PARTIAL_REPLY), ""))
