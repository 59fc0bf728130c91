"""The menu that completes /commands and @paths."""

import re
from pathlib import Path
from typing import NamedTuple

from ctxchat.core.chat import Chat
from ctxchat.core.commands.parse import ALIASES
from ctxchat.core.commands.table import COMMANDS
from ctxchat.core.threads import in_thread
from ctxchat.ui.widgets.choices import Choices
from ctxchat.ui.widgets.lines import Row, column, fit

MOST_ROWS = 8
MOST_PATHS = 30
USAGE_CELLS = 27
_MENTION = re.compile(r"(?<!\S)@\S*\Z")


class Completion(NamedTuple):
    """One row of the menu or the palette."""

    typed: str  # the text before the cursor that it replaces
    text: str
    label: str
    summary: str = ""
    whole: bool = False  # it is a command that needs no argument
    exact: bool = False  # its name was typed in full
    read_only: bool = False

    def may_run(self, *, chosen: bool) -> bool:
        """An abbreviation alone never runs a command that changes something."""
        return self.whole and (self.exact or self.read_only or chosen)


def commands_for(typed: str, chat: Chat) -> list[Completion]:
    """Those that begin with it, an exact match first; failing that, those with such a word."""
    start = typed[1:].lower()
    name = ALIASES.get(start.strip(), start.strip())
    known = [*COMMANDS, *chat.skills]
    found = [c for c in known if f"{c.name} ".startswith(start) or c.name == name]
    found = found or [command for command in known if f" {start}" in command.name]
    return [
        Completion(
            typed,
            f"/{command.name}{' ' * bool(command.arguments)}",
            command.usage,
            command.summary,
            whole=not command.needs_argument,
            exact=command.name == name,
            read_only=command.read_only,
        )
        for command in sorted(found, key=lambda command: command.name != name)
    ]


def paths_for(typed: str, folder: Path) -> list[Completion]:
    """A folder stays open for the rest of the path."""
    from ctxchat.core.files.mentions import complete_path, mention_of

    return [
        Completion(typed, f"@{path}" if path.endswith("/") else f"{mention_of(path)} ", path)
        for path in complete_path(typed[1:], folder, MOST_PATHS)
    ]


def paint(completion: Completion, width: int) -> Row:
    if not completion.summary:
        return [(fit(completion.label, width), "")]
    summary = fit(completion.summary, width - USAGE_CELLS)
    return [(column(completion.label, USAGE_CELLS), ""), (summary, "muted")]


class Menu(Choices[Completion]):
    """Lists the completions of what is typed before the cursor."""

    def __init__(self, chat: Chat) -> None:
        super().__init__(paint)
        self._chat = chat
        self._typed = ""
        self._searching = False

    def follow(self, before_cursor: str, *, whole: bool) -> None:
        """Lists what completes the text. `whole` says that the composer holds nothing else."""
        mention = _MENTION.search(before_cursor[-300:])
        command = before_cursor if whole and before_cursor.startswith("/") else ""
        typed = mention[0] if mention else command
        if typed == self._typed:
            return
        self._typed = typed
        if not mention:
            self._list(commands_for(typed, self._chat) if typed else [])
        elif not self._searching:
            self._searching = True
            self.run_worker(self._search())

    async def _search(self) -> None:
        """One search at a time, again for whatever was typed meanwhile."""
        searched = ""
        while self._typed != searched and self._typed.startswith("@"):
            searched = self._typed
            found = await in_thread(paths_for, searched, self._chat.folder)
            if searched == self._typed:
                self._list(found)
        self._searching = False

    @property
    def completion(self) -> Completion | None:
        """The chosen one, unless it was found for something typed earlier."""
        return self.chosen if self.chosen and self.chosen.typed == self._typed else None

    def close(self) -> None:
        self._list([])

    def _list(self, completions: list[Completion]) -> None:
        if completions or self.items:
            self.offer(completions)
            self.resize_to(min(MOST_ROWS, len(completions)))
