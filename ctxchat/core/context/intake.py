"""Turns the user's input into a message with its attachments."""

from collections.abc import Callable, Sequence
from pathlib import Path

from msgspec.structs import replace

from ctxchat.core import attachments
from ctxchat.core import entries as e
from ctxchat.core.context.model_client import ModelClient
from ctxchat.core.context.segments import UNSENT
from ctxchat.core.context.truncation import shorten
from ctxchat.core.files.redaction import Redactor
from ctxchat.core.instructions import invoked_skill, skill_attachment
from ctxchat.core.user_input import UserInput

ATTACHED_SHARE = 0.5  # of the room, for all of a message's files together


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
        whole = files[place]
        shown, ref = shorten(whole.text, free // (len(files) - done), client.cost, keep)
        fitted[place] = whole if shown == whole.text else _cut(whole, shown, ref)
        free -= client.cost(shown)
    attached = tuple(fitted[place] for place in sorted(fitted))
    return e.UserMessage(given.text, attached, given.spans, seq=UNSENT)


def _cut(whole: e.Attachment, shown: str, ref: str) -> e.Attachment:
    share = min(max(len(shown) / len(whole.text), 0.01), 0.99)
    rest = "The model can search and read the rest." if ref else "The rest could not be stored."
    notice = (
        f"Only the start and the end of {whole.name} are sent, about {share:.0%} of it, since "
        f"attachments may take half of the room in this model's window. {rest}"
    )
    seen = tuple(file.unread() for file in whole.seen)
    return replace(whole, text=shown, ref=ref, seen=seen, notice=f"{whole.notice} {notice}".strip())
