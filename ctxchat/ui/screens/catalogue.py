"""Finds a screen by its name, importing only that one."""

from typing import Literal, assert_never

from ctxchat.core.chat import Chat
from ctxchat.ui.composer.widget import Composer
from ctxchat.ui.screens.dialog import Dialog

SheetName = Literal["help", "sessions", "models", "setup", "context", "tools", "palette"]


def sheet_for(name: SheetName, argument: str, chat: Chat, composer: Composer) -> Dialog:
    match name:
        case "help":
            from ctxchat.ui.screens.help import HelpDialog

            return HelpDialog(chat)
        case "sessions":
            from ctxchat.ui.screens.sessions import SessionDialog

            return SessionDialog(chat, argument)
        case "models":
            from ctxchat.ui.screens.models import ModelDialog

            return ModelDialog(chat, argument)
        case "setup":
            from ctxchat.ui.screens.setup import SetupDialog

            return SetupDialog(chat, composer)
        case "context":
            from ctxchat.ui.screens.inspector import InspectorDialog

            return InspectorDialog(chat)
        case "tools":
            from ctxchat.ui.screens.tools import ToolDialog

            return ToolDialog(chat)
        case "palette":
            from ctxchat.ui.screens.palette import PaletteDialog

            return PaletteDialog(chat, composer)
        case _:
            assert_never(name)
