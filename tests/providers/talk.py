"""Requests and conversations for the tests of providers."""

import asyncio

from msgspec.structs import replace

from ctxchat.core.budget import gate
from ctxchat.core.config.settings import ProviderSettings, Settings
from ctxchat.core.events import ReasoningDelta, TextDelta
from ctxchat.core.messages import Image, Message, Request, ToolSpec
from ctxchat.core.providers.dialects import DIALECTS

ALL = tuple(DIALECTS)
SIGNING = ("anthropic", "responses")

SCHEMA = {"type": "object", "properties": {"city": {"type": "string"}}, "required": ["city"]}
WEATHER = ToolSpec("weather", "The weather in a city", SCHEMA)
PICTURE = Image("image/png", b"\x89PNG not really", 8, 8)


def settings_for(mock, **changes):
    providers = {"own": ProviderSettings(mock.url, mock.dialect)}
    return Settings(**{"model": f"own/{mock.model}", "providers": providers, **changes})


def ask(text="Hello.", **changes):
    return replace(Request("chat", "Be brief.", (Message("user", text),), (), 64), **changes)


def stream(provider, request):
    """The gate is told that the input is empty, so that the server is the judge."""
    return provider.stream(gate.admit(request, 0, provider.model.limits))


async def events(provider, request=None):
    return [event async for event in stream(provider, request or ask())]


async def reply(provider, request=None):
    return (await events(provider, request))[-1]


def continued(request, answer, images=()):
    """The request after this reply: with its calls' results, or else another question."""
    said = Message("assistant", answer.text, (), answer.calls, answer.reasoning, answer.replay)
    results = [Message("tool", "Sunny.", images, answers=call) for call in answer.calls]
    more = results or [Message("user", "And then?")]
    return replace(request, messages=(*request.messages, said, *more))


def stripped(request):
    return replace(request, messages=tuple(replace(m, replay=None) for m in request.messages))


def shown(deltas):
    """The reasoning and the text that these deltas add up to."""
    kinds = (ReasoningDelta, TextDelta)
    return tuple("".join(d.text for d in deltas if isinstance(d, kind)) for kind in kinds)


def parse(dialect, chunks):
    reader, deltas = DIALECTS[dialect].reader(), []
    for chunk in chunks:
        reader.feed(chunk)
        deltas += reader.take()
    reader.finish()
    deltas += reader.take(last=True)
    result = reader.reply()
    assert shown(deltas) == (result.reasoning, result.text)
    return result


def sliced(data, size):
    return [data[at : at + size] for at in range(0, len(data), size)]


async def until(condition):
    async with asyncio.timeout(10):
        while not condition():
            await asyncio.sleep(0.002)
