"""A request and its reply, in the form that every dialect shares."""

from typing import Any, Literal

from msgspec import Struct

Purpose = Literal["chat", "summary"]
Effort = Literal["none", "low", "medium", "high"]
Stop = Literal["done", "length", "refused", "cancelled", "error", "interrupted"]


class Value(Struct, frozen=True, omit_defaults=True):
    """Immutable data. Unlike a dataclass, it costs no time to define at start-up."""


class ToolSpec(Value, frozen=True):
    """A tool as the model is told of it."""

    name: str
    description: str
    parameters: dict[str, Any]  # a JSON Schema


class ToolCall(Value, frozen=True):
    """The model's request to run one tool."""

    id: str
    name: str
    arguments: str  # JSON text as the model wrote it, so possibly malformed or cut off
    problem: str = ""  # why the provider rejected it; such a call is answered with this, never run


class Image(Value, frozen=True):
    """A picture's encoded bytes, with its size in pixels."""

    media_type: str
    data: bytes
    width: int
    height: int


class Usage(Value, frozen=True):
    """The tokens of one request and its reply, as the provider counted them."""

    input: int = 0  # the whole prompt, cached or not; 0 if the provider did not say
    output: int = 0  # reasoning included
    cached: int = 0
    cache_written: int = 0
    reasoning: int = 0
    cost: float = 0.0  # in US dollars, if the provider said


class Replay(Value, frozen=True):
    """Signed or encrypted reasoning, which only the dialect that parsed it can read."""

    dialect: str
    items: tuple[dict[str, Any], ...]


class Message(Value, frozen=True):
    """One message of a request, ready for a dialect to write out."""

    role: Literal["user", "assistant", "tool"]
    text: str
    images: tuple[Image, ...] = ()
    calls: tuple[ToolCall, ...] = ()
    reasoning: str = ""  # plain text, set only for a model that needs it back
    replay: Replay | None = None  # set only while the prefix it was made on is unchanged
    answers: ToolCall | None = None  # the call that a tool message is the result of
    failed: bool = False


class Request(Value, frozen=True):
    """Valid for the strictest provider.

    It opens with a user message and ends with a user or tool message. No two user or assistant
    messages are neighbours, and no user message follows a tool message. Each call is answered
    directly after its message, its arguments are a JSON object, and its id is unique and fit for
    the model. Only a message with calls or images may have no text.
    """

    purpose: Purpose
    system: str
    messages: tuple[Message, ...]
    tools: tuple[ToolSpec, ...]
    max_output: int
    effort: Effort | None = None  # None takes the one in the model's settings
    schema: dict[str, Any] | None = None  # a JSON Schema that the reply's text is to fit


class Reply(Value, frozen=True):
    """The model's whole answer to one request."""

    text: str = ""
    reasoning: str = ""
    calls: tuple[ToolCall, ...] = ()
    replay: Replay | None = None
    usage: Usage = Usage()
    stop: Stop = "done"
    stop_detail: str = ""  # the provider's own words for why it stopped early
