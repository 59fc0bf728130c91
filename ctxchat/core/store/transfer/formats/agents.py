"""A session of Claude Code, Codex or pi: a record on each line, of which some hold a message.

The records are read twice, because only a later one says whether a message was taken back.
"""

import re
from collections.abc import Iterable, Iterator
from typing import Any

from ctxchat.core.entries import AssistantMessage, Attachment, Note, UserMessage
from ctxchat.core.store.transfer.formats import blocks, openai
from ctxchat.core.store.transfer.formats.conversation import (
    Builder,
    LeftOut,
    path_to,
    text_at,
    unix_time,
)
from ctxchat.core.store.transfer.json_stream import MalformedError, Spool

Record = dict[str, Any]

MOST_BROKEN_LINES = 1000

_CONVERSATION_KEYS = {"role", "from", "messages", "conversations", "mapping", "chat_messages"}
# These programs send much in the user's name that the user never wrote, each in a tag of its own.
_INSTRUCTIONS = re.compile(
    r"\s*(# AGENTS\.md instructions|<(system-reminder|local-command-caveat|environment_context"
    r"|user_instructions|recommended_plugins|turn_aborted|skill)>)"
)
_REMINDERS = re.compile(r"\s*(<system-reminder>.*?</system-reminder>\s*)+", re.DOTALL)
_OUTPUT = re.compile(
    r"\s*<(bash-input|bash-stdout|local-command-std(?:out|err)|task-notification"
    r"|user_shell_command|subagent_notification|ide_opened_file|ide_selection)>"
)
_FILE = re.compile(r'<file name="([^"\n]+)">\n?(.*?)</file>\n*', re.DOTALL)  # from pi's @file
_IMAGE_TAG = re.compile(r"</?image( [^\n]*)?>")


def is_record(first: Any) -> bool:
    """Whether a file that starts with this value is an agent's session."""
    if not isinstance(first, dict) or not _CONVERSATION_KEYS.isdisjoint(first):
        return False
    # Until September 2025, Codex began a file with a header that had no type.
    return bool(text_at(first, "type")) or first.keys() >= {"id", "timestamp", "instructions"}


def read(lines: Iterable[Any], log: Builder) -> None:
    records, branches, broken = Spool(), _Branches(), 0
    for line in lines:
        if isinstance(line, dict) and not any(isinstance(v, Spool) for v in line.values()):
            records.append(line)
            branches.see(line)
        elif (broken := broken + 1) > MOST_BROKEN_LINES:
            raise MalformedError(f"over {MOST_BROKEN_LINES:,} of its lines are not JSON objects")
        else:
            log.left_out[LeftOut.BROKEN_LINE] += 1
    reader = _Reader(log)
    for record, left_as in zip(records, branches.verdicts(), strict=True):
        if left_as:
            log.left_out[left_as] += 1
        else:
            reader.add(record)


def _item(record: Record) -> Record:
    """The message or response item that a record wraps. Early Codex files have them bare."""
    match record:
        case {"type": "response_item", "payload": dict(item)}:
            return item
        case {"type": "user" | "assistant" as role, "message": dict(item)}:
            return {"role": role} | item
        case {"type": "message", "message": dict(item)}:
            return item
        case {"payload": _} | {"message": _}:
            return {}
        case _:
            return record


def _result_ids(item: Record) -> list[str]:
    return [
        i for block in blocks.blocks(item.get("content")) if (i := text_at(block, "tool_use_id"))
    ]


class _Branches:
    """Works out which records are on the branch that was last in use."""

    def __init__(self) -> None:
        self._parents: dict[str, str | None] = {}
        self._newest: str | None = None
        self._leaf: str | None = None
        self._has_main = False
        # For each record: its id, the reply it is part of, and what it is if it is left out.
        self._records: list[tuple[str, str, LeftOut]] = []
        self._replies: dict[str, str] = {}  # by the id of each of their records and calls
        self._turn_starts: list[int] = []
        self._taken_back: set[int] = set()

    def see(self, record: Record) -> None:
        item = _item(record)
        is_side = bool(record.get("isSidechain"))
        key = text_at(record, "id" if "parentId" in record else "uuid")
        if key in self._parents:
            key = "repeated"
        elif key and not (is_side and self._has_main):
            self._link(key, record, is_message="role" in item)
            self._has_main |= "role" in item and not is_side
        self._follow_turns(record, item)
        kind = LeftOut.SUBAGENT if is_side else LeftOut.BRANCH
        self._records.append(
            (
                key,
                self._reply_of(key, record, item),
                kind if "role" in item else LeftOut.BOOKKEEPING,
            )
        )

    def verdicts(self) -> Iterator[LeftOut | None]:
        """For each record in turn, None if it is kept."""
        path = set(path_to(self._leaf, self._parents))
        # Claude Code hangs the results of parallel calls on side twigs of their reply.
        replies = {reply for key, reply, _ in self._records if key in path and reply}
        for number, (key, reply, kind) in enumerate(self._records):
            is_on_path = not key or key in path or (reply in replies and key != "repeated")
            yield None if is_on_path and number not in self._taken_back else kind

    def _link(self, key: str, record: Record, *, is_message: bool) -> None:
        parent = text_at(record, "parentUuid", "logicalParentUuid", "parentId")
        is_root = "parentId" in record and not parent
        # Where the chain is broken, the record before stands in, so that no history is lost.
        self._parents[key] = (
            None if is_root else parent if parent in self._parents else self._newest
        )
        self._newest = key
        if is_message or parent == self._leaf:
            self._leaf = key

    def _reply_of(self, key: str, record: Record, item: Record) -> str:
        if item.get("role") != "assistant":
            return next((self._replies.get(call, "") for call in _result_ids(item)), "")
        reply = text_at(item, "id") or self._replies.get(text_at(record, "parentUuid"), key)
        calls = (text_at(block, "id") for block in blocks.blocks(item.get("content")))
        self._replies |= dict.fromkeys(filter(None, (key, *calls)), reply)
        return reply

    def _follow_turns(self, record: Record, item: Record) -> None:
        """Codex takes back whole turns by their number."""
        match record:
            case {"payload": {"type": "thread_rolled_back", "num_turns": int(turns)}} if turns > 0:
                if starts := self._turn_starts[-turns:]:
                    self._taken_back.update(range(starts[0], len(self._records)))
                del self._turn_starts[-turns:]
            case {"type": "response_item"} if item.get("role") == "user":
                texts = (text_at(block, "text") for block in blocks.blocks(item.get("content")))
                if not all(_INSTRUCTIONS.match(text) for text in texts):
                    self._turn_starts.append(len(self._records))


class _Reader:
    """Turns the records that are kept into entries."""

    def __init__(self, log: Builder) -> None:
        self._log = log
        self._model = ""
        self._reply = ""  # the id of the newest reply, which may come in several records
        self._is_named = False

    def add(self, record: Record) -> None:
        log, at = self._log, unix_time(record.get("timestamp"))
        match record:
            case {"type": "custom-title", "customTitle": str(name)} | {
                "type": "session_info",
                "name": str(name),
            }:
                log.title, self._is_named = name, True
            case {"type": "summary" | "ai-title"} if not self._is_named:
                log.title = text_at(record, "summary", "aiTitle")
            case {"type": "compaction" | "branch_summary", "summary": str(text)} | {
                "type": "compacted",
                "payload": {"message": str(text)},
            }:
                log.summary(text, at)
            case {"isCompactSummary": True}:
                log.summary(blocks.plain(log, _item(record).get("content")), at)
            case {"attachment": {"type": "queued_command", "prompt": prompt}}:
                self._add_user(prompt, at)
            case {"attachment": {"type": "file", "content": {"file": file}} as attached}:
                name = text_at(attached, "displayPath", "filename") or "file"
                self._attach(name, text_at(file, "content") or log.mark("file"), at)
            case {"type": "custom_message", "content": content}:
                self._attach(text_at(record, "customType"), blocks.plain(log, content), at)
            case {"isMeta": True} | {"type": "attachment"}:
                log.left_out[LeftOut.INSTRUCTIONS] += 1
            case {"isApiErrorMessage": True}:
                log.add(Note(blocks.plain(log, _item(record).get("content")), "error", at=at))
            case {"type": "turn_context", "payload": payload}:
                self._model = text_at(payload, "model")
            case _:
                self._add_item(_item(record), at)

    def _add_item(self, item: Record, at: float) -> None:
        log, content = self._log, item.get("content")
        start = AssistantMessage("", model=text_at(item, "model") or self._model, at=at)
        match item.get("role"):
            case "user":
                self._add_user(content, at)
            case "assistant":
                reply = text_at(item, "id")
                continues = reply == self._reply and log.is_replying
                blocks.add_assistant(log, content, start, continues=continues)
                self._reply = reply
                if error := text_at(item, "errorMessage"):
                    log.add(Note(error, "error", at=at))
            case "toolResult":
                call = text_at(item, "toolCallId"), text_at(item, "toolName")
                blocks.add_result(log, *call, content, at, failed=bool(item.get("isError")))
            case "bashExecution" if not item.get("excludeFromContext"):
                self._attach(f"$ {text_at(item, 'command')}", text_at(item, "output"), at)
            case "custom" | "hookMessage":
                self._attach(text_at(item, "customType"), blocks.plain(log, content), at)
            case str():
                log.left_out[LeftOut.INSTRUCTIONS] += 1
            case _:
                if not openai.add_response_item(log, item, start):
                    log.left_out[LeftOut.BOOKKEEPING] += 1

    def _add_user(self, content: object, at: float) -> None:
        """Keeps as the user's words only what the user wrote."""
        said, attached = [], []
        for block in blocks.blocks(content):
            text = text_at(block, "text")
            if reminders := _REMINDERS.match(text):
                text = text[reminders.end() :]
            start = 0
            while file := _FILE.match(text, start):
                attached.append(Attachment(file[1], file[2]))
                start = file.end()
            if start and not (text := text[start:]):
                continue
            if _INSTRUCTIONS.match(text) or (reminders and not text):
                self._log.left_out[LeftOut.INSTRUCTIONS] += 1
            elif output := _OUTPUT.match(text):
                attached.append(Attachment(output[1], text.strip()))
            elif not _IMAGE_TAG.fullmatch(text):
                said.append(block | {"text": _as_typed(text)} if text else block)
        if said or attached:
            blocks.add_user(self._log, said, UserMessage("", tuple(attached), at=at))

    def _attach(self, name: str, text: str, at: float) -> None:
        self._log.user(UserMessage("", (Attachment(name or "message", text),), at=at))


def _as_typed(text: str) -> str:
    """Claude Code writes a slash command as tags."""
    if not text.startswith("<command-"):
        return text
    tags = (
        text.partition(f"<command-{tag}>")[2].partition("</command-")[0] for tag in ("name", "args")
    )
    return " ".join(tags).strip() or text
