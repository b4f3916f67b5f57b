"""Brings into the ledger what it has not seen happen: writes that only the journal knows of, and other agents' work."""

from langchain_composio_skills.engine.ledger import Step
from langchain_composio_skills.engine.plans import Plans
from langchain_composio_skills.engine.records import Records, new_id
from langchain_composio_skills.results import Result
from langchain_composio_skills.text import Json
from langchain_composio_skills.writes.worker import Worker

REPLIES_KEPT = 10


def recover(records: Records, worker: Worker, plans: Plans, *, keep_replies: bool) -> None:
    """Add the writes of lost attempts. A crash can lose the turn that made one, and a retry starts with no turns."""
    ledger = records.ledger
    # A write that is still queued is not lost: sending it finds its entry.
    known = {r.get("key") for r in ledger.requests.values() if r.get("outcome", "ok") in ("ok", "unknown")}
    entries = worker.journal.entries().items()
    lost = [(key, entry) for key, entry in entries if key not in known and not worker.is_sibling(entry["origin"])]
    for position, (key, entry) in enumerate(lost):
        done, tool, arguments = entry["state"] == "done", entry["tool"], entry["arguments"]
        step = Step(id=new_id(records.thread), tool=tool, arguments=arguments, turn=records.task["turn"], write=True)
        step = ledger.update_step(step, origin="recovered", closed=True, account=entry["account"])
        request = ledger.add_request(step, step["id"], arguments, key=key)
        ledger.settle(request, "ok" if done else "unknown", entry["error"], log_id=entry["log_id"])
        plans.mark(tool, ok=done)
        if done and keep_replies and position < REPLIES_KEPT:
            records.results.keep(step["id"], Result(tool=tool, data=entry["data"]), arguments)
        records.task["wrote"] = True


def settle_from_journal(records: Records, worker: Worker) -> None:
    """Give queued writes the outcome that the journal has for them, since the task ends before they come up."""
    entries = worker.journal.entries()
    doubtful = {
        request.get("key") for request in records.ledger.requests.values() if request.get("outcome") == "unknown"
    }
    for request in records.ledger.requests.values():
        entry = entries.get(request.get("key") or "")
        if entry and "outcome" not in request and (entry["state"] == "done" or request["key"] not in doubtful):
            done = entry["state"] == "done"
            records.ledger.settle(request, "ok" if done else "unknown", entry["error"], log_id=entry["log_id"])


def adopt(records: Records, calls: list[Json], results: dict[str, Result]) -> list[str]:
    """Take another agent's results and successful calls into this task. Gives the results' new ids."""
    ledger, ids = records.ledger, {old: new_id(records.thread) for old in results}
    for old, result in results.items():
        records.results.keep(ids[old], result)
    for call in calls:
        old, dot, row = call["id"].partition(".")
        if call["outcome"] == "ok" and old in ids:
            step = Step(id=ids[old], tool=call["tool"], arguments=call["arguments"], turn=0, write=False)
            step = ledger.update_step(step, origin="adopted", closed=True)
            ledger.settle(
                ledger.add_request(step, f"{ids[old]}{dot}{row}", call["arguments"]), "ok", log_id=call["log_id"]
            )
    return list(ids.values())
