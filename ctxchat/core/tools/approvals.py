"""What the user is asked before a call may act, and which uses of files need asking."""

import os
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from ctxchat.core.errors import UsageError
from ctxchat.core.files.places import Place, has_secret_name, locate
from ctxchat.core.messages import Value
from ctxchat.core.tools.patterns import Target

# Git runs what is written in its own folder, and the others instruct later sessions.
_GUARDED_NAMES = frozenset({".git", ".agents", "agents.md", "claude.md", "skill.md"})


class Permit(Value, frozen=True):
    """What the user is asked before a call may run."""

    question: str
    detail: str
    language: str
    scope: str  # in words, what a grant for the session covers
    subject: str = ""  # what else must be the same for that grant to apply
    # If there are any, patterns are offered instead, and allow the call once each has a match.
    targets: tuple[Target, ...] = ()
    needs_pattern: bool = False  # A rule for the whole tool does not allow it.
    reads: Path | None = None  # set if all it does is read this file, which holds no secret


class DeniedError(UsageError):
    """The user, or the absence of one, refused a call."""


def caution(place: Place) -> str:
    """The end of a question about this place."""
    if place.secret:
        return ", which may hold secrets"
    return "" if place.inside else ", outside the working folder"


def permit_to_read(place: Place) -> Permit | None:
    if place.inside and not place.secret:
        return None
    covered = place.path if place.secret else place.path.parent
    scope = f"reading {place.name}" if place.secret else f"reading the files in {covered}"
    question, reads = f"Read {place.name}{caution(place)}?", None if place.secret else place.path
    return Permit(question, str(place.path), "", scope, str(covered), reads=reads)


def permit_to_scan(place: Place, glob: str, regex: str) -> Permit | None:
    """Listing and searching are granted apart, since only a search shows what files hold."""
    if place.inside and not place.secret:
        return None
    files = f"{glob} in {place.name}" if glob else place.name
    verb, scope = "List", f"listing {files}"
    if regex:
        verb, scope = "Search", f"searching {files} for any text"
    detail = f"{regex}\n{place.path}{'/' * bool(glob)}{glob}".strip()
    question = f"{verb} {files}{caution(place)}?"
    return Permit(question, detail, "", scope, repr((place.path, glob, place.secret)))


def permit_to_change(question: str, diff: str, typed: str, place: Place, folder: Path) -> Permit:
    """`typed` is the path as the model gave it, which may be a link to `place`."""
    if place.inside and not place.secret and not _is_guarded(typed, place, folder):
        return Permit(question, diff, "diff", "changing files in the working folder")
    return Permit(question, diff, "diff", f"changing {place.name}", str(place.path))


def _is_guarded(typed: str, place: Place, folder: Path) -> bool:
    """Whether a change here could plant instructions or code, under any of the file's names."""
    if any(_GUARDED_NAMES & set(Path(name.casefold()).parts) for name in (typed, place.name)):
        return True
    with suppress(OSError):
        if place.path.stat().st_nlink > 1:  # Its other names cannot be found, and may be anywhere.
            return True
    targets = (os.path.realpath(link) for link in _guarded_links(place, folder))
    return any(map(place.path.is_relative_to, targets))


def _guarded_links(place: Place, folder: Path) -> Iterator[Path]:
    """The symbolic links with a guarded name, in the folders where such names take effect."""
    for parent in dict.fromkeys([*place.path.parents, folder, *folder.parents]):
        names = _GUARDED_NAMES | {"AGENTS.md", "CLAUDE.md"}
        paths = [parent / name for name in names]
        for pattern in (".git/hooks", ".git/hooks/*", ".agents/*", ".agents/*/*", ".agents/*/*/*"):
            with suppress(OSError):
                paths += parent.glob(pattern)
        yield from filter(os.path.islink, paths)
    with suppress(OSError):
        yield from (p for p in folder.iterdir() if has_secret_name(p.name) and p.is_symlink())


def require_unmoved(place: Place, folder: Path) -> None:
    """A link may have been put in its way while the user was deciding."""
    now = locate(str(place.path), folder)
    if now.path != place.path or now.secret > place.secret:
        raise UsageError(f"{place.name} is no longer what it was when asked for. Call again.")
