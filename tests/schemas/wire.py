"""What a provider receives of a schema, and whether that still says what the schema said."""

import json
from itertools import repeat

from tests.integrations.clients import serve
from tests.integrations.request_rules import gemini_functions


def on_the_wire(provider, schemas):
    """Each of `schemas` as the real client sent it, to a server that refuses what the provider refuses."""
    functions = [{"name": f"t{n}", "description": "A tool.", "parameters": each} for n, each in enumerate(schemas)]
    with serve(provider, repeat("Fine")) as (model, server):
        for start in range(0, len(functions), 128):
            model.bind_tools([{"type": "function", "function": f} for f in functions[start : start + 128]]).invoke("Hi")
    if provider == "gemini":
        return [parameters for request in server.requests for _, parameters in gemini_functions(request)]
    tools = [tool.get("function", tool) for request in server.requests for tool in request["tools"]]
    return [tool.get("parameters") or tool["input_schema"] for tool in tools]


def differences(meant, sent, path="$"):
    """Where `sent` would mislead a model about `meant`, which is plain JSON Schema."""
    wanted, got = _options(meant), _options(sent)
    if len(wanted) != len(got):
        return [f"{path}: options"]
    words = " ".join(node.get("description", "") for node in [sent, *got]).lower()
    found = []
    for one, other in zip(wanted, got, strict=True):
        is_json_text = (one["type"], other["type"]) == ("object", "string") and "json object" in words
        names = {"title_": "title"} if "title_" not in one.get("properties", {}) else {}
        children = {names.get(name, name): child for name, child in other.get("properties", {}).items()}
        facts = [one.get(key) for key in ("minimum", "maximum", "maxLength", "maxItems", "pattern", "default")]
        kept = {
            "type": one["type"] == other["type"] or (is_json_text and "properties" not in one),
            "enum": one.get("enum") == other.get("enum"),
            "required": set(one.get("required", ())) == {names.get(name, name) for name in other.get("required", ())},
            "properties": list(one.get("properties", ())) == list(children),
            "bounds and default": all(_is_said(fact, words) for fact in [*facts, meant.get("default")]),
        }
        found += [f"{path}: {name}" for name, is_kept in kept.items() if not is_kept]
        for name in children.keys() & one.get("properties", {}).keys():
            found += differences(one["properties"][name], children[name], f"{path}.{name}")
        if "items" in one:
            found += differences(one["items"], other.get("items", {"anyOf": []}), f"{path}[]")
    return found


def _is_said(fact, words):
    spellings = (str(fact), json.dumps(fact, ensure_ascii=False, separators=(",", ":")))
    return fact is None or fact is False or any(each.lower() in words for each in spellings)


def _options(node):
    options = [inner for option in node["anyOf"] for inner in _options(option)] if "anyOf" in node else [node]
    return [option for option in options if option["type"] != "null"]
