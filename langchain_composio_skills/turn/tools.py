"""The tools that a model is offered: ours, through which it steers the work, the apps', and the program's recipes.

They are sent with every turn, so every word counts.
"""

import re
from functools import cache
from typing import Any, is_typeddict

from langchain_core.utils.function_calling import convert_to_openai_tool
from pydantic import TypeAdapter

from langchain_composio_skills.engine import Rules
from langchain_composio_skills.engine.catalog import Catalog
from langchain_composio_skills.errors import SetupError
from langchain_composio_skills.model.client import definition
from langchain_composio_skills.recipes.recipe import Recipe, as_one_schema
from langchain_composio_skills.schemas import Schema, compile_schema, tool_name
from langchain_composio_skills.schemas.bound import trimmed
from langchain_composio_skills.schemas.portable import compact
from langchain_composio_skills.text import Json
from langchain_composio_skills.turn import prompts

_TEXT = {"type": "string"}
_TEXTS = {"type": "array", "items": _TEXT}
_FLAG = {"type": "boolean"}


def _object(required: list[str], **properties: Any) -> Json:
    return {"type": "object", "properties": properties, "required": required}


def _text(description: str) -> Json:
    return {**_TEXT, "description": description}


FETCH = _text('"all", or how many items; paging is then done for you. Omitted: one page.')
REPLACES, AGAIN = _TEXTS, _FLAG

_QUERY = _object(
    ["use_case"],
    use_case=_text("One action as a full English sentence, with the app's name if known."),
    known_fields=_text("Names, addresses and ids go here instead, as key:value"),
)

BUILTIN_TOOLS: dict[str, tuple[str, Json]] = {
    "search_tools": (
        "Start any task in an app (email, Slack, GitHub...). Put all queries in one call.",
        _object(["queries"], queries={"type": "array", "items": _QUERY}),
    ),
    "report_mismatch": (
        "Search again because a plan or its tools do not fit the request.",
        _object(["reason"], reason=_TEXT, query={"type": "integer"}),
    ),
    "load_tools": ('Load tools listed under "More tools".', _object(["tools"], tools=_TEXTS)),
    "read_result": (
        "Read more of a result. fields: dotted paths to keep. offset: as the last slice said.",
        _object(["id"], id=_TEXT, fields=_TEXTS, offset={"type": "integer"}),
    ),
    "query_results": (
        "One SQLite SELECT over all items; a table per result id (r1). Nested: col->>'$.a', json_each(col).",
        _object(["sql"], sql=_TEXT),
    ),
    "for_each": (
        "Call a tool once per row of a SELECT, whose columns are named as the tool's arguments.",
        _object(
            ["sql", "tool"],
            sql=_TEXT,
            tool=_TEXT,
            arguments={"type": "object", "description": "The same for every row."},
            collect=_text(
                'An array argument that takes all the rows at once: "ids" with `select id from r1` sends '
                'ids=[1,2]; "values" with `select a, b` sends values=[[a,b],[a,b]].'
            ),
            batch_size={"type": "integer", "minimum": 1},
            fetch=_text('"all" pages the list of each row, into one table.'),
            any_order={**_FLAG, "description": "Sends writes several at a time."},
            accept_incomplete=_FLAG,
            replaces=REPLACES,
            again=AGAIN,
        ),
    ),
    "judge_rows": (
        "A model reads each row of a SELECT to classify, extract or draft. Gives the rows plus `fields`, as a table.",
        _object(
            ["sql", "instruction", "fields"],
            sql=_TEXT,
            instruction=_TEXT,
            fields={
                "type": "object",
                "description": 'New column: "boolean", "number", "string" or [choices]; "number?" may be null.',
            },
            replaces=REPLACES,
        ),
    ),
    "save_file": (
        "Save any result (source: r1) as a file to attach: its download, or its rows as .csv or .jsonl.",
        _object(["source", "name"], source=_TEXT, name=_TEXT, replaces=REPLACES),
    ),
    "end_task": (
        "End without finishing: needs_input to ask the user something, not_done if it cannot be done.",
        _object(["status", "message"], status={**_TEXT, "enum": ["needs_input", "not_done"]}, message=_TEXT),
    ),
}
CALL_TOOL = "call_tool"
"""Under the middleware, whose tool list never changes, every app tool is run through this one."""
_CALL_TOOL = (
    "Run an app tool that search_tools or load_tools has described.",
    _object(
        ["name"], name=_TEXT, arguments={"type": "object"}, fetch=FETCH, account=_TEXT, replaces=REPLACES, again=AGAIN
    ),
)
SEARCHING_TOOLS = ("search_tools", "report_mismatch", "load_tools")
IMMEDIATE_TOOLS = (*SEARCHING_TOOLS, "read_result", "query_results")
QUEUED_TOOLS = ("for_each", "judge_rows", "save_file")
OPTIONAL_TOOLS = ("judge_rows", "save_file", "end_task")
"""A program's own tool may have one of these names, and then takes its place."""

WORKBENCH_DESCRIPTION = (
    "Run Python in Composio's remote sandbox, for work that no tool can do. Variables last between calls. "
    "run_composio_tool(slug, arguments) returns (result, error). Print what you need to see."
)
WORKBENCH_SCHEMA = _object(["code_to_execute"], code_to_execute=_TEXT)


def offered(rules: Rules, *, can_search: bool = True) -> list[str]:
    """The names of the built-in tools that the program's options make usable."""
    usable = {"judge_rows": rules.judge, "save_file": rules.folder_of, **dict.fromkeys(SEARCHING_TOOLS, can_search)}
    return [name for name in BUILTIN_TOOLS if usable.get(name, True) and name not in rules.own_tools]


def is_queued(name: str, rules: Rules) -> bool:
    """Whether a call is of a built-in tool that becomes a step, and waits its turn."""
    return name in QUEUED_TOOLS and name in offered(rules)


def builtin(name: str) -> Json:
    description, schema = _compiled(name)
    return definition(name, description, schema.parameters)


def check_builtin(name: str, arguments: Json) -> Json:
    """The arguments in their proper types. Raises `ArgumentError`."""
    return _compiled(name)[1].check(arguments)


@cache
def _compiled(name: str) -> tuple[str, Schema]:
    description, schema = _CALL_TOOL if name == CALL_TOOL else BUILTIN_TOOLS[name]
    return description, compile_schema(schema)


def app_tool(catalog: Catalog, slug: str) -> Json:
    """An app's tool as the graph binds it: the app's arguments, ours beside them, and the plan's pitfalls."""
    connection, parameters = catalog.connection_of(slug), _parameters(catalog, slug)
    extras: Json = {"fetch": FETCH} if fetch_argument(catalog, slug) else {}
    if len(accounts := connection.get("accounts", [])) > 1:
        extras["account"] = {"type": "string", "enum": accounts, "description": "The user's account to use."}
        if connection.get("account_required"):
            parameters["required"] = [*parameters.get("required", ()), catalog.extra_name(slug, "account")]
    extras |= {"replaces": REPLACES} | ({} if catalog.reads(slug, by_name=True) else {"again": AGAIN})
    parameters["properties"] |= {catalog.extra_name(slug, name): schema for name, schema in extras.items()}
    description = "\n".join([_description(catalog, slug), *_pitfalls(slug, catalog.pitfalls(slug))])
    return definition(tool_name(slug), description, parameters)


def describe_tool(catalog: Catalog, slug: str, *, with_plans: bool = True) -> str:
    """A tool as text, since the middleware binds none. A line to an argument takes fewer tokens than JSON Schema.

    Without the plans' pitfalls, the text stays the same from one search to the next.
    """
    parameters, accounts = _parameters(catalog, slug), catalog.connection_of(slug).get("accounts", [])
    lines = [f"Tool {slug}{' (takes fetch)' if fetch_argument(catalog, slug) else ''}: {_description(catalog, slug)}"]
    lines += _pitfalls(slug, catalog.pitfalls(slug) if with_plans else catalog.tools[slug].get("own_pitfalls", []))
    lines += [f"Accounts: {', '.join(accounts)}"] if len(accounts) > 1 else []
    lines += [f"Arguments: {parameters.get('description', '' if parameters['properties'] else 'none')}".strip()]
    for name, schema in parameters["properties"].items():
        description = schema.pop("description", "").replace("\n", "\n  ")
        kind = _kind(schema) + ", required" * (name in parameters.get("required", ()))
        lines.append(f"- {name} ({kind}) {description}".strip())
    return "\n".join(lines)


def recipe_tool(recipe: Recipe) -> Json:
    description = prompts.RECIPE.format(description=recipe.description or recipe.name)
    return definition(recipe.name, description, compile_schema(as_one_schema(recipe.inputs)).parameters)


def fetch_argument(catalog: Catalog, slug: str) -> str | None:
    """The name under which the tool takes `fetch`, if it does. Only a read is paged."""
    # The name comes first so that the model seldom waits for tags.
    pageable = catalog.paging(slug) and (catalog.reads(slug, by_name=True) or catalog.reads(slug))
    return catalog.extra_name(slug, "fetch") if pageable else None


def _description(catalog: Catalog, slug: str) -> str:
    return trimmed(catalog.tools[slug]["description"]) or slug


def _pitfalls(slug: str, texts: list[str]) -> list[str]:
    return [f"Pitfall: {text.removeprefix(f'[{slug}] ')}" for text in texts]


def _parameters(catalog: Catalog, slug: str) -> Json:
    """A cursor is not explained where `fetch` follows it. One with a name such as `after` may be more than a cursor."""
    parameters = catalog.schema(slug).parameters
    paging = catalog.paging(slug) if fetch_argument(catalog, slug) else None
    if paging and paging.style == "cursor" and re.search("cursor|token", str(paging.param), re.IGNORECASE):
        parameters["properties"].get(paging.param, {}).pop("description", None)
    return parameters


def _kind(schema: Json) -> str:
    """A plain type in words. Any other stays JSON Schema."""
    if schema.keys() == {"type"}:
        return str(schema["type"])
    if schema.keys() == {"type", "enum"}:
        return "|".join(map(compact, schema["enum"]))
    if schema.keys() == {"type", "items"} and schema["items"].keys() == {"type"}:
        return f"{schema['items']['type']}[]"
    return compact(schema)


class ResponseFormat:
    """`response_format`, as a tool that the model calls last, since not every model has a JSON mode."""

    def __init__(self, schema: Any) -> None:
        schema = getattr(schema, "schema", schema) if not isinstance(schema, type) else schema  # a ToolStrategy
        try:
            if is_typeddict(schema):  # Pydantic refuses the standard library's before Python 3.12
                schema = {**convert_to_openai_tool(schema)["function"]["parameters"], "title": schema.__name__}
            self._adapter = None if isinstance(schema, dict) else TypeAdapter(schema)
            raw = {"title": "final_answer", **(self._adapter.json_schema() if self._adapter else schema)}
            self._schema = compile_schema({key: value for key, value in raw.items() if key != "description"})
            if "properties" not in raw:
                raise ValueError("it has no fields")
        except Exception as error:
            raise SetupError(
                f"response_format takes a Pydantic model, dataclass, TypedDict or JSON Schema of an object: {error}"
            ) from error
        self.name = tool_name(raw["title"])
        description = f"Give your final answer with this, in place of text. {raw.get('description', '')}"
        self.definition = definition(self.name, description.strip(), self._schema.parameters)

    def read(self, arguments: dict[str, Any]) -> Any:
        """The answer as plain JSON. Raises ValueError with a message for the model."""
        checked = self._schema.check(arguments)
        if self._adapter is None:
            return checked
        return self._adapter.dump_python(self._adapter.validate_python(checked), mode="json", by_alias=True)
