"""What a person's answers to Composio's forms amount to."""

from collections.abc import Mapping
from typing import Any


def consents(requests: Mapping[str, Any], responses: Mapping[str, Any]) -> bool:
    """Whether the answers let the call run. Both are keyed by the request's id.

    Accepting a form only submits it. Composio's approval form holds the verdict in its `decision` field, so there it
    takes one of the offered choices other than `deny`.
    """
    return all(_consents(request, responses.get(id_) or {}) for id_, request in requests.items())


def _consents(request: Mapping[str, Any], response: Mapping[str, Any]) -> bool:
    field = ((request.get("requested_schema") or {}).get("properties") or {}).get("decision") or {}
    offered = choices(field)
    decision = (response.get("content") or {}).get("decision")
    return response.get("action") == "accept" and decision != "deny" and ("deny" not in offered or decision in offered)


def choices(field: Mapping[str, Any]) -> list[Any]:
    """The values that a form's field offers, if it lists them."""
    options = field.get("oneOf") or field.get("anyOf") or ()
    return list(field.get("enum") or (option["const"] for option in options if "const" in option))
