"""The write journal: claim, send, record.

It lives in the LangGraph store, not in graph state, because a crash can lose the state of a step whose write has gone
out. The store has no compare-and-set, so a lock orders one task's writes within a process; across processes a thread
must have one worker at a time.

Format 1: namespace `("composio_skills", "writes", task)`, one `JournalEntry` per write under the digest of its tool,
account and arguments. Namespace `("composio_skills", "notes", task)` holds what a pause must remember outside state.
"""

import logging
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, nullcontext
from datetime import UTC, datetime, timedelta
from itertools import count
from typing import Any, Literal, TypedDict, cast
from weakref import WeakValueDictionary

from langgraph.store.base import BaseStore, Item
from langgraph.store.memory import InMemoryStore

from langchain_composio_skills.errors import SetupError
from langchain_composio_skills.gateway import Reply
from langchain_composio_skills.storage.shelf import _memory_lock
from langchain_composio_skills.writes.identity import digest

VERSION = 1
_ROOT = "composio_skills"
_PAGE = 10_000

_locks: WeakValueDictionary[str, threading.RLock] = WeakValueDictionary()
_locks_lock = threading.Lock()


class JournalEntry(TypedDict):
    version: int
    state: Literal["unknown", "done", "refused", "released"]
    """A claim is written as `unknown` and stays so unless a reply settles it. `released`: a person allowed a resend."""
    origin: str
    at: float
    tool: str
    account: str | None
    arguments: dict[str, Any]
    data: Any
    error: str | None
    log_id: str | None


def write_key(tool: str, account: str | None, arguments: dict[str, Any]) -> str:
    return digest(tool, account, arguments)


class Journal:
    """The writes of one task."""

    def __init__(self, store: BaseStore, task: str, origin: str) -> None:
        self._store, self._origin = store, origin
        self._writes, self._notes = (_ROOT, "writes", task), (_ROOT, "notes", task)
        with _locks_lock:
            self._lock = _locks.setdefault(task, threading.RLock())

    def entries(self) -> dict[str, JournalEntry]:
        """Every write that happened or may have, by key, oldest first. Waits for a write in flight."""
        with self._lock:
            found = {item.key: _read(item) for item in _scan(self._store, self._writes)}
        kept = [(key, entry) for key, entry in found.items() if entry["state"] != "refused"]
        return dict(sorted(kept, key=lambda pair: pair[1]["at"]))

    def send_once(self, tool: str, account: str | None, arguments: dict[str, Any], send: Callable[[], Reply]) -> Reply:
        """Send a write, unless this task has done so or may have; then give what was recorded."""
        key = write_key(tool, account, arguments)
        with self._lock:
            item = self._get(self._writes, key)
            if item and (earlier := _read(item))["state"] in ("done", "unknown"):
                return recorded(earlier)
            claim = JournalEntry(
                version=VERSION,
                state="unknown",
                origin=self._origin,
                at=time.time(),
                tool=tool,
                account=account,
                arguments=arguments,
                data=None,
                error="The run was cut off while this was being sent.",
                log_id=None,
            )
            self._put(key, claim)
            try:
                reply = send()
            except NotSent as stopped:
                self._put(key, {**claim, "state": "refused", "error": None})
                raise stopped.cause from None
            state = {"ok": "done", "unknown": "unknown"}.get(reply.kind, "refused")
            data = reply.data if reply.kind == "ok" else None
            try:
                self._put(key, {**claim, "state": state, "data": data, "error": reply.error, "log_id": reply.log_id})
            except Exception:  # The claim still guards the write, and the reply is worth more than the error.
                logging.getLogger("langchain_composio_skills").warning("A write was not recorded", exc_info=True)
            return reply

    def release(self, key: str) -> None:
        """Let a write of unknown outcome be sent again."""
        with self._lock:
            if (item := self._get(self._writes, key)) and item.value["state"] == "unknown":
                self._put(key, {**item.value, "state": "released"})

    def note(self, name: str) -> Any:
        item = self._get(self._notes, digest(self._origin, name))
        return item.value["value"] if item else None

    def set_note(self, name: str, value: Any) -> None:
        self._put(digest(self._origin, name), {"version": VERSION, "value": value}, self._notes)

    def _get(self, namespace: tuple[str, ...], key: str) -> Item | None:
        with _guard(self._store):
            return self._store.get(namespace, key)

    def _put(self, key: str, value: Any, namespace: tuple[str, ...] | None = None) -> None:
        with _guard(self._store):
            self._store.put(namespace or self._writes, key, value, index=False)


class NotSent(Exception):
    """Carries an exception out of `send` with the assurance that nothing happened, so the claim is withdrawn."""

    def __init__(self, cause: BaseException) -> None:
        self.cause = cause


def recorded(entry: JournalEntry) -> Reply:
    return Reply("ok" if entry["state"] == "done" else "unknown", entry["data"], entry["error"], entry["log_id"])


def expire_journal(store: BaseStore, *, older_than: timedelta) -> int:
    """Delete the journals of tasks untouched for that long, and return how many tasks that was.

    A task whose journal is gone can repeat its writes, so choose an age past any retry or pause that you expect.
    """
    cutoff = datetime.now(UTC) - older_than
    keys: dict[str, list[tuple[tuple[str, ...], str]]] = {}
    recent = set()
    for item in _scan(store, (_ROOT,)):
        if item.namespace[1] not in ("writes", "notes"):
            continue
        keys.setdefault(item.namespace[-1], []).append((item.namespace, item.key))
        if item.updated_at.replace(tzinfo=item.updated_at.tzinfo or UTC) > cutoff:
            recent.add(item.namespace[-1])
    for task in keys.keys() - recent:
        for namespace, key in keys[task]:
            with _guard(store):
                store.delete(namespace, key)
    return len(keys.keys() - recent)


def _guard(store: BaseStore) -> AbstractContextManager[Any]:
    """`InMemoryStore` raises if one thread adds a namespace, as even a `get` does, while another searches."""
    return _memory_lock if isinstance(store, InMemoryStore) else nullcontext()


def _scan(store: BaseStore, namespace: tuple[str, ...]) -> Iterator[Item]:
    for offset in count(0, _PAGE):
        with _guard(store):
            page = store.search(namespace, limit=_PAGE, offset=offset)
        yield from page
        if len(page) < _PAGE:
            return


def _read(item: Item) -> JournalEntry:
    if item.value.get("version") != VERSION:
        raise SetupError("The write journal was made by a newer langchain-composio-skills. Upgrade the package.")
    return cast("JournalEntry", item.value)
