"""The ways in which a task can fall short, each in two wordings: one for the user, and one for the program."""

from typing import Literal

from typing_extensions import TypedDict

Status = Literal["needs_connection", "needs_approval", "needs_input", "failed", "partial", "completed"]
"""The worst first."""


class Shortfall(TypedDict):
    kind: str
    tool: str | None
    text: str
    """For the user: plain words, with no slug, no limit's name and no text from an app. Empty if none are needed."""
    reason: str
    """For `skill_reason`: the details."""


class Stop(Exception):
    """Ends the task early, with all that it has gathered. `failed` becomes `partial` if any call succeeded."""

    def __init__(self, kind: str, text: str, reason: str = "", status: Status = "failed") -> None:
        self.shortfall, self.status = shortfall(kind, text, reason), status


def shortfall(kind: str, text: str, reason: str = "", tool: str | None = None) -> Shortfall:
    return Shortfall(kind=kind, tool=tool, text=text, reason=reason or text)


def limit_reached(field: str, amount: str) -> Stop:
    text = "The task reached a limit on its size or length, and was stopped."
    return Stop("limit", text, f"The limit of {amount} was reached (Limits.{field}).")
