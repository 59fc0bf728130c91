"""The `@path` mentions in a message: what each names, and completions for one being typed."""

import heapq
import os
import re
import time
from collections.abc import Iterator
from functools import lru_cache
from itertools import islice
from pathlib import Path
from threading import Lock

from ctxchat.core.errors import UsageError
from ctxchat.core.files.places import Speller, as_typed
from ctxchat.core.files.walking import walk
from ctxchat.core.messages import Value

Lines = tuple[int, int]  # the first and the last, which is 0 for the end of the file

_MOST_MENTIONS = 500
_MOST_WARNINGS = 20
_MOST_ENDS = 40  # places at which one mention may end
_MENTION = re.compile(r"@(?<![A-Za-z0-9_@\\/.]@)(?!(?i:https?)://)(?=([^\s@\0][^\n\0]{0,400}))")
# Where a path may end: before a space or punctuation, or where Chinese or Japanese goes on.
_PATH_END = re.compile(
    r"(?<=[^\s\\])(?=[^\w./\\@-]|\.(?!\w)|$)|(?<=[A-Za-z0-9])(?=[\u2e80-\uffff])"
)
# A folder's name is often the start of a longer path, so it counts only where the word ends.
_FOLDER_END = re.compile(r"""[.,;:!?)\]"'`]*(?:\s|$)|[\u2e80-\uffff]""")
_QUOTED = re.compile(r"""(["'`])(.+?)\1""")
# As a terminal writes the name of a file that is dropped on it.
_ESCAPE = re.compile(r"""\\(?=[\s!"#$&'()*,;<>?\[\]^`{|}~])""")
_LINES = re.compile(r"(?::|#L)([0-9]{1,12})[-\u2013]L?([0-9]{1,12})?(?![0-9A-Za-z])")
_WORD = re.compile(r"(?:\\\s|\S)+")
# What may follow a name within a word: a line number, a call's arguments or punctuation.
_AFTER_THE_NAME = re.compile(
    r"""(?: (?: (?::|\#L)[0-9] | \(["')] | [\u3000-\u303f\uff00-\uffef] ) .* | 's )?
        [.,;:!?)"'`]* $""",
    re.VERBOSE,
)
_LIKE_A_PATH = re.compile(
    r"""^(?:\.\.?|~)?/. | /$ | /.+/ | ^\.\w
    | \.(?!(?:com|org|net|io|edu|gov)$) [A-Za-z][A-Za-z0-9]{0,3}$ | \.(?:ipynb|jsonl|swift)$""",
    re.VERBOSE,
)
_MOST_FILES = 200_000
_WALK_SECONDS = 0.15  # for one keystroke; the next one takes the walk further
_FRESH_SECONDS = 10


class Mention(Value, frozen=True):
    """A file or folder that a message names."""

    path: Path
    lines: Lines | None = None


def mentions(text: str, folder: Path) -> list[Mention]:
    """What is named after each `@`. An `@word` that names nothing is plain text."""
    speller = Speller()
    found = (_mentioned(rest, folder, speller) for rest in _after_each_sign(text))
    return list(dict.fromkeys(filter(None, found)))


def unmatched(text: str, folder: Path) -> list[str]:
    """A warning for each mention that looks like a path and finds nothing."""
    speller = Speller()
    missed = (rest for rest in _after_each_sign(text) if not _mentioned(rest, folder, speller))
    names = dict.fromkeys(filter(None, map(_possible_path, missed)))
    warnings = (_warning(name, folder, speller) for name in islice(names, _MOST_WARNINGS))
    return list(filter(None, warnings))


def mention_of(path: str) -> str:
    """How to mention a path, whatever characters it holds."""
    if re.fullmatch(r"[\w./~][\w./~@-]*", path):
        return f"@{path}"
    quote = next((quote for quote in "\"'`" if quote not in path), "")
    return f"@{quote}{path}{quote}"


def _after_each_sign(text: str) -> Iterator[str]:
    matches = islice(_MENTION.finditer(text), _MOST_MENTIONS)
    return iter(dict.fromkeys(match[1] for match in matches))


def _mentioned(rest: str, folder: Path, speller: Speller) -> Mention | None:
    """The longest start of `rest` that names something."""
    if quoted := _QUOTED.match(rest):
        inner = _LINES.search(quoted[2])
        splits = [(quoted[2][: inner.start()], inner[0])] if inner else []
        splits.append((quoted[2], rest[quoted.end() :]))
    else:
        ends = (end.start() for end in islice(_PATH_END.finditer(rest), _MOST_ENDS))
        splits = [(rest[:end], rest[end:]) for end in ends]
    for name, after in reversed(splits):
        for spelling in dict.fromkeys([name, _ESCAPE.sub("", name)]):
            path = speller.real(_absolute(spelling, folder))
            if os.path.isfile(path):  # noqa: PTH113
                lines = _LINES.match(after)
                return Mention(Path(path), (int(lines[1]), int(lines[2] or 0)) if lines else None)
            is_named = name == "./" or name.strip("./~")
            if is_named and _FOLDER_END.match(after) and os.path.isdir(path):  # noqa: PTH112
                return Mention(Path(path))
    return None


def _absolute(name: str, folder: Path) -> str:
    # Plain strings, because pathlib would take most of the time on a long list of mentions.
    return os.path.join(folder, os.path.expanduser(name))  # noqa: PTH111, PTH118


def _possible_path(rest: str) -> str:
    """The name that `rest` starts with, unless that is a bare word."""
    quoted, word = _QUOTED.match(rest), _WORD.match(rest)
    typed = quoted[2] if quoted else _ESCAPE.sub("", word[0] if word else "")
    name = _AFTER_THE_NAME.sub("", typed)
    return name if quoted or re.search(r"\w[./ ]|[./]\w", name) else ""


def _warning(name: str, folder: Path, speller: Speller) -> str:
    """Empty for a decorator, a handle or a package such as @types/node."""
    path = Path(_absolute(name, folder))
    near = speller.nearest(path)
    top = _absolute(name.partition("/")[0], folder)
    if not (near or " " in name or os.path.isdir(top) or _LIKE_A_PATH.search(name)):  # noqa: PTH112
        return ""
    said = f"{mention_of(name)} names no file or folder, so nothing was attached for it."
    if near is None or near == path:
        return said
    meant = near.relative_to(folder) if near.is_relative_to(folder) else near
    return f"{said} Did you mean {mention_of(meant.as_posix())}?"


class _Index:
    """The working folder's files, gathered a little at a time."""

    def __init__(self, folder: Path) -> None:
        self._folder = folder
        self._lock = Lock()
        self._known: list[str] = []
        self._start()

    def _start(self) -> None:
        self._walk = islice(walk(self._folder, self._folder), _MOST_FILES)
        self._found: list[str] = []
        self._finished: float | None = None

    def paths(self) -> list[str]:
        with self._lock:
            if self._finished is not None and time.monotonic() - self._finished > _FRESH_SECONDS:
                self._start()
            if self._finished is None:
                self._advance()
            return max(self._known, self._found, key=len)

    def _advance(self) -> None:
        deadline = time.monotonic() + _WALK_SECONDS
        for path, _ in self._walk:
            self._found.append(path)
            if time.monotonic() > deadline:
                return
        self._known, self._finished = self._found, time.monotonic()


_index = lru_cache(maxsize=1)(_Index)


def complete_path(fragment: str, folder: Path, limit: int = 10) -> list[str]:
    """The best matches first. A folder ends in a slash."""
    typed = fragment.removeprefix('"')
    found = _neighbours(typed, folder, limit)
    if typed and len(found) < limit and not typed.startswith(("/", "~", "../")):
        found += _fuzzy(as_typed(typed).removeprefix("./").lower(), _index(folder).paths(), limit)
    return list(dict.fromkeys(found))[:limit]


def _neighbours(typed: str, folder: Path, limit: int) -> list[str]:
    """What a shell would offer: the names in the typed folder that start as typed."""
    parent, slash, start = typed.rpartition("/")
    try:
        with os.scandir(Speller().real(_absolute(parent + slash, folder))) as scan:
            names = [
                entry.name + "/" * entry.is_dir()
                for entry in islice(scan, _MOST_FILES)
                if as_typed(entry.name).lower().startswith(as_typed(start).lower())
                and (start or not entry.name.startswith((".", "__pycache__")))
            ]
    except (OSError, ValueError, UsageError):
        return []
    return [parent + slash + name for name in heapq.nsmallest(limit, names, key=str.lower)]


def _fuzzy(typed: str, paths: list[str], limit: int) -> list[str]:
    # Possessive, so that a near miss costs one pass over the path.
    letters = [re.escape(letter) for letter in typed[:100]]
    scattered = re.compile("".join(f"[^{letter}]*+{letter}" for letter in letters)).match

    def rank(path: str) -> tuple[bool, bool, bool, bool, int]:
        lower = as_typed(path).lower()
        name = lower[lower.rfind("/") + 1 :]
        closeness = not name.startswith(typed), typed not in name, typed not in lower
        return *closeness, not scattered(name), len(path)

    matching = (path for path in paths if scattered(as_typed(path).lower()))
    return heapq.nsmallest(limit, matching, key=rank)
