"""Documents, as attachments and through `read_file`."""

import base64
import datetime
import gzip
import json
import random
import sys
from io import BytesIO
from zipfile import ZIP_DEFLATED, ZipFile

import docx
import openpyxl
import pillow_heif
import pptx
import pytest
from docx.oxml import parse_xml
from docx.oxml.ns import nsdecls
from openpyxl.comments import Comment
from PIL import Image as Pillow
from pptx.chart.data import CategoryChartData
from pptx.enum.chart import XL_CHART_TYPE
from pypdf import PdfWriter

from ctxchat.core.errors import UsageError
from ctxchat.core.files.documents import office, pdf, word
from ctxchat.core.files.media import read_media
from tests.support.talk import Talk


def saved(save):
    save(file := BytesIO())
    return file.getvalue()


PICTURE = saved(lambda file: Pillow.new("RGB", (40, 30)).save(file, "PNG"))


def read(folder, name, data):
    (folder / name).write_bytes(data)
    return read_media(folder / name)


def repacked(data, change):
    """The archive, with each part as `change(name, content)` gives it."""
    with ZipFile(BytesIO(data)) as old, ZipFile(file := BytesIO(), "w", ZIP_DEFLATED) as new:
        for name in old.namelist():
            new.writestr(name, change(name, old.read(name)))
    return file.getvalue()


def contract(markup=""):
    document = docx.Document()
    document.add_heading("Lease", 1)
    for text in ("Rent", "Deposit"):
        clause = document.add_paragraph(text, "List Number")
    document.add_comment(clause.runs, "Too high", author="Kim")
    document.add_paragraph("50 m").add_run("2").font.superscript = True
    document.add_table(1, 2).cell(0, 1).text = "one\ntwo|three"
    document.add_picture(BytesIO(PICTURE))
    document.sections[0].footer.paragraphs[0].text = "Draft"
    document.add_paragraph()._p.extend(parse_xml(f"<w:p {nsdecls('w', 'm')}>{markup}</w:p>"))
    return saved(document.save)


CONTRACT = """\
# Lease
1. Rent
2. Deposit[comment 0]
50 m^(2)
|  | one / two\\|three |
[not read: a picture]
[footer: Draft]
[comment 0 by Kim: Too high]"""


def workbook():
    book = openpyxl.Workbook()
    sheet = book.active
    sheet.append(["Rent, flat", 0.1 + 0.2, 0.155, 501, datetime.date(2026, 3, 1), True])
    sheet["C1"].number_format, sheet["D1"].number_format = "0.0%", "00000"
    sheet["B7"], sheet["A1"].comment = "=B1*2", Comment("Goes up", "Kim")
    book.create_sheet("Old").sheet_state = "hidden"
    return saved(book.save)


def deck():
    presentation = pptx.Presentation()
    slide = presentation.slides.add_slide(presentation.slide_layouts[1])
    slide.shapes.title.text, slide.placeholders[1].text = "Plan", "Sow\vkale"
    slide.shapes.add_group_shape().shapes.add_textbox(0, 0, 9, 9).text = "Grouped"
    figures = CategoryChartData()
    figures.categories = ["May", "June"]
    figures.add_series("Yield", [3, 4.5])
    slide.shapes.add_chart(XL_CHART_TYPE.PIE, 0, 0, 9, 9, figures)
    slide.notes_slide.notes_text_frame.text = "Pause here"
    presentation.slides.add_slide(presentation.slide_layouts[6]).element.set("show", "0")
    return saved(presentation.save)


def notebook(**options):
    plot = {"image/png": base64.b64encode(bytes(30_000)).decode(), "text/plain": "<Figure 1>"}
    outputs = [
        {"output_type": "stream", "text": ["1%\r50%\r100%\r\n"]},
        {"output_type": "display_data", "data": plot},
        {"output_type": "error", "traceback": ["\x1b[0;31mKeyError\x1b[0m: 'é'"]},
    ]
    cells = [
        {"cell_type": "markdown", "source": f"![a](data:image/png;base64,{plot['image/png']})"},
        {"cell_type": "code", "source": ['x = load("é")\n', "plot(x)"], "outputs": outputs},
    ]
    return json.dumps({"cells": cells, "nbformat": 4}, **options).encode()


def lease(*objects, page=b"", drawing=b""):
    """A PDF of one page that says "Tenant:". More objects are numbered from 5."""
    words = b"BT /F 12 Tf 20 150 Td (Tenant:) Tj ET " + drawing
    font = b"/Font<</F<</Type/Font/Subtype/Type1/BaseFont/Helvetica>>>>"
    objects = [
        b"<</Type/Catalog/Pages 2 0 R>>",
        b"<</Type/Pages/Kids[3 0 R]/Count 1>>",
        b"<</Type/Page/Parent 2 0 R/MediaBox[0 0 300 200]/Contents 4 0 R%s" % page
        + b"/Resources<<%s/XObject<</X 5 0 R>>>>>>" % font,
        b"<</Length %d>>\nstream\n%s\nendstream" % (len(words), words),
        *objects,
    ]
    body = b"".join(b"%d 0 obj\n%s\nendobj\n" % pair for pair in enumerate(objects, 1))
    loose = b"%PDF-1.4\n" + body + b"trailer\n<</Size 20/Root 1 0 R>>\nstartxref\n0\n%%EOF\n"
    return saved(PdfWriter(clone_from=BytesIO(loose)).write)


def form():
    return lease(
        b"<</Subtype/Widget/FT/Tx/T(f1)/TU(Name)/V(Robin)>>",
        b"<</Subtype/Widget/Parent 7 0 R/AS/Off>>",
        b"<</FT/Btn/T(pets)/V/Cat/Kids[6 0 R]>>",
        b"<</Subtype/Widget/FT/Ch/T(city)/V(2)/Opt[[(1)(Oslo)][(2)(Rome)]]>>",
        b"<</Subtype/Widget/FT/Tx/T(unseen)/V(x)/F 2>>",
        b"<</Subtype/FreeText/T(Kim)/Contents(Sign here)>>",
        page=b"/Annots[5 0 R 6 0 R 6 0 R 8 0 R 9 0 R 10 0 R null]",
    )


SAMPLES = {"docx": contract, "xlsx": workbook, "pptx": deck, "ipynb": notebook, "pdf": form}
EXPECTED = {
    "docx": CONTRACT,
    "xlsx": '[sheet Sheet]\n"Rent, flat",0.3,15.5%,00501,2026-03-01,TRUE\n[row 7]\n,=B1*2\n'
    "[comment on A1: Goes up]\n\n[sheet Old, hidden]",
    "pptx": "[slide 1]\n# Plan\nSow\nkale\nGrouped\n\n[chart]\nYield: May = 3, June = 4.5\n"
    "[speaker's notes: Pause here]\n\n[slide 2, hidden]",
    "ipynb": "[notebook]\n\n[cell 1: markdown]\n![a](data:image/png;base64,…)\n\n[cell 2: code]\n"
    "x = load(\"é\")\nplot(x)\n[output]\n100%\n[not read: a picture]\nKeyError: 'é'",
    "pdf": "[page 1]\nTenant:\n[field Name: Robin]\n[field pets: ticked (Cat)]\n"
    "[field city: Rome]\n[text box by Kim: Sign here]",
}


@pytest.mark.parametrize("kind", SAMPLES)
async def test_a_document_is_read_as_a_reader_sees_it(bench, kind):
    bench.write({f"a.{kind.upper()}": SAMPLES[kind]()})
    assert await bench.text("read_file", path=f"a.{kind.upper()}") == EXPECTED[kind]


@pytest.mark.parametrize(
    ("markup", "expected"),
    [
        (
            "<w:del><w:r><w:delText>9</w:delText></w:r></w:del>"
            "<w:ins><w:r><w:t>8</w:t></w:r></w:ins>",
            "[deleted: 9]8",
        ),
        ("<w:sdt><w:sdtContent><w:r><w:t>Robin</w:t></w:r></w:sdtContent></w:sdt>", "Robin"),
        ("<w:r><w:rPr><w:vanish/></w:rPr><w:t>no</w:t></w:r><w:r><w:t>yes</w:t></w:r>", "yes"),
        ("<w:r><w:instrText>PAGE</w:instrText><w:t>4</w:t></w:r>", "4"),
        (
            "<m:f><m:num><m:r><m:t>a+b</m:t></m:r></m:num><m:den><m:r><m:t>2</m:t></m:r></m:den>"
            "</m:f>",
            "(a+b)/(2)",
        ),
    ],
)
def test_word_keeps_changes_form_controls_and_equations(folder, markup, expected):
    assert read(folder, "a.docx", contract(markup)).split("\n")[6] == expected


@pytest.mark.parametrize("kind", ["docx", "xlsx", "pptx"])
def test_strict_open_xml_reads_the_same(folder, kind):
    def strict(_, content):
        for family in (b"wordprocessingml", b"spreadsheetml", b"presentationml", b"officeDocument"):
            usual = b"http://schemas.openxmlformats.org/%s/2006/" % family
            content = content.replace(usual, b"http://purl.oclc.org/ooxml/%s/" % family)
        return content

    assert read(folder, f"a.{kind}", repacked(SAMPLES[kind](), strict)) == EXPECTED[kind]


def test_a_pdf_says_where_it_has_pictures(folder):
    scan = b"<</Subtype/Image/Width 20/Height 20/Length 400>>\nstream\n%s\nendstream" % bytes(400)
    text = read(folder, "download", lease(scan, drawing=b"/X Do /X Do"))
    assert text == "[page 1]\nTenant:\n[not read: 2 pictures]"


def test_a_pdf_that_takes_too_long_is_refused(folder, monkeypatch):
    monkeypatch.setattr(pdf, "_MOST_SECONDS", -1)
    with pytest.raises(UsageError, match=r"a\.pdf takes over"):
        read(folder, "a.pdf", form())


def test_a_photograph_from_a_phone_becomes_a_jpeg(folder):
    photograph = saved(pillow_heif.from_pillow(Pillow.new("RGB", (64, 48), "red")).save)
    for name in ("IMG_1.HEIC", "renamed.jpg"):
        image = read(folder, name, photograph)
        assert (image.media_type, image.width, image.height) == ("image/jpeg", 64, 48)


def test_long_output_cannot_crowd_out_a_notebook_s_code(folder):
    cell = {"cell_type": "code", "input": "fit()", "outputs": [{"text": "epoch\n" * 50_000}]}
    old_format = json.dumps({"worksheets": [{"cells": [cell, cell]}]})
    text = read(folder, "a.ipynb", old_format.encode("utf-16"))
    assert text.count("fit()") == text.count("characters of output]") == 2 and len(text) < 9_000


@pytest.mark.parametrize(
    ("name", "data"),
    [
        ("a.ipynb", b'{\n<<<<<<< HEAD\n"cells": []}'),
        ("a.xls", b"<table><td>1</table>"),
        ("a.txt", b"BM is how a bitmap starts"),
        ("a.txt", "wide".encode("utf-32")),
    ],
)
def test_text_stays_text(folder, name, data):
    assert read(folder, name, data) is None


@pytest.mark.parametrize(
    ("name", "data", "said"),
    [
        ("logs", gzip.compress(b"x"), r"is a compressed file \(gz\).*Unpack"),
        ("a.bin", b"\x7fELF" + bytes(60), "is a compiled program"),
        ("a.db", b"SQLite format 3\0" + bytes(60), "is an SQLite database"),
        ("a.dat", b"ID3\3\0" + bytes(60), r"is a sound recording \(mp3\)"),
        ("a.doc", b"\xd0\xcf\x11\xe0\0", "is an old Word document.*Save it as .docx"),
        ("a.weights", b"\1" + bytes(60), r"is a \.weights file"),
        ("a.xlsx", b"\xd0\xcf\x11\xe0" + bytes(600), "needs a password"),
        ("a.docx", b"PK\3\4" + bytes(60), "is not a readable Word document"),
        ("a.heic", b"\0\0\0\x18ftypheic\0\0\0\0mif1heic", "is not a readable image"),
    ],
)
def test_any_other_binary_file_is_named_for_what_it_is(folder, name, data, said):
    with pytest.raises(UsageError, match=f"^{name} {said}"):
        read(folder, name, data)


@pytest.mark.parametrize(
    ("kind", "part", "content", "said"),
    [
        ("docx", "word/document.xml", b" " * 3_000_000, "unpacks to over 2 MB"),
        ("pptx", "ppt/slides/slide1.xml", b"<a/>" * 200_000, "XML tags"),
        ("docx", "word/document.xml", b'<!DOCTYPE a [<!ENTITY b "c">]><a>&b;</a>', "not a read"),
        ("docx", "word/document.xml", b"<a>" * 50_000 + b"</a>" * 50_000, "not a readable"),
    ],
    ids=["size", "tags", "entities", "depth"],
)
def test_an_archive_past_a_limit_is_refused(folder, monkeypatch, kind, part, content, said):
    monkeypatch.setattr(office, "_MOST_XML", 2_000_000)
    monkeypatch.setattr(office, "_MOST_TAGS", 150_000)
    with pytest.raises(UsageError, match=said):
        read(
            folder, f"a.{kind}", repacked(SAMPLES[kind](), lambda n, c: content if n == part else c)
        )


def test_a_sheet_that_spans_too_many_cells_is_refused(folder, monkeypatch):
    monkeypatch.setattr("ctxchat.core.files.documents.sheets._MOST_PLACES", 1000)
    far = repacked(workbook(), lambda _, xml: xml.replace(b'row r="7"', b'row r="99999999999"'))
    with pytest.raises(UsageError, match="spans over"):
        read(folder, "a.xlsx", far)


@pytest.mark.parametrize(
    ("name", "data", "library"),
    [("a.docx", contract, "docx.package"), ("a.heic", lambda: b"\0\0\0\x18ftyp", "pillow_heif")],
)
def test_a_missing_library_is_named_with_the_way_to_get_it(
    folder, monkeypatch, name, data, library
):
    (folder / name).write_bytes(data())
    monkeypatch.setitem(sys.modules, library, None)
    monkeypatch.delitem(sys.modules, word.__name__)
    with pytest.raises(UsageError, match=r"pip install '\.\[documents\]'"):
        read_media(folder / name)


async def test_a_document_is_converted_once_until_it_changes(bench, monkeypatch):
    conversions, convert = [], word.read
    monkeypatch.setattr(word, "read", lambda data: conversions.append(1) or convert(data))
    bench.write({"a.docx": contract()})
    for offset in (1, 2, 3):
        await bench.text("read_file", path="a.docx", offset=offset)
    bench.write({"a.docx": contract("<w:r><w:t>New</w:t></w:r>")})
    assert "New" in await bench.text("read_file", path="a.docx") and len(conversions) == 2


@pytest.mark.parametrize("kind", SAMPLES)
def test_a_damaged_document_is_read_or_refused(folder, kind, capfd):
    whole, rng, outcomes = SAMPLES[kind](), random.Random(1), set()

    def damaged(name, content):
        data = bytearray(content)
        if data and (not name or rng.random() < 0.04):
            data[rng.randrange(len(data))] = rng.choice(b'09a/<[(" \0\xff')
        return bytes(data)

    for attempt in range(25):
        data = repacked(whole, damaged) if whole.startswith(b"PK") else damaged("", whole)
        try:
            outcomes.add(type(read(folder, f"{attempt}.{kind}", data)))
        except UsageError:
            outcomes.add(UsageError)
    assert str in outcomes and capfd.readouterr() == ("", "")


async def test_an_attached_document_reaches_the_model_and_the_user_learns_what_did_not(tmp_path):
    async with Talk(tmp_path) as talk:
        (talk.folder / "lease.docx").write_bytes(contract())
        await talk.say("Check @lease.docx")
        assert CONTRACT in talk.sent()[-1].text
        assert "lease.docx has pictures" in talk.notices


@pytest.mark.parametrize("layout", [{}, {"indent": 1, "ensure_ascii": False}])
async def test_a_notebook_is_edited_by_the_text_of_its_cells(trusted, layout):
    trusted.write({"a.ipynb": notebook(**layout)})
    await trusted.text("read_file", path="a.ipynb")
    old, new = 'load("é")\nplot(x)', 'load("è\\n")\ncheck(x)\nplot(x)'
    assert "at line 7" in await trusted.text("edit_file", path="a.ipynb", old=old, new=new)
    expected = json.loads(notebook())
    expected["cells"][1]["source"] = ['x = load("è\\n")\n', "check(x)\n", "plot(x)"]
    assert (trusted.folder / "a.ipynb").read_text() == json.dumps(expected, **layout)
    assert "è" in await trusted.text("read_file", path="a.ipynb", offset=7, limit=1)


@pytest.mark.parametrize(
    ("old", "new", "said"),
    [
        ("plot(y)", "", "is not in a.ipynb"),
        ('"nbformat": 4', '"nbformat": ', "would leave a.ipynb invalid"),
        ("plot(x)", "\x1e\x1f", "cannot be edited safely"),
    ],
)
async def test_an_edit_never_breaks_a_notebook(trusted, old, new, said):
    trusted.write({"a.ipynb": notebook()})
    assert said in (await trusted.call("edit_file", path="a.ipynb", old=old, new=new)).text
    assert (trusted.folder / "a.ipynb").read_bytes() == notebook()


async def test_a_notebook_that_was_run_again_must_be_read_again(trusted):
    edit = {"path": "a.ipynb", "old": "plot", "new": "draw"}
    await trusted.text("write_file", path="a.ipynb", content=notebook().decode())
    trusted.write({"a.ipynb": notebook(indent=2)})
    assert "has changed" in (await trusted.call("edit_file", **edit)).text
    await trusted.text("read_file", path="a.ipynb")
    assert "Edited" in await trusted.text("edit_file", **edit)
    assert "Wrote" in await trusted.text("write_file", path="a.ipynb", content='{"cells": []}')


async def test_a_notebook_is_not_overwritten_with_the_text_of_its_cells(trusted):
    trusted.write({"a.ipynb": notebook()})
    cells = await trusted.text("read_file", path="a.ipynb")
    refused = await trusted.call("write_file", path="a.ipynb", content=cells)
    assert "would leave a.ipynb invalid" in refused.text
    assert (trusted.folder / "a.ipynb").read_bytes() == notebook()
