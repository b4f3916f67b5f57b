"""One execution of one node: the state, opened as an engine and a turn, and what the node changed in it."""

import pickle
from collections.abc import Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager
from functools import cached_property, partial
from typing import Any
from zoneinfo import ZoneInfo

from langchain_core.messages import AIMessage, AnyMessage, message_to_dict
from langchain_core.runnables import RunnableConfig
from langgraph.store.base import BaseStore

from langchain_composio_skills import compat
from langchain_composio_skills.adapter import pauses, stash
from langchain_composio_skills.adapter.cards import as_card
from langchain_composio_skills.adapter.identity import check_owner, claimed_user, from_context, time_zone
from langchain_composio_skills.adapter.services import NodeServices
from langchain_composio_skills.engine import Engine, Records, Stop, Task, Thread
from langchain_composio_skills.engine.answers import Question
from langchain_composio_skills.engine.ledger import Ledger, merge_ledger
from langchain_composio_skills.engine.records import Results, copy_of_thread
from langchain_composio_skills.migration import upgraded
from langchain_composio_skills.model.client import ModelClient
from langchain_composio_skills.options import Settings
from langchain_composio_skills.state import Handover, SkillState, thread_owner
from langchain_composio_skills.text import Json
from langchain_composio_skills.threads import Caller
from langchain_composio_skills.turn import briefing
from langchain_composio_skills.turn.chat import Chat
from langchain_composio_skills.turn.loop import ModelLoop
from langchain_composio_skills.turn.turn import Turn
from langchain_composio_skills.writes.journal import Journal
from langchain_composio_skills.writes.worker import AlreadyFinished, Worker, Workplace

UNSENT = "waiting"
"""The name under which the journal remembers the calls that a person was last asked about."""

_PAUSING = "composio_skills_pausing"
"""Key in the `response_metadata` of the message that we add before a pause. No model is shown it."""

_SMALL_RESULTS = 64_000
_TASKS_BETWEEN_COPIES = 8


class Run(AbstractContextManager["Run"]):
    """`engine` and `chat` are there once the thread has a task. Within the `with` block the task's lease is renewed."""

    engine: Engine
    chat: Chat

    def __init__(self, settings: Settings, state: SkillState, config: RunnableConfig, caller: Caller) -> None:
        self.settings, self.state, self.config = settings, state, config
        self.messages: list[AnyMessage] = [m for m in state.get("messages", []) if _PAUSING not in m.response_metadata]
        self.workplace = _workplace_of(settings, config)
        self.services = NodeServices(
            state,
            config,
            caller,
            settings.tools,
            settings.tool_hooks,
            settings.interactive,
            settings.per_run,
            self.workplace.options,
        )
        self.update: Json = {}
        """Further keys to write."""
        self.services.zone_name = str(self.zone or "UTC")
        self.asked = False
        self._working = ExitStack()
        self._saved: Any = upgraded(state)
        self._handover: Handover = self._saved.get("skill_handover") or Handover(graph="", tasks=0)
        self._is_new_task = False
        if "skill_task" in self._saved:
            thread = copy_of_thread(self._saved["skill_thread"])
            # The fastest deep copy there is. Nothing but our own state is ever unpickled.
            task, self.chat = pickle.loads(pickle.dumps([self._saved["skill_task"], self._saved["skill_chat"]]))
            kept = (state.get("skill_results") or {}).items()
            results = Results({id_: stash.get(each, self.services.store) for id_, each in kept}, thread["results"])
            self._open(Records(thread, task, Ledger(self._saved["skill_ledger"]), results))

    def __exit__(self, *error: object) -> None:
        self._working.close()

    @property
    def has_task(self) -> bool:
        return hasattr(self, "engine")

    @property
    def has_unfinished_task(self) -> bool:
        return self.has_task and not self.engine.task["finished"]

    @property
    def tasks_begun(self) -> int:
        """In the thread as it was saved."""
        return self._handover["tasks"]

    @property
    def turn(self) -> Turn:
        return Turn(self.engine, self.chat, self.zone, self.settings.caveats)

    @cached_property
    def model(self) -> ModelLoop:
        client = ModelClient(self.settings.model, self.settings.model_hooks, self.services)
        return ModelLoop(self.turn, self.messages, client, self.settings.for_model)

    @property
    def zone(self) -> ZoneInfo | None:
        return time_zone(from_context(self.services.runtime, "timezone") or None) or self.settings.zone

    def owner(self) -> str:
        owner = thread_owner(self.state)
        # A chat UI names no user, so there `user_id=` is only for the threads that it begins.
        default = None if owner and self.settings.chat_ui else self.settings.user_id
        claimed = claimed_user(self.services.runtime, self.config, default)
        return check_owner(claimed, owner, self.settings.rules.gateway.fixed_user)

    def journal(self, task: str, origin: str) -> Journal:
        return Journal(self.store_of(task), task, origin, user=self.owner())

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

    def conclude(self, answer: str, *, has_last_words: bool = False) -> str:
        """End the task, put its status in the output, and give the words to add to its answer."""
        more = {"structured_response": self.chat["structured"]} if self.settings.for_model.response_format else {}
        added, output = self.turn.conclude(answer, more, has_last_words=has_last_words)
        self.update |= output
        self.workplace.release()
        return added

    def ask(self, question: Question) -> None:
        """Put a question to a person, and apply the answer; or end the task, if nobody can be asked."""
        if not self.services.can_ask:
            raise question.unattended
        self.asked, journal = True, self.engine.worker.journal
        if compat.parent_step(self.config):  # a mounted agent starts its next turn with no state
            journal.remember(UNSENT, briefing.unsent(self.engine.ledger))
        question = as_card(question) if self.settings.chat_ui else question
        pauses.ask(question, journal, self.config, from_checkpoint=self._handover["graph"] != self.settings.id)

    def announce(self, question: Question) -> None:
        """Say that we are about to pause, since a chat UI draws a pause only under a message of the assistant's."""
        text, last = as_card(question).value["message"], self.state.get("messages", [])[-1:]
        if [(each.type, each.text) for each in last] != [("ai", text)]:
            self.update["messages"] = [
                *self.update.get("messages", ()),
                AIMessage(text, name=self.settings.name, response_metadata={_PAUSING: True}),
            ]

    def changes(self) -> Json:
        """The keys of the state that now differ."""
        engine, chat, tasks = self.engine, self.chat, self.tasks_begun + self._is_new_task
        engine.task["seconds"] = engine.clock.spent()
        now: Json = {
            "skill_thread": engine.records.thread,
            "skill_task": engine.task,
            "skill_chat": chat,
            "skill_handover": Handover(graph=self.settings.id, tasks=tasks),
            "skill_usage": self._usage(),
            **engine.output(),
        }
        # Saving every row again after each few would take quadratic space, so they are saved when the call halts.
        if engine.is_sending_in_bulk():
            del now["skill_calls"]
        changed = {key: value for key, value in now.items() if self._is_new_task or value != self.state.get(key)}
        return changed | self._new_entries(tasks) | self.update

    def _usage(self) -> dict[str, int]:
        task = self.engine.task
        usage = {"model_calls": self.chat["turns"], "input_tokens": 0, "output_tokens": 0, "requests": task["requests"]}
        usage |= {"cached_tokens": 0} if "cached_tokens" in task["spent"] | self.chat["spent"] else {}
        return {name: own + task["spent"].get(name, 0) + self.chat["spent"].get(name, 0) for name, own in usage.items()}

    def store_of(self, task: str) -> BaseStore:
        return self.services.store or self.settings.memory_store(task)

    def _open(self, records: Records) -> None:
        self._working.close()
        key, rules = records.task["key"], self.settings.rules
        is_taken_up = not self.workplace.has_worker(key)
        user = self.services.user_id = records.thread["owner"]
        new = partial(Worker, self.store_of(key["journal"]), key, rules.limits.lease_seconds, user, self.store_of)
        worker = self._working.enter_context(self.workplace.working(key, new))
        self.engine = Engine(records, rules, self.services, worker)
        if is_taken_up:  # what an earlier run admitted, it admitted under that run's policy
            self.engine.gate_again()

    def _new_entries(self, tasks: int) -> Json:
        """Writes for the channels that save only what is new. An overwrite is where their replay can start."""
        entries, results = self.engine.ledger.changes(), self.engine.results
        writes: Json = {"skill_ledger": entries, "skill_results": results.changes}
        if self._is_new_task and tasks > 1:
            writes["skill_ledger"] = {"__overwrite__": entries}
            small = sum(facts["bytes"] for facts in results.facts.values()) < _SMALL_RESULTS
            if results.by_id and (small or tasks % _TASKS_BETWEEN_COPIES == 0):
                writes["skill_results"] = {"__overwrite__": results.by_id}
        elif self._saved is not self.state:  # just migrated
            writes["skill_ledger"] = {"__overwrite__": merge_ledger(self._saved["skill_ledger"], [entries])}
        if self.settings.chat_ui and not self.settings.rules.in_host:
            writes["skill_results"] = self._stashed(writes["skill_results"])
        return {key: value for key, value in writes.items() if value}

    def _stashed(self, write: Json) -> Json:
        """The write, with each big result that has stopped growing moved to the store. A UI gets every state."""
        engine, saved = self.engine, self.state.get("skill_results") or {}
        growing = {step.id for step in engine.ledger.unclosed()}
        put = partial(stash.put, store=self.services.store, task=engine.worker.journal.task, user=self.services.user_id)
        stashed: Json = {}
        for id_, result in engine.results.by_id.items():
            if "stashed" in saved.get(id_, ()) and id_ not in engine.results.changes:
                stashed |= {id_: saved[id_]} if "__overwrite__" in write else {}
            elif id_ not in growing and (kept := put(result)) is not result:
                stashed[id_] = kept
        return {"__overwrite__": write["__overwrite__"] | stashed} if "__overwrite__" in write else write | stashed


def workplace_key(settings: Settings) -> str:
    """The key in `configurable` by which a subgraph of ours shares the workplace of the run that it is in."""
    return f"__composio_skills_workplace_{settings.id}"


def _workplace_of(settings: Settings, config: RunnableConfig) -> Workplace:
    key = workplace_key(settings)
    given: Workplace | None = config.get("configurable", {}).get(key)
    return given or compat.shared_by_run(config, key, Workplace(), Workplace.close)
