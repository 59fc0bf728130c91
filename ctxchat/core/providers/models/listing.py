"""Reads a server's list of models, in whichever words it states their limits."""

import re
from typing import Any

from ctxchat.core.config.presets import Reasoning
from ctxchat.core.providers.models.facts import Facts

_WINDOW = (
    "loaded_instances.config.context_length",  # LM Studio
    "max_model_len",  # vLLM
    "meta.n_ctx",  # llama.cpp
    "context_length",
    "top_provider.context_length",
    "context_window",
    "max_context_length",
    "max_input_tokens",
    "inputTokenLimit",
)
_OUTPUT = (
    "top_provider.max_completion_tokens",
    "max_completion_tokens",
    "max_output_tokens",
    "outputTokenLimit",
)
_NOT_FOR_CHAT = re.compile(
    r"embed|rerank|moderation|guard|ocr|\bbge-|minilm|\baqa\b"
    r"|whisper|transcribe|tts|audio|realtime|\blive\b|orpheus|lyria"
    r"|image|dall-e|sora|veo-|nano-banana"
    r"|davinci|babbage|gpt-3\.5-turbo-instruct",  # These only continue a text.
    re.IGNORECASE,
)
_PLAUSIBLE = range(16, 100_000_001)


def dig(value: Any, path: str) -> Any:
    """The value at a dotted path, through the first item of any list; None if it is not there."""
    for step in path.split("."):
        value = value[0] if isinstance(value, list) and value else value
        value = value.get(step) if isinstance(value, dict) else None
    return value


def size(value: Any) -> int | None:
    """The value, if it can be a number of tokens."""
    if isinstance(value, str) and value.isdecimal() and len(value) < 10:
        value = int(value)
    return value if isinstance(value, int) and value in _PLAUSIBLE else None


def flag(value: Any) -> bool | None:
    return value if isinstance(value, bool) else None


def entries(listing: Any) -> dict[str, Any]:
    """Each model's entry, by its name."""
    rows = listing if isinstance(listing, list) else dig(listing, "data") or dig(listing, "models")
    found = {}
    for row in rows if isinstance(rows, list) else ():
        name = dig(row, "id") or dig(row, "key") or dig(row, "name")
        if isinstance(name, str) and name.isprintable():
            found[name.removeprefix("models/")] = row
    return found


def entry_for(listing: Any, name: str) -> Any:
    rows = entries(listing)
    aliased = (row for row in rows.values() if has(dig(row, "aliases"), name))
    return rows.get(name) or rows.get(name.rpartition(":")[0]) or next(aliased, None)


def chats(name: str, entry: Any) -> bool:
    """Whether a listed model can hold a conversation, by its entry or else by its name."""
    made = dig(entry, "architecture.output_modalities") or dig(entry, "output_modalities")
    signs = (
        has(made, "text"),
        has(dig(entry, "supportedGenerationMethods"), "generateContent"),
        flag(dig(entry, "capabilities.completion_chat")),
        dig(entry, "type") not in ("embedding", "embeddings", "image", "audio", "rerank"),
    )
    return False not in signs and not _NOT_FOR_CHAT.search(name)


def facts_of(entry: Any) -> Facts:
    windows = [window for path in _WINDOW if (window := size(dig(entry, path)))]
    outputs = [cap for path in _OUTPUT if (cap := size(dig(entry, path)))]
    if dig(entry, "max_input_tokens") and (cap := size(dig(entry, "max_tokens"))):
        outputs.append(cap)
    parameters, can = dig(entry, "supported_parameters"), dig(entry, "capabilities")
    can_stop = flag(dig(can, "thinking.types.disabled.supported"))
    return Facts(
        window=min(windows, default=None),
        max_output=min(outputs, default=None),
        tools=_first(has(parameters, "tools"), flag(dig(can, "function_calling"))),
        sees=_first(
            has(dig(entry, "architecture.input_modalities"), "image"),
            has(dig(entry, "input_modalities"), "image"),
            flag(dig(can, "image_input.supported")),
            flag(dig(can, "vision")),
        ),
        reasons=flag(dig(can, "thinking.types.adaptive.supported")),
        always_reasons=None if can_stop is None else not can_stop,
        reasoning=_thinking(dig(can, "thinking")),
    )


def _thinking(thinking: Any) -> Reasoning | None:
    if flag(dig(thinking, "supported")) is None:
        return None
    if dig(thinking, "types.adaptive.supported"):
        return "effort"
    return "budget" if dig(thinking, "types.enabled.supported") else "off"


def has(values: Any, wanted: str) -> bool | None:
    return wanted in values if isinstance(values, list) else None


def _first(*flags: bool | None) -> bool | None:
    return next((each for each in flags if each is not None), None)
