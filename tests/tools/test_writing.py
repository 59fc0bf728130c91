import asyncio
import os
import shutil
import struct
import subprocess
import sys
import threading

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from ctxchat.core.errors import UsageError
from ctxchat.core.files import diffs
from ctxchat.core.files.decoding import Encoding, with_newlines
from ctxchat.core.files.diffs import unified_diff
from ctxchat.core.files.editing import EditableText
from ctxchat.core.files.redaction import NO_KEYS
from tests.support.workbench import ONCE, call, until


@pytest.mark.parametrize("line_end", ["\n", "\r\n", "\r"])
@pytest.mark.parametrize(
    ("mark", "encoding"),
    [("", "utf-8"), ("\ufeff", "utf-8"), ("\ufeff", "utf-16-be"), ("", "cp1252")],
)
async def test_a_file_keeps_its_form(trusted, mark, encoding, line_end):
    def saved(text):
        return (mark + text.replace("\n", line_end)).encode(encoding)

    path = trusted.folder / "a.txt"
    path.write_bytes(saved("Un café crème, s’il vous plaît\none\ntwo\nend\n"))
    path.chmod(0o750)
    file = {"path": "a.txt", "encoding": "cp1252" if encoding == "cp1252" else ""}
    await trusted.text("read_file", **file)
    await trusted.text("edit_file", **file, old="one\ntwo", new="un\ndeux\nà trois")
    assert path.read_bytes() == saved("Un café crème, s’il vous plaît\nun\ndeux\nà trois\nend\n")
    await trusted.text("write_file", **file, content="déjà\nvu\n")
    assert path.read_bytes() == saved("déjà\nvu\n")
    assert path.stat().st_mode & 0o777 == 0o750
    assert list(trusted.folder.iterdir()) == [path]


async def test_mixed_line_ends_outside_an_edit_stay(trusted):
    trusted.write({"a": "1\r\n2\n3\r\n4\n5\r\n"})
    await trusted.text("edit_file", path="a", old="3\n4", new="x")
    assert (trusted.folder / "a").read_bytes() == b"1\r\n2\nx\n5\r\n"


async def test_a_new_file_gets_its_folders_and_a_link_stays_a_link(trusted):
    await trusted.text("write_file", path="a/b/c.txt", content="1\r\n")
    assert (trusted.folder / "a/b/c.txt").read_bytes() == b"1\r\n"
    (trusted.folder / "link").symlink_to("a/b/c.txt")
    await trusted.text("edit_file", path="link", old="1", new="2")
    assert (trusted.folder / "link").is_symlink()
    assert (trusted.folder / "a/b/c.txt").read_bytes() == b"2\r\n"


@pytest.mark.parametrize(
    ("path", "old", "new", "cause"),
    [
        ("a", "absent", "", "not in a"),
        ("a", "aa", "", "more than once"),
        ("a", "", "x", "Wrong arguments"),
        ("missing", "a", "", "does not exist"),
        ("new/", "a", "", "Name a file"),
        ("western", "caf", "世", "only a guess"),
        ("locked", "a", "b", "read-only"),
        ("pipe", "a", "b", "pipe"),
    ],
)
async def test_a_refused_edit_changes_nothing(trusted, path, old, new, cause):
    files = {"a": b"aaa", "western": "Un café crème".encode("cp1252"), "locked": b"a"}
    trusted.write(files)
    (trusted.folder / "locked").chmod(0o444)
    os.mkfifo(trusted.folder / "pipe")
    output = await trusted.call("edit_file", path=path, old=old, new=new)
    assert output.status == "error" and cause in output.text
    assert {name: (trusted.folder / name).read_bytes() for name in files} == files


async def test_a_file_changed_since_it_was_read_is_refused(trusted):
    trusted.write({"a": "one two"})
    await trusted.text("read_file", path="a")
    trusted.write({"a": "one TWO"})
    for refused in await trusted.run(
        call("edit_file", path="a", old="one", new="1"), call("write_file", path="a", content="")
    ):
        assert "changed since it was read" in refused.text
    await trusted.text("read_file", path="a")
    await trusted.text("edit_file", path="a", old="one", new="1")
    await trusted.text("edit_file", path="a", old="TWO", new="2")
    assert (trusted.folder / "a").read_text() == "1 2"


@pytest.mark.parametrize("before", [{}, {"a": "old"}])
async def test_a_file_changed_while_the_user_decides_is_refused(bench, before):
    bench.write(before)
    await bench.call("read_file", path="a")
    bench.decision = ONCE
    bench.while_asking = lambda request: bench.write({"a": "the user's"})
    assert (await bench.call("write_file", path="a", content="new")).status == "error"
    assert (bench.folder / "a").read_text() == "the user's"


async def test_a_failed_write_leaves_the_old_file(trusted, monkeypatch):
    def full(descriptor):
        raise OSError(28, "No space left on device")

    trusted.write({"a": "old"})
    await trusted.text("read_file", path="a")
    monkeypatch.setattr(os, "fsync", full)
    assert "No space left" in (await trusted.call("write_file", path="a", content="new")).text
    assert [path.read_text() for path in trusted.folder.iterdir()] == ["old"]


async def test_a_write_that_outlasts_esc_is_reported_as_done(trusted, monkeypatch):
    entered, release = threading.Event(), threading.Event()
    monkeypatch.setattr(os, "fsync", lambda descriptor: (entered.set(), release.wait()))
    write = call("write_file", path="a", content="new")
    running = asyncio.create_task(trusted.run(write))
    await until(entered.is_set)
    running.cancel()
    await asyncio.sleep(0.02)
    release.set()
    await asyncio.wait([running])
    assert trusted.toolbox.unfinished(write).status == "ok"
    assert (trusted.folder / "a").read_text() == "new"


async def test_a_failed_write_in_place_puts_the_old_bytes_back(trusted, monkeypatch):
    outcomes = iter([None, OSError(5, "Input/output error"), None])

    def failing(descriptor):
        if error := next(outcomes):
            raise error

    trusted.write({"a": "old"})
    os.link(trusted.folder / "a", trusted.folder / "b")
    monkeypatch.setattr(os, "fsync", failing)
    assert (await trusted.call("edit_file", path="a", old="old", new="longer")).status == "error"
    assert (trusted.folder / "b").read_text() == "old"


@pytest.mark.parametrize("new", ["8", "81", "8181"])
async def test_a_hard_link_stays_one_file(trusted, new):
    trusted.write({"a": "port = 80\n"})
    os.link(trusted.folder / "a", trusted.folder / "b")
    assert "1 other hard link" in await trusted.text("edit_file", path="a", old="80", new=new)
    assert (trusted.folder / "b").read_text() == f"port = {new}\n"
    assert (trusted.folder / "a").samefile(trusted.folder / "b")


def acl(*entries):
    """In the kernel's form: a version, then a tag, the rights and an id for each entry."""
    return struct.pack("<I", 2) + b"".join(struct.pack("<HHi", *entry) for entry in entries)


ONE_MORE_USER = acl((1, 6, -1), (2, 6, 12345), (4, 0, -1), (16, 6, -1), (32, 0, -1))


@pytest.mark.skipif(sys.platform != "linux", reason="sets attributes as Linux does")
@pytest.mark.parametrize(
    ("where", "name", "value"),
    [
        ("a", "user.origin", b"kept"),
        ("a", "system.posix_acl_access", ONE_MORE_USER),
        (".", "system.posix_acl_default", ONE_MORE_USER),
    ],
    ids=["attribute", "ACL", "the folder's ACL"],
)
@pytest.mark.parametrize("replaceable", [True, False])
async def test_attributes_and_access_stay(trusted, monkeypatch, where, name, value, replaceable):
    def metadata():
        return path.stat().st_mode, {key: os.getxattr(path, key) for key in os.listxattr(path)}

    def refuse(*_):
        raise PermissionError(1, "Operation not permitted")

    trusted.write({"a": "old"})
    path = trusted.folder / "a"
    try:
        os.setxattr(trusted.folder / where, name, value)
    except OSError:
        pytest.skip("the file system has no such attribute")
    if not replaceable:
        monkeypatch.setattr(os, "chown", refuse)
    before = metadata()
    await trusted.text("edit_file", path="a", old="old", new="new")
    assert (path.read_text(), metadata()) == ("new", before)
    assert list(trusted.folder.iterdir()) == [path]


async def test_a_newline_inside_a_crlf_file_stays(trusted):
    trusted.write({"a.csv": 'id,note\r\n1,"two\nlines"\r\n2,x\r\n'})
    text = await trusted.text("read_file", path="a.csv")
    await trusted.text("write_file", path="a.csv", content=text.replace("x", "y") + "3,z\n")
    await trusted.text("edit_file", path="a.csv", old='1,"two\nlines"', new='7,"2\nrows"')
    saved = (trusted.folder / "a.csv").read_bytes()
    assert saved == b'id,note\r\n7,"2\nrows"\r\n2,y\r\n3,z\r\n'


@settings(derandomize=True, max_examples=500, deadline=None)
@given(st.text("ab\r\n\udcff", max_size=14), st.text("ab\n", max_size=5), st.data())
def test_a_change_reads_back_and_leaves_other_lines_alone(stored, new, data):
    saved = Encoding().encode(stored)
    file = EditableText(saved, "a", Encoding(), NO_KEYS)
    shown = file.shown
    start, end = sorted(data.draw(st.integers(0, len(shown))) for _ in range(2))
    try:
        file.replace(start, end, new)
    except UsageError:
        assert "\ufffd" in shown
        return
    after = file.encode()
    assert with_newlines(Encoding().decode(after)) == shown[:start] + new + shown[end:]
    lines = saved.splitlines(keepends=True)
    assert after.startswith(b"".join(lines[: shown.count("\n", 0, start)]))
    assert after.endswith(b"".join(lines[shown.count("\n", 0, end) + 1 :]))


@pytest.mark.parametrize(
    ("encoding", "comment", "new"),
    [
        ("koi8-r", "да", "привет"),
        ("euc_jp", "設定を読み込む", "終了"),
        ("cp850", "Opération terminée", "Déjà fait"),
    ],
)
async def test_only_ascii_is_written_under_a_guess(trusted, encoding, comment, new):
    trusted.write({"a": f"x = 1  # {comment}\nTODO\n".encode(encoding)})
    shown = (await trusted.text("read_file", path="a")).partition("\n[Not")[0]
    for refused in await trusted.run(
        call("edit_file", path="a", old="TODO", new=new),
        call("write_file", path="a", content=shown + new),
    ):
        assert refused.status == "error" and "`encoding`" in refused.text
    await trusted.text("write_file", path="a", content=shown.replace("x = 1", "y = 2"))
    await trusted.text("edit_file", path="a", old="TODO", new=new, encoding=encoding)
    assert (trusted.folder / "a").read_bytes() == f"y = 2  # {comment}\n{new}\n".encode(encoding)
    refused = await trusted.call("edit_file", path="a", old="y", new="😀", encoding=encoding)
    assert "which has no" in refused.text


async def test_a_stray_byte_survives_an_edit_beside_it(trusted):
    trusted.write({"a": "Grüße caf".encode() + b"\xe9\xa0 TODO\n"})
    line = await trusted.text("read_file", path="a", encoding="utf-8")
    new = line.replace("TODO", "Tschüss")
    await trusted.text("edit_file", path="a", old=line, new=new, encoding="utf-8")
    saved = (trusted.folder / "a").read_bytes()
    assert saved == "Grüße caf".encode() + b"\xe9\xa0 " + "Tschüss\n".encode()


@pytest.mark.parametrize("encoding", ["cp1251", "utf-8-sig", "utf-16"])
async def test_a_new_file_takes_the_stated_encoding(trusted, encoding):
    await trusted.text("write_file", path="a", content="да\n", encoding=encoding)
    assert (trusted.folder / "a").read_bytes() == "да\n".encode(encoding)


async def test_only_a_file_seen_whole_is_replaced(trusted):
    async def refusal():
        return (await trusted.call("write_file", path="a", content="new")).text

    trusted.write({"a": "1\n2\n3\n4\n"})
    assert "have not read it." in await refusal()
    await trusted.text("edit_file", path="a", old="1", new="one")
    assert "have not read it." in await refusal()
    await trusted.text("read_file", path="a", limit=2)
    await trusted.text("read_file", path="a", offset=4)
    assert "from line 3 on" in await refusal()
    await trusted.text("read_file", path="a", offset=3, limit=1)
    await trusted.text("edit_file", path="a", old="2", new="two")
    await trusted.text("write_file", path="a", content="new")
    await trusted.text("write_file", path="a", content="newer")


LINES = st.lists(st.sampled_from(["a\n", "b\n", "c\n" * 5, "@@ -1 +1 @@\n"]), min_size=1)


@pytest.mark.skipif(not shutil.which("git"), reason="needs git")
@settings(derandomize=True, max_examples=60, deadline=None)
@given(LINES, LINES, LINES, LINES, st.sampled_from(["", "end"]))
def test_the_diff_shown_is_the_change_made(tmp_path_factory, head, old, new, tail, end):
    before, after = "".join(head + old + tail), "".join([*head, *new, *tail, end])
    if before != after:
        folder = tmp_path_factory.mktemp("diff")
        (folder / "a").write_text(before)
        diff = unified_diff(before, after, "a")
        subprocess.run(
            ["git", "apply", "-p0", "--unidiff-zero"], input=diff.encode(), cwd=folder, check=True
        )
        assert (folder / "a").read_text() == after


def test_a_diff_numbers_lines_from_the_top_of_the_file():
    before = "".join(f"{n}\n" for n in range(1, 100_000))
    diff = unified_diff(before, before.replace("\n5000\n", "\nx\n"), "a")
    assert "@@ -4997,7 +4997,7 @@" in diff and diff.count("\n") == 11


@settings(derandomize=True, max_examples=300, deadline=None)
@given(*[st.lists(st.sampled_from("abcdefgh"), max_size=12)] * 2, st.sampled_from([4, 10**6]))
def test_the_differences_turn_one_text_into_the_other(old, new, most):
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(diffs, "_MOST_PAIRS", most)
        patch.setattr(diffs, "_SLICE", 2)
        blocks = diffs.differences(old, new)
    for gone, come in reversed(blocks):
        old[gone.start : gone.stop] = new[come.start : come.stop]
    assert old == new


@pytest.mark.parametrize("distinct", [7, 50_000])
def test_two_distant_changes_in_a_large_file_are_two_lines(distinct):
    lines = [f"{n % distinct}\n" for n in range(50_000)]
    diff = unified_diff("".join(lines), "".join(["x\n", *lines[1:-1], "y\n"]), "a")
    assert (diff.count("\n-"), diff.count("\n+")) == (2, 3)
