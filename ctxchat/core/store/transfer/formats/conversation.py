"""A conversation on its way in, and the building of a valid log from another program's."""

import json
from collections.abc import Mapping
from contextlib import suppress
from datetime import UTC, datetime

import msgspec
from msgspec.structs import replace

from ctxchat.core import entries as e
from ctxchat.core.messages import ToolCall, Value

LAST_TIME = 32_000_000_000  # about the year 3000, which every system's calendar can show

_UNANSWERED = "The imported conversation holds no result for this call."


class MalformedError(ValueError):
    """Says what is wrong with a part of a file. The importer adds which file and which part."""


class _PlanCall(Value, frozen=True):
    plan: str


class Conversation(Value, frozen=True):
    """A conversation that was read from a file and is ready to store."""

    entries: list[e.Entry]  # numbered from 1
    title: str = ""
    outputs: dict[str, str] = {}  # noqa: RUF012
    updated: float = 0.0  # 0 for now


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


def path_to(leaf: str | None, parents: Mapping[str, str | None]) -> list[str]:
    """The branch that ends at this leaf, from the root down, in a tree of messages."""
    path: list[str] = []
    while leaf is not None and leaf in parents:
        if len(path) == len(parents):
            raise MalformedError("its messages are each other's parents")
        path.append(leaf)
        leaf = parents[leaf]
    return path[::-1]


def left_out(what: str) -> str:
    return f"[{what}, not imported]"


class Builder:
    """Makes a valid log: every call directly before its one result, and no empty message."""

    def __init__(self) -> None:
        self._entries: list[e.Entry] = []
        self._instructions: dict[str, None] = {}
        self._open: dict[str, list[ToolCall]] = {}  # by id, which a careless program may repeat

    def instruct(self, text: str) -> None:
        if text.strip():
            self._instructions[text] = None

    def user(self, message: e.UserMessage) -> None:
        if message.text.strip() or message.attachments:
            self._add(message)

    def assistant(self, message: e.AssistantMessage) -> None:
        if not (message.text.strip() or message.calls):
            return
        calls = tuple(
            replace(call, id=call.id or f"call_{len(self._entries)}_{number}")
            for number, call in enumerate(message.calls)
        )
        self._add(replace(message, calls=calls))
        for call in calls:
            self._open.setdefault(call.id, []).append(call)

    def result(self, call_id: str, name: str, text: str, at: float, failed: bool = False) -> None:
        """Without an id it answers the first open call. One that answers none is attached."""
        call_id = call_id or next(iter(self._open), "")
        if call_id not in self._open:
            attached = e.Attachment(f"{name or 'tool'} result", text)
            self.user(e.UserMessage("", (attached,) if text.strip() else (), at=at))
            return
        call = self._open[call_id].pop(0)
        if not self._open[call_id]:
            del self._open[call_id]
        self._entries.append(e.ToolResult(call, text, "error" if failed else "ok", at=at))
        if call.name == "update_plan" and not failed:
            with suppress(msgspec.DecodeError, RecursionError):
                plan = msgspec.json.decode(call.arguments, type=_PlanCall).plan
                self._entries.append(e.PlanUpdated(plan, at=at))

    def warn(self, text: str) -> None:
        self._add(e.Note(text, "warning"))

    def finish(self, title: str = "", updated: float = 0.0) -> Conversation:
        self._close_calls()
        system = [e.SystemPromptSet("\n\n".join(self._instructions))] if self._instructions else []
        entries: list[e.Entry] = [*system, *self._entries]
        numbered = [replace(entry, seq=seq) for seq, entry in enumerate(entries, 1)]
        return Conversation(numbered, title, updated=updated)

    def _add(self, entry: e.Entry) -> None:
        self._close_calls()
        self._entries.append(entry)

    def _close_calls(self) -> None:
        unanswered = [call for calls in self._open.values() for call in calls]
        self._entries += [e.ToolResult(call, _UNANSWERED, "cancelled") for call in unanswered]
        self._open = {}
