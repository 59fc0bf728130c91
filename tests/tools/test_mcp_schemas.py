"""Schemas that every provider takes, and what happens when one is refused all the same."""

import json
import re

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from msgspec import to_builtins

from ctxchat.core.errors import UsageError
from ctxchat.core.messages import ToolSpec
from ctxchat.core.tools.mcp.catalog import adopt
from ctxchat.core.tools.offering import make_offer
from tests.support.mcp_server import configured
from tests.support.mock import Answer
from tests.support.talk import Talk
from tests.support.workbench import call

TEXT, WHOLE = {"type": "string"}, {"type": "integer"}
NODE = {"properties": {"name": TEXT, "children": {"items": {"$ref": "#/$defs/node"}}}}


def tool(**properties):
    schema = {"type": "object", "properties": properties, "$defs": {"node": NODE, "a/b": WHOLE}}
    return adopt("s", ToolSpec("t", "", schema))


def noted(schema, note):
    return schema | {"description": f"({note})"}


@pytest.mark.parametrize(
    ("written", "sent"),
    [
        ({"type": ["string", "null"], "title": "X", "x-order": 1}, TEXT),
        ({"type": ["string", "number"]}, noted(TEXT, "or number")),
        ({"anyOf": [WHOLE, {"type": "null"}], "default": 3}, noted(WHOLE, "default 3")),
        ({"type": "integer", "enum": [1, 2]}, noted(WHOLE, "one of [1, 2]")),
        ({"oneOf": [{"const": "a"}, {"const": "b"}]}, TEXT | {"enum": ["a", "b"]}),
        ({"oneOf": [TEXT, {"anyOf": [TEXT, WHOLE]}]}, {"anyOf": [TEXT, WHOLE]}),
        ({"allOf": [{"$ref": "#/$defs/a~1b"}], "minimum": 1}, WHOLE | {"minimum": 1}),
        ({"type": "string", "format": "uri", "required": True}, noted(TEXT, 'format "uri"')),
        ({"type": "array", "prefixItems": [WHOLE]}, {"type": "array", "items": WHOLE}),
        ({"type": "object"}, {"type": "object", "properties": {}, "additionalProperties": True}),
        ({"$ref": "http://localhost/schema.json"}, {}),
    ],
)
def test_a_schema_is_made_portable_at_any_depth(written, sent):
    deep = tool(rows={"type": "array", "items": {"properties": {"cell": written}}})
    assert deep.spec.parameters["properties"]["rows"]["items"]["properties"]["cell"] == sent


def test_the_top_becomes_one_plain_object():
    schema = {"$schema": "x", "anyOf": [{"properties": {"a": {}}}, True], "required": ["a", "b"]}
    plain = adopt("s", ToolSpec("t", "", schema)).spec.parameters
    assert plain == {"type": "object", "properties": {"a": {}}, "required": ["a"]}


def test_references_cannot_multiply_a_schema():
    levels = {f"n{n}": {"anyOf": [{"$ref": f"#/d/n{n + 1}"}] * 9} for n in range(40)}
    schema = {"properties": {"a": {"$ref": "#/d/n0"}, "again": {"$ref": "#"}}, "d": levels}
    assert len(json.dumps(adopt("s", ToolSpec("t", "", schema)).spec.parameters)) < 200_000


def check_portable(schema):
    assert set(schema) <= {
        *("type", "description", "properties", "required", "additionalProperties", "items"),
        *("enum", "anyOf", "minimum", "maximum"),
    }
    kind = schema.get("type", "")
    assert kind in ("", "string", "integer", "number", "boolean", "array", "object")
    assert (kind == "array") == bool(schema.get("items"))
    assert (kind == "object") == ("properties" in schema)
    assert all(isinstance(choice, str) and kind == "string" for choice in schema.get("enum", ()))
    assert set(schema.get("required", ())) <= set(schema.get("properties", ()))
    parts = [*schema.get("properties", {}).values(), *schema.get("anyOf", ())]
    for part in (*parts, schema.get("items"), schema.get("additionalProperties")):
        if isinstance(part, dict):
            check_portable(part)


KEYWORDS = ["type", "properties", "items", "prefixItems", "anyOf", "oneOf", "allOf", "$ref", "enum"]
KEYWORDS += ["const", "required", "additionalProperties", "description", "minimum", "default", "a"]
SCRAPS = ["array", "object", "string", "integer", "null", "#", "#/a", "#/items/0", "a", "", 1, 1.5]
JSON = st.recursive(
    st.sampled_from([*SCRAPS, None, True]),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(st.sampled_from(KEYWORDS), inner),
    max_leaves=25,
)


@settings(derandomize=True, max_examples=300, deadline=None)
@given(st.dictionaries(st.sampled_from(KEYWORDS), JSON, max_size=5), JSON)
def test_whatever_a_server_lists_is_portable_and_can_be_called(schema, value):
    for adopted in (adopt("s", ToolSpec("t", "", schema)), tool(a=schema)):
        check_portable(adopted.spec.parameters)
        try:
            assert adopted.arguments_of(call("s__t", a=value)) in ({"a": value}, {})
        except UsageError as error:
            assert "must be of type" in str(error)


@pytest.mark.parametrize(
    ("arguments", "problem"),
    [
        ({"tags": '["a"]'}, "`tags` must be of type array, not string"),
        ({"tags": ["a", 1]}, "`tags[1]` must be of type string, not integer"),
        ({"size": True}, "`size` must be of type integer or string, not boolean"),
        ({"tree": {"children": [{"name": 1}], "name": 2}}, "`tree.name` must be of type string"),
    ],
)
def test_an_argument_of_the_wrong_type_goes_back_to_the_model(arguments, problem):
    tags, size = {"type": "array", "items": TEXT}, {"type": ["integer", "string"]}
    adopted = tool(tags=tags, size=size, tree={"$ref": "#/$defs/node"})
    with pytest.raises(UsageError, match=re.escape(problem)):
        adopted.arguments_of(call("s__t", **arguments))
    assert adopted.arguments_of(call("s__t", tags=None, size="1", x=1)) == {"size": "1", "x": 1}


def test_an_argument_whose_name_would_be_refused_gets_its_own_back():
    adopted = tool(**{"$filter": TEXT, "_filter": TEXT})
    names = list(adopted.spec.parameters["properties"])
    assert all(re.fullmatch(r"[\w.-]{1,64}", name) for name in names)
    given = call("s__t", **dict(zip(names, "ab", strict=True)))
    assert adopted.arguments_of(given) == {"$filter": "a", "_filter": "b"}


def test_a_request_holds_at_most_128_tools(bench):
    tools = [adopt("s", ToolSpec(f"t{n}", "", {})) for n in range(200)]
    offer = make_offer(bench.terms(loaded=[tool.spec.name for tool in tools]), tools, ())
    assert len(offer.specs) == 128 and offer.specs[-1].name == "s__t199" and "index" in offer.notice


async def test_refused_tools_are_named_and_switched_off(tmp_path):
    settings = {"mcp": {"s": to_builtins(configured())}}
    async with Talk(tmp_path, 32_768, interactive=False, settings=settings) as talk:

        def answer(seen):
            refused = [name for name in seen.tools if name.startswith("s__") and name != "s__echo"]
            if not refused:
                return Answer("Fine.")
            problem = f"Invalid schema for function '{refused[0]}': it is not to our taste."
            return Answer(problem, status=400)

        talk.answer = answer
        await talk.say("Hello")
        assert talk.outcomes == ["done"] and "s__echo" in talk.sent()[-1].tools
        assert "refused the tool s__big, so it is switched off" in talk.notices
        requests = len(talk.sent())
        await talk.restart()
        await talk.say("Hello")
        assert len(talk.sent()) == requests + 1
