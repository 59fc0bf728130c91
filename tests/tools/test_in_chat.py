"""The tools inside a real chat, against the strict mock."""

import json
import re
import threading

import msgspec
import pytest
from PIL import Image

from ctxchat.core import entries, events
from ctxchat.core.tools.builtin import BUILT_IN
from tests.support import filler
from tests.support.mcp_server import configured
from tests.support.mock import Answer
from tests.support.talk import Talk, conversation, down, in_turn
from tests.support.workbench import DENY, ONCE, gone

DONE = Answer("Done.")


def calling(name, /, **arguments):
    return Answer(calls=[(name, arguments)])


def allowing(*names, **servers):
    mcp = {name: msgspec.to_builtins(configured(mode)) for name, mode in servers.items()}
    return {"tools": {"allow": [*names, *servers]}, "mcp": mcp}


def last_result(talk):
    return [said for said in talk.sent()[-1].messages if said.role == "tool"][-1].text


def statuses(talk):
    return [result.status for result in talk.entries(entries.ToolResult)]


@pytest.mark.parametrize("summariser_up", [True, False])
async def test_sixty_calls_in_one_turn(tmp_path, summariser_up):
    async with Talk(tmp_path, 8192, settings=allowing("shell")) as talk:
        steps = [calling("update_plan", plan="- [ ] PLAN-MARK")]
        steps.append(calling("shell", command="echo big >> ran; seq -f 'row %07g' 170000"))
        for batch in range(14):
            names = [f"{batch}-{n}.txt" for n in range(3)]
            for name in names:
                (talk.folder / name).write_text(filler.prose(250, name))
            reads = [("read_file", {"path": name}) for name in names]
            steps.append(Answer(calls=[*reads, ("shell", {"command": f"echo {batch} >> ran"})]))
        steps += [
            calling("list_files", pattern="ran"),
            calling("search", pattern="big", path="ran"),
        ]
        talk.answer = in_turn(*steps, DONE)
        talk.summarise = talk.summarise if summariser_up else down
        await talk.say("Work through the files.")

        assert talk.outcomes == ["done"] and not talk.mock.refused
        assert statuses(talk) == ["ok"] * 60
        assert (talk.folder / "ran").read_text().split() == ["big", *map(str, range(14))]
        assert ("success" if summariser_up else "degraded") in talk.states
        assert summariser_up or "success" not in talk.states
        assert "PLAN-MARK" in json.dumps(talk.sent()[-1].body)

        ref = re.search(r'ref="(out-\d+)"', last_of_step(talk, 2))[1]
        await talk.restart()
        talk.answer = in_turn(calling("recall", ref=ref, offset=12 * 99_999), DONE)
        await talk.say("What is in the middle?")
        assert "row 0100000\nrow 0100001" in last_result(talk) and not talk.mock.refused


def last_of_step(talk, step):
    return talk.sent()[step].messages[-1].text


@pytest.mark.parametrize(
    "answer",
    [calling("s__big"), calling("shell", command="yes"), calling("read_file", path="huge")],
    ids=["mcp", "endless", "huge line"],
)
async def test_any_output_is_cut_to_the_window(tmp_path, answer):
    async with Talk(tmp_path, interactive=False, settings=allowing("shell", s="healthy")) as talk:
        (talk.folder / "huge").write_text("x" * 12_000_000)
        talk.answer = in_turn(answer, DONE)
        await talk.say("Go.")
        assert 'recall(ref="out-' in last_result(talk)
        await talk.say("And now?")
        assert talk.outcomes == ["done", "done"] and not talk.mock.refused


async def test_a_hundred_long_schemas(tmp_path):
    async with Talk(tmp_path, 16_384, interactive=False, settings=allowing(s="many")) as talk:
        load = calling("load_tools", names=["manage_item_42"])
        talk.answer = in_turn(load, calling("s__manage_item_42", text="hi"), DONE)
        await talk.say("Go.")
        assert last_result(talk) == "manage_item_42: hi" and not talk.mock.refused
        assert "manage_item_99" in json.dumps(talk.sent()[0].body["tools"])
        assert talk.sent()[0].tokens < 3_000 and "index" in talk.notices
        assert sum(row.tokens for row in await talk.chat.tool_costs() if row.server) > 16_384
        await talk.say("/tools off s")
        await talk.say("Again.")
        assert len(talk.sent()[-1].tools) == len(BUILT_IN)


async def test_servers_that_misbehave_do_not_hold_up_the_chat(tmp_path, capfd):
    settings = allowing(healthy="healthy", noisy="noisy", silent="silent", dead="dead")
    async with Talk(tmp_path, 100_000, settings=settings) as talk:
        await talk.say("Hello.")
        assert talk.outcomes == ["done"]
        await talk.until(
            lambda: all(f" {n} " in talk.notices for n in ("healthy", "noisy", "dead"))
        )
        talk.answer = in_turn(calling("noisy__echo", text="hi"), DONE)
        await talk.say("Echo.")
        assert last_result(talk) == "echo: hi"
        rows = await talk.chat.tool_costs()
        assert {row.server for row in rows if row.problem} == {"silent", "dead"}
    assert capfd.readouterr() == ("", "")


@pytest.mark.parametrize("way", ["esc", "quit"])
async def test_an_interrupted_tool_leaves_a_valid_history(tmp_path, way):
    async with Talk(tmp_path, settings=allowing("shell")) as talk:
        slow = ("shell", {"command": "cat; echo $$; sleep 300"})
        talk.answer = in_turn(Answer(calls=[slow, ("list_files", {})]), DONE)
        talk.chat.submit("Go.")
        await talk.until(lambda: talk.of(events.ToolPrinted))
        pid = talk.of(events.ToolPrinted)[0].tail
        if way == "esc":
            talk.chat.stop()
            await talk.settle()
        else:
            await talk.restart()
        assert gone(int(pid))
        await talk.say("Never mind.")
        assert statuses(talk) == ["cancelled", "cancelled"] and not talk.mock.refused
        assert pid in talk.sent()[-1].text


async def test_faulty_calls_leave_a_valid_history(tmp_path):
    async with Talk(tmp_path) as talk:
        faulty = [("nothing", {}), ("read_file", "{oops"), ("write_file", '{"path": "a", "con')]
        talk.answer = in_turn(Answer(calls=faulty, finish="length"), DONE)
        await talk.say("Go.")
        assert statuses(talk) == ["error"] * 3 and "cut off" in last_result(talk)
        assert talk.outcomes == ["done"] and not talk.mock.refused


async def test_with_no_user_whatever_would_ask_is_denied(tmp_path):
    async with Talk(tmp_path, interactive=False) as talk:
        talk.answer = in_turn(calling("shell", command="touch ran"), DONE)
        await talk.say("Go.")
        assert statuses(talk) == ["denied"] and "--allow" in last_result(talk)
        assert not (talk.folder / "ran").exists()


@pytest.mark.parametrize("decision", [ONCE, DENY])
async def test_an_approval_outlasts_a_compression(tmp_path, decision):
    async with Talk(tmp_path) as talk:
        await talk.load(conversation(14))
        release = threading.Event()
        talk.summarise = lambda seen: Answer("## Goal\nTalk.", hold=release)
        write = ("write_file", {"path": "a", "content": "approved"})
        talk.answer = in_turn(Answer(filler.prose(700, 1), calls=[write]), DONE)
        talk.chat.submit(filler.prose(1_000, 2))
        await talk.until(lambda: talk.of(events.ApprovalRequested) and talk.sent("summary"))
        release.set()
        await talk.until(lambda: talk.states)
        [request] = talk.of(events.ApprovalRequested)
        talk.chat.answer(request, decision)
        await talk.settle()
        assert talk.states == ["success"] and not talk.mock.refused
        assert talk.entries(entries.ToolResult)[0].call == request.call
        assert ("Wrote" if decision is ONCE else "Denied") in last_result(talk)
        assert (talk.folder / "a").exists() == (decision is ONCE)


async def test_the_users_own_command_reaches_the_model(tmp_path):
    async with Talk(tmp_path) as talk:
        await talk.say("!echo $((6 * 7))")
        await talk.say("What did it print?")
        assert "42" in talk.sent()[0].text and len(talk.sent()) == 1


async def test_attachments_are_counted_and_a_large_one_is_read_in_parts(tmp_path):
    async with Talk(tmp_path) as talk:
        Image.new("RGB", (3_000, 2_000)).save(talk.folder / "a shot.png")
        (talk.folder / "big.txt").write_text(filler.prose(30_000, 1), "utf-16")
        (talk.folder / "program").write_bytes(b"\0\1")
        await talk.say("Compare @a shot.png with @big.txt.")
        [seen] = talk.sent()
        assert seen.messages[-1].images == 1 and 'recall(ref="out-' in seen.text
        assert talk.of(events.Budget)[0].parts["attachments"] > 1_500 and not seen.refusal
        await talk.say("And @program?")
        assert talk.returned == ["And @program?"] and len(talk.sent()) == 1


@pytest.mark.parametrize(("window", "fewest"), [(2_048, 4), (4_096, 8)])
async def test_the_tools_are_cheap(tmp_path, window, fewest):
    async with Talk(tmp_path, window) as talk:
        await talk.say("Hello.")
        [seen] = talk.sent()
        assert len(seen.tools) >= fewest and seen.tokens < 1_000
        assert ("narrowed" in talk.notices) == (len(seen.tools) < 8)


@pytest.mark.parametrize("dialect", ["anthropic", "responses", "ollama"])
async def test_loading_a_tool_and_an_image_result_suit_every_dialect(tmp_path, dialect):
    talk = Talk(tmp_path, 16_384, interactive=False, settings=allowing(s="many"), dialect=dialect)
    provider = {"base_url": talk.settings.pop("base_url"), "dialect": dialect}
    talk.settings |= {"providers": {"own": provider}, "model": "own/mock"}
    async with talk:
        Image.new("RGB", (40, 30)).save(talk.folder / "a.png")
        steps = [
            [("load_tools", {"names": ["manage_item_7"]})],
            [("s__manage_item_7", {}), ("read_file", {"path": "a.png"})],
        ]
        talk.answer = in_turn(*(Answer(reasoning="Hm.", calls=calls) for calls in steps), DONE)
        await talk.say("Go.")
        assert statuses(talk) == ["ok"] * 3
        assert talk.outcomes == ["done"] and not talk.mock.refused
