"""What each of the providers' words for the end of a reply means."""

from ctxchat.core.messages import Stop

# Gateways pass on the word of the model's maker, so one table serves every dialect.
_WORDS: dict[Stop, tuple[str, ...]] = {
    "done": (
        *("stop", "end_turn", "stop_sequence", "eos", "eos_token", "end", "complete", "completed"),
        *("tool_calls", "tool_call", "tool_use", "function_call"),
    ),
    "length": (
        *("length", "max_tokens", "max_output_tokens", "model_length"),
        "model_context_window_exceeded",
    ),
    "refused": (
        *("refusal", "content_filter", "content_filtered", "guardrail_intervened", "sensitive"),
        *("safety", "recitation", "blocklist", "prohibited_content", "spii", "image_safety"),
    ),
    "error": (
        *("function_call_filter", "malformed_function_call", "unexpected_tool_call"),
        *("malformed_tool_use", "malformed_response", "other"),
    ),
}
_STOPS = {word: stop for stop, words in _WORDS.items() for word in words}


def stop_for(reason: str) -> Stop | None:
    """None for an unknown word. Gemini qualifies its words, as in "content_filter: RECITATION"."""
    return _STOPS.get(reason.partition(":")[0].strip().lower())
