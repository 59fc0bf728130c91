"""Every slash command, declared once with its handler.

A handler only reads its argument, calls the engine or the open session, and prints the result.
Dispatch, `/help`, completion and the palette all read `COMMANDS`. The first frame imports this
file, so whatever is slow to import is imported inside a handler.
"""

from __future__ import annotations

import re
from collections.abc import Awaitable, Callable, Iterable
from functools import partial
from typing import TYPE_CHECKING, get_args

from ctxchat.core.errors import UsageError
from ctxchat.core.events import QuitRequested, Reported, Screen, ScreenRequested
from ctxchat.core.messages import Effort, Value
from ctxchat.core.text import one_line
from ctxchat.core.threads import in_thread
from ctxchat.core.user_input import UserInput

if TYPE_CHECKING:
    from ctxchat.core.engine.engine import Engine
    from ctxchat.core.instructions import Skill

Handler = Callable[["Engine", UserInput], Awaitable[None]]

_NUMBER = re.compile(r"#?([0-9]{1,12})")
_ID_AND_TITLE = re.compile(r"([0-9a-f]{10})\s+(.+)", re.DOTALL)  # A partial id reads as a title.
_UNDER_WAY = "A compression is under way. Wait for it, or /compress cancel it first."


class Command(Value, frozen=True):
    """What there is to know about a command without running it."""

    name: str  # one or two words, without the slash
    arguments: str  # optional ones are in brackets
    summary: str
    waits: bool = False  # it changes the conversation, so it queues behind a running turn
    rewinds: bool = False  # it takes the newest turn back, so no later message may steer that turn
    read_only: bool = False  # without an argument it only shows, so an abbreviation may run it
    holds_input: bool = False  # it may open another session, so what is typed next waits for it

    @property
    def usage(self) -> str:
        return f"/{self.name} {self.arguments}".strip()

    @property
    def needs_argument(self) -> bool:
        return bool(self.arguments) and not self.arguments.endswith("]")


COMMANDS: list[Command] = []
HANDLERS: dict[str, Handler] = {}
ALIASES = {"exit": "quit", "new": "session new", "compact": "compress", "sessions": "session"}


def command(name: str, arguments: str, summary: str, **flags: bool) -> Callable[[Handler], Handler]:
    """Declares the function below as a command. The flags are the fields of `Command`."""

    def declare(handler: Handler) -> Handler:
        COMMANDS.append(Command(name, arguments, summary, **flags))
        HANDLERS[name] = handler
        return handler

    return declare


def is_built_in(name: str) -> bool:
    return ALIASES.get(name, name) in HANDLERS


def skill_commands(skills: Iterable[Skill]) -> list[Command]:
    """For /help and completion. A skill never takes the place of a built-in command."""
    usable = (skill for skill in skills if not is_built_in(skill.name))
    return [Command(skill.name, "[TEXT]", one_line(skill.description, 200)) for skill in usable]


def _number(word: str) -> int:
    if not (match := _NUMBER.fullmatch(word)):
        raise UsageError(f"“{one_line(word, 30)}” is not a message's number, such as 12.")
    return int(match[1])


def _opened(engine: Engine, screen: Screen, argument: str = "") -> bool:
    """Opens the screen in the app. With -p there is none, and the caller prints instead."""
    if engine.interactive:
        engine.events.emit(ScreenRequested(screen, argument))
    return engine.interactive


def _print(engine: Engine, lines: list[str], data: object, if_empty: str = "") -> None:
    engine.events.emit(Reported("\n".join(map(str.rstrip, lines)) or if_empty, data))


async def _only_in_the_app(screen: Screen, engine: Engine, argument: UserInput) -> None:
    if not _opened(engine, screen, argument.text):
        raise UsageError(f"/{screen} works only in the app. Start ctxchat without -p.")


@command("help", "", "Show commands and keys", read_only=True)
async def _help(engine: Engine, _: UserInput) -> None:
    if not _opened(engine, "help"):
        every = [*COMMANDS, *skill_commands(engine.session.skills)]
        _print(engine, [f"{each.usage:<27} {each.summary}" for each in every], every)


@command("model", "[NAME]", "Choose a model", read_only=True)
async def _model(engine: Engine, name: UserInput) -> None:
    if name:
        await engine.switch_model(name.text)
    elif not _opened(engine, "models"):
        from ctxchat.core.providers import catalog

        models = await catalog.models(engine.settings)
        lines = [f"{each.id:<50} {f'{each.window:,}' if each.window else ''}" for each in models]
        _print(engine, lines, models)


@command("effort", "[LEVEL]", "Set reasoning effort: none, low, medium, high", waits=True)
async def _effort(engine: Engine, level: UserInput) -> None:
    levels: dict[str, Effort] = {name: name for name in get_args(Effort)}
    if level and level.text.lower() not in levels:
        raise UsageError(f"The effort is one of {', '.join(levels)}.")
    effort = await engine.set_effort(levels.get(level.text.lower()))
    engine.events.notice(f"Reasoning effort: {effort or 'the model’s default'}.")


@command("context", "", "Inspect the next request", read_only=True)
async def _context(engine: Engine, _: UserInput) -> None:
    if not _opened(engine, "context"):
        from ctxchat.core.context.inspection import as_text

        inspection = await engine.session.inspect()
        engine.events.emit(Reported(as_text(inspection), inspection))


@command("cost", "", "Show what was spent, and what the next request costs", read_only=True)
async def _cost(engine: Engine, _: UserInput) -> None:
    from ctxchat.core.context.spending import as_table

    costs = await engine.session.costs()
    engine.events.emit(Reported(as_table(costs), costs))


@command("budget", "[N|max|reset]", "Show or set how large requests may grow", read_only=True)
async def _budget(engine: Engine, size: UserInput) -> None:
    from ctxchat.core.config.validation import tidy

    if size.text.lower() == "reset":
        engine.session.set_budget(None)
    elif size:
        engine.session.set_budget(tidy({"budget": size.text})["budget"])
    engine.events.emit(await engine.session.budget())


@command("compress", "[FOCUS]", "Summarise older turns now", waits=True)
async def _compress(engine: Engine, focus: UserInput) -> None:
    if not await engine.session.compress(focus.text):
        if focus:
            raise UsageError(_UNDER_WAY)  # An error hands the text back.
        engine.events.notice(_UNDER_WAY)


@command("compress offline", "", "Set older turns aside without a model", waits=True)
async def _compress_offline(engine: Engine, _: UserInput) -> None:
    if not await engine.session.compress(offline=True):
        engine.events.notice(_UNDER_WAY)


@command("compress cancel", "", "Stop the running compression")
async def _compress_cancel(engine: Engine, _: UserInput) -> None:
    await engine.session.cancel_compression()


@command("compress undo", "", "Bring back what the last compression removed", waits=True)
async def _compress_undo(engine: Engine, _: UserInput) -> None:
    await engine.session.undo_compression()


@command("summary", "", "Read the current summary", read_only=True)
async def _summary(engine: Engine, _: UserInput) -> None:
    engine.events.emit(engine.session.summary())


@command("summary edit", "[TEXT]", "Rewrite the summary", waits=True)
async def _summary_edit(engine: Engine, text: UserInput) -> None:
    if text:
        await engine.session.edit_summary(text.text)
    else:
        line = [
            UserInput.of("/summary edit"),
            UserInput.of(engine.session.summary_text(), "quoted"),
        ]
        engine.session.offer_for_review(UserInput.joined(line, " "))


@command("download", "", "Fetch the small model that lets recall go by meaning", waits=True)
async def _download(engine: Engine, _: UserInput) -> None:
    await engine.session.download_recall_model()


@command("pin", "[N|NOTE]", "Keep a message or a note verbatim for good")
async def _pin(engine: Engine, what: UserInput) -> None:
    text = what.text
    await engine.session.pin(_number(text) if _NUMBER.fullmatch(text) else text or None)


@command("pins", "", "List the pins", read_only=True)
async def _pins(engine: Engine, _: UserInput) -> None:
    pins = engine.session.pins
    lines = [f"#{pin.seq:<5} {one_line(pin.text, 70)}" for pin in pins]
    _print(engine, lines, pins, "Nothing is pinned. /pin keeps a message or a note.")


@command("unpin", "N", "Remove a pin")
async def _unpin(engine: Engine, number: UserInput) -> None:
    await engine.session.unpin(_number(number.text))


@command("drop", "N...", "Take messages out of the model's view", waits=True)
async def _drop(engine: Engine, numbers: UserInput) -> None:
    await engine.session.drop([_number(word) for word in numbers.text.replace(",", " ").split()])


@command("drop undo", "", "Bring back what the last drop removed", waits=True)
async def _drop_undo(engine: Engine, _: UserInput) -> None:
    await engine.session.undo_drop()


@command("diff", "", "Show what this session changed in files", read_only=True)
async def _diff(engine: Engine, _: UserInput) -> None:
    engine.events.emit(await engine.session.diff())


@command("undo", "", "Take back the last turn, with its changes to files", waits=True, rewinds=True)
async def _undo(engine: Engine, _: UserInput) -> None:
    await engine.session.undo()


@command("redo", "", "Bring back what the last /undo took", waits=True)
async def _redo(engine: Engine, _: UserInput) -> None:
    await engine.session.redo()


@command("retry", "", "Answer the last message again", waits=True, rewinds=True)
async def _retry(engine: Engine, _: UserInput) -> None:
    await engine.session.retry()


@command(
    "edit", "[N] [TEXT]", "Change a message of yours and go on from there", waits=True, rewinds=True
)
async def _edit(engine: Engine, text: UserInput) -> None:
    word, seq = next(iter(text.text.split(None, 1)), ""), None
    if _NUMBER.fullmatch(word):
        seq, text = _number(word), text.slice(len(word)).stripped()
    if text:
        await engine.session.edit(text, seq)
    else:
        message = await engine.session.own_message(seq)
        line = [UserInput.of(f"/edit {message.seq}"), message.input]
        engine.session.offer_for_review(UserInput.joined(line, " "))


@command("system", "[TEXT|reset]", "Show or set the system prompt", waits=True)
async def _system(engine: Engine, text: UserInput) -> None:
    if text:
        await engine.session.set_system_prompt("" if text.text.lower() == "reset" else text.text)
    else:
        prompt = engine.session.system_prompt()
        engine.events.emit(Reported(prompt, prompt))


@command("tools", "[on|off NAME]", "Show what tools cost, or switch one", read_only=True)
async def _tools(engine: Engine, argument: UserInput) -> None:
    if argument:
        switch, *names = argument.text.split()
        if switch.lower() not in ("on", "off") or not names:
            raise UsageError("Usage: /tools on NAME or /tools off NAME, for a tool or a server.")
        await engine.session.switch_tools(set(names), on=switch.lower() == "on")
    elif not _opened(engine, "tools"):
        costs = await engine.session.tool_costs()
        lines = [f"{c.tokens:>7,}  {c.state:<9}{c.name}  {c.problem or c.server}" for c in costs]
        _print(engine, lines, costs)


@command("clear", "", "Start a new session; this one stays stored", holds_input=True)
async def _clear(engine: Engine, _: UserInput) -> None:
    await engine.clear()


@command("approvals", "", "List what runs without asking", read_only=True)
async def _approvals(engine: Engine, _: UserInput) -> None:
    grants = await in_thread(engine.session.grants.listed)
    sources = {"session": "this session", "folder": "this folder", "settings": "tools.allow"}
    lines = [
        f"{n:>2}  {sources[g.source]:<14}{one_line(g.text, 300)}" for n, g in enumerate(grants, 1)
    ]
    hint = ["/approvals revoke N takes one back."] if grants else []
    _print(engine, lines + hint, grants, "Nothing has been allowed to run without asking.")


@command("approvals revoke", "N|RULE|all", "Take back a grant, so that it asks again")
async def _approvals_revoke(engine: Engine, which: UserInput) -> None:
    grants = await in_thread(engine.session.grants.listed)
    chosen = [
        grant
        for number, grant in enumerate(grants, 1)
        if which.text in (str(number), grant.text)
        or grant.text.endswith(f"({which.text})")
        or (which.text.lower() == "all" and grant.source != "settings")
    ]
    if not chosen:
        raise UsageError(f"There is no grant “{one_line(which.text, 60)}”. /approvals lists them.")
    await engine.session.grants.revoke(chosen)
    engine.events.notice(f"Revoked: {one_line(', '.join(grant.text for grant in chosen), 300)}")


@command("session", "", "Pick or search sessions", read_only=True)
async def _session(engine: Engine, _: UserInput) -> None:
    if not _opened(engine, "sessions"):
        await _session_list(engine, UserInput())


@command(
    "session new", "[--carry]", "Start afresh; --carry stops and runs /handoff", holds_input=True
)
async def _session_new(engine: Engine, flag: UserInput) -> None:
    if not flag:
        await engine.new_session()
    elif flag.text == "--carry":
        engine.session.check_not_empty()
        await engine.session.stop(quietly=True)
        engine.session.enqueue(UserInput.of("/handoff"), engine.hand_off)
    else:
        raise UsageError("Usage: /session new [--carry]")


@command("session list", "[TEXT]", "List or search sessions", read_only=True)
async def _session_list(engine: Engine, search: UserInput) -> None:
    found = await engine.list_sessions(search.text)
    lines = [session.line(with_preview=bool(search)) for session in found]
    _print(engine, lines, found, "No sessions found.")


@command("session resume", "[ID]", "Open another session", holds_input=True)
async def _session_resume(engine: Engine, session_id: UserInput) -> None:
    await (engine.resume(session_id.text) if session_id else _session(engine, session_id))


@command("session rename", "[ID] TITLE", "Rename this session, or another", holds_input=True)
async def _session_rename(engine: Engine, argument: UserInput) -> None:
    named = _ID_AND_TITLE.fullmatch(argument.text)
    await (engine.rename(named[2], named[1]) if named else engine.rename(argument.text))


@command("session fork", "[N]", "Go on in a copy, up to message N", holds_input=True)
async def _session_fork(engine: Engine, upto: UserInput) -> None:
    await engine.fork(_number(upto.text) if upto else None)


@command("session delete", "ID", "Delete a session for good", holds_input=True)
async def _session_delete(engine: Engine, session_id: UserInput) -> None:
    await engine.delete(session_id.text)


@command("handoff", "", "Start afresh from a summary that you review", waits=True)
async def _handoff(engine: Engine, _: UserInput) -> None:
    await engine.hand_off()


@command("export", "[FILE]", "Save this session as Markdown, or as .json")
async def _export(engine: Engine, name: UserInput) -> None:
    from ctxchat.core.store.transfer.exporting import export_to_file

    session = engine.session
    path = await in_thread(export_to_file, session.stored, session.folder, name.text)
    engine.events.notice(f"Exported to {path}.")


command("find", "[TEXT]", "Find in the transcript", read_only=True)(
    partial(_only_in_the_app, "find")
)
command("copy", "[N]", "Copy the last answer, or its Nth code block")(
    partial(_only_in_the_app, "copy")
)
command("theme", "[dark|light]", "Switch the colours")(partial(_only_in_the_app, "theme"))


@command("quit", "", "Leave ctxchat")
async def _quit(engine: Engine, _: UserInput) -> None:
    engine.events.emit(QuitRequested())
