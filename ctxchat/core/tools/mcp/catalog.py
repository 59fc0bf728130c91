"""A server's tools, with names and schemas that every provider accepts."""

import re
import zlib
from typing import Any

from ctxchat.core.messages import ToolCall, ToolSpec, Value
from ctxchat.core.tools.arguments import parse_object, refusal
from ctxchat.core.tools.mcp import schemas

_LONGEST_NAME = 64


class McpTool(Value, frozen=True):
    """One tool of an MCP server."""

    server: str
    name: str  # as its server knows it
    spec: ToolSpec  # as the model does
    # Each argument by the name that the model knows, with its own name and its whole schema.
    parameters: dict[str, tuple[str, schemas.Schema]]

    def arguments_of(self, call: ToolCall) -> dict[str, Any]:
        """What to send to the server. Servers often act on a wrong type instead of refusing it."""
        arguments, problems = {}, []
        for given, value in parse_object(call, self.spec).items():
            name, schema = self.parameters.get(given, (given, {}))
            problem = next(schemas.type_errors(value, schema, given), "")
            if not problem:
                arguments[name] = value
            elif value is not None or given in self.spec.parameters.get("required", ()):
                problems.append(problem)  # A null otherwise stands for an argument left out.
        if problems:
            raise refusal(f"Wrong arguments ({'; '.join(problems)})", self.spec)
        return arguments


def adopt(server: str, listed: ToolSpec) -> McpTool:
    whole = schemas.as_one_object(schemas.expanded(listed.parameters))
    parameters = {_valid_key(name): (name, part) for name, part in whole["properties"].items()}
    properties = {key: schemas.portable(part) for key, (_, part) in parameters.items()}
    schema = {"type": "object", "properties": properties}
    if whole["required"]:
        schema["required"] = [_valid_key(name) for name in whole["required"]]
    description = listed.description.strip() or listed.name
    spec = ToolSpec(_valid_name(server, listed.name), description, schema)
    return McpTool(server, listed.name, spec, parameters)


def _valid_key(name: str) -> str:
    """Anthropic refuses an argument's name such as `$filter`."""
    key = re.sub(r"[^A-Za-z0-9_.-]", "_", name)
    return key if key == name and 0 < len(key) <= _LONGEST_NAME else _made_unique(key, name)


def _valid_name(server: str, tool: str) -> str:
    wanted = f"{server}__{tool}"
    name = re.sub(r"[^A-Za-z0-9_-]", "_", wanted if re.match("[A-Za-z]", wanted) else f"m{wanted}")
    # With "__" in a server's name, two servers could spell the same name.
    if name == wanted and len(name) <= _LONGEST_NAME and not re.search("__|_$", server):
        return name
    return _made_unique(name, (server, tool))


def _made_unique(name: str, original: object) -> str:
    return f"{name[: _LONGEST_NAME - 9]}_{zlib.crc32(ascii(original).encode()):08x}"
