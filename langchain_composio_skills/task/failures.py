"""Which calls went wrong and were not made good. Doubt leaves a failure open."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterator
from typing import Any

from langchain_composio_skills.runtime.run import Run
from langchain_composio_skills.skills.plan import are_alternatives
from langchain_composio_skills.state import CallRecord
from langchain_composio_skills.writes.identity import address, digest, is_wording, target


def open_failures(run: Run) -> list[CallRecord]:
    """A later go at the same job takes a failed call's place, one for one, and is judged in its stead."""
    marks = run.task["marks"]
    failures = [call for call in run.calls if call["outcome"] != "ok"]
    by_trait = defaultdict(list)
    for call in run.calls if failures else ():
        for trait in _traits(run, call):
            by_trait[trait].append(call)
    # Spent candidates are dropped from the front, which keeps two bulk calls of 2,000 rows linear.
    taken: set[str] = set()
    still_open = []
    for call in failures:
        heir = None
        for trait in _traits(run, call, wanted=True):
            turn, candidates = marks[call["id"]]["turn"], by_trait[trait]
            while candidates and (marks[candidates[0]["id"]]["turn"] <= turn or candidates[0]["id"] in taken):
                del candidates[0]
            heir = heir or next((c for c in candidates if c["id"] not in taken and _is_same_job(run, call, c)), None)
        if heir:
            taken.add(heir["id"])
        elif not _was_worked_round(run, call) and not _sent_in_other_batches(run, call):
            still_open.append(call)
    return still_open


def _traits(run: Run, call: CallRecord, *, wanted: bool = False) -> Iterator[tuple[str, ...]]:
    """What a call can be found by; with `wanted`, what its successor must be found by, best first."""
    mark, tool = run.task["marks"][call["id"]], call["tool"]
    if "row" in mark:
        yield from ((tool, mark["row"]), (tool, digest(target(call["arguments"]))), (tool, mark["place"]))
    if not wanted:
        yield from ((tool, digest(target(call["arguments"]))), (tool,), *([(tool, "bulk")] if mark.get("bulk") else []))
    elif "row" not in mark:
        yield (tool, "bulk") if mark.get("bulk") else (tool,)


def _is_same_job(run: Run, call: CallRecord, later: CallRecord) -> bool:
    if call["outcome"] == "unknown" and later["outcome"] not in ("ok", "unknown"):
        return False
    if later["outcome"] == "blocked" and call["outcome"] in ("failed", "rejected"):
        return False
    old, new = call["arguments"], later["arguments"]
    return not any(_is_other_job(run, call, name, new[name]) for name in old if name in new and old[name] != new[name])


def _is_other_job(run: Run, call: CallRecord, name: str, new: Any) -> bool:
    """A changed value is a correction if it may have been at fault, unless the request or one result offers both."""
    old = call["arguments"][name]
    if isinstance(old, list) and isinstance(new, list):
        dropped = Counter(map(repr, old)) - Counter(map(repr, new))
        return len(new) < len(old) or (bool(dropped) and not (_may_be_at_fault(run, call, name) and len(old) == 1))
    if not (isinstance(old, str) or re.search("id|number", name, re.IGNORECASE)) or address(old) == address(new):
        return False
    request = [str(message.text) for message in run.messages if message.type == "human"][-1:]
    if is_wording(name, old):
        return _offers_both(request, old, new)
    if not _may_be_at_fault(run, call, name) or _offers_both(request, old, new):
        return True
    results = [entry["text"] for entry in run.task["transcript"] if not entry.get("error")]
    # A result has a line per item. On one line they are two names for one thing, such as a channel and its id.
    return _offers_both(results, old, new) and not _offers_both("\n".join(results).splitlines(), old, new)


def _offers_both(sources: list[str], old: Any, new: Any) -> bool:
    patterns = [re.compile(rf"(?<![\w-]){re.escape(address(value))}(?![\w-])", re.IGNORECASE) for value in (old, new)]
    return any(all(pattern.search(source) for pattern in patterns) for source in sources)


def _may_be_at_fault(run: Run, call: CallRecord, argument: str) -> bool:
    mark = run.task["marks"][call["id"]]
    if mark.get("jumped"):
        return any(not run.task["marks"][later["id"]]["key"] for later in _later_successes(run, call))
    if call["outcome"] == "invalid":
        return f"{argument}:" in (call["error"] or "")
    return call["outcome"] == "rejected" or mark.get("misaddressed", False)


def _was_worked_round(run: Run, call: CallRecord) -> bool:
    """Whether another tool did the job: any, for a tool that does not exist, or the plan's alternative to a read."""
    mark = run.task["marks"][call["id"]]
    if mark["key"] or "row" in mark or call["outcome"] not in ("failed", "invalid"):
        return False
    tools = {later["tool"] for later in _later_successes(run, call)} - {call["tool"]}
    if call["tool"] not in run.thread["tools"]:
        return bool(tools)
    return any(are_alternatives(query["steps"], call["tool"], tool) for query in run.live for tool in tools)


def _later_successes(run: Run, call: CallRecord) -> Iterator[CallRecord]:
    marks = run.task["marks"]
    return (c for c in run.calls if c["outcome"] == "ok" and marks[c["id"]]["turn"] > marks[call["id"]]["turn"])


def _sent_in_other_batches(run: Run, call: CallRecord) -> bool:
    name = run.task["marks"][call["id"]].get("array")
    if not name or call["outcome"] == "unknown":
        return False
    done = batches(run, call["tool"], call["arguments"], name)
    return elements([call], name) <= elements(done, name)


def batches(run: Run, tool: str, arguments: dict[str, Any], array: str) -> list[CallRecord]:
    """The successful calls that differ from these arguments in one array alone."""
    rest = {**arguments, array: None}
    return [
        c for c in run.calls if c["tool"] == tool and c["outcome"] == "ok" and {**c["arguments"], array: None} == rest
    ]


def elements(calls: list[CallRecord], array: str) -> Counter[str]:
    return Counter(digest(element) for call in calls for element in call["arguments"].get(array, ()))
