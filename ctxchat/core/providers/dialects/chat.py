"""OpenAI Chat Completions, with the liberties that the many servers which copy it take."""

from collections.abc import Iterator
from itertools import groupby
from typing import Any, ClassVar

from ctxchat.core.config.presets import Quirks
from ctxchat.core.config.settings import Sampling
from ctxchat.core.events import Working
from ctxchat.core.messages import Image, Message, Request, ToolCall, Usage
from ctxchat.core.providers.dialects.base import (
    Body,
    Dialect,
    Post,
    Server,
    Target,
    count_at,
    function,
    replayed,
    same_names,
)
from ctxchat.core.providers.dialects.reader import Reader, check_parts, stop_for, tokens
from ctxchat.core.providers.faults import Fault
from ctxchat.core.providers.wire import Base64, Loose, MalformedError, arguments_text, decode

# Gemini takes this in place of a signature on a call that it did not make on this prefix.
_UNSIGNED = {"google": {"thought_signature": "skip_thought_signature_validator"}}
_DEAREST = 1e6  # US dollars; a larger figure for one request is nonsense
_BEFORE_IMAGES = Message("assistant", "Please show me the images.")
_IMAGES_FOLLOW = "[The images from the tool results above.]"


class _Chat(Dialect):
    path = "/chat/completions"
    reasoning_styles = ("off", "effort", "template", "openrouter", "deepseek", "gemini")
    sampling_fields: ClassVar = same_names(*Sampling.__struct_fields__)
    returns_reasoning = True

    def body(self, request: Request, target: Target) -> Body:
        quirks = target.quirks
        fields: dict[str, Any] = {
            "model": target.name,
            "messages": _messages(request, quirks),
            "stream": True,
            quirks.cap_field: request.max_output,
        }
        if quirks.asks_for_usage:
            fields["stream_options"] = {"include_usage": True}
        if request.tools:
            fields["tools"] = [{"type": "function", "function": function(t)} for t in request.tools]
        if target.mutes_tools(request):
            fields["tool_choice"] = "none"
        if target.server == "llama.cpp":
            fields["return_progress"] = True
        if target.schema:
            fields["response_format"] = {"type": "json_schema", "json_schema": target.json_schema()}
        return fields | target.sampling | _reasoning(target) | quirks.extra

    def reader(self) -> Reader:
        return _Reader()

    def can_count(self, server: Server | None) -> bool:
        return server in ("llama.cpp", "vllm")

    async def count(self, post: Post, target: Target, body: Body) -> int:
        tokenize = f"{target.root}/tokenize"
        if target.server == "vllm":
            fields = ("model", "messages", "tools", "chat_template_kwargs")
            return await count_at(post, tokenize, body, *fields)
        rendered = await post(f"{target.root}/apply-template", _Prompt, body)
        text = {"model": body["model"], "content": rendered.prompt, "add_special": True}
        return len((await post(tokenize, _Tokens, text)).tokens)


DIALECT = _Chat()


class _Prompt(Loose, frozen=True):
    prompt: str


class _Tokens(Loose, frozen=True):
    tokens: list[Any]


def _reasoning(target: Target) -> dict[str, Any]:
    match target.quirks.reasoning, target.effort:
        case "gemini", None if "reasoning summary" not in target.left_out:
            # It refuses this together with `reasoning_effort`.
            return {"extra_body": {"google": {"thinking_config": {"include_thoughts": True}}}}
        case _, None:
            return {}
        case "openrouter", effort:
            return {"reasoning": {"effort": effort}}
        case "deepseek", "none":
            return {"thinking": {"type": "disabled"}}
        case "template", "none":
            return {"chat_template_kwargs": {"enable_thinking": False}}
        case "template", effort:
            return {"chat_template_kwargs": {"enable_thinking": True, "reasoning_effort": effort}}
        case _, effort:
            return {"reasoning_effort": effort}


def _messages(request: Request, quirks: Quirks) -> list[dict[str, Any]]:
    sent = [{"role": "system", "content": request.system}] if request.system else []
    for role, run in groupby(request.messages, lambda message: message.role):
        if role == "tool":
            sent += _results(list(run), quirks)
        elif role == "user":
            sent += [{"role": role, "content": _content(each.text, each.images)} for each in run]
        else:
            sent += [_assistant(message, quirks) for message in run]
    return sent


def _content(text: str, images: tuple[Image, ...]) -> Any:
    if not images:
        return text
    pictures = [{"type": "image_url", "image_url": {"url": Base64(i, as_url=True)}} for i in images]
    return [*([{"type": "text", "text": text}] if text else []), *pictures]


def _results(results: list[Message], quirks: Quirks) -> list[dict[str, Any]]:
    """Most servers take images from a user only, and some refuse a user straight after a tool."""
    inline = quirks.images_in_results
    sent = [
        {
            "role": "tool",
            "tool_call_id": result.answers.id if result.answers else "",
            "content": _content(result.text, result.images) if inline else result.text or "(image)",
        }
        for result in results
    ]
    if not inline and (images := tuple(image for result in results for image in result.images)):
        sent.append(_assistant(_BEFORE_IMAGES, quirks))
        sent.append({"role": "user", "content": _content(_IMAGES_FOLLOW, images)})
    return sent


def _assistant(message: Message, quirks: Quirks) -> dict[str, Any]:
    sent: dict[str, Any] = {"role": "assistant", "content": message.text}
    calls = [_call(call) for call in message.calls]
    if calls and quirks.signs_calls:
        calls[0]["extra_content"] = _UNSIGNED
    for item in replayed(message):
        match item:
            case {"call": int(at), "extra_content": signature} if at < len(calls):
                calls[at]["extra_content"] = signature
            case {"reasoning_details": details}:
                sent["reasoning_details"] = details
            case {"type": "thinking"}:
                text = [{"type": "text", "text": message.text}] if message.text else []
                sent["content"] = [item, *text]
    if calls:
        sent["tool_calls"] = calls
    if quirks.needs_reasoning:
        sent["reasoning_content"] = message.reasoning
    return sent


def _call(call: ToolCall) -> dict[str, Any]:
    invoked = {"name": call.name, "arguments": call.arguments}
    return {"id": call.id, "type": "function", "function": invoked}


class _Function(Loose, frozen=True):
    name: str | None = None
    arguments: Any = None


class _CallDelta(Loose, frozen=True):
    index: int | None = None
    id: str | int | None = None
    function: _Function | None = None
    extra_content: Any = None


class _Text(Loose, frozen=True):
    text: str | None = None


class _Part(_Text, frozen=True):
    thinking: list[_Text] | str | None = None


class _Delta(Loose, frozen=True):
    content: str | list[_Part] | None = None
    refusal: str | None = None
    reasoning_content: str | None = None
    reasoning: str | None = None
    reasoning_details: list[dict[str, Any]] | None = None
    tool_calls: list[_CallDelta] | None = None


class _Choice(Loose, frozen=True):
    delta: _Delta | None = None
    message: _Delta | None = None  # from a server that does not stream
    finish_reason: str | None = None
    native_finish_reason: str | None = None  # from OpenRouter, in the word of the model's maker
    error: Any = None


class _Details(Loose, frozen=True):
    cached_tokens: int | None = None
    cache_write_tokens: int | None = None
    reasoning_tokens: int | None = None


class _CostDetails(Loose, frozen=True):
    upstream_inference_cost: Any = None


class _Usage(Loose, frozen=True):
    cost: Any = None  # from OpenRouter
    is_byok: Any = None  # the model's maker bills the user's own key, and `cost` is only a fee
    cost_details: _CostDetails | None = None
    prompt_tokens: int | None = None
    completion_tokens: int | None = None
    total_tokens: int | None = None
    prompt_cache_hit_tokens: int | None = None
    prompt_tokens_details: _Details | None = None
    completion_tokens_details: _Details | None = None


class _Groq(Loose, frozen=True):
    usage: _Usage | None = None


class _Progress(Loose, frozen=True):
    total: int | None = None
    processed: int | None = None


class _Chunk(Loose, frozen=True):
    choices: list[_Choice] | None = None
    usage: _Usage | None = None
    x_groq: _Groq | None = None
    prompt_progress: _Progress | None = None
    error: Any = None
    message: Any = None  # an error without its envelope


class _Call:
    def __init__(self) -> None:
        self.id = self.name = ""
        self.arguments: list[str] = []
        self.signature: Any = None


class _Reader(Reader):
    dialect = "chat"

    def __init__(self) -> None:
        super().__init__()
        self._calls: list[_Call] = []
        self._by_index: dict[int | None, _Call] = {}
        self._details: list[list[dict[str, Any]]] = []  # each one's fragments
        self._thinks_in_parts = False  # Mistral, which wants those parts back

    def read(self, document: bytes) -> None:
        if document == b"[DONE]":
            self.closed = True
            return
        chunk = None if document.startswith(b"[") else decode(document, _Chunk)
        if chunk is None or chunk.error or (chunk.message and not chunk.choices):
            raise Fault(decode(document, object))
        if chunk.choices:
            self._read_choice(chunk.choices[0])
        if usage := chunk.usage or (chunk.x_groq and chunk.x_groq.usage):
            self.usage = (
                _usage(usage) if usage.prompt_tokens or not self.usage.input else self.usage
            )
        if (progress := chunk.prompt_progress) and (total := tokens(progress.total)):
            self.progress = Working(
                "Reading the prompt", min(tokens(progress.processed) / total, 1)
            )

    def _read_choice(self, choice: _Choice) -> None:
        if choice.error or choice.finish_reason in ("error", "insufficient_system_resource"):
            raise Fault(choice.error or f"the reply ended with {choice.finish_reason!r}")
        if delta := choice.delta or choice.message:
            self._read_delta(delta, whole=not choice.delta)
        if choice.finish_reason or (choice.message and not choice.delta):
            reason, native = choice.finish_reason or "stop", choice.native_finish_reason
            self.stopped(reason, None if native == reason else native)
            if native and stop_for(native):
                self.stopped(native)

    def _read_delta(self, delta: _Delta, *, whole: bool) -> None:
        if thought := delta.reasoning_content or delta.reasoning:
            self.buffer.think(thought)
        if isinstance(delta.content, list):
            self._read_parts(delta.content)
        elif text := delta.content or delta.refusal:
            self.buffer.say(text)
        self.declined = self.declined or bool(delta.refusal)
        for fragment in delta.reasoning_details or ():
            self._read_detail(fragment)
        for at, call in enumerate(delta.tool_calls or ()):
            self._read_call(call, at if whole else call.index)

    def _read_parts(self, parts: list[_Part]) -> None:
        for part in parts:
            if isinstance(part.thinking, list):
                self._thinks_in_parts = True
                self.buffer.think("".join(inner.text or "" for inner in part.thinking))
            elif part.thinking:
                self.buffer.think(part.thinking)
            self.buffer.say(part.text or "")

    def _read_detail(self, fragment: dict[str, Any]) -> None:
        last = self._details[-1][0] if self._details else None
        same = last and all(last.get(name) == fragment.get(name) for name in ("type", "index"))
        if same and "data" not in fragment:
            self._details[-1].append(fragment)
        else:
            self._details.append([fragment])
            check_parts(len(self._details))

    def _read_call(self, delta: _CallDelta, index: int | None) -> None:
        function, call = delta.function or _Function(), self._by_index.get(index)
        if call is None and index is None and self._calls:
            call = self._calls[-1]
        if call is None or _starts_another(call, delta, function):
            self._calls.append(call := _Call())
            check_parts(len(self._calls))
        self._by_index[index] = call
        call.id, call.name = str(delta.id or call.id), function.name or call.name
        call.signature = delta.extra_content or call.signature
        if arguments := arguments_text(function.arguments):
            call.arguments.append(arguments)

    def calls(self) -> Iterator[ToolCall]:
        return (ToolCall(call.id, call.name, "".join(call.arguments)) for call in self._calls)

    def signed(self) -> list[dict[str, Any]]:
        items: list[dict[str, Any]] = [
            {"call": at, "extra_content": call.signature}
            for at, call in enumerate(self._calls)
            if call.signature
        ]
        if self._details:
            items.append({"reasoning_details": [_merged(each) for each in self._details]})
        if self._thinks_in_parts and (thought := self.buffer.reasoning):
            items.append({"type": "thinking", "thinking": [{"type": "text", "text": thought}]})
        return items


def _starts_another(call: _Call, delta: _CallDelta, function: _Function) -> bool:
    """Some servers give every call the same index or none, and some give no id either."""
    if not (function.name and call.name):
        return False
    ended = bool(call.arguments) and call.arguments[-1].rstrip().endswith("}")
    opening = arguments_text(function.arguments).lstrip()[:1]
    if str(delta.id) == call.id and function.name == call.name:
        # Some servers repeat the head in every piece, and some models give two calls one id.
        return ended and opening == "{" and _is_json("".join(call.arguments))
    begins = opening in ("{", "")
    return function.name != call.name or (begins and (ended or bool(delta.id and call.id)))


def _is_json(text: str) -> bool:
    try:
        decode(text.encode(errors="replace"), object)
    except MalformedError:
        return False
    return True


def _merged(fragments: list[dict[str, Any]]) -> dict[str, Any]:
    merged = fragments[0] | {k: v for fragment in fragments for k, v in fragment.items() if v}
    for name in {"text", "summary"} & merged.keys():
        merged[name] = "".join(each[name] for each in fragments if isinstance(each.get(name), str))
    return merged


def _usage(usage: _Usage) -> Usage:
    prompt, written = tokens(usage.prompt_tokens), tokens(usage.completion_tokens)
    cache = usage.prompt_tokens_details or _Details()
    # Gemini counts reasoning in the total only.
    unlisted = max(0, tokens(usage.total_tokens) - prompt - written) if prompt else 0
    upstream = (usage.cost_details or _CostDetails()).upstream_inference_cost
    costs = (usage.cost, upstream if usage.is_byok else 0)
    return Usage(
        input=prompt,
        output=written + unlisted,
        cached=tokens(cache.cached_tokens or usage.prompt_cache_hit_tokens),
        cache_written=tokens(cache.cache_write_tokens),
        reasoning=tokens(
            (usage.completion_tokens_details or _Details()).reasoning_tokens or unlisted
        ),
        cost=float(sum(c for c in costs if isinstance(c, int | float) and 0 < c < _DEAREST)),
    )
