import os
import tracemalloc

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from PIL import Image

from ctxchat.core.attachments import attach
from ctxchat.core.errors import UsageError
from ctxchat.core.events import Noticed
from ctxchat.core.files.places import locate
from ctxchat.core.files.redaction import NO_KEYS
from ctxchat.core.tools import reading
from tests.support.workbench import ONCE

CODE = "def f(x):\n    return x + 1\n"
SAVED = [
    *(
        (mark + "Grüße, 世界\nsecond line\n", encoding)
        for mark, encoding in [
            ("", "utf-8"),
            ("\ufeff", "utf-8"),
            ("\ufeff", "utf-16-le"),
            ("\ufeff", "utf-16-be"),
            ("\ufeff", "utf-32-le"),
        ]
    ),
    ("£5\n", "utf-8"),
    ("x = '°'\n", "utf-8"),
    ("→→→→ ✓✓\n", "utf-8"),
    ("<meta charset=gbk> é\n", "utf-8"),
    ("café\n", "cp1252"),
    ("Müller’s crème brûlée: 3 €\n", "cp1252"),
    (f"{CODE}# Привет, это комментарий к функции\n{CODE}", "cp1251"),
    (f"{CODE}# 这是一个中文的注释，说明这个函数的用途\n{CODE}", "gbk"),
    ("こんにちは、世界。これはテストです。\n", "shift_jis"),
    ("Příliš žluťoučký kůň úpěl ďábelské ódy.\n", "cp1250"),
    ("Съешь же ещё этих мягких французских булок\n", "koi8-r"),
    (f"{CODE}# 設定を読み込む\n{CODE}", "euc_jp"),
    ("設定を読み込む\n", "iso2022_jp"),
    ("안녕하세요, 세계입니다. 똠방각하\n", "cp949"),
    ("Καλημέρα κόσμε, τι κάνεις σήμερα\n", "cp1253"),
]


@pytest.mark.parametrize("line_end", ["\n", "\r\n", "\r"])
@pytest.mark.parametrize(("text", "encoding"), SAVED, ids=[encoding for _, encoding in SAVED])
async def test_text_reads_and_attaches_however_it_was_saved(bench, text, encoding, line_end):
    bench.write({"a.txt": text.replace("\n", line_end).encode(encoding)})
    clean = text.removeprefix("\ufeff")
    whole = await bench.text("read_file", path="a.txt")
    read, _, guess = whole.partition("\n[Not Unicode")
    assert read == clean
    assert bool(guess) != encoding.startswith("utf")
    attached = attach(bench.folder / "a.txt", bench.folder)
    assert attached.text == whole
    assert [told.text for told in bench.told(Noticed)] == [attached.notice] * bool(guess)


@pytest.mark.parametrize("encoding", ["cp850", "KOI8-R", "utf-16", "utf-16-be", "utf_8"])
async def test_a_stated_encoding_is_no_guess(bench, encoding):
    text = "привет\n" if encoding == "KOI8-R" else "Opération terminée\n"
    bench.write({"a": text.encode(encoding)})
    assert await bench.text("read_file", path="a", encoding=encoding) == text
    assert not bench.told(Noticed)


@pytest.mark.parametrize("encoding", ["klingon", "rot13", "zlib", "unicode_escape", "a\0", "idna"])
async def test_what_is_no_encoding_of_files_is_refused(bench, encoding):
    bench.write({"a": "text"})
    output = await bench.call("read_file", path="a", encoding=encoding)
    assert output.status == "error" and "encoding" in output.text


async def test_a_page_says_where_the_next_begins(bench):
    bench.write({"a.txt": "1\n2\n3\n4"})
    page = await bench.text("read_file", path="a.txt", offset="2", limit=2)
    assert page == "2\n3\n[Lines 2-3. More follows from offset 4.]"
    assert await bench.text("read_file", path="a.txt", offset=4, limit=None) == "4"
    assert "has 4 lines" in (await bench.call("read_file", path="a.txt", offset=5)).text


@settings(derandomize=True, max_examples=300, deadline=None)
@given(st.text("a\n", min_size=1, max_size=20), *[st.integers(1, 6)] * 3)
def test_pages_do_not_depend_on_where_pieces_end(tmp_path_factory, text, offset, limit, piece):
    folder = tmp_path_factory.getbasetemp()
    (folder / "paged.txt").write_text(text)
    lines = text.splitlines(keepends=True)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(reading, "_PIECE", piece)
        place, wanted = locate("paged.txt", folder), reading.ReadFile("paged.txt", offset, limit)
        try:
            read = reading.Reader(wanted, NO_KEYS, len).read(place).text
        except UsageError:
            assert offset > len(lines)
            return
    page, more, _ = read.partition("[")
    assert page == "".join(lines[offset - 1 :][:limit])
    assert bool(more) == (offset - 1 + limit < len(lines))


async def test_two_megabytes_come_whole(bench):
    text = "".join(f"line {n} é\n" for n in range(170_000))
    bench.write({"big.txt": text})
    assert await bench.text("read_file", path="big.txt") == text


@pytest.mark.parametrize("unit", ["0123456789 世界\n", "世界"], ids=["lines", "one line"])
async def test_a_huge_file_is_never_held(bench, unit):
    bench.write({"huge.txt": unit.encode() * (60_000_000 // len(unit.encode())) + b"\nend\n"})
    lines = (bench.folder / "huge.txt").read_bytes().count(b"\n")
    tracemalloc.start()
    first = await bench.text("read_file", path="huge.txt")
    last = await bench.text("read_file", path="huge.txt", offset=lines)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert first.startswith(unit) and "offset" in first[-100:]
    assert last == "end\n"
    assert peak < 25_000_000


async def test_what_is_not_a_text_file_is_named(bench):
    os.mkfifo(bench.folder / "pipe")
    bench.write({"program": b"\x7fELF\0\0\0\1", "sub/a": "", "empty": ""})
    for path, cause in [
        ("pipe", "pipe, socket or device"),
        ("program", "binary"),
        ("sub", "is a folder"),
        ("missing", "does not exist"),
        ("a\0b", "not a valid path"),
        ("a" * 300, "too long"),
        ("a/" * 100_000, "at most"),
    ]:
        output = await bench.call("read_file", path=path)
        assert (output.status, cause in output.text) == ("error", True), output
    assert await bench.text("read_file", path="empty") == "(empty file)"


async def test_a_device_is_refused_even_when_approved(bench):
    bench.decision = ONCE
    assert "device" in (await bench.call("read_file", path="/dev/zero")).text


async def test_an_image_is_read_as_one(bench):
    Image.new("RGB", (40, 30)).save(bench.folder / "a.PNG")
    (image,) = (await bench.call("read_file", path="a.PNG")).images
    assert (image.media_type, image.width, image.height) == ("image/png", 40, 30)
