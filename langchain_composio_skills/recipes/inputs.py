"""A recipe's inputs: a JSON Schema each. One with no default is required."""

import json
from contextlib import suppress
from typing import Any

from jsonschema import Draft202012Validator as Validator
from jsonschema.exceptions import SchemaError, best_match
from referencing import Registry
from referencing.exceptions import Unresolvable

from langchain_composio_skills.errors import RecipeError
from langchain_composio_skills.storable import require_storable
from langchain_composio_skills.text import Json

_NOTES = {"title", "description", "default", "examples", "deprecated", "then", "else", "$defs", "$comment"}
_YES_AND_NO = {"yes": True, "true": True, "no": False, "false": False}


def check_schema(schema: Json) -> None:
    """Raises ValueError. JSON Schema ignores a keyword that it does not know, so `defualt` would pass for none."""
    if unknown := schema.keys() - Validator.VALIDATORS.keys() - _NOTES:
        raise ValueError(f"{', '.join(sorted(unknown))} is not a keyword of JSON Schema")
    try:
        Validator.check_schema(schema)
    except SchemaError as error:
        types = ". The types: string, integer, number, boolean, array, object" if "type" in error.path else ""
        raise ValueError(f"it is not a JSON Schema: {error.message}{types}") from None
    if schema.get("default") is not None:
        _typed(schema["default"], schema)


def bind(schemas: dict[str, Json], given: Any) -> Json:
    """Every input's value, in its type."""
    if not isinstance(given, dict):
        raise RecipeError(f'The inputs must be an object, as in {{"inputs": {{"name": "value"}}}}, not {given!r:.100}.')
    if unknown := given.keys() - schemas.keys():
        raise RecipeError(
            f"There is no input {min(map(str, unknown))}. The inputs are: {', '.join(schemas) or 'none'}."
        )
    values = {}
    for name, schema in schemas.items():
        if name not in given and "default" not in schema:
            raise RecipeError(f"The input {name} is required.")
        value = given.get(name, schema.get("default"))
        try:
            values[name] = None if value is None and schema.get("default", ...) is None else _typed(value, schema)
        except ValueError as error:
            raise RecipeError(f"The input {name} is wrong: {error}.") from None
    return values


def as_one_schema(schemas: dict[str, Json]) -> Json:
    required = [name for name, schema in schemas.items() if "default" not in schema]
    return {"type": "object", "properties": schemas, "required": required}


def _typed(value: Any, schema: Json) -> Any:
    """The value; or, since a command line and a form have only text, the value that a text spells."""
    require_storable(value)
    validator, readings = Validator(schema, registry=Registry()), [value]
    if isinstance(value, str):
        with suppress(ValueError):
            readings.append(_YES_AND_NO.get(value.lower()) if value.lower() in _YES_AND_NO else json.loads(value))
    try:
        for reading in readings:
            if validator.is_valid(reading):
                require_storable(reading)
                return int(reading) if isinstance(reading, float) and schema.get("type") == "integer" else reading
    except Unresolvable as error:
        raise ValueError(f"its schema refers to {error.ref}, which is not within it") from None
    raise ValueError(best_match(validator.iter_errors(value)).message[:300])
