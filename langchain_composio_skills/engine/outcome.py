"""A finished task's output, stored for workers that are given the same task, and read back into theirs."""

import re
from typing import Any

from langchain_composio_skills.engine.records import Records
from langchain_composio_skills.results import Result
from langchain_composio_skills.text import Json

_BYTES_STORED = 2_000_000


def pack(records: Records, output: Json) -> Json:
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


def unpack(records: Records, stored: Json) -> Json:
    """Put the stored results in place of this task's own, and give the output. Ids move up if they are taken."""
    shift = max(0, records.task["first_id"] - stored["first_id"])

    def moved(id_: str) -> str:
        return re.sub(r"^r(\d+)", lambda number: f"r{int(number[1]) + shift}", id_)

    for id_ in [id_ for id_ in records.results.by_id if int(id_[1:]) >= records.task["first_id"]]:
        records.results.drop(id_)
    for id_, result in stored["results"].items():
        records.results.keep(moved(id_), result)
    records.thread["next_id"] = max(records.thread["next_id"], stored["next_id"] + shift)
    output: dict[str, Any] = stored["output"]
    for key in ("skill_calls", "skill_steps"):
        output[key] = [{**entry, "id": moved(entry["id"])} for entry in output[key]]
    reason = "This task had already been run, so this is its stored outcome, and its writes were not sent again."
    return {**output, "skill_reason": " ".join(filter(None, [output["skill_reason"], reason]))}
