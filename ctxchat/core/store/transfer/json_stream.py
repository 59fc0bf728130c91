"""Reads JSON of any size an item at a time, within limits of size and nesting.

The standard library parses each item, and this module only steps over the outer brackets. ijson and
json-stream refuse or garble the half emoji that JavaScript programs write when they cut a string,
name no line in their errors, and cannot go on after the torn line that a crash leaves.
"""

import json
import marshal
import re
import tempfile
import weakref
from collections.abc import Callable, Iterator
from typing import Any

MOST_DEPTH = 200
LARGEST_ITEM = 256 * 2**20  # characters in a value that has to be parsed whole
MOST_VALUES = 30_000_000  # in such a value
LARGE = 4 * 2**20  # characters; the long lists of a larger object are kept on disk

_CHUNK = 2**20
_LONG_LISTS = ("messages", "conversations", "entries", "outputs")
_LONGEST_TOKEN = 16  # an error this near the end of what was read may only mean that more follows
_VISIBLE = re.compile(r"\S")
_TOO_DEEP = f"it is nested more than {MOST_DEPTH} levels deep"


class Spool:
    """A list of JSON values that is kept in a nameless temporary file once it is large.

    One that stands for an object holds its (key, value) pairs.
    """

    def __init__(self) -> None:
        self._file = tempfile.SpooledTemporaryFile(LARGE)  # noqa: SIM115
        self._count = 0
        weakref.finalize(self, self._file.close)

    def append(self, value: Any) -> None:
        """Only before it is first read."""
        data = marshal.dumps(value)
        self._file.write(len(data).to_bytes(8) + data)
        self._count += 1

    def __iter__(self) -> Iterator[Any]:
        place = 0
        for _ in range(self._count):
            self._file.seek(place)
            size = int.from_bytes(self._file.read(8))
            place += 8 + size
            yield marshal.loads(self._file.read(size))


class MalformedError(ValueError):
    """Says what is wrong with a part of a file. The importer adds which file and which part."""


class InvalidJsonError(MalformedError):
    """The text breaks JSON's grammar at a known line."""


class JsonStream:
    """The JSON in a text, of which it holds little more than the item that it is reading."""

    def __init__(self, read: Callable[[int], str]) -> None:
        self._read = read
        self._decoder = json.JSONDecoder()
        self._text = ""
        self._at = 0
        self._ended = False
        self._line = self._column = 0  # how many of each come before `_text`

    def values(self) -> Iterator[Any]:
        """The one value, or each line of JSON Lines.

        An array comes as an iterator, which must be used up before the next value is asked for.
        A broken line after the first comes as its error, for the caller to raise or to pass over.
        """
        if not self._peek():
            raise MalformedError("it is empty")
        yield self._top_value()
        while self._peek():
            try:
                yield self._top_value()
            except InvalidJsonError as error:
                yield error
                self._skip_line()

    def _top_value(self) -> Any:
        return self._items(1) if self._peek() == "[" else self._value(0)

    def _items(self, depth: int) -> Iterator[Any]:
        for _ in self._places("]"):
            yield self._value(depth)

    def _keys(self) -> Iterator[str]:
        """An object's keys. The caller reads the value after each."""
        for _ in self._places("}"):
            if self._peek() != '"':
                raise self._invalid("Expecting property name enclosed in double quotes", self._at)
            key = self._value(2)
            self._expect(":")
            yield key

    def _places(self, closing: str) -> Iterator[None]:
        """Steps into an array or object, stops before each member, and steps out."""
        self._at += 1
        if self._peek() != closing:
            yield
            while self._peek() != closing:
                self._expect(",")
                yield
        self._at += 1

    def _value(self, depth: int) -> Any:
        is_object = self._peek() == "{"
        while True:
            try:
                value, end = self._decoder.raw_decode(self._text, self._at)
            except json.JSONDecodeError as error:
                is_open = error.msg.startswith("Unterminated") or self._is_near_the_end(error.pos)
                if self._ended or not is_open:
                    raise self._invalid(error.msg, error.pos) from error
            except RecursionError as error:
                raise MalformedError(_TOO_DEEP) from error
            except ValueError as error:
                raise MalformedError("a number in it has thousands of digits") from error
            else:
                if self._ended or not self._is_near_the_end(end):
                    self._check_depth(value, end, MOST_DEPTH - depth)
                    self._at = end
                    return value
            if is_object and depth <= 1 and len(self._text) - self._at > LARGE:
                return {key: self._member(key) for key in self._keys()}
            self._read_more()

    def _member(self, key: str) -> Any:
        opening = self._peek()
        if opening != ("{" if key == "outputs" else "[") or key.lower() not in _LONG_LISTS:
            return self._value(2)
        spool = Spool()
        pairs = ((name, self._value(2)) for name in self._keys())
        for item in self._items(2) if opening == "[" else pairs:
            spool.append(item)
        return spool

    def _peek(self) -> str:
        """Moves to the next character that is not white space. Empty at the end of the text."""
        while not (found := _VISIBLE.search(self._text, self._at)):
            self._at = len(self._text)
            if self._ended:
                return ""
            self._read_more()
        self._at = found.start()
        return found[0]

    def _expect(self, mark: str) -> None:
        if self._peek() != mark:
            raise self._invalid(f"Expecting {mark!r} delimiter", self._at)
        self._at += 1

    def _skip_line(self) -> None:
        while (end := self._text.find("\n", self._at)) < 0 and not self._ended:
            self._at = len(self._text)
            self._read_more()
        self._at = len(self._text) if end < 0 else end

    def _is_near_the_end(self, place: int) -> bool:
        return place > len(self._text) - _LONGEST_TOKEN

    def _read_more(self) -> None:
        """Doubles what is left unparsed, so that a long value is tried only a few times."""
        self._line, self._column = self._place(self._at)
        left = self._text[self._at :]
        if len(left) > LARGEST_ITEM:
            raise MalformedError(f"one item in it is over {LARGEST_ITEM >> 20} MB, so split it")
        more = self._read(max(_CHUNK, len(left)))
        self._text, self._at, self._ended = left + more, 0, not more
        if len(self._text) > MOST_VALUES and sum(map(self._text.count, ",[{")) > MOST_VALUES:
            raise MalformedError(f"one item in it has over {MOST_VALUES:,} values, so split it")

    def _place(self, at: int) -> tuple[int, int]:
        """The line and column, from 0."""
        lines = self._text.count("\n", 0, at)
        column = at - self._text.rfind("\n", 0, at) - 1
        return self._line + lines, column if lines else self._column + column

    def _invalid(self, reason: str, at: int) -> InvalidJsonError:
        line, column = self._place(at)
        return InvalidJsonError(
            f"it is not valid JSON at line {line + 1}, column {column + 1} ({reason})"
        )

    def _check_depth(self, value: Any, end: int, most: int) -> None:
        if self._text.count("[", self._at, end) + self._text.count("{", self._at, end) <= most:
            return
        level = [value] if type(value) in (dict, list) else []
        for _ in range(most):
            inner = (one.values() if type(one) is dict else one for one in level)
            if not (level := [v for values in inner for v in values if type(v) in (dict, list)]):
                return
        raise MalformedError(_TOO_DEEP)
