"""A reply's text, and what in it the model meant as reasoning or as a tool call."""

import re
from collections.abc import Collection
from contextlib import suppress

from ctxchat.core.events import ReasoningDelta, TextDelta
from ctxchat.core.providers.wire import MalformedError, arguments_text, decode
from ctxchat.core.text import well_formed

_CLOSING_TAG = "</think>"
_TAGS = {"<think>": "</think>", "<thought>": "</thought>"}
_LONGEST_LEAD = 64  # blank characters that may come before an opening tag

_FENCE = re.compile(r"^ {0,3}(?:```|~~~)", re.MULTILINE)
_CODE = re.compile(r"```.*?(?:```|\Z)|`[^`\n]*`", re.DOTALL)
# A tag that a sentence speaks of follows a word and a space, or a sign that opens a quotation.
_LEADS_TO_A_MENTION = re.compile(r"(?:[\w,:] |[(\[“‘「])\Z|(?:\A|[\s(\[=])['\"*]+\Z")
_CALL_MARKUP = re.compile(
    r"<\W{0,2}(?:\w+:)?(?:tool.?calls?|function|invoke|python_tag|DSML)|<｜tool|\[TOOL_CALLS\]"
    r"|\[TOOL_REQUEST\]|\bto=functions\.",
    re.IGNORECASE,
)
_JSON_CALL = re.compile(r'"(?:name|tool|function)"\s*:\s*"([\w.-]{1,64})"')
_JSON_ARGUMENTS = re.compile(r'"(?:arguments|parameters|args|input)"\s*:')
_OPENS_WITH_JSON = re.compile(r"^\s*(?:```\w*\s*)?[\[{]|\n\[?\{")
_NAME_REACH = 200  # characters after the markup within which the tool's name stands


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
            self._closer, self._skip_blanks = _CLOSING_TAG, True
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


def split_reasoning(text: str) -> tuple[str, str] | None:
    """The reasoning and the answer, if the text has a closing tag that nothing opened.

    Some chat templates write `<think>` into the prompt, so the reply begins inside the tags.
    """
    before, tag, after = text.partition(_CLOSING_TAG)
    if not tag or "<think>" in before:
        return None
    line = before[before.rfind("\n") + 1 :]
    in_code = len(_FENCE.findall(before)) % 2 or line.count("`") % 2 or line.count('"') % 2
    if in_code or _LEADS_TO_A_MENTION.search(line[-8:]) or re.match(r" [a-z]", after):
        return None
    return before.strip(), after.lstrip("\r\n")


def call_written_as_text(text: str, tools: Collection[str]) -> str:
    """The offered tool that the text tries to call; empty if it tries none."""
    prose = _CODE.sub("", text)
    if markup := _CALL_MARKUP.search(prose):
        words = re.findall(r"[\w-]+", prose[markup.start() : markup.end() + _NAME_REACH])
        if name := next((word for word in words if word in tools), ""):
            return name
    if _OPENS_WITH_JSON.search(text) and _JSON_ARGUMENTS.search(text):
        return next((name for name in _JSON_CALL.findall(text) if name in tools), "")
    return next((name for name in tools if re.match(rf"\[?(Called )?{name}(\(| with )", text)), "")


def rejected_call(generation: str) -> tuple[str, str]:
    """The name and the arguments in a call that a provider rejected, as far as they are legible."""
    with suppress(MalformedError):
        match decode(generation.encode(), object):
            case {"name": str(name), "arguments": arguments}:
                return well_formed(name), well_formed(arguments_text(arguments))
    named = _JSON_CALL.search(generation) or re.search(r"<function=([\w-]{1,64})", generation)
    return named[1] if named else "", ""
