"""One request and its streamed reply, with no second try."""

from collections.abc import AsyncGenerator

from ctxchat.core.events import ReasoningDelta, TextDelta, Working
from ctxchat.core.messages import Purpose, Reply
from ctxchat.core.providers.dialects.reader import Reader
from ctxchat.core.providers.errors.faults import Fault
from ctxchat.core.providers.http.batching import Batches
from ctxchat.core.providers.http.client import Client
from ctxchat.core.providers.wire import MalformedError


async def exchange(
    client: Client, url: str, body: object, reader: Reader, purpose: Purpose, silence: float
) -> AsyncGenerator[TextDelta | ReasoningDelta | Working | Reply, None]:
    """The connection is back in its pool, or closed, before the reply is given."""
    failure: Exception | None = None
    async with client.stream(url, body, purpose, silence) as chunks, Batches(chunks) as batches:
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
