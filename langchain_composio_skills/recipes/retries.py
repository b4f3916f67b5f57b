"""A retry of a recipe is exact: it has the first attempt's clock, and each step answers for the writes that it made.

A step's earlier write that it no longer asks for is either gone from its list, as an archived email is, or has become
another write, as a payment of 100 becomes one of 105. What the step had planned tells the two apart.

The other write may be another step's, if the changed data takes another branch. So steps that rest on the same tables
answer for each other: one adds nothing to its plan if an earlier one has lost a write, or if a later one has made any.
And if an earlier one has lost a write, a step that had not finished its plan cannot say that it has now.
"""

from collections.abc import Iterable

from langchain_composio_skills.engine import Engine
from langchain_composio_skills.engine.ledger import calls_among
from langchain_composio_skills.engine.once import key_of
from langchain_composio_skills.engine.shortfalls import shortfall
from langchain_composio_skills.engine.steps import Bulk, Call, Replay, Request, array_of
from langchain_composio_skills.recipes.polls import memory_of
from langchain_composio_skills.recipes.recipe import label, rests_on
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
    """Holds a write step against earlier attempts, and notes its plan for later ones. Raises `Changed`.

    Gives a write that the step has made and no longer asks for.
    """
    name, notes, has_written = name_of(replay, position), engine.worker.notes, engine.worker.journal.entries()
    made, asked = _made_and_asked(engine, replay, position, step, requests)
    plan = notes.recall(name) if has_written or asked else None
    planned, gone, new = set(plan or ()), made.keys() - asked, asked - made.keys()
    lost = brief(made[min(gone)]) if gone else None
    lost_before, made_after = _of_other_steps(engine, replay, position) if has_written else ([], [])
    if new and "once" not in replay.recipe["steps"][position]:  # `once` tells a new item from a changed one
        if lost and not gone | asked <= planned:
            raise Changed(lost)
        if new - planned and (others := [*lost_before, *made_after]):
            raise Changed(others[0])
    if lost_before and (plan is None or planned - asked - made.keys()):
        place = label(position, replay.recipe["steps"][position])
        reason = f"{place} lacks rows that an earlier attempt had, such as that of {lost_before[0]}."
        engine.add_gap(shortfall("not_done", f"Step {position + 1} may have left some items out.", reason))
    elif isinstance(step, Bulk) and (has_written or asked):
        notes.remember(name, sorted(asked | planned))
    return lost


def name_of(replay: Replay, position: int) -> str:
    """For a write. It stays the same if the file gains a step of another tool between two attempts."""
    steps = replay.recipe["steps"]
    alike = sum(each.get("tool") == steps[position]["tool"] for each in steps[:position])
    # A model may call one recipe several times in a task.
    return digest(replay.recipe["name"], replay.inputs if replay.reference else None, steps[position]["tool"], alike)


def _made_and_asked(
    engine: Engine, replay: Replay, position: int, step: Call, requests: list[Request]
) -> tuple[dict[str, Json], set[str]]:
    """By a digest, the arguments of each write that the step has made; and the digests of those that it asks for."""
    entries, array = _entries_of(engine, name_of(replay, position)), array_of(step)
    if isinstance(step, Bulk) and step.once:
        if array:  # its batches leave out the rows that went
            return {}, set()
        memory = memory_of(replay, replay.recipe["steps"][position])
        return {key: e["arguments"] for key, e in entries.items()}, {key_of(memory, [i]) for i in step.items or ()}
    made = {
        part: entry["arguments"]
        for entry in entries.values()
        for part in _parts(entry["tool"], entry["account"], [entry["arguments"]], array)
    }
    return made, _parts(step.tool, step.account, (request.arguments for request in requests), array)


def _of_other_steps(engine: Engine, replay: Replay, position: int) -> tuple[list[str], list[str]]:
    """Among steps that rest on the same tables: writes that earlier ones have lost, and that later ones have made."""
    steps = replay.recipe["steps"]
    tables = rests_on(steps, position)
    near = [at for at, each in enumerate(steps) if "tool" in each and not tables.isdisjoint(rests_on(steps, at))]
    before = calls_among(engine.ledger.steps[id_] for at in near if at < position and (id_ := replay.steps[at]))
    after = (e for at in near if at > position for e in _entries_of(engine, name_of(replay, at)).values())
    return [each.no_longer_asks for each in before if each.no_longer_asks], [brief(e["arguments"]) for e in after]


def _entries_of(engine: Engine, name: str) -> dict[str, JournalEntry]:
    return {key: entry for key, entry in engine.worker.journal.entries().items() if entry.get("step") == name}


def _parts(tool: str, account: str | None, requests: Iterable[Json], array: str | None) -> set[str]:
    """A digest of each request; or with `collect`, of each row, however it is batched."""
    if not array:
        return {digest(tool, account, each) for each in requests}
    return {digest(tool, account, {**each, array: row}) for each in requests for row in each.get(array, ())}
