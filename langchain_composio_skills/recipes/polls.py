"""A recipe's steps with `once`, from the recipe's side. `writes/marks.py` says how items are remembered."""

import json
from functools import partial
from itertools import islice
from typing import NamedTuple

from langchain_composio_skills.engine import Engine, transitions
from langchain_composio_skills.engine.ledger import Ledger
from langchain_composio_skills.engine.once import items_of, key_of, whole_if_it_is
from langchain_composio_skills.engine.shortfalls import shortfall
from langchain_composio_skills.engine.steps import Replay, Request, Step, WithSql, array_of
from langchain_composio_skills.engine.transitions import Selection
from langchain_composio_skills.recipes.recipe import resting_on
from langchain_composio_skills.text import Json, brief, counted, digest


def memory_of(replay: Replay, step: Json) -> str:
    return digest(_job_of(replay), step["id"])


def has_once(replay: Replay) -> bool:
    return any("once" in step for step in replay.recipe["steps"])


def _job_of(replay: Replay) -> list[object]:
    """5.0 is 5, and an input that is null is absent, so a recipe can gain an optional one and keep its memory."""
    given = json.dumps({name: value for name, value in replay.inputs.items() if value is not None})
    return [replay.recipe["name"], json.loads(given, parse_float=lambda text: whole_if_it_is(float(text)))]


class New(NamedTuple):
    """What a step is to handle now. In a baseline that is nothing."""

    items: list[str]
    selection: Selection
    made_by: dict[str, str]
    """`Step.made_by`."""


def only_new(engine: Engine, replay: Replay, position: int, found: Selection, *, writes: bool) -> New:
    step = replay.recipe["steps"][position]
    column, memory = step["once"], memory_of(replay, step)
    rows = dict(zip(items_of(found.rows, column), found.rows, strict=True))
    look = partial(_look, engine, replay, position, list(rows), writes=writes)
    new, made_by, in_doubt = look()
    # A poll that finds nothing stores nothing. A doubt may be only another run's write in flight.
    if (new or in_doubt) and not replay.lease:
        transitions.take_turns(replay, digest(engine.once.user_id, _job_of(replay)))
        engine.take_lease()
        new, made_by, _ = look()
    if replay.baseline or not writes:
        transitions.find_items(replay, memory, new)
    new = [] if replay.baseline else new
    selection = found._replace(rows=[rows[item] for item in new])
    is_kept = "tool" not in step or (not writes and engine.catalog.schema(step["tool"]).has_argument(column))
    return New(new, selection if is_kept else selection.without(column), made_by)


def _look(
    engine: Engine, replay: Replay, position: int, items: list[str], *, writes: bool
) -> tuple[list[str], dict[str, str], bool]:
    """The items that stay in, `made_by`, and whether any is in doubt.

    An item whose write was made stays in if later steps need its reply: in a retry of the task that made it, and in any
    run if each of those steps' writes has a `once` to keep it from being doubled. It is not sent again.
    """
    steps, task = replay.recipe["steps"], engine.worker.journal.task
    step, memory = steps[position], memory_of(replay, steps[position])
    taken = engine.once.marks(memory).taken(items)
    later = [each for each in resting_on(steps, position) if "tool" in each and not engine.catalog.reads(each["tool"])]
    in_doubt, made_by = set(taken.in_doubt), {}
    stays = {item for item, by in taken.handled.items() if by == task}
    if not writes:  # marked here, an item could not come back if its write turned out not to have happened
        marks = (engine.once.marks(memory_of(replay, each)) for each in later if "once" in each)
        in_doubt.update(*(each.follow_pointers() for each in marks))
    elif "collect" in step:  # in other batches a row would be another write
        stays = set()
    elif later and all("once" in each for each in later) and not engine.services.has_hooks:
        for item in taken.open - stays:
            key, by = key_of(memory, [item]), taken.handled[item]
            if (entry := engine.worker.journal_of(by).entries().get(key)) and entry["data"] is not None:
                made_by[key] = by
                stays.add(item)
    left_out = (taken.handled.keys() - stays) | in_doubt
    return [item for item in items if item not in left_out], made_by, bool(in_doubt)


def remember_items(ledger: Ledger, step: Step, memory: str, made_by: dict[str, str]) -> None:
    """Tell each request of a write which items it is for."""
    if isinstance(step, WithSql) and step.write:
        transitions.remember_under(step, memory, made_by)
        items, array = iter(step.items or ()), array_of(step)
        for request in ledger.requests_of(step):
            own = list(islice(items, len(request.arguments[array]) if array else 1))
            transitions.give_items(request, own, key_of(memory, own))


def mark_handled(engine: Engine, replay: Replay) -> None:
    """At the end of a run that completed. A preview marks nothing, even if it came to no write."""
    if engine.rules.writes == "preview":
        if replay.baseline:
            engine.add_gap(shortfall("previewed", "This was a preview, so no baseline was taken."))
        return
    task = "" if replay.baseline else engine.worker.journal.task  # a task sees its own items again when it is retried
    writes = [step for id_ in replay.steps if id_ and (step := engine.ledger.steps[id_]).memory]
    requests = [(step, request) for step in writes for request in engine.ledger.requests_of(step)]
    left_to_others = {item for step, request in requests if was_overtaken(step, request) for item in request.items}
    marks = {step: engine.once.marks(str(step.memory)) for step in writes}
    # Items stay open for as long as any write may yet come back.
    if requests and not left_to_others and not any(each.follow_pointers() for each in marks.values()):
        for step in writes:
            own = [item for request in engine.ledger.requests_of(step) for item in request.items]
            marks[step].mark(marks[step].taken(own).open, task)
    for memory, items in replay.found.items():
        engine.once.marks(memory).mark((item for item in items if item not in left_to_others), task)


def was_overtaken(step: Step, request: Request) -> bool:
    """Whether another run handled its items while this one was paused."""
    is_left_out = request.outcome == "repeat" and not request.repeat_of
    return bool(request.items) and is_left_out and request.key not in step.made_by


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
