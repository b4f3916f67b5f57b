"""Runs a draft against a recording, with the inputs' defaults. Nothing is sent, and no model is called.

Each read must be one that the run made, and gets its recorded reply. Each write must be one that the run made, and
none may be left over. Text that a judging step would compose stands as `COMPOSED`, which matches any text.
"""

import json
import re
from datetime import UTC, datetime
from itertools import product
from typing import Any

from langchain_composio_skills.engine.tables import marked
from langchain_composio_skills.errors import RecipeError
from langchain_composio_skills.recipes.drift import answer_of, check_rows
from langchain_composio_skills.recipes.inputs import bind
from langchain_composio_skills.recipes.recipe import Recipe, label
from langchain_composio_skills.recipes.recording import Call, Recording
from langchain_composio_skills.recipes.tables import as_sheet_if_one, listed
from langchain_composio_skills.results import Result, query
from langchain_composio_skills.results.result import records
from langchain_composio_skills.text import Json, brief

COMPOSED = "\ue000"
_SHOWN = 600
_PAGE_SIZE = re.compile("per_?page|page_?size", re.IGNORECASE)
_VERDICTS: dict[str, list[Any]] = {"boolean": [True, False], "number": [COMPOSED]}


class Rehearsal:
    def __init__(self, recipe: Recipe, recording: Recording, timezone: str) -> None:
        self._recipe, self._recording = recipe, recording
        self._inputs = bind(recipe.inputs, {})
        self._clock = (f"{datetime.now(UTC):%Y-%m-%d %H:%M:%S}", timezone)
        self._tables: dict[str, Result] = {}
        self._unmade = recording.writes
        self._last_step = 0
        self._guessing = False
        """The model chose by eye what a judging step now chooses. Every choice is tried, so some calls are spare."""

    def run(self) -> str | None:
        """Gives the draft's answer, if it has one. Raises `RecipeError` where the draft departs from the run."""
        place = ""
        try:
            for position, step in enumerate(self._recipe.as_json()["steps"]):
                place, table = label(position, step), self._step(step)
                self._tables |= {step["id"]: table} if "id" in step else {}
            place = "The answer"
            answer = self._recipe.answer and answer_of(self._rows({"sql": self._recipe.answer}))
        except ValueError as error:
            raise RecipeError(f"{place}: {error}") from None
        if self._unmade:
            first = f"{self._unmade[0].tool} {brief(self._unmade[0].arguments, _SHOWN)}"
            raise RecipeError(f"The recipe leaves out {len(self._unmade)} of the run's writes. The first: {first}")
        return answer

    def _step(self, step: Json) -> Result:
        if "source" in step:
            return Result(tool="save_file", data={"name": step["name"]})
        rows = self._rows(step) if "sql" in step else [{}]
        if "tool" not in step:
            return listed("", self._judged(step, rows) if "instruction" in step else rows)
        tool = step["tool"]
        calls = [call for call in self._recording.calls if call.tool.upper() == tool.upper()]
        if not calls:
            raise ValueError(f"the run made no successful call of {tool}, so this step cannot be checked")
        made = []
        for row in self._batches(step, rows) if "collect" in step else rows:
            arguments = {**step.get("arguments", {}), **{k: v for k, v in row.items() if v is not None}}
            if call := self._write(step, arguments) if calls[0].is_write else self._read(step, arguments, calls):
                made.append((call, call.arguments if call.is_write and "collect" not in step else row))
        if made and calls[0].is_write:
            self._keep_order(min(int(call.step["id"][1:]) for call, _ in made))
        if "sql" not in step:
            return made[0][0].result if made else listed(tool, [])
        items = [
            marked(item, number, columns or {})
            for number, (call, columns) in enumerate(made, 1)
            for item in call.result.get("items", [call.result["data"]])
        ]
        return as_sheet_if_one(listed(tool, items))

    def _rows(self, step: Json) -> list[Json]:
        rows, names = query(step["sql"], self._tables, parameters=self._inputs, clock=self._clock)
        guarded = {key: value for key, value in step.items() if key != "rows" or not self._guessing}
        check_rows(guarded, rows, self._inputs, {name: self._tables[name] for name in names})
        return rows

    def _read(self, step: Json, arguments: Json, calls: list[Call]) -> Call | None:
        alike = [call for call in calls if call.arguments is None or _is_call(step, arguments, call)]
        if not alike and self._guessing:
            return None
        if not alike:
            raise ValueError(_mismatch("read", arguments, calls))
        if call := next((call for call in alike if not call.step or step.get("fetch") in _fetches(call)), None):
            return call
        fetch = _fetches(alike[0])[0]
        raise ValueError(f"give it fetch: {fetch}" if fetch else "leave out fetch, as in the run")

    def _write(self, step: Json, arguments: Json) -> Call | None:
        for position, call in enumerate(self._unmade):
            if call.tool.upper() == step["tool"].upper() and _is_call(step, arguments, call):
                if call.step.get("again") and not step.get("again"):
                    raise ValueError("give it again: true, as in the run, or it is held back as a repeat")
                return self._unmade.pop(position)
        if self._guessing:
            return None
        raise ValueError(_mismatch("write", arguments, [c for c in self._unmade if c.tool == step["tool"].upper()]))

    def _keep_order(self, recorded_step: int) -> None:
        if recorded_step < self._last_step:
            raise ValueError("the run made this write before that of an earlier step. Keep the run's order")
        self._last_step = recorded_step

    def _batches(self, step: Json, rows: list[Json]) -> list[Json]:
        """The rows in batches of the sizes and form that the run sent, since the tool's schema is not on record."""
        name, batches = step["collect"], []
        sent = [(call.arguments or {}).get(name) for call in self._recording.calls if call.tool == step["tool"].upper()]
        for like in [each for each in sent if isinstance(each, list) and each] or [rows]:
            batch, rows = rows[: len(like)], rows[len(like) :]
            batches += [{name: [_element(row, like[0]) for row in batch]}] if batch else []
        if rows:
            raise ValueError(f"it collects {len(rows)} more rows than the run sent")
        return batches

    def _judged(self, step: Json, rows: list[Json]) -> list[Json]:
        """The rows with the verdicts that the run's own judging gave, or else with each verdict that there could be."""
        chosen = {name: kind for name, kind in step["fields"].items() if kind != "string"}
        composed = dict.fromkeys(step["fields"].keys() - chosen.keys(), COMPOSED)
        for recorded in self._recording.steps if rows else ():
            if "fields" in recorded and step["fields"].keys() <= recorded["fields"].keys():
                verdicts = records(self._recording.results[recorded["id"]])
                shared = sorted(rows[0].keys() & verdicts[0].keys() - recorded["fields"].keys()) if verdicts else []
                by_row = {_key(each, shared): each for each in verdicts}
                if shared and all(_key(row, shared) in by_row for row in rows):
                    return [row | {name: by_row[_key(row, shared)][name] for name in step["fields"]} for row in rows]
        options = [_VERDICTS[kind] if isinstance(kind, str) else kind for kind in chosen.values()]
        self._guessing |= any(len(each) > 1 for each in options)
        return [row | composed | dict(zip(chosen, picks, strict=True)) for row in rows for picks in product(*options)]


def _fetches(call: Call) -> list[Any]:
    """The values of `fetch` that bring what the run read, and that a replay would not stop at as incomplete."""
    fetch, reason = call.step.get("fetch"), call.result.get("stop_reason")
    if reason == "one_page":
        return [len(call.result["items"])]
    # With no `fetch`, a small page size is taken for the number wanted, so a list that outgrew it would be cut unseen.
    fitted_a_page = not fetch and not reason and any(map(_PAGE_SIZE.fullmatch, call.arguments or ()))
    return ["all"] if reason == "unconfirmed" or fitted_a_page else [fetch] if reason else [fetch, "all"]


def _key(row: Json, names: list[str]) -> str:
    return json.dumps([row[name] for name in names])


def _element(row: Json, like: Any) -> Any:
    values = list(row.values())
    if len(values) == 1 and (not isinstance(like, list | dict) or isinstance(values[0], list | dict)):
        return values[0]
    return values if isinstance(like, list) else row


def _is_call(step: Json, arguments: Json, call: Call) -> bool:
    return step.get("account") == call.step.get("account") and _same(arguments, call.arguments)


def _same(drafted: Any, recorded: Any) -> bool:
    """Equal once a tool's schema has converted it: SQL has 1 for true, and a number may go as text."""
    if isinstance(drafted, dict) and isinstance(recorded, dict):
        return drafted.keys() == recorded.keys() and all(_same(drafted[key], recorded[key]) for key in drafted)
    if isinstance(drafted, list) and isinstance(recorded, list):
        return len(drafted) == len(recorded) and all(map(_same, drafted, recorded))
    if isinstance(drafted, str) and COMPOSED in drafted:
        return bool(re.fullmatch(".*".join(map(re.escape, drafted.split(COMPOSED))), str(recorded), re.DOTALL))
    return bool(drafted == recorded) or (isinstance(recorded, str | int | float) and str(drafted) == str(recorded))


def _mismatch(kind: str, arguments: Json, calls: list[Call]) -> str:
    """Names the arguments that differ from those of the nearest recorded call."""
    if not calls:
        return f"it makes a {kind} more than the run did: {brief(arguments, _SHOWN)}"

    def differences(call: Call) -> list[str]:
        recorded = call.arguments or {}
        return [name for name in {**arguments, **recorded} if not _same(arguments.get(name), recorded.get(name))]

    nearest = min(calls, key=lambda call: len(differences(call)))
    found = [
        f"{name} is {brief(arguments.get(name), _SHOWN)} and was {brief((nearest.arguments or {}).get(name), _SHOWN)}"
        for name in differences(nearest)
    ]
    return f"the run made no such {kind}: " + ("; ".join(found) or f"its account was {nearest.step.get('account')}")
