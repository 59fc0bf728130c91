"""Chooses the cut, from which messages stay verbatim, and builds the digest of those before it."""

from collections import defaultdict
from collections.abc import Callable

from ctxchat.core import entries as e
from ctxchat.core.context.compression.details import dropped_details, files_touched, within
from ctxchat.core.context.compression.retention import own_words, whole
from ctxchat.core.context.model_client import SizedPrompt
from ctxchat.core.context.preamble import protected_tokens
from ctxchat.core.context.segments import UNSENT
from ctxchat.core.context.view import View, exchanges, first_seq

# Shares of the room.
VERBATIM = 0.3
FILL_AFTER = 0.55
OWN_WORDS = 0.12
DETAILS = 0.025
FILES = 0.04

MOST_OWN_WORDS = 12_000
MOST_DETAILS = 600


class Cutter:
    """Shares the room out between the digest and the newest messages of one view."""

    def __init__(self, view: View, sized: SizedPrompt, cost: Callable[[str], int]) -> None:
        self._view, self._cost, self._room = view, cost, sized.working.shared
        segments = sized.prompt.segments
        self._tokens: dict[int, float] = defaultdict(float)
        for segment, tokens in zip(
            segments, sized.shares([p.weight for p in segments]), strict=True
        ):
            self._tokens[segment.seq] += tokens + 4
        self._latest = view.latest.seq if view.latest else 0
        protected = self._tokens.pop(self._latest, 0) if self._latest else 0
        self._tokens.pop(0, None)
        for pin in view.pins:
            self._tokens.pop(pin.seq, None)
        parts = [sized.prompt.parts["system"], sized.prompt.parts["tools"]]
        pinned = protected_tokens(view, cost)
        self._fixed = sum(sized.shares(parts)) + pinned + protected
        self._removable = max(0.0, sized.count.tokens - self._fixed)

    def digest(self, summary: str, covered: int, summary_tokens: int) -> e.Digest:
        """The summary ends before entry `covered`, so later entries stay whatever they cost."""
        allowance = min(self._removable / 2, FILL_AFTER * self._room - self._fixed) - summary_tokens
        first = self.digest_before(self._cut(allowance, covered), summary)
        lists = [*first.details, *first.files_read, *first.files_changed]
        said = [passage.text for passage in first.said if passage.seq != self._latest]
        cut = self._cut(allowance - self._cost(" | ".join([*said, *lists])), covered)
        return first if cut == first.cut else self.digest_before(cut, summary)

    def _cut(self, allowance: float, covered: int) -> int:
        groups = exchanges(self._view.messages)
        budget = self._verbatim_budget(allowance)
        keep, spent = len(groups), 0.0
        while keep:
            group = groups[keep - 1]
            spent += sum(self._tokens[entry.seq] for entry in group)
            if spent > budget and group[-1].seq < covered and not self._is_unread(group):
                break
            keep -= 1
        # An answer without its question is of little use, so older turns go whole.
        while 0 < keep < len(groups) and self._lacks_its_question(groups[keep], covered):
            keep += 1
        return max(self._view.cut, min(covered, *map(first_seq, groups[keep : keep + 1]), UNSENT))

    def _verbatim_budget(self, allowance: float) -> float:
        newest_turn = sum(n for seq, n in self._tokens.items() if seq > self._latest > 0)
        affordable = min(VERBATIM * self._room, FILL_AFTER * self._room - self._fixed)
        least = newest_turn if newest_turn <= affordable else 0
        return max(least, min(allowance, VERBATIM * self._room)) + 0.5

    def _is_unread(self, group: list[e.MessageEntry]) -> bool:
        """Whether it is a question or results that the model has not seen, or has open calls."""
        if group[-1].seq == self._latest > self._view.read_up_to:
            return True
        reply = group[0]
        in_this_turn = reply.seq >= self._view.read_up_to and reply.seq > self._latest
        return isinstance(reply, e.AssistantMessage) and bool(reply.calls) and in_this_turn

    def _lacks_its_question(self, group: list[e.MessageEntry], covered: int) -> bool:
        before = group[-1].seq < min(self._latest, covered)
        return before and isinstance(group[0], e.AssistantMessage)

    def digest_before(self, cut: int, summary: str) -> e.Digest:
        free = max(0, int(self._room - self._fixed - self._cost(summary)))
        earlier = self._view.digest or e.Digest(0, "")
        leaving = [entry for entry in self._view.messages if entry.seq < cut]
        said = self._own_words(earlier, leaving, cut, free)
        files_budget = int(min(FILES * self._room, free / 10))
        changed = files_touched(leaving, {"write_file", "edit_file"}, earlier.files_changed)
        read = files_touched(leaving, {"read_file"}, earlier.files_read)
        kept_text = "\n".join([summary, *(passage.text for passage in said), *changed, *read])
        details = dropped_details(leaving, earlier.details, kept_text)
        details_budget = int(
            min(DETAILS * self._room, MOST_DETAILS, free / 20, self._removable / 20)
        )
        return e.Digest(
            cut=cut,
            summary=summary,
            said=said,
            details=within(details, details_budget, self._cost),
            files_read=within(read, files_budget, self._cost),
            files_changed=within(changed, files_budget, self._cost),
        )

    def _own_words(
        self, earlier: e.Digest, leaving: list[e.MessageEntry], cut: int, free: int
    ) -> tuple[e.Quote, ...]:
        kept = list(earlier.said)
        messages = [m for m in leaving if isinstance(m, e.UserMessage) and m.text]
        # The latest message is kept whole, outside the share.
        latest: tuple[e.Quote, ...] = ()
        if self._latest < cut and (messages or kept):
            latest = (whole(messages.pop()) if messages else kept.pop(),)
        share = int(min(OWN_WORDS * self._room, MOST_OWN_WORDS, free / 2))
        ordinary = int(min(share, self._removable / 4))
        return own_words(kept, messages, (), share, ordinary, self._cost) + latest
