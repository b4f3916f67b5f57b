"""Puts a time limit on a blocking call of the SDK, whoever made the client.

The SDK sets no timeout, and httpx's timeouts restart with each byte received. So the call runs in a daemon thread,
and the caller waits for it no longer than the deadline. A thread cannot be stopped from outside, so hooks on the HTTP
client make a call that was given up send nothing further and close its connection.
"""

import time
from collections.abc import Callable, Iterator
from concurrent.futures import Future
from contextlib import ExitStack, contextmanager, suppress
from contextvars import ContextVar
from typing import Any, TypeVar

import httpx

from langchain_composio_skills import compat
from langchain_composio_skills.storage import Lease
from langchain_composio_skills.threads import Lock, after_fork, in_background

R = TypeVar("R")

CANCELLED_WRITE_SECONDS = 5.0
_CHECK_SECONDS = 0.05
_BUSY = "Time ran out while another worker was waiting for Composio on this user's behalf."

_current: ContextVar["Deadline | None"] = ContextVar("composio_skills_deadline", default=None)
_hooks_lock = Lock()


class NotStarted(Exception):
    """The call never began, for lack of time or of a session, so it changed nothing."""


class Overdue(Exception):
    """The call began, and was given up."""


class Deadline:
    """The time that one request may take. `sleep` raises once the caller has cancelled."""

    def __init__(self, seconds: float, sleep: Callable[[float], None] = time.sleep) -> None:
        self._began, self._sleep = time.monotonic(), sleep
        self._ends = self._began + seconds

    def left(self) -> float:
        return self._ends - time.monotonic()

    def check(self) -> None:
        if self.left() <= 0:
            raise Overdue(f"Composio did not reply within {self._ends - self._began:.3g} seconds.")

    def run(self, call: Callable[[], R], *, write: bool = False) -> R:
        """Give what `call` returns or raises, unless time runs out or the caller cancels.

        Cancelling never raises over a write that has begun. The write gets a few more seconds, so that its outcome
        can be recorded, and is then overdue.
        """
        self._sleep(0)
        if self.left() <= 0:
            raise NotStarted("No time was left to send this.")
        future = self.start(call)
        try:
            while not self._is_done(future):
                self.check()
                try:
                    self._sleep(0)
                except Exception:
                    if not write:
                        raise
                    self._shorten(CANCELLED_WRITE_SECONDS)
            return future.result()
        finally:
            if not future.done():
                self._shorten(0)

    def start(self, call: Callable[[], R]) -> Future[R]:
        """Begin a call in the background. It does not keep the process from exiting."""
        future: Future[R] = Future()

        def work() -> None:
            _current.set(self)
            try:
                future.set_result(call())
            except BaseException as error:
                future.set_exception(error)

        in_background(work)
        return future

    def wait(self, future: Future[Any]) -> None:
        """Wait for a call that others share, and leave it running if time runs out."""
        while not self._is_done(future) and self.left() > 0:
            self._sleep(0)

    @contextmanager
    def holding(self, lease: Lease, *, unless: Callable[[], object]) -> Iterator[None]:
        """Hold a lease for the block. If `unless()` comes true while waiting, run the block without the lease."""
        if not lease.acquire(self._sleep, lambda: 0 if unless() else self.left()) and not unless():
            raise NotStarted(_BUSY)
        try:
            with lease.renewing():
                yield
        finally:
            lease.release()

    def in_turn(self, lock: Lock) -> ExitStack:
        """Wait for a lock, which is held until the `with` block of the result ends."""
        while not lock.acquire(_CHECK_SECONDS):
            self._sleep(0)
            if self.left() <= 0:
                raise NotStarted(_BUSY)
        (block := ExitStack()).push(lock.__exit__)
        return block

    def _is_done(self, future: Future[Any]) -> bool:
        with suppress(TimeoutError):
            future.exception(min(_CHECK_SECONDS, max(self.left(), 0)))
        return future.done()

    def _shorten(self, seconds: float) -> None:
        self._ends = min(self._ends, time.monotonic() + seconds)


def enforce_deadlines(owner: Any) -> None:
    """Hook the HTTP client under a `Composio` or a session. Requests made outside a `Deadline` are left as they are.

    A forked child opens connections of its own, or it might read its parent's replies.
    The SDK has no public way to that client. A stand-in that has none is still given up in time.
    """
    http = compat.http_client_of(owner)
    with _hooks_lock:
        if isinstance(http, httpx.Client) and _limit_request not in http.event_hooks["request"]:
            http.event_hooks["request"].append(_limit_request)
            http.event_hooks["response"].append(_limit_response)
            after_fork(http, compat.forget_connections)


def _limit_request(request: httpx.Request) -> None:
    if (deadline := _current.get()) is None:
        return
    left = deadline.left()
    deadline.check()
    # Failing to connect is reported before the deadline, because it proves that nothing was sent.
    # Failing to read is reported after it, and serves only to close the connection.
    ours = {"pool": left / 2, "connect": left / 2, "write": left, "read": left + 1}
    theirs = request.extensions.get("timeout", {})
    request.extensions["timeout"] = {phase: min(limit, theirs.get(phase) or limit) for phase, limit in ours.items()}
    their_trace = request.extensions.get("trace")

    def trace(event: str, details: dict[str, Any]) -> None:
        """Called around each step on the wire. Getting a connection may have taken all the time that there was."""
        if event.endswith(("send_request_headers.started", "send_request_body.started")):
            deadline.check()
        if their_trace:
            their_trace(event, details)

    request.extensions["trace"] = trace


def _limit_response(response: httpx.Response) -> None:
    if (deadline := _current.get()) and isinstance(response.stream, httpx.SyncByteStream):
        response.stream = _LimitedStream(response.stream, deadline)


class _LimitedStream(httpx.SyncByteStream):
    """Stops reading a reply that is still trickling in at the deadline."""

    def __init__(self, stream: httpx.SyncByteStream, deadline: Deadline) -> None:
        self._stream, self._deadline = stream, deadline

    def __iter__(self) -> Iterator[bytes]:
        for chunk in self._stream:
            self._deadline.check()
            yield chunk

    def close(self) -> None:
        self._stream.close()
