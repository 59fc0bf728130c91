from contextlib import AsyncExitStack, closing

import pytest

from ctxchat.core.store.store import Store

pytest.register_assert_rewrite("tests.support", "tests.simulation.world")

# No test sees the user's settings, keys, keyring or running servers.
from tests.support.isolation import home  # noqa: E402, F401
from tests.support.talk import Talk  # noqa: E402


@pytest.fixture
def data(tmp_path):
    return tmp_path / "data"


@pytest.fixture
def store(data):
    with closing(Store(data)) as store:
        yield store


@pytest.fixture
def session(store, tmp_path):
    return store.create(tmp_path)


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
