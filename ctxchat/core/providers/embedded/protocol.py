"""What the app and its child process say to each other, one JSON value a line."""

from collections.abc import Callable

from ctxchat.core.events import BaseEvent, Working
from ctxchat.core.messages import Value

Progress = Callable[[str, float | None], None]


class Job(Value, frozen=True):
    """The model that the child is to fetch and serve."""

    name: str
    window: int | None = None  # the user's choice
    only_check: bool = False


class Ready(BaseEvent, frozen=True, tag="ready"):
    """The job is done, and the server listens at this address."""

    address: str = ""
    key: str = ""

    def __repr__(self) -> str:
        return f"Ready({self.address!r})"


class Failed(BaseEvent, frozen=True, tag="failed"):
    """Why the job failed. `usage` marks a mistake in the name or the settings."""

    message: str
    usage: bool


Report = Working | Ready | Failed
