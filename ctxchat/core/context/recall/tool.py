"""The `recall` tool: searches by query, or reads messages and stored results by reference."""

import re
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from functools import partial

from msgspec.structs import replace

from ctxchat.core.context.dropping import is_recall_result
from ctxchat.core.context.recall.query import keywords
from ctxchat.core.context.recall.searcher import Searcher
from ctxchat.core.context.recall.text import Ranked, Scope, as_passages, images_of, quoted
from ctxchat.core.context.view import load_view
from ctxchat.core.entries import UserMessage
from ctxchat.core.errors import UsageError
from ctxchat.core.messages import Image, Value
from ctxchat.core.store.search.index import LAST_SEQ
from ctxchat.core.store.texts import Spoken, full_text, sources
from ctxchat.core.text import one_line

_LABEL_SIZE = 70
_FOOTER_SIZE = 100
_UNTRIMMED = 2
_MOST_HITS = 20
_MOST_SESSIONS = 5
_MOST_WORDS = 6
_OPENING = 20  # entries in which the message that gave a session its title is looked for
_MESSAGES = re.compile(r"(?:msg-|#)?([0-9]{1,9})(?: *(?:[-–—]|\.\.) *(?:msg-|#)?([0-9]{1,9}))?")


class Found(Value, frozen=True):
    """The answer to one call."""

    page: Callable[[int], str]  # gives its text in about that many characters at most
    images: tuple[Image, ...] = ()
    is_private: bool = False  # it draws on other sessions, so the user is asked first


class Source(Value, frozen=True):
    """A session to answer from."""

    searcher: Searcher
    hidden: frozenset[int]
    prefix: str = ""  # of its refs, if it is not the open session


class Lookup:
    """Answers calls from the open session and from those that it was handed off from. Blocking."""

    def __init__(self, own: Source, earlier: Sequence[str]) -> None:
        self._own = own
        self._lineage = [own]
        for session_id in earlier:
            with suppress(UsageError):  # It may have been deleted since.
                self._lineage.append(self._other(session_id))

    def answer(self, query: str, ref: str, offset: int, *, everywhere: bool) -> Found:
        """A query with a ref searches that text alone."""
        session_id, _, ref = ref.strip().lower().rpartition(":")
        if not (ref or query.strip()):
            raise UsageError("Give a query to search for, or a ref to read.")
        if not ref:
            among = list(self._holding(query)) if everywhere else self._lineage
            return Found(_searched(among, query, None), is_private=everywhere)
        source = self._other(session_id) if session_id else self._holder(ref)
        text, entries = _opened(source, ref)
        is_private = all(source.searcher.stored.id != s.searcher.stored.id for s in self._lineage)
        if query.strip() and not offset:
            seqs = frozenset(entry.seq for entry in entries)
            return Found(_searched([source], query, seqs), is_private=is_private)
        images = images_of(entries[0]) if len(entries) == 1 and not offset else ()
        return Found(partial(_page, text, source.prefix + ref, max(offset, 0)), images, is_private)

    def _other(self, session_id: str) -> Source:
        own = self._own.searcher
        stored = own.store.read(session_id)
        if stored.id == own.stored.id:
            return self._own
        searcher = Searcher(own.store, stored, own.model)
        return Source(searcher, load_view(stored).hidden, f"{stored.id}:")

    def _holder(self, ref: str) -> Source:
        """A model may leave the session out of a ref that a handoff gave it."""
        numbers = _MESSAGES.fullmatch(ref)
        for source in self._lineage:
            stored = source.searcher.stored
            if (
                int(numbers[2] or numbers[1]) <= stored.last_seq
                if numbers
                else ref in stored.refs()
            ):
                return source
        return self._own

    def _holding(self, query: str) -> Iterator[Source]:
        """The other sessions that hold the most of the query's words, rare ones above all."""
        own, weights = self._own.searcher, Counter[str]()
        for word in [query, *sorted(keywords(query), key=len)[-_MOST_WORDS:]]:
            found = own.store.sessions(word, limit=50)
            weights.update({info.id: 1000 // len(found) for info in found})
        del weights[own.stored.id]
        return (self._other(found) for found, _ in weights.most_common(_MOST_SESSIONS))


def with_references_to(session_id: str, handoff: str) -> str:
    """The text of a handoff, with refs that still work in the session that it opens."""
    text = re.sub(r'(?<=recall\(ref=")(?=msg-|out-)', f"{session_id}:", handoff)
    return f"{text}\n\n[recall also searches that conversation. Its refs start with {session_id}:]"


def _opened(source: Source, ref: str) -> tuple[Callable[[int, int], tuple[str, int]], list[Spoken]]:
    """A reader of a slice and the whole length of what the ref names, and the entries behind it."""
    stored, hidden = source.searcher.stored, source.hidden
    taken_out = UsageError(f"The user took {ref} out of the conversation.")
    if ref.startswith("out-"):
        stored.whole(ref, 0, 0)
        seqs = stored.index().entries_with(ref)
        if hidden and seqs <= hidden:
            raise taken_out
        holders = [entry for entry in map(stored.entry, seqs - hidden) if isinstance(entry, Spoken)]
        return partial(stored.whole, ref), holders
    numbers = _MESSAGES.fullmatch(ref)
    first, last = sorted(map(int, (numbers[1], numbers[2] or numbers[1]))) if numbers else (0, 0)
    # Other entries, such as pins and recalled passages, may hold copies of what was dropped.
    entries = stored.after(max(first, 1) - 1, last - first + 1) if last else []
    spoken = [entry for entry in entries if isinstance(entry, Spoken) and entry.seq <= last]
    if not spoken:
        raise UsageError(f"There is no ref {ref!r}. A ref looks like out-3, msg-12 or msg-12-40.")
    if not (spoken := [entry for entry in spoken if entry.seq not in hidden]):
        raise taken_out
    if first < last:
        text = "\n\n".join(_numbered(entry) for entry in spoken if not is_recall_result(entry))
    elif is_recall_result(spoken[0]) and min(hidden, default=first) < first:
        raise UsageError(f"{ref} is an earlier result of recall. Repeat that call instead.")
    else:
        text = full_text(spoken[0])
    return lambda offset, size: (text[offset : offset + size], len(text)), spoken


def _numbered(entry: Spoken) -> str:
    image = f'\n[An image; recall(ref="msg-{entry.seq}") shows it.]' * bool(images_of(entry))
    return f"#{entry.seq} {sources(entry)[0].speaker}: {full_text(entry)}{image}"


def _page(read: Callable[[int, int], tuple[str, int]], ref: str, offset: int, size: int) -> str:
    text, total = read(offset, max(size - _FOOTER_SIZE, size // 2, 1))
    if offset > total:
        raise UsageError(f"{ref} has only {total} characters. Give a smaller offset.")
    end = offset + len(text)
    onward = f"Read on with offset={end}." if end < total else "That is the end."
    return f"{text}\n[{ref}: characters {offset} to {end} of {total}. {onward}]"


def _searched(
    among: Sequence[Source], query: str, seqs: frozenset[int] | None
) -> Callable[[int], str]:
    hits = []
    for source in among:
        scope = Scope(LAST_SEQ, hidden=source.hidden) if seqs is None else Scope(cleared=seqs)
        ranked, _ = source.searcher.search(query, scope, asked_for=True)
        if ranked := [one for one in ranked if one.is_match][:_MOST_HITS]:
            hits.append((source, ranked))

    def page(size: int) -> str:
        if not hits:
            return "Nothing matches. Try other words, or fewer."
        lines = []
        for source, ranked in hits:
            stored, share = source.searcher.stored, (size - _FOOTER_SIZE) // len(hits)
            if source.prefix:
                lines.append(f"[From {_named(source)}. Its refs start with {source.prefix}]")
                share -= len(lines[-1])
            lines += quoted(as_passages(stored, _within(ranked, share)))
        return "\n".join([*lines, "[To read on, give a ref and an offset. #N is the ref msg-N.]"])

    return page


def _named(source: Source) -> str:
    """A title is the start of a message, and must not bring back one that was taken out."""
    stored = source.searcher.stored
    opening = (entry for entry in stored.after(0, _OPENING) if isinstance(entry, UserMessage))
    first = next((message.seq for message in opening if message.text.strip()), 0)
    if source.hidden and (not first or first in source.hidden):
        return "another session"
    return f"the session “{one_line(stored.title, 60)}”"


def _within(ranked: list[Ranked], size: int) -> list[Ranked]:
    """The best one, if need be as an excerpt, and as many of the next as fit."""
    excerpts = [replace(one, piece=one.excerpt) for one in ranked]
    if len(ranked[0].piece.text) + _LABEL_SIZE > size:
        return excerpts[:1]
    chosen = []
    for one in ranked[:_UNTRIMMED] + excerpts[_UNTRIMMED:]:
        if (size := size - len(one.piece.text) - _LABEL_SIZE) < 0:
            break
        chosen.append(one)
    return chosen
