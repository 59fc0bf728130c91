"""Names as they really are, and the forms of a mention."""

import os
import random
import re
import sys
import unicodedata

import pytest

from ctxchat.core import entries
from ctxchat.core.attachments import attach
from ctxchat.core.errors import UsageError
from ctxchat.core.files.mentions import Mention, complete_path, mention_of, mentions, unmatched
from tests.support.mock import Answer
from tests.support.talk import Talk, in_turn


def apart(name):
    return unicodedata.normalize("NFD", name)


# How each is stored, and how it is typed.
NAMES = [
    ("shots/Screenshot at 9.41.02\u202fAM.txt", "shots/Screenshot at 9.41.02 AM.txt"),
    ("my\u00a0files/a\u3000b.txt", "my files/a b.txt"),
    (apart("Résumé/한글 が.txt"), "Résumé/한글 が.txt"),
    ("Zürich/café.txt", apart("Zürich/café.txt")),
    ("Capture d’écran/\u200enote.txt", "Capture d'écran/note.txt"),
    ("app/(shop)/[[...slug]]/[id].txt",) * 2,
    ("{a,b}/what? *.txt",) * 2,
    ("[z-a] old/#1 [draft.txt",) * 2,
    ("!keep/!it's.txt",) * 2,
]
if sys.platform == "linux":
    NAMES.append((os.fsdecode(b"caf\xe9/men\xfc.txt"), "caf\ufffd/men\ufffd.txt"))


@pytest.mark.parametrize(("real", "typed"), NAMES)
async def test_every_tool_and_a_mention_find_the_file(trusted, real, typed):
    trusted.write({real: "needle\n", "a/decoy.txt": "needle decoy\n"})
    folder, _, name = typed.rpartition("/")
    listed = real.encode("utf-8", "surrogateescape").decode("utf-8", "replace")
    assert await trusted.text("read_file", path=typed) == "needle\n"
    for arguments in (
        {"path": folder},
        {"pattern": f"{folder}/*.txt"},
        {"pattern": f"**/{name}"},
        {"pattern": name},
        {"path": folder, "pattern": "*.txt"},
    ):
        assert await trusted.text("list_files", **arguments) == listed
    assert await trusted.text("search", pattern="needle", path=typed) == f"{listed}:1:needle"
    escaped = re.sub(r"([ ()\[\]{},?*#!'])", r"\\\1", typed)
    for mention in (mention_of(typed), f"@{typed}", f"@{escaped}"):
        assert [each.path for each in mentions(f"See {mention}.", trusted.folder)] == [
            trusted.folder / real
        ]
    assert len(complete_path(typed[:-2], trusted.folder)) >= 1
    await trusted.text("edit_file", path=typed, old="needle", new="pin")
    await trusted.text("write_file", path=typed, content="nail\n")
    await trusted.text("write_file", path=f"{folder}/new.txt", content="")
    assert (trusted.folder / real).read_text() == "nail\n"
    assert len(list((trusted.folder / real).parent.iterdir())) == 2


@pytest.mark.parametrize(("real", "typed"), [NAMES[2], NAMES[-1]])
async def test_a_change_to_such_a_file_is_undone(tmp_path, real, typed):
    async with Talk(tmp_path, settings={"tools": {"allow": ["write_file"]}}) as talk:
        (path := talk.folder / real).parent.mkdir()
        path.write_text("old\n")
        paths = typed, typed.replace("/", "/deep/")
        calls = [("write_file", {"path": each, "content": "new\n"}) for each in paths]
        talk.answer = in_turn(Answer(calls=calls), Answer("Done."))
        await talk.say(f"Rewrite {mention_of(typed)}")
        assert path.read_text() == "new\n"
        await talk.say("/undo")
        assert path.read_text() == "old\n" and list(path.parent.iterdir()) == [path]


async def test_the_exact_name_wins_and_two_look_alikes_are_named(bench):
    bench.write({"a\u00a0b": "one", "a\u202fb": "two"})
    assert await bench.text("read_file", path="a\u202fb") == "two"
    assert r"'a\xa0b', 'a\u202fb'" in (await bench.call("read_file", path="a b")).text


async def test_a_look_alike_of_a_secret_still_asks(bench):
    bench.write({".env": "KEY=1"})
    assert (await bench.call("read_file", path=".e\u200bnv")).status == "denied"


async def test_a_wrong_name_gets_a_suggestion(bench):
    bench.write({"docs/README.md": ""})
    assert (
        "Did you mean docs/README.md?" in (await bench.call("read_file", path="doc/readme.md")).text
    )


async def test_brackets_in_a_glob_are_both_letters_and_text(bench):
    bench.write(dict.fromkeys(["x/[id]/a.ts", "x/[id]/b.js", "x/[id]/c.py"], ""))
    listed = await bench.text("list_files", pattern="**/[id]/*.[jt]s")
    assert listed.split() == ["x/[id]/a.ts", "x/[id]/b.js"]


@pytest.mark.parametrize(
    ("text", "warning"),
    [
        ("Review @src/ap.py.", "Did you mean @src/app.py?"),
        ("@scr/app.py:10-20", "@scr/app.py names no file"),
        ("@src/App.py", "Did you mean @src/app.py?"),
        ("(@notes.md)", "@notes.md names no file"),
        ('@"no such"', '@"no such" names no file'),
        ("@src/other", "names no file"),
        ("@~/nowhere", "names no file"),
        ("看@说明.md。好", "@说明.md names no file"),
        ('@property @sam @types/node @app.route("/a/b") @pytest.fixture me@x.py @example.com', ""),
        ("@https://example.com/a/b.html @src/app.py @src @... @v1.2", ""),
    ],
)
def test_a_mention_that_looks_like_a_path_and_finds_nothing_says_so(bench, text, warning):
    bench.write({"src/app.py": ""})
    warnings = unmatched(text, bench.folder)
    assert len(warnings) == bool(warning) and warning in "".join(warnings)


async def test_lines_a_folder_and_a_miss_in_one_message(tmp_path):
    async with Talk(tmp_path, settings={"tools": {"allow": ["write_file"]}}) as talk:
        (talk.folder / "src/deep").mkdir(parents=True)
        (talk.folder / ".gitignore").write_text("*.log")
        for name in ("a.py", "src/deep/b.py", "src/c.log"):
            (talk.folder / name).write_text("".join(f"row_{n}\r\n" for n in range(1, 60)))
        write = "write_file", {"path": "a.py", "content": ""}
        talk.answer = in_turn(Answer(calls=[write]), Answer("Done."))
        await talk.say("Explain @a.py:10-12 and @src, like @src/deep/bb.py")
        request = talk.sent()[0].text
        assert "[Attached: a.py:10-12]\nrow_10\nrow_11\nrow_12\n" in request
        assert request.count("row_") == 3
        assert "[Attached: src/]\nsrc/deep/b.py\n" in request and "c.log" not in request
        assert "Did you mean @src/deep/b.py?" in talk.notices
        assert "have not read it" in talk.entries(entries.ToolResult)[0].text


@pytest.mark.parametrize(("lines", "cause"), [((4, 9), "only 3 lines"), ((3, 2), "Write 2-3")])
def test_lines_that_are_not_there_are_refused(bench, lines, cause):
    bench.write({"a": "1\n2\n3"})
    with pytest.raises(UsageError, match=cause):
        attach(Mention(bench.folder / "a", lines), bench.folder)


def test_lines_come_from_a_file_too_large_to_attach(bench):
    bench.write({"big.log": "x" * 11_000_000 + "\nsecond\nthird\n"})
    assert attach(Mention(bench.folder / "big.log", (2, 2)), bench.folder).text == "second\n"
    with pytest.raises(UsageError, match="over the limit"):
        attach(Mention(bench.folder / "big.log", (1, 0)), bench.folder)


def test_a_large_folder_gives_its_top_level_and_a_secret_one_nothing(bench):
    bench.write({f"src/{n % 2}/{n}": "" for n in range(400)} | {"src/z": "", ".ssh/config": ""})
    assert attach(bench.folder / "src", bench.folder).text.startswith("src/0/\nsrc/1/\nsrc/z\n[")
    with pytest.raises(UsageError, match="secrets"):
        attach(bench.folder / ".ssh", bench.folder)


def test_no_text_breaks_the_parser_of_mentions(bench):
    bench.write({"a b/é.py": "1\n2\n"})
    rng = random.Random(1)
    scraps = [*"@@@\"'`\\/~.:-#L[(é 12\n\0\u202f\u200b，", "a b", ".py", "@a b/é.py", "x" * 300]
    found = 0
    for _ in range(1_000):
        text = "".join(rng.choices(scraps, k=rng.randint(1, 12)))
        paths = [each.path for each in mentions(text, bench.folder)]
        assert all(path.exists() for path in paths)
        assert all("names no file" in warning for warning in unmatched(text, bench.folder))
        found += len(paths)
    assert found > 20
