"""Which requests went wrong and were not made good. Each rule reads the ledger, and none reads wording.

| Open | Closed by |
|---|---|
| Any request that went wrong | The same request succeeding; or, unless it is `unknown`, a success that `replaces` it |
| Bad arguments | Also the tool's next call succeeding with the other arguments unchanged |
| A write sent back for jumping a step | Also a later success of that tool, one for one |
| A read that found nothing there | Also any later success |
| A held repeat, if another write came between | A later occurrence of it, sent with `again` |
"""

from collections import Counter, defaultdict

from langchain_composio_skills.engine.ledger import Ledger, Request, Step, is_bulk
from langchain_composio_skills.engine.repeats import elements


def open_requests(ledger: Ledger) -> list[Request]:
    steps = [step for step in ledger.steps.values() if step.get("origin") != "lookup" and "tool" in step]
    requests = [request for step in steps for request in ledger.requests_of(step) if "outcome" in request]
    successes = [request for request in requests if request["outcome"] == "ok"]
    if len(successes) == len(requests):
        return []
    # A request is in good standing if it succeeded or was made good, so that it can make an earlier one good in turn.
    good = {request["id"] for request in successes}
    good |= _succeeded_since(requests, ledger) | _sent_after_jumping(requests, ledger)
    answered = {request["id"] for request in _not_found(requests, ledger)}
    replaced: dict[str, bool] = {}
    """By the name given in `replaces`, whether a write replaced it."""
    repairs: set[str] = set()
    for position, step in reversed(list(enumerate(steps))):
        own = [request for request in ledger.requests_of(step) if "outcome" in request]
        wrong = [request for request in own if request["id"] not in good and request["outcome"] != "unknown"]
        for request in wrong:
            names = (request["id"], step["id"], step.get("reference"))
            # A read cannot stand in for a write.
            if any(name in replaced and (replaced[name] or not step.get("write")) for name in names):
                good.add(request["id"])
        if wrong and step.get("collect"):
            good |= _sent_in_later_batches(wrong, step, steps[position + 1 :], ledger)
        if own and own[0]["outcome"] == "invalid" and own[0].get("cause") != "jumped":
            tries = [each for each in _next_tries(step, steps[position + 1 :]) if each["id"] not in repairs]
            if repair := next((each for each in tries if _repairs(each, step) and _is_good(each, good, ledger)), None):
                repairs.add(repair["id"])
                good.add(own[0]["id"])
        if _is_good(step, good, ledger):
            for name in step.get("replaces") or ():
                replaced[name] = replaced.get(name, False) or step["write"]
    undone = _repeats_after_other_writes(requests, ledger)
    return [
        request
        for request in requests
        if request["id"] not in good and request["id"] not in answered
        if request["outcome"] != "repeat" or request["id"] in undone
    ]


def _is_good(step: Step, good: set[str], ledger: Ledger) -> bool:
    """Whether a step did something. Those of its requests that did not are open in their own right."""
    requests = ledger.requests_of(step)
    no_rows = not requests and step.get("closed", False)
    return no_rows or any(request["id"] in good or request.get("repeat_of") in good for request in requests)


def _succeeded_since(requests: list[Request], ledger: Ledger) -> set[str]:
    """Those whose very request succeeded later. For a held repeat, that is any later occurrence."""
    latest: dict[str | None, int] = defaultdict(int)
    for request in requests:
        for name in (request.get("key"), f"any {request['identity']}") if request["outcome"] == "ok" else ():
            latest[name] = max(latest[name], request["order"])

    def same(request: Request) -> str | None:
        return request["key"] if request.get("key") and request["outcome"] != "repeat" else f"any {request['identity']}"

    return {request["id"] for request in requests if latest[same(request)] > request["order"]}


def _sent_after_jumping(requests: list[Request], ledger: Ledger) -> set[str]:
    jumped = [request for request in requests if request.get("cause") == "jumped"]
    successes = [request for request in requests if request["outcome"] == "ok"] if jumped else []
    # One that was sent unchanged has used up its own success.
    matched = {request["identity"] for request in jumped} & {request["identity"] for request in successes}
    spare = [request for request in successes if request["identity"] not in matched]
    for request in jumped:
        turn = ledger.steps[request["step"]]["turn"]
        later = (r for r in spare if r["tool"] == request["tool"] and ledger.steps[r["step"]]["turn"] > turn)
        if request["identity"] not in matched and (success := next(later, None)):
            spare.remove(success)
            matched.add(request["identity"])
    return {request["id"] for request in jumped if request["identity"] in matched}


def _not_found(requests: list[Request], ledger: Ledger) -> list[Request]:
    """Reads that the app answered with "not found", after which another call succeeded."""
    last = next((position for position in reversed(range(len(requests))) if requests[position]["outcome"] == "ok"), 0)
    return [
        request
        for request in requests[:last]
        if request.get("cause") in ("not_found", "no_such_tool") and request["step"] != requests[last]["step"]
        if not ledger.steps[request["step"]]["write"]
    ]


def _next_tries(step: Step, later: list[Step]) -> list[Step]:
    """The calls of the step's tool in the next turn that has any."""
    tries = [each for each in later if each["tool"] == step["tool"] and each["turn"] > step["turn"]]
    return [each for each in tries if each["turn"] == tries[0]["turn"] and "origin" not in each]


def _repairs(later: Step, step: Step) -> bool:
    """Whether `later` has every valid argument of `step` unchanged, and leaves out no real one that was at fault."""
    kept = later.get("checked", {})
    unchanged = all(name in kept and value in (None, kept[name]) for name, value in step.get("checked", {}).items())
    return unchanged and (is_bulk(later) or not (is_bulk(step) and step["write"]))


def _sent_in_later_batches(wrong: list[Request], step: Step, later: list[Step], ledger: Ledger) -> set[str]:
    """Batches of a `collect` call whose rows have all been sent since, however they were batched then."""
    batches = [request for request in wrong if "row" in request and request["outcome"] != "repeat"]
    done = [
        r
        for each in later
        if each["tool"] == step["tool"]
        for r in ledger.requests_of(each)
        if r.get("outcome") == "ok"
    ]
    sent = elements(done, batches[0], step["collect"]) if batches else Counter()
    found = set()
    for batch in batches:
        if (rows := elements([batch], batch, step["collect"])) <= sent:
            sent.subtract(rows)
            found.add(batch["id"])
    return found


def _repeats_after_other_writes(requests: list[Request], ledger: Ledger) -> set[str]:
    """Close, reopen, close: held repeats that may be meant, since another write may have undone the first.

    The other rows of either call are not such writes, and a write from before a crash is being asked for only now.
    """
    found, made = set(), [r for r in requests if r.get("key") and r["outcome"] in ("ok", "unknown")]
    position = {step: number for number, step in enumerate(ledger.steps)}
    latest = {id_: [r for r in made if position[r["step"]] < position[id_]] for id_ in _repeating_steps(requests)}
    for id_, before in latest.items():
        own = ledger.requests_of(ledger.steps[id_])
        asked, last_made = {r["identity"] for r in own}, {r["identity"]: r["step"] for r in before}
        others = [r["step"] for r in before if r["identity"] not in asked and "origin" not in ledger.steps[r["step"]]]
        for request in own if others else ():
            first = last_made.get(request["identity"]) if request.get("outcome") == "repeat" else None
            if first and "origin" not in ledger.steps[first] and position[others[-1]] > position[first]:
                found.add(request["id"])
    return found


def _repeating_steps(requests: list[Request]) -> set[str]:
    return {request["step"] for request in requests if request["outcome"] == "repeat"}
