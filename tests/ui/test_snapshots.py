"""The main states as plain text. UPDATE_SNAPSHOTS=1 rewrites the files."""

import os
import re
import threading
from pathlib import Path

import pytest

from ctxchat.core.events import Budget, MeterMoved
from tests.support.mock import Answer

SNAPSHOTS = Path(__file__).with_name("snapshots")


def steady(text):
    """Without what depends on the clock, or on the wording of prompts and tool schemas."""
    text = re.sub(r"(?m)^ [█░┃╱]+ \d+% ~?[\d,]+ / 7,168 +", " (meter) ", text)
    text = re.sub(r"(?m)· [\d,]+ in · .*$", "· (usage)", text)
    return re.sub(r"(?m) \d+s ─+", " (time) ─", re.sub("[⠀-⣿]", "⠿", text)) + "\n"


async def matches(user, name, part=slice(None)):
    def shown():
        return steady("\n".join(user.screen.split("\n")[part]))

    file = SNAPSHOTS / f"{name}.txt"
    if os.environ.get("UPDATE_SNAPSHOTS"):
        await user.pilot.pause(0.6)
        file.write_text(shown(), encoding="utf-8")
    await user.until(lambda: shown() == file.read_text(encoding="utf-8"))


async def test_empty(start):
    async with start() as user:
        await matches(user, "empty")


async def test_the_command_menu_over_an_answer(start, mock):
    mock.script = lambda seen: Answer("A **list**:\n\n- one\n- two\n\n```python\nprint(1)\n```")
    async with start() as user:
        await user.ask("Show me")
        await user.type("/comp")
        await matches(user, "menu")


async def test_a_plan_and_a_queue_during_a_turn(start, mock):
    plan = ("update_plan", {"plan": "- [x] Read\n- [ ] Fix"})
    answers = iter([Answer(calls=[plan]), Answer(hold=threading.Event())])
    mock.script = lambda seen: next(answers)
    async with start() as user:
        await user.send("Fix it")
        await user.until(lambda: len(mock.requests) == 2)
        await user.send("and the docs")
        await matches(user, "busy")


async def test_an_approval(start, mock):
    mock.script = lambda seen: Answer(calls=[("shell", {"command": "rm -r build && make"})])
    async with start() as user:
        await user.send("Rebuild")
        await user.sees("Enter confirm")
        await matches(user, "approval")


async def test_the_first_run(start):
    async with start(connected=False) as user:
        await user.sees("Welcome")
        await matches(user, "first-run", slice(6))


@pytest.mark.parametrize(
    ("name", "tokens", "exact", "flagged"),
    [("exact", 3584, True, False), ("full", 7168, True, False), ("over", 9000, False, True)],
)
async def test_the_meter(start, name, tokens, exact, flagged):
    budget = Budget(tokens, 1024, 8192, 7168, exact, {"tools": 600, "messages": tokens - 600}, 7168)
    async with start() as user:
        meter = user.app.main.meter
        meter.reading = MeterMoved(budget, 0.8, assumed=flagged, breaker_open=flagged)
        [row] = meter.draw(78, 1)
        assert "".join(text for text, _ in row).rstrip() == METERS[name]


METERS = {
    "exact": "██████████░░░░░░┃░░░╱╱╱ 50% 3,584 / 7,168" + "compatible/mock".rjust(37),
    "full": "████████████████┃███╱╱╱ 100% 7,168 / 7,168" + "compatible/mock".rjust(36),
    "over": "████████┃█╱╱ 126% ~9,000 / 7,168 assumed ✗ over the limit ▲ breaker open  mock",
}
