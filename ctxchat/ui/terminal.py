"""Where ctxchat departs from a stock Textual app: input, themes and signals."""

import asyncio
import os
import signal
import sys

from textual import events
from textual.app import App
from textual.driver import Driver

from ctxchat.compat.textual import QuietApp
from ctxchat.ui.theme import DARK, LIGHT, Colourless

THEMES = {theme.name: theme for theme in (DARK, LIGHT)}


class TerminalApp(QuietApp):
    """The base of the app, which knows the terminal but not the chat."""

    def __init__(self, theme: str) -> None:
        super().__init__()
        self.animation_level = "none"
        self.no_color = bool(os.environ.get("NO_COLOR"))
        self.set_colour_filter(Colourless() if self.no_color else None)
        for known in THEMES.values():
            self.register_theme(known)
        # Assigning to `theme` would parse and apply every style a second time.
        self.set_reactive(App.theme, theme if theme in THEMES else DARK.name)
        self.stylesheet.set_variables(self.get_css_variables())

    def get_driver_class(self) -> type[Driver]:
        if sys.platform == "win32":
            return super().get_driver_class()
        from ctxchat.ui import driver

        return driver.Driver

    async def on_event(self, event: events.Event) -> None:
        if isinstance(event, events.Paste):
            self.app_focus = True  # or a drop on an inactive window would reach no widget
        await super().on_event(event)

    def quit_on_signals(self) -> None:
        if sys.platform != "win32":
            for number in (signal.SIGTERM, signal.SIGHUP, signal.SIGINT):
                asyncio.get_running_loop().add_signal_handler(number, self._signalled, number)

    def _signalled(self, number: int) -> None:
        if number == signal.SIGHUP:  # writing to the lost terminal would fail
            os.dup2(os.open(os.devnull, os.O_WRONLY), 2)
        self.call_later(self.action_quit)
