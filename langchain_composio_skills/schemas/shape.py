"""What one value may be, read from a raw schema into a tree with no references and one spelling for each idea.

What the model is shown and what its arguments are checked against both come from this tree, so they cannot drift
apart. Models fill optional arguments with null or the empty string when they mean to leave them out, so those have a
meaning only if the description gives them one, as in "send null to clear it".
"""

from __future__ import annotations

import json
import re
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any
from urllib.parse import unquote

import jsonschema

from langchain_composio_skills.schemas.names import TITLE_ALIAS, property_names
from langchain_composio_skills.text import Json

TYPES = ("string", "integer", "number", "boolean", "object", "array", "null")
JSON_TYPES: dict[type, str] = dict(zip((str, int, float, bool, dict, list, type(None)), TYPES, strict=True))
_FREE_TEXT_FORMATS = (None, "", "string", "text", "textarea", "html", "markdown", "password", "byte", "binary")


@dataclass(eq=False)
class Shape:
    """With `options` the value is any one of them, and the other constraints are unset."""

    types: tuple[str, ...] = ()
    """Empty allows every type."""
    options: tuple[Shape, ...] = ()
    properties: dict[str, Shape] = field(default_factory=dict)
    bound_names: dict[str, str] = field(default_factory=dict)
    """What the model calls each property."""
    required: tuple[str, ...] = ()
    others: Shape | None = None
    """The values of undeclared keys; None refuses such keys."""
    items: Shape | None = None
    rules: Json = field(default_factory=dict)
    """The keywords that `jsonschema` checks on the value itself: enum, bounds, pattern..."""
    notes: Json = field(default_factory=dict)
    """The keywords that only inform: description, default, examples, format."""

    @cached_property
    def real_names(self) -> dict[str, str]:
        alias = {TITLE_ALIAS: "title"} if "title" in self.bound_names else {}
        return alias | {bound: real for real, bound in self.bound_names.items()}

    @cached_property
    def description(self) -> str:
        description = self.notes.get("description")
        return description.strip() if isinstance(description, str) else ""

    @cached_property
    def null_has_meaning(self) -> bool:
        """Whether the description asks for null, whatever the types say."""
        is_container = bool({"object", "array"} & set(self.types))
        return null_has_meaning(self.description, is_container=is_container) or any(
            option.null_has_meaning for option in self.options
        )

    @cached_property
    def null_entry_has_meaning(self) -> bool:
        """Whether null is asked for under an undeclared key: "to delete a file, set its value to null"."""
        return any(_OF_ENTRIES.search(clause) for clause in _meanings(self.description, _NULL))

    @cached_property
    def empty_has_meaning(self) -> bool:
        """Whether the empty string is a value here, or the description says that it is."""
        if _meanings(self.description, _EMPTY):
            return True
        if self.options:
            return any(option.empty_has_meaning for option in self.options)
        is_text = not self.types or "string" in self.types
        return is_text and self.notes.get("format") in _FREE_TEXT_FORMATS and self.validator.is_valid("")

    @cached_property
    def allows_null(self) -> bool:
        if self.options:
            return any(option.allows_null for option in self.options)
        return not self.types or "null" in self.types

    @cached_property
    def is_file(self) -> bool:
        """Told by a file's three fields, since some schemas have them and no mark."""
        return set(self.properties) == set(_FILE["properties"])

    @cached_property
    def holds_file(self) -> bool:
        children = (*self.options, *self.properties.values(), self.items, self.others)
        return any(child.is_file or child.holds_file for child in children if child and child is not ANYTHING)

    @cached_property
    def validator(self) -> jsonschema.Draft202012Validator:
        return jsonschema.Draft202012Validator(self.rules)


ANYTHING = Shape()
ANYTHING.others = ANYTHING

_CLAUSE_END = re.compile(r"(?<!e\.g)(?<!i\.e)[.;](?:\s|$)|\n|,(?: or| and)? (?=omit|leave)")
_NULL = re.compile(r"(?i:\bnull\b)|\bNone\b")
_EMPTY = re.compile(r"""\b(empty|blank) (string|value)|(?<!\w)(""|'')""", re.IGNORECASE)
_EFFECT = re.compile(
    r"\b(clear|remov|delet|eras|reset|unset|un(assign|link|schedul|snooz)|detach|dis(abl|associat|connect)|block"
    r"|turns? off|revok|cancel|means|for no(ne)?\b|(null|None)\W* to \w)",
    re.IGNORECASE,
)
_NO_EFFECT = re.compile(
    r"\b(not|never|cannot|n't)( \w+){0,2} \W?(null|None|an? empty)"
    r"|\b(omit(ted)?|not (set|provided)|unset|left out)\W* or\b|\bor (omit|not (set|provided)|left out)"
    r"|\b(unchanged|ignored|filtered out|None means|in (\w+ )?responses?|returns? null)\b",
    re.IGNORECASE,
)
_OF_ENTRIES = re.compile(
    r"\b(entry|entries|its value|values|keys?|cells?|propert(y|ies))\b|\bset `\w+` to", re.IGNORECASE
)


def null_has_meaning(description: str, *, is_container: bool) -> bool:
    """For the value itself. What is said of a container's entries does not count."""
    return any(not (is_container and _OF_ENTRIES.search(clause)) for clause in _meanings(description, _NULL))


def _meanings(description: str, blank: re.Pattern[str]) -> list[str]:
    clauses = filter(blank.search, _CLAUSE_END.split(description))
    return [clause for clause in clauses if _EFFECT.search(clause) and not _NO_EFFECT.search(clause)]


_STRUCTURE: dict[str, type | tuple[type, ...]] = {
    "type": (str, list),
    "properties": dict,
    "required": (list, bool),
    "items": (dict, list, bool),
    "prefixItems": list,
    "additionalProperties": (dict, bool),
    "allOf": list,
    "anyOf": list,
    "oneOf": list,
    "$ref": str,
}
_RULES = re.compile(
    r"enum|pattern|multipleOf|uniqueItems|dependentRequired"
    r"|(min|max)(imum|Length|Items|Properties)|exclusiveM(in|ax)imum"
)
_CONDITIONS = ("not", "if", "then", "else", "contains", "propertyNames")
# References can describe a tree of exponential size. Past this many nodes they are no longer followed.
_MAX_NODES = 2_000
_FILE: Json = {
    "properties": {
        "name": {"type": "string", "description": "File name."},
        "mimetype": {"type": "string"},
        "s3key": {"type": "string", "description": "Storage key from a tool that downloaded the file. Not a path."},
    },
    "required": ["name", "mimetype", "s3key"],
}


class SchemaError(ValueError):
    """A tool's input schema cannot be used."""


def read_shape(raw: Any) -> Shape:
    """The shape of a tool's arguments, an object or a choice of objects, from a schema in any toolkit's dialect.

    What cannot be understood (a dangling, remote or recursive `$ref`, a foreign pattern) constrains nothing and is left
    for the service to judge. Nothing is ever fetched.
    """
    if not isinstance(raw, dict):
        raise SchemaError(f"the input schema must be a JSON object, not {type(raw).__name__}")
    shape = _Reader(raw).read(raw, "schema", ("#",))
    objects = [option for option in shape.options or [shape] if not option.types or "object" in option.types]
    if not objects:
        raise SchemaError("the input schema must describe an object of named arguments")
    names = property_names(name for option in objects for name in option.properties)
    # Nested, empty `properties` is a free-form object. At the root it is a tool without arguments.
    takes_nothing = not names and raw.get("properties") == {} and raw.get("additionalProperties") in (None, False)
    objects = [
        replace(option, types=("object",), bound_names=names, others=None if takes_nothing else option.others)
        for option in objects
    ]
    if len(objects) == 1:
        return replace(objects[0], notes=shape.notes)
    return Shape(options=tuple(objects), bound_names=names, notes=shape.notes)


class _Reader:
    def __init__(self, root: Json) -> None:
        self._root = root
        self._nodes = 0

    def read(self, raw: Any, path: str, refs: tuple[str, ...]) -> Shape:
        node, refs = self._flatten(raw, path, refs)
        notes: Json = {key: node[key] for key in ("description", "default", "examples", "format") if key in node}
        if node.get("file_uploadable"):
            return self._file(node, notes, path)
        if keyword := next((key for key in ("anyOf", "oneOf") if node.get(key)), None):
            shared = {key: value for key, value in node.items() if key != keyword and key not in notes}
            return _choice([self.read({"allOf": [shared, option]}, path, refs) for option in node[keyword]], notes)

        declared = node.get("properties", {})
        required = tuple(dict.fromkeys(node.get("required", ())))
        children = declared | {name: {} for name in required if name not in declared}
        others = node.get("additionalProperties", not declared) if "patternProperties" not in node else True
        items = node.get("items")
        if positions := node.get("prefixItems") or (items if isinstance(items, list) else None):
            items = {"anyOf": [*positions, items] if isinstance(items, dict) else positions}
        types = _types(node, path)
        return Shape(
            types=types,
            properties={name: self.read(child, f"{path}.{name}", refs) for name, child in children.items()},
            bound_names=property_names(children),
            required=required,
            others=None if others is False else ANYTHING if others is True else self.read(others, f"{path}.*", refs),
            items=self.read(items, f"{path}[]", refs) if items else None,
            rules=_rules(node, path, nullable="null" in types),
            notes=notes,
        )

    def _flatten(self, raw: Any, path: str, refs: tuple[str, ...]) -> tuple[Json, tuple[str, ...]]:
        """`raw` with its `$ref` and `allOf` merged in, and the references followed on the way here."""
        self._nodes += 1
        if self._nodes > 25 * _MAX_NODES:
            raise SchemaError("the input schema is too large to show to a model")
        node, followed = _keywords(raw, path), refs
        merged: Json = {}
        if ref := node.pop("$ref", None):
            target = self._look_up(ref)
            if ref in refs or self._nodes > _MAX_NODES:
                target = {"type": target.get("type")}
            merged, followed = self._flatten(target, path, (*refs, ref))
        for part in node.pop("allOf", ()):
            flat, more = self._flatten(part, path, refs)
            merged, followed = _merge(merged, flat), followed + more[len(refs) :]
        return _merge(merged, node), followed

    def _look_up(self, ref: str) -> Json:
        document, *steps = unquote(ref).split("/")
        target: Any = self._root if document == "#" else None
        for step in steps:
            if isinstance(target, list):
                target = {str(index): item for index, item in enumerate(target)}
            target = target.get(step.replace("~1", "/").replace("~0", "~")) if isinstance(target, dict) else None
        return target if isinstance(target, dict) else {}

    def _file(self, node: Json, notes: Json, path: str) -> Shape:
        """However a file is declared, the service wants the object."""
        declared = _types(node, path)
        null = ("null",) if "null" in declared or {"type": "null"} in node.get("anyOf", ()) else ()
        notes = {"description": notes.get("description")}
        file = self.read(_FILE, path, ())
        if "array" in declared:
            return Shape(types=("array", *null), items=file, rules=_rules(node, path, bool(null)), notes=notes)
        return replace(file, types=("object", *null), notes=notes)


def _keywords(raw: Any, path: str) -> Json:
    if isinstance(raw, bool):
        return {}
    if not isinstance(raw, dict):
        raise SchemaError(f"{path} must be a JSON object, not {type(raw).__name__}")
    node = {key: value for key, value in raw.items() if value is not None}
    for key in node.keys() & _STRUCTURE.keys():
        if not isinstance(node[key], _STRUCTURE[key]):
            raise SchemaError(f"{path} has a malformed `{key}`")
    if isinstance(node.get("required"), bool):
        del node["required"]
    if not all(isinstance(name, str) for name in node.get("required", ())):
        raise SchemaError(f"{path} has a malformed `required`")
    if "const" in node:
        node["enum"] = [node.pop("const")]
    if "example" in node:
        node.setdefault("examples", [node["example"]])
    return node


def _merge(base: Json, extra: Json) -> Json:
    merged = base | extra
    if "required" in base and "required" in extra:
        merged["required"] = base["required"] + extra["required"]
    if "properties" in base and "properties" in extra:
        first, second = base["properties"], extra["properties"]
        merged["properties"] = first | {
            name: {"allOf": [first[name], child]} if name in first else child for name, child in second.items()
        }
    return merged


def _types(node: Json, path: str) -> tuple[str, ...]:
    declared = node.get("type", [])
    types = [declared] if isinstance(declared, str) else list(declared)
    if unknown := [name for name in types if name not in TYPES]:
        raise SchemaError(f"{path} has the unknown type {unknown[0]!r:.40}")
    if not types and "properties" in node:
        types = ["object"]
    elif not types and ("items" in node or "prefixItems" in node):
        types = ["array"]
    elif not types and isinstance(node.get("enum"), list):
        types = [JSON_TYPES[type(value)] for value in node["enum"]]
    return tuple(dict.fromkeys([*types, "null"] if types and node.get("nullable") is True else types))


def _rules(node: Json, path: str, nullable: bool) -> Json:
    rules = {key: value for key, value in node.items() if _RULES.fullmatch(key) and value != []}
    conditions = {key: node[key] for key in _CONDITIONS if key in node}
    # Only self-contained conditions reach `jsonschema`, which therefore never meets a reference.
    if conditions and not re.search(r'"(\$\w+|pattern\w*)":', json.dumps(conditions)):
        rules |= conditions
    for exclusive, bound in (("exclusiveMinimum", "minimum"), ("exclusiveMaximum", "maximum")):
        if isinstance(rules.get(exclusive), bool) and rules.pop(exclusive) and bound in rules:  # OpenAPI 3.0's spelling
            rules[exclusive] = rules.pop(bound)
    if isinstance(rules.get("pattern"), str):
        try:
            re.compile(rules["pattern"])
        except (re.error, OverflowError):
            del rules["pattern"]
    if not rules:
        return rules
    try:
        jsonschema.Draft202012Validator.check_schema(rules)
    except jsonschema.SchemaError as error:
        raise SchemaError(f"{path} has a malformed `{error.absolute_path[0]}`: {error.message:.100}") from None
    if nullable and "enum" in rules and None not in rules["enum"]:
        rules["enum"] = [*rules["enum"], None]
    return rules


def _choice(options: list[Shape], notes: Json) -> Shape:
    """Any of `options`, without a choice where one shape says the same."""
    options = [inner for option in options for inner in option.options or [option]]
    values = [option for option in options if option.types != ("null",)]
    if len(values) == 1:
        only, rules = values[0], values[0].rules
        if len(options) > 1 and not only.allows_null:
            rules = rules | {"enum": [*rules["enum"], None]} if "enum" in rules else rules
            only = replace(only, types=(*only.types, "null"), rules=rules)
        return replace(only, notes=only.notes | notes)
    if all(o.types and not (o.rules or o.notes or {"object", "array"} & set(o.types)) for o in options):
        return Shape(types=tuple(dict.fromkeys(name for option in options for name in option.types)), notes=notes)
    return Shape(options=tuple(options), notes=notes)
