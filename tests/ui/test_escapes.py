"""No name or text from outside reaches the terminal as an escape, on any screen."""

import pytest

from ctxchat.ui import approval_queue
from tests.support.mock import Answer
from tests.support.talk import in_turn

ESCAPES = "\x1b]0;x\x07\x9b2J\u202e[@click=app.quit]"


@pytest.fixture
def folder(tmp_path):
    (folder := tmp_path / f"project{ESCAPES}").mkdir()
    return folder


def check(user):
    assert not set(user.screen) & set("\x1b\x07\x9b\u202e"), repr(user.screen)
    assert user.app.bug is None


async def test_files_skills_and_commands_with_escapes(start, mock, folder, monkeypatch):
    monkeypatch.setattr(approval_queue, "PAUSE", 0.02)
    (skill := folder / ".agents/skills/review").mkdir(parents=True)
    (skill / "SKILL.md").write_text('---\ndescription: "Odd\\e]0;x\\a[/b]"\n---\n' + ESCAPES)
    (broken := skill.with_name(f"broken{ESCAPES}")).mkdir()
    (broken / "SKILL.md").write_text("No header.")
    (folder / "CLAUDE.md").write_text(ESCAPES)
    (folder / f"old{ESCAPES}").write_text(ESCAPES)
    calls = [
        ("write_file", {"path": f"new{ESCAPES}", "content": f"{ESCAPES}\n"}),
        ("shell", {"command": f"echo '{ESCAPES}'"}),
        ("update_plan", {"plan": f"- [ ] {ESCAPES}"}),
    ]
    mock.script = in_turn(Answer(ESCAPES, calls=calls), Answer("Done."))
    async with start() as user:
        for typed, shown in (("/revi", "Odd"), ("@old", "old␛")):
            await user.type(typed)
            await user.sees(shown)
            check(user)
            await user.type("\x7f" * len(typed))
        await user.send("/review @./ now")
        for question in ("Create new", "Run this command?"):
            await user.sees(question, "Enter confirm")
            check(user)
            await user.type("y")
        await user.sees("Done.")
        for command in ("diff", "system", "cost", "undo", "redo", "session list"):
            await user.ask(f"/{command}")
            check(user)
        for command in ("help", "context", "session"):
            await user.ask(f"/{command}")
            await user.until(lambda: user.app.screen is not user.app.main)
            await user.settle()
            check(user)
            await user.press("escape")
        await user.send("/retry")
        await user.sees("Also undo")
        check(user)
