"""Composio's meta tools, as typed calls, and the sign-in links that one of them makes."""

import time
from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager, suppress
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

from langchain_composio_skills.errors import SetupError
from langchain_composio_skills.gateway.deadlines import NotStarted
from langchain_composio_skills.gateway.replies import Reply, read_response
from langchain_composio_skills.gateway.sessions import add_to_index
from langchain_composio_skills.gateway.user import UserClient
from langchain_composio_skills.gateway.vocabulary import rate_limit
from langchain_composio_skills.skills import SearchReply, SearchResult, ToolInfo, read_search_reply, read_tools
from langchain_composio_skills.storage import Lease, Shelf

SEARCH = "COMPOSIO_SEARCH_TOOLS"
SCHEMAS = "COMPOSIO_GET_TOOL_SCHEMAS"
CONNECT = "COMPOSIO_MANAGE_CONNECTIONS"
WORKBENCH = "COMPOSIO_REMOTE_WORKBENCH"
# A plan may name these. As app tools they would be a way round the write policy.
META_TOOLS = frozenset(
    {SEARCH, SCHEMAS, CONNECT, WORKBENCH}
    | {f"COMPOSIO_{name}" for name in ("MULTI_EXECUTE_TOOL", "REMOTE_BASH_TOOL", "WAIT_FOR_CONNECTIONS")}
    | {f"COMPOSIO_{name}" for name in ("PROXY_EXECUTE", "SUBMIT_FEEDBACK", "CREATE_PLAN")}
)
MAX_QUERIES = 7

NO_META_TOOLS = (
    "This Composio session has no meta tools, which the graph needs. "
    "Create it without the direct-tools preset, and leave its search on."
)
LINK_SECONDS = 600

Outcomes = dict[str, dict[str, Any]]


@dataclass
class MetaTools:
    """The meta calls of one task. Each goes through `traced(slug, arguments, send)`."""

    client: UserClient
    workflow_id: str | None
    traced: Callable[[str, dict[str, Any], Callable[[], Reply]], Reply]

    def search(self, queries: Sequence[dict[str, str]], strategy: str, model: str | None) -> SearchReply:
        """One result per query, in order. Queries that met a rate limit inside the reply are asked again."""
        results: dict[int, SearchResult] = {}
        found = SearchReply((), {}, {}, None)
        waiting: list[int] = []

        def attempt() -> Reply:
            arguments = {
                "queries": [queries[position] for position in waiting],
                "session": {"id": self.workflow_id} if self.workflow_id else {"generate_id": True},
                "search_strategy": strategy,
                **({"model": model} if model else {}),
            }
            reply = self.traced(SEARCH, arguments, lambda: self.client.using(lambda s: _search(s, arguments)))
            try:
                part = read_search_reply(reply.data)
            except ValueError:
                return Reply("unknown", error="Composio's reply held no results.") if reply.kind == "ok" else reply
            self.workflow_id = self.workflow_id or part.workflow_id
            found.tools.update(part.tools)
            found.connections.update(part.connections)
            slots = dict(enumerate(waiting, min([1, *(result.index for result in part.results)])))
            results.update({slots[result.index]: result for result in part.results if result.index in slots})
            waits = {p: wait for p in waiting if p in results and (wait := rate_limit(results[p].error)) is not None}
            waiting[:] = waits
            if not waits:
                return Reply("ok")
            limit = results[waiting[0]].error
            return Reply(
                "failed", error=limit, transient=True, rate_limited=True, retry_after=max(waits.values()) or None
            )

        for start in range(0, len(queries), MAX_QUERIES):
            batch = range(len(queries))[start : start + MAX_QUERIES]
            waiting[:] = batch
            error = self.client.retry(SEARCH, attempt).error or "Composio gave no result for it."
            for position in batch:
                results.setdefault(position, SearchResult(position + 1, "", (), (), (), None, None, (), error))
        return replace(found, results=tuple(results[position] for position in range(len(queries))))

    def schemas(self, slugs: Sequence[str]) -> tuple[dict[str, ToolInfo], str | None]:
        """The tools that exist, and an error if Composio could not say."""
        reply = self._call(SCHEMAS, {"tool_slugs": list(slugs)})
        answered = isinstance(reply.data, dict) and reply.data.keys() & {"tool_schemas", "not_found"}
        return (read_tools(reply.data), None) if answered else ({}, reply.error or "Composio's reply held no schemas.")

    def connect(self, toolkits: Sequence[str], *, afresh: bool) -> Outcomes:
        """For each toolkit `{"active": True}`, `{"url": ...}` or `{"error": ...}`.

        A link that the user was given before is given again, until it expires or `connections` finds it used or dead.
        `afresh` asks for a link even if Composio calls the connection active.
        """
        try:
            return Links(self.client).get_or_make(toolkits, partial(self._connect, afresh=afresh))
        except NotStarted as error:
            return {toolkit: {"error": str(error)} for toolkit in toolkits}

    def connections(self, toolkits: Sequence[str]) -> dict[str, bool]:
        """Whether each toolkit is known to be ready for use. Makes no link, and forgets those of no more use."""
        if not toolkits:
            return {}

        def read(session: Any) -> Reply:
            states = {}
            for item in session.toolkits(toolkits=list(toolkits)).items:
                account = item.connection and item.connection.connected_account
                states[item.slug.lower()] = {
                    "active": item.connection is None or item.connection.is_active,
                    "dead_account": account.id if account and account.status in ("EXPIRED", "FAILED") else None,
                }
            return Reply("ok", states)

        reply = self.traced("check_connections", {"toolkits": toolkits}, lambda: self.client.using(read))
        states = reply.data if reply.kind == "ok" else {}
        found = {toolkit: Connection(**states[toolkit]) for toolkit in toolkits if toolkit in states}
        if found:
            with suppress(NotStarted):
                Links(self.client).forget_ended(found)
        return {toolkit: toolkit in found and found[toolkit].active for toolkit in toolkits}

    def _connect(self, toolkits: Sequence[str], *, afresh: bool) -> Outcomes:
        if not self.client.scope().links_by_meta_tool:
            return {toolkit: self._authorize(toolkit) for toolkit in toolkits}
        reply = self._call(CONNECT, {"toolkits": list(toolkits), **({"reinitiate_all": True} if afresh else {})})
        results = reply.data.get("results") if isinstance(reply.data, dict) else None
        results = results if isinstance(results, dict) else {}
        by_name = {name.lower(): result for name, result in results.items() if isinstance(result, dict)}

        def read(result: dict[str, Any]) -> dict[str, Any]:
            if str(result.get("status")).lower() == "active":
                return {"active": True}
            if isinstance(result.get("redirect_url"), str) and result["redirect_url"]:
                return {"url": result["redirect_url"], "account": result.get("connected_account_id")}
            return {"error": result.get("error_message") or reply.error or "Composio gave no sign-in link."}

        return {toolkit: read(by_name.get(toolkit, {})) for toolkit in toolkits}

    def _authorize(self, toolkit: str) -> dict[str, Any]:
        callback_url = self.client.scope().callback_url

        def link(session: Any) -> Reply:
            request = session.authorize(toolkit, callback_url=callback_url)
            return Reply("ok", {"url": request.redirect_url, "account": request.id})

        send = partial(self.client.retry, "authorize", partial(self.client.using, link))
        reply = self.traced("authorize", {"toolkit": toolkit}, send)
        return reply.data if reply.kind == "ok" else {"error": reply.error}

    def _call(self, slug: str, arguments: dict[str, Any]) -> Reply:
        if self.workflow_id:
            arguments["session_id"] = self.workflow_id
        return self.traced(slug, arguments, lambda: self.client.execute(slug, arguments))


def _search(session: Any, arguments: dict[str, Any]) -> Reply:
    if getattr(getattr(session.config, "search", None), "enable", None) is False:
        raise SetupError(NO_META_TOOLS)
    reply = read_response(session.execute(SEARCH, arguments=arguments), write=False)
    if "inside a tool-router session" in (reply.error or ""):
        raise SetupError(NO_META_TOOLS)
    return reply


@dataclass(frozen=True)
class Connection:
    """What Composio says of a user and a toolkit."""

    active: bool
    dead_account: str | None
    """The account that it shows, if that has expired or failed."""

    def ends(self, link: dict[str, Any] | None) -> bool:
        """Whether a link is of no more use. A dead account from some earlier sign-in says nothing about it."""
        if link is None:
            return False
        return self.active or (self.dead_account is not None and link["account"] in (None, self.dead_account))


class Links:
    """A user's open sign-in links, kept because each new link leaves another pending account at Composio.

    Namespace `("composio_skills", "links", owner)`, with `url`, `expires` and the pending `account` under each toolkit.
    Raises `NotStarted` if Composio, or another worker that is waiting for it, takes too long.
    """

    def __init__(self, client: UserClient) -> None:
        self._client = client
        self._store = client.store or client.gateway.memory(client.user_id, client.options())
        self._owner = client.gateway.owner(client.user_id, client.options(), client.session())
        self._shelf = Shelf(self._store, "links", self._owner)

    def get_or_make(self, toolkits: Sequence[str], make: Callable[[list[str]], Outcomes]) -> Outcomes:
        """Each toolkit's open link, or else its outcome from `make`. An outcome with a `url` also has an `account`."""
        add_to_index(self._store, self._client.user_id, self._owner)
        with self._turn(unless=lambda: all(map(self._open, toolkits))):
            outcomes = {toolkit: link for toolkit in toolkits if (link := self._open(toolkit))}
            if missing := [toolkit for toolkit in toolkits if toolkit not in outcomes]:
                expires = time.time() + LINK_SECONDS
                outcomes |= make(missing)
                for toolkit in missing:
                    if "url" in outcomes[toolkit]:
                        self._shelf.put(toolkit, {**outcomes[toolkit], "expires": expires})
        return {
            name: {"url": outcomes[name]["url"]} if "url" in outcomes[name] else outcomes[name] for name in toolkits
        }

    def forget_ended(self, connections: dict[str, Connection]) -> None:
        def ended() -> list[str]:
            return [toolkit for toolkit, connection in connections.items() if connection.ends(self._shelf.get(toolkit))]

        if ended():
            with self._turn(unless=lambda: not ended()):
                for toolkit in ended():  # read again, since another worker may have replaced the link
                    self._shelf.delete(toolkit)

    def _open(self, toolkit: str) -> dict[str, Any] | None:
        link = self._shelf.get(toolkit)
        return link if link and time.time() < link["expires"] else None

    def _turn(self, unless: Callable[[], bool]) -> AbstractContextManager[None]:
        return self._client.deadline().holding(Lease(self._store, f"links-{self._owner}"), unless=unless)
