import json
from pathlib import Path

import jsonschema
import pytest

from langchain_composio_skills import Recipe, RecipeError
from langchain_composio_skills.recipes.recipe import bind

from .samples import BUG_COUNT, recipe, say

SCHEMA = Path(__file__).parents[2] / "docs" / "recipe.schema.json"


def load(file, text, encoding="utf-8"):
    file.write_bytes(text.encode(encoding))
    return Recipe.load(file)


def test_a_hash_or_colon_inside_sqls_quotes_is_part_of_the_sql(file, bug_count):
    assert bug_count.answer == "select 'Posted in #' || :channel"
    assert bug_count.steps[0].sql == "select :repo as repo"
    assert load(file, BUG_COUNT.rstrip()) == bug_count
    text = BUG_COUNT.replace("'Posted in #' || :channel", "'Note: it''s #' || :channel  # the reply's text")
    assert load(file, text).answer == "select 'Note: it''s #' || :channel"


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_it_is_read_as_windows_saves_it(file, bug_count, encoding):
    assert load(file, BUG_COUNT.replace("\n", "\r\n"), encoding) == bug_count
    assert load(file.with_suffix(".json"), json.dumps(bug_count.as_json(), indent="\t"), encoding) == bug_count


@pytest.mark.parametrize("key", ["name", ""])
def test_a_key_given_twice_in_json_is_refused(file, key):
    with pytest.raises(RecipeError, match="is given twice"):
        load(file.with_suffix(".json"), f'{{"{key}": "a", "{key}": "b"}}')


def test_values_are_what_was_typed(file):
    typed = "{a: no, b: 12:30, c: 007, d: 2026-01-02, e: 1767225600.000100, f: 5, g: true, h: 1.5}"
    loaded = load(file, f"name: job\nsteps:\n- tool: X\n  arguments: {typed}")
    assert list(loaded.steps[0].arguments.values()) == [
        "no",
        "12:30",
        "007",
        "2026-01-02",
        "1767225600.000100",
        5,
        True,
        1.5,
    ]


@pytest.mark.parametrize("suffix", [".yaml", ".json"])
def test_what_is_saved_loads_again(tmp_path, bug_count, suffix):
    odd = {"a": "no", "b": "#eng", "c": "1e3", "d": 1e-7, "e": "é\n\n x ", "f": None, "g": "null", "h": "select it"}
    for original in (bug_count, recipe({"tool": "X", "arguments": odd}, {"sql": "select 1\n-- it's", "rows": 0})):
        original.save(path := tmp_path / f"saved{suffix}")
        assert Recipe.load(path) == original


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("rows: 1", "row: 1", r"Step 3 \(SLACK_SEND_MESSAGE\): there is no key row. Did you mean rows"),
        ("from found", "from fonud", "Step 3 .* no such table: fonud. The tables so far: bugs, found"),
        ("from bugs", "from bgs", "Step 3 .* no such table: bgs"),
        (":repo as repo", "name as repo from found", r"Step 1 \(bugs\).* no such table: found"),
        (":channel as query", ":chanel as query", r"Step 2 \(found\): there is no input chanel"),
        (":channel as query", "channel as query", "Step 2 .* no such column: channel"),
        (":channel as query", "? as query", "Step 2 .* the SQL is wrong"),
        ("count(*)", "cuont(*)", "Step 3 .* no such function: cuont"),
        ("where name", "wehre name", "Step 3 .* syntax error"),
        ("select :channel as query", "delete from bugs", "Step 2 .* only one read-only SELECT"),
        ("as query", "as query; select 1", "Step 2 .* one statement"),
        ("|| :channel\n", "|| :nope\n", "The answer: there is no input nope"),
        ("id: found", "id: Bugs", "Step 2 .* an earlier step has that id"),
        ("fetch: all", "fetch: every", "Step 1 .* fetch"),
        ("fetch: all", "fields: {a: string}", "Step 1 .* takes no fields"),
        ("owner: acme", "owner: '{{ repo }}'", "Step 1 .* arguments are constants"),
        ("  - tool: SLACK_SEND", "    tool: SLACK_SEND", "line 16: the key tool is given twice"),
        ("default: eng", "defualt: eng", "Input channel: defualt is not a keyword"),
        ("default: eng", "default: 5", "Input channel: 5 is not of type 'string'"),
        ("rows: 1", "arguments:\n      text: see #eng", "line 19: YAML takes #eng for a comment"),
        ("rows: 1", "arguments:\n      channel: #eng", "line 19: YAML takes #eng for a comment"),
        ("version: 1", "version: 2", "version"),
        ("  - id: bugs", "\t- id: bugs", "line 8"),
        (BUG_COUNT, "", "must be a mapping"),
    ],
)
def test_a_fault_is_found_on_loading_and_says_where(file, old, new, message):
    with pytest.raises(RecipeError, match=rf"(?s)bugs.yaml: .*{message}"):
        load(file, BUG_COUNT.replace(old, new))


def test_sql_that_needs_the_real_columns_loads():
    tables = say("a", id="a"), say("b", id="b")
    joined = "with c as (select * from a) select x from c join b using (y), json_each(z) union select * from a"
    assert recipe(*tables, answer=joined).answer == joined


def test_inputs_are_typed_and_text_is_read_as_its_type():
    schemas = {"n": {"type": "integer"}, "on": {"type": "boolean"}, "s": {"type": "string", "default": None}}
    assert bind(schemas, {"n": "5", "on": "no"}) == {"n": 5, "on": False, "s": None}
    assert bind(schemas, {"n": 5, "on": True, "s": "007"})["s"] == "007"
    for given, message in [
        ({"on": True}, "n is required"),
        ({"n": "x", "on": True}, "n is wrong"),
        ({"m": 1}, "no input m"),
    ]:
        with pytest.raises(RecipeError, match=message):
            bind(schemas, given)


def test_the_published_schema_is_current(bug_count):
    published = json.loads(SCHEMA.read_text(encoding="utf-8"))
    assert published == Recipe.model_json_schema(), "Write Recipe.model_json_schema() to docs/recipe.schema.json."
    jsonschema.validate(bug_count.as_json(), published)
    with pytest.raises(jsonschema.ValidationError):
        jsonschema.validate({"name": "job", "steps": [{"tol": "X"}]}, published)


@pytest.mark.parametrize(
    ("text", "fix"),
    [
        ("name: job\nsteps: [{tool: X, fetch: true}]", "fetch: it must be all, or a number of items.$"),
        ("name: job\nsteps: [{sql: select 1, rows: true}]", "rows: Input should be a valid integer"),
        ("name: my job\nsteps: [{tool: X}]", "one word"),
        ("name: job\nsteps: [{tool: X}]\nanswer: Done!", "select 'the text'"),
        ("name: job\nsteps: [{tool: X}]\ninputs: {channel: eng}", "type: string, default: eng"),
        ("name: job\nsteps: [{tool: X}]\ninputs: {count: {type: int}}", "integer"),
    ],
)
def test_a_common_slip_is_refused_with_its_fix(file, text, fix):
    with pytest.raises(RecipeError, match=fix):
        load(file, text)


STEP = "name: job\nsteps:\n- id: a\n  tool: X\n"
ALIASES = "".join(f"    a{n + 1}: &a{n + 1} [{f'*a{n}, ' * 9}]\n" for n in range(9))


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("    description: Fixes #12", "takes #12 for a comment"),
        ("    id: #eng", "takes #eng for a comment"),
        ("    channels:\n    - #eng", "takes #eng for a comment"),
        ("    channels: [a, #eng\n      b]", "takes #eng for a comment"),
        ("    channels: [#eng,\n      b]", "takes #eng, for a comment"),
        ("    answer: With thanks #1", "takes #1 for a comment"),
        pytest.param(f"    a0: &a0 x\n{ALIASES}", "100,000 values", id="aliases"),
        ("    a: &a [*a]", "inside itself"),
        pytest.param("    a: " + "[" * 5000, "50 levels", id="deep"),
        pytest.param("    a: " + "x" * 1_000_000, "1,000,000 bytes", id="big"),
    ],
)
def test_what_cannot_be_read_as_typed_or_quickly_is_refused(file, arguments, message):
    with pytest.raises(RecipeError, match=message):
        load(file, f"{STEP}  arguments:\n{arguments}\n")


def test_blocks_descriptions_and_optional_types_are_as_typed(file):
    line = "sql: select 'a: b' # x"
    text = (
        f"description: Fixes #12\n{STEP}  columns: {{a: object?, b: string?}}\n  arguments:\n    t: |\n      {line}\n"
    )
    loaded = load(file, text)
    assert (loaded.description, loaded.steps[0].arguments) == ("Fixes #12", {"t": f"{line}\n"})
    assert loaded.steps[0].columns == {"a": "object?", "b": "string?"}


def test_a_json_object_of_many_keys_loads(file):
    step = {"tool": "X", "arguments": dict.fromkeys(map(str, range(30_000)))}
    loaded = load(file.with_suffix(".json"), json.dumps({"name": "job", "steps": [step]}))
    assert len(loaded.steps[0].arguments) == 30_000
