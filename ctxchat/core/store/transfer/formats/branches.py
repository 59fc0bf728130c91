"""Finds the branch that was last in use, in a conversation saved as a tree."""

from collections.abc import Mapping

from ctxchat.core.store.transfer.formats.conversation import MalformedError


def path_to(leaf: str | None, parents: Mapping[str, str | None]) -> list[str]:
    """From the root down."""
    path: list[str] = []
    while leaf is not None and leaf in parents:
        if len(path) == len(parents):
            raise MalformedError("its messages are each other's parents")
        path.append(leaf)
        leaf = parents[leaf]
    return path[::-1]
