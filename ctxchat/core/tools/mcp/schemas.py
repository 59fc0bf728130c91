"""JSON Schemas as servers write them, reduced to the part that every provider accepts.

One schema that a provider dislikes fails every request. What is taken out of a schema is put into
its description where the model needs it, and the server still checks the arguments in full.
"""

import json
import math
from collections.abc import Iterator
from typing import Any
from urllib.parse import unquote

from ctxchat.core.text import one_line

Schema = dict[str, Any]

_DEEPEST = 24
_MOST_NODES = 5_000  # References to references can multiply a small schema without end.
_TYPES = ("string", "integer", "number", "boolean", "array", "object", "null")
_PYTHON_TYPES = {bool: "boolean", int: "integer", float: "number", str: "string"}
_PYTHON_TYPES |= {list: "array", dict: "object", type(None): "null"}
_KEPT = ("minimum", "maximum")
_TOLD = ("default", "format", "pattern", "exclusiveMinimum", "exclusiveMaximum", "maxItems")


class _Expander:
    """Rewrites one schema without references or allOf, and with only well-formed keywords."""

    def __init__(self, root: Schema) -> None:
        self._root = root
        self._nodes_left = _MOST_NODES

    def expand(self, schema: object, followed: tuple[str, ...] = (), depth: int = 0) -> Schema:
        self._nodes_left -= 1
        if not isinstance(schema, dict):
            return {}
        if depth > _DEEPEST or self._nodes_left < 0:
            return _without_parts(schema)

        def inner(part: object) -> Schema:
            return self.expand(part, followed, depth + 1)

        own = _without_parts(schema)
        if properties := _typed(schema, "properties", dict):
            own["properties"] = {name: inner(part) for name, part in properties.items()}
        if isinstance(values := schema.get("additionalProperties"), dict) and values:
            own["additionalProperties"] = inner(values)
        if by_place := _typed(schema, "prefixItems", list) or _typed(schema, "items", list):
            own["items"] = inner({"anyOf": by_place})
        elif "items" in schema:
            own["items"] = inner(schema["items"])
        if branches := _typed(schema, "anyOf", list) or _typed(schema, "oneOf", list):
            own["anyOf"] = [inner(branch) for branch in branches]
        parts = [inner(part) for part in _typed(schema, "allOf", list)]
        if ref := _typed(schema, "$ref", str):
            # A schema that holds itself is spelled out once.
            at = _DEEPEST + 1 if ref in followed else depth + 1
            parts.append(self.expand(self._target(ref), (*followed, ref), at))
        return _merged([*parts, own])

    def _target(self, ref: str) -> object:
        """Only places within the schema are followed, never an address."""
        found: Any = self._root if ref == "#" or ref.startswith("#/") else None
        for step in unquote(ref).split("/")[1:]:
            if isinstance(found, list):
                found = {str(n): item for n, item in enumerate(found)}
            name = step.replace("~1", "/").replace("~0", "~")
            found = found.get(name) if isinstance(found, dict) else None
        return found


def expanded(schema: Schema) -> Schema:
    """The form that `portable` and `type_errors` take."""
    return _Expander(schema).expand(schema)


def _without_parts(schema: Schema) -> Schema:
    named = _typed(schema, "type", list) or [schema.get("type")]
    types = [str(name).lower() for name in named if str(name).lower() in _TYPES]
    own = {
        "type": types + ["null"] * bool(types and schema.get("nullable") is True),
        "description": _typed(schema, "description", str),
        "enum": [schema["const"]] if "const" in schema else _typed(schema, "enum", list),
        "required": [name for name in _typed(schema, "required", list) if isinstance(name, str)],
    }
    others = {key: schema[key] for key in (*_KEPT, *_TOLD) if schema.get(key) is not None}
    return {key: value for key, value in own.items() if value} | others


def _merged(parts: list[Schema]) -> Schema:
    merged = {key: value for part in parts for key, value in part.items()}
    if "properties" in merged:
        merged["properties"] = {k: v for p in parts for k, v in p.get("properties", {}).items()}
    if "required" in merged:
        merged["required"] = [name for part in parts for name in part.get("required", ())]
    return merged


def as_one_object(schema: Schema) -> Schema:
    """At the top, providers take no alternatives, so their properties are put side by side."""
    properties: Schema = {}
    for branch in schema.get("anyOf", ()):
        for name, part in as_one_object(branch)["properties"].items():
            same = properties.get(name, part) == part
            properties[name] = part if same else {"anyOf": [properties[name], part]}
    properties |= schema.get("properties", {})
    required = [name for name in properties if name in schema.get("required", ())]
    return {"type": ["object"], "properties": properties, "required": required}


def portable(schema: Schema) -> Schema:
    """Each value gets one type, each array its items, and only text is enumerated."""
    branches = [branch for branch in schema.get("anyOf", ()) if branch.get("type") != ["null"]]
    own = {key: value for key, value in schema.items() if key != "anyOf"}
    if len(branches) == 1:
        return portable(_merged([branches[0], own]))
    if branches and all("enum" in branch for branch in branches):
        return portable(own | {"enum": [value for branch in branches for value in branch["enum"]]})
    if branches and "properties" not in own:
        shared = {key: own[key] for key in ("type", "items") if key in own}
        made = (portable(shared | branch) for branch in branches)
        distinct = {repr(each): each for one in made for each in one.get("anyOf", [one])}
        return {"anyOf": list(distinct.values())} | _described(own, [])
    kind, *other_kinds = _types_of(own) or [""]
    result: Schema = {"type": kind} if kind else {}
    notes = [f"or {' or '.join(other_kinds)}"] if other_kinds else []
    choices = [value for value in own.get("enum", ()) if value is not None]
    if choices and kind == "string" and all(isinstance(c, str) and c for c in choices):
        result["enum"] = list(dict.fromkeys(choices))
    elif choices:
        notes.append(f"one of {json.dumps(choices, ensure_ascii=False)}")
    if kind == "array":
        result["items"] = portable(own.get("items", {}))
        if not result["items"].keys() & {"type", "anyOf"}:
            result["items"] = {"type": "string", "description": "Or any other JSON value"}
    elif kind == "object":
        result |= _members(own)
    elif kind in ("integer", "number"):
        result |= {key: own[key] for key in _KEPT if _is_plain_number(own.get(key))}
    return result | _described(own, notes)


def _types_of(schema: Schema) -> list[str]:
    implied = ["object"] * ("properties" in schema) + ["array"] * ("items" in schema)
    implied += [_type_name(value) for value in schema.get("enum", ())]
    return [name for name in dict.fromkeys(schema.get("type") or implied) if name != "null"]


def _members(schema: Schema) -> Schema:
    properties = {name: portable(part) for name, part in schema.get("properties", {}).items()}
    if not properties:  # Without this, llama.cpp would let the model write only "{}".
        values = portable(schema.get("additionalProperties", {}))
        return {"properties": {}, "additionalProperties": values or True}
    required = [name for name in properties if name in schema.get("required", ())]
    return {"properties": properties} | ({"required": required} if required else {})


def _described(schema: Schema, notes: list[str]) -> Schema:
    told = ((key, json.dumps(schema[key], ensure_ascii=False)) for key in _TOLD if key in schema)
    added = "; ".join([*notes, *(f"{key} {one_line(value, 120)}" for key, value in told)])
    text = " ".join(filter(None, [schema.get("description"), added and f"({added})"]))
    return {"description": text} if text else {}


def type_errors(value: object, schema: Schema, path: str = "") -> Iterator[str]:
    """Where the value has another JSON type than the schema states."""
    actual, wanted = _type_name(value), schema.get("type", ())
    if wanted and actual not in wanted and not (actual == "integer" and "number" in wanted):
        yield f"`{path}` must be of type {' or '.join(wanted)}, not {actual}"
        return
    errors = [next(type_errors(value, branch, path), "") for branch in schema.get("anyOf", ())]
    if errors and all(errors):
        yield max(errors, key=lambda error: error.rindex("`"))  # The deepest came closest.
    if isinstance(value, list) and "items" in schema:
        for index, item in enumerate(value):
            yield from type_errors(item, schema["items"], f"{path}[{index}]")
    elif isinstance(value, dict):
        for name, item in value.items():
            if part := schema.get("properties", {}).get(name):
                yield from type_errors(item, part, f"{path}.{name}".removeprefix("."))


def _type_name(value: object) -> str:
    is_whole = isinstance(value, float) and value.is_integer()
    return "integer" if is_whole else _PYTHON_TYPES[type(value)]


def _is_plain_number(value: Any) -> bool:
    return type(value) in (int, float) and abs(value) < 2**31 and math.isfinite(value)


def _typed(schema: Schema, key: str, kind: type) -> Any:
    value = schema.get(key)
    return value if isinstance(value, kind) else kind()
