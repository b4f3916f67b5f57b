"""What a driver gives the engine: the program's rules, and the services of the run that it is in."""

import time
from collections.abc import Awaitable, Callable, Mapping
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, Literal, NamedTuple, TypedDict, get_args

from langchain_composio_skills.engine.records import Task
from langchain_composio_skills.engine.shortfalls import limit_reached
from langchain_composio_skills.engine.steps import Call
from langchain_composio_skills.files import Location
from langchain_composio_skills.gateway import Gateway, Reply
from langchain_composio_skills.gateway.scope import SessionOptions
from langchain_composio_skills.limits import Limits
from langchain_composio_skills.paging import Paging
from langchain_composio_skills.skills import ToolInfo
from langchain_composio_skills.text import Json
from langchain_composio_skills.threads import Caller

Verdict = Literal["allow", "ask", "preview", "deny"]
VERDICTS: tuple[Verdict, ...] = get_args(Verdict)
if TYPE_CHECKING:
    from langchain_composio_skills.recipes.recipe import Recipe

Send = Callable[[Json], Reply]
_SECONDS_BETWEEN_SAVES = 5


class WriteCall(TypedDict):
    """What a `writes=` function is given: one request, with its arguments as they would be sent."""

    tool: str
    arguments: dict[str, Any]
    account: str | None
    user_id: str
    context: Any
    """The run's, with the program's own keys."""
    names: dict[str, Any]
    """By argument, the name that its id stands for, where the thread has seen the app give exactly one."""


Policy = Verdict | Callable[[WriteCall], Verdict | Awaitable[Verdict]]
Pitfalls = Mapping[str, list[str]]
"""By slug or toolkit, in upper case."""


class Batch(NamedTuple):
    """What one judging call is given."""

    instruction: str
    answer: Json
    """The JSON Schema of one row's answer."""
    lines: list[str]
    """Each row as a JSON object with its `row` number."""


class Judged(NamedTuple):
    entries: list[Json]
    """The answers as they were given, unchecked."""
    usage: dict[str, int]
    error: str | None = None
    """Why the call failed, if it did."""


RowJudge = Callable[[Batch, "Services"], Judged]


@dataclass(frozen=True, kw_only=True)
class Rules:
    gateway: Gateway
    writes: Policy = "ask"
    reads: frozenset[str] = frozenset()
    paging: Mapping[str, Paging] = field(default_factory=dict)
    limits: Limits = field(default_factory=Limits)
    own_tools: Mapping[str, ToolInfo] = field(default_factory=dict)
    """The program's own tools, which `Services.around` runs."""
    own_reads: frozenset[str] = frozenset()
    pinned: tuple[str, ...] = ()
    """Composio tools that the program named, which need no search."""
    recipes: Mapping[str, "Recipe"] = field(default_factory=dict)
    """Those that a model may call as tools, by name."""
    more_steps: Callable[[Any], bool] = lambda engine: False
    """Called when no step is open. It queues a recipe's next steps, and says whether it did anything."""
    judge: RowJudge | None = None
    """Makes one judging call, within the run whose services it is given. It is called from several threads."""
    folder_of: Callable[[str], Location] | None = None
    """From a user's id to the only folder that may be read or written for them."""
    in_host: bool = False
    """The model is a host's: app tools are described to it and not bound, and it may lose earlier replies."""


class Services:
    """A run with no graph around it. A driver overrides what it has more of."""

    can_ask = True
    """Whether a person can be asked."""
    has_hooks = False
    """Whether `around` may change a reply."""
    zone_name = "UTC"
    """The user's time zone, which 'localtime' means in SQL."""
    store: Any = None
    """Where sessions, sign-in links and standing approvals are kept between processes."""
    thread_id: str | None = None
    context: Any = None

    def __init__(self, caller: Caller | None = None) -> None:
        self.caller = caller or Caller()

    def session_options(self) -> SessionOptions:
        return SessionOptions()

    def pitfalls(self) -> Pitfalls:
        """What the program knows of tools, beside what Composio does."""
        return {}

    def emit(self, type: str, **fields: Any) -> None:
        """Report progress."""

    def trace(self, name: str, arguments: Json, send: Callable[[], Reply], describe: Callable[[Reply], Json]) -> Reply:
        """Run `send`, as a span if anyone is tracing."""
        return send()

    def around(self, step: Call, arguments: Json, send: Send) -> Reply:
        """Run `send`, inside the program's hooks if it has any."""
        return send(arguments)

    def run_own_tool(self, step: Call, arguments: Json) -> Reply:
        raise NotImplementedError("A driver that has own tools must run them.")


class Clock:
    """A task's running time, which leaves out its pauses."""

    def __init__(self, task: Task, limits: Limits) -> None:
        self._task, self._limits = task, limits
        self._before, self._started = task["seconds"], time.monotonic()

    def spent(self) -> float:
        return self._before + time.monotonic() - self._started

    def left(self) -> float:
        return self._limits.seconds - self.spent()

    def is_time_to_save(self) -> bool:
        """Long work goes back to the driver every few seconds, so that it can be stopped and its progress saved."""
        return self.spent() - self._before > _SECONDS_BETWEEN_SAVES

    def check_limits(self) -> None:
        if self.left() <= 0:
            raise limit_reached("seconds", f"{self._limits.seconds:g} seconds")
        if self._task["bytes"] > self._limits.bytes:
            raise limit_reached("bytes", f"{self._limits.bytes:,} bytes")
