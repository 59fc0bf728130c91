"""Keeps a test away from the user's settings, keys, keyring and running servers."""

import os
import socket

import pytest

_SUFFIXES = ("_API_KEY", "_API_TOKEN", "_BASE_URL", "_ENDPOINT", "_HOST", "_PROXY")


@pytest.fixture(autouse=True)
def home(monkeypatch, tmp_path):
    for name in list(os.environ):
        if name.upper().endswith(_SUFFIXES):
            monkeypatch.delenv(name)
    monkeypatch.delenv("CTXCHAT_MODELS", raising=False)
    monkeypatch.setenv("CTXCHAT_HOME", str(tmp_path / "home"))
    monkeypatch.setenv("PYTHON_KEYRING_BACKEND", "keyring.backends.fail.Keyring")
    with socket.socket() as unanswered:  # bound but not listening, so connecting is refused
        unanswered.bind(("127.0.0.1", 0))
        # With one server's address given, no usual port is tried.
        monkeypatch.setenv("OLLAMA_HOST", f"http://127.0.0.1:{unanswered.getsockname()[1]}")
        yield tmp_path / "home"
