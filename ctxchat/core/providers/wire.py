"""JSON as servers really send it, and the limits on what is accepted."""

import json
from base64 import b64encode
from functools import cache
from typing import Any, TypeVar

import msgspec

from ctxchat.core.messages import Image
from ctxchat.core.text import one_line, well_formed

LARGEST_EVENT = 16 << 20
LARGEST_REPLY = 256 << 20  # of a whole stream: 128,000 tokens at one an event take about 40 MB
DEEPEST = 100
_GAP = b"\0"  # JSON never holds this byte

Shape = TypeVar("Shape")


class MalformedError(Exception):
    """What a server sent is not the dialect's. The text completes "It sent ..."."""


class Loose(msgspec.Struct, frozen=True, gc=False):
    """A part of a reply. Unknown fields are ignored."""


@cache
def _decoder(shape: Any) -> msgspec.json.Decoder[Any]:
    return msgspec.json.Decoder(shape, strict=False)


def decode(data: bytes, shape: type[Shape]) -> Shape:
    """Strings in the result may hold half of a surrogate pair, whose other half comes later."""
    try:
        value: Shape = _decoder(shape).decode(data)  # type: ignore[arg-type]
    except (ValueError, RecursionError):
        return _decode_leniently(data.decode(errors="replace"), shape)
    return value


def _decode_leniently(text: str, shape: type[Shape]) -> Shape:
    try:
        return msgspec.convert(json.loads(text), shape, strict=False)
    except RecursionError:
        raise MalformedError("JSON that is nested too deeply") from None
    except ValueError:
        raise MalformedError(f"something unexpected: {one_line(text, 2000)}") from None


class Base64:
    """Stands in a body for an image's text, which is only made when the body is sent."""

    def __init__(self, image: Image, *, as_url: bool = False) -> None:
        self.data = image.data
        self.prefix = f"data:{image.media_type};base64," if as_url else ""


def encode(value: object) -> bytes:
    """The value as JSON, with a gap in place of each image."""
    return _encode(value)[0]


def _encode(value: object) -> tuple[bytes, list[bytes]]:
    images: list[bytes] = []

    def gap(image: Base64) -> msgspec.Raw:
        images.append(image.data)
        return msgspec.Raw(msgspec.json.encode(image.prefix)[:-1] + _GAP + b'"')

    try:
        return msgspec.json.encode(value, enc_hook=gap), images
    except UnicodeEncodeError:
        images.clear()
        return msgspec.json.encode(_well_formed(value), enc_hook=gap), images


class Packer:
    """Turns bodies into pieces to send. An image is encoded once, and is never copied after."""

    def __init__(self) -> None:
        self._encoded: dict[bytes, bytes] = {}

    def pack(self, body: object, *, forget_others: bool = False) -> list[bytes]:
        """Blocks while it encodes images that are new."""
        (text, images), known = _encode(body), self._encoded
        used = {data: known.get(data) or b64encode(data) for data in images}
        self._encoded = used if forget_others else known | used
        first, *rest = text.split(_GAP)
        pairs = zip(images, rest, strict=True)
        return [first, *(piece for data, after in pairs for piece in (used[data], after))]


def _well_formed(value: Any) -> Any:
    match value:
        case str():
            return well_formed(value)
        case dict():
            return {well_formed(name): _well_formed(inner) for name, inner in value.items()}
        case list() | tuple():
            return list(map(_well_formed, value))
    return value


def storable(value: Any) -> Any:
    """A server's free-form JSON, made safe to save and to send back."""
    _check_depth(value)
    return json.loads(encode(value))


def _check_depth(value: Any) -> None:
    level = [value]
    for _ in range(DEEPEST):
        if not (level := [child for node in level for child in _children(node)]):
            return
    raise MalformedError(f"JSON that is nested more than {DEEPEST} deep")


def _children(node: Any) -> Any:
    if isinstance(node, dict):
        return node.values()
    return node if isinstance(node, list) else ()


def arguments_text(arguments: Any) -> str:
    """A call's arguments as JSON text, whether they came as that or as an object."""
    if isinstance(arguments, str):
        return arguments
    return "" if arguments is None else encode(storable(arguments)).decode()


def arguments_object(text: str) -> Any:
    """A call's arguments, for a dialect that sends them as an object.

    A request's arguments are valid JSON, so they are parsed only if they may be nested too deeply.
    """
    try:
        if text.count("{") + text.count("[") >= DEEPEST:
            _check_depth(decode(text.encode(errors="replace"), dict))
    except MalformedError:
        return {}
    return msgspec.Raw(text.encode(errors="replace"))
