"""A provider key in a file reaches no model, and its placeholder reaches no file."""

import json

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from ctxchat.core.files.redaction import Redactor
from ctxchat.core.providers.endpoints.endpoint import find_endpoint
from tests.support.talk import Talk
from tests.support.workbench import call

KEY = "sk-test-0123456789abcdef"
HIDDEN = "[OPENAI_API_KEY hidden]"
SCRIPT = f"OPENAI_API_KEY={KEY} run\nexit\n"


@pytest.fixture(autouse=True)
def key(monkeypatch, folder):
    monkeypatch.setenv("OPENAI_API_KEY", KEY)
    (folder / "run.sh").write_text(SCRIPT)


async def test_reading_and_searching_hide_it(bench):
    bench.write({"wide": SCRIPT.encode("utf-16"), "long": "x" * (2**20 - 9) + KEY})
    for name in ("run.sh", "wide"):
        assert await bench.text("read_file", path=name) == SCRIPT.replace(KEY, HIDDEN)
    assert (await bench.text("search", pattern="KEY")).count(HIDDEN) == 3
    assert await bench.text("search", pattern="sk-t") == "No matches."
    for encoding in ("utf-16", "cp037"):
        assert (await bench.call("read_file", path="run.sh", encoding=encoding)).status == "error"


async def test_attachments_and_instructions_hide_it(tmp_path):
    talk = Talk(tmp_path)
    for name in ("run.sh", "AGENTS.md"):
        (talk.folder / name).write_text(SCRIPT)
    async with talk:
        await talk.say("See @run.sh")
        sent = json.dumps(talk.sent()[-1].body)
    assert KEY not in sent and sent.count(HIDDEN) == 2


async def test_a_key_that_the_keyring_gives_after_the_session_opened(trusted, monkeypatch):
    late = "sk-ant-added-in-the-setup-screen"
    monkeypatch.setattr("keyring.get_password", lambda service, provider: late)
    monkeypatch.setenv("COPY", late)
    trusted.write({"notes": late})
    await find_endpoint(trusted.settings, "anthropic")
    printed = await trusted.text("shell", command="echo ${COPY-unset}; cat notes")
    assert printed == "unset\n[ANTHROPIC_API_KEY hidden]"
    assert late not in await trusted.text("read_file", path="notes")
    assert late not in await trusted.text("search", pattern=".")


async def test_a_change_around_it_keeps_the_key(trusted):
    shown = await trusted.text("read_file", path="run.sh")
    await trusted.text("write_file", path="run.sh", content="set -e\n" + shown.replace("run", "go"))
    await trusted.text("edit_file", path="run.sh", old=f"={HIDDEN}", new=f'="{HIDDEN}"')
    await trusted.text("edit_file", path="run.sh", old="OPENAI_API_KEY", new="TOKEN")
    assert (trusted.folder / "run.sh").read_text() == f'set -e\nTOKEN="{KEY}" go\nexit\n'


async def test_the_placeholder_is_never_written(trusted):
    for refused in await trusted.run(
        call("write_file", path="copy.sh", content=HIDDEN),
        call("write_file", path="copy.sh", content="[ANTHROPIC_API_KEY hidden]"),
        call("edit_file", path="run.sh", old="exit", new=f"echo {HIDDEN}"),
        call("edit_file", path="run.sh", old="hidden", new="x"),
        call("edit_file", path="run.sh", old="sk-t", new="x"),
    ):
        assert refused.status == "error"
    assert [path.read_text() for path in trusted.folder.iterdir()] == [SCRIPT]


@settings(derandomize=True, max_examples=200, deadline=None)
@given(st.lists(st.sampled_from(["k", "e", "y", "key", "ke", "ey", " "]), max_size=12))
def test_where_pieces_end_makes_no_difference(pieces):
    redactor = Redactor((("A", "key"),))
    assert "".join(redactor.hide_in_pieces(pieces)) == redactor.hide("".join(pieces))


async def test_a_token_written_into_the_settings_is_hidden(tmp_path):
    token, team = "tok-fedcba9876543210", "the-bluest-of-teams"
    headers = {"Authorization": f"Bearer {token}", "X-Team": team}
    async with Talk(tmp_path, settings={"providers": {"groq": {"headers": headers}}}) as talk:
        (talk.folder / "copy.toml").write_text(json.dumps(headers))
        await talk.say("!cat copy.toml")
        await talk.say("See @copy.toml")
        assert token not in talk.sent()[-1].text
        assert talk.sent()[-1].text.count(team) == 2
