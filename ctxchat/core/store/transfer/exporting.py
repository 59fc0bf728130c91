"""Writes a session out: as JSON that imports back to the same session, or as Markdown to read."""

import json
from collections.abc import Iterator
from typing import Literal

import msgspec

from ctxchat.core.store.schema import FORMAT
from ctxchat.core.store.session import StoredSession
from ctxchat.core.store.transfer import markdown
from ctxchat.core.store.transfer.formats import own

_SLICE = 1_000_000


def export(session: StoredSession, format: Literal["md", "json"]) -> Iterator[str]:
    """In pieces, so that memory does not grow with the session."""
    return _json(session) if format == "json" else markdown.document(session)


def _json(session: StoredSession) -> Iterator[str]:
    yield f'{{"format": "{own.NAME}", "version": {FORMAT}, "title": {_quoted(session.title)},\n'
    yield '"entries": ['
    for number, page in enumerate(session.pages_to_export()):
        lines = b",\n".join(map(msgspec.json.encode, page)).decode()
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
