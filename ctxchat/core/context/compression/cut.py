"""Chooses the cut, from which messages stay verbatim, and builds the digest of those before it."""

import heapq
from collections import defaultdict
from collections.abc import Callable, Collection, Iterable, Sequence

from msgspec.structs import replace

from ctxchat.core import entries as e
from ctxchat.core.context import preamble
from ctxchat.core.context.compression import clearing
from ctxchat.core.context.compression.retention import own_words, whole
from ctxchat.core.context.compression.working_set import WorkingSet
from ctxchat.core.context.model_client import SizedPrompt
from ctxchat.core.context.segments import UNSENT
from ctxchat.core.context.truncation import result_limit
from ctxchat.core.context.view import View, exchanges, first_seq
from ctxchat.core.messages import Value
from ctxchat.core.tools.arguments import path_of

# Shares of the budget.
FILL_AFTER = 0.55
VERBATIM = 0.3
WORKING_SET = 0.3
OWN_WORDS = 0.12
FILE_NAMES = 0.04

MOST_WORKING_SET = 16_000
MOST_OWN_WORDS = 12_000
# Tool output goes stale fast, and the working set holds what is still needed of it.
MOST_VERBATIM_BESIDE_FILES = 6000
_WORKING_SET_FIRST = 0.8  # of what may stay
_PLACEHOLDER_TOKENS = 40
_MOST_CANDIDATES = 4000  # messages; several times as many as the share for quotes can hold


class Notes(Value, frozen=True):
    """The summary that a digest is built around."""

    text: str
    tokens: int  # to leave for it, which is more than it takes if it is yet to be written
    covered: int  # the first entry that it does not cover; those from it on stay at any cost
    standing: frozenset[int] = frozenset()


class Plan(Value, frozen=True):
    """Where the history would be cut, and what that would gain."""

    digest: e.Digest
    cleared: tuple[int, ...]
    recall_from: int
    gain: int  # tokens freed by the turns that leave, less what the digest grows by

    def applied_to(self, change: e.Compression) -> e.Compression:
        cleared = tuple(seq for seq in (*change.cleared, *self.cleared) if seq >= self.digest.cut)
        return replace(change, digest=self.digest, cleared=cleared, recall_from=self.recall_from)


class Cutter:
    """Shares the budget out between the digest and the newest messages of one view. It blocks.

    The summary and the user's own words come first, then the working set, then the newest turns.
    Large messages stay whole, outside the budget.
    """

    def __init__(self, view: View, sized: SizedPrompt, cost: Callable[[str], int]) -> None:
        self._view, self._cost, self._held = view, cost, sized.working.large
        self._earlier = view.digest or e.Digest(0, "")
        self._budget = sized.working.shared
        self._read_up_to = view.read_up_to
        asked = [m for m in view.messages if isinstance(m, e.UserMessage) and m.text]
        self._latest = max((m.seq for m in asked or self._earlier.said), default=0)
        self._turn = max((m.seq for m in asked if not m.steers), default=self._earlier.turn)
        self._protected = {self._turn, self._latest} - {0, *self._held}
        self._tokens: dict[int, float] = defaultdict(float)
        segments = [segment for segment in sized.prompt.segments if segment.part != "summary"]
        for segment, tokens in zip(
            segments, sized.shares([segment.weight for segment in segments]), strict=True
        ):
            self._tokens[segment.seq] += tokens + 4
        parts = [sized.prompt.parts["system"], sized.prompt.parts["tools"]]
        pins = tuple(pin for pin in view.pins if pin.seq not in sized.working.large)
        self._fixed = sum(sized.shares(parts)) + sum(self._tokens[seq] for seq in self._protected)
        self._fixed += preamble.protected_tokens(replace(view, pins=pins), cost)
        self._removable = max(0.0, sized.count.tokens - sized.working.held - self._fixed)
        self._needless = clearing.needless(view, result_limit(self._budget))

    def plan(self, notes: Notes, files: WorkingSet) -> Plan:
        allowance = min(self._removable / 2, FILL_AFTER * self._budget - self._fixed) - notes.tokens
        groups = exchanges(self._view.messages)
        files_share = min(WORKING_SET * self._budget, MOST_WORKING_SET)
        wanted = files.excerpts(min(files_share, allowance * _WORKING_SET_FIRST), self._cost)
        for_files: float = sum(self._cost(excerpt.text) for excerpt in wanted)
        most = min(VERBATIM * self._budget, MOST_VERBATIM_BESIDE_FILES if wanted else self._budget)
        # What the user's words take depends on the cut, so they are measured at a first one.
        digest = self.digest_before(
            self._cut(groups, min(allowance - for_files, most), notes), notes
        )
        said = [quote.text for quote in digest.said if quote.seq not in self._protected]
        allowance -= self._cost(" | ".join([*said, *digest.files_read, *digest.files_changed]))
        if (cut := self._cut(groups, min(allowance - for_files, most), notes)) != digest.cut:
            digest = self.digest_before(cut, notes)
        staying = [entry for entry in self._view.messages if entry.seq >= cut]
        cleared = {entry.seq for entry in staying} & self._needless
        shown = [m for m in staying if m.seq not in cleared and m.seq not in self._view.cleared]
        # What the model has yet to read stays even beyond the allowance, and is paid for by
        # ending nearer to the trigger, not by losing the files.
        left = FILL_AFTER * self._budget - self._fixed - notes.tokens - self._cost_of(staying)
        for_files = min(files_share, max(allowance - self._cost_of(staying), min(for_files, left)))
        digest = replace(digest, excerpts=files.excerpts(for_files, self._cost, shown))
        recall_from = min(self._open_question(), notes.covered)
        plan = Plan(digest, tuple(sorted(cleared)), recall_from, 0)
        return replace(plan, gain=self._gain(plan))

    def digest_before(self, cut: int, notes: Notes) -> e.Digest:
        earlier = self._earlier
        free = max(0, int(self._budget - self._fixed - self._cost(notes.text)))
        leaving = [entry for entry in (*self._view.kept, *self._view.messages) if entry.seq < cut]
        asked = [entry for entry in leaving if isinstance(entry, e.UserMessage)]
        standing = notes.standing.union(earlier.standing)
        said = self._own_words(asked, standing, free)
        still_here = {quote.seq for quote in said}
        for_names = int(min(FILE_NAMES * self._budget, free / 10))
        changed = _files_touched(leaving, {"write_file", "edit_file"}, earlier.files_changed)
        read = _files_touched(leaving, {"read_file"}, earlier.files_read)
        return e.Digest(
            cut=cut,
            summary=notes.text,
            said=said,
            files_read=_within((p for p in read if p not in changed), for_names, self._cost),
            files_changed=_within(changed, for_names, self._cost),
            standing=tuple(sorted(seq for seq in standing if seq >= cut or seq in still_here)),
            turn=self._turn if self._turn < cut else 0,
            kept=tuple(message.seq for message in asked if message.seq in self._held),
        )

    def _cut(self, groups: Sequence[list[e.MessageEntry]], allowance: float, notes: Notes) -> int:
        allowance = max(allowance, self._last_answer(groups)) + 0.5
        keep, spent = len(groups), 0.0
        while keep:
            group = groups[keep - 1]
            spent += self._cost_of(group)
            if spent > allowance and group[-1].seq < notes.covered and not self._is_unread(group):
                break
            keep -= 1
        # An answer without its question is of little use, so older turns go whole.
        while 0 < keep < len(groups) and self._lacks_its_question(groups[keep], notes.covered):
            keep += 1
        first_kept = map(first_seq, groups[keep : keep + 1])
        return max(self._view.cut, min(notes.covered, *first_kept, UNSENT))

    def _cost_of(self, staying: Iterable[e.MessageEntry]) -> float:
        """What these entries would take of the allowance."""
        return sum(
            _PLACEHOLDER_TOKENS if entry.seq in self._needless else self._tokens[entry.seq]
            for entry in staying
            if entry.seq not in self._protected and entry.seq not in self._held
        )

    def _last_answer(self, groups: Sequence[list[e.MessageEntry]]) -> float:
        """The next message most often refers to it, so it stays if it can be afforded at all."""
        tokens = self._cost_of(groups[-1]) if groups and groups[-1][0].seq > self._latest else 0
        affordable = min(VERBATIM * self._budget, FILL_AFTER * self._budget - self._fixed)
        return tokens if tokens <= affordable else 0

    def _is_unread(self, group: list[e.MessageEntry]) -> bool:
        """Whether it is a question or results that the model has not seen, or has open calls."""
        if group[-1].seq == self._latest > self._read_up_to:
            return True
        reply = group[0]
        in_this_turn = reply.seq >= self._read_up_to and reply.seq > self._turn
        return isinstance(reply, e.AssistantMessage) and bool(reply.calls) and in_this_turn

    def _lacks_its_question(self, group: list[e.MessageEntry], covered: int) -> bool:
        before = group[-1].seq < min(self._turn, covered)
        return before and isinstance(group[0], e.AssistantMessage)

    def _open_question(self) -> int:
        """Recalled passages leave with a summary, unless their question is still being answered."""
        last, latest = self._view.messages[-1:], self._view.latest
        answered = any(isinstance(reply, e.AssistantMessage) and not reply.calls for reply in last)
        return latest.seq if latest and not answered else UNSENT

    def _own_words(
        self, asked: Sequence[e.UserMessage], standing: Collection[int], free: int
    ) -> tuple[e.Quote, ...]:
        """The message that opened the turn and the latest one are kept whole, outside the share."""
        protected = [quote for quote in self._earlier.said if quote.seq in self._protected]
        protected += [whole(m) for m in asked if m.seq in self._protected]
        kept = [quote for quote in self._earlier.said if quote.seq not in self._protected]
        leaving = [
            replace(m, attachments=()) if m.seq in self._held else m
            for m in asked
            if m.text and m.seq not in self._protected
        ]
        share = int(min(OWN_WORDS * self._budget, MOST_OWN_WORDS, free / 2))
        ordinary = int(min(share, self._removable / 4))
        chosen = own_words(
            kept, _candidates(leaving, standing), standing, share, ordinary, self._cost
        )
        return tuple(sorted([*chosen, *protected], key=lambda quote: (quote.seq, quote.offset)))

    def _gain(self, plan: Plan) -> int:
        """Adding up what is known spares assembling a prompt that will never be sent."""
        after = self._view.then(plan.applied_to(e.Compression("degraded", 0, 0)))
        staying = {0, *(entry.seq for entry in (*after.kept, *after.messages))}
        gone = sum(tokens for seq, tokens in self._tokens.items() if seq not in staying)
        saved = sum(self._tokens[seq] - _PLACEHOLDER_TOKENS for seq in plan.cleared)
        growth = self._head_tokens(after) - self._head_tokens(self._view)
        return round(gone - max(growth - saved, 0))

    def _head_tokens(self, view: View) -> int:
        return self._cost("\n\n".join(text for *_, text in preamble.sections(view)))


def _candidates(messages: list[e.UserMessage], standing: Collection[int]) -> list[e.UserMessage]:
    """Of a huge imported history, only the messages that have a chance to be quoted."""
    if len(messages) <= _MOST_CANDIDATES:
        return messages
    distinct = {message.text: message for message in messages}.values()
    shortest = heapq.nsmallest(_MOST_CANDIDATES // 2, distinct, lambda message: len(message.text))
    ends = [*messages[: _MOST_CANDIDATES // 4], *messages[-_MOST_CANDIDATES // 4 :]]
    chosen = {*standing, *(message.seq for message in (*shortest, *ends))}
    return [message for message in messages if message.seq in chosen]


def _files_touched(
    leaving: Iterable[e.MessageEntry], tools: set[str], earlier: Sequence[str]
) -> dict[str, None]:
    """The paths that these tools were called on, the newest first."""
    results = (entry for entry in leaving if isinstance(entry, e.ToolResult))
    paths = [path_of(r.call) for r in results if r.status == "ok" and r.call.name in tools]
    return dict.fromkeys(filter(None, [*reversed(paths), *earlier]))


def _within(items: Iterable[str], tokens: int, cost: Callable[[str], int]) -> tuple[str, ...]:
    kept = []
    for item in items:
        tokens -= cost(item) + 1
        if tokens < 0:
            break
        kept.append(item)
    return tuple(kept)
