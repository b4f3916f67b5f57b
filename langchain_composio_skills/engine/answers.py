"""A question for a person, and the answers that each kind takes. A resume that does not fit leaves the run paused."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Annotated, Any, Literal

from pydantic import AfterValidator, BaseModel, Field, StrictInt

from langchain_composio_skills.engine.shortfalls import Stop
from langchain_composio_skills.text import Json


@dataclass(frozen=True)
class Question:
    value: Json
    """What to show."""
    schema: Any
    """The type of the answer, which also refuses one that cannot be applied."""
    about: Any
    """Equal for two questions only if an answer to one is an answer to the other."""
    apply: Callable[[Any], None]
    unattended: Stop
    """How the task ends if nobody can be asked."""
    details: Sequence[Json] = ()
    """What else is known of each write that it asks about."""
    draft: Json = field(default_factory=dict)
    keep_draft: Callable[[Json], None] = lambda draft: None
    """Keeps an answer that could not be applied, as the `draft` of the question when it is asked again."""


class ConnectionAnswer(BaseModel):
    action: Literal["accept", "decline"]


class ResendAnswer(BaseModel):
    action: Literal["resend", "skip", "happened"]


class Always(BaseModel, extra="forbid"):
    """Also approve the user's later writes that differ from this one only in the arguments in `vary`."""

    vary: list[str] = []
    days: Annotated[float, Field(gt=0, le=3_650, strict=True)] = 30


class Approve(BaseModel):
    type: Literal["approve"]
    always: Always | None = None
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
    always: Always | None = None


class Decisions(BaseModel):
    decisions: list[Annotated[Approve | Edit | Reject, Field(discriminator="type")]]


class Response(BaseModel):
    action: Literal["accept", "decline", "cancel"]
    content: dict[str, Any] | None = None


class Responses(BaseModel):
    responses: dict[str, Response]


def checked(answer: type[BaseModel], check: Callable[[Any], None]) -> Any:
    """The same answer, also refused when `check` raises ValueError."""
    return Annotated[answer, AfterValidator(_Check(check))]


@dataclass
class _Check:
    """It cannot be hashed, which keeps it out of `typing`'s cache, where it would hold on to its whole task."""

    check: Callable[[Any], None]

    def __call__(self, answer: Any) -> Any:
        self.check(answer)
        return answer


def consents(requests: Mapping[str, Any], responses: Mapping[str, Any]) -> bool:
    """Whether the answers let the call run. Both are keyed by the request's id.

    Accepting a form only submits it. Composio's approval form holds the verdict in its `decision` field, so there it
    takes one of the offered choices other than `deny`.
    """
    return all(_consents(request, responses.get(id_) or {}) for id_, request in requests.items())


def _consents(request: Mapping[str, Any], response: Mapping[str, Any]) -> bool:
    offered = choices(((request.get("requested_schema") or {}).get("properties") or {}).get("decision") or {})
    decision = (response.get("content") or {}).get("decision")
    return response.get("action") == "accept" and decision != "deny" and ("deny" not in offered or decision in offered)


def choices(field: Mapping[str, Any]) -> list[Any]:
    """The values that a form's field offers, if it lists them."""
    options = field.get("oneOf") or field.get("anyOf") or ()
    return list(field.get("enum") or (option["const"] for option in options if "const" in option))
