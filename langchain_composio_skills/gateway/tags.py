"""Tools' tags, which say whether a tool only reads. They are best effort: without them a tool is judged by its name."""

import threading
from collections.abc import Callable, Iterable
from concurrent.futures import Future
from dataclasses import dataclass
from functools import partial
from typing import Any

from cachetools import TTLCache

from langchain_composio_skills.gateway.deadlines import Deadline

TAG_SECONDS = 5.0
RETRY_SECONDS = 30.0
_PER_REQUEST = 50  # the slugs go in the URL


@dataclass(frozen=True)
class _Fetch:
    deadline: Deadline
    future: Future[dict[str, list[str]]]

    @property
    def found(self) -> dict[str, list[str]] | None:
        return self.future.result() if self.future.done() and not self.future.exception() else None

    @property
    def failed(self) -> bool:
        return (self.future.done() or self.deadline.left() <= 0) and self.found is None


class Tags:
    """A cache that all users share.

    A failure is remembered only briefly: long enough that an outage does not delay every call, and no longer, since
    a name is a worse guide than tags.
    """

    def __init__(self, client: Callable[[], Any]) -> None:
        self._client = client
        self._lock = threading.RLock()
        self._fetches: TTLCache[str, _Fetch] = TTLCache(4_096, ttl=3_600)

    def prefetch(self, slugs: Iterable[str]) -> None:
        """Start fetching, in the background, the tags that are neither known nor on their way."""
        with self._lock:
            wanted = [slug for slug in dict.fromkeys(slugs) if not (known := self._fetches.get(slug)) or known.failed]
            for start in range(0, len(wanted), _PER_REQUEST):
                self._start(wanted[start : start + _PER_REQUEST])

    def get(self, slug: str, seconds: float, sleep: Callable[[float], None]) -> list[str]:
        """A tool's tags, or none if they cannot be had within `seconds`."""
        with self._lock:
            fetch = self._fetches.get(slug)
            if fetch is None or (fetch.failed and fetch.deadline.left() < -RETRY_SECONDS):
                fetch = self._start([slug])
        Deadline(min(seconds, fetch.deadline.left()), sleep).wait(fetch.future)
        return (fetch.found or {}).get(slug, [])

    def _start(self, slugs: list[str]) -> _Fetch:
        deadline = Deadline(TAG_SECONDS)
        fetch = _Fetch(deadline, deadline.start(partial(self._fetch, slugs)))
        self._fetches.update(dict.fromkeys(slugs, fetch))
        return fetch

    def _fetch(self, slugs: list[str]) -> dict[str, list[str]]:
        # The SDK's `get_raw_composio_tools` passes no limit with slugs, and so gets only the first 20.
        page = self._client().client.tools.list(tool_slugs=",".join(slugs), limit=len(slugs), toolkit_versions="latest")
        return {tool.slug: list(tool.tags or ()) for tool in page.items}
