"""Every setting, with its default and its bounds."""

from typing import Annotated, Any, Literal

from msgspec import Meta, Struct
from msgspec.structs import replace

from ctxchat.core.messages import Effort as Effort

Tokens = Annotated[int, Meta(ge=16, le=100_000_000)]
ChosenBudget = Annotated[int, Meta(ge=1000, le=100_000_000)] | Literal["max"]
Seconds = Annotated[float, Meta(gt=0, le=86_400)]
Trigger = Annotated[float, Meta(ge=0.1, le=1)]
Share = Annotated[float, Meta(ge=0, le=1)]
Penalty = Annotated[float, Meta(ge=-2, le=2)]
# Each name is a module in core/providers/dialects.
DialectName = Literal["chat", "responses", "anthropic", "ollama"]


class Section(Struct, frozen=True, forbid_unknown_fields=True):
    """A table of the settings file."""


class CompressSettings(Section, frozen=True):
    """When and how the conversation is compressed."""

    auto: bool = True
    trigger: Trigger = 0.8
    timeout: Seconds = 120
    offline_fallback: bool = False
    model: str = ""
    guidance: str = ""


class RecallSettings(Section, frozen=True):
    """How text that has left the context is brought back."""

    auto: bool = True
    share: Annotated[float, Meta(gt=0, le=0.5)] = 0.3
    model: str = "Xenova/all-MiniLM-L6-v2"  # empty for recall by words alone


class ToolSettings(Section, frozen=True):
    """Which tools may run without asking, and for how long."""

    enabled: bool = True
    allow: tuple[str, ...] = ()
    max_steps: Annotated[int, Meta(ge=1)] = 200
    shell_timeout: Seconds = 120


class FolderSettings(Section, frozen=True):
    """The rules that the user has saved for one working folder."""

    allow: tuple[str, ...] = ()


class ScreenSettings(Section, frozen=True):
    """The look of the app, and how it reads the keyboard."""

    theme: str = "dark"
    kitty_keys: bool | None = None  # unset: on, except in terminals where it breaks IME input
    notify: bool = True


class ProviderSettings(Section, frozen=True):
    """A provider of the user's own, or changes to a built-in one."""

    base_url: str = ""
    dialect: DialectName | None = None
    api_key_env: str = ""
    headers: dict[str, str] = {}


class Sampling(Section, frozen=True, kw_only=True):
    """How a model picks its words. What is unset is left to the provider."""

    temperature: Annotated[float, Meta(ge=0, le=5)] | None = None
    top_p: Share | None = None
    top_k: Annotated[int, Meta(ge=0, le=1_000_000)] | None = None
    min_p: Share | None = None
    frequency_penalty: Penalty | None = None
    presence_penalty: Penalty | None = None
    repeat_penalty: Annotated[float, Meta(gt=0, le=10)] | None = None
    seed: Annotated[int, Meta(ge=0, lt=2**63 - 1)] | None = None
    stop: tuple[str, ...] = ()


class ModelSettings(Sampling, frozen=True):
    """Overrides for one model. `max_output` is the reserve."""

    context_window: Tokens | None = None
    max_output: Tokens | None = None
    effort: Effort | None = None
    budget: ChosenBudget | None = None
    compress_auto: bool | None = None
    compress_trigger: Trigger | None = None
    compress_timeout: Seconds | None = None


class McpSettings(Section, frozen=True):
    """One MCP server, given by a command or by an address."""

    command: str = ""
    args: tuple[str, ...] = ()
    env: dict[str, str] = {}
    cwd: str = "~"  # not the working folder, from which `npx` or `python -m` would run code
    url: str = ""
    headers: dict[str, str] = {}
    timeout: Seconds = 60
    type: Literal["stdio", "http", "sse"] | None = None  # the transport to try first
    enabled: bool = True


class Settings(Sampling, frozen=True):
    """The whole settings file. docs/settings.md describes each field."""

    model: str = ""
    base_url: str = ""
    api_key_env: str = ""
    context_window: Tokens | None = None
    max_output: Tokens | None = None
    effort: Effort | None = None
    system: str = ""
    retries: Annotated[int, Meta(ge=0, le=20)] = 4
    budget: ChosenBudget | None = None
    compress: CompressSettings = CompressSettings()
    recall: RecallSettings = RecallSettings()
    tools: ToolSettings = ToolSettings()
    ui: ScreenSettings = ScreenSettings()
    providers: dict[str, ProviderSettings] = {}
    models: dict[str, ModelSettings] = {}
    mcp: dict[str, McpSettings] = {}
    folders: dict[str, FolderSettings] = {}

    def for_model(self, model_id: str) -> ModelSettings:
        """Its section goes by PROVIDER/NAME, or by the name alone."""
        name = model_id.partition("/")[2]
        return self.models.get(model_id) or self.models.get(name) or ModelSettings()

    def sampling_for(self, model_id: str) -> dict[str, object]:
        """The sampling settings that are set, with that model's own laid over the general ones."""
        return {
            name: value
            for section in (self, self.for_model(model_id))
            for name in Sampling.__struct_fields__
            if (value := getattr(section, name)) not in (None, ())
        }

    def budget_for(self, model_id: str) -> ChosenBudget | None:
        return self.for_model(model_id).budget or self.budget

    def compress_for(self, model_id: str) -> CompressSettings:
        """The compression settings, with that model's own laid over them."""
        own = self.for_model(model_id)
        chosen = {
            "auto": own.compress_auto,
            "trigger": own.compress_trigger,
            "timeout": own.compress_timeout,
        }
        return replace(self.compress, **{k: v for k, v in chosen.items() if v is not None})


class RunOptions(Struct, frozen=True):
    """What the command line asks of one run. No settings file can hold these."""

    system: str = ""  # stored with the session as /system would, at its next turn
    schema: dict[str, Any] | None = None  # a JSON Schema that the final reply must fit
