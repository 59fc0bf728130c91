"""What `edit_file` does with several changes, and what it says of a miss."""

import inspect
import random

import pytest

from ctxchat.core.files import mentions
from ctxchat.core.files.matching import explain_miss


async def test_all_are_replaced_and_each_line_keeps_its_end(trusted):
    trusted.write({"a": "x x\r\n\r\nx\nxx\r\nend"})
    output = await trusted.call("edit_file", path="a", old="x", new="y\nz", replace_all=True)
    assert output.text == "Edited a in 5 places, at lines 1, 2, 5, 7, 8."
    assert (
        trusted.folder / "a"
    ).read_bytes() == b"y\r\nz y\r\nz\r\n\r\ny\r\nz\ny\r\nzy\r\nz\r\nend"


async def test_several_edits_are_one_question_and_one_write(bench):
    bench.write({"a": "one\ntwo\nthree\n"})
    edits = [
        {"old": "three", "new": "3"},
        {"old": "one", "new": "0\n1"},
        {"old": "3", "new": "III"},
    ]
    await bench.call("edit_file", path="a", edits=edits, old="", new="")
    [asked] = bench.asked
    assert "-one\n+0\n+1\n two\n-three\n+III\n" in asked.detail


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ({"edits": [{"old": "one", "new": "1"}, {"old": "tw0", "new": ""}]}, "Edit 2 of 2 failed"),
        ({"edits": [{"old": "one", "new": "1"}, {"old": "one\nt", "new": ""}]}, "An earlier edit"),
        ({"edits": [{"old": "one"}]}, "Wrong arguments"),
        ({"old": "one"}, "and `new`"),
        ({}, "Give `old`"),
        ({"old": "two", "new": ""}, "at lines 2, 4."),
    ],
)
async def test_a_call_with_a_fault_changes_nothing(trusted, arguments, cause):
    trusted.write({"a": (text := "one\ntwo\n\ntwo\n")})
    output = await trusted.call("edit_file", path="a", **arguments)
    assert output.status == "error" and cause in output.text
    assert (trusted.folder / "a").read_text() == text


async def test_edits_agree_with_plain_replacement(trusted):
    rng = random.Random(1)
    for number in range(150):
        line_end = rng.choice(["\n", "\r\n"])
        text = "\n" + "".join(rng.choices("ab\n", k=30))
        trusted.write({str(number): text.replace("\n", line_end)})
        edits = []
        while text and len(edits) < 3:
            at = rng.randrange(len(text))
            old, new = text[at : at + rng.randint(1, 3)], "".join(rng.choices("ac\n", k=at % 4))
            edits.append({"old": old, "new": new, "replace_all": True})
            text = text.replace(old, new)
        await trusted.text("edit_file", path=str(number), edits=edits)
        assert (trusted.folder / str(number)).read_bytes().decode() == text.replace("\n", line_end)


@pytest.mark.parametrize(
    ("text", "old", "said"),
    [
        ("Pay 10\u00a0€ now.\n", "Pay 10 € now.", "U+00A0 NO-BREAK SPACE where `old` has 1 space"),
        (
            "if x {\n\tgo()\n}\n",
            "{\n    go()",
            "line 2, the file has 1 tab where `old` has 4 spaces",
        ),
        ("a\n  start()\n", "    start()", "line 2, the file has 2 spaces where `old` has 4 spaces"),
        ("one = 1  \ntwo = 2\n", "one = 1\ntwo = 2", "2 spaces where `old` has 1 line break"),
        ("It’s the answer\n", "It's the answer", "RIGHT SINGLE QUOTATION MARK"),
        (
            "x\nreturn total_count\n",
            "return total_cuont",
            "'total_count' where `old` has 'total_cuont'",
        ),
        ("x\nHello there\n", "hello there", "line 2, the file has 'Hello' where `old` has 'hello'"),
        ("a\n    fd = None\n    go(fd)\n", "    other = None\n    go(fd)", "'fd' where `old` has"),
        ("last line", "last line\n", "its end where `old` has 1 line break"),
        ("x" * 900 + " value=1; " + "y" * 900, "value=2;", "…xxx"),
        ("nothing like it\n", "import zlib", "Nothing there is close"),
    ],
)
async def test_a_miss_says_what_differs_and_where(trusted, text, old, said):
    trusted.write({"a": text})
    output = await trusted.call("edit_file", path="a", old=old, new="x")
    assert output.status == "error" and said in output.text


async def test_a_miss_quotes_nothing_of_a_secret(trusted):
    trusted.write({".env": "PASSWORD=hunter2\n"})
    output = await trusted.call("edit_file", path=".env", old="PASSWORD=x", new="")
    assert "not in .env" in output.text and "hunter2" not in output.text


def test_a_slip_in_real_code_is_found_at_its_line():
    text, rng = inspect.getsource(mentions), random.Random(1)
    lines, right = text.splitlines(keepends=True), 0
    usable = [n for n, line in enumerate(lines[:-4]) if len(line) > 40 and text.count(line) == 1]
    for _ in range(100):
        first = rng.choice(usable)
        old = "".join(lines[first : first + rng.randint(1, 4)])
        at = rng.randrange(len(old))
        said = explain_miss(text, old[:at] + "§" + old[at + rng.randint(0, 1) :])
        right += f"At line {first + 1 + old.count(chr(10), 0, at)}," in said
    assert right >= 95
