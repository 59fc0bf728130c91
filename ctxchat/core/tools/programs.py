"""What is known of common programs: which pattern to offer, and what a `*` must not stand for.

A pattern is offered only if the user can tell from it what will run. `pytest *` runs the tests,
whereas `sudo *` or `python *` runs anything, so those are offered word for word.
"""

import glob
import os
import re
import shlex
import shutil
from collections.abc import Sequence
from itertools import islice
from pathlib import Path

from msgspec.structs import replace

from ctxchat.core.files.places import has_secret_name, is_settings_file
from ctxchat.core.tools.bash import plain_commands
from ctxchat.core.tools.patterns import Target, Word


def _names(text: str) -> frozenset[str]:
    return frozenset(text.split())


# Their arguments are files and options, not subcommands.
_PLAIN = _names("""
    pytest unittest mypy pyright black flake pylint isort jest vitest mocha tsc eslint prettier
    rspec rubocop phpunit shellcheck ctest ls cat head tail wc grep egrep rg diff cmp file stat du
    df tree pwd echo true false which basename dirname realpath cut tr nl sort jq seq sleep touch
    mkdir ps uname whoami
""")
# Their first argument is a script, unless it is an option.
_INTERPRETERS = _names("""
    sh bash zsh dash ksh fish csh tcsh ash pwsh powershell python py pypy ipython node nodejs tsx
    ts-node deno perl ruby php lua luajit rscript julia java tclsh osascript
""")
# What their arguments say is run, written, deleted or sent, whatever it is.
_OPEN_ENDED = _names("""
    sudo doas su pkexec runuser env xargs parallel nohup nice ionice setsid stdbuf timeout time
    watch flock chroot unshare nsenter taskset chrt strace ltrace gdb lldb perf valgrind script
    expect screen tmux at crontab busybox toybox systemd-run systemctl xvfb-run entr hyperfine npx
    pnpx bunx uvx pipx nix nix-shell wsl cmd open xdg-open ssh scp sftp rsync curl wget nc ncat
    socat telnet awk gawk mawk sed find fd tar zip unzip vi vim nvim ex ed emacs nano less more man
    sqlite psql mysql redis-cli gcc cc g++ clang rm rmdir mv cp dd ln tee install chmod chown
    truncate shred patch kill pkill killall apt apt-get dpkg dnf yum brew
    . source eval exec command builtin alias unalias cd pushd popd set shopt unset trap hash enable
    read mapfile readarray let printf test [ wait getopts compgen complete bind fc jobs umask ulimit
    export declare typeset local readonly runpy timeit pdb cprofile profile trace code
""")
# Their first argument is a subcommand, which must come first for a pattern to be offered.
_WITH_SUBCOMMANDS = _names("""
    git npm pnpm yarn bun uv pip poetry pdm hatch pipenv conda mamba cargo go dotnet docker podman
    kubectl helm make just cmake gradle mvn gh aws gcloud az terraform bundle gem composer tox
""")
_RUNS_PACKAGES = _names("uv poetry pdm hatch pipenv npm pnpm yarn bun bundle coverage")
_OPEN_ENDED_SUBCOMMANDS = _names("""
    run exec x dlx eval shell ssh tool install i add create init config env compose container
    api alias extension apply delete rm destroy publish push
""")
_GIT_SUBCOMMANDS = _names("""
    status log diff show blame grep add commit ls-files ls-tree rev-parse rev-list shortlog describe
""")
# Options by which a program runs another, or writes to a file of the caller's choice.
_RISKY_OPTIONS = {
    "git": r"--(?:out|ext-|upload-|receive-|exec|open-|config).*|-c|-[a-zA-Z]*O.*",
    "find": r"-(?:exec|ok)(?:dir)?|-delete|-f(?:print.*|ls)",
    "fd": r"-[a-zA-Z]*[xX].*|--exec.*",
    "rg": r"--(?:pre|hostname-bin)(?:=.*)?",
    "sort": r"-[a-zA-Z]*o.*|--(?:o|co).*",
    "tree": r"-[a-zA-Z]*o.*",
    "make": r"-[a-zA-Z]*[Ef].*|--(?:ev|f|m).*|[^-].*=.*",
    "go": r"--?(?:exec|toolexec|vettool|ldflags).*",
    "cargo": r"--config.*|-Z.*",
    "npm": r"--(?:scr|node-o).*",
    "pytest": r"--basetemp.*",
    "pylint": r"--(?:ini|load|ev).*",
    "ctest": r"-S.*|--(?:build-and|script|test-command).*",
    "printf": r"-v.*",
    "test": r"-v",
}
_SUBCOMMAND = re.compile(r"[a-z][a-z0-9:_-]*")
# Past these, finding out what a word stands for would take too long, so it asks.
_MOST_MATCHES, _MOST_WILD_LEVELS, _MOST_FOLDERS = 5_000, 3, 16
# Most secrets have hidden names, so a wildcard for those asks in whatever folder it is used.
_HIDDEN_GLOB = re.compile(r"(?:^|/)\.[^/]*[*?\[]")


def targets_of(line: str, folder: Path) -> tuple[Target, ...]:
    """One for each command in the line, or none if no pattern may allow the line. Blocking."""
    # A `cd` may fail or end with its subshell, so a later command could run in any of these.
    folders, targets = {str(folder)}, []
    for words in plain_commands(line):
        targets.append(_target(_with_risks(words, folders)))
        if words[0].text in ("cd", "pushd"):
            where = words[-1] if words[1:] else Word("~", expands=True)
            folders |= set(_paths(where, folders) or ())
            if len(folders) > _MOST_FOLDERS:
                return ()
    return tuple(targets)


def _with_risks(words: Sequence[Word], folders: set[str]) -> tuple[Word, ...]:
    # The program may be any of the words, as it is in `uv run pytest`.
    programs = _RISKY_OPTIONS.keys() & {_program(word.text) for word in words}
    options = re.compile("|".join(_RISKY_OPTIONS[name] for name in sorted(programs)), re.DOTALL)

    def is_risky(word: Word) -> bool:
        could_be_any_option = word.expands and word.text[0] in "-*?["
        if programs and (could_be_any_option or options.fullmatch(word.text)):
            return True
        if has_secret_name(re.split("[=:]", word.text)[-1].rstrip("*")):
            return True
        if word.expands and _HIDDEN_GLOB.search(word.text):
            return True
        paths = _paths(word, folders)
        return paths is None or any(map(_leads_to_a_secret, paths))

    return tuple(replace(word, risky=is_risky(word)) for word in words)


def _paths(word: Word, folders: set[str]) -> list[str] | None:
    """All that the word may name from those folders, or None if that is too much to look at."""
    if word.expands:
        # Bash has forms in brackets that Python lacks, and a `*` covers them all.
        pattern = re.sub(r"\[[^/]*\]", "*", os.path.expanduser(word.text))  # noqa: PTH111
    else:
        pattern = glob.escape(word.text)
    if word.expands and sum(map(glob.has_magic, pattern.split("/"))) > _MOST_WILD_LEVELS:
        return None
    found = (
        os.path.join(folder, name)  # noqa: PTH118
        for folder in folders
        for name in glob.iglob(pattern, root_dir=folder)  # noqa: PTH207 (Path's finds dotfiles)
    )
    paths = list(islice(found, _MOST_MATCHES + 1))
    return paths if len(paths) <= _MOST_MATCHES else None


def _leads_to_a_secret(path: str) -> bool:
    real = os.path.realpath(path)
    return has_secret_name(path) or has_secret_name(real) or is_settings_file(real)


def _target(words: tuple[Word, ...]) -> Target:
    texts = [word.text for word in words]
    fixed = _fixed_words(texts)
    if not fixed or any(word.risky for word in words[fixed:]):
        fixed, ending = len(texts), ""
    else:
        ending = " *"
    if any("*" in text or not text.isprintable() for text in texts[:fixed]):
        return Target(words)
    return Target(words, " ".join(map(_quoted, texts[:fixed])) + ending)


def _fixed_words(words: Sequence[str], depth: int = 0) -> int:
    """How many words say what runs, so that any others may follow them. 0 if all of them do."""
    if not words or words[0].startswith("-") or depth > 4:
        return 0

    def then_a_command(skipped: int) -> int:
        inner = _fixed_words(words[skipped:], depth + 1)
        return inner and inner + skipped

    program, first, second = _program(words[0]), *[*words[1:3], "", ""][:2]
    if program in ("python", "py") and first == "-m":
        return then_a_command(2)
    if program in _INTERPRETERS:
        return 2 * bool(re.fullmatch(r"(?!-|/dev/|/proc/)[\w./-]+\.[a-z]{1,4}", first))
    if program == "npx" and _program(first) in _PLAIN:
        return 2
    if program == "timeout" and first.isdigit():
        return then_a_command(2)
    if program in _RUNS_PACKAGES and first in ("run", "exec"):
        is_own_script = first == "run" and program in ("npm", "pnpm", "yarn")
        return 3 if is_own_script and _SUBCOMMAND.fullmatch(second) else then_a_command(2)
    if program in _OPEN_ENDED or program in _PLAIN:
        return int(program in _PLAIN)
    if program == "git":
        return 2 * (first in _GIT_SUBCOMMANDS)
    if program in ("gh", "aws", "gcloud", "az") or (program, first) == ("uv", "pip"):
        is_known = all(map(_SUBCOMMAND.fullmatch, (first, second)))
        return 3 * (is_known and _OPEN_ENDED_SUBCOMMANDS.isdisjoint((first, second)))
    if _SUBCOMMAND.fullmatch(first):
        runs_more = _OPEN_ENDED_SUBCOMMANDS | _INTERPRETERS | _OPEN_ENDED - {"test"}
        return 0 if _program(first) in runs_more else 2
    # An unknown program that is given another, or a line of code, is likely to run it.
    runs_another = any(" " in word or shutil.which(word) for word in words[1:20])
    return int(not (program in _WITH_SUBCOMMANDS or runs_another))


def _program(word: str) -> str:
    """Without its folder and its version, so that /usr/bin/python3.12 is python."""
    name = word.rpartition("/")[2].lower().removesuffix(".exe")
    return name.rstrip("0123456789.-") or name


def _quoted(text: str) -> str:
    return text if re.fullmatch(r"[^\s'\"\\()]+", text) else shlex.quote(text)
