"""The mock's Ollama side. `mock.window` is the server's default; the model is trained for more.

Like the real one, it cuts a long prompt in silence unless it is told not to.
"""

import json

from tests.support.mock_shapes import Call, Said, check_conversation, dumps, require

BASE, PATH, CONTENT_TYPE = "", "/api/chat", "application/x-ndjson"

TRAINED = 131_072


def read(mock, body):
    messages = [_said(message) for message in body["messages"]]
    tools = {tool["function"]["name"]: tool for tool in body.get("tools", [])}
    return messages, tools, body.get("options", {}).get("num_predict", 0)


def _said(message):
    calls = [
        Call(call["id"], call["function"]["name"], dumps(call["function"]["arguments"]))
        for call in message.get("tool_calls", [])
    ]
    answers, images = message.get("tool_call_id", ""), len(message.get("images", []))
    thinking = message.get("thinking", "")
    return Said(message["role"], message["content"], calls, answers, images, thinking)


def check(mock, seen):
    check_conversation(seen.messages)
    require(seen.body.get("shift") is False, "field", "A long reply would push the prompt out.")


def error(message, status):
    return {"error": message}


def overflow(mock, seen):
    mock.loaded = min(seen.body.get("options", {}).get("num_ctx", mock.window), TRAINED)
    if seen.tokens <= mock.loaded:
        return None
    if seen.body.get("truncate") is False:
        return error("the input length exceeds the context length", 400)
    seen.tokens, seen.refusal = mock.loaded, "truncated"
    return None


def side(mock, path, body):
    tagged = {"name": f"{mock.model}:latest", "model": f"{mock.model}:latest"}
    match path:
        case "/api/version":
            return {"version": "0.24.0"}
        case "/api/tags":
            return {"models": [tagged]}
        case "/v1/models":
            return {"data": [{"id": tagged["name"], "owned_by": "library"}]}
        case "/api/show" if body["model"] in (mock.model, tagged["name"]):
            can = ["completion", "vision", "thinking", *(["tools"] if mock.takes_tools else [])]
            return {"model_info": {"llama.context_length": TRAINED}, "capabilities": can}
        case "/api/generate":
            mock.loaded = mock.window
            return {"done": True, "done_reason": "load"}
        case "/api/ps":
            shown = mock.loaded and mock.advertise
            return {"models": [tagged | {"context_length": mock.loaded}] if shown else []}
    return None


def opening(mock, seen, answer):
    for piece in answer.pieces(answer.reasoning):
        yield _line({"thinking": piece})
    for piece in answer.pieces(answer.text):
        yield _line({"content": piece})


def closing(mock, seen, answer):
    for call in answer.numbered_calls(seen) if answer.finish != "length" else ():
        # Ollama parses a call's arguments itself, so it cannot pass on cut-off ones.
        arguments = json.loads(call.arguments) if call.arguments.endswith("}") else {}
        invoked = {"name": call.name, "arguments": arguments}
        yield _line({"tool_calls": [{"id": call.id, "function": invoked}]})
    usage = {"prompt_eval_count": seen.tokens, "eval_count": answer.written(mock.count)}
    usage = usage if answer.usage is None else answer.usage or {}
    yield _line({}, done=True, done_reason=answer.finish or "stop", **usage)


def failure(body):
    return json.dumps(body).encode() + b"\n"


def _line(message, done=False, **fields):
    message = {"role": "assistant", "content": "", **message}
    return json.dumps({"message": message, "done": done, **fields}).encode() + b"\n"
