import socket

import pytest

from langchain_composio_skills.schemas import ArgumentError, SchemaError, compile_schema, tool_name
from tests.schemas.provider_rules import violations
from tests.schemas.test_arguments import INTEGER, STRING, array, obj

NULL = {"type": "null"}
TREE = {"$ref": "#/$defs/node", "$defs": {"node": obj(name=STRING, children=array({"$ref": "#/$defs/node"}))}}
EITHER = obj(id=INTEGER, email=STRING) | {"anyOf": [{"required": ["id"]}, {"required": ["email"]}]}


def shown(declared):
    return compile_schema(obj(x=declared)).json_schema["properties"]["x"]


@pytest.mark.parametrize(
    "raw",
    [
        {"properties": {"a": STRING}},
        {},
        obj(**{"$top": INTEGER}),
        obj(a=obj(**{"k" * 72: STRING, "k" * 73: STRING, "2fa": STRING, "名": STRING, "": STRING})),
        obj(a={"type": "array"}),
        obj(a={}),
        obj(a={"type": ["string", "array", "null"]}),
        obj(a={"type": "array", "prefixItems": [STRING, INTEGER]}),
        obj(a={"type": "string", "enum": ["", "a"]}),
        obj(a={"type": "integer", "enum": [1, 2]}),
        obj(a={"type": "string", "required": True}),
        obj(a={"$ref": "#/$defs/gone"}),
        obj(a={"$ref": "#"}),
        obj(["ghost"], a=STRING),
        TREE,
        EITHER,
        {"oneOf": [obj(a=STRING), obj(a=INTEGER)]},
    ],
)
def test_what_a_provider_refuses_is_made_portable(raw):
    assert violations("T", raw) != []
    assert violations("T", compile_schema(raw).parameters) == []


@pytest.mark.parametrize(
    ("declared", "expected"),
    [
        (STRING | {"title": "X", "nullable": True, "default": ""}, STRING),
        ({"anyOf": [STRING, NULL], "default": None, "description": "Hi."}, STRING | {"description": "Hi."}),
        (INTEGER | {"default": 0, "maximum": 9}, INTEGER | {"default": 0, "maximum": 9}),
        (INTEGER | {"exclusiveMinimum": 0}, INTEGER | {"minimum": 1}),
        (INTEGER | {"enum": [1, 2]}, INTEGER | {"description": "One of: 1,2."}),
        ({"const": "a"}, STRING | {"enum": ["a"]}),
        (STRING | {"format": "date-time"}, STRING | {"format": "date-time"}),
        (STRING | {"format": "uri"}, STRING | {"description": "Format: uri."}),
        (STRING | {"examples": [7, "plain", "A1:B2", "C3"]}, STRING | {"description": 'Example: "A1:B2"'}),
        (STRING | {"description": "Like A1.", "examples": ["A1", "B2"]}, STRING | {"description": "Like A1."}),
        (
            {"type": "object", "additionalProperties": INTEGER},
            {"type": "object", "description": 'Each value: {"type":"integer"}'},
        ),
    ],
)
def test_noise_goes_and_meaning_stays(declared, expected):
    assert shown(declared) == expected


def test_untyped_cells_are_not_narrowed_to_strings():
    kinds = [option["type"] for option in shown({"type": "array"})["items"]["anyOf"]]
    assert kinds == ["string", "number", "boolean", "object", "array"]


def test_a_file_is_bound_as_the_object():
    file = shown({"type": "string", "format": "path", "file_uploadable": True, "examples": ["dir/a.pdf"]})
    assert (file["type"], file["required"]) == ("object", ["name", "mimetype", "s3key"])
    assert "description" not in file


def test_a_choice_at_the_root_is_told_and_enforced():
    schema = compile_schema(EITHER)
    assert schema.parameters["description"] == "Give id, or email."
    assert schema.check({"email": "billing@example.com"}) == {"email": "billing@example.com"}
    with pytest.raises(ArgumentError, match="id: is required"):
        schema.check({})


def test_a_recursive_schema_takes_any_depth():
    tree = {"name": "a", "children": [{"name": "b", "children": [{"name": "c"}]}]}
    assert compile_schema(TREE).check(tree) == tree


def test_references_that_multiply_are_cut_short():
    levels = {f"n{i}": obj(a={"$ref": f"#/$defs/n{i + 1}"}, b={"$ref": f"#/$defs/n{i + 1}"}) for i in range(40)}
    assert len(str(compile_schema({"$ref": "#/$defs/n0", "$defs": levels}).parameters)) < 200_000


def test_a_remote_reference_is_never_fetched():
    with socket.create_server(("127.0.0.1", 0)) as server:
        server.setblocking(False)
        remote = {"$ref": f"http://127.0.0.1:{server.getsockname()[1]}/schema.json"}
        assert compile_schema(obj(a=remote, b={"not": remote})).check({"a": 1, "b": 2}) == {"a": 1, "b": 2}
        with pytest.raises(BlockingIOError):
            server.accept()


@pytest.mark.parametrize(
    ("raw", "message"),
    [
        (None, "must be a JSON object"),
        (STRING, "object of named arguments"),
        ({"properties": ["a"]}, "malformed `properties`"),
        ({"required": [1]}, "malformed `required`"),
        (obj(a="string"), "schema.a must be a JSON object"),
        (obj(a={"type": "strnig"}), "schema.a has the unknown type 'strnig'"),
        (obj(a=INTEGER | {"minimum": "one"}), "schema.a has a malformed `minimum`"),
        (obj(a={"enum": {1}}), "not JSON"),
    ],
)
def test_an_unusable_schema_says_where(raw, message):
    with pytest.raises(SchemaError, match=message):
        compile_schema(raw)


def test_the_cache_follows_content_and_callers_cannot_spoil_it():
    raw = obj(a=STRING)
    schema = compile_schema(raw)
    schema.parameters["properties"]["fetch"] = STRING
    raw["properties"]["b"] = STRING
    assert compile_schema(obj(a=STRING)) is schema
    assert list(schema.parameters["properties"]) == ["a"]
    assert list(compile_schema(raw).parameters["properties"]) == ["a", "b"]


def test_tool_names_are_legal_and_distinct():
    slugs = ["A" * 40 + middle + "B" * 40 for middle in "XY"] + ["2CHAT_LIST", "_2CHAT_LIST", "a.b", "a b", "a_b"]
    names = [tool_name(slug) for slug in slugs]
    assert len(set(names)) == len(slugs)
    assert [problem for name in names for problem in violations(name, obj())] == []
    assert [slug for slug in slugs if slug in names] == ["_2CHAT_LIST", "a_b"]


def test_an_array_is_found_through_options_and_references():
    ids = {"anyOf": [STRING, {"$ref": "#/$defs/ids"}, NULL]}
    schema = compile_schema(obj(**{"ids[]": ids, "label": STRING}) | {"$defs": {"ids": array(INTEGER, maxItems=3)}})
    assert schema.array("ids") == schema.array("ids[]") == ("ids[]", array(INTEGER, maxItems=3))
    with pytest.raises(ArgumentError, match=r"label: not an array argument.*ids"):
        schema.array("label")


@pytest.mark.parametrize(
    ("description", "limit"),
    [
        ("Ids, at most 1,000 in one call.", 1000),
        ("Tags (max 20).", 20),
        ("Up to 50 notes, of up to 10 characters.", 50),
        ("Pictures of up to 8MB or max 2.5 megapixels.", None),
        ("Lines, no more than 80 chars.", None),
    ],
)
def test_a_limit_stated_in_words_is_filled_in(description, limit):
    assert compile_schema(obj(x=array(STRING, description=description))).array("x")[1].get("maxItems") == limit
