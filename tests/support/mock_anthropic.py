"""The mock's Anthropic Messages side. A signature binds its thinking to the whole prefix."""

import re

from tests.support.mock_chat import llama_overflow, llama_side
from tests.support.mock_shapes import Call, Said, check_conversation, dumps, require, sign, sse

BASE, PATH, CONTENT_TYPE = "", "/v1/messages", "text/event-stream"


def read(mock, body):
    system = _text(body.get("system", []))
    messages = [Said("system", system)] if system else []
    for at, message in enumerate(body["messages"]):
        _check_blocks(body, at, message["content"])
        messages += _said(message["role"], message["content"])
    return messages, {tool["name"]: tool for tool in body.get("tools", [])}, body.get("max_tokens")


def _text(blocks):
    return "".join(block["text"] for block in blocks if block["type"] == "text")


def _images(blocks):
    return sum(block["type"] == "image" for block in blocks)


def _said(role, blocks):
    for block in blocks:
        if block["type"] == "tool_result":
            content = block["content"]
            yield Said("tool", _text(content), [], block["tool_use_id"], _images(content))
    rest = [block for block in blocks if block["type"] != "tool_result"]
    if rest or not blocks:
        calls = [Call(b["id"], b["name"], dumps(b["input"])) for b in rest if "input" in b]
        thinking = "".join(block.get("thinking", "") for block in rest)
        yield Said(role, _text(rest), calls, "", _images(rest), thinking)


def _check_blocks(body, at, blocks):
    for block in blocks:
        match block["type"]:
            case "text":
                require(block["text"].strip(), "empty", "text content blocks must be non-empty")
            case "tool_use":
                require(re.fullmatch(r"[\w-]{1,64}", block["id"]), "field", "Invalid tool_use id.")
            case "thinking":
                require(
                    block.get("signature") == _signature(body, at, block["thinking"]),
                    "signature",
                    "Invalid `signature`: the block is bound to a different conversation.",
                )


def _signature(body, at, thinking):
    return sign(
        body["model"], body.get("system"), body.get("tools"), body["messages"][:at], thinking
    )


def check(mock, seen):
    require("anthropic-version" in seen.headers, "field", "anthropic-version: header is required")
    require(seen.reserve, "field", "max_tokens: Field required")
    check_conversation(seen.messages)
    if budget := seen.body.get("thinking", {}).get("budget_tokens"):
        require(1024 <= budget < seen.reserve, "field", "budget_tokens is out of range")
        asked = max(at for at, message in enumerate(seen.messages) if message.role == "user")
        first = seen.messages[asked + 1 :][:1]
        reason = "A final `assistant` message must start with a thinking block."
        require(not first or first[0].reasoning, "signature", reason)


def error(message, status):
    kind = {429: "rate_limit_error", 529: "overloaded_error"}.get(status, "api_error")
    kind = "invalid_request_error" if status == 400 else kind
    return {"type": "error", "error": {"type": kind, "message": message}}


def overflow(mock, seen):
    if seen.tokens + seen.reserve <= mock.window:
        return None
    if mock.flavour == "llama.cpp":
        return llama_overflow(mock, seen)
    if seen.tokens > mock.window:
        return error(f"prompt is too long: {seen.tokens} tokens > {mock.window} maximum", 400)
    figures = f"{seen.tokens} + {seen.reserve} > {mock.window}"
    return error(f"input length and `max_tokens` exceed context limit: {figures}", 400)


def side(mock, path, body):
    if path == "/v1/messages/count_tokens":
        require(not {"max_tokens", "stream"} & set(body), "field", "Extra inputs are not permitted")
        return {"input_tokens": mock.weigh(*read(mock, body)[:2])}
    limit = mock.window if mock.advertise and mock.flavour == "plain" else None
    model = {"type": "model", "id": mock.model, "max_input_tokens": limit}
    listed = {"/v1/models": {"data": [model]}, f"/v1/models/{mock.model}": model}.get(path)
    return listed or (llama_side(mock, path, body) if mock.flavour == "llama.cpp" else None)


def opening(mock, seen, answer):
    cached = seen.tokens // 2 if "cache_control" in seen.body else 0
    usage = {"input_tokens": seen.tokens - cached, "cache_read_input_tokens": cached}
    usage = usage if answer.usage is None else answer.usage or {}
    yield _event("message_start", message={"role": "assistant", "content": [], "usage": usage})
    yield _event("ping")
    if answer.reasoning:
        signature = _signature(seen.body, len(seen.body["messages"]), answer.reasoning)
        deltas = [
            {"type": "thinking_delta", "thinking": p} for p in answer.pieces(answer.reasoning)
        ]
        deltas.append({"type": "signature_delta", "signature": signature})
        yield from _block(0, {"type": "thinking", "thinking": "", "signature": ""}, deltas)
    if answer.text:
        deltas = ({"type": "text_delta", "text": piece} for piece in answer.pieces(answer.text))
        yield from _block(1, {"type": "text", "text": ""}, deltas)


def closing(mock, seen, answer):
    for index, call in enumerate(answer.numbered_calls(seen), 2):
        pieces = answer.pieces(call.arguments)
        deltas = ({"type": "input_json_delta", "partial_json": piece} for piece in pieces)
        start = {"type": "tool_use", "id": call.id, "name": call.name, "input": {}}
        yield from _block(index, start, deltas)
    reason = {"length": "max_tokens", "": "tool_use" if answer.calls else "end_turn"}
    usage = {"output_tokens": answer.written(mock.count)} if answer.usage is None else {}
    stop = {"stop_reason": reason.get(answer.finish, answer.finish)}
    if answer.finish == "refusal":
        explanation = "This request was declined because it could enable cyber harm."
        stop["stop_details"] = {"type": "refusal", "category": "cyber", "explanation": explanation}
    yield _event("message_delta", delta=stop, usage=usage)
    yield _event("message_stop")


def failure(body):
    return sse(body, "error")


def _block(index, start, deltas):
    yield _event("content_block_start", index=index, content_block=start)
    for delta in deltas:
        yield _event("content_block_delta", index=index, delta=delta)
    yield _event("content_block_stop", index=index)


def _event(kind, **fields):
    return sse({"type": kind, **fields}, kind)
