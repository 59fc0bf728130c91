"""The words for log entries, shared by the screen, headless output and exports."""

from typing import assert_never

from ctxchat.core import entries as e
from ctxchat.core.text import counted, listed, one_line

HEADLINES: dict[e.Outcome, str] = {
    "success": "Compression succeeded",
    "degraded": "Compression degraded",
    "failed": "Compression failed",
}


def describe(entry: e.Change | e.Recalled | e.Note) -> str:
    match entry:
        case e.Compression():
            return _compression(entry)
        case e.Recalled():
            return f"recalled {counted(len(entry.passages), 'passage')}"
        case e.Undone(redo=True):
            return f"Brought back what was undone.{_files(entry.restored)}"
        case e.Undone():
            return f"Undid #{entry.target}"
        case e.SummaryEdited():
            return "Edited the summary"
        case e.Pinned():
            return f"Pinned as #{entry.seq}: {one_line(entry.text, 60)}"
        case e.Unpinned():
            return f"Unpinned #{entry.target}"
        case e.Dropped():
            return "Dropped from view: " + ", ".join(f"#{seq}" for seq in entry.targets)
        case e.Rewound():
            return _rewound(entry)
        case e.PlanUpdated():
            return "Updated the plan"
        case e.SystemPromptSet():
            return f"System prompt: {one_line(entry.text, 60) or 'the default'}"
        case e.ToolsChanged():
            lists = {"switched off": entry.off, "loaded": entry.loaded}
            said = [f"{name}: {', '.join(tools)}" for name, tools in lists.items() if tools]
            return f"Tools {'; '.join(said)}" if said else "All tools are switched on"
        case e.Note():
            return entry.text
        case _:
            assert_never(entry)


def _rewound(entry: e.Rewound) -> str:
    kept = f" Still changed: {listed(entry.kept)}." if entry.kept else ""
    if entry.undo:
        return f"Undid everything from #{entry.target} on.{_files(entry.restored)}{kept}"
    return (
        f"Went back to before #{entry.target}. "
        f"/session fork {entry.seq - 1} continues the old branch.{kept}"
    )


def _files(changes: tuple[e.FileChange, ...]) -> str:
    groups = {
        "Restored": [f"{change.name} ({change.tally})" for change in changes if change.after],
        "Removed": [change.name for change in changes if not change.after],
    }
    return "".join(f" {verb} {listed(names)}." for verb, names in groups.items() if names)


def _compression(entry: e.Compression) -> str:
    headline = HEADLINES[entry.state]
    if entry.state == "failed":
        return f"{headline}: {entry.reason}"
    cleared = f", {counted(len(entry.cleared), 'result')} cleared" if entry.cleared else ""
    return f"{headline}: {entry.before:,} → {entry.after:,} tokens{cleared}. {entry.reason}".strip()
