"""The list of built-in tools, and the two that only pass a call on to the session."""

from typing import Annotated, Any

from msgspec.structs import replace

from ctxchat.core.errors import UsageError
from ctxchat.core.tools.approvals import Permit
from ctxchat.core.tools.arguments import Arguments, Count, about
from ctxchat.core.tools.contract import Output
from ctxchat.core.tools.fetching import FETCH
from ctxchat.core.tools.finding import LIST_FILES, SEARCH
from ctxchat.core.tools.reading import READ_FILE
from ctxchat.core.tools.shell import SHELL
from ctxchat.core.tools.tool import Context, Step, Tool
from ctxchat.core.tools.writing import EDIT_FILE, WRITE_FILE


class UpdatePlan(Arguments, frozen=True):
    """The arguments of `update_plan`."""

    plan: Annotated[str, about("The whole list, as - [ ] and - [x] lines")]


def _update_plan(wanted: UpdatePlan, context: Context) -> Step:
    async def perform() -> Output:
        await context.host.set_plan(wanted.plan)
        return Output("The plan is updated.")

    return Step(perform)


class Recall(Arguments, frozen=True):
    """The arguments of `recall`."""

    query: str = ""
    ref: Annotated[str, about("As in out-3, msg-12 or msg-12-40")] = ""
    offset: Count = 0
    other_sessions: Annotated[bool, about("Only if the user asks")] = False


def _recall(wanted: Recall, context: Context) -> Step:
    if not (wanted.query.strip() or wanted.ref.strip()):
        raise UsageError("Give a query to search for, or a ref to read.")
    # The search runs before the question, so that the user sees the very text that would be sent.
    found, is_private = context.host.recall(
        wanted.query, wanted.ref, wanted.offset, wanted.other_sessions
    )
    output = replace(found, text=context.keys.redactor.hide(found.text)) if is_private else found

    async def perform() -> Output:
        return output

    if not is_private:
        return Step(perform)
    shown = output.text + "\n[An image]" * len(output.images)
    question = "Send the model this text from your other sessions?"
    return Step(perform, Permit(question, shown, "", "sending this very text", shown))


UPDATE_PLAN = Tool(
    "update_plan", "Set your checklist for a long task", UpdatePlan, _update_plan, rank=7
)
RECALL = Tool(
    "recall", "Search earlier chat by query, or read a stored ref", Recall, _recall, rank=0
)

BUILT_IN: dict[str, Tool[Any]] = {
    tool.name: tool
    for tool in (
        READ_FILE,
        LIST_FILES,
        SEARCH,
        SHELL,
        WRITE_FILE,
        EDIT_FILE,
        FETCH,
        UPDATE_PLAN,
        RECALL,
    )
}
