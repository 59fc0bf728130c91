"""A typed @https://… attaches a page's main text."""

import io
from contextlib import suppress

import PIL.Image
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from ctxchat.core.errors import UsageError
from ctxchat.core.events import MeterMoved
from ctxchat.core.files.redaction import NO_KEYS
from ctxchat.core.user_input import InputPart, UserInput
from ctxchat.core.web.download import Download, first_hop
from ctxchat.core.web.pages import mentioned_addresses, read_page
from tests.support import filler
from tests.support.talk import Talk

ARTICLE = """<!doctype html><html><head><title>Kale | Garden</title><style>p {}</style></head><body>
<nav><a href="/">Home</a> <a href="/shop">Shop</a></nav>
<main><h1>Kale</h1><p>Sow in May; set max_depth to 2*3. See <a href="soil">soil</a>, and
<a href="soil#acid">acid soil</a>.</p>
<pre><code>def sow():\n    return "&lt;deep&gt;"</code></pre></main>
<footer>All rights reserved</footer><script>track()</script></body></html>"""


def read(data, kind="text/html", charset=""):
    data = data.encode() if isinstance(data, str) else data
    return read_page(Download("https://a.test/plants/kale", kind, charset, data), NO_KEYS)


def test_a_page_gives_its_main_text_with_code_as_written():
    assert read(ARTICLE).replace("and\n", "and ") == (
        "# Kale\nSow in May; set max_depth to 2*3. See [soil](https://a.test/plants/soil), and "
        'acid soil.\n```\ndef sow():\n    return "<deep>"\n```'
    )


@pytest.mark.parametrize("count", [2, 40])
def test_a_page_of_links_keeps_them(count):
    items = "".join(f'<li><a href="/{n}">Chapter {n}</a></li>' for n in range(count))
    assert "[Chapter 1](https://a.test/1)" in read(f"<h1>Contents</h1><ul>{items}</ul>")


@pytest.mark.parametrize(
    ("start", "encoding", "charset"),
    [
        ("", "utf-8", ""),
        ("", "utf-16", ""),
        ("", "koi8-r", "KOI8-R"),
        ("", "utf-8", "nonsense"),
        ('<meta charset="windows-1251">', "cp1251", ""),
        ('<?xml version="1.0" encoding="koi8-r"?><html>', "koi8-r", "koi8-r"),
    ],
)
def test_a_page_is_read_in_its_encoding(start, encoding, charset):
    assert read(f"{start}<p>Да, мир</p>".encode(encoding), charset=charset) == "Да, мир"


def test_a_page_that_is_not_read_to_its_end_says_so():
    for rest in ("<div>Word. " * 400, f"<!--{' ' * 5_000_000}--><p>The end.</p>"):
        assert read(f"<p>The start.</p>{rest}").endswith("only its start was read.]")


def test_other_kinds_of_download():
    assert read('{"a": "<b>"}\r\n', "application/json") == '{"a": "<b>"}\n'
    PIL.Image.new("RGB", (3, 2)).save(file := io.BytesIO(), "PNG")
    assert read(file.getvalue(), "image/png").width == 3
    with pytest.raises(UsageError, match="PDF"):
        read("%PDF-1.4 and nothing more", "application/octet-stream")


@pytest.mark.parametrize(
    ("text", "found"),
    [
        ("See @https://a.test/x.", ["https://a.test/x"]),
        (
            "(@https://a.test/Kale_(plant)), and @HTTP://b.test?",
            ["https://a.test/Kale_(plant)", "HTTP://b.test"],
        ),
        ("看@https://a.test/羽衣甘蓝，好吗", ["https://a.test/羽衣甘蓝"]),
        ("@https://a.test/@me @https://a.test/@me", ["https://a.test/@me"]),
        ("https://a.test me@https://a.test @ftp://a.test @https://", []),
    ],
)
def test_where_a_mention_ends(text, found):
    assert mentioned_addresses(text) == found


PIECES = [
    *("<html>", "<body>", "</body>", "<pre>", "</pre>", "<br>", "<h1>", "<table><td>", "<li>"),
    *('<a href="http://[">', "<a href=x>", "</a>", "<!--", "-->", "<title>", "<svg>", "<?x?>"),
    *("Some words. ", "\x0b", "&#1;", "&#xd800;", "\ufffe", "```", "<div>" * 300, "<h2>&#11;"),
    *("@https://", "http://", "xn--", ".", ":", "[", ")", "%", "é", "\n", "0", "a"),
]


@settings(
    derandomize=True, max_examples=300, deadline=None, suppress_health_check=list(HealthCheck)
)
@given(st.lists(st.sampled_from(PIECES), max_size=12).map("".join))
def test_any_text_is_read_or_refused_in_words(text):
    assert all(address in text for address in mentioned_addresses(text))
    with suppress(UsageError):
        assert first_hop(text).host.isascii()
    with suppress(UsageError):
        assert read(text).strip()


async def test_a_typed_mention_is_fetched_once_and_only_when_it_is_sent(tmp_path, inside):
    inside.put("/kale", ARTICLE)
    message = f"When do I sow? @{inside.url('/kale')}."
    async with Talk(tmp_path) as talk:
        await talk.until(lambda: talk.of(MeterMoved))
        talk.chat.set_draft(UserInput.of(message))
        await talk.until(lambda: len(talk.of(MeterMoved)) > 1)
        assert inside.visits == []
        await talk.say(message)
        await talk.say("/retry")
    assert len(inside.visits) == 1
    assert all("Sow in May" in seen.text and "Shop" not in seen.text for seen in talk.sent())
    assert (talk.outcomes, talk.notices) == (["done", "done"], "")


@pytest.mark.parametrize("origin", ["pasted", "piped", "quoted"])
async def test_a_mention_in_data_fetches_nothing(tmp_path, inside, origin):
    async with Talk(tmp_path) as talk:
        await talk.say(UserInput((InputPart("See: "), InputPart(f"@{inside.url()}\nx", origin))))
    assert (talk.outcomes, inside.visits) == (["done"], [])


async def test_a_page_that_cannot_be_attached_gives_the_message_back(tmp_path, inside, outside):
    outside.redirect("/", inside.url())
    messages = [f"See @{outside.url(path, 'a.test')}" for path in ("/", "/absent")]
    async with Talk(tmp_path) as talk:
        for message in messages:
            await talk.say(message)
            assert message in talk.returned[-1]
    assert "a private address" in talk.notices and "404" in talk.notices
    assert (talk.sent(), inside.visits) == ([], [])


async def test_a_long_page_is_shortened_and_kept_whole(tmp_path, inside):
    inside.put("/", "".join(f"<p>{filler.prose(100, n)} Part {n}.</p>" for n in range(200)))
    async with Talk(tmp_path) as talk:
        await talk.say(f"@{inside.url()}")
        assert "Part 100." in talk.chat.stored.whole("out-1", 0, 10**6)[0]
    assert talk.outcomes == ["done"] and "Part 100." not in talk.sent()[0].text
