"""Pairs an open session with whichever models the chat has now, and their settings."""

from collections.abc import Callable
from functools import partial
from typing import TYPE_CHECKING

from msgspec.structs import replace

from ctxchat.core.config.settings import CompressSettings, Settings
from ctxchat.core.context import intake
from ctxchat.core.context.assembler import Instructions
from ctxchat.core.context.compression.summariser import Summariser
from ctxchat.core.context.journal import Journal
from ctxchat.core.context.model_client import ModelClient, SizedPrompt
from ctxchat.core.context.view import View
from ctxchat.core.engine.connections import Models
from ctxchat.core.entries import Recalled
from ctxchat.core.threads import in_thread
from ctxchat.core.tools.toolbox import Toolbox

if TYPE_CHECKING:
    from ctxchat.core.providers.provider import Provider


class Sizers:
    def __init__(
        self, journal: Journal, models: Models, toolbox: Toolbox, instructions: Instructions
    ) -> None:
        self._journal = journal
        self._models = models
        self._toolbox = toolbox
        self._instructions = instructions
        self._sizers: dict[str, ModelClient] = {}

    @property
    def settings(self) -> Settings:
        return self._models.settings

    async def chat(self) -> ModelClient:
        return self.of(await self._models.chat())

    async def summaries(self) -> ModelClient:
        return self.of(await self._models.summaries())

    def connected(self) -> ModelClient | None:
        return self.of(self._models.current) if self._models.current else None

    def of(self, provider: "Provider") -> ModelClient:
        role = "chat" if provider is self._models.current else "summaries"
        if role not in self._sizers or self._sizers[role].provider is not provider:
            self._sizers[role] = ModelClient(
                self._journal, provider, self._toolbox, self._instructions
            )
        return self._sizers[role]

    def serial(self, chat: ModelClient) -> bool:
        """Whether a summary and a chat request would have to share a server that takes one."""
        other = self._sizers.get("summaries")
        return chat.model.local and (other is None or other.model.address == chat.model.address)

    def compress_settings(self, client: ModelClient) -> CompressSettings:
        own = self.settings.for_model(client.model.id)
        chosen = {
            "auto": own.compress_auto,
            "trigger": own.compress_trigger,
            "timeout": own.compress_timeout,
        }
        return replace(self.settings.compress, **{k: v for k, v in chosen.items() if v is not None})

    def summariser(
        self, client: ModelClient, focus: str, progress: Callable[[str], None]
    ) -> Summariser:
        settings = self.compress_settings(client)
        guidance = " ".join(filter(None, [settings.guidance, focus and f"Focus on: {focus}"]))
        return Summariser(client, timeout=settings.timeout, guidance=guidance, progress=progress)

    async def recalled(
        self, view: View, question: str, client: ModelClient, sized: SizedPrompt
    ) -> tuple[Recalled, ...]:
        """`sized` is the request with the question in it."""
        if not self.settings.recall.auto:
            return ()
        trigger = self.compress_settings(client).trigger
        budget = intake.recall_budget(sized, self.settings.recall.share, trigger)
        find = partial(intake.recalled, self._journal.stored, view, question)
        # The budget is in estimated tokens, and the gate adds a margin to those.
        while found := await in_thread(find, budget, client.cost):
            if (await client.size(view.with_messages(found), for_the_gate=False)).fits:
                break
            budget //= 2
        return found
