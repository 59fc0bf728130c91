"""What a built-in tool is made of. To add one, declare a `Tool` and list it in `builtin`."""

from collections.abc import Awaitable, Callable
from pathlib import Path
from typing import Generic, TypeVar

from ctxchat.core.config.settings import Settings
from ctxchat.core.messages import ToolCall, ToolSpec, Value
from ctxchat.core.tools.approvals import Permit
from ctxchat.core.tools.arguments import Arguments, schema_of
from ctxchat.core.tools.contract import Host, Output
from ctxchat.core.tools.processes import Keys

A = TypeVar("A", bound=Arguments)


class Context(Value, frozen=True):
    """What a tool has at hand for one call."""

    call: ToolCall
    settings: Settings
    folder: Path
    host: Host
    keys: Keys
    # A tool that is cancelled passes this what it had done by then, to become the call's result.
    interrupted: Callable[[Output], None]
    # Asks again in the middle of a call, as at a redirect. It raises `DeniedError` at a no.
    require: Callable[[Permit], Awaitable[None]]


class Step(Value, frozen=True):
    """A call worked out in full before anyone is asked, so that what is approved is what runs."""

    perform: Callable[[], Awaitable[Output]]
    permit: Permit | None = None  # None if it needs no approval


class Tool(Value, Generic[A], frozen=True):
    """A built-in tool. Every word of its description is paid for in every request."""

    name: str
    description: str  # A small window gets only the first sentence, so that must stand alone.
    arguments: type[A]  # gives both the schema and the parser
    prepare: Callable[[A, Context], Step]  # runs in a thread, so it may read files, but never acts
    rank: int  # where room is short, the tools with the highest numbers are left out first
    read_only: bool = False  # it may run beside other such calls
    brief_arguments: type[Arguments] | None = None  # fewer, to offer in a small window
    takes_patterns: bool = False  # its permits have targets, so `NAME(PATTERN)` can allow a call

    @property
    def spec(self) -> ToolSpec:
        return ToolSpec(self.name, self.description, schema_of(self.arguments))

    @property
    def brief_spec(self) -> ToolSpec:
        first_sentence = self.description.partition(". ")[0]
        schema = schema_of(self.brief_arguments or self.arguments, brief=True)
        return ToolSpec(self.name, first_sentence, schema)
