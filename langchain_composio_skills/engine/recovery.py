"""Brings into a task what it has not seen happen: writes that only the journal knows of, other agents' work, and the
outcome that another worker stored.
"""

import re
from collections.abc import Iterable

from langchain_composio_skills.engine import transitions
from langchain_composio_skills.engine.ledger import Ledger
from langchain_composio_skills.engine.plans import Plans
from langchain_composio_skills.engine.records import Records, new_id
from langchain_composio_skills.engine.steps import Call, Request
from langchain_composio_skills.results import Result
from langchain_composio_skills.text import Json
from langchain_composio_skills.writes.journal import JournalEntry, outcome_of
from langchain_composio_skills.writes.worker import Worker

_REPLIES_KEPT = 10
_BYTES_STORED = 2_000_000


def recover(records: Records, worker: Worker, plans: Plans, *, keep_replies: bool) -> None:
    """Add the writes of lost attempts. A crash can lose the turn that made one, and a retry starts with no turns."""
    ledger = records.ledger
    end_settled_doubts(ledger, worker)
    # A write that is still queued is not lost: sending it finds its entry.
    known = {request.key for request in ledger.requests.values() if request.outcome in (None, "ok", "unknown")}
    entries = worker.journal.entries().items()
    lost = [(key, entry) for key, entry in entries if key not in known and not worker.is_sibling(entry["origin"])]
    for position, (key, entry) in enumerate(lost):
        add_entry(records, plans, key, entry, keep_reply=keep_replies and position < _REPLIES_KEPT)
        records.task["wrote"] = True


def add_entry(
    records: Records, plans: Plans, key: str, entry: JournalEntry, *, keep_reply: bool, may_be_undone: bool = False
) -> None:
    """Put in the ledger a write that an earlier attempt, or an earlier task, made or may have made."""
    step = Call(
        id=new_id(records.thread),
        turn=records.task["turn"],
        origin="carried" if "task" in entry else "recovered",
        tool=entry["tool"],
        arguments=entry["arguments"],
        account=entry["account"],
        write=True,
        in_recipe=entry.get("step"),
        may_be_undone=may_be_undone,
    )
    request = transitions.add_made(records.ledger, step, step.id)
    transitions.give_key(request, key)
    _settle_as(entry, request, records.ledger)
    plans.mark(step.tool, ok=request.outcome == "ok")
    if request.outcome == "ok" and keep_reply:
        records.results.keep(step.id, Result(tool=step.tool, data=entry["data"]), step.arguments)


def end_settled_doubts(ledger: Ledger, worker: Worker) -> None:
    """Follow what a person has said of writes that the ledger has as `unknown`."""
    for request in ledger.requests.values():
        if request.outcome == "unknown" and (entry := worker.journal.settled(request.key or "")):
            _settle_as(entry, request, ledger)


def settle_from_journal(ledger: Ledger, worker: Worker, requests: Iterable[Request]) -> None:
    """Give queued writes the outcome that the journal has for them, since they are to end without being sent."""
    entries = worker.journal.entries()
    doubtful = {request.key for request in ledger.requests.values() if request.outcome == "unknown"}
    for request in requests:
        entry = entries.get(request.key or "")
        if entry and not request.outcome and (entry["state"] == "done" or request.key not in doubtful):
            _settle_as(entry, request, ledger)


def _settle_as(entry: JournalEntry, request: Request, ledger: Ledger) -> None:
    transitions.settle(ledger, request, outcome_of(entry), entry["error"], log_id=entry["log_id"])


def adopt(records: Records, calls: list[Json], results: dict[str, Result]) -> list[str]:
    """Take another agent's results and successful calls into this task. Gives the results' new ids."""
    ledger, ids = records.ledger, {old: new_id(records.thread) for old in results}
    for old, result in results.items():
        records.results.keep(ids[old], result)
    for call in calls:
        old, dot, row = call["id"].partition(".")
        if call["outcome"] == "ok" and old in ids:
            step = Call(
                id=ids[old], turn=0, origin="adopted", tool=call["tool"], arguments=call["arguments"], write=False
            )
            request = transitions.add_made(ledger, step, f"{step.id}{dot}{row}")
            transitions.settle(ledger, request, "ok", log_id=call["log_id"])
    return list(ids.values())


def pack_outcome(records: Records, output: Json) -> Json:
    """The output with this task's results. Past a size, a result is stored empty and says that it is incomplete."""
    room, results = _BYTES_STORED, {}
    for id_, result in reversed(records.results.by_id.items()):
        if int(id_[1:]) >= records.task["first_id"]:
            fits = records.results.facts[id_]["bytes"] <= room
            room -= records.results.facts[id_]["bytes"] * fits
            empty = Result(tool=result["tool"], data=None, items=[], pages=0, complete=False, stop_reason="byte_limit")
            results[id_] = result if fits else empty
    ids = {"first_id": records.task["first_id"], "next_id": records.thread["next_id"]}
    return {"output": output, "results": dict(reversed(results.items())), **ids}


def unpack_outcome(records: Records, stored: Json) -> Json:
    """Put the stored results in place of this task's own, and give the output. Ids move up if they are taken."""
    shift = max(0, records.task["first_id"] - stored["first_id"])

    def moved(id_: str) -> str:
        return re.sub(r"^r(\d+)", lambda number: f"r{int(number[1]) + shift}", id_)

    for id_ in [id_ for id_ in records.results.by_id if int(id_[1:]) >= records.task["first_id"]]:
        records.results.drop(id_)
    for id_, result in stored["results"].items():
        records.results.keep(moved(id_), result)
    records.thread["next_id"] = max(records.thread["next_id"], stored["next_id"] + shift)
    output: Json = stored["output"]
    for key in ("skill_calls", "skill_steps"):
        output[key] = [{**entry, "id": moved(entry["id"])} for entry in output[key]]
    reason = "This task had already been run, so this is its stored outcome, and its writes were not sent again."
    return {**output, "skill_reason": " ".join(filter(None, [output["skill_reason"], reason]))}
