"""Steps that call no app: judging rows, and saving a file. One that goes wrong keeps its `error`.

To judge, a model reads each row of a query, a small batch to a call, and its answers are added to the rows as columns.
The engine does not call the model: it hands each batch to `Rules.judge`. A batch's answers go into the store as they
come, and into the ledger, under a key made of the question and the rows. So neither a killed run nor the same step
asked again pays twice for a row.
"""

import re
from collections.abc import Iterator
from concurrent.futures import FIRST_COMPLETED, Future, wait
from dataclasses import dataclass, field
from typing import Any

from langchain_composio_skills.engine import tables, transitions
from langchain_composio_skills.engine.prepare import Select
from langchain_composio_skills.engine.records import Records, size
from langchain_composio_skills.engine.sender import Files
from langchain_composio_skills.engine.services import Batch, Clock, RowJudge, Rules, Services
from langchain_composio_skills.engine.steps import Judge, Local, Save
from langchain_composio_skills.errors import SetupError
from langchain_composio_skills.limits import Limits
from langchain_composio_skills.results.text import compact, most, shorten
from langchain_composio_skills.schemas import ArgumentError, compile_schema
from langchain_composio_skills.storage import Shelf
from langchain_composio_skills.text import Json, brief, counted, digest
from langchain_composio_skills.threads import submit

_BATCH_ROWS = 20
_BATCH_BYTES = 32_000
_ROW_BYTES = 8_000
_LEAST_CHARS = 20
_MOST_FRUITLESS_CALLS = 5
_MOST_FRUITLESS_BATCHES = 5
OPEN_KINDS = ("number", "string", "number?", "string?")
"""Kinds of field that have no fixed set of values. With `?`, the answer may be null."""

Rows = dict[str, Json]
"""By row number, which is text here so that it can be stored."""


def _answer_schema(fields: Any) -> Json:
    """The JSON Schema of one row's answer. Raises `ArgumentError`."""
    if not isinstance(fields, dict) or not fields:
        raise ArgumentError('fields: name at least one new column, as in {"urgent": "boolean"}')
    properties: Json = {"row": {"type": "integer"}}
    for name, kind in fields.items():
        if not name.strip() or name.lower() in map(str.lower, properties):
            raise ArgumentError(f"fields: the name {brief(name)} cannot be used; choose another")
        if kind in (*OPEN_KINDS, "boolean", "boolean?"):
            properties[name] = {"type": [kind[:-1], "null"] if kind.endswith("?") else kind}
        elif isinstance(kind, list) and kind and all(isinstance(choice, str | int | float | None) for choice in kind):
            properties[name] = {"enum": kind}
        else:
            kinds = '"boolean", "number", "string" or a list of choices; "number?" and the like may be null'
            raise ArgumentError(f"fields.{name:.100}: give {kinds}")
    return {"type": "object", "properties": properties, "required": list(properties)}


def _may_be_null(kind: Any) -> bool:
    return None in kind if isinstance(kind, list) else bool(kind.endswith("?"))


@dataclass
class _Job:
    """One batch's calls. It is worked on in a thread, and recorded afterwards."""

    key: str
    rows: Rows
    answers: Rows
    usage: list[dict[str, int]] = field(default_factory=list)
    error: str | None = None


@dataclass
class _Judging:
    step: Judge
    records: Records
    services: Services
    clock: Clock
    limits: Limits

    def begin(self, rows: list[Json]) -> None:
        """Keep the rows as the step's result, so far with no answers. Raises `ArgumentError`."""
        _answer_schema(self.step.fields)
        if len(rows) > self.limits.judged_rows:
            raise ArgumentError(
                f"That is {len(rows):,} rows and the limit is {self.limits.judged_rows:,} (Limits.judged_rows). "
                "Select fewer, and tell the user."
            )
        tables.keep_rows(self.step, rows, "interrupted", self.records.results)

    def work(self, judge: RowJudge) -> bool:
        """Judge batches until it is time to save. True once there is no more to try."""
        step, jobs = self.step, list(self._jobs())
        judged = sum(len(job.answers) for job in jobs)
        tried = step.batches_tried
        running: dict[Future[None], tuple[_Job, int]] = {}
        raised: BaseException | None = None
        first = tried
        while True:
            hopeless = step.failures_in_a_row >= _MOST_FRUITLESS_BATCHES
            must_pause = raised or self.clock.left() <= 0 or (tried > first and self.clock.is_time_to_save())
            if tried < len(jobs) and len(running) < self.limits.judges_at_once and not (hopeless or must_pause):
                running[submit(self._settle, jobs[tried], judge)] = jobs[tried], len(jobs[tried].answers)
                tried += 1
                continue
            if not running:
                break
            for future in wait(running, return_when=FIRST_COMPLETED).done:
                job, before = running.pop(future)
                raised, judged = raised or future.exception(), judged + len(job.answers) - before
                self._record(job)
                self.services.emit("judged", id=step.id, judged=judged, rows=step.rows)
        if raised:
            raise raised
        transitions.pause_judging(step, tried)
        return hopeless or tried == len(jobs)

    def close(self) -> None:
        """Add the answers to the rows. A row with no answer has null in each new column."""
        step, rows = self.step, self.records.results.by_id[self.step.id]["items"]
        answers = {int(number): answer for job in self._jobs() for number, answer in job.answers.items()}
        table = [row | answers.get(number, dict.fromkeys(step.fields)) for number, row in enumerate(rows, 1)]
        error = None
        if left := len(rows) - len(answers):
            why = step.error or "The model gave no valid answer."
            error = f"{left:,} of {counted(len(rows), 'row')} could not be judged. {why}"
        cut = sum(size(row) > _ROW_BYTES for row in rows)
        transitions.end_judging(step, unjudged=left, rows_cut=cut, error=error)
        tables.keep_rows(step, table, "unjudged" if left else step.source_stop, self.records.results)

    def _jobs(self) -> Iterator[_Job]:
        for rows in _batches(self.records.results.by_id[self.step.id]["items"]):
            key = digest(self.step.instruction, self.step.fields, rows)
            yield _Job(key, rows, dict(self.records.ledger.answers.get(key, {})))

    def _settle(self, job: _Job, judge: RowJudge) -> None:
        """Ask for the batch, then for what is missing, and then for each row that is still missing by itself."""

        def missing() -> list[str]:
            return [number for number in job.rows if number not in job.answers]

        def groups() -> Iterator[list[str]]:
            yield missing()
            yield missing()
            yield from ([number] for number in missing())

        store = self.services.store
        shelf = None if store is None else Shelf(store, "notes", self.records.task["key"]["journal"])
        if shelf and missing() and (saved := shelf.get(job.key)):
            job.answers |= saved["value"]
        for numbers in groups():
            fruitless = not job.answers and len(job.usage) >= _MOST_FRUITLESS_CALLS
            if not numbers or fruitless or self.clock.left() <= 0:
                return
            if self._ask(job, numbers, judge) and shelf:
                shelf.put(job.key, {"version": 1, "value": dict(job.answers)})

    def _ask(self, job: _Job, numbers: list[str], judge: RowJudge) -> bool:
        """Make one call, and say whether any answer was usable. Two that differ for one row are not."""
        self.services.caller.check()
        schema = _answer_schema(self.step.fields)
        lines = [_line(int(number), job.rows[number]) for number in numbers]
        reply = judge(Batch(self.step.instruction, schema, lines), self.services)
        job.usage.append({**reply.usage, "model_calls": 1})
        job.error = reply.error or job.error
        checker = compile_schema(schema)
        optional = [name for name, kind in self.step.fields.items() if _may_be_null(kind)]
        valid = (
            checker.check_partly(entry) | {name: None for name in optional if entry.get(name, ...) is None}
            for entry in reply.entries
        )
        whole = [entry for entry in valid if entry.keys() == schema["properties"].keys()]
        before = len(job.answers)
        for number in numbers:
            own = [entry for entry in whole if entry["row"] == int(number)]
            if own and all(entry == own[0] for entry in own):
                job.answers[number] = {name: own[0][name] for name in self.step.fields}
        return len(job.answers) > before

    def _record(self, job: _Job) -> None:
        transitions.record_batch(self.records.ledger, self.step, job.key, job.answers, job.error)
        spent = self.records.task["spent"]
        for usage in job.usage:
            spent.update({name: spent.get(name, 0) + amount for name, amount in usage.items()})


def _batches(rows: list[Json]) -> Iterator[Rows]:
    batch: Rows = {}
    total = 0
    for number, row in enumerate(rows, 1):
        shown = min(size(row), _ROW_BYTES)
        if len(batch) == _BATCH_ROWS or total + shown > _BATCH_BYTES:
            yield batch
            batch, total = {}, 0
        batch[str(number)] = row
        total += shown
    if batch:
        yield batch


def _line(number: int, row: Json) -> str:
    """A row as JSON on one line, under its number. In an overlong one, the longest values are cut with a mark."""
    columns = dict(row)
    if "row" in columns:
        columns[next(name for n in range(1, len(row) + 1) if (name := "row" + "_" * n) not in row)] = columns.pop("row")

    def cut_to(chars: int) -> str:
        texts = {name: value if isinstance(value, str) else compact(value) for name, value in columns.items()}
        return compact({"row": number, **columns} | {k: shorten(v, chars) for k, v in texts.items() if len(v) > chars})

    if size(row) <= _ROW_BYTES:
        line = compact({"row": number, **columns})
    else:
        line = cut_to(most(cut_to, _LEAST_CHARS, _ROW_BYTES, _ROW_BYTES) or _LEAST_CHARS)
    return re.sub("[\x85\u2028\u2029]", lambda match: f"\\u{ord(match[0]):04x}", line)


@dataclass
class LocalSteps:
    records: Records
    rules: Rules
    services: Services
    clock: Clock
    files: Files
    select: Select

    def work(self, step: Local) -> None:
        """Take a step to its end, or as far as it gets before it is time to save."""
        try:
            if isinstance(step, Save):
                self._save(step)
            elif isinstance(step, Judge) and not self._judge(step):
                return
        except SetupError:
            raise
        except ValueError as error:
            self.close(step, str(error))
        else:
            self.close(step)

    def close(self, step: Local, error: str | None = None) -> None:
        """End a step with what it has. The `error` says why it could not go on."""
        if error:
            transitions.fail(step, error)
        transitions.close(step)
        event: Json = {}
        if isinstance(step, Judge) and step.id in self.records.results.by_id:
            self._judging(step).close()
            event = tables.list_facts(self.records.results.by_id[step.id])
        event |= {"outcome": "failed" if step.error else "ok", "error": step.error}
        self.services.emit("call_finished", id=step.id, tool=step.label, **event)

    def _judge(self, step: Judge) -> bool:
        if is_new := step.id not in self.records.results.by_id:
            self._announce(step, sql=step.sql, instruction=step.instruction, fields=step.fields)
        if not self.rules.judge:
            raise ValueError("No rows can be judged, as the program gave no judge_model.")
        if is_new:
            transitions.select(step, selection := self.select(step))
            self._judging(step).begin(selection.rows)
        return self._judging(step).work(self.rules.judge)

    def _judging(self, step: Judge) -> _Judging:
        return _Judging(step, self.records, self.services, self.clock, self.rules.limits)

    def _save(self, step: Save) -> None:
        self._announce(step, source=step.source, name=step.name)
        results, id_ = self.records.results.by_id, step.source
        if id_ not in results:
            raise ValueError(f"There is no result {brief(id_)}. The results are: {', '.join(results) or 'none yet'}.")
        transitions.rest_on(step, [id_], None)
        transitions.record_save(step, self.files.save(results[id_], step.name))
        # The file stands for the whole of its list, as a count of it would.
        transitions.rest_on(step, [id_], tables.rely_on([id_], self.records))

    def _announce(self, step: Local, **arguments: object) -> None:
        self.services.emit("call_started", id=step.id, tool=step.label, arguments=arguments)
