"""OpenAI Chat Completions, as the many servers that copy it want a request."""

from itertools import groupby
from typing import Any

from ctxchat.core.config.presets import Quirks
from ctxchat.core.messages import Image, Message, Request, ToolCall
from ctxchat.core.providers.dialects.target import Target, function, replayed
from ctxchat.core.providers.wire import data_url

# Gemini takes this in place of a signature on a call that it did not make on this prefix.
_UNSIGNED = {"google": {"thought_signature": "skip_thought_signature_validator"}}


def body(request: Request, target: Target) -> dict[str, Any]:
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
    return fields | _reasoning(request, target) | quirks.extra


def _reasoning(request: Request, target: Target) -> dict[str, Any]:
    match target.quirks.reasoning, target.effort_for(request):
        case "gemini", None:  # it refuses this together with `reasoning_effort`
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
    pictures = [{"type": "image_url", "image_url": {"url": data_url(image)}} for image in images]
    return [*([{"type": "text", "text": text}] if text else []), *pictures]


def _results(results: list[Message], quirks: Quirks) -> list[dict[str, Any]]:
    """Most servers take images from a user only, so those follow the results."""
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
        sent.append({"role": "user", "content": _content("", images)})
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
    if calls:
        sent["tool_calls"] = calls
    if quirks.needs_reasoning:
        sent["reasoning_content"] = message.reasoning
    return sent


def _call(call: ToolCall) -> dict[str, Any]:
    invoked = {"name": call.name, "arguments": call.arguments}
    return {"id": call.id, "type": "function", "function": invoked}
