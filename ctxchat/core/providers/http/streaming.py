"""Sends one request and streams its reply, with no second try."""

import asyncio
import time
from collections.abc import AsyncGenerator, AsyncIterator

from ctxchat.core.events import ReasoningDelta, TextDelta, Working
from ctxchat.core.messages import Purpose, Reply
from ctxchat.core.providers.dialects.reader import Reader
from ctxchat.core.providers.faults import Fault
from ctxchat.core.providers.http.client import Client
from ctxchat.core.providers.wire import MalformedError

_PAUSE = 0.010  # the most that anything is held back
_BODY_END = 0.016  # how long the end of a body is waited for, once its reply is whole
_CATCH_UP = 0.002  # for reading what gathered during a pause
_UNPACED = 16  # batches at the start, so that a short reply is never held back
_BULK = 16_384  # a batch of this many bytes shows that more is waiting


async def exchange(
    client: Client, url: str, body: list[bytes], reader: Reader, purpose: Purpose, silence: float
) -> AsyncGenerator[TextDelta | ReasoningDelta | Working | Reply, None]:
    """The connection is back in its pool, or closed, before the reply is given."""
    failure: Exception | None = None
    async with client.stream(url, body, purpose, silence) as chunks, _Batches(chunks) as batches:
        while not (reader.closed or failure) and (batch := await batches.next()):
            try:
                reader.feed(batch)
            except (Fault, MalformedError) as error:
                failure = error  # what came before it in this batch is still shown
            for delta in reader.take():
                yield delta
        if failure:
            raise failure
        await batches.drain()
        if not reader.closed:
            reader.finish()
    for delta in reader.take(last=True):
        yield delta
    yield reader.reply()


class _Batches:
    """Reads a fast stream in batches, since each read and delta costs far more than its bytes."""

    def __init__(self, chunks: AsyncIterator[bytes]) -> None:
        self._chunks = chunks
        self._gathered: list[bytes] = []
        self._arrived, self._reading = asyncio.Event(), asyncio.Event()
        self._batches, self._hurried, self._last = 0, False, 0.0

    async def __aenter__(self) -> "_Batches":
        self._reading.set()
        self._pump = asyncio.create_task(self._gather())
        self._pump.add_done_callback(lambda _: self._arrived.set())
        return self

    async def __aexit__(self, *_: object) -> None:
        self._pump.cancel()
        await asyncio.gather(self._pump, return_exceptions=True)

    async def next(self) -> bytes:
        """All that has arrived. A broken connection raises only once that has been handed out."""
        if self._hurried and not self._pump.done():
            await self._pause()
        while not self._gathered:
            if self._pump.done():
                self._pump.result()
                return b""
            self._arrived.clear()
            await self._arrived.wait()
        batch, now = b"".join(self._gathered), time.monotonic()
        self._gathered.clear()
        self._batches += 1
        close_behind = now - self._last < _PAUSE * 2
        self._hurried = close_behind and self._batches > _UNPACED and len(batch) < _BULK
        self._last = now
        return batch

    async def drain(self) -> None:
        """Gives the body a moment to end, for only then can its connection be used again."""
        await asyncio.wait([self._pump], timeout=_BODY_END)

    async def _pause(self) -> None:
        """Lets bytes gather in the socket, where they cost nothing."""
        self._reading.clear()
        await asyncio.sleep(_PAUSE)
        self._reading.set()
        # The pump first hands over the rest of a read from before the pause. Taking that for the
        # batch would leave every batch a whole pause behind the socket.
        await asyncio.sleep(0)
        self._arrived.clear()
        timer = asyncio.get_running_loop().call_later(_CATCH_UP, self._arrived.set)
        await self._arrived.wait()
        timer.cancel()

    async def _gather(self) -> None:
        async for chunk in self._chunks:
            self._gathered.append(chunk)
            self._arrived.set()
            if not self._reading.is_set():
                await self._reading.wait()
