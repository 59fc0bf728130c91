"""Builds the prompt for a view, redoing only what is new. It blocks, so it runs in a thread."""

from bisect import bisect_left
from collections.abc import Iterator
from functools import lru_cache
from itertools import accumulate
from random import Random

from msgspec.structs import replace

from ctxchat.core import entries as e
from ctxchat.core.budget.model import Model
from ctxchat.core.budget.weights import Weight, WeightCache, weigh
from ctxchat.core.budget.working import DEFAULT_BUDGET
from ctxchat.core.context import preamble
from ctxchat.core.context.prompt import Prompt, opening, schema_text
from ctxchat.core.context.segments import UNSENT, Renderer, Segment
from ctxchat.core.context.system_prompt import Briefing, skills_notice, system_prompt
from ctxchat.core.context.view import View, exchanges, pair_up
from ctxchat.core.messages import Message, ToolSpec, Value
from ctxchat.core.tools.contract import Offer, Terms
from ctxchat.core.tools.toolbox import Toolbox

_SMALL_VOCABULARY = 1.2  # how much more than ours a small model's tokenizer makes of a schema
# A compression tries out a few views beside the one that the chat goes on with.
_PREFIXES_KEPT = 4
_FAR_TOO_LARGE = 2  # windows
_SAMPLE = 250_000  # characters


class _Prefix(Value, frozen=True):
    """A prompt that later ones extend, for as long as only the view's messages grow."""

    made_for: tuple[View, Model, str, tuple[ToolSpec, ...]]
    messages: tuple[e.MessageEntry, ...]
    prompt: Prompt
    call_ids: frozenset[str]


class Assembler:
    """Turns views of one session into prompts."""

    def __init__(self, weights: WeightCache, toolbox: Toolbox, briefing: Briefing) -> None:
        self.weights = weights
        self._toolbox = toolbox
        self._briefing = briefing
        self._prefixes: tuple[_Prefix, ...] = ()  # the most recently used first
        self._nominal = lru_cache(maxsize=2048)(self._nominal_tokens)

    def assemble(self, view: View, model: Model) -> Prompt:
        offer = self._offer(view, model)
        known = self._longest_prefix(view, model, offer)
        if not known.messages:
            known = self._past_what_cannot_fit(known, view, model)
        groups = exchanges(view.messages[len(known.messages) :])
        settled = len(groups)
        while settled and not _is_settled(groups[settled - 1]):
            settled -= 1
        prefix = self._extended(known, groups[:settled], view, model)
        others = (other for other in self._prefixes if other is not known)
        self._prefixes = (prefix, *others)[:_PREFIXES_KEPT]
        return replace(self._extended(prefix, groups[settled:], view, model).prompt, offer=offer)

    def segments(self, view: View, model: Model) -> Iterator[Segment]:
        """All of the view in order, however large it is, and not weighed."""
        renderer = Renderer(view, model, has_tools=True, ids=set())
        yield from _head(view, model)
        for group in exchanges(view.messages):
            yield from renderer.render(group)

    def tool_terms(self, view: View, model: Model) -> Terms:
        return Terms(
            # The chosen budget plays no part, since changing it must not change the prefix.
            room=min(model.limits.room, DEFAULT_BUDGET),
            system_tokens=self._nominal(self._system(view, model)),
            cost=lambda spec: self._nominal(schema_text(spec)),
            off=view.tools.off,
            loaded=view.tools.loaded,
            narrowed=view.narrowed,
        )

    def _system(self, view: View, model: Model) -> str:
        return self._toolbox.redactor.hide(system_prompt(view, self._briefing, model))

    def _offer(self, view: View, model: Model) -> Offer:
        offer = self._toolbox.offer(self.tool_terms(view, model))
        if model.tools:
            skills = skills_notice(self._briefing, model)
            return replace(offer, notice=f"{offer.notice} {skills}".strip())
        return replace(
            offer, specs=(), notice=f"{model.id} takes no tools, so it chats without them."
        )

    def _nominal_tokens(self, text: str) -> int:
        """This is never calibrated, so that the tool set, and with it the prefix, stays put."""
        return round(self.weights.weigh(text).tokens * _SMALL_VOCABULARY)

    def _longest_prefix(self, view: View, model: Model, offer: Offer) -> _Prefix:
        system = self._system(view, model)
        # These fields of a view change nothing before its messages.
        head = replace(view, messages=(), plan="", undoable=0, last_attempt=None)
        made_for = (head, model, system, offer.specs)
        usable = [
            prefix
            for prefix in self._prefixes
            if prefix.made_for == made_for
            and view.messages[: len(prefix.messages)] == prefix.messages
        ]
        if usable:
            return max(usable, key=lambda prefix: len(prefix.messages))
        prompt = opening(model, system, offer, self.weights)
        return _Prefix(
            made_for, (), prompt.followed_by(_head(view, model), self.weights), frozenset()
        )

    def _past_what_cannot_fit(self, head: _Prefix, view: View, model: Model) -> _Prefix:
        """A history many times the window is never sent, so its older part is only sampled."""
        window = model.limits.window
        sizes = list(accumulate(map(_characters, view.messages), initial=0))
        if sizes[-1] < max(_FAR_TOO_LARGE * window * 3, 4 * _SAMPLE):
            return head
        # Enough is weighed exactly for all that a compression could keep verbatim.
        end = bisect_left(sizes, sizes[-1] - max(2 * window, _SAMPLE)) - 1
        groups = exchanges(view.messages[: end + 1])[:-1]
        older = view.messages[: sum(map(len, groups))]
        wanted = min(len(groups) * _SAMPLE // max(sizes[len(older)], 1) + 1, len(groups))
        sample = Random(0).sample(groups, wanted)
        renderer = Renderer(view, model, has_tools=True, ids=set())
        segments = [segment for group in sample for segment in renderer.render(group)]
        weight = weigh("\n".join(segment.text for segment in segments), self.weights.encoding)
        weight = weight.plus(Weight(messages=len(segments)))
        scale = sizes[len(older)] / max(sum(_characters(m) for group in sample for m in group), 1)
        if weight.tokens * scale < _FAR_TOO_LARGE * window:
            return head
        note = Message("user", f"[{len(older):,} older messages, whose size is estimated]")
        scaled = Weight(*(round(value * scale) for value in weight))
        stand_in = Segment(older[-1].seq, "messages", "older messages", note, scaled)
        prompt = replace(head.prompt.followed_by([stand_in], self.weights), partial=True)
        return replace(head, messages=older, prompt=prompt)

    def _extended(
        self, prefix: _Prefix, groups: list[list[e.MessageEntry]], view: View, model: Model
    ) -> _Prefix:
        if not groups:
            return prefix
        ids = set(prefix.call_ids)
        renderer = Renderer(view, model, has_tools=bool(prefix.prompt.tools), ids=ids)
        segments = [segment for group in groups for segment in renderer.render(group)]
        messages = prefix.messages + tuple(entry for group in groups for entry in group)
        prompt = prefix.prompt.followed_by(segments, self.weights)
        return _Prefix(prefix.made_for, messages, prompt, frozenset(ids))


def _head(view: View, model: Model) -> list[Segment]:
    sections = preamble.sections(view)
    return [
        *Renderer(view, model, has_tools=False, ids=set()).kept(),
        *(Segment(seq, "summary", name, Message("user", text)) for seq, name, text in sections),
    ]


def _characters(entry: e.MessageEntry) -> int:
    match entry:
        case e.UserMessage():
            return len(entry.text) + sum(len(file.text) for file in entry.attachments)
        case e.AssistantMessage():
            return len(entry.text) + sum(len(call.arguments) for call in entry.calls)
        case e.ToolResult():
            return len(entry.text)
        case e.Recalled():
            return sum(len(passage.text) for passage in entry.passages)


def _is_settled(exchange: list[e.MessageEntry]) -> bool:
    """Whether it is logged and has all its results, and so will never be rendered otherwise."""
    return exchange[-1].seq < UNSENT and all(result for _, result in pair_up(exchange))
