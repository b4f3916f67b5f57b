"""The tools through which the model steers the graph. They are sent with most turns, so every word counts."""

from typing import Any

from langchain_composio_skills.schemas import compile_schema

_TEXT = {"type": "string"}
_TEXTS = {"type": "array", "items": _TEXT}


def _object(required: list[str], **properties: Any) -> dict[str, Any]:
    return {"type": "object", "properties": properties, "required": required}


def _text(description: str) -> dict[str, Any]:
    return {**_TEXT, "description": description}


_QUERY = _object(
    ["use_case"],
    use_case=_text("The user's request as a full English sentence, including the app's name."),
    known_fields=_text("Names, addresses and ids go here instead, as key:value"),
)

BUILTIN_TOOLS: dict[str, tuple[str, dict[str, Any]]] = {
    "search_tools": (
        "Start any task in an app (email, Slack, GitHub...). One query per action, all in one call.",
        _object(["queries"], queries={"type": "array", "items": _QUERY}),
    ),
    "report_mismatch": (
        "Search again because a plan or its tools do not fit the request.",
        _object(["reason"], reason=_TEXT, query={"type": "integer"}),
    ),
    "load_tools": ("Make listed tools callable.", _object(["tools"], tools=_TEXTS)),
    "read_result": (
        "Read more of a result. fields: dotted paths to keep. offset: as the last slice said.",
        _object(["id"], id=_TEXT, fields=_TEXTS, offset={"type": "integer", "minimum": 0}),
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
            collect=_text("An array argument to gather all rows into, for few requests."),
            batch_size={"type": "integer", "minimum": 1},
            accept_incomplete={"type": "boolean"},
        ),
    ),
}

FETCH = {
    "type": "string",
    "description": '"all", or how many items; paging is then done for you. Omitted: one page.',
}

WORKBENCH_DESCRIPTION = (
    "Run Python in Composio's remote sandbox, for work that no tool can do. Variables last between calls. "
    "run_composio_tool(slug, arguments) returns (result, error). Print what you need to see."
)
WORKBENCH_SCHEMA = _object(["code_to_execute"], code_to_execute=_TEXT)


def definition(name: str, description: str, parameters: dict[str, Any]) -> dict[str, Any]:
    return {"type": "function", "function": {"name": name, "description": description, "parameters": parameters}}


def builtin(name: str) -> dict[str, Any]:
    description, schema = BUILTIN_TOOLS[name]
    return definition(name, description, compile_schema(schema).parameters)
