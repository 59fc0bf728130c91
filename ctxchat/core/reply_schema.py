"""`--schema`: reads a JSON Schema, and checks a reply against it. Everything here blocks."""

import json
import re
from pathlib import Path
from typing import TYPE_CHECKING, Any

import msgspec

from ctxchat.core.errors import ProviderError, UsageError
from ctxchat.core.text import one_line

if TYPE_CHECKING:
    from jsonschema.protocols import Validator

LARGEST = 1024 * 1024
_FENCED = re.compile(r"```(?:json)?[ \t]*\r?\n(.*)\n```", re.DOTALL | re.IGNORECASE)


def read(path: Path) -> dict[str, Any]:
    from jsonschema import SchemaError

    try:
        with path.open("rb") as file:
            data = file.read(LARGEST + 1)
        if len(data) > LARGEST:
            raise UsageError(f"{path} is over 1 MB, too large for a schema. Shorten it.")
        # The second pass refuses what Python's JSON allows and providers do not, such as NaN.
        schema = msgspec.json.decode(json.dumps(json.loads(data)), type=dict[str, Any])
        _kind(schema).check_schema(schema)
    except OSError as error:
        raise UsageError(f"Cannot read {path}: {error.strerror}. --schema takes a file.") from None
    except (ValueError, msgspec.DecodeError) as error:
        raise UsageError(f"{path} is not a JSON object: {error}. Correct it.") from None
    except SchemaError as error:
        raise UsageError(f"{path} is not a JSON Schema: {_fault(error)} Correct it.") from None
    except RecursionError:
        raise UsageError(f"{path} is nested too deeply to be a schema. Flatten it.") from None
    return schema


def in_words(schema: dict[str, Any]) -> str:
    """Some servers enforce a schema without showing it to the model, and others take none."""
    compact = msgspec.json.encode(schema).decode()
    return f"Reply with nothing but JSON that fits this schema: {compact}"


def unfenced(text: str) -> str:
    """A model that is not held to the schema often puts its JSON in a code block."""
    match = _FENCED.fullmatch(text.strip())
    return match[1] if match else text


def check(schema: dict[str, Any], text: str) -> None:
    from jsonschema.exceptions import best_match
    from referencing import Registry
    from referencing.exceptions import Unresolvable

    # With the default registry, a reference to an address would be fetched.
    validator = _kind(schema)(schema, registry=Registry())
    try:
        error = best_match(validator.iter_errors(msgspec.json.decode(text)))
    except msgspec.DecodeError as malformed:
        raise ProviderError(f"The reply is not JSON ({malformed}). Ask again.") from None
    except Unresolvable as missing:
        reference = one_line(missing.ref, 80)
        raise UsageError(f"The schema refers to {reference}. Put that into its $defs.") from None
    except RecursionError:
        raise ProviderError("The reply or its schema nests too deeply to be checked.") from None
    if error:
        raise ProviderError(f"The reply does not fit the schema: {_fault(error)} Ask again.")


def _kind(schema: dict[str, Any]) -> "type[Validator]":
    from jsonschema.validators import Draft202012Validator, validator_for

    if not isinstance(schema.get("$schema", ""), str):
        return Draft202012Validator  # Its own check then says what is wrong.
    return validator_for(schema, default=Draft202012Validator)


def _fault(error: Any) -> str:
    return f"at {one_line(error.json_path, 80)}, {one_line(error.message, 200)}."
