import re
from contextlib import suppress

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from ctxchat.core import entries as e
from ctxchat.core.context.recall.tool import Lookup, Source
from ctxchat.core.errors import UsageError
from ctxchat.core.messages import ToolCall

CALL = ToolCall("call1", "shell", "{}")
WHOLE = "".join(f"line {number} 文字\n" for number in range(900)) + "the walrus appears"


@pytest.fixture
def ask(session, searcher):
    session.append(e.UserMessage("See the walrus.", (e.Attachment("a.txt", "tusks " * 300),)))
    session.append(e.ToolResult(CALL, "cut", ref=session.keep(WHOLE)))

    def ask(query="", ref="", offset=0, size=2000, hidden=()):
        lookup = Lookup(Source(searcher, frozenset(hidden)), ())
        return lookup.answer(query, ref, offset, everywhere=False).page(size)

    return ask


def test_following_the_offsets_reads_all_of_a_result(ask):
    read, offset = "", 0
    while offset is not None:
        answer = ask(ref="out-1", offset=offset)
        assert len(answer) <= 2000
        text, _, footer = answer.rpartition("\n")
        onward = re.search(r"offset=(\d+)", footer)
        read, offset = read + text, int(onward[1]) if onward else None
    assert read == WHOLE


@pytest.mark.parametrize("ref", ["msg-1", "MSG-1 ", "#1", "1"])
def test_a_message_reads_with_its_attachments(ask, ref):
    assert ask(ref=ref).startswith("See the walrus.\n\n[a.txt]\ntusks")


@pytest.mark.parametrize("ref", ["msg-3-5", "#3–#5", "msg-3..msg-5", "5-3", "msg-3-999"])
def test_a_range_reads_its_messages_without_the_dropped_ones(ask, session, ref):
    for entry in e.UserMessage("First."), e.UserMessage("Second."), e.AssistantMessage("Third."):
        session.append(entry)
    assert ask(ref=ref, hidden={4}).startswith("#3 user: First.\n\n#5 assistant: Third.\n[")


@settings(derandomize=True, deadline=None, suppress_health_check=list(HealthCheck))
@given(
    st.lists(st.sampled_from(["msg-", "out-", "#", "-", "..", ":", "0", "1", "9" * 9, "\0", "²"]))
)
def test_any_ref_is_read_or_explained(ask, parts):
    with suppress(UsageError):
        assert len(ask(ref="".join(parts))) <= 2000


@pytest.mark.parametrize("query", ["walrus appears", "tusks"])
def test_a_hit_can_be_read_from_its_ref_and_offset(ask, query):
    answer = ask(query, size=1000)
    ref, offset, start = re.search(r"\(ref (\S+), offset (\d+)\): (.*)", answer).groups()
    assert query in answer and len(answer) <= 1000
    assert ask(ref=ref, offset=int(offset)).startswith(start)


def test_a_query_with_a_ref_searches_that_text_only(ask):
    answer = ask("walrus", "out-1")
    assert "walrus appears" in answer and "See the" not in answer


def test_a_small_answer_still_holds_the_hit(ask):
    answer = ask("walrus appears", size=400)
    assert "walrus appears" in answer and len(answer) <= 400


def test_searching_does_not_find_earlier_searches(ask, session):
    call = ToolCall("call2", "recall", '{"query": "narwhal"}')
    session.append(e.AssistantMessage("", calls=(call,)))
    session.append(e.ToolResult(call, "No narwhal."))
    assert ask("narwhal").startswith("Nothing")


def test_dropped_messages_are_not_given_back(ask):
    assert ask("tusks", hidden={1}).startswith("Nothing")
    with pytest.raises(UsageError, match="took msg-1 out"):
        ask(ref="msg-1", hidden={1})


@pytest.mark.parametrize(
    "arguments",
    [{}, {"ref": "out-7"}, {"ref": "msg-99"}, {"ref": "../x"}, {"ref": "out-1", "offset": 10**30}],
)
def test_a_wrong_call_is_explained(ask, arguments):
    with pytest.raises(UsageError):
        ask(**arguments)
