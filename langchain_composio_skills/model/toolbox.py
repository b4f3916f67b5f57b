"""An app tool as the model is offered it: the app's arguments, ours beside them, and the plan's pitfalls."""

import re

from langchain_composio_skills.engine.catalog import Catalog
from langchain_composio_skills.model import prompts
from langchain_composio_skills.model.builtin import AGAIN, FETCH, REPLACES, definition
from langchain_composio_skills.recipes.inputs import as_one_schema
from langchain_composio_skills.recipes.recipe import Recipe
from langchain_composio_skills.schemas import compile_schema, tool_name
from langchain_composio_skills.schemas.bound import trimmed
from langchain_composio_skills.schemas.portable import compact
from langchain_composio_skills.text import Json


def app_tool(catalog: Catalog, slug: str) -> Json:
    """The definition that the graph binds."""
    connection, parameters = catalog.connection_of(slug), _parameters(catalog, slug)
    extras: Json = {"fetch": FETCH} if fetch_argument(catalog, slug) else {}
    if len(accounts := connection.get("accounts", [])) > 1:
        extras["account"] = {"type": "string", "enum": accounts, "description": "The user's account to use."}
        if connection.get("account_required"):
            parameters["required"] = [*parameters.get("required", ()), catalog.extra_name(slug, "account")]
    extras |= {"replaces": REPLACES} | ({} if catalog.reads(slug, by_name=True) else {"again": AGAIN})
    parameters["properties"] |= {catalog.extra_name(slug, name): schema for name, schema in extras.items()}
    description = "\n".join([_description(catalog, slug), *_pitfalls(catalog, slug)])
    return definition(tool_name(slug), description, parameters)


def describe_tool(catalog: Catalog, slug: str, *, pitfalls: bool = True) -> str:
    """A tool as text, since the middleware binds none. A line to an argument takes fewer tokens than JSON Schema."""
    parameters, accounts = _parameters(catalog, slug), catalog.connection_of(slug).get("accounts", [])
    lines = [f"Tool {slug}{' (takes fetch)' if fetch_argument(catalog, slug) else ''}: {_description(catalog, slug)}"]
    lines += _pitfalls(catalog, slug) if pitfalls else []
    lines += [f"Accounts: {', '.join(accounts)}"] if len(accounts) > 1 and pitfalls else []
    lines += [f"Arguments: {parameters.get('description', '' if parameters['properties'] else 'none')}".strip()]
    for name, schema in parameters["properties"].items():
        description = schema.pop("description", "").replace("\n", "\n  ")
        kind = _kind(schema) + ", required" * (name in parameters.get("required", ()))
        lines.append(f"- {name} ({kind}) {description}".strip())
    return "\n".join(lines)


def recipe_tool(recipe: Recipe) -> Json:
    description = prompts.RECIPE.format(description=recipe.description or recipe.name)
    return definition(recipe.name, description, compile_schema(as_one_schema(recipe.inputs)).parameters)


def fetch_argument(catalog: Catalog, slug: str) -> str | None:
    """The name under which the tool takes `fetch`, if it does. Only a read is paged."""
    # The name comes first so that the model seldom waits for tags.
    pageable = catalog.paging(slug) and (catalog.reads(slug, by_name=True) or catalog.reads(slug))
    return catalog.extra_name(slug, "fetch") if pageable else None


def _description(catalog: Catalog, slug: str) -> str:
    return trimmed(catalog.tools[slug]["description"]) or slug


def _pitfalls(catalog: Catalog, slug: str) -> list[str]:
    return [f"Pitfall: {text.removeprefix(f'[{slug}] ')}" for text in catalog.tools[slug]["pitfalls"]]


def _parameters(catalog: Catalog, slug: str) -> Json:
    """A cursor is not explained where `fetch` follows it. One with a name such as `after` may be more than a cursor."""
    parameters = catalog.schema(slug).parameters
    paging = catalog.paging(slug) if fetch_argument(catalog, slug) else None
    if paging and paging.style == "cursor" and re.search("cursor|token", str(paging.param), re.IGNORECASE):
        parameters["properties"].get(paging.param, {}).pop("description", None)
    return parameters


def _kind(schema: Json) -> str:
    """A plain type in words. Any other stays JSON Schema."""
    if schema.keys() == {"type"}:
        return str(schema["type"])
    if schema.keys() == {"type", "enum"}:
        return "|".join(map(compact, schema["enum"]))
    if schema.keys() == {"type", "items"} and schema["items"].keys() == {"type"}:
        return f"{schema['items']['type']}[]"
    return compact(schema)
