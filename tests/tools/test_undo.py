"""`/diff`, `/undo` and `/redo`, through a real chat."""

import asyncio
import errno
import os
import random
import shutil
import subprocess
import sys

import pytest

from ctxchat.core import entries, events
from ctxchat.core.engine import undo
from ctxchat.core.errors import StorageError
from ctxchat.core.files import saving
from ctxchat.core.files.versions import content_hash, packed, unpacked
from ctxchat.core.store.transfer.importing import import_file
from tests.support import filler
from tests.support.mock import Answer
from tests.support.talk import Talk, in_turn

ALLOWED = {"tools": {"allow": ["write_file", "edit_file", "shell"]}}
LEGACY = "naïve café\r\nTODO\nlast\r".encode("cp1252")


@pytest.fixture
async def talk(tmp_path):
    async with Talk(tmp_path, 32_768, settings=ALLOWED) as talk:
        (talk.folder / "a.txt").write_text("one\ntwo\n")
        (talk.folder / "b.txt").write_bytes(LEGACY)
        yield talk


def edit(path, old, new):
    return "edit_file", {"path": path, "old": old, "new": new}


def write(path, content):
    return "write_file", {"path": path, "content": content}


async def turn(talk, *calls, text="Go."):
    talk.answer = in_turn(*(Answer(calls=[call]) for call in calls), Answer("Done."))
    await talk.say(text)
    assert talk.outcomes[-1] == "done"


def tree(talk):
    """Every file with its bytes and permissions, and every folder."""
    return {
        str(path.relative_to(talk.folder)): path.is_file() and (path.read_bytes(), path.stat()[0])
        for path in talk.folder.rglob("*")
    }


async def next_request(talk):
    talk.answer = lambda _: Answer("Fine.")
    await talk.say("Next.")
    return talk.sent()[-1].text


async def diff(talk):
    return talk.of(events.Reported, await talk.say("/diff"))[0].text


async def three_files(talk):
    calls = edit("a.txt", "one", "1"), edit("b.txt", "TODO", "done"), write("x/y/new.txt", "new\n")
    await turn(talk, *calls, edit("a.txt", "two", "2"), text="FIRST-TURN")


async def test_a_result_records_its_diff_and_the_model_is_not_sent_it(talk):
    await turn(talk, edit("a.txt", "one", "1\n1.5"))
    [result] = talk.entries(entries.ToolResult)
    assert result.change.tally == "+2 −1"
    assert "-one\n+1\n+1.5\n two\n" in result.change.diff
    assert "@@" not in talk.sent()[-1].text


async def test_a_long_diff_is_cut_in_the_log_and_whole_in_the_report(talk):
    await turn(talk, write("long.txt", "".join(f"row {n}\n" for n in range(3000))))
    [result] = talk.entries(entries.ToolResult)
    assert (result.change.added, result.change.diff.count("+row 2999")) == (3000, 0)
    assert result.change.diff.endswith("/diff shows everything.\n")
    assert "+row 2999" in await diff(talk)


async def test_turns_are_undone_one_by_one_after_restarts_and_redone(talk):
    states = [tree(talk)]
    await three_files(talk)
    (talk.folder / "x/y/new.txt").chmod(0o700)
    states.append(tree(talk))
    await turn(talk, write("x/y/new.txt", "newer\n"), write("x/other.txt", ""), text="SECOND-TURN")
    states.append(tree(talk))
    for command, state in [("/undo", 1), ("/undo", 0), ("/redo", 1), ("/redo", 2), ("/undo", 1)]:
        await talk.restart()
        await talk.say(command)
        assert tree(talk) == states[state]
    request = await next_request(talk)
    assert "FIRST-TURN" in request and "SECOND-TURN" not in request
    assert "stayed changed" not in request
    await talk.say("/redo")
    assert "nothing to redo" in talk.notices and tree(talk) == states[1]
    await turn(talk, edit("x/y/new.txt", "new", "NEW"))
    assert (talk.folder / "x/y/new.txt").read_text() == "NEW\n"


async def test_with_no_turn_there_is_nothing_to_undo(talk):
    await turn(talk)
    await talk.say("/undo")
    assert "no turn" not in talk.notices
    await talk.say("/undo")
    assert "There is no turn to undo." in talk.notices


@pytest.mark.parametrize("how", ["edit", "delete", "link", "folder"])
async def test_a_later_change_is_never_overwritten(talk, how, tmp_path):
    await three_files(talk)
    path, elsewhere = talk.folder / "a.txt", tmp_path / "elsewhere.txt"
    path.rename(elsewhere)
    {
        "edit": lambda: path.write_text("1\n2\nmine\n"),
        "delete": lambda: None,
        "link": lambda: path.symlink_to(elsewhere),
        "folder": path.mkdir,
    }[how]()
    (talk.folder / "x/mine.txt").write_text("mine")
    mine = tree(talk).get("a.txt")
    await talk.say("/undo")
    assert tree(talk).get("a.txt") == mine and elsewhere.read_text() == "1\n2\n"
    assert (talk.folder / "b.txt").read_bytes() == LEGACY
    assert [path.name for path in (talk.folder / "x").iterdir()] == ["mine.txt"]
    assert "changed it afterwards: a.txt" in talk.notices and talk.chat.exit_status == 1
    assert "stayed changed: a.txt." in await next_request(talk)
    assert (await next_request(talk)).count("stayed changed") == 1


async def test_redo_spares_a_later_change_too(talk):
    await three_files(talk)
    await talk.say("/undo")
    (talk.folder / "a.txt").write_text("mine")
    await talk.say("/redo")
    assert (talk.folder / "a.txt").read_text() == "mine"
    assert (talk.folder / "x/y/new.txt").exists()


async def test_a_change_between_two_of_the_models_survives(talk):
    shell, read = ("shell", {"command": "echo three >> a.txt"}), ("read_file", {"path": "a.txt"})
    await turn(talk, edit("a.txt", "one", "1"), shell, read, edit("a.txt", "two", "2"))
    await talk.say("/undo")
    assert (talk.folder / "a.txt").read_text() == "1\ntwo\nthree\n"
    assert "Only partly undone: a.txt" in talk.notices
    assert "shell commands" in talk.notices
    assert "+1\n two" in await diff(talk)


async def test_a_change_that_was_undone_is_not_undone_again_when_the_user_repeats_it(talk):
    await turn(talk)
    await turn(talk, write("empty.py", ""))
    await talk.say("/undo")
    (talk.folder / "empty.py").touch()
    await talk.say("/undo")
    assert (talk.folder / "empty.py").exists()


async def test_a_steered_turn_is_undone_whole(talk):
    before = tree(talk)
    slow = Answer(calls=[edit("b.txt", "TODO", "x")], delay=0.1)
    last = Answer(calls=[write("c.txt", "c")])
    talk.answer = in_turn(Answer(calls=[edit("a.txt", "one", "1")]), slow, last, Answer("Done."))
    talk.chat.submit("Go.")
    await talk.until(lambda: len(talk.sent()) == 2)
    await talk.say("Not b.txt.")
    assert talk.entries(entries.UserMessage)[-1].steers and "c.txt" in tree(talk)
    await talk.say("/undo")
    assert tree(talk) == before


async def test_undo_and_redo_cross_compressions(talk):
    for number in range(3):
        await turn(talk, text=f"Early {number}. {filler.prose(1500, number)}")
    before = tree(talk)
    await three_files(talk)
    after = tree(talk)
    for number in range(3):
        await turn(talk, text=f"Late {number}. {filler.prose(2500, 9 + number)}")
    await talk.say("/compress")
    assert talk.states == ["success"]
    for _ in range(4):
        await talk.say("/undo")
    rows = "\n".join(row.text for row in (await talk.chat.inspect()).rows)
    assert tree(talk) == before and "FIRST-TURN" not in rows and "many things" not in rows
    await talk.say("/compress")
    await talk.say("/redo")
    request = await next_request(talk)
    assert tree(talk) == after and "FIRST-TURN" in request and "many things" not in request


@pytest.mark.parametrize("fault", ["write", "read-only", "log"])
async def test_a_failure_changes_nothing_and_can_be_tried_again(talk, monkeypatch, fault):
    before = tree(talk)
    await three_files(talk)
    save = undo.save_file

    def failing_save(path, *rest):
        if path.name == "b.txt":
            raise OSError(errno.ENOSPC, "No space left on device")
        save(path, *rest)

    def failing_append(*_, **__):
        raise StorageError("The disk is full.")

    if fault == "write":
        monkeypatch.setattr(undo, "save_file", failing_save)
    elif fault == "log":
        monkeypatch.setattr(talk.chat.stored, "append", failing_append)
    else:
        (talk.folder / "b.txt").chmod(0o444)
    after = tree(talk)
    await talk.say("/undo")
    assert tree(talk) == after and "Nothing was changed" in talk.notices
    monkeypatch.undo()
    (talk.folder / "b.txt").chmod(before["b.txt"][1])
    await talk.say("/undo")
    assert tree(talk) == before


async def killed_at(talk, monkeypatch, module, action, *, saves):
    """Restarts from copies of the store and the folder that were taken after so many saves."""
    save, root, done = module.save_file, talk.root, []

    def save_and_copy(path, *rest):
        if saves:
            save(path, *rest)
        if len(done) == max(saves - 1, 0):
            for name in ("data", "project"):
                subprocess.run(["cp", "-a", root / name, root / f"{name}.copy"], check=True)
        done.append(path)

    with monkeypatch.context() as patched:
        patched.setattr(module, "save_file", save_and_copy)
        await action
    session = talk.chat.stored.id
    await talk.close()
    for name in ("data", "project"):
        shutil.rmtree(root / name)
        (root / f"{name}.copy").rename(root / name)
    (talk.folder / ".ctxchat-0123456789ab.tmp").touch() if module is undo else None
    await talk.open(session)


async def test_an_undo_that_was_killed_is_finished_by_another(talk, monkeypatch):
    await turn(talk, write("earlier.txt", "stays"))
    before = tree(talk)
    await three_files(talk)
    after = tree(talk)
    await killed_at(talk, monkeypatch, undo, talk.say("/undo"), saves=1)
    assert tree(talk) not in (before, after) and "/undo finishes that" in talk.notices
    await talk.say("/undo")
    assert tree(talk) == before
    await talk.say("/redo")
    assert tree(talk) == after


async def test_a_file_that_was_half_overwritten_in_place_is_restored(talk):
    (path := talk.folder / "a.txt").write_text(text := "a long first line\nsecond\n")
    (talk.root / "link").hardlink_to(path)
    await turn(talk, edit("a.txt", "a long first line", "short"))
    saving._write_from(len("short\nsecond\n"), path, text.encode())  # The first of two steps.
    await talk.say("/undo")
    assert path.read_text() == (talk.root / "link").read_text() == text


@pytest.mark.parametrize("saves", [0, 2])
async def test_a_write_whose_result_was_never_logged_is_undone(talk, monkeypatch, saves):
    from ctxchat.core.tools import writing

    before = tree(talk)
    await killed_at(talk, monkeypatch, writing, three_files(talk), saves=saves)
    assert ("+done" in await diff(talk), "a.txt" in await diff(talk)) == (bool(saves),) * 2
    await talk.say("/undo")
    assert tree(talk) == before and talk.chat.exit_status == 0


@pytest.mark.parametrize("command", ["/retry", "/edit Again."])
@pytest.mark.parametrize("verdict", ["once", "deny"])
async def test_sending_again_offers_to_undo_and_otherwise_tells_the_model(talk, command, verdict):
    before = tree(talk)
    await three_files(talk)
    after = tree(talk)
    talk.chat.submit(command)
    await talk.until(lambda: talk.of(events.ApprovalRequested))
    [asked] = talk.of(events.ApprovalRequested)
    assert "3 files" in asked.question and "x/y/new.txt" in asked.detail
    talk.chat.answer(asked, events.Decision(verdict))
    await talk.settle()
    told = "stayed changed: a.txt, b.txt, x/y/new.txt" in talk.sent()[-1].text
    assert (tree(talk), told) == ((before, False) if verdict == "once" else (after, True))


async def test_an_edited_message_attaches_the_file_as_the_undo_leaves_it(talk):
    await turn(talk, edit("a.txt", "one", "ABANDONED"))
    talk.chat.submit("/edit Explain @a.txt")
    await talk.until(lambda: talk.of(events.ApprovalRequested))
    talk.chat.answer(talk.of(events.ApprovalRequested)[0], events.Decision("once"))
    await talk.settle()
    assert "one\ntwo" in talk.sent()[-1].text and "ABANDONED" not in talk.sent()[-1].text


async def test_a_pin_leaves_out_the_note_of_what_stayed_changed(tmp_path):
    async with Talk(tmp_path, interactive=False, settings=ALLOWED) as talk:
        await turn(talk, write("first.txt", "1"))
        await turn(talk, text="/retry")
        await talk.say(f"/pin {talk.entries(entries.UserMessage)[-1].seq}")
        assert [pin.text for pin in talk.entries(entries.Pinned)] == ["Go."]


async def test_what_a_retry_left_changed_is_an_undo_of_its_own(tmp_path):
    async with Talk(tmp_path, interactive=False, settings=ALLOWED) as talk:
        await turn(talk, write("first.txt", "1"))
        await turn(talk, write("second.txt", "2"), text="/retry")
        await turn(talk, text="/retry")
        request = talk.sent()[-1].text
        assert request.count("stayed changed") == 1 and "first.txt, second.txt" in request
        for left in (["first.txt", "second.txt"], ["first.txt"], []):
            await talk.say("/undo")
            assert sorted(tree(talk)) == left


async def test_the_report_is_the_net_change_and_git_can_apply_it(talk):
    assert "No file" in await diff(talk)
    await turn(talk, edit("a.txt", "one", "1"), write("sub/new.txt", "new\n"))
    await turn(talk, edit("a.txt", "1", "uno"), edit("b.txt", "TODO", "x"))
    await turn(talk, edit("b.txt", "x", "TODO"))
    await turn(talk, write("gone.txt", "gone"))
    await talk.say("/undo")
    report = await diff(talk)
    assert report.startswith("2 files changed  +2 −1\n  a.txt  +1 −1\n  sub/new.txt  +1 −0  (new)")
    command = ["git", "apply", "--reverse"]
    await asyncio.to_thread(
        subprocess.run, command, input=report + "\n", text=True, cwd=talk.folder, check=True
    )
    assert (talk.folder / "a.txt").read_text() == "one\ntwo\n" and "sub/new.txt" not in tree(talk)
    assert "also changed by something else" in await diff(talk)


async def test_the_report_hides_a_key_and_an_undo_keeps_it(tmp_path, monkeypatch):
    monkeypatch.setenv("OPENAI_API_KEY", key := "sk-0123456789abcdefghij")
    async with Talk(tmp_path, settings=ALLOWED) as talk:
        (talk.folder / "run.sh").write_text(text := f"export KEY={key}\nrun 1\n")
        await turn(talk, edit("run.sh", "run 1", "run 2"))
        assert "hidden]" in await diff(talk) and key not in repr(talk.events)
        await talk.say("/undo")
        assert (talk.folder / "run.sh").read_text() == text


async def test_a_fork_can_undo_and_an_imported_session_touches_no_file(talk):
    before = tree(talk)
    await three_files(talk)
    after, original = tree(talk), talk.chat.stored.id
    await talk.say(f"/export {talk.root}/out.json")
    [imported] = import_file(talk.store, talk.root / "out.json", talk.folder)
    await talk.say(f"/session resume {imported}")
    await talk.say("/undo")
    assert tree(talk) == after and "no copy" in talk.notices
    for command in (f"/session resume {original}", "/session fork", "/undo"):
        await talk.say(command)
    assert tree(talk) == before


def test_stored_versions_read_back_and_small_edits_take_little_room():
    rng, store, versions = random.Random(1), {}, [b""]
    for step in range(300):
        base = versions[-1]
        at = rng.randint(0, len(base))
        new = rng.randbytes(100_000) if step == 0 else rng.choice([b"", b"aa", base[at : at + 9]])
        data = base[:at] + new + base[at + rng.randint(0, 9) :]
        version = content_hash(data)
        store.setdefault(version, packed(data, version, base, content_hash(base)))
        versions.append(data)
    assert all(unpacked(content_hash(data), store.get) == data for data in versions[1:])
    assert sum(map(len, store.values())) < 15 * 100_000
    assert unpacked(content_hash(versions[1]), lambda _: b"damaged") is None


async def test_the_lines_of_a_secret_file_are_in_no_diff_or_event(talk):
    (talk.folder / ".env").write_text("PASSWORD=hunter2\nPORT=1\n")
    await turn(talk, edit(".env", "PORT=1", "PORT=2"), edit("a.txt", "one", "1"))
    [report] = talk.of(events.Reported, await talk.say("/diff"))
    assert ".env  +1 −1  (not shown, as it may hold secrets)" in report.text
    assert "-one\n+1" in report.text
    await talk.say("/undo")
    assert (talk.folder / ".env").read_text() == "PASSWORD=hunter2\nPORT=1\n"
    assert "hunter2" not in repr(talk.events)


async def test_a_file_that_moved_with_its_folder_is_not_called_removed(talk):
    await turn(talk, write("new/c.txt", "c\n"))
    old, talk.folder = talk.folder, talk.folder.rename(talk.root / "moved")
    await talk.restart()
    await talk.say("/undo")
    assert "moved or deleted: new/c.txt" in talk.notices and talk.chat.exit_status == 1
    assert not talk.entries(entries.Rewound)[0].restored
    await talk.say("/redo")
    assert not old.exists() and (talk.folder / "new/c.txt").exists()


async def test_a_write_that_was_logged_without_versions_is_named(talk):
    call = {"id": "c", "function": {"name": "write_file", "arguments": '{"path": "a.txt"}'}}
    await talk.load(
        [
            {"role": "user", "content": "Write it."},
            {"role": "assistant", "tool_calls": [call]},
            {"role": "tool", "tool_call_id": "c", "content": "Wrote 2 lines to a.txt."},
            {"role": "assistant", "content": "Done."},
        ]
    )
    await talk.say("/undo")
    assert "no copy to restore: a.txt" in talk.notices and talk.chat.exit_status == 1


async def test_a_redirected_diff_keeps_every_character(talk):
    await turn(talk, write("c.txt", line := "page\x0cbreak \u2067isolated\u2069\n"))
    session = talk.chat.stored.id
    await talk.say("/session new")
    command = [sys.executable, "-m", "ctxchat", "--base-url", talk.mock.url, "-m", "mock"]
    home = os.environ | {"CTXCHAT_HOME": str(talk.root / "data")}
    printed = await asyncio.to_thread(
        subprocess.check_output, [*command, "-r", session, "-p", "/diff"], env=home, input=b""
    )
    assert printed.decode().endswith(f"+{line}")
