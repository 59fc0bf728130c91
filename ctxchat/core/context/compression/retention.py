"""Chooses which of the user's own words stay verbatim once their messages leave the view.

No word list can recognise a rule in every language, so the choice goes by form alone. Rules are
short typed statements, and those are cheap enough that nearly all of them can stay.
"""

import re
from collections import defaultdict
from collections.abc import Callable, Collection, Iterator, Sequence
from enum import IntEnum

from msgspec.structs import replace

from ctxchat.core.context.recall.query import keywords
from ctxchat.core.context.segments import placeholder
from ctxchat.core.entries import Quote, UserMessage
from ctxchat.core.user_input import InputPart, UserInput


class _Rank(IntEnum):
    """The order in which quotes get room. The numbers are stored with them."""

    STATEMENT = 1  # all that was typed, if it is short and no question
    EDGE = 2  # a sentence that opens or closes a longer text, where orders usually stand
    QUESTION = 3
    MIDDLE = 4
    PASTED = 5


_SHORT = 200  # in the units of `_size`, as is the next
_LONGEST = 1000
_SCANNED = 20_000  # characters at each end of a long text
_AT_EACH_EDGE = 2  # sentences
_RARE = 3  # a word in no more quotes than this ties a correction to its rule
_FRAMING_TOKENS = 2

_CODE = re.compile(r"(?ms)^```.*?(?:^```|\Z)")
_SENTENCE_END = re.compile(
    r"""(?<=[.!?])(?<!\b[^\W\d]\.)(?<!\b[DMS][a-z]\.)(?<!\bMrs\.)  # not after "e.g." or "Dr."
      (?<!^\d\.)(?<!^\d\d\.)[ ]+(?![a-z0-9 ])  # nor after the number of a list's item
    | (?<=[。！？।؟])(?![」』）”"])[ ]*
    | (?<=[.!?:])[ \r]*\n\s*
    | \n(?![a-z])\s*  # a line that goes on in lower case was only wrapped""",
    re.VERBOSE | re.MULTILINE,
)
_CLOSED = re.compile(r"""[.!?。！？।؟]["'”’)）」]?$|^(?:[-*•]|\d+[.)]) """)
_PROSE = re.compile(r"(?:[-*•] |\d+[.)] )?[\"'“¿¡@`]?\w[^{}|\t]*(?<![:：,;=(\[])")
_QUESTION = re.compile(r"[?？؟]\W*$")


def own_words(
    kept: Sequence[Quote],
    leaving: Sequence[UserMessage],
    standing: Collection[int],
    share: int,
    ordinary_share: int,
    cost: Callable[[str], int],
) -> tuple[Quote, ...]:
    """What stays of the quotes `kept` so far and of the messages that are leaving, oldest first.

    The messages in `standing` hold instructions, and may use the whole `share`. The rest stop at
    `ordinary_share`.
    """
    earlier = [UserMessage(one.text, seq=one.seq, at=one.at) for one in kept if not one.rank]
    messages = [*earlier, *leaving]
    opener = 0 if kept or not leaving else leaving[0].seq
    quotes = [one for one in kept if one.rank]
    quotes += [one for message in messages for one in _quotes(message, message.seq == opener)]
    chosen: list[Quote] = []
    spent = 0

    def take(candidates: Sequence[Quote], limit: int) -> None:
        nonlocal spent
        taken = {(one.seq, one.offset) for one in chosen}
        whole_ones = {one.seq for one in chosen if not one.rank}
        for one in candidates:
            is_new = (one.seq, one.offset) not in taken and one.seq not in whole_ones
            # The length rules most out, which spares counting their tokens.
            if is_new and len(one.text) <= 6 * (limit - spent - _FRAMING_TOKENS):
                tokens = cost(one.text) + _FRAMING_TOKENS
                if spent + tokens <= limit:
                    chosen.append(one)
                    spent += tokens

    # A weak summariser may name every message, so whole ones leave half of the share to others.
    named = _distinct([whole(message) for message in messages if message.seq in standing])
    take(sorted(named, key=_size), share // 2)
    in_order = _by_priority(_distinct(quotes))
    take([one for one in in_order if one.seq in standing and one.rank < _Rank.MIDDLE], share)
    take([one for one in in_order if one.rank == _Rank.STATEMENT], share)
    take([one for one in in_order if one.seq in standing], share)
    take(in_order, ordinary_share)
    return tuple(sorted(chosen, key=lambda one: (one.seq, one.offset)))


def whole(message: UserMessage) -> Quote:
    """All of a message, with a reference in place of each attachment."""
    return Quote(message.seq, message.at, "user", " ".join([message.text, *_references(message)]))


def _references(message: UserMessage) -> list[str]:
    return [placeholder(file.name, file.ref, message.seq) for file in message.attachments]


def _quotes(message: UserMessage, is_opener: bool) -> Iterator[Quote]:
    """The stretches of a message that can stand alone, each with its rank."""
    blank, start = Quote(message.seq, message.at, "user", ""), 0
    for part in _runs(message.input):
        for offset, text, rank in _stretches(part, is_opener):
            goes_on = bool(message.text[start + offset + len(text) :][:80].strip())
            yield replace(blank, text=text, offset=start + offset, rank=int(rank), goes_on=goes_on)
        start += len(part.text)
    if references := " ".join(_references(message)):
        yield replace(blank, text=f" {references}", offset=start, rank=int(_Rank.EDGE))


def _runs(given: UserInput) -> tuple[InputPart, ...]:
    """A path or a name pasted into a sentence is part of that sentence."""
    parts = (InputPart(part.text) if part.is_typed else part for part in given.parts)
    return UserInput.of(UserInput(tuple(parts))).parts


def _stretches(part: InputPart, is_opener: bool) -> Iterator[tuple[int, str, _Rank]]:
    text = part.text
    if part.origin in ("pasted", "piped"):
        yield 0, text, _Rank.PASTED
        return
    if _size_of(text) <= _SHORT and not _QUESTION.search(text):
        yield 0, text, _Rank.STATEMENT
        return
    sentences = _sentences(text)
    for place, (offset, sentence) in enumerate(sentences):
        from_edge, bare = min(place, len(sentences) - 1 - place), sentence.strip()
        is_complete = _CLOSED.search(bare) or from_edge == 0
        if not (is_complete and _PROSE.fullmatch(bare)):
            continue
        if from_edge < _AT_EACH_EDGE or is_opener:
            # The first message sets the task, and after a handoff it holds the earlier rules.
            rank = _Rank.STATEMENT if is_opener and place < _AT_EACH_EDGE else _Rank.EDGE
            yield offset, sentence, _Rank.QUESTION if _QUESTION.search(bare) else rank
        elif part.is_typed:  # Of a long text of unknown origin, the middle is mostly pasted.
            yield offset, sentence, _Rank.MIDDLE


def _sentences(text: str) -> list[tuple[int, str]]:
    """Each with its offset and the space after it. Fenced code has none."""
    if len(text) > 2 * _SCANNED:
        tail = len(text) - _SCANNED
        ending = [(tail + offset, sentence) for offset, sentence in _sentences(text[tail:])]
        return _sentences(text[:_SCANNED])[:-1] + ending[1:]
    prose = _CODE.sub(lambda code: "\n" * len(code[0]), text)
    ends = [found.end() for found in _SENTENCE_END.finditer(prose)]
    spans = zip([0, *ends], [*ends, len(text)], strict=True)
    found = ((start, prose[start:end]) for start, end in spans if prose[start:end].strip())
    # Only what truly follows a sentence is kept with it, not the blanks that stand for code.
    return [(at, one if text.startswith(one, at) else one.rstrip()) for at, one in found]


def _distinct(quotes: Sequence[Quote]) -> list[Quote]:
    """Oldest first. What was said twice counts from the last time, since it may undo a change."""
    newest: dict[str, Quote] = {}
    for one in sorted(quotes, key=lambda one: (one.seq, one.offset)):
        same = newest.pop(key := " ".join(one.text.casefold().split()).rstrip(".!。！"), one)
        newest[key] = replace(one, rank=min(one.rank, same.rank))
    return list(newest.values())


def _by_priority(quotes: Sequence[Quote]) -> list[Quote]:
    """By rank and then by size, except that a correction goes before the rule that it replaces.

    A later statement is taken for a correction if it repeats a third of an earlier one's words,
    with a rare one among them. Quotes with no word of substance, such as "OK.", are left out.
    """
    words = {one: set(keywords(one.text)) for one in quotes if _size(one) <= _LONGEST}
    priority = {one: (one.rank, _size(one)) for one in words if words[one]}
    holders: dict[str, list[Quote]] = defaultdict(list)
    for one in priority:
        for word in words[one] if one.rank <= _Rank.EDGE and _size(one) <= _SHORT else ():
            holders[word].append(one)
    own = dict(priority)
    for sharing in (found for found in holders.values() if len(found) <= _RARE):
        for place, later in enumerate(sharing):
            for rule in sharing[:place]:
                is_about_it = 3 * len(words[rule] & words[later]) >= len(words[rule]) > 1
                if is_about_it and rule.rank == _Rank.STATEMENT and rule.seq < later.seq:
                    priority[later] = min(priority[later], own[rule])
    in_order = sorted(priority, key=lambda one: (priority[one], -one.seq))
    return [replace(one, rank=priority[one][0]) for one in in_order]


def _size(quote: Quote) -> int:
    return _size_of(quote.text)


def _size_of(text: str) -> int:
    """Between characters and bytes, which makes like statements alike in size in any script."""
    return (len(text) + len(text.encode(errors="replace"))) // 2
