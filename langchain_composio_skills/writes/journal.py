"""The write journal: claim, send, record.

It lives in the LangGraph store, not in graph state, because a crash can lose the state of a step whose write has gone
out. A task's lease (see `worker.py`) keeps other workers away while one of them writes. But a `put` can land long after
its worker has lost the lease, so nothing here is ever overwritten: each attempt at a write has keys of its own.

| Namespace under `"composio_skills"` | Key | Value |
|---|---|---|
| `"writes", task` | `write:attempt:claim` | A `JournalEntry` whose state is `unknown` |
| | `write:attempt:record` | What came of it: `state`, `data`, `error`, `log_id` and `sent` |
| | `write:attempt:resend` | A person's leave to send it again |
| | `write:attempt:happened`, `write:attempt:absent` | A person's word on what came of it |
| | `write` | Format 1: a whole `JournalEntry`, which is read as one more attempt |
| `"notes", task, name` | Random | One `value` of a note, and its time. The latest counts. |
| `"notes", task` | `name` | A `value` that is right whoever put it; or a note of format 1 |

`write` is a `write_key`. A release that knows only format 1 lists the writes before it sends any, and stops at ours.
Before a journal stores anything, it puts its task in its user's index.
"""

import logging
import threading
import time
from collections import defaultdict
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from typing import Any, Literal, NotRequired, TypedDict, cast
from uuid import uuid4

from langgraph.store.base import BaseStore

from langchain_composio_skills.errors import SetupError
from langchain_composio_skills.gateway import Reply
from langchain_composio_skills.storage import Lease, Shelf, UserIndex
from langchain_composio_skills.text import Json, digest
from langchain_composio_skills.threads import Lock

VERSION = 2
TASK_SHELVES = ("writes", "notes", "leases")
_RANKS = {"released": 0, "unknown": 1, "done": 2}
"""Of a write's attempts, the highest says what became of it. A refused one says nothing about the others."""
_TICK = 0.001
_NOT_MADE = "A person checked, and it had not taken effect."

_log = logging.getLogger("langchain_composio_skills")


AllowedBy = Literal["policy", "approval", "grant"]


class JournalEntry(TypedDict):
    version: int
    state: Literal["unknown", "done", "refused", "released"]
    """A claim is `unknown` unless a reply settles it. `released`: it is in doubt, and a person allowed a resend."""
    origin: str
    at: float
    tool: str
    account: str | None
    arguments: Json
    data: Any
    error: str | None
    log_id: str | None
    thread_id: NotRequired[str | None]
    allowed_by: NotRequired[AllowedBy]
    step: NotRequired[str]
    """The name of the recipe's step that made it."""
    sent: NotRequired[bool]
    """False if it never reached the app, and waited for a sign-in or an answer, or was withdrawn."""
    settled: NotRequired[bool]
    """Its state is a person's word."""
    task: NotRequired[str]
    """Set, as it is read, on an entry of another task."""


def best_known(entries: Iterable[JournalEntry]) -> JournalEntry:
    """Of several for one write, the one that says what became of it."""
    return max(entries, key=lambda entry: (_RANKS[entry["state"]], entry["at"]))


def outcome_of(entry: JournalEntry) -> Literal["ok", "failed", "unknown"]:
    return "ok" if entry["state"] == "done" else "failed" if entry["state"] == "refused" else "unknown"


class NotSent(Exception):
    """Carries an exception out of `send` with the assurance that nothing happened, so the claim is withdrawn."""

    def __init__(self, cause: BaseException) -> None:
        self.cause = cause


class LeaseLost(Exception):
    """The write was not sent, because another worker may have taken the task over."""


@dataclass
class Hold:
    """A task's lease, and what keeps apart the agents that share it, as those inside one agent's tools do."""

    lease: Lease
    locks: dict[str, threading.RLock] = field(default_factory=dict)
    """By write."""
    claimed_by: dict[str, str] = field(default_factory=dict)
    """By write, the id of the `Journal` that claimed it last."""


def write_key(tool: str, account: str | None, arguments: Json, occurrence: int = 1) -> str:
    """Two writes are the same if tool, account and arguments are equal. One that is meant twice has two occurrences."""
    return digest(tool, account, arguments, *([occurrence] if occurrence > 1 else []))


class _Writes:
    """What a task's stored items add up to, in whatever order they are added."""

    def __init__(self, items: dict[str, Json]) -> None:
        self.entries: dict[str, JournalEntry] = {}
        self._parts: defaultdict[str, defaultdict[str, dict[str, Json]]] = defaultdict(lambda: defaultdict(dict))
        for name, value in items.items():
            self.add(name, value)
        self.entries = dict(sorted(self.entries.items(), key=lambda pair: pair[1]["at"]))

    def add(self, name: str, value: Json) -> None:
        if value.get("version") not in (1, VERSION):
            raise SetupError("The write journal was made by a newer langchain-composio-skills. Upgrade the package.")
        key, attempt, part = (name, "1", "claim") if value["version"] == 1 else name.split(":")
        self._parts[key][attempt][part] = value
        if standing := [entry for entry in self.attempts(key).values() if entry["state"] != "refused"]:
            self.entries[key] = best_known(standing)
        else:
            self.entries.pop(key, None)

    def attempts(self, key: str) -> dict[str, JournalEntry]:
        found = {}
        for attempt, parts in self._parts[key].items():
            if "claim" in parts:
                entry = found[attempt] = cast("JournalEntry", parts["claim"] | parts.get("record", {}))
                if entry["state"] != "unknown":  # a reply outweighs a person's word
                    continue
                if "happened" in parts:
                    entry.update({"state": "done", "error": None, "settled": True})
                elif "absent" in parts:
                    entry.update({"state": "refused", "error": _NOT_MADE, "settled": True})
                elif "resend" in parts:
                    entry["state"] = "released"
        return found

    def all_attempts(self) -> dict[str, JournalEntry]:
        """By `write:attempt`."""
        return {f"{key}:{attempt}": entry for key in self._parts for attempt, entry in self.attempts(key).items()}


class Journal:
    """The writes and notes of one task. `origin` says which of the runs that share the task this one is.

    Only a worker's journal, which has a `hold`, can send. One that may be the first to store anything needs its `user`.
    """

    def __init__(
        self, store: BaseStore, task: str, origin: str, hold: Hold | None = None, *, user: str | None = None
    ) -> None:
        self.task, self._store, self._origin, self._hold = task, store, origin, hold
        self._unindexed_user = user
        self.shared_lease: Lease | None = None
        """One that must be held too, as other tasks could make the same writes."""
        self._id, self._lock = uuid4().hex, Lock()
        self._writes: _Writes | None = None
        self._read_in_term: str | None = None
        self._last_note_at = 0.0

    def entries(self) -> dict[str, JournalEntry]:
        """Every write that happened or may have, by key, oldest first."""
        with self._lock:
            return self._read().entries

    def add_to_index(self) -> None:
        if user := self._unindexed_user:
            UserIndex(self._store, user).add(self.task, *((shelf, self.task) for shelf in TASK_SHELVES))
            self._unindexed_user = None

    def settled(self, key: str) -> JournalEntry | None:
        """What a person has said became of a write, unless another attempt at it stands."""
        with self._lock:
            writes = self._read()
            attempts = [writes.entries[key]] if key in writes.entries else writes.attempts(key).values()
        return next((entry for entry in attempts if entry.get("settled")), None)

    def answers_for(self, key: str) -> bool:
        """Whether a write has happened or may have, so that `send_once` will give its record and send nothing."""
        return self._answer(key) is not None

    def forget_entries(self) -> None:
        """Read the store again next time, since someone else may have written."""
        with self._lock:
            self._writes = None

    def send_once(
        self, key: str, tool: str, account: str | None, arguments: Json, send: Callable[[], Reply], **audit: Any
    ) -> Reply:
        """Send a write, unless this task has done so or may have; then give what was recorded. Raises `LeaseLost`.

        It goes only if one unbroken term of the lease covers both our reading of the journal and the landing of our
        claim. Then we have seen the claim of whoever sent before us, and whoever comes after will see ours.
        `audit` is the entry's `thread_id`, `allowed_by` and `step`.
        """
        assert self._hold
        with self._hold.locks.setdefault(key, threading.RLock()):
            term, known = self._term(), self._answer(key)
            # A doubt may have been settled since we read, and an agent that shares our lease may have been here.
            if known.kind == "unknown" if known else self._hold.claimed_by.get(key, self._id) != self._id:
                self.forget_entries()
            if known := self._answer(key):
                return known
            if term is None:
                raise LeaseLost
            attempt, self._hold.claimed_by[key] = f"{key}:{uuid4().hex}", self._id
            try:
                self._claim(attempt, {"tool": tool, "account": account, "arguments": arguments, **audit}, term)
                reply = send()
            except NotSent as stopped:
                self._record(attempt, Reply("failed"), sent=False)
                raise stopped.cause from None
            self._record(attempt, reply, sent=reply.kind not in ("no_connection", "input_required"))
            return reply

    def answer_doubt(self, key: str, at: float | None, answer: Literal["resend", "happened"]) -> None:
        """Record a person's answer on a write in doubt. With the `at` that was shown, on no later attempt."""
        self.forget_entries()
        with self._lock:
            attempts = self._read().attempts(key)
        for attempt, entry in attempts.items():
            if entry["state"] == "unknown" and (at is None or entry["at"] <= at):
                self._put(f"{key}:{attempt}:{answer}", {"at": time.time()})

    def settle(self, attempt: str, *, happened: bool) -> None:
        """Record a person's word on an attempt that is in doubt, given as `write:attempt`."""
        self._put(f"{attempt}:{'happened' if happened else 'absent'}", {"at": time.time()})

    def recall(self, name: str) -> Any:
        """The latest value of a note, or None."""
        if not (values := self._note(name).scan().values()):
            return self.kept(name)
        latest = max(values, key=lambda value: value["at"])
        self._last_note_at = max(self._last_note_at, latest["at"])
        return latest["value"]

    def remember(self, name: str, value: Any) -> None:
        """Note a value that must outlast a lost checkpoint, or that must stay out of streamed and traced state.

        A worker that has lost its lease dates the note at that loss, so it never hides a successor's. Whatever the
        clocks say, a note is later than those that its writer has read.
        """
        lost_at = self._hold.lease.ended if self._hold else None
        self._last_note_at = at = max(lost_at or time.time(), self._last_note_at + _TICK)
        self.add_to_index()
        self._note(name).put(uuid4().hex, {"version": VERSION, "at": at, "value": value})

    def kept(self, name: str) -> Any:
        saved = Shelf(self._store, "notes", self.task).get(digest(self._origin, name))
        return saved["value"] if saved else None

    def keep(self, name: str, value: Any) -> None:
        """A cheaper `remember`, read by `kept`, for a value that any worker may overwrite with no harm."""
        self.add_to_index()
        Shelf(self._store, "notes", self.task).put(digest(self._origin, name), {"version": 1, "value": value})

    def _note(self, name: str) -> Shelf:
        return Shelf(self._store, "notes", self.task, digest(self._origin, name))

    def _term(self) -> str | None:
        terms = [lease.term for lease in (self._hold and self._hold.lease, self.shared_lease) if lease]
        return " ".join(map(str, terms)) if self._hold and all(terms) else None

    def _read(self) -> _Writes:
        """The store is read once in each term of the lease, and once after it. In between we add our own items."""
        term = self._term()
        if self._writes is None or term != self._read_in_term:
            self._writes, self._read_in_term = _Writes(Shelf(self._store, "writes", self.task).scan()), term
        return self._writes

    def _answer(self, key: str) -> Reply | None:
        entry = self.entries().get(key)
        if entry is None or entry["state"] == "released":
            return None
        return Reply("ok" if entry["state"] == "done" else "unknown", entry["data"], entry["error"], entry["log_id"])

    def _claim(self, attempt: str, write: Json, term: str) -> None:
        claim = {"state": "unknown", "origin": self._origin, "at": time.time(), **write}
        claim |= {"data": None, "error": "The run was cut off while this was being sent.", "log_id": None}
        try:
            self._put(f"{attempt}:claim", claim)
        except Exception as error:  # it may land all the same
            raise NotSent(error) from None
        if self._term() != term:
            raise NotSent(LeaseLost())

    def _record(self, attempt: str, reply: Reply, *, sent: bool) -> None:
        state = {"ok": "done", "unknown": "unknown"}.get(reply.kind, "refused")
        data = None if state == "refused" else reply.data
        record = {"state": state, "data": data, "error": reply.error, "log_id": reply.log_id, "sent": sent}
        try:
            self._put(f"{attempt}:record", record)
        except Exception:  # The claim still guards the write, and the reply is worth more than the error.
            _log.warning("A write was not recorded", exc_info=True)

    def _put(self, name: str, value: Json) -> None:
        value = {"version": VERSION, **value}
        self.add_to_index()
        Shelf(self._store, "writes", self.task).put(name, value)
        with self._lock:
            if self._writes is not None:
                self._writes.add(name, value)


def sent_writes(store: BaseStore, tasks: Iterable[str]) -> dict[str, JournalEntry]:
    """Each attempt of these tasks that reached the app or may have, by `task:write:attempt`."""
    return {
        f"{task}:{attempt}": entry
        for task in tasks
        for attempt, entry in _Writes(Shelf(store, "writes", task).scan()).all_attempts().items()
        if entry.get("sent", True)
    }
