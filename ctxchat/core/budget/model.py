"""What the budget needs to know about a model."""

from typing import Literal

from ctxchat.core.budget.limits import Limits
from ctxchat.core.messages import Value

Encoding = Literal["cl100k_base", "o200k_base"]
ImageFormula = Literal["patches", "tiles", "claude", "gemini"]

DEFAULT_ENCODING: Encoding = "cl100k_base"


class Model(Value, frozen=True):
    """The facts about a model that decide how its requests are built and counted."""

    id: str  # PROVIDER/NAME, as `--model` takes it
    address: str
    limits: Limits
    encoding: Encoding | None = None  # only if it is known to be the model's own
    counter: Literal["local", "remote"] | None = None  # where its exact counter runs, if any
    tools: bool = True
    images: ImageFormula | None = "patches"  # None if it cannot see images
    needs_reasoning: bool = False  # earlier replies' plain reasoning is sent back
    short_call_ids: bool = False  # it takes only tool call ids of nine letters or digits
    local: bool = False  # its server takes one request at a time, and reports progress

    @property
    def vocabulary(self) -> Encoding:
        """The bundled vocabulary that its texts are weighed with."""
        return self.encoding or DEFAULT_ENCODING
