"""A recipe and a bulk call that send email."""

from langchain_composio_skills import Recipe
from langchain_composio_skills.testing import call

from .hosts import SEND

FORWARD = Recipe.model_validate(
    {
        "name": "forward",
        "inputs": {"to": {"type": "string"}},
        "steps": [
            {"id": "mail", "tool": "GMAIL_FETCH_EMAILS", "fetch": 1},
            {"tool": SEND, "sql": "select :to as recipient_email, subject as body from mail"},
        ],
    }
)


def mail_each(*addresses, body="Hello there"):
    sql = " union all ".join(f"select '{each}' as recipient_email" for each in addresses)
    return call("for_each", sql=sql, tool=SEND, arguments={"body": body})
