"""Drives a real `Chat` against a mock, as a front end does."""

import asyncio
import json
from pathlib import Path

import msgspec

from ctxchat.core import events
from ctxchat.core.chat import Chat
from ctxchat.core.config.settings import Settings
from ctxchat.core.store.store import Store
from ctxchat.core.store.transfer.importing import import_file
from tests.support import filler
from tests.support.mock import Answer, Mock

SUMMARY = "## Goal\nThey talked about many things."


class Talk:
    """`answer` scripts the chat requests and `summarise` the others. Both can be reassigned."""

    def __init__(self, root: Path, window=8192, *, interactive=True, settings=None, **mock):
        self.root, self.folder = root, root / "project"
        self.folder.mkdir(parents=True, exist_ok=True)
        self.answer = lambda seen: Answer("Fine.")
        self.summarise = lambda seen: Answer(SUMMARY)
        self.mock = Mock(window, self._script, **mock)
        self.settings = {"base_url": self.mock.url, "model": self.mock.model, "retries": 0}
        self.settings |= settings or {}
        self.interactive = interactive
        self.events = []
        self.chat = None

    async def __aenter__(self):
        self.mock.__enter__()
        await self.open()
        return self

    async def __aexit__(self, *_):
        try:
            await self.close()
        finally:
            self.mock.__exit__()

    async def open(self, session_id=None):
        self.store = Store(self.root / "data")
        session = self.store.open(session_id) if session_id else self.store.create(self.folder)
        settings = msgspec.convert(self.settings, Settings)
        self.chat = Chat(settings, self.folder, self.store, session, interactive=self.interactive)
        self._reader = asyncio.create_task(self._read(self.chat))
        self.chat.start()
        await self.settle()

    async def close(self):
        await self.chat.close()
        await self._reader
        self.store.close()

    async def restart(self, **settings):
        session = self.chat.stored
        await self.close()
        self.settings |= settings
        await self.open(session.id if session.last_seq else None)

    async def load(self, messages):
        """Imports OpenAI chat messages and goes on in that session."""
        path = self.root / "import.json"
        path.write_text(json.dumps(messages))
        [session_id] = import_file(self.store, path, self.folder)
        await self.say(f"/session resume {session_id}")

    async def say(self, text):
        """The events until all is quiet again."""
        start = len(self.events)
        self.chat.submit(text)
        await self.settle()
        return self.events[start:]

    async def settle(self):
        await self.chat.idle()
        await asyncio.sleep(0)
        if self._reader.done():
            self._reader.result()

    async def until(self, condition):
        async with asyncio.timeout(30):
            while not condition():
                if self._reader.done():
                    self._reader.result()
                await asyncio.sleep(0.002)

    def of(self, kind, among=None):
        return [e for e in (self.events if among is None else among) if isinstance(e, kind)]

    def sent(self, purpose="chat"):
        return [seen for seen in self.mock.requests if seen.purpose == purpose]

    def entries(self, kind):
        return self.chat.stored.entries(kinds=(kind,))

    @property
    def states(self):
        return [event.state for event in self.of(events.CompressionEnded)]

    @property
    def outcomes(self):
        return [event.outcome for event in self.of(events.TurnEnded)]

    @property
    def notices(self):
        return "\n".join(event.text for event in self.of(events.Noticed))

    @property
    def returned(self):
        return [event.text for event in self.of(events.TextReturned)]

    def _script(self, seen):
        return (self.summarise if seen.purpose == "summary" else self.answer)(seen)

    async def _read(self, chat):
        async for event in chat.events():
            self.events.append(event)


def conversation(turns, words=200):
    """To import: each turn is about 1.2 times `words` tokens."""
    return [
        message
        for turn in range(turns)
        for message in (
            {"role": "user", "content": f"Question {turn}?"},
            {"role": "assistant", "content": f"Answer {turn}. {filler.prose(words, turn)}"},
        )
    ]


def tool_work(batches, calls=1, words=300):
    """To import: one question, `batches` replies with calls and their results, and an answer."""
    messages = [{"role": "user", "content": "Look at the files."}]
    for batch in range(batches):
        ids = [f"c{batch}_{n}" for n in range(calls)]
        made = [
            {"id": id, "function": {"name": "read_file", "arguments": f'{{"path": "{id}.txt"}}'}}
            for id in ids
        ]
        messages.append({"role": "assistant", "content": None, "tool_calls": made})
        for id in ids:
            text = f"Result {id}. {filler.prose(words, id)}"
            messages.append({"role": "tool", "tool_call_id": id, "content": text})
    return [*messages, {"role": "assistant", "content": "I have looked."}]


def in_turn(*answers):
    """A script that gives these answers one after another, and then the last for ever."""
    waiting = list(answers)
    return lambda seen: waiting.pop(0) if len(waiting) > 1 else waiting[0]


def down(seen):
    return Answer("The summariser is down.", status=500)
