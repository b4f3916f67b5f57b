"""The wiring. Besides the routes drawn here, any node goes to `finish` when the task must stop."""

from typing import Any, Unpack

from langgraph.graph import END, START, StateGraph
from langgraph.graph.state import CompiledStateGraph

from langchain_composio_skills.errors import SetupError
from langchain_composio_skills.nodes.node import Node, add_nodes, adjust
from langchain_composio_skills.nodes.protocol import (
    approve,
    branch_on_skill,
    call_tools,
    connect,
    execute_steps,
    finish,
    paginate,
    schema_load,
    search,
    tool_search,
    wait_for_connection,
)
from langchain_composio_skills.options import AgentOptions, GraphOptions, Settings
from langchain_composio_skills.state import SkillContext, SkillInput, SkillOutput, SkillState

ROUTES: dict[Node, tuple[str, ...]] = {
    search: ("branch_on_skill", "execute_steps", "finish"),
    branch_on_skill: ("connect", "tool_search"),
    tool_search: ("branch_on_skill",),
    connect: ("schema_load", "wait_for_connection", "tool_search"),
    wait_for_connection: ("connect",),
    schema_load: ("execute_steps", "tool_search"),
    execute_steps: (
        "approve",
        "finish",
        "search",
        "tool_search",
        "connect",
        "schema_load",
        "paginate",
        "execute_steps",
    ),
    approve: ("call_tools", "approve"),
    call_tools: ("paginate", "execute_steps", "call_tools"),
    paginate: ("paginate", "execute_steps", "call_tools"),
    finish: (END,),
}

Builder = StateGraph[Any, Any, Any, Any]
Agent = CompiledStateGraph[Any, Any, Any, Any]


def build_skill_graph(model: Any, **options: Unpack[GraphOptions]) -> Builder:
    """The skill graph, not yet compiled, for you to extend. See `create_skill_agent`."""
    if misplaced := options.keys() & {"name", "checkpointer", "store"}:
        raise SetupError(f"Pass {', '.join(sorted(misplaced))} to .compile(), or use create_skill_agent.")
    return _wire(Settings(required(model), **options))


def create_skill_agent(model: Any, **options: Unpack[AgentOptions]) -> Agent:
    """An agent that finds Composio tools for a request, follows their skill, and reports how far it got.

    Args:
        model: A chat model that can call tools, or `"provider:name"` if `langchain` is installed.
        **options: `composio`, `session`, `user_id`, `writes`, `reads`, `interactive`, `workbench`, `tools`,
            `middleware`, `paging`, `judge_model`, `files`, `limits`, `timezone`, `caveats`, `system_prompt`,
            `response_format`, `name`, `checkpointer` and `store`.

    Raises:
        SetupError: An option is wrong. A missing key or user is raised by the run, before anything is sent.
    """
    return compile_graph(_wire(Settings(required(model), **options)), options, "composio_skills")


def _wire(settings: Settings) -> Builder:
    graph: Builder = StateGraph(SkillState, SkillContext, input_schema=SkillInput, output_schema=SkillOutput)
    add_nodes(graph, settings, ROUTES)
    return graph.add_edge(START, "search")


def routes_with(hub: Node, *more: str, can_search: bool) -> dict[Node, tuple[str, ...]]:
    """For a template: the agent's routes with its own `execute_steps`, which may also go to `more`."""
    left_out = () if can_search else ("search", "branch_on_skill", "tool_search")
    routes = {
        hub if node is execute_steps else node: to for node, to in ROUTES.items() if node.__name__ not in left_out
    }
    routes[hub] += more
    return {node: tuple(name for name in to if name not in left_out) for node, to in routes.items()}


def required(model: Any) -> Any:
    if model is None:
        raise SetupError('A model is needed: pass a chat model, or "provider:name".')
    return model


def compile_graph(graph: Builder, options: AgentOptions, name: str) -> Agent:
    compiled = graph.compile(options.get("checkpointer"), store=options.get("store"), name=options.get("name") or name)
    return adjust(compiled)
