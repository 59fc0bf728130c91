import json
from typing import get_args

import pytest
from markdown_it import MarkdownIt

from ctxchat.core import entries as e
from ctxchat.core.errors import UsageError
from ctxchat.core.messages import Image, Replay, ToolCall, Usage
from ctxchat.core.store.transfer.exporting import export
from ctxchat.core.store.transfer.importing import import_file

CALL = ToolCall("call1", "read_file", '{"path": "a.md"}')
IMAGE = Image("image/png", b"\x89PNG\0", 3, 2)
WHOLE = 'a "quoted" line\0 汉字😀\r\n' * 60_000 + "finale"


@pytest.fixture
def full(session):
    """One of every kind of entry."""
    passage = e.Passage(1, 5.0, "user", "Look")
    for entry in [
        e.UserMessage("Look <b>", (e.Attachment("p.png", image=IMAGE),)),
        e.Recalled((passage,)),
        e.AssistantMessage("", "Hm.", (CALL,), Replay("anthropic", ({"a": [1]},)), Usage(5, 6)),
        e.ToolResult(CALL, "```\n# inside\n```\x1b[2J", ref=session.keep(WHOLE)),
        e.AssistantMessage("Cut off:\n```py\nx = 1", stop="cancelled"),
        e.Compression("success", 900, 100, digest=e.Digest(3, "## Goal\nShip it.", (passage,))),
        e.Compression("degraded", 900, 500, "It timed out.", cleared=(4,)),
        e.Compression("failed", 900, 900, "No room."),
        e.Undone(7),
        e.SummaryEdited("Ship it today."),
        e.Pinned("Be brief."),
        e.Unpinned(11),
        e.Dropped((1,)),
        e.Rewound(5),
        e.PlanUpdated("1. Test"),
        e.SystemPromptSet("Be kind."),
        e.ToolsChanged(("shell",)),
        e.Note("HTTP 500", "error"),
    ]:
        session.append(entry)
    assert {type(entry) for entry in session.entries()} == set(get_args(e.Entry))
    return session


def test_json_imports_back_to_the_same_session(store, full, tmp_path):
    text = "".join(export(full, "json"))
    (tmp_path / "s.json").write_text(text, encoding="utf-8")
    [copy_id] = import_file(store, tmp_path / "s.json", tmp_path)
    copy = store.open(copy_id)
    assert (copy.entries(), copy.title) == (full.entries(), full.title)
    assert copy.whole("out-1", 0, 10**7)[0] == WHOLE
    assert "".join(export(copy, "json")) == text
    assert len(store.sessions("finale")) == 2


@pytest.mark.parametrize(
    ("spoil", "message"),
    [
        (lambda saved: saved["entries"].pop(1), "missing or out of order"),
        (lambda saved: saved["outputs"].clear(), "entry 4: the stored result"),
        (lambda saved: saved["entries"][13].update(target=-(10**12)), "entry 14: it names"),
        (lambda saved: saved["entries"][0].update(at=1e300), "entry 1: its time"),
    ],
)
def test_a_damaged_export_is_refused(store, full, tmp_path, spoil, message):
    saved = json.loads("".join(export(full, "json")))
    spoil(saved)
    (tmp_path / "s.json").write_text(json.dumps(saved))
    with pytest.raises(UsageError, match=message):
        import_file(store, tmp_path / "s.json", tmp_path)


def test_markdown_tells_the_outcomes_apart_and_shows_summaries(full):
    text = "".join(export(full, "md"))
    assert "✓ Compression succeeded: 900 → 100 tokens" in text
    assert "⚠ Compression degraded: 900 → 500 tokens, 1 result cleared. It timed out." in text
    assert "✗ Compression failed: No room." in text
    assert "> ## Goal\n> Ship it." in text


def test_no_text_breaks_out_of_its_place_in_markdown(full):
    text = "".join(export(full, "md"))
    code = [token.content for token in MarkdownIt().parse(text) if token.type == "fence"]
    assert code == ['{"path": "a.md"}\n', "```\n# inside\n```␛[2J\n", "x = 1\n"]
    assert text.startswith("# Look \\<b>\n")
