"""One namespace of a LangGraph store, safe to use from many threads and processes.

Every method blocks. An async store serves blocking calls too, from any thread but its event loop's.
"""

import threading
from collections.abc import Callable
from contextlib import nullcontext
from typing import Any, TypeVar

from langgraph.store.base import BaseStore, Item
from langgraph.store.memory import InMemoryStore
from tenacity import retry, retry_if_exception, stop_after_delay, wait_random_exponential

R = TypeVar("R")

ROOT = "composio_skills"
_FIRST_LIMIT = 10_000

# `InMemoryStore` raises if one thread adds a namespace, as even a `get` does, while another searches.
_memory_lock = threading.Lock()


class Shelf:
    """The values under `("composio_skills", *labels)`. The store allows no dot in a label, and no empty one."""

    def __init__(self, store: BaseStore, *labels: str) -> None:
        self._store, self._namespace = store, (ROOT, *labels)

    def get(self, key: str) -> dict[str, Any] | None:
        item = self._call(lambda: self._store.get(self._namespace, key))
        return item.value if item else None

    def put(self, key: str, value: dict[str, Any]) -> None:
        self._call(lambda: self._store.put(self._namespace, key, value, index=False))

    def delete(self, key: str) -> None:
        self._call(lambda: self._store.delete(self._namespace, key))

    def scan(self) -> dict[str, dict[str, Any]]:
        """Every value in this very namespace, by key, in no particular order."""
        return {item.key: item.value for item in self.walk() if tuple(item.namespace) == self._namespace}

    def walk(self, limit: int = _FIRST_LIMIT) -> list[Item]:
        """Every item in this namespace and those below it, as they were at one moment.

        A search that fills its limit is made again with a larger one. Pages would lose items, because the stores
        order by the time of the last change, which has ties and moves while we read.
        """
        items = self._call(lambda: self._store.search(self._namespace, limit=limit))
        return list(items) if len(items) < limit else self.walk(limit * 10)

    # SQLite refuses at once, without waiting, when a transaction that began by reading meets another process's write.
    # The async store makes such transactions by batching. Each of our calls is safe to repeat.
    @retry(
        retry=retry_if_exception(lambda error: "database is locked" in str(error)),
        wait=wait_random_exponential(multiplier=0.005, max=0.25),
        stop=stop_after_delay(30),
        reraise=True,
    )
    def _call(self, operation: Callable[[], R]) -> R:
        with _memory_lock if isinstance(self._store, InMemoryStore) else nullcontext():
            return operation()
