"""Which requests went wrong and were not made good. Each rule reads the ledger, and none reads wording.

| Open | Closed by |
|---|---|
| Any request that went wrong | The same request succeeding; or, unless it is `unknown`, a success that `replaces` it |
| Bad arguments | Also the tool's next call succeeding with the other arguments unchanged, and no fewer rows |
| A write sent back for jumping a step | Also a later success of that tool, one for one |
| A read that found nothing there | Also any later success |
| A held repeat, if another write came between | A later occurrence of it, sent with `again` |

A held repeat is no success, so it closes nothing. The exception is a retry: the first request for a write that a lost
attempt had made. A previewed write closes what it would have closed, and stays open itself.
"""

from collections import defaultdict

from langchain_composio_skills.engine.ledger import Ledger
from langchain_composio_skills.engine.repeats import elements, retried, wanted_repeats
from langchain_composio_skills.engine.steps import Bulk, Call, Request, array_of


def open_requests(ledger: Ledger) -> list[Request]:
    steps = [step for step in ledger.call_steps() if step.origin != "lookup"]
    requests = [request for step in steps for request in ledger.requests_of(step) if request.outcome]
    if all(request.outcome == "ok" for request in requests):
        return []
    retries = retried(ledger)
    successes = [request for request in requests if request.outcome in ("ok", "previewed") or request.id in retries]
    # A request is good if it succeeded or was made good, and it can then make an earlier one good in turn.
    good = {request.id for request in successes} | _succeeded_since(requests, successes)
    good |= _sent_after_jumping(requests, successes, ledger)
    done: list[Call] = []
    """The steps after the one in hand that have a good request, or had no rows."""
    repairs: set[str] = set()
    for position, step in reversed(list(enumerate(steps))):
        own, later = ledger.requests_of(step), steps[position + 1 :]
        wrong = [request for request in own if request.id not in good and request.outcome not in (None, "unknown")]
        good |= _replaced(wrong, step, done)
        if wrong and (array := array_of(step)):
            good |= _sent_in_later_batches(wrong, array, [each for each in later if each.tool == step.tool], ledger)
        if own and own[0].outcome == "invalid" and own[0].cause != "jumped":
            tries = (each for each in _next_tries(step, later) if each.id not in repairs and each in done)
            if repair := next((each for each in tries if _repairs(each, step)), None):
                repairs.add(repair.id)
                good.add(own[0].id)
        if any(request.id in good for request in own) or (not own and step.closed):
            done.append(step)
    closed, wanted = good | _not_found(requests, successes, ledger), wanted_repeats(ledger)
    return [
        request
        for request in requests
        if request.id not in closed or request.outcome == "previewed"
        if request.outcome != "repeat" or request.id in wanted
    ]


def _succeeded_since(requests: list[Request], successes: list[Request]) -> set[str]:
    """Those whose very request succeeded later. A write goes by its key, which tells its occurrences apart."""
    latest: dict[str | None, int] = defaultdict(int)
    for success in successes:
        for name in (success.key, f"any {success.identity}"):
            latest[name] = max(latest[name], success.order)
    sent = (request for request in requests if request.outcome != "repeat")
    return {request.id for request in sent if latest[request.key or f"any {request.identity}"] > request.order}


def _replaced(wrong: list[Request], step: Call, done: list[Call]) -> set[str]:
    """Those that a later step names. A read cannot stand in for a write, and neither can a bulk call with no rows."""
    if not wrong:
        return set()
    able = (later for later in done if not step.write or (later.write and (_size(later) or not _size(step))))
    named = {name for later in able for name in later.replaces or ()}
    return {request.id for request in wrong if named & {request.id, step.id, step.reference}}


def _sent_after_jumping(requests: list[Request], successes: list[Request], ledger: Ledger) -> set[str]:
    jumped = [request for request in requests if request.cause == "jumped"]
    # One that was sent unchanged has used up its own success.
    matched = {request.key for request in jumped} & {request.key for request in successes}
    spare = [request for request in successes if request.key not in matched]
    for request in jumped:
        turn = ledger.step_of(request).turn
        later = (each for each in spare if each.tool == request.tool and ledger.step_of(each).turn > turn)
        if request.key not in matched and (success := next(later, None)):
            spare.remove(success)
            matched.add(request.key)
    return {request.id for request in jumped if request.key in matched}


def _not_found(requests: list[Request], successes: list[Request], ledger: Ledger) -> set[str]:
    """Reads that the app answered with "not found", after which another call succeeded."""
    return {
        request.id
        for request in (requests[: requests.index(successes[-1])] if successes else ())
        if request.cause in ("not_found", "no_such_tool") and request.step != successes[-1].step
        if not ledger.step_of(request).write
    }


def _next_tries(step: Call, later: list[Call]) -> list[Call]:
    """The calls of the step's tool in the next turn that has any."""
    tries = [each for each in later if each.tool == step.tool and each.turn > step.turn]
    return [each for each in tries if each.turn == tries[0].turn and not each.origin]


def _repairs(later: Call, step: Call) -> bool:
    """Whether `later` has every valid argument of `step` unchanged, and leaves out no row and no real argument."""
    kept = later.checked
    unchanged = all(name in kept and value in (None, kept[name]) for name, value in step.checked.items())
    as_much = _size(later) >= _size(step) and (isinstance(later, Bulk) or not isinstance(step, Bulk))
    return unchanged and (as_much or not step.write)


def _size(step: Call) -> int:
    """How many rows a step is known to be for."""
    return step.rows or 0 if isinstance(step, Bulk) else 1


def _sent_in_later_batches(wrong: list[Request], array: str, later: list[Call], ledger: Ledger) -> set[str]:
    """Batches of a `collect` call whose rows have all been sent since, however they were batched then."""
    batches = [request for request in wrong if request.row and request.outcome != "repeat"]
    if not batches:
        return set()
    since = [request for step in later for request in ledger.requests_of(step) if request.outcome == "ok"]
    sent, found = elements(since, batches[0], array), set()
    for batch in batches:
        if (rows := elements([batch], batch, array)) <= sent:
            sent.subtract(rows)
            found.add(batch.id)
    return found
