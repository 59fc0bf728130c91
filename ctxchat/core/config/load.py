"""Reads the settings file, lays the flags over it, and writes choices back to it."""

import json
import os
import tomllib
from collections.abc import Collection, Iterable, Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path

import msgspec

from ctxchat.core import paths
from ctxchat.core.config import scoping, validation
from ctxchat.core.config.mcp_forms import advice_on_json, with_usual_servers
from ctxchat.core.config.settings import Sampling, Settings
from ctxchat.core.errors import StorageError, UsageError
from ctxchat.core.files.decoding import with_newlines
from ctxchat.core.files.locking import FileLock
from ctxchat.core.files.saving import save_file
from ctxchat.core.text import well_formed

LARGEST_FILE = 1024 * 1024


def load_settings(overrides: Mapping[str, object] | None = None) -> Settings:
    """The file's settings under `overrides`, which are keyed by dotted name."""
    path = paths.config_file()
    table = _parse(_read(path), path)
    chosen: validation.Table = {}
    for dotted, value in (overrides or {}).items():
        validation.put(chosen, validation.split_key(dotted), value)
    chosen = validation.tidy(chosen)
    scoping.make_way(table, chosen)
    for section in table.get("models", {}).values():
        for name in chosen.keys() & Sampling.__struct_fields__:
            section.pop(name, None)  # A flag for this run outranks a model's own setting.
    return msgspec.convert(_merged(table, chosen), Settings)


def switched(settings: Settings, model: str, address: str = "") -> Settings:
    """The settings with another model or server chosen."""
    table = msgspec.to_builtins(settings)
    scoping.switch(table, model, address)
    return msgspec.convert(table, Settings)


def remember(key: str, value: object) -> None:
    """Saves one setting, leaving the rest of the file as the user wrote it. None removes it."""
    with _editing() as document:
        if key == "model":
            scoping.make_way(document, {key: value})
        validation.put(document, validation.split_key(key), value)


def remember_model(model: str, address: str = "") -> None:
    with _editing() as document:
        scoping.switch(document, model, address)


def folder_rules(folder: Path) -> tuple[str, ...]:
    """What the settings file now allows in that folder."""
    saved = load_settings().folders
    return tuple(rule for name in _names_for(folder, saved) for rule in saved[name].allow)


def change_folder_rules(
    folder: Path, add: Iterable[str] = (), remove: Collection[str] = ()
) -> None:
    import tomlkit

    with _editing() as document:
        kept = [rule for rule in (*folder_rules(folder), *add) if rule not in remove]
        if validation.get(document, "folders") is None:
            document["folders"] = tomlkit.table(is_super_table=True)
        folders = validation.get(document, "folders")
        for name in _names_for(folder, folders):
            del folders[name]
        if kept:
            folders[well_formed(os.path.realpath(folder))] = {"allow": list(dict.fromkeys(kept))}


def _names_for(folder: Path, names: Iterable[str]) -> list[str]:
    """Links in a name are not followed, since whoever controls one could point it elsewhere."""
    real = Path(os.path.realpath(folder))
    return [name for name in names if Path(os.path.expanduser(name)) == real]  # noqa: PTH111


@contextmanager
def _editing() -> Iterator[validation.Editable]:
    import tomlkit

    path = paths.config_file()
    try:
        with FileLock(path.parent / ".config.lock", wait=5):
            text = _read(path)
            _parse(text, path)
            document = tomlkit.parse(with_newlines(text))
            yield document
            _replace(path, document.as_string(), "\r\n" if "\r\n" in text else "\n")
    except OSError as error:
        raise StorageError(
            f"Could not save the choice in {path}: {error.strerror}. "
            "Check the folder's permissions and free space."
        ) from None


def _read(path: Path) -> str:
    try:
        with path.open("rb") as file:
            data = file.read(LARGEST_FILE + 1)
        if len(data) > LARGEST_FILE:
            raise UsageError(f"{path} is over 1 MB, too large for settings. Move it away.")
        return data.decode(json.detect_encoding(data))
    except (FileNotFoundError, NotADirectoryError):
        return ""
    except OSError as error:
        raise UsageError(f"Cannot read {path}: {error.strerror}. Fix or remove it.") from None
    except UnicodeDecodeError:
        raise UsageError(f"{path} is in a legacy encoding. Save it as UTF-8.") from None


def _parse(text: str, path: Path) -> validation.Table:
    try:
        written = tomllib.loads(with_newlines(text))
        table: validation.Table = validation.tidy(with_usual_servers(written))
    except ValueError as error:
        advice = advice_on_json(text) or "Text goes in straight quotes, one setting a line."
        raise UsageError(f"{path} is not valid TOML: {error}. {advice}") from None
    except RecursionError:
        raise UsageError(f"{path} is nested too deeply to be settings. Move it away.") from None
    except UsageError as error:
        raise UsageError(f"{path}: {error}") from None
    return table


def _replace(path: Path, text: str, newline: str) -> None:
    _parse(text, path)
    save_file(path, text.replace("\n", newline).encode(), new_mode=0o600)


def _merged(under: validation.Table, over: validation.Table) -> validation.Table:
    tables = (name for name in over if isinstance(under.get(name), dict))
    return under | over | {name: _merged(under[name], over[name]) for name in tables}
