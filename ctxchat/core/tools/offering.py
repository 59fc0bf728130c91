"""Which tools a request offers: as many as their share of the room holds.

MCP tools that do not fit are listed in an index, from which the model takes them with `load_tools`.
"""

import re
from collections.abc import Collection, Iterator, Sequence
from itertools import accumulate, groupby

from ctxchat.core.messages import ToolSpec
from ctxchat.core.text import counted, one_line
from ctxchat.core.tools.arguments import Arguments, schema_of
from ctxchat.core.tools.builtin import BUILT_IN
from ctxchat.core.tools.contract import Host, Offer, Output, Terms
from ctxchat.core.tools.mcp.catalog import McpTool

LOADER = "load_tools"
_MOST_FOUND = 15
# With less room than this, the system prompt and the tools' descriptions take their brief forms.
SMALL_ROOM = 10_000
_MOST_SERVED = 128 - len(BUILT_IN)  # Chat Completions refuses a request with more tools.


def built_in_specs(terms: Terms) -> list[ToolSpec]:
    """In brief where the room is small, or where a long system prompt has left them little."""
    full = [tool.spec for tool in BUILT_IN.values()]
    if terms.room >= SMALL_ROOM and sum(map(terms.cost, full)) <= terms.built_in_share:
        return full
    return [tool.brief_spec for tool in BUILT_IN.values()]


def make_offer(terms: Terms, remote: Sequence[McpTool], allowed: Collection[str]) -> Offer:
    wanted = [spec for spec in built_in_specs(terms) if spec.name not in terms.off]
    if terms.narrowed:
        return Offer(terms, tuple(spec for spec in wanted if spec.name == "recall"))
    kept = _built_in(wanted, terms, allowed)
    served, notice = _served(
        [tool for tool in remote if not terms.is_off(tool.spec.name, tool.server)], terms
    )
    if left_out := [spec.name for spec in wanted if spec not in kept]:
        notice = (
            f"The window is small, so the tools are narrowed. Left out: {', '.join(left_out)}. "
            f"/tools chooses others. {notice}"
        )
    return Offer(terms, (*kept, *served), notice.strip())


def _built_in(wanted: list[ToolSpec], terms: Terms, allowed: Collection[str]) -> list[ToolSpec]:
    def priority(spec: ToolSpec) -> tuple[bool, bool, int]:
        return spec.name != "recall", spec.name not in allowed, BUILT_IN[spec.name].rank

    kept = _fitting(sorted(wanted, key=priority), terms.built_in_share, terms)
    return [spec for spec in wanted if spec in kept]


def _fitting(specs: list[ToolSpec], share: int, terms: Terms) -> list[ToolSpec]:
    """The longest start of the list that costs at most `share`."""
    totals = accumulate(map(terms.cost, specs))
    return specs[: next((n for n, total in enumerate(totals) if total > share), len(specs))]


def _served(tools: list[McpTool], terms: Terms) -> tuple[list[ToolSpec], str]:
    specs, share = [tool.spec for tool in tools], terms.room // 10
    if len(specs) > _MOST_SERVED:
        schemas = f"{len(specs):,} MCP tools are more than one request may hold"
    elif len(_fitting(specs, share, terms)) < len(specs):
        schemas = f"The schemas of {counted(len(tools), 'MCP tool')} take over a tenth of the room"
    else:
        return specs, ""
    loaders = (_loader_spec(index) for index in _indexes(tools))
    loader = next((spec for spec in loaders if terms.cost(spec) <= share), None)
    if loader is None:
        return [], f"{schemas}. Even their index is too large, so they are left out."
    by_name = {spec.name: spec for spec in specs}
    newest = [by_name[name] for name in dict.fromkeys(reversed(terms.loaded)) if name in by_name]
    loadable = [spec for spec in newest if terms.cost(spec) <= terms.loaded_share]
    loaded = _fitting(loadable[: _MOST_SERVED - 1], terms.loaded_share, terms)[::-1]
    return [loader, *loaded], f"{schemas}, so the model gets an index and loads what it needs."


def _indexes(tools: list[McpTool]) -> Iterator[str]:
    """From the most telling to the shortest."""
    if len(tools) <= 500:
        yield "\n".join(f"{t.spec.name}: {one_line(t.spec.description, 60)}" for t in tools)
    servers = {name: list(group) for name, group in groupby(tools, lambda tool: tool.server)}
    if len(tools) <= 2_000:
        yield "\n".join(
            f"{name}: {', '.join(tool.name for tool in own)}" for name, own in servers.items()
        )
    yield ", ".join(f"{name}: {counted(len(own), 'tool')}" for name, own in servers.items())


class LoadTools(Arguments, frozen=True):
    """The arguments of `load_tools`."""

    names: tuple[str, ...] = ()
    query: str = ""


def _loader_spec(index: str) -> ToolSpec:
    description = f"Load tools by name before calling them, or find some by query.\n{index}"
    return ToolSpec(LOADER, description, schema_of(LoadTools))


async def load(wanted: LoadTools, tools: Sequence[McpTool], terms: Terms, host: Host) -> Output:
    if not wanted.names:
        return _find(wanted.query, tools)
    loaded: dict[str, int] = {}
    problems = []
    for name in dict.fromkeys(wanted.names):
        named = [t for t in tools if name in (t.spec.name, t.name, f"{t.server}__{t.name}")]
        if not named:
            problems.append(f"There is no tool {one_line(name, 80)}; find one by query.")
        for spec in (tool.spec for tool in named):
            if sum(loaded.values()) + terms.cost(spec) <= terms.loaded_share:
                loaded[spec.name] = terms.cost(spec)
            else:
                why = "beside the others; load it later" if loaded else "in this model's window"
                problems.append(f"{spec.name} does not fit {why}.")
    if not loaded:
        return Output("\n".join(problems), "error")
    await host.load_tools(tuple(loaded))
    return Output("\n".join([f"Loaded, and ready to call: {', '.join(loaded)}.", *problems]))


def _find(query: str, tools: Sequence[McpTool]) -> Output:
    found = _matching(query, tools, _MOST_FOUND)
    lines = [f"{tool.spec.name}: {one_line(tool.spec.description, 120)}" for tool in found]
    if not lines:
        return Output("No tool matches. Try other words.")
    return Output("\n".join(["Load any of these by name:", *lines]))


def _matching(query: str, tools: Sequence[McpTool], limit: int) -> list[McpTool]:
    """Those whose name and description hold the most of the query's words."""
    words = set(re.findall(r"[^\W_]+", query.lower())[:30])

    def score(tool: McpTool) -> int:
        name, description = tool.spec.name.lower(), tool.spec.description.lower()
        return sum(2 * (word in name) + (word in description) for word in words)

    return sorted((t for t in tools if score(t) or not words), key=score, reverse=True)[:limit]
