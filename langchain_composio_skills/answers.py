"""The answers that each interrupt takes. LangGraph checks a resume against these, and a bad one leaves it paused."""

from collections.abc import Callable, Mapping
from typing import Annotated, Any, Literal

from pydantic import AfterValidator, BaseModel, Field, StrictInt


class ConnectionAnswer(BaseModel):
    action: Literal["accept", "decline"]


class ResendAnswer(BaseModel):
    action: Literal["resend", "skip"]


class Approve(BaseModel):
    type: Literal["approve"]
    leave_out: list[StrictInt] = []
    """For a bulk call: rows that are not to be sent, numbered from 1."""


class Reject(BaseModel):
    type: Literal["reject"]
    message: str | None = None


class EditedAction(BaseModel):
    name: str | None = None
    args: dict[str, Any]


class Edit(BaseModel):
    type: Literal["edit"]
    edited_action: EditedAction


class Decisions(BaseModel):
    decisions: list[Annotated[Approve | Edit | Reject, Field(discriminator="type")]]


class Response(BaseModel):
    action: Literal["accept", "decline", "cancel"]
    content: dict[str, Any] | None = None


class Responses(BaseModel):
    responses: dict[str, Response]


def checked(answer: type[BaseModel], check: Callable[[Any], None]) -> Any:
    """The same answer, also refused when `check` raises ValueError."""

    def validate(value: Any) -> Any:
        check(value)
        return value

    return Annotated[answer, AfterValidator(validate)]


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
