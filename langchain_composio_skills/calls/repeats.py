"""Recognises a write that this task has made, when the journal cannot because it comes in other words or batches.

Only where the model has cause to repeat itself: a write that it never saw itself make, and a bulk call that went wrong
half-way. Otherwise a second message to the same person is taken to be meant.
"""

import json
from collections import Counter, defaultdict

from langchain_composio_skills.calls import record
from langchain_composio_skills.runtime.run import Run
from langchain_composio_skills.state import Call, CallRecord, Json
from langchain_composio_skills.writes.identity import digest, same_target, target
from langchain_composio_skills.writes.journal import JournalEntry

LOOKS_DONE = "Not sent: this task has already made such a write, in other words. Do not try again."


def reworded(run: Run, call: Call, entries: dict[str, JournalEntry]) -> list[str]:
    """The ids of the call's requests that look like rewordings. `entries` are the journal's for this tool."""
    keys = {id_: record.key_of(call, arguments) for id_, arguments in call["requests"].items()}
    marks, rows = run.task["marks"], call.get("rows", {})
    suspects = {mark["key"] for mark in marks.values() if mark.get("recovered")}
    done_rows: set[str] = set()
    for bulk in _broken_bulk_calls(run, call):
        done = [marks[entry["id"]] for entry in bulk if entry["outcome"] == "ok"]
        done_rows.update(mark["row"] for mark in done if "row" in mark)
        if len({digest(target(entry["arguments"])) for entry in bulk}) == len(bulk):  # targets tell its rows apart
            suspects.update(mark["key"] for mark in done)
    targets = [
        target(entries[key]["arguments"])
        for key in entries.keys() & suspects - set(keys.values())
        if entries[key]["state"] == "done" and entries[key]["account"] == call.get("account")
    ]

    def is_repeat(id_: str) -> bool:
        aim = target(call["requests"][id_])
        return rows.get(id_) in done_rows or any(same_target(aim, other) for other in targets)

    return [id_ for id_, key in keys.items() if (targets or done_rows) and key not in entries and is_repeat(id_)]


def drop_sent_elements(run: Run, call: Call, name: str, requests: list[Json]) -> int:
    """Take out of gathered requests what this task has already sent in that array, and say how many that was."""
    sent: Counter[str] = Counter()
    earlier = [entry for entry in run.calls if entry["tool"] == call["tool"] and entry["outcome"] == "ok"]
    wanted = {_text(element) for arguments in requests for element in arguments[name]} if earlier else set()
    for entry in earlier:
        mark, arguments = run.task["marks"][entry["id"]], entry["arguments"]
        alike = {**arguments, name: None} == {**requests[0], name: None}
        if alike and mark["key"] == record.key_of(call, arguments):
            elements = [_text(element) for element in arguments.get(name, ())]
            sent.update(elements)
            if not wanted.isdisjoint(elements):
                mark.pop("recovered", None)  # accounted for, so it need hold nothing else back
    before = sent.total()
    for arguments in requests if sent else ():
        kept = []
        for element in arguments[name]:
            if sent[text := _text(element)]:
                sent[text] -= 1
            else:
                kept.append(element)
        arguments[name] = kept
    return before - sent.total()


def _broken_bulk_calls(run: Run, call: Call) -> list[list[CallRecord]]:
    bulks = defaultdict(list)
    for entry in run.calls:
        id_, dot, _ = entry["id"].partition(".")
        if dot and entry["tool"] == call["tool"] and id_ != call["id"]:
            bulks[id_].append(entry)
    return [bulk for bulk in bulks.values() if any(entry["outcome"] != "ok" for entry in bulk)]


def _text(element: object) -> str:
    return json.dumps(element, sort_keys=True)
