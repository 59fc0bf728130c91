"""Recall by meaning, from the download to the deletion of its vectors, with a stand-in model."""

import json
import os
import sqlite3
import subprocess
import sys
from contextlib import closing

import pytest

from ctxchat.core.config.settings import RecallSettings
from ctxchat.core.providers.embedded import embedder
from tests.recall import stand_in
from tests.support import filler
from tests.support.hub import Hub
from tests.support.talk import Talk, conversation

pytestmark = pytest.mark.skipif(not embedder.installed(), reason="needs the recall extra")

NAME = RecallSettings().model
FACT = "The kayak is behind the shed."
QUESTION = "Where could that canoe be?"
UNRELATED = "Which planet has rings?"


def chat():
    messages = conversation(30)
    messages[0]["content"] = "Help with the garden, please."
    messages[11]["content"] = FACT
    return messages


FILES = stand_in.files(json.dumps(chat()), FACT, QUESTION, UNRELATED, filler.prose(3000))


@pytest.fixture
def model(tmp_path, monkeypatch):
    monkeypatch.setenv("CTXCHAT_MODELS", str(tmp_path / "models"))
    for name, data in FILES.items():
        (path := tmp_path / "models" / NAME / name).parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(data)
    return tmp_path / "models" / NAME


@pytest.fixture
def embedded(monkeypatch):
    """Every text that the model is given."""
    texts, embed = [], embedder.Embedder.embed
    monkeypatch.setattr(
        embedder.Embedder, "embed", lambda self, given: texts.extend(given) or embed(self, given)
    )
    return texts


def ctxchat(*arguments, **env):
    command = [sys.executable, "-m", "ctxchat", *arguments]
    return subprocess.run(command, capture_output=True, text=True, env=os.environ | env)


def vectors(folder):
    with closing(sqlite3.connect(folder / "sessions.db")) as db:
        return db.execute("SELECT count(*) FROM vectors WHERE length(data)").fetchone()[0]


async def compressed(talk):
    await talk.load(chat())
    await talk.say("/compress")


@pytest.mark.parametrize("interactive", [True, False])
async def test_a_fact_returns_for_a_question_that_shares_no_word(tmp_path, model, interactive):
    async with Talk(tmp_path, interactive=interactive) as talk:
        await compressed(talk)
        await talk.until(lambda: vectors(tmp_path / "data") > 60)
        await talk.say(UNRELATED)
        assert "<recalled>" not in talk.sent()[-1].text
        await talk.say(QUESTION)
        await talk.say(QUESTION)
        assert talk.sent()[-1].text.count(FACT) == 1


async def test_nothing_is_embedded_until_it_is_needed_and_nothing_twice(tmp_path, model, embedded):
    async with Talk(tmp_path, window=32_768, interactive=False) as talk:
        await talk.load(chat())
        await talk.say(QUESTION)
        assert not embedded
        await talk.say("/compress")
        await talk.restart()
        await talk.say(QUESTION)
        assert embedded.count(FACT) == 1
        assert FACT in talk.sent()[-1].text


async def test_vectors_are_made_again_if_lost_and_go_with_their_session(tmp_path, model):
    async with Talk(tmp_path, interactive=False) as talk:
        await compressed(talk)
        with talk.store.db.transaction():
            talk.store.db.run("DELETE FROM vectors")
        await talk.restart()
        await talk.say(QUESTION)
        assert FACT in talk.sent()[-1].text
        session_id = talk.chat.stored.id
        await talk.say("/session new")
        await talk.say(f"/session delete {session_id}")
        assert vectors(tmp_path / "data") == 0


async def test_a_damaged_model_is_reported_once_and_words_still_work(tmp_path, model):
    (model / "onnx/model.onnx").write_bytes(b"not a model")
    async with Talk(tmp_path) as talk:
        await compressed(talk)
        await talk.say("Where is the kayak?")
        await talk.say("And the shed?")
        assert FACT in talk.sent()[-1].text
        assert talk.notices.count("ctxchat download") == 1


async def test_the_app_offers_the_model_once_and_downloads_nothing_unasked(tmp_path, home):
    async with Talk(tmp_path) as talk:
        await compressed(talk)
        await talk.until(lambda: "/download" in talk.notices)
        await talk.restart()
        await talk.say("Where is the kayak?")
        assert FACT in talk.sent()[-1].text
        assert talk.notices.count("/download") == 1
    assert not (home / "cache/models").exists()


def test_the_command_downloads_it_and_an_import_is_then_ready(tmp_path, home):
    assert "ctxchat download" in ctxchat("--help").stdout
    assert "by words alone. `ctxchat download`" in ctxchat("doctor").stdout
    hub = Hub()
    hub.repos[NAME] = FILES
    try:
        missing = ctxchat("download", "--set", "recall.model=no/such", HF_ENDPOINT=hub.url)
        assert (missing.returncode, "no such repository" in missing.stderr) == (1, True)
        assert ctxchat("download", HF_ENDPOINT=hub.url).returncode == 0
    finally:
        hub.stop()
    assert ctxchat("download", HF_ENDPOINT=hub.url).returncode == 0, "it needs no network now"
    assert "by words and by meaning" in ctxchat("doctor").stdout
    (tmp_path / "chat.json").write_text(json.dumps(chat()))
    assert ctxchat("import", str(tmp_path / "chat.json")).returncode == 0
    assert vectors(home) > 60
