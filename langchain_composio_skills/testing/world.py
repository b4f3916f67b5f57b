"""All that one fake knows: who is signed in to what, sessions, stored files, and the requests so far.

As in the service, a connection belongs to a user and outlives any session. No lock spans a request, so a slow handler
holds up nobody else.
"""

import hashlib
import mimetypes
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from itertools import count
from threading import Lock, RLock
from typing import TYPE_CHECKING
from uuid import uuid4

import httpx

from .apps import Apps
from .catalog import AppError, File, Json, Skill, Tool
from .faults import Fault, Faults, HttpError

if TYPE_CHECKING:
    from .fake import FakeComposio

CREATED_AT = "2026-01-01T00:00:00.000Z"
_DEFAULT = "default"


@dataclass
class Account:
    id: str
    user_id: str
    toolkit: str
    alias: str
    status: str
    revoked: bool = False
    """The app has withdrawn its token, which Composio does not know."""


class Connections:
    def __init__(self, connected: Iterable[str]) -> None:
        self.links: list[str] = []
        self.refusals: dict[str, str] = {}
        self._initial = frozenset(connected)
        self._accounts: dict[tuple[str, str], list[Account]] = {}
        self._pending: dict[str, Account] = {}
        self._ids = count(1)
        self._lock = RLock()

    def accounts(self, user_id: str, toolkit: str) -> list[Account]:
        with self._lock:
            if (user_id, toolkit) not in self._accounts:
                self._accounts[user_id, toolkit] = []
                if toolkit in self._initial:
                    self.connect(user_id, toolkit, None)
            return self._accounts[user_id, toolkit]

    def active(self, user_id: str, toolkit: str) -> list[Account]:
        with self._lock:
            return [account for account in self.accounts(user_id, toolkit) if account.status == "ACTIVE"]

    def connect(self, user_id: str, toolkit: str, alias: str | None) -> None:
        with self._lock:
            self._activate(self._add(user_id, toolkit, alias or _DEFAULT))

    def expire(self, user_id: str, toolkit: str) -> None:
        with self._lock:
            for account in self.active(user_id, toolkit):
                account.status = "EXPIRED"

    def issue_link(self, user_id: str, toolkit: str, origin: str) -> tuple[str, Account]:
        with self._lock:
            url = f"{origin}/link/lk_{len(self.links) + 1:04}"
            self.links.append(url)
            self._pending[url] = self._add(user_id, toolkit, _DEFAULT)
            return url, self._pending[url]

    def sign_in(self, url: str | None) -> None:
        with self._lock:
            if url is not None and url not in self._pending:
                raise ValueError(f"The link {url} is expired, used or unknown. Ask for a new one.")
            for link in [url] if url else list(self._pending):
                self._activate(self._pending.pop(link))

    def expire_links(self) -> None:
        with self._lock:
            for account in self._pending.values():
                account.status = "EXPIRED"
            self._pending.clear()

    def _add(self, user_id: str, toolkit: str, alias: str) -> Account:
        accounts = self.accounts(user_id, toolkit)
        accounts.append(Account(f"ca_{next(self._ids):04}", user_id, toolkit, alias, "INITIATED"))
        return accounts[-1]

    def _activate(self, account: Account) -> None:
        for replaced in self.active(account.user_id, account.toolkit):
            if replaced.alias == account.alias:
                replaced.status = "EXPIRED"
        account.status = "ACTIVE"


_META_SWITCHES = {
    "COMPOSIO_SEARCH_TOOLS": ("search", "enable"),
    "COMPOSIO_GET_TOOL_SCHEMAS": ("search", "enable"),
    "COMPOSIO_MANAGE_CONNECTIONS": ("manage_connections", "enable"),
    "COMPOSIO_MULTI_EXECUTE_TOOL": ("execute", "enable_multi_execute"),
    "COMPOSIO_REMOTE_WORKBENCH": ("workbench", "enable"),
}


@dataclass
class Session:
    id: str
    user_id: str
    settings: Json
    """The body of the request that created it."""
    deleted: bool = False
    always_approved: set[str] = field(default_factory=set)
    """The tools for which its user answered Composio's approval form with "always_approve"."""

    @property
    def meta_tools(self) -> list[str]:
        return [slug for slug, (group, key) in _META_SWITCHES.items() if self.settings.get(group, {}).get(key, True)]

    def allows_toolkit(self, toolkit: str) -> bool:
        return _passes(toolkit, self.settings.get("toolkits", {}))

    def allows(self, slug: str, toolkit: str, tags: Iterable[str] = ()) -> bool:
        own = self.settings.get("tools", {}).get(toolkit, {})
        on_tags = own.get("tags") or ({} if "enable" in own else self.settings.get("tags", {}))
        has_tags = "enable" not in on_tags or not set(tags).isdisjoint(on_tags["enable"])
        is_clear = set(tags).isdisjoint(on_tags.get("disable", ()))
        return self.allows_toolkit(toolkit) and _passes(slug, own) and has_tags and is_clear

    def accounts(self, connections: Connections, toolkit: str) -> list[Account]:
        """The user's, in any state. A session that is pinned to some never falls back to the others."""
        pinned = self.settings.get("connected_accounts", {}).get(toolkit)
        return [each for each in connections.accounts(self.user_id, toolkit) if not pinned or each.id in pinned]

    def active(self, connections: Connections, toolkit: str) -> list[Account]:
        return [account for account in self.accounts(connections, toolkit) if account.status == "ACTIVE"]

    def preloads(self, tool: Tool) -> bool:
        preloaded = self.settings.get("preload", {}).get("tools", ())
        return (preloaded == "all" or tool.slug in preloaded) and self.allows(tool.slug, tool.toolkit, tool.tags)

    def describe(self, origin: str, experimental: Json) -> Json:
        """The reply to creating, retrieving or attaching to it."""
        meta, settings = self.meta_tools, self.settings
        return {
            "session_id": self.id,
            "config": {
                "user_id": self.user_id,
                "instant": False,
                "search": {"enable": "COMPOSIO_SEARCH_TOOLS" in meta},
                "execute": {"enable_multi_execute": "COMPOSIO_MULTI_EXECUTE_TOOL" in meta},
                "manage_connections": _as_stored({"enable": True, **settings.get("manage_connections", {})}),
                "workbench": {"enable": "COMPOSIO_REMOTE_WORKBENCH" in meta},
                "preload": {"tools": [], **settings.get("preload", {})},
                "toolkits": _as_stored(settings.get("toolkits", {})) or None,
                "tools": {toolkit: _as_stored(rule) for toolkit, rule in settings.get("tools", {}).items()},
                "tags": _as_stored(settings.get("tags", {})) or None,
                "auth_configs": settings.get("auth_configs"),
                "connected_accounts": settings.get("connected_accounts"),
                "multi_account": settings.get("multi_account"),
            },
            "config_version": 1,
            "mcp": {"type": "http", "url": f"{origin}/tool_router/{self.id}/mcp"},
            "tool_router_tools": meta,
            "experimental": _with_final_slugs(experimental),
        }


def custom_tools(experimental: Json) -> dict[str, Tool]:
    """The tools that the SDK runs itself, and describes inline with each request so that a search can find them."""
    named = _with_final_slugs(experimental)
    owned = [(tool, tool.get("extends_toolkit") or "custom") for tool in named["custom_tools"]]
    owned += [(tool, toolkit["slug"]) for toolkit in named["custom_toolkits"] for tool in toolkit["tools"]]
    tools = {}
    for tool, toolkit in owned:
        slug, no_auth = tool["slug"], not tool.get("extends_toolkit")
        tools[slug] = Tool(slug, toolkit.lower(), tool["description"], tool["input_schema"], no_auth=no_auth)
    return tools


def _with_final_slugs(experimental: Json) -> Json:
    def named(tool: Json, toolkit: str | None) -> Json:
        slug = "_".join(filter(None, ["LOCAL", toolkit, tool["slug"]])).upper()
        return {**tool, "slug": slug, "original_slug": tool["slug"]}

    return {
        "custom_tools": [named(tool, tool.get("extends_toolkit")) for tool in experimental.get("custom_tools", ())],
        "custom_toolkits": [
            {**toolkit, "tools": [named(tool, toolkit["slug"]) for tool in toolkit["tools"]]}
            for toolkit in experimental.get("custom_toolkits", ())
        ],
    }


def _passes(name: str, rule: Json) -> bool:
    enabled, disabled = rule.get("enable", [name]), rule.get("disable", [])
    return name.lower() in map(str.lower, enabled) and name.lower() not in map(str.lower, disabled)


def _as_stored(rule: Json) -> Json:
    names = {"enable": "enabled", "disable": "disabled"}
    return {names.get(key, key): _as_stored(value) if key == "tags" else value for key, value in rule.items()}


PREFIX = "/storage/"
_SIGNED = ("toolkit_slug", "tool_slug", "filename", "mimetype", "md5")


class Storage:
    def __init__(self) -> None:
        self.uploads: dict[str, bytes] = {}
        self._signed: dict[str, Json] = {}
        self._downloads: dict[str, bytes] = {}

    def sign(self, origin: str, asked: Json) -> Json:
        """Each request gets a new key, even for the same bytes."""
        if missing := [name for name in _SIGNED if not asked.get(name)]:
            raise HttpError(400, "Validation_Error", f"An upload needs {', '.join(missing)}.")
        key = f"uploads/{uuid4().hex}"
        self._signed[key], url = asked, f"{origin}{PREFIX}{key}"
        urls = {"new_presigned_url": url, "newPresignedUrl": url}
        return {"id": key, "key": key, "type": "new", "metadata": {"storage_backend": "s3"}, **urls}

    def offer(self, origin: str, file: File) -> Json:
        key = f"downloads/{uuid4().hex}"
        self._downloads[key] = file.content
        mimetype = mimetypes.guess_type(file.name)[0] or "application/octet-stream"
        return {"name": file.name, "mimetype": mimetype, "s3url": f"{origin}{PREFIX}{key}"}

    def respond(self, http: httpx.Request) -> httpx.Response:
        key = http.url.path.removeprefix(PREFIX)
        if any(name.endswith("api-key") for name in http.headers):
            return httpx.Response(400, text="The storage must not be sent Composio's key.")
        if http.method == "GET" and key in self._downloads:
            return httpx.Response(200, content=self._downloads[key])
        given = http.headers.get("content-type"), hashlib.md5(http.content, usedforsecurity=False).hexdigest()
        if http.method == "PUT" and (signed := self._signed.get(key)) and given == (signed["mimetype"], signed["md5"]):
            self.uploads[key] = http.content
            return httpx.Response(200, text="Stored.")
        return httpx.Response(403, text="SignatureDoesNotMatch")

    def check(self, arguments: Json) -> None:
        """Refuse a key that was issued here and has no bytes. One that a test made up is let through."""
        for key in (value.get("s3key") for value in arguments.values() if isinstance(value, dict)):
            if isinstance(key, str) and key in self._signed and key not in self.uploads:
                raise AppError(f"Failed to download file with s3key {key}", None)


@dataclass(slots=True)
class LoggedRequest:
    """One HTTP request, as the fake saw it."""

    target: str
    """A tool's slug, or one of the routes "sessions", "toolkits", "tools", "tags", "uploads", "link" or "accounts"."""
    user_id: str | None
    session_id: str | None
    arguments: Json
    account: str | None = None
    ran: bool = False
    """Whether the tool did its work, whatever then became of the reply."""


@dataclass
class World:
    settings: "FakeComposio"
    """Its attributes are what a test may change while the fake runs."""
    connections: Connections
    new_apps: Callable[[], Apps]
    tools: dict[str, Tool]
    skills: list[Skill]
    faults: Faults = field(default_factory=Faults)
    sessions: dict[str, Session] = field(default_factory=dict)
    requests: list[LoggedRequest] = field(default_factory=list)
    files: dict[str, Json] = field(default_factory=dict)
    storage: Storage = field(default_factory=Storage)
    questions: dict[str, tuple[str, str, Json, str]] = field(default_factory=dict)
    """By request state, each call that waits for an answer: its user, tool and arguments, and the question's id."""
    ids: "count[int]" = field(default_factory=lambda: count(1))
    _apps: dict[str, Apps] = field(default_factory=dict)
    _lock: Lock = field(default_factory=Lock)

    def apps(self, user_id: str) -> Apps:
        with self._lock:
            if user_id not in self._apps:
                self._apps[user_id] = self.new_apps()
            return self._apps[user_id]

    def app_tools(self) -> list[Tool]:
        return [tool for tool in list(self.tools.values()) if not tool.meta]

    def toolkit_of(self, slug: str) -> str:
        """A tool's toolkit; for a slug that does not exist, the one that it appears to have."""
        if slug in self.tools:
            return self.tools[slug].toolkit
        prefixes = (tool.toolkit for tool in self.app_tools() if slug.lower().startswith(f"{tool.toolkit}_"))
        return max(prefixes, key=len, default=slug.partition("_")[0].lower())

    def toolkits(self, custom: Iterable[Tool] = ()) -> dict[str, bool]:
        """Each toolkit, and whether it needs a sign-in."""
        tools = [*self.app_tools(), *custom]
        guarded = {tool.toolkit for tool in tools if not tool.no_auth}
        return {tool.toolkit: tool.toolkit in guarded for tool in tools}


@dataclass(frozen=True)
class Call:
    """One use of a tool."""

    world: World
    session: Session
    origin: str
    slug: str
    arguments: Json
    account: str | None
    custom: dict[str, Tool]
    fault: Fault | None

    def visible_tools(self) -> dict[str, Tool]:
        """The app tools that this session can find."""
        allowed = (tool for tool in self.world.app_tools() if self.session.allows(tool.slug, tool.toolkit, tool.tags))
        return {tool.slug: tool for tool in allowed} | self.custom
