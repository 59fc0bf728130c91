"""One conversation from ChatGPT's data export."""

import json
import re
from contextlib import suppress
from typing import Any

import msgspec

from ctxchat.core.entries import AssistantMessage, Attachment, Note, UserMessage
from ctxchat.core.messages import ToolCall, Value
from ctxchat.core.store.transfer.formats.conversation import (
    Builder,
    LeftOut,
    as_text,
    joined,
    links,
    objects_at,
    other_text,
    path_to,
    text_at,
    unix_time,
    with_sources,
)

# ChatGPT marks a citation or a widget with private characters: a kind, and then its arguments.
# Older citations are of the form 【3†source】.
_PRIVATE_MARKUP = re.compile("\ue200([^\ue200\ue201]*)\ue201")
_MARKUP = re.compile(f"{_PRIVATE_MARKUP.pattern}|【[^【】†]*†[^【】]*】")
_BETWEEN_ARGUMENTS = "\ue202"
_STRAY_MARKS = re.compile("[\ue200-\ue206]")
_TEXT_KEYS = ("text", "result", "output_str", "content", "value", "summary", "snippet")
_LABELS = ("response_format_name", "tether_id")
_CONTEXT = ("user_editable_context", "model_editable_context", "app_pairing_content")


class _Author(Value, frozen=True):
    role: str
    name: str | None = None


class _Message(Value, frozen=True):
    author: _Author
    content: dict[str, Any] | None = None
    create_time: Any = None
    recipient: str | None = None
    metadata: dict[str, Any] | None = None


class _Node(Value, frozen=True):
    message: _Message | None = None
    parent: str | None = None


class _Chat(Value, frozen=True):
    mapping: dict[str, _Node]
    current_node: str | None = None
    title: Any = None
    update_time: Any = None


def read(document: dict[str, Any], log: Builder) -> None:
    chat = msgspec.convert(document, _Chat)
    log.title, log.updated = as_text(chat.title or ""), unix_time(chat.update_time)
    branch = _branch(chat)
    messages = sum(bool(node.message) for node in chat.mapping.values())
    log.left_out[LeftOut.BRANCH] += messages - len(branch)
    for message in branch:
        _add(log, message)
    if chat.current_node not in chat.mapping and len(_leaves(chat)) > 1:
        guess = "The export does not say which branch was in use, so its last one was imported."
        log.add(Note(guess, "warning"))


def _branch(chat: _Chat) -> list[_Message]:
    parents = {key: node.parent for key, node in chat.mapping.items()}
    leaf = (
        chat.current_node if chat.current_node in parents else next(reversed(_leaves(chat)), None)
    )
    return [message for key in path_to(leaf, parents) if (message := chat.mapping[key].message)]


def _leaves(chat: _Chat) -> list[str]:
    inner = {node.parent for node in chat.mapping.values()}
    return [key for key in chat.mapping if key not in inner]


def _add(log: Builder, message: _Message) -> None:
    at, role = unix_time(message.create_time), message.author.role.lower()
    content, metadata = message.content or {}, message.metadata or {}
    kind, model = text_at(content, "content_type"), text_at(metadata, "model_slug")
    is_hidden = role == "user" and metadata.get("is_visually_hidden_from_conversation")
    if kind in _CONTEXT or is_hidden or role not in ("user", "assistant", "tool"):
        log.left_out[LeftOut.INSTRUCTIONS] += content.get("parts") not in ([], [""])
    elif "thoughts" in content:
        thoughts = (text_at(one, "content", "summary") for one in objects_at(content, "thoughts"))
        reasoning = _unmarked(log, joined(text_at(content, "thoughts"), *thoughts))
        log.assistant(AssistantMessage("", reasoning, model=model, at=at))
    elif role == "user":
        uploads = objects_at(metadata, "attachments")
        names = (text_at(upload, "name", "id") or "file" for upload in uploads)
        attached = tuple(Attachment(name, log.mark("file")) for name in names)
        log.user(UserMessage(_unmarked(log, _text(log, content, uploads)), attached, at=at))
    elif role == "tool":
        pages = [metadata.get("search_result_groups"), metadata.get("_cite_metadata")]
        text = with_sources(_STRAY_MARKS.sub("", _unmarked(log, _text(log, content, []))), pages)
        log.result("", message.author.name or "", text, at, failed=kind == "system_error")
    elif message.recipient and message.recipient != "all":
        text = _text(log, content, []) or text_at(metadata, "finished_text")
        call = ToolCall("", message.recipient, as_text({"input": text}))
        log.assistant(AssistantMessage("", calls=(call,), model=model, at=at))
    elif kind != "reasoning_recap":  # which says only how long the model thought
        text = _text(log, content, []) or text_at(metadata, "finished_text")
        text = _as_shown(log, text, metadata)
        found = links(metadata.get("search_result_groups"))
        log.left_out[LeftOut.SEARCH_RESULT] += sum(url not in text for url in found)
        log.assistant(AssistantMessage(text, model=model, at=at))


def _text(log: Builder, content: dict[str, Any], uploads: list[dict[str, Any]]) -> str:
    if isinstance(parts := content.get("parts"), list):
        return joined(*(_part(log, part, uploads) for part in parts if part))
    address = text_at(content, "url")
    source = links(content).get(address) or joined(text_at(content, "title"), address)
    if text := joined(source, text_at(content, *_TEXT_KEYS)):
        return text
    if "screenshot" in content or "asset_pointer" in content:
        return log.mark("image")
    return other_text({key: value for key, value in content.items() if key not in _LABELS})


def _part(log: Builder, part: object, uploads: list[dict[str, Any]]) -> str:
    if not isinstance(part, dict):
        return as_text(part)
    file_id = text_at(part, "asset_pointer").rpartition("/")[2]
    if file_id and any(upload.get("id") == file_id for upload in uploads):
        return ""  # it has a mark already, under its name
    kind = text_at(part, "content_type").removesuffix("_asset_pointer")[:40]
    is_text = kind in ("", "text") and not file_id
    return text_at(part, *_TEXT_KEYS) or (other_text(part) if is_text else log.mark(kind or "file"))


def _unmarked(log: Builder, text: str) -> str:
    """Outside a reply, a citation mark leads to no source, so only the named things stay."""

    def shown(match: re.Match[str]) -> str:
        kind, *arguments = match[1].split(_BETWEEN_ARGUMENTS)
        is_citation = kind.endswith("cite") or kind.endswith("marker")
        return "" if is_citation else _widget(log, kind, arguments)

    return _PRIVATE_MARKUP.sub(shown, text)


def _as_shown(log: Builder, text: str, metadata: dict[str, Any]) -> str:
    """A reply as ChatGPT showed it, with links for its citations."""
    references, citations = (objects_at(metadata, k) for k in ("content_references", "citations"))
    by_markup = {text_at(one, "matched_text"): one for one in reversed(references)}
    by_place = {as_text(citation.get("start_ix")): citation for citation in citations}

    def shown(match: re.Match[str]) -> str:
        reference = by_markup.get(match[0], {})
        cited = [reference, by_place.get(str(match.start()), {}).get("metadata")]
        kind, *arguments = (match[1] or "cite").split(_BETWEEN_ARGUMENTS)
        if plain := text_at(reference, "alt"):
            return plain
        if not kind.endswith("cite"):
            return _widget(log, kind, arguments)
        names = [*links(cited).values()] or [text_at(one, "name", "title") for one in cited]
        log.left_out[LeftOut.CITATION] += not any(names)
        return f"({', '.join(filter(None, names))})" if any(names) else ""

    pages = [one for one in references if "image" not in text_at(one, "type")]
    return with_sources(_STRAY_MARKS.sub("", _MARKUP.sub(shown, text)), [pages, citations])


def _widget(log: Builder, kind: str, arguments: list[str]) -> str:
    first: Any = arguments[0] if arguments else ""
    with suppress(ValueError, RecursionError):
        first = json.loads(first) if first.startswith(("[", "{")) else first
    match first:
        case [_, str(name), *_]:  # a named thing, after its category
            return name
        case {"selections": list(products)}:
            return ", ".join(as_text(one[1]) for one in products if type(one) is list and one[1:])
        case str(label) if label and not re.fullmatch("turn[0-9]+[a-z]+[0-9]+", label):
            address = next((one for one in arguments[1:] if one.startswith("http")), "")
            return f"[{label}]({address})" if address else label
        case _:
            return log.mark(kind[:40])
