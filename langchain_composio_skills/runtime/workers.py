"""Passes a task's worker from one node to the next, since it holds a lease and state can hold only JSON."""

import uuid
from collections.abc import Callable
from contextlib import ExitStack

from cachetools import TTLCache
from langgraph.store.base import BaseStore

from langchain_composio_skills.threads import Lock
from langchain_composio_skills.writes.journal import Journal
from langchain_composio_skills.writes.worker import TaskKey, Worker

_waiting: TTLCache[str, Worker] = TTLCache(10_000, ttl=60)
"""Workers between two nodes. One whose run was dropped is forgotten, and its lease expires."""
_lock = Lock()


class Workers:
    """A node's worker. `close` gives up its lease, unless it was handed over."""

    def __init__(self, store: BaseStore | None, memory_store: Callable[[str], BaseStore], lease_seconds: float) -> None:
        self._store, self._memory_store, self._lease_seconds = store, memory_store, lease_seconds
        self._worker: Worker | None = None
        self._handed_over = ""
        self._working = ExitStack()

    def journal(self, task: str, origin: str) -> Journal:
        return Journal(self._store or self._memory_store(task), task, origin)

    def take(self, key: TaskKey, name: str | None) -> Worker:
        """The worker that the last node left under `name`, if it is in this process and still free; or a new one."""
        self.close()
        with _lock:
            worker = _waiting.pop(name, None) if name else None
        self._worker = worker or Worker(self._store or self._memory_store(key["journal"]), key, self._lease_seconds)
        self._working.enter_context(self._worker.working())
        return self._worker

    def hand_over(self, name: str | None = None) -> str:
        assert self._worker
        self._handed_over = name or uuid.uuid4().hex
        with _lock:
            _waiting[self._handed_over], self._worker = self._worker, None
        return self._handed_over

    def take_back(self) -> None:
        """Give up the lease that was handed over, if no node has come for it."""
        with _lock:
            self._worker = _waiting.pop(self._handed_over, self._worker)
        self.close()

    def close(self) -> None:
        self._working.close()
        if self._worker:
            self._worker.release()
            self._worker = None
