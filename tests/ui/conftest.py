import contextlib

import pytest

from ctxchat.core.user_input import UserInput
from tests.support.mock import Mock
from tests.support.user import User, open_chat


@pytest.fixture
def folder(tmp_path):
    (tmp_path / "project").mkdir()
    return tmp_path / "project"


@pytest.fixture
def mock():
    with Mock(window=8192) as server:
        yield server


@pytest.fixture(autouse=True)
def no_system_clipboard(monkeypatch):
    """A test must not touch the clipboard of whoever runs it."""
    import pyperclip
    from PIL import ImageGrab

    def refuse(*_):
        raise pyperclip.PyperclipException

    monkeypatch.setattr(pyperclip, "copy", refuse)
    monkeypatch.setattr(ImageGrab, "grabclipboard", lambda: None)
    monkeypatch.delenv("NO_COLOR", raising=False)


@pytest.fixture
def start(mock, folder):
    """`async with start() as user:` is the real app on a real chat, talking to the mock."""
    from ctxchat.ui.app import ChatApp

    @contextlib.asynccontextmanager
    async def run(size=(80, 24), resume=None, connected=True, first=None, pick=False, **settings):
        settings = ({"model": mock.model, "base_url": mock.url} if connected else {}) | settings
        async with open_chat(folder, settings, resume) as chat:
            app = ChatApp(chat, first and UserInput.of(first), pick=pick)
            async with app.run_test(size=size) as pilot:
                user = User(app, pilot)
                await user.until(lambda: not connected or app.main.meter.reading)
                yield user

    return run
