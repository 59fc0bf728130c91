"""The wire formats. Each writes a request's body and reads its reply, and does no I/O."""

from collections.abc import Callable
from typing import Any, NamedTuple

from ctxchat.core.config.settings import DialectName
from ctxchat.core.messages import Request
from ctxchat.core.providers.dialects import anthropic, chat, ollama, responses
from ctxchat.core.providers.dialects.anthropic_reader import AnthropicReader
from ctxchat.core.providers.dialects.chat_reader import ChatReader
from ctxchat.core.providers.dialects.reader import Reader
from ctxchat.core.providers.dialects.responses_reader import ResponsesReader
from ctxchat.core.providers.dialects.target import Target


class Dialect(NamedTuple):
    path: str
    body: Callable[[Request, Target], dict[str, Any]]
    reader: Callable[[], Reader]


DIALECTS: dict[DialectName, Dialect] = {
    "chat": Dialect("/chat/completions", chat.body, ChatReader),
    "responses": Dialect("/responses", responses.body, ResponsesReader),
    "anthropic": Dialect("/messages", anthropic.body, AnthropicReader),
    "ollama": Dialect("/api/chat", ollama.body, ollama.OllamaReader),
}
