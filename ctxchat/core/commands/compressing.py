"""`/compress` and `/summary`."""

from __future__ import annotations

from typing import TYPE_CHECKING

from ctxchat.core import entries as e
from ctxchat.core.context import preamble
from ctxchat.core.context.compression.compressor import Compressor, Kind
from ctxchat.core.errors import DoesNotFitError, UsageError
from ctxchat.core.events import Noticed, Reported
from ctxchat.core.threads import in_thread
from ctxchat.core.user_input import UserInput

if TYPE_CHECKING:
    from ctxchat.core.engine.engine import Desk

_MOMENT = 0.02  # seconds
_NO_SUMMARY = "There is no summary yet. /compress writes one."


async def compress(desk: Desk, focus: str) -> None:
    await _start(desk, "manual", focus)


async def offline(desk: Desk, _: str) -> None:
    await _start(desk, "offline", "")


async def _start(desk: Desk, kind: Kind, focus: str) -> None:
    compressor = desk.open.compressor
    await desk.open.sizers.chat()
    while compressor.running and not compressor.announced:
        await compressor.outcome(_MOMENT)
    if compressor.running:
        busy = "A compression is under way. Wait for it, or /compress cancel it first."
        if focus:
            raise UsageError(busy)  # which hands the text back
        desk.outlet.emit(Noticed(busy))
        return
    compressor.start(kind, focus)
    desk.open.tasks.spawn(_note_failure(desk, compressor))


async def _note_failure(desk: Desk, compressor: Compressor) -> None:
    if await compressor.outcome() == "failed":
        desk.outlet.exit_status = DoesNotFitError.exit_status


async def cancel(desk: Desk, _: str) -> None:
    if not desk.open.compressor.running:
        desk.outlet.emit(Noticed("No compression is running."))
        return
    desk.open.keeper.paused = True
    desk.open.compressor.cancel("It was cancelled.")


async def undo(desk: Desk, _: str) -> None:
    if not (target := desk.open.journal.view.undoable):
        raise UsageError("There is no compression to undo.")
    desk.open.keeper.paused = True
    desk.open.keeper.rewrite(e.Undone(target))


async def show_summary(desk: Desk, _: str) -> None:
    view = desk.open.journal.view
    text = "\n\n".join(text for *_, text in preamble.sections(view)) if view.digest else _NO_SUMMARY
    desk.outlet.emit(Reported(text, view.digest))


async def edit_summary(desk: Desk, text: str) -> None:
    if not (digest := desk.open.journal.view.digest):
        raise UsageError(_NO_SUMMARY)
    if not text:
        summary = UserInput.of(digest.summary, "quoted")
        desk.hand_over(UserInput.joined([UserInput.of("/summary edit"), summary], " "))
        return
    client = await desk.open.sizers.chat()
    tokens, limit = await in_thread(client.cost, text), client.model.limits.room // 3
    if tokens > limit:
        raise UsageError(f"That summary takes ~{tokens:,} tokens. Shorten it to {limit:,}.")
    desk.open.keeper.rewrite(e.SummaryEdited(text))
