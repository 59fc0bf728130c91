"""Which file a typed path means, and whether that is outside the working folder or a secret."""

import difflib
import os
import re
import unicodedata
from contextlib import suppress
from itertools import islice
from pathlib import Path

from ctxchat.core.errors import UsageError
from ctxchat.core.files.opening import opened
from ctxchat.core.messages import Value
from ctxchat.core.text import well_formed

_LONGEST_PATH = 4_096
_MOST_NAMES = 200_000  # that are compared in one folder
_UNSEEN = re.compile("[\u00ad\u200b-\u200f\u202a-\u202e\u2060-\u2069\ufe0f\ufeff]")
_LOOK_ALIKE = str.maketrans("\u2018\u2019\u201c\u201d\u2010\u2011\u2013\u2014", "''\"\"----")
_SECRET_FOLDER = re.compile(r"/(?:\.(?:ssh|aws|azure|gnupg|kube|password-store|config/gcloud))/")
_SECRET_NAME = re.compile(
    r"""
      \.env (?:rc)? (?:[._~-].*)? | id_(?:rsa|dsa|ecdsa|ed25519).*
    | (?: .+\.(?:env|pem|key|p8|p12|pfx|ppk|jks|keystore|kdbx|tfvars|tfstate)
        | [._]netrc | \.(?:npmrc|pypirc|pgpass|my\.cnf|htpasswd|git-credentials|vault-token)
        | \.dev\.vars | \.\w+_history | kubeconfig
        | \.?(?:credentials|secrets?) (?:\.(?:json|ya?ml|toml|ini|txt|csv|xml|properties))?
        | (?:client_secret|service[-_]?account).*\.json
      ) (?:~|\.(?:bak|backup|old|orig))?
    """,
    re.VERBOSE | re.DOTALL,
)
_SECRET_ENDINGS = ("/.git/config", "/.docker/config.json", "/gh/hosts.yml")
_PUBLIC_ENDINGS = (".example", ".sample", ".template", ".pub")
_PRIVATE_KEY = re.compile(rb"\s*-----BEGIN [A-Z ]*PRIVATE KEY")


class Place(Value, frozen=True):
    """A path with what decides whether using it needs approval."""

    path: Path  # absolute, with every link resolved
    name: str  # for people and models: relative if it is inside the working folder
    inside: bool
    secret: bool

    @property
    def key(self) -> str:
        """The path as the log stores it. `Speller.real` leads back from one that is not UTF-8."""
        return well_formed(str(self.path))


def as_typed(name: str) -> str:
    """A name as someone who has only seen it would type it.

    macOS puts a narrow space in a screenshot's name, and stores an accent apart from its letter.
    """
    if name.isascii() and name.isprintable():
        return name
    plain = _UNSEEN.sub("", well_formed(name)).translate(_LOOK_ALIKE)
    return unicodedata.normalize("NFC", re.sub(r"\s", " ", plain))


class Speller:
    """Finds how paths are really spelled. It reads each folder once, so keep it only briefly."""

    def __init__(self) -> None:
        self._folders: dict[str, dict[str, list[str]]] = {}

    def real(self, path: str) -> str:
        """The absolute path, with each part that does not exist replaced by its look-alike."""
        missing = []
        while not os.path.lexists(path) and (parts := os.path.split(path))[0] != path:
            path = parts[0]
            missing.append(parts[1])
        for name in reversed(missing):
            alike = self._names_in(path).get(as_typed(name), [])
            if len(alike) > 1 and name not in alike:
                raise UsageError(
                    f"{name!r} could be any of {', '.join(map(ascii, sorted(alike)))}, "
                    "which look alike. Give one of them exactly."
                )
            path = os.path.join(path, alike[0] if len(alike) == 1 else name)  # noqa: PTH118
        return path

    def nearest(self, path: Path) -> Path | None:
        """Something that exists, of which the path may be a misspelling."""
        found = Path(path.anchor)
        for part in path.parts[1:]:
            if os.path.lexists(found / part):
                found /= part
                continue
            names = {plain.lower(): real for plain, real in self._names_in(str(found)).items()}
            close = difflib.get_close_matches(as_typed(part).lower(), [*names][:5_000], 1, 0.75)
            if not close:
                return None
            found /= names[close[0]][0]
        return found

    def _names_in(self, folder: str) -> dict[str, list[str]]:
        if folder not in self._folders:
            names = self._folders[folder] = {}
            with suppress(OSError, ValueError), os.scandir(folder) as scan:
                for entry in islice(scan, _MOST_NAMES):
                    names.setdefault(as_typed(entry.name), []).append(entry.name)
        return self._folders[folder]


def locate(typed: str, folder: Path) -> Place:
    if len(typed) > _LONGEST_PATH:
        raise UsageError(f"A path has at most {_LONGEST_PATH:,} characters.")
    try:
        expanded = os.path.expanduser(typed)  # noqa: PTH111 (Path's raises on "~name")
        named = Speller().real(str(folder / expanded))
        path, root = Path(os.path.realpath(named)), Path(os.path.realpath(folder))
    except (OSError, ValueError, RecursionError) as error:
        raise UsageError(f"{typed[:200]!r} is not a valid path.") from error
    # At a loop of links, realpath gives up and leaves the links after it unresolved.
    if any(map(os.path.islink, (path, *path.parents))):
        raise UsageError(f"{typed[:200]!r} leads into a loop of links.")
    inside = path.is_relative_to(root)
    name = path.relative_to(root).as_posix() if inside else path.as_posix()
    by_name = any(map(has_secret_name, (as_typed(typed), name))) or is_settings_file(str(path))
    return Place(path, well_formed(name), inside, by_name or _holds_private_key(path))


def require_existing(place: Place, advice: str = "") -> None:
    """For a path in the working folder, the error suggests the name that may be meant."""
    try:
        place.path.lstat()
    except FileNotFoundError as error:
        if place.inside and (near := Speller().nearest(place.path)):
            meant = Path(*near.parts[-len(Path(place.name).parts) :]).as_posix()
            advice = f" Did you mean {meant}?"
        raise UsageError(f"{place.name} does not exist.{advice}") from error
    except OSError as error:
        raise UsageError(f"Cannot read {place.name}: {error.strerror}.") from error


def has_secret_name(path: str) -> bool:
    # Windows ignores a name's trailing dots and spaces, as it and macOS ignore its case.
    folded = "/" + path.replace("\\", "/").casefold().rstrip(". ")
    if folded.endswith(_PUBLIC_ENDINGS):
        return False
    return bool(
        _SECRET_NAME.fullmatch(folded.rpartition("/")[2])
        or _SECRET_FOLDER.search(folded + "/")
        or folded.endswith(_SECRET_ENDINGS)
        or (folded.startswith("//proc/") and folded.endswith("/environ"))
    )


def is_settings_file(resolved: str) -> bool:
    """Whether it is ctxchat's own, which holds keys and says what may run unasked."""
    if not resolved.casefold().endswith(".toml"):
        return False
    from ctxchat.core.paths import config_file

    return resolved.casefold() == os.path.realpath(config_file()).casefold()


def is_private_key(head: bytes) -> bool:
    return _PRIVATE_KEY.match(head, 0, 100) is not None


def _holds_private_key(path: Path) -> bool:
    try:
        with opened(path) as file:
            return is_private_key(file.read(100))
    except UsageError:
        return False
