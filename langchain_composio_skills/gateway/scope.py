"""What a run may use: the options that its session is made with, and the rules that the session then has.

Composio enforces those rules. We read them so that what it would refuse is neither offered nor asked about.
"""

from collections.abc import Collection, Mapping
from dataclasses import dataclass, field
from functools import cache
from typing import Any, get_type_hints

from composio.core.models.tool_router import ToolRouter
from pydantic import BaseModel, ConfigDict, TypeAdapter, ValidationError

from langchain_composio_skills.errors import SetupError
from langchain_composio_skills.text import Json, digest

_CUSTOM = ("custom_tools", "custom_toolkits")


@dataclass(frozen=True)
class SessionOptions:
    """Keyword arguments for `sessions.create`."""

    arguments: Json = field(default_factory=dict)
    key: str = ""
    """Equal for equal options, and empty for none."""

    @property
    def custom(self) -> Json:
        """The tools that run in this process, which a session must be given again whenever it is reattached."""
        return {name: tools for name, tools in self.arguments.get("experimental", {}).items() if name in _CUSTOM}


def checked_options(given: Any) -> SessionOptions:
    """The SDK drops a misspelt key in silence, which would leave the session with no restriction. We raise."""
    if not isinstance(given, Mapping):
        raise SetupError(f'session_options= must give a dict, such as {{"toolkits": ["slack"]}}, not {given!r}.')
    arguments: Json = {}
    for name, value in given.items():
        if name not in _types():
            raise SetupError(f"session_options= has no setting {name!r}. The settings are: {', '.join(_types())}.")
        try:
            arguments |= {} if value is None else {name: _validator(name).validate_python(value, extra="forbid")}
        except ValidationError:
            raise SetupError(
                f"session_options=: {name} cannot be {value!r}. Check its keys and types against sessions.create."
            ) from None
    named = {key: [tool.slug for tool in tools] for key, tools in SessionOptions(arguments).custom.items()}
    plain = {**arguments, "experimental": arguments.get("experimental", {}) | named}
    return SessionOptions(arguments, digest(plain) if arguments else "")


@cache
def _types() -> dict[str, Any]:
    return {name: kind for name, kind in get_type_hints(ToolRouter.create).items() if name not in ("user_id", "return")}


@cache
def _validator(name: str) -> TypeAdapter[Any]:
    return TypeAdapter(_types()[name], config=ConfigDict(arbitrary_types_allowed=True))


class Scope:
    """A session's rules, as Composio reports them. Where it reports none, nothing is ruled out."""

    def __init__(self, session: Any = None) -> None:
        config = getattr(session, "config", None)  # a stand-in for a session may have nothing but `execute`
        self._config: Json = config.model_dump(warnings=False) if isinstance(config, BaseModel) else {}
        self.is_restricted = any(self._config.get(name) for name in ("toolkits", "tools", "tags"))

    def has_toolkit(self, toolkit: str) -> bool:
        return _passes([toolkit], self._setting("toolkits"))

    def has_tool(self, slug: str, toolkit: str, tags: Collection[str]) -> bool:
        """A toolkit's own rule takes the place of the session's rule on tags."""
        own = self._for_toolkit("tools", toolkit) or {}
        on_tags = own.get("tags") or ({} if own.get("enabled") else self._setting("tags"))
        return self.has_toolkit(toolkit) and _passes([slug], own) and _passes(tags, on_tags)

    def pinned_accounts(self, toolkit: str) -> list[str]:
        """The only accounts that the session will use, whatever else the user signs in to."""
        return self._for_toolkit("connected_accounts", toolkit) or []

    def identity(self, toolkit: str) -> list[Any]:
        """Equal for two sessions of one user only if they reach the app through the same accounts."""
        return [self._for_toolkit("auth_configs", toolkit), sorted(self.pinned_accounts(toolkit))]

    @property
    def links_by_meta_tool(self) -> bool:
        """A session with several accounts may want other arguments for that tool than those that are published."""
        is_off = self._setting("manage_connections").get("enabled") is False
        return not (is_off or self._setting("multi_account").get("enable"))

    @property
    def callback_url(self) -> str | None:
        return self._setting("manage_connections").get("callback_url")

    def _setting(self, name: str) -> Json:
        return self._config.get(name) or {}

    def _for_toolkit(self, name: str, toolkit: str) -> Any:
        return next((value for key, value in self._setting(name).items() if key.lower() == toolkit), None)


def _passes(names: Collection[str], rule: Json) -> bool:
    def lists(key: str) -> bool:
        return not {name.lower() for name in names}.isdisjoint(map(str.lower, rule.get(key) or ()))

    return (rule.get("enabled") is None or lists("enabled")) and not lists("disabled")
