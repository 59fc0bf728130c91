"""Imports Textual without the parts that ctxchat never uses, which take a tenth of its start."""

import sys
from collections.abc import Iterator
from contextlib import contextmanager
from types import ModuleType

# What Textual's app and themes import from its command palette, which ctxchat switches off.
_PALETTE_NAMES = (
    *("CommandListItem", "CommandPalette", "DiscoveryHit", "Hit", "Hits"),
    *("Provider", "SimpleProvider"),
)


@contextmanager
def lean_textual() -> Iterator[None]:
    """Within it, Textual finds an empty palette and no tree-sitter. Later imports get real ones."""
    palette = ModuleType("textual.command")
    vars(palette).update(dict.fromkeys(_PALETTE_NAMES, object))
    stand_ins = {"textual.command": palette, "tree_sitter": None}
    added = {name: module for name, module in stand_ins.items() if name not in sys.modules}
    sys.modules.update(added)  # type: ignore[arg-type]
    try:
        yield
    finally:
        for name in added:
            del sys.modules[name]
