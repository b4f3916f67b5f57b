"""Paging over Composio's own schemas, against apps built from model-labelled descriptions of them."""

import jsonschema
import pytest

from langchain_composio_skills.paging import begin, detect
from langchain_composio_skills.schemas import is_read
from tests.paging.apps import app_from_label, collect, held_out_labels, keys, real_tools
from tests.real_data import needs_data, records

pytestmark = needs_data


def misses(labels):
    """Slugs that did not page to the end. Fails if a list is wrong yet complete, or a read without pages is paged."""
    tools, missed = real_tools(), []
    for label in labels:
        tool = tools[label["slug"]]
        if label["style"] == "none" and not is_read(tool["slug"], tool.get("tags") or (), tool["toolkit"]):
            continue
        app = app_from_label(label, tool["input_schema"])
        items, progress = collect(app)
        assert items == app.items or not progress["complete"], label["slug"]
        if label["style"] == "none":
            assert (detect(app.schema), len(app.calls)) == (None, 1), label["slug"]
        elif not progress["complete"]:
            missed.append(label["slug"])
    return missed


def test_labelled_tools_page_to_the_end():
    labels = records("paging_labels.jsonl")
    assert len(labels) > 100
    assert misses(labels) == []


@pytest.mark.parametrize(("sample", "with_two_part_cursor"), [(1, []), (2, ["HELPDESK_LIST_TICKETS"])])
def test_tools_of_other_toolkits_page_to_the_end(sample, with_two_part_cursor):
    labels, tools = held_out_labels(sample), real_tools()
    labelled = {label["toolkit"] for label in records("paging_labels.jsonl")}
    assert len(labels) == 60
    assert not labelled & {tools[label["slug"]]["toolkit"] for label in labels}
    assert misses(labels) == with_two_part_cursor


@pytest.mark.parametrize("fetch", ["all", *(pytest.param(n, marks=pytest.mark.slow) for n in (1, 7))])
def test_what_is_added_to_a_request_fits_the_schema(fetch):
    checked = 0
    for slug, tool in real_tools().items():
        schema = tool["input_schema"]
        for name, value in begin(schema, {}, fetch)["arguments"].items():
            if not isinstance(value, dict):
                assert jsonschema.Draft202012Validator(schema["properties"][name]).is_valid(value), (slug, name)
                checked += 1
    assert checked > 500


def test_the_size_parameter_is_the_labelled_one():
    tools = real_tools()
    for label in records("paging_labels.jsonl") + held_out_labels(1) + held_out_labels(2):
        if label["style"] != "none":
            size = detect(tools[label["slug"]]["input_schema"]).size_param
            assert (size and ".".join(keys(size))) == label["size_param"], label["slug"]
