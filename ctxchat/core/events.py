"""Everything a chat tells its front end. With `--json`, each is one line."""

from typing import Any, Literal

from msgspec import Struct

from ctxchat.core.entries import Entry, Level, Outcome
from ctxchat.core.messages import ToolCall, Value
from ctxchat.core.user_input import Span, UserInput

TurnOutcome = Literal["done", "cancelled", "blocked", "error"]
Category = Literal[
    "system",
    "tools",
    "summary",
    "messages",
    "results",
    "attachments",
    "recalled",
    "reasoning",
    "framing",
    "draft",
]
Screen = Literal["help", "sessions", "models", "setup", "context", "tools", "find", "copy", "theme"]


class BaseEvent(Struct, frozen=True, tag_field="type"):
    """The base of every event. A subclass's tag is its `type` in the JSON."""


class SessionOpened(BaseEvent, frozen=True, tag="session_opened"):
    """The front end starts afresh, and reads history from `chat.stored` as it needs it."""

    session: str


class StatusChanged(BaseEvent, frozen=True, tag="status"):
    """What the status line and the plan should now show."""

    model: str  # empty until one is chosen
    title: str
    plan: str
    cost: float | None  # US dollars; None while no price is known


class EntryLogged(BaseEvent, frozen=True, tag="entry"):
    """An assistant message replaces whatever was streamed for it."""

    entry: Entry


class TurnStarted(BaseEvent, frozen=True, tag="turn_started"):
    """A message or a `!command` is being worked on, until `TurnEnded`."""


class Budget(BaseEvent, frozen=True, tag="budget"):
    """The size of a chat request that is about to be sent."""

    tokens: int
    reserve: int
    window: int
    room: int
    exact: bool
    parts: dict[Category, int]
    budget: int  # the working budget, which fill is measured against; at most the room


class MeterMoved(BaseEvent, frozen=True, tag="meter"):
    """The size of the next request as things stand, with the draft and the streaming reply."""

    budget: Budget
    trigger: float | None  # the fill at which compression starts; None if it is off
    assumed: bool  # nobody stated the window
    breaker_open: bool


class TextDelta(BaseEvent, frozen=True, tag="text"):
    """The next piece of the streaming reply."""

    text: str


class ReasoningDelta(BaseEvent, frozen=True, tag="reasoning"):
    """The next piece of the reasoning that streams with a reply."""

    text: str


class Working(BaseEvent, frozen=True, tag="working"):
    """Slow work with no output yet, such as a download. An empty label ends it."""

    label: str
    fraction: float | None = None


class Retrying(BaseEvent, frozen=True, tag="retrying"):
    """Comes only before a reply's first delta."""

    seconds: float
    attempt: int
    reason: str


class ToolStarted(BaseEvent, frozen=True, tag="tool_started"):
    """A call has been allowed and is running. Its result comes as an `EntryLogged`."""

    call: ToolCall


class ToolPrinted(BaseEvent, frozen=True, tag="tool_output"):
    """A running command has printed more."""

    call_id: str
    tail: str  # the last few lines so far, replacing the ones before


class ApprovalRequested(BaseEvent, frozen=True, tag="approval_requested"):
    """Answered with `chat.answer(event, decision)`."""

    call: ToolCall
    question: str
    detail: str  # the exact command, a diff or the arguments
    language: str  # to highlight `detail` as: "bash", "diff", "json" or ""
    scope: str  # what allowing it for the session would cover; empty if that is not offered
    rules: tuple[str, ...] = ()  # the scope as rules for `--allow`, if it can be saved
    needs_rules: bool = False  # allowing the whole tool would not cover it


class Decision(Value, frozen=True):
    """The user's answer to an `ApprovalRequested`. The model is told the reason for a denial."""

    verdict: Literal["once", "session", "always", "deny"]
    reason: str = ""


class ApprovalClosed(BaseEvent, frozen=True, tag="approval_closed"):
    """The question was answered or withdrawn, and should leave the screen."""

    call_id: str


class TurnEnded(BaseEvent, frozen=True, tag="turn_ended"):
    """Every turn ends in exactly one of these."""

    outcome: TurnOutcome
    session: str


class CompressionProgressed(BaseEvent, frozen=True, tag="compression_progress"):
    """The first of these announces a compression; `CompressionEnded` follows the last."""

    step: str


class CompressionEnded(BaseEvent, frozen=True, tag="compression"):
    """Follows the `EntryLogged` that carries its card."""

    state: Outcome
    before: int
    after: int
    cleared: int
    reason: str


class QueueChanged(BaseEvent, frozen=True, tag="queue"):
    """The messages and commands that are waiting to run, oldest first."""

    texts: tuple[str, ...]
    steering: tuple[int, ...] = ()  # the places of those that need not wait for the turn's end


class TextReturned(BaseEvent, frozen=True, tag="text_returned"):
    """Text for the composer, ahead of what is there: a draft, or a message that was not sent."""

    text: str
    spans: tuple[Span, ...] = ()

    @property
    def input(self) -> UserInput:
        return UserInput.restored(self.text, self.spans)


class Noticed(BaseEvent, frozen=True, tag="notice"):
    """A line for the user that is not kept in the log."""

    text: str
    level: Level = "info"


class Reported(BaseEvent, frozen=True, tag="report"):
    """What a command prints: plain text for people, and the same as data."""

    text: str
    data: Any = None
    language: str = ""  # to highlight `text` as: "diff" or ""


class ScreenRequested(BaseEvent, frozen=True, tag="screen"):
    """A command asks the app to open a screen, or to do what only the app can."""

    screen: Screen
    argument: str = ""


class QuitRequested(BaseEvent, frozen=True, tag="quit"):
    """The user gave `/quit`."""


Event = (
    SessionOpened
    | StatusChanged
    | EntryLogged
    | TurnStarted
    | Budget
    | MeterMoved
    | TextDelta
    | ReasoningDelta
    | Working
    | Retrying
    | ToolStarted
    | ToolPrinted
    | ApprovalRequested
    | ApprovalClosed
    | TurnEnded
    | CompressionProgressed
    | CompressionEnded
    | QueueChanged
    | TextReturned
    | Noticed
    | Reported
    | ScreenRequested
    | QuitRequested
)
