"""The `load_tools` tool, by which a model gets at tools that are only in the index."""

import re
from collections.abc import Sequence

from ctxchat.core.messages import ToolSpec
from ctxchat.core.text import one_line
from ctxchat.core.tools.arguments import Arguments, schema_of
from ctxchat.core.tools.contract import Host, Output, Terms
from ctxchat.core.tools.mcp.catalog import McpTool

LOADER = "load_tools"
_MOST_FOUND = 15


class LoadTools(Arguments, frozen=True):
    """The arguments of `load_tools`."""

    names: tuple[str, ...] = ()
    query: str = ""


def loader_spec(index: str) -> ToolSpec:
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
