"""The local models that the first run offers, and which of a repository's files make a model."""

import re
from collections.abc import Sequence
from typing import NamedTuple

from ctxchat.core.errors import UsageError

# Four bits with K-quantisation lose little and read fastest; fewer bits lose a lot.
_PREFERRED = (
    *("Q4_K_M", "Q4_K_XL", "Q4_K_S", "Q4_K", "IQ4_XS", "IQ4_NL", "Q4_0", "MXFP4"),
    *("Q5_K_M", "Q5_K_S", "Q6_K", "Q8_0", "Q3_K_L", "Q3_K_M", "F16", "FP16", "BF16", "F32"),
)
_QUANT = re.compile(r"(?<![A-Z0-9])(?:[IT]?Q\d\w*|B?FP?(?:16|32)|MXFP4)(?![A-Z0-9])")
_SHARD = re.compile(r"-\d{5}-of-\d{5}(?=\.)")
_COMPANION = re.compile(r"mmproj|imatrix|(^|/)mtp-", re.IGNORECASE)
_WEIGHTS = re.compile(r"model(-\d+-of-\d+)?\.safetensors")
_NEEDED = ("config.json", "tokenizer.json")
_OPTIONAL = ("tokenizer_config.json", "chat_template.jinja", "chat_template.json")


class LocalModel(NamedTuple):
    """A model that the first run offers."""

    name: str
    size: str  # of the download
    blurb: str


# It calls tools, answers without thinking first, and has plain attention. llama.cpp cannot
# rewind the cache of newer hybrid models, which makes a CPU read the whole chat again.
RECOMMENDED = LocalModel(
    "unsloth/Qwen3-4B-Instruct-2507-GGUF",
    "2.5 GB",
    "Recommended: multilingual, uses tools. Needs about 4 GB of memory.",
)
SMALL = LocalModel(
    "HuggingFaceTB/SmolLM2-1.7B-Instruct",
    "3.4 GB",
    "Smaller and faster: English, no tools. 1.8 GB once converted.",
)
LOCAL_MODELS = (RECOMMENDED, SMALL)


def is_gguf(name: str) -> bool:
    return name.lower().endswith(".gguf")


def files(repo: str, listed: Sequence[str], quant: str) -> list[str]:
    """One GGUF with its shards, first shard first; else what a conversion needs."""
    if ggufs := sorted(name for name in listed if is_gguf(name) and not _COMPANION.search(name)):
        best = _SHARD.sub("", _named(repo, ggufs, quant) if quant else min(ggufs, key=_rank))
        return [name for name in ggufs if _SHARD.sub("", name) == best]
    weights = sorted(name for name in listed if _WEIGHTS.fullmatch(name))
    if not weights or not set(_NEEDED) <= set(listed):
        raise UsageError(
            f"{repo} has neither a GGUF file nor safetensors weights with a tokenizer.json. "
            "Look for a GGUF version of the model."
        )
    if quant not in ("", "Q8_0"):
        raise UsageError(f"{repo} has no GGUF files and is converted to Q8_0. Leave out :{quant}.")
    return [*_NEEDED, *(name for name in _OPTIONAL if name in listed), *weights]


def _quant(name: str) -> str:
    found = _QUANT.findall(name.upper())
    return found[-1] if found else ""


def _rank(name: str) -> tuple[int, int]:
    quant = _quant(name)
    return (_PREFERRED.index(quant) if quant in _PREFERRED else len(_PREFERRED), len(name))


def _named(repo: str, ggufs: Sequence[str], quant: str) -> str:
    ending = re.compile(rf"(?:^|[-./_]){re.escape(quant)}(?:\.GGUF)?$")
    matches = [name for name in ggufs if ending.search(_SHARD.sub("", name).upper())]
    matches = matches or [name for name in ggufs if _quant(name) == quant]
    if not matches:
        offered = ", ".join(sorted({_quant(name) or name for name in ggufs}))
        raise UsageError(f"{repo} has no {quant}. It has {offered}.")
    return min(matches, key=len)
