"""Writes a session out: as JSON that imports back to the same session, or as Markdown to read."""

import json
import os
import re
import time
from collections.abc import Iterator
from pathlib import Path
from typing import Literal

import msgspec

from ctxchat.core import entries as e
from ctxchat.core.describe import describe
from ctxchat.core.errors import StorageError, UsageError
from ctxchat.core.store.schema import FORMAT
from ctxchat.core.store.session import StoredSession
from ctxchat.core.store.texts import body
from ctxchat.core.store.transfer.formats import own
from ctxchat.core.text import one_line, visible

_SLICE = 1_000_000
_SYMBOLS: dict[e.Outcome, str] = {"success": "✓", "degraded": "⚠", "failed": "✗"}
_FENCE = re.compile(r"^ {0,3}(`{3,}(?=[^`\n]*$)|~{3,})(.*)$", re.MULTILINE)


def export(session: StoredSession, format: Literal["md", "json"]) -> Iterator[str]:
    """In pieces, so that memory does not grow with the session."""
    return _json(session) if format == "json" else _markdown(session)


def export_to_file(session: StoredSession, folder: Path, name: str) -> Path:
    """Writes a new, private file, in the format that its name suggests."""
    path = folder / os.path.expanduser(name or f"ctxchat-{session.id}.md")  # noqa: PTH111
    try:
        with open(path, "x", encoding="utf-8", opener=lambda p, f: os.open(p, f, 0o600)) as file:
            file.writelines(export(session, "json" if path.suffix.lower() == ".json" else "md"))
    except FileExistsError:
        raise UsageError(f"{path} exists already. Give another name.") from None
    except (OSError, ValueError) as error:
        raise StorageError(f"Could not export: {error}. Give another path.") from None
    return path


def _json(session: StoredSession) -> Iterator[str]:
    yield f'{{"format": "{own.NAME}", "version": {FORMAT}, "title": {_quoted(session.title)},\n'
    yield '"entries": ['
    for number, page in enumerate(session.pages_to_export()):
        lines = b",\n".join(msgspec.json.encode(own.portable(entry)) for entry in page).decode()
        yield f"{',' if number else ''}\n{lines}"
    yield '\n],\n"outputs": {'
    # Read after the entries, so it has every result they name even while the chat goes on.
    for number, ref in enumerate(session.refs()):
        yield f'{"," if number else ""}\n{_quoted(ref)}: "'
        for offset in range(0, session.whole(ref, 0, 0)[1], _SLICE):
            yield _quoted(session.whole(ref, offset, _SLICE)[0])[1:-1]
        yield '"'
    yield "\n}}\n"


def _quoted(text: str) -> str:
    return json.dumps(text, ensure_ascii=False)


def _markdown(session: StoredSession) -> Iterator[str]:
    yield visible(f"# {_literal(session.title) or 'Untitled session'}\n")
    for page in session.pages_to_export():
        yield visible("".join(f"\n{part}\n" for entry in page for part in _parts(entry) if part))


def _parts(entry: e.Entry) -> list[str]:
    match entry:
        case e.UserMessage():
            attached = [part for one in entry.attachments for part in _attachment(one)]
            return [_heading("User", entry), _closed(entry.text), *attached]
        case e.AssistantMessage():
            return _reply(entry)
        case e.ToolResult():
            status = "" if entry.status == "ok" else f" ({entry.status})"
            title = f"**Result of {_literal(entry.call.name)}**{status} · #{entry.seq}"
            images = [f"*Image, {image.width}×{image.height}*" for image in entry.images]
            return [title, _code(entry.text), *images, _stored(entry.ref)]
        case e.Compression():
            title = f"**{_SYMBOLS[entry.state]} {_literal(describe(entry))}** · #{entry.seq}"
            left = f"Left the view: {_literal('; '.join(entry.left))}" if entry.left else ""
            return [title, left, _quote(body(entry))]
        case _:
            return [f"*{_literal(describe(entry))}* · #{entry.seq}", _quote(body(entry))]


def _reply(reply: e.AssistantMessage) -> list[str]:
    parts = [_heading("Assistant", reply, _literal(reply.model))]
    if reply.reasoning:
        parts.append(_quote(f"**Reasoning**\n\n{reply.reasoning}"))
    parts.append(_closed(reply.text))
    for call in reply.calls:
        parts += [f"**Calls {_literal(call.name)}**", _code(call.arguments, "json")]
    return [*parts, "" if reply.stop == "done" else f"*Ended early: {reply.stop}*"]


def _attachment(attachment: e.Attachment) -> list[str]:
    image = attachment.image
    content = f"*Image, {image.width}×{image.height}*" if image else _code(attachment.text)
    return [f"**Attached: {_literal(attachment.name)}**", content, _stored(attachment.ref)]


def _heading(speaker: str, entry: e.Entry, model: str = "") -> str:
    when = time.strftime("%Y-%m-%d %H:%M", time.localtime(entry.at)) if entry.at else ""
    return "## " + " · ".join(filter(None, (speaker, f"#{entry.seq}", when, model)))


def _stored(ref: str) -> str:
    return f"*Shortened. The JSON export holds all of it, as {ref}.*" if ref else ""


def _literal(text: str) -> str:
    """On one line, with nothing in it read as Markdown."""
    return re.sub(r"[\\`*\[\]<]|(?<!\w)_|_(?!\w)", r"\\\g<0>", one_line(text, len(text) + 1))


def _code(text: str, language: str = "") -> str:
    fence = "`" * max([3, *(len(run) + 1 for run in re.findall("`+", text))])
    return f"{fence}{language}\n{text.rstrip()}\n{fence}"


def _quote(text: str) -> str:
    return "\n".join(f"> {line}".rstrip() for line in text.strip().splitlines())


def _closed(text: str) -> str:
    """A message cut off inside a code block must not turn the rest of the document into code."""
    opened = ""
    for fence, rest in _FENCE.findall(text):
        if not opened:
            opened = fence
        elif fence.startswith(opened) and not rest.strip():
            opened = ""
    return f"{text}\n{opened}" if opened else text
