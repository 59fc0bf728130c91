"""What the store writes stays in proportion to the job."""

import asyncio
from contextlib import closing

import pytest

from ctxchat.core import entries as e
from ctxchat.core.engine import reply
from ctxchat.core.store import erasing
from ctxchat.core.store.search import shards
from ctxchat.core.store.session import StoredSession, partial_reply
from ctxchat.core.store.store import Store
from tests.support import filler
from tests.support.mock import Answer
from tests.support.talk import Talk


@pytest.fixture
def many(load, store, monkeypatch):
    """Sessions of 2 MB of text in all, in a store that is scaled down to match."""
    monkeypatch.setattr(shards, "PASSAGES", 100)
    monkeypatch.setattr(erasing, "_SMALL_FILE", 0)
    chats = [
        [{"role": "user", "content": f"topic{n} {filler.prose(350, n + m)}"} for m in range(10)]
        for n in range(100)
    ]
    sessions = load(chats)
    store.db.flush()
    return sessions


def test_the_store_is_under_two_and_a_half_times_its_text(many, store):
    text = sum(len(entry.text) for session in many for entry in session.entries())
    index_tables = 4 * store.db.value("PRAGMA page_size") * len(shards.in_use(store.db))
    assert store.db.path.stat().st_size - index_tables < 2.5 * text


def test_deleting_a_small_session_changes_few_pages(many, store):
    before = store.db.path.read_bytes()
    store.delete(many[50].id)
    after = store.db.path.read_bytes()
    pages = range(0, len(before), 4096)
    assert sum(before[at : at + 4096] != after[at : at + 4096] for at in pages) < len(pages) / 20
    assert b"topic50" in before and b"topic50" not in after
    assert [len(store.sessions(f"topic{n} ")) for n in (49, 50, 51)] == [1, 0, 1]


def test_deleting_many_gives_the_space_back(many, store):
    before = store.db.path.stat().st_size
    for session in many[:90]:
        store.delete(session.id)
    assert store.db.path.stat().st_size < 0.8 * before
    assert len(store.read(many[95].id).entries()) == 10


def test_a_search_finds_every_message_of_an_index_that_is_built_afresh(many, store):
    store.delete(many[0].id)
    index = store.read(many[1].id).index(patience=0)
    assert len(index.matches("topic1")) == 10


async def test_a_streaming_reply_is_saved_once_and_can_be_recovered(tmp_path, monkeypatch):
    monkeypatch.setattr(reply, "_SAVED_AFTER", 0.002)
    saved, set_states = [], StoredSession.set_states

    def watched(session, state):
        set_states(session, state)
        saved.append((state, partial_reply(session.states())))

    monkeypatch.setattr(StoredSession, "set_states", watched)
    text = "".join(f"§{n} " for n in range(2000))
    async with Talk(tmp_path, 100_000) as talk:
        talk.answer = lambda seen: Answer(text, drip=0.005, chunk=200)
        await talk.say("Count.")
        assert partial_reply(await asyncio.to_thread(talk.chat.stored.states)) is None
    so_far = [found.text for _, found in saved if found]
    assert len(so_far) > 3 and all(map(text.startswith, so_far))
    assert sum(value.count("§") for state, _ in saved for value in state.values()) <= 2000


def test_a_store_in_memory_works_like_any_other(tmp_path, monkeypatch):
    (empty := tmp_path / "empty").mkdir()
    monkeypatch.chdir(empty)
    with closing(Store(None)) as store:
        with closing(store.create(empty)) as session:
            session.append(e.UserMessage("Hello"))
        assert [found.id for found in store.sessions("hello")] == [session.id]
        store.delete(session.id)
        assert store.sessions() == []
    assert list(empty.iterdir()) == []
