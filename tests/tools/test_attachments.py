import os
import random
from io import BytesIO

import pytest
from PIL import Image as Pillow
from pypdf import PdfWriter
from pypdf.generic import DictionaryObject, NameObject, StreamObject

from ctxchat.core import attachments
from ctxchat.core.attachments import attach, mentions
from ctxchat.core.budget.model import image_tokens
from ctxchat.core.errors import UsageError
from ctxchat.core.files import mentions as completion
from ctxchat.core.files.mentions import complete_path
from ctxchat.core.messages import Image


@pytest.mark.parametrize(
    ("text", "names"),
    [
        ("see @a.py, then (@src/b.py).", ["a.py", "src/b.py"]),
        ("@a.py? @a.py! @./a.py: `@a.py` @a.py's @a.py:12", ["a.py"]),
        ('@"my notes (1).txt" please', ["my notes (1).txt"]),
        ("@my notes (1).txt and @a.py.", ["my notes (1).txt", "a.py"]),
        (r"@my\ notes\ \(1\).txt", ["my notes (1).txt"]),
        ("看看@a.py的内容，还有@说明.md。", ["a.py", "说明.md"]),
        ("@~/work/a.py", ["a.py"]),
        ("@src, (@src/) and @./", ["src/", "./"]),
        (
            '@a.py:1-9, @"my notes (1).txt":1- @"src/b.py:1-1"',
            ["a.py:1-1", "my notes (1).txt:1-1", "src/b.py:1-1"],
        ),
        (
            "me@a.py @a.py.bak @a.pyc @src/[c].py @. @/ @pipe @property @ a.py @~\0 @"
            + "x" * 5_000,
            [],
        ),
    ],
)
def test_mentions(bench, text, names):
    bench.write(dict.fromkeys(["a.py", "src/b.py", "my notes (1).txt", "说明.md"], "text"))
    os.mkfifo(bench.folder / "pipe")
    found = mentions(text, bench.folder)
    assert [attach(each, bench.folder).name for each in found] == names


def test_a_file_is_read_once_until_it_changes(bench, monkeypatch):
    reads, read_bytes = [], attachments.read_bytes
    monkeypatch.setattr(attachments, "read_bytes", lambda *a: reads.append(a) or read_bytes(*a))
    bench.write({"a": "one"})
    assert {attach(bench.folder / "a", bench.folder).text for _ in range(5)} == {"one"}
    bench.write({"a": "three"})
    assert (attach(bench.folder / "a", bench.folder).text, len(reads)) == ("three", 2)


def pdf(*pages, password=None):
    def named(**items):
        return DictionaryObject({NameObject(f"/{key}"): value for key, value in items.items()})

    writer, file = PdfWriter(), BytesIO()
    font = named(Subtype=NameObject("/Type1"), BaseFont=NameObject("/Helvetica"))
    for text in pages:
        page, content = writer.add_blank_page(200, 200), StreamObject()
        content.set_data(f"BT /F1 12 Tf 10 100 Td ({text}) Tj ET".encode())
        page.replace_contents(content)
        page[NameObject("/Resources")] = named(Font=named(F1=font))
    if password:
        writer.encrypt(password)
    writer.write(file)
    return file.getvalue()


def picture(mode, size, kind, colour=0, **options):
    file = BytesIO()
    Pillow.new(mode, size, colour).save(file, kind, **options)
    return file.getvalue()


def attached(bench, name, data):
    bench.write({name: data})
    return attach(bench.folder / name, bench.folder)


async def test_a_pdf_gives_its_text(bench):
    expected = "[page 1]\nFirst\n\n[page 2]\nSecond"
    assert attached(bench, "a.PDF", pdf("First", "Second")).text == expected
    assert await bench.text("read_file", path="a.PDF", offset=5) == "Second"


@pytest.mark.parametrize(
    ("name", "make", "cause"),
    [
        ("a.pdf", lambda: pdf(""), "may be a scan"),
        ("a.pdf", lambda: pdf("x", password="secret"), "password"),
        ("a.pdf", lambda: b"", "not a readable PDF"),
        ("a.png", lambda: b"<html>", "not a readable image"),
        ("a.png", lambda: picture("1", (10_000, 9_500), "PNG"), "megapixels"),
        ("a.zip", lambda: b"PK\3\4\0\0", "binary"),
        (".Env", lambda: b"KEY=1", "may hold secrets"),
    ],
)
@pytest.mark.filterwarnings("ignore:Image size")
def test_what_cannot_be_attached_is_explained(bench, name, make, cause):
    with pytest.raises(UsageError, match=cause):
        attached(bench, name, make())


@pytest.mark.parametrize("name", ["a.log", "a.pdf", "a.png"])
def test_a_gigabyte_is_refused_unread(folder, name):
    with (folder / name).open("wb") as file:
        file.truncate(2**30)
    with pytest.raises(UsageError, match="over the limit"):
        attach(folder / name, folder)


@pytest.mark.parametrize("kind", ["pdf", "png", "jpeg", "gif", "webp"])
@pytest.mark.filterwarnings("ignore:Image size")
def test_a_damaged_file_is_read_or_refused(bench, kind, capfd):
    whole = pdf("First", "Second") if kind == "pdf" else picture("RGB", (20, 20), kind)
    chance, refused = random.Random(1), 0
    for attempt in range(100):
        data = bytearray(whole)
        for _ in range(4):
            data[chance.randrange(len(data))] = chance.choice(b"019/<[( \0\xff")
        try:
            attached(bench, f"{attempt}.{kind}", bytes(data))
        except UsageError:
            refused += 1
    assert refused and capfd.readouterr() == ("", "")


def test_a_photograph_is_upright_small_and_anonymous(bench):
    exif = Pillow.Exif()
    exif.update({0x0112: 6, 0x013B: "A. Photographer"})
    image = attached(bench, "a.JPG", picture("RGB", (4_000, 3_000), "JPEG", exif=exif)).image
    assert (image.media_type, image.width, image.height) == ("image/jpeg", 928, 1_238)
    assert b"Photographer" not in image.data
    assert Pillow.open(BytesIO(image.data)).size == (image.width, image.height)


@pytest.mark.parametrize(
    ("mode", "kind", "colour", "seen"),
    [
        ("RGBA", "PNG", 0, 255),
        ("I;16", "PNG", 0x8000, 128),
        ("P", "GIF", 0, 0),
        ("1", "BMP", 1, 255),
    ],
)
def test_any_image_becomes_an_opaque_png(bench, mode, kind, colour, seen):
    image = attached(bench, f"a.{kind}", picture(mode, (5_000, 2), kind, colour)).image
    assert (image.media_type, image.width, image.height) == ("image/png", 1_568, 1)
    assert Pillow.open(BytesIO(image.data)).getpixel((0, 0)) == (seen,) * 3


@pytest.mark.parametrize(
    ("formula", "width", "height", "tokens"),
    [
        ("patches", 1_024, 1_024, 1_229),
        ("tiles", 1_024, 1_024, 765),
        ("tiles", 2_048, 4_096, 1_105),
        ("tiles", 10, 10, 255),
        ("claude", 1_000, 1_000, 1_296),
        ("gemini", 10, 10, 1_120),
    ],
)
def test_image_tokens(formula, width, height, tokens):
    assert image_tokens(Image("image/png", b"", width, height), formula) == tokens


@pytest.mark.parametrize(
    ("typed", "expected"),
    [
        ("", ["docs/", "README.md", "src/"]),
        ("src/", ["src/budget/", "src/meter.py"]),
        ("METER", ["src/meter.py", "src/budget/parameters.py"]),
        ("sbpar", ["src/budget/parameters.py"]),
        ('"my no', ["docs/my notes.md"]),
        ("~/wo", ["~/work/"]),
        ("[^(\\", []),
    ],
)
def test_completion(bench, typed, expected):
    files = ["README.md", "docs/my notes.md", "src/meter.py", "src/budget/parameters.py"]
    bench.write(dict.fromkeys([*files, "docs/meter.log"], "") | {".gitignore": "*.log"})
    assert complete_path(typed, bench.folder)[: len(expected) or 1] == expected
    assert "docs/meter.log" not in complete_path(typed, bench.folder)


def test_completion_walks_a_little_at_each_key_and_only_once(bench, monkeypatch):
    bench.write({f"d{n}/file": "" for n in range(3)})
    monkeypatch.setattr(completion, "_WALK_SECONDS", -1)
    assert [len(complete_path("file", bench.folder)) for _ in range(5)] == [1, 2, 3, 3, 3]
