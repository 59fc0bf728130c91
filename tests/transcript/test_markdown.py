"""What Markdown styles like at a width."""

import re

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from rich.cells import cell_len

from ctxchat.core.text import visible
from ctxchat.ui.transcript.layout import lay_out
from ctxchat.ui.transcript.markdown.document import Document
from ctxchat.ui.transcript.pieces import LIMIT, code_blocks, text_of


def lines(text, width=40):
    return [line for piece in Document(text).pieces for line in lay_out(piece, width + 2)]


def rows(text, width=40):
    return [line.text[2:].rstrip() for line in lines(text, width)]


def styles(text):
    return {s.text.strip(): s.style.split() for line in lines(text, 80) for s in line.spans}


def links(text):
    return {span.link for line in lines(text, 200) for span in line.spans if span.link}


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("# Title\ntext\nmore", ["Title", "", "text", "more"]),
        ("Title\n===\n\n***", ["Title", "", "─" * 40]),
        ("- a\n  - b\n    - c\n- d", ["• a", "  ◦ b", "    ▪ c", "• d"]),
        ("- a\n\n- b\n-", ["• a", "", "• b", "•"]),
        ("9. a\n10. b\n\n    c", ["9. a", "10. b", "", "    c"]),
        ("- [ ] open\n- [x] done\n- [y] no", ["☐ open", "☑ done", "• [y] no"]),
        ("> a\n>\n> > b", ["▎ a", "▎", "▎ ▎ b"]),
        ("<b>x</b> <!-- y --> &lt;", ["<b>x</b> <!-- y --> &lt;"]),
        ("[1]: https://a.example", ["[1]: https://a.example"]),
        (
            "[docs](https://a.example) ![cat](c.png)",
            ["docs (https://a.example) [image: cat]", "(c.png)"],
        ),
        ("|a|b|\n|-|-:|\n|long|100|", ["a    │   b", "─────┼────", "long │ 100"]),
        ("a\r\nb\r\n\r\n- c\r\n", ["a", "b", "", "• c"]),
    ],
)
def test_blocks(text, expected):
    assert rows(text) == expected


def test_emphasis_nests():
    found = styles("**a *b*** ~~c~~ `d`")
    assert [found[key] for key in "abcd"] == [
        ["bold"],
        ["bold", "italic"],
        ["strike"],
        ["inline-code"],
    ]


def test_wrapped_items_keep_their_indent():
    assert rows("- one two three four five", 14) == ["• one two", "  three four", "  five"]


def test_wide_text_wraps_by_cells_and_no_row_starts_with_a_full_stop():
    assert rows("上下文窗口预算。压缩", 14) == ["上下文窗口预", "算。压缩"]


def test_an_emoji_sequence_is_never_split():
    family = "👨\u200d👩\u200d👧"
    assert rows(family * 9, 13) == [family * 6, family * 3]


def test_a_wide_table_wraps_its_widest_column():
    shown = rows("|id|note|\n|-|-|\n|1|" + "word " * 12 + "|", 30)
    assert shown[2].startswith("1  │ word")
    assert " ".join(shown).count("word") == 12
    assert max(map(len, shown)) <= 30


def test_a_table_with_too_many_columns_becomes_fields():
    names = [f"column{n}" for n in range(12)]
    shown = rows("|".join(names) + "\n" + "|-" * 12 + "\n" + "|".join(map(str, range(12))))
    assert "column11: 11" in shown


def test_code_is_labelled_and_coloured():
    text = "```python\ndef f(): return 'x'\n```"
    assert rows(text)[0].split() == ["python", "copy"]
    assert "keyword" in styles(text)["def"]
    assert "string" in styles(text)["'x'"]


def test_a_long_string_keeps_its_colour_over_blank_lines():
    text = '```py\nx = """\n' + "words\n\n" * 20 + 'last\n"""\nimport os\n```'
    assert "string" in styles(text)["last"]
    assert "keyword" in styles(text)["import"]


def test_code_blocks_are_exact():
    source = "\n\tif a:\x1b  \n\n\n" + "x" * 9000 + "\n" + "y\n" * 30
    document = Document(f"```nosuch\n{source}\n```\n\n- a\n  ```\n   b\n  ```\n\n```\n```")
    assert list(code_blocks(document.pieces)) == [source, " b", ""]


def test_only_web_links_can_be_opened():
    text = (
        "[a](javascript:x) [b](file:///etc) <ssh://h> [c](HTTPS://c.example) [d](http://d&#x202e;)"
    )
    assert links(text) == {"HTTPS://c.example"}
    assert links("(see https://e.example/A_(b).) https://f.example/?q=1, or") == {
        "https://e.example/A_(b)",
        "https://f.example/?q=1",
    }


def test_entities_cannot_smuggle_controls():
    assert rows("[a](b.c&#13;&#x202e;) \x1b]52;c;x\x07") == ["a (b.c␍\ufffd) ␛]52;c;x␇"]


@pytest.mark.parametrize("marker", ["> ", "- ", "1. ", "[", "*a ", "!["])
def test_nesting_beyond_the_limit_is_shown_as_text(marker):
    assert "END" in "".join(rows(marker * 1500 + "END", 100))


@pytest.mark.parametrize("unit", ["x", "word ", "A sentence. ", "字"])
def test_a_megabyte_line_is_cut_into_small_pieces(unit):
    text = unit * (1_000_000 // len(unit)) + "."
    pieces = Document(text).pieces
    assert max(len(text_of(piece)) for piece in pieces) <= LIMIT
    assert "".join(piece.separator + text_of(piece) for piece in pieces) == "\n" + text


FRAGMENTS = [
    *"\n\n\n\t\r|*_`~[]()<>!#&\\-=:1a字😀\u200d\u0301\ufe0f\x1b\x00\x9b\u202e\u2028\ud800 ",
    *("```", "```py\n", "- ", "1. ", "> ", "    ", "|-|-|\n", "- [ ] ", "&#13;", "http://a.b"),
    *("[a](", "long words " * 6),
]


@settings(max_examples=400, derandomize=True, deadline=None, database=None)
@given(st.lists(st.sampled_from(FRAGMENTS), max_size=50).map("".join), st.integers(10, 60))
def test_any_text_fits_and_is_harmless(text, width):
    for line in lines(text, width):
        assert sum(cell_len(span.text) for span in line.spans) <= width + 2
        assert line.text == visible(line.text)
        assert not re.search("[\n\t]", line.text)
