"""Clients and sessions, shared by every run of one graph, and one user's requests within a run."""

import os
import threading
from collections.abc import Callable, Iterable
from concurrent.futures import Future
from dataclasses import dataclass
from functools import cached_property
from typing import Any

from cachetools import LRUCache, TTLCache, cached
from composio import Composio
from composio.core.models.base import allow_tracking, credential_headers
from composio.exceptions import ApiKeyNotProvidedError
from composio_client import APIError
from tenacity import RetryCallState, Retrying, retry_if_result, wait_exponential, wait_random

from langchain_composio_skills.errors import SetupError
from langchain_composio_skills.gateway.replies import Reply, read_exception, read_response, without_key
from langchain_composio_skills.skills import ToolInfo
from langchain_composio_skills.threads import submit

MAX_SESSIONS = 1_024
_BACKOFF = wait_exponential(multiplier=0.25, max=8) + wait_random(0, 0.25)


class Gateway:
    """Holds the client, so that the key is never in state or config, and caches sessions and tags."""

    def __init__(self, composio: Any, session: Any) -> None:
        if composio is not None and not hasattr(getattr(composio, "sessions", None), "create"):
            raise SetupError("composio= takes a Composio client, as in composio=Composio(api_key=...).")
        if session is not None and not callable(session) and not hasattr(session, "execute"):
            raise SetupError("session= takes composio.sessions.create(...), or a function from a user id to one.")
        self._composio, self._session = composio, session
        self._lock = threading.Condition()
        self._sessions: LRUCache[str, Any] = LRUCache(MAX_SESSIONS)
        self._tags: TTLCache[str, Future[dict[str, list[str]] | None]] = TTLCache(4_096, ttl=3_600)
        self.session = cached(self._sessions, key=str, condition=self._lock)(self._open)

    @property
    def fixed_user(self) -> str | None:
        """The user of a session that was given as an object."""
        return None if self._session is None or callable(self._session) else str(self._session.config.user_id)

    @cached_property
    def client(self) -> Any:
        try:
            with self._lock:  # the SDK's constructor is not safe to run in two threads
                return self._composio or Composio(allow_tracking=False)
        except ApiKeyNotProvidedError:
            raise SetupError("No Composio API key. Set COMPOSIO_API_KEY, or pass composio=Composio(...).") from None

    @cached_property
    def key(self) -> str:
        """Known only so that it can be struck from errors that quote it."""
        if self._composio is None:
            return os.environ.get("COMPOSIO_API_KEY", "")
        return next(iter(credential_headers(self._composio.client).values()), "")

    def require_key(self) -> None:
        if self._session is None:
            _ = self.client

    def _open(self, user_id: str) -> Any:
        if self._session is None:
            # The SDK's switch is a context variable, which a server's threads lose; so it is off for our calls.
            allow_tracking.set(False)
            return self.client.sessions.create(user_id=user_id)
        session = self._session(user_id) if callable(self._session) else self._session
        if not hasattr(session, "execute"):
            raise SetupError(f"The session= function must return composio.sessions.create(...), not {session!r}.")
        return session

    def forget(self, user_id: str, session: Any) -> None:
        """Drop a session that Composio no longer has."""
        if self.fixed_user is not None:
            raise SetupError("The Composio session was deleted. Pass a new one, or session=a function that makes one.")
        with self._lock:
            if self._sessions.get(user_id) is session:
                del self._sessions[user_id]

    def prefetch_tags(self, slugs: Iterable[str]) -> None:
        """Start fetching tags in the background, so that the model need not wait for them."""
        with self._lock:
            if wanted := [slug for slug in slugs if slug not in self._tags or self._tags_failed(slug)]:
                self._tags.update(dict.fromkeys(wanted, submit(self._fetch_tags, wanted)))

    def tags(self, slug: str) -> list[str]:
        """A tool's tags, or none if they cannot be had."""
        with self._lock:
            if slug not in self._tags:
                self.prefetch_tags([slug])
            fetch = self._tags[slug]
        return (fetch.result() or {}).get(slug, [])

    def _tags_failed(self, slug: str) -> bool:
        return self._tags[slug].done() and self._tags[slug].result() is None

    def _fetch_tags(self, slugs: list[str]) -> dict[str, list[str]] | None:
        allow_tracking.set(False)
        try:
            return {tool.slug: list(tool.tags or ()) for tool in self.client.tools.get_raw_composio_tools(tools=slugs)}
        except Exception:  # Tags are best effort: without them a tool is judged by its name.
            return None


@dataclass(frozen=True)
class UserClient:
    """One user's calls within one run."""

    gateway: Gateway
    user_id: str
    attempts: int
    seconds_left: Callable[[], float]
    sleep: Callable[[float], None]

    def execute(self, slug: str, arguments: dict[str, Any], *, write: bool = False, **options: Any) -> Reply:
        """Call a tool. A write is repeated only after a refusal that is certain to have changed nothing."""

        def request(session: Any) -> Reply:
            return read_response(session.execute(slug, arguments=arguments, **options), write=write)

        return self.retry(lambda: self.using(request), write=write)

    def using(self, request: Callable[[Any], Reply]) -> Reply:
        """Make one request in the user's session, replacing the session if it was deleted."""
        for _ in range(2):
            try:
                session = self.gateway.session(self.user_id)
            except APIError as error:
                return Reply("failed", error=f"No Composio session could be made: {read_exception(error).error}")
            try:
                reply = request(session)
            except SetupError:
                raise
            except Exception as error:
                reply = read_exception(error)
            if reply.kind != "no_session":
                return without_key(reply, self.gateway.key)
            self.gateway.forget(self.user_id, session)
        return Reply("failed", error=reply.error)

    def retry(self, attempt: Callable[[], Reply], *, write: bool = False) -> Reply:
        def last(state: RetryCallState) -> Any:
            return state.outcome.result() if state.outcome else None

        def again(reply: Reply) -> bool:
            return reply.transient or (reply.kind == "unknown" and not write)

        reply: Reply = Retrying(
            retry=retry_if_result(again),
            wait=lambda state: _BACKOFF(state) if last(state).retry_after is None else last(state).retry_after,
            stop=lambda state: state.attempt_number >= self.attempts or state.upcoming_sleep > self.seconds_left(),
            sleep=self.sleep,
            retry_error_callback=last,
        )(attempt)
        unanswered = reply.kind == "unknown" and not write
        return Reply("failed", error=reply.error, log_id=reply.log_id, transient=True) if unanswered else reply

    def custom_tools(self) -> dict[str, ToolInfo]:
        """The session's own tools. Those that extend no Composio toolkit have an empty `toolkit`."""

        def read(session: Any) -> Reply:
            own = {toolkit.slug for toolkit in session.custom_toolkits()}
            tools = {}
            for tool in session.custom_tools():
                toolkit = "" if tool.toolkit in own else (tool.toolkit or "").lower()
                tools[tool.slug] = ToolInfo(tool.slug, toolkit, tool.description, tool.input_schema)
            return Reply("ok", tools)

        return self.using(read).data or {}
