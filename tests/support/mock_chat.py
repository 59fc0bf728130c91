"""The mock's Chat Completions side, plain or with one provider's demands."""

import json

from tests.support.mock_shapes import Call, Said, check_conversation, require, sign, sse

BASE, PATH, CONTENT_TYPE = "/v1", "/v1/chat/completions", "text/event-stream"


def read(mock, body):
    """The conversation, the tools' schemas by name, and the output cap."""
    messages = []
    for message in body["messages"]:
        said = _said(message)
        before = [each.role for each in messages[-2:]]
        if said.text.startswith("[The images from the tool") and before == ["tool", "assistant"]:
            # A tool message cannot hold an image here, so it comes after a stand-in reply.
            messages.pop()
            messages[-1].images += said.images
        else:
            messages.append(said)
    require(body.get("tools") != [], "field", "'tools' must not be empty.")
    require("tools" in body or "tool_choice" not in body, "field", "'tool_choice' needs 'tools'.")
    tools = {tool["function"]["name"]: tool for tool in body.get("tools", [])}
    return messages, tools, body.get("max_completion_tokens") or body.get("max_tokens") or 0


def _said(message):
    content = message.get("content") or ""
    parts = [{"type": "text", "text": content}] if isinstance(content, str) else content
    images = sum(part["type"] == "image_url" for part in parts)
    require(not images or message["role"] == "user", "field", "Only a user may send an image.")
    calls = [
        Call(call["id"], call["function"]["name"], call["function"]["arguments"])
        for call in message.get("tool_calls", [])
    ]
    text = "".join(part.get("text", "") for part in parts)
    reasoning = message.get("reasoning_content", "")
    return Said(message["role"], text, calls, message.get("tool_call_id", ""), images, reasoning)


def check(mock, seen):
    check_conversation(seen.messages)
    calling = [message for message in seen.body["messages"] if message.get("tool_calls")]
    for message in calling:
        if mock.flavour == "deepseek":
            reason = "The `reasoning_content` in the thinking mode must be passed back to the API."
            require("reasoning_content" in message, "signature", reason)
        if mock.flavour == "gemini":
            first = message["tool_calls"][0]
            signature = first.get("extra_content", {}).get("google", {}).get("thought_signature")
            valid = (sign(first["function"]), "skip_thought_signature_validator")
            require(
                signature in valid, "signature", "Function call is missing a thought_signature."
            )


def error(message, status):
    kind = "server_error" if status >= 500 else "invalid_request_error"
    return {"error": {"message": message, "type": kind, "code": None}}


def overflow(mock, seen):
    """The error body, or None if the request fits. Input and output cap must fit together."""
    total = seen.tokens + seen.reserve
    if total <= mock.window:
        return None
    if mock.flavour == "llama.cpp":
        return llama_overflow(mock, seen)
    message = (
        f"This model's maximum context length is {mock.window} tokens. However, you requested "
        f"{total} tokens ({seen.tokens} in the messages, {seen.reserve} in the completion)."
    )
    return {"error": {"message": message, "code": "context_length_exceeded"}}


def llama_overflow(mock, seen):
    message = (
        f"request ({seen.tokens} tokens) exceeds the available context size "
        f"({mock.window} tokens), try increasing it"
    )
    figures = {"n_prompt_tokens": seen.tokens, "n_ctx": mock.window}
    return {"error": {"message": message, "type": "exceed_context_size_error", **figures}}


def side(mock, path, body):
    """The answer to anything but a chat request; None for a 404."""
    if path == "/v1/models":
        limit = (
            {"max_model_len": mock.window} if mock.advertise and mock.flavour != "llama.cpp" else {}
        )
        return {"object": "list", "data": [{"id": mock.model, "object": "model", **limit}]}
    return llama_side(mock, path, body) if mock.flavour == "llama.cpp" else None


def llama_side(mock, path, body):
    match path:
        case "/props":
            return {
                "default_generation_settings": {"n_ctx": mock.window if mock.advertise else 0},
                "chat_template_caps": {"supports_tools": mock.takes_tools},
                "modalities": {"vision": True},
            }
        case "/apply-template":
            return {"prompt": json.dumps(body)}
        case "/tokenize":
            messages, tools, _ = read(mock, json.loads(body["content"]))
            return {"tokens": [0] * mock.weigh(messages, tools)}
    return None


def opening(mock, seen, answer):
    """The chunks up to the end of the text."""
    if seen.body.get("return_progress") and mock.flavour == "llama.cpp":
        progress = {"total": seen.tokens, "cache": 0, "processed": seen.tokens // 2}
        yield _chunk(mock, {"role": "assistant", "content": None}, prompt_progress=progress)
    yield _chunk(mock, {"role": "assistant", "content": ""})
    for piece in answer.pieces(answer.reasoning):
        yield _chunk(mock, {"reasoning_content": piece})
    for piece in answer.pieces(answer.text):
        yield _chunk(mock, {"content": piece})


def closing(mock, seen, answer):
    for index, call in enumerate(answer.numbered_calls(seen)):
        head = {"index": index, "id": call.id, "type": "function", "function": {"name": call.name}}
        yield _chunk(mock, {"tool_calls": [head]})
        for piece in answer.pieces(call.arguments):
            yield _chunk(mock, {"tool_calls": [{"index": index, "function": {"arguments": piece}}]})
        if mock.flavour == "gemini" and index == 0:
            signature = sign({"name": call.name, "arguments": call.arguments})
            extra = {"google": {"thought_signature": signature}}
            yield _chunk(mock, {"tool_calls": [{"extra_content": extra}]})
    yield _chunk(mock, {}, answer.finish or ("tool_calls" if answer.calls else "stop"))
    if answer.usage is not False and seen.body.get("stream_options", {}).get("include_usage"):
        usage = {"prompt_tokens": seen.tokens, "completion_tokens": answer.written(mock.count)}
        yield sse({"choices": [], "usage": usage if answer.usage is None else answer.usage})
    yield sse("[DONE]")


def failure(body):
    return sse(body)


def _chunk(mock, delta, finish=None, **more):
    choices = [{"index": 0, "delta": delta, "finish_reason": finish}]
    return sse({"object": "chat.completion.chunk", "model": mock.model, "choices": choices, **more})
