"""What the app and its child process say to each other, one JSON value a line."""

from collections.abc import Callable

from ctxchat.core.events import BaseEvent, Working
from ctxchat.core.messages import Value

Progress = Callable[[str, float | None], None]


class Job(Value, frozen=True):
    name: str
    window: int | None = None  # the user's choice
    only_check: bool = False


class Ready(BaseEvent, frozen=True, tag="ready"):
    address: str = ""
    key: str = ""

    def __repr__(self) -> str:
        return f"Ready({self.address!r})"


class Failed(BaseEvent, frozen=True, tag="failed"):
    message: str
    usage: bool


Report = Working | Ready | Failed
