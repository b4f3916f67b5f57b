import pytest

from langchain_composio_skills.paging import Paging, detect


def text(description="", **keywords):
    return {"type": "string", "description": description, **keywords}


def number(description="", **keywords):
    return {"type": "integer", "description": description, **keywords}


def schema(**properties):
    return {"type": "object", "properties": properties}


@pytest.mark.parametrize(
    ("properties", "style", "param", "first"),
    [
        ({"syncToken": text(), "pageToken": text()}, "cursor", "pageToken", None),
        ({"prev_cursor": text(), "page[cursor]": text()}, "cursor", "page[cursor]", None),
        ({"page": number(), "cursor": text()}, "cursor", "cursor", None),
        ({"offset": text("Opaque token of the next page.")}, "cursor", "offset", None),
        ({"page": text("A cursor: pass next_page.")}, "cursor", "page", None),
        ({"after": text("Where pagination resumes.")}, "cursor", "after", None),
        ({"paging": schema(token=text("Token of the next page."))}, "cursor", "paging.token", None),
        ({"page.cursor": text()}, "cursor", ("page.cursor",), None),
        ({"cursor": {"anyOf": [{"type": "null"}, text()]}}, "cursor", "cursor", None),
        ({"page": number()}, "page", "page", None),
        ({"page": number(default=1)}, "page", "page", 1),
        ({"page": text(default="0")}, "page", "page", 0),
        ({"pageNo": number("Counting starts at 0.", default=1)}, "page", "pageNo", 0),
        ({"offset": number("Page number to load.")}, "page", "offset", None),
        ({"offset": number("Page index where the range of slides opens.", default=1)}, "offset", "offset", 1),
        ({"$skip": number()}, "offset", "$skip", None),
        ({"startIndex": number("1-based index of the row.")}, "offset", "startIndex", 1),
        ({"ending_before": text(), "starting_after": text()}, "last_id", "starting_after", None),
        ({"cursor": text("ID of the last row you have.")}, "last_id", "cursor", None),
        ({"since": number("Only users with a greater ID.")}, "last_id", "since", None),
    ],
)
def test_detects(properties, style, param, first):
    assert detect(schema(**properties)) == Paging(style=style, param=param, first_page=first)


@pytest.mark.parametrize(
    "properties",
    [
        {"limit": number()},
        {"page_id": text("Which wiki page.")},
        {"page": number("Which page of the PDF.")},
        {"token": text("Your API token.")},
        {"start": text("First date.")},
        {"after": number("A Unix time.")},
        {"after": text("ID of the block to insert after.")},
        {"offset": number("Deprecated.")},
        {"offset": number("Hours from UTC.")},
        {"skip": {"type": "boolean"}},
        {"start_row": number("1-based index of the row."), "end_row": number()},
    ],
)
def test_lookalikes_are_not_paging(properties):
    assert detect(schema(**properties)) is None


@pytest.mark.parametrize(
    ("name", "declared", "size"),
    [
        ("limit", number(default=1), 100),
        ("limit", number(maximum=50), 50),
        ("limit", number(exclusiveMaximum=50), 49),
        ("per_page", number("Between 1 and 250."), 250),
        ("per_page", number("Rows (10-500)."), 500),
        ("count", text("Number of rows, max: 1,000."), 1000),
        ("maxResults", number(maximum=50_000), 1000),
        ("size", number(enum=[10, 25]), 25),
        ("max_size", number("Largest size in bytes."), None),
    ],
)
def test_page_size(name, declared, size):
    assert detect(schema(cursor=text(), **{name: declared})).page_size == size


@pytest.mark.parametrize(
    "odd",
    [
        None,
        [],
        {"properties": []},
        {"properties": {"": {}, "a": True, "b": {"type": [{}], "description": 3}}, "required": True},
        {"properties": {"a": {"$ref": "#/properties/a"}, "b": {"$ref": "#/none"}, "c": {"anyOf": 1}}},
    ],
)
def test_odd_schemas(odd):
    assert detect(odd) is None


@pytest.mark.parametrize(
    ("fields", "message"),
    [
        ({"style": "pages"}, "use one of cursor"),
        ({"style": "page"}, "needs param"),
        ({"style": "none", "param": "page"}, "takes no param"),
        ({"style": "page", "param": "a..b"}, "dotted string"),
        ({"style": "none", "items_path": ["a"]}, "items_path"),
        ({"style": "none", "page_size": 0}, "page_size"),
        ({"style": "page", "param": "p", "first_page": 2}, "0 or 1"),
        ({"style": "cursor", "param": "p", "first_page": 1}, "remove it"),
    ],
)
def test_a_bad_paging_names_its_fault(fields, message):
    with pytest.raises(ValueError, match=message):
        Paging(**fields)
