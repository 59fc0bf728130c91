"""Finds what summaries tend to drop: paths, identifiers, numbers, errors and the files touched."""

import re
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence

from ctxchat.core import entries as e
from ctxchat.core.text import both_ends
from ctxchat.core.tools.arguments import path_of

_DETAIL = re.compile(
    r"""
    (?P<error> \b\w{0,40}(?:Error|Exception|FAILED|[Ff]atal|panic|error(?:\[\w+\])?)
        :[ ][^\n]{4,100} )
    | (?P<address> \bhttps?://[^\s)>\]"'`]{4,120}[\w/] )
    | (?P<path> (?<![\w/.+-]) (?:[\w.~-]{0,40}/){1,8} [\w-]{1,60}\.[A-Za-z]\w{0,7}\b (?::\d+)?
        | (?<![\w/.+-]) (?:/[a-z_.][\w.-]{0,40}){2,8}\b
        | \b[\w-]{2,40}\.(?:py|tsx?|js|rs|go|java|cpp|md|toml|ya?ml|json|sql|sh|csv|txt)\b )
    | (?P<number> \b[A-Za-z][\w-]{2,24}(?:[ ]is|:|[ ]=)?[ =][$#v]?\d[\d.,:]{1,14}\d
        (?:[ ]?(?:%|[KMGT]i?B|m?s)\b)? )
    | (?P<name> `[^`\s]{3,50}` | \b[A-Z]{2,10}-\d{2,8}\b | \b[A-Z][A-Z0-9]+(?:_[A-Z0-9]+){1,6}\b
        | \b[a-z][a-z0-9]+(?:_[a-z0-9]+){1,6}\b )
    """,
    re.X | re.A,
)
_KIND_WORTH = {"error": 3.0, "address": 2.0, "path": 2.0, "number": 1.5, "name": 1.0}
_SCANNED = 3000  # characters at each end of an entry
_ENTRIES_SCANNED = 400
_CARRIED_WORTH = 3.0


def dropped_details(
    leaving: Sequence[e.MessageEntry], carried: Sequence[str], kept_text: str
) -> Iterator[str]:
    """The details in the leaving messages that `kept_text` lacks, the most useful first."""
    worth: Counter[str] = Counter()
    scores: dict[str, float] = {d: _CARRIED_WORTH - n / len(carried) for n, d in enumerate(carried)}
    for entry in leaving[-_ENTRIES_SCANNED:]:
        for detail, score in _found(entry).items():
            worth[detail] += 1
            scores[detail] = max(scores.get(detail, 0), score)
    ranked = sorted(scores, key=lambda detail: -scores[detail] - min(worth[detail], 3) / 2)
    # A name that only a model or a tool mentioned, once, is rarely missed.
    return (d for d in ranked if (scores[d] > 1 or worth[d] > 1) and d not in kept_text)


def _found(entry: e.MessageEntry) -> dict[str, float]:
    if isinstance(entry, e.Recalled):
        return {}
    speaker = {e.UserMessage: 3.0, e.AssistantMessage: 1.0}.get(type(entry), 0.6)
    text = both_ends(entry.text, _SCANNED)
    found = {m[0].strip("` "): _KIND_WORTH[m.lastgroup or "name"] for m in _DETAIL.finditer(text)}
    # One detail among a log's hundreds means less than one in a sentence.
    crowding = min(1.0, 12 / max(len(found), 1))
    return {
        d: n * speaker * (crowding if n < _KIND_WORTH["error"] else 1) for d, n in found.items()
    }


def files_touched(
    leaving: Iterable[e.MessageEntry], tools: set[str], earlier: Sequence[str]
) -> list[str]:
    """The paths that these tools were called on, the newest first."""
    results = (entry for entry in leaving if isinstance(entry, e.ToolResult))
    paths = [path_of(r.call) for r in results if r.status == "ok" and r.call.name in tools]
    return list(dict.fromkeys(filter(None, [*reversed(paths), *earlier])))


def within(items: Iterable[str], budget: int, cost: Callable[[str], int]) -> tuple[str, ...]:
    kept = []
    for item in items:
        budget -= cost(item) + 1
        if budget < 0:
            break
        kept.append(item)
    return tuple(kept)
