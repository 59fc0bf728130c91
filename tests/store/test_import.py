import base64
import contextlib
import io
import json
import tracemalloc
import zipfile

import PIL.Image
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from ctxchat.core import entries as e
from ctxchat.core.errors import StorageError, UsageError
from ctxchat.core.store.transfer import documents, importing, json_stream
from ctxchat.core.store.transfer.exporting import export
from ctxchat.core.store.transfer.importing import import_file
from tests.store import samples
from tests.store.samples import node, parts


def call(call_id, name="shell", arguments='{"command": "ls"}'):
    return {"id": call_id, "type": "function", "function": {"name": name, "arguments": arguments}}


OPENAI = [
    {"role": "system", "content": "Be brief."},
    {"role": "developer", "content": [{"type": "text", "text": "Use metric units."}]},
    {"role": "user", "content": [{"type": "text", "text": "Café?"}, {"type": "input_audio"}]},
    {"role": "assistant", "content": None, "tool_calls": [call("a"), call("b", "read", {"p": 1})]},
    {"role": "tool", "tool_call_id": "b", "content": "second"},
    {"role": "tool", "tool_call_id": "a", "content": [{"type": "text", "text": "first"}]},
    {"role": "assistant", "content": "好的", "reasoning_content": "Easy."},
]
CHATGPT = {
    "title": "Bread",
    "update_time": 1_700_000_100.5,
    "current_node": "end",
    "mapping": {
        "root": {"parent": None, "message": None},
        "blank": node("root", "system", parts("")),
        "ask": node(
            "blank",
            "user",
            parts({"content_type": "image_asset_pointer"}, "How long?"),
            create_time=1_700_000_000,
        ),
        "code": node("ask", "assistant", {"text": "6*7"}, recipient="python"),
        "ran": node("code", "tool", {"content_type": "execution_output", "text": "42"}),
        "think": node("ran", "assistant", {"thoughts": [{"content": "Hm."}]}),
        "end": node("think", "assistant", parts("42 minutes."), metadata={"model_slug": "gpt-4o"}),
        "retried": node("ask", "assistant", parts("An abandoned answer.")),
    },
}
CLAUDE = {
    "name": "Notes",
    "chat_messages": [
        {
            "uuid": "1",
            "sender": "human",
            "text": "Read this",
            "created_at": "2023-11-14T22:13:20.000000Z",
            "attachments": [{"file_name": "a.txt", "extracted_content": "alpha"}],
            "files": [{"file_name": "a.txt"}, {"file_name": "b.png"}],
        },
        {"uuid": "2", "parent_message_uuid": "1", "sender": "assistant", "text": "Abandoned."},
        {
            "uuid": "3",
            "parent_message_uuid": "1",
            "sender": "assistant",
            "content": [
                {"type": "thinking", "thinking": "Hm."},
                {"type": "tool_use", "name": "repl", "input": {"code": "1"}},
                {"type": "tool_result", "content": [{"type": "text", "text": "one"}]},
                {"type": "text", "text": "Done."},
            ],
        },
    ],
}


def outline(session):
    return [(type(entry).__name__, entry.text) for entry in session.entries()]


def zipped(tmp_path, members):
    with zipfile.ZipFile(tmp_path / "export.zip", "w", zipfile.ZIP_DEFLATED) as archive:
        for name, content in members.items():
            archive.writestr(name, content if isinstance(content, bytes) else json.dumps(content))
    return (tmp_path / "export.zip").read_bytes()


def test_openai_messages(load, store, tmp_path):
    [session] = load(OPENAI)
    assert outline(session) == [
        ("SystemPromptSet", "Be brief.\n\nUse metric units."),
        ("UserMessage", "Café?\n\n[input_audio, not imported]"),
        ("AssistantMessage", ""),
        ("ToolResult", "second"),
        ("ToolResult", "first"),
        ("AssistantMessage", "好的"),
    ]
    assert session.entry(4).call == session.entry(3).calls[1]
    assert (session.entry(4).call.arguments, session.entry(6).reasoning) == ('{"p": 1}', "Easy.")
    assert store.latest(tmp_path) == store.sessions("second")[0].id == session.id


def test_unanswered_calls_get_a_result_and_orphans_keep_their_text(load):
    [session] = load(
        [
            {"role": "assistant", "tool_calls": [call("a"), call("a"), call("b")]},
            {"role": "tool", "tool_call_id": "a", "content": "one"},
            {"role": "tool", "tool_call_id": "a", "content": "two"},
            {"role": "user", "content": "Stop"},
            {"role": "tool", "tool_call_id": "b", "content": "late"},
            {"role": "assistant", "function_call": {"name": "old", "arguments": "{"}},
        ]
    )
    results = [(one.call.name, one.status) for one in session.entries(kinds=(e.ToolResult,))]
    assert results == [
        *[("shell", "ok"), ("shell", "ok"), ("shell", "cancelled")],
        *[("tool", "ok"), ("old", "cancelled")],
    ]
    assert session.entry(7).text == "late"


def test_a_chatgpt_export_follows_the_current_branch(load):
    [session] = load([CHATGPT, {"title": "Empty", "mapping": {}}])
    assert outline(session) == [
        ("UserMessage", "[image, not imported]\n\nHow long?"),
        ("AssistantMessage", ""),
        ("ToolResult", "42"),
        ("AssistantMessage", "42 minutes."),
    ]
    assert (session.title, session.entry(1).at) == ("Bread", 1_700_000_000)
    assert (session.entry(4).reasoning, session.entry(4).model) == ("Hm.", "gpt-4o")


def test_a_claude_export(load):
    [session] = load([CLAUDE])
    assert [text for _, text in outline(session)] == ["Read this", "", "one", "Done."]
    assert [one.text for one in session.entry(1).attachments] == ["alpha", "[file, not imported]"]
    assert (session.title, session.entry(1).at) == ("Notes", 1_700_000_000)
    assert (session.entry(2).reasoning, session.entry(3).call.name) == ("Hm.", "repl")


def test_an_archive_in_several_parts(load, tmp_path):
    members = {
        "x/conversations-000.json": [CHATGPT],
        "Conversations.JSON": [CLAUDE],
        "user.json": 1,
    }
    assert [session.title for session in load(zipped(tmp_path, members))] == ["Bread", "Notes"]


def test_archives_within_an_archive(load, told, tmp_path):
    members = {
        "Activity/chats.zip": zipped(tmp_path, {"conversations-000.json": [CHATGPT]}),
        "Activity/uploads.zip": zipped(tmp_path, {"data.json": [1]}),
        "report.html": b"",
        "__MACOSX/Activity/._chats.zip": b"",
    }
    assert [session.title for session in load(zipped(tmp_path, members))] == ["Bread"]
    assert "2  other files in the archive" in told[0]
    assert load(zipped(tmp_path, {"any.json": CLAUDE}))[0].title == "Notes"


@pytest.mark.parametrize(
    "message",
    [
        {"text": "Is it raining?"},
        {"parts": [{"text": "Is it raining?"}]},
        {"content": [{"type": "text", "value": "Is it raining?"}]},
        {"content": [{"type": "text", "text": {"value": "Is it raining?", "annotations": []}}]},
        {"content": [{"type": "text", "text": "", "body": "Is it raining?"}]},
        {"content": [{"type": "markdown", "md": "Is it raining?"}]},
    ],
)
def test_text_under_another_key_is_kept(load, message):
    assert outline(load([{"role": "user", **message}])[0]) == [("UserMessage", "Is it raining?")]


def test_half_an_emoji_and_a_long_number_spoil_nothing(load):
    [session] = load(b'[{"role": "user", "content": "cut \\ud83d", "id": 1' + b"0" * 40 + b"}]")
    assert session.entry(1).text == "cut \ufffd"


@settings(derandomize=True, max_examples=150, deadline=None)
@given(
    st.recursive(
        st.none() | st.integers() | st.floats(allow_nan=False) | st.text(max_size=30),
        lambda inner: st.lists(inner) | st.dictionaries(st.text(max_size=3), inner),
        max_leaves=10,
    ),
    st.integers(1, 20),
    st.sampled_from([None, 1]),
    st.none() | st.tuples(st.integers(0, 200), st.sampled_from([*'[]{}",:\\1e ', ""])),
)
def test_json_read_in_pieces_is_json_read_whole(value, size, indent, spoil):
    text = json.dumps([value, {"key": value}], indent=indent)
    if spoil:
        place = 1 + spoil[0] % (len(text) - 1)
        text = text[:place] + spoil[1] + text[place + 1 :]
    file = io.StringIO(text)
    values = json_stream.JsonStream(lambda _: file.read(size)).values()
    try:
        expected = json.JSONDecoder().raw_decode(text)[0]
    except ValueError:
        with pytest.raises(json_stream.InvalidJsonError):
            list(next(values))
    else:
        assert list(next(values)) == expected


@pytest.mark.parametrize("wrap", [list, lambda m: {"Messages": m, "title": "Late"}, "own"])
def test_a_large_conversation_is_never_in_memory_whole(load, store, tmp_path, monkeypatch, wrap):
    for name in ("LARGE", "_CHUNK"):
        monkeypatch.setattr(json_stream, name, 20_000)
    monkeypatch.setattr(importing, "_BATCH_BYTES", 20_000)
    messages = [{"role": "user", "content": f"{n} {'-' * 4000}"} for n in range(1000)]
    path = tmp_path / "large.json"
    own = wrap == "own"
    path.write_text(
        "".join(export(load(messages)[0], "json")) if own else json.dumps(wrap(messages))
    )
    tracemalloc.start()
    try:
        [session_id] = import_file(store, path, tmp_path)
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert peak < path.stat().st_size / 3
    assert [one.text for one in store.read(session_id).entries()] == [
        m["content"] for m in messages
    ]


PRETTY = json.dumps(OPENAI, indent=2, ensure_ascii=False)


@pytest.mark.parametrize(
    "content",
    [
        PRETTY.encode("utf-8-sig"),
        PRETTY.encode("utf-16"),
        PRETTY.encode("utf-16-be"),
        f"\n\n{PRETTY}\n\n".replace("\n", "\r\n").encode(),
        PRETTY.replace('"user"', '"User"').replace('"role"', '"ROLE"').encode(),
        PRETTY.replace('"text"', '"Text"').replace('"function"', '"Function"').encode(),
        "\r\n\r\n".join(map(json.dumps, OPENAI)).encode(),
        {"model": "any", "messages": OPENAI},
    ],
    ids=range(8),
)
def test_files_as_people_save_them(load, content):
    assert load(content)[0].entries() == load(OPENAI)[0].entries()


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b" \n", "it is empty"),
        (b"[]", "no messages"),
        (b"42", "it is not a JSON array"),
        (b'[\n{"role": "user",}]', "line 2"),
        ('[{"role": "user", "content": "é"}]'.encode("cp1252"), "save it as UTF-8"),
        (b"[" * 100_000, "nested"),
        (b"[" * 201 + b"]" * 201, "nested"),
        (b"1" * 5000, "digits"),
        (b"PK\x03\x04 cut off", "archive is damaged"),
        ([*OPENAI, {"role": "robot", "content": "x"}], "message 8: its role is 'robot'"),
        ([{"role": "user", "words": "x"}], 'message 1: it has no "content"'),
        ([{"role": "user", "content": 5}], "message 1: .*content"),
        ([CHATGPT, {"mapping": []}], "conversation 2"),
        ({"mapping": {"a": {"parent": "a"}}, "current_node": "a"}, "parents"),
        ({"format": "ctxchat", "version": 99}, "newer ctxchat"),
    ],
    ids=range(15),
)
def test_a_bad_file_is_explained_and_imports_nothing(load, store, content, message):
    with pytest.raises(UsageError, match=message):
        load(content)
    assert store.sessions() == []


def test_limits_hold_for_files_and_for_what_archives_unpack_to(load, tmp_path, monkeypatch):
    monkeypatch.setattr(documents, "MOST_BYTES", 2**20)
    monkeypatch.setattr(json_stream, "MOST_VALUES", 1000)
    large = [{"role": "user", "content": "x" * 2**20}]
    for content in (large, zipped(tmp_path, {"conversations.json": large})):
        with pytest.raises(UsageError, match="more than 1 MB"):
            load(content)
    with pytest.raises(UsageError, match="over 1,000 values"):
        load([[]] * 1000)
    archive = zipped(tmp_path, {"conversations.json": OPENAI})
    for _ in range(3):
        archive = zipped(tmp_path, {"inner.zip": archive})
    with pytest.raises(UsageError, match="nested more than 3 deep"):
        load(archive)


def test_a_missing_file_or_a_folder_is_named(store, tmp_path):
    for path in (tmp_path / "absent.json", tmp_path):
        with pytest.raises(UsageError, match="Cannot read"):
            import_file(store, path, tmp_path)


def test_a_disk_that_fills_halfway_imports_nothing(load, store):
    store.db.run(f"PRAGMA max_page_count = {store.db.value('PRAGMA page_count') + 20}")
    with pytest.raises(StorageError, match="is full"):
        load([CLAUDE, {"messages": [{"role": "user", "content": "x" * 10**6}]}])
    assert store.db.value("SELECT count(*) FROM sessions") == 0


def test_what_a_killed_import_left_is_unlisted_and_then_erased(load, store):
    load([CLAUDE])
    store.db.run("UPDATE sessions SET staged = 5")
    assert store.sessions() == store.sessions("alpha") == []
    load([CHATGPT])
    store.db.flush()
    assert b"alpha" not in store.db.path.read_bytes()


JUNK = st.recursive(
    st.none()
    | st.booleans()
    | st.floats()
    | st.integers(-(10**30), 10**30)
    | st.sampled_from(
        ["", "a", "tool", "user", "text", "tool_result", "\ud800", "\0", "0001-01-01"]
    ),
    lambda inner: (
        st.lists(inner, max_size=2)
        | st.dictionaries(st.sampled_from(["type", "text", "role", "\ud800"]), inner, max_size=2)
    ),
    max_leaves=3,
)


def places(value):
    keys = value if isinstance(value, dict) else range(len(value)) if type(value) is list else ()
    for key in keys:
        yield value, key
        yield from places(value[key])


@pytest.mark.parametrize("kind", ["openai", "chatgpt", "claude", "own", *samples.ALL])
@settings(derandomize=True, max_examples=60, deadline=None, suppress_health_check=list(HealthCheck))
@given(draws=st.data())
def test_a_mangled_file_is_refused_or_gives_a_sound_session(load, kind, draws):
    files = {"openai": OPENAI, "chatgpt": [CHATGPT], "claude": [CLAUDE], **samples.ALL}
    text = json.dumps(files[kind]) if kind in files else "".join(export(load(OPENAI)[0], "json"))
    document = json.loads(text)
    spots = list(places(document))
    holder, key = spots[draws.draw(st.integers(0, len(spots) - 1))]
    holder[key] = draws.draw(JUNK)
    try:
        [session, *_] = load(document)
    except UsageError as refusal:
        assert "Nothing was imported" in str(refusal)
        return
    assert "damaged" not in "".join(export(session, "md"))
    assert load("".join(export(session, "json")).encode())[0].entries() == session.entries()


def test_an_image_in_the_file_is_kept_and_none_is_fetched(load):
    file = io.BytesIO()
    PIL.Image.new("RGB", (3, 2)).save(file, "PNG")
    held = "data:image/png;base64," + base64.b64encode(file.getvalue()).decode()
    addresses = [held, "data:image/png;base64,AAAA", "https://example.com/a.png"]
    content = [{"type": "image_url", "image_url": {"url": url}} for url in addresses]
    message = load([{"role": "user", "content": content}])[0].entry(1)
    assert [(one.image.width, one.image.height) for one in message.attachments] == [(3, 2)]
    assert message.text.count("not imported") == 2


def test_a_guessed_branch_is_announced(load):
    [session] = load([{**CHATGPT, "current_node": "gone"}])
    assert [kind for kind, _ in outline(session)] == ["UserMessage", "AssistantMessage", "Note"]


def test_any_spoiled_byte_of_an_archive_is_refused_or_harmless(load, tmp_path):
    archive = zipped(tmp_path, {"conversations.json": [{"role": "user", "content": "Hi"}]})
    for place in range(len(archive)):
        with contextlib.suppress(UsageError):
            [session] = load(archive[:place] + b"\xff" + archive[place + 1 :])
            assert session.title == "Hi"
