"""What the budget needs to know about a model, and what it charges for an image."""

from math import ceil
from typing import Literal, assert_never

from ctxchat.core.budget.limits import Limits
from ctxchat.core.messages import Image, Value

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


def image_tokens(image: Image, formula: ImageFormula) -> int:
    """By each provider's published formula."""
    match formula:
        case "patches":
            return ceil(_squares(image.width, image.height, 32) * 6 / 5)
        case "tiles":
            return 85 + 170 * _tiles(image.width, image.height)
        case "claude":
            return min(_squares(image.width, image.height, 28), 4_784)
        case "gemini":
            return 1_120
        case _:
            assert_never(formula)


def _squares(width: int, height: int, side: int) -> int:
    return ceil(width / side) * ceil(height / side)


def _tiles(width: int, height: int) -> int:
    scale = min(1, 2_048 / max(width, height, 1), 768 / max(min(width, height), 1))
    return _squares(max(round(width * scale), 1), max(round(height * scale), 1), 512)
