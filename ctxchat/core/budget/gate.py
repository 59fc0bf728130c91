"""The one gate. A provider takes only an `Admitted` request, and only `admit` makes one."""

from typing import final

from ctxchat.core.budget.limits import Limits
from ctxchat.core.errors import DoesNotFitError
from ctxchat.core.messages import Request


@final
class _Seal:
    """Private to this module, so that nothing else can make an `Admitted`."""


@final
class Admitted:
    """Proof that this very request was counted and fits."""

    __slots__ = ("_at_most", "_request")

    def __init__(self, request: Request, at_most: int, seal: _Seal) -> None:
        if not isinstance(seal, _Seal):
            raise TypeError("only the gate admits a request")
        self._request, self._at_most = request, at_most

    @property
    def request(self) -> Request:
        return self._request

    @property
    def at_most(self) -> int:
        """The input tokens that it was judged by."""
        return self._at_most


def fits(at_most: int, output_cap: int, limits: Limits) -> bool:
    """`at_most` is the request's input tokens, plus the margin for any part that is estimated."""
    return at_most <= limits.room_beside(output_cap)


def admit(request: Request, at_most: int, limits: Limits) -> Admitted:
    if not fits(at_most, request.max_output, limits):
        room = limits.room_beside(request.max_output)
        raise DoesNotFitError(f"The request needs {at_most:,} tokens; there is room for {room:,}.")
    return Admitted(request, at_most, _Seal())
