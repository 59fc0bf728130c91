"""A tool's arguments: their schema, and a parser whose errors tell the model how to call again."""

from functools import cache
from types import UnionType
from typing import Annotated, Any, Literal, TypeVar, Union, get_args, get_origin

import msgspec
from msgspec import Meta, Struct

from ctxchat.core.errors import UsageError
from ctxchat.core.messages import ToolCall, ToolSpec
from ctxchat.core.text import one_line

Count = Annotated[int, Meta(ge=0, le=2**53)]
Filled = Annotated[str, Meta(min_length=1)]
_DEEPEST = 64
_JSON_TYPES = {str: "string", int: "integer", float: "integer", bool: "boolean"}


def about(description: str) -> Meta:
    """Describes an argument to the model, as in `offset: Annotated[Count, about("First line")]`."""
    return Meta(description=description)


class Arguments(Struct, frozen=True, forbid_unknown_fields=True):
    """The base of each tool's arguments. A field without a default is required."""


A = TypeVar("A", bound=Arguments)


class _WithPath(Struct):
    path: str = ""


def path_of(call: ToolCall) -> str:
    """The call's `path` argument; empty if it has none, or its arguments are malformed."""
    try:
        return msgspec.json.decode(call.arguments, type=_WithPath).path
    except (msgspec.DecodeError, RecursionError):
        return ""


@cache
def schema_of(kind: type[Arguments], brief: bool = False) -> dict[str, Any]:
    """Bounds and defaults would cost tokens in every request. `brief` omits descriptions too."""
    fields = msgspec.structs.fields(kind)
    properties = {field.name: _field_schema(field.type, brief) for field in fields}
    schema = {"type": "object", "properties": properties}
    required = [field.name for field in fields if field.required]
    return schema | {"required": required} if required else schema


def _field_schema(kind: Any, brief: bool) -> dict[str, Any]:
    origin, parts = get_origin(kind), get_args(kind)
    if origin is Annotated:
        said = "" if brief else " ".join(meta.description for meta in parts[1:] if meta.description)
        return _field_schema(parts[0], brief) | ({"description": said} if said else {})
    if origin in (Union, UnionType):  # `X | None`, where None stands for an argument left out
        return _field_schema(parts[0], brief)
    if origin is Literal:
        return {"type": "string", "enum": list(parts)}
    if origin is tuple:
        return {"type": "array", "items": _field_schema(parts[0], brief)}
    return {"type": _JSON_TYPES[kind]} if kind in _JSON_TYPES else schema_of(kind, brief)


def parse_object(call: ToolCall, spec: ToolSpec) -> dict[str, Any]:
    try:
        given = msgspec.json.decode(call.arguments.strip() or "{}", type=dict[str, Any] | None)
        _require_shallow(given, _DEEPEST)
    except (msgspec.DecodeError, RecursionError, UnicodeError) as error:
        if "truncated" in str(error):
            raise UsageError(
                "The arguments were cut off, so nothing was run. Call again with less: "
                "write a long file in several smaller steps."
            ) from error
        raise refusal(f"The arguments are not a valid JSON object ({error})", spec) from error
    return given or {}


def _require_shallow(value: object, depth: int) -> None:
    if isinstance(value, dict | list):
        if not depth:
            raise RecursionError(f"nested over {_DEEPEST} deep")
        for inner in value.values() if isinstance(value, dict) else value:
            _require_shallow(inner, depth - 1)


def parse_as(kind: type[A], call: ToolCall, spec: ToolSpec) -> A:
    """Forgives what small models do: numbers in quotes, and null for a parameter left out."""
    given = {name: value for name, value in parse_object(call, spec).items() if value is not None}
    try:
        return msgspec.convert(given, kind, strict=False)
    except msgspec.ValidationError as error:
        raise refusal(f"Wrong arguments ({error})", spec) from error


def refusal(problem: str, spec: ToolSpec) -> UsageError:
    required = spec.parameters.get("required", ())
    names = (name + "?" * (name not in required) for name in spec.parameters["properties"])
    usage = f"{spec.name}({', '.join(names)})"
    return UsageError(f"{one_line(problem, 200)}. Nothing was run. Call {usage}.")
