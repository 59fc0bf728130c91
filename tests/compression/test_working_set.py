import json
import re

import pytest

from ctxchat.core.entries import Compression, ToolResult
from ctxchat.core.events import CompressionEnded
from tests.support import filler
from tests.support.mock import Answer
from tests.support.talk import down, in_turn

SETTINGS = {"tools": {"allow": ["read_file", "edit_file", "write_file"]}, "recall": {"auto": False}}


def code(name, lines):
    return "".join(f"def {name}_{n}(): return '{filler.prose(3, n)}'\n" for n in range(lines))


def call(tool, **arguments):
    return Answer(calls=[(tool, arguments)], chunk=99_999)


async def work(talk, *steps):
    talk.answer = in_turn(*steps, Answer("Done."))
    await talk.say("Do the work.")


async def chatter(talk, turns=8):
    talk.answer = lambda seen: Answer(filler.prose(1200, seen.number), chunk=9999)
    for _ in range(turns):
        await talk.say("Explain.")


async def after_compressing(talk, command="/compress"):
    await talk.say(command)
    talk.answer = lambda seen: Answer("Fine.")
    await talk.say("Go on.")
    return talk.sent()[-1].text


@pytest.mark.parametrize("command", ["/compress", "/compress offline"])
async def test_a_file_in_work_stays_as_it_now_stands(start, command):
    talk = await start(32_768, settings=SETTINGS)
    (talk.folder / "a.py").write_text(code("alpha", 60))
    edit = call("edit_file", path="a.py", old="def alpha_7()", new="def seventh()")
    await work(talk, call("read_file", path="a.py"), edit)
    await chatter(talk)
    now = (talk.folder / "a.py").read_text().replace("alpha_9(", "by_the_user(")
    (talk.folder / "a.py").write_text(now)
    text = await after_compressing(talk, command)
    assert f"[a.py, lines 1-60]\n{now.strip()}" in text
    assert "def alpha_7()" not in text
    await talk.restart()
    await talk.say("Go on.")
    assert now.strip() in talk.sent()[-1].text


async def test_of_a_large_file_the_part_in_work_stays_though_its_lines_moved(start):
    talk = await start(32_768, settings=SETTINGS)
    (talk.folder / "a.py").write_text(code("alpha", 3000))
    edit = call("edit_file", path="a.py", old="def alpha_2010()", new="def changed()")
    await work(talk, call("read_file", path="a.py", offset=2000, limit=30), edit)
    await chatter(talk)
    path = talk.folder / "a.py"
    path.write_text(code("inserted", 500) + path.read_text())
    text = await after_compressing(talk)
    assert all(f"def alpha_{n}()" in text for n in (1990, 2005, 2028, 2040))
    assert "def alpha_2999()" not in text
    [ended] = talk.of(CompressionEnded)
    assert ended.after < 0.6 * ended.before


async def test_the_next_places_for_a_repeated_change_stay(start):
    talk = await start(32_768, settings=SETTINGS)
    parts = [f"{code(f'part{n}', 300)}result_{n} = old_name(rows, {n})\n" for n in range(6)]
    (talk.folder / "a.py").write_text("".join(parts))
    await work(talk, call("edit_file", path="a.py", old="0 = old_name", new="0 = better"))
    await chatter(talk)
    text = await after_compressing(talk)
    assert all(f"result_{n} = old_name(rows, {n})" in text for n in (1, 2, 3))


async def test_only_what_needs_no_approval_is_read_again(start, monkeypatch):
    monkeypatch.setenv("OPENAI_API_KEY", key := "sk-not-a-real-key-123456")
    talk = await start(32_768, settings=SETTINGS)
    names = [".env", "../outside.py", "linked.py", "gone.py", "plain.py"]
    for number, name in enumerate(names):
        (talk.folder / name).write_text(code(f"file{number}", 10) + f"token = '{key}'\n")
    await work(talk, *(call("read_file", path=name) for name in names))
    await chatter(talk)
    (talk.folder / "gone.py").unlink()
    (talk.folder / "linked.py").rename(talk.root / "moved.py")
    (talk.folder / "linked.py").symlink_to(talk.root / "moved.py")
    text = await after_compressing(talk)
    assert set(re.findall(r"def file(\d)_", text)) == {"4"}
    assert key not in text


@pytest.mark.parametrize("first", ["/compress", "/drop 3"])
async def test_a_dropped_read_does_not_come_back_from_the_disk(start, first):
    talk = await start(32_768, settings=SETTINGS)
    for name in "ab":
        (talk.folder / name).write_text(code(f"in_{name}", 20))
    reads = [call("read_file", path="a"), call("read_file", path="b")]
    await work(talk, *reads, call("edit_file", path="a", old="in_a_3(", new="third("))
    await chatter(talk)
    await talk.say(first)
    text = await after_compressing(talk, "/drop 3" if first == "/compress" else "/compress")
    assert ("def in_a_5" in text, "def in_b_5" in text) == (False, True)


async def test_nothing_is_read_once_reading_is_switched_off(start):
    talk = await start(32_768, settings=SETTINGS)
    (talk.folder / "a.py").write_text(code("alpha", 40))
    await work(talk, call("read_file", path="a.py"))
    await chatter(talk)
    await talk.say("/tools off read_file")
    assert "def alpha_5" not in await after_compressing(talk)


async def test_it_goes_once_the_task_has_moved_on(start):
    talk = await start(32_768, settings=SETTINGS)
    (talk.folder / "a.py").write_text(code("alpha", 40))
    await work(talk, call("read_file", path="a.py"))
    kept = []
    for _ in range(2):
        await chatter(talk)
        kept.append("def alpha_5" in await after_compressing(talk))
    assert kept == [True, False]


async def test_a_superseded_read_goes_first_and_nothing_shows_twice(start):
    talk = await start(32_768, settings=SETTINGS)
    (talk.folder / "a.py").write_text(code("alpha", 40))
    await chatter(talk)
    await work(talk, call("read_file", path="a.py"), call("read_file", path="a.py"))
    text = await after_compressing(talk)
    assert text.count("def alpha_5()") == 1
    assert talk.entries(Compression)[0].cleared == (talk.entries(ToolResult)[0].seq,)


@pytest.mark.parametrize("dialect", ["chat", "anthropic", "responses"])
@pytest.mark.parametrize("summariser_works", [True, False])
async def test_a_write_that_nearly_fills_the_room_is_cleared_and_retrievable(
    start, dialect, summariser_works
):
    settings = SETTINGS | {"providers": {"p": {"dialect": dialect}}, "base_url": ""}
    talk = await start(16_384, dialect=dialect, settings=SETTINGS)
    talk.settings |= settings | {"model": "p/mock"}
    talk.settings["providers"]["p"]["base_url"] = talk.mock.url
    await talk.restart()
    talk.summarise = talk.summarise if summariser_works else down
    await chatter(talk, 2)
    content = code("alpha", 1000)
    await work(talk, call("write_file", path="a.py", content=content))
    assert talk.outcomes == ["done"] * 3
    [sent] = [made for message in talk.sent()[-1].messages for made in message.calls]
    assert json.loads(sent.arguments).keys() == {"path", "cleared"}
    ref = re.search(r"ref='([\w-]+)'", sent.arguments)[1]
    await work(talk, call("recall", ref=ref))
    assert "def alpha_3()" in talk.entries(ToolResult)[-1].text


async def test_micro_compact_clears_old_calls_but_not_the_plan_or_the_newest(start):
    talk = await start(32_768, settings=SETTINGS)
    talk.summarise = down
    writes = [call("write_file", path=f"{n}.py", content=code(f"file{n}", 50)) for n in range(6)]
    await work(talk, call("update_plan", plan=(plan := filler.prose(150))), *writes)
    await after_compressing(talk)
    calls = " ".join(c.arguments for message in talk.sent()[-1].messages for c in message.calls)
    assert talk.states == ["degraded"]
    assert set(re.findall(r"def file(\d)_", calls)) == {"4", "5"}
    assert plan[:40] in calls


async def test_compress_works_on_a_single_long_tool_turn(start):
    talk = await start(200_000, settings=SETTINGS)
    for n in range(10):
        (talk.folder / f"{n}.py").write_text(code(f"file{n}", 150))
    await work(talk, *(call("read_file", path=f"{n}.py") for n in range(10)))
    text = await after_compressing(talk)
    [ended] = talk.of(CompressionEnded)
    assert (ended.state, ended.after < 0.6 * ended.before) == ("success", True)
    assert "Do the work." in text
    assert "def file9_100()" in text
