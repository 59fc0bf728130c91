"""One open conversation, and everything that the user can do to it."""

from __future__ import annotations

from collections.abc import Sequence
from functools import partial
from pathlib import Path

from msgspec.structs import replace

from ctxchat.core import entries as e
from ctxchat.core.budget.model import DEFAULT_ENCODING
from ctxchat.core.budget.weights import WeightCache, weigh
from ctxchat.core.config.settings import ChosenBudget
from ctxchat.core.context import preamble
from ctxchat.core.context.assembler import Assembler
from ctxchat.core.context.compression.compressor import Compressor
from ctxchat.core.context.compression.working_set import Workspace
from ctxchat.core.context.inspection import Inspection, inspect
from ctxchat.core.context.journal import Journal
from ctxchat.core.context.model_client import Connection, ModelClient
from ctxchat.core.context.notices import about, budget_in_words, what_takes_the_space
from ctxchat.core.context.prompt import schema_text
from ctxchat.core.context.recall.tool import with_references_to
from ctxchat.core.context.spending import Costs, Ledger
from ctxchat.core.context.system_prompt import Briefing, system_prompt
from ctxchat.core.engine import history
from ctxchat.core.engine.connections import Connections
from ctxchat.core.engine.message_queue import MessageQueue, Work
from ctxchat.core.engine.meter import Meter, StatusLine
from ctxchat.core.engine.recaller import EARLIER, Recaller
from ctxchat.core.engine.reply import recover_reply
from ctxchat.core.engine.tool_runner import ToolRunner
from ctxchat.core.engine.turn import TurnRunner
from ctxchat.core.engine.undo import Undo
from ctxchat.core.errors import CtxchatError, UsageError
from ctxchat.core.event_queue import EventQueue
from ctxchat.core.events import ApprovalRequested, Decision, Reported, TextReturned
from ctxchat.core.instructions import Skill, find_instructions
from ctxchat.core.store.session import StoredSession
from ctxchat.core.store.store import Store
from ctxchat.core.tasks import Signal, Tasks
from ctxchat.core.threads import in_thread
from ctxchat.core.tools.contract import ToolCost
from ctxchat.core.tools.grants import Grants
from ctxchat.core.tools.mcp.server import McpServers
from ctxchat.core.user_input import UserInput

NO_SUMMARY = "There is no summary yet. /compress writes one."
LEFT = "The session was left before it finished."  # why its compression was cancelled
_BUDGET = "budget"  # a key of the side state
_MOMENT = 0.02  # seconds


class Session:
    """Wires a conversation's parts together. A refusal is a `UsageError` that says why.

    `send`, `steer` and `run_shell` join the queue by themselves. The methods that rewrite history
    must not overlap a turn, so while one may be running they are called through `enqueue`.
    """

    @classmethod
    async def load(
        cls,
        store: Store,
        stored: StoredSession,
        folder: Path,
        connections: Connections,
        servers: McpServers,
        events: EventQueue,
        changes: Signal,
        *,
        interactive: bool,
    ) -> Session:
        tasks = Tasks(events.fail)
        journal = await in_thread(Journal, stored, events, changes, tasks)
        recaller = Recaller(journal, store, events, connections.settings, interactive=interactive)
        session = cls(
            journal, recaller, folder, connections, servers, events, changes, tasks, interactive
        )
        await session._read_instructions()
        return session

    def __init__(
        self,
        journal: Journal,
        recaller: Recaller,
        folder: Path,
        connections: Connections,
        servers: McpServers,
        events: EventQueue,
        changes: Signal,
        tasks: Tasks,
        interactive: bool,
    ) -> None:
        self.stored = journal.stored
        self.folder = folder
        self._journal, self._connections, self._servers = journal, connections, servers
        self._events, self._tasks, self._interactive = events, tasks, interactive
        self._changes, self._recaller = changes, recaller
        settings = connections.settings
        self.skills: tuple[Skill, ...] = ()
        self._briefing = Briefing(settings.system, folder, settings.tools.enabled)
        self._clients: dict[str, ModelClient] = {}  # for "chat" and for "summaries"
        self._system_to_store = connections.options.system
        self._displays = Tasks(events.fail)
        self._queue = MessageQueue(journal, events, changes, tasks)
        self._tools = ToolRunner(
            journal,
            events,
            settings,
            folder,
            servers,
            self._queue,
            recaller,
            lambda: self._clients["chat"],
            interactive,
        )
        workspace = Workspace(folder, lambda: self._tools.toolbox.redactor)
        self._compressor = Compressor(
            journal, events, tasks, settings, self._chat_client, self._summary_client, workspace
        )
        self._undo = Undo(journal, events, self._tools, self._compressor)
        self._turns = TurnRunner(
            journal,
            events,
            changes,
            settings,
            folder,
            self._queue,
            self._compressor,
            self._tools,
            self._undo,
            self._chat_client,
        )
        self._meter = Meter(
            journal, events, changes, settings, self._queue, self._turns, self._compressor, recaller
        )
        self._ledger = Ledger(journal)
        self._status = StatusLine(journal, events, changes, connections, self._ledger)

    @property
    def id(self) -> str:
        return self.stored.id

    def busy_with(self) -> Tasks:
        """The turns and compressions that are running; false if there are none."""
        return self._tasks

    async def begin(self) -> None:
        """Settles whatever a crash left half done, and starts the displays."""
        self._queue.recover()
        try:
            await self._undo.recover()
            await recover_reply(self._journal)
            await self._tools.close_open_calls()
            await self._compressor.recover()
        except CtxchatError as error:
            self._events.fail(error)
        if self._interactive:
            if self.draft:
                self._events.emit(TextReturned(self.draft.text, self.draft.spans))
            self._displays.spawn(self._meter.run(self._connected_client))
            self._displays.spawn(self._status.run())
            self._displays.spawn(self._recaller.keep_current(self._changes))
        elif not self._journal.last_seq:
            # A script is told the session's id, so the session must exist to be resumed.
            self._journal.set_state("named", "yes")

    async def close(self, why: str) -> bool:
        """`why` is given as the reason if a compression is cut short.

        Returns whether the draft and the rest of the side state could be saved.
        """
        self._compressor.pause()
        await self._queue.stop()
        await self._compressor.cancel(why)
        await self._displays.cancel()
        self._queue.save_draft()
        await self._tasks.cancel()
        saved = await self._journal.flush()
        await self._recaller.close()
        await in_thread(self.stored.close)
        return saved

    # Messages

    def send(self, given: UserInput) -> None:
        """Sends the text to the model, whatever it looks like, in a turn of its own."""
        self.enqueue(given, partial(self._turns.send, given))

    def steer(self, given: UserInput) -> None:
        """Like `send`, but a turn that is using tools takes the message at its next step."""
        steer = partial(self._when_ready, partial(self._turns.steer, given))
        self.enqueue(given, partial(self._turns.send, given), steer)
        if self._queue.has_steering:
            self._tools.withdraw_questions()

    def run_shell(self, given: UserInput, command: str) -> None:
        self.enqueue(given, partial(self._turns.run_shell, command))

    def enqueue(
        self, given: UserInput, work: Work, steer: Work | None = None, *, rewinds: bool = False
    ) -> None:
        """Runs the work after what is queued. If it cannot run, `given` returns to the composer."""
        if not self._interactive and given.text == self.draft.text:
            self._queue.set_draft(UserInput())  # A composer would have emptied itself.
        self._queue.add(given, partial(self._when_ready, work), steer, rewinds=rewinds)

    async def _when_ready(self, work: Work) -> None:
        if self._connections.current:
            await self._connections.chosen()  # What follows /model is not for the old model.
        await self.tools_ready()
        system, self._system_to_store = self._system_to_store, ""
        if system and system != self._journal.view.system:
            await self._journal.append(e.SystemPromptSet(system))
        await work()

    async def stop(self, *, quietly: bool = False) -> None:
        """Ends the turn and hands back the queue. A compression goes on."""
        await self._queue.stop()
        if self._compressor.announced and not quietly:
            self._events.notice("Compression goes on. /compress cancel stops it.")

    def answer(self, request: ApprovalRequested, decision: Decision) -> None:
        self._tools.answer(request, decision)

    async def note(self, note: e.Note) -> None:
        await self._journal.append(note)

    # The draft

    @property
    def draft(self) -> UserInput:
        return self._queue.draft

    def set_draft(self, draft: UserInput, *, is_message: bool = True) -> None:
        self._queue.set_draft(draft, is_message=is_message)

    def take_queued(self) -> UserInput | None:
        return self._queue.take_newest()

    def give_back(self, given: UserInput) -> None:
        self._queue.give_back(given)

    def offer_for_review(self, given: UserInput) -> None:
        """Puts text in the composer for the user to change and send. A script has it printed."""
        if self._interactive:
            self._queue.give_back(given)
        else:
            self._events.emit(Reported(given.text, given.text))

    # Compression

    async def compress(self, focus: str = "", *, offline: bool = False) -> bool:
        """Starts a compression in the background; False if one is under way already."""
        await self._chat_client()
        while self._compressor.running and not self._compressor.announced:
            await self._compressor.outcome(_MOMENT)
        if self._compressor.running:
            return False
        self._compressor.start("offline" if offline else "manual", focus)
        if not (self._interactive or offline):
            await self._compressor.outcome()
            await self._recaller.get_ready()
        return True

    async def cancel_compression(self) -> None:
        if not self._compressor.running:
            self._events.notice("No compression is running.")
            return
        self._compressor.pause()
        await self._compressor.cancel("It was cancelled.")

    async def undo_compression(self) -> None:
        if not (target := self._journal.view.undoable):
            raise UsageError("There is no compression to undo.")
        self._compressor.pause()
        await self._compressor.rewrite(e.Undone(target))

    def summary(self) -> Reported:
        view = self._journal.view
        return Reported(preamble.readable(view) if view.digest else NO_SUMMARY, view.digest)

    def summary_text(self) -> str:
        """The part of the summary that a model wrote, and that the user may rewrite."""
        if not (digest := self._journal.view.digest):
            raise UsageError(NO_SUMMARY)
        return digest.summary

    async def edit_summary(self, text: str) -> None:
        self.summary_text()
        client = await self._chat_client()
        tokens, limit = await in_thread(client.cost, text), client.model.limits.room // 3
        if tokens > limit:
            raise UsageError(f"That summary takes ~{tokens:,} tokens. Shorten it to {limit:,}.")
        await self._compressor.rewrite(e.SummaryEdited(text))

    def check_not_empty(self) -> None:
        if not self._journal.last_seq:
            raise UsageError("There is nothing to carry yet.")

    async def write_handoff(self) -> str:
        self.check_not_empty()
        self._queue.release()
        await self._compressor.cancel(LEFT)
        return with_references_to(self.id, await self._compressor.write_handoff())

    async def inherit(self, old: Session) -> None:
        """Takes over what the user set for good in the session that was handed off."""
        self._recaller.reach(old._recaller)
        if changes := history.lasting_changes(old._journal.view):
            await self._journal.append(*changes)

    def copy_state(self, original: Session) -> None:
        """Gives a fork the original's budget, and the earlier sessions that its recall reaches."""
        for key in (_BUDGET, EARLIER):
            self._journal.set_state(key, original._journal.state(key))
        self._changes.notify()

    async def download_recall_model(self) -> None:
        await self._recaller.download()

    # What the model sees of the past

    @property
    def pins(self) -> tuple[e.Pinned, ...]:
        return self._journal.view.pins

    async def pin(self, what: str | int | None = None) -> None:
        """Pins a note, the message with that number, or the newest reply."""
        pinned = await in_thread(history.pin, self._journal, what)
        client, view = await self._chat_client(), self._journal.view.then(pinned)
        await in_thread(preamble.check_protected_size, view, client.model.limits.room, client.cost)
        await self._journal.append(pinned)

    async def unpin(self, seq: int) -> None:
        await self._journal.append(history.unpin(self._journal.view, seq))

    async def drop(self, seqs: Sequence[int]) -> None:
        await self._rewrite(*await in_thread(history.drop, self._journal, seqs))

    async def undo_drop(self) -> None:
        await self._rewrite(*await in_thread(history.undo_drop, self._journal))

    async def own_message(self, seq: int | None = None) -> e.UserMessage:
        """The user's message with that number, or their newest."""
        return await in_thread(history.own_message, self._journal, seq)

    async def retry(self) -> None:
        await self._turns.send_again(await self.own_message())

    async def edit(self, given: UserInput, seq: int | None = None) -> None:
        await self._turns.send(given, replacing=(await self.own_message(seq)).seq)

    async def undo(self) -> None:
        """Takes back the last turn, with the files that its tools changed."""
        await self._undo.undo()

    async def redo(self) -> None:
        await self._undo.redo()

    async def diff(self) -> Reported:
        toolbox = self._tools.toolbox
        return await in_thread(lambda: self._tools.changes.report(toolbox.redactor))

    # What else a request holds

    def system_prompt(self) -> str:
        model = client.model if (client := self._connected_client()) else None
        prompt = system_prompt(self._journal.view, self._briefing, model)
        return self._tools.toolbox.redactor.hide(prompt)

    async def has_skill(self, name: str) -> bool:
        """Looks afresh, so that a skill works as soon as it is written."""
        self.skills = (await in_thread(find_instructions, self.folder)).skills
        return any(skill.name == name for skill in self.skills)

    async def set_system_prompt(self, text: str) -> None:
        """An empty text goes back to the default."""
        change = e.SystemPromptSet(text)
        if text:
            sized = await (await self._chat_client()).size(self._journal.view.then(change).bare())
            if not sized.fits:
                space = what_takes_the_space(sized.budget())
                raise UsageError(f"That prompt leaves no room. {space}")
        await self._journal.append(change)

    async def tools_ready(self) -> None:
        """With -p there is no later turn, so it waits for the MCP servers. The app does not."""
        if not self._interactive:
            await self._servers.ready()

    async def tool_costs(self) -> list[ToolCost]:
        await self.tools_ready()
        client = await self._chat_client()
        terms = await in_thread(client.assembler.tool_terms, self._journal.view, client.model)
        costs = self._tools.toolbox.costs
        return await in_thread(costs, terms, lambda spec: client.cost(schema_text(spec)))

    @property
    def grants(self) -> Grants:
        return self._tools.toolbox.grants

    async def switch_tools(self, names: set[str], *, on: bool) -> None:
        known = {name for cost in await self.tool_costs() for name in (cost.name, cost.server)}
        if unknown := names - known:
            raise UsageError(f"There is no tool or server {min(unknown)}. /tools lists them.")
        now = self._journal.view.tools
        off = set(now.off) - names if on else set(now.off) | names
        await self._journal.append(e.ToolsChanged(tuple(sorted(off)), now.loaded))

    # Sizes

    async def tokens(self, text: str) -> int:
        if client := self._connected_client():
            return await in_thread(client.cost, text)
        return (await in_thread(weigh, text, DEFAULT_ENCODING)).tokens

    async def inspect(self) -> Inspection:
        await self.tools_ready()
        client = await self._chat_client()
        sized = await self._meter.read(client, with_draft=self._interactive)
        costs = await self._ledger.costs(client.model.id, sized)
        return await in_thread(inspect, sized, client.assembler.weights, self._ledger, costs)

    async def costs(self) -> Costs:
        await self.tools_ready()
        client = await self._chat_client()
        sized = await self._meter.read(client, with_draft=False)
        return await self._ledger.costs(client.model.id, sized)

    def set_budget(self, chosen: ChosenBudget | None) -> None:
        """It stays with the session. None goes back to the setting."""
        self._journal.set_state(_BUDGET, str(chosen or ""))
        self._changes.notify()

    async def budget(self) -> Reported:
        client = await self._chat_client()
        await in_thread(client.look_up_price_step)
        budget = (await client.size(self._journal.view, for_the_gate=False)).budget()
        return Reported(budget_in_words(budget, client.budget), budget)

    def _chosen_budget(self, model_id: str) -> ChosenBudget | None:
        if self._journal.state(_BUDGET) == "max":
            return "max"
        chosen = self._journal.decoded_state(_BUDGET, int)
        return chosen or self._connections.settings.budget_for(model_id)

    async def warn_if_too_large(self) -> None:
        sized = await (await self._chat_client()).size(self._journal.view, for_the_gate=False)
        if not sized.fits:
            budget = sized.budget()
            self._events.notice(
                f"This chat takes {about(budget, budget.tokens)} tokens, and there is room for "
                f"{budget.room:,}. It is compressed when you send; "
                "switch back first and nothing changes.",
                "warning",
            )

    async def _rewrite(self, change: e.Change, notice: str) -> None:
        await self._compressor.rewrite(change)
        if notice:
            self._events.notice(notice)

    async def _read_instructions(self) -> None:
        found = await in_thread(find_instructions, self.folder)
        self._briefing, self.skills = replace(self._briefing, instructions=found), found.skills
        for problem in found.problems:
            self._events.notice(problem, "warning")

    async def _chat_client(self) -> ModelClient:
        return self._client_for(await self._connections.chat())

    async def _summary_client(self) -> ModelClient:
        return self._client_for(await self._connections.summaries())

    def _connected_client(self) -> ModelClient | None:
        current = self._connections.current
        return self._client_for(current) if current else None

    def _client_for(self, connection: Connection) -> ModelClient:
        role = "chat" if connection == self._connections.current else "summaries"
        if role not in self._clients or self._clients[role].connection != connection:
            weights = WeightCache(self.stored, connection.provider.model.vocabulary)
            assembler = Assembler(weights, self._tools.toolbox, self._briefing)
            self._clients[role] = ModelClient(
                connection, assembler, self._journal, self._events, self._chosen_budget
            )
        return self._clients[role]
