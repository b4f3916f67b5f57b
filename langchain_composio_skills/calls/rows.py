"""The outcome of a bulk call: a table with a row per request, and a report for the model."""

from collections import Counter
from typing import Any

from langchain_composio_skills.calls import record
from langchain_composio_skills.model import transcript
from langchain_composio_skills.paging import advance, begin
from langchain_composio_skills.results import Result, fence
from langchain_composio_skills.runtime.run import Run
from langchain_composio_skills.state import Call, CallRecord, Json

_ROWS_REPORTED = 10


def keep(run: Run, call: Call, entry: CallRecord, data: Any) -> None:
    if call["id"] not in run.results:
        empty = Result(tool=call["tool"], data=None, items=[], pages=1, complete=False, stop_reason="interrupted")
        run.keep(call["id"], empty, call={"for_each": call["bulk"]["sql"]})
    row: Json = {"row": int(entry["id"].partition(".")[2]), "outcome": entry["outcome"], "error": entry["error"]}
    row |= {} if call["bulk"]["collect"] else {"arguments": entry["arguments"]}
    run.extend(call["id"], [{**row, "data": data}])
    if not call["write"] and entry["outcome"] == "ok":
        schema, paging = run.thread["tools"][call["tool"]]["schema"], run.settings.paging.get(call["tool"])
        items, progress = advance(begin(schema, entry["arguments"], None, paging), data, set())
        if items is not None and progress["stop_reason"] not in (None, "enough"):
            call["bulk"]["short"] = call["bulk"].get("short", 0) + 1


def close(run: Run, call: Call) -> None:
    entries = record.rows_of(run, call)
    wrong = [entry for entry in entries if entry["outcome"] != "ok"]
    if short := call["bulk"].get("short"):
        call["note"] = f"Only one page was read per row, and {short} of those lists may go on."
        run.task["gaps"].append(f"{call['tool']}: {call['note']}")
    counts = ", ".join(f"{n} {outcome}" for outcome, n in Counter(entry["outcome"] for entry in entries).items())
    lines = [f"{call['id']}: {call['bulk']['rows']} rows; requests: {counts or 'none new'}."]
    lines += [record.failure_text(run, call, entry) for entry in wrong[:1]]
    lines += [f"{e['id']} {e['outcome']}: {fence((e['error'] or '')[:300])}" for e in wrong[1:_ROWS_REPORTED]]
    if call["id"] in run.results:
        # A write's table lists every request, failed or not, so it is whole, and the safe source for a retry.
        reason = "error" if wrong else "source_incomplete" if short else call["bulk"]["stop_reason"]
        reason = None if call["write"] else reason
        run.extend(call["id"], [], complete=reason is None, stop_reason=reason)
        table = f"Table {call['id']} has each request's row, outcome, error and data."
        advice = " Retry only those that are not ok." if wrong else ""
        lines.append(table + advice if call["write"] else transcript.view(run, call["id"]))
    record.finished(run, call, wrong[0] if wrong else None)
    # Marked as an error, a call that mostly worked would invite the model to make all of it again.
    record.close(run, call, "\n".join(lines), error=0 < len(wrong) == len(entries))
