"""The format of a recipe: its steps, its inputs and its file. All that needs no app is checked when one is loaded."""

import json
import re
from contextlib import suppress
from difflib import get_close_matches
from os import PathLike
from pathlib import Path
from typing import Annotated, Any, Literal, Self

from jsonschema import Draft202012Validator as Validator
from jsonschema.exceptions import SchemaError, best_match
from pydantic import BaseModel, ConfigDict, Field, JsonValue, ValidationError, model_validator
from referencing import Registry
from referencing.exceptions import Unresolvable

from langchain_composio_skills.errors import RecipeError
from langchain_composio_skills.recipes import syntax
from langchain_composio_skills.results import ResultError
from langchain_composio_skills.results.sql import parse, tables_read
from langchain_composio_skills.storable import require_storable
from langchain_composio_skills.text import Json, leaves

_Name = Annotated[str, Field(pattern=r"^[A-Za-z_][A-Za-z0-9_]*$")]
_Text = Annotated[str, Field(min_length=1)]
_Count = Annotated[int, Field(ge=1, strict=True)]
_Choices = Annotated[list[str | None], Field(min_length=1)]
_Kind = Literal["boolean", "number", "string", "boolean?", "number?", "string?"] | _Choices
_Type = Literal["string", "number", "boolean", "object", "array", "string?", "number?", "boolean?", "object?", "array?"]

_PLACEHOLDER = re.compile(r"^[:$](\w+)$|\{\s*(?:inputs\.)?(\w+)\s*\}")
_OF_A_CALL = {"arguments", "fetch", "account", "again", "columns", "empty"}
_OF_ROWS = {"rows", "once", "collect", "batch_size", "any_order", "accept_incomplete"}
_KINDS: list[tuple[str, set[str], set[str]]] = [
    ("a call for each row", {"tool", "sql"}, _OF_A_CALL | _OF_ROWS),
    ("a call with no sql", {"tool"}, _OF_A_CALL),
    ("a judging step", {"sql", "instruction", "fields"}, {"rows", "columns", "once"}),
    ("a step that saves a file", {"source", "name"}, set()),
    ("a step that saves a file", {"source", "sql"}, set()),
    ("a query", {"sql"}, {"rows", "columns", "once"}),
]
"""Each kind of step, the keys that make it so, and the others that it takes."""
_SHAPES = {
    "fetch": "it must be all, or a number of items",
    "columns": "give each a type: string, number, boolean, object or array, with ? if items may lack it",
    "inputs": "each needs a name of letters, digits and _, and a JSON Schema such as {type: string, default: eng}",
}


class RecipeStep(BaseModel):
    """A call (tool), a call for each row (tool, sql), a query (sql), a judging step, or a file to save."""

    model_config = ConfigDict(extra="forbid")

    id: _Name | None = Field(None, description="The name of this step's table in later SQL.")
    tool: _Text | None = Field(None, description="The tool's slug.")
    arguments: dict[str, JsonValue] | None = Field(None, description="Constants, the same for every call.")
    sql: _Text | None = Field(None, description="One SQLite SELECT. With a tool, each row's columns are arguments.")
    rows: int | None = Field(
        None, ge=0, strict=True, description="If sql gives any other number of rows, the run stops before this step."
    )
    once: _Text | None = Field(
        None, description="The column of sql that identifies an item. Items that earlier runs handled are left out."
    )
    fetch: Literal["all"] | _Count | None = Field(None, description="How many items of a list. Omitted: one page.")
    columns: dict[_Text, _Type] | None = Field(
        None, min_length=1, description="What this step's table holds. A type ends in ? if items may lack the column."
    )
    empty: _Text | None = Field(None, description="The text with which the app says that there are no items.")
    collect: _Text | None = Field(None, description="An array argument that takes all the rows at once.")
    batch_size: _Count | None = Field(None, description="With collect: the most rows in one call.")
    any_order: bool | None = Field(None, description="Send the rows' writes several at a time.")
    account: _Text | None = Field(None, description="Which of the user's accounts to use. sql may select it too.")
    again: bool | None = Field(None, description="A write that equals an earlier one is meant.")
    accept_incomplete: bool | None = Field(None, description="Go on from an incomplete list, and end as partial.")
    instruction: _Text | None = Field(None, description="What a model is to judge or write for each row of sql.")
    fields: dict[str, _Kind] | None = Field(None, min_length=1, description="The columns that the model adds.")
    source: _Name | None = Field(None, description="The id of the step whose file or items to save.")
    name: _Text | None = Field(None, description="The name of the file to save. sql may select it instead.")

    @model_validator(mode="after")
    def _is_of_one_kind(self) -> Self:
        given = {key for key, value in self if value is not None} - {"id"}
        kind = next((kind for kind in _KINDS if kind[1] <= given), None)
        if not kind:
            raise ValueError("it needs a tool, sql, or a source and a name")
        if spare := given - kind[1] - kind[2]:
            hint = " A judging step has sql, instruction and fields." if spare & {"instruction", "fields"} else ""
            raise ValueError(f"{kind[0]} takes no {' or '.join(sorted(spare))}.{hint}")
        if self.columns and not self.id:
            raise ValueError("columns describes a table, so the step needs an id")
        if self.once and not self.id:
            raise ValueError("once remembers items under the step's id, so the step needs one")
        if self.once and (selected := selected_by(str(self.sql))) and self.once not in selected:
            raise ValueError(f"once names {self.once}, and its sql selects {', '.join(selected)}")
        if self.batch_size and not self.collect:
            raise ValueError("batch_size goes with collect")
        return self


class Recipe(BaseModel):
    """Steps that run in order with no model. Their one language is SQLite's SQL, with the inputs bound as :name."""

    model_config = ConfigDict(extra="forbid")

    schema_: str | None = Field(None, alias="$schema", description="For editors.")
    version: Literal[1] = 1
    name: str = Field(pattern=r"^[A-Za-z0-9_-]{1,64}$", description="Its name as a tool, such as post_bug_count.")
    description: str | None = Field(
        None, description="The task, in full: a model reads it to choose or finish the recipe."
    )
    inputs: dict[_Name, dict[str, JsonValue]] = Field(
        {}, description="By name, a JSON Schema. With no default, one is required."
    )
    steps: list[RecipeStep] = Field(min_length=1)
    answer: _Text | None = Field(None, description="A SELECT whose rows are the lines of the answer.")

    @classmethod
    def load(cls, path: str | PathLike[str]) -> Self:
        """Read a `.json` file, or else YAML. Raises `RecipeError`."""
        try:
            return cls.model_validate(syntax.read(Path(path).expanduser()))
        except RecipeError as error:
            raise RecipeError(f"{path}: {error}") from None

    def save(self, path: str | PathLike[str]) -> None:
        """Write a `.json` file, or else YAML."""
        syntax.write(Path(path).expanduser(), self.as_json())

    def as_json(self) -> Json:
        return {key: value for key, value in self.model_dump(by_alias=True, exclude_none=True).items() if value}

    @classmethod
    def model_validate(cls, obj: Any, **options: Any) -> Self:
        """Raises `RecipeError`, which names the step."""
        try:
            return super().model_validate(obj, **options)
        except ValidationError as error:
            raise RecipeError("\n".join(dict.fromkeys(_explain(each, obj) for each in error.errors()))) from None

    @model_validator(mode="after")
    def _names_only_what_is_there(self) -> Self:
        for name, schema in self.inputs.items():
            try:
                _check_schema(schema)
            except ValueError as error:
                raise ValueError(f"Input {name}: {error}") from None
        tables: list[str] = []
        for position, step in enumerate(self.as_json()["steps"]):
            place = label(position, step)
            if "sql" in step:
                self._check_sql(place, step["sql"], tables)
            if "source" in step and step["source"] not in tables:
                raise ValueError(f"{place}: no earlier step has the id {step['source']}")
            if pasted := self._pasted_input(step.get("arguments")):
                raise ValueError(f"{place}: arguments are constants. To pass an input, select :{pasted} in sql")
            for key in ("account", "name"):
                if pasted := self._pasted_input(step.get(key)):
                    raise ValueError(
                        f"{place}: {key} is a constant. To pass an input, select :{pasted} as {key} in sql"
                    )
            if step.get("id", "").lower() in map(str.lower, tables):
                raise ValueError(f"{place}: an earlier step has that id")
            tables += [step["id"]] if "id" in step else []
        if self.answer:
            self._check_sql("The answer", self.answer, tables)
        return self

    def _check_sql(self, place: str, sql: str, tables: list[str]) -> None:
        if unknown := parse(sql).parameters - self.inputs.keys():
            raise ValueError(
                f"{place}: there is no input {min(unknown)}. The inputs: {', '.join(self.inputs) or 'none'}"
            )
        try:
            tables_read(sql, tables)
        except ResultError as error:
            known = f". The tables so far: {', '.join(tables) or 'none'}" if "no such table" in str(error) else ""
            known += ". For plain text, write select 'the text'" if "select" not in parse(sql).names else ""
            raise ValueError(f"{place}: the SQL is wrong: {error}{known}") from None

    def _pasted_input(self, arguments: Any) -> str | None:
        """An input that a constant names in some template language, and that would be sent as it stands."""
        found = (match[1] or match[2] for _, value in leaves(arguments) for match in _PLACEHOLDER.finditer(str(value)))
        return next((name for name in found if name in self.inputs), None)


def as_recipe(given: Any) -> Recipe:
    """A recipe from itself, its file or its JSON."""
    return Recipe.load(given) if isinstance(given, str | PathLike) else Recipe.model_validate(given)


def needs(steps: list[Json], step: Json) -> list[str]:
    """The names of the tables that a step reads."""
    read = tables_read(step["sql"], [each["id"] for each in steps if "id" in each]) if "sql" in step else []
    return [*read, *([step["source"]] if "source" in step else [])]


def rests_on(steps: list[Json], position: int) -> set[str]:
    """Those, and the tables that they were made from."""
    found = set(needs(steps, steps[position]))
    for earlier in reversed(steps[:position]):
        found.update(needs(steps, earlier) if earlier.get("id") in found else ())
    return found


def resting_on(steps: list[Json], position: int) -> list[Json]:
    """The later steps that rest on this step's table."""
    return [steps[at] for at in range(position + 1, len(steps)) if steps[position]["id"] in rests_on(steps, at)]


def selected_by(sql: str) -> list[str]:
    """The names of a statement's columns. Empty unless it names each."""
    names: list[str] = getattr(parse(sql).tree, "named_selects", [])
    return [] if "*" in names or len(names) != len(getattr(parse(sql).tree, "selects", ())) else names


def label(position: int, step: Any) -> str:
    """A step as messages name it."""
    known_as = (step.get("id") or step.get("tool")) if isinstance(step, dict) else None
    return f"Step {position + 1}" + (f" ({known_as})" if known_as else "")


def _explain(error: Any, given: Any) -> str:
    path, keys, place = list(error["loc"]), list(Recipe.model_fields), []
    if path[:1] == ["steps"] and len(path) > 1:
        place, keys, path = [label(path[1], given["steps"][path[1]])], list(RecipeStep.model_fields), path[2:]
    if error["type"] == "extra_forbidden":
        close = get_close_matches(str(path[-1]).lower(), keys, 1)
        hint = f"Did you mean {close[0]}?" if close else f"The keys are: {', '.join(keys).replace('schema_, ', '')}."
        return ": ".join([*place, f"there is no key {path[-1]}. {hint}"])
    message = "it must be a mapping of keys to values" if error["type"] == "model_type" else error["msg"]
    message = _SHAPES.get(path[0], message) if path else message
    if error["type"] == "string_pattern_mismatch":
        message = "it must be one word, as in open_bugs"
    key = path[: 2 if path[:1] in (["inputs"], ["fields"], ["columns"], ["arguments"]) else 1]
    text = ": ".join([*place, *map(str, key), message.removeprefix("Value error, ")])
    return text if text.endswith(".") else f"{text}."


_NOTES = {"title", "description", "default", "examples", "deprecated", "then", "else", "$defs", "$comment"}
_YES_AND_NO = {"yes": True, "true": True, "no": False, "false": False}


def _check_schema(schema: Json) -> None:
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
    """Every input's value, in its type. One with no default is required."""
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
