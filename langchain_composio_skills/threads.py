"""Lets a node be written once, as plain blocking code, and serve both `invoke` and `ainvoke`.

Composio's SDK is synchronous. Under `ainvoke` a node runs on a pool of our own, since the default one has a handful of
workers and belongs to the host, and hands whatever can be awaited (the model, tools, middleware) back to the loop.

A forked child inherits no thread but the one that forked. So the pool, and each `Lock`, start afresh there.
"""

import asyncio
import os
import threading
from collections.abc import Awaitable, Callable, Coroutine, Sequence
from concurrent.futures import CancelledError, Future, ThreadPoolExecutor
from contextvars import copy_context
from functools import cache, partial
from inspect import isawaitable
from queue import SimpleQueue
from typing import Any, TypeVar
from weakref import WeakKeyDictionary

T = TypeVar("T")
R = TypeVar("R")

AT_ONCE = 8

_resets: WeakKeyDictionary[Any, Callable[[Any], None]] = WeakKeyDictionary()


def after_fork(owner: T, reset: Callable[[T], None]) -> None:
    """Call `reset(owner)` in each forked child, for as long as the owner lives. It must not block."""
    _resets[owner] = reset


def _reset_all() -> None:
    for owner, reset in list(_resets.items()):
        reset(owner)


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_reset_all)


class Lock:
    """A lock that is free in a forked child, where the thread that held it is gone."""

    def __init__(self) -> None:
        self._reset()
        after_fork(self, Lock._reset)

    def _reset(self) -> None:
        self._lock = threading.Lock()

    def acquire(self, seconds: float = -1) -> bool:
        return self._lock.acquire(timeout=seconds)

    __enter__ = acquire

    def __exit__(self, *error: object) -> None:
        if self._lock.locked():  # it is not, if this thread forked while it held it
            self._lock.release()


@cache
def _pool() -> ThreadPoolExecutor:
    # Threads start on demand and are reused. The bound is out of reach because tasks here wait for one another.
    return ThreadPoolExecutor(max_workers=10_000, thread_name_prefix="composio-skills")


after_fork(_pool, lambda pool: pool.cache_clear())


def submit(function: Callable[..., R], *arguments: Any) -> Future[R]:
    return _pool().submit(copy_context().run, function, *arguments)


_idle: list[SimpleQueue[Callable[[], None]]] = []
"""The inboxes of background threads that have no work. To start a thread costs more than most of their work does."""


def in_background(work: Callable[[], None]) -> None:
    """Like `submit`, for work that must not keep the process from exiting. It gives no result."""
    try:
        inbox = _idle.pop()
    except IndexError:
        inbox = SimpleQueue()
        threading.Thread(target=_serve, args=(inbox,), name="composio-skills-background", daemon=True).start()
    inbox.put(partial(copy_context().run, work))


def _serve(inbox: SimpleQueue[Callable[[], None]]) -> None:
    while True:
        inbox.get()()
        _idle.append(inbox)


after_fork(in_background, lambda _: _idle.clear())


async def in_pool(function: Callable[..., R], *arguments: Any) -> R:
    return await asyncio.wrap_future(submit(function, *arguments))


def concurrently(function: Callable[[T], R], items: Sequence[T]) -> list[R]:
    """`map`, with every item at once."""
    if len(items) == 1:
        return [function(items[0])]
    futures = [submit(function, item) for item in items]
    return [future.result() for future in futures]


class Caller:
    """The caller of one node: its event loop, if it has one, and whether it has cancelled."""

    def __init__(self, loop: asyncio.AbstractEventLoop | None = None) -> None:
        self._loop, self.is_async = loop, loop is not None
        self._cancelled = threading.Event()
        self._awaited: set[Future[Any]] = set()

    def call(self, blocking: Callable[[], R], awaitable: Callable[[], Coroutine[Any, Any, R]]) -> R:
        """Run whichever form suits the caller."""
        if self._loop is None:
            return blocking()
        self.check()
        future = asyncio.run_coroutine_threadsafe(awaitable(), self._loop)
        self._awaited.add(future)
        try:
            if self._cancelled.is_set():
                future.cancel()
            return future.result()
        finally:
            self._awaited.discard(future)

    def wait_for(self, awaitable: Awaitable[R]) -> R:
        """Await something that has no blocking form. Under `invoke` it gets a loop of its own."""

        async def wait() -> R:
            return await awaitable

        return self.call(lambda: submit(asyncio.run, wait()).result(), wait)

    def resolve(self, result: Any) -> Any:
        """What a program's function gave, whether or not that function is async."""
        return self.wait_for(result) if isawaitable(result) else result

    def cancel(self) -> None:
        self._cancelled.set()
        for future in list(self._awaited):
            future.cancel()

    def check(self) -> None:
        """A thread cannot be stopped from outside, so it asks before each request."""
        self.sleep(0)

    def sleep(self, seconds: float) -> None:
        if self._cancelled.wait(seconds) if seconds else self._cancelled.is_set():
            raise CancelledError


async def with_caller(function: Callable[[Caller], R]) -> R:
    """Run blocking code for this event loop, and tell it if we are cancelled."""
    caller = Caller(asyncio.get_running_loop())
    try:
        return await in_pool(function, caller)
    except asyncio.CancelledError:
        caller.cancel()
        raise
