"""Asks the user before a call may act, and remembers what they have allowed."""

from collections.abc import Callable, Collection, Sequence
from pathlib import Path
from typing import Literal

from ctxchat.core.config import load
from ctxchat.core.errors import CtxchatError, UsageError
from ctxchat.core.events import ApprovalRequested, Noticed
from ctxchat.core.instructions import belongs_to_a_skill
from ctxchat.core.messages import ToolCall, Value
from ctxchat.core.threads import in_thread, uninterrupted
from ctxchat.core.tools.approvals import DeniedError, Permit
from ctxchat.core.tools.contract import Host
from ctxchat.core.tools.patterns import Target, split_rule

_LONGEST_OFFER = 130  # characters, which is two lines of a prompt at 80 columns


class Grant(Value, frozen=True):
    """One thing that runs without asking."""

    source: Literal["session", "folder", "settings"]
    text: str  # a rule, or else words that say what it covers


class Grants:
    """One session's grants, beside the rules in the settings and those saved for its folder.

    The saved ones are read whenever they matter, so revoking one reaches every open session.
    """

    def __init__(
        self,
        host: Host,
        folder: Path,
        rules: Sequence[str],
        names: Callable[[str], set[str]],
    ) -> None:
        """`names` gives the names by which a rule can mean a tool."""
        self._host, self._folder, self._names = host, folder, names
        self._configured = rules
        self._rules: list[str] = []
        self._exact: dict[tuple[str, str], str] = {}  # each with its text in the list

    async def require(self, call: ToolCall, permit: Permit | None) -> None:
        """Returns if the call may go ahead, and raises `DeniedError` if not."""
        if permit is None or (permit.scope, permit.subject) in self._exact:
            return
        if (unmatched := await in_thread(self._unmatched, call.name, permit)) is None:
            return
        rules = _offered(call.name, unmatched)
        scope = ", ".join(rules) or permit.scope
        shown = permit.question, permit.detail, permit.language
        decision = await self._host.approve(
            ApprovalRequested(call, *shown, scope, rules, permit.needs_pattern)
        )
        if decision.verdict == "deny":
            reason = decision.reason.strip() or "The user said no. Do not try another way round."
            raise DeniedError(f"Denied, so nothing was done. {reason}")
        if decision.verdict == "once":
            return
        if not rules:
            is_command = permit.language == "bash"
            text = f"exactly: {permit.subject}" if is_command else permit.scope
            self._exact[permit.scope, permit.subject] = text
        elif not (decision.verdict == "always" and await uninterrupted(self._save(rules))):
            self._rules += rules

    def patterns_for(self, tool: str) -> list[str]:
        """Blocking."""
        return [pattern for pattern in self._patterns(tool) if pattern]

    def listed(self) -> list[Grant]:
        """Blocking."""
        return [
            *(Grant("folder", rule) for rule in load.folder_rules(self._folder)),
            *(Grant("session", text) for text in (*self._rules, *self._exact.values())),
            *(Grant("settings", rule) for rule in self._configured),
        ]

    async def revoke(self, grants: Collection[Grant]) -> None:
        if fixed := next((grant.text for grant in grants if grant.source == "settings"), ""):
            raise UsageError(f"{fixed} comes from --allow or tools.allow. Remove it there.")
        if saved := [grant.text for grant in grants if grant.source == "folder"]:
            await in_thread(load.change_folder_rules, self._folder, remove=saved)
        ended = {grant.text for grant in grants if grant.source == "session"}
        self._rules = [rule for rule in self._rules if rule not in ended]
        self._exact = {key: text for key, text in self._exact.items() if text not in ended}

    def _unmatched(self, tool: str, permit: Permit) -> list[Target] | None:
        """The targets that no rule covers, or None if the call needs no approval."""
        patterns = self._patterns(tool)
        if None in patterns and not permit.needs_pattern:
            return None
        if permit.reads and belongs_to_a_skill(permit.reads, self._folder):
            return None
        unmatched = [t for t in permit.targets if not any(map(t.matches, filter(None, patterns)))]
        return None if permit.targets and not unmatched else unmatched

    def _patterns(self, tool: str) -> list[str | None]:
        try:
            saved = load.folder_rules(self._folder)
        except UsageError:
            saved = ()  # The file was broken after the start. Asking is the safe side.
        names, rules = self._names(tool), (*self._configured, *saved, *self._rules)
        return [pattern for name, pattern in map(split_rule, rules) if name in names]

    async def _save(self, rules: Sequence[str]) -> bool:
        try:
            await in_thread(load.change_folder_rules, self._folder, add=rules)
        except CtxchatError as error:
            self._host.emit(Noticed(f"{error} It is allowed for this session only.", "warning"))
            return False
        self._host.emit(Noticed(f"Saved for this folder: {', '.join(rules)}. /approvals lists it."))
        return True


def _offered(tool: str, targets: Sequence[Target]) -> tuple[str, ...]:
    """A rule for each target, or none at all if one has no rule or they are too long to show."""
    rules = tuple(dict.fromkeys(f"{tool}({target.suggestion})" for target in targets))
    usable = all(target.suggestion for target in targets)
    return rules if usable and len(", ".join(rules)) <= _LONGEST_OFFER else ()
