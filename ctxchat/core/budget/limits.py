"""A model's limits, and the room they leave for a request."""

from typing import Literal

from ctxchat.core.messages import Value

LimitSource = Literal["plan", "learned", "setting", "server", "table", "assumed"]

LARGEST_DEFAULT_RESERVE = 32_000


class Limits(Value, frozen=True):
    """How many tokens a model takes, and where that figure came from."""

    window: int
    source: LimitSource
    max_input: int | None = None
    max_output: int | None = None
    chosen_reserve: int | None = None  # the user's `max_output`
    max_bytes: int | None = None  # of one request, once a provider has refused more
    max_images: int | None = None  # likewise

    @property
    def reserve(self) -> int:
        """The least that is kept free for the reply to a chat request."""
        wanted = self.chosen_reserve or min(self.window // 8, LARGEST_DEFAULT_RESERVE)
        return min(wanted, self.max_output or wanted)

    @property
    def room(self) -> int:
        """The most input that a chat request may hold."""
        return self.room_beside(self.reserve)

    def room_beside(self, output_cap: int) -> int:
        return min(self.max_input or self.window, self.window - output_cap)

    def cap_beside(self, input_tokens: int) -> int:
        """The output cap for so much input: what the window has left, unless the user chose one."""
        # A provider may count more than we do, and refuses if input and cap pass the window.
        left = self.window - input_tokens * 9 // 8 - 32
        largest = min(self.chosen_reserve or LARGEST_DEFAULT_RESERVE, self.max_output or left)
        return max(self.reserve, min(left, largest))
