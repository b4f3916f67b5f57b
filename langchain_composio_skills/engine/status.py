"""How a task went, as a function of its ledger. A task is `completed` when nothing is open."""

from collections import Counter, defaultdict
from collections.abc import Iterator
from typing import NamedTuple

from langchain_composio_skills.engine.ledger import Ledger
from langchain_composio_skills.engine.open_requests import open_requests
from langchain_composio_skills.engine.plans import Plans
from langchain_composio_skills.engine.records import Task
from langchain_composio_skills.engine.repeats import retried
from langchain_composio_skills.engine.shortfalls import Shortfall, Status, shortfall
from langchain_composio_skills.engine.steps import (
    END,
    Bulk,
    Judge,
    ListRead,
    Local,
    OnResults,
    Request,
    Save,
    Step,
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
    shortfalls = [*plans.shortfalls(worked=bool(made)), *ledger.gaps.values(), *_replays(ledger), *_calls(ledger)]
    remarks = list(_remarks(ledger))
    for read, is_open in _short_lists(ledger):
        (shortfalls if is_open else remarks).append(_of_list(read))
    shortfalls += _local_steps(ledger)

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
    """Recipes that stopped, and whose remaining work nobody took up."""
    for replay in ledger.replays.values():
        if replay.owes and replay.stopped:
            steps = [step for step in ledger.steps.values() if _succeeded(step, ledger)]
            later = [step for step in steps if step.turn > replay.turn and not step.origin]
            if not any(step.write or replay.owes == "step" for step in later):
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
        yield shortfall(outcome, f"{name}{many} {_FATES[outcome]}.", reason, tool)


def _remarks(ledger: Ledger) -> Iterator[Shortfall]:
    def remark(kind: str, reason: str, tool: str | None = None) -> Shortfall:
        return Shortfall(kind=kind, tool=tool, text="", reason=reason)

    if any(step.origin == "recovered" for step in ledger.steps.values()):
        yield remark("recovered", "Writes that an earlier attempt at this task had made were not sent again.")
    for step in ledger.steps.values():
        if isinstance(step, Bulk) and step.write and step.rows == 0 and not ledger.requests_of(step):
            yield remark("no_rows", f"{step.tool}: there were no rows, so nothing was sent.", step.tool)
        if isinstance(step, OnResults) and step.source_stop == "enough":
            yield remark("first_items", "SQL was run on only the first items of a list, as many as were asked for.")
    retries = retried(ledger)
    held: Counter[tuple[str, str]] = Counter()
    for step in ledger.call_steps():
        if isinstance(step, Bulk) and step.rows_left_out:
            held[step.tool, "row"] += step.rows_left_out
        elif repeats := sum(bool(r.repeat_of) and r.id not in retries for r in ledger.requests_of(step)):
            held[step.tool, "request"] += repeats
    for (tool, unit), count in held.items():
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
    return Shortfall(kind="incomplete_list", tool=read.tool, text="" if silent else text, reason=reason)
