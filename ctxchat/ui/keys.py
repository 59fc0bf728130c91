"""The one list of keys, behind the bindings, the help screen and the manual."""

from typing import NamedTuple

from textual.binding import Binding, BindingType

from ctxchat.ui.widgets.hints import Keys


class Key(NamedTuple):
    """A row of the list of keys."""

    label: str
    summary: str
    actions: tuple[tuple[str, str], ...] = ()  # none if the composer or the app handles it


KEYS = (
    Key("Enter", "Send; during a turn, steer it at its next step"),
    Key("Ctrl+J", "New line; also Shift+Enter, Alt+Enter, or \\ then Enter"),
    Key("Esc", "Stop the reply; a compression goes on", (("escape", "stop"),)),
    Key("Up, Down", "In an empty composer: edit a queued message, or go through history"),
    Key("Tab", "Complete a /command or @path; edit a paste chip; queue for after the turn"),
    Key("Ctrl+V", "Attach the picture on the clipboard; also Alt+V"),
    Key("Ctrl+G", "Write the message in $VISUAL or $EDITOR", (("ctrl+g", "edit_outside"),)),
    Key("PgUp, PgDn", "Scroll", (("pageup", "page(-1)"), ("pagedown", "page(1)"))),
    Key(
        "Home, End",
        "Go to the first or the latest message; with Ctrl while writing",
        (("home,ctrl+home", "to_top"), ("end,ctrl+end", "to_end")),
    ),
    Key(
        "Alt+Up, Alt+Down",
        "Jump between messages; also with Ctrl",
        (("alt+up,ctrl+up", "jump(-1)"), ("alt+down,ctrl+down", "jump(1)")),
    ),
    Key("Ctrl+F", "Find in the transcript", (("ctrl+f", "find"),)),
    Key("Ctrl+O", "Expand or fold reasoning, tool calls and cards", (("ctrl+o", "details"),)),
    Key("Ctrl+T", "Hide or show the plan", (("ctrl+t", "plan"),)),
    Key("Ctrl+Y", "Copy the last answer", (("ctrl+y", "copy"),)),
    Key(
        "Alt+1 … Alt+9",
        "Copy that code block of the last answer",
        tuple((f"alt+{number}", f"copy('{number}')") for number in range(1, 10)),
    ),
    Key("Ctrl+R", "Pick or search sessions", (("ctrl+r", "app.open('sessions')"),)),
    Key("Ctrl+P", "Command palette", (("ctrl+p", "app.open('palette')"),)),
    Key("F1", "Help", (("f1", "app.open('help')"),)),
    Key(
        "Ctrl+C",
        "Copy the selection, else clear the draft or stop; twice to quit",
        (("ctrl+c", "interrupt"),),
    ),
    Key("Ctrl+D", "Quit, if the composer is empty", (("ctrl+d", "end_of_input"),)),
    Key("Ctrl+Q", "Quit; the draft is kept"),
)

BINDINGS: list[BindingType] = [Binding(*pair) for key in KEYS for pair in key.actions]

_NEW_LINE = ("Ctrl+J", "new line")
IDLE: Keys = (
    ("Enter", "send"),
    _NEW_LINE,
    ("/", "commands"),
    ("@", "files"),
    ("F1", "help"),
    ("Ctrl+Y", "copy answer"),
    ("Ctrl+F", "find"),
    ("Ctrl+Q", "quit"),
)
_STEER: Keys = (("Enter", "steer"), ("Tab", "queue for after"))
BUSY: Keys = (("Esc", "stop"), *_STEER, _NEW_LINE, ("PgUp", "scroll"))
QUEUED: Keys = (("Esc", "stop"), ("↑", "edit the queued message"), *_STEER)
MENU: Keys = (("↑↓", "choose"), ("Tab", "complete"), ("Enter", "take"), ("Esc", "close"))
CHIP: Keys = (("Enter", "send"), ("Tab", "edit the paste"), ("Backspace", "remove it"), _NEW_LINE)
SHELL: Keys = (("Enter", "run this in the shell"), ("Space before the !", "send it as a message"))
FIND: Keys = (("Enter ↑", "earlier"), ("↓", "later"), ("Esc", "close"))
APPROVAL: Keys = (
    ("←→", "choose"),
    ("Enter", "confirm"),
    ("↑↓", "scroll"),
    ("Esc", "stop"),
    ("Type", "to reply instead"),
)
APPROVAL_SOON: Keys = (("Pause typing", "to answer the question above"), ("Esc", "stop"))
APPROVAL_WRITING: Keys = (
    ("Enter", "send this instead"),
    ("Pause typing", "to answer above"),
    ("Esc", "stop"),
)
REASON: Keys = (("Enter", "deny with this reason"), ("Esc", "back"))
