"""Commands that open a screen in the app, and print the same with `-p`."""

from __future__ import annotations

from collections.abc import Awaitable, Callable
from typing import TYPE_CHECKING

from ctxchat.core.commands.table import COMMANDS
from ctxchat.core.context.inspection import as_text
from ctxchat.core.errors import UsageError
from ctxchat.core.events import QuitRequested, Reported, Screen, ScreenRequested

if TYPE_CHECKING:
    from ctxchat.core.engine.engine import Desk


def opened_screen(desk: Desk, screen: Screen, argument: str = "") -> bool:
    if desk.interactive:
        desk.outlet.emit(ScreenRequested(screen, argument))
    return desk.interactive


def only_on_screen(screen: Screen) -> Callable[[Desk, str], Awaitable[None]]:
    async def show(desk: Desk, argument: str) -> None:
        if not opened_screen(desk, screen, argument):
            raise UsageError(f"/{screen} works only in the app. Start ctxchat without -p.")

    return show


async def show_help(desk: Desk, _: str) -> None:
    if not opened_screen(desk, "help"):
        lines = (f"{command.usage:<28}{command.summary}" for command in COMMANDS)
        desk.outlet.emit(Reported("\n".join(lines), COMMANDS))


async def show_context(desk: Desk, _: str) -> None:
    if not opened_screen(desk, "context"):
        await desk.calls.toolbox.ready()
        inspection = await desk.inspect()
        desk.outlet.emit(Reported(as_text(inspection), inspection))


async def quit_app(desk: Desk, _: str) -> None:
    desk.outlet.emit(QuitRequested())
