"""A retry of a recipe is exact: it has the first attempt's clock, and each step answers for the writes that it made.

A step's earlier write that it no longer asks for is either gone from its list, as an archived email is, or has become
another write, as a payment of 100 becomes one of 105. What the step had planned tells the two apart.
"""

from collections.abc import Iterable

from langchain_composio_skills.engine import Engine, transitions
from langchain_composio_skills.engine.steps import Call, Request, array_of
from langchain_composio_skills.text import Json, brief, digest


def keep_clock(engine: Engine) -> None:
    """A named task's attempts may share nothing but the store."""
    task, notes = engine.task, engine.worker.notes
    if task["key"].get("is_named") and "now" not in task:
        task["now"] = notes.recall("now") or task["key"]["started"]
        if task["now"] == task["key"]["started"]:
            notes.remember("now", task["now"])


def changed_write(engine: Engine, name: str, step: Call, requests: list[Request]) -> str | None:
    """A write that an earlier attempt at this step made, if the step would now send something else in its place."""
    array, entries = array_of(step), engine.worker.journal.entries().values()
    earlier = [entry for entry in entries if entry.get("step") == name]
    made = {part: e["arguments"] for e in earlier for part in _parts(e["tool"], e["account"], [e["arguments"]], array)}
    asked = _parts(step.tool, step.account, (request.arguments for request in requests), array)
    if not (gone := made.keys() - asked):
        return None
    planned = set(engine.worker.notes.recall(name) or ())
    is_the_rest = gone <= planned and asked <= planned
    return None if is_the_rest or asked <= made.keys() else brief(made[min(gone)])


def note_plan(engine: Engine, name: str, step: Call) -> None:
    transitions.name_in_recipe(step, name)
    requests = (request.arguments for request in engine.ledger.requests_of(step))
    if len(parts := _parts(step.tool, step.account, requests, array_of(step))) > 1 and not step.memory:
        notes = engine.worker.notes
        notes.remember(name, sorted(parts.union(notes.recall(name) or ())))


def _parts(tool: str, account: str | None, requests: Iterable[Json], array: str | None) -> set[str]:
    """A digest of each request; or with `collect`, of each row, however it is batched."""
    if not array:
        return {digest(tool, account, each) for each in requests}
    return {digest(tool, account, {**each, array: row}) for each in requests for row in each.get(array, ())}
