"""Faults: how they wait for their request, how apps word them, and what they do to a reply on its way back.

They are checked as they are set, since a mistyped one would just never fire.
"""

import json
import time
from collections.abc import Callable
from dataclasses import dataclass, field
from threading import Event, Lock
from typing import Any

import httpx

from .catalog import Json

REVOKED: Json = {"ok": False, "error": "token_revoked"}
FATAL: Json = {"ok": False, "error": "fatal_error"}
QUOTA = "Quota exceeded for quota metric 'Requests' and limit 'Requests per minute per user'."

SHAPES: dict[str, Callable[[str, int], Json]] = {
    "ok_false": lambda message, status: {"ok": False, "error": message},
    "error": lambda message, status: {"error": message},
    "status": lambda message, status: {"status": "failed", "message": message},
    "status_code": lambda message, status: {"status_code": status, "message": message},
    "nested": lambda message, status: {"response_data": {"body": {"error": {"code": status, "message": message}}}},
    "graphql": lambda message, status: {"data": None, "errors": [{"message": message}]},
    "user_errors": lambda message, status: {"data": {"create": {"node": None, "userErrors": [{"message": message}]}}},
}

ROUTES = ("sessions", "toolkits", "tools", "tags", "uploads", "link", "accounts")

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


def json_response(status: int, body: Json) -> httpx.Response:
    return httpx.Response(status, content=json.dumps(body), headers={"content-type": "application/json"})


class HttpError(Exception):
    """A refusal by Composio itself, in its error envelope."""

    def __init__(
        self, status: int, slug: str, message: str, suggested_fix: str = "", retry_after: float | None = None
    ) -> None:
        super().__init__(message)
        error = {"message": message, "code": status, "slug": slug, "status": status, "suggested_fix": suggested_fix}
        self.response = json_response(status, {"error": error})
        if retry_after is not None:
            self.response.headers["retry-after"] = str(retry_after)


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
        self._faults: list[Fault] = []
        self._lock = Lock()

    def add(self, fault: Fault) -> None:
        self._faults.append(fault)

    def release(self) -> None:
        for fault in self._faults:
            if fault.kind == "stall":
                fault.released.set()

    def take(self, target: str, *, answers: bool) -> Fault | None:
        """Count a request and give the oldest fault that is due. A question is spent only by a request that answers."""
        with self._lock:
            waiting = [fault for fault in self._faults if fault.target == target and not fault.spent]
            due = next((fault for fault in waiting if fault.after <= 0), None)
            for fault in waiting:
                fault.after -= 1
            if due and due.kind == "quota" and "seconds" in due.details:
                due.ends = due.ends or time.monotonic() + due.details["seconds"]
            elif due and due.times and (answers or due.kind not in _QUESTIONS):
                due.times -= 1
            return due


def deliver(request: httpx.Request, response: httpx.Response, fault: Fault | None) -> httpx.Response:
    match fault:
        case Fault(kind="drop"):
            raise httpx.RemoteProtocolError("Server disconnected without sending a response.")
        case Fault(kind="timeout"):
            raise httpx.ReadTimeout("The read operation timed out")
        case Fault(kind="crash"):
            raise HttpError(500, "HTTP_InternalServerError", "Internal Server Error")
        case Fault(kind="malformed"):
            return httpx.Response(200, content=b'{"data": {"', headers={"content-type": "application/json"})
        case Fault(kind="stall"):
            _stall(request, fault)
        case Fault(kind="too_large") if _most_items(response.json()) > fault.details.get("over", -1):
            raise HttpError(413, "ToolRouterV2_PayloadTooLarge", "The tool's response is too large.")
    return response


def _stall(request: httpx.Request, fault: Fault) -> None:
    """Hold the reply. In process there is no socket to time out, so the request's read timeout is applied here."""
    seconds, timeout = fault.details.get("seconds"), request.extensions.get("timeout", {}).get("read")
    if timeout is None or (seconds is not None and seconds <= timeout):
        fault.released.wait(seconds)
    elif not fault.released.wait(timeout):
        raise httpx.ReadTimeout("The read operation timed out")


def _most_items(value: Any) -> int:
    """The length of the longest list inside."""
    if isinstance(value, dict):
        return max(map(_most_items, value.values()), default=0)
    return max([len(value), *map(_most_items, value)]) if isinstance(value, list) else 0
