"""A view, assembled and weighed: everything a request needs but its output cap.

Every request is built here, from the log alone. So a prefix changes only when the view does,
and signed reasoning is left out wherever the prefix that it was made on has changed.
"""

import hashlib
import itertools
from collections.abc import Iterable, Sequence

import msgspec
from msgspec.structs import replace

from ctxchat.core.budget.model import Model
from ctxchat.core.budget.weights import Weight, WeightCache, total, weigh
from ctxchat.core.context.segments import UNSENT, Segment
from ctxchat.core.events import Category
from ctxchat.core.messages import Message, ToolSpec, Value
from ctxchat.core.tools.contract import Offer, Terms

NO_TOOLS = Offer(Terms(room=0, system_tokens=0, cost=lambda _: 0))

_BRIDGES = {
    (None, "assistant"): Message("user", "[The conversation so far follows.]"),
    # This is a plain sentence, since a small model copies a note in brackets as its next reply.
    ("tool", "user"): Message("assistant", "I have read the tool results."),
}
# This is no stock reply from the assistant, since small models copy that for every question.
_END_OF_HEAD = Message("user", "[End of the notes. The conversation goes on:]")
_MESSAGE = Weight(messages=1)
_OPENING = Weight(messages=1, requests=1)
_BLANK_LINE = Weight(tokens=1, size=2, newlines=2)


class Prompt(Value, frozen=True):
    """The text of a request in the order in which it is sent, with the weight of each part."""

    system: str
    offer: Offer
    segments: tuple[Segment, ...]
    parts: dict[Category, Weight]
    prefix_hashes: tuple[bytes, ...]  # of the prefix before each segment, and of the whole
    partial: bool = False  # far too large to send, so one segment stands in for its older messages

    @property
    def tools(self) -> tuple[ToolSpec, ...]:
        return self.offer.specs

    @property
    def weight(self) -> Weight:
        return total(self.parts.values())

    @property
    def prefix_hash(self) -> str:
        return self.prefix_hashes[-1].hex()

    def large_messages(self, least: int) -> dict[int, Weight]:
        """The user's messages and pins of at least that many tokens, attachments included."""
        if self.weight.tokens + self.weight.images < least:
            return {}
        weights: dict[int, Weight] = {}
        for segment in self.segments:
            if segment.label in ("you", "pin") or segment.part == "attachments":
                so_far = weights.get(segment.seq)
                weights[segment.seq] = so_far.plus(segment.weight) if so_far else segment.weight
        return {seq: w for seq, w in weights.items() if w.tokens + w.images >= least}

    def before(self, seq: int) -> "Prompt":
        """The prompt without the exchanges from that entry on."""
        later = (n for n, s in enumerate(self.segments) if s.seq >= seq and s.part != "summary")
        if (end := next(later, None)) is None:
            return self
        if end and (self.segments[end - 1].part, self.segments[end - 1].seq) == ("framing", 0):
            end -= 1
        parts: dict[Category, Weight] = {"framing": _OPENING}
        parts["system"], parts["tools"] = self.parts["system"], self.parts["tools"]
        segments, hashes = self.segments[:end], self.prefix_hashes[: end + 1]
        parts = _summed(parts, segments, None)
        return replace(self, segments=segments, parts=parts, prefix_hashes=hashes)

    def followed_by(self, segments: Sequence[Segment], cache: WeightCache) -> "Prompt":
        """The prompt with these segments added and weighed. Blocking."""
        added: list[Segment] = []
        hashes = [self.prefix_hashes[-1]]
        last = self.segments[-1] if self.segments else None
        for segment, key in _weighed(segments, cache):
            if bridge := _bridge(last, segment):
                [(last, bridge_key)] = _weighed([bridge], cache)
                added.append(last)
                hashes.append(_next_hash(hashes[-1], last, bridge_key))
            if segment.made_on not in (None, hashes[-1].hex()):
                continue
            added.append(segment)
            hashes.append(_next_hash(hashes[-1], segment, key))
            last = segment
        return replace(
            self,
            segments=self.segments + tuple(added),
            parts=_summed(self.parts, added, self.segments[-1] if self.segments else None),
            prefix_hashes=self.prefix_hashes + tuple(hashes[1:]),
        )

    def messages(self) -> tuple[Message, ...]:
        messages: list[Message] = []
        for role, run in itertools.groupby(self.segments, lambda segment: segment.message.role):
            segments = list(run)
            if role == "tool" or len(segments) == 1:
                messages.extend(segment.message for segment in segments)
            else:
                messages.append(_merged(segments))
        return tuple(messages)


def opening(model: Model, system: str, offer: Offer, cache: WeightCache) -> Prompt:
    """The prompt before its first message. Blocking."""
    tools = offer.specs
    texts = [system, *map(schema_text, tools)]
    keys = [cache.key(text) for text in texts]
    system_weight, *tool_weights = cache.weigh_all(texts, keys)
    parts: dict[Category, Weight] = {
        "system": system_weight,
        "tools": total([*tool_weights, Weight(toolsets=bool(tools))]),
        "framing": _OPENING,
    }
    return Prompt(system, offer, (), parts, (_hash(model.id.encode(), *keys),))


def schema_text(tool: ToolSpec) -> str:
    """As chat templates write it out, which is the longest way that providers count it."""
    wrapped = msgspec.json.encode({"type": "function", "function": tool})
    return msgspec.json.format(wrapped, indent=0).decode()


def _weighed(segments: Sequence[Segment], cache: WeightCache) -> list[tuple[Segment, bytes]]:
    texts = [segment.text for segment in segments]
    keys = [cache.key(text) for text in texts]
    kept = [n for n, segment in enumerate(segments) if segment.seq < UNSENT]
    known = cache.weigh_all([texts[n] for n in kept], [keys[n] for n in kept]) if kept else []
    weights = dict(zip(kept, known, strict=True))
    return [
        (
            replace(
                segment,
                weight=segment.weight.plus(weights.get(n) or weigh(text, cache.encoding)),
            ),
            key,
        )
        for n, (segment, text, key) in enumerate(zip(segments, texts, keys, strict=True))
    ]


def _bridge(last: Segment | None, segment: Segment) -> Segment | None:
    """A message that keeps the roles in an order that every chat template takes."""
    message = _BRIDGES.get((last.message.role if last else None, segment.message.role))
    if last and last.part == "summary" != segment.part and segment.message.role == "user":
        message = _END_OF_HEAD
    return Segment(0, "framing", "bridge", message) if message else None


def _next_hash(prefix_hash: bytes, segment: Segment, key: bytes) -> bytes:
    message = segment.message
    ids = [call.id.encode() for call in message.calls]
    return _hash(prefix_hash, message.role.encode(), key, *ids, *(i.data for i in message.images))


def _hash(*parts: bytes) -> bytes:
    return hashlib.sha256(b"\0".join(parts)).digest()[:12]


def _summed(
    parts: dict[Category, Weight], added: Iterable[Segment], last: Segment | None
) -> dict[Category, Weight]:
    weights = {part: [weight] for part, weight in parts.items()}
    role = last.message.role if last else None
    for segment in added:
        weights.setdefault(segment.part, []).append(segment.weight)
        shares_a_message = segment.message.role == role != "tool"
        weights["framing"].append(_BLANK_LINE if shares_a_message else _MESSAGE)
        role = segment.message.role
    return {part: total(each) for part, each in weights.items()}


def _merged(segments: list[Segment]) -> Message:
    messages = [segment.message for segment in segments]
    one_reply = len({segment.seq for segment in segments}) == 1
    return Message(
        messages[0].role,
        "\n\n".join(message.text for message in messages if message.text),
        images=tuple(image for message in messages for image in message.images),
        calls=messages[-1].calls,
        reasoning="\n\n".join(message.reasoning for message in messages if message.reasoning),
        replay=next((message.replay for message in messages if message.replay and one_reply), None),
    )
