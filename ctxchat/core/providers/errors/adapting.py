"""Changes how requests are written when a server's refusal says what it wants instead."""

import re

from msgspec.structs import replace

from ctxchat.core.config.presets import Quirks
from ctxchat.core.messages import Effort, Message, Replay, Request
from ctxchat.core.providers.errors.faults import Fault, first_number
from ctxchat.core.providers.wire import encode

_SIGNATURE = re.compile(
    r"signature|bound to a different conversation|encrypted.content"
    r"|required (following|'reasoning')|thinking.{0,60}cannot be modified",
    re.IGNORECASE,
)
_REASONING = re.compile(r"reasoning|thinking|effort|chat_template_kwargs|extra_body", re.IGNORECASE)
_CAP_FIELD = re.compile(r"max_(completion_|output_)?tokens")
_LARGEST_CAP = re.compile(
    r"(?:at most|or equal to|\[1,|max_tokens: \d+ >|maximum (?:value )?(?:of|is)|<=) `?(\d{3,9})\b"
)


def is_about_the_request(fault: Fault) -> bool:
    return fault.status in (400, 422) and not (fault.overflow or fault.refuses_tools)


def refuses_signature(fault: Fault) -> bool:
    return bool(_SIGNATURE.search(fault.message))


def largest_cap(fault: Fault) -> int | None:
    """The model's maximum output, if the refusal was of a cap above it."""
    return first_number(_LARGEST_CAP, fault.message) if _CAP_FIELD.search(fault.message) else None


def adapted(fault: Fault, quirks: Quirks, model: str, effort: Effort | None) -> Quirks:
    """The quirks that the refusal asks for. No change is ever undone, so the retries end."""
    message = fault.message
    if "reasoning_content" in message:
        wanted = re.search(
            "missing|must be passed|must (have|carry|include)|required", message, re.I
        )
        return replace(quirks, needs_reasoning=True) if wanted else quirks
    if "thought_signature" in message:
        return replace(quirks, signs_calls=True)
    if "max_tokens" in message and "max_completion_tokens" in message:
        return replace(quirks, cap_field="max_completion_tokens")
    if "stream_options" in message:
        return replace(quirks, asks_for_usage=False)
    if "cache_control" in message:
        return replace(quirks, marks_cache=False)
    if "tool_choice" in message:
        return replace(quirks, mutes_tools=False)
    if _REASONING.search(message.replace(model, "")):
        gentler = effort == "none" and not quirks.always_reasons
        return replace(quirks, always_reasons=True) if gentler else replace(quirks, reasoning="off")
    return quirks


class Replays:
    """Decides which signed reasoning goes back: the dialect's own, unless it was refused."""

    def __init__(self) -> None:
        self._refused: set[int] = set()

    def refuse(self, request: Request) -> bool:
        """Stops sending the request's replays. False if none was being sent.

        It holds for later requests too, whose reasoning is signed on the prefix without them.
        """
        before = len(self._refused)
        self._refused |= {_hash(message.replay) for message in request.messages if message.replay}
        return len(self._refused) > before

    def usable(self, request: Request, dialect: str) -> Request:
        return replace(request, messages=tuple(self._kept(m, dialect) for m in request.messages))

    def _kept(self, message: Message, dialect: str) -> Message:
        replay = message.replay
        if replay and (replay.dialect != dialect or self._was_refused(replay)):
            return replace(message, replay=None)
        return message

    def _was_refused(self, replay: Replay) -> bool:
        return bool(self._refused) and _hash(replay) in self._refused


def _hash(replay: Replay) -> int:
    return hash(encode(replay.items))
