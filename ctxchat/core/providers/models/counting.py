"""Asks a server for the exact size of a request's input."""

from typing import Any, Literal

from ctxchat.core.providers.endpoints.address import root_of
from ctxchat.core.providers.http.client import Client
from ctxchat.core.providers.wire import Loose

Counter = Literal["llama.cpp", "vllm", "anthropic", "responses"]

_ROUTES = {"anthropic": "/messages/count_tokens", "responses": "/responses/input_tokens"}
_PROMPT_FIELDS = {
    *("model", "system", "instructions", "messages", "input", "tools"),
    *("thinking", "reasoning", "chat_template_kwargs"),
}


class _Count(Loose, frozen=True):
    input_tokens: int = 0
    count: int = 0


class _Prompt(Loose, frozen=True):
    prompt: str


class _Tokens(Loose, frozen=True):
    tokens: list[Any]


async def count_tokens(client: Client, url: str, counter: Counter, body: dict[str, Any]) -> int:
    """`body` is the request as it would be sent, and `url` the base of the API."""
    root = root_of(url)
    if counter == "llama.cpp":
        rendered = await client.fetch(f"{root}/apply-template", _Prompt, body)
        text = {"model": body["model"], "content": rendered.prompt, "add_special": True}
        return len((await client.fetch(f"{root}/tokenize", _Tokens, text)).tokens)
    prompt = {name: value for name, value in body.items() if name in _PROMPT_FIELDS}
    route = f"{root}/tokenize" if counter == "vllm" else url + _ROUTES[counter]
    counted = await client.fetch(route, _Count, prompt)
    return counted.input_tokens or counted.count
