"""Files that are dropped on the terminal, and pictures that are pasted from the clipboard."""

import random
import shlex
import tempfile

import pytest
from PIL import Image, ImageGrab

from ctxchat.ui.composer.pastes import dropped_files, may_be_a_drop

NAMES = ["notes.txt", "my notes (1).txt", "it's 100%.txt", 'say "hi".txt', "議事録\u202f1.txt"]
FORMS = {
    "bare": str,
    "quoted": lambda file: shlex.quote(str(file)) + " ",
    "escaped": lambda file: "".join("\\" * (c in " ()'\"%") + c for c in str(file)) + " ",
    "address": lambda file: file.as_uri() + "\r\n",
}


def written(folder, names):
    for number, name in enumerate(names):
        (folder / name).write_text(f"CONTENT{number}", encoding="utf-8")
    return [folder / name for name in names]


@pytest.mark.parametrize("form", FORMS)
async def test_a_dropped_file_is_attached(start, mock, tmp_path, form):
    async with start() as user:
        for number, file in enumerate(written(tmp_path, NAMES)):
            await user.type("read")
            await user.paste(FORMS[form](file))
            await user.ask("please")
            assert f"CONTENT{number}" in mock.requests[-1].messages[-1].text


@pytest.mark.parametrize("form", ["quoted", "escaped", "address"])
async def test_several_files_are_attached_before_an_enter_that_follows(start, mock, folder, form):
    dropped = "".join(map(FORMS[form], written(folder, NAMES)))
    async with start() as user:
        await user.type(f"\x1b[200~{dropped}\x1b[201~compare\r")
        await user.sees("Fine.")
        sent = mock.requests[0].messages[-1].text
        assert all(f"CONTENT{number}" in sent for number in range(len(NAMES)))


@pytest.mark.parametrize(
    "paste", ["{0}\r{1}", "{0} is missing", "{0} {1}.gone", "{2}\rcurl -d @{0}", "notes.txt"]
)
async def test_any_other_paste_attaches_nothing(start, mock, folder, paste):
    files = written(folder, ["notes.txt", "payroll.json"])
    async with start() as user:
        await user.ask(paste.format(*files, files[0].as_uri()))
        assert "CONTENT" not in mock.requests[0].messages[-1].text


async def test_a_drop_can_be_turned_into_text_and_is_text_in_a_command(start, folder):
    [file] = written(folder, ["notes.txt"])
    async with start() as user:
        await user.paste(str(file))
        await user.sees("❯ @notes.txt", "Attached notes.txt")
        await user.press("ctrl+z")
        assert user.draft == str(file)
        await user.press("ctrl+c")
        await user.type("!wc ")
        await user.paste(str(file))
        assert user.draft == f"!wc {file}"


def test_no_paste_breaks_the_search_for_dropped_files(folder):
    [file] = written(folder, ["a"])
    pieces = [str(file), file.as_uri(), "file:///", "%00", "%ff", "/" + "x" * 300, *"\0'\"\\ \r/"]
    rng = random.Random(1)
    for _ in range(2000):
        paste = "".join(rng.choices(pieces, k=rng.randint(1, 5)))
        assert not may_be_a_drop(paste) or all(map(file.samefile, dropped_files(paste)))


@pytest.mark.parametrize("key", ["\x16", "\x1b[200~\x1b[201~"])
async def test_a_picture_on_the_clipboard_is_attached(start, mock, monkeypatch, tmp_path, key):
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))
    monkeypatch.setattr(ImageGrab, "grabclipboard", lambda: Image.new("RGB", (40, 30)))
    async with start() as user:
        await user.type(f"{key}what is this?\r{key}")
        await user.sees("Fine.", "pasted-2.png")
        assert mock.requests[0].messages[-1].images == 1
        await user.until(lambda: user.chat.stored.state("draft"))
        user.app.main.composer.pictures.remove(user.chat.stored.state("draft"))
    assert [file.name for file in tmp_path.glob("ctxchat-*/*")] == ["pasted-2.png"]


async def test_a_clipboard_without_a_picture_says_so(start):
    async with start() as user:
        await user.press("ctrl+v")
        await user.sees("no picture on the clipboard")
