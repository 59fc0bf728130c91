"""Finds a provider's key, and keeps keys out of what is shown."""

import os
import threading
import time
from collections.abc import Iterable

from ctxchat.core.config.presets import PRESETS
from ctxchat.core.errors import UsageError

KEYRING_SERVICE = "ctxchat"  # a key is stored under its provider's name
_SHORTEST_SECRET = 6  # replacing a placeholder such as "x" would garble every message
# Each question to a locked keyring opens a dialog, so one that stayed locked is not asked again.
_LEFT_ALONE_SECONDS = 300
_left_alone_until: dict[object, float] = {}
_ASKING = threading.Lock()


def from_environment(variables: Iterable[str]) -> str:
    for variable in variables:
        if key := os.environ.get(variable, "").strip():
            return checked(key, variable)
    return ""


def from_keyring(provider: str) -> str:
    """Blocks, and imports keyring. Empty if there is no key or no keyring."""
    import keyring
    from keyring.errors import KeyringError, NoKeyringError

    with _ASKING:
        backend = keyring.get_keyring()
        if time.monotonic() < _left_alone_until.get(backend, 0):
            return ""
        try:
            key = keyring.get_password(KEYRING_SERVICE, provider) or ""
        except NoKeyringError:
            return ""
        except KeyringError:
            _left_alone_until[backend] = time.monotonic() + _LEFT_ALONE_SECONDS
            return ""
    return checked(key.strip(), f"The keyring's entry for {provider}")


def to_keyring(provider: str, key: str) -> None:
    """Blocks. An empty key removes the entry."""
    import keyring
    from keyring.errors import KeyringError

    try:
        if key:
            keyring.set_password(KEYRING_SERVICE, provider, key)
        else:
            keyring.delete_password(KEYRING_SERVICE, provider)
    except KeyringError:
        raise UsageError(
            "There is no unlocked keyring to keep the key in, and ctxchat writes no key to a file. "
            f"Quit, run export {PRESETS[provider].key_variables[-1]}=YOUR_KEY (put that line in "
            "your shell's profile to keep it), and start ctxchat again."
        ) from None
    _left_alone_until.clear()


def checked(value: str, source: str) -> str:
    if not (value.isascii() and value.isprintable()):
        raise UsageError(
            f"{source} holds a line break or another character that cannot be sent. Set it again."
        )
    return value


def scrub(text: str, secrets: Iterable[str]) -> str:
    for secret in sorted(secrets, key=len, reverse=True):
        if len(secret) >= _SHORTEST_SECRET:
            text = text.replace(secret, "[hidden]")
    return text
