"""What a dialect provides, and what it is told about the model that it writes for."""

from abc import ABC, abstractmethod
from collections.abc import Awaitable, Callable, Mapping
from typing import Any, ClassVar, Literal

from msgspec import field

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
    reserve: int = 0  # unlike a request's cap, this stays the same from one request to the next
    effort: Effort | None = None  # None leaves it to the model
    sampling: dict[str, object] = field(default_factory=dict)  # by the names of the fields
    schema: dict[str, Any] | None = None  # for the reply
    left_out: frozenset[str] = frozenset()  # "strict", "reasoning summary", "encrypted reasoning"
    reasons: bool = False  # it is known to reason unless told not to
    server: Server | None = None
    url: str = ""  # the base of the API
    root: str = ""  # where a local server keeps routes of its own

    def json_schema(self) -> dict[str, Any]:
        """The reply's schema as OpenAI wraps it. Only a strict one is enforced there."""
        strict = "strict" not in self.left_out and _is_closed(self.schema)
        return {"name": "reply", "schema": self.schema, "strict": strict}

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
    sampling_fields: ClassVar[Mapping[str, str]] = {}  # the field for each setting that it has
    stops_reasoning = False  # every model that speaks it takes the effort "none"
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


def same_names(*settings: str) -> dict[str, str]:
    return {name: name for name in settings}


def _is_closed(schema: Any) -> bool:
    """Whether each object in it requires all its properties and allows no others."""
    if isinstance(schema, list):
        return all(map(_is_closed, schema))
    if not isinstance(schema, dict):
        return True
    if schema.get("type") == "object" or isinstance(schema.get("required"), list):
        optional = set(schema.get("properties", ())) - set(schema.get("required", ()))
        if optional or schema.get("additionalProperties") is not False:
            return False
    return all(map(_is_closed, schema.values()))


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
