"""The answers that each interrupt takes. LangGraph checks a resume against these, and a bad one leaves it paused."""

from collections.abc import Callable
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
