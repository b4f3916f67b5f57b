"""All that one fake knows. No lock spans a request, so a slow handler holds up nobody else."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from itertools import count
from threading import Lock

from .apps import Apps
from .catalog import Json, Skill, Tool
from .connections import Connections
from .faults import Fault, Faults
from .sessions import Session
from .storage import Storage


class Settings:
    """What a test may change while the fake runs."""

    api_key: str
    latency: float
    offload_threshold: int
    workbench: Callable[[str, str], str]


@dataclass(slots=True)
class Request:
    """One HTTP request, as the fake saw it."""

    target: str
    """A tool's slug, or a route: "sessions", "toolkits", "tools" (a session's), "tags" or "uploads"."""
    user_id: str | None
    session_id: str | None
    arguments: Json
    account: str | None = None
    ran: bool = False
    """Whether the tool did its work, whatever then became of the reply."""


@dataclass
class World:
    settings: Settings
    connections: Connections
    new_apps: Callable[[], Apps]
    tools: dict[str, Tool]
    skills: list[Skill]
    faults: Faults = field(default_factory=Faults)
    sessions: dict[str, Session] = field(default_factory=dict)
    requests: list[Request] = field(default_factory=list)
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
        allowed = {tool.slug: tool for tool in self.world.app_tools() if self.session.allows(tool.slug, tool.toolkit)}
        return allowed | self.custom
