"""The options that every factory takes, and their checked form."""

import threading
import uuid
from collections.abc import Callable, Collection, Mapping, Sequence
from inspect import iscoroutinefunction
from typing import Any, TypedDict, Unpack, cast

from cachetools import LRUCache, cached
from langchain_core.language_models import BaseChatModel
from langchain_core.messages import SystemMessage
from langchain_core.tools import BaseTool
from langchain_core.tools import tool as make_tool
from langchain_core.utils.function_calling import convert_to_openai_tool
from langgraph.store.base import BaseStore
from langgraph.store.memory import InMemoryStore
from langgraph.types import Checkpointer

from langchain_composio_skills.errors import SetupError
from langchain_composio_skills.gateway import Gateway
from langchain_composio_skills.limits import Limits
from langchain_composio_skills.model.builtin import BUILTIN_TOOLS
from langchain_composio_skills.model.structured import ResponseFormat
from langchain_composio_skills.paging import Paging
from langchain_composio_skills.runtime.middleware import Hooks, check_middleware
from langchain_composio_skills.skills import ToolInfo
from langchain_composio_skills.writes.policy import VERDICTS, Policy

MAX_JOURNALS_IN_MEMORY = 10_000


class GraphOptions(TypedDict, total=False):
    composio: Any
    """A Composio client. By default one is built from the environment on first use."""
    session: Any
    """A Composio session, or a function from a user id to one."""
    user_id: str | None
    """For one-user programs. Otherwise pass `context={"user_id": ...}` with each run."""
    writes: Policy
    """`"ask"` (the default), `"allow"`, `"deny"`, or a function from a `WriteCall` dict to one of these."""
    reads: Collection[str]
    """Slugs to treat as reads, whatever their tags and names say."""
    interactive: bool
    """False: never pause, but end with `needs_connection` or `needs_approval`."""
    workbench: bool
    """True: bind Composio's remote workbench, as a write, and show a skill's snippets."""
    tools: Sequence[BaseTool | Callable[..., Any]]
    """Your own LangChain tools, bound beside Composio's and under the same write policy."""
    middleware: Sequence[Any]
    """LangChain middleware with `wrap_model_call` or `wrap_tool_call` hooks."""
    paging: Mapping[str, Paging]
    """How a tool pages, by slug, where detection fails."""
    limits: Limits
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
    "workbench": (bool, "True or False"),
    "reads": (Collection, "a list of slugs"),
    "tools": (list | tuple, "a list of LangChain tools"),
    "middleware": (list | tuple, "a list of middleware"),
    "paging": (Mapping, "a dict of Paging by slug"),
    "limits": (Limits, "a Limits, as in Limits(pages=10)"),
    "system_prompt": (str | SystemMessage, "text or a SystemMessage"),
    "store": (BaseStore, "a LangGraph store, such as InMemoryStore()"),
}


class Settings:
    """One graph's options, checked when it is built, and what its runs share."""

    def __init__(self, model: Any, **options: Unpack[AgentOptions]) -> None:
        options = _checked(options)
        self.name = options.get("name")
        self.model = None if model is None else _chat_model(model)
        self.gateway = Gateway(options.get("composio"), options.get("session"))
        self.user_id = options.get("user_id") or self.gateway.fixed_user
        self.writes = options.get("writes", "ask")
        self.reads = frozenset(slug.upper() for slug in as_list(options.get("reads", ())))
        self.interactive = options.get("interactive", True)
        self.workbench = options.get("workbench", False)
        self.paging = {slug.upper(): paging for slug, paging in options.get("paging", {}).items()}
        self.limits = options.get("limits") or Limits()
        prompt = options.get("system_prompt")
        self.system_prompt = prompt.text if isinstance(prompt, SystemMessage) else prompt
        response_format = options.get("response_format")
        self.response_format = None if response_format is None else ResponseFormat(response_format)

        if iscoroutinefunction(self.writes) or not (callable(self.writes) or self.writes in VERDICTS):
            raise SetupError(f'writes= takes "ask", "allow", "deny" or a function (not async), not {self.writes!r}.')
        if not all(isinstance(paging, Paging) for paging in self.paging.values()):
            raise SetupError('paging= maps slugs to Paging, as in {"SLUG": Paging(style="cursor", param="after")}.')

        middleware = options.get("middleware", ())
        check_middleware(middleware)
        self.model_hooks, self.tool_hooks = Hooks(middleware, "wrap_model_call"), Hooks(middleware, "wrap_tool_call")
        self.tools = _own_tools([*options.get("tools", ()), *(t for m in middleware for t in getattr(m, "tools", ()))])
        self.tool_infos = {name: _describe(tool) for name, tool in self.tools.items()}

        self.can_search = True
        """False for a template whose tools are named by the program."""
        self.worker = uuid.uuid4().hex
        self.warned_of_store = False
        self.memory_store: Callable[[str], BaseStore] = cached(LRUCache(MAX_JOURNALS_IN_MEMORY), lock=threading.Lock())(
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


def as_list(names: Collection[str]) -> list[str]:
    """One string is one name, not a list of letters."""
    return [names] if isinstance(names, str) else list(names)


def _chat_model(model: Any) -> Any:
    if isinstance(model, str):
        try:
            from langchain.chat_models import init_chat_model

            return init_chat_model(model)
        except Exception as error:
            raise SetupError(
                f'The model "{model}" could not be made: {error}\nName it as "provider:name", install `langchain` and '
                "the provider's package, and set the provider's key; or pass a chat model object."
            ) from error
    if not hasattr(model, "bind_tools") or getattr(type(model), "bind_tools", None) is BaseChatModel.bind_tools:
        raise SetupError(f"{type(model).__name__} cannot call tools. Pass a chat model that implements bind_tools.")
    return model


def _own_tools(tools: Sequence[BaseTool | Callable[..., Any]]) -> dict[str, BaseTool]:
    by_name: dict[str, BaseTool] = {}
    for each in tools:
        if not isinstance(each, BaseTool) and not callable(each):
            raise SetupError(
                f"tools= takes LangChain tools or functions, not {each!r}. Composio's are found by search."
            )
        tool = each if isinstance(each, BaseTool) else make_tool(each)
        if tool.name in by_name or tool.name in BUILTIN_TOOLS:
            raise SetupError(f"There is already a tool named {tool.name}. Rename yours.")
        by_name[tool.name] = tool
    return by_name


def _describe(tool: BaseTool) -> ToolInfo:
    return ToolInfo(tool.name, "", tool.description, convert_to_openai_tool(tool)["function"]["parameters"])
