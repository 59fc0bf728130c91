"""Builds a valid log from another program's messages, and counts what it has to leave out."""

import json
from collections import Counter
from collections.abc import Callable, Iterator, Mapping
from contextlib import suppress
from datetime import UTC, datetime
from enum import Enum
from typing import Any

import msgspec
from msgspec.structs import replace

from ctxchat.core import entries as e
from ctxchat.core.messages import Image, ToolCall, Value
from ctxchat.core.store.transfer.json_stream import MalformedError
from ctxchat.core.text import one_line

LAST_TIME = 32_000_000_000  # about the year 3000, which every system's calendar can show
MOST_ENTRIES = 1_000_000

_LABELS = ("type", "content_type", "language", "id", "index", "cache_control", "textSignature")
_UNANSWERED = "The imported conversation holds no result for this call."


class LeftOut(Enum):
    """The kinds of thing that an import counts in place of keeping, as the user is told of them."""

    MEDIA = "files, pictures and other media (each leaves a mark)"
    BRANCH = "messages that were edited, retried or taken back"
    SUBAGENT = "messages of subagents (their results are kept)"
    INSTRUCTIONS = "hidden instructions and context of the other program"
    BOOKKEEPING = "records that hold no message"
    CITATION = "citations without an address"
    SEARCH_RESULT = "search results that no reply cites"
    OTHER_FILE = "other files in the archive"
    BROKEN_LINE = "lines that are not valid JSON"
    EMPTY_MESSAGE = "messages with no text"
    EMPTY_CONVERSATION = "conversations with no messages"


class _PlanCall(Value, frozen=True):
    plan: str


class Builder:
    """Numbers one conversation's entries and passes them on, as a reader gives them.

    Every call stands directly before its one result, and no message is empty. A reply and its
    results are held back until the next message, because some programs write a reply in parts.
    """

    def __init__(
        self,
        write: Callable[[e.Entry], None],
        keep: Callable[[str, str], None],
        left_out: Counter[LeftOut],
    ) -> None:
        self.title = ""
        self.updated = 0.0  # Unix time; 0 for now
        self.keep = keep  # stores a large text under its ref
        self.left_out = left_out
        self._write = write
        self._seq = 0
        self._instructions: dict[str, None] = {}
        self._instructions_written = 0
        self._reply_parts: list[e.AssistantMessage] = []
        self._results: list[e.Entry] = []
        self._open: dict[str, list[ToolCall]] = {}  # by id, which a careless program may repeat
        self._calls = 0

    @property
    def is_empty(self) -> bool:
        return not (self._seq or self._reply_parts)

    @property
    def is_replying(self) -> bool:
        """Whether the newest reply has had no result yet, or still waits for one."""
        return bool(self._open or not self._results)

    def mark(self, what: str) -> str:
        """The text that stands in for a file or a picture."""
        self.left_out[LeftOut.MEDIA] += 1
        return f"[{what}, not imported]"

    def instruct(self, text: str) -> None:
        if text.strip():
            self._instructions[text] = None

    def user(self, message: e.UserMessage) -> None:
        if message.text.strip() or message.attachments:
            self.add(message)
        else:
            self.left_out[LeftOut.EMPTY_MESSAGE] += 1

    def assistant(self, message: e.AssistantMessage, *, continues: bool = False) -> None:
        """With `continues`, or after nothing but reasoning, it is part of the reply before it."""
        if not (message.text.strip() or message.calls or message.reasoning.strip()):
            return
        last = self._reply_parts[-1] if self._reply_parts else None
        if last and not continues and (last.text or last.calls or self._results or self._open):
            self._end_reply()
        calls = tuple(map(self._opened, message.calls))
        self._reply_parts.append(replace(message, calls=calls))

    def result(
        self,
        call_id: str,
        name: str,
        text: str,
        at: float,
        *,
        failed: bool = False,
        images: tuple[Image, ...] = (),
    ) -> None:
        """Without an id it answers that tool's first open call. If none is open, one is made up."""
        call_id = call_id or self._open_call_of(name)
        if call_id not in self._open:
            if not (text.strip() or images):
                return
            call = ToolCall("", name or "tool", "{}")
            self.assistant(e.AssistantMessage("", calls=(call,), at=at), continues=bool(self._open))
            call_id = self._reply_parts[-1].calls[0].id
        call = self._open[call_id].pop(0)
        if not self._open[call_id]:
            del self._open[call_id]
        self._results.append(e.ToolResult(call, text, "error" if failed else "ok", images, at=at))
        if call.name == "update_plan" and not failed:
            with suppress(msgspec.DecodeError, RecursionError, UnicodeError):
                plan = msgspec.json.decode(call.arguments, type=_PlanCall).plan
                self._results.append(e.PlanUpdated(plan, at=at))

    def summary(self, text: str, at: float) -> None:
        """Another program's summary. The model needs it only if the messages are gone."""
        if self.is_empty:
            self.user(
                e.UserMessage("", (e.Attachment("summary of the earlier chat", text),), at=at)
            )
        elif text.strip():
            self.add(e.Note(f"The other program summarised the chat here:\n\n{text}", at=at))

    def add(self, entry: e.Entry) -> None:
        self._end_reply()
        self._pass_on(entry)

    def finish(self) -> bool:
        """False if the conversation turned out to hold nothing."""
        self._end_reply()
        if self._seq:
            self._write_instructions()
        else:
            self.left_out[LeftOut.EMPTY_CONVERSATION] += 1
        return bool(self._seq)

    def _opened(self, call: ToolCall) -> ToolCall:
        self._calls += 1
        call = replace(call, id=call.id or f"imported_{self._calls}")
        self._open.setdefault(call.id, []).append(call)
        return call

    def _open_call_of(self, name: str) -> str:
        """A tool may answer under a longer name than it was called by, such as web.run for web."""
        tool = name.partition(".")[0]
        fitting = (
            call_id
            for call_id, calls in self._open.items()
            if tool in ("", calls[0].name.partition(".")[0])
        )
        return next(fitting, "")

    def _end_reply(self) -> None:
        if not (parts := self._reply_parts):
            return
        reply = replace(
            parts[0],
            text=joined(*(part.text for part in parts)),
            reasoning=joined(*(part.reasoning for part in parts)),
            calls=tuple(call for part in parts for call in part.calls),
            model=parts[-1].model or parts[0].model,
        )
        unanswered = [call for calls in self._open.values() for call in calls]
        cancelled = [e.ToolResult(call, _UNANSWERED, "cancelled") for call in unanswered]
        for entry in (reply, *self._results, *cancelled):
            self._pass_on(entry)
        self._reply_parts, self._results, self._open = [], [], {}

    def _pass_on(self, entry: e.Entry) -> None:
        if not self._seq:
            self._write_instructions()
        self._write_next(entry)

    def _write_instructions(self) -> None:
        """They open the log. Any that come later are added to them at its end."""
        if len(self._instructions) > self._instructions_written:
            self._instructions_written = len(self._instructions)
            self._write_next(e.SystemPromptSet(joined(*self._instructions)))

    def _write_next(self, entry: e.Entry) -> None:
        if self._seq == MOST_ENTRIES:
            raise MalformedError(f"a conversation has more than {MOST_ENTRIES:,} messages")
        self._seq += 1
        self._write(replace(entry, seq=self._seq))


def unix_time(written: object) -> float:
    """From seconds, milliseconds or ISO 8601. A message is worth keeping without one, so else 0."""
    if isinstance(written, str):
        with suppress(ValueError):
            moment = datetime.fromisoformat(written)
            written = moment.replace(tzinfo=moment.tzinfo or UTC).timestamp()
    if not isinstance(written, int | float) or not 0 < written < LAST_TIME * 1000:
        return 0.0
    return float(written) if written < LAST_TIME else written / 1000


def as_text(value: object) -> str:
    return value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)


def joined(*texts: str) -> str:
    return "\n\n".join(filter(None, texts))


def text_at(fields: object, *keys: str) -> str:
    """The first text under one of these keys, if `fields` is an object that has any."""
    values = (fields.get(key) for key in keys) if isinstance(fields, dict) else ()
    return next((value for value in values if value and isinstance(value, str)), "")


def other_text(fields: dict[str, Any]) -> str:
    """What a part holds under keys that are not known here, so that no text is lost."""
    held = {key: value for key, value in fields.items() if value and key not in _LABELS}
    if not held:
        return ""
    return as_text(held if len(held) > 1 else next(iter(held.values())))


def objects_at(fields: object, key: str) -> list[dict[str, Any]]:
    """The objects in the list under this key, if there is one."""
    items = fields.get(key) if isinstance(fields, dict) else None
    return [item for item in items if isinstance(item, dict)] if isinstance(items, list) else []


def links(value: object) -> dict[str, str]:
    """A Markdown link for each web address that an object within the value has as its "url"."""
    return {
        url: f"[{one_line(text_at(fields, 'title', 'name'), 200) or url}]({url})"
        for fields in _objects_within(value)
        if (url := text_at(fields, "url")).startswith(("http://", "https://"))
    }


def with_sources(text: str, cited: object) -> str:
    """The text, and a list of the cited pages whose address it does not already give."""
    missing = [f"\n- {link}" for url, link in links(cited).items() if url not in text]
    return joined(text, f"Sources:{''.join(missing)}") if missing else text


def path_to(leaf: str | None, parents: Mapping[str, str | None]) -> list[str]:
    """The branch that ends at this leaf, from the root down, in a tree of messages."""
    path: list[str] = []
    while leaf is not None and leaf in parents:
        if len(path) == len(parents):
            raise MalformedError("its messages are each other's parents")
        path.append(leaf)
        leaf = parents[leaf]
    return path[::-1]


def _objects_within(value: object) -> Iterator[dict[str, Any]]:
    if isinstance(value, dict):
        yield value
        value = list(value.values())
    if isinstance(value, list):
        for item in value:
            yield from _objects_within(item)
