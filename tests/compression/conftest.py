from contextlib import AsyncExitStack

import pytest

from tests.support.talk import Talk


@pytest.fixture
async def start(tmp_path):
    """Starts a chat. Unless `refusals` is set, the strict mock must never have refused it."""
    strict = []
    async with AsyncExitStack() as stack:

        async def started(window=8192, *, refusals=False, **options):
            root = tmp_path / f"chat{len(list(tmp_path.iterdir()))}"
            talk = await stack.enter_async_context(Talk(root, window, **options))
            strict.extend([] if refusals else [talk])
            return talk

        yield started
    assert [seen.refusal for talk in strict for seen in talk.mock.refused] == []
