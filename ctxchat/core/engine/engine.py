"""What outlives a session: the store, the connected models and the MCP servers."""

import asyncio
from collections.abc import Coroutine
from contextlib import closing, suppress
from pathlib import Path
from typing import TYPE_CHECKING, Any

from ctxchat.core import entries as e
from ctxchat.core.budget import encodings
from ctxchat.core.config.settings import RunOptions, Settings
from ctxchat.core.engine.connections import Connections
from ctxchat.core.engine.message_queue import move_draft
from ctxchat.core.engine.session import LEFT, Session
from ctxchat.core.errors import StorageError
from ctxchat.core.event_queue import EventQueue
from ctxchat.core.events import Noticed, SessionOpened
from ctxchat.core.messages import Effort
from ctxchat.core.store.session import StoredSession
from ctxchat.core.store.store import SessionInfo, Store, folder_name
from ctxchat.core.tasks import Signal, Tasks
from ctxchat.core.threads import in_thread
from ctxchat.core.tools.mcp.server import McpServers
from ctxchat.core.tools.toolbox import allow_warnings
from ctxchat.core.user_input import UserInput

if TYPE_CHECKING:
    from ctxchat.core.providers.setup import Choice

_CONTINUED = " (continued)"
_REVIEW = "Review the handoff below; Tab beside a chip opens it. Enter sends it."


class Engine:
    """Opens and switches sessions and models. One session is open at a time."""

    _session: Session
    _servers: McpServers

    def __init__(
        self,
        settings: Settings,
        options: RunOptions,
        folder: Path,
        store: Store,
        events: EventQueue,
        *,
        interactive: bool,
    ) -> None:
        self.events = events
        self.interactive = interactive
        self.unsaved: list[str] = []  # drafts that could not be stored
        self._started_in = folder
        self._store = store
        self._changes = Signal()
        self._connections = Connections(settings, options, events, self._changes)
        self._tasks = Tasks(events.fail)

    @property
    def session(self) -> Session:
        return self._session

    @property
    def settings(self) -> Settings:
        return self._connections.settings

    async def start(self, stored: StoredSession) -> None:
        folder = await in_thread(stored.working_folder, self._started_in)
        if self.interactive and not stored.last_seq:
            await in_thread(self._adopt_unsent_draft, stored, folder)
        self._servers = McpServers(self.settings, folder, self._server_changed)
        self._session = await self._load(stored, folder, self._servers)
        await self._begin(self._started_in)
        self._servers.start()
        for warning in allow_warnings(self.settings):
            self.events.notice(warning, "warning")
        if self.interactive:
            self.spawn(self._warm_up())

    async def close(self) -> None:
        await self._tasks.cancel()
        await self._leave("ctxchat was closed before it finished.")
        await asyncio.gather(self._servers.close(), self._connections.close())

    def spawn(self, work: Coroutine[Any, Any, None]) -> asyncio.Task[None]:
        """Runs work beside any turn, and lets it outlive the open session."""
        return self._tasks.spawn(work)

    def busy_with(self) -> Tasks:
        return self._tasks or self._session.busy_with()

    # Models

    async def switch_model(self, name: str) -> None:
        model = (await self._connections.switch(name)).provider.model
        self.events.notice(
            f"Now using {model.id}, with a window of {model.limits.window:,} tokens."
        )
        await self._session.warn_if_too_large()
        await in_thread(self._connections.save_choice, model.id)
        await self._session.busy_with().wait()  # A reply or a summary may still use the old model.
        await self._connections.close_retired()

    async def set_effort(self, effort: Effort | None) -> Effort | None:
        """None changes nothing. Returns the effort that is now in force."""
        return await self._connections.set_effort(effort)

    async def set_up(self, choice: "Choice") -> None:
        await self._connections.set_up(choice)

    # Sessions

    async def list_sessions(self, search: str = "") -> list[SessionInfo]:
        return await in_thread(self._store.sessions, search)

    async def new_session(self) -> None:
        await self._switch_to(await in_thread(self._store.create, self._session.folder))

    async def clear(self) -> None:
        old = self._session.stored
        await self.new_session()
        if old.last_seq:
            self.events.notice(f"This is a new session. /session resume {old.id} goes back.")

    async def resume(self, session_id: str) -> None:
        if await self._whole_id(session_id) == self._session.id:
            self.events.notice("That is the open session.")
        else:
            await self._switch_to(await in_thread(self._store.open, session_id))

    async def fork(self, upto: int | None = None) -> None:
        original = self._session
        await original.stop(quietly=True)
        await self._switch_to(await in_thread(self._store.fork, original.stored, upto))
        self._session.copy_state(original)
        self.events.notice(f"This is a copy. /session resume {original.id} goes back.")

    async def rename(self, title: str, session_id: str = "") -> None:
        stored = await in_thread(self._rename, title, session_id)
        self._changes.notify()
        self.events.notice(f"Renamed {stored.id} to “{stored.title}”.")

    async def delete(self, session_id: str) -> None:
        session_id = await self._whole_id(session_id)
        if session_id == self._session.id:
            await self.new_session()
        await in_thread(self._store.delete, session_id)
        self.events.notice(f"Deleted session {session_id}.")

    async def hand_off(self) -> None:
        """Starts a new session from a summary of this one. It runs in the session's queue."""
        handoff = await self._session.write_handoff()
        # Leaving the session cancels its queue, and must outlive that.
        await asyncio.shield(self.spawn(self._continue_from(self._session, handoff)))

    async def _continue_from(self, old: Session, handoff: str) -> None:
        await self.new_session()
        await self._session.inherit(old)
        self._session.offer_for_review(UserInput.of(handoff, "quoted"))
        if self.interactive:
            if title := old.stored.title.removesuffix(_CONTINUED):
                await in_thread(self._rename, title + _CONTINUED, "")
                self._changes.notify()
            self.events.notice(_REVIEW)

    async def _switch_to(self, stored: StoredSession) -> None:
        before, old_servers = self._session.folder, self._servers
        folder = await in_thread(stored.working_folder, self._started_in)
        # A server may have been started in the working folder, so a move starts it again.
        moved = folder != before
        servers = McpServers(self.settings, folder, self._server_changed) if moved else old_servers
        session = await self._load(stored, folder, servers)
        await self._leave(LEFT)
        self._session, self._servers = session, servers
        self.events.emit(SessionOpened(stored.id))
        await self._begin(before)
        if moved:
            await old_servers.close()
            servers.start()
        if not (self.interactive or stored.last_seq):
            # Without an entry, --continue would pass over it.
            await session.note(e.Note("This session is new."))

    async def _load(self, stored: StoredSession, folder: Path, servers: McpServers) -> Session:
        return await Session.load(
            self._store,
            stored,
            folder,
            self._connections,
            servers,
            self.events,
            self._changes,
            interactive=self.interactive,
        )

    async def _begin(self, folder_before: Path) -> None:
        session = self._session
        now, before = await in_thread(lambda: [*map(folder_name, (session.folder, folder_before))])
        if session.stored.folder not in (now, str(session.folder)):
            gone = f"This session's folder, {session.stored.folder}, is gone."
            self.events.notice(f"{gone} It now works in {session.folder}.", "warning")
        elif now != before:
            self.events.notice(f"This session works in its own folder, {session.folder}.")
        await session.begin()

    async def _leave(self, why: str) -> None:
        if not await self._session.close(why) and self._session.draft:
            self.unsaved.append(self._session.draft.text)

    async def _whole_id(self, session_id: str) -> str:
        return (await in_thread(self._store.read, session_id)).id

    def _rename(self, title: str, session_id: str) -> StoredSession:
        if session_id in ("", self._session.id):
            self._session.stored.rename(title)
            return self._session.stored
        with closing(self._store.open(session_id)) as other:
            other.rename(title)
            return other

    def _adopt_unsent_draft(self, new: StoredSession, folder: Path) -> None:
        """A session that never got past its draft goes on in the next new one."""
        latest = self._store.latest(folder)
        if latest and latest != new.id and not self._store.read(latest).last_seq:
            with suppress(StorageError), closing(self._store.open(latest)) as unsent:
                move_draft(unsent, new)

    async def _warm_up(self) -> None:
        connection = await self._connections.chat()
        await in_thread(encodings.encoder, connection.provider.model.vocabulary)

    def _server_changed(self, notice: Noticed) -> None:
        self.events.emit(notice)
        self._changes.notify()  # Its schemas have come or gone, which moves the meter.
