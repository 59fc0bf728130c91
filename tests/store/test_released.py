"""Sessions stored by a release open, whole, in every later one."""

import gzip
import json
import sqlite3
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from pathlib import Path

import pytest

from ctxchat.core.entries import AssistantMessage
from ctxchat.core.errors import StorageError
from ctxchat.core.store.schema import FORMAT
from ctxchat.core.store.store import Store
from ctxchat.core.store.transfer.exporting import export
from tests.support.talk import Talk

RELEASED = Path(__file__).with_name("released")


def unpack(data, version=1):
    """Puts that release's database in the folder, and gives the export of its session."""
    data.mkdir()
    stored = gzip.decompress((RELEASED / f"format-{version}.db.gz").read_bytes())
    (data / "sessions.db").write_bytes(stored)
    return json.loads((RELEASED / f"format-{version}.json").read_bytes())


def exported_from(data):
    with closing(Store(data)) as store:
        [listed] = store.sessions("heron-blue")
        return json.loads("".join(export(store.read(listed.id), "json"))) | {"version": 1}


@pytest.mark.parametrize("version", range(1, FORMAT + 1))
async def test_a_released_session_opens_whole_and_goes_on(tmp_path, version):
    expected = unpack(tmp_path / "data", version)
    async with Talk(tmp_path) as talk:
        [listed] = talk.store.sessions("heron-blue")
        await talk.say(f"/session resume {listed.id}")
        exported = json.loads("".join(export(talk.chat.stored, "json")))
        await talk.say("Go on.")
    assert exported | {"version": version} == expected
    assert (talk.outcomes, talk.returned) == (["done"], ["Half a thought"])
    kept = ["Be brief.", "They read a log.", "Never push to main.", "1. Read", "Always answer in"]
    assert all(text in talk.sent()[0].text for text in kept)
    assert "Never mind." not in talk.sent()[0].text


async def test_what_a_crash_of_the_first_release_left_is_recovered(tmp_path, data):
    unpack(data)
    reply = '{"type":"assistant","text":"It was half","stop":"interrupted","seq":1099511627776}'
    with closing(sqlite3.connect(data / "sessions.db")) as old, old:
        [(number, session_id)] = old.execute("SELECT number, id FROM sessions")
        for row in [("partial reply", reply), ("queue", '["First", "!second"]')]:
            old.execute("INSERT OR REPLACE INTO state VALUES (?, ?, ?)", (number, *row))
    async with Talk(tmp_path) as talk:
        await talk.say(f"/session resume {session_id}")
        recovered = talk.entries(AssistantMessage)[-1]
    assert (recovered.text, recovered.stop) == ("It was half", "interrupted")
    assert talk.returned[0].split("\n\n") == ["First", "!second", "Half a thought"]


def test_an_older_release_that_is_still_running_is_not_disturbed(data):
    expected = unpack(data)
    with closing(sqlite3.connect(data / "sessions.db", isolation_level=None)) as old:
        assert old.execute("PRAGMA journal_mode = WAL").fetchall() == [("wal",)]
        old.execute("SELECT * FROM sessions").fetchall()
        with pytest.raises(StorageError, match="an older ctxchat or another program has it open"):
            Store(data)
        old.execute("INSERT INTO words (rowid, text) VALUES (1, 'it can still write')")
        assert old.execute("PRAGMA user_version").fetchall() == [(1,)]
    assert exported_from(data) == expected


def test_instances_that_start_together_upgrade_once(data):
    expected = unpack(data)
    with ThreadPoolExecutor(4) as threads:
        assert list(threads.map(exported_from, [data] * 4)) == [expected] * 4


KILLED_UPGRADE = """
import itertools, os, sqlite3, sys
from pathlib import Path
from ctxchat.core.store.store import Store
connect, steps = sqlite3.connect, itertools.count()
def watched(*arguments, **options):
    connection = connect(*arguments, **options)
    connection.set_progress_handler(lambda: next(steps) == int(sys.argv[2]) and os._exit(9), 1)
    return connection
sqlite3.connect = watched
Store(Path(sys.argv[1]))
print(next(steps))
"""


def test_an_upgrade_survives_a_kill_at_any_point(tmp_path):
    def upgrade(killed_at):
        expected = unpack(data := tmp_path / str(killed_at))
        command = [sys.executable, "-c", KILLED_UPGRADE, str(data), str(killed_at)]
        run = subprocess.run(command, capture_output=True, check=False)
        assert run.returncode == (0 if killed_at < 0 else 9)
        assert exported_from(data) == expected
        with closing(Store(data)) as store:
            assert store.db.value("PRAGMA integrity_check") == "ok"
            store.delete(store.sessions()[0].id)
        assert b"heron-blue" not in (data / "sessions.db").read_bytes()
        return run.stdout

    steps = int(upgrade(-1))
    for part in range(1, 12):
        upgrade(steps * part // 12)
