"""Turns typed text into entries: its attachments, and the passages recalled for it. Blocking."""

from collections.abc import Callable
from pathlib import Path

from msgspec.structs import replace

from ctxchat.core import attachments
from ctxchat.core import entries as e
from ctxchat.core.context.model_client import ModelClient, SizedPrompt
from ctxchat.core.context.recall.automatic import Scope, recall
from ctxchat.core.context.segments import UNSENT
from ctxchat.core.context.truncation import shorten
from ctxchat.core.context.view import View
from ctxchat.core.store.session import StoredSession
from ctxchat.core.user_input import UserInput

ATTACHED_SHARE = 0.5  # of the room, for all of a message's files together
MOST_RECALLED = 6000


def user_message(
    given: UserInput, folder: Path, client: ModelClient, keep: Callable[[str], str]
) -> e.UserMessage:
    paths = attachments.mentions(given.typed, folder)
    files = [attachments.attach(path, folder, client.redactor) for path in paths]
    free = int(client.model.limits.room * ATTACHED_SHARE)
    fitted = {}
    # The smallest first, so that what they leave of their share goes to the larger ones.
    for done, place in enumerate(sorted(range(len(files)), key=lambda n: len(files[n].text))):
        shown, ref = shorten(files[place].text, free // (len(files) - done), client.cost, keep)
        seen = files[place].seen
        if shown != files[place].text:
            seen = tuple(file.unread() for file in seen)
        fitted[place] = replace(files[place], text=shown, ref=ref, seen=seen)
        free -= client.cost(shown)
    attached = tuple(fitted[place] for place in sorted(fitted))
    return e.UserMessage(given.text, attached, given.spans, seq=UNSENT)


def recall_budget(sized: SizedPrompt, share: float, trigger: float) -> int:
    """It stays under the trigger if it can, and otherwise leaves half of what is free."""
    room = sized.limits.room
    free = room - sized.count.at_most
    wanted = max(0.97 * trigger * room - sized.count.tokens, free / 2)
    return int(min(share * room, MOST_RECALLED, wanted, 0.8 * free))


def recalled(
    session: StoredSession, view: View, question: str, budget: int, cost: Callable[[str], int]
) -> tuple[e.Recalled, ...]:
    if not (view.digest or view.cleared or any(map(_is_partial, view.messages))):
        return ()
    passages = recall(session, question, _scope(view), budget, cost)
    return (e.Recalled(passages, seq=UNSENT + 1),) if passages else ()


def _is_partial(entry: e.MessageEntry) -> bool:
    if isinstance(entry, e.UserMessage):
        return any(attached.ref for attached in entry.attachments)
    return isinstance(entry, e.ToolResult) and bool(entry.ref)


def _scope(view: View) -> Scope:
    quoted = view.digest.said if view.digest else ()
    whole = {passage.seq for passage in quoted if not passage.text.endswith(("…", "]"))}
    return Scope(
        cut=view.cut,
        cleared=view.cleared,
        hidden=view.hidden,
        shown=frozenset(whole | {pin.source for pin in view.pins}),
        passages=tuple(p for m in view.messages if isinstance(m, e.Recalled) for p in m.passages),
    )
