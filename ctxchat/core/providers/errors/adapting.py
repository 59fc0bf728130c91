"""Changes how requests are written when a server's refusal says what it wants instead."""

import re

from msgspec.structs import replace

from ctxchat.core.config.presets import Quirks
from ctxchat.core.providers.dialects.target import Target
from ctxchat.core.providers.errors.faults import Fault, first_number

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


def adapted(fault: Fault, target: Target) -> Quirks:
    """The same quirks if the refusal suggests nothing. Each change goes one way, so this ends."""
    quirks, message = target.quirks, fault.message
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
    if _REASONING.search(message.replace(target.name, "")):
        gentler = target.effort == "none" and not quirks.always_reasons
        return replace(quirks, always_reasons=True) if gentler else replace(quirks, reasoning="off")
    return quirks
