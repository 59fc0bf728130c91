"""What the toolbox and the chat hand each other."""

from collections.abc import Sequence
from typing import Literal, Protocol

from ctxchat.core.entries import ResultStatus, Seen
from ctxchat.core.events import ApprovalRequested, Decision, Noticed, ToolPrinted, ToolStarted
from ctxchat.core.messages import Image, ToolSpec, Value

ToolState = Literal["on", "off", "deferred", "narrowed"]


class Host(Protocol):
    async def approve(self, request: ApprovalRequested) -> Decision: ...

    def emit(self, event: ToolStarted | ToolPrinted | Noticed) -> None: ...

    def set_plan(self, plan: str) -> None: ...

    def load_tools(self, names: tuple[str, ...]) -> None: ...

    def recall(self, query: str, ref: str, offset: int) -> str: ...

    def seen(self, path: str) -> Sequence[Seen]:
        """What the model has seen of the newest version of a file that it knows. Blocking."""

    def fit(self, text: str) -> int:
        """How many characters from the start of the text fit in a result, beside a short note."""


class Output(Value, frozen=True):
    text: str  # whole; the chat stores and cuts it
    status: ResultStatus = "ok"
    images: tuple[Image, ...] = ()
    seen: tuple[Seen, ...] = ()
    notice: str = ""  # a warning for the user


class Offer(Value, frozen=True):
    specs: tuple[ToolSpec, ...]
    notice: str = ""  # what was left out, and why


class ToolCost(Value, frozen=True):
    name: str
    server: str  # empty for a built-in tool
    tokens: int
    state: ToolState
    problem: str = ""  # why its server cannot be used
