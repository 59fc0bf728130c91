"""Finds a screen by its name, importing only that one."""

from typing import Literal, assert_never

from ctxchat.core.chat import Chat
from ctxchat.ui.composer.view import Composer
from ctxchat.ui.screens.sheet import Sheet

SheetName = Literal["help", "sessions", "models", "setup", "context", "tools", "palette"]


def sheet_for(name: SheetName, argument: str, chat: Chat, composer: Composer) -> Sheet:
    match name:
        case "help":
            from ctxchat.ui.screens.help import HelpSheet

            return HelpSheet(chat)
        case "sessions":
            from ctxchat.ui.screens.sessions import SessionSheet

            return SessionSheet(chat, argument)
        case "models":
            from ctxchat.ui.screens.models import ModelSheet

            return ModelSheet(chat, argument)
        case "setup":
            from ctxchat.ui.screens.setup import SetupSheet

            return SetupSheet(chat, composer)
        case "context":
            from ctxchat.ui.screens.inspector import InspectorSheet

            return InspectorSheet(chat)
        case "tools":
            from ctxchat.ui.screens.tools import ToolSheet

            return ToolSheet(chat)
        case "palette":
            from ctxchat.ui.screens.palette import PaletteSheet

            return PaletteSheet(chat, composer)
        case _:
            assert_never(name)
