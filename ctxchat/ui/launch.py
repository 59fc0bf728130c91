"""Starts the terminal app, and sees that the chat is closed however it ends."""

import asyncio
import gc
import os
import sys
from collections.abc import Mapping
from contextlib import suppress

from ctxchat.compat.lean_import import lean_textual
from ctxchat.core.chat import Chat
from ctxchat.core.text import visible
from ctxchat.core.user_input import UserInput
from ctxchat.ui.attention import RESTORE_TITLE

ESCAPE_WAIT_MS = 25  # for the rest of an escape sequence, before a lone ESC counts as the key
MOST_FRAMES = 500  # a second; streams pace themselves, and a lone change should not wait a frame
THREAD_SLICE = 0.001  # a key passes between threads several times, and may wait this long at each


def run(chat: Chat, first: UserInput | None = None, pick: bool = False) -> int:
    """`first` is sent as the first message, and `pick` opens the session picker at once."""
    # Textual reads these variables once, as it is imported.
    if not wants_kitty_keys(chat.settings.ui.kitty_keys, os.environ):
        os.environ["TEXTUAL_DISABLE_KITTY_KEY"] = "1"
    os.environ.setdefault("ESCDELAY", str(ESCAPE_WAIT_MS))
    os.environ.setdefault("TEXTUAL_FPS", str(MOST_FRAMES))
    sys.setswitchinterval(THREAD_SLICE)
    gc.disable()  # until the first frame: imports make many objects and no garbage
    asyncio.run(_serve(chat, first, pick))
    return 1 if chat.unsaved else 0


def wants_kitty_keys(setting: bool | None, environment: Mapping[str, str]) -> bool:
    """The protocol tells Shift+Enter from Enter, but breaks input methods in iTerm2."""
    if setting is not None:
        return setting
    iterm = (
        environment.get("TERM_PROGRAM") == "iTerm.app" or environment.get("LC_TERMINAL") == "iTerm2"
    )
    return not iterm


async def _serve(chat: Chat, first: UserInput | None, pick: bool) -> None:
    with lean_textual():
        from ctxchat.ui.app import ChatApp

    app = ChatApp(chat, first, pick=pick)
    app.quit_on_signals()
    try:
        await app.run_async()
    finally:
        if chat.settings.ui.notify and app.attention.window_title:
            with suppress(OSError):  # The terminal may be gone.
                os.write(2, RESTORE_TITLE.encode())
        try:
            await chat.close()
            # With --no-session the draft is not kept, so neither is a picture that it names.
            draft = chat.stored.state("draft") if chat.store.folder else ""
            app.main.composer.pictures.remove(draft)
        finally:
            _print_unsaved(chat.unsaved)
    if app.bug:
        raise app.bug
    if chat.stored.last_seq and chat.store.folder:
        print(f"To go on with this session: ctxchat --resume {chat.stored.id}", file=sys.stderr)


def _print_unsaved(texts: list[str]) -> None:
    """The terminal is the last place where the text can be kept."""
    if texts:
        advice = "Your unsent text could not be saved; the disk may be full. Copy it from here:"
        print(f"ctxchat: {advice}", *map(visible, texts), sep="\n\n", file=sys.stderr)
