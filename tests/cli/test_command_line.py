import json
import signal
import subprocess
import sys
import threading

import pytest

from ctxchat import __version__, cli, piped
from tests.support.mock import Answer, Mock

PROGRAM = [sys.executable, "-m", "ctxchat"]
PIPES = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE}


@pytest.fixture
def mock():
    with Mock() as mock:
        yield mock


@pytest.fixture(autouse=True)
def working_folder(monkeypatch, tmp_path):
    monkeypatch.chdir(tmp_path)


def command(mock, *arguments):
    return [*PROGRAM, "--base-url", mock.url, "--model", mock.model, *arguments]


def run(mock, *arguments, stdin=b""):
    return subprocess.run(command(mock, *arguments), input=stdin, timeout=100, **PIPES)


def test_a_refused_command_leaves_no_session_in_the_way_of_continue(mock):
    run(mock, "Where is the heron?")
    assert run(mock, "/undo").returncode == 2
    assert run(mock, "-c", "/undo").returncode == 0


def test_a_session_is_named_after_what_was_typed(mock, capsys):
    run(mock, "Review this", stdin=b"diff --git a/x b/x")
    cli.main(["sessions"])
    assert "  Review this  (" in capsys.readouterr().out


def test_text_in_place_of_a_session_id_is_pointed_out(mock):
    assert b"--resume takes a session's id" in run(mock, "-r", "What next?").stderr


def test_an_attachment_that_is_cut_is_named(mock, tmp_path):
    (tmp_path / "book.txt").write_text("A heron stood by the weir.\n" * 2_000)
    (tmp_path / "note.txt").write_text("Short.")
    told = run(mock, "Compare @book.txt and @note.txt").stderr.decode()
    assert "Only the start and the end of book.txt are sent" in told and "note.txt" not in told


def test_context_describes_each_tool(mock):
    assert b"shell: Run a command" in run(mock, "/context").stdout


def imported(tmp_path, capsys, text="Where is the heron?"):
    messages = [{"role": "user", "content": text}, {"role": "assistant", "content": "By the weir."}]
    (tmp_path / "chat.json").write_text(json.dumps(messages))
    assert cli.main(["import", "chat.json"]) == 0
    return capsys.readouterr().out.strip()


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ("--modle x", "Unknown flag --modle. Did you mean --model?"),
        ("--api-key=sk-secret", "Unknown flag --api-key."),
        ("export x --formt md", "Did you mean --format?"),
        ("sesions", "Did you mean sessions?"),
        ("-p two words", "whole text in quotes"),
        ("-p list sessions", "whole text in quotes"),
        ("--json", "nothing to send"),
        ("--continue --resume x", "not allowed with"),
        ("--set compress.timeot=5", "Did you mean compress.timeout?"),
        ("--set timeout", "KEY=VALUE"),
        ("--context-window many", "context_window: expected a whole number"),
        ("--set \x1b[2J=1", "␛[2"),
        ("export nothing", "nothing"),
        ("import absent.json", "absent.json"),
        ("", "needs a terminal"),
        ("-r -p Hi", "--resume needs an id"),
        ("--no-session -c Hi", "not allowed with"),
        ("--temperature hot Hi", "temperature"),
        ("--schema absent.json Hi", "absent.json"),
        ("completions dos", "bash"),
    ],
)
def test_wrong_usage_is_one_line_and_status_2(capsys, monkeypatch, arguments, cause):
    monkeypatch.setattr(sys, "stdin", None)
    assert cli.main(arguments.split()) == 2
    out, err = capsys.readouterr()
    assert (out, err.count("\n")) == ("", 1)
    assert cause in err
    assert "sk-secret" not in err


def test_version(capsys):
    with pytest.raises(SystemExit, match="0"):
        cli.main(["--version"])
    assert capsys.readouterr().out == f"ctxchat {__version__}\n"


def test_an_import_is_listed_found_and_exported(tmp_path, capsys):
    session = imported(tmp_path, capsys, "Where is the \x1b[31mheron?")
    for arguments in (["sessions"], ["sessions", "--search", "weir"]):
        assert cli.main(arguments) == 0
        listed = capsys.readouterr().out
        assert listed.startswith(session)
        assert "heron" in listed
        assert "\x1b" not in listed
    assert cli.main(["sessions", "--search", "kingfisher"]) == 0
    assert capsys.readouterr().out == ""
    assert cli.main(["export", session, "--format", "JSON"]) == 0
    assert "By the weir." in json.dumps(json.loads(capsys.readouterr().out))


def test_a_closed_pipe_ends_quietly(tmp_path, capsys):
    session = imported(tmp_path, capsys, "word " * 100_000)
    with subprocess.Popen([*PROGRAM, "export", session], **PIPES) as process:
        process.stdout.close()
        assert process.stderr.read() == b""
    assert process.returncode == cli.PIPE_CLOSED


def redirected(redirection, arguments):
    shell = ["sh", "-c", f'"$@" {redirection}', "sh", *arguments]
    return subprocess.run(shell, stdin=subprocess.DEVNULL, timeout=100, **PIPES)


@pytest.mark.parametrize("closing", [">&-", "1</dev/null"])
@pytest.mark.parametrize(
    "words", ["-p Hi", "-p Hi --json", "sessions", "export {}", "import chat.json", "doctor"]
)
def test_a_closed_standard_output_is_no_bug(mock, tmp_path, capsys, closing, words):
    session = imported(tmp_path, capsys)
    done = redirected(closing, command(mock, *words.format(session).split()))
    assert (done.returncode, done.stderr) == (cli.PIPE_CLOSED, b"")


def test_help_with_nowhere_to_go_is_no_bug():
    assert redirected(">&-", [*PROGRAM, "--help"]).stderr == b""


@pytest.mark.parametrize("closing", ["2>&- <&-", "2</dev/null"])
def test_without_standard_error_the_answer_still_stands_alone(mock, closing):
    done = redirected(closing, command(mock, "--continue", "-p", "Hi"))
    assert (done.returncode, done.stdout) == (0, b"Fine.\n")


def test_a_bug_leaves_a_private_report_without_values(monkeypatch, capsys, home):
    def broken(_):
        key = "-".join(("sk", "secret"))
        raise ExceptionGroup("tasks", [KeyError(key)])

    monkeypatch.setattr("ctxchat.subcommands.run", broken)
    assert cli.main(["sessions"]) == 1
    [report] = (home / "crashes").iterdir()
    message = capsys.readouterr().err
    assert str(report) in message
    assert report.stat().st_mode & 0o777 == 0o600
    assert "in broken" in report.read_text()
    assert "KeyError" in report.read_text()
    assert "sk-secret" not in message + report.read_text()


def test_piped_input_is_added_and_continue_goes_on(mock):
    first = run(mock, "-p", "Explain", stdin="café\r\n中文\r\n".encode("utf-16"))
    assert (first.returncode, first.stdout.strip()) == (0, b"Fine.")
    assert run(mock, "--continue", "-p", "-", stdin=b"And then?").returncode == 0
    assert "Explain\n\ncafé\n中文" in mock.requests[-1].text
    assert mock.requests[-1].text.strip().endswith("And then?")


@pytest.mark.parametrize(
    ("stdin", "sent"),
    [
        ("Grüße aus Köln\n".encode() + b"caf\xe9", "Grüße aus Köln\ncaf\ufffd"),
        ("Grüße".encode("utf-8-sig"), "Grüße"),
        ("\ufeffGrüße".encode("utf-16-be"), "Grüße"),
    ],
    ids=["stray byte", "utf-8 mark", "big-endian"],
)
def test_piped_text_is_decoded_without_a_guess(mock, stdin, sent):
    assert run(mock, "-p", "Review", stdin=stdin).returncode == 0
    assert mock.requests[-1].messages[-1].text.endswith(f"Review\n\n{sent}")


@pytest.mark.parametrize("prompt", ["", " \n"])
@pytest.mark.parametrize("text", ["/session new @private.txt", "!cat @private.txt"])
def test_with_an_empty_prompt_piped_text_is_still_data(mock, tmp_path, prompt, text):
    (tmp_path / "private.txt").write_text("PRIVATE")
    assert run(mock, "-p", prompt, stdin=text.encode()).returncode == 0
    assert text in mock.requests[-1].text
    assert "PRIVATE" not in mock.requests[-1].text


@pytest.mark.parametrize(
    ("stdin", "cause"),
    [
        pytest.param(b" \n", b"nothing to send", id="empty"),
        pytest.param(b"\x89PNG\r\n\x1a\n\0\0\0", b"binary", id="binary"),
        pytest.param(b"x" * (piped.LARGEST_INPUT + 1), b"over 32 MB", id="large"),
    ],
)
def test_unusable_input_sends_nothing(mock, stdin, cause):
    done = run(mock, "-p", "-", stdin=stdin)
    assert (done.returncode, mock.requests) == (2, [])
    assert cause in done.stderr


def test_piped_text_is_never_run_as_a_shell_command(mock, tmp_path):
    assert run(mock, "-p", "-", stdin=b"!touch ran").returncode == 0
    assert "!touch ran" in mock.requests[-1].text
    assert run(mock, "-p", "!echo hello", stdin=b"touch ran").stdout.strip() == b"hello"
    assert not (tmp_path / "ran").exists()


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux shows who holds a pipe")
def test_an_input_left_open_by_the_parent_is_not_waited_for(mock):
    with subprocess.Popen(command(mock, "-p", "Hi"), stdin=subprocess.PIPE, **PIPES) as process:
        assert process.wait(60) == 0
        assert b"going on without it" in process.stderr.read()


def test_a_slow_pipeline_is_waited_for(mock, tmp_path):
    writer = "until grep -q Waiting notices; do sleep 0.1; done 2>/dev/null; echo late news"
    pipeline = f'({writer}) | "$@" 2>notices; true'
    subprocess.run(["sh", "-c", pipeline, "sh", *command(mock, "-p", "Hi")], timeout=60, **PIPES)
    assert "late news" in mock.requests[-1].text


def test_ctrl_c_ends_without_a_traceback(mock):
    asked = threading.Event()
    mock.script = lambda _: asked.set() or Answer("Never.", hold=threading.Event())
    with subprocess.Popen(command(mock, "-p", "Hi"), stdin=subprocess.DEVNULL, **PIPES) as process:
        assert asked.wait(60)
        process.send_signal(signal.SIGINT)
        assert b"Traceback" not in process.stderr.read()
    assert process.returncode == cli.INTERRUPTED


def test_exit_statuses(mock):
    assert run(mock, "--context-window", "2048", "-p", "-", stdin=b"word " * 9000).returncode == 3
    mock.script = lambda _: Answer(status=401)
    refused = run(mock, "-p", "Hi")
    assert (refused.returncode, refused.stdout) == (1, b"")


def test_nothing_to_chat_with_names_the_ways_on():
    done = subprocess.run([*PROGRAM, "-p", "Hi"], stdin=subprocess.DEVNULL, **PIPES)
    assert done.returncode == 2
    assert b"--model local/" in done.stderr
