"""The options that every factory takes, and their checked form."""

import os
import uuid
from collections.abc import Callable, Collection, Mapping, Sequence
from pathlib import Path
from typing import Any, TypedDict, Unpack, cast

from cachetools import LRUCache, cached
from langchain_core.messages import SystemMessage
from langchain_core.tools import BaseTool
from langchain_core.tools import tool as make_tool
from langchain_core.utils.function_calling import convert_to_openai_tool
from langgraph.store.base import BaseStore
from langgraph.store.memory import InMemoryStore
from langgraph.types import Checkpointer
from pydantic import TypeAdapter, ValidationError

from langchain_composio_skills.adapter.identity import time_zone
from langchain_composio_skills.adapter.models import Hooks, chat_model, check_middleware
from langchain_composio_skills.adapter.services import PerRun
from langchain_composio_skills.engine import Rules
from langchain_composio_skills.engine.services import VERDICTS, Pitfalls, Policy
from langchain_composio_skills.errors import SetupError
from langchain_composio_skills.files import Folders, Location
from langchain_composio_skills.gateway import Gateway
from langchain_composio_skills.gateway.scope import checked_options
from langchain_composio_skills.limits import Limits
from langchain_composio_skills.model.client import ModelJudge
from langchain_composio_skills.paging import Paging
from langchain_composio_skills.paging.paths import read, snake
from langchain_composio_skills.recipes import replay
from langchain_composio_skills.recipes.recipe import Recipe, as_recipe
from langchain_composio_skills.schemas import is_read
from langchain_composio_skills.skills import ToolInfo
from langchain_composio_skills.threads import Lock
from langchain_composio_skills.turn.loop import ModelOptions
from langchain_composio_skills.turn.tools import BUILTIN_TOOLS, CALL_TOOL, OPTIONAL_TOOLS, ResponseFormat
from langchain_composio_skills.turn.turn import WriteCaveats

MAX_JOURNALS_IN_MEMORY = 10_000


class GraphOptions(TypedDict, total=False):
    composio: Any
    """A Composio client. By default one is built from the environment on first use."""
    session: Any
    """A Composio session, or a function from a user id to one."""
    session_options: Mapping[str, Any] | Callable[[str, Any], Any]
    """Keyword arguments for `sessions.create`, or a function from a user id and the run's context to them."""
    pitfalls: Mapping[str, Sequence[str]] | Callable[[str, Any], Any]
    """Your own pitfalls, by slug or toolkit, or a function from a user id and the run's context to them."""
    user_id: str | None
    """For one-user programs. Otherwise pass `context={"user_id": ...}` with each run."""
    writes: Policy
    """`"ask"` (the default), `"allow"`, `"deny"`, `"preview"`, or a function from a `WriteCall` to one of these."""
    reads: Collection[str]
    """Slugs to treat as reads, whatever their tags and names say."""
    interactive: bool
    """False: never pause, but end with `needs_connection` or `needs_approval`."""
    chat_ui: bool
    """True: every pause is a `HITLRequest` too, for a chat UI to draw, and big results stay out of the state."""
    workbench: bool
    """True: bind Composio's remote workbench, as a write, and show a skill's snippets."""
    tools: Sequence[str | BaseTool | Callable[..., Any]]
    """Slugs of Composio tools that need no search, and your own LangChain tools, under the same write policy."""
    middleware: Sequence[Any]
    """LangChain middleware with `wrap_model_call` or `wrap_tool_call` hooks."""
    paging: Mapping[str, Paging]
    """How a tool pages, by slug, where detection fails."""
    recipes: Sequence[Recipe | str | os.PathLike[str]]
    """Recipes, or their files, that the model may call as tools, by name."""
    judge_model: Any
    """The chat model for `judge_rows`, or `"provider:name"`. By default, the agent's own."""
    files: Folders | None
    """A folder, or a function from a user id to one: the only place where files are read or written."""
    limits: Limits
    timezone: str | None
    """The user's IANA time zone. `context={"timezone": ...}` overrides it."""
    caveats: WriteCaveats | None
    """A function from the shortfalls to the words that are added to the answer."""
    system_prompt: str | SystemMessage | None
    """Your instructions, added after ours."""
    response_format: Any
    """A Pydantic model, dataclass, TypedDict or JSON Schema for `structured_response`."""


class AgentOptions(GraphOptions, total=False):
    name: str | None
    checkpointer: Checkpointer
    """Needed to pause for a sign-in or an approval, and for follow-ups."""
    store: BaseStore | None
    """Holds the write journal. Without one the journal ends with the process."""


_KINDS: dict[str, tuple[Any, str]] = {
    "interactive": (bool, "True or False"),
    "chat_ui": (bool, "True or False"),
    "workbench": (bool, "True or False"),
    "reads": (Collection, "a list of slugs"),
    "tools": (list | tuple, "a list of LangChain tools and Composio slugs"),
    "recipes": (list | tuple, "a list of recipes or their paths"),
    "caveats": (Callable, "a function from a list of shortfalls to text"),
    "middleware": (list | tuple, "a list of middleware"),
    "paging": (Mapping, "a dict of Paging by slug"),
    "files": ((str, os.PathLike, Callable), "a folder, or a function from a user id to one"),
    "limits": (Limits, "a Limits, as in Limits(pages=10)"),
    "system_prompt": (str | SystemMessage, "text or a SystemMessage"),
    "store": (BaseStore, "a LangGraph store, such as InMemoryStore()"),
}


class Settings:
    """One graph's options, checked when it is built, and what its runs share."""

    def __init__(
        self, model: Any, *, can_search: bool = True, in_host: bool = False, **options: Unpack[AgentOptions]
    ) -> None:
        """`can_search` is False for a template whose tools the program names. `in_host` is True for the middleware."""
        options = _checked(options)
        self.name = options.get("name")
        self.model = None if model is None else chat_model(model)
        self.interactive = options.get("interactive", True)
        self.chat_ui = options.get("chat_ui", False)
        self.zone = time_zone(options.get("timezone"))
        self.caveats = options.get("caveats")
        if "session" in options and "session_options" in options:
            raise SetupError("Pass session= or session_options=, not both: a session that you make has its own.")
        self.per_run = {name: _per_run(options.get(name, {}), check) for name, check in _PER_RUN.items()}
        prompt, response_format = options.get("system_prompt"), options.get("response_format")
        self.for_model = ModelOptions(
            system_prompt=prompt.text if isinstance(prompt, SystemMessage) else prompt,
            response_format=None if response_format is None else ResponseFormat(response_format),
            workbench=options.get("workbench", False),
            can_search=can_search,
        )

        middleware, tools = options.get("middleware", ()), options.get("tools", ())
        check_middleware(middleware)
        self.model_hooks, self.tool_hooks = Hooks(middleware, "wrap_model_call"), Hooks(middleware, "wrap_tool_call")
        own = [
            *(tool for tool in tools if not isinstance(tool, str)),
            *(t for m in middleware for t in getattr(m, "tools", ())),
        ]
        self.tools = _own_tools(own)
        judge_model = chat_model(options["judge_model"]) if "judge_model" in options else self.model
        self.rules = Rules(
            gateway=Gateway(options.get("composio"), options.get("session")),
            writes=options.get("writes", "ask"),
            reads=frozenset(slug.upper() for slug in as_list(options.get("reads", ()))),
            paging={slug.upper(): paging for slug, paging in options.get("paging", {}).items()},
            limits=options.get("limits") or Limits(),
            own_tools={name: _describe(tool) for name, tool in self.tools.items()},
            own_reads=frozenset(name for name, tool in self.tools.items() if _reads(tool)),
            recipes=_recipes(options.get("recipes", ()), taken=self.tools),
            more_steps=replay.go_on,
            pinned=tuple(dict.fromkeys(slug.strip().upper() for slug in tools if isinstance(slug, str))),
            judge=None if judge_model is None else ModelJudge(judge_model, self.model_hooks),
            folder_of=None if (files := options.get("files")) is None else _folder_of(files),
            in_host=in_host,
        )
        for recipe in self.rules.recipes.values():
            replay.require_means(recipe, self.rules)
        self.user_id = options.get("user_id") or self.rules.gateway.fixed_user
        if not (callable(self.rules.writes) or self.rules.writes in VERDICTS):
            raise SetupError(
                f'writes= takes "ask", "allow", "deny", "preview" or a function, not {self.rules.writes!r}.'
            )
        if not all(isinstance(paging, Paging) for paging in self.rules.paging.values()):
            raise SetupError('paging= maps slugs to Paging, as in {"SLUG": Paging(style="cursor", param="after")}.')

        self.id = uuid.uuid4().hex
        self.warned_of_store = False
        self.memory_store: Callable[[str], BaseStore] = cached(LRUCache(MAX_JOURNALS_IN_MEMORY), lock=Lock())(
            lambda task: InMemoryStore()
        )
        """A task's store, when the graph has none."""

    @property
    def model_name(self) -> str | None:
        """A hint with which Composio tunes its plans."""
        names = (getattr(self.model, attribute, None) for attribute in ("model_name", "model", "model_id"))
        return next((name for name in names if isinstance(name, str)), None)


def _checked(options: AgentOptions) -> AgentOptions:
    """The options without those that are None, which means the default."""
    if unknown := options.keys() - AgentOptions.__annotations__.keys():
        known = ", ".join(AgentOptions.__annotations__)
        raise SetupError(f"Unknown option {', '.join(sorted(unknown))}. The options are: {known}.")
    given = {name: value for name, value in options.items() if value is not None}
    for name, (kind, fix) in _KINDS.items():
        if name in given and not isinstance(given[name], kind):
            raise SetupError(f"{name}= takes {fix}, not {given[name]!r}.")
    return cast("AgentOptions", given)


def _checked_pitfalls(given: Any) -> Pitfalls:
    try:
        texts = _PITFALLS.validate_python(given)
    except ValidationError:
        example = '{"slack": ["Never post in #general."]}'
        raise SetupError(
            f"pitfalls= must give lists of texts by slug or toolkit, as in {example}, not {given!r}."
        ) from None
    found: dict[str, list[str]] = {}
    for name, each in texts.items():
        found.setdefault(name.strip().upper(), []).extend(as_list(each))
    return found


_PITFALLS = TypeAdapter(dict[str, str | list[str]])
_PER_RUN: dict[str, Callable[[Any], Any]] = {"session_options": checked_options, "pitfalls": _checked_pitfalls}


def _per_run(given: Any, check: Callable[[Any], Any]) -> PerRun:
    """A value is checked now, and what a function gives is checked in each run."""
    if callable(given):
        return lambda user_id, context, caller: check(caller.resolve(given(user_id, context)))
    value = check(given)
    return lambda user_id, context, caller: value


def as_list(names: Collection[str]) -> list[str]:
    """One string is one name, not a list of letters."""
    return [names] if isinstance(names, str) else list(names)


def _folder_of(files: Folders) -> Callable[[str], Location]:
    def checked(folder: Any) -> Path:
        # An empty name would stand for the working directory.
        if not isinstance(folder, str | os.PathLike) or not folder or Path(folder).expanduser().is_file():
            raise SetupError(f"files= takes a folder, or a function from a user id to one; {folder!r} is no folder.")
        return Path(folder).expanduser().absolute()

    if callable(files):
        return lambda user_id: checked(files(user_id))
    fixed = checked(files)
    return lambda user_id: fixed


def _own_tools(tools: Sequence[BaseTool | Callable[..., Any]]) -> dict[str, BaseTool]:
    by_name: dict[str, BaseTool] = {}
    for each in tools:
        if not isinstance(each, BaseTool) and not callable(each):
            raise SetupError(f"tools= takes LangChain tools, functions and Composio's slugs, not {each!r}.")
        tool = each if isinstance(each, BaseTool) else make_tool(each)
        if tool.name in by_name or tool.name in BUILTIN_TOOLS.keys() - OPTIONAL_TOOLS:
            raise SetupError(f"There is already a tool named {tool.name}. Rename yours.")
        by_name[tool.name] = tool
    return by_name


def _recipes(given: Sequence[Any], taken: Collection[str]) -> dict[str, Recipe]:
    by_name: dict[str, Recipe] = {}
    for recipe in map(as_recipe, given):
        if recipe.name in (*by_name, *taken, *BUILTIN_TOOLS, CALL_TOOL):
            raise SetupError(f"There is already a tool named {recipe.name}. Rename the recipe.")
        by_name[recipe.name] = recipe
    return by_name


def _describe(tool: BaseTool) -> ToolInfo:
    return ToolInfo(tool.name, "", tool.description, convert_to_openai_tool(tool)["function"]["parameters"])


def _reads(tool: BaseTool) -> bool:
    """MCP's hints decide, and without them the name does. Hints that disagree or cannot be read mean a write.

    `langchain-mcp-adapters` puts them at the top of the metadata, and `langchain.mcp` nests them. Each spells them as
    the installed `mcp` does: `readOnlyHint` or `read_only_hint`.
    """
    nested = read(tool.metadata, ("mcp", "tool", "annotations")) or {}
    if not isinstance(nested, Mapping):
        return False
    given = [(snake(name), value) for name, value in (*(tool.metadata or {}).items(), *nested.items())]
    read_only = [value for name, value in given if name == "read_only_hint" and value is not None]
    destructive = [value for name, value in given if name == "destructive_hint" and value is not None]
    if not read_only:
        return not destructive and is_read(tool.name)  # "not destructive" is said of a write that only adds
    return all(value is True for value in read_only) and all(value is False for value in destructive)
