"""Starts and ends the child process that runs a local model."""

import os
import subprocess
import sys
import tempfile
from collections.abc import Callable
from importlib.util import find_spec

import msgspec

from ctxchat.core.config.presets import key_variables
from ctxchat.core.config.settings import Settings
from ctxchat.core.errors import CtxchatError, ProviderError, UsageError
from ctxchat.core.events import Working
from ctxchat.core.providers.embedded.protocol import Failed, Job, Ready, Report
from ctxchat.core.text import one_line
from ctxchat.core.threads import in_thread

LIBRARIES = ("xllamacpp", "gguf", "huggingface_hub")
INSTALL_HINT = "In ctxchat's source folder, run: pip install '.[local]' (or uv tool install)"


class Embedded:
    """The child process. It ends when its standard input closes, so it cannot outlive the app."""

    def __init__(self, settings: Settings) -> None:
        self.base_url = ""
        self.key = ""
        hidden = key_variables(settings) - {"HF_TOKEN"}
        environment = os.environ | {"HF_HUB_DISABLE_PROGRESS_BARS": "1"}
        self._log = tempfile.TemporaryFile()  # noqa: SIM115 (lives until close)
        self._process = subprocess.Popen(
            # -P: nothing in the working folder may stand in for a module.
            [sys.executable, "-P", "-m", "ctxchat.core.providers.embedded.child"],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=self._log,
            env={name: value for name, value in environment.items() if name not in hidden},
            start_new_session=True,  # Ctrl+C is the app's to handle
            bufsize=0,
        )

    def close(self) -> None:
        self._process.kill()
        with self._process, self._log:  # closes the pipes and reaps the child
            pass

    async def _carry_out(self, job: Job, report: Callable[[Working], None]) -> None:
        orders, answers = self._process.stdin, self._process.stdout
        assert orders and answers
        orders.write(msgspec.json.encode(job) + b"\n")
        while line := await in_thread(answers.readline):
            match msgspec.json.decode(line, type=Report):
                case Ready(address, key):
                    self.base_url, self.key = address, key
                    return
                case Failed(message, usage):
                    kind = UsageError if usage else ProviderError
                    raise kind(message.replace("{log}", self._first_error()))
                case working:
                    report(working)
        raise self._died(job)

    def _died(self, job: Job) -> CtxchatError:
        return ProviderError(
            f"local/{job.name} stopped while starting (status {self._process.wait()}): "
            f"{self._first_error()}. If memory is short, try a smaller model or --context-window."
        )

    def _first_error(self) -> str:
        self._log.seek(0)
        lines = self._log.read(1 << 20).decode(errors="replace").splitlines() or ["no message"]
        errors = (line.partition(" E ")[2] for line in lines if " E " in line)
        return one_line(next(errors, lines[-1]), 200)


def installed() -> bool:
    return all(find_spec(library) for library in LIBRARIES)


async def start(name: str, settings: Settings, report: Callable[[Working], None]) -> Embedded:
    """Fetches the model if need be, and serves it. Cancelling keeps what was downloaded."""
    try:
        return await _run(Job(name, _window(name, settings)), settings, report)
    finally:
        report(Working(""))


async def check(name: str, settings: Settings) -> None:
    """Raises unless the model is on disk or the hub offers it. Downloads no weights."""
    job = Job(name, only_check=True)
    (await _run(job, settings, lambda _: None)).close()


async def _run(job: Job, settings: Settings, report: Callable[[Working], None]) -> Embedded:
    if not installed():
        raise UsageError(f"Local models need the `local` extra. {INSTALL_HINT}")
    child = Embedded(settings)
    try:
        await child._carry_out(job, report)
    except BaseException:
        child.close()
        raise
    return child


def _window(name: str, settings: Settings) -> int | None:
    model = f"local/{name}"
    chosen = settings.context_window if settings.model.lower() == model.lower() else None
    return chosen or settings.for_model(model).context_window
