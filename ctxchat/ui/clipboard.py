"""Hands text to the system clipboard, and says no more than is known about the outcome."""

from ctxchat.core.entries import Level
from ctxchat.core.text import counted


def copy_to_system(text: str, what: str) -> tuple[str, Level]:
    """Returns the message to show. Neither OSC 52 nor pyperclip's tools confirm a copy."""
    import pyperclip

    try:
        pyperclip.copy(text)
    except (pyperclip.PyperclipException, OSError):
        return f"Sent {what} to the terminal, unconfirmed: no system clipboard here", "warning"
    return f"Sent {what} to the clipboard ({counted(len(text), 'character')})", "info"
