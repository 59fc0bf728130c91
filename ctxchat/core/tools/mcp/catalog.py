"""A server's tools, with names and schemas that every provider accepts."""

import re
import zlib
from typing import Any

from ctxchat.core.messages import ToolSpec, Value

_LONGEST_NAME = 64
_COMBINERS = ("allOf", "anyOf", "oneOf")
_REFUSED_AT_THE_TOP = frozenset({*_COMBINERS, "not", "enum", "$schema", "$id", "title", "required"})


class McpTool(Value, frozen=True):
    """One tool of an MCP server."""

    server: str
    name: str  # as its server knows it
    spec: ToolSpec  # as the model does


def adopt(server: str, listed: ToolSpec) -> McpTool:
    name = _valid_name(server, listed.name)
    description = listed.description.strip() or listed.name
    return McpTool(server, listed.name, ToolSpec(name, description, _plain(listed.parameters)))


def _valid_name(server: str, tool: str) -> str:
    wanted = f"{server}__{tool}"
    name = re.sub(r"[^A-Za-z0-9_-]", "_", wanted if re.match("[A-Za-z]", wanted) else f"m{wanted}")
    # With "__" in a server's name, two servers could spell the same name.
    if name == wanted and len(name) <= _LONGEST_NAME and not re.search("__|_$", server):
        return name
    return f"{name[: _LONGEST_NAME - 9]}_{zlib.crc32(ascii((server, tool)).encode()):08x}"


def _plain(schema: dict[str, Any]) -> dict[str, Any]:
    """One object with properties. The server still checks whatever this leaves out."""
    branches = [branch for key in _COMBINERS for branch in _typed(schema, key, list)]
    properties: dict[str, Any] = {}
    for part in (*branches, schema):
        properties |= _typed(part, "properties", dict)
    plain = {key: value for key, value in schema.items() if key not in _REFUSED_AT_THE_TOP}
    plain |= {"type": "object", "properties": properties}
    required = [name for name in properties if name in _typed(schema, "required", list)]
    return plain | {"required": required} if required else plain


def _typed(schema: object, key: str, kind: type) -> Any:
    value = schema.get(key) if isinstance(schema, dict) else None
    return value if isinstance(value, kind) else kind()
