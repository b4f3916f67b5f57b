"""A shape as plain JSON Schema: only keywords that OpenAI, Anthropic and Gemini all accept, and no noise.

What a model needs and some provider refuses as a keyword (an enum of numbers, most formats, an example) is said in
the description instead. Arguments are checked against the full shape, so nothing left out here goes unenforced.
"""

import json
import math
import re
from typing import Any

from langchain_composio_skills.schemas.arguments import fits
from langchain_composio_skills.schemas.shape import ANYTHING, Shape
from langchain_composio_skills.text import Json

_BOUNDS = {
    "string": ("minLength", "maxLength", "pattern"),
    "integer": ("minimum", "maximum"),
    "number": ("minimum", "maximum"),
    "array": ("minItems", "maxItems"),
    "object": ("minProperties", "maxProperties"),
}
_SPOKEN_RULES = {"exclusiveMinimum": "Greater than", "exclusiveMaximum": "Less than", "multipleOf": "A multiple of"}
# Gemini wants a type on every value and OpenAI wants items on every array, so "anything" is spelt out.
_ANY_ITEM = [{"type": name} for name in ("string", "number", "boolean", "object")]
_ANY_VALUE = [*_ANY_ITEM, {"type": "array", "items": {"anyOf": _ANY_ITEM}}]
_MAX_EXAMPLE_LENGTH = 160
_HAS_EXAMPLE = re.compile(r"\be\.g\b|\bexamples?\b|\bsuch as\b", re.IGNORECASE)
_SHOWS_FORMAT = re.compile(r"[0-9_:/@#=<{\[*]|\w[.,-]\w")
# Values whose form any model knows: what the description calls one, and what an example of it looks like.
_WELL_KNOWN = {
    r"\b(name|username|owner|title)\b": r'"[A-Za-z]+((-|:? )[A-Za-z]+)*"',
    r"\bemail address": r'\[?("[\w.]+@[\w.]+",?)+\]?',
}
_BOILERPLATE = re.compile(
    r"\A(?!([^.\n]|\.(?=\S))*(must|either|requir|only|least|;))"
    r"((Request|Input|Parameters)( schema| model| parameters| data)?(?= for | to |\.)"
    r"|Defines (the )?(request )?parameters)"
    r"([^.\n]|\.(?=\S))*(\.\s+|\.?\Z)"
)


def portable_parameters(root: Shape) -> Json:
    """The `parameters` of a tool definition."""
    options = [_typed(option, "object") for option in root.options or [root]]
    folded, notes = _fold(options)
    return described(folded, _BOILERPLATE.sub("", root.description), *notes)


def portable(shape: Shape, *, required: bool = False) -> Json:
    """The schema of one value."""
    description = shape.description
    notes: list[str] = []
    types = [name for name in shape.types if name != "null" and not (name == "integer" and "number" in shape.types)]
    if shape.options:
        options = [portable(option) for option in shape.options if option.types != ("null",)]
        options = _distinct([inner for option in options for inner in _alternatives(option)])
        if len(options) > 1 and all(o.get("properties", {}) == options[0].get("properties") for o in options):
            folded, notes = _fold(options)
            options = [folded]
    else:
        options = [_typed(shape, name) for name in types]
        notes = _unportable(shape, options, description)
    schema: Json = dict(options[0]) if len(options) == 1 else {"anyOf": options or _ANY_VALUE}

    default = shape.notes.get("default")
    if default not in (None, "", [], {}) and fits(default, shape):
        schema["default"] = default
    elif example := _example(shape, description):
        notes.append(f"Example: {example}")
    if required and shape.allows_null and (shape.types or shape.options):
        notes.insert(0, "May be null.")
    return described(schema, description, schema.pop("description", ""), *notes)


def _typed(shape: Shape, name: str) -> Json:
    schema: Json = {"type": name} | {key: shape.rules[key] for key in _BOUNDS.get(name, ()) if key in shape.rules}
    if name == "string":
        values = _enum(shape)
        if values and all(isinstance(value, str) and value for value in values):
            schema["enum"] = values
        if shape.notes.get("format") == "date-time":
            schema["format"] = "date-time"
    elif name == "integer":
        if "exclusiveMinimum" in shape.rules:
            schema["minimum"] = math.floor(shape.rules["exclusiveMinimum"]) + 1
        if "exclusiveMaximum" in shape.rules:
            schema["maximum"] = math.ceil(shape.rules["exclusiveMaximum"]) - 1
    elif name == "array":
        schema["items"] = portable(shape.items or ANYTHING)
    elif name == "object" and shape.properties:
        schema["properties"] = {
            shape.bound_names[key]: portable(child, required=key in shape.required)
            for key, child in shape.properties.items()
        }
        if shape.required:
            schema["required"] = [shape.bound_names[key] for key in shape.required]
    return schema


def _unportable(shape: Shape, options: list[Json], description: str) -> list[str]:
    """Sentences for the constraints that `options` could not carry."""
    notes = []
    if _enum(shape) and not any("enum" in option for option in options):
        notes.append(f"One of: {compact(_enum(shape))[1:-1]}.")
    format_name = str(shape.notes.get("format", ""))
    if format_name.lower() not in description.lower() and not any("format" in option for option in options):
        notes.append(f"Format: {format_name}.")
    for keyword, words in _SPOKEN_RULES.items():
        if keyword in shape.rules and (keyword == "multipleOf" or "number" in shape.types):
            notes.append(f"{words} {shape.rules[keyword]}.")
    if shape.rules.get("uniqueItems"):
        notes.append("No duplicates.")
    if "object" in shape.types and shape.others:
        if shape.properties:
            notes.append("Other keys are allowed.")
        elif shape.others.types or shape.others.options:
            notes.append(f"Each value: {compact(portable(shape.others))}")
    return notes


def _fold(objects: list[Json]) -> tuple[Json, list[str]]:
    """One object that admits each of `objects`, and a sentence for the choice that it loses."""
    variants: dict[str, list[Json]] = {}
    for option in objects:
        for name, child in option.get("properties", {}).items():
            variants.setdefault(name, []).append(child)
    properties = {name: _either(children) for name, children in variants.items()}
    needs = [option.get("required", []) for option in objects]
    always = [name for name in needs[0] if all(name in names for names in needs)]
    choices = _distinct([" and ".join(name for name in names if name not in always) for names in needs])
    schema = {"type": "object", "properties": properties} | ({"required": always} if always else {})
    return schema, [f"Give {', or '.join(choices)}."] if all(choices) else []


def _either(schemas: list[Json]) -> Json:
    schemas = _distinct(schemas)
    return schemas[0] if len(schemas) == 1 else {"anyOf": schemas}


def _alternatives(schema: Json) -> list[Json]:
    return list(schema["anyOf"]) if schema.keys() == {"anyOf"} else [schema]


def _example(shape: Shape, description: str) -> str | None:
    """The first valid example that shows a format, unless the schema shows one already."""
    examples = shape.notes.get("examples")
    if not isinstance(examples, list) or _HAS_EXAMPLE.search(description):
        return None
    if "enum" in shape.rules or (shape.items and "enum" in shape.items.rules) or shape.properties:
        return None
    if any(isinstance(example, str) and example and example in description for example in examples):
        return None
    for example in examples:
        text = compact(example)
        shows_format = isinstance(example, str | list | dict) and _SHOWS_FORMAT.search(text[1:])
        if shows_format and len(text) <= _MAX_EXAMPLE_LENGTH and text not in description and fits(example, shape):
            return None if _is_well_known(text, description) else text
    return None


def _is_well_known(example: str, description: str) -> bool:
    subject = description.partition(". ")[0].lower()
    return any(re.search(kind, subject) and re.fullmatch(form, example) for kind, form in _WELL_KNOWN.items())


def _enum(shape: Shape) -> list[Any]:
    return _distinct([value for value in shape.rules.get("enum", ()) if value is not None])


def described(schema: Json, *sentences: str) -> Json:
    """`schema` with these sentences as its description."""
    description = " ".join(filter(None, sentences))
    return schema | {"description": description} if description else schema


def _distinct(values: list[Any]) -> list[Any]:
    return list({compact(value): value for value in values}.values())


def compact(value: Any) -> str:
    return json.dumps(value, ensure_ascii=False, separators=(",", ":"))
