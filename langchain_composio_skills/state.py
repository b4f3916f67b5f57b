"""The graph's state. Apart from messages it is plain JSON, so it is also the format of a stored checkpoint.

Keys carry a prefix because a parent graph shares them. Those of `SkillState` itself are working state, and not part of
the public contract.
"""

from collections.abc import Mapping, Sequence
from typing import Annotated, Any

from langchain_core.messages import AnyMessage
from langgraph.channels import DeltaChannel, LastValue
from langgraph.errors import EmptyChannelError
from langgraph.graph import add_messages
from langgraph.managed import RemainingSteps
from typing_extensions import TypedDict

from langchain_composio_skills.engine import Status, Task, Thread
from langchain_composio_skills.engine.ledger import Entries, merge_ledger
from langchain_composio_skills.engine.records import merge_results
from langchain_composio_skills.results import Result
from langchain_composio_skills.text import Json
from langchain_composio_skills.turn.chat import Chat


def _latest(value: Any, writes: Sequence[Any]) -> Any:
    return writes[-1]


# An ordinary channel is saved whole at every step. These save only what is new, and are read back by replaying it. To
# keep that replay short, a new task overwrites them (see `Run.changes`).
_SAVED_WHEN_CHANGED: DeltaChannel[Any] = DeltaChannel(_latest, snapshot_frequency=1)
RESULTS: DeltaChannel[Any] = DeltaChannel(merge_results, snapshot_frequency=1_000)
LEDGER: DeltaChannel[Any] = DeltaChannel(merge_ledger, snapshot_frequency=1_000)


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
    timezone: str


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
    skill_steps: list[Json]
    skill_calls: Annotated[list[Json], _SAVED_WHEN_CHANGED]
    skill_results: Annotated[dict[str, Result], RESULTS]
    skill_usage: dict[str, int]
    structured_response: Any


RECORD = tuple(f"skill_{name}" for name in ("searches", "plan", "pitfalls", "steps", "calls", "usage"))
"""The keys of the output that tell what a task did."""


class Handover(TypedDict):
    """What one node leaves for the next."""

    graph: str
    """The graph object that ran it."""
    tasks: int
    """How many the thread has had."""


class SkillState(SkillOutput, total=False):
    """The whole state, for nodes that you add to `build_skill_graph`."""

    skill_thread: Thread
    skill_task: Task
    skill_ledger: Annotated[Entries, LEDGER]
    skill_chat: Chat
    skill_handover: Handover
    skill_steps_left: RemainingSteps


def thread_owner(state: Mapping[str, Any]) -> str | None:
    """The user who began a thread, from its state in any format."""
    return str(state["skill_thread"]["owner"]) if state.get("skill_thread") else None
