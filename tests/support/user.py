"""Drives the real app as a person would: bytes in through the input parser, screen text out."""

import asyncio
import contextlib
import time

import msgspec

from ctxchat.core import paths
from ctxchat.core.chat import Chat
from ctxchat.core.config.settings import Settings
from ctxchat.core.store.store import Store
from ctxchat.ui.keyboard import InputParser

PATIENCE = 15


@contextlib.asynccontextmanager
async def open_chat(folder, settings, resume=None):
    with contextlib.closing(Store(paths.data_folder())) as store:
        session = store.open(resume) if resume else store.create(folder)
        chat = Chat(msgspec.convert(settings, Settings), folder, store, session, interactive=True)
        try:
            yield chat
        finally:
            await chat.close()


class User:
    def __init__(self, app, pilot):
        self.app, self.pilot, self.chat = app, pilot, app.chat
        self._parser = InputParser()

    @property
    def draft(self):
        return self.app.main.composer.draft

    @property
    def screen(self):
        """The text on screen, with what shows through a screen that is open on top."""
        compositor = self.app.screen._compositor
        with self.app._context():
            update = compositor.render_update(True, self.app._background_screens, simplify=True)
        rows = ("".join(strip.text for strip in row).rstrip() for row in update.strips)
        return "\n".join(rows)

    async def type(self, data):
        """All in one burst, as over a slow link."""
        for event in self._parser.feed(data):
            self.app.post_message(event)
        await self.settle()

    async def press(self, *keys):
        from textual.events import Key

        for key in keys:
            self.app.post_message(Key(key, key if len(key) == 1 else None))
            await self.settle()

    async def paste(self, text):
        await self.type(f"\x1b[200~{text}\x1b[201~")

    async def send(self, text):
        await self.type(text + "\r")

    async def ask(self, text):
        """Sends a message, and waits for all that follows from it."""
        await self.paste(text)
        await self.type("\r")
        await self.chat.idle()
        await self.settle()

    async def settle(self):
        for _ in range(2):
            await self.pilot.pause(0.005)

    async def until(self, condition):
        deadline = time.monotonic() + PATIENCE
        while not condition():
            assert time.monotonic() < deadline, f"Waited in vain. The screen:\n{self.screen}"
            assert self.app.bug is None, repr(self.app.bug)
            await asyncio.sleep(0.01)

    async def sees(self, *texts):
        await self.until(lambda: all(text in self.screen for text in texts))

    async def no_longer_sees(self, text):
        await self.until(lambda: text not in self.screen)
