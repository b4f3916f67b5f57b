"""Faults that wait for their request. They are checked as they are set, since a mistyped one would just never fire."""

import time
from collections import defaultdict
from dataclasses import dataclass, field
from threading import Event, Lock

from .catalog import Json
from .refusals import SHAPES

ROUTES = ("sessions", "toolkits", "tools", "tags", "uploads")

_STATUS_DETAILS = {"message", "retry_after", "suggested_fix"}
_WIRE_FAULTS = ("drop", "timeout", "crash", "malformed", "stall")
_QUESTIONS = ("input_required", "approval")
SIGN_OUTS = ("disconnect", "expired", "revoked")
_DETAILS: dict[str, set[str]] = {
    **{kind: set() for kind in _WIRE_FAULTS},
    "stall": {"seconds"},
    "too_large": {"over"},
    "refuse": {"message", "status", "shape"},
    "quota": {"seconds"},
    "fatal_error": set(),
    "half": {"message"},
    "blocked": {"message"},
    "response_blocked": {"message"},
    "input_required": {"message", "schema"},
    "approval": set(),
    **{kind: set() for kind in SIGN_OUTS},
    "query_error": {"message", "index"},
    "reply": {"data", "error"},
}


class HttpError(Exception):
    """A refusal by Composio itself, in its error envelope."""

    def __init__(
        self, status: int, slug: str, message: str, suggested_fix: str = "", retry_after: float | None = None
    ) -> None:
        super().__init__(message)
        self.status = status
        self.headers = {} if retry_after is None else {"retry-after": str(retry_after)}
        error = {"message": message, "code": status, "slug": slug, "status": status, "suggested_fix": suggested_fix}
        self.body = {"error": error}


@dataclass
class Fault:
    target: str
    kind: int | str
    details: Json
    times: int | None
    after: int
    released: Event = field(default_factory=Event)
    """Ends a stall."""
    ends: float | None = None
    """When a quota that lasts for some seconds is renewed. Its first request starts the clock."""

    @property
    def spent(self) -> bool:
        return self.times == 0 or self.released.is_set() or (self.ends is not None and time.monotonic() >= self.ends)

    def __post_init__(self) -> None:
        kind, target = self.kind, self.target
        if kind not in _DETAILS and kind not in range(400, 600):
            raise ValueError(f"Unknown fault {kind!r}. Use an HTTP status from 400 to 599, or one of {list(_DETAILS)}.")
        allowed = _STATUS_DETAILS if isinstance(kind, int) else _DETAILS[kind]
        if unknown := self.details.keys() - allowed:
            raise TypeError(f"The fault {kind!r} does not take {sorted(unknown)}. It takes {sorted(allowed)}.")
        if target in ROUTES and isinstance(kind, str) and kind not in _WIRE_FAULTS:
            raise ValueError(f"{kind!r} is a fault of tools. For {target!r} use a status or one of {_WIRE_FAULTS}.")
        if kind == "query_error" and target != "COMPOSIO_SEARCH_TOOLS":
            raise ValueError("'query_error' is a fault of searches. Set it on COMPOSIO_SEARCH_TOOLS.")
        if kind == "reply" and "data" not in self.details:
            raise TypeError("The fault 'reply' needs data=, the data to reply with.")
        if "shape" in self.details and self.details["shape"] not in SHAPES:
            raise ValueError(f"Unknown shape {self.details['shape']!r}. Use one of {list(SHAPES)}.")


class Faults:
    def __init__(self) -> None:
        self._waiting: defaultdict[str, list[Fault]] = defaultdict(list)
        self._stalls: list[Fault] = []
        self._lock = Lock()

    def add(self, fault: Fault) -> None:
        with self._lock:
            self._waiting[fault.target].append(fault)
            if fault.kind == "stall":
                self._stalls.append(fault)

    def release(self) -> None:
        with self._lock:
            while self._stalls:
                self._stalls.pop().released.set()

    def take(self, target: str, *, answers: bool) -> Fault | None:
        """Count a request and give the oldest fault that is due. A question is spent only by a request that answers."""
        with self._lock:
            waiting = self._waiting[target] = [fault for fault in self._waiting[target] if not fault.spent]
            due = next((fault for fault in waiting if fault.after <= 0), None)
            for fault in waiting:
                fault.after -= 1
            if due and due.kind == "quota" and "seconds" in due.details:
                due.ends = due.ends or time.monotonic() + due.details["seconds"]
            elif due and due.times and (answers or due.kind not in _QUESTIONS):
                due.times -= 1
            return due
