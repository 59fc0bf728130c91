"""Where a path really leads, and whether that is outside the working folder or a secret."""

import os
import re
from pathlib import Path

from ctxchat.core.errors import UsageError
from ctxchat.core.files.opening import opened
from ctxchat.core.messages import Value
from ctxchat.core.text import well_formed

_LONGEST_PATH = 4_096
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


def locate(typed: str, folder: Path) -> Place:
    if len(typed) > _LONGEST_PATH:
        raise UsageError(f"A path has at most {_LONGEST_PATH:,} characters.")
    try:
        named = folder / os.path.expanduser(typed)  # noqa: PTH111 (Path's raises on "~name")
        path, root = Path(os.path.realpath(named)), Path(os.path.realpath(folder))
    except (OSError, ValueError, RecursionError) as error:
        raise UsageError(f"{typed[:200]!r} is not a valid path.") from error
    # At a loop of links, realpath gives up and leaves the links after it unresolved.
    if any(map(os.path.islink, (path, *path.parents))):
        raise UsageError(f"{typed[:200]!r} leads into a loop of links.")
    inside = path.is_relative_to(root)
    name = path.relative_to(root).as_posix() if inside else path.as_posix()
    by_name = has_secret_name(typed) or has_secret_name(name) or is_settings_file(str(path))
    return Place(path, well_formed(name), inside, by_name or _holds_private_key(path))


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
