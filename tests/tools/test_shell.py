import asyncio
import json
import subprocess
import sys
import tracemalloc

import psutil
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from ctxchat.core.events import ToolPrinted
from ctxchat.core.files.opening import MAX_TEXT_BYTES
from ctxchat.core.tools.printed import as_on_screen
from ctxchat.core.tools.toolbox import own_call
from tests.support.workbench import ESCAPING, call, gone, until

STUBBORN = "trap '' TERM; sleep 300 & echo $!; wait"


async def test_output_and_exit_status(trusted):
    output = await trusted.call("shell", command="pwd; echo err >&2; printf 'a\\0\\377'; exit 3")
    assert output.text == f"{trusted.folder}\nerr\na␀\ufffd\n[Exit status 3.]"
    assert output.status == "error"
    assert await trusted.text("shell", command="true") == "(no output)"
    assert "could not be started" in (await trusted.call("shell", command="a\0b")).text


async def test_a_progress_bar_shows_once_and_without_colour(trusted):
    command = r"for n in $(seq 400); do printf '\r\033[32mcopying\033[0m %d/400' $n; done"
    assert await trusted.text("shell", command=command) == "copying 400/400"


@pytest.mark.parametrize(
    ("printed", "shown"),
    [
        ("\x1b[1;31merror\x1b[m\x1b(B:\tno \r\n", "error:\tno \n"),
        ("\x1b[01;31m\x1b[Kfound\x1b[m\x1b[K it\n", "found it\n"),
        ("\x1b]8;;http://a\x1b\\link\x1b]8;;\x1b\\\x1b]0;title\a\x1b[?25l\a", "link"),
        ("long text\rshort\n", "shorttext\n"),
        ("long text\rshort    \nlong text\r\x1b[Kshort\r\r\n", "short\nshort\n"),
        ("wait |\b/\b-\bdone N\bNA\bA_\bx", "wait done NAx"),
        ("go\na 1%\nb 1%\n\x1b[2A\x1b[2Ka 9%\n\x1b[2Kb 9%\nend", "go\na 9%\nb 9%\nend"),
        ("a\nb\nc\n\x1b[2F\x1b[Jd\n", "a\nd\n"),
        ("one\x1b[2K\x1b[1Gtwo\x1b[3C!", "two   !"),
        ("at \x1b7 1%\x1b899%", "at 99%"),
        ("before\n\x1b[H\x1b[2J\x1b[3Jfirst\nrun\n\x1bcsecond\n", "before\nsecond\n"),
        ("\x1b]never ended\nnext\x1b", "never ended\nnext"),
    ],
)
def test_output_is_what_a_terminal_would_show(printed, shown):
    assert as_on_screen(printed) == shown


CODES = ["\x1b", "[", "]", "\r", "\b", "\n", "\a", ";", "2", "999999999", " ", *"ABCDEFGHJKmsu78c"]


@settings(derandomize=True, max_examples=300, deadline=None)
@given(st.lists(st.sampled_from([*CODES, "\x1b[", "\x1b["]), max_size=40).map("".join))
def test_any_output_can_be_shown(printed):
    shown = as_on_screen(printed)
    assert not set(shown) & set("\x1b\r\b\a") and len(shown) < 1_001_000
    assert as_on_screen(shown) == shown


async def test_colour_inside_a_key_does_not_reveal_it(trusted, monkeypatch):
    monkeypatch.setenv("OPENAI_API_KEY", "sk-test-0123456789abcdef")
    trusted.write({"notes": "sk-test-0123456789abcdef"})
    printed = await trusted.text("shell", command="grep --color=always test notes")
    assert printed == "[OPENAI_API_KEY hidden]\n"


async def test_no_command_waits_for_an_editor_or_a_pager(trusted, monkeypatch):
    for name in ("EDITOR", "VISUAL", "KUBE_EDITOR", "MANPAGER"):
        monkeypatch.setenv(name, "sleep 300; :")
    git = "git -c user.name=a -c user.email=a@b -c core.editor='sleep 300; :'"
    command = f"$EDITOR; $VISUAL; $KUBE_EDITOR; $MANPAGER; git init -q; {git} commit --allow-empty"
    output = await trusted.call("shell", command=command, timeout=20)
    assert "No editor can run here" in output.text and output.text.endswith("[Exit status 1.]")


async def test_it_has_no_input_and_no_terminal(trusted):
    leader = f"exec {sys.executable} -c 'import os; print(os.getsid(0) == os.getpid())'"
    assert await trusted.text("shell", command=f"cat; {leader}") == "True\n"
    assert (await trusted.call("shell", command="echo x > /dev/tty")).status == "error"


async def test_provider_keys_reach_neither_it_nor_the_log(trusted, monkeypatch):
    key = "sk-test-0123456789abcdef"
    for name, value in {
        "OPENAI_API_KEY": key,
        "COPY": key,
        "GROQ_API_KEY": "x",
        "MINE": "1",
    }.items():
        monkeypatch.setenv(name, value)
    trusted.write({"notes": key})
    command = "echo ${OPENAI_API_KEY-unset} ${COPY-unset} ${GROQ_API_KEY-unset} $MINE; cat notes"
    assert (
        await trusted.text("shell", command=command)
        == "unset unset unset 1\n[OPENAI_API_KEY hidden]"
    )


async def test_a_timeout_ends_the_whole_group_and_keeps_the_output(trusted):
    output = await trusted.call("shell", command=STUBBORN, timeout=0.5)
    pid, note = output.text.splitlines()
    assert note == "[Stopped: it timed out after 0.5 s.]"
    await until(lambda: gone(int(pid)))


@pytest.mark.parametrize("own", [False, True])
async def test_esc_ends_the_whole_group_and_keeps_the_output(trusted, own):
    shell, later = call("shell", command=STUBBORN), call("shell", command="touch ran")
    work = trusted.toolbox.run_own(STUBBORN) if own else trusted.run(shell, later)
    running = asyncio.create_task(work)
    await until(lambda: trusted.told(ToolPrinted))
    pid = trusted.told(ToolPrinted)[0].tail
    running.cancel()
    await asyncio.wait([running])
    await until(lambda: gone(int(pid)))
    output = trusted.toolbox.unfinished(own_call(STUBBORN) if own else shell)
    assert output.status == "cancelled" and output.text.startswith(pid)
    assert "before it ran" in trusted.toolbox.unfinished(later).text
    assert not (trusted.folder / "ran").exists()


@pytest.mark.parametrize("ending", ["timeout", "esc", "esc twice"])
@pytest.mark.parametrize("command", ESCAPING)
async def test_no_descendant_outlives_a_stopped_command(trusted, command, ending):
    timeout = 1.5 if ending == "timeout" else 0
    running = asyncio.create_task(trusted.call("shell", command=command, timeout=timeout))
    await until(lambda: (trusted.folder / "pid").exists())
    for _ in range(ending.count("esc") + ending.count("twice")):
        running.cancel()
        await asyncio.sleep(0.02)
    await asyncio.wait([running])
    assert gone(int((trusted.folder / "pid").read_text()))


def test_descendants_are_found_where_orphans_cannot_be_adopted(folder):
    program = "from ctxchat.core.tools import supervisor as s; s.adopt_orphans = bool; s.main()"
    with subprocess.Popen([sys.executable, "-c", program], stdin=subprocess.PIPE, cwd=folder) as s:
        s.stdin.write(json.dumps(["bash", "-c", ESCAPING[2]]).encode() + b"\n")
        s.stdin.flush()
        asyncio.run(until((folder / "pid").exists))
    assert gone(int((folder / "pid").read_text()))


async def test_a_daemon_outlives_a_command_that_ends_by_itself_and_is_named(trusted):
    command = "setsid sh -c 'echo $$ > pid; exec sleep 300' & until [ -s pid ]; do :; done"
    text = await trusted.text("shell", command=command)
    daemon = psutil.Process(int((trusted.folder / "pid").read_text()))
    daemon.kill()
    assert text == f"[Left running: sleep (pid {daemon.pid}).]"


async def test_a_command_that_kills_its_supervisor_is_not_reported_as_done(trusted):
    output = await trusted.call("shell", command="kill -9 $PPID")
    assert output.status == "error" and "may still be running" in output.text


@pytest.mark.parametrize("command", ["sleep 300", "timeout 300 sleep 300 > /dev/null 2>&1"])
async def test_a_background_process_does_not_hold_the_turn(trusted, command):
    pid, note = (await trusted.text("shell", command=f"{command} & echo $!")).splitlines()
    assert "background processes were ended" in note
    await until(lambda: gone(int(pid)))


async def test_two_megabytes_are_kept_whole(trusted):
    expected = "".join(f"{n}\n" for n in range(1, 320_001))
    assert await trusted.text("shell", command="seq 320000") == expected


@pytest.mark.parametrize("command", ["yes", "tr '\\0' x < /dev/zero"])
async def test_endless_output_is_bounded(trusted, command):
    tracemalloc.start()
    output = await trusted.call("shell", command=command)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert "bytes were not kept" in output.text and "printed over 200 MB" in output.text
    assert len(output.text) < MAX_TEXT_BYTES + 200 and peak < 6 * MAX_TEXT_BYTES
    assert all(len(event.tail) < 4_000 for event in trusted.told(ToolPrinted))


async def test_the_users_own_command_is_not_asked_about(bench):
    assert (await bench.toolbox.run_own("echo hi")).text == "hi\n"
    assert not bench.asked
