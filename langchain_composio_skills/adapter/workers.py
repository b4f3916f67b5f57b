"""Keeps a task's worker for one run of a graph, since it holds a lease and state can hold only JSON."""

import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from langgraph.store.base import BaseStore

from langchain_composio_skills.writes.worker import TaskKey, Worker


class Workplace:
    """Where a run's nodes find its worker. The lease is given up when the run ends, pauses, fails or is cancelled."""

    def __init__(self) -> None:
        self._worker: Worker | None = None
        self._lock = threading.Lock()
        self._at_work = 0
        self._is_closed = False

    def has_worker(self, key: TaskKey) -> bool:
        return self._worker is not None and self._worker.key == key

    @contextmanager
    def working(self, key: TaskKey, store_of: Callable[[str], BaseStore], lease_seconds: float) -> Iterator[Worker]:
        if not (self._worker and self.has_worker(key)):
            self.release()
            self._worker = Worker(store_of(key["journal"]), key, lease_seconds)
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
