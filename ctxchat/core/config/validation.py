"""Reads settings as people write them, guided by the types in `settings.py`.

Names of settings and fixed choices match in any letter case. Names that the user chose, such as
model ids, headers and environment variables, are left as they are.
"""

import re
import tomllib
from collections.abc import Iterable, Mapping, MutableMapping
from typing import Any, Literal, get_args, get_origin

import msgspec

from ctxchat.core.config.settings import Section, Settings
from ctxchat.core.errors import UsageError

Table = dict[str, Any]
Editable = MutableMapping[str, Any]  # a table, or a document that keeps its comments
Key = tuple[str, ...]

_SIZE = re.compile(r"([0-9]{1,12}(?:\.[0-9]+(?= ?[km]))?) ?([km]?)")
_TRUTHS = {"true": True, "yes": True, "on": True, "false": False, "no": False, "off": False}


def canonical(name: str) -> str:
    return name.strip().lower().replace("-", "_")


def nearest(word: str, known: Iterable[str]) -> str:
    """A sentence that suggests the closest known word, if one is close."""
    import difflib

    close = difflib.get_close_matches(word, list(known), n=1)
    return f" Did you mean {close[0]}?" if close else ""


def setting_names(kind: Any = Settings, prefix: str = "") -> list[str]:
    """Every setting's dotted name, with NAME where the user chooses one."""
    if _is_section(kind):
        fields = _fields(kind).items()
        return [name for key, inner in fields for name in setting_names(inner, f"{prefix}{key}.")]
    if get_origin(kind) is dict and _is_section(get_args(kind)[1]):
        return setting_names(get_args(kind)[1], f"{prefix}NAME.")
    return [prefix.removesuffix(".")]


def tidy(value: Any, kind: Any = Settings, key: Key = ()) -> Any:
    """The value with its names in their usual spelling, checked against `kind`."""
    if not (_is_section(kind) or get_origin(kind) is dict):
        return _checked(value, kind, key)
    if not isinstance(value, Mapping):
        raise UsageError(f"{'.'.join(key)} is a group of settings, and takes no value of its own.")
    table: Table = {}
    for written, inner in value.items():
        name, inner_kind = _member(kind, written, key)
        if name in table:
            raise UsageError(f"{'.'.join((*key, name))} is set twice. Remove one.")
        table[name] = tidy(inner, inner_kind, (*key, name))
    return table


def split_key(dotted: str, kind: Any = Settings) -> Key:
    """The parts of a dotted name. A name the user chose may hold dots, with or without quotes."""
    if _is_section(kind):
        head, _, rest = dotted.partition(".")
        inner = _fields(kind).get(canonical(head))
        return (canonical(head), *(split_key(rest, inner) if rest else ()))
    if get_origin(kind) is dict and _is_section(inner := get_args(kind)[1]):
        parts = dotted.split(".")
        fields = (n for n in range(1, len(parts)) if canonical(parts[n]) in _fields(inner))
        cut = next(fields, max(len(parts) - 1, 1))
        rest = ".".join(parts[cut:])
        return (".".join(parts[:cut]).strip("\"'"), *(split_key(rest, inner) if rest else ()))
    return (dotted.strip("\"'"),)


def get(table: Editable, name: str) -> Any:
    return table.get(_as_written(table, name))


def put(table: Editable, key: Key, value: object) -> None:
    """None removes the setting."""
    name = _as_written(table, key[0])
    if len(key) > 1:
        if not isinstance(table.get(name), Mapping):
            table[name] = {}
        put(table[name], key[1:], value)
    elif value is None:
        table.pop(name, None)
    else:
        table[name] = value


def _as_written(table: Editable, name: str) -> str:
    return name if name in table else next((k for k in table if canonical(k) == name), name)


def _is_section(kind: Any) -> bool:
    return get_origin(kind) is None and isinstance(kind, type) and issubclass(kind, Section)


def _fields(section: Any) -> dict[str, Any]:
    """The type of each of a section's settings, inherited ones included."""
    declared = (vars(base).get("__annotations__", {}) for base in section.__mro__)
    types = {name: kind for each in declared for name, kind in each.items()}
    return {name: types[name] for name in section.__struct_fields__}


def _member(kind: Any, written: str, key: Key) -> tuple[str, Any]:
    if get_origin(kind) is dict:
        return written, get_args(kind)[1]
    name = canonical(written)
    if name not in _fields(kind):
        raise UsageError(f"Unknown setting {'.'.join((*key, written))}.{_hint(kind, name, key)}")
    return name, _fields(kind)[name]


def _hint(kind: Any, name: str, key: Key) -> str:
    if name in ("api_key", "key", "token"):
        return " Keys are not kept in settings: name the variable that holds it in api_key_env."
    every = setting_names()
    if misplaced := [full for full in every if name in (full.rpartition(".")[2], canonical(full))]:
        return f" Did you mean {misplaced[0]}? In a file, it belongs to the [table] above it."
    beside = {".".join((*key, field)) for field in _fields(kind)}
    return nearest(".".join((*key, name)), sorted(beside | set(every))) or (
        f" Known here: {', '.join(_fields(kind))}."
    )


def _checked(value: Any, kind: Any, key: Key) -> Any:
    try:
        return msgspec.convert(
            _from_text(value, kind) if isinstance(value, str) else value, kind, strict=False
        )
    except (msgspec.ValidationError, tomllib.TOMLDecodeError) as error:
        choices = _choices(kind)
        problem = f"choose from {', '.join(choices)}" if choices else _in_plain_words(str(error))
        if "max" in choices:
            problem = "give a number of tokens from 1,000 up, such as 200000 or 200k, or max"
        raise UsageError(f"Wrong value for {'.'.join(key)}: {problem}.") from None


def _from_text(text: str, kind: Any) -> Any:
    """`--set` gives every value as text, and people quote numbers in files."""
    if kind is str:
        return text
    text = text.strip()
    if get_origin(kind) is tuple:
        if text.startswith("["):
            return tomllib.loads(f"items = {text}")["items"]
        items = re.findall(r"(?:\([^()]*\)|[^,])+", text)  # A pattern may hold a comma.
        return [item.strip() for item in items if item.strip()]
    if bool in (kind, *get_args(kind)):
        return _TRUTHS.get(text.lower(), text)
    text = text.lower().replace("_", "")
    if "max" in _choices(kind) and (size := _SIZE.fullmatch(text.replace(",", ""))):
        return round(float(size[1]) * {"": 1, "k": 1000, "m": 1_000_000}[size[2]])
    return text


def _choices(kind: Any) -> tuple[str, ...]:
    options = (kind, *get_args(kind))
    return next((get_args(option) for option in options if get_origin(option) is Literal), ())


def _in_plain_words(problem: str) -> str:
    words = {
        " | null": "",
        "Expected": "expected",
        "`int`": "a whole number",
        "`float`": "a number",
        "`bool`": "true or false",
        "`str`": "text",
        "`array`": "a list",
        "`object`": "a table",
    }
    for jargon, plain in words.items():
        problem = problem.replace(jargon, plain)
    return problem
