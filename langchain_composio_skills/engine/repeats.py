"""Exact repeats. Two writes are the same only if tool, account and arguments are equal.

A write that is meant more than once has numbered occurrences, each with its own key in the journal. The numbers
depend only on what this attempt at the task has asked for, so a retry after a crash comes to the same keys.
"""

from collections import Counter, defaultdict
from collections.abc import Collection, Iterator
from itertools import count

from langchain_composio_skills.engine import transitions
from langchain_composio_skills.engine.ledger import Ledger
from langchain_composio_skills.engine.steps import FROM_A_JOURNAL, Bulk, Call, Request, array_of
from langchain_composio_skills.text import digest
from langchain_composio_skills.writes.journal import write_key


def assign_keys(step: Call, ledger: Ledger, made_elsewhere: Collection[str]) -> None:
    """Give each new request its journal key, and hold those that repeat an earlier request."""
    new = [request for request in ledger.unsent(step) if not request.key]
    earlier = [r for r in ledger.requests.values() if r.key and r.outcome in (None, "ok", "previewed", "rejected")]
    by_key = {str(request.key): request for request in earlier}
    declined = {request.identity: request for request in earlier if request.outcome == "rejected"}
    declined |= {r.edited_from: r for r in ledger.requests.values() if r.edited_from and r.step != step.id}

    taken: set[str] = set()
    if isinstance(step, Bulk) and step.resumes:  # what is left of its rows is known not to have been sent
        taken = {*by_key, *made_elsewhere}
    elif step.again:
        taken = by_key.keys() - {request.key for request in unclaimed(ledger)} | set(made_elsewhere)
    occurrences: dict[str, Iterator[int]] = defaultdict(lambda: count(1))
    for request in new:
        # Rows gathered by `collect` are data: two equal batches are two occurrences.
        numbers = occurrences[request.identity] if step.again or array_of(step) else count(1)
        keys = (write_key(step.tool, step.account, request.arguments, number) for number in numbers)
        key = next(key for key in keys if key not in taken)
        transitions.give_key(request, key)
        if original := declined.get(request.identity) or by_key.get(key):
            transitions.hold_repeat(ledger, request, original.id)
        by_key.setdefault(key, request)


def unclaimed(ledger: Ledger) -> list[Request]:
    """Writes that an earlier attempt made, and that this attempt has not asked for."""
    claimed = {request.repeat_of for request in ledger.requests.values()}
    claimed.update(id_ for step in ledger.steps.values() if isinstance(step, Bulk) for id_ in step.resumes)
    return [request for request in _recovered(ledger) if request.outcome == "ok" and request.id not in claimed]


def retried(ledger: Ledger) -> set[str]:
    """For each write that an earlier attempt made, the first request of this attempt that asked for it."""
    made = {request.id for request in _recovered(ledger)}
    first: dict[str | None, Request] = {}
    for request in ledger.requests.values() if made else ():
        if request.repeat_of in made:
            first.setdefault(request.repeat_of, request)
    return {request.id for request in first.values() if not _asks_for_another(request, ledger)}


def wanted_repeats(ledger: Ledger) -> set[str]:
    """Held repeats that may be meant, and have not been sent since.

    In close, reopen, close, another write came between the two and may have undone the first. The other rows of
    either call are not such writes. A write of an earlier attempt counts from where this attempt asks for it.
    """
    retries = retried(ledger)
    moved = {ledger.requests[id_].repeat_of for id_ in retries}
    last_made: dict[str, int] = {}
    held: dict[str, list[str]] = defaultdict(list)
    for position, step in enumerate(ledger.steps.values()):
        is_exact = step.memory is not None  # `once` has said what is meant
        own = [r for r in ledger.requests_of(step) if step.write and not is_exact and r.id not in moved]
        if repeats := [request for request in own if request.outcome == "repeat" and request.id not in retries]:
            last_other = max(map(last_made.__getitem__, last_made.keys() - {r.identity for r in own}), default=-1)
            for request in repeats:
                if last_made.get(request.identity, position) < last_other or _asks_for_another(request, ledger):
                    held[request.identity].append(request.id)
        for request in own:
            if request.outcome in ("ok", "unknown") or request.id in retries:
                last_made[request.identity] = position
                held.pop(request.identity, None)
    return {id_ for ids in held.values() for id_ in ids}


def elements(requests: list[Request], like: Request, array: str) -> Counter[str]:
    """The elements of `array` in those of the requests that differ from `like` in that argument alone."""
    rest = {**like.arguments, array: None}
    batches = (request for request in requests if {**request.arguments, array: None} == rest)
    return Counter(digest(element) for request in batches for element in request.arguments.get(array, ()))


def _recovered(ledger: Ledger) -> list[Request]:
    return [r for step in ledger.steps.values() if step.origin in FROM_A_JOURNAL for r in ledger.requests_of(step)]


def _asks_for_another(repeat: Request, ledger: Ledger) -> bool:
    """Whether a call with `again` was held for the first occurrence, which only an earlier attempt had asked for."""
    step, original = ledger.step_of(repeat), ledger.original_of(repeat)
    is_first = original and ledger.step_of(original).origin and repeat.key == repeat.identity
    return bool(is_first and step.again and not isinstance(step, Bulk))
