"""Writes request bodies for one model, and writes them differently after a refusal.

A refusal teaches one of three things. A limit lowers the output cap or the room. A quirk is a
server's way of spelling something, and holds for every request. A concession gives up something
that was asked for: it holds only for requests like the refused one, and only if it helped.
"""

import re
from collections.abc import Callable, Iterator
from typing import get_args

from msgspec.structs import replace

from ctxchat.core.budget import gate
from ctxchat.core.config.presets import Quirks
from ctxchat.core.errors import CeilingError
from ctxchat.core.messages import Effort, Message, Replay, Request, Value
from ctxchat.core.providers.dialects.base import Body, Target
from ctxchat.core.providers.endpoints.address import root_of
from ctxchat.core.providers.faults import Fault, any_of, first_number
from ctxchat.core.providers.http.explain import quote, reason_of, sentence
from ctxchat.core.providers.models.ceilings import Size
from ctxchat.core.providers.models.profile import Profile
from ctxchat.core.providers.wire import encode

_LEVELS: tuple[Effort, ...] = get_args(Effort)
_ROOMY_CAP = "roomy cap"  # an output cap above the reserve

_SIGNATURE = any_of(
    r"signature|bound to a different conversation|encrypted.content",
    r"required (following|'reasoning')|thinking.{0,60}cannot be modified",
    r"reasoning input|think(ing)? ?chunk|reasoning_details",
)
_REASONING = any_of(r"reasoning|thinking|\bthink\b|effort|chat_template_kwargs|extra_body")
_REASONING_SUMMARY = any_of(r"reasoning.summar|\bdisplay\b|include_thoughts")
_SCHEMA = any_of(
    r"response.?(format|schema|mime)|json.?(schema|mode)|structured.output|grammar",
    r"(text|output_config)\.format|output.format|invalid format|\bformat\b.{0,20}schema",
    r"schema.{0,20}\bformat\b",
)
_CAP_FIELD = any_of(r"max.?(completion|output|new)?.?tokens")
_LARGEST_CAP = re.compile(
    r"(?:at most|or equal to|\[1,|max_tokens: \d+ >|maximum (?:value )?(?:of|is)|<=) `?(\d{3,9})\b"
)


class Concession(Value, frozen=True):
    """What requests of one kind go without, because the model refused it."""

    left_out: frozenset[str] = frozenset()
    efforts: tuple[Effort | None, ...] = ()  # those tried in place of the wanted one, in order
    notices: tuple[tuple[str, str], ...] = ()  # what the user is told, after what it is about

    def without(self, name: str, notice: str = "") -> "Concession":
        return replace(self, left_out=self.left_out | {name}, notices=self._with(name, notice))

    def with_effort(self, effort: Effort | None, notice: str) -> "Concession":
        return replace(self, efforts=(*self.efforts, effort), notices=self._with("effort", notice))

    def _with(self, about: str, notice: str) -> tuple[tuple[str, str], ...]:
        return (*self.notices, (about, notice)) if notice else self.notices


class Draft(Value, frozen=True):
    """A request as it is to be tried next. Its input never grows, so it still fits the gate."""

    request: Request
    at_most: int  # its input tokens
    concession: Concession

    def capped(self, cap: int) -> "Draft":
        return replace(self, request=replace(self.request, max_output=cap))


class Writer:
    """Turns requests into bodies, and keeps what one model's refusals have taught."""

    def __init__(
        self, profile: Profile, sampling: dict[str, object], warn: Callable[[str], None]
    ) -> None:
        self._profile, self._sampling, self._warn = profile, sampling, warn
        self._concessions: dict[object, Concession] = {}
        self._refused_replays: set[int] = set()
        self._told: set[str] = set()

    def draft(self, request: Request, at_most: int) -> Draft:
        draft = Draft(request, at_most, self._concessions.get(_kind(request), Concession()))
        limits = self._profile.limits
        lean = _ROOMY_CAP in draft.concession.left_out
        return draft.capped(
            min(request.max_output, limits.reserve if lean else limits.max_output or limits.window)
        )

    def body(self, draft: Draft) -> Body:
        messages = tuple(map(self._with_usable_replay, draft.request.messages))
        request = replace(draft.request, messages=messages)
        return self._profile.dialect.body(request, self.target(draft))

    def target(self, draft: Draft) -> Target:
        profile, request, concession = self._profile, draft.request, draft.concession
        limits, quirks, left_out = profile.limits, profile.quirks, concession.left_out
        if "reasoning" in left_out:
            quirks = replace(quirks, reasoning="off")
        effort = concession.efforts[-1] if concession.efforts else request.effort
        return Target(
            profile.name,
            quirks,
            limits.window,
            limits.reserve,
            None if quirks.reasoning == "off" else effort,
            {field: self._sampling[name] for name, field in self._sampled(draft).items()},
            None if "schema" in left_out else request.schema,
            left_out,
            bool(profile.facts.reasons),
            profile.server,
            profile.url,
            root_of(profile.url),
        )

    def accepted(self, draft: Draft) -> None:
        """The provider took the draft, so whatever it goes without was rightly blamed."""
        self._concessions[_kind(draft.request)] = draft.concession
        fields = self._profile.dialect.sampling_fields
        lacking = [name for name in self._sampling if name not in fields]
        notices = [f"has no {name} setting, so it is left out." for name in lacking]
        for notice in (*notices, *dict(draft.concession.notices).values()):
            if notice not in self._told:
                self._told.add(notice)
                self._warn(f"{self._profile.id} {notice}")

    def amended(self, draft: Draft, fault: Fault, size: int) -> Draft | None:
        """What to try after the refusal of a body of `size` bytes; None if nothing would help.

        Raises CeilingError if only a smaller prompt can help.
        """
        if under := self._under_ceiling(draft, fault, size):
            return under
        refused = encode(self.body(draft))
        for amended in self._amendments(draft, fault):
            if encode(self.body(amended)) != refused:
                return amended
        return None

    def _under_ceiling(self, draft: Draft, fault: Fault, size: int) -> Draft | None:
        request, profile = draft.request, self._profile
        images = sum(len(message.images) for message in request.messages)
        lowered = profile.ceilings.learn(
            fault, Size(draft.at_most, request.max_output, size, images)
        )
        if not lowered:
            return None
        reason = reason_of(fault, profile.endpoint)
        if lowered.is_news:
            self._warn(f"{lowered.words} {reason}")
        cap = min(request.max_output, profile.limits.cap_beside(draft.at_most))
        helps = lowered.bounds_the_cap and cap < request.max_output
        if helps and gate.fits(draft.at_most, cap, profile.limits):
            return draft.capped(cap)
        raise CeilingError(reason)

    def _amendments(self, draft: Draft, fault: Fault) -> Iterator[Draft]:
        """The least change comes first. None is ever undone, so the retries end."""
        profile, request = self._profile, draft.request
        if fault.status == 404 and profile.dialect.fallback:
            elsewhere = profile.endpoint.provider == "openai" and not profile.endpoint.hosted
            if elsewhere and "model" not in fault.message.lower():
                profile.adopt(replace(profile.quirks, dialect=profile.dialect.fallback))
                yield draft
        elif fault.overflow:
            yield from self._without_roomy_cap(draft, fault)
        elif fault.status in (400, 422) and not fault.refused_tool(request.tools):
            if _SIGNATURE.search(fault.message):
                # Later reasoning is signed on the prefix without these, so they stay out for good.
                self._refused_replays |= {_hash(m.replay) for m in request.messages if m.replay}
                yield draft
            profile.adopt(_respelled(profile.quirks, fault.message))
            yield draft
            if _CAP_FIELD.search(fault.message):
                cap = first_number(_LARGEST_CAP, fault.message)
                if cap and cap < request.max_output:
                    profile.learn_largest_cap(cap)
                    yield draft.capped(cap)
                yield from self._without_roomy_cap(draft, fault)
            for concession in self._concessions_for(draft, fault):
                yield replace(draft, concession=concession)
        elif fault.status in (500, 501, None) and _SCHEMA.search(fault.message):
            # Local servers fail in this way on a schema that they can make no grammar of.
            yield replace(draft, concession=self._without_schema(draft, fault))

    def _without_roomy_cap(self, draft: Draft, fault: Fault) -> Iterator[Draft]:
        """A cap above the reserve is only a courtesy, so it goes before anything is compressed."""
        limits = self._profile.limits
        smaller_window = (fault.limit or limits.window) < limits.window
        too_long_anyway = (fault.tokens or 0) > limits.room or self._profile.server == "ollama"
        if fault.overflow and (smaller_window or too_long_anyway):
            return
        if not fault.limit:  # With the window confirmed, it was only this once that we miscounted.
            draft = replace(draft, concession=draft.concession.without(_ROOMY_CAP))
        yield draft.capped(min(draft.request.max_output, limits.reserve))

    def _concessions_for(self, draft: Draft, fault: Fault) -> Iterator[Concession]:
        concession, said = draft.concession, self._quoted(fault)
        words = f"{fault.message} {fault.param}".replace(self._profile.name, "")
        # Where two settings clash, the temperature is the one that people mean most.
        for name, field in reversed(self._sampled(draft).items()):
            if _names_setting(words, name, field):
                yield concession.without(name, f"refuses {name}, so it is left out. {said}")
        if _SCHEMA.search(words):
            yield concession.without("strict")
            yield self._without_schema(draft, fault)
        if "encrypted" in words.lower():
            yield concession.without("encrypted reasoning")
        if _REASONING_SUMMARY.search(words):
            yield concession.without("reasoning summary", f"will not show its reasoning. {said}")
        if _REASONING.search(words):
            wanted = draft.request.effort
            for effort in _other_efforts(wanted, words):
                if effort not in (wanted, *concession.efforts):
                    instead = f"it gets {effort}" if effort else "it decides for itself"
                    notice = f"refuses the effort {wanted or 'being unset'}, so {instead}."
                    yield concession.with_effort(effort, notice)
            yield concession.without("reasoning")

    def _without_schema(self, draft: Draft, fault: Fault) -> Concession:
        notice = f"cannot be held to the reply's schema. {self._quoted(fault)}"
        return draft.concession.without("schema", notice)

    def _quoted(self, fault: Fault) -> str:
        return f"It said: {sentence(quote(fault.message, self._profile.endpoint))}"

    def _sampled(self, draft: Draft) -> dict[str, str]:
        """The field that each sampling setting of this draft is sent in."""
        fields, renamed = self._profile.dialect.sampling_fields, self._profile.quirks.renames
        # A stop sequence that was chosen for the chat would cut a summary short.
        unsent = draft.concession.left_out | {"stop" if draft.request.purpose == "summary" else ""}
        return {
            name: renamed.get(name, field)
            for name, field in fields.items()
            if name in self._sampling and name not in unsent
        }

    def _with_usable_replay(self, message: Message) -> Message:
        """Signed reasoning goes back only in the dialect that read it, unless it was refused."""
        if not (replay := message.replay):
            return message
        refused = self._refused_replays and _hash(replay) in self._refused_replays
        own = replay.dialect == self._profile.quirks.dialect
        return message if own and not refused else replace(message, replay=None)


def _kind(request: Request) -> object:
    """Providers take a field beside one effort and not another, or only without tools."""
    return request.effort, bool(request.tools), bool(request.schema)


def _hash(replay: Replay) -> int:
    return hash(encode(replay.items))


def _names_setting(words: str, name: str, field: str) -> bool:
    spellings = (name, field, "penalty" if "penalty" in name and "_penalty" not in words else name)
    pattern = "|".join(spellings).replace("_", ".?")
    return bool(re.search(rf"\b({pattern})(.?sequences?)?\b", words, re.IGNORECASE))


def _other_efforts(wanted: Effort | None, words: str) -> list[Effort | None]:
    """The efforts to try, best first. A refusal often lists the ones that the model takes."""
    listed = [level for level in _LEVELS if re.search(rf"\b{level}\b", words) and level != wanted]
    off: list[Effort | None] = ["none"] if "none" in listed else []
    if not wanted:
        return off
    place = _LEVELS.index(wanted)
    # Of two that are as near, the higher comes first.
    nearest = sorted(listed, key=lambda level: abs(_LEVELS.index(level) - place - 0.1))
    if wanted == "none":
        return [*nearest[:1], "low", None]
    return [*(level for level in nearest if level != "none"), None, *off]


def _respelled(quirks: Quirks, message: str) -> Quirks:
    """The quirks with the change that the refusal asks for."""
    if "reasoning_content" in message:
        wanted = re.search(
            "missing|must be passed|must (have|carry|include)|required", message, re.I
        )
        return replace(quirks, needs_reasoning=True) if wanted else quirks
    if "thought_signature" in message:
        return replace(quirks, signs_calls=True)
    if "max_tokens" in message and "max_completion_tokens" in message:
        return replace(quirks, cap_field="max_completion_tokens")
    if "stream_options" in message:
        return replace(quirks, asks_for_usage=False)
    if "cache_control" in message:
        extra = {name: value for name, value in quirks.extra.items() if name != "cache_control"}
        return replace(quirks, marks_cache=False, extra=extra)
    if "tool_choice" in message:
        return replace(quirks, mutes_tools=False)
    return quirks
