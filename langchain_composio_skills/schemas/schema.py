"""A tool's input schema, compiled once and shared by every run and thread that meets the same content.

A task that has a folder uses a variant of it: wherever the service wants an uploaded file, a name is given.
"""

import json
import marshal
import re
from dataclasses import replace
from functools import lru_cache
from typing import Any

from langchain_composio_skills.files import attachments_in, with_names
from langchain_composio_skills.schemas.arguments import ArgumentError, Describe, conform, suggest
from langchain_composio_skills.schemas.bound import bound_parameters
from langchain_composio_skills.schemas.portable import portable, portable_parameters
from langchain_composio_skills.schemas.shape import SchemaError, Shape, read_shape
from langchain_composio_skills.text import Json, json_bytes

_STATED_LIMIT = re.compile(
    r"\b(?:max(?:imum)?(?: of| items)?|up to|at most|no more than|limited to)[\s:*]+"
    r"(?P<count>[1-9]\d{0,2}(?:,\d{3})+|[1-9]\d*)(?![.,]?\d)\b(?P<unit>(?: [\w-]+){0,2})",
    re.IGNORECASE,
)
_OTHER_UNITS = re.compile(
    r" (?:char(?:acter)?s?|bytes?|[kmg]i?b|words|tokens|levels|pixels|px|seconds|minutes|hours|days|each)\b",
    re.IGNORECASE,
)
# A tool's own description of a file argument asks for a storage key, so it is replaced.
_NAME = Shape(types=("string",), notes={"description": "The name of a listed or saved file."})


class Schema:
    """What to show a model of one tool's arguments, and how to read its answer. Made by `compile_schema`."""

    def __init__(self, shape: Shape, describe: Describe | None = None) -> None:
        self._shape, self._describe = shape, describe
        self._shown = _with_names_for_files(shape) if describe else shape

    @property
    def parameters(self) -> Json:
        """The JSON Schema to bind to any model; a new copy each time, so the caller may add to it."""
        parameters: Json = marshal.loads(_bound(self._shown))
        return parameters

    @property
    def json_schema(self) -> Json:
        """The same for a program, such as an approval's form: defaults and bounds are keywords here, not words."""
        schema: Json = json.loads(_portable_text(self._shown))
        return schema

    @property
    def takes_files(self) -> bool:
        return self._shape.holds_file

    def taking_names(self, describe: Describe) -> "Schema":
        """The variant that shows names only. It also accepts a file that another tool has staged, as this does."""
        return Schema(self._shape, describe) if self.takes_files else self

    def check(self, arguments: Any) -> Json:
        """The arguments to send, under their real names, from arguments under bound or real names.

        The input is not changed, though free-form values are shared with it. Raises `ArgumentError`.
        """
        valid, error = self._conform(arguments)
        if error:
            raise error
        # An approval that comes back edited holds descriptions, and not names.
        if self._describe and any(file != self._describe(file["name"]) for file in attachments_in(arguments)):
            raise ArgumentError("A file is no longer as it is described here. Give only its name.")
        return valid

    def check_partly(self, arguments: Any) -> Json:
        """The top-level arguments that are valid, as `check` would give them. Never raises."""
        return self._conform(arguments)[0]

    def has_argument(self, name: str) -> bool:
        return name in self._shape.real_names

    def real_name(self, name: str) -> str:
        """The service's name for a top-level argument; an unknown name is given back."""
        return self._shape.real_names.get(name, name)

    def array(self, name: str) -> tuple[str, Json]:
        """The real name and the schema of a top-level array, with `maxItems` if only its description states one."""
        arrays = {
            real: (argument, option)
            for root in self._shown.options or [self._shown]
            for real, argument in root.properties.items()
            for option in reversed(argument.options or [argument])
            if "array" in option.types
        }
        real = self.real_name(name)
        if real not in arrays:
            known = [self._shape.bound_names[key] for key in arrays]
            raise ArgumentError(f"{name:.100}: not an array argument of this tool; {suggest(name, known):.200}")
        argument, array = arrays[real]
        schema = portable(array)
        schema = next(option for option in schema.get("anyOf", [schema]) if option["type"] == "array")
        if limit := _stated_limit(f"{argument.notes.get('description')}. {array.notes.get('description')}"):
            schema.setdefault("maxItems", limit)
        return real, json.loads(json.dumps(schema))

    def _conform(self, arguments: Any) -> tuple[Json, ArgumentError | None]:
        return conform(with_names(arguments) if self._describe else arguments, self._shape, self._describe)


def compile_schema(raw: Any) -> Schema:
    """The `Schema` of a tool's raw input schema. Raises `SchemaError` if that is unusable."""
    try:
        return _compile(json_bytes(raw))
    except TypeError as error:
        raise SchemaError(f"the input schema is not JSON: {error}") from None
    except RecursionError:
        raise SchemaError("the input schema is nested too deeply") from None


@lru_cache(maxsize=1024)
def _compile(text: bytes) -> Schema:
    # An infinite bound or default says nothing, and providers refuse it.
    return Schema(read_shape(json.loads(text, parse_constant=lambda _: None)))


def _stated_limit(description: str) -> int | None:
    matches = _STATED_LIMIT.finditer(description)
    return min((int(m["count"].replace(",", "")) for m in matches if not _OTHER_UNITS.search(m["unit"])), default=None)


@lru_cache(maxsize=1024)
def _portable_text(shape: Shape) -> str:
    return json.dumps(portable_parameters(shape))


@lru_cache(maxsize=1024)
def _bound(shape: Shape) -> bytes:
    return marshal.dumps(bound_parameters(json.loads(_portable_text(shape))))


@lru_cache(maxsize=1024)
def _with_names_for_files(shape: Shape) -> Shape:
    def inner(child: Shape) -> Shape:
        return _NAME if child.is_file else _with_names_for_files(child) if child.holds_file else child

    return replace(
        shape,
        options=tuple(map(inner, shape.options)),
        properties={name: inner(child) for name, child in shape.properties.items()},
        items=shape.items and inner(shape.items),
        others=shape.others and inner(shape.others),
    )
