"""An approval of a bulk call less some of its rows. Rows are numbered from 1, as the approval lists them."""

from collections.abc import Collection
from itertools import count

from langchain_composio_skills.engine import tables
from langchain_composio_skills.engine.ledger import Ledger, Request, Step
from langchain_composio_skills.engine.results import Results
from langchain_composio_skills.text import digest
from langchain_composio_skills.writes.journal import write_key

LEFT_OUT = "The user left this out of the call, so it was not sent."


def leave_out(step: Step, numbers: Collection[int], ledger: Ledger, results: Results) -> None:
    """Reject those rows of the requests that the step's question is about."""
    array, position = step.get("collect"), count(1)
    for request in [ledger.requests[id_] for id_ in (step["question"] or {})["requests"]]:
        rows = [(row, next(position) in numbers) for row in (request["arguments"][array] if array else [None])]
        left, kept = [row for row, out in rows if out], [row for row, out in rows if not out]
        if left:
            rejected = _split(step, request, kept, left, ledger) if kept else request
            ledger.settle(rejected, "rejected", LEFT_OUT, cause="left_out")
            tables.keep_reply(step, rejected, None, results)


def _split(step: Step, batch: Request, kept: list[object], left: list[object], ledger: Ledger) -> Request:
    """Leave a batch with the rows that are kept, which makes it another write. Gives a new request with the rest."""
    tool, account, array = step["tool"], step.get("account"), step["collect"]
    arguments, taken = {**batch["arguments"], array: kept}, {r.get("key") for r in ledger.requests.values()}
    key = next(key for number in count(1) if (key := write_key(tool, account, arguments, number)) not in taken)
    ledger.update_request(batch, arguments=arguments, identity=digest(tool, account, arguments), key=key)
    id_ = f"{step['id']}.{len(ledger.requests_of(step)) + 1}"
    return ledger.add_request(step, id_, {**arguments, array: left}, key=digest(key, "left out"), row=batch["row"])
