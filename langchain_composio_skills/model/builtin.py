"""The tools through which the model steers the work. They are sent with every turn, so every word counts."""

from typing import Any

from langchain_composio_skills.engine import Rules
from langchain_composio_skills.schemas import compile_schema
from langchain_composio_skills.text import Json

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
            fields={"type": "object", "description": 'New column: "boolean", "number", "string" or [choices].'},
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
SEARCHING_TOOLS = ("search_tools", "report_mismatch", "load_tools")
QUEUED_TOOLS = ("for_each", "judge_rows", "save_file")
OPTIONAL_TOOLS = ("judge_rows", "save_file", "end_task")
"""A program's own tool may have one of these names, and then takes its place."""

WORKBENCH_DESCRIPTION = (
    "Run Python in Composio's remote sandbox, for work that no tool can do. Variables last between calls. "
    "run_composio_tool(slug, arguments) returns (result, error). Print what you need to see."
)
WORKBENCH_SCHEMA = _object(["code_to_execute"], code_to_execute=_TEXT)


def definition(name: str, description: str, parameters: Json) -> Json:
    return {"type": "function", "function": {"name": name, "description": description, "parameters": parameters}}


def offered(rules: Rules, *, can_search: bool = True) -> list[str]:
    """The names of the built-in tools that the program's options make usable."""
    usable = {"judge_rows": rules.judge, "save_file": rules.folder_of, **dict.fromkeys(SEARCHING_TOOLS, can_search)}
    return [name for name in BUILTIN_TOOLS if usable.get(name, True) and name not in rules.own_tools]


def is_queued(name: str, rules: Rules) -> bool:
    """Whether a call is of a built-in tool that becomes a step, and waits its turn."""
    return name in QUEUED_TOOLS and name in offered(rules)


def builtin(name: str) -> Json:
    description, schema = BUILTIN_TOOLS[name]
    return definition(name, description, compile_schema(schema).parameters)


def check_builtin(name: str, arguments: Json) -> Json:
    """The arguments in their proper types. Raises `ArgumentError`."""
    return compile_schema(BUILTIN_TOOLS[name][1]).check(arguments)
