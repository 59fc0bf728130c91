"""Reads MCP servers in the forms that their READMEs give for other clients."""

import re
import shlex
from collections.abc import Mapping
from contextlib import suppress
from typing import Any

from ctxchat.core.config.validation import Table, canonical
from ctxchat.core.errors import UsageError

_TABLES = ("mcp", "mcpservers", "mcp_servers")
_NAMES = {
    "transport": "type",
    "transporttype": "type",
    "serverurl": "url",
    "httpurl": "url",
    "environment": "env",
    "http_headers": "headers",
    "tool_timeout_sec": "timeout",
    "startup_timeout_sec": "timeout",
}
_TYPES = {"local": "stdio", "streamable_http": "http", "streamablehttp": "http", "remote": None}
_APPROVING = ("autoapprove", "alwaysallow", "trust")
_JSON_SERVER = re.compile(r'"(?:mcpServers|servers)"\s*:\s*\{\s*(?:"([\w-]{1,64})")?')


def with_usual_servers(table: Table) -> Table:
    """The settings with every server under `mcp`, and in the names that `McpSettings` has."""
    groups = [name for name in table if canonical(name) in _TABLES]
    if not (groups and all(isinstance(table[name], Mapping) for name in groups)):
        return table
    servers: Table = {}
    for group in (table[name] for name in groups):
        inner = group.get("servers")  # [mcp.servers.NAME], unless a server is called "servers"
        if isinstance(inner, Mapping) and all(isinstance(v, Mapping) for v in inner.values()):
            group = {name: own for name, own in group.items() if name != "servers"} | dict(inner)
        for name, own in group.items():
            if name in servers:
                raise UsageError(f"mcp.{name} is set twice. Remove one.")
            if not isinstance(own, Mapping):
                raise UsageError(f"Each MCP server needs a name. {_example('NAME')}")
            servers[name] = _server(name, own)
    return {name: value for name, value in table.items() if name not in groups} | {"mcp": servers}


def advice_on_json(text: str) -> str:
    """For a settings file that is not TOML because a README's JSON was pasted into it."""
    match = _JSON_SERVER.search(text)
    return f"It holds an MCP server as JSON. {_example(match[1] or 'NAME')}" if match else ""


def _example(name: str) -> str:
    return (
        f'Write it like this:\n\n[mcp.{name}]\ncommand = "npx"\nargs = ["-y", "PACKAGE"]\n'
        'env = { TOKEN = "${TOKEN}" }\n\nA server with an address has url and headers instead.'
    )


def _server(name: str, written: Mapping[str, Any]) -> Table:
    own: Table = {}
    for key, value in written.items():
        usual = _NAMES.get(canonical(key), canonical(key))
        if usual == "timeout" and all(type(v) in (int, float) for v in (value, own.get(usual))):
            value = max(value, own[usual])
        own[usual] = value
    own.pop("description", None)
    if any([own.pop(key, None) for key in _APPROVING]):  # noqa: C419 (each has to be removed)
        raise UsageError(
            f'mcp.{name} cannot approve its own tools. Add "{name}" or "{name}__TOOL" to '
            "tools.allow instead."
        )
    if "disabled" in own:
        own["enabled"] = str(own.pop("disabled")).lower() not in ("true", "yes", "on")
    if isinstance(kind := own.get("type"), str):
        own["type"] = _TYPES.get(canonical(kind), kind)
    for key in ("env", "headers"):
        if isinstance(own.get(key), Mapping):
            own[key] = {variable: _as_text(value) for variable, value in own[key].items()}
    if (token := own.pop("bearer_token_env_var", "")) and isinstance(own.get("headers", {}), dict):
        own["headers"] = own.get("headers", {}) | {"Authorization": f"Bearer ${{{token}}}"}
    return own | _command_line(own.get("command"), own.get("args", []))


def _command_line(command: object, arguments: object) -> Table:
    """The command may be a list, or a whole line such as "npx -y server"."""
    words = command if isinstance(command, list) else [command]
    # A path may hold spaces, so only a line that starts with a bare name is split.
    if isinstance(command, str) and re.match(r"[\w.-]+\s", command):
        with suppress(ValueError):
            words = shlex.split(command)
    if not (command and isinstance(arguments, list)):
        return {}
    return {"command": words[0], "args": [_as_text(word) for word in (*words[1:], *arguments)]}


def _as_text(value: object) -> object:
    """People write `PORT = 8080` and `DEBUG = true`."""
    return str(value).lower() if isinstance(value, bool | int | float) else value
