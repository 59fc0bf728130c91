"""Ollama's own API, the only one of its three that can be told never to cut a prompt."""

from typing import Any, ClassVar

from ctxchat.core.config.settings import Sampling
from ctxchat.core.messages import Message, Request, ToolCall, Usage
from ctxchat.core.providers.dialects.base import Body, Dialect, Target, function, same_names
from ctxchat.core.providers.dialects.reader import Reader, check_parts, tokens
from ctxchat.core.providers.faults import Fault
from ctxchat.core.providers.wire import (
    Base64,
    Loose,
    arguments_object,
    arguments_text,
    decode,
)

# Changing `shift` reloads the model, so loading it ahead of a request has to say the same.
NEVER_CUT = {"truncate": False, "shift": False}


class _Ollama(Dialect):
    path = "/api/chat"
    default_port = 11434
    server = "ollama"
    sampling_fields: ClassVar = same_names(*Sampling.__struct_fields__)
    stops_reasoning = True

    def body(self, request: Request, target: Target) -> Body:
        system = [{"role": "system", "content": request.system}] if request.system else []
        fields: dict[str, Any] = {
            "model": target.name,
            "messages": [*system, *map(_message, request.messages)],
            "stream": True,
            "options": {
                "num_ctx": target.window,
                "num_predict": request.max_output,
                **target.sampling,
            },
            **NEVER_CUT,
        }
        if request.tools:
            fields["tools"] = [{"type": "function", "function": function(t)} for t in request.tools]
        if target.schema:
            fields["format"] = target.schema
        if effort := target.effort:
            # A model that cannot stop reasoning takes a level; the others take yes or no.
            fields["think"] = effort if target.quirks.always_reasons else effort != "none"
        return fields

    def reader(self) -> Reader:
        return _Reader()


DIALECT = _Ollama()


def _message(message: Message) -> dict[str, Any]:
    sent: dict[str, Any] = {"role": message.role, "content": message.text}
    if message.images:
        sent["images"] = [Base64(image) for image in message.images]
    if message.reasoning:
        sent["thinking"] = message.reasoning
    if message.calls:
        sent["tool_calls"] = [
            {"id": c.id, "function": {"name": c.name, "arguments": arguments_object(c.arguments)}}
            for c in message.calls
        ]
    if message.answers:
        sent |= {"tool_name": message.answers.name, "tool_call_id": message.answers.id}
    return sent


class _Function(Loose, frozen=True):
    name: str = ""
    arguments: Any = None


class _Call(Loose, frozen=True):
    id: str | None = None
    function: _Function = _Function()


class _Message(Loose, frozen=True):
    content: str | None = None
    thinking: str | None = None
    tool_calls: list[_Call] | None = None


class _Line(Loose, frozen=True):
    message: _Message | None = None
    done: bool = False
    done_reason: str | None = None
    prompt_eval_count: int | None = None
    eval_count: int | None = None
    error: Any = None


class _Reader(Reader):
    dialect = "ollama"
    json_lines = True

    def __init__(self) -> None:
        super().__init__()
        self._calls: list[ToolCall] = []

    def read(self, document: bytes) -> None:
        line = decode(document, _Line)
        if line.error:
            raise Fault(line.error)
        if message := line.message:
            self.buffer.think(message.thinking or "")
            self.buffer.say(message.content or "")
            for call in message.tool_calls or ():
                arguments = arguments_text(call.function.arguments)
                self._calls.append(ToolCall(call.id or "", call.function.name, arguments))
                check_parts(len(self._calls))
        if line.done:
            self.stopped(line.done_reason or "stop")
            self.closed = True
            self.usage = Usage(tokens(line.prompt_eval_count), tokens(line.eval_count))

    def calls(self) -> list[ToolCall]:
        return self._calls
