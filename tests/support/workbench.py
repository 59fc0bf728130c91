"""A toolbox with a scripted user, for tests of the tools alone."""

import asyncio
import json
from pathlib import Path

import psutil

from ctxchat.core.config.settings import Settings, ToolSettings
from ctxchat.core.errors import UsageError
from ctxchat.core.events import Decision
from ctxchat.core.messages import ToolCall
from ctxchat.core.tools.contract import Output, Terms
from ctxchat.core.tools.mcp.server import McpServers
from ctxchat.core.tools.toolbox import Toolbox

ONCE, SESSION, DENY = Decision("once"), Decision("session"), Decision("deny")
_SLEEPER = """sh -c 'trap "" TERM; echo $$ > p; mv p pid; exec sleep 300'"""
# Each command starts a process outside its own group, which writes its id to the file "pid".
ESCAPING = [
    f"timeout 600 {_SLEEPER} | tail",
    f"setsid {_SLEEPER} & wait",
    f"(setsid {_SLEEPER} > /dev/null 2>&1 &); sleep 300",
    f"(env -i setsid {_SLEEPER} > /dev/null 2>&1 &); sleep 300",
]


def cost(spec):
    return len(json.dumps([spec.name, spec.description, spec.parameters])) // 4


class Workbench:
    def __init__(self, folder, *, allow=(), room=100_000, mcp=None, **tools):
        self.folder = Path(folder)
        self.room = room
        self.decision = DENY
        self.while_asking = lambda request: None
        self.asked, self.events, self.off, self.loaded = [], [], [], []
        self.plan, self.sightings = "", []
        self.settings = Settings(tools=ToolSettings(allow=allow, **tools), mcp=mcp or {})
        self.servers = McpServers(self.settings, self.folder, self.emit)
        self.new_session()

    def new_session(self):
        self.toolbox = Toolbox(self.settings, self.folder, self.servers, self)

    async def approve(self, request):
        self.asked.append(request)
        self.while_asking(request)
        return self.decision

    def emit(self, event):
        self.events.append(event)

    async def set_plan(self, plan):
        if len(plan) > 1_000:
            raise UsageError("The plan is too long.")
        self.plan = plan

    async def load_tools(self, names):
        self.loaded += names

    def recall(self, query, ref, offset, everywhere):
        return Output(f"{query}|{ref}|{offset}"), False

    def check_not_steered(self):
        pass

    async def keep_versions(self, change, before, after):
        pass

    def seen(self, path):
        own = [seen for seen in self.sightings if seen.path == path]
        return [seen for seen in own if seen.hash == own[-1].hash]

    def fit(self, text):
        return len(text)

    def terms(self, **changes):
        usual = {"room": self.room, "system_tokens": 120, "cost": cost}
        return Terms(**usual | {"off": self.off, "loaded": self.loaded} | changes)

    def offered(self, **changes):
        return [spec.name for spec in self.toolbox.offer(self.terms(**changes)).specs]

    def told(self, kind):
        return [event for event in self.events if isinstance(event, kind)]

    async def run(self, *calls):
        offer = self.toolbox.offer(self.terms())
        outputs = []
        async for _, output in self.toolbox.run(calls, offer):
            outputs.append(output)
            self.sightings += output.seen
        return outputs

    async def call(self, name, /, **arguments):
        return (await self.run(call(name, **arguments)))[0]

    async def text(self, name, /, **arguments):
        output = await self.call(name, **arguments)
        assert output.status == "ok", output.text
        return output.text

    def write(self, files):
        for name, content in files.items():
            path = self.folder / name
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_bytes(content.encode() if isinstance(content, str) else content)


def call(name, /, **arguments):
    return ToolCall("call00001", name, json.dumps(arguments))


async def until(condition):
    async with asyncio.timeout(30):
        while not condition():
            await asyncio.sleep(0.01)


def gone(pid):
    try:
        return psutil.Process(pid).status() == psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return True
