"""How a task went, as a function of its ledger. A task is `completed` when nothing is open."""

from collections import Counter, defaultdict
from collections.abc import Iterator
from typing import NamedTuple

from langchain_composio_skills.engine.ledger import END, Ledger, ListRead, Request, is_bulk, is_local
from langchain_composio_skills.engine.open_requests import open_requests
from langchain_composio_skills.engine.repeats import replays
from langchain_composio_skills.engine.shortfalls import Shortfall, shortfall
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


class Assessment(NamedTuple):
    shortfalls: list[Shortfall]
    """What is open."""
    remarks: list[Shortfall]
    """What is worth knowing, though it is not open."""


def assess(ledger: Ledger) -> Assessment:
    assessment = Assessment([*ledger.gaps.values(), *_replays(ledger), *_calls(ledger)], list(_remarks(ledger)))
    for read, is_open in _short_lists(ledger):
        (assessment.shortfalls if is_open else assessment.remarks).append(_of_list(read))
    return assessment


def _replays(ledger: Ledger) -> Iterator[Shortfall]:
    """Recipes that stopped, and whose remaining work nobody took up."""
    for replay in ledger.replays.values():
        if owes := replay.get("owes"):
            steps = [ledger.steps[r["step"]] for r in ledger.requests.values() if r.get("outcome") == "ok"]
            steps += [step for step in ledger.steps.values() if is_local(step) and not step.get("error")]
            later = [step for step in steps if step["turn"] > replay["turn"] and "origin" not in step]
            if not any(step["write"] or owes == "step" for step in later):
                yield replay["stopped"]


def _calls(ledger: Ledger) -> Iterator[Shortfall]:
    groups: dict[tuple[str, str], list[Request]] = defaultdict(list)
    under_way = {request["step"] for request in ledger.requests.values() if request.get("outcome") == "ok"}
    for request in open_requests(ledger):
        # Why the task ended says enough of a call that it never began.
        if request.get("cause") != "task_ended" or request["step"] in under_way:
            groups[request["tool"], request["outcome"]].append(request)
    for (tool, outcome), requests in groups.items():
        asked = sum(len(ledger.requests_of(ledger.steps[id_])) for id_ in {request["step"] for request in requests})
        many = f" ({len(requests):,}{f' of {asked:,}' * (asked > len(requests))} requests)" if asked > 1 else ""
        error = "" if outcome == "rejected" else " ".join((requests[0]["error"] or "").split())[:200].rstrip(".")
        name = "A step" if requests[0].get("cause") == "no_such_tool" else f'"{in_words(tool)}"'
        reason = f"{tool}{many} {_FATES[outcome]}{f' ({error})' if error else ''}."
        yield shortfall(outcome, f"{name}{many} {_FATES[outcome]}.", reason, tool)


def _remarks(ledger: Ledger) -> Iterator[Shortfall]:
    def remark(kind: str, reason: str, tool: str | None = None) -> Shortfall:
        return Shortfall(kind=kind, tool=tool, text="", reason=reason)

    if any(step.get("origin") == "recovered" for step in ledger.steps.values()):
        yield remark("recovered", "Writes that an earlier attempt at this task had made were not sent again.")
    for step in ledger.steps.values():
        if step.get("write") and step.get("rows") == 0 and not ledger.requests_of(step):
            yield remark("no_rows", f"{step['tool']}: there were no rows, so nothing was sent.", step["tool"])
        if step.get("source_stop") == "enough":
            yield remark("first_items", "SQL was run on only the first items of a list, as many as were asked for.")
    replayed = replays(ledger)
    held: Counter[tuple[str, str]] = Counter()
    for step in ledger.steps.values():
        repeats = sum("repeat_of" in r and r["id"] not in replayed for r in ledger.requests_of(step))
        if count := step.get("rows_left_out") or repeats:
            held[step["tool"], "row" if step.get("rows_left_out") else "request"] += count
    for (tool, unit), count in held.items():
        yield remark("repeat", f"{tool}: {counted(count, unit)} repeated what was asked before, and did not go.", tool)


def _short_lists(ledger: Ledger) -> Iterator[tuple[ListRead, bool]]:
    """Lists that are not whole and whose rest was not read, and whether the task rests on them."""
    last_turn = max((step["turn"] for step in ledger.steps.values() if "tool" in step), default=0)
    by_filter = defaultdict(list)
    for read in ledger.lists.values():
        by_filter[read["filter"]].append(read)
    for reads in by_filter.values():
        whole_by = _turn_when_whole(reads)
        for read in reads:
            reason, used = read["stop_reason"], read.get("used")
            if reason in (None, "enough") or read["turn"] <= whole_by:
                continue
            if used or reason not in _ONE_REQUEST:
                yield read, True
            elif all(other["turn"] <= read["turn"] for other in reads):
                # One page that came before other calls may only have been a look-up for them.
                rests_on_it = read["turn"] >= last_turn or is_bulk(ledger.steps[read["step"]])
                if reason == "one_page" or rests_on_it:
                    yield read, reason == "one_page" and rests_on_it


def _turn_when_whole(reads: list[ListRead]) -> int:
    """The last turn in which reads of one list made it whole: in one call, or page by page in any order."""
    reached: set[str | None] = {None}
    leads_to: dict[str | None, set[str | None]] = defaultdict(set)
    turn = -1
    for read in sorted(reads, key=lambda read: read["turn"]):
        start = read.get("start")
        leads_to[start].add(read.get("end"))
        places = [start] if start in reached else []
        while places:
            further = leads_to.pop(places.pop(), set())
            reached |= further
            places += further
        if read["stop_reason"] is None or END in reached:
            turn = read["turn"]
            reached.discard(END)
    return turn


def _of_list(read: ListRead) -> Shortfall:
    count = counted(read["count"], "item")
    reason = f"The list from {read['tool']} is incomplete at {count}: {STOP_REASONS[str(read['stop_reason'])]}."
    # With no sign of more, and nothing that rests on the whole of it, the user need not be told.
    silent = read["stop_reason"] == "unconfirmed" and not read.get("used")
    text = f'The list from "{in_words(read["tool"])}" is incomplete at {count}; there may be more.'
    return Shortfall(kind="incomplete_list", tool=read["tool"], text="" if silent else text, reason=reason)
