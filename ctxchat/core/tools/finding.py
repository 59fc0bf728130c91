"""The `list_files` and `search` tools, which leave the work to the program in `scan`."""

import json
import os
import re
import sys
from pathlib import Path
from typing import Annotated

import msgspec

from ctxchat.core.files.places import Place, locate, require_existing
from ctxchat.core.threads import in_thread
from ctxchat.core.tools.approvals import permit_to_scan, require_unmoved
from ctxchat.core.tools.arguments import Arguments, Count, Filled, about
from ctxchat.core.tools.contract import Output
from ctxchat.core.tools.processes import Keys, spawned, within
from ctxchat.core.tools.scan import KEYS_VARIABLE, Scan
from ctxchat.core.tools.tool import Context, Step, Tool

SCAN_SECONDS = 30.0
_MOST_CONTEXT = 100
_UP_FROM_WILD = re.compile(r"[*?].*/\.\.(?:/|$)")
_WILD = re.compile(r"[*?\[{]")


class ListFiles(Arguments, frozen=True):
    """The arguments of `list_files`."""

    pattern: Annotated[str, about("Such as *.py (at any depth) or src/**/*.{ts,tsx}")] = ""
    path: Annotated[str, about("Folder")] = ""


class Search(Arguments, frozen=True):
    """The arguments of `search`."""

    pattern: Annotated[Filled, about("Python regex; (?i) ignores case")]
    path: Annotated[str, about("File, folder or glob")] = ""
    context: Annotated[Count, about("Lines around each match")] = 0


def _prepare(wanted: ListFiles | Search, context: Context) -> Step:
    regex, around = (wanted.pattern, wanted.context) if isinstance(wanted, Search) else ("", 0)
    place, glob = _where(wanted, context.folder)
    anywhere = "search" in context.settings.tools.allow
    trusted = place.secret or anywhere
    folder, around = str(context.folder), min(around, _MOST_CONTEXT)
    scan = Scan(folder, str(place.path), place.name, glob, regex, around, trusted, anywhere)

    async def perform() -> Output:
        await in_thread(require_unmoved, place, context.folder)
        await in_thread(require_existing, place)
        return await run_scan(scan, context.keys)

    return Step(perform, permit_to_scan(place, glob, regex))


LIST_FILES = Tool(
    "list_files",
    "List files, by glob. Skips what Git ignores.",
    ListFiles,
    _prepare,
    rank=3,
    read_only=True,
)
SEARCH = Tool(
    "search",
    "Search files by regex. Gives path:line:text.",
    Search,
    _prepare,
    rank=2,
    read_only=True,
)


def _where(wanted: ListFiles | Search, folder: Path) -> tuple[Place, str]:
    if isinstance(wanted, Search) or not wanted.pattern:
        return _starting_point(wanted.path, folder)
    if wanted.path in ("", ".", "./") or wanted.pattern.startswith("/"):
        return _starting_point(wanted.pattern, folder)
    # A model may repeat the folder in the pattern. One without a slash matches at any depth.
    base = wanted.path.rstrip("/") + "/"
    depth = "" if "/" in wanted.pattern.rstrip("/") else "**/"
    return _starting_point(base + depth + wanted.pattern.removeprefix(base), folder)


def _starting_point(pattern: str, folder: Path) -> tuple[Place, str]:
    """Where to scan for a path or a glob, and the glob from there on.

    As much of it as exists is a path, whatever characters it holds, as in app/[id]/*.tsx.
    """
    parts = pattern.split("/")
    for count in range(len(parts), 0, -1):
        start, rest = "/".join(parts[:count]), "/".join(parts[count:])
        if _UP_FROM_WILD.search(start):  # Resolving it would lose the wildcard.
            continue
        place = locate(start or ("/" if len(parts) > 1 else "."), folder)
        is_a_path = not _WILD.search(start) and (len(parts) > 1 or not place.inside)
        if is_a_path or os.path.lexists(place.path):
            return place, rest and f"/{rest}"
    return locate(".", folder), pattern


async def run_scan(scan: Scan, keys: Keys) -> Output:
    printed = bytearray()
    # With -P and a folder of its own, no module in the working folder can be imported.
    command = [sys.executable, "-P", "-W", "ignore", "-m", "ctxchat.core.tools.scan"]
    command.append(json.dumps(msgspec.structs.asdict(scan)))
    env = keys.environment() | {KEYS_VARIABLE: json.dumps(keys.redactor.keys)}
    async with spawned(command, Path(__file__).parent, env, printed.extend) as child:
        finished = await within(SCAN_SECONDS, child.drained) and await within(5, child.exited)
    text = printed.decode("utf-8", "replace").rstrip("\n")
    if not finished:
        advice = "Give a simpler pattern or a narrower path."
        return Output(f"{text}\n[Stopped after {SCAN_SECONDS:g} s. {advice}]".lstrip(), "error")
    return Output(text or "No files match.", "error" if child.status else "ok")
