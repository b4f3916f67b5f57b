"""Exact repeats. Two writes are the same only if tool, account and arguments are equal.

A write that is meant more than once has numbered occurrences, each with its own key in the journal. The numbers
depend only on what this attempt at the task has asked for, so a replay after a crash comes to the same keys.
"""

from collections import Counter, defaultdict
from collections.abc import Collection, Iterator
from itertools import count

from langchain_composio_skills.engine.ledger import Ledger, Request, Step
from langchain_composio_skills.text import digest
from langchain_composio_skills.writes.journal import write_key


def assign_keys(step: Step, ledger: Ledger, made_by_siblings: Collection[str]) -> None:
    """Give each new request its journal key, and hold those that repeat an earlier request."""
    new = [request for request in ledger.unsent(step) if not request.get("key")]
    earlier = [
        r
        for r in ledger.requests.values()
        if r.get("key") and r.get("outcome", "ok") in ("ok", "previewed", "rejected")
    ]
    by_key = {str(request["key"]): request for request in earlier}
    declined = {r["identity"]: r for r in earlier if r.get("outcome") == "rejected"}
    declined |= {
        r["edited_from"]: r for r in ledger.requests.values() if "edited_from" in r and r["step"] != step["id"]
    }

    taken: set[str] = set()
    if step.get("resumes"):  # what is left of its rows is known not to have been sent
        taken = {*by_key, *made_by_siblings}
    elif step.get("again"):
        taken = by_key.keys() - {request["key"] for request in unclaimed(ledger)} | set(made_by_siblings)
    occurrences: dict[str, Iterator[int]] = defaultdict(lambda: count(1))
    for request in new:
        # Rows gathered by `collect` are data: two equal batches are two occurrences.
        numbers = occurrences[request["identity"]] if step.get("again") or step.get("collect") else count(1)
        keys = (write_key(step["tool"], step.get("account"), request["arguments"], number) for number in numbers)
        key = next(key for key in keys if key not in taken)
        ledger.update_request(request, key=key)
        if original := declined.get(request["identity"]) or by_key.get(key):
            ledger.settle(request, "repeat", repeat_of=original["id"])
        by_key.setdefault(key, request)


def unclaimed(ledger: Ledger) -> list[Request]:
    """Writes that an earlier attempt made, and that this attempt has not asked for."""
    claimed = {request.get("repeat_of") for request in ledger.requests.values()}
    claimed.update(id_ for step in ledger.steps.values() for id_ in step.get("resumes", ()))
    recovered = (step for step in ledger.steps.values() if step.get("origin") == "recovered")
    return [
        r for step in recovered for r in ledger.requests_of(step) if r["outcome"] == "ok" and r["id"] not in claimed
    ]


def elements(requests: list[Request], like: Request, array: str) -> Counter[str]:
    """The elements of `array` in those of the requests that differ from `like` in that argument alone."""
    rest = {**like["arguments"], array: None}
    batches = (request for request in requests if {**request["arguments"], array: None} == rest)
    return Counter(digest(element) for request in batches for element in request["arguments"].get(array, ()))
