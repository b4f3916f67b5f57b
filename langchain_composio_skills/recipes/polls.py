"""A recipe's steps with `once`, from the recipe's side. `writes/marks.py` says how items are remembered."""

from itertools import islice

from langchain_composio_skills.engine import Engine, transitions
from langchain_composio_skills.engine.ledger import Ledger
from langchain_composio_skills.engine.once import items_of, key_of
from langchain_composio_skills.engine.shortfalls import shortfall
from langchain_composio_skills.engine.steps import Replay, Step, WithSql, array_of
from langchain_composio_skills.engine.transitions import Selection
from langchain_composio_skills.text import Json, brief, counted, digest


def memory_of(replay: Replay, step: Json) -> str:
    return digest(_job_of(replay), step["id"])


def _job_of(replay: Replay) -> list[object]:
    """An input that is null is as good as absent, so a recipe can gain an optional one and keep its memory."""
    return [replay.recipe["name"], {name: value for name, value in replay.inputs.items() if value is not None}]


def only_new(
    engine: Engine, replay: Replay, step: Json, found: Selection, *, writes: bool
) -> tuple[list[str], Selection]:
    """The items that the step is to handle now, and their rows. In a baseline there are none."""
    column, memory = step["once"], memory_of(replay, step)
    rows = dict(zip(items_of(found.rows, column), found.rows, strict=True))
    new, in_doubt = _new(engine, memory, list(rows), step, writes=writes)
    # A poll that finds nothing stores nothing. A doubt may be only another run's write in flight.
    if (new or in_doubt) and not replay.lease:
        transitions.take_turns(replay, digest(engine.once.user_id, _job_of(replay)))
        engine.take_lease()
        new, _ = _new(engine, memory, list(rows), step, writes=writes)
    if replay.baseline or not writes:
        transitions.find_items(replay, memory, new)
    new = [] if replay.baseline else new
    selection = found._replace(rows=[rows[item] for item in new])
    is_kept = "tool" not in step or (not writes and engine.catalog.schema(step["tool"]).has_argument(column))
    return new, selection if is_kept else selection.without(column)


def _new(engine: Engine, memory: str, items: list[str], step: Json, *, writes: bool) -> tuple[list[str], bool]:
    """What this very task has handled stays in, since a retry's later steps need those rows. It is not sent again."""
    taken, task = engine.once.marks(memory).taken(items), engine.worker.journal.task
    # In other batches a row would be another write.
    handled = {item for item, by in taken.handled.items() if by != task or (writes and "collect" in step)}
    return [item for item in items if item not in handled and item not in taken.in_doubt], bool(taken.in_doubt)


def remember_items(ledger: Ledger, step: Step, memory: str) -> None:
    """Tell each request of a write which items it is for."""
    if isinstance(step, WithSql) and step.write:
        transitions.remember_under(step, memory)
        items, array = iter(step.items or ()), array_of(step)
        for request in ledger.requests_of(step):
            own = list(islice(items, len(request.arguments[array]) if array else 1))
            transitions.give_items(request, own, key_of(memory, own))


def mark_handled(engine: Engine, replay: Replay) -> None:
    """At the end of a run that completed. A preview marks nothing, even if it came to no write."""
    if engine.rules.writes != "preview":
        for memory, items in replay.found.items():
            engine.once.marks(memory).mark(items, engine.worker.journal.task)
    elif replay.baseline:
        engine.add_gap(shortfall("previewed", "This was a preview, so no baseline was taken."))


def baseline_answer(engine: Engine, replay: Replay) -> str:
    count = counted(sum(map(len, replay.found.values())), "item")
    return "" if engine.rules.writes == "preview" else f"Marked {count} as handled, and wrote nothing."


def name_doubts(engine: Engine, replay: Replay) -> None:
    """At the end of any run."""
    named = []
    for step in (each for each in replay.recipe["steps"] if "once" in each and "tool" in each):
        items = engine.once.marks(memory_of(replay, step)).follow_pointers()
        named += [f"{step['once']} {brief(item, 100)} of {step['id']}" for item in sorted(items)]
    if named:
        transitions.leave_in_doubt(replay, named)
