"""What the engine keeps between runs, beside the ledger and the results. It is plain JSON, which a driver saves."""

from dataclasses import dataclass
from typing import Any, NotRequired

from typing_extensions import TypedDict

from langchain_composio_skills.engine.ledger import Ledger
from langchain_composio_skills.engine.results import ResultFacts, Results
from langchain_composio_skills.engine.shortfalls import Shortfall, Status
from langchain_composio_skills.skills.plan import Query
from langchain_composio_skills.writes.worker import TaskKey

FORMAT_VERSION = 2


class Tool(TypedDict):
    toolkit: str
    """Empty for a tool that needs no connection."""
    description: str
    schema: Any
    """None until it is loaded."""
    pitfalls: list[str]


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
