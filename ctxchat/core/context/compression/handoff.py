"""The text with which a new session takes over from an old one."""

from msgspec.structs import replace

from ctxchat.core.context import preamble
from ctxchat.core.context.compression import summary
from ctxchat.core.context.compression.cut import Cutter
from ctxchat.core.context.compression.summary import UnusableSummaryError
from ctxchat.core.context.journal import Journal
from ctxchat.core.context.sizers import Sizers
from ctxchat.core.errors import ProviderError
from ctxchat.core.events import Noticed, Working
from ctxchat.core.threads import in_thread


async def write_handoff(journal: Journal, sizers: Sizers) -> str:
    view, end = journal.view, journal.stored.last_seq + 1
    client = await sizers.chat()
    sized = await client.size(view, for_the_gate=False)
    text = view.digest.summary if view.digest else ""
    try:
        summariser = sizers.summariser(
            await sizers.summaries(), "", lambda _: journal.emit(Working("Writing a handoff"))
        )
        cap = summary.output_cap(sized.limits.window, None)
        text, _ = await summariser.summarise(view, end, summary.word_limit(cap, sized.count.tokens))
    except (UnusableSummaryError, ProviderError) as error:
        journal.emit(Noticed(f"The handoff has no new summary ({error}).", "warning"))
    finally:
        journal.emit(Working(""))
    digest = await in_thread(lambda: Cutter(view, sized, client.cost).digest_before(end, text))
    # The pins go on as pins.
    sections = [
        text
        for *_, text in preamble.sections(
            replace(view, digest=digest, pins=(), plan_in_head=view.plan)
        )
    ]
    return "\n\n".join(["We are carrying on from an earlier conversation.", *sections])
