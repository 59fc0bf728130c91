"""What a session's log holds. These shapes are the stored format."""

from typing import Literal

from msgspec import Struct

from ctxchat.core.messages import Image, Replay, Stop, ToolCall, Usage, Value
from ctxchat.core.user_input import Span, UserInput

Outcome = Literal["success", "degraded", "failed"]
Level = Literal["info", "warning", "error"]
ResultStatus = Literal["ok", "error", "denied", "cancelled"]


class Logged(Struct, frozen=True, kw_only=True, omit_defaults=True, tag_field="type"):
    """The base of every entry. A subclass's tag is the kind under which it is stored."""

    seq: int = 0  # the place in the session, from 1; users know it as the message's number
    at: float = 0.0  # Unix time; 0 for an imported message that had none


class Seen(Value, frozen=True):
    """The lines of a file that the model was shown or wrote, and which version that was."""

    path: str  # absolute, with links resolved
    hash: str  # of the whole file, after the change if there was one
    first: int = 1
    last: int = 0  # before `first` if no line was shown whole
    whole: bool = False  # the model now knows all of this version
    changed: bool = False  # it wrote these lines, and did not read them

    def unread(self) -> "Seen":
        """The same version, with no line of it shown."""
        return self if self.changed else Seen(self.path, self.hash)


class FileChange(Value, frozen=True):
    """What a tool or an undo did to one file. The model is never sent it."""

    path: str  # absolute, with links resolved
    name: str  # as it is shown: relative, if it is inside the working folder
    before: str  # the hash under which that version is stored; empty if there was no file
    after: str
    added: int = 0  # lines
    removed: int = 0
    diff: str = ""  # unified, and only the start of a long one
    encoding: str = ""  # if the model stated one
    folders: tuple[str, ...] = ()  # those that were created for the file, the innermost first
    mode: int = 0  # the permissions of a file that was removed
    secret: bool = False  # the file may hold secrets, so none of its lines is logged or shown

    @property
    def tally(self) -> str:
        return f"+{self.added:,} −{self.removed:,}"


class Attachment(Value, frozen=True):
    """A file, a page or a command's output that goes with a user's message."""

    name: str  # the path as typed, or "$ command"
    text: str = ""  # what the model sees: all of it, or head, tail and reference
    image: Image | None = None
    ref: str = ""  # where the whole text is stored, if `text` is only part of it
    seen: tuple[Seen, ...] = ()
    notice: str = ""  # what the user is told of how it was read


class UserMessage(Logged, frozen=True, tag="user"):
    """What the user sent."""

    text: str  # empty when it only carries the output of a `!command`
    attachments: tuple[Attachment, ...] = ()
    spans: tuple[Span, ...] = ()  # the origins of `text`; none if it was imported or is of format 1
    steers: bool = False  # it was sent during a turn, and is part of that turn

    @property
    def input(self) -> UserInput:
        return UserInput.restored(self.text, self.spans)


class AssistantMessage(Logged, frozen=True, tag="assistant"):
    """One reply of the model's, whole or cut short."""

    text: str
    reasoning: str = ""
    calls: tuple[ToolCall, ...] = ()
    replay: Replay | None = None
    usage: Usage = Usage()
    stop: Stop = "done"
    model: str = ""
    seconds: float = 0.0
    prompt: str = ""  # a digest of the request it answers; `usage` and `replay` hold for that
    stop_detail: str = ""


class ToolResult(Logged, frozen=True, tag="tool_result"):
    """The answer to one call of the reply before it."""

    call: ToolCall
    text: str  # what the model sees: all of it, or head, tail and reference
    status: ResultStatus = "ok"
    images: tuple[Image, ...] = ()
    ref: str = ""  # where the whole text is stored, if `text` is only part of it
    seen: tuple[Seen, ...] = ()
    change: FileChange | None = None


class Passage(Value, frozen=True):
    """A piece of an out-of-view message, which recall or a summary puts back in the request."""

    seq: int
    at: float
    speaker: str  # "user", "assistant", or a tool's or attachment's name
    text: str
    ref: str = ""  # set if it is part of a longer text, which this reads
    offset: int = 0  # where in that text it starts
    image: Image | None = None


class Quote(Passage, frozen=True):
    """A stretch of one of the user's messages that stays verbatim beside a summary."""

    rank: int = 0  # the lowest get room first at the next compression; 0 for a whole message
    goes_on: bool = False  # the message has more text after it


class Recalled(Logged, frozen=True, tag="recalled"):
    """Passages from out of view, added for the user message just before."""

    passages: tuple[Passage, ...]


class Excerpt(Value, frozen=True):
    """Whole lines of a file that the task is working on, as they stood at a compression."""

    path: str  # relative to the working folder
    first: int
    last: int
    text: str


class Digest(Value, frozen=True):
    """What stands in for every message before `cut`."""

    cut: int
    summary: str  # empty if no model has written one
    said: tuple[Quote, ...] = ()  # the user's own words, in order
    details: tuple[str, ...] = ()  # only format 1 has these, and they are no longer sent
    files_read: tuple[str, ...] = ()
    files_changed: tuple[str, ...] = ()
    standing: tuple[int, ...] = ()  # messages that the summariser named as standing instructions
    turn: int = 0  # the message that opened the newest turn; from it on, `said` is whole
    kept: tuple[int, ...] = ()  # large messages of the user's, which stay in view whole
    excerpts: tuple[Excerpt, ...] = ()  # the working set


class Compression(Logged, frozen=True, tag="compression"):
    """How one compression ended, and what it changed in the view. The sizes are tokens."""

    state: Outcome
    before: int
    after: int
    reason: str = ""
    digest: Digest | None = None
    cleared: tuple[int, ...] = ()  # entries whose output, attachments or long arguments left
    recall_from: int = 0  # passages recalled for messages before this one left the view
    tools_narrowed: bool = False
    left: tuple[str, ...] = ()  # what left the view, in words, for its card
    room: int = 0
    model: str = ""  # the summariser
    usage: Usage = Usage()
    seconds: float = 0.0
    budget: int = 0  # the working budget at the time


class Undone(Logged, frozen=True, tag="undone"):
    """Reverses the compression, the drop or the undo that `target` numbers."""

    target: int
    redo: bool = False  # the target is an undo
    restored: tuple[FileChange, ...] = ()  # the files that a redo changed again


class SummaryEdited(Logged, frozen=True, tag="summary_edited"):
    """The user's own text in place of the summary."""

    text: str


class Pinned(Logged, frozen=True, tag="pinned"):
    """Text that stays verbatim in every request until it is unpinned."""

    text: str
    source: int = 0  # the message it copies; 0 for a note


class Unpinned(Logged, frozen=True, tag="unpinned"):
    """Removes the `Pinned` entry that `target` numbers."""

    target: int


class Dropped(Logged, frozen=True, tag="dropped"):
    """Takes messages out of the view and out of recall's reach. They stay in the log."""

    targets: tuple[int, ...]


class Rewound(Logged, frozen=True, tag="rewound"):
    """The chat goes on from just before `target`; what lies between is an old branch."""

    target: int
    undo: bool = False  # the branch's changes to files were taken back too, where that was safe
    restored: tuple[FileChange, ...] = ()
    kept: tuple[str, ...] = ()  # the names of the files that stayed changed


class PlanUpdated(Logged, frozen=True, tag="plan"):
    """The model's checklist, in place of any earlier one."""

    plan: str


class SystemPromptSet(Logged, frozen=True, tag="system"):
    """The session's system prompt from here on. An empty one goes back to the default."""

    text: str


class ToolsChanged(Logged, frozen=True, tag="tools"):
    """The whole state of the session's tools from here on."""

    off: tuple[str, ...] = ()  # tools and servers that the user switched off
    loaded: tuple[str, ...] = ()  # deferred tools that the model asked for


class Note(Logged, frozen=True, tag="note"):
    """Something the transcript keeps and the model never sees, such as a provider's error."""

    text: str
    level: Level = "info"


MessageEntry = UserMessage | AssistantMessage | ToolResult | Recalled
Change = (
    Compression
    | Undone
    | SummaryEdited
    | Pinned
    | Unpinned
    | Dropped
    | Rewound
    | PlanUpdated
    | SystemPromptSet
    | ToolsChanged
)
Entry = MessageEntry | Change | Note


def files_shown(entry: Entry) -> list[Seen]:
    if isinstance(entry, UserMessage):
        return [file for attached in entry.attachments for file in attached.seen]
    return list(entry.seen) if isinstance(entry, ToolResult) else []
