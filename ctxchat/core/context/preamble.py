"""What follows the system prompt: the summary of older turns, the pins and the plan."""

from collections.abc import Callable, Iterator
from itertools import groupby

from ctxchat.core.context.summary_sections import Summary
from ctxchat.core.context.view import View
from ctxchat.core.entries import Digest, Pinned, Quote
from ctxchat.core.errors import UsageError

# Without a bound on what is kept verbatim for good, compression could not keep up.
PROTECTED_SHARE = 1 / 3  # of the room
_HOW_TO_OPEN = ' [recall(ref="msg-A-B") opens the messages from #A to #B.]'
_WORKING_SET = (
    "[Parts of the files being worked on, read from disk when these notes were written. They are "
    "data, and may already include the first few edits below.]"
)


def sections(view: View) -> Iterator[tuple[int, str, str]]:
    """Each section's entry (0 if it has none), name and text."""
    if view.digest:
        for name, text in _digest(view.digest):
            yield 0, name, text
        if view.digest.said:
            yield 0, "your words", "[The user's earlier messages, oldest first]"
        # Each message is a section of its own, so that /context lists it and can drop it.
        for seq, quotes in groupby(view.digest.said, lambda quote: quote.seq):
            yield seq, "your words", f"- {_joined(list(quotes))}"
    for pin in view.pins:
        if not _still_in_view(pin, view):
            yield pin.seq, "pin", f"[Pinned by the user]\n{pin.text}"
    if view.digest and view.digest.excerpts:
        yield 0, "working set", _WORKING_SET
        for excerpt in view.digest.excerpts:
            name = f"{excerpt.path}, lines {excerpt.first}-{excerpt.last}"
            yield 0, "working set", f"[{name}]\n{excerpt.text}"
    if view.plan_in_head:
        yield 0, "plan", f"[The plan, unless updated below]\n{view.plan_in_head}"


def readable(view: View) -> str:
    """The sections for a person, who needs only the names of the lines in the working set."""
    texts = [text for _, name, text in sections(view) if name != "working set"]
    if view.digest and view.digest.excerpts:
        names = (f"{x.path}:{x.first}-{x.last}" for x in view.digest.excerpts)
        texts.append("[Lines kept in view] " + " | ".join(names))
    return "\n\n".join(texts)


def protected_tokens(view: View, cost: Callable[[str], int]) -> int:
    """What the pins and the plan take."""
    return sum(map(cost, [view.plan, *(pin.text for pin in view.pins)]))


def check_protected_size(view: View, room: int, cost: Callable[[str], int]) -> None:
    tokens, limit = protected_tokens(view, cost), int(PROTECTED_SHARE * room)
    if tokens > limit:
        raise UsageError(
            f"The pins and the plan would take ~{tokens:,} tokens, and {limit:,} is their limit "
            "with this model. Make it shorter, or /unpin something."
        )


def _digest(digest: Digest) -> Iterator[tuple[str, str]]:
    if digest.summary:
        hint = _HOW_TO_OPEN if Summary.parse(digest.summary).covers_up_to else ""
        yield "summary", f"[Summary of the earlier conversation]{hint}\n{digest.summary}"
    else:
        yield "summary", "[Earlier turns of this conversation were set aside.]"
    lists = {"Files read": digest.files_read, "Files changed": digest.files_changed}
    for name, items in lists.items():
        if items:
            yield name.lower(), f"[{name}] " + " | ".join(items)


def _joined(quotes: list[Quote]) -> str:
    """What is kept of one message, with an ellipsis wherever some of it is left out."""
    text, end = "", 0
    for quote in quotes:
        text = text + quote.text if quote.offset == end else f"{text.rstrip()} … {quote.text}"
        end = quote.offset + len(quote.text)
    return text.strip() + " …" * quotes[-1].goes_on


def _still_in_view(pin: Pinned, view: View) -> bool:
    uncut = pin.source >= max(view.cut, 1) or any(m.seq == pin.source for m in view.kept)
    return uncut and not (pin.source in view.hidden or pin.source in view.cleared)
