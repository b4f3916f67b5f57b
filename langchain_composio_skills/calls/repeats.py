"""Recognises a write that this task has made, when the journal cannot because it comes in other words or batches.

A rewording is suspected only where the model has cause to repeat itself: a write that it never saw itself make,
and a bulk call that is still broken. Otherwise a second message to the same person is taken to be meant.
"""

from collections import defaultdict

from langchain_composio_skills.calls import record
from langchain_composio_skills.runtime.run import Run
from langchain_composio_skills.state import Call, CallRecord, Json
from langchain_composio_skills.task.failures import batches, elements, open_failures
from langchain_composio_skills.writes.identity import Targets, address, digest, target
from langchain_composio_skills.writes.journal import JournalEntry

LOOKS_DONE = "Not sent: this task has already made such a write, in other words. Do not try again."


def reworded(run: Run, call: Call, entries: dict[str, JournalEntry]) -> list[str]:
    """The ids of the call's requests that look like rewordings. `entries` are the journal's for this tool."""
    keys = {id_: record.key_of(call, arguments) for id_, arguments in call["requests"].items()}
    marks, repeated = run.task["marks"], set(keys.values())
    done: dict[str, Targets] = defaultdict(Targets)
    """Targets written to, under "" or else under the row or place that must match as well."""
    for entry, told_apart in _suspects(run, call):
        mark = marks[entry["id"]]
        made = entries.get(mark["key"] or "")
        if made and made["account"] == call.get("account") and mark["key"] not in repeated:
            for trait in [""] if told_apart else [mark["row"], mark["place"]]:
                done[trait].add(target(entry["arguments"]))

    def is_repeat(id_: str) -> bool:
        aim = target(call["requests"][id_])
        return any(aim in done[trait] for trait in ["", *call.get("rows", {}).get(id_, ())] if trait in done)

    return [id_ for id_, key in keys.items() if done and key not in entries and is_repeat(id_)]


def made_under_another_name(run: Run, call: Call, entries: dict[str, JournalEntry]) -> str | None:
    """The key of the very same write, made to "#eng" when this one is addressed to that channel's id."""
    if "bulk" in call or record.key_of(call, call["arguments"]) in entries:
        return None
    new = call["arguments"]
    for key, entry in entries.items():
        old = entry["arguments"]
        if entry["state"] == "done" and entry["account"] == call.get("account") and old.keys() == new.keys():
            changed = [name for name in new if old[name] != new[name]]
            if all(name in target(new) and _are_one(run, entry, name, new[name]) for name in changed):
                return key
    return None


def _are_one(run: Run, entry: JournalEntry, name: str, new: object) -> bool:
    """Whether the app's reply, or an item with an id and a name, shows that two addresses are one."""
    both = {address(entry["arguments"][name]), address(new)}
    if len(both) == 1 or (isinstance(entry["data"], dict) and entry["data"].get(name) == new):
        return True
    items = (item for result in run.results.values() for item in result.get("items", ()) if isinstance(item, dict))
    return any({address(item["id"]), address(item["name"])} == both for item in items if item.keys() >= {"id", "name"})


def drop_sent_elements(run: Run, call: Call, array: str, requests: list[Json]) -> int:
    """Take out of gathered requests what suspect calls have already sent in that array, and say how many that was."""
    suspects = {entry["id"] for entry, _ in _suspects(run, call)}
    marks = run.task["marks"]
    earlier = [
        entry
        for entry in batches(run, call["tool"], requests[0], array)
        if entry["id"] in suspects and marks[entry["id"]]["key"] == record.key_of(call, entry["arguments"])
    ]
    sent = elements(earlier, array)
    before = sent.total()
    for arguments in requests if sent else ():
        kept = []
        for element in arguments[array]:
            if sent[key := digest(element)]:
                sent[key] -= 1
            else:
                kept.append(element)
        arguments[array] = kept
    for entry in earlier if sent.total() < before else ():
        marks[entry["id"]]["accounted_for"] = True
    return before - sent.total()


def _suspects(run: Run, call: Call) -> list[tuple[CallRecord, bool]]:
    """This tool's successes that the model may repeat, each with whether its target alone identifies it."""
    marks = run.task["marks"]
    own = [e for e in run.calls if e["tool"] == call["tool"] and e["id"].partition(".")[0] != call["id"]]
    found = [(e, True) for e in own if marks[e["id"]].get("recovered") and not marks[e["id"]].get("accounted_for")]
    bulks = defaultdict(list)
    for entry in own:
        if "row" in marks[entry["id"]]:
            bulks[entry["id"].partition(".")[0]].append(entry)
    if bulks and any(e["id"].partition(".")[0] in bulks for e in open_failures(run)):
        for bulk in bulks.values():
            distinct = len({digest(target(entry["arguments"])) for entry in bulk}) == len(bulk) > 1
            found += [(entry, distinct) for entry in bulk]
    return [(entry, told_apart) for entry, told_apart in found if entry["outcome"] == "ok"]
