"""The built-in tools: what the model is told of each, and the arguments each takes.

Every word of a spec is paid for in every request.
"""

from typing import Annotated, Any

from msgspec import Meta, Struct

from ctxchat.core.messages import ToolSpec

Count = Annotated[int, Meta(ge=0, le=2**53)]
Filled = Annotated[str, Meta(min_length=1)]


class Arguments(Struct, frozen=True, forbid_unknown_fields=True):
    pass


class ReadFile(Arguments, frozen=True):
    path: Filled
    offset: Count = 1
    limit: Count = 0
    encoding: str = ""


class ListFiles(Arguments, frozen=True):
    pattern: str = ""


class Search(Arguments, frozen=True):
    pattern: Filled
    path: str = ""


class Shell(Arguments, frozen=True):
    command: Filled
    timeout: Annotated[float, Meta(ge=0)] = 0


class WriteFile(Arguments, frozen=True):
    path: Filled
    content: str
    encoding: str = ""


class EditFile(Arguments, frozen=True):
    path: Filled
    old: Filled
    new: str
    encoding: str = ""


class UpdatePlan(Arguments, frozen=True):
    plan: str


class Recall(Arguments, frozen=True):
    query: str = ""
    ref: str = ""
    offset: Count = 0


class LoadTools(Arguments, frozen=True):
    names: tuple[str, ...] = ()
    query: str = ""


BuiltIn = ReadFile | ListFiles | Search | Shell | WriteFile | EditFile | UpdatePlan | Recall
LOADER = "load_tools"
ARGUMENTS: dict[str, type[BuiltIn]] = {
    "read_file": ReadFile,
    "list_files": ListFiles,
    "search": Search,
    "shell": Shell,
    "write_file": WriteFile,
    "edit_file": EditFile,
    "update_plan": UpdatePlan,
    "recall": Recall,
}

_TEXT = {"type": "string"}
_NUMBER = {"type": "integer"}


def _spec(name: str, description: str, required: int, **properties: dict[str, Any]) -> ToolSpec:
    """The first `required` of the properties must be given."""
    schema: dict[str, Any] = {"type": "object", "properties": properties}
    if required:
        schema["required"] = list(properties)[:required]
    return ToolSpec(name, description, schema)


BUILT_IN = (
    _spec(
        "read_file",
        "Read a file, or limit lines from line offset",
        1,
        path=_TEXT,
        offset=_NUMBER,
        limit=_NUMBER,
        encoding=_TEXT,
    ),
    _spec("list_files", "List files, by glob", 0, pattern=_TEXT),
    _spec("search", "Search files by regex", 1, pattern=_TEXT, path=_TEXT),
    _spec("shell", "Run a command; timeout in seconds", 1, command=_TEXT, timeout=_NUMBER),
    _spec("write_file", "Create or overwrite a file", 2, path=_TEXT, content=_TEXT, encoding=_TEXT),
    _spec(
        "edit_file",
        "Replace exact, unique text",
        3,
        path=_TEXT,
        old=_TEXT,
        new=_TEXT,
        encoding=_TEXT,
    ),
    _spec("update_plan", "Set your checklist for a long task", 1, plan=_TEXT),
    _spec(
        "recall",
        "Search earlier chat by query, or read a stored ref",
        0,
        query=_TEXT,
        ref=_TEXT,
        offset=_NUMBER,
    ),
)


def loader_spec(index: str) -> ToolSpec:
    description = f"Load tools by name before calling them, or find some by query.\n{index}"
    return _spec(LOADER, description, 0, names={"type": "array", "items": _TEXT}, query=_TEXT)
