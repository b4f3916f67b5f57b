"""Every change to the ledger. No other module sets an attribute of an entry, so this is all that can happen to one.

    queued ──prepare──▶ prepared ──admit──▶ ready ──settle each request, close──▶ closed
                         ▲     │ask           │ask
              approve,   │     ▼              ▼
              edit       └──── asking ◀───────┘

A read is ready once it is prepared. A write gets there only through the gate, and goes back to the gate after every
answer, so an approval is never enough by itself.
"""

from collections.abc import Collection, Mapping, Sequence
from typing import Any, Literal, NamedTuple

from langchain_composio_skills.engine.ledger import Ledger
from langchain_composio_skills.engine.shortfalls import Shortfall
from langchain_composio_skills.engine.steps import (
    Asked,
    Bulk,
    Call,
    Cause,
    Judge,
    ListRead,
    Local,
    OnResults,
    Outcome,
    Replay,
    Request,
    Save,
    Step,
    WithSql,
    kind_of,
)
from langchain_composio_skills.paging import Progress
from langchain_composio_skills.text import Json, digest
from langchain_composio_skills.writes.journal import AllowedBy


class Selection(NamedTuple):
    """What a step's SQL gave."""

    rows: list[Json]
    sources: list[str]
    source_stop: str | None
    optional: Collection[str] = ()
    """The columns that may be null because an input is."""

    def without(self, column: str) -> "Selection":
        return self._replace(rows=[{name: value for name, value in row.items() if name != column} for row in self.rows])


# Steps


def new_step(asked: Asked, id_: str, turn: int, reference: str | None = None) -> Step:
    """A step that is not in any ledger yet."""
    fields: Json = {"arguments": {}} if "tool" in asked else {"write": False}
    fields.update(asked, id=id_, turn=turn, reference=reference)
    return kind_of(asked)(**fields)


def add(ledger: Ledger, step: Step) -> None:
    ledger.steps[step.id] = step


def put_behind(step: Step, replay: Replay) -> None:
    step.behind = replay.id


def amend(step: Step, asked: Asked) -> None:
    """Change what a step asks for, before it has any request."""
    vars(step).update(asked)


def ask_instead(step: Step, asked: Asked) -> None:
    """Like `amend`, but what is no longer asked for is dropped. The tool stays as it is spelt."""
    defaults = {name: getattr(type(step), name, {}) for name in Asked.__annotations__ if name in vars(step)}
    vars(step).update({name: value for name, value in {**defaults, **asked}.items() if name != "tool"})


def classify(step: Call, *, write: bool, checked: Mapping[str, str | None] | None = None) -> None:
    """Say whether a call writes, which ends its time in the queue."""
    step.write = write
    if checked is not None:
        step.checked = checked


def select(step: WithSql, selection: Selection) -> None:
    step.rows = len(selection.rows)
    rest_on(step, selection.sources, selection.source_stop)


def rest_on(step: OnResults, sources: Sequence[str], source_stop: str | None) -> None:
    step.sources, step.source_stop = sources, source_stop


def admit(step: Call) -> None:
    step.admitted, step.always = True, None


def allow(request: Request, by: AllowedBy) -> None:
    if request.allowed_by != by:  # the default is not stored
        request.allowed_by = by


def return_to_gate(step: Call) -> None:
    step.admitted = False


def send_back(ledger: Ledger, step: Call, jumped: list[str]) -> None:
    step.jumped = jumped
    refuse(ledger, step, "invalid", "It jumped a required step of the plan.", "jumped")


def refuse(ledger: Ledger, step: Call, outcome: Outcome, error: str, cause: Cause | None = None) -> None:
    """Settle all that a step has not sent, and end its lists. One with no request gets one, so that it is on record."""
    if not ledger.requests_of(step):
        add_request(ledger, step, step.id, step.arguments)
    for request in ledger.unsent(step):
        settle(ledger, request, outcome, error, cause=cause)
    for request in ledger.requests_of(step):
        turn_page(request, None)
    step.question = None


def count_failure(step: Bulk | Judge, *, failed: bool) -> None:
    step.failures_in_a_row = step.failures_in_a_row + 1 if failed else 0


def close(step: Step) -> None:
    step.closed = True
    if isinstance(step, Call):
        step.question = None


# Questions and answers


def ask(step: Call, question: Json) -> None:
    step.question = question


def approve(step: Call, approved_for: Any = None, always: Json | None = None) -> None:
    step.question, step.approved, step.approved_for, step.always = None, True, approved_for, always
    return_to_gate(step)


def edit(step: Call, request: Request, arguments: Json) -> None:
    """A person's edit makes it another write, which needs a key of its own."""
    request.edited_from, request.key = request.identity, None
    change_arguments(step, request, arguments)


def clear_doubt(step: Call, key: str, *, skip: bool) -> None:
    step.question, step.doubts_cleared, step.skipped = None, [*step.doubts_cleared, key], skip or step.skipped


def respond(step: Call, request: Request, responses: Json) -> None:
    step.question, request.responses = None, responses


# Requests


def add_request(
    ledger: Ledger, step: Call, id_: str, arguments: Json, *, row: Sequence[str] = (), columns: Json | None = None
) -> Request:
    identity = digest(step.tool, step.account, arguments)
    request = Request(id=id_, step=step.id, tool=step.tool, arguments=arguments, identity=identity)
    request.row, request.columns = list(row), columns
    ledger.requests[id_] = request
    ledger.by_step[step.id].append(request)
    return request


def add_made(ledger: Ledger, step: Call, id_: str) -> Request:
    """Put on record a call that no step of the queue led to, and give its request, to be settled."""
    add(ledger, step)
    close(step)
    return add_request(ledger, step, id_, step.arguments)


def change_arguments(step: Call, request: Request, arguments: Json) -> None:
    request.arguments, request.identity = arguments, digest(step.tool, step.account, arguments)


def give_key(request: Request, key: str) -> None:
    request.key = key


def give_items(request: Request, items: Sequence[str], key: str) -> None:
    request.items, request.key = items, key


def settle(
    ledger: Ledger,
    request: Request,
    outcome: Outcome,
    error: str | None = None,
    *,
    cause: Cause | None = None,
    log_id: str | None = None,
) -> None:
    """Give a request its outcome."""
    ledger.last_order += 1
    request.outcome, request.order, request.error = outcome, ledger.last_order, error
    request.cause, request.log_id = cause, log_id


def mark_repeat(request: Request, original: str) -> None:
    request.repeat_of = original


def hold_repeat(ledger: Ledger, request: Request, original: str) -> None:
    mark_repeat(request, original)
    settle(ledger, request, "repeat")


def resume_rows(step: Bulk, earlier_requests: list[str], rows: int) -> None:
    step.resumes, step.rows_left_out = earlier_requests, rows


def count_tries(request: Request, tries: int) -> None:
    request.tries = tries


def record_try(request: Request, *, reconnects: int) -> None:
    """A try uses up the answers that went with it."""
    request.responses, request.reconnects = None, reconnects


# Lists


def turn_page(request: Request, progress: Progress | None) -> None:
    """Move a read on in its list. None ends the list."""
    request.progress = progress


def record_list(ledger: Ledger, read: ListRead) -> None:
    vars(ledger.lists.setdefault(read.id, read)).update(vars(read))


def use_list(read: ListRead) -> None:
    read.used = True


# Judging and saving


def fail(entry: Local | Request, error: str) -> None:
    """For a request, it is a later page that failed, and its outcome stands."""
    entry.error = error


def record_batch(ledger: Ledger, step: Judge, key: str, answers: dict[str, Json], error: str | None) -> None:
    ledger.answers[key], step.error = answers, error or step.error
    count_failure(step, failed=not answers)


def pause_judging(step: Judge, batches_tried: int) -> None:
    step.batches_tried = batches_tried


def end_judging(step: Judge, *, unjudged: int, rows_cut: int, error: str | None) -> None:
    step.unjudged, step.rows_cut, step.error = unjudged, rows_cut, error


def record_save(step: Save, size: int) -> None:
    step.saved_bytes = size


# Recipes, and what else falls short


def start_replay(ledger: Ledger, recipe: Json, timezone: str, turn: int, reference: str) -> Replay:
    """It takes the place of any that stood for the same call."""
    id_ = f"{recipe['name']} {turn} {reference}"
    replay = ledger.replays[id_] = Replay(id=id_, recipe=recipe, inputs={}, timezone=timezone, steps=[], tables={})
    replay.answer, replay.stopped, replay.turn, replay.reference = None, None, turn, reference
    return replay


def bind_inputs(replay: Replay, inputs: Json, *, baseline: bool = False) -> None:
    replay.inputs, replay.baseline = inputs, baseline


def name_in_recipe(step: Call, name: str, no_longer_asks: str | None) -> None:
    step.in_recipe, step.no_longer_asks = name, no_longer_asks


def remember_under(step: Step, memory: str, made_by: Mapping[str, str]) -> None:
    step.memory, step.made_by = memory, made_by


def find_items(replay: Replay, memory: str, items: list[str]) -> None:
    replay.found = {**replay.found, memory: items}


def take_turns(replay: Replay, lease: str) -> None:
    replay.lease = lease


def leave_in_doubt(replay: Replay, items: Sequence[str]) -> None:
    replay.in_doubt = items


def extend_replay(replay: Replay, step: str | None) -> None:
    replay.steps = [*replay.steps, step]


def name_table(replay: Replay, name: str, result: str) -> None:
    replay.tables = {**replay.tables, name: result}


def end_replay(replay: Replay, answer: str) -> None:
    replay.answer = answer


def stop_replay(
    replay: Replay, why: Shortfall, turn: int, *, drifted: bool, pending: Literal["write", "step"] | None
) -> None:
    replay.answer, replay.stopped, replay.turn, replay.drifted, replay.owes = "", why, turn, drifted, pending


def reserve(replay: Replay, tools: Sequence[str]) -> None:
    replay.reserved = tools


def add_gap(ledger: Ledger, shortfall: Shortfall) -> None:
    ledger.gaps[digest(shortfall)] = shortfall
