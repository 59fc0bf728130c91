"""Turns the user's input into entries: the message with its attachments, and what is recalled."""

from collections.abc import Callable, Sequence
from pathlib import Path

from msgspec.structs import replace

from ctxchat.core import attachments
from ctxchat.core import entries as e
from ctxchat.core.config.settings import Settings
from ctxchat.core.context.model_client import ModelClient, SizedPrompt
from ctxchat.core.context.recall.automatic import Scope, recall
from ctxchat.core.context.segments import UNSENT
from ctxchat.core.context.truncation import shorten
from ctxchat.core.context.view import View
from ctxchat.core.files.redaction import Redactor
from ctxchat.core.instructions import invoked_skill, skill_attachment
from ctxchat.core.store.session import StoredSession
from ctxchat.core.threads import in_thread
from ctxchat.core.user_input import UserInput

ATTACHED_SHARE = 0.5  # of the room, for all of a message's files together
MOST_RECALLED = 6000


def user_message(
    given: UserInput,
    folder: Path,
    client: ModelClient,
    redactor: Redactor,
    keep: Callable[[str], str],
    pages: Sequence[e.Attachment],
) -> e.UserMessage:
    """This reads the files that the typed parts mention, so it runs in a thread."""
    named = attachments.mentions(given.typed, folder)
    files = [attachments.attach(each, folder, redactor) for each in named]
    files += pages
    if skill := invoked_skill(given, folder):
        files.insert(0, skill_attachment(skill, given, redactor))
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


async def recalled(
    stored: StoredSession, view: View, settings: Settings, client: ModelClient, sized: SizedPrompt
) -> tuple[e.Recalled, ...]:
    """The passages to add for the message that ends `view`. `sized` is that view, counted."""
    question = view.latest
    out_of_view = view.digest or view.cleared or any(map(_is_partial, view.messages))
    if not (settings.recall.auto and question and out_of_view):
        return ()
    trigger = settings.compress_for(client.model.id).trigger
    budget = _recall_budget(sized, settings.recall.share, trigger)
    # The budget is in estimated tokens, and the gate adds a margin to those.
    while passages := await in_thread(
        recall, stored, question.text, _scope(view), budget, client.cost
    ):
        found = (e.Recalled(passages, seq=UNSENT + 1),)
        if (await client.size(view.with_messages(found), for_the_gate=False)).fits:
            return found
        budget //= 2
    return ()


def _recall_budget(sized: SizedPrompt, share: float, trigger: float) -> int:
    """Recall stays under the trigger if it can, and otherwise leaves half of what is free."""
    room = sized.limits.room
    free = room - sized.count.at_most
    wanted = max(0.97 * trigger * room - sized.count.tokens, free / 2)
    return int(min(share * room, MOST_RECALLED, wanted, 0.8 * free))


def _is_partial(entry: e.MessageEntry) -> bool:
    return isinstance(entry, e.UserMessage) and any(attached.ref for attached in entry.attachments)


def _scope(view: View) -> Scope:
    quoted = view.digest.said if view.digest else ()
    whole = {passage.seq for passage in quoted if not passage.text.endswith(("…", "]"))}
    return Scope(
        cut=view.cut,
        cleared=view.cleared,
        partial=frozenset(message.seq for message in view.messages if _is_partial(message)),
        hidden=view.hidden,
        shown=frozenset(whole | {pin.source for pin in view.pins}),
        passages=tuple(p for m in view.messages if isinstance(m, e.Recalled) for p in m.passages),
    )
