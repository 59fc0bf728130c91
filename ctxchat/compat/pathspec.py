"""Relies on the form of the regular expressions that pathspec makes, which it does not document.

`PathSpec.match_file` tries every rule in turn and takes a folder's rule to cover its files. A walk
needs neither, and is ten times faster with all rules in one expression. The test that compares the
walk with `git ls-files` fails if the form changes.
"""

import re
from typing import NamedTuple

from pathspec.patterns.gitignore.spec import GitIgnoreSpecPattern

_ANY_DEPTH = "^(?:.+/)?"
_FOLDER_GROUP = re.compile(r"\(\?P<\w+>")


class IgnoreRule(NamedTuple):
    """One line of a .gitignore file."""

    regex: str  # for `re.match`, on a path or name in which a folder ends with a slash
    ignores: bool  # false for a line that starts with "!"
    by_name: bool  # it has no slash, so it is matched against the name alone


def ignore_rule(line: str) -> IgnoreRule | None:
    """None for a comment, or a malformed line, which Git passes over too."""
    try:
        # To pathspec "a/**/" is the folder itself; to Git it is the folders in it.
        pattern = GitIgnoreSpecPattern(line + "*/" if line.endswith("/**/") else line)
    except (ValueError, re.error):
        return None
    if pattern.regex is None or pattern.include is None:
        return None
    regex, groups = _FOLDER_GROUP.subn("(?:", pattern.regex.pattern)
    by_name = "/" not in line.rstrip().rstrip("/")
    if not regex.startswith("^"):
        regex = ".*" + regex
    elif by_name:
        regex = regex.removeprefix(_ANY_DEPTH)
    # A rule for a folder says nothing of the files in it.
    end = "$" if groups else "." if regex.endswith("/") else ""
    return IgnoreRule(regex + end, pattern.include, by_name)
