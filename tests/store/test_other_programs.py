"""What other programs write imports whole, and the import says what it left out."""

import json

import pytest

from ctxchat.core import entries as e
from ctxchat.core.store.transfer.exporting import export
from ctxchat.core.store.transfer.importing import import_file
from tests.store import samples
from tests.support.talk import Talk


def lines(records):
    return "".join(json.dumps(record) + "\n" for record in records).encode()


def counts(told):
    return {line[11:]: int(line[:9]) for line in told[-1].splitlines()[1:]}


def test_chatgpt_uploads_keep_their_names_and_tools_their_output(load):
    [session] = load([samples.CHATGPT_SEARCH])
    asked = session.entries(kinds=(e.UserMessage,))
    assert [(one.text, [file.name for file in one.attachments]) for one in asked] == [
        ("", ["plot.pdf"]),
        ("kale", ["bed.jpg"]),
    ]
    read, searched = session.entries(kinds=(e.ToolResult,))
    assert (read.call.name, read.text) == ("file_search", "The plot faces south.")
    assert searched.call.name == "web" and "[Soil](https://soil.example/)" in searched.text


def test_chatgpt_markup_becomes_text_and_links(load, told):
    [session] = load([samples.CHATGPT_SEARCH])
    assert session.entries()[-1].text == (
        "Sow kale in May. ([Seeds](https://seeds.example/))\n\n"
        "Sources:\n- [Frost](https://frost.example/)"
    )
    assert counts(told) == {
        "files, pictures and other media (each leaves a mark)": 2,
        "messages that were edited, retried or taken back": 1,
        "hidden instructions and context of the other program": 1,
        "citations without an address": 1,
    }


@pytest.mark.parametrize("content", [{"body": "When?"}, {"parts": [{"words": "When?"}]}])
def test_chatgpt_text_under_another_key_is_kept(load, content):
    message = samples.node(None, "user", {"content_type": "text", **content})
    assert load({"mapping": {"a": message}})[0].entry(1).text == "When?"


def test_sharegpt(load, told):
    [session] = load(samples.SHAREGPT)
    assert [one.text for one in session.entries()] == [
        *("Be brief.", "Is it raining?", "", "dry", "No.")
    ]
    assert session.entry(4).call.arguments == '{"at": "Oslo"}'
    assert counts(told) == {"conversations with no messages": 1}


@pytest.mark.parametrize("program", samples.AGENTS)
def test_an_agents_session_keeps_the_branch_in_use_with_its_parallel_calls(load, told, program):
    [session] = load(lines(samples.AGENTS[program]))
    asked, calling, second, first, answer, *rest = session.entries()
    assert (asked.text, calling.reasoning, answer.text) == ("Rename the flag.", "Hm.", "Renamed.")
    assert (first.call, second.call) == calling.calls
    assert (first.text, second.text) == ("text of a", "text of b")
    assert not any(one.text for one in rest if isinstance(one, e.UserMessage))
    assert counts(told)["messages that were edited, retried or taken back"] == 1
    assert ("They renamed a flag." in "".join(export(session, "md"))) == (program != "codex")


def test_a_line_that_a_crash_tore_is_counted_and_the_rest_is_kept(load, told):
    whole = lines(samples.PI)
    [torn] = load(whole.replace(b"\n", b'\n{"type": "message", "id": "x\n', 1) + b'{"type":')
    assert counts(told)["lines that are not valid JSON"] == 2
    assert torn.entries() == load(whole)[0].entries()
    assert torn.entry(1).attachments == (e.Attachment("a.py", "flag = 1\n"),)


@pytest.mark.parametrize("dialect", ["chat", "anthropic", "responses", "ollama"])
async def test_an_imported_session_can_go_on(tmp_path, dialect):
    async with Talk(tmp_path, dialect=dialect) as talk:
        provider = {"base_url": talk.mock.url, "dialect": dialect}
        await talk.restart(base_url="", model="own/mock", providers={"own": provider})
        for records in samples.ALL.values():
            (tmp_path / "file").write_bytes(lines(records))
            [session_id] = import_file(talk.store, tmp_path / "file", talk.folder)
            await talk.say(f"/session resume {session_id}")
            await talk.say("Go on.")
    assert talk.outcomes == ["done"] * len(samples.ALL)
    assert not talk.mock.refused
