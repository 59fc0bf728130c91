"""What a dialect provides, and what it is told about the model that it writes for."""

from abc import ABC, abstractmethod
from collections.abc import Awaitable, Callable, Mapping
from typing import Any, ClassVar, Literal

from ctxchat.core.config.presets import Quirks, Reasoning
from ctxchat.core.config.settings import DialectName
from ctxchat.core.messages import Effort, Message, Request, ToolSpec, Value
from ctxchat.core.providers.dialects.reader import Reader
from ctxchat.core.providers.wire import Loose

Body = dict[str, Any]
Server = Literal["llama.cpp", "ollama", "lmstudio", "vllm"]
# Sends a body to an address, and gives the JSON answer as the type that is passed between them.
Post = Callable[[str, type[Any], Body], Awaitable[Any]]


class Target(Value, frozen=True):
    """The model that a request is for, and where it runs."""

    name: str
    quirks: Quirks
    window: int
    effort: Effort | None = None
    reasons: bool = False  # it is known to reason unless told not to
    server: Server | None = None
    url: str = ""  # the base of the API
    root: str = ""  # where a local server keeps routes of its own

    def effort_for(self, request: Request, *, can_stop: bool = False) -> Effort | None:
        """None leaves it to the model. A summary gets as little as the model allows."""
        effort = self.effort
        if request.purpose == "summary" and (effort or self.reasons):
            can_stop = can_stop or self.quirks.reasoning in ("template", "deepseek", "budget")
            effort = "none" if can_stop or effort == "none" else "low"
        if self.quirks.reasoning == "off":
            return None
        return "low" if effort == "none" and self.quirks.always_reasons else effort

    def mutes_tools(self, request: Request) -> bool:
        return request.purpose == "summary" and bool(request.tools) and self.quirks.mutes_tools


class Dialect(ABC):
    """One wire format. It needs `path`, `body` and `reader`; the rest has the usual values."""

    path: str  # where a request goes, below the base of the API
    suffix = ""  # what the base has to end in, if that is certain
    default_port: int | None = None  # for an address that is written without a scheme
    server: Server | None = None  # set if only one kind of server speaks the dialect
    fallback: DialectName | None = None  # what to try at a server that lacks `path`
    key_header = ""  # set if the key does not go in a bearer token
    headers: ClassVar[Mapping[str, str]] = {}
    reasoning_styles: tuple[Reasoning, ...] = ("off", "effort")
    returns_reasoning = False  # a server may ask for the plain reasoning of earlier replies

    @abstractmethod
    def body(self, request: Request, target: Target) -> Body: ...

    @abstractmethod
    def reader(self) -> Reader: ...

    def listing_path(self, model: str) -> str:
        """Where the models are listed, or only this one if the API can do that."""
        return "/models"

    def can_count(self, server: Server | None) -> bool:
        return False

    async def count(self, post: Post, target: Target, body: Body) -> int:
        """The exact tokens of the body's input. It is called only if `can_count` is true."""
        raise NotImplementedError


class _Count(Loose, frozen=True):
    input_tokens: int = 0
    count: int = 0


async def count_at(post: Post, url: str, body: Body, *fields: str) -> int:
    """Asks a counting route, which refuses the fields that are not part of the prompt."""
    counted: _Count = await post(url, _Count, {name: body[name] for name in fields if name in body})
    return counted.input_tokens or counted.count


def function(tool: ToolSpec) -> dict[str, Any]:
    return {"name": tool.name, "description": tool.description, "parameters": tool.parameters}


def replayed(message: Message) -> tuple[dict[str, Any], ...]:
    return message.replay.items if message.replay else ()
