"""The client, the sessions and the tools' tags, shared by every run of one graph.

The id of a session that we made is kept in the store, so that other workers and later processes use the same session:
namespace `("composio_skills", "sessions", owner)`, key `"session"`. `owner` is a digest of the project, the user and
the session's options.
"""

import hashlib
import json
import os
import time
from collections.abc import Callable, Iterable
from concurrent.futures import Future
from dataclasses import dataclass, field
from functools import cached_property, partial
from typing import Any, NamedTuple

from cachetools import LRUCache, TTLCache
from composio import Composio
from composio.exceptions import ApiKeyNotProvidedError
from composio_client import APIStatusError
from langgraph.store.base import BaseStore
from langgraph.store.memory import InMemoryStore

from langchain_composio_skills import compat
from langchain_composio_skills.errors import SetupError
from langchain_composio_skills.gateway.deadlines import Deadline, enforce_deadlines
from langchain_composio_skills.gateway.scope import Scope, SessionOptions
from langchain_composio_skills.storage import Lease, Shelf, UserIndex
from langchain_composio_skills.threads import Lock, after_fork

MAX_SESSIONS = 1_024

_constructor_lock = Lock()  # the SDK's constructor is not safe to run in two threads
TAG_SECONDS = 5.0
RETRY_SECONDS = 30.0
_PER_REQUEST = 50  # the slugs go in the URL


@dataclass
class _User:
    """What this process remembers of one user, under one set of options."""

    session: Any = None
    scope: Scope = field(default_factory=Scope)
    deleted_id: str | None = None
    lock: Lock = field(default_factory=Lock)
    memory: InMemoryStore = field(default_factory=InMemoryStore)
    """Stands in for the store when there is none."""


class Listing(NamedTuple):
    """What Composio's catalogue says of a tool, whatever the session."""

    toolkit: str
    tags: list[str]


@dataclass(frozen=True)
class _Fetch:
    deadline: Deadline
    future: Future[dict[str, Listing]]

    @property
    def found(self) -> dict[str, Listing] | None:
        return self.future.result() if self.future.done() and not self.future.exception() else None

    @property
    def failed(self) -> bool:
        return (self.future.done() or self.deadline.left() <= 0) and self.found is None


class Gateway:
    """Holds the client, so that the key is never in state or config, and caches sessions and tags.

    No lock is held during a request, so one user's stalled request delays no other user.
    """

    def __init__(self, composio: Any, session: Any) -> None:
        if composio is not None and not hasattr(getattr(composio, "sessions", None), "create"):
            raise SetupError("composio= takes a Composio client, as in composio=Composio(api_key=...).")
        if session is not None and not callable(session) and not hasattr(session, "execute"):
            raise SetupError("session= takes composio.sessions.create(...), or a function from a user id to one.")
        self._composio, self._session = composio, session
        self._lock = Lock()
        self._users: LRUCache[tuple[str, str], _User] = LRUCache(MAX_SESSIONS)
        self._reset_tags()
        after_fork(self, Gateway._reset_tags)  # in a forked child, nobody would finish the fetches on their way

    def _reset_tags(self) -> None:
        self._fetches: TTLCache[str, _Fetch] = TTLCache(4_096, ttl=3_600)

    @property
    def fixed_user(self) -> str | None:
        """The user of a session that was given as an object."""
        return None if self._session is None or callable(self._session) else str(self._session.config.user_id)

    @cached_property
    def client(self) -> Any:
        try:
            with _constructor_lock:
                client = self._composio or Composio(allow_tracking=False)
        except ApiKeyNotProvidedError:
            raise SetupError("No Composio API key. Set COMPOSIO_API_KEY, or pass composio=Composio(...).") from None
        enforce_deadlines(client)
        return client

    @cached_property
    def key(self) -> str:
        """Known only so that it can be struck from errors that quote it."""
        if self._composio is None:
            return os.environ.get("COMPOSIO_API_KEY", "")
        return next(iter(compat.project_of(self._composio)[0].values()), "")

    def require_key(self) -> None:
        if self._session is None:
            _ = self.client

    def prefetch_tags(self, slugs: Iterable[str]) -> None:
        """Start fetching, in the background, the tags that are neither known nor on their way."""
        with self._lock:
            wanted = [slug for slug in dict.fromkeys(slugs) if not (known := self._fetches.get(slug)) or known.failed]
            for start in range(0, len(wanted), _PER_REQUEST):
                self._start_fetch(wanted[start : start + _PER_REQUEST])

    def tags(self, slug: str, seconds: float = float("inf"), sleep: Callable[[float], None] = time.sleep) -> list[str]:
        """A tool's tags, which say whether it only reads, or none if they cannot be had."""
        return listing.tags if (listing := self.listing(slug, seconds, sleep)) else []

    def listing(self, slug: str, seconds: float, sleep: Callable[[float], None]) -> Listing | None:
        """None if there is no such tool. If Composio cannot say within a few seconds, no toolkit and no tags.

        A failure is remembered only briefly: long enough that an outage does not delay every call, and no longer, since
        without tags a tool goes by its name, which is a worse guide.
        """
        with self._lock:
            fetch = self._fetches.get(slug)
            if fetch is None or (fetch.failed and fetch.deadline.left() < -RETRY_SECONDS):
                fetch = self._start_fetch([slug])
        Deadline(min(seconds, fetch.deadline.left()), sleep).wait(fetch.future)
        return Listing("", []) if fetch.found is None else fetch.found.get(slug)

    def session(self, user_id: str, options: SessionOptions, store: BaseStore | None, deadline: Deadline) -> Any:
        """The user's session. Workers that ask together get the same one."""
        user = self._user(user_id, options)
        if (session := user.session) is not None:
            return session
        # Threads of this process take turns here, and processes in `_kept_session`.
        with deadline.in_turn(user.lock):
            if (session := user.session) is None:
                if self._session is None:
                    session = self._kept_session(user_id, options, store or user.memory, user.deleted_id, deadline)
                else:
                    session = self._own_session(user_id, deadline)
                user.scope, user.session = Scope(session), session
        return session

    def scope(self, user_id: str, options: SessionOptions) -> Scope:
        """That of the session which `session` last gave."""
        return self._user(user_id, options).scope

    def may_restrict(self, options: SessionOptions) -> bool:
        """False for our plain session, which need not be made to know that it rules nothing out."""
        return bool(options.key) or self._session is not None

    def forget(self, user_id: str, options: SessionOptions, session: Any) -> None:
        """Drop a session that Composio no longer has."""
        if self.fixed_user is not None:
            raise SetupError("The Composio session was deleted. Pass a new one, or session=a function that makes one.")
        user = self._user(user_id, options)
        with self._lock:
            if user.session is session:
                user.deleted_id, user.session = getattr(session, "session_id", None), None

    def memory(self, user_id: str, options: SessionOptions) -> BaseStore:
        """Where a user's things are kept when there is no store."""
        return self._user(user_id, options).memory

    def owner(self, user_id: str, options: SessionOptions, session: Any = None) -> str:
        """A label for what is kept for this user. It tells projects apart, and the key cannot be read from it.

        A program's own session may have its own sign-in settings, so what is kept for it is shared with no other.
        """
        if self._session is None:
            project: list[Any] = [str(self.client.client.base_url), *compat.project_of(self.client)]
            project += [options.key] if options.key else []
        else:
            project = [getattr(session, "session_id", None)]
        return hashlib.sha256(json.dumps([project, user_id], sort_keys=True).encode()).hexdigest()

    def _user(self, user_id: str, options: SessionOptions) -> _User:
        with self._lock:
            if (key := (user_id, options.key)) not in self._users:
                self._users[key] = _User()
            return self._users[key]

    def _own_session(self, user_id: str, deadline: Deadline) -> Any:
        session = deadline.run(partial(self._session, user_id)) if callable(self._session) else self._session
        if not hasattr(session, "execute"):
            raise SetupError(f"The session= function must return composio.sessions.create(...), not {session!r}.")
        enforce_deadlines(session)
        return session

    def _kept_session(
        self, user_id: str, options: SessionOptions, store: BaseStore, deleted_id: str | None, deadline: Deadline
    ) -> Any:
        """Reattach to the session in the store, or else make one and put it there."""
        owner = self.owner(user_id, options)
        add_to_index(store, user_id, owner)
        shelf, useless = Shelf(store, "sessions", owner), {None, deleted_id}

        def kept_id() -> str | None:
            found = (shelf.get("session") or {}).get("id")
            return None if found in useless else found

        while True:
            if session_id := kept_id():
                if session := deadline.run(partial(self._reattach, user_id, options, session_id)):
                    return session
                useless.add(session_id)
            with deadline.holding(Lease(store, f"session-{owner}"), unless=kept_id):
                if not kept_id():
                    session = deadline.run(partial(self._create, user_id, options))
                    shelf.put("session", {"id": session.session_id})
                    return session

    def _create(self, user_id: str, options: SessionOptions) -> Any:
        compat.turn_off_telemetry()
        return self.client.sessions.create(user_id=user_id, **options.arguments)

    def _reattach(self, user_id: str, options: SessionOptions, session_id: str) -> Any:
        """None if the session is gone, or is not this user's, or this key may not read it."""
        compat.turn_off_telemetry()
        try:
            session = self.client.use(session_id, **options.custom)
        except APIStatusError as error:
            if error.status_code >= 500 or error.status_code in (408, 429):
                raise
            return None
        return session if session.config.user_id == user_id else None

    def _start_fetch(self, slugs: list[str]) -> _Fetch:
        deadline = Deadline(TAG_SECONDS)
        fetch = _Fetch(deadline, deadline.start(partial(self._fetch_tags, slugs)))
        self._fetches.update(dict.fromkeys(slugs, fetch))
        return fetch

    def _fetch_tags(self, slugs: list[str]) -> dict[str, Listing]:
        # The SDK's `get_raw_composio_tools` passes no limit with slugs, and so gets only the first 20.
        page = self.client.client.tools.list(tool_slugs=",".join(slugs), limit=len(slugs), toolkit_versions="latest")
        return {tool.slug: Listing(tool.toolkit.slug.lower(), list(tool.tags or ())) for tool in page.items}


def add_to_index(store: BaseStore, user_id: str, owner: str) -> None:
    """List a session's id, its sign-in links and their leases as the user's."""
    leases = [("leases", f"{name}-{owner}") for name in ("session", "links")]
    UserIndex(store, user_id).add(owner, ("sessions", owner), ("links", owner), *leases)
