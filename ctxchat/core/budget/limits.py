"""A model's limits, and the room they leave for a request."""

from typing import Literal

from ctxchat.core.messages import Value

LimitSource = Literal["learned", "setting", "server", "table", "assumed"]

LARGEST_DEFAULT_RESERVE = 32_000


class Limits(Value, frozen=True):
    """How many tokens a model takes, and where that figure came from."""

    window: int
    source: LimitSource
    max_input: int | None = None
    max_output: int | None = None
    chosen_reserve: int | None = None  # the user's `max_output`

    @property
    def reserve(self) -> int:
        """The output cap that a chat request carries."""
        wanted = self.chosen_reserve or min(self.window // 8, LARGEST_DEFAULT_RESERVE)
        return min(wanted, self.max_output or wanted)

    @property
    def room(self) -> int:
        """The most input that a chat request may hold."""
        return self.room_beside(self.reserve)

    def room_beside(self, output_cap: int) -> int:
        return min(self.max_input or self.window, self.window - output_cap)
