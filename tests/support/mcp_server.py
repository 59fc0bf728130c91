"""An MCP server on standard input and output, written without the SDK so that it starts at once.

Usage: mcp_server.py healthy|noisy|silent|stuck|dead|many|circular
"""

import json
import os
import sys
import time

PAGE = 7
PIXEL = (
    "iVBORw0KGgoAAAANSUhEUgAAAAEAAAABCAYAAAAfFcSJAAAADUlEQVR42mNk"
    "+M9QDwADhgGAWjR9awAAAABJRU5ErkJggg=="
)
TEXT = {"type": "object", "properties": {"text": {"type": "string"}}}


def configured(mode="healthy", **settings):
    from ctxchat.core.config.settings import McpSettings

    return McpSettings(command=sys.executable, args=(__file__, mode), **settings)


def _tools(mode):
    if mode != "many":
        names = ["echo", "big", "environment", "picture", "fail", "hang", "die", "grow", "a.b/ç"]
        return [
            {"name": name, "description": f"Does {name}.", "inputSchema": TEXT} for name in names
        ]
    field = {"type": "string", "description": "The value to set this option to, in full. " * 3}
    schema = {"type": "object", "properties": {f"option_{n}": field for n in range(6)}}
    about = "Looks after ledger{} of the warehouse, and reports on it at some length. "
    return [
        {"name": f"manage_item_{n}", "description": about.format(n) * 4, "inputSchema": schema}
        for n in range(100)
    ]


def _call(name, arguments, tools):
    text = f"{name}: {arguments.get('text', '')}"
    match name:
        case "big":
            text = "".join(f"row {n:07}\n" for n in range(170_000))
        case "environment":
            text = json.dumps({"env": dict(os.environ), "pid": os.getpid(), "cwd": os.getcwd()})  # noqa: PTH109
        case "picture":
            return {"content": [{"type": "image", "data": PIXEL, "mimeType": "image/png"}]}
        case "hang":
            return None
        case "die":
            sys.exit(1)
        case "grow":
            tools.append({"name": "grown", "inputSchema": {"type": "object"}})
            _send(method="notifications/tools/list_changed")
    return {"content": [{"type": "text", "text": text}], "isError": name == "fail"}


def _send(**message):
    print(json.dumps({"jsonrpc": "2.0", **message}), flush=True)


def _answer(request, mode, tools):
    params = request.get("params") or {}
    match request["method"]:
        case "initialize":
            info = {"name": mode, "version": "1"}
            return {
                "protocolVersion": "2025-06-18",
                "capabilities": {"tools": {}},
                "serverInfo": info,
            }
        case "tools/list":
            start = int(params.get("cursor") or 0)
            last = {"nextCursor": "0"} if mode == "circular" else {}
            more = {"nextCursor": str(start + PAGE)} if start + PAGE < len(tools) else last
            return {"tools": tools[start : start + PAGE], **more}
        case "tools/call":
            return _call(params["name"], params.get("arguments") or {}, tools)
    _send(id=request["id"], error={"code": -32601, "message": "Method not found"})
    return None


def main(mode):
    if mode == "dead":
        sys.exit(f"the token {os.environ.get('TOKEN')} has expired")
    if mode == "stuck":
        time.sleep(300)
    tools = _tools(mode)
    for line in sys.stdin:
        if mode == "noisy":
            print("NOISE \x1b[2J" * 30_000, file=sys.stderr, flush=True)
            print("NOISE that is not JSON", flush=True)
        request = json.loads(line)
        if "id" in request and mode != "silent" and (result := _answer(request, mode, tools)):
            _send(id=request["id"], result=result)


if __name__ == "__main__":
    main(sys.argv[1])
