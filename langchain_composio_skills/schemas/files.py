"""A tool's schema for a task that has a folder: wherever the service wants an uploaded file, a name is given."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import lru_cache
from typing import Any

from langchain_composio_skills.files.attachments import Attachment, attachments_in, with_names
from langchain_composio_skills.schemas.errors import ArgumentError
from langchain_composio_skills.schemas.schema import Schema
from langchain_composio_skills.schemas.shape import ANYTHING, Json, Shape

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
        self._shown, accepted = _variants(plain)
        super().__init__(accepted._shape)
        self._plain, self._describe = plain._shape, describe

    @property
    def parameters(self) -> Json:
        return self._shown.parameters

    @property
    def json_schema(self) -> Json:
        return self._shown.json_schema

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
