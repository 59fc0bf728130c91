"""What the toolbox and its session hand each other."""

from collections.abc import Callable, Collection, Sequence
from typing import Literal, Protocol

from ctxchat.core.entries import FileChange, ResultStatus, Seen
from ctxchat.core.events import ApprovalRequested, Decision, Noticed, ToolPrinted, ToolStarted
from ctxchat.core.messages import Image, ToolSpec, Value

ToolState = Literal["on", "off", "deferred", "narrowed"]


class SteeredError(Exception):
    """The user sent a message before this call began, so the call is not run."""


class Host(Protocol):
    """What tools need from their session."""

    def check_not_steered(self) -> None:
        """Raises `SteeredError` if a message waits for the model. `approve` may raise it too."""

    async def approve(self, request: ApprovalRequested) -> Decision: ...

    def emit(self, event: ToolStarted | ToolPrinted | Noticed) -> None: ...

    async def set_plan(self, plan: str) -> None: ...

    async def load_tools(self, names: tuple[str, ...]) -> None: ...

    def recall(self, query: str, ref: str, offset: int, everywhere: bool) -> tuple["Output", bool]:
        """The result, and whether it draws on other sessions. Blocking."""

    async def keep_versions(self, change: FileChange, before: bytes, after: bytes) -> None:
        """Stores what it takes to undo a change. This comes before the file is written."""

    def seen(self, path: str) -> Sequence[Seen]:
        """What the model has seen of the newest version of a file that it knows. Blocking."""

    def fit(self, text: str) -> int:
        """How many characters from the start of the text fit in a result, beside a short note."""


class Output(Value, frozen=True):
    """The result of one call."""

    text: str  # whole; the chat stores and cuts it
    status: ResultStatus = "ok"
    images: tuple[Image, ...] = ()
    seen: tuple[Seen, ...] = ()
    notice: str = ""  # a warning for the user
    change: FileChange | None = None


class Terms(Value, frozen=True):
    """Everything that decides which tools a request offers."""

    room: int
    system_tokens: int
    cost: Callable[[ToolSpec], int]
    off: Collection[str] = ()  # tools and servers
    loaded: Sequence[str] = ()  # oldest first
    narrowed: bool = False

    @property
    def built_in_share(self) -> int:
        # Long project instructions must not cost the model every tool.
        return max(self.room // 4 - self.system_tokens, self.room // 8)

    @property
    def loaded_share(self) -> int:
        return self.room // 4

    def is_off(self, tool: str, server: str) -> bool:
        return tool in self.off or server in self.off


class Offer(Value, frozen=True):
    """The tools of one request. The reply's calls are run against it."""

    terms: Terms
    specs: tuple[ToolSpec, ...] = ()
    notice: str = ""  # what was left out, and why


class ToolCost(Value, frozen=True):
    """One row of `/tools`."""

    name: str
    server: str  # empty for a built-in tool
    tokens: int
    state: ToolState
    problem: str = ""  # why its server cannot be used
