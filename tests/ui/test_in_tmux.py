"""Real work, in tmux at 80x24. KEEP_SCREENS=FOLDER saves each screen with its colours."""

import os
import shutil
import subprocess
import sys
import threading
from pathlib import Path

import pytest

from tests.support.mock import Answer, Mock
from tests.support.tmux import Tmux

pytestmark = pytest.mark.skipif(not shutil.which("tmux"), reason="needs tmux")

SHOP = {
    "README.md": "# Shop\n\nA discount is given in percent.\n",
    "shop/prices.py": "def discounted(cents, percent):\n    return cents - cents * percent\n",
    "shop/cart.py": (
        "from shop.prices import discounted\n\n\n"
        "def total(items, percent=0):\n"
        "    return sum(discounted(cents, percent / 100) for cents in items)\n"
    ),
    "shop/invoice.py": (
        "from shop.cart import total\r\n\r\n\r\n"
        "def invoice(items, percent):\r\n"
        '    return f"Due: {total(items, percent / 100) / 100:.2f}"\r\n'
    ),
    "test_shop.py": (
        "from shop.invoice import invoice\n\n\n"
        "def test_a_tenth_off():\n"
        '    assert invoice([1000, 500], 10) == "Due: 13.50"\n'
    ),
}
CHANGED = ("shop/prices.py", "shop/cart.py", "shop/invoice.py")


def edit(path, old, new):
    return "edit_file", {"path": path, "old": old, "new": new}


def plan(done):
    steps = ("Reproduce it", "Divide by 100 in one place", "Run the tests")
    lines = (f"- [{'x' if n < done else ' '}] {step}" for n, step in enumerate(steps))
    return "update_plan", {"plan": "\n".join(lines)}


def replies(hold):
    yield Answer("First I will reproduce it.", calls=[plan(0), ("shell", {"command": "pytest -q"})])
    yield Answer(calls=[plan(1), *(("read_file", {"path": path}) for path in CHANGED)])
    yield Answer(calls=[edit("README.md", "in percent", "as a fraction")], hold=hold)
    yield Answer(
        "Understood. The rate is divided by 100 twice, so I will do that in one place.",
        calls=[
            edit("shop/prices.py", "cents * percent", "cents * percent // 100"),
            edit("shop/cart.py", "percent / 100", "percent"),
            edit("shop/invoice.py", "percent / 100", "percent"),
        ],
    )
    yield Answer(calls=[plan(2), ("shell", {"command": "pytest -q test_shop.py"})])
    yield Answer(calls=[plan(3)])
    yield Answer("Fixed: only `discounted` divides by 100 now, and the test passes.")
    yield Answer(calls=[("write_file", {"path": "CHANGES.md", "content": "Fix discounts.\n"})])
    yield Answer("Noted in `CHANGES.md`.")


def files_in(folder):
    listed = ["git", "ls-files", "--cached", "--others", "--exclude=__pycache__", "--exclude=.*"]
    names = subprocess.check_output(listed, cwd=folder, text=True).split()
    return {name: (folder / name).read_bytes().decode() for name in names}


@pytest.fixture
def tmux(folder, monkeypatch):
    for name, text in SHOP.items():
        (folder / name).parent.mkdir(exist_ok=True)
        (folder / name).write_bytes(text.encode())
    subprocess.run(["git", "init", "-q"], cwd=folder, check=True)
    monkeypatch.setenv("PATH", f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}")
    monkeypatch.setenv("PYTEST_DISABLE_PLUGIN_AUTOLOAD", "1")
    with Tmux(folder, name="ui") as server:
        yield server


def test_fix_steer_grant_diff_undo_restart_and_undo_again(tmux, folder):
    def look(name, *texts):
        tmux.sees(*texts)
        if kept := os.environ.get("KEEP_SCREENS"):
            Path(kept, f"{name}.ansi").write_text(tmux("capture-pane", "-peN"), encoding="utf-8")

    hold = threading.Event()
    script = replies(hold)
    with Mock(200_000, lambda seen: next(script)) as mock:
        ctxchat = ("ctxchat", "--base-url", mock.url, "--model", mock.model)
        own_title = tmux.show("pane_title")
        tmux.run(*ctxchat, "Invoices take 0.1% off instead of 10%")

        look("01-pattern", "pytest *", "Enter confirm")
        assert tmux.show("pane_title").startswith("Approval needed · Invoices take")
        tmux.press("a")
        tmux.until(lambda: len(mock.requests) == 3)
        assert "1 failed" in mock.requests[1].text
        tmux.send("Do not touch README.md")
        look("02-steering", "Steering Do not touch README.md", "Enter steer")
        hold.set()

        look("03-edit", "+    return cents - cents * percent // 100", "Enter confirm")
        assert mock.requests[3].messages[-1].text.endswith("Do not touch README.md")
        tmux.press("a")
        look("04-fixed", "the test passes", "Enter send")
        assert "1 passed" in mock.requests[5].text  # The pattern covered it, so nothing asked.
        tmux.until(lambda: "Ctrl+T" not in tmux.screen)  # The plan's row may be a frame behind.
        assert "Ctrl+T" not in tmux.screen
        fixed = files_in(folder)
        assert {name for name in fixed if fixed[name] != SHOP[name]} == set(CHANGED)

        tmux.send("Note it in a changelog")
        tmux.sees("Noted in CHANGES.md", "Enter send")
        tmux.send("/diff")
        look("05-diff", "4 files changed", "+Fix discounts.", "more below")
        tmux.send("/undo")
        look("06-undo", "Removed CHANGES.md")
        assert files_in(folder) == fixed

        tmux.press("C-d")
        look("07-quit", "ctxchat --resume")
        assert tmux.show("pane_title") == own_title
        tmux.run(*ctxchat, "--continue")
        look("08-restarted", "Removed CHANGES.md", "window 200,000")
        tmux.send("/undo")
        look("09-undo-again", "Restored")
        assert files_in(folder) == SHOP
        assert not mock.refused


@pytest.mark.parametrize("passthrough", ["on", "off"])
def test_a_waiting_approval_calls_back_through_tmux(tmux, folder, passthrough):
    from tests.support.terminal import Terminal

    tmux("set", "-q", "-g", "allow-passthrough", passthrough)
    tmux("set", "-s", "focus-events", "on")
    hold = threading.Event()
    asking = Answer(calls=[("shell", {"command": "make"})], hold=hold)
    attach = ["tmux", "-u", "-S", tmux.socket, "attach"]
    with Mock(script=lambda seen: asking) as mock, Terminal(attach, folder, {"TMUX": ""}) as outer:
        tmux.run("ctxchat", "--base-url", mock.url, "--model", mock.model, "Build it")
        outer.shows("Waiting for the model")
        outer.type("\x1b[O")  # The terminal's window loses the focus.
        since = len(outer.output)
        hold.set()
        outer.shows("Waiting for your answer")
        outer.until(lambda: "\x07" in outer.text(since))  # This is a bell outside any sequence.
        assert passthrough == "off" or b"\x1b]9;ctxchat: Approval needed" in outer.output
