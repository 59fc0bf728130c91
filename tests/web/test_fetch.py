"""The fetch tool asks for each host, and keeps to its limits."""

import gzip
import socket
import ssl

import pytest
import trustme

from ctxchat.core.web import download
from tests.support.mock import Answer
from tests.support.talk import Talk, in_turn
from tests.support.workbench import DENY, ONCE, SESSION, Workbench


def questions(bench):
    return [request.question for request in bench.asked]


async def test_nothing_leaves_before_the_host_is_approved(tmp_path, outside, resolver):
    bench = Workbench(tmp_path)
    outside.put("/?q=1", "<p>Sow in May.</p>")
    url = outside.url("/?q=1", "A.test")
    assert (await bench.call("fetch", url=url)).status == "denied"
    assert (resolver.asked, outside.visits) == ([], [])
    assert (bench.asked[0].question, bench.asked[0].detail) == ("Fetch from a.test?", url.lower())
    bench.decision = SESSION
    for _ in range(2):
        assert await bench.text("fetch", url=url) == "Sow in May."
    assert len(bench.asked) == 2
    assert outside.visits[0][1]["host"] == f"a.test:{outside.port}"
    await bench.call("fetch", url=outside.url("/", "b.test"))
    assert questions(bench)[2:] == ["Fetch from b.test?"]


async def test_a_redirect_asks_again_only_for_another_host(tmp_path, outside, resolver):
    outside.redirect("/1", "/2")
    outside.redirect("/2", outside.url("/3", "b.test"))
    outside.put("/3", "Here.", "text/plain")
    bench = Workbench(tmp_path, allow=("fetch(a.test)",))
    assert (await bench.call("fetch", url=outside.url("/1", "a.test"))).status == "denied"
    assert questions(bench) == ["Follow a redirect to b.test?"]
    assert "b.test" not in resolver.asked
    bench.decision = ONCE
    text = await bench.text("fetch", url=outside.url("/1", "a.test"))
    assert text == f"[Redirected to {outside.url('/3', 'b.test')}]\nHere."


@pytest.mark.parametrize("rule", ["fetch", "fetch(*)", "fetch(*.test)"])
async def test_no_general_rule_leads_to_a_private_address(tmp_path, inside, outside, rule):
    bench = Workbench(tmp_path, allow=(rule,))
    for path, host in [("/literal", None), ("/local", "localhost"), ("/named", "wiki.test")]:
        outside.redirect(path, inside.url("/", host))
        assert (await bench.call("fetch", url=outside.url(path, "a.test"))).status == "denied"
    assert (await bench.call("fetch", url=inside.url("/", "wiki.test"))).status == "denied"
    assert inside.visits == []
    assert questions(bench) == [
        f"Follow a redirect to 127.0.0.1:{inside.port}, a private address?",
        f"Follow a redirect to localhost:{inside.port}, a private address?",
        f"Follow a redirect to wiki.test, at the private address 127.0.0.1:{inside.port}?",
        f"Fetch from wiki.test, at the private address 127.0.0.1:{inside.port}?",
    ]


async def test_a_script_is_told_the_rule_that_a_private_address_needs(tmp_path, inside):
    async with Talk(tmp_path, interactive=False, settings={"tools": {"allow": ["fetch"]}}) as talk:
        fetch = Answer(calls=[("fetch", {"url": inside.url("/", "wiki.test")})])
        talk.answer = in_turn(fetch, Answer("Fine."))
        await talk.say("Read the wiki.")
    assert f"only --allow 'fetch(127.0.0.1:{inside.port})' permits it" in talk.sent()[-1].text
    assert inside.visits == []


async def test_approving_a_private_service_approves_no_other(tmp_path, serve):
    one, other = serve(), serve()
    one.put("/", "Here.", "text/plain")
    one.redirect("/on", other.url())
    bench = Workbench(tmp_path)
    bench.decision = SESSION
    assert await bench.text("fetch", url=one.url()) == "Here."
    bench.decision = DENY
    assert (await bench.call("fetch", url=one.url("/on"))).status == "denied"
    assert (len(bench.asked), other.visits) == (2, [])


@pytest.mark.parametrize("rule", ["fetch", "fetch(localhost)", "fetch(localhost:*)"])
async def test_a_rule_can_allow_this_machine(tmp_path, inside, rule):
    inside.put("/", "Here.", "text/plain")
    bench = Workbench(tmp_path, allow=(rule,))
    assert await bench.text("fetch", url=inside.url("/", "localhost")) == "Here."


async def test_the_connection_goes_to_the_address_that_was_checked(tmp_path, outside, resolver):
    resolver.answers["a.test"].append("127.0.0.1")
    outside.put("/", "Outside.", "text/plain")
    bench = Workbench(tmp_path, allow=("fetch",))
    assert await bench.text("fetch", url=outside.url("/", "a.test")) == "Outside."
    assert resolver.asked == ["a.test"]


@pytest.mark.parametrize(
    "host",
    [
        *("10.1.2.3", "172.16.0.1", "192.168.1.1", "169.254.0.1", "100.64.0.1", "0.0.0.0"),
        *("224.0.0.1", "[::1]", "[::]", "[fe80::1]", "[fd00::1]", "[fec0::1]", "[ff0e::1]"),
        *("[::ffff:10.1.2.3]", "[::10.1.2.3]", "[64:ff9b::a01:203]", "[2002:a01:203::]"),
        "a.test@10.1.2.3",
    ],
)
def test_private_addresses_are_told_from_their_spelling(host):
    assert download.first_hop(f"http://{host}/").private


async def test_the_certificate_must_be_the_hosts(tmp_path, serve, monkeypatch):
    authority, tls = trustme.CA(), ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    authority.issue_cert("a.test").configure_cert(tls)
    authority.cert_pem.write_to_path(tmp_path / "ca.pem")
    monkeypatch.setenv("SSL_CERT_FILE", str(tmp_path / "ca.pem"))
    site = serve("127.0.0.2", tls)
    site.put("/", "Safe.", "text/plain")
    bench = Workbench(tmp_path, allow=("fetch",))
    assert await bench.text("fetch", url=f"a.test:{site.port}/") == "Safe."
    assert "mismatch" in (await bench.call("fetch", url=f"https://b.test:{site.port}/")).text
    assert len(site.visits) == 1


async def test_a_proxy_carries_all_but_private_addresses(tmp_path, serve, monkeypatch):
    proxy, inside = serve(), serve()
    monkeypatch.setenv("HTTP_PROXY", proxy.url(""))
    for host in ("a.test", "unknown-here.test"):
        proxy.put(f"http://{host}/", "Through.", "text/plain")
    inside.put("/", "Direct.", "text/plain")
    bench = Workbench(tmp_path, allow=("fetch",))
    urls = ("http://a.test/", "http://unknown-here.test/", inside.url())
    assert [await bench.text("fetch", url=url) for url in urls] == [*["Through."] * 2, "Direct."]


def drip(handler):
    handler.send_response(200)
    handler.end_headers()
    while not handler.server.closing.wait(0.02):
        handler.wfile.write(b".")


async def test_limits_and_faults_are_explained(tmp_path, inside, monkeypatch):
    monkeypatch.setattr(download, "MOST_BYTES", 2**20)
    packed = gzip.compress(b"a" * 2**21)
    inside.put("/large", b"a" * 2**21)
    inside.put("/packed", packed, content_encoding="gzip")
    inside.put("/twice", gzip.compress(packed), content_encoding="gzip, gzip")
    inside.put("/garbled", "not gzip", content_encoding="gzip")
    inside.put("/cut", "Half", content_length="100")
    inside.put("/binary", b"\0\1", "application/zip")
    inside.put("/app", "<html><body><div></div><script>start()</script></body></html>")
    inside.redirect("/loop", "/loop")
    inside.redirect("/file", (tmp_path / "a.txt").as_uri())
    inside.pages["/slow"] = drip
    bench = Workbench(tmp_path, allow=("fetch",))

    async def refusal(url):
        output = await bench.call("fetch", url=url)
        assert output.status == "error"
        return output.text

    for path, words in {
        "/large": "larger than 1 MB",
        "/packed": "larger than 1 MB",
        "/twice": "packed as gzip, gzip",
        "/garbled": "decompressing",
        "/cut": "without sending complete",
        "/binary": "application/zip, which is not text",
        "/app": "may need JavaScript",
        "/loop": "redirects more than 10 times",
        "/file": "not an http:// or https:// address",
        "/absent": "answered 404 Not Found",
    }.items():
        assert words in await refusal(inside.url(path))
    assert "no such host" in await refusal("http://unknown.test/")
    for url in ("", "ftp://a.test/", "http://", "http://a.test:99999/", "http://[/", "a\n.test"):
        assert "not an http" in await refusal(url)
    with socket.socket() as deaf:
        deaf.bind(("127.0.0.1", 0))
        assert "refused" in await refusal(f"http://127.0.0.1:{deaf.getsockname()[1]}/")
    monkeypatch.setattr(download, "MOST_SECONDS", 0.2)
    assert "took more than 0.2 s" in await refusal(inside.url("/slow"))


async def test_a_key_in_a_page_is_hidden(tmp_path, inside, monkeypatch):
    monkeypatch.setenv("OPENAI_API_KEY", "made-up-key-for-this-test")
    inside.put("/", "key=made-up-key-for-this-test", "text/plain")
    text = await Workbench(tmp_path, allow=("fetch",)).text("fetch", url=inside.url())
    assert text == "key=[OPENAI_API_KEY hidden]"
