"""The `recall` tool: searches the session, or reads on in a message or a stored result."""

import re

from ctxchat.core.context.dropping import is_recall_result
from ctxchat.core.context.recall.query import Term, terms
from ctxchat.core.context.recall.rank import Ranked, rank
from ctxchat.core.context.recall.search import look_for
from ctxchat.core.context.recall.text import as_passages, quoted
from ctxchat.core.errors import UsageError
from ctxchat.core.store.search.index import seq_of
from ctxchat.core.store.session import StoredSession
from ctxchat.core.store.texts import Spoken, full_text

_LABEL_SIZE = 70
_FOOTER_SIZE = 100


def look_up(
    session: StoredSession, query: str, ref: str, offset: int, size: int, hidden: frozenset[int]
) -> str:
    """The answer has about `size` characters at most. A query with a ref searches that text."""
    ref = _normal(ref)
    if query.strip() and not (ref and offset):
        if ref:
            _slice(session, ref, 0, 0, hidden)
        return _search(session, query, ref, size, hidden)
    if not ref:
        raise UsageError("Give a query to search for, or a ref to read.")
    return _read(session, ref, max(offset, 0), max(size - _FOOTER_SIZE, size // 2, 1), hidden)


def _normal(ref: str) -> str:
    ref = ref.strip().lower()
    return f"msg-{ref.lstrip('#')}" if re.fullmatch(r"#?[0-9]+", ref) else ref


def _read(session: StoredSession, ref: str, offset: int, size: int, hidden: frozenset[int]) -> str:
    text, total = _slice(session, ref, offset, size, hidden)
    if offset > total:
        raise UsageError(f"{ref} has only {total} characters. Give a smaller offset.")
    end = offset + len(text)
    onward = f"Read on with offset={end}." if end < total else "That is the end."
    return f"{text}\n[{ref}: characters {offset} to {end} of {total}. {onward}]"


def _slice(
    session: StoredSession, ref: str, offset: int, size: int, hidden: frozenset[int]
) -> tuple[str, int]:
    if ref.startswith("out-"):
        found = session.whole(ref, offset, size)
        if hidden and session.index().entries_with(ref) <= hidden:
            raise UsageError(f"The user took {ref} out of the conversation.")
        return found
    number = re.fullmatch(r"msg-([0-9]{1,9})", ref)
    entry = session.entry(int(number[1])) if number else None
    # Other entries, such as pins and recalled passages, may hold copies of what was dropped.
    if not isinstance(entry, Spoken):
        raise UsageError(f"There is no ref {ref!r}. A ref looks like out-3 or msg-12.")
    if entry.seq in hidden:
        raise UsageError(f"The user took {ref} out of the conversation.")
    if is_recall_result(entry) and min(hidden, default=entry.seq) < entry.seq:
        raise UsageError(f"{ref} is an earlier result of recall. Repeat that call instead.")
    text = full_text(entry)
    return text[offset : offset + size], len(text)


def _search(session: StoredSession, query: str, ref: str, size: int, hidden: frozenset[int]) -> str:
    index = session.index()
    holders = index.entries_with(ref) if ref else None

    def wanted(piece_id: int) -> bool:
        seq = seq_of(piece_id)
        return seq not in hidden and (holders is None or seq in holders)

    ranked = rank(index, look_for(index, terms(query) or [Term(query[:100])]), wanted)
    if not ranked:
        return "Nothing in this session matches. Try other words, or fewer."
    lines = quoted(as_passages(_within(ranked, size - _FOOTER_SIZE)))
    return "\n".join([*lines, "[To read on, give a ref and an offset. #N is the ref msg-N.]"])


def _within(ranked: list[Ranked], size: int) -> list[Ranked]:
    """The best one, if need be as an excerpt, and as many of the next as fit."""
    chosen: list[Ranked] = []
    if len(ranked[0].piece.text) + _LABEL_SIZE > size:
        return [ranked[0].excerpted()]
    for one in map(Ranked.trimmed, ranked):
        size -= len(one.piece.text) + _LABEL_SIZE
        if size < 0:
            break
        chosen.append(one)
    return chosen
