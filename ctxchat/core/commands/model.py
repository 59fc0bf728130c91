"""Commands about the model and what it is given: `/model`, `/effort`, `/system` and `/tools`."""

from __future__ import annotations

from typing import TYPE_CHECKING, get_args

from ctxchat.core import entries as e
from ctxchat.core.commands.screens import opened_screen
from ctxchat.core.config.settings import Effort
from ctxchat.core.context import preamble
from ctxchat.core.context.notices import about, what_takes_the_space
from ctxchat.core.errors import UsageError
from ctxchat.core.events import Noticed, Reported
from ctxchat.core.threads import in_thread

if TYPE_CHECKING:
    from ctxchat.core.engine.engine import Desk


async def choose(desk: Desk, name: str) -> None:
    if not name:
        if not opened_screen(desk, "models"):
            await _list_models(desk)
        return
    model = (await desk.models.switch(name)).model
    desk.open.touch()
    sized = await (await desk.open.sizers.chat()).size(desk.open.journal.view, for_the_gate=False)
    budget = sized.budget()
    desk.outlet.emit(Noticed(f"Now using {model.id}, with a window of {budget.window:,} tokens."))
    if not sized.fits:
        warning = (
            f"This chat takes {about(budget, budget.tokens)} tokens, and there is room for "
            f"{budget.room:,}. It is compressed when you send; "
            "switch back first and nothing changes."
        )
        desk.outlet.emit(Noticed(warning, "warning"))
    await in_thread(desk.remember_model, model.id)
    await desk.open.tasks.wait()  # a reply or a summary may still be using the old model
    await desk.models.close_retired()


async def _list_models(desk: Desk) -> None:
    from ctxchat.core.providers import catalog

    models = await catalog.models(desk.models.settings)
    lines = (f"{model.id:<50} {f'{model.window:,}' if model.window else ''}" for model in models)
    desk.outlet.emit(Reported("\n".join(map(str.rstrip, lines)), models))


async def set_effort(desk: Desk, level: str) -> None:
    provider = await desk.models.chat()
    levels: dict[str, Effort] = {name: name for name in get_args(Effort)}
    if level and level.lower() not in levels:
        raise UsageError(f"The effort is one of {', '.join(levels)}.")
    provider.effort = levels.get(level.lower(), provider.effort)
    desk.outlet.emit(Noticed(f"Reasoning effort: {provider.effort or 'the model’s default'}."))


async def system_prompt(desk: Desk, text: str) -> None:
    journal, given = desk.open.journal, desk.open.instructions
    if not text:
        prompt = preamble.system_prompt(journal.view, given.configured, given.project)
        desk.outlet.emit(Reported(prompt, prompt))
        return
    change = e.SystemPromptSet("" if text.lower() == "reset" else text)
    if change.text:
        sized = await (await desk.open.sizers.chat()).size(journal.view.then(change).bare())
        if not sized.fits:
            raise UsageError(f"That prompt leaves no room. {what_takes_the_space(sized.budget())}")
    journal.append(change)


async def tools(desk: Desk, argument: str) -> None:
    if not argument and opened_screen(desk, "tools"):
        return
    if not desk.interactive:
        await desk.calls.toolbox.ready()
    costs = await desk.tool_costs()
    if not argument:
        lines = (f"{c.tokens:>7,}  {c.state:<9}{c.name}  {c.problem or c.server}" for c in costs)
        desk.outlet.emit(Reported("\n".join(map(str.rstrip, lines)), costs))
        return
    switch, *names = argument.split()
    if switch.lower() not in ("on", "off") or not names:
        raise UsageError("Usage: /tools on NAME or /tools off NAME, for a tool or a server.")
    if unknown := set(names) - {name for cost in costs for name in (cost.name, cost.server)}:
        raise UsageError(f"There is no tool or server {min(unknown)}. /tools lists them.")
    now = desk.open.journal.view.tools
    off = set(now.off) | set(names) if switch.lower() == "off" else set(now.off) - set(names)
    desk.open.journal.append(e.ToolsChanged(tuple(sorted(off)), now.loaded))
