"""A small program that runs one command and ends everything the command started.

Signalling a process group is not enough: `timeout` makes a group of its own, and a daemon leaves
its session and its parent too. On Linux the supervisor adopts such orphans. Elsewhere it knows
them by a variable in their environment.

The first line of its input is the command, as a JSON list. The end of its input stops the command,
so that also happens when ctxchat is killed. It reports on standard error, as JSON. It starts once
for every command, so it imports nothing of ctxchat, and psutil only when there is work for it.
"""

import json
import os
import signal
import subprocess
import sys
import time
from collections.abc import Callable
from contextlib import suppress
from threading import Event, Thread

TYPE_CHECKING = False  # Importing `typing` would slow every command down.
if TYPE_CHECKING:
    from psutil import Process

_GRACE_SECONDS = 0.3  # Git, for one, needs a moment to remove its lock files.
_PR_SET_CHILD_SUBREAPER = 36


def adopt_orphans() -> bool:
    """Makes this process the parent of every descendant that loses its own, where possible."""
    if sys.platform != "linux":
        return False
    import ctypes

    return bool(ctypes.CDLL(None).prctl(_PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0) == 0)


class Supervisor:
    """One running command and its descendants."""

    def __init__(self, command: list[str]) -> None:
        self._adopts = adopt_orphans()
        self._marker = f"CTXCHAT_COMMAND_{os.getpid()}"
        self._status: int | None = None
        self._stopped = False
        self._over = Event()  # The command has exited, or is to be stopped.
        self._childless = Event()
        for number in (signal.SIGTERM, signal.SIGINT):
            signal.signal(number, self._stop)
        self._leader = subprocess.Popen(
            command,
            stdin=subprocess.DEVNULL,
            stderr=subprocess.STDOUT,
            env=os.environ | {self._marker: "1"},
            start_new_session=True,
        )

    def run(self) -> dict[str, object]:
        """Waits for the command or the order to stop it, cleans up, and returns the report."""
        Thread(target=self._reap, daemon=True).start()
        Thread(target=self._await_end_of_input, daemon=True).start()
        self._over.wait()
        if not self._stopped:
            if self._childless.wait(0.05) and self._adopts:
                return {"status": self._status}
            self._linger()
        ended = self._end_all()
        return {"status": self._status, "ended": ended, "left": _named(self._descendants())}

    def _stop(self, *_: object) -> None:
        self._stopped = True
        self._over.set()

    def _await_end_of_input(self) -> None:
        while os.read(0, 1024):
            pass
        self._stop()

    def _reap(self) -> None:
        """Adopted processes must be waited for too, or they would look alive to the command."""
        if sys.platform == "win32":
            self._status = self._leader.wait()
        else:
            with suppress(ChildProcessError):
                while True:
                    pid, status = os.wait()
                    if pid == self._leader.pid:
                        self._status = os.waitstatus_to_exitcode(status)
                        self._over.set()
        self._childless.set()
        self._over.set()

    def _end_all(self) -> bool:
        """Returns whether there was anything to end."""
        found = self._to_end()
        for process in found:
            _attempt(process.terminate)
        self._linger()
        self._linger(kill=True)
        return bool(found)

    def _linger(self, *, kill: bool = False) -> None:
        """Waits for the processes to go. It looks again each time, since they may still fork."""
        deadline = time.monotonic() + _GRACE_SECONDS
        while (found := self._to_end()) and (kill or time.monotonic() < deadline):
            for process in found if kill else ():
                _attempt(process.kill)
            if time.monotonic() > deadline + _GRACE_SECONDS:
                return
            time.sleep(0.01)

    def _to_end(self) -> list["Process"]:
        """A command that ends by itself keeps its daemons, such as a database or an editor."""
        return [p for p in self._descendants() if self._stopped or self._in_session(p)]

    def _descendants(self) -> list["Process"]:
        import psutil

        found = set(psutil.Process().children(recursive=True))
        if not self._adopts:
            for process in psutil.process_iter(["environ"]):
                if self._marker in (process.info["environ"] or ()) or (
                    sys.platform != "win32" and self._in_session(process)
                ):
                    found.add(process)
        return [p for p in found if _attempt(p.status) not in (None, psutil.STATUS_ZOMBIE)]

    def _in_session(self, process: "Process") -> bool:
        with suppress(OSError):
            return sys.platform == "win32" or os.getsid(process.pid) == self._leader.pid
        return False


def _attempt(method: Callable[[], str | None]) -> str | None:
    """The process may be gone by now, or belong to another user."""
    import psutil

    with suppress(psutil.Error):
        return method()
    return None


def _named(processes: list["Process"]) -> list[str]:
    by_age = sorted(processes, key=lambda process: process.pid)
    return [f"{_attempt(process.name)} (pid {process.pid})" for process in by_age]


def main() -> None:
    try:
        report = Supervisor(json.loads(sys.stdin.buffer.readline())).run()
    except (OSError, ValueError) as error:
        report = {"error": str(error)}
    with suppress(BrokenPipeError):
        os.write(2, b"\n" + json.dumps(report).encode())


if __name__ == "__main__":
    main()
