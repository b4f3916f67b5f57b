"""What the engine keeps between runs, beside the ledger: the thread, the task and the results.

It is all plain JSON, which a driver saves.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NotRequired, cast

from typing_extensions import TypedDict

from langchain_composio_skills.engine.ledger import Ledger
from langchain_composio_skills.engine.shortfalls import Shortfall, Status
from langchain_composio_skills.limits import Limits
from langchain_composio_skills.results import Result
from langchain_composio_skills.skills.plan import Query
from langchain_composio_skills.text import Json, json_bytes
from langchain_composio_skills.writes.worker import TaskKey

_LONGEST_CALL_KEPT = 4_000
FORMAT_VERSION = 2


class ResultFacts(TypedDict):
    """What is known of a result without reading it."""

    bytes: int
    call: Json | None
    """The arguments of the call that made it, if they are small."""
    filter: NotRequired[str]
    """As in `ListRead`."""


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


class Results:
    """The results, and apart from them the `changes`, so that a checkpoint saves only a list's new items."""

    def __init__(self, saved: dict[str, Result], facts: dict[str, ResultFacts]) -> None:
        self.by_id, self.facts = saved, facts
        facts |= {id_: ResultFacts(bytes=0, call=None) for id_ in saved if id_ not in facts}  # saved by a parallel task
        self.changes: Json = {}

    def keep(self, id_: str, result: Result, call: Json | None = None) -> None:
        self.facts[id_] = ResultFacts(bytes=0, call=call if size(call) < _LONGEST_CALL_KEPT else None)
        self._change(id_, result, size(result.get("items", result["data"])))

    def extend(self, id_: str, items: list[Any], **fields: Any) -> None:
        self._change(id_, {"more_items": items, **fields}, size(items))

    def trim(self, limits: Limits) -> None:
        """Drop the oldest, past the number and the size that are kept for follow-ups."""
        total = 0
        for age, (id_, facts) in enumerate(reversed(list(self.facts.items()))):
            total += facts["bytes"]
            if age >= limits.kept_results or total > limits.bytes:
                self.drop(id_)

    def drop(self, id_: str) -> None:
        self._change(id_, None, 0)
        del self.facts[id_]

    def _change(self, id_: str, change: Any, added: int) -> None:
        self.facts[id_]["bytes"] += added
        self.by_id = merge_results(self.by_id, [{id_: change}])
        earlier = self.changes.get(id_)
        if earlier and change and "more_items" in change:
            key = "more_items" if "more_items" in earlier else "items"
            fields = {name: value for name, value in change.items() if name != "more_items"}
            change = {**earlier, **fields, key: earlier[key] + change["more_items"]}
        self.changes[id_] = change


def size(value: Any) -> int:
    return len(json_bytes(value))


class Tool(TypedDict):
    toolkit: str
    """Empty for a tool that needs no connection."""
    description: str
    schema: Any
    """None until it is loaded."""
    pitfalls: list[str]
    own_pitfalls: NotRequired[list[str]]
    """Those that the program gave for it."""


class Toolkit(TypedDict, total=False):
    active: bool
    """Absent when not known."""
    me: str
    accounts: list[str]
    account_required: bool
    url: str
    stale: bool
    """Composio calls the connection active, and the app refuses it."""


class Thread(TypedDict):
    """What outlives a task."""

    version: int
    owner: str
    next_id: int
    tools: dict[str, Tool]
    """Every tool that may be called, by slug: one that a search returned or the program named."""
    bound: list[str]
    """Those whose schemas are loaded and offered."""
    toolkits: dict[str, Toolkit]
    results: dict[str, ResultFacts]


class Task(TypedDict):
    """One request, from its message to its answer."""

    key: TaskKey
    now: NotRequired[float]
    """For a recipe's SQL: when the task's first attempt began."""
    first_id: int
    turn: int
    workflow_id: str | None
    queries: list[Query]
    searches: int
    to_load: list[str]
    to_connect: list[str]
    """Toolkits that must be connected before any call."""
    seconds: float
    bytes: int
    requests: int
    spent: dict[str, int]
    """What judging has cost: `model_calls`, `input_tokens` and `output_tokens`."""
    wrote: bool
    helped: NotRequired[bool]
    """A subagent has done a part of it."""
    host_worked: NotRequired[bool]
    """A host's model has called a tool that is not ours."""
    cut_short: NotRequired[Shortfall]
    """Why its run ended with no answer. Unlike a `stop`, it is over if the task is reopened."""
    stop: tuple[Status, Shortfall] | None
    finished: bool
    finished_elsewhere: bool
    """Another worker has finished it, and stored its outcome."""


@dataclass
class Records:
    thread: Thread
    task: Task
    ledger: Ledger
    results: Results


def new_thread(owner: str) -> Thread:
    return Thread(version=FORMAT_VERSION, owner=owner, next_id=1, tools={}, bound=[], toolkits={}, results={})


def copy_of_thread(thread: Thread) -> Thread:
    """One that an engine may change. It shares the schemas and the like, which are replaced and never changed."""
    return {
        **thread,
        "tools": {slug: tool.copy() for slug, tool in thread["tools"].items()},
        "bound": thread["bound"].copy(),
        "toolkits": {name: toolkit.copy() for name, toolkit in thread["toolkits"].items()},
        "results": {id_: facts.copy() for id_, facts in thread["results"].items()},
    }


def new_task(key: TaskKey, thread: Thread) -> Task:
    return Task(
        key=key,
        first_id=thread["next_id"],
        turn=0,
        workflow_id=None,
        queries=[],
        searches=0,
        to_load=[],
        to_connect=[],
        seconds=0,
        bytes=0,
        requests=0,
        spent={},
        wrote=False,
        stop=None,
        finished=False,
        finished_elsewhere=False,
    )


def new_id(thread: Thread) -> str:
    """`r1`, `r2` and so on, never used twice in a thread."""
    thread["next_id"] += 1
    return f"r{thread['next_id'] - 1}"
