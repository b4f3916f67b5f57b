"""A tool's input schema, compiled once and shared by every run and thread that meets the same content."""

import json
import re
from functools import cached_property, lru_cache
from typing import Any

from langchain_composio_skills.schemas.arguments import conform, conform_partly, suggest
from langchain_composio_skills.schemas.bound import bound_parameters
from langchain_composio_skills.schemas.errors import ArgumentError, SchemaError
from langchain_composio_skills.schemas.portable import portable, portable_parameters
from langchain_composio_skills.schemas.reader import read_shape
from langchain_composio_skills.schemas.shape import Json, Shape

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

    def __init__(self, shape: Shape) -> None:
        self._shape = shape

    @property
    def parameters(self) -> Json:
        """The JSON Schema to bind to any model; a new copy each time, so the caller may add to it."""
        parameters: Json = json.loads(self._parameters)
        return parameters

    @property
    def json_schema(self) -> Json:
        """The same for a program, such as an approval's form: defaults and bounds are keywords here, not words."""
        schema: Json = json.loads(self._json_schema)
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
