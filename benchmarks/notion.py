"""A list with cursor pages of 100, which the fake's own apps lack: theirs are larger, or numbered."""

from typing import Any

from langchain_composio_skills.testing import FakeComposio
from langchain_composio_skills.testing.apps.base import page
from langchain_composio_skills.testing.catalog import integer, string, takes

QUERY = "NOTION_QUERY_DATABASE"
USE_CASE = "query the rows of a Notion database"
DATABASE = "5c6a2821-6bb1-4a7e-b6e1-c50111515c3d"
ROWS = [
    {"object": "page", "id": f"row-{n}", "properties": {"Name": {"title": [{"plain_text": f"Order {n}"}]}}}
    for n in range(1_000)
]


def install(fake: FakeComposio) -> None:
    def query(arguments: dict[str, Any]) -> dict[str, Any]:
        rows, cursor = page(ROWS, arguments.get("start_cursor"), min(arguments.get("page_size") or 100, 100))
        return {"object": "list", "results": rows, "has_more": bool(cursor), "next_cursor": cursor or None}

    schema = takes(
        "database_id",
        database_id=string("The database's id."),
        page_size=integer("Rows per page, up to 100."),
        start_cursor=string("The previous page's next_cursor."),
    )
    fake.add_tool(QUERY, query, input_schema=schema, description="Query a Notion database.")
    fake.add_skill(USE_CASE, tools=[QUERY])
