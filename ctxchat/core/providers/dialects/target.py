"""What a dialect has to know, beyond the request, to write its body."""

from typing import Any

from ctxchat.core.config.presets import Quirks
from ctxchat.core.config.settings import Effort
from ctxchat.core.messages import Message, Request, ToolSpec, Value


class Target(Value, frozen=True):
    name: str
    quirks: Quirks
    window: int
    effort: Effort | None = None
    reasons: bool = False  # it is known to reason unless told not to

    def effort_for(self, request: Request) -> Effort | None:
        """None leaves it to the model. A summary gets as little as the model allows."""
        effort = self.effort
        if request.purpose == "summary" and (effort or self.reasons):
            can_stop = self.quirks.reasoning in ("template", "deepseek", "budget")
            can_stop = can_stop or self.quirks.dialect == "ollama"
            effort = "none" if can_stop or effort == "none" else "low"
        if self.quirks.reasoning == "off":
            return None
        return "low" if effort == "none" and self.quirks.always_reasons else effort

    def mutes_tools(self, request: Request) -> bool:
        return request.purpose == "summary" and bool(request.tools) and self.quirks.mutes_tools


def function(tool: ToolSpec) -> dict[str, Any]:
    return {"name": tool.name, "description": tool.description, "parameters": tool.parameters}


def replayed(message: Message) -> tuple[dict[str, Any], ...]:
    return message.replay.items if message.replay else ()
