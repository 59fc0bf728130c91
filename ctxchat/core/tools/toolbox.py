"""A session's tools: what is offered, and one result for every call."""

import asyncio
import json
from collections import deque
from collections.abc import AsyncGenerator, Callable, Collection, Sequence
from functools import partial
from pathlib import Path

from msgspec.structs import replace

from ctxchat.core.config.settings import Settings
from ctxchat.core.entries import ResultStatus
from ctxchat.core.errors import UsageError
from ctxchat.core.events import ToolStarted
from ctxchat.core.files.redaction import Redactor
from ctxchat.core.messages import ToolCall, ToolSpec
from ctxchat.core.text import one_line, well_formed
from ctxchat.core.threads import in_thread, uninterrupted
from ctxchat.core.tools.approvals import DeniedError, Permit
from ctxchat.core.tools.arguments import parse_as
from ctxchat.core.tools.builtin import BUILT_IN
from ctxchat.core.tools.contract import (
    Host,
    Offer,
    Output,
    SteeredError,
    Terms,
    ToolCost,
    ToolState,
)
from ctxchat.core.tools.grants import Grants
from ctxchat.core.tools.mcp.catalog import McpTool
from ctxchat.core.tools.mcp.server import McpServers
from ctxchat.core.tools.offering import LOADER, LoadTools, built_in_specs, load, make_offer
from ctxchat.core.tools.patterns import pattern_words, split_rule
from ctxchat.core.tools.processes import Keys
from ctxchat.core.tools.shell import Shell, run_command
from ctxchat.core.tools.tool import Context, Step

_READS = frozenset(name for name, tool in BUILT_IN.items() if tool.read_only)
_TAKE_PATTERNS = [name for name, tool in BUILT_IN.items() if tool.takes_patterns]
_SIDE_BY_SIDE = 6
_STEERED = "Not run: the user sent a message first. Call again if it still applies."


def own_call(command: str) -> ToolCall:
    """The call that stands for the user's `!command`, in events and for `unfinished`."""
    return ToolCall("own", "shell", json.dumps({"command": command}, ensure_ascii=False))


def allow_warnings(settings: Settings) -> list[str]:
    """A warning for each entry of `tools.allow` that can match nothing."""
    problems = ((rule, _rule_problem(rule, settings)) for rule in settings.tools.allow)
    return [f"--allow {one_line(rule, 80)} {problem}" for rule, problem in problems if problem]


def _rule_problem(rule: str, settings: Settings) -> str:
    name, pattern = split_rule(rule)
    if name not in BUILT_IN and not any(server in name for server in settings.mcp):
        known = ", ".join([*BUILT_IN, *settings.mcp])
        return f"names no tool. Try {known}, or a pattern such as shell(git log *)."
    if pattern is None:
        return ""
    if name not in _TAKE_PATTERNS:
        return f"allows nothing, as only {' and '.join(_TAKE_PATTERNS)} can have a pattern."
    words = pattern_words(pattern)
    if not words or {"&&", "||", "|", ";", ">"} & set(words):
        return "allows nothing. A pattern is the words of one command, as in shell(git log *)."
    return ""


class Toolbox:
    """Offers tools and runs their calls for one session, with that session's grants."""

    def __init__(self, settings: Settings, folder: Path, servers: McpServers, host: Host) -> None:
        self._settings = settings
        self._folder = folder
        self._servers = servers
        self._host = host
        self._keys = Keys(settings)
        self.grants = Grants(host, folder, settings.tools.allow, self._names_of)
        self._one_at_a_time = asyncio.Lock()
        self._started: set[ToolCall] = set()
        self._interrupted: dict[ToolCall, Output] = {}  # what cancelled calls had done by then

    @property
    def redactor(self) -> Redactor:
        return self._keys.redactor

    def offer(self, terms: Terms) -> Offer:
        """Changes nothing, so any thread may call it for any model."""
        if not self._settings.tools.enabled:
            return Offer(terms)
        allowed = {split_rule(rule)[0] for rule in self._settings.tools.allow}
        return make_offer(terms, self._servers.tools, allowed)

    def costs(self, terms: Terms, cost: Callable[[ToolSpec], int]) -> list[ToolCost]:
        """A row for each tool, and one for each server that has none to show."""
        offer = self.offer(terms)
        offered = {spec.name: spec for spec in offer.specs}

        def row(spec: ToolSpec, server: str = "", problem: str = "") -> ToolCost:
            state: ToolState = "deferred" if server and LOADER in offered else "narrowed"
            if spec.name in terms.off or server in terms.off or not self._settings.tools.enabled:
                state = "off"
            state = "on" if spec.name in offered else state
            return ToolCost(spec.name, server, cost(spec), state, problem)

        rows = [row(spec) for spec in built_in_specs(terms)]
        rows += [row(offered[LOADER])] if LOADER in offered else []
        for name, server in self._servers.by_name.items():
            own = [row(tool.spec, name, server.problem) for tool in server.tools]
            rows += own or [ToolCost(name, name, 0, "off", server.problem or "it has no tools")]
        return rows

    async def run(
        self, calls: Sequence[ToolCall], offer: Offer
    ) -> AsyncGenerator[tuple[ToolCall, Output], None]:
        """One output for each call, in order. Neighbouring reads run side by side."""
        self._started.clear()
        self._interrupted.clear()
        waiting = deque(calls)
        running: deque[tuple[ToolCall, asyncio.Task[Output]]] = deque()
        try:
            while waiting or running:
                while waiting and _may_join(waiting[0], [call for call, _ in running]):
                    call = waiting.popleft()
                    running.append((call, asyncio.create_task(self._answer(call, offer))))
                await asyncio.wait([running[0][1]])
                call, task = running.popleft()
                yield call, task.result()
        finally:
            await self._cancel(running)

    def unfinished(self, call: ToolCall) -> Output:
        """The result of a call that `run` was cancelled before giving."""
        if output := self._interrupted.pop(call, None):
            return _storable(output)
        if call in self._started and call.name not in _READS:
            return Output("Cancelled by the user; it may have taken effect.", "cancelled")
        return Output("Cancelled by the user before it ran.", "cancelled")

    async def run_own(self, command: str) -> Output:
        call = own_call(command)
        self._host.emit(ToolStarted(call))
        try:
            return _storable(await run_command(Shell(command), self._context(call)))
        except UsageError as error:
            return Output(str(error), "error")

    def _names_of(self, tool: str) -> set[str]:
        servers = (each.server for each in self._servers.tools if each.spec.name == tool)
        # A server that is called "shell" must not be allowed along with the built-in tool.
        return {tool, *(server for server in servers if server not in BUILT_IN)}

    async def _cancel(self, running: Collection[tuple[ToolCall, asyncio.Task[Output]]]) -> None:
        for call, task in running:
            if not task.cancel() and not task.cancelled():
                self._interrupted[call] = task.result()
        if running:
            await uninterrupted(asyncio.wait([task for _, task in running]))

    async def _answer(self, call: ToolCall, offer: Offer) -> Output:
        try:
            async with self._one_at_a_time:  # Questions come in the order of the calls.
                step = await in_thread(self._prepare, call, offer)
                await self.grants.require(call, step.permit)
            self._host.check_not_steered()
            self._started.add(call)
            self._host.emit(ToolStarted(call))
            return _storable(await step.perform())
        except SteeredError:
            return Output(_STEERED, "cancelled")
        except UsageError as error:
            status: ResultStatus = "denied" if isinstance(error, DeniedError) else "error"
            return _storable(Output(str(error), status))

    def _context(self, call: ToolCall) -> Context:
        interrupted = partial(self._interrupted.__setitem__, call)
        require = partial(self._require, call)
        return Context(
            call, self._settings, self._folder, self._host, self._keys, interrupted, require
        )

    async def _require(self, call: ToolCall, permit: Permit) -> None:
        async with self._one_at_a_time:
            await self.grants.require(call, permit)

    def _prepare(self, call: ToolCall, offer: Offer) -> Step:
        if call.problem:
            raise UsageError(call.problem)
        specs, terms = {spec.name: spec for spec in offer.specs}, offer.terms
        spec = specs.get(call.name)
        if spec and (built_in := BUILT_IN.get(call.name)):
            return built_in.prepare(parse_as(built_in.arguments, call, spec), self._context(call))
        remote = [t for t in self._servers.tools if not terms.is_off(t.spec.name, t.server)]
        if spec and call.name == LOADER:
            return Step(partial(load, parse_as(LoadTools, call, spec), remote, terms, self._host))
        tool = next((tool for tool in remote if tool.spec.name == call.name), None)
        if spec and tool:
            return self._mcp_step(call, tool)
        raise UsageError(_not_offered(call.name, specs, known=bool(tool)))

    def _mcp_step(self, call: ToolCall, tool: McpTool) -> Step:
        arguments = tool.arguments_of(call)
        question = f"Call {one_line(tool.name, 80)} on the MCP server {tool.server}?"
        detail = json.dumps(arguments, indent=2, ensure_ascii=False)
        permit = Permit(question, detail, "json", f"every call of {tool.spec.name}")

        async def perform() -> Output:
            output = await self._servers.by_name[tool.server].call(tool.name, arguments)
            return replace(output, text=self._keys.hide(output.text))

        return Step(perform, permit)


def _may_join(call: ToolCall, running: list[ToolCall]) -> bool:
    return not running or (len(running) < _SIDE_BY_SIDE and {call.name, running[0].name} <= _READS)


def _not_offered(name: str, specs: Collection[str], *, known: bool) -> str:
    if known and LOADER in specs:
        return f'{name} is not loaded. Call {LOADER} with names ["{name}"] first.'
    if known or name in BUILT_IN:
        problem = f"{name} is not available now"
    else:
        problem = f"There is no tool {one_line(name, 80)!r}"
    others = one_line(", ".join(specs), 600)
    return f"{problem}. " + (f"The tools are: {others}." if others else "Answer without tools.")


def _storable(output: Output) -> Output:
    """Replaces the characters that SQLite or a provider would refuse."""
    text = well_formed(output.text)
    return replace(output, text=text.replace("\0", "␀"))
