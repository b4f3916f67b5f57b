"""Puts the calls of one model reply back in their order, after a host has started them all at once.

A call joins only once it has passed the host's own hooks, which may be slow, may answer it themselves, or may pause.
No call ever overtakes another. The waits here end so that no hook can hang a run: one that ends early decides only
how many calls go together, or that a call is held and the model told.
"""

import threading
import time
from collections.abc import Callable, Mapping
from typing import Generic, Literal, TypeVar

from langgraph.errors import GraphInterrupt

C = TypeVar("C")
R = TypeVar("R")

HostState = Literal["running", "answered", "stopped"]
"""What the host has made of a call: it is under way, it has its reply, or it paused or raised."""

PATIENCE = 5.0
"""Seconds. It is reached only while a host's hook is still at work on a call."""
_POLL = 0.005


class CallQueue(Generic[C, R]):
    """Calls of type `C` by id, and their replies of type `R`."""

    def __init__(self, order: list[str], host_states: Callable[[], Mapping[str, HostState]]) -> None:
        self.order, self._host_states = order, host_states
        self._changed = threading.Condition()
        self._waiting: dict[str, C] = {}
        self._replies: dict[str, R] = {}
        self._overdue: set[str] = set()
        self._has_leader = False

    def join(self, id_: str, call: C) -> R | None:
        """Wait for this call's turn. Gives its reply if another has run it, and otherwise it leads until `leave`."""
        with self._changed:
            self.order += [id_] * (id_ not in self.order)
            self._waiting[id_], deadline = call, None
            self._changed.notify_all()
            try:
                while id_ not in self._replies:
                    if self._has_leader or not self._waiting.keys().isdisjoint(self._before(id_)):
                        self._changed.wait()
                        continue
                    deadline = deadline or time.monotonic() + PATIENCE
                    missing = self._missing(self._before(id_))
                    if "stopped" in missing.values():
                        raise GraphInterrupt  # with no question of its own, so that it is simply run again on resume
                    if missing.keys() <= self._overdue or time.monotonic() > deadline:
                        self._overdue |= missing.keys()
                        self._has_leader = True
                        return None
                    self._changed.wait(_POLL)
                return self._replies[id_]
            finally:
                self._waiting.pop(id_, None)  # a hook that has given up on it may have made it again
                self._changed.notify_all()

    def is_out_of_order(self, id_: str) -> bool:
        """For the leader: whether an earlier call has still not come, so that this one must be held."""
        with self._changed:
            return bool(self._missing(self._before(id_)))

    def following(self, id_: str, patience: float) -> list[C]:
        """For the leader: the calls that have come after it with no gap, once all have come or `patience` is up."""
        with self._changed:
            later, deadline = self.order[self.order.index(id_) + 1 :], time.monotonic() + patience
            while True:
                missing = self._missing([each for each in later if each not in self._waiting])
                if "running" not in missing.values() or time.monotonic() > deadline:
                    break
                self._changed.wait(_POLL)
            unbroken = later[: min(map(later.index, missing), default=None)]
            return [self._waiting[each] for each in unbroken if each in self._waiting and each not in self._replies]

    def unanswered(self) -> dict[str, C | None]:
        """The calls that neither we nor the host have answered. None stands for one that is not waiting here."""
        with self._changed:
            return {id_: self._waiting.get(id_) for id_ in self._missing(self.order)}

    def leave(self, replies: Mapping[str, R]) -> None:
        """For the leader, however it fared. A call that got no reply goes on waiting for its turn."""
        with self._changed:
            self._replies |= replies
            self._has_leader = False
            self._changed.notify_all()

    def _before(self, id_: str) -> list[str]:
        return self.order[: self.order.index(id_)]

    def _missing(self, ids: list[str]) -> dict[str, HostState]:
        """Those that neither we nor the host have answered."""
        unanswered = [id_ for id_ in ids if id_ not in self._replies]
        states = self._host_states() if unanswered else {}
        return {id_: state for id_ in unanswered if (state := states.get(id_, "running")) != "answered"}
