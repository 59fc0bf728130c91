"""Sessions stored by a release open, whole, in every later one."""

import gzip
import json
from pathlib import Path

import pytest

from ctxchat.core.store.schema import FORMAT
from ctxchat.core.store.transfer.exporting import export
from tests.support.talk import Talk

RELEASED = Path(__file__).with_name("released")


@pytest.mark.parametrize("version", range(1, FORMAT))
async def test_a_released_session_opens_whole_and_goes_on(tmp_path, version):
    (tmp_path / "data").mkdir()
    stored = gzip.decompress((RELEASED / f"format-{version}.db.gz").read_bytes())
    (tmp_path / "data/sessions.db").write_bytes(stored)
    expected = json.loads((RELEASED / f"format-{version}.json").read_bytes())
    async with Talk(tmp_path) as talk:
        [listed] = talk.store.sessions("heron-blue")
        await talk.say(f"/session resume {listed.id}")
        exported = json.loads("".join(export(talk.chat.stored, "json")))
        await talk.say("Go on.")
    assert exported | {"version": version} == expected
    assert (talk.outcomes, talk.returned) == (["done"], ["Half a thought"])
    kept = ["Be brief.", "They read a log.", "Never push to main.", "1. Read", "Always answer in"]
    assert all(text in talk.sent()[0].text for text in kept)
    assert "Never mind." not in talk.sent()[0].text
