"""Checks a draft against the run, and gives all of its faults at once. Nothing is sent, and no model is called."""

import re
from collections.abc import Iterator
from zoneinfo import ZoneInfo

from langchain_composio_skills.errors import RecipeError
from langchain_composio_skills.recipes.origins import Origins, is_category
from langchain_composio_skills.recipes.recipe import Recipe, label
from langchain_composio_skills.recipes.recording import COMPOSED, Recording
from langchain_composio_skills.recipes.rehearsal import Rehearsed, rehearse
from langchain_composio_skills.results.sql import parse
from langchain_composio_skills.text import brief, leaves

_FAULTS_SHOWN = 20
_ASKS_FOR_WHAT_IS_NEW = re.compile(
    r"\b((each|every|any) new|what('s| is) new|since (the |my )?last (run|time|check))\b", re.IGNORECASE
)
_NO_ONCE = "The request is for what is new. Give the step that handles the items once: the column that identifies one."
_NEEDS_NO_MODEL = "the run needed no model for {}. Take this step out, and use SQL, a constant or an input."


def review(recipe: Recipe, recording: Recording, zone: ZoneInfo) -> Recipe:
    """The draft with its `columns`. Raises `RecipeError` unless it does what the run did, and freezes none of it."""
    from langchain_composio_skills.recipes.used_columns import with_columns  # sqlglot takes a while to import

    origins = Origins(recording, zone)
    faults = [*_of_the_outline(recipe, recording), *_of_literals(recipe, recording, origins)]
    has_defaults = all("default" in schema for schema in recipe.inputs.values())
    rehearsed = rehearse(recipe, recording, zone) if has_defaults else Rehearsed()
    faults += [*rehearsed.faults, *_of_judging(recipe, recording, rehearsed, origins)]
    if rehearsed.answer is not None and not recording.writes and not recording.saved:
        faults += _of_the_answer(rehearsed.answer, recording, origins)
    if faults:
        raise RecipeError("\n".join(list(dict.fromkeys(faults))[:_FAULTS_SHOWN]))
    stated = with_columns(recipe, rehearsed.tables)
    # Stating columns also settles how a sheet or a map is read, which must not change what the draft does.
    again = rehearsed if stated == recipe else rehearse(stated, recording, zone)
    return stated if not again.faults and again.answer == rehearsed.answer else recipe


def _of_the_outline(recipe: Recipe, recording: Recording) -> Iterator[str]:
    statements = filter(None, [recipe.answer, *(step.sql for step in recipe.steps)])
    used = {name for sql in statements for name in parse(sql).parameters}
    for name, schema in recipe.inputs.items():
        if "default" not in schema:
            yield f"Give the input {name} a default: its value in this run."
        if name not in used:
            yield f"No SQL uses the input {name}, so setting it would change nothing."
    has_once = any("once" in step for step in recipe.as_json()["steps"])
    if not has_once and any(map(_ASKS_FOR_WHAT_IS_NEW.search, recording.requests[-1:])):
        yield _NO_ONCE


def _of_literals(recipe: Recipe, recording: Recording, origins: Origins) -> Iterator[str]:
    writes = {call.tool.upper() for call in recording.writes}
    for name, schema in recipe.inputs.items():
        faults = origins.faults_of(schema.get("default"), name)
        yield from (f"Input {name}: {fault}" for fault in faults)
    for position, step in enumerate(recipe.as_json()["steps"]):
        reads = "tool" in step and step["tool"].upper() not in writes
        for fault in (
            *origins.faults_of([step.get("arguments"), step.get("name")], in_a_read=reads),
            *origins.faults_of_sql(step.get("sql", ""), origins.sent, in_a_read=reads),
        ):
            yield f"{label(position, step)}: {fault}"
    yield from (f"The answer: {fault}" for fault in origins.faults_of_sql(recipe.answer or "", [recording.answer]))


def _of_judging(recipe: Recipe, recording: Recording, rehearsed: Rehearsed, origins: Origins) -> Iterator[str]:
    """If the run had no judging step, one must stand for words that its model wrote, or read to choose by."""
    if any("instruction" in step for step in recording.steps):
        return
    statements = [call.step.get("sql") for call in recording.writes]
    chose_with_sql = bool(statements) and all(sql and not _picks_by_eye(sql, origins) for sql in set(statements))
    for position, added in rehearsed.added_judging.items():
        written = [text for texts in added.written.values() for text in texts]
        has_words = any(_is_wording(field, value) for field, value in leaves(added.rows))
        if (added.chooses and has_words and not chose_with_sql) or any(
            map(origins.took_a_model, added.written.values())
        ):
            continue
        if written or added.chooses or not origins.is_prose(recording.answer, most_new_words=0):
            what = brief(written[0], 100) if written else "this choice" if added.chooses else "its answer"
            yield f"{label(position, recipe.as_json()['steps'][position])}: {_NEEDS_NO_MODEL.format(what)}"


def _picks_by_eye(sql: str, origins: Origins) -> bool:
    """Whether a statement of the run may only list the rows that its model had chosen."""
    return not parse(sql).names.isdisjoint({"in", "rowid", "values"}) or any(origins.faults_of_sql(sql, origins.sent))


def _is_wording(field: str, value: object) -> bool:
    """Whether a cell is more than an id, a number, a date or a category, all of which SQL can compare."""
    return isinstance(value, str) and not is_category(field, value) and bool(re.search(r"\b[^\W\d_]{2,}\b", value))


def _of_the_answer(answer: str, recording: Recording, origins: Origins) -> Iterator[str]:
    found = origins.findings_in(recording.answer)
    if not answer:
        yield "The run made no write, so the recipe needs an answer that tells what it found."
    elif found and not COMPOSED.search(answer) and found.isdisjoint(origins.findings_in(answer)):
        yield f"The answer is {brief(answer)}, which has none of the numbers, names or ids in the run's answer."
