"""A retry of a recipe is exact: it has the first attempt's clock, and each step answers for the writes that it made.

A step's earlier write that it no longer asks for is either gone from its list, as an archived email is, or has become
another write, as a payment of 100 becomes one of 105. What the step had planned tells the two apart.

The other write may be another step's, if the changed data takes another branch. So steps that rest on the same tables
answer for each other: one adds nothing to its plan if an earlier one has lost a write, or if a later one has made any.
"""

from collections.abc import Iterable, Iterator

from langchain_composio_skills.engine import Engine, transitions
from langchain_composio_skills.engine.steps import Bulk, Call, Replay, Request, array_of
from langchain_composio_skills.recipes.recipe import rests_on
from langchain_composio_skills.text import Json, brief, digest
from langchain_composio_skills.writes.journal import JournalEntry


def keep_clock(engine: Engine) -> None:
    """A named task's attempts may share nothing but the store."""
    task, notes = engine.task, engine.worker.notes
    if task["key"].get("is_named") and "now" not in task:
        task["now"] = notes.recall("now") or task["key"]["started"]
        if task["now"] == task["key"]["started"]:
            notes.remember("now", task["now"])


class Changed(ValueError):
    """A retry would send another write in the place of one that was made."""

    def __init__(self, made: str) -> None:
        super().__init__(f"an earlier attempt sent {made}, and this one would send something else in its place")


def compare(engine: Engine, replay: Replay, position: int, step: Call, requests: list[Request]) -> str | None:
    """Gives a write that the step made in an earlier attempt and no longer asks for. Raises `Changed`."""
    if not engine.worker.journal.entries():
        return None
    name, array = name_of(replay, position), array_of(step)
    earlier = _entries_of(engine, name)
    made = {part: e["arguments"] for e in earlier for part in _parts(e["tool"], e["account"], [e["arguments"]], array)}
    asked = _parts(step.tool, step.account, (request.arguments for request in requests), array)
    gone = made.keys() - asked
    lost = brief(made[min(gone)]) if gone else None
    if asked - made.keys():
        planned = set(engine.worker.notes.recall(name) or ())
        if lost and not gone | asked <= planned:
            raise Changed(lost)
        if asked - made.keys() - planned and (other := next(_of_other_branches(engine, replay, position), None)):
            raise Changed(other)
    return lost


def note_plan(engine: Engine, name: str, step: Call, no_longer_asks: str | None) -> None:
    transitions.name_in_recipe(step, name, no_longer_asks)
    requests = (request.arguments for request in engine.ledger.requests_of(step))
    if isinstance(step, Bulk) and (parts := _parts(step.tool, step.account, requests, step.collect)):
        notes = engine.worker.notes
        notes.remember(name, sorted(parts.union(notes.recall(name) or ())))


def name_of(replay: Replay, position: int) -> str:
    """For a write. It stays the same if the file gains a step of another tool between two attempts."""
    steps = replay.recipe["steps"]
    alike = sum(each.get("tool") == steps[position]["tool"] for each in steps[:position])
    # A model may call one recipe several times in a task.
    return digest(replay.recipe["name"], replay.inputs if replay.reference else None, steps[position]["tool"], alike)


def _of_other_branches(engine: Engine, replay: Replay, position: int) -> Iterator[str]:
    """Writes of other steps that this step's new ones may stand in for."""
    steps = replay.recipe["steps"]
    tables = rests_on(steps, position)
    for at, other in enumerate(steps):
        if "tool" not in other or "once" in other or tables.isdisjoint(rests_on(steps, at)):
            continue
        if at > position:
            yield from (brief(entry["arguments"]) for entry in _entries_of(engine, name_of(replay, at)))
        elif at < position and isinstance(step := engine.ledger.steps.get(replay.steps[at] or ""), Call):
            yield from filter(None, [step.no_longer_asks])


def _entries_of(engine: Engine, name: str) -> list[JournalEntry]:
    return [entry for entry in engine.worker.journal.entries().values() if entry.get("step") == name]


def _parts(tool: str, account: str | None, requests: Iterable[Json], array: str | None) -> set[str]:
    """A digest of each request; or with `collect`, of each row, however it is batched."""
    if not array:
        return {digest(tool, account, each) for each in requests}
    return {digest(tool, account, {**each, array: row}) for each in requests for row in each.get(array, ())}
