"""A session: whose it is, and which tools its settings let through."""

from dataclasses import dataclass, field

from .catalog import AppError, Json, Tool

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

    def allows(self, slug: str, toolkit: str) -> bool:
        return self.allows_toolkit(toolkit) and _passes(slug, self.settings.get("tools", {}).get(toolkit, {}))

    def preloads(self, tool: Tool) -> bool:
        preloaded = self.settings.get("preload", {}).get("tools", ())
        return (preloaded == "all" or tool.slug in preloaded) and self.allows(tool.slug, tool.toolkit)

    def describe(self, origin: str, experimental: Json) -> Json:
        """The reply to creating, retrieving or attaching to it."""
        meta, settings = self.meta_tools, self.settings
        config = {
            "user_id": self.user_id,
            "instant": False,
            "search": {"enable": "COMPOSIO_SEARCH_TOOLS" in meta},
            "execute": {"enable_multi_execute": "COMPOSIO_MULTI_EXECUTE_TOOL" in meta},
            "manage_connections": {"enabled": "COMPOSIO_MANAGE_CONNECTIONS" in meta},
            "workbench": {"enable": "COMPOSIO_REMOTE_WORKBENCH" in meta},
            "preload": {"tools": [], **settings.get("preload", {})},
            "toolkits": _as_stored(settings.get("toolkits", {})) or None,
            "tools": {toolkit: _as_stored(rule) for toolkit, rule in settings.get("tools", {}).items()},
            "multi_account": settings.get("multi_account"),
        }
        return {
            "session_id": self.id,
            "config": config,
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
    return {
        tool["slug"]: Tool(
            tool["slug"],
            toolkit.lower(),
            _run_remotely,
            tool["description"],
            tool["input_schema"],
            no_auth=not tool.get("extends_toolkit"),
        )
        for tool, toolkit in owned
    }


def _run_remotely(call: object) -> Json:
    raise AppError("A custom tool runs in the SDK, not on the server.")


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
    return {{"enable": "enabled", "disable": "disabled"}.get(key, key): value for key, value in rule.items()}
