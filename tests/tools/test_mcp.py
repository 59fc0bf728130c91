import asyncio
import json
import re
import socket
import threading
from contextlib import asynccontextmanager

import psutil
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from ctxchat.core import paths
from ctxchat.core.config.load import load_settings
from ctxchat.core.config.settings import McpSettings
from ctxchat.core.errors import UsageError
from ctxchat.core.events import Noticed, ToolStarted
from ctxchat.core.messages import ToolSpec
from ctxchat.core.tools.mcp.catalog import adopt
from tests.support.mcp_server import configured
from tests.support.workbench import DENY, SESSION, Workbench, call, cost, gone, until


@asynccontextmanager
async def serving(folder, *, room=100_000, allow=("s",), **servers):
    bench = Workbench(folder, room=room, allow=allow, mcp=servers)
    bench.servers.start()
    try:
        await bench.servers.ready()
        yield bench
    finally:
        await bench.servers.close()


def problems(bench):
    return {
        row.server: row.problem for row in bench.toolbox.costs(bench.terms(), cost) if row.problem
    }


async def test_every_page_of_tools_is_offered_and_callable(folder):
    async with serving(folder, s=configured("circular")) as bench:
        names = [name for name in bench.offered() if name.startswith("s__")]
        assert len(names) == 9
        assert await bench.text(names[-1], text="hi") == "a.b/ç: hi"
        assert (await bench.call("s__fail")).status == "error"
        assert (await bench.call("s__picture")).images[0].width == 1
        assert len(await bench.text("s__big")) == 2_040_000
        await bench.text("s__grow")
        await until(lambda: "s__grown" in bench.offered())


async def test_a_call_asks_first_with_its_arguments(folder):
    async with serving(folder, allow=("s__fail",), s=configured()) as bench:
        assert (await bench.call("s__echo", text="hi")).status == "denied"
        assert json.loads(bench.asked[0].detail) == {"text": "hi"}
        bench.decision = SESSION
        await bench.text("s__echo")
        bench.decision = DENY
        await bench.text("s__echo", text="again")
        assert (await bench.call("s__big")).status == "denied"
        assert (await bench.call("s__fail")).status == "error"
        bench.off.append("s")
        assert not [name for name in bench.offered() if "__" in name]


async def test_a_server_gets_only_its_own_variables_and_ends_with_the_chat(folder, monkeypatch):
    monkeypatch.setenv("OPENAI_API_KEY", "sk-test-0123456789")
    monkeypatch.setenv("MINE", "value")
    network = {"HTTPS_PROXY": "http://127.0.0.1:1", "no_proxy": "a", "NODE_EXTRA_CA_CERTS": "b"}
    for name, value in network.items():
        monkeypatch.setenv(name, value)
    own = {"TOKEN": "${MINE}", "ALSO": "${env:MINE} ${UNSET:-else} ${workspaceFolder}"}
    async with serving(folder, s=configured(env=own)) as bench:
        seen = json.loads(await bench.text("s__environment"))
        echoed = await bench.text("s__echo", text="sk-test-0123456789")
    assert echoed == "echo: [OPENAI_API_KEY hidden]"
    assert seen["env"]["TOKEN"] == "value" and "OPENAI_API_KEY" not in seen["env"]
    assert seen["env"]["ALSO"] == f"value else {folder}" and network.items() <= seen["env"].items()
    assert seen["cwd"] != str(folder)
    assert gone(seen["pid"])


async def test_bad_servers_are_named_and_block_nothing(folder, capfd):
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        bad = {
            "silent": configured("silent", timeout=0.5),
            "dead": configured("dead", env={"TOKEN": "t0ps3cr3t-token"}),
            "missing": McpSettings(command="./no-such-program"),
            "blank": McpSettings(),
            "unset": configured(env={"TOKEN": "${NO_SUCH_VARIABLE}"}),
            "refusing": McpSettings(url=f"http://127.0.0.1:{closed.getsockname()[1]}/mcp"),
            "garbled": McpSettings(url="not a url"),
        }
        async with serving(folder, s=configured("noisy"), **bad) as bench:
            assert await bench.text("s__echo", text="hi") == "echo: hi"
            await until(lambda: "still connecting" not in problems(bench).values())
            found = problems(bench)
    assert found.keys() == bad.keys()
    assert "no answer in 0.5 s" in found["silent"]
    assert "the token [hidden] has expired" in found["dead"]
    assert "no-such-program" in found["missing"] and "NO_SUCH_VARIABLE" in found["unset"]
    warnings = [notice.text for notice in bench.told(Noticed) if notice.level == "warning"]
    assert sorted(text.split()[2] for text in warnings) == sorted(bad)
    assert capfd.readouterr() == ("", "")


async def test_one_that_never_answers_is_left_behind_and_ended(folder, monkeypatch):
    monkeypatch.setattr("ctxchat.core.tools.mcp.server.READY_SECONDS", 0.1)
    before = set(psutil.Process().children())
    async with serving(folder, s=configured("stuck")) as bench:
        assert "has not answered" in bench.told(Noticed)[0].text
        await bench.text("list_files")
        await until(lambda: set(psutil.Process().children()) - before)
        (child,) = set(psutil.Process().children()) - before
    assert gone(child.pid)


async def test_a_server_outlives_a_hung_call_and_is_restarted_after_dying(folder):
    async with serving(folder, s=configured(timeout=1.5)) as bench:
        offered = bench.offered()
        running = asyncio.create_task(bench.run(hang := call("s__hang")))
        await until(lambda: bench.told(ToolStarted))
        running.cancel()
        await asyncio.wait([running])
        assert "may have taken effect" in bench.toolbox.unfinished(hang).text
        assert "no answer in 1.5 s" in (await bench.call("s__hang")).text
        assert "MCP server s failed" in (await bench.call("s__die")).text
        assert "stopped" in problems(bench)["s"] and bench.offered() == offered
        assert await bench.text("s__echo", text="back") == "echo: back"
        assert not problems(bench)


@pytest.mark.parametrize("room", [1_792, 14_336, 50_000])
async def test_many_schemas_become_an_index(folder, room):
    async with serving(folder, room=room, s=configured("many")) as bench:
        offer = bench.toolbox.offer(bench.terms())
        assert offer.specs[-1].name == "load_tools" and "index" in offer.notice
        assert cost(offer.specs[-1]) <= room / 10
        assert "load_tools" in (await bench.call("s__manage_item_42")).text
        found = await bench.text("load_tools", query="ledger42")
        assert found.splitlines()[1].startswith("s__manage_item_42:")
        assert (await bench.call("load_tools", names=["nothing"])).status == "error"
        for n in [*range(100), 0]:
            await bench.text("load_tools", names=[f"manage_item_{n}"])
            assert bench.offered()[-1] == f"s__manage_item_{n}"
        assert await bench.text("s__manage_item_0", text="hi") == "manage_item_0: hi"
        rows = [row for row in bench.toolbox.costs(bench.terms(), cost) if row.server]
        assert {row.state for row in rows} == {"on", "deferred"}
        assert sum(row.tokens for row in rows if row.state == "on") <= room / 4


async def test_an_offer_for_another_model_does_not_change_what_can_be_loaded(folder):
    async with serving(folder, room=50_000, s=configured("many")) as bench:
        offer = bench.toolbox.offer(bench.terms())
        bench.toolbox.offer(bench.terms(room=500))
        loading = [call("load_tools", names=["manage_item_1"])]
        assert [output.status async for _, output in bench.toolbox.run(loading, offer)] == ["ok"]


@pytest.fixture
def http_server(request):
    import uvicorn
    from mcp.server import MCPServer
    from starlette.responses import Response

    server = MCPServer("adder", log_level="CRITICAL")

    @server.tool()
    def add(a: int, b: int) -> int:
        return a + b

    is_old = getattr(request, "param", "") == "sse"
    app = server.sse_app(sse_path="/mcp") if is_old else server.streamable_http_app()

    async def guarded(scope, receive, send):
        known = scope["type"] != "http" or (b"authorization", b"Bearer right") in scope["headers"]
        await (app if known else Response(status_code=401))(scope, receive, send)

    runner = uvicorn.Server(uvicorn.Config(guarded, log_config=None, timeout_graceful_shutdown=1))
    with socket.create_server(("127.0.0.1", 0)) as listener:
        thread = threading.Thread(target=runner.run, args=([listener],))
        thread.start()
        yield f"http://127.0.0.1:{listener.getsockname()[1]}/mcp", runner
        runner.should_exit = True
        thread.join()


@pytest.mark.parametrize("http_server", ["http", "sse"], indirect=True)
async def test_either_transport_is_found(folder, http_server):
    url, headers = http_server[0], {"Authorization": "Bearer right"}
    servers = {kind: McpSettings(url=url, headers=headers, type=kind) for kind in ("http", "sse")}
    servers["lost"] = McpSettings(url=f"{url}-gone", headers=headers)
    servers["stranger"] = McpSettings(url=url, type="sse")
    async with serving(folder, allow=("http", "sse"), **servers) as bench:
        assert [await bench.text(f"{kind}__add", a=2, b=3) for kind in ("http", "sse")] == ["5"] * 2
        await until(lambda: "still connecting" not in problems(bench).values())
        assert "404 to Streamable HTTP and 404 to SSE" in problems(bench)["lost"]
        assert "401; check its headers" in problems(bench)["stranger"]


async def test_over_http(folder, http_server, monkeypatch):
    url, runner = http_server
    monkeypatch.setenv("TOKEN", "right")
    good = McpSettings(url=url, headers={"Authorization": "Bearer ${TOKEN}"})
    async with serving(folder, s=good, stranger=McpSettings(url=url)) as bench:
        assert await bench.text("s__add", a=2, b=3) == "5"
        assert (await bench.call("s__add", a="x")).status == "error"
        await until(lambda: "401" in problems(bench)["stranger"])
        runner.should_exit = True
        await until(lambda: not runner.servers[0].is_serving())
        assert "MCP server s" in (await bench.call("s__add", a=2, b=3)).text


NAMES = st.text("a_.-1é ", min_size=1, max_size=4) | st.text("ab", min_size=60, max_size=70)


@settings(derandomize=True, max_examples=200)
@given(st.sets(st.tuples(NAMES, NAMES), max_size=20))
def test_names_are_distinct_and_valid_for_every_provider(pairs):
    names = {adopt(server, ToolSpec(tool, "", {})).spec.name for server, tool in pairs}
    assert len(names) == len(pairs)
    assert all(re.fullmatch("[A-Za-z][A-Za-z0-9_-]{0,63}", name) for name in names)


@pytest.mark.parametrize(
    "text",
    [
        '[mcpServers.a]\ncommand = "npx"\nargs = ["-y", "b c", 1]\nenv.N = 1\nautoApprove = []',
        "[mcp_servers.a]\ncommand = \"npx -y 'b c' 1\"\nenv = { N = '1' }\ndisabled = false",
        '[mcp.servers.a]\ncommand = ["npx", "-y", "b c", "1"]\nenvironment = { N = "1" }',
    ],
)
def test_a_server_as_a_readme_gives_it(text):
    assert loaded(text) == McpSettings(command="npx", args=("-y", "b c", "1"), env={"N": "1"})


def test_a_remote_server_as_a_readme_gives_it():
    text = '[mcp.a]\ntype = "streamable-http"\nserverUrl = "u"\nbearer_token_env_var = "T"\n'
    server = loaded(text + "disabled = true\nstartup_timeout_sec = 90\ntool_timeout_sec = 9")
    headers = {"Authorization": "Bearer ${T}"}
    assert server == McpSettings(url="u", type="http", headers=headers, enabled=False, timeout=90)
    assert not Workbench(".", mcp={"a": server}).servers.by_name


@pytest.mark.parametrize(
    ("text", "advice"),
    [
        ('retries = 1\n{"mcpServers": {"a": {"env": {"T": "hunter2"}}}}', "[mcp.a]\ncommand = "),
        ('[mcp]\ncommand = "hunter2"', "[mcp.NAME]\ncommand = "),
        ('[mcp.a]\nalwaysAllow = ["b"]', "tools.allow"),
        ("[mcp.a]\n[mcpServers.a]", "set twice"),
    ],
)
def test_any_other_form_is_shown_the_right_one(text, advice):
    with pytest.raises(UsageError) as refused:
        loaded(text)
    assert advice in str(refused.value) and "hunter2" not in str(refused.value)


def loaded(text):
    paths.config_file().parent.mkdir()
    paths.config_file().write_text(text)
    return load_settings().mcp["a"]
