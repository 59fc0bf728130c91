"""What a model meant as reasoning or as a tool call, where its server passed it on as text."""

import re
from collections.abc import Collection
from contextlib import suppress

from ctxchat.core.providers.wire import MalformedError, arguments_text, decode
from ctxchat.core.text import well_formed

CLOSING_TAG = "</think>"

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


def split_reasoning(text: str) -> tuple[str, str] | None:
    """The reasoning and the answer, if the text has a closing tag that nothing opened.

    Some chat templates write `<think>` into the prompt, so the reply begins inside the tags.
    """
    before, tag, after = text.partition(CLOSING_TAG)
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
