"""Finds the text that an edit replaces, and says what is wrong if it is not there."""

import re
import unicodedata
from bisect import bisect_left
from collections.abc import Iterable, Iterator
from difflib import Match, SequenceMatcher
from itertools import islice

from ctxchat.core.text import counted, shared_ends

_COMPARED = 1_000  # characters from the start of the wanted text that decide what is closest
_SCRAP = re.compile(r"\w{1,6}|[^\w\s]{1,3}")
_TOKEN = re.compile(r"[ \t]{1,99}|\w{1,60}|.", re.DOTALL)
_LEAST_SHARE = 0.5  # of the wanted text that a passage must hold to be called close
_SHOWN_LINES = 12
_SHOWN_WIDTH = 200
_BLANKS = {" ": "space", "\t": "tab", "\n": "line break"}


def occurrences(text: str, wanted: str) -> Iterator[int]:
    """Where it starts, overlapping places included."""
    start = -1
    while (start := text.find(wanted, start + 1)) >= 0:
        yield start


def line_numbers(text: str, offsets: Iterable[int]) -> list[int]:
    """The line of each offset. The offsets must ascend."""
    numbers, line, done = [], 1, 0
    for offset in offsets:
        line, done = line + text.count("\n", done, offset), offset
        numbers.append(line)
    return numbers


def explain_miss(text: str, wanted: str) -> str:
    """How the closest passage differs, with its lines, so that the next try needs no read."""
    body = wanted.lstrip()
    if not body or (start := _closest(text, body)) is None:
        return "Nothing there is close to it. Read the file and copy the text exactly."
    indent = wanted.removesuffix(body)
    same = shared_ends(text[start : start + len(body)], body)[0]
    if same < len(body) and text.endswith(indent, 0, start):
        at, (found, expected) = start + same, _differing(text, start + same, body, same)
    else:
        before = text[max(start - 200, 0) : start]
        blank = before[len(before.rstrip()) :]
        if "\n" not in indent:
            blank = blank.rpartition("\n")[2]
        at, found, expected = start, _named(blank), _named(indent)
    first, line = line_numbers(text, [start, at])
    last = first + body.rstrip("\n").count("\n")
    return (
        f"The closest text starts at line {first}. At line {line}, the file has {found} where "
        f"`old` has {expected}. {_excerpt(text, at, line, last)}"
    )


def _closest(text: str, wanted: str) -> int | None:
    """Where the most similar passage starts. The wanted text's rarest scraps lead to it."""
    text, wanted = _lowered(text), _lowered(wanted[:_COMPARED])
    solid = "".join(wanted.split())
    scraps = {match[0]: match.start() for match in _SCRAP.finditer(wanted)}
    tried = sorted(scraps, key=len, reverse=True)[:40]
    places = {scrap: list(islice(occurrences(text, scrap), 200)) for scrap in tried}
    rarest = sorted((s for s in tried if places[s]), key=lambda scrap: len(places[scrap]))[:6]
    slack = 20 + len(wanted) // 2  # for indentation of another width, or a line that is left out
    starts = dict.fromkeys(max(at - scraps[s] - slack, 0) for s in rarest for at in places[s])

    def passage(start: int) -> str:
        return text[start : start + len(wanted) + 2 * slack]

    def promise(start: int) -> int:
        near = "".join(passage(start).split())
        return sum(solid[n : n + 8] in near for n in range(0, len(solid), 1 + len(solid) // 60))

    likely = sorted(starts, key=promise, reverse=True)[:5]
    aligned = [(*_aligned(wanted, passage(start)), start) for start in likely]
    shared, offset, start = max(aligned, key=lambda each: each[0], default=(0, 0, 0))
    return start + offset if shared >= _LEAST_SHARE * len(solid) else None


def _lowered(text: str) -> str:
    """In lower case, unless that would move the offsets, as it does for a dotted İ."""
    return lower if len(lower := text.lower()) == len(text) else text


def _aligned(wanted: str, passage: str) -> tuple[int, int]:
    """How much of the wanted text the passage holds, blanks aside, and where that starts."""
    in_wanted, in_passage = _solid_offsets(wanted), _solid_offsets(passage)
    matcher = SequenceMatcher(
        None, "".join(wanted.split()), "".join(passage.split()), autojunk=False
    )
    blocks = matcher.get_matching_blocks()[:-1]

    def is_by_chance(block: Match, following: Match) -> bool:
        """Whether it is just a few letters, and too far from the first long match."""
        there = passage[in_passage[block.b] : in_passage[following.b]]
        here = wanted[in_wanted[block.a] : in_wanted[following.a]]
        far = there.count("\n") > here.count("\n") or following.b - block.b > following.a + 10
        return block.size < 6 and far

    while blocks and is_by_chance(blocks[0], next((b for b in blocks if b.size >= 6), blocks[-1])):
        del blocks[0]
    if not blocks:
        return 0, 0
    shared = sum(block.size for block in blocks if block.size > 1)
    lead, anchor = wanted[: in_wanted[blocks[0].a]], in_passage[blocks[0].b]
    if not lead:
        return shared, anchor
    # The very start differs, so it is looked for as many lines up as in the wanted text.
    line = anchor
    for _ in range(lead.count("\n") + 1):
        line = passage.rfind("\n", 0, max(line, 0))
    first = in_passage[bisect_left(in_passage, line + 1)]
    in_mid_line = "\n" not in lead and anchor - first > len(lead) + 20
    return shared, in_passage[max(blocks[0].b - blocks[0].a, 0)] if in_mid_line else first


def _solid_offsets(text: str) -> list[int]:
    return [n for n, letter in enumerate(text) if not letter.isspace()]


def _differing(text: str, at: int, wanted: str, same: int) -> tuple[str, str]:
    """Names the word, the sign or the run of blanks at which each of the two goes its own way."""
    if at == len(text):
        return "its end", _named(wanted[same:][:30])
    pair = text[at], wanted[same]
    if not "".join(pair).isascii() and not all(map(str.isalnum, pair)):
        return _named(pair[0]), _named(pair[1])
    # The difference may lie in the middle of a word or of a run of blanks.
    back = 0
    for run in (r"\w", r"[ \t]"):
        if any(re.match(run, letter) for letter in pair):
            before = re.search(rf"{run}{{1,40}}\Z", wanted[max(same - 40, 0) : same])
            back = max(back, len(before[0]) if before else 0)
    found, expected = _token(text, at - back), _token(wanted, same - back)
    if found == expected:
        found, expected = _token(text, at), _token(wanted, same)
    return _named(found), _named(expected)


def _token(text: str, at: int) -> str:
    return match[0] if (match := _TOKEN.match(text, at)) else ""


def _named(piece: str) -> str:
    """Blanks and signs that look like others are spelled out."""
    if not piece:
        return "nothing"
    if set(piece) <= _BLANKS.keys():
        runs = (run[0] for run in re.finditer(r"(\s)\1*", piece))
        return " and ".join(counted(len(run), _BLANKS[run[0]]) for run in islice(runs, 4))
    if len(piece) == 1 and not piece.isascii():
        return f"U+{ord(piece):04X} {unicodedata.name(piece, '')}".strip()
    return repr(piece)


def _excerpt(text: str, at: int, line: int, last: int) -> str:
    """The line that differs, one before it, and those after it up to line `last`."""
    start = text.rfind("\n", 0, at) + 1
    if at - start > _SHOWN_WIDTH - 20:
        around = text[at - _SHOWN_WIDTH // 2 : at + _SHOWN_WIDTH // 2].partition("\n")[0]
        return f"That line has:\n…{around}…"
    first = max(line - 1, 1)
    start = text.rfind("\n", 0, max(start - 1, 0)) + 1
    count = min(max(last, line) - first + 1, _SHOWN_LINES)
    lines = text[start:].split("\n", count)[:count]
    shown = (each[:_SHOWN_WIDTH] + "…" * (len(each) > _SHOWN_WIDTH) for each in lines)
    return f"From line {first}:\n" + "\n".join(shown)
