import os
import shutil
import sqlite3
import stat
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from functools import partial
from random import Random

import pytest

from ctxchat.core import entries as e
from ctxchat.core.errors import SessionBusyError, StorageError, UsageError
from ctxchat.core.messages import ToolCall
from ctxchat.core.store import erasing
from ctxchat.core.store.store import Store

posix_only = pytest.mark.skipif(os.name != "posix", reason="needs POSIX permissions")

PRELUDE = """
import os, sys
from pathlib import Path
from ctxchat.core.entries import UserMessage
from ctxchat.core.errors import StorageError
from ctxchat.core.store.store import Store
data = Path(sys.argv[1])
"""


def instance(code, *arguments):
    command = [sys.executable, "-c", PRELUDE + code, *map(str, arguments)]
    return subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True)


def tamper(data, statement, *values):
    with closing(sqlite3.connect(data / "sessions.db")) as db, db:
        db.execute(statement, values)


def texts(session):
    return [entry.text for entry in session.entries()]


@pytest.mark.parametrize(
    ("tear", "kept"),
    [(lambda log: log[:-1000], 19), (lambda log: log + bytes(10_000), 20)],
    ids=["cut", "nuls"],
)
def test_a_torn_write_loses_no_whole_entry(data, session, tmp_path, tear, kept):
    written = [session.append(e.UserMessage(f"message {n}")).text for n in range(20)]
    crashed = shutil.copytree(data, tmp_path / "crashed")
    log = crashed / "sessions.db-wal"
    log.write_bytes(tear(log.read_bytes()))
    with closing(Store(crashed)) as store:
        store.open(session.id).append(e.UserMessage("new"))
    with closing(Store(crashed)) as store:
        assert texts(store.open(session.id)) == [*written[:kept], "new"]


def test_a_second_writer_is_refused_until_the_first_is_gone(data, store, session):
    session.append(e.UserMessage("Hello"))
    with pytest.raises(SessionBusyError, match=session.id):
        Store(data).open(session.id)
    session.close()
    code = "s = Store(data).open(sys.argv[2]); print(flush=True); input()"
    with instance(code, data, session.id) as other:
        other.stdout.readline()
        for refused in (store.open, store.delete):
            with pytest.raises(SessionBusyError):
                refused(session.id)
        assert texts(store.read(session.id)) == ["Hello"]
        other.kill()
    assert store.open(session.id).append(e.UserMessage("Again")).seq == 2


def test_instances_work_side_by_side_from_the_first_moment(data):
    code = """
print(flush=True); input()
store = Store(data); session = store.create(data)
for n in range(30): session.append(UserMessage(f"{os.getpid()} {n}"))
store.close()
"""
    others = [instance(code, data) for _ in range(4)]
    for other in others:
        other.stdout.readline()
    for other in others:
        print(file=other.stdin, flush=True)
    assert [(other.communicate(), other.returncode)[1] for other in others] == [0] * 4
    store = Store(data)
    logs = {tuple(texts(store.read(info.id))) for info in store.sessions()}
    assert logs == {tuple(f"{other.pid} {n}" for n in range(30)) for other in others}


def test_reads_go_on_while_a_write_waits_for_another_program(data, store, session):
    session.append(e.ToolResult(ToolCall("1", "shell", "{}"), "cut", ref=session.keep("word")))
    session.append(e.UserMessage("damaged"))
    tamper(data, "UPDATE entries SET body = NULL WHERE seq = 2")
    with closing(sqlite3.connect(data / "sessions.db")) as other, ThreadPoolExecutor() as threads:
        other.execute("BEGIN IMMEDIATE")
        writing = threads.submit(session.set_state, "draft", "Waiting")
        for _ in range(50):
            assert (len(session.entries()), session.state("draft")) == (2, "")
            assert len(store.sessions()) == 1
        session.index(patience=0.01)
        assert not writing.done()
        other.rollback()
        writing.result()
    assert session.state("draft") == "Waiting"


def test_a_damaged_session_is_flagged_among_many(data, store, tmp_path):
    for number in range(500):
        with closing(store.create(tmp_path)) as session:
            session.append(e.UserMessage(f"topic {number}"))
    tamper(data, "UPDATE entries SET body = '{\"ty' WHERE session = 250")
    listed = store.sessions(limit=1000)
    assert len(listed) == 500
    assert [info.title for info in listed if info.damaged] == ["topic 249"]


@pytest.mark.parametrize("body", [None, b"\xff\x00", "{}", '{"type": "user", "text": 3}'])
def test_a_damaged_entry_reads_as_an_error_in_its_place(data, store, session, body):
    for text in ("one", "two", "three"):
        session.append(e.UserMessage(text))
    tamper(data, "UPDATE entries SET body = ? WHERE seq = 2", body)
    assert session.entries()[1] == e.Note("Entry #2 is damaged and cannot be read.", "error", seq=2)
    assert session.append(e.UserMessage("four")).seq == 4
    assert store.sessions()[0].damaged


def garble(start):
    def spoil(data):
        whole = (data / "sessions.db").read_bytes()
        (data / "sessions.db").write_bytes(whole[:start].ljust(len(whole), b"\xa5"))

    return spoil


@pytest.mark.parametrize(
    ("spoil", "message"),
    [
        (garble(0), "is damaged"),
        (garble(4096), "is damaged"),
        (lambda data: os.truncate(data / "sessions.db", 10_000), "is damaged"),
        (lambda data: tamper(data, "PRAGMA user_version = 99"), "newer ctxchat"),
        (lambda data: tamper(data, "PRAGMA application_id = 7"), "not a ctxchat database"),
    ],
)
def test_a_database_that_cannot_be_used_is_named_and_left_alone(
    data, store, session, spoil, message
):
    session.append(e.UserMessage("Hello"))
    store.close()
    spoil(data)
    before = (data / "sessions.db").read_bytes()
    with pytest.raises(StorageError, match=message) as refusal, closing(Store(data)) as again:
        again.create(data).append(e.UserMessage("New"))
    assert str(data) in str(refusal.value)
    assert (data / "sessions.db").read_bytes() == before


def test_a_full_disk_gives_no_reference_and_loses_nothing(store, session):
    session.append(e.UserMessage("Hello"))
    store.db.run("PRAGMA max_page_count = 1")
    with pytest.raises(StorageError, match="is full"):
        session.keep("x" * 500_000)
    with pytest.raises(StorageError, match="is full"):
        session.append(e.UserMessage("y" * 500_000), state={"draft": "changed"})
    assert (session.last_seq, session.refs(), session.state("draft")) == (1, [], "")
    store.db.run("PRAGMA max_page_count = 1000000")
    session.append(e.UserMessage("Again"))
    assert texts(session) == ["Hello", "Again"]


@posix_only
@pytest.mark.parametrize("used_before", [False, True])
def test_a_read_only_folder_is_named(data, used_before):
    data.mkdir()
    if used_before:
        Store(data).close()
    before = {file: file.read_bytes() for file in data.iterdir()}
    data.chmod(0o555)
    code = """
os.chdir(data)
if os.getuid() == 0: os.setuid(65534)
try: Store(Path()).create(Path()).append(UserMessage("Hello"))
except StorageError as error: print(error)
"""
    said, _ = instance(code, data).communicate()
    data.chmod(0o700)
    assert "Cannot write to" in said and "CTXCHAT_HOME" in said
    assert {file: file.read_bytes() for file in data.iterdir()} == before


@posix_only
def test_files_are_private(data, session):
    session.append(e.UserMessage("Hello"))
    modes = {stat.S_IMODE(path.stat().st_mode) for path in (data, *data.rglob("*"))}
    assert modes == {0o600, 0o700}


def test_a_deleted_sessions_text_is_in_no_file(data, store, session, tmp_path):
    bystander = Store(data).create(tmp_path)
    for number in range(150):
        session.append(e.UserMessage(f"xyzzyq{number} 龘 {number}qwvzk"))
        session.set_state("draft", f"xyzzyq draft {number}")
        bystander.append(e.UserMessage(f"harmless words {number}"))
    ref = session.keep("".join(f"xyzzyq stored {n}qwvzk\n" for n in range(9000)))
    session.append(e.ToolResult(ToolCall("1", "shell", "{}"), "cut", ref=ref))
    assert store.sessions("stored")
    with pytest.raises(UsageError, match="open one"):
        store.delete(session.id)
    session.close()
    store.delete(session.id)
    everything = b"".join(file.read_bytes() for file in data.rglob("*") if file.is_file())
    assert [
        word for word in ("zzyq", "qwvzk", "龘", session.id) if word.encode() in everything
    ] == []
    assert [info.id for info in store.sessions("harmless")] == [bystander.id]
    assert len(bystander.entries()) == 150


@pytest.mark.parametrize("seed", range(3))
def test_no_text_survives_when_sessions_that_share_pages_are_deleted(
    data, store, tmp_path, monkeypatch, seed
):
    if seed:
        monkeypatch.setattr(erasing, "_SMALL_FILE", 0)
    if seed == 2:
        monkeypatch.setattr(erasing, "_WASTED_SHARE", 2)
    random = Random(seed)
    sessions = {f"zq{letter * 3}xw": store.create(tmp_path) for letter in "abcdefghijklmnopqrst"}
    for _ in range(1500):
        word, session = random.choice(list(sessions.items()))
        text = f"{word} and " * random.choice([1, 3, 20, 100, 300])
        random.choices(
            [
                partial(session.append, e.UserMessage(text)),
                partial(session.set_state, "draft", text),
                partial(session.keep, text),
            ],
            [14, 5, 1],
        )[0]()
    for word, session in random.sample(list(sessions.items()), len(sessions)):
        session.close()
        store.delete(session.id)
        assert not any(word.encode() in file.read_bytes() for file in data.glob("sessions.db*"))


def test_opening_imports_nothing_heavy(data):
    code = "Store(data).create(data); print(*sys.modules)"
    loaded = set(instance(code, data).communicate()[0].split())
    assert "sqlite3" in loaded
    assert loaded.isdisjoint({"filelock", "zipfile", "asyncio", "textual", "tiktoken"})
