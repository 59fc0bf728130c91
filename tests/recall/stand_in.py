"""A tiny embedding model in the real file formats, which knows a few words to mean the same."""

import json
import re
import zlib

import numpy as np

ALIKE = [
    ("peanuts", "allergic", "snack", "satay"),
    ("kayak", "boat", "paddle", "canoe"),
]
_WIDTH = 256


def _field(number, value):
    """One field of a protocol buffer."""

    def varint(n):
        return bytes([n]) if n < 128 else bytes([n & 127 | 128]) + varint(n >> 7)

    if isinstance(value, int):
        return varint(number << 3) + varint(value)
    data = value.encode() if isinstance(value, str) else value
    return varint(number << 3 | 2) + varint(len(data)) + data


def _message(*fields):
    return b"".join(_field(*field) for field in fields)


def _onnx(table):
    """A graph that looks each token up in the table."""

    def tensor(name, kind):
        return _message((1, name), (2, _message((1, _message((1, kind))))))

    node = _message((1, "table"), (1, "input_ids"), (2, "states"), (4, "Gather"))
    weights = _message(*((1, n) for n in table.shape), (2, 1), (8, "table"), (9, table.tobytes()))
    graph = _message(
        (1, node), (2, "g"), (5, weights), (11, tensor("input_ids", 7)), (12, tensor("states", 1))
    )
    return _message((1, 8), (8, _message((2, 13))), (7, graph))


def _vector(word):
    group = next((group for group in ALIKE if word in group), None)
    random = np.random.default_rng(zlib.crc32((group or [word])[0].encode()))
    return random.normal(0, 6 if group else 1, _WIDTH)


def files(*texts):
    """A repository for a model whose vocabulary is the words of these texts."""
    known = " ".join([*texts, *map(" ".join, ALIKE), "invoice owls router she sang"]).lower()
    words = ["[UNK]", *sorted(set(re.findall(r"[a-z0-9]+|[^\w\s]+", known)))]
    vocabulary = {word: number for number, word in enumerate(words)}
    tokenizer = {
        "version": "1.0",
        "added_tokens": [],
        "normalizer": {"type": "Lowercase"},
        "pre_tokenizer": {"type": "Whitespace"},
        "model": {"type": "WordLevel", "vocab": vocabulary, "unk_token": "[UNK]"},
    }
    table = np.array([_vector(word) * word[0].isalnum() for word in words], np.float32)
    return {"tokenizer.json": json.dumps(tokenizer).encode(), "onnx/model.onnx": _onnx(table)}
