"""What the model has seen of a file is kept with the session, and guards the user's edits."""

import re

import pytest

from ctxchat.core import entries
from tests.support import filler
from tests.support.mock import Answer
from tests.support.talk import Talk, in_turn

ALLOWED = {"tools": {"allow": ["write_file", "edit_file"]}}
READ = ("read_file", {"path": "notes.txt"})
WRITE = ("write_file", {"path": "notes.txt", "content": "the model's\n"})


@pytest.fixture
async def talk(tmp_path):
    async with Talk(tmp_path, 16_384, settings=ALLOWED) as talk:
        (talk.folder / "notes.txt").write_text("first\n")
        yield talk


async def calling(talk, *calls):
    talk.answer = in_turn(Answer(calls=list(calls)), Answer("Done."))
    await talk.say("Go on.")
    return talk.entries(entries.ToolResult)[-1]


@pytest.mark.parametrize("edited", [False, True])
@pytest.mark.parametrize("then", ["nothing", "restart", "/fork"])
@pytest.mark.parametrize("shown_by", ["attachment", "read"])
async def test_a_write_never_erases_the_users_edit(talk, shown_by, then, edited):
    await (talk.say("See @notes.txt") if shown_by == "attachment" else calling(talk, READ))
    session = talk.chat.stored.id
    if then == "restart":
        await talk.restart()
    elif then == "/fork":
        await talk.say("/session fork")
        assert talk.chat.stored.id != session
    if edited:
        (talk.folder / "notes.txt").write_text("the user's\n")
    result = await calling(talk, WRITE)
    assert ("has changed" in result.text) == edited
    assert (talk.folder / "notes.txt").read_text() == f"the {'user' if edited else 'model'}'s\n"


async def test_the_users_return_to_an_older_version_is_an_edit_too(talk):
    await calling(talk, READ)
    await calling(talk, WRITE)
    (talk.folder / "notes.txt").write_text("first\n")
    assert "has changed" in (await calling(talk, WRITE)).text


async def test_a_read_that_the_model_has_not_received_does_not_count(talk):
    assert "have not read" in (await calling(talk, READ, WRITE)).text
    assert (await calling(talk, WRITE, WRITE)).status == "ok"


async def test_a_read_on_an_old_branch_does_not_count(talk):
    await calling(talk, READ)
    talk.answer = in_turn(Answer(calls=[WRITE]), Answer("Done."))
    await talk.say("/retry")
    assert "have not read" in talk.entries(entries.ToolResult)[-1].text


async def test_an_attachment_that_was_cut_does_not_count(talk):
    (talk.folder / "notes.txt").write_text(filler.prose(20_000, 1))
    await talk.say("See @notes.txt")
    assert "have not read" in (await calling(talk, WRITE)).text


async def test_a_guess_is_told_to_the_user_and_the_model(talk):
    (talk.folder / "notes.txt").write_bytes("Привет, это заметки".encode("cp1251"))
    await talk.say("See @notes.txt")
    assert "notes.txt is not UTF-8, so it was read as cp1251" in talk.notices
    assert "read as cp1251, a guess" in talk.sent()[-1].messages[-1].text


async def test_sixteen_kilobytes_come_in_a_few_pages_of_whole_lines(talk):
    text = "".join(f"    total_{n} = combine(values[{n}], weight={n * 7})\n" for n in range(330))
    assert len(text) > 16_000
    (talk.folder / "notes.txt").write_text(text)
    pages, offset = [], "1"
    while offset:
        result = await calling(talk, ("read_file", {"path": "notes.txt", "offset": int(offset)}))
        page, _, offset = [*re.split(r"(\[Lines.*offset )(\d+)", result.text), "", ""][:3]
        pages.append(page)
        assert not result.ref
    assert "".join(pages) == text and len(pages) <= 5
    assert (await calling(talk, WRITE)).status == "ok"
