"""The ledger: what was asked in a task, and what became of it.

Entries are added and filled in, and never removed. Each change is kept apart in `Ledger.changes`, so that a checkpoint
saves only what is new; `merge_ledger` puts the changes together again. Everything is plain JSON.
"""

from collections import defaultdict
from collections.abc import Sequence
from typing import Any, Literal, NotRequired, cast

from typing_extensions import TypedDict

from langchain_composio_skills.engine.shortfalls import Shortfall
from langchain_composio_skills.paging import Progress
from langchain_composio_skills.text import Json, digest

Outcome = Literal["ok", "failed", "invalid", "rejected", "blocked", "unknown", "previewed", "repeat"]
"""`repeat` is a write that was held because it equals an earlier one. It is no call, so `skill_calls` leaves it out."""
Cause = Literal[
    "not_found", "no_such_tool", "jumped", "denied", "reworded", "in_doubt", "given_up", "task_ended", "left_out"
]
SENT: tuple[Outcome, ...] = ("ok", "failed", "unknown")


class Asked(TypedDict, total=False):
    """A step in the asker's words: a call, a query (`sql` alone), or a call for each row of a query (both).

    With `sql`, `instruction` and `fields` it judges rows. With `source` and `name` it saves a result as a file.
    """

    tool: str
    arguments: Json
    sql: str
    fetch: Any
    account: str
    collect: str
    batch_size: int
    accept_incomplete: bool
    any_order: bool
    instruction: str
    fields: Json
    source: str
    name: str
    replaces: list[str]
    again: bool
    tables: dict[str, str]
    """For a recipe's SQL: the result that each table name stands for."""
    parameters: Json
    """For a recipe's SQL: the values that are bound to it."""
    now: str
    timezone: str
    """For a recipe's SQL: what 'now' (in UTC) and 'localtime' mean."""


class Step(Asked, total=False):
    """What was asked, and how far it has come: prepared, admitted (a write), and closed."""

    id: str
    turn: int
    """Equal for steps that were asked together, before the asker had seen what came of any of them."""
    reference: str
    """The asker's own name for the step, such as the id of the model's tool call."""
    origin: Literal["recovered", "adopted", "lookup"]
    """Absent if this task's driver asked for it. Otherwise it came from the journal, another agent, or an approval."""
    write: bool
    """Absent until the step is prepared."""
    checked: dict[str, str | None]
    """A digest of each valid argument, and None for each real one at fault, by which a repair is recognised."""
    rows: int
    sources: list[str]
    """The results that its SQL read."""
    source_stop: str | None
    """A stop reason, if those were less than whole lists."""
    rows_left_out: int
    resumes: list[str]
    """Earlier requests that had already sent some of its rows."""
    admitted: bool
    question: Json | None
    """What a person must answer before it can go on."""
    approved: bool
    doubts_cleared: list[str]
    """Writes of unknown outcome that a person has let it go past."""
    skipped: bool
    """Asked about such a write, a person chose not to risk another, which closes the tool to later steps."""
    jumped: list[str]
    """The steps of a plan for jumping which it was sent back."""
    failures_in_a_row: int
    batches_tried: int
    rows_cut: int
    """Rows that were too long to be shown whole to the judge."""
    unjudged: int
    saved_bytes: int
    error: str | None
    """What went wrong with a step that has no requests to say it."""
    closed: bool


class Request(TypedDict):
    """One thing to send. A plain call has one, with its step's id; a bulk call has `r5.1`, `r5.2` and so on."""

    id: str
    step: str
    tool: str
    arguments: Json
    identity: str
    """Equal for requests with equal tool, account and arguments."""
    key: NotRequired[str | None]
    """A write's key in the journal: its identity, and which occurrence of it this is."""
    outcome: NotRequired[Outcome]
    order: NotRequired[int]
    """Counts up as requests get their outcomes."""
    error: NotRequired[str | None]
    log_id: NotRequired[str | None]
    cause: NotRequired[Cause | None]
    repeat_of: NotRequired[str]
    edited_from: NotRequired[str]
    """The identity that it had before a person edited it."""
    row: NotRequired[list[str]]
    """Two ways to know a bulk call's row again when the call is reworded: a digest of its columns, and its place."""
    columns: NotRequired[Json]
    """For a row whose list is paged: the row, with which its items are marked."""
    progress: NotRequired[Progress | None]
    """A read's place in its list. None once the list has ended."""
    reconnects: NotRequired[int]
    responses: NotRequired[Json | None]
    """A person's answers to Composio's own question, to go with the next try."""


class ListRead(TypedDict):
    """How much of a list one request read."""

    id: str
    step: str
    tool: str
    turn: int
    filter: str
    """Equal for two reads of the same list."""
    count: int
    stop_reason: str | None
    start: NotRequired[str | None]
    """Where in the list it began, if not at the beginning."""
    end: NotRequired[str | None]
    """Where the next read would begin, or `END`."""
    used: NotRequired[bool]
    """It was counted or acted on as a whole, rather than looked through for one item."""


class Replay(TypedDict):
    """One run of a recipe. It holds the recipe, so a run that is resumed goes on with the steps that it began with."""

    id: str
    recipe: Json
    inputs: Json
    timezone: str
    steps: list[str | None]
    """The ledger's step for each of the recipe's so far. None for one that a preview had to leave out."""
    tables: dict[str, str]
    """The result that each table name stands for."""
    answer: NotRequired[str]
    """There once the run has ended."""
    stopped: NotRequired[Shortfall]
    drifted: NotRequired[bool]
    """It stopped because the apps have changed, not at a refusal or a doubt, so a model may go on from there."""
    owes: NotRequired[Literal["write", "step"] | None]
    """What must succeed in a later turn than `turn` before the rest of a stopped run can count as done."""
    turn: NotRequired[int]


END = "end"
Entries = dict[str, dict[str, Any]]
"""By section (`steps`, `requests`, `lists`, `replays`, `gaps`, `answers`) and id."""


def merge_ledger(saved: Entries, changes: Sequence[Entries]) -> Entries:
    merged = {section: dict(entries) for section, entries in saved.items()}
    for change in changes:
        for section, entries in change.items():
            target = merged.setdefault(section, {})
            for id_, fields in entries.items():
                target[id_] = {**target.get(id_, {}), **fields}
    return merged


class Ledger:
    def __init__(self, saved: Entries | None = None) -> None:
        self._sections: Entries = defaultdict(dict)
        self.changes: Entries = {}
        self.steps: dict[str, Step] = self._sections["steps"]
        self.requests: dict[str, Request] = self._sections["requests"]
        self.lists: dict[str, ListRead] = self._sections["lists"]
        self.replays: dict[str, Replay] = self._sections["replays"]
        self.gaps: dict[str, Shortfall] = self._sections["gaps"]
        """Shortfalls that no request shows, such as a limit. Nothing closes them."""
        self.answers: dict[str, dict[str, Json]] = self._sections["answers"]
        """A judge's answers, by batch and row number."""
        self._by_step: dict[str, list[Request]] = defaultdict(list)
        for section, entries in (saved or {}).items():
            self._sections[section].update((id_, dict(entry)) for id_, entry in entries.items())
        for request in self.requests.values():
            self._by_step[request["step"]].append(request)
        self._last_order = max((request.get("order", 0) for request in self.requests.values()), default=0)

    def put(self, section: str, id_: str, fields: Any) -> Any:
        """Add an entry, or fields to an entry, and give the entry."""
        self.changes.setdefault(section, {}).setdefault(id_, {}).update(fields)
        entry = self._sections[section].setdefault(id_, {})
        entry.update(fields)
        return entry

    def update_step(self, step: Step, **fields: Any) -> Step:
        return cast("Step", self.put("steps", step["id"], {**({} if step["id"] in self.steps else step), **fields}))

    def update_request(self, request: Request, **fields: Any) -> None:
        self.put("requests", request["id"], fields)

    def add_request(self, step: Step, id_: str, arguments: Json, **fields: Any) -> Request:
        identity = digest(step["tool"], step.get("account"), arguments)
        known = Request(id=id_, step=step["id"], tool=step["tool"], arguments=arguments, identity=identity)
        request: Request = self.put("requests", id_, {**known, **fields})
        self._by_step[step["id"]].append(request)
        return request

    def add_gap(self, shortfall: Shortfall) -> None:
        self.put("gaps", digest(shortfall), shortfall)

    def settle(self, request: Request, outcome: Outcome, error: str | None = None, **fields: Any) -> None:
        """Give a request its outcome."""
        self._last_order += 1
        self.update_request(request, outcome=outcome, order=self._last_order, error=error, **fields)

    def refuse(self, step: Step, outcome: Outcome, error: str, cause: Cause | None = None) -> None:
        """Settle all that a step has not sent. A step that has no request yet gets one, so that it is on record."""
        if not self.requests_of(step):
            self.add_request(step, step["id"], step["arguments"])
        for request in self.unsent(step):
            self.settle(request, outcome, error, cause=cause, progress=None)
        self.update_step(step, question=None)

    def requests_of(self, step: Step) -> list[Request]:
        return self._by_step[step["id"]]

    def unsent(self, step: Step) -> list[Request]:
        return [request for request in self.requests_of(step) if "outcome" not in request]

    def open_steps(self) -> list[Step]:
        return [step for step in self.steps.values() if not step.get("closed")]

    def calls(self) -> list[Json]:
        """The public record, `skill_calls`."""
        settled = [request for request in self.requests.values() if request.get("outcome", "repeat") != "repeat"]
        return [
            {key: request.get(key) for key in ("id", "tool", "arguments", "outcome", "error", "log_id")}
            for request in sorted(settled, key=lambda request: request["order"])
        ]

    def asked(self) -> list[Json]:
        """The public list of what was asked, `skill_steps`."""
        keys = ("id", "write", *Asked.__annotations__)
        steps = (step for step in self.steps.values() if "origin" not in step)
        return [{key: step.get(key) for key in keys if step.get(key) is not None} for step in steps]


def is_local(step: Asked) -> bool:
    """Whether a step judges rows or saves a file."""
    return "instruction" in step or "source" in step


def name_of(step: Asked) -> str:
    """The tool of a call, or else the name under which a model asks for such a step."""
    if is_local(step):
        return "save_file" if "source" in step else "judge_rows"
    return step.get("tool", "query_results")


def is_bulk(step: Step) -> bool:
    return "sql" in step and "tool" in step
