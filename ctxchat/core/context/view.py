"""The part of the log that the model sees, as a pure fold of its entries."""

from collections.abc import Iterable, Sequence
from typing import assert_never, get_args

from msgspec.structs import replace

from ctxchat.core import entries as e
from ctxchat.core.context.dropping import without_copies, without_mentions, without_own_words
from ctxchat.core.messages import ToolCall, Value
from ctxchat.core.store.session import StoredSession


class View(Value, frozen=True):
    """What the next request is made from. `then` gives the view after one more entry."""

    messages: tuple[e.MessageEntry, ...] = ()  # in the order in which they are sent
    digest: e.Digest | None = None
    kept: tuple[e.UserMessage, ...] = ()  # large messages from before the cut, which stay whole
    cleared: frozenset[int] = frozenset()  # their bulk is sent as a reference for `recall`
    hidden: frozenset[int] = frozenset()  # dropped, or on an old branch
    recall_from: int = 0  # passages recalled before this are gone
    narrowed: bool = False  # to make room, only the `recall` tool is offered
    pins: tuple[e.Pinned, ...] = ()
    plan: str = ""
    # The model reads later plans in its own calls, so this copy changes only when the prefix does.
    plan_in_head: str = ""
    system: str = ""
    tools: e.ToolsChanged = e.ToolsChanged()
    undoable: int = 0  # the newest compression that changed anything
    last_attempt: e.Compression | None = None

    @property
    def cut(self) -> int:
        """The digest stands in for every message before this one."""
        return self.digest.cut if self.digest else 0

    @property
    def latest(self) -> e.UserMessage | None:
        """The user's latest message, unless it is out of view."""
        asked = (m for m in reversed(self.messages) if isinstance(m, e.UserMessage) and m.text)
        return next(asked, None)

    @property
    def newest_reply(self) -> e.AssistantMessage | None:
        return next((m for m in reversed(self.messages) if isinstance(m, e.AssistantMessage)), None)

    @property
    def read_up_to(self) -> int:
        """The model has seen every entry before its newest reply."""
        return reply.seq if (reply := self.newest_reply) else 0

    @property
    def ends_refused(self) -> bool:
        """Whether the provider refused the newest reply."""
        return (reply := self.newest_reply) is not None and reply.stop == "refused"

    def then(self, entry: e.Entry) -> "View":
        match entry:
            case e.UserMessage() | e.AssistantMessage() | e.ToolResult() | e.Recalled():
                return self.with_messages([entry])
            case e.Compression():
                return self._compressed(entry)
            case e.SummaryEdited():
                return replace(
                    self, digest=self.digest and replace(self.digest, summary=entry.text)
                )
            case e.Pinned():
                return replace(self, pins=(*self.pins, entry))
            case e.Unpinned():
                return replace(self, pins=tuple(p for p in self.pins if p.seq != entry.target))
            case e.Dropped():
                return self._without(entry.targets)
            case e.Rewound():
                return self._without(range(entry.target, entry.seq))
            case e.PlanUpdated():
                return replace(self, plan=entry.plan)
            case e.SystemPromptSet():
                return replace(self, system=entry.text)
            case e.ToolsChanged():
                return replace(self, tools=entry)
            case e.Undone() | e.Note():  # For an undo, the journal loads the view afresh.
                return self
            case _:
                assert_never(entry)

    def with_messages(self, entries: Iterable[e.MessageEntry]) -> "View":
        said = list(self.messages)
        for entry in entries:
            if not self._shows(entry):
                continue
            if not isinstance(entry, e.Recalled):
                said.append(entry)
            elif said and isinstance(said[-1], e.UserMessage):
                said.insert(-1, entry)  # the question reads best after its evidence
        return replace(self, messages=tuple(said))

    def bare(self) -> "View":
        """The view with only what no compression can remove."""
        return replace(self, messages=(), digest=None, kept=(), plan_in_head=self.plan)

    def open_calls(self) -> list[ToolCall]:
        """The newest reply's calls that have no result yet."""
        last = exchanges(self.messages[-1024:])[-1:]
        if not last or last[0][0].seq < max(self.hidden, default=0):
            return []  # a result that is missing here was dropped, so its call did finish
        return [call for call, result in pair_up(last[0]) if result is None]

    def _shows(self, entry: e.MessageEntry) -> bool:
        if isinstance(entry, e.Recalled):
            asked = entry.seq - 1
            return asked >= max(self.cut, self.recall_from) and not (
                entry.seq in self.hidden or asked in self.hidden
            )
        return entry.seq >= self.cut and entry.seq not in self.hidden

    def _compressed(self, entry: e.Compression) -> "View":
        if entry.state == "failed":
            return replace(self, last_attempt=entry)
        digest = entry.digest or self.digest
        cut = digest.cut if digest else 0
        return replace(
            self,
            digest=digest,
            kept=self._kept((*self.kept, *self.messages), digest),
            cleared=frozenset(seq for seq in (*self.cleared, *entry.cleared) if seq >= cut),
            recall_from=max(self.recall_from, entry.recall_from),
            narrowed=entry.tools_narrowed or (self.narrowed and not entry.digest),
            plan_in_head=self.plan if digest else self.plan_in_head,
            undoable=entry.seq,
            last_attempt=entry,
        )._refiltered()

    def _kept(
        self, entries: Iterable[e.Entry | None], digest: e.Digest | None
    ) -> tuple[e.UserMessage, ...]:
        if not (wanted := set(digest.kept if digest else ()) - self.hidden):
            return ()
        return tuple(m for m in entries if isinstance(m, e.UserMessage) and m.seq in wanted)

    def _without(self, seqs: Iterable[int]) -> "View":
        return replace(self, hidden=self.hidden.union(seqs), plan_in_head=self.plan)._refiltered()

    def _refiltered(self) -> "View":
        return replace(self, messages=tuple(filter(self._shows, self.messages)))


def load_view(session: StoredSession) -> View:
    """Reads the changes, and only those messages that no summary stands in for."""
    view, summarised_at, written_at = View(), 0, 0
    changes = _in_force(session.entries(kinds=get_args(e.Change)))
    for change in changes:
        view = view.then(change)
        if isinstance(change, e.Compression) and change.digest:
            summarised_at = written_at = change.seq
        elif isinstance(change, e.SummaryEdited):
            written_at = change.seq
    drops = [change for change in changes if isinstance(change, e.Dropped)]
    if view.digest:
        since = [drop for drop in drops if drop.seq > summarised_at]
        kept = view._kept(map(session.entry, view.digest.kept), view.digest)
        digest = without_mentions(view.digest, since, session)
        if dropped := {seq for drop in since if drop.seq > written_at for seq in drop.targets}:
            text = without_own_words(digest.summary, dropped, view.hidden, written_at, session)
            digest = replace(digest, summary=text)
        view = replace(view, digest=digest, kept=kept)
    said = (m for m in session.entries(since=max(view.cut, 1)) if isinstance(m, e.MessageEntry))
    return view.with_messages(filter(None, (without_copies(m, drops, session) for m in said)))


def drops_in_force(session: StoredSession) -> list[e.Dropped]:
    """The drops that have not been undone, oldest first."""
    changes = _in_force(session.entries(kinds=(e.Dropped, e.Undone)))
    return [change for change in changes if isinstance(change, e.Dropped)]


def rewinds_in_force(session: StoredSession) -> list[e.Rewound]:
    """The steps back that no redo has reversed, oldest first."""
    changes = _in_force(session.entries(kinds=(e.Rewound, e.Undone)))
    return [change for change in changes if isinstance(change, e.Rewound)]


def _in_force(changes: list[e.Entry]) -> list[e.Entry]:
    """The changes, less those that were undone and the summaries and plans of old branches."""
    kept: list[e.Entry] = []
    of_the_branch = e.Compression | e.SummaryEdited | e.PlanUpdated
    redone = {c.target for c in changes if isinstance(c, e.Undone) and c.redo}
    for change in (change for change in changes if change.seq not in redone):
        if isinstance(change, e.Undone) and not change.redo:
            kept = _without_undone(kept, change.target)
        elif isinstance(change, e.Rewound | e.Undone):
            # A redo abandons a branch too: a summary written since the undo lacks the turn.
            kept = [c for c in kept if c.seq < change.target or not isinstance(c, of_the_branch)]
        kept.append(change)
    return kept


def _without_undone(changes: list[e.Entry], target: int) -> list[e.Entry]:
    """The changes less the target, and if that wrote a summary, less the edits of it."""
    summary = any(c.seq == target and isinstance(c, e.Compression) and c.digest for c in changes)
    edits = {c.seq for c in changes if summary and isinstance(c, e.SummaryEdited)}
    return [c for c in changes if c.seq < target or (c.seq > target and c.seq not in edits)]


def exchanges(said: Sequence[e.MessageEntry]) -> list[list[e.MessageEntry]]:
    """The runs that stay or go together: a reply with its results, a question with its recall."""
    groups: list[list[e.MessageEntry]] = []
    for entry in said:
        if groups and (isinstance(entry, e.ToolResult) or isinstance(groups[-1][-1], e.Recalled)):
            groups[-1].append(entry)
        else:
            groups.append([entry])
    return groups


def first_seq(exchange: Sequence[e.MessageEntry]) -> int:
    return min(entry.seq for entry in exchange)


def pair_up(exchange: Sequence[e.MessageEntry]) -> list[tuple[ToolCall, e.ToolResult | None]]:
    """Each call of the exchange's reply, with its result if there is one."""
    reply = exchange[0]
    results = [entry for entry in exchange if isinstance(entry, e.ToolResult)]
    pairs = []
    for call in reply.calls if isinstance(reply, e.AssistantMessage) else ():
        result = next((r for r in results if r.call.id == call.id), None)
        if result:
            results.remove(result)  # some servers give several calls one id
        pairs.append((call, result))
    return pairs
