"""Reads a provider's error: what it says, whether it is an overflow, whether to try again."""

import json
import re
import time
from collections.abc import Mapping, Sequence
from email.utils import mktime_tz, parsedate_tz
from typing import Any

from ctxchat.core.messages import ToolSpec
from ctxchat.core.providers.wire import MalformedError, decode, storable

_LONGEST_READ = 20_000  # characters of an error that are looked at
NUMBER = r"(\d[\d,]{0,11})"


def any_of(*patterns: str) -> re.Pattern[str]:
    return re.compile("|".join(patterns), re.IGNORECASE)


_OVERFLOW = any_of(
    r"context_length_exceeded|exceed_context_size|model_context_window_exceeded",
    r"maximum (context|prompt) length|configured limit of \d|(prompt|input) (is )?too long",
    r"exceeds? (the )?(model'?s )?(available |maximum )?(context|model) (window|size|limit|length)",
    r"input token count.{0,40}exceeds|longer than the (model's context|maximum model) length",
    r"reduce the length of the messages|n_keep.{0,20}>= ?n_ctx|context length of only",
    r"context size has been exceeded|greater than the context length",
)
_LIMIT = any_of(
    rf"(?:maximum (?:context|prompt) length is|configured limit of) {NUMBER}",
    rf"context length of only {NUMBER}",
    rf"n_ctx\W{{1,4}}{NUMBER}",
    rf"(?:tokens|\d) > {NUMBER}",
    rf"(?:allowed|context (?:size|length)|model length of) \(?{NUMBER}",
    rf"model with {NUMBER} maximum",
)
_INPUT = any_of(
    rf"{NUMBER} in (?:the|your) (?:messages|prompt)",
    rf"(?:resulted in|too long:|context limit:|Prompt contains) {NUMBER}(?![\d,]| characters)",
    rf"(?:request has|contains) {NUMBER} input tokens",
    rf"(?:token count|Input length|request) \({NUMBER}",
    rf"n_(?:prompt_tokens|keep)\W{{1,4}}{NUMBER}",
)
_RATE = any_of(
    r"rate.?limit|\(TP[MD]\)|tokens per (min|day)|too many requests|throttl",
    r"quota|can only afford|request_too_large|string_above_max_length",
)
_SPENT = any_of(
    r"insufficient_quota|credit_balance_exhausted|_(spend|usage)_limit_exceeded",
    r"enforced_spend_limit_reached|quotaId\W+[\w-]{0,80}PerDay",
    r"credit balance is too low|reached your specified .{0,20}usage limits",
)
PER_MINUTE = any_of(rf"Limit:? {NUMBER}, (?:Used:? [\d,]+, )?Requested:? ~?{NUMBER}")
_NO_TOOLS = any_of(
    r"(does not|doesn't) support (tool(?!.choice)|function)|no endpoints found that support tool",
    r"(tools?|tool (use|calling)|function calling)\W{0,2} (is |are )?not (supported|enabled)",
    r"requires --enable-auto-tool-choice|requires --jinja",
)
_NO_IMAGES = any_of(
    r"(not|n't) support (image|vision)|image inputs? (is|are) not supported|not a multimodal",
    r"unknown variant `image_url`|image_url is only supported|no endpoints .{0,20}support image",
    r"content must be a string|at most 0 image",
)
_BAD_TOOL = any_of(r"schema|function.?declarations|parameters|\.name\b")
_TOOL_NAME = any_of(r"(?:function|tool) ['\"`]?([\w-]+)")
_TOOL_PLACE = any_of(r"(?:function.?declarations|\btools(?!\W+0\W+function.?decl))[\[.](\d{1,4})")
_BAD_CALL = any_of(r"tool_use_failed|error parsing tool call")
_OUR_MISTAKE = any_of(r"json\.exception|failed to parse|jinja")
_TRANSIENT = any_of(
    r"overloaded|rate.?limit|too.many.requests|no_capacity|server_error|api_error",
    r"timeout|unavailable",
)
_RETRY_DELAY = any_of(r'(?:"retryDelay": "|retry after |try again in )(\d{1,9}(?:\.\d+)?) ?s')


class Fault(Exception):
    """An error that a provider sent, in place of a stream or within one."""

    def __init__(
        self, body: Any, status: int | None = None, headers: Mapping[str, str] | None = None
    ) -> None:
        body = storable(body)
        self.message = _message(body)[:_LONGEST_READ]
        self.status = status or _inner_status(body)
        self.headers = headers or {}
        self.param = _inner_text(body, "param")  # the field of the request that it is about
        self.failed_generation = _inner_text(body, "failed_generation")
        # Codes and figures stand in other places at each provider, so the whole is searched.
        self.text = f"{self.message} {json.dumps(body, ensure_ascii=False)[:_LONGEST_READ]}"
        super().__init__()

    @classmethod
    def read(cls, data: bytes, status: int, headers: Mapping[str, str]) -> "Fault":
        try:
            return cls(decode(data, object), status, headers)
        except MalformedError:
            text = data.decode(errors="replace").strip()
            return cls("(a web page)" if text.startswith("<") else text, status, headers)

    @property
    def overflow(self) -> bool:
        if self.status in (401, 402, 429) or _RATE.search(self.text):
            return False
        return bool(_OVERFLOW.search(self.text))

    @property
    def limit(self) -> int | None:
        return first_number(_LIMIT, self.text)

    @property
    def tokens(self) -> int | None:
        return first_number(_INPUT, self.text)

    @property
    def refuses_tools(self) -> bool:
        return bool(_NO_TOOLS.search(self.text))

    @property
    def refuses_images(self) -> bool:
        return bool(_NO_IMAGES.search(self.text))

    def refused_tool(self, offered: Sequence[ToolSpec]) -> str:
        """The tool whose definition was refused, which providers give by name or by place."""
        words, names = f"{self.message} {self.param}", [tool.name for tool in offered]
        if self.status not in (400, 422) or self.bad_call or not _BAD_TOOL.search(words):
            return ""
        placed = (names[int(at)] for at in _TOOL_PLACE.findall(words) if int(at) < len(names))
        named = (name for name in _TOOL_NAME.findall(words) if name in names)
        return next(named, "") or next(placed, "")

    @property
    def bad_call(self) -> bool:
        """The model wrote a tool call that the provider could not accept."""
        return bool(_BAD_CALL.search(self.text))

    @property
    def spent(self) -> bool:
        return self.status == 402 or bool(_SPENT.search(self.text))

    @property
    def above_rate(self) -> bool:
        """One request is more than a minute's allowance, so waiting cannot help."""
        figures = PER_MINUTE.search(self.message)
        return figures is not None and number(figures[2]) > number(figures[1])

    @property
    def transient(self) -> bool:
        """Whether the same request may succeed later."""
        if self.spent or self.above_rate or self.refuses_images:
            return False
        if (advice := self.headers.get("x-should-retry")) in ("true", "false"):
            return advice == "true"
        if self.status is None:
            return bool(_TRANSIENT.search(self.text))
        if self.status == 500:  # llama.cpp's status for a request that it cannot read
            return not _OUR_MISTAKE.search(self.text)
        return self.status in (408, 409, 429) or self.status > 500

    @property
    def wait(self) -> float | None:
        """The seconds that the provider asked for."""
        for name, unit in (("retry-after-ms", 0.001), ("retry-after", 1)):
            if re.fullmatch(r"\d{1,9}(\.\d+)?", value := self.headers.get(name, ""), re.ASCII):
                return float(value) * unit
        if (date := parsedate_tz(self.headers.get("retry-after", ""))) and date[0] < 10_000:
            return max(0, mktime_tz(date) - time.time())
        return float(delay[1]) if (delay := _RETRY_DELAY.search(self.text)) else None


def first_number(pattern: re.Pattern[str], text: str) -> int | None:
    match = pattern.search(text)
    return (number(match[match.lastindex or 0]) or None) if match else None


def number(digits: str) -> int:
    return int(digits.replace(",", ""))


def _message(body: Any) -> str:
    match body:
        case str():
            return body
        case [first, *_]:
            return _message(first)
        case {"metadata": {"raw": str(upstream)}, "message": str(message)}:
            return f"{message}: {upstream}"
        case {"error": inner} | {"message": inner} | {"detail": inner} if inner:
            return _message(inner)
        case {"message": str(message)}:
            return message
    return json.dumps(body, ensure_ascii=False) if body else ""


def _inner_text(body: Any, name: str) -> str:
    while isinstance(body, dict) and name not in body:
        body = body.get("error")
    return body[name] if isinstance(body, dict) and isinstance(body[name], str) else ""


def _inner_status(body: Any) -> int | None:
    match body:
        case {"error": dict(inner)} | [dict(inner), *_]:
            return _inner_status(inner)
        case {"status_code": int(status)} | {"code": int(status)} if 400 <= status < 600:
            return status
    return None
