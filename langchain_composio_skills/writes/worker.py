"""One worker at a time for each task.

A worker takes the task's lease before its first write, and keeps it until the task pauses or ends. Others wait. When a
task that wrote has ended, its outcome is stored, so that they can give that outcome in place of doing the task again.
"""

import json
import threading
import time
from collections.abc import Callable, Collection, Iterator
from contextlib import ExitStack, contextmanager
from contextvars import ContextVar
from typing import Any, NotRequired

from langgraph.store.base import BaseStore
from typing_extensions import TypedDict

from langchain_composio_skills.storage import Lease, UserIndex
from langchain_composio_skills.text import Json
from langchain_composio_skills.writes.conversation import Conversation, Place, StoreOf
from langchain_composio_skills.writes.journal import Hold, Journal, JournalEntry, best_known


class TaskKey(TypedDict):
    """Which task a run belongs to. Several runs can share one: retries, and agents that serve one request."""

    journal: str
    origin: str
    """Tells this run from the others: `place/cause`, where it is mounted and the call or message that set it off.
    In a subagent the cause is `call|cause`, with the call that the subagent serves."""
    siblings: list[str]
    """The causes of other runs for the same request. Their writes are their own, not a lost attempt of this run."""
    job: str
    """Equal for runs that are given the same job, so that one's outcome can stand for the other."""
    started: float
    is_named: NotRequired[bool]
    """It has a `skill_task_id`."""
    place: NotRequired[Place]
    """For a task that is one message of a conversation."""
    carried: NotRequired[list[str]]
    """The earlier tasks of that conversation whose writes it starts from."""


class AlreadyFinished(Exception):
    """Another worker has finished this task, and `Worker.outcome` has the result."""


_WITHDRAWN = {"completed": False, "at": 0}
_TASKS_COMPARED = 20

_enclosing: ContextVar["Worker | None"] = ContextVar("enclosing_worker", default=None)


class Worker:
    """This process's hold on one task, from the start of a run to its pause or end."""

    def __init__(
        self, store: BaseStore, key: TaskKey, lease_seconds: float, user: str = "", store_of: StoreOf | None = None
    ) -> None:
        """`store_of` is needed only if the user's other tasks are not in this task's store."""
        self.key, self._store_of = key, store_of or (lambda name: store)
        self._conversation = Conversation(self._store_of, user, key["place"]["thread"]) if "place" in key else None
        self._is_noted = False
        self._rivals: list[str] = []
        self._earlier: dict[str, Journal] = {}
        self.seen: dict[str, set[int]] = {}
        """The items so far of each list in progress, which saves hashing them again after every checkpoint."""
        outer = _enclosing.get()
        # An agent that is a tool of another serves the same task, and would wait for ever for its caller's lease.
        self._lender = outer if outer and outer.journal.task == key["journal"] and outer.has_lease else None
        self._hold: Hold = self._lender._hold if self._lender else Hold(Lease(store, key["journal"], lease_seconds))
        self._lease = self._hold.lease
        self.journal: Journal = Journal(store, key["journal"], key["origin"], self._hold, user=user)
        self._outcomes = Journal(store, key["journal"], key["job"], self._hold, user=user)
        self.notes = Journal(store, key["journal"], "", self._hold, user=user)
        """Those that all the task's attempts share."""
        self._store, self._user, self._lease_seconds = store, user, lease_seconds
        self._shared: str | None = None
        self._renewals = ExitStack()

    @property
    def has_lease(self) -> bool:
        return all(lease.held for lease in self._leases)

    @property
    def _leases(self) -> list[Lease]:
        return list(filter(None, [self._lease, self.journal.shared_lease]))

    def share(self, name: str | None) -> None:
        """From now on the task's lease counts only together with this one, which other tasks want too."""
        if name == self._shared:
            return
        if self.journal.shared_lease:
            self.journal.shared_lease.release()
        self._shared, self.journal.shared_lease = name, None
        if name:
            UserIndex(self._store, self._user).add(name, ("leases", name))
            self.journal.shared_lease = Lease(self._store, name, self._lease_seconds)
            self._renewals.enter_context(self.journal.shared_lease.renewing())

    def journal_of(self, task: str | None) -> Journal:
        """An earlier task's, or with None this task's."""
        if task is not None and task not in self._earlier:
            self._earlier[task] = Journal(self._store_of(task), task, "")
        return self.journal if task is None else self._earlier[task]

    def carried(self) -> dict[str, JournalEntry]:
        """By key, oldest first, the writes that this task starts from and has not made itself."""
        entries = self._entries_of([*self._rivals, *self.key.get("carried", [])])
        return {key: entry for key, entry in entries.items() if key not in self.journal.entries()}

    def made_lately(self) -> dict[str, JournalEntry]:
        """By key, the writes of the conversation's last few tasks, however those ended."""
        tasks = self._conversation.tasks() if self._conversation else []
        return self._entries_of([task for task in tasks if task != self.journal.task][:_TASKS_COMPARED])

    def begin_writing(self) -> None:
        """From now on the conversation's later tasks start from this one's writes, unless it completes."""
        if not self._is_noted:
            self._note(completed=False)
            self._is_noted = True

    def note_end(self, made: Collection[str | None], *, completed: bool) -> None:
        """`made` has the keys of the writes that this task counts as done, whoever sent them."""
        tasks = self.key.get("carried", [])
        self._note(
            completed=completed, finishes=[t for t in tasks if all(k in made for k in self.journal_of(t).entries())]
        )

    def _note(self, **outcome: Any) -> None:
        if self._conversation:
            self._conversation.note(self.journal.task, self.key["job"], self.key["place"], **outcome)

    def _entries_of(self, tasks: list[str]) -> dict[str, JournalEntry]:
        found: dict[str, JournalEntry] = {}
        for task in reversed(tasks):
            for key, entry in self.journal_of(task).entries().items():
                found[key] = best_known([{**entry, "task": task}, *filter(None, [found.get(key)])])
        return found

    @contextmanager
    def working(self) -> Iterator[None]:
        """The lease is renewed only inside this block, so a run that is dropped between two nodes lets go of it."""
        token = _enclosing.set(self)
        try:
            with ExitStack() as renewals:
                self._renewals = renewals
                for lease in self._leases:
                    renewals.enter_context(lease.renewing())
                yield
        finally:
            _enclosing.reset(token)

    def take_lease(self, sleep: Callable[[float], None], seconds_left: Callable[[], float]) -> bool:
        """Wait for the task. False if time ran out; raises `AlreadyFinished` if there is nothing left to do."""
        self.journal.add_to_index()
        if not all(lease.acquire(sleep, seconds_left) for lease in self._leases):
            return False
        self.journal.forget_entries()
        if self._conversation:
            rivals = self._conversation.rivals(self.key["place"], self.key["started"])
            self._rivals = [task for task in rivals if task != self.journal.task]
        if self.journal.entries() and self.outcome():  # only a task that wrote has one
            raise AlreadyFinished
        return True

    def release(self) -> None:
        self.share(None)
        if self._lender:
            self._lender.journal.forget_entries()
        else:
            self._lease.release()

    def outcome(self) -> Json | None:
        """How another worker ended this job, if it completed it, or ended it after this run began.

        An older outcome that fell short is not given: the run is a retry, and goes on from the journal.
        """
        saved = self._outcomes.recall("outcome")
        usable = saved and (saved["completed"] or saved["at"] > self.key["started"])
        return json.loads(saved["json"]) if usable else None

    def store_outcome(self, outcome: Json, *, completed: bool) -> None:
        """Without the lease, falling short is not the task's outcome: a successor may be at work on it."""
        if not (completed or self.has_lease):
            return
        # As text, because PostgreSQL would reorder an object's keys.
        self._outcomes.remember("outcome", {"completed": completed, "at": time.time(), "json": json.dumps(outcome)})

    def withdraw_outcome(self) -> None:
        self._outcomes.remember("outcome", _WITHDRAWN)
        self._note(completed=False)

    def is_outcome_withdrawn(self) -> bool:
        return bool(self._outcomes.recall("outcome") == _WITHDRAWN)

    def is_sibling(self, origin: str) -> bool:
        """Whether a journal entry was made by another agent or call, rather than by another attempt at this one."""
        place, _, cause = origin.partition("/")
        return place != self.key["origin"].partition("/")[0] or bool(
            {cause, *cause.split("|")} & {*self.key["siblings"]}
        )


class Workplace:
    """Where a run's nodes find its worker. The lease is given up when the run ends, pauses, fails or is cancelled."""

    def __init__(self) -> None:
        self.options: Json = {}
        """What the program's functions gave for this run."""
        self._worker: Worker | None = None
        self._lock = threading.Lock()
        self._at_work = 0
        self._is_closed = False

    def has_worker(self, key: TaskKey) -> bool:
        return self._worker is not None and self._worker.key == key

    @contextmanager
    def working(self, key: TaskKey, new_worker: Callable[[], Worker]) -> Iterator[Worker]:
        if not (self._worker and self.has_worker(key)):
            self.release()
            self._worker = new_worker()
        with self._lock:
            self._at_work += 1
        try:
            with self._worker.working():
                yield self._worker
        finally:
            with self._lock:
                self._at_work -= 1
            if self._is_closed:
                self.close()

    def close(self) -> None:
        """A cancelled run's node may still have a write in flight. It is then that node which gives the lease up."""
        with self._lock:
            self._is_closed, is_idle = True, not self._at_work
        if is_idle:
            self.release()

    def release(self) -> None:
        if worker := self._worker:
            self._worker = None
            worker.release()
