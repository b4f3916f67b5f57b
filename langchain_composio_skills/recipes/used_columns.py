"""Works out a draft's `columns`: those of the apps' tables that its SQL uses, with their types in the run."""

from collections import defaultdict
from collections.abc import Iterator, Mapping
from itertools import takewhile

from sqlglot import exp

from langchain_composio_skills.recipes.recipe import Recipe
from langchain_composio_skills.results import Result
from langchain_composio_skills.results.columns import misfit
from langchain_composio_skills.results.lineage import FALLBACKS, Lineage, Place
from langchain_composio_skills.results.sql import parse
from langchain_composio_skills.results.statement import Node, function_of
from langchain_composio_skills.results.tables import readings

_TYPES = ("string", "number", "boolean", "object", "array")


def with_columns(recipe: Recipe, tables: Mapping[str, Result]) -> Recipe:
    """`tables` are by step id. What the draft states is kept, and a column that had no value has no type to state."""
    plain, used = recipe.as_json(), _used(recipe, tables)
    for step in (step for step in plain["steps"] if "tool" in step and step.get("id") in tables):
        types = {
            name: _type(tables[step["id"]], name, is_optional) for name, is_optional in used[step["id"].lower()].items()
        }
        if columns := {name: kind for name, kind in types.items() if kind} | step.get("columns", {}):
            step["columns"] = columns
    return Recipe.model_validate(plain)


def _used(recipe: Recipe, results: Mapping[str, Result]) -> dict[str, dict[str, bool]]:
    """By table and column, whether some SQL is ready for it to be null."""
    used: dict[str, dict[str, bool]] = defaultdict(dict)
    statements = [parse(sql) for sql in (*(step.sql for step in recipe.steps), recipe.answer) if sql]
    for at, statement in enumerate(statements):
        tables = {id_: readings(each, statement)[0] for id_, each in results.items() if id_.lower() in statement.names}
        lineage, passed_on = Lineage(tables, {}), {name for later in statements[at + 1 :] for name in later.columns}
        uses = list(_uses(statement.tree, lineage))
        for id_, table in lineage.tables.items() if statement.all_columns else ():
            uses += [(Place(id_, name), False) for name in table.names if name.lower() in passed_on]
        for place, is_optional in uses:
            name = ".".join([place.column, *map(str, takewhile(lambda step: isinstance(step, str), place.path))])
            if name[:1] != "_" and any(cell is not None for cell in lineage.tables[place.table].cells(name)):
                used[place.table][name] = used[place.table].get(name, False) or is_optional
    return used


def _uses(tree: Node | None, lineage: Lineage) -> Iterator[tuple[Place, bool]]:
    for node in tree.walk() if tree else ():
        for place in lineage.places(node) if isinstance(node, exp.Column) else lineage.reached_by(node):
            yield place, _may_be_null(node)


def _may_be_null(node: Node) -> bool:
    while node.parent and not isinstance(node := node.parent, exp.Query):
        if isinstance(node, exp.Is) or function_of(node) in FALLBACKS:
            return True
    return False


def _type(table: Result, name: str, is_optional: bool) -> str | None:
    """The first that every item fits. None for a column of mixed types."""
    stated = (kind + mark for mark in ("", "?")[is_optional:] for kind in _TYPES)
    return next((kind for kind in stated if not misfit({**table, "columns": {name: kind}})), None)
