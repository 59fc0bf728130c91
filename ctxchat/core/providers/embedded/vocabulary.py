"""Carries a tokenizer.json over to GGUF, or refuses if llama.cpp would split text differently."""

import re
from pathlib import Path
from typing import Any

import gguf
import msgspec
from gguf import TokenType

from ctxchat.core.messages import Value

_Step = dict[str, Any]

_LLAMA3_WORDS = (
    r"(?i:'s|'t|'re|'ve|'m|'ll|'d)|[^\r\n\p{L}\p{N}]?\p{L}+|\p{N}{1,3}"
    r"| ?[^\s\p{L}\p{N}]+[\r\n]*|\s*[\r\n]+|\s+(?!\S)|\s+"
)
# llama.cpp does not read a pre-tokenizer's rules. It knows each one by a name.
_SPLITTERS: dict[tuple[str, ...], str] = {
    ("ByteLevel",): "gpt-2",
    ("Digits", "ByteLevel"): "smollm",
    (_LLAMA3_WORDS,): "llama-bpe",
    (_LLAMA3_WORDS.replace("{1,3}", ""),): "qwen2",
}
_BYTE = re.compile(r"<0x[0-9A-F]{2}>")


class _Added(Value, frozen=True):
    id: int
    content: str
    special: bool = False


class _Pairs(Value, frozen=True):
    vocab: dict[str, int]
    merges: list[str | tuple[str, str]]
    byte_fallback: bool = False


class _Tokenizer(Value, frozen=True):
    model: _Pairs
    added_tokens: tuple[_Added, ...] = ()
    normalizer: _Step | None = None
    pre_tokenizer: _Step | None = None


class Vocabulary:
    """A tokenizer in GGUF's terms. Raises ValueError or DecodeError if GGUF cannot hold it."""

    def __init__(self, source: Path, size: int) -> None:
        data = (source / "tokenizer.json").read_bytes()
        self._tokenizer = msgspec.json.decode(data, type=_Tokenizer)
        self._size = size
        self._steps = [*_flat(self._tokenizer.normalizer), *_flat(self._tokenizer.pre_tokenizer)]
        self._pieces = self._tokenizer.model.byte_fallback  # the SentencePiece kind
        self._splitter = "default" if self._pieces else _splitter(self._steps)
        self._special = gguf.SpecialVocab(source, load_merges=not self._pieces, n_vocab=size)
        self._special.add_special_token.setdefault("bos", False)
        if not self._special.chat_template:
            raise ValueError("it has no chat template, so it is not an instruct model")

    def write(self, writer: gguf.GGUFWriter) -> None:
        tokens, kinds = zip(*self._tokens(), strict=True)
        writer.add_tokenizer_model("llama" if self._pieces else "gpt2")
        writer.add_tokenizer_pre(self._splitter)
        writer.add_token_list(tokens)
        writer.add_token_types(kinds)
        if self._pieces:
            writer.add_token_scores(self._scores(tokens))
            writer.add_add_space_prefix(any(map(_prepends_space, self._steps)))
        self._special.add_to_gguf(writer, quiet=True)

    def _tokens(self) -> list[tuple[str, TokenType]]:
        known = {id: (text, self._kind(text)) for text, id in self._tokenizer.model.vocab.items()}
        for added in self._tokenizer.added_tokens:
            kind = TokenType.CONTROL if added.special else TokenType.USER_DEFINED
            known[added.id] = (added.content, kind)
        return [known.get(id, (f"[PAD{id}]", TokenType.UNUSED)) for id in range(self._size)]

    def _kind(self, text: str) -> TokenType:
        return TokenType.BYTE if self._pieces and _BYTE.fullmatch(text) else TokenType.NORMAL

    def _scores(self, tokens: tuple[str, ...]) -> list[float]:
        """llama.cpp joins the pair with the best score, where the file ranks its merges."""
        ranks: dict[str, int] = {}
        for rank, merge in enumerate(self._tokenizer.model.merges):
            ranks.setdefault("".join(merge.split(" ") if isinstance(merge, str) else merge), rank)
        return [-float(ranks.get(token, 1e9)) for token in tokens]


def _flat(step: _Step | None) -> list[_Step]:
    if step is None:
        return []
    inner = step.get("pretokenizers") or step.get("normalizers") or ()
    return (
        [leaf for part in inner for leaf in _flat(part)] if step["type"] == "Sequence" else [step]
    )


def _splitter(steps: list[_Step]) -> str:
    rules = tuple(filter(None, map(_rule, steps)))
    if rules not in _SPLITTERS:
        raise ValueError("its tokenizer splits text in an unknown way")
    return _SPLITTERS[rules]


def _rule(step: _Step) -> str:
    match step:
        case {"type": "NFC"} | {"type": "ByteLevel", "use_regex": False}:
            return ""  # neither splits
        case {"type": "Split", "pattern": {"Regex": str(pattern)}}:
            return pattern
        case {"add_prefix_space": True} | {"individual_digits": False}:
            return "a variant"
    return str(step["type"])


def _prepends_space(step: _Step) -> bool:
    if step["type"] == "Metaspace":
        return step.get("prepend_scheme") != "never" and step.get("add_prefix_space") is not False
    return bool(step["type"] == "Prepend")
