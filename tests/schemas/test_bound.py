"""The form that is bound to a model, judged by what the providers' clients make of it."""

import pytest

from langchain_composio_skills.schemas import compile_schema
from tests.integrations.clients import PROVIDERS
from tests.schemas.test_arguments import BOOLEAN, INTEGER, STRING, array, obj
from tests.schemas.wire import differences, on_the_wire

EITHER = {"anyOf": [STRING, INTEGER], "description": "A name or an id.", "default": "main"}
FREE = {"type": "object", "description": "Anything."}
CLEARABLE = INTEGER | {"description": "Send null to clear it."}
KINDS = [EITHER, FREE, CLEARABLE, {}, {"type": "array"}, obj(["a"], a=STRING, b=INTEGER | {"maximum": 9, "default": 3})]
PLACES = [
    lambda kind: obj(x=kind),
    lambda kind: obj(["title"], title=kind),
    lambda kind: obj(x=array(kind)),
    lambda kind: obj(x=array(array(kind))),
    lambda kind: obj(x={"anyOf": [BOOLEAN, kind], "description": "Either."}),
]


@pytest.mark.parametrize("provider", PROVIDERS)
def test_each_kind_of_value_survives_in_each_place(provider):
    raws = [place(kind) for kind in KINDS for place in PLACES]
    schemas = [compile_schema(raw) for raw in [*raws, *(place(raw) for raw in raws for place in PLACES)]]
    sent = on_the_wire(provider, [schema.parameters for schema in schemas])
    assert [
        (s.json_schema, d) for s, wire in zip(schemas, sent, strict=True) for d in differences(s.json_schema, wire)
    ] == []


def test_gemini_does_spoil_the_plain_form():
    plain = obj(x=obj(["a"], a=STRING, b=INTEGER | {"maximum": 9}), y=FREE)
    (sent,) = on_the_wire("gemini", [plain])
    assert sorted(differences(plain, sent)) == ["$.x.b: bounds and default", "$.x: required", "$.y: type"]


def test_what_gemini_is_asked_for_is_read_back():
    schema = compile_schema(obj(where=FREE, title=EITHER, milestone=CLEARABLE))
    (sent,) = on_the_wire("gemini", [schema.parameters])
    assert sent["properties"]["where"] == {"type": "string", "description": "Anything. A JSON object."}
    assert sent["properties"]["milestone"] == CLEARABLE | {"nullable": True}
    given = dict(zip(sent["properties"], ['{"a": [1]}', 7, None], strict=True))
    assert schema.check(given) == {"where": {"a": [1]}, "title": 7, "milestone": None}


@pytest.mark.parametrize(
    ("declared", "description"),
    [
        (INTEGER | {"minimum": 1, "maximum": 100, "default": 30}, "Min 1. Max 100. Default 30."),
        (INTEGER | {"minimum": 1, "maximum": 50, "default": 5, "description": "1-50, default: 5"}, "1-50, default: 5"),
        (INTEGER | {"maximum": 10, "default": 10, "description": "Defaults to 10."}, "Defaults to 10. Max 10."),
        (INTEGER | {"maximum": 10, "description": "Max 100."}, "Max 100. Max 10."),
        (BOOLEAN | {"default": False}, None),
        (BOOLEAN | {"default": True, "description": "If true, asks."}, "If true, asks. Default true."),
        (STRING | {"minLength": 1, "maxLength": 80, "pattern": "^a"}, "Max 80 characters. Pattern: ^a"),
        (STRING | {"format": "date-time"}, "Format: RFC 3339."),
        (STRING | {"description": "Optional. The owner.  The name is not case sensitive."}, "The owner."),
        (STRING | {"description": 'A page. For more information, see "[Paging](https://a.example/b)."'}, "A page."),
        (STRING | {"description": "A page. See the API's guide to pagination."}, "A page."),
        (
            STRING | {"description": "A query. See Drive's docs for the syntax."},
            "A query. See Drive's docs for the syntax.",
        ),
        (BOOLEAN | {"description": "Pins it. Defaults to `false`."}, "Pins it."),
        (BOOLEAN | {"description": "Defaults to false for bots."}, "Defaults to false for bots."),
        (STRING | {"description": "An id. On a 429, apply exponential backoff. Not a name."}, "An id. Not a name."),
        (STRING | {"description": "The text. Also accepts 'body' as an alias."}, "The text."),
        (STRING | {"description": "Deprecated: use `org_id`. The name, as typed."}, "Deprecated: use `org_id`."),
        (STRING | {"description": "Deprecated. The name, as typed."}, "Deprecated. The name, as typed."),
        (STRING | {"description": "The team's name.", "examples": ["red-team"]}, "The team's name."),
        (STRING | {"description": "An email address.", "examples": ["a@example.com"]}, "An email address."),
        (STRING | {"description": "A name.", "examples": ["teams/7"]}, 'A name. Example: "teams/7"'),
        (STRING | {"description": "The name is case-sensitive."}, "The name is case-sensitive."),
        (STRING | {"description": "Links are [text](https://example.com)."}, "Links are [text](https://example.com)."),
    ],
)
def test_each_fact_is_said_once(declared, description):
    assert compile_schema(obj(x=declared)).parameters["properties"]["x"].get("description") == description


@pytest.mark.parametrize(
    ("given", "kept"),
    [
        ("Request schema for sending a note.", None),
        ("Request schema for the notes.add method (text, tags, etc.).", None),
        ("Request model for notes. Give an id or a name.", "Give an id or a name."),
        ("Parameters for notes, of which either id or name is required.", ...),
    ],
)
def test_a_preamble_goes_unless_it_has_a_rule(given, kept):
    assert compile_schema(obj(description=STRING) | {"description": given}).parameters.get("description") == (
        given if kept is ... else kept
    )


def test_a_rule_of_several_arguments_is_said_once_in_each_object():
    rule = "Either id or name must be given."
    pair = {name: STRING | {"description": f"Its {name}. {rule} No spaces."} for name in ("id", "name")}
    outer = compile_schema(obj(**pair, parents={"type": "array", "items": obj(**pair)})).parameters["properties"]
    for shown in (outer, outer["parents"]["items"]["properties"]):
        assert shown["id"]["description"] == f"Its id. {rule} No spaces."
        assert shown["name"]["description"] == "Its name. No spaces."
