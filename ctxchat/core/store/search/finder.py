"""Finds any run of characters in one session, for a search that changes with each key."""

from ctxchat.core.store.session import StoredSession
from ctxchat.core.store.texts import visible_text


class Finder:
    """One search. It reads each entry once and holds its text, so drop it afterwards."""

    def __init__(self, session: StoredSession) -> None:
        self._session = session
        self._texts: dict[int, str] = {}

    def find(self, text: str) -> list[int]:
        """The entries whose visible text holds this, in any letter case, ascending."""
        if not (wanted := text.casefold()):
            return []
        for page in self._session.pages(after=next(reversed(self._texts), 0)):
            self._texts.update((entry.seq, visible_text(entry).casefold()) for entry in page)
        return [seq for seq, held in self._texts.items() if wanted in held]
