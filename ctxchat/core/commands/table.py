"""The one list of commands, behind dispatch, `/help`, completion and the palette."""

from ctxchat.core.messages import Value


class Command(Value, frozen=True):
    name: str  # one or two words, without the slash
    arguments: str  # optional ones are in brackets
    summary: str
    waits: bool = False  # it changes the conversation, so it queues behind a running turn
    read_only: bool = False  # without an argument it only shows, so an abbreviation may run it

    @property
    def usage(self) -> str:
        return f"/{self.name} {self.arguments}".strip()

    @property
    def needs_argument(self) -> bool:
        return bool(self.arguments) and not self.arguments.endswith("]")


COMMANDS = (
    Command("help", "", "Show commands and keys", read_only=True),
    Command("model", "[NAME]", "Choose a model", read_only=True),
    Command("effort", "[LEVEL]", "Set reasoning effort: none, low, medium, high", waits=True),
    Command("context", "", "Inspect the next request", read_only=True),
    Command("compress", "[FOCUS]", "Summarise older turns now", waits=True),
    Command("compress offline", "", "Set older turns aside without a model", waits=True),
    Command("compress cancel", "", "Stop the running compression"),
    Command("compress undo", "", "Bring back what the last compression removed", waits=True),
    Command("summary", "", "Read the current summary", read_only=True),
    Command("summary edit", "[TEXT]", "Rewrite the summary", waits=True),
    Command("pin", "[N|NOTE]", "Keep a message or a note verbatim for good"),
    Command("pins", "", "List the pins", read_only=True),
    Command("unpin", "N", "Remove a pin"),
    Command("drop", "N...", "Take messages out of the model's view", waits=True),
    Command("drop undo", "", "Bring back what the last drop removed", waits=True),
    Command("retry", "", "Answer the last message again", waits=True),
    Command("edit", "[N] [TEXT]", "Change a message of yours and go on from there", waits=True),
    Command("system", "[TEXT|reset]", "Show or set the system prompt", waits=True),
    Command("tools", "[on|off NAME]", "Show what tools cost, or switch one", read_only=True),
    Command("session", "", "Pick or search sessions", read_only=True),
    Command("session new", "[--carry]", "Start afresh; --carry stops and runs /handoff"),
    Command("session list", "[TEXT]", "List or search sessions", read_only=True),
    Command("session resume", "[ID]", "Open another session"),
    Command("session rename", "[ID] TITLE", "Rename this session, or another"),
    Command("session fork", "[N]", "Go on in a copy, up to message N"),
    Command("session delete", "ID", "Delete a session for good"),
    Command("handoff", "", "Start afresh from a summary that you review", waits=True),
    Command("export", "[FILE]", "Save this session as Markdown, or as .json"),
    Command("find", "[TEXT]", "Find in the transcript", read_only=True),
    Command("copy", "[N]", "Copy the last answer, or its Nth code block"),
    Command("theme", "[dark|light]", "Switch the colours"),
    Command("quit", "", "Leave ctxchat"),
)
