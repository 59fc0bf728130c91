"""How text is spelled for the index and for a query."""

import re
from collections.abc import Iterable, Sequence

# Scripts without spaces between words: Thai, kana, Han and Hangul.
UNSPACED = "\u0e01-\u0e4e\u3005\u3041-\u30fa\u30fc\u3400-\u9fff\uac00-\ud7a3\uf900-\ufaff"

_UNSPACED_RUN = f"[{UNSPACED}]+"
_CLAUSE_END = f"[。、,.;:?!](?<=[{UNSPACED}].)\\s*(?=[{UNSPACED}])"
_CLAUSE_MARK = " \ue000 "  # a word to FTS5, so the characters on either side make no phrase
_FULL_WIDTH = {code: code - 0xFEE0 for code in range(0xFF01, 0xFF5F)}
_COMPOUND = r"(?a)\b(?:[A-Za-z][a-z]++(?:[A-Z][a-z]*+)++|[0-9]++[A-Za-z]{1,3}\b|v[0-9]++)"
_COMPOUND_PART = r"[A-Z]?[a-z]+|[A-Z]+(?![a-z])|[0-9]+"


def narrow(text: str) -> str:
    """With full-width letters and digits as ASCII ones."""
    return text if text.isascii() else text.translate(_FULL_WIDTH)


def spelled(text: str) -> str:
    """For the index: the text, then the parts of its compounds, such as maxRetries and 250ms."""
    text = _spaced(narrow(text))
    compounds = " ".join(re.findall(_COMPOUND, text))
    return f"{text} {' '.join(re.findall(_COMPOUND_PART, compounds))}" if compounds else text


def phrase(text: str) -> str:
    """An FTS5 query for these very words in a row, in which nothing is an operator."""
    return '"' + re.sub('["\0\ud800-\udfff]', " ", _spaced(narrow(text))) + '"'


def close_together(first: Sequence[str], second: Sequence[str]) -> str:
    """A query for one phrase of each kind, in either order, with few words between them."""
    gap = 12 if re.search(_UNSPACED_RUN, first[0] + second[0]) else 7
    return " OR ".join(f"NEAR({phrase(a)} {phrase(b)}, {gap})" for a in first for b in second)


def _spaced(text: str) -> str:
    """Each character of an unspaced script as a word, so that a phrase finds any run of them."""
    if text.isascii():
        return text
    text = re.sub(_CLAUSE_END, _CLAUSE_MARK, text)
    return re.sub(_UNSPACED_RUN, lambda run: f" {' '.join(run[0])} ", text)


def any_of(texts: Iterable[str]) -> str:
    """A query for at least one of these phrases."""
    return " OR ".join(map(phrase, texts))
