import copy

import pytest

from langchain_composio_skills.schemas import ArgumentError, compile_schema

STRING, INTEGER, NUMBER, BOOLEAN = ({"type": name} for name in ("string", "integer", "number", "boolean"))
FILE = {"name": "a.pdf", "mimetype": "application/pdf", "s3key": "1/a"}


def obj(required=(), **properties):
    return {"type": "object", "properties": properties, "required": list(required)}


def array(items, **more):
    return {"type": "array", "items": items, **more}


def refusal(raw, arguments):
    with pytest.raises(ArgumentError) as caught:
        compile_schema(raw).check(arguments)
    return str(caught.value)


@pytest.mark.parametrize(
    ("declared", "given", "sent"),
    [
        (INTEGER, "5", 5),
        (INTEGER, 5.0, 5),
        (INTEGER, "9007199254740993", 9007199254740993),
        (NUMBER, "-1.50", -1.5),
        (STRING, 5, "5"),
        (STRING, 5.0, "5"),
        (STRING, '{"a": 1}', '{"a": 1}'),
        (BOOLEAN, "True", True),
        (BOOLEAN, 0, False),
        ({"enum": [1, 2]}, "2", 2),
        (obj(n=INTEGER), '{"n": "1"}', {"n": 1}),
        (array(obj(n=INTEGER)), ['{"n": 1}'], [{"n": 1}]),
        (array(STRING), "[1, 2]", ["1", "2"]),
        (array(STRING), ("a",), ["a"]),
        (array(array({})), [[1, "2", 0.5, None, {"a": [True]}]], [[1, "2", 0.5, None, {"a": [True]}]]),
        ({"type": "object"}, {"$any": None}, {"$any": None}),
        (obj(a=STRING) | {"additionalProperties": INTEGER}, {"b": "1"}, {"b": 1}),
        ({"anyOf": [INTEGER, STRING]}, "5", "5"),
        ({"anyOf": [obj(id=INTEGER), obj(id=STRING)]}, {"id": "5"}, {"id": "5"}),
        ({"oneOf": [obj(a=INTEGER), obj(b=INTEGER)]}, '{"b": "5"}', {"b": 5}),
        ({"allOf": [obj(a=INTEGER), obj(b=STRING)]}, {"a": 1, "b": 2}, {"a": 1, "b": "2"}),
        ({"type": "string", "enum": ["a"], "nullable": True}, None, None),
        ({"anyOf": [{"enum": ["a"]}, {"type": "null"}]}, None, None),
        ({"type": "string", "pattern": r"\p{L}+"}, "é", "é"),
        ({"type": "string", "file_uploadable": True}, FILE, FILE),
    ],
)
def test_values_are_sent_in_their_declared_type(declared, given, sent):
    schema, arguments = compile_schema(obj(x=declared)), {"x": given}
    before = copy.deepcopy(arguments)
    checked = schema.check(arguments)
    assert repr(checked) == repr({"x": sent})
    assert repr(schema.check(checked)) == repr(checked)
    assert repr(arguments) == repr(before)


@pytest.mark.parametrize(
    ("declared", "given", "message"),
    [
        (INTEGER, "007", "x: must be of type integer, not '007'"),
        (INTEGER, 1.5, "x: must be of type integer, not 1.5"),
        (INTEGER, True, "x: must be of type integer, not True"),
        (NUMBER, float("nan"), "x: must be a finite number"),
        (STRING, 1712345678.1234, "x: must be of type string"),
        (STRING, 1e20, "x: must be of type string"),
        (STRING, None, "x: must be of type string, not null"),
        (BOOLEAN, 2, "x: must be of type boolean"),
        (obj(a=STRING), '{"a": ', "x: is broken JSON"),
        (array(NUMBER), "[NaN]", "x: is broken JSON"),
        (obj(a=STRING), "[]", "x: must be of type object"),
        (array(obj(title=STRING)), [{}, {"titel": ""}], "x[1].titel: no such argument; did you mean title?"),
        (array(STRING, maxItems=1), ["a", "b"], "x: must satisfy maxItems 1, got 2"),
        ({"enum": ["a", "b"]}, "c", """x: must be one of ["a", "b"], not 'c'"""),
        ({"type": "number", "minimum": 0, "exclusiveMinimum": True}, 0, "x: must satisfy exclusiveMinimum 0"),
        ({"type": "string", "not": {"const": "root"}}, "root", "x: must satisfy not"),
        ({"anyOf": [STRING, obj(["a"], a=STRING)]}, {}, "x.a: is required"),
        ({"type": "string", "file_uploadable": True}, "report.pdf", "x: takes an object {name, mimetype, s3key}"),
        (array(obj() | {"file_uploadable": True}), ["report.pdf"], "x[0]: takes an object {name, mimetype, s3key}"),
        ({"type": "string", "file_uploadable": True}, {"name": "a", "mimetype": "b"}, "x.s3key: is required"),
    ],
)
def test_bad_values_get_a_repair_message(declared, given, message):
    assert refusal(obj(["x"], x=declared), {"x": given}).startswith(message)


def test_omitted_and_invented_arguments_are_all_named_as_the_model_saw_them():
    raw = obj(["$top"], **{"$top": INTEGER, "page[size]": INTEGER, "channel": STRING})
    assert refusal(raw, {"chanel": "a", "page[size]": "big"}).splitlines() == [
        "chanel: no such argument; did you mean channel?",
        "page_size: must be of type integer, not 'big'",
        "top: is required",
    ]


def test_a_tool_without_arguments_takes_none():
    assert refusal(obj(), {"a": 1}) == "a: no such argument; there are none"
    assert refusal(obj(), [1]) == "arguments: must be of type object, not [1]"


def test_optional_nulls_are_dropped_and_defaults_are_not_filled():
    assert compile_schema(obj(a=STRING, b=INTEGER | {"default": 1})).check({"a": None}) == {}


def test_real_names_come_back_at_every_depth():
    schema = compile_schema(obj(**{"$filter": array(obj(**{"a.b": STRING})), "$top": INTEGER, "top": INTEGER}))
    _, dollar_top, _ = schema.parameters["properties"]
    sent = {"$filter": [{"a.b": "x"}], "$top": 1, "top": 2}
    assert schema.check({"filter": [{"a_b": "x"}], dollar_top: 1, "top": 2}) == schema.check(sent) == sent
    assert [schema.real_name(name) for name in ("filter", "top", "other")] == ["$filter", "top", "other"]


def test_two_values_for_one_argument_are_refused():
    assert refusal(obj(**{"$top": INTEGER}), {"top": 1, "$top": 2}) == "top: given twice, also as $top"


def test_the_tagged_option_is_the_one_explained():
    text = obj(["kind"], kind={"const": "text"}, url=STRING)
    image = obj(["kind", "alt", "size"], kind={"const": "image"}, url=STRING, alt=STRING, size=INTEGER)
    message = refusal(obj(x={"oneOf": [text, image]}), {"x": {"kind": "image", "url": "u"}})
    assert message == "x.alt: is required\nx.size: is required"


def test_every_row_of_a_big_array_is_checked_and_the_message_stays_short():
    raw = obj(rows=array(obj(id=INTEGER)))
    rows = [{"id": str(n)} for n in range(100_000)]
    assert compile_schema(raw).check({"rows": rows})["rows"][-1] == {"id": 99_999}
    assert refusal(raw, {"rows": [*rows, {"id": "x"}]}).startswith("rows[100000].id: ")
    message = refusal(raw, {"rows": [{"id": "x" * 100_000, "y" * 100_000: 1}] * 100_000})
    assert len(message) < 2_000
    assert message.endswith("...and more.")


@pytest.mark.parametrize(
    ("description", "is_sent"),
    [
        ("The milestone's number. Pass `null` to clear it; omit it to change nothing.", True),
        ("Use null to take the task out of its sprint.", True),
        ("Null removes the due date, or omit to leave it unchanged.", True),
        ("Set to None to unassign.", True),
        ("A parent, or null for none.", True),
        ("The milestone's number.", False),
        ("Omit or use null to start at the first page.", False),
        ("If omitted or null, no label is removed.", False),
        ("If null, it stays unchanged. Use 0 to clear it.", False),
        ("Do not pass null to clear it.", False),
        ("The label to remove. Cannot be null.", False),
        ("Pass 'none' to clear it.", False),
    ],
)
@pytest.mark.parametrize("declared", [INTEGER, {"enum": ["a"]}, array(STRING), {"anyOf": [STRING, obj(a=STRING)]}])
def test_null_is_sent_where_the_description_gives_it_a_meaning(declared, description, is_sent):
    inner = obj(x=declared | {"description": description})
    expected = {"x": None} if is_sent else {}
    assert compile_schema(inner).check({"x": None}) == expected
    assert compile_schema(obj(rows=array(inner))).check({"rows": [{"x": None}]}) == {"rows": [expected]}


def test_null_for_an_entry_is_not_null_for_the_map():
    labels = {"type": "object", "additionalProperties": STRING, "description": "A key set to null is deleted."}
    schema = compile_schema(obj(labels=labels))
    assert schema.check({"labels": {"old": None}}) == {"labels": {"old": None}}
    assert schema.check({"labels": None}) == {}


@pytest.mark.parametrize(
    ("declared", "is_sent"),
    [
        *((each, False) for each in (INTEGER, NUMBER, BOOLEAN, array(STRING), obj(a=STRING), {"type": "object"})),
        *((STRING | rule, False) for rule in ({"enum": ["a"]}, {"minLength": 1}, {"pattern": "^a"}, {"format": "uri"})),
        ({"anyOf": [INTEGER, STRING | {"format": "date"}]}, False),
        (INTEGER | {"nullable": True, "description": "Pass null to clear it."}, False),
        (STRING | {"file_uploadable": True}, False),
        *((each, True) for each in (STRING, {}, {"enum": ["", "a"]}, {"anyOf": [INTEGER, STRING]})),
        (STRING | {"format": "date", "description": "An empty string removes the date."}, True),
    ],
)
def test_an_empty_string_is_absent_where_it_cannot_be_a_value(declared, is_sent):
    expected = {"x": ""} if is_sent else {}
    assert compile_schema(obj(x=declared)).check({"x": ""}) == expected
    assert compile_schema(obj(rows=array(obj(x=declared)))).check({"rows": [{"x": ""}]}) == {"rows": [expected]}


def test_a_required_argument_is_not_left_out_for_being_empty():
    assert refusal(obj(["x"], x=INTEGER), {"x": ""}) == "x: must be of type integer, not ''"


def test_every_faulty_argument_is_named_and_the_rest_can_be_had():
    rows = array(obj(id=INTEGER))
    schema = compile_schema(obj(["to"], to=STRING, rows=rows, more=rows, **{"$top": INTEGER, "$skip": INTEGER}))
    invented = {f"extra{n}": 1 for n in range(20)}
    given = {"rows": [{"id": "x"}] * 50, **invented, "more": [{"id": 1}, {"idd": 1}], "top": "x", "skip": "5"}
    with pytest.raises(ArgumentError, match="and more") as caught:
        schema.check(given)
    assert (caught.value.fields, caught.value.unknown) == ({"to", "rows", "more", "$top", *invented}, set(invented))
    assert schema.check_partly(given) == {"$skip": 5}
    assert schema.check_partly([1]) == {}


def test_faults_are_named_through_a_choice_at_the_root():
    schema = compile_schema({"oneOf": [obj(["id"], id=INTEGER, note=STRING), obj(["email"], email=STRING)]})
    with pytest.raises(ArgumentError) as caught:
        schema.check({"id": "x", "note": 1})
    assert (caught.value.fields, schema.check_partly({"id": "x", "note": 1})) == ({"id"}, {"note": "1"})
