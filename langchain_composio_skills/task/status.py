"""How a task went, computed from the record and never from what the model says. Doubt counts against `completed`."""

from collections import defaultdict
from collections.abc import Iterator
from typing import NamedTuple

from langchain_composio_skills.paging import STOP_REASONS
from langchain_composio_skills.runtime.run import Run
from langchain_composio_skills.skills.prose import named_apps
from langchain_composio_skills.state import CallRecord
from langchain_composio_skills.task.failures import open_failures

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
    shortfalls = [*run.task["gaps"], *_lost_queries(run), *_failures(run)]
    return Assessment(
        shortfalls=[*shortfalls, *(text for text, serious in lists if serious)],
        caveats=[*shortfalls, *(text for text, _ in lists)],
    )


def _lost_queries(run: Run) -> Iterator[str]:
    queries = run.task["queries"]
    worked = any(call["outcome"] == "ok" for call in run.calls)
    for query in queries:
        apps, later = set(named_apps(query["use_case"])), [q for q in run.live if q["search"] > query["search"]]
        searched_anew = any(not apps or apps & set(named_apps(other["use_case"])) for other in later)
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


def _failures(run: Run) -> Iterator[str]:
    groups: dict[tuple[str, str], list[CallRecord]] = defaultdict(list)
    for call in open_failures(run):
        groups[call["tool"], call["outcome"]].append(call)
    for (tool, outcome), calls in groups.items():
        which = f"{tool} ({len(calls):,} requests)" if len(calls) > 1 else tool
        error = "" if outcome == "rejected" else " ".join((calls[0]["error"] or "").split())[:200]
        if error.startswith("Not sent: "):  # ours, and what follows the first sentence is meant for the model
            error = error.removeprefix("Not sent: ").partition(". ")[0].rstrip(".")
        yield f"{which} {_FATES[outcome]}{f' ({error})' if error else ''}."
