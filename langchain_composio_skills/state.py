"""The graph's state. Apart from messages it is plain JSON, so it is also the format of a stored checkpoint.

Keys carry a prefix because a parent graph shares them. `skill_task` and `skill_thread` are working state, and not
part of the public contract.
"""

from collections.abc import Sequence
from typing import Annotated, Any, Literal, NotRequired, cast

from langchain_core.messages import AnyMessage
from langgraph.channels import DeltaChannel, LastValue
from langgraph.errors import EmptyChannelError
from langgraph.graph import add_messages
from langgraph.managed import RemainingSteps
from typing_extensions import TypedDict

from langchain_composio_skills.paging import Progress
from langchain_composio_skills.results import Result
from langchain_composio_skills.skills.plan import Query

FORMAT_VERSION = 1

Json = dict[str, Any]
Status = Literal["completed", "partial", "failed", "needs_connection", "needs_approval"]
Outcome = Literal["ok", "failed", "invalid", "rejected", "blocked", "unknown"]


class CallRecord(TypedDict):
    """One entry of `skill_calls`."""

    id: str
    tool: str
    arguments: Json
    outcome: Outcome
    error: str | None
    log_id: str | None


class Call(TypedDict):
    """A call that the model made and that is not over yet."""

    id: str
    reply_to: str | None
    """The model's id for the call."""
    tool: str
    arguments: Json
    stage: Literal["new", "doubt", "ask", "input", "ready", "paging"]
    """`doubt`, `ask` and `input` wait for a person."""
    requests: dict[str, Json]
    """The checked arguments still to be sent, by record id: `r5`, or `r5.1`, `r5.2`... for a `for_each`."""
    write: bool
    bulk: NotRequired[Json]
    """The arguments of `for_each`."""
    rows: NotRequired[dict[str, list[str]]]
    """By record id, each request's `Mark.row` and `Mark.place`."""
    account: NotRequired[str]
    progress: NotRequired[Progress]
    walk: NotRequired[str]
    """Names the last step of paging, whose working set this process may still have."""
    question: NotRequired[Json]
    """What the person is being asked."""
    approved: NotRequired[bool]
    cleared: NotRequired[bool]
    """A person let it go on past a write of unknown outcome."""
    responses: NotRequired[Json]
    """Answers to Composio's elicitation, for the next request."""
    reconnects: NotRequired[int]
    note: NotRequired[str]
    """Told to the model with the result."""


class Entry(TypedDict):
    """One message of the working transcript. Not a message object, which LangGraph would stream."""

    role: Literal["ai", "tool", "note"]
    text: str
    message: NotRequired[Json]
    reply_to: NotRequired[str]
    name: NotRequired[str]
    error: NotRequired[bool]
    queries: NotRequired[list[int]]
    """Positions in `Task.queries` of the plans shown here, rendered afresh so that a rejected one can be withdrawn."""


class Mark(TypedDict):
    """What the status needs to know about a call, beyond its public record."""

    turn: int
    key: str | None
    """A write's key in the journal."""
    misaddressed: NotRequired[bool]
    """Its address may be what was wrong, so a call to another address can be its correction."""
    jumped: NotRequired[bool]
    """Sent back for jumping a step, which may be the look-up of its address."""
    bulk: NotRequired[bool]
    row: NotRequired[str]
    """A digest of a bulk request's row, which stays the same when the constant arguments are reworded."""
    place: NotRequired[str]
    """Such as "3 of 45", which stays the same when the SQL is reworded."""
    array: NotRequired[str]
    """The argument that a bulk request's rows were gathered into."""
    recovered: NotRequired[bool]
    """Made by an earlier attempt at this task, and found in the journal."""
    accounted_for: NotRequired[bool]
    """The model has since asked for exactly this write, so a different one is no rewording of it."""


class Watch(TypedDict):
    """A list that the answer may rest on."""

    filter: str
    """Equal for two reads of the same list."""
    turn: int
    queried: bool
    """Counted or acted on as a whole, rather than looked through for one item."""


class Ruling(TypedDict):
    """A person's "no" to a write, kept so that a stubborn model cannot ask them again."""

    tool: str
    keys: list[str]
    targets: list[Json]
    """Writes to these targets are covered too, however they are worded. An empty target covers every write."""
    text: str


class Task(TypedDict):
    """Everything about one request, from its message to its answer."""

    journal: str
    origin: str
    siblings: list[str]
    worker: str
    """The graph object that ran the last step."""
    first_id: int
    workflow_id: str | None
    queries: list[Query]
    transcript: list[Entry]
    news: list[str]
    """For the model's next turn."""
    pending: list[Call]
    to_load: list[str]
    to_connect: list[str]
    """Toolkits that a template needs before its first call."""
    marks: dict[str, Mark]
    lists: dict[str, Watch]
    rulings: list[Ruling]
    sent_back: dict[str, int]
    """The turn in which a tool was sent back for jumping a step."""
    gaps: list[str]
    """Shortfalls that no call shows."""
    turns: int
    searches: int
    repairs: int
    bytes: int
    seconds: float
    wrote: bool
    reminded: bool
    """Of the `response_format`."""
    answer: Json | None
    structured: Any
    stop: list[str] | None
    """The status and the reason, when the run must end early."""
    finished: bool


class Tool(TypedDict):
    toolkit: str
    description: str
    schema: Any
    """None until loaded."""
    pitfalls: list[str]


class Toolkit(TypedDict, total=False):
    active: bool
    """Absent when not known."""
    me: str
    accounts: list[str]
    account_required: bool
    url: str
    url_expires: float
    stale: bool
    """Composio calls the connection active, and the app refuses it."""
    dead_account: str


class Thread(TypedDict):
    """What outlives a task."""

    version: int
    owner: str
    next_id: int
    tools: dict[str, Tool]
    """Every tool that may be called, by slug: one that a search returned or the program named."""
    bound: list[str]
    toolkits: dict[str, Toolkit]
    results: dict[str, Json]
    """Per kept result: its `bytes`, the `call` that made it, a list's `filter`, and whether it was shown `cut`."""


def merge_results(results: dict[str, Result], writes: Sequence[Json]) -> dict[str, Result]:
    """Apply changes by id: None deletes a result, `more_items` extends one, and anything else replaces it."""
    merged: Json = dict(results)
    for write in writes:
        for id_, change in write.items():
            if change is None:
                merged.pop(id_, None)
            elif "more_items" in change:
                merged[id_] = {**merged[id_], **change, "items": merged[id_]["items"] + change["more_items"]}
                del merged[id_]["more_items"]
            else:
                merged[id_] = change
    return cast("dict[str, Result]", merged)


class Clearable(LastValue[Any]):
    """A key that is absent again once None is written to it."""

    def is_available(self) -> bool:
        return super().is_available() and self.value is not None

    def get(self) -> Any:
        if not self.is_available():
            raise EmptyChannelError
        return self.value


class SkillContext(TypedDict, total=False):
    """The `context` of a run."""

    user_id: str


class SkillInput(TypedDict, total=False):
    messages: Annotated[list[AnyMessage], add_messages]
    skill_queries: Annotated[list[Json] | None, Clearable]
    skill_task_id: Annotated[str | None, Clearable]


class SkillOutput(SkillInput, total=False):
    """`skill_queries` appears here only under a parent graph, emptied, so that its next turn does not reuse them."""

    skill_status: Status | None
    skill_reason: str | None
    skill_searches: list[Json]
    skill_plan: list[Json]
    skill_pitfalls: list[Json]
    skill_calls: list[CallRecord]
    # An ordinary channel would save every page again at every step.
    skill_results: Annotated[dict[str, Result], DeltaChannel(merge_results, snapshot_frequency=1_000)]
    structured_response: Any


class SkillState(SkillOutput, total=False):
    """The whole state, for nodes that you add to `build_skill_graph`."""

    skill_task: Task
    skill_thread: Thread
    skill_steps_left: RemainingSteps
