"""Which function carries out each command of the table."""

from collections.abc import Awaitable, Callable
from typing import TYPE_CHECKING

from ctxchat.core.commands import compressing, history, model, screens, sessions
from ctxchat.core.user_input import UserInput

if TYPE_CHECKING:
    from ctxchat.core.engine.engine import Desk

HANDLERS: dict[str, Callable[["Desk", str], Awaitable[None]]] = {
    "help": screens.show_help,
    "model": model.choose,
    "effort": model.set_effort,
    "context": screens.show_context,
    "compress": compressing.compress,
    "compress offline": compressing.offline,
    "compress cancel": compressing.cancel,
    "compress undo": compressing.undo,
    "summary": compressing.show_summary,
    "summary edit": compressing.edit_summary,
    "pin": history.pin,
    "pins": history.list_pins,
    "unpin": history.unpin,
    "drop": history.drop,
    "drop undo": history.undo_drop,
    "retry": history.retry,
    "system": model.system_prompt,
    "tools": model.tools,
    "session": sessions.pick,
    "session new": sessions.new,
    "session list": sessions.list_all,
    "session resume": sessions.resume,
    "session rename": sessions.rename,
    "session fork": sessions.fork,
    "session delete": sessions.delete,
    "handoff": sessions.hand_off,
    "export": sessions.export_to_file,
    "find": screens.only_on_screen("find"),
    "copy": screens.only_on_screen("copy"),
    "theme": screens.only_on_screen("theme"),
    "quit": screens.quit_app,
}


async def carry_out(desk: "Desk", name: str, argument: UserInput) -> None:
    if name == "edit":  # its argument becomes a message, so the origins matter
        await history.edit(desk, argument)
    else:
        await HANDLERS[name](desk, argument.text)
