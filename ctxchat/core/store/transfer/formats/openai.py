"""A plain list of messages: OpenAI's chat messages or response items, or ShareGPT's turns."""

import json
from collections.abc import Iterable
from typing import Any

import msgspec

from ctxchat.core.entries import AssistantMessage, UserMessage
from ctxchat.core.messages import ToolCall, Value
from ctxchat.core.store.transfer.formats import blocks
from ctxchat.core.store.transfer.formats.conversation import (
    Builder,
    LeftOut,
    as_text,
    joined,
    text_at,
    unix_time,
    with_sources,
)
from ctxchat.core.store.transfer.json_stream import MalformedError
from ctxchat.core.text import one_line

_CONTENT_KEYS = ("content", "value", "text", "parts", "message", "refusal")


class _Function(Value, frozen=True):
    name: str
    arguments: Any = None
    input: str | None = None  # a custom tool's free text


class _Call(Value, frozen=True):
    id: str | int | None = None
    function: _Function | None = None
    custom: _Function | None = None


class _Calls(Value, frozen=True):
    tool_calls: list[_Call] | None = None
    function_call: _Function | None = None


def is_message(item: Any) -> bool:
    return isinstance(item, dict) and any(key.strip().lower() in ("role", "from") for key in item)


def read(document: dict[str, Any], log: Builder) -> None:
    messages = document["messages"]
    if not isinstance(messages, Iterable) or isinstance(messages, str | dict):
        raise MalformedError('its "messages" are not a list')
    log.title = text_at(document, "title")
    log.instruct(blocks.plain(log, document.get("system")))
    for number, message in enumerate(messages, 1):
        try:
            _add(log, folded(message))
        except (msgspec.ValidationError, MalformedError, UnicodeEncodeError) as error:
            raise MalformedError(f"message {number}: {error}") from error


def folded(value: Any) -> Any:
    """With its keys in lower case, and those of the parts and calls within it."""
    if isinstance(value, list):
        return [folded(item) for item in value]
    if not isinstance(value, dict):
        return value
    lowered = {key.strip().lower(): item for key, item in value.items()}
    return {key: folded(item) if _holds_parts(key, item) else item for key, item in lowered.items()}


def add_response_item(log: Builder, item: dict[str, Any], start: AssistantMessage) -> bool:
    """Adds reasoning, a call or its output, as the Responses API has them. False for any other."""
    kind, call_id = text_at(item, "type"), text_at(item, "call_id")
    if kind == "reasoning":
        thoughts = joined(*(blocks.plain(log, item.get(key)) for key in ("summary", "content")))
        log.assistant(msgspec.structs.replace(start, reasoning=thoughts), continues=log.is_replying)
    elif kind.endswith("_call"):
        free_text = {"input": item["input"]} if item.get("input") else {}
        arguments = as_text(item.get("arguments") or item.get("action") or free_text)
        call = ToolCall(call_id, text_at(item, "name") or kind.removesuffix("_call"), arguments)
        log.assistant(msgspec.structs.replace(start, calls=(call,)), continues=log.is_replying)
        if not call_id:  # the provider ran it, and kept the result to itself
            log.result("", call.name, log.mark("result"), start.at)
    elif kind.endswith("_output"):
        blocks.add_result(log, call_id, "", item.get("output") or item.get("tools"), start.at)
    else:
        return False
    return True


def _holds_parts(key: str, item: object) -> bool:
    is_call = key in ("tool_calls", "function", "function_call")
    return is_call or (key == "content" and isinstance(item, list))


def _add(log: Builder, fields: Any) -> None:
    if not isinstance(fields, dict):
        raise MalformedError("it is not an object")
    at = unix_time(fields.get("timestamp") or fields.get("created_at"))
    role = text_at(fields, "role", "from").strip().lower()
    if not role and add_response_item(log, fields, AssistantMessage("", at=at)):
        return
    match role:
        case "system" | "developer":
            log.instruct(blocks.plain(log, _content(fields)))
        case "user" | "human":
            blocks.add_user(log, _content(fields), UserMessage("", at=at))
        case "assistant" | "gpt" | "chatgpt" | "model" | "ai" | "bot" | "bing" | "bard":
            _add_reply(log, fields, at)
        case "function_call":
            log.assistant(AssistantMessage("", calls=_calls_in(_content(fields)), at=at))
        case "tool" | "function" | "observation" | "function_response":
            call_id = as_text(fields.get("tool_call_id") or "")
            blocks.add_result(log, call_id, text_at(fields, "name"), _content(fields), at)
        case "":
            raise MalformedError('it has no "role"')
        case _:
            raise MalformedError(
                f"its role is {one_line(role, 30)!r}, "
                "not system, developer, user, assistant or tool"
            )


def _add_reply(log: Builder, fields: dict[str, Any], at: float) -> None:
    written = msgspec.convert(fields, _Calls)
    older = [_Call(function=written.function_call)] if written.function_call else []
    calls = tuple(map(_call, written.tool_calls or older))
    reasoning = as_text(fields.get("reasoning_content") or fields.get("reasoning") or "")
    content = _content(fields, needed=not (calls or reasoning))
    if isinstance(content, str):
        content = with_sources(content, fields.get("annotations"))
    if fields.get("audio"):
        log.left_out[LeftOut.MEDIA] += 1
        content = content or text_at(fields["audio"], "transcript")
    start = AssistantMessage("", reasoning, calls, model=text_at(fields, "model"), at=at)
    blocks.add_assistant(log, content, start)


def _content(fields: dict[str, Any], *, needed: bool = True) -> object:
    """Refuses a message whose text may be under a key that is not known here."""
    present = [fields[key] for key in _CONTENT_KEYS if key in fields]
    if needed and not present:
        raise MalformedError(f'it has no "content", only {one_line(", ".join(fields), 80)}')
    content = next(filter(None, present), None)
    if isinstance(content, int | float) and text_at(fields, "role") not in ("tool", "function"):
        raise MalformedError('its "content" is not text')
    return content


def _call(call: _Call) -> ToolCall:
    function = call.function or call.custom
    if function is None or not function.name:
        raise MalformedError('a tool call has no "function" with a name')
    arguments = function.arguments or ({"input": function.input} if function.input else {})
    return ToolCall(str(call.id or ""), function.name, as_text(arguments))


def _calls_in(content: object) -> tuple[ToolCall, ...]:
    """ShareGPT writes a call, or a list of them, as JSON text."""
    try:
        written = json.loads(as_text(content))
        functions = msgspec.convert(
            written if type(written) is list else [written], list[_Function]
        )
    except (ValueError, RecursionError, msgspec.ValidationError):
        functions = [_Function("tool", input=as_text(content))]
    return tuple(_call(_Call(function=function)) for function in functions)
