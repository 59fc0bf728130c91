"""The boundary between the event loop and work that can block: SQLite, an index or a file."""

import asyncio
from collections.abc import Callable, Coroutine
from typing import Any, ParamSpec, TypeVar

P = ParamSpec("P")
T = TypeVar("T")


async def in_thread(work: Callable[P, T], /, *args: P.args, **kwargs: P.kwargs) -> T:
    """Cancelling the caller ends the wait, but the thread runs on."""
    return await asyncio.to_thread(work, *args, **kwargs)


async def uninterrupted(work: Coroutine[Any, Any, T]) -> T:
    """Runs the work to its end, and delays a cancellation until the caller's next `await`.

    A write cannot be taken back once its thread has begun, so the caller must learn its result.
    """
    caller, task, cancelled = asyncio.current_task(), asyncio.create_task(work), False
    assert caller
    while not task.done():
        try:
            await asyncio.wait([task])
        except asyncio.CancelledError:
            caller.uncancel()
            cancelled = True
    if cancelled:
        caller.cancel()
    return task.result()
