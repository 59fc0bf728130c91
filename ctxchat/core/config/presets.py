"""The providers that ctxchat knows by name, and which of them a model's name means."""

from typing import Any, Literal

from msgspec import field
from msgspec.structs import replace

from ctxchat.core.config.settings import DialectName, ProviderSettings, Settings
from ctxchat.core.errors import NoModelError, UsageError
from ctxchat.core.messages import Value

COMPATIBLE = "compatible"  # any server given by its address alone
EMBEDDED = "local"
WORKSPACE_HEADER = "anthropic-workspace-id"  # needed with a key that spans several workspaces
REPETITION_PENALTY = {"repeat_penalty": "repetition_penalty"}
_FAMILIES = {"claude-": "anthropic", "gpt-": "openai", "gemini-": "gemini"}

# How a request asks for reasoning. "effort" is the dialect's standard field.
Reasoning = Literal["off", "effort", "template", "openrouter", "deepseek", "gemini", "budget"]


class Quirks(Value, frozen=True):
    """The dialect that a provider speaks, and where it departs from that dialect's standard."""

    dialect: DialectName = "chat"
    reasoning: Reasoning = "effort"
    always_reasons: bool = False  # effort "none" is refused, so it becomes "low"
    cap_field: Literal["max_tokens", "max_completion_tokens"] = "max_tokens"
    asks_for_usage: bool = True  # False where `stream_options` is refused
    mutes_tools: bool = True  # `tool_choice: "none"` works, and keeps the prompt cache
    marks_cache: bool = True  # Anthropic's top-level `cache_control`, which some gateways refuse
    needs_reasoning: bool = False  # assistant messages must carry `reasoning_content`
    signs_calls: bool = False  # Gemini's thought signatures
    images_in_results: bool = False  # a tool message may hold images
    renames: dict[str, str] = field(default_factory=dict)  # its own fields for sampling settings
    extra: dict[str, Any] = field(default_factory=dict)  # fields added to every request


class Preset(Value, frozen=True):
    """A provider as it is before the user's settings and environment are applied."""

    title: str
    base_url: str = ""
    key_variables: tuple[str, ...] = ()  # the first that is set wins
    url_variable: str = ""
    default_model: str = ""
    hosted: bool = False  # it needs a key, and its limits do not change with a restart
    suffix: str = ""  # what an address has to end in, where that is certain
    key_header: str = "Authorization"
    header_variables: dict[str, str] = field(default_factory=dict)  # for headers, if they are set
    lists_limits: bool = True  # its list of models states their windows
    counts: bool = True  # it has its dialect's route for counting tokens
    quirks: Quirks = Quirks()


PRESETS = {
    "anthropic": Preset(
        "Anthropic",
        "https://api.anthropic.com/v1",
        ("ANTHROPIC_API_KEY",),
        "ANTHROPIC_BASE_URL",
        "claude-sonnet-5-6",
        hosted=True,
        suffix="/v1",
        header_variables={WORKSPACE_HEADER: "ANTHROPIC_WORKSPACE_ID"},
        quirks=Quirks("anthropic"),
    ),
    "openai": Preset(
        "OpenAI",
        "https://api.openai.com/v1",
        ("OPENAI_API_KEY",),
        "OPENAI_BASE_URL",
        "gpt-6.2-sol",
        hosted=True,
        lists_limits=False,
        quirks=Quirks("responses", cap_field="max_completion_tokens"),
    ),
    "gemini": Preset(
        "Gemini",
        "https://generativelanguage.googleapis.com/v1beta/openai",
        ("GOOGLE_API_KEY", "GEMINI_API_KEY"),
        default_model="gemini-3.8-flash",
        hosted=True,
        quirks=Quirks(reasoning="gemini", always_reasons=True, mutes_tools=False, signs_calls=True),
    ),
    "openrouter": Preset(
        "OpenRouter",
        "https://openrouter.ai/api/v1",
        ("OPENROUTER_API_KEY",),
        default_model="anthropic/claude-sonnet-5.6",
        hosted=True,
        quirks=Quirks(
            reasoning="openrouter",
            mutes_tools=False,
            renames=REPETITION_PENALTY,
            # Small endpoints otherwise cut the middle out of a long prompt without a word.
            extra={"plugins": [{"id": "context-compression", "enabled": False}]},
        ),
    ),
    "deepseek": Preset(
        "DeepSeek",
        "https://api.deepseek.com/v1",
        ("DEEPSEEK_API_KEY",),
        default_model="deepseek-flash",
        hosted=True,
        lists_limits=False,
        quirks=Quirks(reasoning="deepseek", mutes_tools=False, needs_reasoning=True),
    ),
    "groq": Preset(
        "Groq",
        "https://api.groq.com/openai/v1",
        ("GROQ_API_KEY",),
        default_model="openai/gpt-oss-120b",
        hosted=True,
        quirks=Quirks(cap_field="max_completion_tokens", mutes_tools=False),
    ),
    "mistral": Preset(
        "Mistral",
        "https://api.mistral.ai/v1",
        ("MISTRAL_API_KEY",),
        default_model="mistral-medium-latest",
        hosted=True,
        quirks=Quirks(
            asks_for_usage=False, images_in_results=True, renames={"seed": "random_seed"}
        ),
    ),
    "azure": Preset(
        "Azure OpenAI",
        key_variables=("AZURE_OPENAI_API_KEY",),
        url_variable="AZURE_OPENAI_ENDPOINT",
        hosted=True,
        suffix="/openai/v1",
        key_header="api-key",
        lists_limits=False,
        counts=False,
        quirks=Quirks("responses", cap_field="max_completion_tokens"),
    ),
    "ollama": Preset(
        "Ollama",
        "http://127.0.0.1:11434",
        ("OLLAMA_API_KEY",),
        "OLLAMA_HOST",
        quirks=Quirks("ollama"),
    ),
    "lmstudio": Preset("LM Studio", "http://127.0.0.1:1234/v1", ("LM_API_TOKEN",)),
    "llamacpp": Preset("llama.cpp", "http://127.0.0.1:8080/v1", ("LLAMA_API_KEY",)),
    "vllm": Preset("vLLM", "http://127.0.0.1:8000/v1", ("VLLM_API_KEY",)),
    COMPATIBLE: Preset("The server", key_variables=("CTXCHAT_API_KEY",)),
    EMBEDDED: Preset("The local model"),
}


def known_providers(settings: Settings) -> dict[str, Preset]:
    """The presets with the user's changes, and the user's own providers."""
    own = {name: _configured(name, section) for name, section in settings.providers.items()}
    return PRESETS | own


def _configured(name: str, section: ProviderSettings) -> Preset:
    preset = PRESETS.get(name, Preset(name))
    if section.api_key_env:
        preset = replace(preset, key_variables=(section.api_key_env,))
    if section.dialect:
        preset = replace(preset, quirks=replace(preset.quirks, dialect=section.dialect))
    return preset


def split_model(settings: Settings, model: str) -> tuple[str, str]:
    """The provider and the model's name there; the name is empty if the server is to say."""
    known, model = known_providers(settings), model.strip()
    name = model.partition("/")[2]
    if provider := _named_provider(settings, model):
        return provider, name or known[provider].default_model
    own = main_provider(settings)
    if own == COMPATIBLE:
        return COMPATIBLE, model
    if not model:
        raise NoModelError("No model is chosen. Give one with --model PROVIDER/NAME.")
    if provider := _family(model) or (None if name else own):
        return provider, model
    raise UsageError(
        f"No provider is known for the model {model!r}. Write it as PROVIDER/NAME, with one of "
        f"{', '.join(sorted(known))}, or give the server's address with --base-url."
    )


def main_provider(settings: Settings) -> str | None:
    """The provider that the top-level address and key variable belong to."""
    unnamed = COMPATIBLE if settings.base_url else _family(settings.model)
    return _named_provider(settings, settings.model) or unnamed


def _named_provider(settings: Settings, model: str) -> str | None:
    head = model.strip().partition("/")[0].lower()
    return next((name for name in known_providers(settings) if name.lower() == head), None)


def _family(model: str) -> str | None:
    return next((to for start, to in _FAMILIES.items() if model.startswith(start)), None)


def key_variables(settings: Settings) -> frozenset[str]:
    """Every environment variable that may hold a provider's key."""
    presets = (*PRESETS.values(), *known_providers(settings).values())
    names = {name for preset in presets for name in preset.key_variables}
    return frozenset({*names, settings.api_key_env} - {""})
