"""Keeps big results in the store, for a host whose state is streamed whole at every step.

State then holds `{"stashed": [task, name]}`. The result is beside its task's journal, and expires with it.
"""

import json
import uuid
from collections.abc import Collection
from typing import Any, cast

from cachetools import LRUCache
from langgraph.store.base import BaseStore

from langchain_composio_skills.engine.records import size
from langchain_composio_skills.results import Result
from langchain_composio_skills.threads import Lock
from langchain_composio_skills.writes.journal import Journal

_BYTES_LEFT_IN_STATE = 4_000
_BYTES_CACHED = 250_000_000

_cache: LRUCache[tuple[str, str], tuple[Result, int]] = LRUCache(
    _BYTES_CACHED, getsizeof=lambda entry: min(entry[1], _BYTES_CACHED)
)
_lock = Lock()


def put(result: Result, store: BaseStore | None, task: str, user: str) -> Any:
    """What to keep in state for a result."""
    if store is None or size(result) <= _BYTES_LEFT_IN_STATE:
        return result
    name, text = uuid.uuid4().hex, json.dumps(result)  # as text, because PostgreSQL would reorder an object's keys
    Journal(store, task, "", user=user).keep(name, text)
    with _lock:
        _cache[task, name] = result, len(text)
    return {"tool": result["tool"], "stashed": [task, name]}


def get(kept: Any, store: BaseStore | None) -> Result:
    """The result for what state holds. One that has expired is empty, and says that it is incomplete."""
    if "stashed" not in kept:
        return cast("Result", kept)
    task, name = kept["stashed"]
    with _lock:
        if (task, name) in _cache:
            return _cache[task, name][0]
    if not store or not (text := Journal(store, task, "").kept(name)):
        return Result(tool=kept["tool"], data=None, items=[], pages=0, complete=False, stop_reason="interrupted")
    result: Result = json.loads(text)
    with _lock:
        _cache[task, name] = result, len(text)
    return result


def drop_cached(tasks: Collection[str]) -> None:
    """Let go of this process's copies of these tasks' results."""
    with _lock:
        for key in [key for key in _cache if key[0] in tasks]:
            del _cache[key]
