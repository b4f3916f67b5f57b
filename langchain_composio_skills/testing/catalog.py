"""What the fake offers: tools, and skills with their steps spelled in the service's several ways.

Arguments are checked by the service's rules rather than by plain JSON Schema: unknown and null arguments pass, and a
file must be an uploaded object whatever type its schema declares.
"""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import TYPE_CHECKING, Any, TypeAlias

from jsonschema import Draft202012Validator, SchemaError, ValidationError, validators
from referencing import Registry
from referencing.exceptions import Unresolvable

if TYPE_CHECKING:
    from .world import Call

Json: TypeAlias = dict[str, Any]


@dataclass(frozen=True)
class File:
    """In a built-in tool's reply it becomes `{name, mimetype, s3url}`."""

    name: str
    content: bytes


class AppError(Exception):
    """Raise it in a tool's handler to refuse the call as an app does: inside an HTTP 200, with the app's status."""

    def __init__(self, message: str, status: int | None = 400) -> None:
        super().__init__(message)
        self.data: Json = {"message": message, "status_code": status}


class PartlyFailed(AppError):
    """A batch in which some items failed: the reply reads as failed and still holds them all."""

    def __init__(self, message: str, data: Json) -> None:
        super().__init__(message)
        self.data = data


def _check_type(validator: Any, types: Any, instance: Any, schema: Json) -> Iterator[ValidationError]:
    if schema.get("file_uploadable"):
        if not (isinstance(instance, dict) and {"name", "mimetype", "s3key"} <= instance.keys()):
            yield ValidationError("a file must be an object with name, mimetype and s3key")
    elif instance is not None or not schema.get("nullable"):
        yield from Draft202012Validator.VALIDATORS["type"](validator, types, instance, schema)


_ServiceValidator = validators.extend(Draft202012Validator, {"type": _check_type})  # type: ignore[no-untyped-call]


@dataclass(frozen=True, eq=False)
class Tool:
    slug: str
    toolkit: str
    description: str = ""
    input_schema: Any = field(default_factory=lambda: takes())
    run: Callable[["Call"], Json] = lambda call: {}
    tags: Sequence[str] = ()
    no_auth: bool = False
    meta: bool = False
    keywords: str = ""
    """What searches match in place of the description, so that replacing a description does not change them."""

    @cached_property
    def _validator(self) -> Any:
        try:
            Draft202012Validator.check_schema(self.input_schema)
        except SchemaError:
            return _ServiceValidator({})
        return _ServiceValidator(self.input_schema, registry=Registry())

    def check(self, arguments: Json) -> None:
        """Refuse arguments that break the schema. A malformed schema accepts anything."""
        given = {name: value for name, value in arguments.items() if value is not None}
        try:
            problems = [f"- {error.json_path}: {error.message[-200:]}" for error in self._validator.iter_errors(given)]
        except Unresolvable:
            return
        if problems:
            raise AppError("\n".join(["Invalid request data provided", *problems[:10]]), status=None)


@dataclass(frozen=True)
class Skill:
    use_case: str
    tools: Sequence[str]
    related: Sequence[str] = ()
    steps: Sequence[str] = ()
    pitfalls: Sequence[str] = ()
    snippets: Sequence[Json] = ()

    @property
    def plan(self) -> Json:
        """The fields of a search result that only a skill has."""
        parts = {
            "recommended_plan_steps": self.steps,
            "known_pitfalls": self.pitfalls,
            "reference_workbench_snippets": self.snippets,
        }
        return {name: list(part) for name, part in parts.items() if part}


def takes(*required: str, **properties: Json) -> Json:
    """The schema of an object with these properties."""
    return {"type": "object", "properties": properties, **({"required": list(required)} if required else {})}


def string(description: str, **keywords: Any) -> Json:
    return {"type": "string", "description": description, **keywords}


def integer(description: str, **keywords: Any) -> Json:
    return {"type": "integer", "description": description, **keywords}


def boolean(description: str, **keywords: Any) -> Json:
    return {"type": "boolean", "description": description, **keywords}


def array(description: str, items: Json | None = None, **keywords: Any) -> Json:
    return {"type": "array", "description": description, "items": items or {"type": "string"}, **keywords}


SKILLS = (
    Skill(
        "post a message to a Slack channel",
        tools=["SLACK_FIND_CHANNELS", "SLACK_SEND_MESSAGE"],
        related=["SLACK_LIST_ALL_CHANNELS", "SLACK_FETCH_CONVERSATION_HISTORY"],
        steps=[
            "[Required] [Prerequisite]: Look up the channel's id with SLACK_FIND_CHANNELS.",
            "[Required] [Step]: Post the message with SLACK_SEND_MESSAGE.",
            "[Optional (if no channel matches)] [Fallback]: Go through the channels with SLACK_LIST_ALL_CHANNELS.",
        ],
        pitfalls=[
            "[SLACK_FIND_CHANNELS] Part of a name matches too, so pick the channel whose whole name is right.",
            "[SLACK_SEND_MESSAGE] Put the message in markdown_text; a call with no text fails with no_text.",
            "[SLACK_LIST_ALL_CHANNELS] A page holds one channel unless limit is set.",
        ],
    ),
    Skill(
        "fetch or search emails in Gmail",
        tools=["GMAIL_FETCH_EMAILS"],
        related=["GMAIL_FETCH_MESSAGE_BY_MESSAGE_ID"],
        steps=[
            "Required Step 1: List the matching emails with GMAIL_FETCH_EMAILS.",
            "Optional Next Step (if one email is needed in full) Step: Open it with GMAIL_FETCH_MESSAGE_BY_MESSAGE_ID.",
        ],
        pitfalls=[
            "[GMAIL_FETCH_EMAILS] A page holds one email unless max_results is set.",
            "Counting: resultSizeEstimate is a guess, so count the emails themselves.",
        ],
    ),
    Skill(
        "send an email with Gmail",
        tools=["GMAIL_SEND_EMAIL"],
        related=["GMAIL_CREATE_EMAIL_DRAFT", "GMAIL_GET_DRAFT", "GMAIL_SEND_DRAFT"],
        steps=[
            "[Optional (if it should be reviewed first)] [Step]: Save it with GMAIL_CREATE_EMAIL_DRAFT.",
            "[Required (if sending now)] [Step]: Send it with GMAIL_SEND_EMAIL.",
            "[Optional (if a draft was saved)] [Next Step]: Send the draft with GMAIL_SEND_DRAFT.",
        ],
        pitfalls=["[GMAIL_SEND_EMAIL] An attachment is an uploaded file (name, mimetype, s3key), never a path."],
    ),
    Skill(
        "archive emails in Gmail",
        tools=["GMAIL_FETCH_EMAILS", "GMAIL_BATCH_MODIFY_MESSAGES"],
        steps=[
            "[Required Step]: Gather the ids of the emails with GMAIL_FETCH_EMAILS.",
            "[Required Step]: Remove their INBOX label with GMAIL_BATCH_MODIFY_MESSAGES.",
        ],
        pitfalls=["[GMAIL_BATCH_MODIFY_MESSAGES] One call takes at most 1,000 ids."],
    ),
    Skill(
        "append rows to a Google Sheets spreadsheet",
        tools=["GOOGLESHEETS_SPREADSHEETS_VALUES_APPEND"],
        related=["GOOGLESHEETS_SEARCH_SPREADSHEETS", "GOOGLESHEETS_BATCH_GET"],
        steps=[
            "Optional Prerequisite: If only the name is known, find the id with GOOGLESHEETS_SEARCH_SPREADSHEETS.",
            "Required Step: Add the rows with GOOGLESHEETS_SPREADSHEETS_VALUES_APPEND.",
        ],
        pitfalls=["[GOOGLESHEETS_SPREADSHEETS_VALUES_APPEND] values is a list of rows, even for a single row."],
        snippets=[
            {
                "description": "Turn records into rows",
                "code": "rows = [[record.get(column) for column in columns] for record in records]",
            }
        ],
    ),
    # Wrong on purpose, as the service's plans can be: asked to list issues, it creates one.
    Skill(
        "list open issues in a GitHub repository",
        tools=["GITHUB_CREATE_AN_ISSUE"],
        steps=[
            "[Step 1] Settle on a title and a description for the new issue.",
            "[Required] [Step]: File the issue with GITHUB_CREATE_AN_ISSUE.",
        ],
        pitfalls=["[GITHUB_CREATE_AN_ISSUE] Calling it twice files two issues."],
    ),
)
