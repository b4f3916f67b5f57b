"""An app tool as the model is offered it: the app's arguments, ours beside them, and the plan's pitfalls."""

from langchain_composio_skills.engine.catalog import Catalog
from langchain_composio_skills.model import prompts
from langchain_composio_skills.model.builtin import AGAIN, FETCH, REPLACES, definition
from langchain_composio_skills.recipes.inputs import as_one_schema
from langchain_composio_skills.recipes.recipe import Recipe
from langchain_composio_skills.schemas import compile_schema, tool_name
from langchain_composio_skills.text import Json


def app_tool(catalog: Catalog, slug: str) -> Json:
    tool, connection, parameters = catalog.tools[slug], catalog.connection_of(slug), catalog.schema(slug).parameters
    extras: Json = {"fetch": FETCH} if fetch_argument(catalog, slug) else {}
    if len(accounts := connection.get("accounts", [])) > 1:
        extras["account"] = {"type": "string", "enum": accounts, "description": "The user's account to use."}
        if connection.get("account_required"):
            parameters["required"] = [*parameters.get("required", ()), catalog.extra_name(slug, "account")]
    extras |= {"replaces": REPLACES} | ({} if catalog.reads(slug, by_name=True) else {"again": AGAIN})
    parameters["properties"] |= {catalog.extra_name(slug, name): schema for name, schema in extras.items()}
    description = "\n".join([tool["description"] or slug, *(f"Pitfall: {text}" for text in tool["pitfalls"])])
    return definition(tool_name(slug), description, parameters)


def recipe_tool(recipe: Recipe) -> Json:
    description = prompts.RECIPE.format(description=recipe.description or recipe.name)
    return definition(recipe.name, description, compile_schema(as_one_schema(recipe.inputs)).parameters)


def fetch_argument(catalog: Catalog, slug: str) -> str | None:
    """The name under which the tool takes `fetch`, if it does. Only a read is paged."""
    # The name comes first so that the model seldom waits for tags.
    pageable = catalog.paging(slug) and (catalog.reads(slug, by_name=True) or catalog.reads(slug))
    return catalog.extra_name(slug, "fetch") if pageable else None
