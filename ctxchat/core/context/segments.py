"""Turns messages of the log into the segments of a prompt."""

import re
from collections.abc import Iterator, Sequence

import msgspec
from msgspec.structs import replace

from ctxchat.core import entries as e
from ctxchat.core.budget.model import Model, image_tokens
from ctxchat.core.budget.weights import Weight
from ctxchat.core.context.recall.text import render_passages
from ctxchat.core.context.system_prompt import date_note
from ctxchat.core.context.view import View, pair_up
from ctxchat.core.events import Category
from ctxchat.core.messages import Image, Message, ToolCall, Value
from ctxchat.core.text import one_line

# Entries that are sized before they are logged are numbered from here.
UNSENT = 1 << 40

# Without this, a model tends to answer the message and then abandon its task.
_STEERING = Message("user", "[Sent while you were working. Heed it, then go on.]")
_KEPT = Message("user", "[An earlier message of the user's, kept whole]")
_LONG_CALL = 400  # characters of arguments
_SHORT_ARGUMENT = 160
_USABLE_ID = re.compile(r"[A-Za-z0-9_-]{1,40}")
_SHORT_ID = re.compile(r"[A-Za-z0-9]{9}")


class Segment(Value, frozen=True):
    """A stretch of a prompt that the meter counts under one category."""

    seq: int  # 0 if it is no entry of the log
    part: Category
    label: str
    message: Message  # neighbours of one role are sent as one
    weight: Weight = Weight()
    made_on: str | None = None  # for signed reasoning, the only prefix that it is valid after

    @property
    def text(self) -> str:
        """All of the segment that is tokenised."""
        message = self.message
        calls = [f"{call.name} {call.arguments}" for call in message.calls]
        return "\n".join(filter(None, [message.reasoning, message.text, *calls]))


class Renderer:
    """Renders a view's exchanges in order, for one model."""

    def __init__(self, view: View, model: Model, *, has_tools: bool, ids: set[str]) -> None:
        self._view = view
        self._model = model
        self._has_tools = has_tools
        self._ids = ids

    def render(self, exchange: Sequence[e.MessageEntry]) -> Iterator[Segment]:
        for entry in exchange:
            match entry:
                case e.UserMessage():
                    yield from self._question(entry)
                case e.Recalled():
                    images = tuple(one.image for one in entry.passages if one.image)
                    message = Message("user", render_passages(entry.passages), images)
                    yield self._with_images(Segment(entry.seq, "recalled", "recalled", message))
                case e.AssistantMessage():
                    yield from self._reply(entry, pair_up(exchange))
                case e.ToolResult():
                    pass  # sent with its call; without one, no provider takes it

    def kept(self) -> Iterator[Segment]:
        """The large messages that outlast the cut. They come first, where they stay cached."""
        for entry in self._view.kept:
            yield Segment(entry.seq, "framing", "kept", _KEPT)
            yield from self._question(replace(entry, steers=False))

    def _question(self, entry: e.UserMessage) -> Iterator[Segment]:
        if note := date_note(entry, self._view):
            yield Segment(entry.seq, "framing", "date", Message("user", note))
        if entry.steers:
            yield Segment(entry.seq, "framing", "steering", _STEERING)
        for attached in entry.attachments:
            if entry.seq in self._view.cleared:
                message = Message("user", placeholder(attached.name, attached.ref, entry.seq))
            else:
                images = (attached.image,) if attached.image else ()
                message = Message("user", f"[Attached: {attached.name}]\n{attached.text}", images)
            yield self._with_images(Segment(entry.seq, "attachments", attached.name, message))
        if entry.text.strip():
            part: Category = "draft" if entry.seq >= UNSENT else "messages"
            yield Segment(entry.seq, part, "you", Message("user", entry.text))

    def _reply(
        self, entry: e.AssistantMessage, pairs: list[tuple[ToolCall, e.ToolResult | None]]
    ) -> Iterator[Segment]:
        calls = tuple(self._sendable(call, entry.seq, n) for n, (call, _) in enumerate(pairs))
        text = entry.text if entry.text.strip() else ""
        if not (text or calls):
            return
        if entry.seq in self._view.cleared:
            calls = tuple(_shrunk(call, entry.seq) if can_shrink(call) else call for call in calls)
            entry = replace(entry, replay=None)  # It was signed together with the whole calls.
        yield from self._reasoning(entry)
        if self._has_tools:
            message = Message("assistant", text, calls=calls)
        else:  # a chat template without tools would drop them without a word
            called = [f"[Called {call.name} with {call.arguments}]" for call in calls]
            message = Message("assistant", "\n".join(filter(None, [text, *called])))
        yield Segment(entry.seq, "messages", "assistant", message, Weight(calls=len(message.calls)))
        for call, (_, result) in zip(calls, pairs, strict=True):
            yield self._result(call, result)

    def _reasoning(self, entry: e.AssistantMessage) -> Iterator[Segment]:
        if entry.replay and entry.model == self._model.id:
            # It cannot be tokenised here. Without a figure of its own, the reply's bounds it.
            unshown = entry.usage.output - len(entry.text) // 6
            tokens = entry.usage.reasoning or max(unshown, len(entry.reasoning) // 3)
            message = Message("assistant", "", replay=entry.replay)
            weight = Weight(reasoning=tokens)
            yield Segment(entry.seq, "reasoning", "signed reasoning", message, weight, entry.prompt)
        if self._model.needs_reasoning and entry.reasoning:
            message = Message("assistant", "", reasoning=entry.reasoning)
            yield Segment(entry.seq, "reasoning", "reasoning", message)

    def _result(self, call: ToolCall, result: e.ToolResult | None) -> Segment:
        if result is None:
            message = Message("tool", "[No result is available.]", answers=call, failed=True)
        elif result.seq in self._view.cleared:
            message = Message("tool", placeholder("Output", result.ref, result.seq), answers=call)
        else:
            text = result.text if result.text.strip() else "[No output.]"
            message = Message("tool", text, result.images, answers=call)
            message = replace(message, failed=result.status != "ok")
        if not self._has_tools:
            message = Message("user", f"[Result of {call.name}]\n{message.text}", message.images)
        label = one_line(f"{call.name} {call.arguments}", 60)
        return self._with_images(Segment(result.seq if result else 0, "results", label, message))

    def _with_images(self, segment: Segment) -> Segment:
        images: tuple[Image, ...] = segment.message.images
        if not images:
            return segment
        if formula := self._model.images:
            tokens = sum(image_tokens(image, formula) for image in images)
            return replace(segment, weight=Weight(images=tokens))
        text = f"{segment.message.text}\n[An image, which this model cannot see.]"
        return replace(segment, message=replace(segment.message, text=text, images=()))

    def _sendable(self, call: ToolCall, seq: int, index: int) -> ToolCall:
        usable = _SHORT_ID if self._model.short_call_ids else _USABLE_ID
        kept = usable.fullmatch(call.id) and call.id not in self._ids
        call_id = call.id if kept else f"z{seq % 16**5:05x}{index:03x}"
        self._ids.add(call_id)
        name = re.sub(r"[^A-Za-z0-9_-]", "_", call.name)[:64] or "unnamed"
        return ToolCall(call_id, name, call.arguments if _is_object(call.arguments) else "{}")


def placeholder(what: str, ref: str, seq: int) -> str:
    ref = ref or f"msg-{seq}"
    return f'[{what} cleared to save space; recall(ref="{ref}") brings it back.]'


def can_shrink(call: ToolCall) -> bool:
    """The model reads its newest plan in its own call, so that one stays."""
    return len(call.arguments) > _LONG_CALL and call.name != "update_plan"


def _shrunk(call: ToolCall, seq: int) -> ToolCall:
    """Long arguments are left out, since a model might copy a placeholder into a file."""
    given = msgspec.json.decode(call.arguments, type=dict[str, msgspec.Raw])
    short = {name: value for name, value in given.items() if len(value) <= _SHORT_ARGUMENT}
    if short == given:
        return call
    note = {"cleared": placeholder("Long arguments", "", seq).replace('"', "'")}
    return replace(call, arguments=msgspec.json.encode({**short, **note}).decode())


def _is_object(arguments: str) -> bool:
    try:
        return isinstance(msgspec.json.decode(arguments), dict)
    except (msgspec.DecodeError, RecursionError):
        return False
