"""Turns what a model or a SQL row gave into what the service takes, or says what to repair.

One walk renames, coerces, attaches and checks, so each problem is found under the name that the model saw. `jsonschema`
is called only for values that have rules beyond their type, which keeps arrays of many rows cheap.
"""

import difflib
import json
import math
import re
import reprlib
from collections.abc import Callable, Iterable, Mapping
from typing import Any

from langchain_composio_skills.files import Attachment
from langchain_composio_skills.schemas.shape import ANYTHING, JSON_TYPES, Shape
from langchain_composio_skills.text import Json

_MAX_PROBLEMS = 8
_MAX_PROBLEM_LENGTH = 240
_NUMBER = re.compile(r"-?(0|[1-9][0-9]{0,99})(\.[0-9]{1,15})?")
_EXACT_FLOATS = 2**53
_ONE_OF = "must be one of"
_UNKNOWN = "no such argument"
_NOT_A_FILE = (
    "takes an object {name, mimetype, s3key} as a tool that downloads a file returns it; URLs are not read, nor paths"
    " unless the program gives a folder (files= or --files)"
)

Path = tuple[str | int, ...]
Describe = Callable[[str], Attachment]
"""Raises ValueError for a name that cannot be used."""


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


def conform(arguments: Any, shape: Shape, describe: Describe | None) -> tuple[Json, ArgumentError | None]:
    """The valid top-level arguments, under their real names and in their declared types, and the others' faults.

    With `describe`, a file may be given by its name.
    """
    walk = _Walk(describe)
    result = walk.value(arguments, shape, ())
    if not walk.problems:
        return result, None
    lines = [f"{_field(path):.100}: {text}"[:_MAX_PROBLEM_LENGTH] for path, text in walk.problems[:_MAX_PROBLEMS]]
    lines += ["...and more."] * (len(walk.problems) > _MAX_PROBLEMS)
    faults = [(shape.real_names.get(str(at[0]), str(at[0])), len(at), text) for at, text in walk.problems if at]
    fields = {name for name, _, _ in faults}
    unknown = {name for name, depth, text in faults if depth == 1 and text.startswith(_UNKNOWN)}
    valid = {name: result[name] for name in result if name not in fields} if isinstance(result, dict) else {}
    return valid, ArgumentError("\n".join(lines), fields=fields, unknown=unknown)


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
    def __init__(self, describe: Describe | None = None) -> None:
        self.problems: list[tuple[Path, str]] = []
        self.changes = 0
        self._describe = describe

    def value(self, value: Any, shape: Shape, path: Path) -> Any:
        if shape.options:
            return self._choose(value, shape, path)
        if self._describe and shape.is_file and isinstance(value, str) and path:
            try:
                return self._describe(value)
            except ValueError as error:
                self.problems.append((path, str(error)))
                self.changes += 1  # it was taken for a name, so its type is not the fault
                return value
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
        enough = len(self.problems) + _MAX_PROBLEMS
        for key, value in given.items():
            self._member(result, shape.real_names.get(key, key), value, shape, path)
            if path and len(self.problems) > enough:  # every top-level argument is looked at
                return result
        dependents = [other for name in result for other in shape.rules.get("dependentRequired", {}).get(name, ())]
        missing = [name for name in dict.fromkeys([*shape.required, *dependents]) if name not in result]
        self.problems += [((*path, shape.bound_names.get(name, name)), "is required") for name in missing]
        return result

    def _member(self, result: Json, name: str, value: Any, shape: Shape, path: Path) -> None:
        """Add one key of an object to `result`, unless its value is a model's way of leaving it out."""
        child = shape.properties.get(name, shape.others)
        here = (*path, shape.bound_names.get(name, str(name)))
        if child is None:
            known = [shape.bound_names[name] for name in shape.properties]
            advice = suggest(str(name), known) if len(self.problems) < _MAX_PROBLEMS else ""
            self.problems.append((here, f"{_UNKNOWN}; {advice}"))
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
        result, enough = list(given), len(self.problems) + _MAX_PROBLEMS
        for index, item in enumerate(given):
            result[index] = self.value(item, items, (*path, index))
            if len(self.problems) > enough:
                break
        return result

    def _choose(self, value: Any, shape: Shape, path: Path) -> Any:
        """The option that fits with the fewest changes, or else the problems of the one that comes closest."""
        tries = []
        # A text that names a file is that file. Otherwise it may be text, such as a URL.
        files_first = sorted(shape.options, key=lambda option: not (option.is_file or option.holds_file))
        for option in files_first if self._describe else shape.options:
            walk = _Walk(self._describe)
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
