"""The `fetch` tool, and what the user is asked before it reaches a host."""

from typing import TYPE_CHECKING

from ctxchat.core.messages import Image
from ctxchat.core.threads import in_thread
from ctxchat.core.tools.approvals import Permit
from ctxchat.core.tools.arguments import Arguments
from ctxchat.core.tools.contract import Output
from ctxchat.core.tools.patterns import Target, Word
from ctxchat.core.tools.tool import Context, Step, Tool
from ctxchat.core.web.pages import read_page

if TYPE_CHECKING:
    from ctxchat.core.web.download import Hop

_THIS_MACHINE = ("localhost", "127.0.0.1", "[::1]")


class Fetch(Arguments, frozen=True):
    """The arguments of `fetch`."""

    url: str


def _fetch(wanted: Fetch, context: Context) -> Step:
    from ctxchat.core.web.download import download, first_hop

    start = first_hop(wanted.url)
    first = _permit(start)
    approved = {first.subject}

    async def check(hop: "Hop") -> None:
        if (permit := _permit(hop)).subject not in approved:
            await context.require(permit)
            approved.add(permit.subject)

    async def perform() -> Output:
        found = await download(start, check)
        page = await in_thread(read_page, found, context.keys.redactor)
        moved = f"[Redirected to {found.url}]\n" if found.url != start.url else ""
        if isinstance(page, Image):
            return Output(f"{moved}An image, {page.width}×{page.height}.", images=(page,))
        return Output(moved + page)

    return Step(perform, first)


def _permit(hop: "Hop") -> Permit:
    verb = "Follow a redirect to" if hop.redirected else "Fetch from"
    if not hop.private:
        scope, targets = f"fetching from {hop.host}", (Target.of(hop.host),)
        return Permit(f"{verb} {hop.host}?", hop.url, "", scope, hop.host, targets)
    # Each port of a private address is a service of its own, which trusts whoever can reach it.
    service = f"{hop.private}:{hop.port}"
    where = "a private address" if hop.private == hop.host else f"at the private address {service}"
    named = service if hop.private == hop.host else hop.host
    target = Target((Word(service, risky=True),), service, (hop.private, f"{hop.private}:*"))
    is_plain = hop.host in _THIS_MACHINE and not hop.redirected
    return Permit(
        *(f"{verb} {named}, {where}?", hop.url, "", f"fetching from {service}", service),
        targets=(target,),
        needs_pattern=not is_plain,
    )


FETCH = Tool(
    "fetch",
    "Read a web page's main text",
    Fetch,
    _fetch,
    rank=8,
    read_only=True,
    takes_patterns=True,
)
