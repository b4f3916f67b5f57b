"""What OpenAI, Anthropic and Gemini accept as a tool definition, written without the package's own code.

The rules come from the providers' references and from the errors that their APIs are reported to give; they were not
run against the live services. Each function returns the broken rules, so an empty list is a pass.
"""

import re

from jsonschema import Draft202012Validator

GEMINI_TYPES = ("string", "number", "integer", "boolean", "array", "object")
GEMINI_KEYWORDS = {
    *("type", "format", "title", "description", "nullable", "default", "example", "enum", "anyOf", "pattern"),
    *("items", "minItems", "maxItems", "minLength", "maxLength", "minimum", "maximum"),
    *("properties", "required", "minProperties", "maxProperties", "propertyOrdering"),
}


def violations(name, parameters):
    """The rules of all three providers, and of JSON Schema itself."""
    checks = (openai_violations, anthropic_violations, gemini_violations)
    return [problem for check in checks for problem in check(name, parameters)]


def openai_violations(name, parameters):
    problems = _root(name, parameters, ("anyOf", "oneOf", "allOf", "enum", "not"))
    if "properties" not in parameters:
        problems.append("the root has no properties")
    for path, node in _nodes(parameters):
        if "array" in _types(node) and "items" not in node:
            problems.append(f"{path}: array without items")
    return [f"openai: {problem}" for problem in problems]


def strict_violations(schema):
    """What OpenAI also asks of a schema that is sent with `strict: true`."""
    problems = []
    for path, node in _nodes(schema):
        if "object" in _types(node) and node.get("additionalProperties") is not False:
            problems.append(f"{path}: a strict object needs additionalProperties: false")
        if optional := node.get("properties", {}).keys() - set(node.get("required", ())):
            problems.append(f"{path}: a strict object requires every property, and {sorted(optional)} too")
    return [f"openai: {problem}" for problem in problems]


def anthropic_violations(name, parameters):
    problems = _root(name, parameters, ("anyOf", "oneOf", "allOf"))
    for path, node in _nodes(parameters):
        problems += _property_names(path, node, r"[a-zA-Z0-9_.-]{1,64}")
        problems += [f"{path}: {error}" for error in _keyword_errors(node)]
    return [f"anthropic: {problem}" for problem in problems]


def gemini_violations(name, parameters):
    problems = [] if re.fullmatch(r"[a-zA-Z_][a-zA-Z0-9_.:-]{0,63}", name) else [f"illegal tool name {name!r}"]
    if parameters.get("type") != "object":
        problems.append("the root is not an object")
    for path, node in _nodes(parameters):
        if node == {"type": "null"} and path.endswith(".anyOf[1]"):  # The client sends this as `nullable`.
            continue
        kind, enum, required = node.get("type"), node.get("enum"), node.get("required", [])
        rules = {
            f"unknown keywords {sorted(node.keys() - GEMINI_KEYWORDS)}": node.keys() <= GEMINI_KEYWORDS,
            "needs one type, or anyOf": kind in GEMINI_TYPES or (kind is None and node.get("anyOf")),
            "anyOf must be the only field set": "anyOf" not in node or len(node) == 1,
            "items go with arrays": ("items" in node) == (kind == "array"),
            "properties go with objects": kind == "object" or not node.keys() & {"properties", "required"},
            "requires an undeclared property": isinstance(required, list)
            and set(required) <= set(node.get("properties", ())),
            "enums hold non-empty strings": enum is None
            or (kind == "string" and enum and all(isinstance(value, str) and value for value in enum)),
            "unsupported string format": kind != "string" or node.get("format") in (None, "enum", "date-time"),
        }
        problems += [f"{path}: {rule}" for rule, kept in rules.items() if not kept]
        problems += _property_names(path, node, r"[a-zA-Z_][a-zA-Z0-9_]{0,63}")
    return [f"gemini: {problem}" for problem in problems]


def from_gemini_wire(node):
    """A schema as Google's SDK sends it, in JSON Schema's spelling."""
    plain = {re.sub(r"_(.)", lambda match: match[1].upper(), key): value for key, value in node.items()}
    readers = {
        "type": str.lower,
        "items": from_gemini_wire,
        "anyOf": lambda options: [from_gemini_wire(option) for option in options],
        "properties": lambda children: {name: from_gemini_wire(child) for name, child in children.items()},
    }
    return {key: readers[key](value) if key in readers else value for key, value in plain.items()}


def _root(name, parameters, forbidden):
    problems = [f"{keyword} at the root" for keyword in forbidden if keyword in parameters]
    if parameters.get("type") != "object":
        problems.append("the root is not an object")
    if not re.fullmatch(r"[a-zA-Z0-9_-]{1,64}", name):
        problems.append(f"illegal tool name {name!r}")
    return problems


def _property_names(path, node, pattern):
    return [f"{path}: illegal property {key!r}" for key in node.get("properties", ()) if not re.fullmatch(pattern, key)]


_META = Draft202012Validator(Draft202012Validator.META_SCHEMA)
_SEEN = {}


def _keyword_errors(node):
    """Node by node and remembered, as the meta-schema is slow over thousands of schemas that mostly repeat."""
    own = {key: value for key, value in node.items() if key not in ("properties", "default")}
    own |= {key: "" for key in ("description", "title") if isinstance(own.get(key), str)}
    own |= {key: {} for key in ("items",) if isinstance(own.get(key), dict)}
    own |= {key: [{}] for key in ("anyOf",) if isinstance(own.get(key), list) and own[key]}
    if (key := repr(own)) not in _SEEN:
        _SEEN[key] = [error.message for error in _META.iter_errors(own)]
    return _SEEN[key]


def _types(node):
    return node["type"] if isinstance(node.get("type"), list) else [node.get("type")]


def _nodes(node, path="$"):
    if not isinstance(node, dict):
        return
    yield path, node
    for keyword in ("properties", "$defs"):
        for key, child in node.get(keyword, {}).items():
            yield from _nodes(child, f"{path}.{key}")
    for keyword in ("items", "additionalProperties"):
        yield from _nodes(node.get(keyword), f"{path}.{keyword}")
    for keyword in ("anyOf", "oneOf", "allOf"):
        for index, child in enumerate(node.get(keyword, ())):
            yield from _nodes(child, f"{path}.{keyword}[{index}]")
