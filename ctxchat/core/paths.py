"""Where settings, data and caches live. `CTXCHAT_HOME` puts them all in one place."""

import os
from pathlib import Path

import platformdirs

from ctxchat.core.errors import UsageError

_APP = "ctxchat"
DATABASE_NAME = "sessions.db"  # in the data folder
LOCKS_NAME = "locks"  # the folder beside it that holds a lock for each open session


def config_file() -> Path:
    return (_home() or platformdirs.user_config_path(_APP, appauthor=False)) / "config.toml"


def data_folder() -> Path:
    return _home() or platformdirs.user_data_path(_APP, appauthor=False)


def cache_folder() -> Path:
    """For what can be fetched or made again."""
    home = _home()
    return home / "cache" if home else platformdirs.user_cache_path(_APP, appauthor=False)


def working_folder() -> Path:
    try:
        return Path.cwd()
    except FileNotFoundError:
        raise UsageError("The working folder no longer exists. Change to another one.") from None


def make_private(folder: Path) -> Path:
    """Creates the folder and any missing parent, for this user alone."""
    if not folder.is_dir():
        make_private(folder.parent)
        folder.mkdir(mode=0o700, exist_ok=True)
    return folder


def _home() -> Path | None:
    home = os.environ.get("CTXCHAT_HOME")
    return Path(home).expanduser().absolute() if home else None
