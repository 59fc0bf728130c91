"""Made-up conversations in the shapes that other programs write."""


def node(parent, role, content, name=None, **more):
    author = {"role": role, "name": name}
    return {"parent": parent, "message": {"author": author, "content": content, **more}}


def parts(*items):
    return {"content_type": "text", "parts": list(items)}


def text(words, kind="text"):
    return {"type": kind, "text": words}


def marked(*words):
    return "\ue200" + "\ue202".join(words) + "\ue201"


def _page(name):
    return {"title": name.title(), "url": f"https://{name}.example/"}


_CITE = marked("cite", "turn0search0")
_KALE = marked("entity", '["plant","kale",0]')
CHATGPT_SEARCH = {
    "title": "Garden",
    "current_node": "g",
    "mapping": {
        "a": node(None, "user", {"content_type": "user_editable_context", "user_profile": "Me"}),
        "b": node("a", "user", parts(""), metadata={"attachments": [{"name": "plot.pdf"}]}),
        "c": node("b", "tool", parts("The plot faces south."), "file_search"),
        "d": node(
            "c",
            "user",
            parts({"content_type": "image_asset_pointer", "asset_pointer": "x://file-1"}, _KALE),
            metadata={"attachments": [{"id": "file-1", "name": "bed.jpg"}]},
        ),
        "e": node("d", "assistant", {"content_type": "code", "text": "kale"}, recipient="web"),
        "f": node(
            "e",
            "tool",
            parts(""),
            "web.run",
            metadata={"search_result_groups": [{"entries": [_page("seeds"), _page("soil")]}]},
        ),
        "g": node(
            "f",
            "assistant",
            parts(f"Sow \ue203{_KALE}\ue204 in May. {_CITE}{marked('filecite', 'turn0file0')}"),
            metadata={
                "content_references": [
                    {"matched_text": _CITE, "items": [_page("seeds")]},
                    {"matched_text": " ", "type": "sources_footnote", "sources": [_page("frost")]},
                ]
            },
        ),
        "retried": node("f", "assistant", parts("An abandoned answer.")),
    },
}

SHAREGPT = [
    {
        "id": "1",
        "system": "Be brief.",
        "conversations": [
            {"from": "human", "value": "Is it raining?"},
            {"from": "function_call", "value": '{"name": "weather", "arguments": {"at": "Oslo"}}'},
            {"from": "observation", "value": "dry"},
            {"from": "gpt", "value": "No."},
        ],
    },
    {"id": "2", "conversations": []},
]


def _claude(uuid, parent, role, content, reply=None, **more):
    message = {"role": role, "content": content, "id": reply}
    record = {"type": role, "uuid": uuid, "parentUuid": parent, "message": message}
    return record | {"timestamp": "2026-01-01T00:00:00.000Z", **more}


def _read(call):
    return [{"type": "tool_use", "id": call, "name": "Read", "input": {"file_path": call}}]


def _result(call):
    return [{"type": "tool_result", "tool_use_id": call, "content": f"text of {call}"}]


CLAUDE_CODE = [
    {"type": "queue-operation", "operation": "enqueue"},
    _claude("1", None, "user", "<system-reminder>Hidden.</system-reminder>\nRename the flag."),
    _claude("2", "1", "assistant", [{"type": "thinking", "thinking": "Hm."}], "m1"),
    _claude("3", "2", "assistant", _read("a"), "m1"),
    _claude("4", "3", "assistant", _read("b"), "m1"),
    _claude("5", "4", "user", _result("b")),
    _claude("6", "3", "user", _result("a")),
    _claude("s", None, "user", "A subagent's task.", isSidechain=True),
    _claude("7", "6", "assistant", [text("Renamed.")], "m2"),
    _claude("old", "7", "user", "A message that was taken back."),
    {"type": "system", "uuid": "8", "parentUuid": None, "logicalParentUuid": "7"},
    _claude("9", "8", "user", "They renamed a flag.", isCompactSummary=True),
    _claude("10", "9", "user", "<local-command-stdout>Compacted</local-command-stdout>"),
    {"type": "custom-title", "customTitle": "Flag"},
]


def _codex(**item):
    return {"timestamp": "2026-01-01T00:00:00.000Z", "type": "response_item", "payload": item}


CODEX = [
    {"type": "session_meta", "payload": {"id": "1", "cwd": "/somewhere"}},
    _codex(type="message", role="developer", content=[text("Rules.", "input_text")]),
    _codex(type="message", role="user", content=[text("<environment_context>…", "input_text")]),
    {"type": "turn_context", "payload": {"model": "gpt-5"}},
    _codex(type="message", role="user", content=[text("Rename the flag.", "input_text")]),
    {"type": "event_msg", "payload": {"type": "user_message", "message": "Rename the flag."}},
    _codex(type="reasoning", summary=[text("Hm.", "summary_text")], encrypted_content="x"),
    _codex(type="function_call", name="shell", arguments="{}", call_id="a"),
    _codex(type="custom_tool_call", name="apply_patch", input="*** Begin", call_id="b"),
    _codex(type="custom_tool_call_output", call_id="b", output="text of b"),
    _codex(type="function_call_output", call_id="a", output="text of a"),
    _codex(type="message", role="assistant", content=[text("Renamed.", "output_text")]),
    _codex(type="message", role="user", content=[text("Taken back.", "input_text")]),
    {"type": "event_msg", "payload": {"type": "thread_rolled_back", "num_turns": 1}},
]


def _pi(key, parent, role, content, **more):
    message = {"role": role, "content": content, **more}
    return {"type": "message", "id": key, "parentId": parent, "message": message}


PI = [
    {"type": "session", "version": 3, "id": "1"},
    _pi("1", None, "user", [text('<file name="a.py">\nflag = 1\n</file>\nRename the flag.')]),
    _pi("old", "1", "assistant", [text("An abandoned answer.")]),
    _pi(
        "2",
        "1",
        "assistant",
        [
            {"type": "thinking", "thinking": "Hm."},
            *({"type": "toolCall", "id": f"{c}|fc", "name": "read", "arguments": {}} for c in "ab"),
        ],
    ),
    _pi("3", "2", "toolResult", [text("text of b")], toolCallId="b|fc"),
    _pi("4", "3", "toolResult", [text("text of a")], toolCallId="a|fc"),
    _pi("5", "4", "assistant", [text("Renamed.")]),
    {"type": "compaction", "id": "6", "parentId": "5", "summary": "They renamed a flag."},
]

AGENTS = {"claude-code": CLAUDE_CODE, "codex": CODEX, "pi": PI}
ALL = {"chatgpt-search": [CHATGPT_SEARCH], "sharegpt": SHAREGPT, **AGENTS}
