"""What a node works with: a private copy of the working state, and the services of this run."""

import pickle
import time
from collections.abc import Callable
from functools import cached_property
from typing import Any

import orjson
from langchain_core.messages import AnyMessage
from langchain_core.runnables import RunnableConfig
from langgraph.checkpoint.base import BaseCheckpointSaver
from langgraph.constants import CONFIG_KEY_CHECKPOINTER
from langgraph.runtime import get_runtime

from langchain_composio_skills.gateway import MetaTools, Reply, UserClient
from langchain_composio_skills.options import Settings
from langchain_composio_skills.results import Result
from langchain_composio_skills.runtime.tracing import span
from langchain_composio_skills.skills.plan import Query, all_tools
from langchain_composio_skills.state import CallRecord, Json, SkillState, Status, Task, Thread, merge_results
from langchain_composio_skills.threads import Caller
from langchain_composio_skills.writes.journal import Journal

_STEP_SECONDS = 5


class Stop(Exception):
    """Ends the task early, with all that it has gathered. `failed` becomes `partial` if any call succeeded."""

    def __init__(self, reason: str, status: Status = "failed") -> None:
        self.reason, self.status = reason, status


class Run:
    """One execution of one node. The node changes `task`, `thread` and `calls` in place; `changes` finds out how."""

    task: Task
    thread: Thread

    def __init__(self, settings: Settings, state: SkillState, config: RunnableConfig, host: Caller) -> None:
        self.settings, self.limits = settings, settings.limits
        self.state, self.config, self.host = state, config, host
        self.runtime = get_runtime()
        self.messages: list[AnyMessage] = state.get("messages", [])
        self.calls: list[CallRecord] = [call.copy() for call in state.get("skill_calls") or ()]
        self.results: dict[str, Result] = state.get("skill_results") or {}
        self.update: Json = {}
        """Further keys to write."""
        self._result_changes: Json = {}
        self._started = time.monotonic()
        if "skill_task" in state:
            # The fastest deep copy there is. Nothing but our own state is ever unpickled.
            self.task, self.thread = pickle.loads(pickle.dumps((state["skill_task"], state["skill_thread"])))

    @property
    def checkpointer(self) -> BaseCheckpointSaver[Any] | None:
        # Nothing else tells whether a pause could be resumed. LangGraph 2 will remove this key.
        saver: BaseCheckpointSaver[Any] | None = self.config.get("configurable", {}).get(CONFIG_KEY_CHECKPOINTER)
        return saver

    @property
    def can_pause(self) -> bool:
        return self.settings.interactive and self.checkpointer is not None

    @property
    def live(self) -> list[Query]:
        return [query for query in self.task["queries"] if query["stage"] == "live"]

    @cached_property
    def line(self) -> UserClient:
        owner = self.thread["owner"]
        gateway, store = self.settings.gateway, self.runtime.store
        return UserClient(gateway, owner, self.limits.attempts, self.seconds_left, self.host.sleep, store=store)

    @cached_property
    def meta(self) -> MetaTools:
        def traced(name: str, arguments: Json, send: Callable[[], Reply]) -> Reply:
            return span(self.config, name, arguments, send, _describe_meta)

        return MetaTools(self.line, self.task["workflow_id"], traced)

    @property
    def journal(self) -> Journal:
        return self.journal_of(self.task["journal"], self.task["origin"])

    def journal_of(self, key: str, origin: str) -> Journal:
        return Journal(self.runtime.store or self.settings.memory_store(key), key, origin)

    @property
    def parent_step(self) -> str:
        """The namespace of the step of a parent graph that this run is in; empty if there is none."""
        return str(self.config.get("metadata", {}).get("langgraph_checkpoint_ns", "")).rpartition("|")[0]

    def step_is_over(self) -> bool:
        """Long work is cut into steps, so that it can be stopped and its progress saved."""
        return self.step_seconds() > _STEP_SECONDS

    def seconds_left(self) -> float:
        return self.limits.seconds - self.task["seconds"] - self.step_seconds()

    def step_seconds(self) -> float:
        return time.monotonic() - self._started

    def check_limits(self) -> None:
        if self.seconds_left() <= 0:
            raise Stop(f"The time limit of {self.limits.seconds:g} seconds was reached (Limits.seconds).")
        if self.task["bytes"] > self.limits.bytes:
            raise Stop(f"The limit of {self.limits.bytes:,} bytes was reached (Limits.bytes).")

    def emit(self, type: str, **fields: Any) -> None:
        """Report progress to `stream_mode="custom"`."""
        self.runtime.stream_writer({"type": type, **fields})

    def new_id(self) -> str:
        self.thread["next_id"] += 1
        return f"r{self.thread['next_id'] - 1}"

    def keep(self, id_: str, result: Result, *, call: Json | None = None) -> None:
        """Store a result, with the arguments of the call that made it if they are small."""
        self.thread["results"][id_] = {"bytes": 0, "call": call if size(call) < 4_000 else None}
        self._change(id_, result, size(result.get("items", result["data"])))

    def extend(self, id_: str, items: list[Any], **fields: Any) -> None:
        """Add items to a stored list. Only the new ones are written to the checkpoint."""
        self._change(id_, {"more_items": items, **fields}, size(items))

    def drop(self, id_: str) -> None:
        self._change(id_, None, 0)
        del self.thread["results"][id_]

    def _change(self, id_: str, change: Any, added: int) -> None:
        self.thread["results"][id_]["bytes"] += added
        self.results = merge_results(self.results, [{id_: change}])
        earlier = self._result_changes.get(id_)
        if earlier and change and "more_items" in change:
            key = "more_items" if "more_items" in earlier else "items"
            fields = {name: value for name, value in change.items() if name != "more_items"}
            change = {**earlier, **fields, key: earlier[key] + change["more_items"]}
        self._result_changes[id_] = change

    def changes(self) -> Json:
        """The keys of the state that now differ."""
        self.task["seconds"] += self.step_seconds()
        self.task["worker"] = self.settings.worker
        steps = [step for query in self.live for step in query["steps"]]
        pitfalls = {pitfall["text"]: pitfall for query in self.live for pitfall in query["pitfalls"]}
        now: Json = {
            "skill_task": self.task,
            "skill_thread": self.thread,
            "skill_calls": self.calls,
            "skill_searches": [search_record(query) for query in self.task["queries"] if query["stage"] != "wanted"],
            "skill_plan": [{key: value for key, value in step.items() if key != "conditional"} for step in steps],
            "skill_pitfalls": list(pitfalls.values()),
        }
        changed = {key: value for key, value in now.items() if value != self.state.get(key)}
        return {**changed, **self.update, **({"skill_results": self._result_changes} if self._result_changes else {})}


def search_record(query: Query) -> Json:
    """One entry of `skill_searches`."""
    return {
        "use_case": query["use_case"],
        "strategy": query["strategy"],
        "has_skill": query["has_skill"],
        "difficulty": query["difficulty"],
        "tools": all_tools(query),
        "snippets": query["snippets"],
        "error": query["error"],
    }


def size(value: Any) -> int:
    """Bytes as JSON."""
    try:
        return len(orjson.dumps(value))
    except TypeError:  # integers past 64 bits, lone surrogates
        return len(ascii(value))


def _describe_meta(reply: Reply) -> Json:
    """A meta tool's reply without its schemas, which are bulky, and its profiles, which are personal."""
    data = reply.data if isinstance(reply.data, dict) else {}
    if isinstance(data.get("results"), list):
        return {"results": data["results"]}
    if isinstance(data.get("results"), dict):
        return {"statuses": {name: r.get("status") for name, r in data["results"].items() if isinstance(r, dict)}}
    return {"loaded": list(data["tool_schemas"] or ())} if "tool_schemas" in data else data
