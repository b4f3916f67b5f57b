"""A tool's input schema, compiled once and shared by every run and thread that meets the same content.

A task that has a folder uses a variant of it: wherever the service wants an uploaded file, a name is given.
"""

import json
import re
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import cached_property, lru_cache
from typing import Any

from langchain_composio_skills.files import Attachment, attachments_in, with_names
from langchain_composio_skills.schemas.arguments import ArgumentError, conform, conform_partly, suggest
from langchain_composio_skills.schemas.bound import bound_parameters
from langchain_composio_skills.schemas.portable import portable, portable_parameters
from langchain_composio_skills.schemas.shape import ANYTHING, SchemaError, Shape, read_shape
from langchain_composio_skills.text import Json

_STATED_LIMIT = re.compile(
    r"\b(?:max(?:imum)?(?: of| items)?|up to|at most|no more than|limited to)[\s:*]+"
    r"(?P<count>[1-9]\d{0,2}(?:,\d{3})+|[1-9]\d*)(?![.,]?\d)\b(?P<unit>(?: [\w-]+){0,2})",
    re.IGNORECASE,
)
_OTHER_UNITS = re.compile(
    r" (?:char(?:acter)?s?|bytes?|[kmg]i?b|words|tokens|levels|pixels|px|seconds|minutes|hours|days|each)\b",
    re.IGNORECASE,
)


class Schema:
    """What to show a model of one tool's arguments, and how to read its answer. Made by `compile_schema`."""

    def __init__(self, shape: Shape, shown: "Schema | None" = None) -> None:
        self._shape, self._shown = shape, shown or self

    @property
    def parameters(self) -> Json:
        """The JSON Schema to bind to any model; a new copy each time, so the caller may add to it."""
        parameters: Json = json.loads(self._shown._parameters)
        return parameters

    @property
    def json_schema(self) -> Json:
        """The same for a program, such as an approval's form: defaults and bounds are keywords here, not words."""
        schema: Json = json.loads(self._shown._json_schema)
        return schema

    def check(self, arguments: Any) -> Json:
        """The arguments to send, under their real names, from arguments under bound or real names.

        The input is not changed, though free-form values are shared with it. Raises `ArgumentError`.
        """
        return conform(arguments, self._shape)

    def check_partly(self, arguments: Any) -> Json:
        """The top-level arguments that are valid, as `check` would give them. Never raises."""
        return conform_partly(arguments, self._shape)

    def real_name(self, name: str) -> str:
        """The service's name for a top-level argument; an unknown name is given back."""
        return self._shape.real_names.get(name, name)

    def array(self, name: str) -> tuple[str, Json]:
        """The real name and the schema of a top-level array, with `maxItems` if only its description states one."""
        real = self.real_name(name)
        if real not in self._arrays:
            known = [self._shape.bound_names[key] for key in self._arrays]
            raise ArgumentError(f"{name:.100}: not an array argument of this tool; {suggest(name, known):.200}")
        argument, array = self._arrays[real]
        schema = portable(array)
        schema = next(option for option in schema.get("anyOf", [schema]) if option["type"] == "array")
        if limit := _stated_limit(f"{argument.notes.get('description')}. {array.notes.get('description')}"):
            schema.setdefault("maxItems", limit)
        return real, json.loads(json.dumps(schema))

    @cached_property
    def _parameters(self) -> str:
        return json.dumps(bound_parameters(self.json_schema))

    @cached_property
    def _json_schema(self) -> str:
        return json.dumps(portable_parameters(self._shape))

    @cached_property
    def _arrays(self) -> dict[str, tuple[Shape, Shape]]:
        """By real name: the argument, and the option of it that is an array."""
        return {
            name: (argument, option)
            for root in self._shape.options or [self._shape]
            for name, argument in root.properties.items()
            for option in reversed(argument.options or [argument])
            if "array" in option.types
        }


def compile_schema(raw: Any) -> Schema:
    """The `Schema` of a tool's raw input schema. Raises `SchemaError` if that is unusable."""
    try:
        return _compile(_as_text(raw))
    except RecursionError:
        raise SchemaError("the input schema is nested too deeply") from None


def _as_text(raw: Any) -> str:
    try:
        return json.dumps(raw)
    except (TypeError, ValueError) as error:
        raise SchemaError(f"the input schema is not JSON: {error}") from None


@lru_cache(maxsize=1024)
def _compile(text: str) -> Schema:
    # An infinite bound or default says nothing, and providers refuse it.
    return Schema(read_shape(json.loads(text, parse_constant=lambda _: None)))


def _stated_limit(description: str) -> int | None:
    matches = _STATED_LIMIT.finditer(description)
    return min((int(m["count"].replace(",", "")) for m in matches if not _OTHER_UNITS.search(m["unit"])), default=None)


Describe = Callable[[str], Attachment]
"""Raises ValueError for a name that cannot be used."""

# A tool's own description of such an argument asks for a storage key, so it is replaced.
_NAME = Shape(types=("string",), notes={"description": "The name of a listed or saved file."})
_GIVEN_NAME = Shape(types=("string",), rules={"minLength": 1})


def takes_files(schema: Schema) -> bool:
    return bool(_variants(schema))


def taking_names(schema: Schema, describe: Describe) -> Schema:
    return _TakingNames(schema, describe) if takes_files(schema) else schema


class _TakingNames(Schema):
    """It shows names only. It also accepts a file that another tool has staged, as the plain schema does."""

    def __init__(self, plain: Schema, describe: Describe) -> None:
        shown, accepted = _variants(plain)
        super().__init__(accepted._shape, shown)
        self._plain, self._describe = plain._shape, describe

    def check(self, arguments: Any) -> Json:
        valid, faults = self._attach(super().check(with_names(arguments)))
        if faults:
            raise ArgumentError("\n".join(f"{name}: {fault}" for name, fault in faults.items()), fields=faults)
        for file in attachments_in(arguments):  # as in an approval that comes back edited
            if file != self._describe(file["name"]):
                raise ArgumentError("A file is no longer as it is described here. Give only its name.")
        return valid

    def check_partly(self, arguments: Any) -> Json:
        return self._attach(super().check_partly(with_names(arguments)))[0]

    def _attach(self, arguments: Json) -> tuple[Json, dict[str, str]]:
        """The arguments whose files can be used, and what is wrong with the others."""
        valid: Json = {}
        faults = {}
        for name, value in arguments.items():
            try:
                valid |= self._with_files({name: value}, [self._plain])
            except ValueError as error:
                faults[name] = str(error)
        return valid, faults

    def _with_files(self, value: Any, shapes: Sequence[Shape | None]) -> Any:
        options = [option for shape in shapes if shape for option in shape.options or [shape]]
        if isinstance(value, str) and any(map(_is_file, options)):
            try:
                return self._describe(value)
            except ValueError:
                if not any("string" in option.types for option in options):  # else it is text, such as a URL
                    raise
        if isinstance(value, list):
            return [self._with_files(each, [option.items for option in options]) for each in value]
        if isinstance(value, dict):
            return {
                name: self._with_files(each, [option.properties.get(name, option.others) for option in options])
                for name, each in value.items()
            }
        return value


@lru_cache(maxsize=1024)
def _variants(plain: Schema) -> tuple[Schema, ...]:
    """The schema to show and the one to check with, or nothing if the tool takes no file."""
    files: list[Shape] = []

    def name_or_file(file: Shape) -> list[Shape]:
        files.append(file)
        return [_GIVEN_NAME, file]

    accepted = _replace_files(plain._shape, name_or_file)
    return (Schema(_replace_files(plain._shape, lambda file: [_NAME])), Schema(accepted)) if files else ()


def _replace_files(shape: Shape, options_for: Callable[[Shape], list[Shape]]) -> Shape:
    def inner(child: Shape) -> Shape:
        if not _is_file(child):
            return _replace_files(child, options_for)
        options = options_for(child)
        return options[0] if len(options) == 1 else Shape(options=tuple(options))

    if shape is ANYTHING:
        return shape
    return replace(
        shape,
        options=tuple(each for option in map(inner, shape.options) for each in option.options or [option]),
        properties={name: inner(child) for name, child in shape.properties.items()},
        items=shape.items and inner(shape.items),
        others=shape.others and inner(shape.others),
    )


def _is_file(shape: Shape) -> bool:
    """Some schemas have a file's three fields, and no mark."""
    return shape.properties.keys() == {"name", "mimetype", "s3key"}
