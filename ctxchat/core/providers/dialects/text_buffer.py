"""Gathers a reply's text and reasoning, and hands them out in whole characters."""

from ctxchat.core.events import ReasoningDelta, TextDelta
from ctxchat.core.providers.plain_text import CLOSING_TAG, split_reasoning
from ctxchat.core.text import well_formed

_TAGS = {"<think>": "</think>", "<thought>": "</thought>"}
_LONGEST_LEAD = 64  # blank characters that may come before an opening tag


class _Channel:
    def __init__(self) -> None:
        self.fresh: list[str] = []
        self.given: list[str] = []

    def take(self, *, last: bool) -> str:
        text = "".join(self.fresh)
        self.fresh.clear()
        if not last and "\ud800" <= text[-1:] <= "\udbff":
            self.fresh.append(text[-1])  # its other half is in the next delta
            text = text[:-1]
        if text:
            self.given.append(text := well_formed(text))
        return text


class TextBuffer:
    """A reply's text and reasoning so far. Text that opens with `<think>` is reasoning."""

    def __init__(self) -> None:
        # Whether the text begins as reasoning with no opening tag. Set beforehand, it says what
        # to expect; after `sorted_out`, it says what was found.
        self.untagged = False
        self._text, self._reasoning = _Channel(), _Channel()
        self._undecided = True
        self._closer = ""  # set while inside the tags
        self._skip_blanks = False
        self._held = ""  # what may be the start of a tag

    @property
    def text(self) -> str:
        return "".join(self._text.given)

    @property
    def reasoning(self) -> str:
        return "".join(self._reasoning.given)

    def sorted_out(self) -> tuple[str, str]:
        """The reasoning and the answer, now that the whole reply is there to judge by."""
        if not self.reasoning and (parts := split_reasoning(self.text)):
            self.untagged = bool(parts[0])
            return parts
        return self.reasoning, self.text

    def end_in_full(self) -> None:
        """If the closing tag that was expected never came, all of it was the answer."""
        if self.untagged and self._closer:
            self._text.fresh = [self.reasoning, *self._reasoning.fresh]
            self._reasoning, self._closer, self.untagged = _Channel(), "", False

    def think(self, piece: str) -> None:
        self.untagged = self.untagged and not piece  # The server tells the two apart by itself.
        self._reasoning.fresh.append(piece)

    def say(self, piece: str) -> None:
        if self._undecided:
            piece = self._open(piece)
        if self._closer:
            piece = self._close(piece)
        if self._skip_blanks:
            piece = piece.lstrip("\r\n")
            self._skip_blanks = not piece
        self._text.fresh.append(piece)

    def take(self, *, last: bool = False) -> list[ReasoningDelta | TextDelta]:
        """All that is new, as at most one delta of each kind."""
        if last:
            (self._reasoning if self._closer else self._text).fresh.append(self._held)
            self._held = ""
        reasoning, text = self._reasoning.take(last=last), self._text.take(last=last)
        return [delta for delta in (ReasoningDelta(reasoning), TextDelta(text)) if delta.text]

    def _open(self, piece: str) -> str:
        text, self._held = self._held + piece, ""
        start = text.lstrip()
        for opener, closer in _TAGS.items() if len(text) - len(start) <= _LONGEST_LEAD else ():
            if start.startswith(opener):
                self._undecided, self._closer, self._skip_blanks = False, closer, True
                self.untagged = False
                return start.removeprefix(opener)
            if opener.startswith(start):
                self._held = text
                return ""
        self._undecided = False
        if self.untagged:
            self._closer, self._skip_blanks = CLOSING_TAG, True
        return text

    def _close(self, piece: str) -> str:
        thought, closed, rest = (self._held + piece).partition(self._closer)
        start = thought.rfind("<")
        partial = not closed and start >= 0 and self._closer.startswith(thought[start:])
        self._held = thought[start:] if partial else ""
        self._reasoning.fresh.append(thought.removesuffix(self._held))
        if closed:
            self._closer = ""
        return rest
