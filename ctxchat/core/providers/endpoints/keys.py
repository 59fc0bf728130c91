"""Finds a provider's key, and keeps keys out of what is shown."""

import os
from collections.abc import Iterable

from ctxchat.core.errors import UsageError

KEYRING_SERVICE = "ctxchat"  # a key is stored under its provider's name
_SHORTEST_SECRET = 6  # replacing a placeholder such as "x" would garble every message


def from_environment(variables: Iterable[str]) -> str:
    for variable in variables:
        if key := os.environ.get(variable, "").strip():
            return checked(key, variable)
    return ""


def from_keyring(provider: str) -> str:
    """Blocks, and imports keyring. Empty if there is no key or no keyring."""
    import keyring
    from keyring.errors import KeyringError

    try:
        key = keyring.get_password(KEYRING_SERVICE, provider) or ""
    except KeyringError:
        return ""
    return checked(key.strip(), f"The keyring's entry for {provider}")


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
