"""How a task went, computed from the record and never from what the model says. Doubt counts against `completed`."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterator
from typing import Any, NamedTuple

from langchain_composio_skills.paging import STOP_REASONS
from langchain_composio_skills.runtime.run import Run
from langchain_composio_skills.skills.plan import are_alternatives
from langchain_composio_skills.state import CallRecord
from langchain_composio_skills.writes.identity import is_wording

_FATES = {
    "failed": "failed",
    "invalid": "was not sent, as the call was invalid",
    "rejected": "was rejected and not sent",
    "blocked": "was blocked",
    "unknown": "may or may not have taken effect; check before repeating it",
}


class Assessment(NamedTuple):
    shortfalls: list[str]
    """Why the task is not `completed`."""
    caveats: list[str]
    """What the final message must say: the shortfalls, and lists that were read only in part."""


def assess(run: Run) -> Assessment:
    lists = list(_short_lists(run))
    shortfalls = [*run.task["gaps"], *_lost_queries(run), *_open_failures(run)]
    return Assessment(
        shortfalls=[*shortfalls, *(text for text, serious in lists if serious)],
        caveats=[*shortfalls, *(text for text, _ in lists)],
    )


def _lost_queries(run: Run) -> Iterator[str]:
    queries = run.task["queries"]
    worked = any(call["outcome"] == "ok" for call in run.calls)
    for query in queries:
        searched_anew = any(other["search"] > query["search"] for other in run.live)
        if query["stage"] == "dead" and not searched_anew:
            yield f'No tools were found for "{query["use_case"]}": {query["error"]}.'
        elif query["stage"] == "live" and query["error"] and not worked:
            yield f'For "{query["use_case"]}", {query["error"]}.'


def _short_lists(run: Run) -> Iterator[tuple[str, bool]]:
    """Lists that are not whole and were not read again in full, and whether that falls short of the task."""
    lists, marks = run.task["lists"], run.task["marks"]
    last_call = max((mark["turn"] for mark in marks.values()), default=0)
    reasons = {id_: run.results[id_]["stop_reason"] for id_ in lists}
    for id_, watch in lists.items():
        reason = reasons[id_]
        later = [reasons[i] for i, w in lists.items() if w["filter"] == watch["filter"] and w["turn"] > watch["turn"]]
        if reason in (None, "enough") or None in later or (later and not watch["queried"] and _is_glance(reason)):
            continue
        result = run.results[id_]
        count = len(result["items"])
        text = f"The list from {result['tool']} is incomplete at {count:,} item{'s' * (count != 1)}: "
        text += f"{STOP_REASONS[str(reason)]}."
        if watch["queried"] or not _is_glance(reason):
            yield text, True
        elif watch["turn"] >= last_call:  # the answer rests on it
            yield text, reason == "one_page"
        elif reason == "one_page":  # it may only have been a look-up for the next call
            yield text, False


def _is_glance(reason: str | None) -> bool:
    """Whether the model itself asked for no more than one request."""
    return reason in ("one_page", "unconfirmed")


def _open_failures(run: Run) -> Iterator[str]:
    """Calls that went wrong and that no later call took the place of, grouped by tool and outcome."""
    marks = run.task["marks"]
    groups: dict[tuple[str, str], list[CallRecord]] = defaultdict(list)
    taken: set[str] = set()
    for call in run.calls:
        if call["outcome"] == "ok":
            continue
        turn = marks[call["id"]]["turn"]
        if _sent_in_other_batches(run, call):
            continue
        later = (c for c in run.calls if marks[c["id"]]["turn"] > turn and c["id"] not in taken)
        heir = next((other for other in later if _replaces(run, call, other)), None)
        if heir is None:
            groups[call["tool"], call["outcome"]].append(call)
        elif heir["tool"] == call["tool"]:
            taken.add(heir["id"])
    for (tool, outcome), calls in groups.items():
        which = f"{tool} ({len(calls):,} requests)" if len(calls) > 1 else tool
        error = "" if outcome == "rejected" else " ".join((calls[0]["error"] or "").split())[:200]
        yield f"{which} {_FATES[outcome]}{f' ({error})' if error else ''}."


def _sent_in_other_batches(run: Run, call: CallRecord) -> bool:
    """Whether every element of a gathered request went out in requests that succeeded."""
    name = run.task["marks"][call["id"]].get("array")
    if not name or call["outcome"] == "unknown":
        return False
    rest = {**call["arguments"], name: None}
    done = [c["arguments"] for c in run.calls if c["tool"] == call["tool"] and c["outcome"] == "ok"]
    sent = Counter(repr(element) for each in done if {**each, name: None} == rest for element in each.get(name, ()))
    return Counter(map(repr, call["arguments"][name])) <= sent


def _replaces(run: Run, call: CallRecord, later: CallRecord) -> bool:
    """Whether a later call is another go at the same job. It is then judged in its place."""
    if call["outcome"] == "unknown" and later["outcome"] not in ("ok", "unknown"):
        return False
    if later["tool"] != call["tool"]:
        if later["outcome"] != "ok" or run.task["marks"][call["id"]]["key"]:
            return False
        invented = call["outcome"] == "invalid" and call["tool"] not in run.thread["tools"]
        return invented or any(are_alternatives(query["steps"], call["tool"], later["tool"]) for query in run.live)
    old, new = call["arguments"], later["arguments"]
    if "." in call["id"] and "." in later["id"]:  # rows of a bulk call differ by nature
        row, later_row = (run.task["marks"][each["id"]].get("row") for each in (call, later))
        return old == new or (row is not None and row == later_row)
    return not any(_is_other_job(run, call, name, new[name]) for name in old.keys() & new.keys())


def _is_other_job(run: Run, call: CallRecord, name: str, new: Any) -> bool:
    """A changed address is a correction if it may have been at fault, unless the request or one result offers both."""
    old = call["arguments"][name]
    if isinstance(old, list) and isinstance(new, list):
        return len(new) < len(old)
    is_address = isinstance(old, str) or bool(re.search("id|number", name, re.IGNORECASE))
    old, new = str(old).casefold(), str(new).casefold()
    if not is_address or is_wording(name, old) or old in new or new in old:
        return False
    if not _may_be_at_fault(run, call, name):
        return True
    sources = [str(message.text) for message in run.messages if message.type == "human"][-1:]
    sources += [entry["text"] for entry in run.task["transcript"] if not entry.get("error")]
    return any(old in source and new in source for source in map(str.casefold, sources))


def _may_be_at_fault(run: Run, call: CallRecord, argument: str) -> bool:
    marks = run.task["marks"]
    if marks[call["id"]].get("jumped"):
        reads = [marks[each["id"]] for each in run.calls if each["outcome"] == "ok" and not marks[each["id"]]["key"]]
        return any(read["turn"] > marks[call["id"]]["turn"] for read in reads)
    if call["outcome"] == "invalid":
        return f"{argument}:" in (call["error"] or "")
    return call["outcome"] == "rejected" or marks[call["id"]].get("misaddressed", False)
