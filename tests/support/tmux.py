"""Runs programs in a tmux server of its own, types into them and reads the screen."""

import os
import shlex
import subprocess
import time

PATIENCE = 15


class Tmux:
    def __init__(self, folder, size=(80, 24), name="ctxchat-test"):
        self._command = ["tmux", "-u", "-f", os.devnull, "-L", f"{name}-{os.getpid()}"]
        self._env = {k: v for k, v in os.environ.items() if k not in ("TMUX", "NO_COLOR")}
        self._env |= {"COLORTERM": "truecolor", "PS1": "$ ", "ENV": ""}
        self("new-session", "-d", "-x", str(size[0]), "-y", str(size[1]), "-c", str(folder), "sh")
        self.socket = self.show("socket_path")

    def __call__(self, *arguments):
        command = [*self._command, *arguments]
        return subprocess.run(
            command, env=self._env, capture_output=True, encoding="utf-8", check=True
        ).stdout

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self("kill-server")
        os.unlink(self.socket)  # noqa: PTH108

    @property
    def screen(self):
        return self("capture-pane", "-p")

    def show(self, variable):
        return self("display-message", "-p", f"#{{{variable}}}").strip()

    def press(self, *keys):
        self("send-keys", *keys)

    def send(self, text):
        self("send-keys", "-l", "--", text, ";", "send-keys", "Enter")

    def run(self, *command):
        self.send(shlex.join(command))

    def until(self, condition):
        deadline = time.monotonic() + PATIENCE
        while not condition():
            assert time.monotonic() < deadline, f"Waited in vain. The screen:\n{self.screen}"
            time.sleep(0.03)

    def sees(self, *texts):
        self.until(lambda: all(map(self.screen.__contains__, texts)))
