"""One user's requests within a run, and when each is tried again."""

import random
from collections import Counter
from collections.abc import Callable, Collection
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import partial
from itertools import count
from typing import Any

from composio_client import APIError
from langgraph.store.base import BaseStore

from langchain_composio_skills import compat
from langchain_composio_skills.errors import SetupError
from langchain_composio_skills.gateway.deadlines import Deadline, NotStarted, Overdue
from langchain_composio_skills.gateway.replies import Reply, read_exception, read_response, without_key
from langchain_composio_skills.gateway.scope import Scope, SessionOptions
from langchain_composio_skills.gateway.sessions import Gateway, Listing
from langchain_composio_skills.skills import ToolInfo

# Apps often count their quota by the minute, and do not say when it ends.
QUOTA_SECONDS = 65.0


@dataclass(frozen=True)
class UserClient:
    """One user's calls within one run."""

    gateway: Gateway
    user_id: str
    attempts: int
    seconds_left: Callable[[], float]
    sleep: Callable[[float], None]
    """Raises once the run is cancelled. It is also called with 0, before each request and while waiting for one."""
    request_seconds: float = 200
    """The longest that one request may take, if the task has that long."""
    store: BaseStore | None = None
    """Keeps the user's session and sign-in links. With none, they last as long as the gateway."""
    on_wait: Callable[[str, float], None] = lambda tool, seconds: None
    """Told of each wait for a rate limit, as it begins."""
    options: Callable[[], SessionOptions] = SessionOptions

    def execute(self, slug: str, arguments: dict[str, Any], *, write: bool = False, **options: Any) -> Reply:
        """Call a tool. If this raises what `sleep` raised, a write has changed nothing."""

        def request(session: Any) -> Reply:
            return read_response(
                session.execute(slug, arguments=arguments, **options), write=write, arguments=arguments
            )

        return self.retry(slug, lambda: self.using(request, write=write), write=write)

    def using(self, request: Callable[[Any], Reply], *, write: bool = False) -> Reply:
        """Make one request in the user's session, replacing the session if it was deleted."""
        for _ in range(2):
            try:
                session = self.session()
                reply = self.deadline().run(partial(_read_errors, request, session, write), write=write)
            except NotStarted as error:
                reply = Reply("failed", error=str(error))
            except Overdue as error:
                reply = Reply("unknown", error=str(error))
            if reply.kind != "no_session":
                return without_key(reply, self.gateway.key)
            self.gateway.forget(self.user_id, self.options(), session)
        return Reply("failed", error=reply.error)

    def retry(self, tool: str, attempt: Callable[[], Reply], *, write: bool = False) -> Reply:
        """Try until a reply is final. A write is repeated only after a refusal that surely changed nothing.

        The waits for a quota that names no time start short, in case it is counted by the second. By the last attempt
        they add up to `QUOTA_SECONDS`, or to most of the time that is left.
        """
        waited_for_quota = 0.0
        for number in count(1):
            reply = attempt()
            unanswered = reply.kind == "unknown" and not write
            if number >= self.attempts or not (reply.transient or unanswered):
                break
            seconds = 0.25 * 2 ** min(number - 1, 5) + random.uniform(0, 0.25)
            if reply.retry_after is not None:
                seconds = reply.retry_after
            elif reply.rate_limited:
                in_all = QUOTA_SECONDS * 0.2 ** (self.attempts - 1 - number)
                seconds = max(seconds, min(in_all - waited_for_quota, self.seconds_left() * 0.8))
                waited_for_quota += seconds
            if seconds > self.seconds_left():
                break
            if reply.rate_limited:
                self.on_wait(tool, seconds)
            self.sleep(seconds)
        reply = Reply("failed", error=reply.error, log_id=reply.log_id, transient=True) if unanswered else reply
        return reply if reply.kind == "ok" else replace(reply, tries=number)

    def deadline(self) -> Deadline:
        """The deadline of a request that begins now."""
        return Deadline(min(self.request_seconds, self.seconds_left()), self.sleep)

    def session(self) -> Any:
        try:
            return self.gateway.session(self.user_id, self.options(), self.store, self.deadline())
        except APIError as error:
            reason = read_exception(error).error
        except (NotStarted, Overdue) as error:
            reason = str(error)
        raise NotStarted(f"No Composio session could be made: {reason}")

    def scope(self) -> Scope:
        """With no session nothing is ruled out, and nothing can be sent either."""
        if self.gateway.may_restrict(self.options()):
            with suppress(NotStarted):
                self.session()
        return self.gateway.scope(self.user_id, self.options())

    def listing(self, slug: str) -> Listing | None:
        return self.gateway.listing(slug, self.deadline().left(), self.sleep)

    def tags(self, slug: str) -> list[str]:
        """A tool's tags, or none if they cannot be had in time."""
        return self.gateway.tags(slug, self.deadline().left(), self.sleep)

    def count_accounts(self, toolkits: Collection[str]) -> Counter[str]:
        """The user's active accounts, by toolkit. Empty if Composio cannot say, or the key may not ask."""

        def request(session: Any) -> Reply:
            accounts = compat.api_client_of(session).connected_accounts
            page = accounts.list(user_ids=[self.user_id], toolkit_slugs=list(toolkits), statuses=["ACTIVE"], limit=100)
            return Reply("ok", [account.toolkit.slug.lower() for account in page.items])

        with suppress(SetupError):
            if (reply := self.using(request)).kind == "ok":
                return Counter(reply.data)
        return Counter()

    def custom_tools(self) -> dict[str, ToolInfo]:
        """The session's own tools. Those that extend no Composio toolkit have an empty `toolkit`."""
        tools = {}
        with suppress(NotStarted, AttributeError):  # a stand-in for a session may have nothing but `execute`
            session = self.session()
            own = {toolkit.slug for toolkit in session.custom_toolkits()}
            for tool in session.custom_tools():
                toolkit = "" if tool.toolkit in own else (tool.toolkit or "").lower()
                tools[tool.slug] = ToolInfo(tool.slug, toolkit, tool.description, tool.input_schema)
        return tools


def _read_errors(request: Callable[[Any], Reply], session: Any, write: bool) -> Reply:
    try:
        return request(session)
    except (SetupError, Overdue):
        raise
    except Exception as error:
        return read_exception(error, write=write)
