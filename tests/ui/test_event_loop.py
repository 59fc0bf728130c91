"""The event loop never waits for SQLite or a file, so that no key does."""

import asyncio
import io
import os
import sqlite3
import sys
from pathlib import Path

import pytest

import ctxchat
from ctxchat.core import paths
from ctxchat.core.store.database import DATABASE_NAME
from tests.support import filler
from tests.support.mock import Answer
from tests.support.talk import SUMMARY, in_turn

SOURCE = str(Path(ctxchat.__file__).parent)
COMMANDS = [
    *["!echo hello", "/pin 1", "/pins", "/unpin 1", "/system Be brief.", "/retry", "/drop 1"],
    *["/drop undo", "/compress", "/summary", "And the heron?", "/compress undo", "/export"],
    *["/session rename Birds", "/session list heron", "/session fork", "/theme light", "/copy"],
    *["/model compatible/mock", "/handoff"],
]


class Watch:
    """Notes each place in our source that uses SQLite or the disk on the loop's own thread."""

    def __init__(self, monkeypatch):
        self.places, self.watching = set(), False
        for module, names in (
            (os, ("open", "stat", "lstat", "scandir", "listdir")),
            (io, ["open"]),
        ):
            for name in names:
                monkeypatch.setattr(module, name, self._noting(getattr(module, name)))
        connect = sqlite3.connect

        def traced(*arguments, **options):
            connection = connect(*arguments, **options)
            connection.set_trace_callback(lambda _: self._note())
            return connection

        monkeypatch.setattr(sqlite3, "connect", traced)

    def _noting(self, function):
        def noted(*arguments, **options):
            self._note()
            return function(*arguments, **options)

        return noted

    def _note(self):
        if not (self.watching and asyncio._get_running_loop()):
            return
        frame, ours = sys._getframe(), []
        while frame:
            file = frame.f_code.co_filename
            # Loading a module or a stylesheet reads the program itself, and does so once.
            if "importlib" in file or ("/textual/" in file and not ours):
                return
            if file.startswith(SOURCE):
                ours.append(f"{Path(file).name}:{frame.f_code.co_name}")
            frame = frame.f_back
        if ours:
            self.places.add(" < ".join(ours[:5]))


@pytest.fixture
def watch(monkeypatch):
    return Watch(monkeypatch)


async def test_no_feature_touches_the_disk_on_the_loop(watch, start, mock, folder):
    (folder / "notes.txt").write_text("The heron stands by the weir.\n")
    calls = [
        ("read_file", {"path": "notes.txt"}),
        ("search", {"pattern": "heron"}),
        ("edit_file", {"path": "notes.txt", "old": "stands", "new": "fishes"}),
        ("shell", {"command": "seq 20000"}),
        ("recall", {"query": "heron"}),
    ]
    answer = in_turn(Answer(calls=calls), Answer(filler.prose(900, 1), chunk=999))
    mock.script = lambda seen: Answer(SUMMARY) if seen.purpose == "summary" else answer(seen)
    async with start(tools={"allow": ["edit_file", "shell"]}) as user:
        watch.watching = True
        await user.type("See @not")
        await user.until(lambda: "notes.txt" in user.screen)
        await user.type("\t")
        for text in [" please", "Go on.", "More.", *COMMANDS]:
            await user.ask(text)
        await user.press("ctrl+c")
        for command in ["/context", "/tools", "/session", "/find heron", "/help"]:
            await user.ask(command)
            await user.press("down", "escape")
        await user.press("up", "pageup")
        watch.watching = False
    assert "fishes" in (folder / "notes.txt").read_text()
    assert any(seen.purpose == "summary" for seen in mock.requests)
    assert not watch.places, "\n".join(sorted(watch.places))


async def test_keys_are_taken_while_another_program_holds_the_database(start):
    async with start() as user:
        await user.ask("Hello")
        other = sqlite3.connect(paths.data_folder() / DATABASE_NAME, isolation_level=None)
        other.execute("BEGIN IMMEDIATE")
        await user.send("Are you there?")
        await user.type("Still typing")
        await user.until(lambda: "Still typing" in user.screen)
        other.close()  # Had the loop waited, the write would have given up by now.
        await user.chat.idle()
        await user.until(lambda: user.screen.count("Fine.") == 2)
