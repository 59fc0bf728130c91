"""What the user and their project have written for the model: AGENTS.md files and skills.

Both are only text. Nothing in them changes a setting or grants a permission, and a project's
file is used only if it really lies in its folder, since a link could lead to any private file.
"""

import os
import re
from collections.abc import Iterator
from contextlib import suppress
from functools import lru_cache
from pathlib import Path

from ctxchat.core import paths
from ctxchat.core.entries import Attachment
from ctxchat.core.errors import UsageError
from ctxchat.core.files.decoding import file_encoding, with_newlines
from ctxchat.core.files.opening import read_bytes
from ctxchat.core.files.places import locate
from ctxchat.core.files.redaction import Redactor
from ctxchat.core.messages import Value
from ctxchat.core.text import counted, one_line, well_formed
from ctxchat.core.user_input import UserInput

LARGEST_FILE = 1_000_000
MOST_SKILLS = 500
_LONGEST_HEADER = 20_000
_LONGEST_DESCRIPTION = 1_024  # as the Agent Skills specification has it
_SKILL_NAME = re.compile(r"\w[\w.-]{0,63}")
_HEADER = re.compile(r"\s*---[ \t]*\n(.*?)^---[ \t]*$", re.DOTALL | re.MULTILINE)
# Other clients accept an unquoted value that holds ": ", which YAML does not.
_VALUE_WITH_COLON = re.compile(r"^([\w-]+):[ \t]+(?![\"'|>])(.*:(?:[ \t].*)?)$", re.MULTILINE)


class Skill(Value, frozen=True):
    """A folder in the Agent Skills format. Its instructions stay on disk until they are used."""

    name: str
    description: str
    path: Path  # of its SKILL.md, with links resolved
    for_model: bool = True  # False if only the user may start it


class Instructions(Value, frozen=True):
    """All that was found for one working folder."""

    files: tuple[tuple[str, str], ...] = ()  # each heading and text, the most general first
    skills: tuple[Skill, ...] = ()
    problems: tuple[str, ...] = ()  # what was left out, and why


def find_instructions(folder: Path) -> Instructions:
    """Blocking. A file that cannot be used is named among the problems."""
    problems: list[str] = []
    project = _from_the_root_down(Path(os.path.realpath(folder)))
    files = _instruction_files(project, problems)
    skills = _skills(project, problems)
    return Instructions(files, skills, tuple(map(well_formed, dict.fromkeys(problems))))


def invoked_skill(given: UserInput, folder: Path) -> Skill | None:
    """The skill whose /NAME the user typed at the start of a message. Blocking."""
    skills = find_instructions(folder).skills if (name := given.slash_word) else ()
    return next((skill for skill in skills if skill.name == name), None)


def belongs_to_a_skill(path: Path, folder: Path) -> bool:
    """Whether the model needs this file to follow a skill. Its links are resolved. Blocking."""
    return any(
        # A SKILL.md that is a link to some other file does not open that file's folder.
        path.is_relative_to(own.parent if own.name.lower() == "skill.md" else own)
        for own in (skill.path for skill in find_instructions(folder).skills)
    )


def skill_attachment(skill: Skill, given: UserInput, redactor: Redactor) -> Attachment:
    """The skill's instructions as they now stand, to go with the message that invoked it."""
    arguments = given.slice(len(skill.name) + 1).stripped()
    # A paste may be long, and is in the message already.
    typed = all(part.is_typed for part in arguments.parts)
    stand_in = arguments.text if typed else f"(what follows /{skill.name} below)"
    body = _split(_read(skill.path))[1].replace("$ARGUMENTS", stand_in)
    opening = f"Follow this skill. Its relative paths start at {skill.path.parent}."
    return Attachment(f"skill {skill.name}", redactor.hide(well_formed(f"{opening}\n\n{body}")))


def _from_the_root_down(folder: Path) -> list[Path]:
    """The folders from the repository's root to this one. Outside a repository, only this one."""
    upwards = [folder, *folder.parents]
    for depth, parent in enumerate(upwards):
        with suppress(OSError):
            # Anybody can make /tmp/.git. Git ignores another user's repository for that reason.
            if (parent / ".git").lstat().st_uid == folder.stat().st_uid:
                return upwards[depth::-1]
    return [folder]


def _instruction_files(project: list[Path], problems: list[str]) -> tuple[tuple[str, str], ...]:
    found: dict[Path, tuple[str, str]] = {}
    for folder, root in [(paths.config_file().parent, None), *((f, f) for f in project)]:
        for path in _named(folder, "agents.md", "claude.md"):
            if Path(os.path.realpath(path)) in found:
                break
            try:
                real = _checked(path, root)
                text = _read(real).strip()
            except UsageError as error:
                problems.append(f"Instructions were left out. {error}")
                continue
            if text:
                name = well_formed(Path(os.path.relpath(path, project[-1])).as_posix())
                heading = f"Project instructions ({name})" if root else "The user's instructions"
                found[real] = heading, text
                break
    return tuple(found.values())


def _skills(project: list[Path], problems: list[str]) -> tuple[Skill, ...]:
    """Of two skills with one name, the one that is nearer to the working folder wins."""
    home = Path(os.path.expanduser("~"))  # noqa: PTH111 (Path.home raises where there is none)
    places: dict[Path, Path | None] = {f / ".agents/skills": f for f in project[::-1]}
    places |= {paths.config_file().parent / "skills": None, home / ".agents/skills": None}
    files = [
        (path, root)
        for place, root in places.items()
        for folder in _entries(place)
        for path in list(_named(folder, "skill.md"))[:1]
    ]
    if excess := files[MOST_SKILLS:]:
        problems.append(f"{counted(len(excess), 'skill')} past {MOST_SKILLS} were left out.")
    found: dict[str, Skill] = {}
    for path, root in files[:MOST_SKILLS]:
        try:
            skill = _skill(path, root)
        except UsageError as error:
            problems.append(f"The skill in {path.parent} was left out. {error}")
            continue
        if (first := found.setdefault(skill.name, skill)).path != skill.path:
            problems.append(f"Two skills are called {skill.name}. {first.path} is used.")
    return tuple(found[name] for name in sorted(found))


def _skill(path: Path, root: Path | None) -> Skill:
    real = _checked(path, root)
    fields = _header_fields(_split(_read(real))[0])
    name, description = fields.get("name") or path.parent.name, fields.get("description")
    if not (isinstance(description, str) and description.strip()):
        raise UsageError("It needs a `description:` between two lines of --- at its top.")
    name = "-".join(name.lower().split()) if isinstance(name, str) else ""
    if not _SKILL_NAME.fullmatch(name):
        raise UsageError("Its name must be at most 64 letters, digits and hyphens.")
    for_model = str(fields.get("disable-model-invocation")).lower() not in ("true", "yes", "on")
    return Skill(name, well_formed(one_line(description, _LONGEST_DESCRIPTION)), real, for_model)


def _split(text: str) -> tuple[str, str]:
    """A SKILL.md's header and its body."""
    match = _HEADER.match(text, 0, _LONGEST_HEADER)
    return (match[1], text[match.end() :].strip()) if match else ("", text.strip())


@lru_cache(maxsize=MOST_SKILLS)  # Parsing is most of the time that finding skills again takes.
def _header_fields(header: str) -> dict[str, object]:
    import yaml

    header = header.replace("\xa0", " ")  # Text copied from a web page has no-break spaces.
    for attempt in (header, _VALUE_WITH_COLON.sub(r"\1: >-\n  \2", header)):
        with suppress(yaml.YAMLError, RecursionError, ValueError):
            # This loader makes only text, lists and tables, so a skill called "no" stays "no".
            fields = yaml.load(attempt, yaml.BaseLoader)
            return {k.lower(): v for k, v in fields.items()} if isinstance(fields, dict) else {}
    raise UsageError("The lines between --- at its top are not valid YAML.")


def _checked(path: Path, root: Path | None) -> Path:
    """Where the path leads. `root` is None for the user's own files, which may be anywhere."""
    place = locate(str(path.relative_to(root or path.parent)), root or path.parent)
    if place.secret:
        raise UsageError(f"{path} may hold secrets.")
    if root and not place.inside:
        raise UsageError(f"{path} is a link that leads out of {root}.")
    return place.path


def _read(path: Path) -> str:
    data = read_bytes(path, LARGEST_FILE, "Shorten it.")
    return with_newlines(file_encoding(data, path.name).decode(data))


def _named(folder: Path, *names: str) -> Iterator[Path]:
    """The folder's files with these names, in that order and in any letter case."""
    with suppress(OSError):
        found = sorted(os.listdir(folder))  # noqa: PTH208 (a Path for every file would be slow)
        yield from (folder / own for name in names for own in found if own.lower() == name)


def _entries(folder: Path) -> list[Path]:
    with suppress(OSError):
        return sorted(folder.iterdir())
    return []
