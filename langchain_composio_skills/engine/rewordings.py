"""Writes that are held on suspicion: they look like ones that were made, though they are not exact repeats.

A rewording is suspected only where the asker has cause to repeat itself: a write that it never saw itself make, and a
bulk call that broke half-way. This is the one place that guesses, so what it holds is `blocked` and never counts as
done. Asking for a held write once more, with `again`, says that it is meant.
"""

import re
from collections import defaultdict
from typing import Any

from langchain_composio_skills.engine.ledger import Ledger, Request, Step, is_bulk
from langchain_composio_skills.engine.open_requests import open_requests
from langchain_composio_skills.engine.repeats import elements, unclaimed
from langchain_composio_skills.text import Json, digest

_PROSE_NAME = re.compile(r"(text|body|subject|message|title|content|comment|summary|description|note)s?$", re.I)

Target = frozenset[tuple[str, str]]


def reworded(step: Step, ledger: Ledger) -> list[Request]:
    """The step's unsent requests that go where a suspect write went."""
    targets: dict[str, _Targets] = defaultdict(_Targets)
    """Under "" those that identify a write by themselves, and the others under the row that must match as well."""
    for request, identifies in _suspects(step, ledger):
        for row in [""] if identifies else request["row"]:
            targets[row].add(target(request["arguments"]))
    if not targets or step.get("resumes"):
        return []
    meant = {r["identity"] for r in ledger.requests.values() if step.get("again") and r.get("cause") == "reworded"}
    return [
        request
        for request in ledger.unsent(step)
        if request["identity"] not in meant
        and any(target(request["arguments"]) in targets[row] for row in ["", *request.get("row", ())] if row in targets)
    ]


def leave_out_sent_rows(step: Step, ledger: Ledger) -> None:
    """Take out of a `collect` call the rows that suspect writes have sent, however those were batched."""
    array, requests = step["collect"], ledger.unsent(step)
    suspects = [request for request, _ in _suspects(step, ledger)]
    suspects += [r for r in ledger.requests.values() if r.get("cause") == "left_out" and r["tool"] == step["tool"]]
    sent = elements(suspects, requests[0], array)
    before = sent.total()
    for request in requests if sent else ():
        kept = []
        for element in request["arguments"][array]:
            if sent[key := digest(element)]:
                sent[key] -= 1
            else:
                kept.append(element)
        arguments = {**request["arguments"], array: kept}
        ledger.update_request(
            request, arguments=arguments, identity=digest(step["tool"], step.get("account"), arguments)
        )
        if not kept:
            ledger.settle(request, "repeat", repeat_of=suspects[0]["id"])
    if left_out := before - sent.total():
        resumed = [request["id"] for request in suspects if elements([request], requests[0], array)]
        ledger.update_step(step, resumes=resumed, rows_left_out=left_out)


def target(arguments: Json) -> Target:
    """Where a write goes: its arguments without wording, flags and blanks."""
    return frozenset(
        (name, ",".join(sorted(map(_address, value))) if isinstance(value, list) else _address(value))
        for name, value in arguments.items()
        if value not in (None, "", []) and not isinstance(value, bool) and not _is_wording(name, value)
    )


def same_target(one: Json, other: Json) -> bool:
    return target(one) <= target(other) or target(other) <= target(one)


def _suspects(step: Step, ledger: Ledger) -> list[tuple[Request, bool]]:
    """This tool's successes that may be asked for again, each with whether its target alone identifies it."""
    alike = [
        s for s in ledger.steps.values() if (s.get("tool"), s.get("account")) == (step["tool"], step.get("account"))
    ]
    ids = {other["id"] for other in alike}
    found = [(request, True) for request in unclaimed(ledger) if request["step"] in ids]
    bulks = {s["id"]: ledger.requests_of(s) for s in alike if is_bulk(s) and s.get("closed")}
    if bulks and any(request["step"] in bulks and "row" in request for request in open_requests(ledger)):
        for requests in bulks.values():
            distinct = len({target(request["arguments"]) for request in requests}) == len(requests) > 1
            found += [(request, distinct) for request in requests if request["outcome"] == "ok"]
    return found


def _is_wording(name: str, value: Any) -> bool:
    """Whether an argument is content, which a model words differently each time, rather than an address."""
    if isinstance(value, list):
        return any(isinstance(item, list | dict) for item in value)
    return isinstance(value, dict) or (isinstance(value, str) and (" " in value or bool(_PROSE_NAME.search(name))))


def _address(value: Any) -> str:
    return str(value).lstrip("#@").casefold()


class _Targets:
    """A set that answers `same_target` without comparing with each member, as two bulk calls of 2,000 rows need."""

    def __init__(self) -> None:
        self._by_names: dict[frozenset[str], set[Target]] = defaultdict(set)

    def add(self, target: Target) -> None:
        self._by_names[frozenset(dict(target))].add(target)

    def __contains__(self, target: Target) -> bool:
        for names, members in self._by_names.items():
            shared = frozenset(item for item in target if item[0] in names)
            if shared in members or (dict(target).keys() < names and any(shared <= member for member in members)):
                return True
        return False
