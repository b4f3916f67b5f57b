"""How a task went. It is `completed` when nothing is open. Each rule reads the ledger, and none reads wording.

| Open | Closed by |
|---|---|
| Any request that went wrong | The same request succeeding; or, unless it is `unknown`, a success that `replaces` it |
| A bulk call that was stopped before it had rows | Also the same bulk call, made later |
| Bad arguments | Also the tool's next call succeeding with the other arguments unchanged, and no fewer rows |
| A write sent back for jumping a step | Also a later success of that tool, one for one |
| A read that found nothing there | Also any later success |
| A held repeat, if another write came between | A later occurrence of it, sent with `again` |

A held repeat is no success, so it closes nothing. The exception is a retry: the first request for a write that a lost
attempt had made. A previewed write closes what it would have closed, and stays open itself.
"""

from collections import Counter, defaultdict
from collections.abc import Iterator
from operator import attrgetter
from typing import NamedTuple

from langchain_composio_skills.engine.ledger import Ledger
from langchain_composio_skills.engine.plans import Plans
from langchain_composio_skills.engine.records import Task
from langchain_composio_skills.engine.repeats import elements, retried, wanted_repeats
from langchain_composio_skills.engine.shortfalls import Shortfall, Status, shortfall
from langchain_composio_skills.engine.steps import (
    END,
    Bulk,
    Call,
    Judge,
    ListRead,
    Local,
    OnResults,
    Request,
    Save,
    Step,
    array_of,
)
from langchain_composio_skills.paging import STOP_REASONS
from langchain_composio_skills.text import counted, in_words

_FATES = {
    "failed": "failed",
    "invalid": "was not sent, as the call was invalid",
    "rejected": "was rejected and not sent",
    "blocked": "was blocked",
    "unknown": "may or may not have taken effect; check before repeating it",
    "previewed": "was only previewed, and not sent",
    "repeat": "was not sent a second time, although that may have been meant",
}
_DOUBTS_NAMED = 100
_ONE_REQUEST = ("one_page", "unconfirmed")
"""Stop reasons which mean that the asker wanted no more than one request."""


class Ending(NamedTuple):
    status: Status
    reason: str | None
    caveats: list[Shortfall]
    """What the user must be told."""


def ending_of(ledger: Ledger, plans: Plans, task: Task) -> Ending:
    made = [r for r in ledger.requests.values() if r.outcome in ("ok", "unknown")]
    made = [request for request in made if ledger.step_of(request).origin != "lookup"]
    no_tools, remarks = plans.shortfalls(worked=bool(made)), list(_remarks(ledger))
    if task.get("host_worked"):  # its own tools may have done what we found none for
        no_tools, remarks = [], [*(shortfall(each["kind"], "", each["reason"]) for each in no_tools), *remarks]
    shortfalls = [*no_tools, *ledger.gaps.values(), *_replays(ledger), *_calls(ledger)]
    for read, is_open in _short_lists(ledger):
        (shortfalls if is_open else remarks).append(_of_list(read))
    shortfalls += _local_steps(ledger)
    if "cut_short" in task:
        shortfalls.insert(0, task["cut_short"])

    status: Status = "failed" if shortfalls else "completed"
    if any(each["kind"] == "previewed" for each in shortfalls):
        status = "needs_approval"
    if task["stop"]:
        status, why = task["stop"]
        shortfalls = [why, *(each for each in shortfalls if each["reason"] not in why["reason"])]
        # Looking, and then finding that the job cannot be done, is not a part of the job.
        made = [request for request in made if why["kind"] != "not_done" or request.key]
    if status == "failed" and (made or task.get("helped") or (ledger.lists and not task["stop"])):
        status = "partial"
    reasons = dict.fromkeys(each["reason"] for each in [*shortfalls, *remarks])
    caveats = {each["text"]: each for each in [*shortfalls, *remarks] if each["text"]}
    return Ending(status, " ".join(reasons) or None, list(caveats.values()))


def _replays(ledger: Ledger) -> Iterator[Shortfall]:
    """Recipes that stopped, and whose remaining work nobody took up. One that was refused must itself be run."""
    finished = [replay for replay in ledger.replays.values() if replay.answer is not None and not replay.stopped]
    for replay in ledger.replays.values():
        if replay.owes and replay.stopped:
            later = [step for step in ledger.steps.values() if step.turn > replay.turn and not step.origin]
            went_on = any(_succeeded(step, ledger) and (step.write or replay.owes == "step") for step in later)
            reruns = (each for each in finished if each.turn > replay.turn)
            was_run = any(
                each.recipe["name"] == replay.recipe["name"] and replay.inputs.items() <= each.inputs.items()
                for each in reruns
            )
            anyone_may_go_on = replay.steps and not replay.reserved
            if not (went_on if anyone_may_go_on else was_run or (went_on and replay.drifted)):
                yield replay.stopped


def _succeeded(step: Step, ledger: Ledger) -> bool:
    if isinstance(step, Local):
        return step.closed and not step.error
    return any(request.outcome == "ok" for request in ledger.requests_of(step))


def _local_steps(ledger: Ledger) -> Iterator[Shortfall]:
    steps = list(ledger.steps.values())
    for position, step in enumerate(steps):
        if not (isinstance(step, Local) and step.closed and step.error):
            continue
        if any(_succeeded(later, ledger) and _stands_in(later, step) for later in steps[position + 1 :]):
            continue
        reason = f"{step.label} ({step.id}): {' '.join(step.error.split())[:300]}"
        if isinstance(step, Judge):
            rows = "The rows" if step.unjudged is None else counted(step.unjudged, "row")
            yield shortfall("unjudged", f"{rows} could not be judged.", reason)
        else:
            yield shortfall("not_saved", "A file could not be saved.", reason)


def _stands_in(later: Step, step: Local) -> bool:
    """Whether a later step replaces this one, repeats it, or is the next try of one that never began."""
    if not {step.id, step.reference}.isdisjoint(later.replaces or ()):
        return True
    if isinstance(step, Save) and isinstance(later, Save) and step.sources:
        return later.sources == step.sources
    if isinstance(step, Judge) and isinstance(later, Judge) and step.unjudged is not None:
        return (later.sql, later.instruction, later.fields) == (step.sql, step.instruction, step.fields)
    return type(later) is type(step) and later.turn > step.turn


def _calls(ledger: Ledger) -> Iterator[Shortfall]:
    groups: dict[tuple[str, str], list[Request]] = defaultdict(list)
    under_way = {request.step for request in ledger.requests.values() if request.outcome == "ok"}
    for request in open_requests(ledger):
        # Why the task ended says enough of a call that it never began.
        if request.cause != "task_ended" or request.step in under_way:
            groups[request.tool, str(request.outcome)].append(request)
    for (tool, outcome), requests in groups.items():
        asked = sum(len(ledger.requests_of(ledger.steps[id_])) for id_ in {request.step for request in requests})
        many = f" ({len(requests):,}{f' of {asked:,}' * (asked > len(requests))} requests)" if asked > 1 else ""
        error = "" if outcome == "rejected" else " ".join((requests[0].error or "").split())[:200].rstrip(".")
        name = "A step" if requests[0].cause == "no_such_tool" else f'"{in_words(tool)}"'
        reason = f"{tool}{many} {_FATES[outcome]}{f' ({error})' if error else ''}."
        fate = "was not sent again" if requests[0].cause == "in_doubt" else _FATES[outcome]
        yield shortfall(outcome, f"{name}{many} {fate}.", reason, tool)


def _remarks(ledger: Ledger) -> Iterator[Shortfall]:
    def remark(kind: str, reason: str, tool: str | None = None) -> Shortfall:
        return shortfall(kind, "", reason, tool)

    if any(step.origin == "recovered" for step in ledger.steps.values()):
        yield remark("recovered", "Writes that an earlier attempt at this task had made were not sent again.")
    for tool in {step.tool: None for step in ledger.call_steps() if step.may_be_undone}:
        yield shortfall(
            "repeat", f'"{in_words(tool)}" was done for an earlier message, and was not sent again.', tool=tool
        )
    for replay in (each for each in ledger.replays.values() if each.in_doubt):
        more = f" and {len(replay.in_doubt) - _DOUBTS_NAMED:,} more" * (len(replay.in_doubt) > _DOUBTS_NAMED)
        named = ", ".join(replay.in_doubt[:_DOUBTS_NAMED]) + more
        yield remark("in_doubt", f"In doubt, and left out until their writes are settled: {named}.")
    if any(step.origin == "carried" for step in ledger.steps.values()):
        yield remark("recovered", "Writes that were made for an earlier message were not sent again.")
    for step in ledger.steps.values():
        if isinstance(step, Bulk) and step.write and step.rows == 0 and not step.once and not ledger.requests_of(step):
            yield remark("no_rows", f"{step.tool}: there were no rows, so nothing was sent.", step.tool)
        if isinstance(step, OnResults) and step.source_stop == "enough":
            yield remark("first_items", "SQL was run on only the first items of a list, as many as were asked for.")
    for read in ledger.lists.values():
        if read.used and read.stop_reason == "enough":
            text = f'This counts only the first {counted(read.count, "item")} from "{in_words(read.tool)}".'
            yield shortfall("first_items", f"{text} There may be more.", text, read.tool)
    retries = retried(ledger)
    held: Counter[tuple[str, str]] = Counter()
    waiting: Counter[str] = Counter()
    """By identity, the held repeats that no later request has sent."""
    for step in ledger.call_steps():
        if isinstance(step, Bulk) and step.rows_left_out:
            held[step.tool, "row"] += step.rows_left_out
            continue
        for request in ledger.requests_of(step):
            is_held = bool(request.repeat_of) and request.id not in retries
            change = 1 if is_held else -1 if request.outcome == "ok" and waiting[request.identity] else 0
            waiting[request.identity] += change
            held[step.tool, "request"] += change
    for (tool, unit), count in (+held).items():
        yield remark("repeat", f"{tool}: {counted(count, unit)} repeated what was asked before, and did not go.", tool)


def _short_lists(ledger: Ledger) -> Iterator[tuple[ListRead, bool]]:
    """Lists that are not whole and whose rest was not read, and whether the task rests on them."""
    last_turn = max((step.turn for step in ledger.call_steps()), default=0)
    by_filter = defaultdict(list)
    for read in ledger.lists.values():
        by_filter[read.filter].append(read)
    for reads in by_filter.values():
        whole_by = _turn_when_whole(reads)
        for read in reads:
            reason, used = read.stop_reason, read.used
            if reason in (None, "enough") or read.turn <= whole_by:
                continue
            if used or reason not in _ONE_REQUEST:
                yield read, True
            elif all(other.turn <= read.turn for other in reads):
                # One page that came before other calls may only have been a look-up for them.
                rests_on_it = read.turn >= last_turn or isinstance(ledger.steps[read.step], Bulk)
                if reason == "one_page" or rests_on_it:
                    yield read, reason == "one_page" and rests_on_it


def _turn_when_whole(reads: list[ListRead]) -> int:
    """The last turn in which reads of one list made it whole: in one call, or page by page in any order."""
    reached: set[str | None] = {None}
    leads_to: dict[str | None, set[str | None]] = defaultdict(set)
    turn = -1
    for read in sorted(reads, key=lambda read: read.turn):
        start = read.start
        leads_to[start].add(read.end)
        places = [start] if start in reached else []
        while places:
            further = leads_to.pop(places.pop(), set())
            reached |= further
            places += further
        if read.stop_reason is None or END in reached:
            turn = read.turn
            reached.discard(END)
    return turn


def _of_list(read: ListRead) -> Shortfall:
    count = counted(read.count, "item")
    reason = f"The list from {read.tool} is incomplete at {count}: {STOP_REASONS[str(read.stop_reason)]}."
    # With no sign of more, and nothing that rests on the whole of it, the user need not be told.
    silent = read.stop_reason == "unconfirmed" and not read.used
    text = f'The list from "{in_words(read.tool)}" is incomplete at {count}; there may be more.'
    return shortfall("incomplete_list", "" if silent else text, reason, read.tool)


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
        good |= _replaced(wrong, step, done) | _made_again(wrong, step, done)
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


def _made_again(wrong: list[Request], step: Call, done: list[Call]) -> set[str]:
    """The one request of a bulk call that was stopped before it had rows, if the same call was made later."""
    if not (isinstance(step, Bulk) and wrong and wrong[0].id == step.id):
        return set()
    asked = attrgetter("tool", "account", "arguments", "sql", "collect", "fetch")
    return {step.id} if any(isinstance(later, Bulk) and asked(later) == asked(step) for later in done) else set()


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
