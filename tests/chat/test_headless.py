"""`-p`, through the installed command."""

import json
import os
import select
import signal
import socket
import subprocess
import sys
import threading
import time

import psutil
import pytest

from tests.support import filler, mcp_server
from tests.support.mock import Answer, Mock
from tests.support.talk import SUMMARY, conversation, down, in_turn, tool_work
from tests.support.terminal import CTXCHAT, Terminal


class Script:
    def __init__(self, mock, folder):
        self.mock, self.folder, self.resume = mock, folder, []
        self.model = ["--base-url", mock.url, "--model", "mock", "--set", "retries=0"]
        self.answer, self.summarise = lambda seen: Answer("Fine."), lambda seen: Answer(SUMMARY)
        mock.script = lambda s: (self.summarise if s.purpose == "summary" else self.answer)(s)

    def start(self, *arguments, stdin=subprocess.DEVNULL, program=("-m", "ctxchat")):
        streams = {"stdin": stdin, "stdout": -1, "stderr": -1, "encoding": "utf-8"}
        command = [sys.executable, *program, *arguments]
        return subprocess.Popen(command, cwd=self.folder, env=os.environ, **streams)

    def asking(self, text, *options, **streams):
        return self.start(*self.model, *self.resume, "-p", text, *options, **streams)

    def say(self, text, *options):
        return finished(self.asking(text, *options))

    def load(self, messages):
        (path := self.folder / "import.json").write_text(json.dumps(messages))
        self.resume = ["--resume", finished(self.start("import", str(path)))[1].strip()]

    def export(self, form):
        return finished(self.start("export", self.resume[1], "--format", form))[1]


def finished(process):
    out, err = process.communicate(timeout=60)
    return process.returncode, out, err


def of(kind, out):
    return [event for event in map(json.loads, out.splitlines()) if event["type"] == kind]


def wait_until(condition):
    deadline = time.monotonic() + 30
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.01)


@pytest.fixture
def script(tmp_path):
    with Mock() as mock:
        yield Script(mock, tmp_path)
    assert not mock.refused


def test_redirected_output_is_the_final_answer_exactly(script):
    answer = "  \u2067שלום\u2069 \x1b[31mred\r\nform\x0cfeed\x9b\r\n\n"
    looking = Answer("Let me \x1b[2Jlook.", calls=[("list_files", {})])
    script.answer = in_turn(looking, Answer(answer, chunk=1))
    with script.asking("Hello") as process:
        out, err = process.stdout.buffer.read(), process.stderr.read()
    assert (process.returncode, out) == (0, answer.encode())
    assert err.index("Let me ␛[2Jlook.") < err.index("list_files")


def test_a_terminal_is_shown_the_reply_as_it_streams_and_no_escape(script):
    script.answer = lambda seen: Answer("Red \x1b[31m text. " * 10_000, drip=0.01)
    with Terminal([*CTXCHAT, *script.model, "-p", "Hello"], script.folder) as terminal:
        terminal.shows("Red ␛[31m text.")
        assert terminal.process.poll() is None
    assert b"\x1b[31m" not in terminal.output


@pytest.mark.parametrize(
    "ending", [{"finish": "length"}, {"finish": "content_filter"}, {"cut": True}], ids=str
)
def test_the_text_of_an_unfinished_reply_is_still_printed(script, ending):
    script.answer = lambda seen: Answer("The first half", **ending)
    assert script.say("Hello")[:2] == (1, "The first half\n")


def test_a_turn_that_stops_between_calls_prints_no_answer(script):
    script.answer = lambda seen: Answer("Looking.", calls=[("list_files", {})])
    assert script.say("Hello", "--set", "tools.max_steps=1")[:2] == (1, "")


def running_a_command(script, **options):
    """Gives -p in the middle of a shell call, and that call's process."""
    call = ("shell", {"command": "echo $$ > pid; while [ ! -e go ]; do sleep 0.05; done"})
    script.answer = in_turn(Answer(calls=[call]), Answer("Fine."))
    process = script.asking("Run it.", "--allow", "shell", **options)
    pid = script.folder / "pid"
    wait_until(lambda: pid.exists() and pid.read_text())
    return process, int(pid.read_text())


@pytest.mark.parametrize("ending", [signal.SIGHUP, signal.SIGTERM])
def test_a_signal_ends_the_command_that_is_running(script, ending):
    script.load(conversation(1))
    process, command = running_a_command(script)
    process.send_signal(ending)
    assert finished(process)[0] == 130
    assert not psutil.pid_exists(command)
    assert '"cancelled"' in script.export("json")


def test_under_nohup_a_hang_up_ends_nothing(script):
    ignoring = "import signal; signal.signal(signal.SIGHUP, signal.SIG_IGN); "
    process, _ = running_a_command(script, program=("-c", ignoring + CTXCHAT[-1]))
    process.send_signal(signal.SIGHUP)
    (script.folder / "go").touch()
    assert finished(process)[:2] == (0, "Fine.\n")


def test_a_lost_terminal_is_no_bug_and_keeps_what_arrived(script, home):
    script.load(conversation(1))
    script.answer = lambda seen: Answer("Partly. " * 10_000, drip=0.01)
    command = [*CTXCHAT, *script.model, *script.resume, "-p", "Talk."]
    with Terminal(command, script.folder) as terminal:
        terminal.shows("Partly.")
        terminal.hang_up()
        assert terminal.exit_status() == 141
    assert not (home / "crashes").exists()
    assert "Partly." in script.export("md")


def test_json_has_the_promised_events_one_a_line(script):
    script.answer = lambda seen: Answer("One\u2028line\x9b")
    status, out, _ = script.say("Hello", "--json")
    [budget], [ended] = of("budget", out), of("turn_ended", out)
    assert (status, ended["outcome"]) == (0, "done")
    assert (budget["window"], budget["reserve"], budget["exact"]) == (8192, 1024, False)
    assert sum(budget["parts"].values()) == budget["tokens"]
    assert "".join(event["text"] for event in of("text", out)) == "One\u2028line\x9b"
    assert script.mock.requests[0].headers["user-agent"].endswith("(chat)")


@pytest.mark.parametrize(
    ("state", "words", "messages", "status"),
    [
        ("success", "Compression succeeded", conversation(15), 0),
        ("degraded", "Compression degraded", tool_work(8), 0),
        ("failed", "Compression failed", conversation(15), 3),
    ],
)
def test_each_outcome_shows_in_json_in_text_and_in_the_export(
    script, state, words, messages, status
):
    script.summarise = script.summarise if state == "success" else down
    script.load(messages)
    assert words in script.say("/compress")[2]
    script.load(messages)
    code, out, _ = script.say("/compress", "--json")
    [event] = of("compression", out)
    assert (code, event["state"], event["cleared"]) == (status, state, 6 * (state == "degraded"))
    assert event.keys() >= {"before", "after", "reason"}
    assert of("turn_ended", out)[0]["session"] == script.resume[1]
    assert words in script.export("md")
    assert f'"{state}"' in script.export("json")


def test_the_exit_status_says_what_went_wrong(script):
    assert script.say(filler.prose(12_000))[0] == 3
    assert script.say("/nonsense")[0] == 2
    script.answer = lambda seen: Answer("Out of order.", status=500)
    status, out, err = script.say("Hello")
    assert (status, out, err.count("Out of order.")) == (1, "", 1)


def test_one_shot_runs_on_one_session_are_compressed_before_they_exit(script):
    script.mock.window = 4096
    script.answer = lambda seen: Answer(filler.prose(450, seen.number), chunk=999)
    runs = [script.say("Go on.", "--continue", "--json") for _ in range(12)]
    states = [event["state"] for _, out, _ in runs for event in of("compression", out)]
    assert {status for status, *_ in runs} == {0}
    assert states == ["success"] * sum(s.purpose == "summary" for s in script.mock.requests)
    assert len(states) >= 2


def test_whatever_would_ask_is_denied_unless_allowed(script):
    call = Answer(calls=[("shell", {"command": "touch made"})])
    script.answer = in_turn(call, Answer("No."), call, Answer("Yes."))
    script.say("Make it.")
    assert "--allow shell" in script.mock.requests[-1].messages[-1].text
    assert not (script.folder / "made").exists()
    script.say("Make it.", "--allow", "shell")
    assert (script.folder / "made").exists()


def test_context_prints_as_text_and_as_json(script):
    script.load(conversation(3))
    assert "Answer 2." in script.say("/context")[1]
    [report] = of("report", script.say("/context", "--json")[1])
    assert [row["seq"] for row in report["data"]["rows"] if row["seq"]] == [1, 2, 3, 4, 5, 6]


def test_a_kill_mid_summary_leaves_the_originals_and_a_failed_outcome(script):
    script.summarise = lambda seen: Answer(SUMMARY, hold=threading.Event())
    script.load(conversation(15))
    process = script.asking("/compress")
    wait_until(lambda: script.mock.requests)
    process.kill()
    finished(process)
    status, out, _ = script.say("Go on.", "--json")
    assert (status, [event["state"] for event in of("compression", out)]) == (0, ["failed"])
    assert "Answer 0." in script.mock.requests[-1].text


def test_the_export_of_a_killed_session_has_the_reply_so_far(script):
    script.load(conversation(1))
    script.answer = lambda seen: Answer("Partly. " * 10_000, drip=0.01)
    process = script.asking("Talk.")
    wait_until(lambda: "Partly." in script.export("md"))
    process.kill()
    finished(process)
    assert "Partly." in script.export("md")
    script.answer = lambda seen: Answer("Fine.")
    assert script.say("Go on.")[:2] == (0, "Fine.\n")


def test_a_path_in_piped_data_attaches_nothing(script):
    (script.folder / "asked.txt").write_text("ASKED FOR")
    (script.folder / "private.txt").write_text("PRIVATE")
    process = script.asking("Review @asked.txt", stdin=subprocess.PIPE)
    process.communicate("A diff that mentions @private.txt")
    sent = script.mock.requests[-1].text
    assert ("ASKED FOR" in sent, "@private.txt" in sent, "PRIVATE" in sent) == (True, True, False)


def test_ctrl_c_keeps_what_arrived(script):
    script.load(conversation(1))
    script.answer = lambda seen: Answer("Partly. " * 10_000, drip=0.01)
    process = script.asking("Talk.")
    wait_until(lambda: "Partly." in script.export("md"))
    process.send_signal(signal.SIGINT)
    status, out, _ = finished(process)
    assert (status, out[:7]) == (130, "Partly.")
    assert "Partly." in script.export("md")


@pytest.mark.parametrize("command", ["/context", "/session new", "/nonsense"])
def test_the_session_that_a_run_names_can_be_resumed(script, command):
    [ended] = of("turn_ended", script.say(command, "--json")[1])
    assert script.say("Hello", "--resume", ended["session"])[0] == 0


def test_continue_goes_on_in_the_session_that_a_script_began(script):
    script.say("The old one.")
    script.say("/session new", "--continue")
    script.say("The new one.", "--continue")
    assert "The old one." not in script.mock.requests[-1].text


def test_with_json_standard_error_still_says_why_a_run_failed(script):
    assert "too long" in script.say(filler.prose(12_000), "--json")[2]
    script.answer = lambda seen: Answer("Out of order.", status=500)
    assert "Out of order." in script.say("Hello", "--json")[2]
    script.answer = lambda seen: Answer("Fine.")
    assert script.say("Hello", "--json")[2] == ""


def test_a_kill_mid_tool_leaves_a_cancelled_result_and_runs_nothing_again(script):
    script.load(conversation(1))
    # The shell's parent is the supervisor, whose parent is ctxchat.
    call = ("shell", {"command": "echo ran >> marks; kill -9 $(ps -o ppid= -p $PPID)"})
    script.answer = in_turn(Answer(calls=[call, ("list_files", {})]), Answer("Fine."))
    assert script.say("Run it.", "--allow", "shell")[0] == -signal.SIGKILL
    status, out, _ = script.say("Go on.", "--allow", "shell", "--json")
    results = [e["entry"] for e in of("entry", out) if e["entry"]["type"] == "tool_result"]
    assert (status, [result["status"] for result in results]) == (0, ["cancelled"] * 2)
    assert (script.folder / "marks").read_text() == "ran\n"


def test_counting_downloads_nothing(script, monkeypatch, tmp_path):
    script.mock.window = 128_000
    with socket.create_server(("127.0.0.1", 0)) as proxy:
        for name in ("HTTP_PROXY", "HTTPS_PROXY", "ALL_PROXY"):
            monkeypatch.setenv(name, f"http://127.0.0.1:{proxy.getsockname()[1]}")
        for name in ("HOME", "XDG_CACHE_HOME", "TIKTOKEN_CACHE_DIR"):
            monkeypatch.setenv(name, str(tmp_path / "empty"))
        for model in ("mock", "gpt-4o"):
            status, out, _ = script.say("Hello", "--json", "--model", model)
            assert (status, of("budget", out)[0]["tokens"] > 100) == (0, True)
        assert select.select([proxy], [], [], 0)[0] == []


BROKEN = """
import os, sys
from ctxchat import cli, headless

def write(event):
    raise KeyError(os.environ["CTXCHAT_API_KEY"])

headless._write_json = write
sys.exit(cli.main())
"""


def test_a_key_goes_to_its_provider_and_nowhere_else(script, monkeypatch, home):
    script.mock.key = key = "sk-live-4f9a1c07d2b85e36"
    monkeypatch.setenv("CTXCHAT_API_KEY", key)
    home.mkdir()
    server = json.dumps([mcp_server.__file__, "healthy"])
    (home / "config.toml").write_text(
        f"[mcp.s]\ncommand = {json.dumps(sys.executable)}\nargs = {server}"
    )
    script.load(conversation(15))
    calls = [("shell", {"command": "env > child.txt; env"}), ("s__environment", {})]
    refusal = Answer(f"Incorrect API key provided: {key}", status=401)
    script.answer = in_turn(Answer(calls=calls), Answer("Done."), refusal)
    script.summarise = lambda seen: refusal
    runs = [
        script.say("Look around.", "--json", "--allow", "shell", "--allow", "s__environment"),
        script.say("Again."),
        script.say("/compress", "--json"),
        script.say("/context", "--json"),
        finished(script.asking("Crash.", "--json", program=("-c", BROKEN))),
    ]
    assert [status for status, *_ in runs] == [0, 1, 3, 0, 1]
    assert all("PATH" in result.text for result in script.mock.requests[1].messages[-2:])
    runs += [finished(script.start("sessions")), finished(script.start("doctor", *script.model))]
    shown = [str(runs), script.export("md"), script.export("json")]
    shown += [json.dumps(seen.body) for seen in script.mock.requests]
    files = [path for path in script.folder.rglob("*") if path.is_file()]
    assert {"child.txt", "sessions.db"} <= {path.name for path in files}
    assert "crashes" in {path.parent.name for path in files}
    assert [text for text in shown if key in text] == []
    assert [path for path in files if key.encode() in path.read_bytes()] == []
