"""Streamed Markdown equals the whole, and a chunk costs the same however much came before."""

import random

import pytest

from ctxchat.ui.transcript import cards, pieces
from ctxchat.ui.transcript.layout import lay_out
from ctxchat.ui.transcript.live import StreamingReply
from ctxchat.ui.transcript.markdown import document, tables
from ctxchat.ui.transcript.markdown.document import Document
from ctxchat.ui.transcript.pieces import text_of
from tests.support.transcripts import ANSWER

PREFIXES = ["", "", "", "", "- ", "* ", "1. ", "7) ", "> ", "  ", "   ", "    ", "\t", "  - ", ">"]
LINES = [
    *("", "", "text", "more **text**", "# head", "---", "===", "-", "[x] done", "`", "\r", "\xa0"),
    *("```", "```py", "~~~", '"""', "a|b", "|a|b|", "-|-", "|-|:-:|", "|-|", "wider cell|1", "|"),
    *("$$", "\\[", "\\]", "so $$", "$$ a = b", "100", "- 30", "+ b", "=", ">= 5", "a|b|c|d", "2."),
    "A long sentence. " * 2,
]


def random_markdown(rng):
    lines = []
    for _ in range(rng.randint(1, 9)):
        prefix = "".join(rng.choices(PREFIXES, k=rng.choice([1, 1, 2, 3])))
        pool = rng.sample(LINES, rng.randint(1, 3))
        lines += [prefix + rng.choice(pool) for _ in range(rng.choice([1, 1, 1, 2, 6]))]
    return "\n".join(lines)


@pytest.fixture
def small_pieces(monkeypatch):
    """Short texts then take the paths that only long ones would."""
    monkeypatch.setattr(pieces, "LIMIT", 16)
    monkeypatch.setattr(tables, "_SECTION", 3)


def test_a_typical_answer_at_every_split():
    whole = Document(ANSWER).pieces
    for split in range(len(ANSWER)):
        streamed = Document(ANSWER[:split])
        streamed.feed(ANSWER[split:])
        assert streamed.pieces == whole, split


@pytest.mark.usefixtures("small_pieces")
@pytest.mark.parametrize("seed", range(4))
def test_every_prefix_of_random_markdown_equals_the_whole(seed):
    rng = random.Random(seed)
    for _ in range(25):
        text, streamed, end = random_markdown(rng), Document(), 0
        step = rng.choice([1, 5, 40])
        while end < len(text):
            start, end = end, end + rng.randint(1, step)
            streamed.feed(text[start:end])
            assert streamed.pieces == Document(text[:end]).pieces, repr(text[:end])


LONG = {
    "fence": "```python\n" + "".join(f"value_{n} = compute({n})\n" for n in range(1000)),
    "fence in a list": "1. Run:\n   ```\n" + "".join(f"   step number {n}\n" for n in range(1000)),
    "list": "".join(f"1. **item** {n} with some words\n" for n in range(400)),
    "table": "|n|name|\n|-|-|\n" + "".join(f"|{n}|`row` number {n}|\n" for n in range(400)),
    "nested list": "- Top\n" + "".join(f"  {n}. item\n     > - its detail\n" for n in range(400)),
    "quote": "".join(f"> Paragraph number {n}.\n>\n" for n in range(600)),
    "indented code": "".join(f"    value_{n} = compute({n})\n" for n in range(600)),
    "signs": "|\n" * 10_000,
    "newlines": "Stuck" + "\n" * 10_000 + "free",
    "lines": "".join(f"12:00 line {n} of a log\n" for n in range(1000)),
    "sections": "".join(f"## Part {n}\n\nSome words.\n\n" for n in range(400)),
}


@pytest.mark.parametrize("shape", LONG)
def test_the_work_for_a_chunk_does_not_grow(shape, monkeypatch):
    text, streamed, work = LONG[shape], Document(), []
    parse = document.block_tokens

    def counting(source):
        work[-1] += len(source)
        return parse(source)

    monkeypatch.setattr(document, "block_tokens", counting)
    for start in range(0, len(text), 100):
        work.append(0)
        before = set(streamed.pieces[-40:])
        streamed.feed(text[start : start + 100])
        work[-1] += sum(len(text_of(piece)) for piece in set(streamed.pieces[-20:]) - before)
    quarter = len(work) // 4
    assert sum(work[-quarter:]) < 1.25 * sum(work[:quarter])
    assert max(work) < 2 * pieces.LIMIT
    monkeypatch.undo()
    assert streamed.pieces == Document(text).pieces
    assert lay_out.cache_info().misses == 0, "nothing is laid out until it is in view"


@pytest.mark.parametrize(
    ("start", "rest"),
    [("Options:", "\n-"), ("```\ncode", "\n``"), ("Sizes:", "\n\n| a | b |\n|--")],
)
def test_half_a_marker_waits_for_the_rest_but_is_never_lost(start, rest):
    reply = StreamingReply()
    reply.said.write(start)
    before = reply.pieces(lambda _: False)
    reply.said.write(rest)
    assert reply.pieces(lambda _: False) == before
    assert (
        reply.answer_for(start + rest).whole(start + rest)
        == Document(start + rest, cards.ANSWER).pieces
    )
