"""A typed, lenient reader of `COMPOSIO_SEARCH_TOOLS` replies, and of the prose in their plans.

Composio promises no stable shape for these, so unknown fields are ignored and a missing or mistyped field reads as
empty. Only a reply with no list of results is an error.
"""

import re
from collections.abc import Collection, Mapping
from dataclasses import dataclass
from typing import Any

_IDENTITY_FIELDS = frozenset(
    {"email", "emailaddress", "login", "username", "user", "displayname", "realname", "name", "timezone"}
)


@dataclass(frozen=True)
class Step:
    """One step of a plan. The text is whole; the rest are hints read from it."""

    text: str
    tools: tuple[str, ...]
    required: bool
    conditional: bool


@dataclass(frozen=True)
class Pitfall:
    """A known pitfall, and the tools that it concerns: none for a general one."""

    text: str
    tools: tuple[str, ...]


@dataclass(frozen=True)
class Snippet:
    """Reference code for the remote workbench."""

    description: str
    code: str


@dataclass(frozen=True)
class Skill:
    """What Composio has learned about a use case. At least one of steps, pitfalls and snippets is present."""

    steps: tuple[Step, ...]
    pitfalls: tuple[Pitfall, ...]
    snippets: tuple[Snippet, ...]
    plan_id: str | None


@dataclass(frozen=True)
class SearchResult:
    """The answer to one query. A failed query has an `error` and no tools."""

    index: int
    """The query's position, from 1."""
    use_case: str
    primary_tools: tuple[str, ...]
    related_tools: tuple[str, ...]
    toolkits: tuple[str, ...]
    skill: Skill | None
    difficulty: str | None
    memory: tuple[str, ...]
    """The user's preferences, as Composio remembers them."""
    error: str | None


@dataclass(frozen=True)
class ToolInfo:
    """A tool. Its `input_schema` is None until `COMPOSIO_GET_TOOL_SCHEMAS` has been asked for it."""

    slug: str
    toolkit: str
    description: str
    input_schema: Any


@dataclass(frozen=True)
class Connection:
    """Whether the user has signed in to a toolkit, and as whom."""

    active: bool
    me: str
    """Who the user is in the app, and nothing else of their profile."""
    accounts: tuple[str, ...]
    """The alias or id of each active account."""
    account_required: bool


@dataclass(frozen=True)
class SearchReply:
    """A whole reply. `tools` is keyed by slug and `connections` by toolkit, in lower case."""

    results: tuple[SearchResult, ...]
    tools: dict[str, ToolInfo]
    connections: dict[str, Connection]
    workflow_id: str | None


def read_search_reply(reply: Any) -> SearchReply:
    """Read what `session.execute("COMPOSIO_SEARCH_TOOLS", ...)` returned, its `.data`, or the same as a dict."""
    data = _mapping(getattr(reply, "data", reply))
    if "results" not in data:
        data = _mapping(data.get("data"))
    if not isinstance(data.get("results"), list):
        raise ValueError("This is not a reply of COMPOSIO_SEARCH_TOOLS: it has no list of `results`.")
    tools = read_tools(data)
    statuses = [s for s in _mappings(data.get("toolkit_connection_statuses")) if _text(s.get("toolkit"))]
    return SearchReply(
        results=tuple(_result(_mapping(raw), position, tools) for position, raw in enumerate(data["results"], 1)),
        tools=tools,
        connections={status["toolkit"].lower(): _connection(status) for status in statuses},
        workflow_id=_text(_mapping(data.get("session")).get("id")) or None,
    )


def read_tools(data: Mapping[str, Any]) -> dict[str, ToolInfo]:
    """The `tool_schemas` of a search reply or of a reply of `COMPOSIO_GET_TOOL_SCHEMAS`."""
    tools = {}
    for slug, value in _mapping(data.get("tool_schemas")).items():
        raw = _mapping(value)
        description = "\n".join([*_texts(raw.get("description")), *_texts(raw.get("usage_guidelines"))])
        schema = None if raw.get("hasFullSchema") is False else raw.get("input_schema")
        tools[slug] = ToolInfo(slug, _text(raw.get("toolkit")).lower(), description, schema)
    return tools


def _result(raw: Mapping[str, Any], position: int, tools: Mapping[str, ToolInfo]) -> SearchResult:
    primary, related = _texts(raw.get("primary_tool_slugs")), _texts(raw.get("related_tool_slugs"))
    toolkits = tuple(toolkit.lower() for toolkit in _texts(raw.get("toolkits")))
    use_case = _text(raw.get("use_case"))
    plan, warnings = _texts(raw.get("recommended_plan_steps")), _texts(raw.get("known_pitfalls"))
    slugs = {*primary, *related, *tools, *(slug for text in plan + warnings for slug in introduced_tools(text))}
    prefixes = {*toolkits, *named_apps(use_case), *(slug.lstrip("_").partition("_")[0] for slug in slugs)}

    steps = tuple(Step(text, named_tools(text, slugs, prefixes), *read_tags(text)) for text in plan)
    pitfalls = tuple(Pitfall(text, named_tools(text, slugs, prefixes)) for text in warnings)
    snippets = tuple(
        Snippet(_text(snippet.get("description")), _text(snippet.get("code")))
        for snippet in _mappings(raw.get("reference_workbench_snippets"))
    )
    skill = Skill(steps, pitfalls, snippets, _text(raw.get("plan_id")) or None)
    index = raw.get("index")
    return SearchResult(
        index=index if isinstance(index, int) else position,
        use_case=use_case,
        primary_tools=primary,
        related_tools=related,
        toolkits=toolkits,
        skill=skill if steps or pitfalls or snippets else None,
        difficulty=_text(raw.get("task_difficulty")) or _text(raw.get("difficulty")) or None,
        memory=tuple(text for texts in _mapping(raw.get("memory")).values() for text in _texts(texts)),
        error=str(raw["error"]) if raw.get("error") else None,
    )


def _connection(raw: Mapping[str, Any]) -> Connection:
    accounts = [a for a in _mappings(raw.get("accounts")) if _text(a.get("status")).upper() in ("ACTIVE", "")]
    names = [_text(account.get("alias")) or _text(account.get("id")) for account in accounts]
    each = [f"{name} ({who})" for name, a in zip(names, accounts, strict=True) if (who := _who(a.get("user_info")))]
    return Connection(
        active=raw.get("has_active_connection") is True,
        me="; ".join(each) if len(each) > 1 else _who(raw.get("current_user_info")),
        accounts=tuple(filter(None, names)),
        account_required=raw.get("account_selection") == "required",
    )


def _who(info: Any) -> str:
    profile = next(iter(_mappings(info)), _mapping(info))
    fields = {**_mapping(profile.get("user")), **profile}
    return ", ".join(
        f"{key}={value[:80]}"
        for key, value in fields.items()
        if _text(value) and key.lower().replace("_", "") in _IDENTITY_FIELDS
    )


def _text(value: Any) -> str:
    return value if isinstance(value, str) and value.strip() else ""


def _texts(value: Any) -> tuple[str, ...]:
    return tuple(filter(_text, value if isinstance(value, list) else [value]))


def _mapping(value: Any) -> Mapping[str, Any]:
    return value if isinstance(value, Mapping) else {}


def _mappings(value: Any) -> list[Mapping[str, Any]]:
    return [item for item in value if isinstance(item, Mapping)] if isinstance(value, list) else []


_TAG = re.compile(r"\W*(?:(?:step\s*)?\d+\W*)?(required|optional)\b([^:]*)", re.IGNORECASE)
_CONDITION = re.compile(r"\b(if|when|unless|for|only|fallback)\b", re.IGNORECASE)
_OPENS_WITH_CONDITION = re.compile(r":\s*(if|when|unless)\b", re.IGNORECASE)
_SLUG = re.compile(r"(?<![\w.=])_?[A-Z0-9]*[A-Z][A-Z0-9]*(?:_[A-Z0-9]+)+\b")
_LEADS_TO_TOOL = re.compile(r"(?:\b(?:us(?:e|ing)|via|call(?:ing)?|run|before)\s+|^\[)`?$", re.IGNORECASE)

# Composio has no list of toolkits in a search reply. These names are common and are not also ordinary words.
_WELL_KNOWN_APPS = (
    "airtable asana bitbucket calendly clickup cloudflare confluence discord dropbox figma github gitlab gmail "
    "googlecalendar googledocs googledrive googlesheets hubspot jira linkedin mailchimp notion outlook pagerduty "
    "reddit salesforce shopify slack stripe supabase trello twitter youtube zendesk"
)


def read_tags(step: str) -> tuple[bool, bool]:
    """Whether a step calls itself required, and whether it holds only under a condition."""
    tag = _TAG.match(step)
    if not tag:
        return False, False
    conditional = _CONDITION.search(tag[2][:80]) or _OPENS_WITH_CONDITION.match(step, tag.end())
    return tag[1].lower() == "required", bool(conditional)


def is_optional(step: str) -> bool:
    """Whether a step calls itself optional. Some call themselves nothing."""
    return bool(_TAG.match(step)) and not read_tags(step)[0]


def named_tools(text: str, slugs: Collection[str], toolkits: Collection[str]) -> tuple[str, ...]:
    """The tools in a sentence, in order, leaving out constants such as USER_ENTERED that look like slugs."""
    prefixes = tuple(f"{toolkit.upper()}_" for toolkit in toolkits)
    return tuple(dict.fromkeys(word for word in _SLUG.findall(text) if word in slugs or word.startswith(prefixes)))


def introduced_tools(text: str) -> list[str]:
    """Words that the sentence itself presents as tools, as in "using ACME_FIND_THING"."""
    words = [match for match in _SLUG.finditer(text) if match[0].count("_") > 1]
    return [match[0] for match in words if _LEADS_TO_TOOL.search(text, 0, match.start())]


def named_apps(text: str, toolkits: Collection[str] = ()) -> list[str]:
    """The well-known apps and given toolkits that a sentence names, however it spaces or capitalises them."""
    words = re.findall(r"[a-z0-9]+", text.lower())
    spelled = {*words, *map(str.__add__, words, words[1:])}
    spelled |= {f"{word}s" for word in spelled if word.startswith("google")}
    return [app for app in dict.fromkeys([*toolkits, *_WELL_KNOWN_APPS.split()]) if app.replace("_", "") in spelled]
