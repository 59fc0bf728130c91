"""The files under a folder, less those that Git ignores, and the globs that choose among them."""

import os
import re
from collections.abc import Callable, Iterable, Iterator
from itertools import islice
from pathlib import Path

from ctxchat.core.errors import UsageError
from ctxchat.core.files.opening import read_bytes
from ctxchat.core.files.places import as_typed

_NEVER_ENTERED = frozenset({".git", ".hg", ".svn", "__pycache__"})
_MAX_IGNORE_BYTES = 1_000_000
_BRACES = re.compile(r"(?<!\\)\{([^{}]*,[^{}]*)\}")
_BRACKETS = re.compile(r"(?<!\\)\[+(?:[^\[\]/]+\]+)?")
_MOST_ALTERNATIVES = 200


class _IgnoreFile:
    def __init__(self, folder: Path, lines: list[str]) -> None:
        from ctxchat.compat.pathspec import ignore_rule

        self._base = len(str(folder).rstrip(os.sep)) + 1
        rules = [rule for rule in map(ignore_rule, reversed(lines)) if rule]
        self._rules = [(re.compile(rule.regex).match, rule) for rule in rules]
        # Most paths match no rule, and these two say so without a loop.
        self._any_name = _any_of(rule.regex for rule in rules if rule.by_name)
        self._any_path = _any_of(rule.regex for rule in rules if not rule.by_name)

    def ignores(self, path: str, name: str) -> bool | None:
        """None if no rule matches."""
        relative = path[self._base :].replace(os.sep, "/")
        if self._any_name(name) or self._any_path(relative):
            for matches, rule in self._rules:
                if matches(name if rule.by_name else relative):
                    return rule.ignores
        return None


_Rules = list[_IgnoreFile]  # those that hold in a folder, the nearest first


def walk(root: Path, working_folder: Path) -> Iterator[tuple[str, os.DirEntry[str]]]:
    """Each file with its path from `root`, in name order. Links are listed and never followed."""
    start = len(str(root).rstrip(os.sep)) + 1
    stack = [_listing(str(root), _rules_above(root, working_folder))]
    while stack:
        for entry, rules in stack[-1]:
            if entry.is_dir(follow_symlinks=False):
                stack.append(_listing(entry.path, rules))
                break
            yield entry.path[start:].replace(os.sep, "/"), entry
        else:
            stack.pop()


def children(folder: Path, working_folder: Path) -> Iterator[str]:
    """The names directly in a folder. A folder's ends in a slash."""
    for entry, _ in _listing(str(folder), _rules_above(folder, working_folder)):
        yield entry.name + "/" * entry.is_dir(follow_symlinks=False)


def glob_matcher(glob: str) -> Callable[[str], bool]:
    """Takes globs as models write them: Git's, with braces.

    One without a slash matches at any depth, and a matching folder takes its files. Brackets and
    braces also match themselves, since names such as `[id].tsx` are common.
    """
    from pathspec import GitIgnoreSpec

    if not glob:
        return lambda path: True
    each = (line for plain in _with_braces(as_typed(glob)) for line in _with_brackets(plain))
    # In an ignore file these would start a comment or a negation.
    lines = (re.sub(r"^[#!]", r"\\\g<0>", line) for line in islice(each, _MOST_ALTERNATIVES))
    try:
        matches = GitIgnoreSpec.from_lines(lines).match_file
    except (ValueError, re.error, RecursionError) as error:
        raise UsageError(f"{glob[:200]!r} is not a valid glob. Try one like **/*.py.") from error
    return lambda path: matches(as_typed(path))


def _with_braces(glob: str) -> Iterator[str]:
    if braces := _BRACES.search(glob):
        for choice in braces[1].split(","):
            yield from _with_braces(glob[: braces.start()] + choice + glob[braces.end() :])
    yield glob


def _with_brackets(glob: str) -> Iterator[str]:
    """The glob with each pair of brackets as plain text, and as a choice of letters."""
    if not (brackets := _BRACKETS.search(glob)):
        yield glob
        return
    forms = [re.sub(r"[\[\]]", r"\\\g<0>", brackets[0])]
    ranges = re.findall(r"([^\[])-([^\]])", brackets[0])
    if re.fullmatch(r"\[[^\[\]]+\]", brackets[0]) and all(low <= high for low, high in ranges):
        forms.append(brackets[0])
    for rest in _with_brackets(glob[brackets.end() :]):
        for form in forms:
            yield glob[: brackets.start()] + form + rest


def _listing(folder: str, rules: _Rules) -> Iterator[tuple[os.DirEntry[str], _Rules]]:
    try:
        with os.scandir(folder) as scan:
            entries = {entry.name: entry for entry in scan}
    except OSError:
        return
    if ".git" in entries or ".gitignore" in entries:
        rules = _rules_in(Path(folder), rules)
    for name in sorted(entries.keys() - _NEVER_ENTERED):
        entry = entries[name]
        slash = "/" * entry.is_dir(follow_symlinks=False)
        if not _is_ignored(entry.path + slash, name + slash, rules):
            yield entry, rules


def _rules_in(folder: Path, above: _Rules) -> _Rules:
    if os.path.lexists(folder / ".git"):
        above = _read(folder, ".git/info/exclude")
    return _read(folder, ".gitignore") + above


def _rules_above(root: Path, working_folder: Path) -> _Rules:
    """From the top of its repository, or else the working folder. Empty if they ignore `root`."""
    top = next((up for up in root.parents if os.path.lexists(up / ".git")), working_folder)
    rules: _Rules = []
    for folder in reversed((root, *root.parents)):
        if folder != top and folder.is_relative_to(top):
            rules = _rules_in(folder.parent, rules)
            if _is_ignored(f"{folder}/", f"{folder.name}/", rules):
                return []
    return rules


def _is_ignored(path: str, name: str, rules: _Rules) -> bool:
    """A folder's path and name end in a slash."""
    for nearest in rules:
        if (ignored := nearest.ignores(path, name)) is not None:
            return ignored
    return False


def _read(folder: Path, name: str) -> _Rules:
    try:
        text = read_bytes(folder / name, _MAX_IGNORE_BYTES, "").decode("utf-8-sig", "replace")
    except UsageError:
        return []
    return [_IgnoreFile(folder, text.splitlines())]


def _any_of(regexes: Iterable[str]) -> Callable[[str], object]:
    return re.compile("|".join(regexes) or "(?!)").match
