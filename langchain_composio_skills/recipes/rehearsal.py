"""Replays a draft on the engine, with the inputs' defaults, and with a recording in place of the apps and the model.

Each read must be one that the run made, and gets its recorded reply. Each write must be one that the run made, and
none may be left over. A judging step gets the run's verdicts. Where the run chose by eye there are none, so the draft
is rehearsed once with each possible verdict, and calls that the run did not make are passed over. After a
call that departs from the run it goes on with the nearest one's reply, so that later faults are found too.
"""

import json
import sys
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field
from itertools import count, pairwise, product
from typing import Any
from zoneinfo import ZoneInfo

from langgraph.store.memory import InMemoryStore

from langchain_composio_skills.engine import Engine, Records, Rules, Services, new_task, new_thread, transitions
from langchain_composio_skills.engine.ledger import Ledger
from langchain_composio_skills.engine.local import OPEN_KINDS
from langchain_composio_skills.engine.records import Results
from langchain_composio_skills.engine.services import Batch, Judged
from langchain_composio_skills.engine.steps import Call, Judge
from langchain_composio_skills.gateway import Gateway, Reply
from langchain_composio_skills.limits import Limits
from langchain_composio_skills.paging import Paging
from langchain_composio_skills.recipes import replay
from langchain_composio_skills.recipes.recipe import Recipe, RecipeStep, label
from langchain_composio_skills.recipes.recording import FIRST_COMPOSED, RecordedCall, Recording, mismatch, nearest_of
from langchain_composio_skills.results import Result
from langchain_composio_skills.results.result import listed, records
from langchain_composio_skills.results.sheets import find_sheet
from langchain_composio_skills.results.sql import parse
from langchain_composio_skills.skills import ToolInfo
from langchain_composio_skills.text import Json
from langchain_composio_skills.writes.worker import TaskKey, Worker

_ITEMS = "recorded_items"
"""A recorded list is served as one page, under this key."""
_PASSED_OVER = "passed_over_in_rehearsal"
_CONTAINERS: dict[type, str] = {list: "array", dict: "object"}
_AGAIN = "give it again: true, as in the run, or it is held back as a repeat"


class _ChosenByEye(Exception):
    """The draft chooses among rows for which the run has no verdicts."""


@dataclass
class AddedJudging:
    """A judging step that the run did not have."""

    rows: list[Json]
    chooses: bool
    """Whether it has a field with fixed choices."""
    written: dict[str, list[str]] = field(default_factory=lambda: defaultdict(list))
    """By field, what the run's calls had in its place."""


@dataclass
class Rehearsed:
    faults: list[str] = field(default_factory=list)
    answer: str | None = None
    """Empty if the draft has none, and None if it did not get that far."""
    tables: dict[str, Result] = field(default_factory=dict)
    """By step id, those that were read."""
    added_judging: dict[int, AddedJudging] = field(default_factory=dict)


def rehearse(recipe: Recipe, recording: Recording, zone: ZoneInfo) -> Rehearsed:
    if untried := [
        f"{label(position, step)}: the run made no successful call of {step['tool']}, so this step cannot be checked"
        for position, step in enumerate(recipe.as_json()["steps"])
        if "tool" in step and not recording.calls_of(step["tool"])
    ]:
        return Rehearsed(untried)
    rehearsals: list[_Rehearsal] = []
    made: set[RecordedCall] = set()
    for rehearsal in _rehearsals(recipe, recording, zone):
        rehearsals.append(rehearsal)
        made.update(() if rehearsal.stopped else rehearsal.made)
        if recording.writes and made.issuperset(recording.writes):
            break
    finished, rehearsed = [each for each in rehearsals if not each.stopped], Rehearsed()
    for each in sorted(rehearsals, key=lambda each: len(each.made)):
        rehearsed.faults += each.faults.values()
        rehearsed.tables |= each.tables
        rehearsed.added_judging |= each.added_judging
        # A wrong guess may stop the draft, which is no fault if another guess gets as far.
        if each.stopped and not (finished and made.issuperset(each.made)):
            rehearsed.faults.append(each.stopped.removeprefix(f"The recipe {recipe.name} stopped. "))
    if not finished:
        return Rehearsed(rehearsed.faults)
    if unmade := [call for call in recording.writes if call not in made]:
        advice = f". If a step makes it, {_AGAIN}" if unmade[0].step.get("again") else ""
        rehearsed.faults.append(
            f"The recipe leaves out {len(unmade)} of the run's writes. The first: {unmade[0]}{advice}"
        )
    for name in sorted(recording.saved.difference(*(each.saved for each in finished))):
        rehearsed.faults.append(f"The run saved the file {name}, and the recipe does not.")
    rehearsed.answer = "\n".join(each.answer for each in finished if recipe.answer and each.answer != replay.NO_ROWS)
    return rehearsed


def _rehearsals(recipe: Recipe, recording: Recording, zone: ZoneInfo) -> Iterator["_Rehearsal"]:
    try:
        yield _Rehearsal(recipe, recording, {}).run(zone)
    except _ChosenByEye:
        choices = {
            (step.instruction, name): kind if isinstance(kind, list) else [True, False]
            for step in recipe.steps
            for name, kind in (step.fields or {}).items()
            if kind not in OPEN_KINDS
        }
        for picks in product(*choices.values()):
            yield _Rehearsal(recipe, recording, dict(zip(choices, picks, strict=True))).run(zone)


class _Rehearsal(Services):
    """One replay. `guess` has the verdict that every row gets, by a judging step's instruction and field."""

    def __init__(self, recipe: Recipe, recording: Recording, guess: dict[Any, Any]) -> None:
        super().__init__()
        self.store = InMemoryStore()  # empty, so that under `once` every item is new
        self._recipe, self._recording, self._guess = recipe, recording, guess
        self._wildcards, self._unmade = count(FIRST_COMPOSED), recording.writes
        self._verdicts: dict[str, list[Json] | None] = {}
        self._passed_over: set[int] = set()
        self._stands_for: dict[int, list[str]] = {}
        self._reads_the_clock = any("now" in map(str.lower, parse(step.sql or "").texts) for step in recipe.steps)
        self.faults: dict[int, str] = {}
        """By position, the first of each step."""
        self.added_judging: dict[int, AddedJudging] = {}
        self.made: dict[RecordedCall, int] = {}
        """The recorded calls that the draft has made, each with the position of its step."""

    def run(self, zone: ZoneInfo) -> "_Rehearsal":
        """Leaves the draft's `answer`, its `tables`, the files that it `saved`, and the reason if it `stopped`."""
        steps = list(map(self._rehearsed, self._recipe.steps))
        key = TaskKey(journal="rehearsal", origin="/", siblings=[], job="rehearsal", started=self._recording.started)
        thread, rules = new_thread("rehearsal"), self._rules(steps)
        self._records = Records(thread, new_task(key, thread), Ledger(), Results({}, thread["results"]))
        engine = Engine(self._records, rules, self, Worker(self.store, key, rules.limits.lease_seconds))
        engine.begin(list(rules.own_tools.values()))
        id_ = replay.start(engine, self._recipe.model_copy(update={"steps": steps}), {}, zone)
        self._replay = engine.ledger.replays[id_]
        with engine.worker.working():
            while engine.make_ready():  # nobody signs in or approves, so there is no question
                engine.advance()
        self.answer = self._replay.answer or ""
        self.stopped = self._replay.stopped["reason"] if self._replay.stopped else ""
        results = engine.results.by_id
        self.tables = {name: results[id_] for name, id_ in self._replay.tables.items()}
        saves = (id_ for id_, step in zip(self._replay.steps, self._recipe.steps, strict=False) if step.source)
        self.saved = {row.get("name") for id_ in saves if id_ in results for row in results[id_]["items"]}
        self._check_order()
        return self

    def _rehearsed(self, step: RecipeStep) -> RecipeStep:
        """The step as it is rehearsed: it only names a file that it would save, and keeps to the run's batches."""
        if step.source:
            name = str(step.name).replace("'", "''")
            return RecipeStep.model_validate({"id": step.id, "sql": step.sql or f"select '{name}' as name"})
        # Whether a list will be whole is told from its `fetch`, and a guess gives other numbers of rows than the run.
        changes: Json = {"accept_incomplete": True, "any_order": None, "rows": None if self._guess else step.rows}
        if step.tool:
            sizes = [len(batch) for batch in self._recording.batches(step.tool, step.collect)]
            size = step.batch_size if step.batch_size in sizes else max(sizes, default=None)
            changes |= {"tool": self._recording.calls_of(step.tool)[0].tool, "batch_size": size}
        return step.model_copy(update=changes)

    def _rules(self, steps: list[RecipeStep]) -> Rules:
        """The run's tools as the program's own. Their schemas are not on record, so they take any arguments."""
        calls = self._recording.calls
        arguments: dict[str, Json] = {call.tool: {} for call in calls}
        for call in calls:
            arguments[call.tool] |= {name: {} for name in call.arguments or ()}
        for step in steps:
            if step.tool and step.collect:
                first = next((batch[0] for batch in self._recording.batches(step.tool, step.collect)), None)
                arguments[step.tool][step.collect] = {"type": "array", "items": {"type": _CONTAINERS.get(type(first))}}
        schemas = {tool: {"properties": named, "additionalProperties": True} for tool, named in arguments.items()}
        return Rules(
            gateway=Gateway(None, None),
            writes="allow",
            paging={call.tool: Paging(style="none", items_path=_ITEMS) for call in calls if "items" in call.result},
            limits=Limits(bulk_calls=sys.maxsize, judged_rows=sys.maxsize, judges_at_once=1),
            own_tools={tool: ToolInfo(tool, "", "", schema) for tool, schema in schemas.items()},
            own_reads=frozenset(arguments.keys() - {call.tool for call in self._recording.writes}),
            more_steps=self._go_on,
            judge=self._judge,
        )

    def _go_on(self, engine: Engine) -> bool:
        """Later steps must not see the writes that only a guess asked for, so those are left out of their table."""
        while self._passed_over:
            position = self._passed_over.pop()
            step = engine.ledger.steps[str(self._replay.steps[position])]
            if step.write and (name := self._recipe.steps[position].id):
                transitions.name_table(self._replay, name, id_ := replay.table_of(step, engine))
                replies = [each for each in records(engine.results.by_id[id_]) if _PASSED_OVER not in each]
                engine.results.keep(id_, listed(step.label, replies))
        return replay.go_on(engine)

    def run_own_tool(self, step: Call, arguments: Json) -> Reply:
        position = self._replay.steps.index(step.id)
        calls = self._recording.calls_of(step.tool)
        open_calls = [call for call in self._unmade if call.tool == step.tool] if step.write else calls
        alike = [call for call in open_calls if call.matches(arguments, step.account)]
        if not alike and not step.write and self._reads_the_clock:
            alike = [call for call in calls if call.matches_but_for_now(arguments, step.account)]
        if not alike and not self._guess:
            nearest = nearest_of(open_calls, arguments)
            self._refuse(position, mismatch("write" if step.write else "read", arguments, nearest))
            alike = [nearest] if nearest else []
        if not alike:
            self._passed_over.add(position)
            return Reply("ok", {_PASSED_OVER: True} if step.write else {_ITEMS: []})
        call = alike[0]
        if step.write:
            if call.step.get("again") and not step.again:
                self._refuse(position, _AGAIN)
            self._unmade.remove(call)
        elif fitting := [each for each in alike if not each.step or step.fetch in each.fetches()]:
            call = fitting[0]
        else:
            fetch = call.fetches()[0]
            self._refuse(position, f"give it fetch: {fetch}" if fetch else "leave out fetch, as in the run")
        self.made[call] = position
        for wildcard, text in call.composed(arguments):
            self._stands_for.get(wildcard, []).append(text)
        if "items" not in (result := call.result):
            return Reply("ok", result["data"])
        around_a_sheet = result["data"] if isinstance(result["data"], dict) and find_sheet(result) else {}
        return Reply("ok", {**around_a_sheet, _ITEMS: result["items"]})

    def _judge(self, batch: Batch, services: Services) -> Judged:
        step = self._records.ledger.open_steps()[0]
        assert isinstance(step, Judge)
        position = self._replay.steps.index(step.id)
        if step.id not in self._verdicts:  # from the whole rows, since a batch's lines may be cut
            rows = self._records.results.by_id[step.id]["items"]
            self._verdicts[step.id] = self._recording.verdicts(rows, list(step.fields))
            if not self._verdicts[step.id]:
                chooses = any(kind not in OPEN_KINDS for kind in step.fields.values())
                self.added_judging[position] = AddedJudging(rows, chooses)

        def guessed(name: str, kind: Any) -> Any:
            if kind in OPEN_KINDS:
                self._stands_for[wildcard := next(self._wildcards)] = self.added_judging[position].written[name]
                return wildcard
            if not self._guess:
                raise _ChosenByEye
            return self._guess[batch.instruction, name]

        def answer(row: int) -> Json:
            if verdicts := self._verdicts[step.id]:
                return verdicts[row - 1]
            return {name: guessed(name, kind) for name, kind in step.fields.items()}

        return Judged([{"row": row, **answer(row)} for row in (json.loads(line)["row"] for line in batch.lines)], {})

    def _check_order(self) -> None:
        first_made: dict[int, int] = {}
        for call, position in self.made.items():
            if call.is_write:
                first_made[position] = min(call.number, first_made.get(position, call.number))
        for earlier, position in pairwise(first_made):
            if first_made[position] < first_made[earlier]:
                self._refuse(position, "the run made this write before that of an earlier step. Keep the run's order")

    def _refuse(self, position: int, why: str) -> None:
        self.faults.setdefault(position, f"{label(position, self._recipe.as_json()['steps'][position])}: {why}")
