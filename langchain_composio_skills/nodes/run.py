"""One execution of one node: the state, opened as an engine and a model loop, and what the node changed in it."""

import pickle
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from functools import cached_property
from typing import Any
from zoneinfo import ZoneInfo

from langchain_core.messages import AIMessage, AnyMessage, message_to_dict
from langchain_core.runnables import RunnableConfig

from langchain_composio_skills import compat
from langchain_composio_skills.engine import Engine, Records, Stop, Task, Thread
from langchain_composio_skills.engine.ledger import Ledger, is_bulk, merge_ledger
from langchain_composio_skills.engine.questions import Question
from langchain_composio_skills.engine.results import Results
from langchain_composio_skills.migration import upgraded
from langchain_composio_skills.model import briefing
from langchain_composio_skills.model.client import ModelClient
from langchain_composio_skills.model.replies import Replies
from langchain_composio_skills.model.transcript import Chat, spend
from langchain_composio_skills.model.turn import ModelLoop
from langchain_composio_skills.options import Settings
from langchain_composio_skills.runtime import pauses, stash
from langchain_composio_skills.runtime.given import time_zone
from langchain_composio_skills.runtime.owner import check_owner, claimed_user, from_context
from langchain_composio_skills.runtime.services import NodeServices
from langchain_composio_skills.runtime.workers import Workers
from langchain_composio_skills.state import Handover, SkillState, thread_owner
from langchain_composio_skills.text import Json
from langchain_composio_skills.threads import Caller
from langchain_composio_skills.writes.worker import AlreadyFinished

UNSENT = "waiting"
"""The name under which the journal remembers the calls that a person was last asked about."""

_SMALL_RESULTS = 64_000
_TASKS_BETWEEN_COPIES = 8


class Run:
    """`engine` and `chat` are there once the thread has a task."""

    engine: Engine
    chat: Chat

    def __init__(self, settings: Settings, state: SkillState, config: RunnableConfig, caller: Caller) -> None:
        self.settings, self.state, self.config = settings, state, config
        self.messages: list[AnyMessage] = state.get("messages", [])
        self.services = NodeServices(state, config, caller, settings.tools, settings.tool_hooks, settings.interactive)
        self.workers = Workers(self.services.store, settings.memory_store, settings.rules.limits.lease_seconds)
        self.update: Json = {}
        """Further keys to write."""
        self.asked = False
        self._saved: Any = upgraded(state)
        self._handover: Handover = self._saved.get("skill_handover") or Handover(graph="", worker=None, tasks=0)
        self._is_new_task = False
        if "skill_task" in self._saved:
            # The fastest deep copy there is. Nothing but our own state is ever unpickled.
            keys = ("skill_thread", "skill_task", "skill_chat")
            thread, task, self.chat = pickle.loads(pickle.dumps([self._saved[key] for key in keys]))
            kept = (state.get("skill_results") or {}).items()
            results = Results({id_: stash.get(each, self.services.store) for id_, each in kept}, thread["results"])
            self._open(Records(thread, task, Ledger(self._saved["skill_ledger"]), results))

    @property
    def has_task(self) -> bool:
        return hasattr(self, "engine")

    @cached_property
    def model(self) -> ModelLoop:
        client = ModelClient(self.settings.model, self.settings.model_hooks, self.services)
        return ModelLoop(self.engine, self.chat, self.messages, client, self.settings.for_model, self.zone)

    @property
    def zone(self) -> ZoneInfo | None:
        return time_zone(from_context(self.services.runtime, "timezone") or None) or self.settings.zone

    @property
    def replies(self) -> Replies:
        return Replies(self.engine, self.chat["shown"])

    def owner(self) -> str:
        claimed = claimed_user(self.services.runtime, self.config, self.settings.user_id)
        return check_owner(claimed, thread_owner(self.state), self.settings.rules.gateway.fixed_user)

    def start_task(self, thread: Thread, task: Task, chat: Chat) -> None:
        results = self.engine.results if self.has_task else Results({}, thread["results"])
        self.chat, self._is_new_task = chat, True
        self._open(Records(thread, task, Ledger(), results))

    @contextmanager
    def ending_early(self) -> Iterator[None]:
        """Record that the task must end, if the engine says so inside the block."""
        try:
            yield
        except Stop as stop:
            self.engine.stop(stop)
        except AlreadyFinished:
            self.engine.task["finished_elsewhere"] = True

    def answer(self, text: str) -> None:
        """Give the task's answer, in place of a model."""
        self.chat["answer"] = message_to_dict(AIMessage(text))

    def tell_model(self, *notices: str) -> None:
        self.chat["notices"] += notices

    def add_usage(self, usage: Mapping[str, int]) -> None:
        spend(self.chat, usage)

    def ask(self, question: Question) -> None:
        """Put a question to a person, and apply the answer; or end the task, if nobody can be asked."""
        if not self.services.can_ask:
            raise question.unattended
        self.asked, journal = True, self.engine.worker.journal
        if compat.parent_step(self.config):  # a mounted agent starts its next turn with no state
            journal.remember(UNSENT, briefing.unsent(self.engine.ledger))
        pauses.ask(question, journal, self.config, from_checkpoint=self._handover["graph"] != self.settings.id)

    def changes(self) -> Json:
        """The keys of the state that now differ. Unless the task has finished, the next node gets our worker."""
        engine, chat, tasks = self.engine, self.chat, self._handover["tasks"] + self._is_new_task
        engine.task["seconds"] = engine.clock.spent()
        usage = engine.usage()
        usage["model_calls"] += chat["turns"]
        now: Json = {
            "skill_thread": engine.records.thread,
            "skill_task": engine.task,
            "skill_chat": chat,
            "skill_usage": {name: amount + chat["spent"].get(name, 0) for name, amount in usage.items()},
            "skill_steps": engine.ledger.asked(),
            **engine.plans.output(),
        }
        # Saving every row again after each few would take quadratic space, so they are saved when the call halts.
        if not (engine.is_sending() and is_bulk(engine.ledger.open_steps()[0])):
            now["skill_calls"] = engine.ledger.calls()
        changed = {key: value for key, value in now.items() if self._is_new_task or value != self.state.get(key)}
        worker = None if engine.task["finished"] else self.workers.hand_over()
        changed["skill_handover"] = Handover(graph=self.settings.id, worker=worker, tasks=tasks)
        return changed | self._new_entries(tasks) | self.update

    def leave_unchanged(self) -> None:
        """In place of `changes`, for a hook that saves nothing: the next node gets the worker that we were left."""
        if name := self._handover["worker"]:
            self.workers.hand_over(name)

    def _open(self, records: Records) -> None:
        worker = self.workers.take(records.task["key"], None if self._is_new_task else self._handover["worker"])
        self.engine = Engine(records, self.settings.rules, self.services, worker)

    def _new_entries(self, tasks: int) -> Json:
        """Writes for the channels that save only what is new. An overwrite is where their replay can start."""
        ledger, results = self.engine.ledger, self.engine.results
        writes: Json = {"skill_ledger": ledger.changes, "skill_results": results.changes}
        if self._is_new_task and tasks > 1:
            writes["skill_ledger"] = {"__overwrite__": ledger.changes}
            small = sum(facts["bytes"] for facts in results.facts.values()) < _SMALL_RESULTS
            if results.by_id and (small or tasks % _TASKS_BETWEEN_COPIES == 0):
                writes["skill_results"] = {"__overwrite__": results.by_id}
        elif self._saved is not self.state:  # just migrated
            writes["skill_ledger"] = {"__overwrite__": merge_ledger(self._saved["skill_ledger"], [ledger.changes])}
        return {key: value for key, value in writes.items() if value}
