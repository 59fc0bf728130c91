"""The short ways to ask one thing, as other clients have them."""

import json
import shutil
import subprocess
import sys

import pytest

from ctxchat import cli, flags
from tests.support.mock import Answer, Mock

SCHEMA = {"type": "object", "properties": {"age": {"type": "integer"}}, "required": ["age"]}


@pytest.fixture
def mock(monkeypatch, tmp_path):
    monkeypatch.chdir(tmp_path)
    with Mock() as mock:
        yield mock


@pytest.fixture
def run(mock):
    def ran(*arguments, stdin=b""):
        program = [sys.executable, "-m", "ctxchat", "--base-url", mock.url, "-m", mock.model]
        done = subprocess.run([*program, *arguments], input=stdin, capture_output=True, timeout=99)
        return done.returncode, done.stdout.decode(), done.stderr.decode()

    return ran


@pytest.mark.parametrize(
    ("arguments", "text"),
    [
        (["Why is it so?"], "Why is it so?"),
        (["why", "-c", "is", "it", "so"], "why is it so"),
        (["-p", "-c", "Hi"], "Hi"),
        (["--", "import", "this", "-h"], "import this -h"),
        (["import numpy fails"], "import numpy fails"),
        (["-1 times -1?"], "-1 times -1?"),
        (["-p", "sessions"], "sessions"),
        (["-s", "export", "hello"], "hello"),
    ],
)
def test_what_is_no_command_is_the_text(arguments, text):
    args = flags.parse(arguments)
    assert (args.command, args.text) == (None, text)


def test_with_a_pipe_the_text_is_answered_without_the_app(run, mock, tmp_path):
    assert run("Review this", stdin=b"a diff")[:2] == (0, "Fine.\n")
    assert mock.requests[-1].messages[-1].text.endswith("Review this\n\na diff")
    (tmp_path / "private.txt").write_text("PRIVATE")
    assert run("-c", stdin=b"/clear @private.txt")[:2] == (0, "Fine.\n")
    assert "a diff" in mock.requests[-1].text
    assert "PRIVATE" not in mock.requests[-1].text


def test_the_system_prompt_stays_with_the_session_until_another_is_given(run, mock):
    run("-s", "Talk like a sailor.", "--temperature", "0.3", "Hi")
    assert mock.requests[-1].body["temperature"] == 0.3
    run("-c", "Again")
    run("-c", "-s", "Talk like a judge.", "Again")
    assert ["sailor" in seen.messages[0].text for seen in mock.requests] == [True, True, False]
    assert "judge" in mock.requests[-1].messages[0].text


def stored_bytes(home):
    return b"".join(path.read_bytes() for path in home.rglob("*") if path.is_file())


def test_no_session_leaves_no_trace(run, home):
    assert run("--no-session", "A heron stood by the weir.")[:2] == (0, "Fine.\n")
    assert b"heron" not in stored_bytes(home)
    assert run("sessions")[1] == ""


def test_clear_starts_a_session_and_keeps_the_old_one(run, mock):
    run("The heron.")
    assert "goes back" in run("-c", "/clear")[2]
    run("-c", "The weir.")
    assert "heron" not in mock.requests[-1].text
    assert len(run("sessions")[1].splitlines()) == 2


@pytest.mark.parametrize("words", [12_000, 600_000])
@pytest.mark.parametrize("prompt", ["Sum this up", "-"])
def test_a_refused_pipe_is_not_stored(run, mock, home, prompt, words):
    status, out, err = run("-p", prompt, "--json", stdin=b"heron " * words)
    assert (status, mock.requests) == (3, [])
    assert "too long" in err
    assert b"heron" not in stored_bytes(home) and "heron" not in out
    assert (b"Sum this up" in stored_bytes(home)) == (prompt != "-")


@pytest.mark.parametrize(
    ("reply", "status", "printed", "told"),
    [
        ('{"age": 7}', 0, '{"age": 7}', ""),
        ('```json\n{"age": 7}\n```', 0, '{"age": 7}', ""),
        ('{"age": "7"}', 1, '{"age": "7"}', "$.age"),
        ('{"age": NaN}', 1, '{"age": NaN}', "not JSON"),
        ("Seven.", 1, "Seven.", "not JSON"),
    ],
)
def test_a_reply_is_checked_against_the_schema(run, mock, tmp_path, reply, status, printed, told):
    (tmp_path / "age.json").write_text(json.dumps(SCHEMA, indent=2), "utf-16", newline="\r\n")
    mock.script = lambda _: Answer(reply)
    ended, out, err = run("--schema", "age.json", "How old?")
    assert (ended, out) == (status, f"{printed}\n")
    assert told in err
    assert '"required":["age"]' in mock.requests[-1].text


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("", "not a JSON object"),
        ("[]", "not a JSON object"),
        ('{"minimum": NaN}', "not a JSON object"),
        ('{"type": "strng"}', "$.type"),
        ('{"$schema": []}', "not a JSON Schema"),
        pytest.param("[" * 100_000, "too deeply", id="deep"),
        pytest.param(" " * 2_000_000, "over 1 MB", id="large"),
    ],
)
def test_a_bad_schema_is_refused_before_anything_is_sent(tmp_path, capsys, text, cause):
    (tmp_path / "bad.json").write_text(text)
    assert cli.main(["--schema", str(tmp_path / "bad.json"), "Hi"]) == 2
    assert cause in capsys.readouterr().err


def test_a_schema_fetches_nothing(run, mock, tmp_path):
    (tmp_path / "far.json").write_text(json.dumps({"$ref": f"{mock.url}/schema.json"}))
    mock.script = lambda _: Answer("{}")
    status, _, err = run("--schema", "far.json", "Hi")
    assert status == 2 and "$defs" in err


@pytest.mark.parametrize("shell", flags.SHELLS)
def test_each_shell_has_completions(capsys, shell):
    assert cli.main(["completions", shell]) == 0
    script = capsys.readouterr().out
    assert "no-session" in script and "sessions" in script


@pytest.mark.skipif(not shutil.which("bash"), reason="needs bash")
def test_bash_completes_a_flag(capsys):
    cli.main(["completions", "bash"])
    press_tab = "COMP_WORDS=(ctxchat --temp); COMP_CWORD=1; _shtab_ctxchat; echo $COMPREPLY"
    script = f"{capsys.readouterr().out}\n{press_tab}"
    done = subprocess.run(["bash"], input=script, capture_output=True, text=True)
    assert done.stdout == "--temperature\n"
