"""What the user is told about space: what takes it, what left, and the ways on."""

from collections import Counter

from ctxchat.core import entries as e
from ctxchat.core.context.view import View
from ctxchat.core.events import Budget, Category
from ctxchat.core.text import counted, one_line

WAYS_ON = "Ways on: /compress, /compress offline, /session new."
_SHORTEN = "Shorten it, or save it and attach it as @file so that the model can read it in parts."

PART_NAMES: dict[Category, str] = {
    "system": "system prompt",
    "tools": "tool schemas",
    "summary": "summary and pins",
    "messages": "messages",
    "results": "tool results",
    "attachments": "attachments",
    "recalled": "recalled passages",
    "reasoning": "replayed reasoning",
    "framing": "framing",
    "draft": "your message",
}


def about(budget: Budget, tokens: int) -> str:
    return f"{'' if budget.exact else '~'}{tokens:,}"


def what_takes_the_space(budget: Budget) -> str:
    largest = sorted(budget.parts.items(), key=lambda part: -part[1])[:3]
    parts = ", ".join(f"{PART_NAMES[part]} {tokens:,}" for part, tokens in largest)
    size = f"{about(budget, budget.tokens)} of {budget.room:,} tokens"
    working = f" (the working budget is {budget.budget:,})" if budget.budget < budget.room else ""
    return f"The request takes {size}{working}: {parts}."


def budget_in_words(budget: Budget, plain: int) -> str:
    """What `/budget` prints. `plain` is the budget before large messages raised it."""
    raised = f", raised from {plain:,} for what stays whole" if budget.budget > plain else ""
    whole = "all" if budget.budget == budget.room else "out"
    return (
        f"The working budget is {budget.budget:,} tokens{raised}, {whole} of the {budget.room:,} "
        f"that the window has room for. The next request takes {about(budget, budget.tokens)}."
    )


def what_left(view: View, change: e.Compression) -> tuple[str, ...]:
    after = view.then(change)
    staying = {entry.seq for entry in after.messages}
    staying.update(entry.seq for entry in after.kept)
    gone = [entry for entry in (*view.kept, *view.messages) if entry.seq not in staying]
    lines = []
    if messages := [m for m in gone if isinstance(m, e.UserMessage | e.AssistantMessage)]:
        span = f"#{messages[0].seq}–#{messages[-1].seq}"
        quoted = {passage.seq for passage in after.digest.said} if after.digest else set()
        kept = sum(message.seq in quoted for message in messages)
        yours = f"; {kept:,} of yours still quoted" if kept else ""
        lines.append(f"{counted(len(messages), 'message')}, {span}{yours}")
    cleared = set(change.cleared)
    emptied = gone + [entry for entry in after.messages if entry.seq in cleared]
    if results := Counter(m.call.name for m in emptied if isinstance(m, e.ToolResult)):
        names = ", ".join(f"{name} ×{number}" for name, number in results.most_common(4))
        lines.append(f"{counted(results.total(), 'tool result')}: {names}")
    if calls := sum(isinstance(m, e.AssistantMessage) and m.seq in cleared for m in emptied):
        lines.append(f"the long arguments of {counted(calls, 'call')}")
    if files := [a.name for m in emptied if isinstance(m, e.UserMessage) for a in m.attachments]:
        lines.append(f"{counted(len(files), 'attachment')}: {one_line(', '.join(files), 80)}")
    if passages := sum(len(m.passages) for m in gone if isinstance(m, e.Recalled)):
        lines.append(counted(passages, "recalled passage"))
    return tuple(lines)


def why_it_can_never_fit(budget: Budget, at_most: int) -> str:
    """`budget` is for the message with nothing but what no compression can remove."""
    message = budget.parts.get("draft", 0) + budget.parts.get("attachments", 0)
    overhead = budget.tokens - message
    if overhead > budget.room or (overhead > message and overhead > 0.9 * budget.room):
        return (
            f"Not sent: the fixed part of the request leaves no room. "
            f"{what_takes_the_space(budget)} Shorten /system or AGENTS.md, /unpin something, "
            "switch /tools off, or pick a /model with a larger window."
        )
    margin = f", {at_most:,} to be safe" if budget.tokens <= budget.room else ""
    return (
        f"Not sent: this message is too long. It takes {about(budget, message)} tokens, "
        f"{about(budget, budget.tokens)} with the system prompt and tools{margin}, and the "
        f"limit is {budget.room:,} of a {budget.window:,} window. {_SHORTEN}"
    )


def why_it_is_far_too_long(tokens: int, room: int) -> str:
    return (
        f"Not sent: this message is too long. It takes roughly {tokens:,} tokens, and the limit is "
        f"{room:,}. {_SHORTEN}"
    )
