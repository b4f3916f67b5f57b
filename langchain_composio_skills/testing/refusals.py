"""The ways in which apps say no inside a reply that Composio calls a success."""

from collections.abc import Callable

from .catalog import Json

REVOKED: Json = {"ok": False, "error": "token_revoked"}
FATAL: Json = {"ok": False, "error": "fatal_error"}
QUOTA = "Quota exceeded for quota metric 'Requests' and limit 'Requests per minute per user'."

SHAPES: dict[str, Callable[[str, int], Json]] = {
    "ok_false": lambda message, status: {"ok": False, "error": message},
    "error": lambda message, status: {"error": message},
    "status": lambda message, status: {"status": "failed", "message": message},
    "status_code": lambda message, status: {"status_code": status, "message": message},
    "nested": lambda message, status: {"response_data": {"body": {"error": {"code": status, "message": message}}}},
    "graphql": lambda message, status: {"data": None, "errors": [{"message": message}]},
    "user_errors": lambda message, status: {"data": {"create": {"node": None, "userErrors": [{"message": message}]}}},
}
