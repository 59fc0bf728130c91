"""Chooses which of the user's earlier messages stay verbatim. Standing instructions go last."""

import re
from collections.abc import Callable, Iterator, Sequence

from msgspec.structs import replace

from ctxchat.core.entries import Passage
from ctxchat.core.text import both_ends

_SENTENCE = re.compile(r"[^\n。！？]{1,400}?(?:[.!?](?=\s)|[。！？]|$)", re.M)
_ORDER = re.compile(
    r"(?:^|[:;,] |\b(?:and|but|please|you|you should|we) )\W{0,4}"
    r"(?:always|never|do not|don'?t|must|avoid|only use|use only|make sure|remember|keep in mind"
    r"|call me|(?:reply|answer|respond|write) (?:in|with|only))\b(?! (?:know|think|worry))"
    r"|\b(?:from now on|going forward|at all times|in all (?:your )?(?:answers|replies))\b"
    r"|^\W{0,4}(?:\w+ )?(?:rules?|important|constraints?|requirements?|instructions?)\b"
    r"|始终|总是|永远|务必|必须|一律|禁止|不要|不得|不准|切勿|记住|今后|以后都|从现在|规则"
    r"|必ず|常に|絶対|ないで|今後|ルール",
    re.I,
)
_HINT = re.compile(r"\b(?:must|should|prefer|instead|only|every time|whenever|my name)\b", re.I)
_SCANNED = 20_000  # characters at each end of a long message
_SEPARATOR_TOKENS = 2


def keep_own_words(
    messages: Sequence[Passage], share: int, ordinary_share: int, cost: Callable[[str], int]
) -> tuple[Passage, ...]:
    """Instructions may use the whole `share`; other messages stop at `ordinary_share`."""
    distinct = list({message.text: message for message in messages}.values())
    distinct.sort(key=lambda message: message.seq)
    kept: dict[int, tuple[Passage, int]] = {}
    spent = 0
    for passage, is_rule in _by_priority(distinct, messages[0].text if messages else ""):
        free = (share if is_rule else ordinary_share) - spent
        already = kept[passage.seq][1] if passage.seq in kept else 0
        if len(passage.text) > 8 * (free + already):
            continue
        tokens = cost(passage.text) + _SEPARATOR_TOKENS
        if tokens - already <= free and (tokens <= share // 2 or not is_rule):
            kept[passage.seq] = passage, tokens
            spent += tokens - already
    return tuple(kept[seq][0] for seq in sorted(kept))


def _by_priority(messages: list[Passage], opener: str) -> Iterator[tuple[Passage, bool]]:
    """Excerpts come first; a whole message replaces its excerpt later if there is room."""
    excerpts = (_instructions(message, message.text == opener) for message in messages)
    rules = [excerpt for excerpt in excerpts if excerpt]
    # The first rules set the terms and the newest amend them, so the middle ones go first.
    for place in sorted(range(len(rules)), key=lambda n: min(n, len(rules) - 1 - n)):
        yield rules[place], True
    ranked = sorted(
        messages, key=lambda m: (len(m.text) > 600, not _HINT.search(m.text[:600]), -m.seq)
    )
    for message in ranked:
        yield message, False


def _instructions(message: Passage, opens_the_chat: bool) -> Passage | None:
    text = message.text
    if len(text) <= 300:
        sentences = _SENTENCE.findall(text)
        is_rule = opens_the_chat or any(_ORDER.search(s.strip()) for s in sentences)
        return message if is_rule else None
    sentences = [sentence.strip() for sentence in _SENTENCE.findall(both_ends(text, _SCANNED))]
    wanted = [s for n, s in enumerate(sentences) if _ORDER.search(s) or (opens_the_chat and n < 2)]
    excerpt = " … ".join(list(dict.fromkeys(wanted))[:12])
    return replace(message, text=f"{excerpt} …") if wanted else None
