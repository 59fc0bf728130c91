"""Tells a message from a `/command` and a `!command`, and passes each to the engine."""

import difflib
import re
from collections.abc import Awaitable, Callable
from functools import partial
from typing import TYPE_CHECKING, Literal

from ctxchat.core.commands.table import ALIASES, COMMANDS, HANDLERS, Command, is_built_in
from ctxchat.core.errors import CtxchatError, UsageError
from ctxchat.core.user_input import UserInput

__all__ = ["ALIASES", "dispatch", "is_shell", "kind_of", "parse"]

if TYPE_CHECKING:
    from ctxchat.core.engine.engine import Engine

# A path such as /usr/bin opens an ordinary message.
_COMMAND = re.compile(r"/(?:[A-Za-z-]*|[^\w\s/*][^\s/]?)(?:\s|\Z)")
_BY_NAME = {command.name: command for command in COMMANDS}


async def dispatch(engine: "Engine", given: UserInput, *, after_turn: bool = False) -> None:
    name = given.slash_word
    is_skill = name and not is_built_in(name) and await engine.session.has_skill(name)
    match "message" if is_skill else kind_of(given):
        case "message" if after_turn:
            engine.session.send(given)
        case "message":
            engine.session.steer(given)
        case "shell":
            engine.session.run_shell(given, given.text[1:].strip())
        case "command":
            await _giving_back(engine, given, partial(_start_command, engine, given))


async def _start_command(engine: "Engine", given: UserInput) -> None:
    command, argument = parse(given)
    work = partial(HANDLERS[command.name], engine, argument)
    if command.waits:
        # A script has no composer, and a draft of its refused command would only be in the way.
        engine.session.enqueue(
            given if engine.interactive else UserInput(), work, rewinds=command.rewinds
        )
    elif command.holds_input:
        await work()
    else:
        engine.spawn(_giving_back(engine, given, work))


async def _giving_back(
    engine: "Engine", given: UserInput, work: Callable[[], Awaitable[None]]
) -> None:
    """A command that is refused returns to the composer, to be corrected."""
    try:
        await work()
    except CtxchatError as error:
        engine.events.fail(error)
        if engine.interactive:
            engine.session.give_back(given)


def is_shell(text: str) -> bool:
    return text.startswith("!") and text[1:2] not in ("", "!", "[")


def kind_of(given: UserInput) -> Literal["message", "command", "shell"]:
    """Only a `/` or a `!` that the user typed makes a command."""
    start = given.typed_start
    if start.startswith("!") and is_shell(given.slice(0, 2).text):
        return "shell"
    if not _COMMAND.match(start):
        return "message"
    is_known = is_built_in(_first_word(start[1:])[0])
    # A pasted "/health answers 404" is no slip of the fingers.
    return "command" if is_known or given.parts[0].origin != "pasted_line" else "message"


def parse(given: UserInput) -> tuple[Command, UserInput]:
    """The command, whose every word was typed, and its argument."""
    start = given.typed_start
    first, rest = _first_word(start[1:])
    first = ALIASES.get(first, first)
    second, after = _first_word(rest)
    if command := _BY_NAME.get(f"{first} {second}"):
        rest = after
    elif not (command := _BY_NAME.get(first)):
        close = difflib.get_close_matches(first, _BY_NAME, 1)
        guess = f"Did you mean /{close[0]}? " if close else ""
        raise UsageError(
            f"There is no command /{first}. {guess}/help lists them; "
            "start with a space to send this as a message."
        )
    argument = given.slice(len(start) - len(rest)).stripped()
    if (command.needs_argument and not argument) or (argument and not command.arguments):
        forms = [
            c.usage
            for c in COMMANDS
            if c.name == command.name or c.name.startswith(f"{command.name} ")
        ]
        raise UsageError(f"Usage: {', '.join(forms)}")
    return command, argument


def _first_word(text: str) -> tuple[str, str]:
    word, rest, *_ = [*text.split(None, 1), "", ""]
    return word.lower(), rest
