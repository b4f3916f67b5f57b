"""How a task went, from what fell short, what was made and why it stopped."""

from typing import NamedTuple

from langchain_composio_skills.engine.ledger import Ledger, Request
from langchain_composio_skills.engine.shortfalls import Shortfall, Status
from langchain_composio_skills.engine.status import Assessment


class Ending(NamedTuple):
    status: Status
    reason: str | None
    caveats: list[Shortfall]
    """What the user must be told."""


def made_requests(ledger: Ledger) -> list[Request]:
    """The requests that succeeded, or may have."""
    made = (request for request in ledger.requests.values() if request.get("outcome") in ("ok", "unknown"))
    return [request for request in made if ledger.steps[request["step"]].get("origin") != "lookup"]


def ending_of(ledger: Ledger, assessment: Assessment, stop: tuple[Status, Shortfall] | None) -> Ending:
    (shortfalls, remarks), made = assessment, made_requests(ledger)
    status: Status = "failed" if shortfalls else "completed"
    if any(each["kind"] == "previewed" for each in shortfalls):
        status = "needs_approval"
    if stop:
        status, why = stop
        shortfalls = [why, *(each for each in shortfalls if each["reason"] not in why["reason"])]
        # Looking, and then finding that the job cannot be done, is not a part of the job.
        made = [request for request in made if why["kind"] != "not_done" or request.get("key")]
    if status == "failed" and (made or (ledger.lists and not stop)):
        status = "partial"
    reasons = dict.fromkeys(each["reason"] for each in [*shortfalls, *remarks])
    caveats = {each["text"]: each for each in [*shortfalls, *remarks] if each["text"]}
    return Ending(status, " ".join(reasons) or None, list(caveats.values()))
