"""The write journal: claim, send, record.

It lives in the LangGraph store, not in graph state, because a crash can lose the state of a step whose write has gone
out. A task's lease (see `worker.py`) keeps other workers away while one of them writes.

Format 1: namespace `("composio_skills", "writes", task)`, one `JournalEntry` per write under its `write_key`.
Namespace `("composio_skills", "notes", task)` holds what must be remembered outside state.
"""

import logging
import threading
import time
from collections.abc import Callable
from datetime import UTC, datetime, timedelta
from typing import Any, Literal, TypedDict, cast
from weakref import WeakValueDictionary

from langgraph.store.base import BaseStore

from langchain_composio_skills.errors import SetupError
from langchain_composio_skills.gateway import Reply
from langchain_composio_skills.storage import Shelf
from langchain_composio_skills.text import Json, digest

VERSION = 1
_TASK_SHELVES = ("writes", "notes", "leases")

_locks: WeakValueDictionary[tuple[str, str], threading.RLock] = WeakValueDictionary()
"""By task and write. They matter where threads share one lease, as agents inside one agent's tools do."""
_locks_lock = threading.Lock()


class JournalEntry(TypedDict):
    version: int
    state: Literal["unknown", "done", "refused", "released"]
    """A claim is written as `unknown` and stays so unless a reply settles it. `released`: a person allowed a resend."""
    origin: str
    at: float
    tool: str
    account: str | None
    arguments: Json
    data: Any
    error: str | None
    log_id: str | None


class NotSent(Exception):
    """Carries an exception out of `send` with the assurance that nothing happened, so the claim is withdrawn."""

    def __init__(self, cause: BaseException) -> None:
        self.cause = cause


def write_key(tool: str, account: str | None, arguments: Json, occurrence: int = 1) -> str:
    """Two writes are the same if tool, account and arguments are equal. One that is meant twice has two occurrences."""
    return digest(tool, account, arguments, *([occurrence] if occurrence > 1 else []))


class Journal:
    """The writes of one task. `origin` says which of the runs that share the task this one is."""

    def __init__(self, store: BaseStore, task: str, origin: str) -> None:
        self.task, self._origin = task, origin
        self._writes, self._notes = Shelf(store, "writes", task), Shelf(store, "notes", task)
        self._entries: dict[str, JournalEntry] | None = None

    def entries(self) -> dict[str, JournalEntry]:
        """Every write that happened or may have, by key, oldest first. Read once, then kept up with our own writes."""
        if self._entries is None:
            found = [(key, _read(value)) for key, value in self._writes.scan().items()]
            found.sort(key=lambda pair: pair[1]["at"])
            self._entries = {key: entry for key, entry in found if entry["state"] != "refused"}
        return self._entries

    def answers_for(self, key: str) -> bool:
        """Whether a write has happened or may have, so that `send_once` will give its record and send nothing."""
        return key in self.entries() and self.entries()[key]["state"] in ("done", "unknown")

    def forget_entries(self) -> None:
        """Read the store again next time, since someone else may have written."""
        self._entries = None

    def send_once(self, key: str, tool: str, account: str | None, arguments: Json, send: Callable[[], Reply]) -> Reply:
        """Send a write, unless this task has done so or may have; then give what was recorded."""
        with _locks_lock:
            lock = _locks.setdefault((self.task, key), threading.RLock())
        with lock:
            if (saved := self._writes.get(key)) and (earlier := _read(saved))["state"] in ("done", "unknown"):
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
            data = None if state == "refused" else reply.data
            try:
                self._put(key, {**claim, "state": state, "data": data, "error": reply.error, "log_id": reply.log_id})
            except Exception:  # The claim still guards the write, and the reply is worth more than the error.
                logging.getLogger("langchain_composio_skills").warning("A write was not recorded", exc_info=True)
            return reply

    def allow_resend(self, key: str) -> None:
        """Let a write of unknown outcome be sent again."""
        if (saved := self._writes.get(key)) and saved["state"] == "unknown":
            self._put(key, {**saved, "state": "released"})

    def recall(self, name: str) -> Any:
        saved = self._notes.get(digest(self._origin, name))
        return saved["value"] if saved else None

    def remember(self, name: str, value: Any) -> None:
        """Keep a value that must outlast a lost checkpoint, or that must stay out of streamed and traced state."""
        self._notes.put(digest(self._origin, name), {"version": VERSION, "value": value})

    def _put(self, key: str, entry: Any) -> None:
        self._writes.put(key, entry)
        if self._entries is not None and entry["state"] == "refused":
            self._entries.pop(key, None)
        elif self._entries is not None:
            self._entries[key] = entry


def recorded(entry: JournalEntry) -> Reply:
    return Reply("ok" if entry["state"] == "done" else "unknown", entry["data"], entry["error"], entry["log_id"])


def expire_journal(store: BaseStore, *, older_than: timedelta) -> int:
    """Delete the journals of tasks untouched for that long, and return how many tasks that was.

    A task whose journal is gone can repeat its writes, so choose an age past any retry or pause that you expect.
    """
    cutoff = datetime.now(UTC) - older_than
    items = [item for shelf in _TASK_SHELVES for item in Shelf(store, shelf).walk()]
    recent = {i.namespace[2] for i in items if i.updated_at.replace(tzinfo=i.updated_at.tzinfo or UTC) > cutoff}
    old = [item for item in items if item.namespace[2] not in recent]
    for item in old:
        Shelf(store, *item.namespace[1:]).delete(item.key)
    return len({item.namespace[2] for item in old})


def _read(value: Json) -> JournalEntry:
    if value.get("version") != VERSION:
        raise SetupError("The write journal was made by a newer langchain-composio-skills. Upgrade the package.")
    return cast("JournalEntry", value)
