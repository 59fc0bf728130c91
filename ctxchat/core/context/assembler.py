"""Builds the prompt for a view, redoing only what is new since the last one. Blocking."""

from functools import lru_cache

from msgspec.structs import replace

from ctxchat.core import entries as e
from ctxchat.core.budget.model import Model
from ctxchat.core.budget.weights import WeightCache
from ctxchat.core.context import preamble
from ctxchat.core.context.prompt import Prompt, opening, schema_text
from ctxchat.core.context.segments import UNSENT, Renderer, Segment
from ctxchat.core.context.view import View, exchanges, pair_up
from ctxchat.core.messages import Message, ToolSpec, Value
from ctxchat.core.tools.offering import Terms
from ctxchat.core.tools.toolbox import Toolbox

_SMALL_VOCABULARY = 1.2  # how much more than ours a small model's tokenizer makes of a schema


class Instructions(Value, frozen=True):
    configured: str
    project: str


class _Base(Value, frozen=True):
    """A prompt that later ones extend, for as long as only `said` grows."""

    made_for: tuple[View, Model, str, tuple[ToolSpec, ...]]
    messages: tuple[e.MessageEntry, ...]
    prompt: Prompt
    call_ids: frozenset[str]


class Assembler:
    def __init__(
        self, weight_cache: WeightCache, toolbox: Toolbox, instructions: Instructions
    ) -> None:
        self.weight_cache = weight_cache
        self._toolbox = toolbox
        self._instructions = instructions
        self._base: _Base | None = None
        self._nominal = lru_cache(maxsize=2048)(self._nominal_tokens)

    def assemble(self, view: View, model: Model) -> Prompt:
        base = self._base_for(view, model)
        groups = exchanges(view.messages[len(base.messages) :])
        settled = len(groups)
        while settled and not _settled(groups[settled - 1]):
            settled -= 1
        self._base = base = self._extended(base, groups[:settled], view, model)
        return self._extended(base, groups[settled:], view, model).prompt

    def tools_notice(self, view: View, model: Model) -> str:
        if not model.tools:
            return f"{model.id} takes no tools, so it chats without them."
        return self._toolbox.offer(self.tool_terms(view, model)).notice

    def tool_terms(self, view: View, model: Model) -> Terms:
        return Terms(
            room=model.limits.room,
            system_tokens=self._nominal(self._system(view)),
            cost=lambda spec: self._nominal(schema_text(spec)),
            off=view.tools.off,
            loaded=view.tools.loaded,
            narrowed=view.narrowed,
        )

    def _system(self, view: View) -> str:
        return preamble.system_prompt(
            view, self._instructions.configured, self._instructions.project
        )

    def _nominal_tokens(self, text: str) -> int:
        """Never calibrated, so that the tool set, and with it the prefix, stays put."""
        return round(self.weight_cache.weigh(text).tokens * _SMALL_VOCABULARY)

    def _base_for(self, view: View, model: Model) -> _Base:
        tools = self._toolbox.offer(self.tool_terms(view, model)).specs if model.tools else ()
        made_for = (replace(view, messages=()), model, self._system(view), tuple(tools))
        base = self._base
        if (
            base
            and base.made_for == made_for
            and view.messages[: len(base.messages)] == base.messages
        ):
            return base
        sections = [
            Segment(seq, "summary", name, Message("user", text))
            for seq, name, text in preamble.sections(view)
        ]
        prompt = opening(model, *made_for[2:], self.weight_cache).followed_by(
            sections, self.weight_cache
        )
        return _Base(made_for, (), prompt, frozenset())

    def _extended(
        self, base: _Base, groups: list[list[e.MessageEntry]], view: View, model: Model
    ) -> _Base:
        if not groups:
            return base
        ids = set(base.call_ids)
        renderer = Renderer(view, model, has_tools=bool(base.prompt.tools), ids=ids)
        segments = [segment for group in groups for segment in renderer.render(group)]
        said = base.messages + tuple(entry for group in groups for entry in group)
        return _Base(
            base.made_for,
            said,
            base.prompt.followed_by(segments, self.weight_cache),
            frozenset(ids),
        )


def _settled(exchange: list[e.MessageEntry]) -> bool:
    return exchange[-1].seq < UNSENT and all(result for _, result in pair_up(exchange))
