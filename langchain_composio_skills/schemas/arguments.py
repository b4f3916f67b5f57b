"""Turns what a model or a SQL row gave into what the service takes, or says what to repair.

One walk renames, coerces and checks, so each problem is found under the name that the model saw. `jsonschema` is
called only for values that have rules beyond their type, which keeps arrays of many rows cheap.
"""

import difflib
import json
import math
import re
import reprlib
from collections.abc import Iterable, Mapping
from typing import Any

from langchain_composio_skills.schemas.shape import ANYTHING, JSON_TYPES, Shape
from langchain_composio_skills.text import Json

_MAX_PROBLEMS = 8
_MAX_PROBLEM_LENGTH = 240
_NUMBER = re.compile(r"-?(0|[1-9][0-9]{0,99})(\.[0-9]{1,15})?")
_EXACT_FLOATS = 2**53
_ONE_OF = "must be one of"
_NOT_A_FILE = (
    "takes an object {name, mimetype, s3key} as a tool that downloads a file returns it; URLs are not read, nor paths"
    " unless the program gives a folder (files= or --files)"
)

Path = tuple[str | int, ...]


class ArgumentError(ValueError):
    """Arguments do not fit a tool's schema. The message is written for the model that must repair them."""

    fields: set[str]
    """Every top-level argument at fault, missing ones included, even if the message leaves some out. The names are
    the real ones, or for arguments that the tool lacks, those given. A fault of the whole call names none."""
    unknown: set[str]
    """Those of `fields` that the tool lacks."""

    def __init__(self, *message: object, fields: Iterable[str] = (), unknown: Iterable[str] = ()) -> None:
        super().__init__(*message)
        self.fields, self.unknown = set(fields), set(unknown)


def conform(arguments: Any, shape: Shape) -> Json:
    """`arguments` under their real names and in their declared types."""
    walk = _Walk()
    result: Json = walk.value(arguments, shape, ())
    if not walk.problems:
        return result
    lines = [f"{_field(path):.100}: {text}"[:_MAX_PROBLEM_LENGTH] for path, text in walk.problems[:_MAX_PROBLEMS]]
    lines += ["...and more."] * (len(walk.problems) > _MAX_PROBLEMS)
    raise ArgumentError("\n".join(lines), fields=walk.fields, unknown=walk.unknown)


def conform_partly(arguments: Any, shape: Shape) -> Json:
    """What `conform` would give, without the top-level arguments that are at fault."""
    walk = _Walk()
    result = walk.value(arguments, shape, ())
    return (
        {name: value for name, value in result.items() if name not in walk.fields} if isinstance(result, dict) else {}
    )


def fits(value: Any, shape: Shape) -> bool:
    """Whether `value` is valid just as it is."""
    walk = _Walk()
    walk.value(value, shape, ())
    return not (walk.problems or walk.changes)


def suggest(name: str, known: list[str]) -> str:
    """What to write in place of the unknown `name`."""
    folded = {option.lower(): option for option in known}
    if close := difflib.get_close_matches(name[:100].lower(), folded, n=1):
        return f"did you mean {folded[close[0]]}?"
    return f"choose from: {', '.join(known)}" if known else "there are none"


class _Walk:
    def __init__(self) -> None:
        self.problems: list[tuple[Path, str]] = []
        self.changes = 0
        self.fields: set[str] = set()
        self.unknown: set[str] = set()
        self._earlier = 0  # How many problems the top-level arguments before this one have.

    @property
    def _has_seen_enough(self) -> bool:
        """Counted for each top-level argument, so that every one of them is looked at."""
        return len(self.problems) - self._earlier > _MAX_PROBLEMS

    def value(self, value: Any, shape: Shape, path: Path) -> Any:
        if shape.options:
            return self._choose(value, shape, path)
        kind = JSON_TYPES.get(type(value))
        if kind == "number" and not math.isfinite(value):
            self.problems.append((path, "must be a finite number"))
            return value
        if shape.types and not _is_among(kind, shape.types):
            try:
                value = _coerce(value, shape)
            except ArgumentError as error:
                self.problems.append((path, str(error)))
                return value
            kind = JSON_TYPES[type(value)]
            self.changes += 1
        if kind == "object" and (shape.properties or shape.others is not ANYTHING or not path):
            value = self._object(value, shape, path)
        elif kind == "array" and shape.items:
            value = self._array(value, shape.items, path)
        if shape.rules:
            for broken in shape.validator.iter_errors(value):
                self.problems.append((path, _broken_rule(str(broken.validator), broken.validator_value, value)))
        return value

    def _object(self, given: Json, shape: Shape, path: Path) -> Json:
        result: Json = {}
        for key, value in given.items():
            name = shape.real_names.get(key, key)
            if not path:
                self._earlier = len(self.problems)
            elif self._has_seen_enough:
                return result
            self._member(result, name, value, shape, path)
            if not path and len(self.problems) > self._earlier:
                self.fields.add(name)
        missing = [name for name in shape.required if name not in result]
        self.problems += [((*path, shape.bound_names[name]), "is required") for name in missing]
        if not path:
            needs = shape.rules.get("dependentRequired", {})
            self.fields.update(missing, (n for name in result for n in needs.get(name, ()) if n not in result))
        return result

    def _member(self, result: Json, name: str, value: Any, shape: Shape, path: Path) -> None:
        """Add one key of an object to `result`, unless its value is a model's way of leaving it out."""
        child = shape.properties.get(name, shape.others)
        here = (*path, shape.bound_names.get(name, str(name)))
        if child is None:
            known = [shape.bound_names[name] for name in shape.properties]
            advice = suggest(str(name), known) if len(self.problems) < _MAX_PROBLEMS else ""
            self.problems.append((here, f"no such argument; {advice}"))
            self.unknown.update([] if path else [name])
            return
        wants_null = value is None and (
            child.null_has_meaning or (child is shape.others and shape.null_entry_has_meaning)
        )
        is_blank = (value is None and not child.allows_null) or (value == "" and not child.empty_has_meaning)
        if is_blank and not wants_null and name not in shape.required:
            self.changes += 1
        elif name in result and result[name] != value:
            self.problems.append((here, f"given twice, also as {name}"))
        else:
            result[name] = None if wants_null else self.value(value, child, here)

    def _array(self, given: list[Any], items: Shape, path: Path) -> list[Any]:
        result = list(given)
        for index, item in enumerate(given):
            if type(item) not in items.settled_types:
                result[index] = self.value(item, items, (*path, index))
                if self._has_seen_enough:
                    break
        return result

    def _choose(self, value: Any, shape: Shape, path: Path) -> Any:
        """The option that fits with the fewest changes, or else the problems of the one that comes closest."""
        tries = []
        for option in shape.options:
            walk = _Walk()
            result = walk.value(value, option, path)
            if not (walk.problems or walk.changes):
                return result
            tries.append((walk, result, option))
        kind = JSON_TYPES.get(type(value))

        def distance(attempt: tuple[_Walk, Any, Shape]) -> tuple[bool, bool, int, int, int]:
            walk, _, option = attempt
            wrong_type = not _is_among(kind, option.types) and not walk.changes
            # A tag such as `type: "heading"` says which option was meant, however much else is wrong.
            wrong_tags = sum(len(at) == len(path) + 1 and text.startswith(_ONE_OF) for at, text in walk.problems)
            return bool(walk.problems), wrong_type, wrong_tags, len(walk.problems), walk.changes

        walk, result, _ = min(tries, key=distance)
        self.problems += walk.problems
        self.changes += walk.changes
        self.fields |= walk.fields
        self.unknown |= walk.unknown
        return result


def _is_among(kind: str | None, types: tuple[str, ...]) -> bool:
    return kind in types or (kind == "integer" and "number" in types)


def _coerce(value: Any, shape: Shape) -> Any:
    """The same value in one of the shape's types.

    A fraction never becomes a string: the zeros that ended a timestamp or a version are already lost.
    """
    types = shape.types
    if isinstance(value, str):
        text = value.strip()
        if "boolean" in types and text.lower() in ("true", "false"):
            return text.lower() == "true"
        if {"integer", "number"} & set(types) and (number := _NUMBER.fullmatch(text)):
            if not (number[2] or "").strip(".0"):
                return int(text.partition(".")[0])
            if "number" in types and repr(float(text)) == text.rstrip("0"):
                return float(text)
        if {"object", "array"} & set(types) and text.startswith(("{", "[")):
            decoded = _decode(text)
            if JSON_TYPES[type(decoded)] in types:
                return decoded
        if "string" in types:
            return str.__str__(value)
    elif isinstance(value, bool):
        if "string" in types:
            return json.dumps(value)
    elif isinstance(value, int) or (isinstance(value, float) and value.is_integer() and abs(value) < _EXACT_FLOATS):
        if _is_among("integer", types):
            return int(value)
        if "boolean" in types and value in (0, 1):
            return bool(value)
        if "string" in types:
            return str(int(value))
    elif isinstance(value, Mapping) and "object" in types:
        return dict(value)
    elif isinstance(value, list | tuple) and "array" in types:
        return list(value)
    if shape.is_file:
        raise ArgumentError(_NOT_A_FILE)
    wanted = " or ".join(name for name in types if name != "null") or "null"
    raise ArgumentError(f"must be of type {wanted}, not {'null' if value is None else reprlib.repr(value)}")


def _decode(text: str) -> Any:
    def refuse(constant: str) -> None:
        raise ValueError(f"{constant} is not a JSON value")

    try:
        return json.loads(text, parse_constant=refuse)
    except (ValueError, RecursionError) as error:
        raise ArgumentError(f"is broken JSON ({error}); send the value itself, not a string") from None


def _broken_rule(keyword: str, rule: Any, value: Any) -> str:
    """`jsonschema`'s own messages open with the whole value, which may be megabytes."""
    if keyword == "enum":
        return f"{_ONE_OF} {json.dumps(rule, ensure_ascii=False)}, not {reprlib.repr(value)}"
    given = len(value) if keyword.endswith(("Length", "Properties", "nItems", "xItems")) else reprlib.repr(value)
    return f"must satisfy {keyword} {rule if isinstance(rule, str) else json.dumps(rule)}, got {given}"


def _field(path: Path) -> str:
    return "".join(f"[{step}]" if isinstance(step, int) else f".{step}" for step in path)[1:] or "arguments"
