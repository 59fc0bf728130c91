"""The tiktoken vocabularies that ship in the package, so that counting downloads nothing."""

import threading
from collections.abc import Callable
from functools import cache
from pathlib import Path

import msgspec

from ctxchat.core.budget.model import Encoding

_CAPITAL = r"[\p{Lu}\p{Lt}\p{Lm}\p{Lo}\p{M}]"
_SMALL = r"[\p{Ll}\p{Lm}\p{Lo}\p{M}]"
_LEAD = r"[^\r\n\p{L}\p{N}]?"
_CONTRACTION = r"(?i:'s|'t|'re|'ve|'m|'ll|'d)?"

# These patterns split text into words. tiktoken gives them out only together with a download.
_PATTERNS: dict[Encoding, str] = {
    "cl100k_base": (
        rf"'(?i:[sdmt]|ll|ve|re)|{_LEAD}+\p{{L}}++|\p{{N}}{{1,3}}+| ?[^\s\p{{L}}\p{{N}}]++[\r\n]*+"
        r"|\s++$|\s*[\r\n]|\s+(?!\S)|\s"
    ),
    "o200k_base": (
        rf"{_LEAD}{_CAPITAL}*{_SMALL}+{_CONTRACTION}|{_LEAD}{_CAPITAL}+{_SMALL}*{_CONTRACTION}"
        r"|\p{N}{1,3}| ?[^\s\p{L}\p{N}]+[\r\n/]*|\s*[\r\n]+|\s+(?!\S)|\s+"
    ),
}

_loading = threading.Lock()


def encoder(name: Encoding) -> Callable[[str], list[int]]:
    """Encodes special tokens as ordinary text. The first call blocks while it loads."""
    with _loading:
        return _load(name)


def tokens_by_rank(name: Encoding) -> list[bytes]:
    import gzip

    packed = Path(__file__).with_name("vocabularies") / f"{name}.msgpack.gz"
    return msgspec.msgpack.decode(gzip.decompress(packed.read_bytes()), type=list[bytes])


@cache
def _load(name: Encoding) -> Callable[[str], list[int]]:
    import tiktoken

    ranks = {token: rank for rank, token in enumerate(tokens_by_rank(name))}
    encoding = tiktoken.Encoding(
        name, pat_str=_PATTERNS[name], mergeable_ranks=ranks, special_tokens={}
    )
    ranks.clear()  # the encoder has its own copy; this one would hold 12 MB for nothing
    return encoding.encode_ordinary
