"""What workers share through a LangGraph store: values on a shelf, found by user too, and leases.

Every method blocks. An async store serves blocking calls too, from any thread but its event loop's.

A store has no compare-and-set, so to take a lease a worker puts a bid under a key of its own and then lists the bids.
It holds the lease if its bid is alone. Otherwise it withdraws, and tries again after a random wait. Of two workers that
bid together, the later to list always sees the other, so at most one goes on.

A bid says when it expires, so a dead worker blocks nobody for long. The holder stops trusting its bid well before
then. That margin, three tenths of the lease's length, is how far the workers' clocks may differ.

Namespace `("composio_skills", "leases", name)`, with one `{"expires": seconds since the epoch}` for each bid.
"""

import logging
import random
import threading
import time
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from functools import partial
from itertools import groupby
from typing import Any, TypeVar
from uuid import uuid4

from langgraph.store.base import BaseStore, GetOp, Item, Op, PutOp
from langgraph.store.memory import InMemoryStore
from tenacity import Retrying, retry_if_exception, stop_after_delay, wait_random_exponential

from langchain_composio_skills.text import digest
from langchain_composio_skills.threads import Lock, after_fork, in_background

R = TypeVar("R")

_ROOT = "composio_skills"
USERS = (_ROOT, "users")
"""The namespace of all that is kept by user: standing approvals and the index."""
_FIRST_LIMIT = 10_000
_PER_BATCH = 500

# `InMemoryStore` raises if one thread adds a namespace, as even a `get` does, while another searches.
_memory_lock = Lock()

# Shares of the lease's length, counted from the last renewal.
_RENEW_AFTER = 0.2
_TRUST_FOR = 0.7
# Bounds on the random wait between two tries, in seconds.
_FIRST_WAIT = 0.02
_LONGEST_WAIT = 0.5

# SQLite refuses at once, without waiting, when a transaction that began by reading meets another process's write.
# The async store makes such transactions by batching. Each of our calls is safe to repeat.
_while_locked = Retrying(
    retry=retry_if_exception(lambda error: "database is locked" in str(error)),
    wait=wait_random_exponential(multiplier=0.005, max=0.25),
    stop=stop_after_delay(30),
    reraise=True,
)

_log = logging.getLogger("langchain_composio_skills")


class Shelf:
    """The values under `("composio_skills", *labels)`. The store allows no dot in a label, and no empty one."""

    def __init__(self, store: BaseStore, *labels: str) -> None:
        self._store, self._namespace = store, (_ROOT, *labels)

    def get(self, key: str) -> dict[str, Any] | None:
        item = self._call(lambda: self._store.get(self._namespace, key))
        return item.value if item else None

    def put(self, key: str, value: dict[str, Any]) -> None:
        self._call(lambda: self._store.put(self._namespace, key, value, index=False))

    def below(self, *labels: str) -> "Shelf":
        return Shelf(self._store, *self._namespace[1:], *labels)

    def get_many(self, keys: Sequence[str]) -> list[dict[str, Any] | None]:
        return [item.value if item else None for item in self._batch([GetOp(self._namespace, key) for key in keys])]

    def put_many(self, values: Mapping[str, dict[str, Any] | None]) -> None:
        """None deletes."""
        self._batch([PutOp(self._namespace, key, value, index=False) for key, value in values.items()])

    def _batch(self, operations: Sequence[Op]) -> list[Any]:
        parts = (operations[start : start + _PER_BATCH] for start in range(0, len(operations), _PER_BATCH))
        return [result for part in parts for result in self._call(partial(self._store.batch, part))]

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
        # By default a search renews lifetimes even where the store sets none, which is slow for PostgreSQL to plan.
        renews = None if self._store.ttl_config else False
        items = self._call(lambda: self._store.search(self._namespace, limit=limit, refresh_ttl=renews))
        return list(items) if len(items) < limit else self.walk(limit * 10)

    def _call(self, operation: Callable[[], R]) -> R:
        if not isinstance(self._store, InMemoryStore):
            return _while_locked(operation)
        with _memory_lock:
            return operation()


def user_shelf(store: BaseStore, user_id: str, *labels: str) -> Shelf:
    return Shelf(store, *USERS[1:], digest(user_id), *labels)


class UserIndex:
    """Finds what is stored for a user under other names, such as a task's. An entry is put before what it lists.

    Namespace `("composio_skills", "users", digest of the user, "index")`, with the labels of some `shelves` under each
    name.
    """

    def __init__(self, store: BaseStore, user_id: str) -> None:
        self._store, self._own = store, user_shelf(store, user_id)
        self._entries = user_shelf(store, user_id, "index")

    def add(self, name: str, *shelves: tuple[str, str]) -> None:
        self._entries.put(name, {"shelves": [list(labels) for labels in shelves]})

    def names(self, kind: str) -> list[str]:
        """The second label of each shelf whose first is `kind`."""
        return [name for first, name in self._shelves() if first == kind]

    def delete_everything(self) -> list[list[str]]:
        """Gives the shelves that were listed. The index goes last, so a deletion that is cut off can be made again."""
        shelves = self._shelves()
        delete_items(self._store, walk_all(self._store, shelves))
        delete_items(self._store, self._own.walk())
        return shelves

    def _shelves(self) -> list[list[str]]:
        return [labels for entry in self._entries.scan().values() for labels in entry["shelves"]]


def walk_all(store: BaseStore, shelves: Iterable[Sequence[str]]) -> list[Item]:
    return [item for labels in shelves for item in Shelf(store, *labels).walk()]


def delete_items(store: BaseStore, items: Iterable[Item]) -> None:
    for namespace, group in groupby(items, key=lambda item: item.namespace):
        Shelf(store, *namespace[1:]).put_many({item.key: None for item in group})


class Lease:
    """One worker's claim on `name`. Two objects exclude each other; threads that share one object share its claim."""

    def __init__(self, store: BaseStore, name: str, seconds: float = 10) -> None:
        self._bids, self._seconds = Shelf(store, "leases", name), seconds
        self._bid_lock, self._heartbeat_lock = Lock(), Lock()
        self._open_blocks = 0
        self._reset()
        after_fork(self, Lease._reset)

    def _reset(self) -> None:
        self._bid: str | None = None
        self._renewed = 0.0
        self._lapsed: float | None = None
        self._stop_heartbeat: threading.Event | None = None

    @property
    def held(self) -> bool:
        """Whether it is certain that nobody has taken over. Once false, it stays so until the next `acquire`."""
        return time.time() < self._renewed + self._seconds * _TRUST_FOR

    @property
    def term(self) -> str | None:
        """Names this unbroken spell of holding the lease. None if it is not held."""
        bid = self._bid
        return bid if self.held and bid == self._bid else None

    @property
    def ended(self) -> float | None:
        """When the lease was lost or given up, which is before any successor took it. None if held, or never held."""
        if self.held:
            return None
        return self._renewed + self._seconds * _TRUST_FOR if self._renewed else self._lapsed

    def acquire(self, sleep: Callable[[float], None], seconds_left: Callable[[], float]) -> bool:
        """Wait for the lease, trying at least once. False if time ran out. Whatever `sleep` raises leaves no bid."""
        if self.held or self._try():
            return True
        wait = _FIRST_WAIT
        while (left := seconds_left()) > 0:
            sleep(min(random.uniform(0, wait), left))
            # A waiter looks before it bids, so that a crowd of them does not keep a free lease from being taken.
            if self.held or (not self._has_rival() and self._try()):
                return True
            wait = min(wait * 2, _LONGEST_WAIT)
        return False

    def release(self) -> None:
        """Give the lease up, if it is ours. Never raises: a bid that cannot be removed expires."""
        with self._bid_lock:
            self._withdraw()
        with self._heartbeat_lock:
            if self._stop_heartbeat and not self.held:
                self._stop_heartbeat.set()
                self._stop_heartbeat = None

    @contextmanager
    def renewing(self) -> Iterator[None]:
        """Keep the lease alive during the block, whether it is acquired before or within it.

        That takes a thread, but only once the lease is held. Blocks that overlap or follow one another closely share
        it, and it ends soon after the last of them.
        """
        with self._heartbeat_lock:
            self._open_blocks += 1
        try:
            self._start_heartbeat()
            yield
        finally:
            with self._heartbeat_lock:
                self._open_blocks -= 1

    def _start_heartbeat(self) -> None:
        with self._heartbeat_lock:
            if self._stop_heartbeat is None and self._open_blocks and self.held:
                self._stop_heartbeat = threading.Event()
                in_background(partial(self._beat, self._stop_heartbeat))

    def _try(self) -> bool:
        with self._bid_lock:
            if self.held:
                return True
            self._withdraw()
            # Each bid has a new key, so that removing an expired bid can never remove a later one.
            self._bid, now = uuid4().hex, time.time()
            try:
                self._bids.put(self._bid, {"expires": now + self._seconds})
                if not self._has_rival():
                    self._renewed = now
                    self._start_heartbeat()
            finally:
                if not self.held:
                    self._withdraw()
            return self._bid is not None

    def _has_rival(self) -> bool:
        """Whether another worker has a live bid. Removes the expired ones."""
        now = time.time()  # read first: a bid that was live when listed may have been renewed since
        others = {key: bid["expires"] for key, bid in self._bids.scan().items() if key != self._bid}
        for key, expires in others.items():
            if expires <= now:
                self._bids.delete(key)
        return any(expires > now for expires in others.values())

    def _withdraw(self) -> None:
        self._lapsed = time.time() if self.held else self.ended
        bid, self._renewed, self._bid = self._bid, 0.0, None
        try:
            if bid:
                self._bids.delete(bid)
        except Exception:
            _log.warning("A lease was not released, and is left to expire", exc_info=True)

    def _beat(self, stop: threading.Event) -> None:
        while True:
            self._renew()
            stop.wait(self._seconds * _RENEW_AFTER / 2)
            with self._heartbeat_lock:
                if stop.is_set():
                    return
                if not self._open_blocks:
                    self._stop_heartbeat = None
                    return

    def _renew(self) -> None:
        with self._bid_lock:
            now = time.time()
            if self._bid is None or now < self._renewed + self._seconds * _RENEW_AFTER:
                return
            try:
                if self.held:
                    self._bids.put(self._bid, {"expires": now + self._seconds})
            except Exception:
                _log.warning("A lease was not renewed", exc_info=True)
                return
            # A renewal counts only if it landed while the bid was still trusted. Any later, there may be a successor.
            if self.held:
                self._renewed = now
            else:
                self._withdraw()
