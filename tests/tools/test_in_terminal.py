"""Child processes beside the real app, in a pseudo-terminal."""

import json
import signal
import sys

import pytest

from tests.support.mcp_server import configured
from tests.support.mock import Answer, Mock
from tests.support.talk import in_turn
from tests.support.workbench import ESCAPING, gone

pytestmark = pytest.mark.skipif(sys.platform == "win32", reason="needs a pseudo-terminal")


def launch(mock, folder, *flags):
    from tests.support.terminal import CTXCHAT, Terminal

    return Terminal([*CTXCHAT, "--base-url", mock.url, "--model", mock.model, *flags], folder)


def test_keys_typed_during_a_command_reach_the_prompt(folder):
    command = "cat > got; echo $((6 * 7))th; until [ -e release ]; do sleep 0.05; done"
    script = in_turn(Answer(calls=[("shell", {"command": command})]), Answer("Finished."))
    with Mock(script=script) as mock, launch(mock, folder, "--allow", "shell") as terminal:
        terminal.shows("7,168")
        terminal.type("go\r")
        try:
            terminal.shows("42th")
            terminal.type("meanwhile")
            terminal.shows("meanwhile")
        finally:
            (folder / "release").touch()
        terminal.shows("Finished.")
    assert (folder / "got").read_text() == ""


@pytest.mark.parametrize("ending", ["\x1b", "\x11", "hang up", "SIGHUP", "SIGKILL"])
def test_no_way_out_leaves_a_command_running(folder, ending):
    with Mock() as mock, launch(mock, folder) as terminal:
        terminal.shows("7,168")
        terminal.type(f"!{ESCAPING[0]}")
        terminal.shows("| tail")
        terminal.type("\r")
        terminal.until((folder / "pid").exists)
        if ending == "hang up":
            terminal.hang_up()
        elif ending.startswith("SIG"):
            terminal.process.send_signal(getattr(signal, ending))
        else:
            terminal.type(ending)
        terminal.until(lambda: gone(int((folder / "pid").read_text())))


def test_servers_start_behind_a_usable_prompt_and_a_clean_screen(folder, tmp_path):
    (tmp_path / "home").mkdir()
    (tmp_path / "home/config.toml").write_text(
        "".join(
            f"[mcp.{mode}]\ncommand = {json.dumps(sys.executable)}\n"
            f"args = {json.dumps(configured(mode).args)}\ntimeout = {timeout}\n"
            for mode, timeout in {"healthy": 60, "noisy": 60, "silent": 1}.items()
        )
    )
    with Mock(script=lambda seen: Answer("Answered.")) as mock, launch(mock, folder) as terminal:
        terminal.shows("7,168")
        terminal.type("hello\r")
        for text in ("Answered.", "healthy offers 9", "noisy offers 9", "silent is not available"):
            terminal.shows(text)
        terminal.type("/quit\r")
        assert terminal.exit_status() == 0
    assert "NOISE" not in terminal.text() and "Traceback" not in terminal.text()
