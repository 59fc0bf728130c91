import threading

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from ctxchat.core import entries as e
from ctxchat.core.errors import StorageError, UsageError
from ctxchat.core.messages import ToolCall
from ctxchat.core.store.search.index import Index
from ctxchat.core.store.session import Finder
from ctxchat.core.store.store import Store
from ctxchat.core.store.texts import pieces

CALL = ToolCall("call1", "shell", '{"command": "make"}')


def seqs(entries):
    return [entry.seq for entry in entries]


def test_entries_are_numbered_dated_and_there_after_a_restart(data, store, session):
    written = [session.append(e.UserMessage("Hello")), session.append(e.AssistantMessage("Hi"))]
    assert seqs(written) == [1, 2]
    assert all(entry.at > 0 for entry in written)
    store.close()
    reopened = Store(data).open(session.id)
    assert (reopened.entries(), reopened.last_seq, reopened.title) == (written, 2, "Hello")


def test_paging_and_kinds(session):
    for number in range(1, 11):
        session.append(e.Pinned("pin") if number % 4 == 0 else e.UserMessage(f"m{number}"))
    assert seqs(session.before(6, 3)) == [3, 4, 5]
    assert seqs(session.after(8, 5)) == [9, 10]
    assert seqs(session.entries(since=9)) == [9, 10]
    assert seqs(session.entries(kinds=(e.Pinned, e.Note))) == [4, 8]
    assert session.entry(3).text == "m3"
    assert session.entry(11) is session.entry(10**30) is None


def test_find_covers_what_the_transcript_shows_in_any_case(session):
    session.append(e.UserMessage("see", (e.Attachment("a.txt", "STRASSE 100%"),)))
    session.append(e.AssistantMessage("no", reasoning="Straße", calls=(CALL,)))
    session.append(e.Compression("success", 9, 1, digest=e.Digest(2, "the straße")))
    find = Finder(session).find
    assert find("straße") == [1, 2, 3]
    assert (find("%"), find("make"), find("")) == ([1], [2], [])
    session.append(e.Note("5% later"))
    assert find("%") == [1, 4]


def test_a_session_is_listed_from_its_first_entry_or_draft(store, session, tmp_path):
    session.save_weights({b"key": b"1"})
    session.set_state("breaker", "closed")
    assert (store.sessions(), store.latest(tmp_path)) == ([], None)
    session.set_state("draft", "half a thought")
    assert [info.preview for info in store.sessions()] == ["half a thought"]
    assert store.latest(tmp_path) == session.id
    assert store.latest(tmp_path / "elsewhere") is None


def test_state_is_written_with_its_entry(store, session):
    session.set_state("draft", "Hello")
    session.append(e.UserMessage("Hello"), state={"draft": "", "queue": "next"})
    read = store.read(session.id)
    assert (read.state("draft"), read.state("queue")) == ("", "next")


def test_weights_come_back_by_key(session):
    session.append(e.UserMessage("Hello"))
    rows = {str(number).encode(): bytes([number % 256]) for number in range(1200)}
    session.save_weights(rows)
    assert session.weights([*rows, b"unknown"]) == rows


def test_lone_surrogates_and_nuls_are_stored_safely(session):
    written = session.append(e.UserMessage("a\ud800b\0c"), state={"draft": "\udfff"})
    assert written.text == session.entry(1).text == "a\ufffdb\0c"
    assert session.whole(session.keep("x\0y\ud800"), 0, 9) == ("x\0y\ufffd", 4)


@pytest.mark.parametrize(
    "text", ["", "line of text\n" * 9000, "汉字😀" * 30_000], ids=["empty", "lines", "wide"]
)
def test_any_slice_of_a_stored_text_reads_back(session, text):
    ref = session.keep(text)
    for offset, size in [(0, 10), (0, 10**6), (31_990, 40_000), (len(text), 5), (10**20, 5)]:
        assert session.whole(ref, offset, size) == (text[offset : offset + size], len(text))
    with pytest.raises(UsageError, match="out-9"):
        session.whole("out-9", 0, 1)


def test_appending_a_stored_result_leaves_its_indexing_for_later(data, store, session):
    ref = session.keep("an ordinary line of output\n" * 80_000 + "finale")
    session.append(e.ToolResult(CALL, "cut", ref=ref))
    session.close()
    assert Index(store.db, session.number).is_behind()
    store.close()
    assert [info.id for info in Store(data).sessions("finale")] == [session.id]


@settings(derandomize=True, max_examples=200, deadline=None)
@given(st.text("ab .\n。字😀", max_size=300), st.integers(4, 50))
def test_pieces_tile_the_text(text, size):
    found = list(pieces(text, size))
    assert "".join(piece for _, piece in found) == text
    assert all(text.startswith(piece, start) for start, piece in found)
    assert all(0 < len(piece.encode()) <= size for _, piece in found)


def test_threads_never_share_a_number(session):
    def write():
        for _ in range(25):
            session.append(e.UserMessage("hello"))

    threads = [threading.Thread(target=write) for _ in range(4)]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()
    assert seqs(session.entries()) == list(range(1, 101))


def test_a_session_that_is_only_read_cannot_be_written(store, session):
    session.append(e.UserMessage("Hello"))
    with pytest.raises(StorageError, match="not open"):
        store.read(session.id).append(e.UserMessage("Me too"))


def test_ids_may_be_shortened_while_they_stay_unique(store, tmp_path):
    ids = []
    for _ in range(17):
        session = store.create(tmp_path)
        session.append(e.UserMessage("Hello"))
        ids.append(session.id)
    assert store.read(ids[0][:8].upper()).id == ids[0]
    shared = next(one[0] for one in ids if sum(other[0] == one[0] for other in ids) > 1)
    with pytest.raises(UsageError, match="More than one"):
        store.read(shared)
    for unknown in ("", "%", "zz", "../x", "\ud800"):
        with pytest.raises(UsageError, match="no session"):
            store.open(unknown)


def test_a_fork_has_the_same_numbers_and_outlives_its_origin(store, session):
    session.append(e.UserMessage("Build it"))
    session.append(e.ToolResult(CALL, "cut", ref=session.keep("the linker failed")))
    session.append(e.UserMessage("Afterwards"))
    fork = store.fork(session, 2)
    assert fork.entries() == session.entries()[:2]
    session.close()
    store.delete(session.id)
    assert fork.whole("out-1", 0, 99)[0] == "the linker failed"
    assert (fork.keep("more"), fork.append(e.UserMessage("On")).seq) == ("out-2", 3)
    assert [info.title for info in store.sessions("linker")] == ["Build it (fork)"]
    assert store.sessions("afterwards") == []
    with pytest.raises(UsageError, match="#9"):
        store.fork(fork, 9)
