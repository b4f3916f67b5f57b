"""An app tool as the model is offered it: the app's arguments, ours beside them, and the plan's pitfalls."""

import re

from langchain_composio_skills.engine.catalog import Catalog
from langchain_composio_skills.model.builtin import AGAIN, FETCH, REPLACES, definition
from langchain_composio_skills.paging import Paging
from langchain_composio_skills.schemas import tool_name, wording
from langchain_composio_skills.text import Json


def app_tool(catalog: Catalog, slug: str) -> Json:
    tool, connection, parameters = catalog.tools[slug], catalog.connection_of(slug), catalog.schema(slug).parameters
    extras: Json = {}
    if fetch_argument(catalog, slug):
        extras["fetch"] = FETCH
        _leave_cursor_unexplained(parameters, catalog.paging(slug))
    if len(accounts := connection.get("accounts", [])) > 1:
        extras["account"] = {"type": "string", "enum": accounts, "description": "The user's account to use."}
        if connection.get("account_required"):
            parameters["required"] = [*parameters.get("required", ()), catalog.extra_name(slug, "account")]
    extras |= {"replaces": REPLACES} | ({} if catalog.reads(slug, by_name=True) else {"again": AGAIN})
    parameters["properties"] |= {catalog.extra_name(slug, name): schema for name, schema in extras.items()}
    pitfalls = [f"Pitfall: {text.removeprefix(f'[{slug}] ')}" for text in tool["pitfalls"]]
    return definition(tool_name(slug), "\n".join([wording.trimmed(tool["description"]) or slug, *pitfalls]), parameters)


def fetch_argument(catalog: Catalog, slug: str) -> str | None:
    """The name under which the tool takes `fetch`, if it does. Only a read is paged."""
    # The name comes first so that the model seldom waits for tags.
    pageable = catalog.paging(slug) and (catalog.reads(slug, by_name=True) or catalog.reads(slug))
    return catalog.extra_name(slug, "fetch") if pageable else None


def _leave_cursor_unexplained(parameters: Json, paging: Paging | None) -> None:
    """`fetch` follows cursors, and results do not show them. A name such as `after` may be more than a cursor."""
    if paging and paging.style == "cursor" and re.search("cursor|token", str(paging.param), re.IGNORECASE):
        parameters["properties"].get(paging.param, {}).pop("description", None)
