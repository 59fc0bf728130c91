"""The files under a folder, in name order. A folder that Git ignores is never entered."""

import os
import re
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path

from ctxchat.core.errors import UsageError
from ctxchat.core.files.opening import read_bytes

_NEVER_ENTERED = frozenset({".git", ".hg", ".svn", "__pycache__"})
_MAX_IGNORE_BYTES = 1_000_000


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
    """Each file with its path from `root`. Links are listed and never followed."""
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
