"""Puts a placeholder wherever a provider's key would be shown."""

import os
import re
from collections.abc import Iterable, Iterator

from ctxchat.core.messages import Value

_SHORTEST_KEY = 12  # Anything shorter is a dummy, such as "ollama".
_kept_elsewhere: set[tuple[str, str]] = set()


def hide_from_now_on(variable: str, key: str) -> None:
    """For a key that is not in the environment. It is shown as that variable's placeholder."""
    if len(key) >= _SHORTEST_KEY:
        _kept_elsewhere.add((variable, key))


class Redactor(Value, frozen=True):
    """Hides the keys that some environment variables hold, and those that a keyring gave."""

    # Each variable with its key. One that is not set counts too, with "", since a resumed session
    # may hold its placeholder.
    keys: tuple[tuple[str, str], ...] = ()

    @classmethod
    def of_environment(cls, variables: Iterable[str]) -> "Redactor":
        keys = {name: os.environ.get(name, "").strip() for name in sorted(variables)}
        found = ((name, key * (len(key) >= _SHORTEST_KEY)) for name, key in keys.items())
        return cls((*found, *sorted(_kept_elsewhere)))

    def hide(self, text: str) -> str:
        for name, key in self.keys:
            if key:
                text = text.replace(key, f"[{name} hidden]")
        return text

    def hide_in_pieces(self, pieces: Iterable[str]) -> Iterator[str]:
        """The end of each piece waits for the next, since a key may lie across the two."""
        longest = max((len(key) for _, key in self.keys), default=0)
        held = ""
        for piece in pieces:
            text = self.hide(held + piece)
            cut = max(len(text) - longest, 0)
            held = text[cut:]
            if cut:
                yield text[:cut]
        if held:
            yield held

    @property
    def placeholders(self) -> re.Pattern[str]:
        names = "|".join(re.escape(name) for name, _ in self.keys) or "(?!)"
        return re.compile(rf"\[(?:{names}) hidden\]")

    @property
    def hidden(self) -> re.Pattern[str]:
        """Matches the keys themselves."""
        return re.compile("|".join(re.escape(key) for _, key in self.keys if key) or "(?!)")


NO_KEYS = Redactor()
