"""The `list_files` and `search` tools, which leave the work to the program in `scan`."""

import json
import os
import sys
from pathlib import Path

import msgspec

from ctxchat.core.errors import UsageError
from ctxchat.core.files.globs import split_glob
from ctxchat.core.files.places import Place, locate
from ctxchat.core.threads import in_thread
from ctxchat.core.tools.approvals import permit_to_scan, require_unmoved
from ctxchat.core.tools.arguments import Arguments, Filled
from ctxchat.core.tools.contract import Output
from ctxchat.core.tools.processes import Keys, spawned, within
from ctxchat.core.tools.scan import KEYS_VARIABLE, Scan
from ctxchat.core.tools.tool import Context, Step, Tool

SCAN_SECONDS = 30.0


class ListFiles(Arguments, frozen=True):
    """The arguments of `list_files`."""

    pattern: str = ""


class Search(Arguments, frozen=True):
    """The arguments of `search`."""

    pattern: Filled
    path: str = ""


def _prepare(wanted: ListFiles | Search, context: Context) -> Step:
    where, regex = (
        (wanted.path, wanted.pattern) if isinstance(wanted, Search) else (wanted.pattern, "")
    )
    place, glob = starting_point(where, context.folder)
    anywhere = "search" in context.settings.tools.allow
    trusted = place.secret or anywhere
    scan = Scan(str(context.folder), str(place.path), place.name, glob, regex, trusted, anywhere)

    async def perform() -> Output:
        await in_thread(require_unmoved, place, context.folder)
        return await run_scan(scan, context.keys)

    return Step(perform, permit_to_scan(place, glob, regex))


LIST_FILES = Tool("list_files", "List files, by glob", ListFiles, _prepare, rank=3, read_only=True)
SEARCH = Tool("search", "Search files by regex", Search, _prepare, rank=2, read_only=True)


def starting_point(pattern: str, folder: Path) -> tuple[Place, str]:
    """Where to scan for a path or a glob, and the glob from there on."""
    start, glob = split_glob(pattern)
    if os.path.lexists(folder / pattern):  # such as app/[id]/page.tsx
        return locate(pattern or ".", folder), ""
    place = locate(start, folder)
    if not glob and "/" not in pattern and place.inside and not os.path.lexists(place.path):
        return locate(".", folder), pattern
    return place, glob


async def run_scan(scan: Scan, keys: Keys) -> Output:
    if not await in_thread(os.path.lexists, scan.root):
        raise UsageError(f"{scan.name} does not exist.")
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
