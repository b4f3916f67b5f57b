"""Every captured schema, filled in from nothing but its portable form, and judged by the raw schema."""

import json
import random
import re
from functools import cache

import pytest
from hypothesis import Phase, find, settings
from hypothesis.strategies import from_regex
from jsonschema import Draft202012Validator

from langchain_composio_skills.schemas import compile_schema, tool_name
from tests.integrations.clients import PROVIDERS
from tests.real_data import DATA, needs_data, records
from tests.schemas.provider_rules import violations
from tests.schemas.wire import differences, on_the_wire

pytestmark = needs_data


@pytest.fixture(scope="module")
def tools():
    found = [(tool["slug"], tool["input_schema"]) for tool in records("tools/*.jsonl") + records("more_tools.jsonl")]
    for path in sorted(DATA.glob("search/*.json")):
        schemas = json.loads(path.read_bytes())["data"].get("tool_schemas") or {}
        found += [(slug, tool["input_schema"]) for slug, tool in schemas.items() if tool.get("input_schema")]
    assert len(found) > 3_058
    return [(slug, raw, compile_schema(raw)) for slug, raw in found]


@cache
def matching(pattern, shortest, longest):
    options = settings(database=None, phases=[Phase.generate], max_examples=2_000)
    texts = from_regex(pattern, alphabet=[chr(code) for code in range(32, 127)])
    return find(texts, lambda text: shortest <= len(text) <= longest, settings=options, random=random.Random(0))


def generate(node, rng):
    if "anyOf" in node:
        return generate(rng.choice(node["anyOf"]), rng)
    if "enum" in node:
        return rng.choice(node["enum"])
    if spoken := re.search(r"One of: ([\d,]+)\.", node.get("description", "")):
        return int(rng.choice(spoken[1].split(",")))
    match node["type"]:
        case "object":
            return {name: generate(child, rng) for name, child in node.get("properties", {}).items()}
        case "array":
            return [generate(node["items"], rng) for _ in range(node.get("minItems") or 1)]
        case "string" if "pattern" in node:
            return matching(node["pattern"], node.get("minLength", 0), node.get("maxLength", 999))
        case "string":
            return "x" * node.get("minLength", 1)
        case "boolean":
            return rng.random() < 0.5
    return node.get("maximum", node.get("minimum", 0) + 1)


@pytest.mark.slow
def test_every_schema_passes_the_providers_rules(tools):
    assert [(slug, v) for slug, _, schema in tools for v in violations(tool_name(slug), schema.parameters)] == []
    assert len({tool_name(slug) for slug, _, _ in tools}) == len({slug for slug, _, _ in tools})


@pytest.mark.parametrize("provider", [name for name in PROVIDERS if name != "thinking"])
@pytest.mark.parametrize("one_in", [25, pytest.param(1, marks=pytest.mark.slow)])
def test_every_schema_is_accepted_and_means_the_same_on_the_wire(tools, provider, one_in):
    distinct = {json.dumps(schema.parameters): (slug, schema) for slug, _, schema in tools[::one_in]}
    slugs, schemas = zip(*distinct.values(), strict=True)
    sent = on_the_wire(provider, [schema.parameters for schema in schemas])
    for slug, schema, wire in zip(slugs, schemas, sent, strict=True):
        assert differences(schema.json_schema, wire) == [], slug
        assert provider == "gemini" or wire == schema.parameters, slug


@pytest.mark.slow
def test_generated_arguments_are_accepted_under_their_real_names(tools):
    rng = random.Random(0)
    for slug, raw, schema in tools:
        sent = schema.check(generate(schema.json_schema, rng))
        assert list(sent) == list(raw.get("properties", {})), slug
        assert schema.check(sent) == sent, slug
        errors = Draft202012Validator(raw).iter_errors(sent)
        assert [error.message for error in errors if "file_uploadable" not in json.dumps(error.schema)] == [], slug


def test_schemas_shrink_and_keep_their_descriptions(tools):
    def size(value):
        return len(json.dumps(value, ensure_ascii=False, separators=(",", ":")))

    before = after = 0
    for slug, raw, schema in tools:
        before, after = before + size(raw), after + size(schema.parameters)
        for name, shown in schema.json_schema["properties"].items():
            original = raw["properties"][schema.real_name(name)].get("description") or ""
            assert original.strip() in shown.get("description", ""), (slug, name)
    print(f"{len(tools)} schemas: {before:,} characters raw, {after:,} bound")
    assert after < 0.80 * before
