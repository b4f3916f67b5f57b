"""Which requests went wrong and were not made good. Each rule reads the ledger, and none reads wording.

| Open | Closed by |
|---|---|
| Any request that went wrong | The same request succeeding; or, unless it is `unknown`, a success that `replaces` it |
| Bad arguments | Also the tool's next call succeeding with the other arguments unchanged, and no fewer rows |
| A write sent back for jumping a step | Also a later success of that tool, one for one |
| A read that found nothing there | Also any later success |
| A held repeat, if another write came between | A later occurrence of it, sent with `again` |

A held repeat is no success, so it closes nothing. The exception is a replay: the first request for a write that a lost
attempt had made. A previewed write closes what it would have closed, and stays open itself.
"""

from collections import defaultdict

from langchain_composio_skills.engine.ledger import Ledger, Request, Step, is_bulk
from langchain_composio_skills.engine.repeats import elements, replays, wanted_repeats


def open_requests(ledger: Ledger) -> list[Request]:
    steps = [step for step in ledger.steps.values() if step.get("origin") != "lookup" and "tool" in step]
    requests = [request for step in steps for request in ledger.requests_of(step) if "outcome" in request]
    if all(request["outcome"] == "ok" for request in requests):
        return []
    replayed = replays(ledger)
    successes = [r for r in requests if r["outcome"] in ("ok", "previewed") or r["id"] in replayed]
    # A request is good if it succeeded or was made good, and it can then make an earlier one good in turn.
    good = {request["id"] for request in successes} | _succeeded_since(requests, successes)
    good |= _sent_after_jumping(requests, successes, ledger)
    done: list[Step] = []
    """The steps after the one in hand that have a good request, or had no rows."""
    repairs: set[str] = set()
    for position, step in reversed(list(enumerate(steps))):
        own, later = ledger.requests_of(step), steps[position + 1 :]
        wrong = [r for r in own if r["id"] not in good and r.get("outcome", "unknown") != "unknown"]
        good |= _replaced(wrong, step, done)
        if wrong and step.get("collect"):
            good |= _sent_in_later_batches(wrong, step, later, ledger)
        if own and own[0].get("outcome") == "invalid" and own[0].get("cause") != "jumped":
            tries = (each for each in _next_tries(step, later) if each["id"] not in repairs and each in done)
            if repair := next((each for each in tries if _repairs(each, step)), None):
                repairs.add(repair["id"])
                good.add(own[0]["id"])
        if any(request["id"] in good for request in own) or (not own and step.get("closed")):
            done.append(step)
    closed, wanted = good | _not_found(requests, successes, ledger), wanted_repeats(ledger)
    return [
        request
        for request in requests
        if request["id"] not in closed or request["outcome"] == "previewed"
        if request["outcome"] != "repeat" or request["id"] in wanted
    ]


def _succeeded_since(requests: list[Request], successes: list[Request]) -> set[str]:
    """Those whose very request succeeded later. A write goes by its key, which tells its occurrences apart."""
    latest: dict[str | None, int] = defaultdict(int)
    for success in successes:
        for name in (success.get("key"), f"any {success['identity']}"):
            latest[name] = max(latest[name], success["order"])
    sent = (request for request in requests if request["outcome"] != "repeat")
    return {r["id"] for r in sent if latest[r.get("key") or f"any {r['identity']}"] > r["order"]}


def _replaced(wrong: list[Request], step: Step, done: list[Step]) -> set[str]:
    """Those that a later step names. A read cannot stand in for a write, and neither can a bulk call with no rows."""
    if not wrong:
        return set()
    able = (later for later in done if not step["write"] or (later["write"] and (_size(later) or not _size(step))))
    named = {name for later in able for name in later.get("replaces") or ()}
    return {request["id"] for request in wrong if named & {request["id"], step["id"], step.get("reference")}}


def _sent_after_jumping(requests: list[Request], successes: list[Request], ledger: Ledger) -> set[str]:
    jumped = [request for request in requests if request.get("cause") == "jumped"]
    # One that was sent unchanged has used up its own success.
    matched = {request.get("key") for request in jumped} & {request.get("key") for request in successes}
    spare = [request for request in successes if request.get("key") not in matched]
    for request in jumped:
        turn = ledger.steps[request["step"]]["turn"]
        later = (r for r in spare if r["tool"] == request["tool"] and ledger.steps[r["step"]]["turn"] > turn)
        if request.get("key") not in matched and (success := next(later, None)):
            spare.remove(success)
            matched.add(request.get("key"))
    return {request["id"] for request in jumped if request.get("key") in matched}


def _not_found(requests: list[Request], successes: list[Request], ledger: Ledger) -> set[str]:
    """Reads that the app answered with "not found", after which another call succeeded."""
    return {
        request["id"]
        for request in (requests[: requests.index(successes[-1])] if successes else ())
        if request.get("cause") in ("not_found", "no_such_tool") and request["step"] != successes[-1]["step"]
        if not ledger.steps[request["step"]]["write"]
    }


def _next_tries(step: Step, later: list[Step]) -> list[Step]:
    """The calls of the step's tool in the next turn that has any."""
    tries = [each for each in later if each["tool"] == step["tool"] and each["turn"] > step["turn"]]
    return [each for each in tries if each["turn"] == tries[0]["turn"] and "origin" not in each]


def _repairs(later: Step, step: Step) -> bool:
    """Whether `later` has every valid argument of `step` unchanged, and leaves out no row and no real argument."""
    kept = later.get("checked", {})
    unchanged = all(name in kept and value in (None, kept[name]) for name, value in step.get("checked", {}).items())
    as_much = _size(later) >= _size(step) and (is_bulk(later) or not is_bulk(step))
    return unchanged and (as_much or not step["write"])


def _size(step: Step) -> int:
    """How many rows a step is known to be for."""
    return step.get("rows", 0) if is_bulk(step) else 1


def _sent_in_later_batches(wrong: list[Request], step: Step, later: list[Step], ledger: Ledger) -> set[str]:
    """Batches of a `collect` call whose rows have all been sent since, however they were batched then."""
    batches = [request for request in wrong if "row" in request and request["outcome"] != "repeat"]
    if not batches:
        return set()
    since = (request for each in later if each["tool"] == step["tool"] for request in ledger.requests_of(each))
    sent = elements([request for request in since if request.get("outcome") == "ok"], batches[0], step["collect"])
    found = set()
    for batch in batches:
        if (rows := elements([batch], batch, step["collect"])) <= sent:
            sent.subtract(rows)
            found.add(batch["id"])
    return found
