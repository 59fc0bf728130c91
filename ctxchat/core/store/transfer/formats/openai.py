"""An array of OpenAI chat messages."""

from typing import Any

import msgspec

from ctxchat.core.entries import AssistantMessage, UserMessage
from ctxchat.core.messages import ToolCall, Value
from ctxchat.core.store.transfer.formats import blocks
from ctxchat.core.store.transfer.formats.conversation import (
    Builder,
    Conversation,
    MalformedError,
    as_text,
    unix_time,
)
from ctxchat.core.text import one_line


class _Function(Value, frozen=True):
    name: str
    arguments: Any = None
    input: str | None = None  # a custom tool's free text


class _Call(Value, frozen=True):
    id: str | int | None = None
    function: _Function | None = None
    custom: _Function | None = None


class _Message(Value, frozen=True):
    role: str
    content: blocks.Content = None
    name: str | None = None
    refusal: str | None = None
    reasoning_content: str | None = None
    reasoning: Any = None
    tool_calls: list[_Call] | None = None
    function_call: _Function | None = None
    tool_call_id: str | int | None = None
    timestamp: Any = None
    created_at: Any = None


class _Chat(Value, frozen=True):
    messages: list[Any]
    title: str | None = None
    system: blocks.Content = None


_TEXT_KEYS = {"content", "tool_calls", "function_call", "refusal"}


def read(document: dict[str, Any]) -> Conversation:
    chat = msgspec.convert(document, _Chat)
    log = Builder()
    log.instruct(blocks.plain(chat.system))
    for number, written in enumerate(chat.messages, 1):
        try:
            _add(log, _parsed(written))
        except (msgspec.ValidationError, MalformedError) as error:
            raise MalformedError(f"message {number}: {error}") from error
    return log.finish(chat.title or "")


def folded(value: Any) -> Any:
    """With its keys in lower case, and those of the parts and calls within it."""
    if isinstance(value, list):
        return [folded(item) for item in value]
    if not isinstance(value, dict):
        return value
    lowered = {key.strip().lower(): item for key, item in value.items()}
    return {key: folded(item) if _holds_parts(key, item) else item for key, item in lowered.items()}


def _holds_parts(key: str, item: object) -> bool:
    is_call = key in ("tool_calls", "function", "function_call")
    return is_call or (key == "content" and isinstance(item, list))


def _parsed(written: Any) -> _Message:
    fields = folded(written)
    message = msgspec.convert(fields, _Message)
    # Its text may be under a key of another format, and would then vanish.
    if _TEXT_KEYS.isdisjoint(fields):
        raise MalformedError('it has no "content"')
    return message


def _add(log: Builder, message: _Message) -> None:
    at = unix_time(message.timestamp or message.created_at)
    match message.role.strip().lower():
        case "system" | "developer":
            log.instruct(blocks.plain(message.content))
        case "user" | "human":
            blocks.add_user(log, message.content, UserMessage("", at=at))
        case "assistant":
            reasoning = as_text(message.reasoning_content or message.reasoning or "")
            start = AssistantMessage("", reasoning, _calls(message), at=at)
            blocks.add_assistant(log, message.content or message.refusal, start)
        case "tool" | "function":
            text = blocks.plain(message.content)
            log.result(str(message.tool_call_id or ""), message.name or "", text, at)
        case role:
            raise MalformedError(
                f"its role is {one_line(role, 30)!r}, "
                "not system, developer, user, assistant or tool"
            )


def _calls(message: _Message) -> tuple[ToolCall, ...]:
    older = [_Call(function=message.function_call)] if message.function_call else []
    return tuple(map(_call, message.tool_calls or older))


def _call(call: _Call) -> ToolCall:
    function = call.function or call.custom
    if function is None or not function.name:
        raise MalformedError('a tool call has no "function" with a name')
    arguments = function.arguments or ({"input": function.input} if function.input else {})
    return ToolCall(str(call.id or ""), function.name, as_text(arguments))
