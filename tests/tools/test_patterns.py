"""Which commands a pattern allows, which pattern is offered, and where it is kept."""

import os
import random
import shutil
import subprocess
from pathlib import Path

import pytest

from ctxchat.core import paths
from ctxchat.core.config.load import load_settings
from ctxchat.core.events import ApprovalRequested, Decision, Noticed, Reported
from ctxchat.core.tools.bash import plain_commands
from ctxchat.core.tools.programs import targets_of
from ctxchat.core.tools.toolbox import allow_warnings
from tests.support.mock import Answer
from tests.support.talk import Talk, in_turn
from tests.support.workbench import DENY, SESSION, Workbench

NOWHERE = Path(os.devnull)
ALWAYS = Decision("always")
RULES = ("shell(echo *)", "shell(git log *)", "shell(true)", "shell(ls build/*)")


@pytest.mark.parametrize(
    "command",
    [
        *("echo", "echo 'a; b' \"c | d$\" e\\ f '$(x)'", "git log -3 HEAD~1 stash@{0} -- src/*.py"),
        *("echo a && true || echo b; echo c\necho d | echo", "(echo a) # then stop", "'ec'ho a"),
        *(
            "echo a 2>&1 | echo >/dev/null",
            "CI=1 LANG=C echo a \\\n  b",
            "ls build/a",
            "! true",
            "(echo a; true) 2>&1",
        ),
    ],
)
async def test_a_command_whose_every_part_matches_is_not_asked_about(folder, command):
    bench = Workbench(folder, allow=RULES)
    assert (await bench.call("shell", command=command)).status != "denied"


@pytest.mark.parametrize(
    "command",
    [
        *(f"echo a{between}touch ran" for between in (";", "&&", "|", "&", "\n", " #\\\n", "\r")),
        *("echo $(touch ran)", "echo `touch ran`", 'echo "$(true)"', "echo <(true)", "echo $HOME"),
        *("echo $((1))", "echo ${x:=1}", "echo $'a'", "echo {a,b}", "((echo))", "echo <<< a"),
        *(
            "echo > ran",
            "echo >>ran",
            "echo &>ran",
            "echo >&ran",
            "echo < a",
            "echo <<E\nE",
            ">ran",
        ),
        *("echo >/dev/null/../x", "true >/dev/null a", "echo {fd}>/dev/null", "(echo) > ran"),
        *("PATH=. echo", "LD_PRELOAD=x echo", "CI=$(true) echo", "CI=1; echo", "export A=1; echo"),
        *("echo() { true; }; echo", "for a in b; do echo; done", "time echo", "echo 'open", "# a"),
        *("echoes", "./echo", "ech?", "git logs", "git -c a=b log", "true a", "ec\\\nho", "git"),
        *("git log --output=ran", "git log *", "echo .env", "git log -p a:.ssh/id_rsa"),
        *("ls build/a b", "ls build/../a", "ls build/?", "echo " + "a" * 20_000),
    ],
    ids=lambda command: command[:30],
)
async def test_anything_else_asks(folder, command):
    bench = Workbench(folder, allow=RULES)
    assert (await bench.call("shell", command=command)).status == "denied"


@pytest.mark.parametrize(
    ("command", "offered"),
    [
        ("pytest -x tests/a.py::b[1] 2>&1 | tail -5", ["pytest *", "tail *"]),
        ("cd 'my app' && git status -s", ["cd 'my app'", "git status *"]),
        (".venv/bin/python3.12 -m pytest -q", [".venv/bin/python3.12 -m pytest *"]),
        ("uv run pytest -q; npm run build -- -w", ["uv run pytest *", "npm run build *"]),
        ("cargo test a; make test; ruff check .", ["cargo test *", "make test *", "ruff check *"]),
        ("python manage.py test; ./check.sh -v", ["python manage.py *", "./check.sh *"]),
        ("timeout 60 npx jest a", ["timeout 60 npx jest *"]),
        ("gh pr view 1; uv pip install a", ["gh pr view *", "uv pip install a"]),
        ("rm -rf *; ls", ["", "ls *"]),
    ],
)
def test_the_pattern_that_is_offered(command, offered):
    assert [target.suggestion for target in targets_of(command, NOWHERE)] == offered


@pytest.mark.parametrize(
    "command",
    [
        *("sh -c ls", "/bin/BASH -lc ls", "sudo ls", "env ls", "xargs ls", "eval ls", "nohup ls"),
        *(
            "python3 -c 1",
            "python",
            "node -e 1",
            "awk 1 a",
            "sed -n 1p a",
            "find . -name a",
            "make",
        ),
        *("timeout 5 sh -c ls", "uv run python -c 1", "uv run --with a ls", "python -m timeit 1"),
        *("git -C a status", "git config a b", "git push", "docker run a", "npm exec -c ls"),
        *("pip install a", "ssh host ls", "curl a", "rm a", "cat .env", "source a", "npx a"),
        *("wrapper --quiet ls", "wrapper bash a", "wrapper -e 'run this'", "busybox ls"),
    ],
)
def test_no_pattern_is_offered_that_could_run_anything(command):
    [target] = targets_of(command, NOWHERE)
    assert target.suggestion == command and target.matches(command)


@pytest.mark.parametrize(
    ("command", "asks"),
    [
        *((f"cat {word}", True) for word in (".e*", ".en?", ".[[:alpha:]]nv", "*/*", "notes")),
        ("cd web && cat site.*", True),
        ("cat */*/*/*/*", True),
        *((f"cat {word}", False) for word in ("*.md", "web/*.md", "site.*", "'.e*'")),
    ],
)
async def test_a_wildcard_or_a_link_that_leads_to_a_secret_asks(folder, command, asks):
    (folder / "web").mkdir()
    for name in (".env", "a.md", "web/site.key", "web/site.md"):
        (folder / name).write_text("text")
    (folder / "notes").symlink_to(".env")
    bench = Workbench(folder, allow=("shell(cat *)", "shell(cd web)"))
    assert ((await bench.call("shell", command=command)).status == "denied") == asks


async def test_a_grant_for_the_session_covers_what_the_prompt_showed(folder):
    bench = Workbench(folder, allow=("shell(true)",))
    bench.decision = SESSION
    await bench.text("shell", command="true && echo a")
    await bench.text("shell", command="echo $HOME")
    assert [request.scope for request in bench.asked] == ["shell(echo *)", "this exact command"]
    bench.decision = DENY
    assert await bench.text("shell", command="echo b") == "b\n"
    await bench.text("shell", command="echo $HOME")
    assert (await bench.call("shell", command="echo $PWD")).status == "denied"
    bench.new_session()
    assert (await bench.call("shell", command="echo b")).status == "denied"
    assert not paths.config_file().exists()


async def test_a_saved_rule_holds_for_its_folder_alone(tmp_path):
    mine, other, inner = (tmp_path / name for name in ("my_app.allow", "My-App.allow", "link"))
    mine.mkdir(), other.mkdir(), inner.symlink_to(mine)
    paths.config_file().parent.mkdir()
    paths.config_file().write_text("# Mine.\nretries = 1\n[tools]\nmax_steps = 9\n")
    for folder, command in ((other, "true"), (mine, "echo a"), (mine, "pwd")):
        bench = Workbench(folder)
        bench.decision = ALWAYS
        await bench.text("shell", command=command)
    assert await Workbench(inner).text("shell", command="echo b") == "b\n"
    assert (await Workbench(other).call("shell", command="echo b")).status == "denied"
    assert load_settings().folders[str(mine)].allow == ("shell(echo *)", "shell(pwd *)")
    assert paths.config_file().read_text().startswith("# Mine.\n") and not any(mine.iterdir())


async def test_a_rule_that_cannot_be_saved_lasts_for_the_session(bench):
    paths.config_file().mkdir(parents=True)
    bench.decision = ALWAYS
    await bench.text("shell", command="echo a")
    await bench.text("shell", command="echo b")
    assert len(bench.asked) == 1 and "this session only" in bench.told(Noticed)[0].text


async def test_grants_are_listed_and_revoked(tmp_path):
    async with Talk(tmp_path, settings={"tools": {"allow": ["search"]}}) as talk:

        async def asks(command, decision):
            talk.answer = in_turn(Answer(calls=[("shell", {"command": command})]), Answer("Done."))
            asked, turns = len(talk.of(ApprovalRequested)), len(talk.outcomes)
            talk.chat.submit("Go")
            await talk.until(lambda: talk.of(ApprovalRequested)[asked:] or talk.outcomes[turns:])
            for request in (new := talk.of(ApprovalRequested)[asked:]):
                talk.chat.answer(request, decision)
            await talk.settle()
            return bool(new)

        assert await asks("echo a", ALWAYS) and await asks("pwd", SESSION)
        assert await asks("echo $HOME", SESSION) and not await asks("echo b; pwd", DENY)
        [listed] = talk.of(Reported, await talk.say("/approvals"))
        assert listed.text.splitlines()[:4] == [
            " 1  this folder   shell(echo *)",
            " 2  this session  shell(pwd *)",
            " 3  this session  exactly: echo $HOME",
            " 4  tools.allow   search",
        ]
        for which in ("4", "9", "2"):
            await talk.say(f"/approvals revoke {which}")
        assert "Remove it there" in talk.notices and "There is no grant “9”" in talk.notices
        assert await asks("pwd", DENY) and not await asks("echo c", DENY)
        await talk.say("/approvals revoke all")
        assert await asks("echo c", DENY) and await asks("echo $HOME", DENY)
        assert not load_settings().folders


async def test_a_script_is_told_which_rule_it_lacks(tmp_path):
    settings = {"tools": {"allow": ["shell(echo *)"]}}
    async with Talk(tmp_path, interactive=False, settings=settings) as talk:
        talk.answer = in_turn(Answer(calls=[("shell", {"command": "echo; ls"})]), Answer("Done."))
        await talk.say("Go")
        result = talk.sent()[-1].messages[-1].text
    assert "--allow 'shell(ls *)'" in result and result.endswith("echo *")


def test_a_rule_that_allows_nothing_is_pointed_out():
    rules = "shell(cut -d, *),Bash(ls),search(src/*),shell(a && b),shell(),shell(it's)"
    settings = load_settings({"tools.allow": rules})
    assert settings.tools.allow[0] == "shell(cut -d, *)"
    assert [warning.split()[1][:6] for warning in allow_warnings(settings)] == [
        *("Bash(l", "search", "shell(", "shell(", "shell(")
    ]


PIECES = [
    *[" ", " ", " ", " ", "p", "q", " p ", " q ", "ab", "-x"] * 5,
    *";&|\n()!#'\"\\$`<>{}=*?[]~,:.12\t%é\u00a0",
    *("&&", "||", "|&", "\\\n", " \\\n", "2>&1", " 2>&1", " >/dev/null", "&>", "CI=1 ", "A=1 "),
    *(
        "'q; p'",
        '"q $"',
        '"\\""',
        "\\;",
        "$(q)",
        "((",
        "))",
        " # ",
        "<<",
        "time ",
        "..",
        "==",
        "''",
    ),
]
# With nothing on its PATH, Bash passes every command to this function, which notes its words.
RECORDER = r"""
PATH=$PWD; set -f; enable -n . :
command_not_found_handle() { printf '%s\1' "$(printf '%s\2' "$@")" >> "$LOG"; return $STATUS; }
while IFS= read -r -d '' line; do
  for STATUS in 0 1; do (eval -- "$line"; wait) </dev/null >/dev/null 2>&1; done
  printf '\0' >> "$LOG"
done
"""


@pytest.mark.skipif(not shutil.which("bash"), reason="It needs Bash.")
def test_bash_runs_only_the_commands_that_were_found(folder, tmp_path):
    chance = random.Random(int(os.environ.get("FUZZ_SEED", 0)))
    lines = {}
    while len(lines) < int(os.environ.get("FUZZ_LINES", 150)):
        line = "p " + "".join(chance.choices(PIECES, k=chance.randint(2, 12)))
        found = plain_commands(line)
        # A tilde expands, and Bash itself runs a job's name or a path.
        if found and "~" not in line and not any({"%", "/"} & set(c[0].text) for c in found):
            lines[line] = {tuple(word.text for word in command) for command in found}
    environment = {"LOG": str(tmp_path / "log"), "LANG": "C.UTF-8"}
    given = "".join(f"{line}\0" for line in lines).encode()
    bash = [shutil.which("bash"), "--norc", "-c", RECORDER]
    subprocess.run(bash, input=given, env=environment, cwd=folder, check=True, capture_output=True)
    logs = (tmp_path / "log").read_text().split("\0")[:-1]
    for (line, found), log in zip(lines.items(), logs, strict=True):
        ran = {tuple(command.split("\2")[:-1]) for command in log.split("\1")[:-1]}
        assert ran <= found, line
    assert sum(map(bool, logs)) > 0.9 * len(lines) and not any(folder.iterdir())


@pytest.mark.parametrize(
    ("command", "asks"),
    [
        *((f"cat {glob}", True) for glob in (".*", ".en?", "conf/*", "*/*.yaml", "a/.s*/*")),
        *((f"cat {glob}", False) for glob in ("*", "conf/*.txt", "./conf/n*", "../*.none")),
    ],
)
async def test_a_glob_that_reaches_a_secret_asks(folder, command, asks):
    bench = Workbench(folder, allow=("shell(cat *)",))
    bench.write({".env": "A=1", "conf/secrets.yaml": "a: 1", "conf/notes.txt": "a"})
    assert ((await bench.call("shell", command=command)).status == "denied") == asks
