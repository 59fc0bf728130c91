"""Takes a dropped message out of the places that hold copies of it.

The log never changes, so recalled passages, results of the `recall` tool, a summary and the lists
beside it still hold the text. They are filtered as the view is loaded, so a drop can be undone.
"""

import re
import sys
from collections.abc import Collection, Iterable, Sequence
from functools import cache
from pathlib import Path

import msgspec
from msgspec.structs import replace

from ctxchat.core import entries as e
from ctxchat.core.context.summary_sections import Summary
from ctxchat.core.store.search.index import seq_of
from ctxchat.core.store.search.words import UNSPACED, phrase
from ctxchat.core.store.session import StoredSession
from ctxchat.core.store.texts import sources
from ctxchat.core.tools.arguments import path_of

_WITHHELD = "[The user has dropped a message since this call. Call recall again if you need it.]"
_SENTENCE = re.compile(r"\w.*?(?:[.!?;](?=\s)|[。！？；]|$)", re.MULTILINE)
_LETTERS = rf"[^\W{UNSPACED}]+"
# In a script without spaces, any two neighbouring characters may be a word.
_WORD = re.compile(f"(?=([{UNSPACED}]{{2}}))|({_LETTERS}(?:[-./:@]{_LETTERS})*)")
_SHORTEST_WORD = 4
_FIRST_LOOK = 20  # passages, which is enough to see that most words are used elsewhere


def with_their_results(session: StoredSession, seqs: Iterable[int]) -> tuple[int, ...]:
    """The entries that a drop removes: a reply takes the results of its calls along."""
    targets = set(seqs)
    for reply in map(session.entry, sorted(targets)):
        if isinstance(reply, e.AssistantMessage) and reply.calls:
            targets.update(_results_after(session, reply.seq))
    return tuple(sorted(targets))


def _results_after(session: StoredSession, seq: int) -> Iterable[int]:
    for page in session.pages(after=seq):
        for entry in page:
            if isinstance(entry, e.UserMessage | e.AssistantMessage):
                return
            if isinstance(entry, e.ToolResult):
                yield entry.seq


def without_copies(
    entry: e.MessageEntry, drops: Sequence[e.Dropped], session: StoredSession
) -> e.MessageEntry | None:
    """The entry without what it quotes of the dropped ones; None if nothing is left of it."""
    if not (isinstance(entry, e.Recalled) or is_recall_result(entry)):
        return entry
    # An entry made after a drop was made without the dropped text.
    dropped = {seq for d in drops if d.seq > entry.seq for seq in d.targets if seq < entry.seq}
    if isinstance(entry, e.Recalled):
        passages = tuple(passage for passage in entry.passages if passage.seq not in dropped)
        return replace(entry, passages=passages) if passages else None
    if isinstance(entry, e.ToolResult) and dropped and _may_quote(entry, dropped, session):
        return replace(entry, text=_WITHHELD, images=())
    return entry


def is_recall_result(entry: e.Entry | None) -> bool:
    return isinstance(entry, e.ToolResult) and entry.call.name == "recall"


class _RecallArguments(msgspec.Struct):
    ref: str = ""


def _may_quote(result: e.ToolResult, dropped: set[int], session: StoredSession) -> bool:
    """A search may have quoted anything. A read of a reference holds that text alone."""
    try:
        ref = msgspec.json.decode(result.call.arguments, type=_RecallArguments).ref.strip().lower()
    except (msgspec.DecodeError, RecursionError):
        return True
    if ref.startswith("out-"):
        return any(ref == source.stored for m in _read(session, dropped) for source in sources(m))
    number = ref.removeprefix("msg-").removeprefix("#")
    read = session.entry(int(number[:12])) if number.isdecimal() else None
    return read is None or read.seq in dropped or not sources(read) or is_recall_result(read)


def without_mentions(
    digest: e.Digest, drops: Sequence[e.Dropped], session: StoredSession
) -> e.Digest:
    """Paths do not record where they came from, so they are matched by their text."""
    if digest.excerpts:  # A message that stayed in view may have put a file in the working set too.
        entries = _read(session, {seq for drop in drops for seq in drop.targets})
        paths = [Path(seen.path) for entry in entries for seen in e.files_shown(entry)]
        others = (x for x in digest.excerpts if not any(_is_named(p, x.path) for p in paths))
        digest = replace(digest, excerpts=tuple(others))
    dropped = {seq for drop in drops for seq in drop.targets if seq < digest.cut}
    if not dropped:
        return digest
    text = "\n".join(_everything_in(entry, session) for entry in _read(session, dropped))

    def unmentioned(items: tuple[str, ...]) -> tuple[str, ...]:
        return tuple(item for item in items if item not in text)

    return replace(
        digest,
        said=tuple(passage for passage in digest.said if passage.seq not in dropped),
        details=unmentioned(digest.details),
        files_read=unmentioned(digest.files_read),
        files_changed=unmentioned(digest.files_changed),
    )


def without_own_words(
    summary: str,
    dropped: Collection[int],
    hidden: Collection[int],
    end: int,
    session: StoredSession,
) -> str:
    """Takes out each sentence with a word that, before entry `end`, only dropped messages hold.

    Sections are carried on verbatim, so a password that one of them quotes would be sent for good.
    """
    index = session.index()

    @cache
    def is_theirs_alone(word: str) -> bool:
        for limit in (_FIRST_LOOK, -1):
            holders = {seq for seq in map(seq_of, index.matches(phrase(word), limit)) if seq < end}
            if any(seq not in hidden for seq in holders):
                return False
        return any(seq in dropped for seq in holders)

    def checked(sentence: re.Match[str]) -> str:
        words = (pair or word for pair, word in _WORD.findall(sentence[0]))
        words = (word for word in words if len(word) >= _SHORTEST_WORD or not word.isascii())
        return "[dropped]" if any(map(is_theirs_alone, words)) else sentence[0]

    parsed = Summary.parse(summary)
    sections = tuple(replace(s, text=_SENTENCE.sub(checked, s.text)) for s in parsed.sections)
    filtered = Summary(sections, _SENTENCE.sub(checked, parsed.status))
    return summary if filtered == parsed else filtered.markdown


def _is_named(path: Path, name: str) -> bool:
    return path.as_posix().endswith(f"/{name}")


def _read(session: StoredSession, seqs: Iterable[int]) -> list[e.Entry]:
    return [entry for entry in map(session.entry, seqs) if entry]


def _everything_in(entry: e.Entry, session: StoredSession) -> str:
    texts = [source.text for source in sources(entry)]
    texts += [session.whole(s.stored, 0, sys.maxsize)[0] for s in sources(entry) if s.stored]
    if isinstance(entry, e.ToolResult):
        texts.append(path_of(entry.call))
    return "\n".join(texts)
