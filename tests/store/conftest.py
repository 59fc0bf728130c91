import json

import pytest

from ctxchat.core.store.transfer.importing import import_file


@pytest.fixture
def told():
    return []


@pytest.fixture
def load(store, tmp_path, told):
    """Imports bytes, or a value as JSON, and gives the new sessions."""

    def load(content):
        path = tmp_path / "input"
        path.write_bytes(content if isinstance(content, bytes) else json.dumps(content).encode())
        return [store.read(one) for one in import_file(store, path, tmp_path, told.append)]

    return load
