"""Measures a text in the features on which tokenizers differ, and caches the measurements."""

import contextlib
import hashlib
import operator
import re
import string
import threading
from collections.abc import Iterable, Sequence
from typing import NamedTuple

import msgspec

from ctxchat.core.budget.encodings import encoder
from ctxchat.core.budget.model import Encoding
from ctxchat.core.errors import StorageError
from ctxchat.core.store.session import StoredSession

# tiktoken panics on a megabyte of spaces and is quadratic in the length of one word.
SLICE = 4096
_SLICES_REMEMBERED = 4096  # which take about 2 MB
_DIGIT_RUNS = re.compile(rb"[0-9]{2,}")
_JOINS = re.compile(rb"[-_.(/][A-Za-z]")
_RULES = re.compile(r"([^\x00-\x7f])\1{2,}")
_SYMBOLS = string.punctuation.encode()
_CAPITALS = string.ascii_uppercase.encode()


class Weight(NamedTuple):
    """Any tokenizer's count is close to a weighted sum of these."""

    tokens: int = 0  # by a bundled vocabulary
    size: int = 0  # UTF-8 bytes, which no token count exceeds
    digits: int = 0  # the extra tokens, if numbers are split digit by digit
    newlines: int = 0
    indents: int = 0  # pairs of spaces
    symbols: int = 0
    joins: int = 0  # symbols before a letter, as in `a.b_c`, which large vocabularies merge
    escapes: int = 0  # backslashes, as in the `\n\t` of code inside a call's JSON arguments
    capitals: int = 0
    wide: int = 0  # bytes beyond one a character
    rules: int = 0  # characters in runs such as ━━━, which only large vocabularies merge
    images: int = 0  # tokens, by the provider's formula
    reasoning: int = 0  # tokens of opaque reasoning, as reported when it was written
    messages: int = 0
    calls: int = 0
    toolsets: int = 0
    requests: int = 0

    def plus(self, other: "Weight") -> "Weight":
        return Weight(*map(operator.add, self, other))

    def minus(self, other: "Weight") -> "Weight":
        return Weight(*map(operator.sub, self, other))


# This is part of every cache key, so that values saved before a field was added are not used.
WEIGHT_FORMAT = len(Weight._fields)

_slice_weights: dict[tuple[Encoding, bytes], Weight] = {}


def total(weights: Iterable[Weight]) -> Weight:
    return Weight(*map(sum, zip(*weights, strict=True)))


def weigh(text: str, encoding: Encoding) -> Weight:
    slices = (text[start : start + SLICE] for start in range(0, len(text), SLICE))
    return total(_remembered(part, encoding) for part in slices)


def _remembered(text: str, encoding: Encoding) -> Weight:
    """The meter weighs a draft's attachments at each key, and a growing reply twice a second."""
    if len(text) < SLICE:
        return _weigh_slice(text, encoding)
    key = encoding, hashlib.sha256(text.encode()).digest()[:16]
    if (weight := _slice_weights.get(key)) is None:
        if len(_slice_weights) >= _SLICES_REMEMBERED:
            _slice_weights.clear()
        weight = _slice_weights[key] = _weigh_slice(text, encoding)
    return weight


def _weigh_slice(text: str, encoding: Encoding) -> Weight:
    data = text.encode()
    return Weight(
        tokens=len(encoder(encoding)(text)),
        size=len(data),
        digits=sum(len(run) * 2 // 3 for run in _DIGIT_RUNS.findall(data)),
        newlines=data.count(b"\n"),
        indents=data.count(b"  "),
        symbols=len(data) - len(data.translate(None, _SYMBOLS)),
        joins=len(_JOINS.findall(data)),
        escapes=data.count(b"\\"),
        capitals=len(data) - len(data.translate(None, _CAPITALS)),
        wide=len(data) - len(text),
        rules=0 if text.isascii() else sum(len(run[0]) for run in _RULES.finditer(text)),
    )


class WeightCache:
    """Weighs each text only once, by saving weights with the session. Call it from a thread."""

    def __init__(self, session: StoredSession, encoding: Encoding) -> None:
        self.encoding = encoding
        self._session = session
        self._unsaved: dict[bytes, bytes] = {}
        self._weighing = threading.Lock()

    def key(self, text: str) -> bytes:
        return hashlib.sha256(f"{WEIGHT_FORMAT} {self.encoding}\0{text}".encode()).digest()[:16]

    def weigh_all(self, texts: Sequence[str], keys: list[bytes]) -> list[Weight]:
        with self._weighing:
            known = _unpacked(self._session.weights(keys) | self._unsaved)
            for text, key in zip(texts, keys, strict=True):
                if key not in known:
                    known[key] = weigh(text, self.encoding)
                    self._unsaved[key] = msgspec.msgpack.encode(known[key])
            if self._unsaved and self._session.last_seq:
                with contextlib.suppress(StorageError):  # they can be weighed again
                    self._session.save_weights(self._unsaved)
                self._unsaved = {}
        return [known[key] for key in keys]

    def weigh(self, text: str) -> Weight:
        return self.weigh_all([text], [self.key(text)])[0]


_WEIGHT = msgspec.msgpack.Decoder(Weight)


def _unpacked(rows: dict[bytes, bytes]) -> dict[bytes, Weight]:
    """Gives nothing if any row is damaged, so that the texts are weighed and saved afresh."""
    try:
        return {key: _WEIGHT.decode(row) for key, row in rows.items()}
    except (msgspec.DecodeError, TypeError):
        return {}
