"""The program behind `list_files` and `search`: takes a `Scan` and prints what it finds.

It runs as a child process, because a regular expression that backtracks can be stopped no other
way, and because walking a large tree would otherwise compete with the screen for the interpreter.
"""

import json
import os
import re
import sys
from collections import Counter, deque
from collections.abc import Iterator
from itertools import dropwhile, islice
from pathlib import Path

from ctxchat.core.errors import UsageError
from ctxchat.core.files.decoding import unicode_encoding, with_newlines
from ctxchat.core.files.opening import opened
from ctxchat.core.files.places import has_secret_name, is_private_key, is_settings_file, locate
from ctxchat.core.files.redaction import Redactor
from ctxchat.core.files.walking import glob_matcher, walk
from ctxchat.core.messages import Value
from ctxchat.core.text import counted, listed, well_formed

KEYS_VARIABLE = "CTXCHAT_KEYS_TO_HIDE"  # Other users can read a command line, but not this.
_MOST_LISTED = 2_000
_MOST_MATCHES = 1_000
_PIECE = 1 << 20
_OVERLAP = 1_000  # between the pieces of a line that is longer than a piece
_WIDTH = 300
_BETWEEN = "--"


class Scan(Value, frozen=True):
    """What to list or search, and what the user has allowed."""

    folder: str  # the working folder
    root: str  # the file or folder to scan, resolved
    name: str  # what to call it
    glob: str
    regex: str  # empty to list files
    context: int  # lines to show on each side of a match
    trusted: bool  # secret files under the root may be searched too
    anywhere: bool  # so may whatever a link leads to


class _SecretError(UsageError):
    pass


def _files(scan: Scan) -> Iterator[tuple[str, os.DirEntry[str]]]:
    root, wanted = Path(scan.root), glob_matcher(scan.glob)
    prefix = "" if scan.name == "." else scan.name.rstrip("/") + "/"
    for name, entry in walk(root, Path(scan.folder).resolve()):
        if wanted(name):
            yield prefix + name, entry


def _list(scan: Scan) -> Iterator[str]:
    names = [scan.name] if Path(scan.root).is_file() else [name for name, _ in _files(scan)]
    if len(names) <= _MOST_LISTED:
        yield from names
        return
    depth = os.path.commonprefix(names).count("/") + 1  # noqa: RUF071
    groups = Counter(_ancestor(name, depth) for name in names)
    yield f"[{len(names):,} files, too many to list. Give a narrower pattern.]"
    for name, count in islice(groups.items(), _MOST_LISTED):
        yield f"{name} ({counted(count, 'file')})" if name.endswith("/") else name


def _ancestor(name: str, depth: int) -> str:
    parts = name.split("/", depth)
    return name.removesuffix(parts[-1]) if len(parts) > depth else name


class _Search:
    """One search. It notes the files that it withheld, and those that were not Unicode."""

    def __init__(self, scan: Scan, redactor: Redactor) -> None:
        self._scan = scan
        self._redactor = redactor
        self._withheld: list[str] = []
        self._not_unicode: dict[str, None] = {}

    def lines(self) -> Iterator[str]:
        try:
            pattern = re.compile(self._scan.regex, re.MULTILINE)
        except (re.error, OverflowError, RecursionError) as error:
            yield f"[Not a valid regex ({error}), so it was taken literally.]"
            pattern = re.compile(re.escape(self._scan.regex))
        matches = dropwhile(lambda line: line == _BETWEEN, self._all_matches(pattern))
        found = 0
        for line in islice(matches, _MOST_MATCHES):
            found += 1
            yield line
        if not found:
            yield "No matches."
        elif next(matches, None):
            what = "lines" if self._scan.context else "matches"
            yield f"[Stopped at {_MOST_MATCHES:,} {what}. Give a narrower pattern or path.]"
        if names := listed(self._withheld, 5):
            yield f"[Not searched, as they need approval: {names}. Give one as path to ask.]"
        if (names := listed(list(self._not_unicode), 5)) and not self._scan.regex.isascii():
            yield f"[Not valid UTF-8, so non-ASCII text in them may be missed: {names}.]"

    def _all_matches(self, pattern: re.Pattern[str]) -> Iterator[str]:
        scan = self._scan
        if not Path(scan.root).is_dir():
            text = self._text(scan.root, scan.name, trusted=True)
            yield from _matches(pattern, scan.name, text, scan.context)
            return
        for name, entry in _files(scan):
            try:
                if entry.is_file():
                    if not scan.anywhere and _needs_approval(name, entry, scan):
                        raise _SecretError
                    text = self._text(entry.path, name, trusted=scan.trusted)
                    yield from _matches(pattern, name, text, scan.context)
            except _SecretError:
                self._withheld.append(name)
            except (UsageError, OSError):
                continue  # binary, unreadable or gone

    def _text(self, path: str, name: str, *, trusted: bool) -> Iterator[str]:
        """In pieces. Keys are hidden before the match, or patterns could guess them bit by bit."""
        with opened(Path(path)) as file:
            head = file.read(_PIECE)
            if not trusted and is_private_key(head):
                raise _SecretError
            encoding = unicode_encoding(head, name)
            if len(head) < _PIECE:
                pieces = iter([self._redactor.hide(with_newlines(encoding.decode(head)))])
            else:
                stream = encoding.stream(file)
                read = iter(lambda: stream.read(_PIECE), "")
                pieces = _cut_at_line_ends(self._redactor.hide_in_pieces(read))
            for piece in pieces:
                if "\ufffd" in piece:
                    self._not_unicode[name] = None
                yield piece


def _needs_approval(name: str, entry: os.DirEntry[str], scan: Scan) -> bool:
    if entry.is_symlink():
        target = locate(entry.path, Path(scan.folder))
        under_root = target.path.is_relative_to(scan.root)
        if not (under_root or target.inside):
            return True
        if target.secret and not (under_root and scan.trusted):
            return True
    return not scan.trusted and (has_secret_name(name) or is_settings_file(entry.path))


def _cut_at_line_ends(pieces: Iterator[str]) -> Iterator[str]:
    """A line that is longer than a piece comes in parts that overlap."""
    carried = ""
    for piece in pieces:
        text = carried + piece
        end = text.rfind("\n") + 1
        if end or len(text) > _PIECE:
            yield text[:end] if end else text
            text = text[end:] if end else text[-_OVERLAP:]
        carried = text
    yield carried


def _matches(
    pattern: re.Pattern[str], name: str, pieces: Iterator[str], context: int
) -> Iterator[str]:
    """Each matching line, once. As in grep, "--" parts the groups of lines with their context."""
    recent: deque[tuple[int, str]] = deque(maxlen=context)  # for a match that may follow
    first, shown, matched = 1, 0, 0
    for text in pieces:
        hits = {number: line for number, line in _hits(pattern, text, first) if number > matched}
        lines = _lines(text, first, context, whole=bool(hits or matched))
        for number, line in lines or hits.items():
            if number in hits:
                before = {n: earlier for n, earlier in recent if shown < n < number}
                if context and (not shown or number - len(before) > shown + 1):
                    yield _BETWEEN
                yield from (f"{n}-{_around(each, 0, len(each), 0)}" for n, each in before.items())
                yield f"{name}:{number}:{hits[number]}"
                shown = matched = number
            elif matched and shown < number <= matched + context:
                yield f"{number}-{_around(line, 0, len(line), 0)}"
                shown = number
            else:
                recent.append((number, line))
        first += text.count("\n")


def _lines(text: str, first: int, context: int, *, whole: bool) -> list[tuple[int, str]]:
    """The numbered lines that may be shown as context: all, or else only the last few."""
    if not (context and text):
        return []
    lines = text.removesuffix("\n").split("\n")
    start = 0 if whole else max(len(lines) - context, 0)
    return list(enumerate(lines[start:], first + start))


def _hits(pattern: re.Pattern[str], text: str, number: int) -> Iterator[tuple[int, str]]:
    """The matching lines of a text whose first line has that number."""
    counted_to = position = 0
    while position < len(text) and (match := pattern.search(text, position)):
        at = match.start()
        if at == len(text) and text.endswith("\n"):
            break
        start, end = text.rfind("\n", 0, at) + 1, text.find("\n", at)
        end = len(text) if end < 0 else end
        number += text.count("\n", counted_to, start)
        yield number, _around(text, start, end, at)
        counted_to, position = start, end + 1


def _around(text: str, start: int, end: int, at: int) -> str:
    left = max(start, min(at - _WIDTH // 3, end - _WIDTH))
    right = min(end, left + _WIDTH)
    return "…" * (left > start) + text[left:right] + "…" * (right < end)


def main(request: str) -> int:
    scan = Scan(**json.loads(request))
    redactor = Redactor(json.loads(os.environ[KEYS_VARIABLE]))
    try:
        for line in _Search(scan, redactor).lines() if scan.regex else _list(scan):
            os.write(1, well_formed(line).encode() + b"\n")
    except UsageError as error:
        os.write(1, str(error).encode("utf-8", "replace"))
        return 1
    return 0


if __name__ == "__main__":
    sys.exit(main(sys.argv[1]))
