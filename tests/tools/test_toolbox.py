import asyncio
import json
import subprocess
import sys

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from ctxchat.core.messages import ToolCall
from ctxchat.core.tools import builtin
from tests.support.workbench import Workbench, call, cost

BUILT_IN = [tool.spec for tool in builtin.BUILT_IN.values()]
ARGUMENTS = {name: tool.arguments for name, tool in builtin.BUILT_IN.items()}
SIGNATURES = (
    "read_file(path, offset?, limit?, encoding?) list_files(pattern?, path?) "
    "search(pattern, path?, context?) "
    "shell(command, timeout?) write_file(path, content, encoding?) "
    "edit_file(path, old?, new?, replace_all?, edits?, encoding?) "
    "fetch(url) update_plan(plan) "
    "recall(query?, ref?, offset?, other_sessions?)"
)


def test_schemas_and_parsers_have_the_same_parameters():
    def usage(name, parameters, required):
        return f"{name}({', '.join(p + '?' * (p not in required) for p in parameters)})"

    told, parsed = [], []
    for spec in BUILT_IN:
        schema, fields = spec.parameters, ARGUMENTS[spec.name].__struct_fields__
        required = fields[: len(fields) - len(ARGUMENTS[spec.name].__struct_defaults__)]
        told.append(usage(spec.name, schema["properties"], schema.get("required", ())))
        parsed.append(usage(spec.name, fields, required))
    assert " ".join(told) == " ".join(parsed) == SIGNATURES


@pytest.mark.parametrize(
    ("name", "arguments", "advice"),
    [
        ("write_file", '{"path": "a", "content": "unfini', "cut off"),
        ("read_file", "{path: a}", "Call read_file(path, offset?, limit?, encoding?)"),
        ("read_file", '["a"]', "not a valid JSON object"),
        ("read_file", "", "missing required field `path`"),
        ("read_file", '{"path": "a", "offset": -1}', "$.offset"),
        ("read_file", '{"path": "\\ud800 alone"}', "Nothing was run"),
        ("shell", '{"command": "ls", "cwd": "/"}', "unknown field `cwd`"),
        ("shell", '{"command": "ls", "timeout": "nan"}', "$.timeout"),
        ("shell", '{"command":' + "[" * 500 + "]" * 500 + "}", "nested over"),
        ("shell", '{"command":' + "[" * 100_000, "Nothing was run"),
        ("recall", "{}", "Give a query"),
        ("update_plan", json.dumps({"plan": "x" * 2_000}), "too long"),
        ("bash", "{}", "The tools are: read_file"),
        ("load_tools", "{}", "no tool"),
    ],
    ids=range(14),
)
async def test_a_faulty_call_is_told_what_to_do(bench, name, arguments, advice):
    faulty, sound = await bench.run(ToolCall("a", name, arguments), call("recall", ref="out-1"))
    assert faulty.status == "error" and advice in faulty.text
    assert sound.text == "|out-1|0"
    assert not bench.asked


async def test_a_tool_that_was_not_offered_does_not_run(trusted):
    trusted.off.append("shell")
    assert "not available now" in (await trusted.call("shell", command="touch ran")).text
    assert not (trusted.folder / "ran").exists()


VALUES = st.text("a/.*[{},\\~\0\n!é ", max_size=8) | st.integers() | st.floats() | st.none()


def test_any_call_gets_one_result(bench):
    @settings(derandomize=True, max_examples=200, deadline=None)
    @given(st.sampled_from(sorted(ARGUMENTS)), st.data())
    def check(name, data):
        given = {field: data.draw(VALUES) for field in ARGUMENTS[name].__struct_fields__}
        (output,) = asyncio.run(bench.run(call(name, **given)))
        assert output.text and "Traceback" not in output.text

    check()
    assert not list(bench.folder.iterdir())


async def test_results_come_in_order_and_a_read_waits_for_the_write_before_it(trusted):
    outputs = await trusted.run(
        call("write_file", path="a", content="1"),
        call("search", pattern="1"),
        call("read_file", path="a"),
        call("shell", command="sleep 0.1; printf 2 > a"),
        call("read_file", path="a"),
        call("update_plan", plan="- [x] done"),
    )
    assert [outputs[n].text for n in (1, 2, 4)] == ["a:1:1", "1", "2"]
    assert trusted.plan == "- [x] done"


@pytest.mark.parametrize("room", range(200, 3_000, 150))
def test_a_narrowed_set_fits_its_share_and_says_so(bench, room):
    offer = bench.toolbox.offer(bench.terms(room=room, system_tokens=20))
    names = [spec.name for spec in offer.specs]
    assert sum(map(cost, offer.specs)) + 20 <= room / 4
    assert not names or "recall" in names
    assert all((spec.name in offer.notice) != (spec.name in names) for spec in BUILT_IN)


def test_narrowing_keeps_what_the_user_allowed(folder):
    assert Workbench(folder, room=1_200).offered() == ["read_file", "search", "recall"]
    assert "shell" in Workbench(folder, room=1_100, allow=("shell",)).offered()


def test_long_instructions_do_not_take_the_tools_away(bench):
    assert len(bench.offered(room=7_168, system_tokens=2_500)) == len(BUILT_IN)


def test_the_last_resort_and_the_switches(bench, folder):
    assert bench.offered(narrowed=True) == ["recall"]
    assert Workbench(folder, enabled=False).offered() == []
    rows = bench.toolbox.costs(bench.terms(room=1_100, off=("search",)), cost)
    states = {row.name: row.state for row in rows}
    assert [states[name] for name in ("recall", "search", "shell")] == ["on", "off", "narrowed"]


def test_nothing_heavy_is_imported_without_a_server(folder):
    program = """
import asyncio, sys
from pathlib import Path
from ctxchat.core import attachments
from ctxchat.core.config.settings import Settings
from ctxchat.core.tools.toolbox import McpServers, Toolbox

async def main():
    servers = McpServers(Settings(), Path.cwd(), print)
    Toolbox(Settings(), Path.cwd(), servers, None)
    servers.start()
    await servers.ready()
    await servers.close()

asyncio.run(main())
print(*{"mcp", "PIL", "pypdf", "pathspec", "chardetng_py", "httpx"} & set(sys.modules))
"""
    assert subprocess.check_output([sys.executable, "-c", program], cwd=folder).strip() == b""
