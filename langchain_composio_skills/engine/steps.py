"""The entries of the ledger: a class for each kind of step, and the requests, lists and recipe runs that go with them.

An entry's attributes are its stored JSON, so one that was never set is not stored and reads as the default here. Only
`transitions` sets them.
"""

from collections.abc import Mapping, Sequence
from typing import Any, Literal, dataclass_transform

from typing_extensions import TypedDict

from langchain_composio_skills.engine.shortfalls import Shortfall
from langchain_composio_skills.paging import Progress
from langchain_composio_skills.text import Json
from langchain_composio_skills.writes.journal import AllowedBy

Phase = Literal["queued", "prepared", "asking", "ready", "closed"]
Outcome = Literal["ok", "failed", "invalid", "rejected", "blocked", "unknown", "previewed", "repeat"]
"""`repeat` is a write that was held because it equals an earlier one. It is no call, so `skill_calls` leaves it out."""
Cause = Literal[
    "not_found",
    "no_such_tool",
    "jumped",
    "denied",
    "out_of_order",
    "reworded",
    "in_doubt",
    "given_up",
    "task_ended",
    "left_out",
]
Origin = Literal["recovered", "carried", "adopted", "lookup"]
FROM_A_JOURNAL = ("recovered", "carried")
"""The origins of a write that an earlier attempt at this task made, and of one that an earlier task made."""

END = "end"


class Asked(TypedDict, total=False):
    """A step in the asker's words. Its keys say which kind it is; the classes below say what they mean."""

    tool: str
    arguments: Json
    sql: str
    fetch: Any
    empty: str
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
    parameters: Json
    timezone: str
    once: str
    items: list[str]


@dataclass_transform(kw_only_default=True, eq_default=False)
class Entry:
    def __init__(self, **fields: Any) -> None:
        vars(self).update(fields)


class Step(Entry):
    """One thing that was asked, and how far it has come."""

    id: str
    turn: int
    """Equal for steps that were asked together, before the asker had seen what came of any of them."""
    reference: str | None = None
    """The asker's own name for the step, such as the id of the model's tool call."""
    origin: Origin | None = None
    """None if this task's driver asked for it. Otherwise it came from a journal, another agent, or an approval."""
    behind: str | None = None
    """A recipe's run that was asked for first, and must end first."""
    replaces: Sequence[str] | None = None
    write: bool | None = None
    """None until a call is prepared."""
    closed: bool = False
    memory: str | None = None
    """For a step with `once`: the name under which its items are remembered."""
    made_by: Mapping[str, str] = {}
    """For a write with `once`: by key, the tasks that made some of its requests, and left later steps undone."""

    @property
    def phase(self) -> Phase:
        return "closed" if self.closed else "queued"

    @property
    def label(self) -> str:
        """The tool of a call, or else the name under which a model asks for such a step."""
        return self.tool if isinstance(self, Call) else _LABELS[type(self)]


class Call(Step):
    """One request to a tool."""

    tool: str
    arguments: Json
    fetch: Any = None
    empty: str | None = None
    """In a recipe: the text with which the app says that there are no items."""
    account: str | None = None
    again: bool | None = None
    checked: Mapping[str, str | None] = {}
    """A digest of each valid argument, and None for each real one at fault, by which a repair is recognised."""
    admitted: bool = False
    """A write has passed the gate."""
    question: Json | None = None
    """What a person must answer before it can go on."""
    approved: bool = False
    approved_for: Any = None
    """The accounts that the session had when the approval was asked for. With others it does not count."""
    always: Json | None = None
    """A standing approval that came with it, which is given once the write is admitted."""
    doubts_cleared: Sequence[str] = ()
    """Writes of unknown outcome that a person has let it go past."""
    skipped: bool = False
    """The user answered `skip` to such a doubt, so the tool is blocked for the rest of the task."""
    in_recipe: str | None = None
    """For a recipe's write: the step's name, which is the same in every attempt at the task."""
    no_longer_asks: str | None = None
    """For a recipe's write: one that an earlier attempt at this step made, and that has left its rows since."""
    may_be_undone: bool = False
    """For an earlier task's write: a task after that one wrote with the same tool, as in on, off, on."""
    jumped: Sequence[str] = ()
    """The steps of a plan for jumping which it was sent back."""

    @property
    def phase(self) -> Phase:
        if self.closed or self.write is None:
            return super().phase
        if self.question:
            return "asking"
        return "prepared" if self.write and not self.admitted else "ready"


class OnResults(Step):
    """A step that reads earlier results."""

    sources: Sequence[str] = ()
    """The results that it read."""
    source_stop: str | None = None
    """A stop reason, if those were less than whole lists."""


class WithSql(OnResults):
    sql: str
    tables: Mapping[str, str] | None = None
    """In a recipe: the result that each table name stands for."""
    parameters: Json | None = None
    """In a recipe: the values that are bound to the SQL."""
    timezone: str = "UTC"
    """In a recipe: what 'localtime' means."""
    once: str | None = None
    items: list[str] | None = None
    """In a recipe: the column that identifies an item, and the keys of the only rows that are wanted."""
    rows: int | None = None
    """How many the SQL gave, once it has run."""


class Query(WithSql):
    """SQL, whose rows are a new result."""


class Bulk(Call, WithSql):
    """A request for each row of a query; or, with `collect`, for each batch of rows."""

    collect: str | None = None
    batch_size: int | None = None
    accept_incomplete: bool = False
    any_order: bool = False
    resumes: Sequence[str] = ()
    """Earlier requests that had already sent some of its rows."""
    rows_left_out: int = 0
    """How many rows that was."""
    failures_in_a_row: int = 0


class Local(OnResults):
    """A step that calls no app. It takes its turn among the calls, and has no requests."""

    error: str | None = None


class Judge(Local, WithSql):
    """A model reads each row of a query, and adds `fields` to it."""

    instruction: str
    fields: Json
    batches_tried: int = 0
    failures_in_a_row: int = 0
    rows_cut: int = 0
    """Rows that were too long to be shown whole to the judge."""
    unjudged: int | None = None
    """None if it never began."""


class Save(Local):
    """Saves a result as a file."""

    source: str
    name: str
    saved_bytes: int = 0


_LABELS: dict[type, str] = {Query: "query_results", Judge: "judge_rows", Save: "save_file"}
MADE_OF_SQL = (_LABELS[Query], _LABELS[Judge])
"""The `tool` of results that no app gave."""


def kind_of(fields: Mapping[str, Any]) -> type[Step]:
    """The class of a step that was asked or stored with these keys."""
    if "tool" in fields:
        return Bulk if "sql" in fields else Call
    return Save if "source" in fields else Judge if "instruction" in fields else Query


def array_of(step: Step) -> str | None:
    """The argument into which a bulk call collects its rows, if it does."""
    return step.collect if isinstance(step, Bulk) else None


class Request(Entry):
    """One thing to send. A plain call has one, with its step's id; a bulk call has `r5.1`, `r5.2` and so on."""

    id: str
    step: str
    tool: str
    arguments: Json
    identity: str
    """Equal for requests with equal tool, account and arguments."""
    key: str | None = None
    """A write's key in the journal: its identity, and which occurrence of it this is."""
    allowed_by: AllowedBy = "policy"
    outcome: Outcome | None = None
    order: int = 0
    """Counts up as requests get their outcomes."""
    error: str | None = None
    log_id: str | None = None
    cause: Cause | None = None
    repeat_of: str | None = None
    edited_from: str | None = None
    """The identity that it had before a person edited it."""
    row: Sequence[str] = ()
    """Two ways to know a bulk write's row again when the call is reworded: a digest of its columns, and its place."""
    items: Sequence[str] = ()
    """Those that it handles, for a step with `once`."""
    columns: Json | None = None
    """For a row whose list is paged: the row, with which its items are marked."""
    progress: Progress | None = None
    """A read's place in its list. None once the list has ended."""
    reconnects: int = 0
    tries: int = 1
    """How often it was sent before we gave up on it, or on a later page of it."""
    responses: Json | None = None
    """A person's answers to Composio's own question, to go with the next try."""


class ListRead(Entry):
    """How much of a list one request read."""

    id: str
    step: str
    tool: str
    turn: int
    filter: str
    """Equal for two reads of the same list."""
    count: int
    stop_reason: str | None
    start: str | None = None
    """Where in the list it began, if not at the beginning."""
    end: str | None = None
    """Where the next read would begin, or `END`."""
    used: bool = False
    """It was counted or acted on as a whole, rather than looked through for one item."""


class Replay(Entry):
    """One run of a recipe. It holds the recipe, so a run that is resumed goes on with the steps that it began with."""

    id: str
    recipe: Json
    inputs: Json
    timezone: str
    steps: Sequence[str | None]
    """The ledger's step for each of the recipe's so far. None for one that a preview had to leave out."""
    tables: Mapping[str, str]
    """The result that each table name stands for."""
    reference: str | None = None
    """The id of the model's call that asked for it."""
    baseline: bool = False
    """It only marks what is there as handled."""
    found: Mapping[str, list[str]] = {}
    """By memory, items that count as handled once it completes: a baseline's, and those of steps that only read."""
    lease: str | None = None
    """The one that it shares with the recipe's other runs, once it needs that."""
    in_doubt: Sequence[str] = ()
    """Items that were left out because their writes may have been made."""
    answer: str | None = None
    """None until the run has ended."""
    stopped: Shortfall | None = None
    drifted: bool = False
    """It stopped because the apps have changed, not at a refusal or a doubt, so a model may go on from there."""
    reserved: Sequence[str] = ()
    """Tools of the writes that it stopped before, if only the recipe can tell which of those are still to be made."""
    owes: Literal["write", "step"] | None = None
    """What is pending: it must succeed after `turn` before the rest of a stopped run can count as done."""
    turn: int = 0
    """When it began, or stopped."""
