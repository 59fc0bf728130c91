import asyncio
import os
import shutil
import subprocess

import psutil
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from ctxchat.core.files.walking import walk
from ctxchat.core.tools import finding
from tests.support.workbench import call, gone, until

TREE = {
    ".gitignore": "\ufeff*.log\r\nbuild/\r\n",
    "a.py": "needle = 1\n",
    "a.log": "needle",
    "build/out/b.log": "needle",
    "src/.gitignore": "!keep.log\n/local.py\n",
    "src/keep.log": "x\nneedle",
    "src/other.log": "needle",
    "src/local.py": "needle",
    "src/deep/local.py": "x\r\ny\r\nneedle\r\n",
    "src/[id]/page.ts": "",
}


@pytest.mark.parametrize(
    ("pattern", "expected"),
    [
        ("*.py", "a.py src/deep/local.py"),
        ("./**/*.{py,ts}", "a.py src/[id]/page.ts src/deep/local.py"),
        ("src/*.log", "src/keep.log"),
        ("src/deep", "src/deep/local.py"),
        ("src/[id]", "src/[id]/page.ts"),
        ("local.py", "src/deep/local.py"),
        ("build/out", "build/out/b.log"),
        ("*.rs", "No files match."),
    ],
)
async def test_listing(bench, pattern, expected):
    bench.write(TREE)
    assert (await bench.text("list_files", pattern=pattern)).split() == expected.split()


async def test_searching_skips_what_git_ignores_and_what_is_not_text(bench):
    bench.write(TREE | {"wide": "\ufeffé needle\r\n".encode("utf-16-le"), "binary": b"needle\0"})
    os.mkfifo(bench.folder / "pipe")
    assert (await bench.text("search", pattern="ne+dle")).splitlines() == [
        "a.py:1:needle = 1",
        "src/deep/local.py:3:needle",
        "src/keep.log:2:needle",
        "wide:1:é needle",
    ]
    assert (
        await bench.text("search", pattern="^needle$", path="*.py") == "src/deep/local.py:3:needle"
    )
    assert "does not exist" in (await bench.call("search", pattern="x", path="no/such")).text


async def test_a_stray_byte_hides_no_match(bench):
    bench.write({"de": "Köln\n".encode() + b"caf\xe9\n", "old": "Köln".encode("cp1252")})
    assert (await bench.text("search", pattern="Köln")).splitlines() == [
        "de:1:Köln",
        "[Not valid UTF-8, so non-ASCII text in them may be missed: de, old.]",
    ]
    assert await bench.text("search", pattern="caf") == "de:2:caf\ufffd"


async def test_a_broken_regex_is_taken_literally(bench):
    bench.write({"a": "print(x"})
    assert (await bench.text("search", pattern="print(")).endswith("literally.]\na:1:print(x")


async def test_a_huge_line_gives_a_short_match_with_the_right_number(bench):
    line = "x" * (2**21 - 3) + "needle" + "x" * 3_000_000 + "needle"
    bench.write({"a": f"{line}\nshort needle\n"})
    first, second = (await bench.text("search", pattern="needle")).splitlines()
    assert first.startswith("a:1:…") and "needle" in first and len(first) < 400
    assert second == "a:2:short needle"


async def test_too_much_is_summed_up(bench):
    bench.write({f"src/{n % 3}/{n}": "needle" for n in range(2_100)})
    assert "src/2/ (700 files)" in await bench.text("list_files")
    assert "Stopped at 1,000 matches" in await bench.text("search", pattern="needle")


async def test_a_pattern_that_backtracks_is_stopped(bench, monkeypatch):
    monkeypatch.setattr(finding, "SCAN_SECONDS", 0.5)
    bench.write({"a" * 60: "a" * 60 + "!"})
    for output in await bench.run(
        call("search", pattern="(a+)+$"), call("list_files", pattern="*a" * 25 + "b")
    ):
        assert output.status == "error" and "simpler pattern" in output.text


async def test_esc_ends_searches_that_run_side_by_side(bench):
    bench.write({"a": "a" * 60 + "!"})
    before = set(psutil.Process().children())
    searches = [call("search", pattern=f"(a+)+{end}") for end in "$b"]
    running = asyncio.create_task(bench.run(*searches, read := call("read_file", path="a")))
    await until(lambda: len(set(psutil.Process().children()) - before) == 2)
    children = set(psutil.Process().children()) - before
    await asyncio.sleep(0.3)
    running.cancel()
    await asyncio.wait([running])
    assert all(gone(child.pid) for child in children)
    assert [bench.toolbox.unfinished(c).status for c in (*searches, read)] == [
        *("cancelled", "cancelled", "ok")
    ]


async def test_modules_in_the_working_folder_are_not_run(bench, monkeypatch):
    bench.write({"pathspec.py": "raise SystemExit(3)", "json.py": "raise SystemExit(3)"})
    monkeypatch.chdir(bench.folder)
    monkeypatch.setenv("PYTHONPATH", ".")
    assert await bench.text("list_files") == "json.py\npathspec.py"


RULE = st.builds(
    lambda negated, anchored, parts, end: negated + anchored + "/".join(parts) + end,
    st.sampled_from(["", "", "!"]),
    st.sampled_from(["", "", "/"]),
    st.lists(st.sampled_from(["a", "b", "*", "**", "*.x", "f.?", "[ab]"]), min_size=1, max_size=3),
    st.sampled_from(["", "", "/"]),
)


@pytest.mark.skipif(not shutil.which("git"), reason="needs git")
def test_the_walk_agrees_with_git(bench):
    folders = ["", "a/", "b/", "a/a/", "a/b/", "b/a/b/"]
    bench.write({place + name: "" for place in folders for name in ("f.x", "g")})
    subprocess.run(["git", "init", "-q"], cwd=bench.folder, check=True)

    @settings(derandomize=True, max_examples=300, deadline=None)
    @given(st.lists(RULE, max_size=4), st.lists(RULE, max_size=2))
    def check(top, nested):
        bench.write({".gitignore": "\n".join(top), "a/.gitignore": "\n".join(nested)})
        command = ["git", "ls-files", "--others", "--exclude-standard"]
        listed = subprocess.check_output(command, cwd=bench.folder, text=True).split()
        assert {name for name, _ in walk(bench.folder, bench.folder)} == set(listed)

    check()


@pytest.mark.parametrize(
    ("pattern", "expected"),
    [("*.py", "src/deep/local.py"), ("deep/*", "src/deep/local.py"), ("src/*.log", "src/keep.log")],
)
async def test_listing_within_a_path(bench, pattern, expected):
    bench.write(TREE)
    assert await bench.text("list_files", path="src/", pattern=pattern) == expected


async def test_context_joins_neighbours_and_parts_the_rest(bench):
    bench.write({"a": "hit\n2\n3\nhit\n5\n6\n7\nhit", "b": "1\nhit\n\n4\n"})
    assert (await bench.text("search", pattern="hit", context=1)).split() == [
        *("a:1:hit", "2-2", "3-3", "a:4:hit", "5-5", "--", "7-7", "a:8:hit"),
        *("--", "1-1", "b:2:hit", "3-"),
    ]


@pytest.mark.parametrize("line", [2**17 - 1, 2**17, 2**17 + 1])
async def test_context_reaches_across_the_pieces_of_a_large_file(bench, line):
    bench.write({"a": "".join(f"{n:07}\n" for n in range(1, 2**17 + 9))})
    found = await bench.text("search", pattern=f"{line:07}", context=3)
    assert [int(each[-7:]) for each in found.split()] == list(range(line - 3, line + 4))
