"""Exact repeats. Two writes are the same only if tool, account and arguments are equal.

A write that is meant more than once has numbered occurrences, each with its own key in the journal. The numbers
depend only on what this attempt at the task has asked for, so a replay after a crash comes to the same keys.
"""

from collections import Counter, defaultdict
from collections.abc import Collection, Iterator
from itertools import count

from langchain_composio_skills.engine.ledger import Ledger, Request, Step, is_bulk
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


def replays(ledger: Ledger) -> set[str]:
    """For each write that an earlier attempt made, the first request of this attempt that asked for it."""
    made = {r["id"] for r in ledger.requests.values() if ledger.steps[r["step"]].get("origin") == "recovered"}
    first: dict[str, Request] = {}
    for request in ledger.requests.values():
        if request.get("repeat_of") in made:
            first.setdefault(request["repeat_of"], request)
    return {request["id"] for request in first.values() if not _asks_for_another(request, ledger)}


def wanted_repeats(ledger: Ledger) -> set[str]:
    """Held repeats that may be meant, and have not been sent since.

    In close, reopen, close, another write came between the two and may have undone the first. The other rows of
    either call are not such writes. A write of an earlier attempt counts from where this attempt replays it.
    """
    replayed = replays(ledger)
    moved = {ledger.requests[id_]["repeat_of"] for id_ in replayed}
    last_made: dict[str, int] = {}
    held: dict[str, list[str]] = defaultdict(list)
    for position, step in enumerate(ledger.steps.values()):
        own = [request for request in ledger.requests_of(step) if step.get("write") and request["id"] not in moved]
        if repeats := [r for r in own if r.get("outcome") == "repeat" and r["id"] not in replayed]:
            last_other = max(map(last_made.__getitem__, last_made.keys() - {r["identity"] for r in own}), default=-1)
            for request in repeats:
                if last_made.get(request["identity"], position) < last_other or _asks_for_another(request, ledger):
                    held[request["identity"]].append(request["id"])
        for request in own:
            if request.get("outcome") in ("ok", "unknown") or request["id"] in replayed:
                last_made[request["identity"]] = position
                held.pop(request["identity"], None)
    return {id_ for ids in held.values() for id_ in ids}


def _asks_for_another(repeat: Request, ledger: Ledger) -> bool:
    """Whether a call with `again` was held for the first occurrence, which only an earlier attempt had asked for."""
    step, original = ledger.steps[repeat["step"]], ledger.requests.get(repeat.get("repeat_of", ""))
    is_first = original and "origin" in ledger.steps[original["step"]] and repeat.get("key") == repeat["identity"]
    return bool(is_first and step.get("again") and not is_bulk(step))


def elements(requests: list[Request], like: Request, array: str) -> Counter[str]:
    """The elements of `array` in those of the requests that differ from `like` in that argument alone."""
    rest = {**like["arguments"], array: None}
    batches = (request for request in requests if {**request["arguments"], array: None} == rest)
    return Counter(digest(element) for request in batches for element in request["arguments"].get(array, ()))
