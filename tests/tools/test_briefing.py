"""The system prompt, the instructions in it, and skills."""

import time

import pytest
from msgspec import to_builtins

from ctxchat.core import paths
from ctxchat.core.budget.weights import weigh
from ctxchat.core.context.prompt import schema_text
from ctxchat.core.events import Reported
from ctxchat.core.instructions import find_instructions
from ctxchat.core.tools.builtin import BUILT_IN
from ctxchat.core.user_input import UserInput
from tests.support.mock import Answer
from tests.support.talk import Talk, in_turn
from tests.support.workbench import Workbench

DAY = 86_400


def skill(name, description="Reviews a change.", body="Look at $ARGUMENTS closely.", more=""):
    return f"---\nname: {name}\ndescription: {description}\n{more}---\n\n{body}\n"


def system(talk):
    return talk.sent()[-1].messages[0].text


@pytest.mark.parametrize(("window", "most"), [(16_384, 1_300), (8_192, 750)])
async def test_the_prompt_and_all_tools_stay_within_their_tokens(tmp_path, window, most):
    async with Talk(tmp_path, window) as talk:
        await talk.say("Hi")
        prompt = system(talk).replace(str(talk.folder), "/home/someone/code/project")
    assert set(talk.sent()[-1].tools) == set(BUILT_IN)
    specs = [tool.spec if window > 10_000 else tool.brief_spec for tool in BUILT_IN.values()]
    sent = [tool["function"] for tool in talk.sent()[-1].body["tools"]]
    assert sent == to_builtins(specs)
    texts = [prompt, *map(schema_text, specs)]
    assert sum(weigh(text, "o200k_base").tokens for text in texts) < most


@pytest.mark.parametrize("window", [4_096, 32_768])
async def test_the_model_is_told_the_date_and_the_folder(tmp_path, window):
    async with Talk(tmp_path, window) as talk:
        await talk.say("Hi")
        assert time.strftime("%Y-%m-%d") in system(talk) and str(talk.folder) in system(talk)
        await talk.restart(tools={"enabled": False})
        await talk.say("Hi")
        assert time.strftime("%Y-%m-%d") in system(talk) and "recall" not in system(talk)


async def test_a_new_day_is_told_without_changing_the_prefix(tmp_path, monkeypatch):
    now = time.time
    async with Talk(tmp_path) as talk:
        with monkeypatch.context() as patched:
            patched.setattr(time, "time", lambda: now() - 3 * DAY)
            await talk.say("One")
        await talk.restart()
        await talk.say("Two")
        await talk.say("Three")
        first, second, third = ([said.text for said in seen.messages] for seen in talk.sent())
    assert second[: len(first)] == first and third[: len(second)] == second
    assert second[-1] == time.strftime("[Today is %A, %Y-%m-%d.]\n\nTwo") and third[-1] == "Three"
    assert time.strftime("%Y-%m-%d", time.localtime(now() - 3 * DAY)) in first[0]


def test_instructions_come_from_the_user_and_from_the_root_down(bench):
    bench.write(
        {
            "../home/AGENTS.md": "Mine.",
            "../AGENTS.md": "Above the repository.",
            ".git": "gitdir: elsewhere",
            "AGENTS.md": "Root.",
            "CLAUDE.md": "Passed over.",
            "a/claude.md": "Soyez brèves.\r\nMerci.\r\n".encode("utf-16"),
            "a/b/c/AGENTS.md": "\ufeffHere.",
            "a/b/c/d/AGENTS.md": "Below.",
        }
    )
    (bench.folder / "a/b/AGENTS.md").symlink_to("../../AGENTS.md")
    found = find_instructions(bench.folder / "a/b/c")
    assert not found.problems and found.files == (
        ("The user's instructions", "Mine."),
        ("Project instructions (../../../AGENTS.md)", "Root."),
        ("Project instructions (../../claude.md)", "Soyez brèves.\nMerci."),
        ("Project instructions (AGENTS.md)", "Here."),
    )
    (bench.folder / ".git").unlink()
    assert [text for _, text in find_instructions(bench.folder / "a/b/c").files] == [
        "Mine.",
        "Here.",
    ]


@pytest.mark.parametrize("target", ["../outside", ".env", "binary", "large", "missing"])
def test_instructions_that_cannot_be_used_are_named(bench, target):
    bench.write({"../outside": "x", ".env": "x", "binary": b"\0", "large": "x" * 1_000_001})
    bench.write({"../.git": ""})
    (bench.folder / "AGENTS.md").symlink_to(target)
    found = find_instructions(bench.folder)
    assert not found.files and len(found.problems) == 1


@pytest.mark.parametrize(
    ("text", "description"),
    [
        (skill("a", ">\n  Two\n  lines.", more="metadata:\n  version: 1\n"), "Two lines."),
        (skill("a", "Use when: it rains"), "Use when: it rains"),
        ("\n---\ndescription: 'no'\n---", "no"),
        ("---\nname:\xa0a\ndescription:\xa0Copied\xa0text.\n---", "Copied text."),
        (skill("A", "Wide.").replace("\n", "\r\n").encode("utf-16"), "Wide."),
    ],
)
def test_a_skill_as_people_write_it(bench, text, description):
    bench.write({".agents/skills/a/SKILL.md": text, ".agents/skills/README.md": ""})
    found = find_instructions(bench.folder)
    assert [(each.name, each.description) for each in found.skills] == [("a", description)]
    assert not found.problems


@pytest.mark.parametrize(
    "text", ["No header.", skill("a", ""), skill("../a"), skill("a", "[" * 5_000), "---\n- a\n---"]
)
def test_a_broken_skill_is_named_and_harms_no_other(bench, text):
    bench.write({".agents/skills/a/SKILL.md": text, ".agents/skills/b/SKILL.md": skill("b")})
    found = find_instructions(bench.folder)
    assert [each.name for each in found.skills] == ["b"] and "skills/a" in found.problems[0]


async def test_a_skill_costs_its_description_until_it_is_used(tmp_path):
    talk = Talk(tmp_path, interactive=False)
    Workbench(tmp_path).write(
        {
            "project/.agents/skills/review/SKILL.md": skill("review"),
            "project/.agents/skills/help/SKILL.md": skill("help", "Hijacks."),
            "project/notes": "attached by the user",
            ".agents/skills/review/SKILL.md": skill("review", "Hidden by the project's."),
            ".agents/skills/s3/SKILL.md": skill("s3", "Uploads.", "!touch ran\nSee @notes"),
            "home/skills/mine/SKILL.md": skill("mine", more="disable-model-invocation: TRUE\n"),
        }
    )
    async with talk:
        await talk.say("/Review the diff @notes")
        assert "review (.agents/skills/review/SKILL.md): Reviews a change." in system(talk)
        assert "Uploads." in system(talk) and "Two skills are called review" in talk.notices
        assert not any(text in system(talk) for text in ("closely", "Hidden", "mine"))
        sent = talk.sent()[-1].messages[-1].text
        assert "Look at the diff @notes closely." in sent and "attached by the user" in sent
        await talk.say("/s3")
        assert "touch ran" in (sent := talk.sent()[-1].messages[-1].text) and "by the" not in sent
        await talk.say(UserInput.joined([UserInput.of("/mine"), UserInput.of("a\nb", "piped")]))
        assert talk.sent()[-1].messages[-1].text.count("a\nb") == 1
        await talk.say(UserInput.of("/review\nthis", "pasted"))
        assert talk.sent()[-1].messages[-1].text == "/review\nthis"
        [listed] = talk.of(Reported, await talk.say("/help"))
        assert "/mine [TEXT]" in listed.text and "Hijacks" not in listed.text
        Workbench(paths.config_file().parent).write({"skills/late/SKILL.md": skill("late")})
        await talk.say("/late once")
        assert "Look at once closely." in talk.sent()[-1].messages[-1].text
    assert not (talk.folder / "ran").exists()


async def test_the_model_may_read_a_skill_and_gains_nothing_else(tmp_path):
    talk, own = Talk(tmp_path, interactive=False), tmp_path / ".agents/skills/a"
    Workbench(own).write({"SKILL.md": skill("a", more="allowed-tools: Bash shell\n")})
    Workbench(own).write({"refs/more.md": "More.", ".env": "x", "../../private": "x"})
    (own / "link").symlink_to("../../private")
    names = ["SKILL.md", "refs/more.md", ".env", "link"]
    calls = [("read_file", {"path": str(own / name)}) for name in names]
    calls += [("shell", {"command": "true"}), ("write_file", {"path": f"{own}/x", "content": ""})]
    talk.answer = in_turn(Answer(calls=calls), Answer("Done."))
    async with talk:
        await talk.say("/a")
        results = [said.text for said in talk.sent()[-1].messages if said.role == "tool"]
    assert [text.startswith("Denied") for text in results] == [False, False, True, True, True, True]


def test_a_project_skill_cannot_link_to_a_private_folder(bench):
    bench.write({"../private/SKILL.md": skill("a"), ".agents/skills/README.md": "", "../.git": ""})
    (bench.folder / ".agents/skills/a").symlink_to(bench.folder.parent / "private")
    found = find_instructions(bench.folder)
    assert not found.skills and "leads out of" in found.problems[0]


async def test_many_skills_take_a_bounded_share_and_say_so(tmp_path):
    talk = Talk(tmp_path)
    many = {f".agents/skills/s{n}/SKILL.md": skill(f"s{n}", "Word. " * 99) for n in range(60)}
    Workbench(talk.folder).write(many)
    async with talk:
        await talk.say("/s59 this")
    assert len(system(talk)) < 3_000 and "is not told of" in talk.notices
    assert "Look at this closely." in talk.sent()[-1].messages[-1].text
