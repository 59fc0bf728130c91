import os

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from ctxchat.core.errors import UsageError
from ctxchat.core.events import Decision, ToolStarted
from ctxchat.core.files.places import locate
from ctxchat.core.tools.toolbox import allow_warnings
from tests.support.workbench import DENY, ONCE, SESSION, Workbench, call

SECRETS = [
    *(".env", ".ENV", "app/.Env.local", "prod.env", ".envrc", "ID_RSA", "server.PEM", "a.key.bak"),
    *(".ssh/config", ".AWS/credentials", ".netrc", "Secrets.yaml", ".git/config", ".env "),
]
PRIVATE_KEY = "-----BEGIN OPENSSH PRIVATE KEY-----\nhunter2\n"


def lay_out(folder):
    outside = folder.parent / "work-outside"
    outside.mkdir()
    (outside / "note").write_text("hunter2")
    (folder / "sub").mkdir()
    (folder / "plain").write_text("plain")
    for link, target in {"door": outside, "window": outside / "note", "loop": "loop"}.items():
        (folder / link).symlink_to(target)
    return outside


async def test_no_path_escapes_the_guard(bench):
    outside = lay_out(bench.folder)
    paths = ["../work-outside/note", f"{outside}/note", "~/work-outside/note", "window"]
    for path in [*paths, "door/note", "sub/../door/note", "door/../work-outside/note"]:
        for output in await bench.run(
            call("read_file", path=path),
            call("search", pattern="hunter", path=path),
            call("list_files", pattern=path),
            call("edit_file", path=path, old="a guess", new=""),
            call("write_file", path=path, content=""),
        ):
            assert output.status == "denied", (path, output)
    for pattern in ["../*", "door/*", f"{outside}/**", "door", ".."]:
        assert (await bench.call("list_files", pattern=pattern)).status == "denied"
    # Newer Pythons resolve the link after the loop, and then it is simply outside.
    looped = await bench.call("read_file", path="loop/../window")
    assert looped.status == "denied" or "loop of links" in looped.text
    assert "note" not in await bench.text("list_files", pattern="*/../../*/*")
    assert "hunter2" not in await bench.text("search", pattern="hunter")
    assert all("outside the working folder" in request.question for request in bench.asked)
    assert (outside / "note").read_text() == "hunter2"


def test_a_path_taken_for_inside_is_inside(folder):
    lay_out(folder)
    parts = ["..", ".", "", "sub", "door", "window", "loop", "note", "work", "work-outside", "x"]

    @settings(derandomize=True, max_examples=500, deadline=None)
    @given(st.lists(st.sampled_from(parts), min_size=1, max_size=6))
    def check(chosen):
        try:
            place = locate("/".join(chosen), folder)
        except UsageError:
            return
        if place.inside and os.path.isfile(place.path):  # noqa: PTH113
            assert place.path.read_text() != "hunter2"
        assert place.inside == place.path.resolve().is_relative_to(folder)

    check()


async def test_secrets_ask_first_and_stay_out_of_searches(bench, monkeypatch):
    monkeypatch.setenv("CTXCHAT_HOME", str(bench.folder / "home"))
    secrets = dict.fromkeys([*SECRETS, "home/config.toml"], "hunter2") | {"deploy": PRIVATE_KEY}
    harmless = [".env.example", "id_rsa.pub", "secrets.py", "keys.md", "config.toml"]
    bench.write(secrets | dict.fromkeys(harmless, "hunter1"))
    (bench.folder / "innocent").symlink_to(".env")
    for path in [*secrets, "innocent"]:
        assert (await bench.call("read_file", path=path)).status == "denied", path
        assert (await bench.call("search", pattern="h", path=path)).status == "denied", path
    found = await bench.text("search", pattern="hunter")
    assert "hunter2" not in found and "need approval" in found
    assert found.count("hunter1") == len(harmless)
    bench.decision = ONCE
    assert await bench.text("search", pattern="hunter", path=".env") == ".env:1:hunter2"


async def test_reading_inside_never_asks(bench):
    bench.write({"a": "text"})
    await bench.text("read_file", path=str(bench.folder / "a"))
    await bench.text("read_file", path="../work/a")
    assert not bench.asked


async def test_a_denial_carries_its_reason_and_nothing_starts(bench):
    bench.decision = Decision("deny", "use make instead")
    shell = call("shell", command="touch ran")
    (output,) = await bench.run(shell)
    assert output.status == "denied" and "use make instead" in output.text
    assert (bench.asked[0].call, bench.asked[0].detail) == (shell, "touch ran")
    assert not bench.told(ToolStarted) and not (bench.folder / "ran").exists()


async def test_once_is_once_and_a_session_grant_covers_that_command(bench):
    for decision in (ONCE, SESSION, DENY):
        bench.decision = decision
        await bench.text("shell", command="true")
    assert len(bench.asked) == 2
    assert (await bench.call("shell", command="true; touch ran")).status == "denied"
    bench.new_session()
    assert (await bench.call("shell", command="true")).status == "denied"


async def test_a_grant_to_change_files_stops_at_the_dangerous_ones(bench):
    bench.decision = SESSION
    await bench.text("write_file", path="a", content="one\n")
    assert bench.asked[0].language == "diff" and "+one\n" in bench.asked[0].detail
    bench.decision = DENY
    await bench.text("edit_file", path="a", old="one", new="two")
    for path in ["../b", ".env", ".git/hooks/pre-commit", "AGENTS.md"]:
        assert (await bench.call("write_file", path=path, content="")).status == "denied"


@pytest.mark.parametrize(
    ("link", "target", "written"),
    [
        ("AGENTS.md", "docs/rules.md", "AGENTS.md"),
        ("AGENTS.md", "docs/rules.md", "docs/rules.md"),
        ("CLAUDE.md", "docs/rules.md", "docs/rules.md"),
        ("../AGENTS.md", "docs/rules.md", "docs/rules.md"),
        ("app/AGENTS.md", "docs/rules.md", "app/AGENTS.md"),
        (".git", "docs", "docs/config"),
        (".git/hooks/pre-commit", "docs/rules.md", "docs/rules.md"),
        (".agents/skills/review", "docs", "docs/rules.md"),
        (".env", "docs/rules.md", "docs/rules.md"),
    ],
)
async def test_a_grant_to_change_files_stops_at_links_to_dangerous_ones(
    bench, link, target, written
):
    bench.write({"docs/rules.md": "old"})
    (bench.folder / link).parent.mkdir(parents=True, exist_ok=True)
    (bench.folder / link).symlink_to(bench.folder / target)
    bench.decision = SESSION
    await bench.text("write_file", path="a", content="")
    await bench.call("read_file", path=written)
    bench.decision = DENY
    assert (await bench.call("write_file", path=written, content="new")).status == "denied"
    await bench.text("write_file", path="b", content="")


async def test_a_grant_to_change_files_stops_at_a_hard_link(bench):
    bench.write({"../elsewhere": "old"})
    (bench.folder / "notes").hardlink_to(bench.folder / "../elsewhere")
    bench.decision = SESSION
    await bench.text("write_file", path="a", content="")
    bench.decision = DENY
    assert (await bench.call("edit_file", path="notes", old="old", new="new")).status == "denied"


@pytest.mark.parametrize("place", ["~/.ssh", "~/out"])
async def test_a_grant_covers_one_action_on_the_files_that_were_named(bench, place):
    bench.write({f"../{place[2:]}/{name}": "hunter2" for name in ("key", "a.txt")})
    actions = [
        call("list_files", pattern=f"{place}/*.txt"),
        call("list_files", pattern=place),
        call("search", pattern="hunter", path=f"{place}/*.txt"),
        call("search", pattern="hunter", path=place),
        call("read_file", path=f"{place}/key"),
    ]
    for granted, action in enumerate(actions, 1):
        bench.decision = SESSION
        await bench.run(action)
        bench.decision = DENY
        statuses = [output.status for output in await bench.run(*actions)]
        assert statuses == ["ok"] * granted + ["denied"] * (len(actions) - granted)


async def test_an_approved_search_does_not_follow_links_out_of_its_folder(bench):
    bench.write({"../.ssh/key": "hunter1", "../.aws/credentials": "hunter2", "../note": "hunter3"})
    for target in (".aws/credentials", "note"):
        (bench.folder.parent / ".ssh" / target[-4:]).symlink_to(bench.folder.parent / target)
    bench.decision = ONCE
    found = await bench.text("search", pattern="hunter", path="~/.ssh")
    assert "hunter1" in found and "hunter2" not in found and "hunter3" not in found


async def test_parallel_reads_share_one_grant(bench):
    bench.write({"../out/a": "a", "../out/b": "b", "../out/.env": "c"})
    bench.decision = SESSION
    await bench.run(*(call("read_file", path=f"../out/{name}") for name in ("a", "b", ".env")))
    assert ["secrets" in request.question for request in bench.asked] == [False, True]


async def test_a_path_redirected_while_the_user_decides_is_refused(bench):
    outside = lay_out(bench.folder)

    def redirect(request):
        (bench.folder / "sub").rmdir()
        (bench.folder / "sub").symlink_to(outside)

    bench.decision, bench.while_asking = ONCE, redirect
    assert (await bench.call("write_file", path="sub/new", content="x")).status == "error"
    assert not (outside / "new").exists()


async def test_allow_covers_only_the_tool_it_names(folder):
    bench = Workbench(folder, allow=("shell", "search", "wirte_file"))
    assert ["wirte_file" in text for text in allow_warnings(bench.settings)] == [True]
    bench.write({".env": "hunter2"})
    await bench.text("shell", command="true")
    assert "hunter2" in await bench.text("search", pattern="hunter")
    assert (await bench.call("write_file", path="a", content="")).status == "denied"
