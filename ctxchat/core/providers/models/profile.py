"""One model at one address: its limits and abilities, which refusals may correct."""

import re

from msgspec.structs import replace

from ctxchat.core.budget.limits import Limits
from ctxchat.core.budget.model import Model
from ctxchat.core.config.presets import REPETITION_PENALTY, Quirks
from ctxchat.core.errors import ContextOverflowError
from ctxchat.core.providers.dialects import DIALECTS
from ctxchat.core.providers.dialects.base import Dialect, Server
from ctxchat.core.providers.endpoints.endpoint import Endpoint
from ctxchat.core.providers.models import limits_cache
from ctxchat.core.providers.models.ceilings import Ceilings
from ctxchat.core.providers.models.facts import Chosen, Facts, Learned, look_up, rank_limits

_MISTRAL = re.compile("[sx]tral", re.IGNORECASE)  # its chat template checks ids, wherever it runs
_SMALLEST_WINDOW = 256
_STEP_DOWN = 0.75  # of a refused request's size, where the refusal names no limit


class Profile:
    """Merges what the server, the settings, the table and past refusals say about one model."""

    def __init__(
        self,
        endpoint: Endpoint,
        url: str,
        name: str,
        server: Server | None,
        stated: Facts,
        chosen: Chosen,
        learned: Learned,
    ) -> None:
        self.endpoint, self.url, self.name, self.server = endpoint, url, name, server
        self._stated, self._chosen, self._table = stated, chosen, _tabled(name, server)
        self.facts = stated.over(self._table)
        self.ceilings = Ceilings()
        self._learned = learned
        if self._learned.stated != stated.window:
            self._forget()
        self.quirks = self._quirks()
        self.counts = endpoint.preset.counts and self.dialect.can_count(server)
        self.tools = self.facts.tools is not False
        self.sees = self.facts.sees is not False

    @property
    def id(self) -> str:
        return f"{self.endpoint.provider}/{self.name}"

    @property
    def dialect(self) -> Dialect:
        return DIALECTS[self.quirks.dialect]

    @property
    def local(self) -> bool:
        return self.server in ("llama.cpp", "ollama", "lmstudio")

    @property
    def limits(self) -> Limits:
        known = rank_limits(self._learned, self._chosen, self._stated, self._table)
        return self.ceilings.over(known)

    def model(self) -> Model:
        near = self.server == "llama.cpp" or (self.server == "vllm" and self.endpoint.loopback)
        return Model(
            id=self.id,
            address=self.url,
            limits=self.limits,
            encoding=self.facts.encoding,
            counter=("local" if near else "remote") if self.counts else None,
            tools=self.tools,
            images=(self.facts.images or "patches") if self.sees else None,
            needs_reasoning=self.quirks.needs_reasoning,
            short_call_ids=bool(_MISTRAL.search(self.id)),
            local=self.local,
        )

    def learn_overflow(self, error: ContextOverflowError, sent: int) -> None:
        limits = self.limits
        if error.limit and error.limit >= _SMALLEST_WINDOW:
            # A limit at or above a stated window shows only that our count was low.
            if error.limit < limits.window or limits.source in ("table", "assumed"):
                self._remember(replace(self._learned, window=error.limit))
        elif self.server == "ollama":
            # We set its window ourselves, so it is our count that needs a margin, for now.
            room = max(min(sent, limits.room) * 9 // 10, _SMALLEST_WINDOW)
            self._learned = replace(self._learned, max_input=room)
        else:
            guess = min(int((sent + limits.reserve) * _STEP_DOWN), max(sent, limits.reserve))
            guess = min(max(guess, _SMALLEST_WINDOW), limits.window)
            self._remember(replace(self._learned, window=guess))

    def learn_largest_cap(self, cap: int) -> None:
        self._remember(replace(self._learned, max_output=cap))

    def adopt(self, quirks: Quirks) -> None:
        if quirks.needs_reasoning and not self.quirks.needs_reasoning:
            self._remember(replace(self._learned, needs_reasoning=True))
        self.quirks = quirks
        self.counts = self.counts and self.dialect.can_count(self.server)

    def _remember(self, learned: Learned) -> None:
        self._learned = learned
        limits_cache.update(self.url, self.name, learned=replace(learned, max_input=None))

    def _forget(self) -> None:
        """The server states a new window, so what was learned under the old one is void."""
        if self._learned == Learned():
            self._learned = Learned(self._stated.window)
        else:
            self._remember(Learned(self._stated.window))

    def _quirks(self) -> Quirks:
        quirks, facts = self.endpoint.preset.quirks, self.facts
        if self.server == "ollama":
            quirks = Quirks("ollama")
        elif self.server and self.endpoint.provider == "openai":
            quirks = Quirks()  # OPENAI_BASE_URL names a local server, whose best API this is
        if self.server == "vllm":
            quirks = replace(quirks, renames=REPETITION_PENALTY)
        if "claude" in self.name.lower():  # Its cache is lost when `tool_choice` changes.
            quirks = replace(quirks, mutes_tools=False)
        # An alias for a maker's latest model has a tilde before its name.
        if self.endpoint.provider == "openrouter" and re.match("~?anthropic/", self.name):
            quirks = replace(quirks, extra=quirks.extra | {"cache_control": {"type": "ephemeral"}})
        dialect = DIALECTS[quirks.dialect]
        if quirks.reasoning == "effort" and facts.reasoning in dialect.reasoning_styles:
            quirks = replace(quirks, reasoning=facts.reasoning)
        needs = quirks.needs_reasoning or facts.needs_reasoning or self._learned.needs_reasoning
        return replace(
            quirks,
            always_reasons=quirks.always_reasons or bool(facts.always_reasons),
            needs_reasoning=needs
            and dialect.returns_reasoning
            and quirks.reasoning != "openrouter",
        )


def _tabled(name: str, server: Server | None) -> Facts:
    """A local server decides the window itself, and its model may be called anything."""
    facts = look_up(name)
    return Facts(always_reasons=facts.always_reasons) if server else facts
