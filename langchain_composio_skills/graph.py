"""The wiring. Besides the routes drawn here, any node goes to `finish` when the task must stop."""

from typing import Any, Unpack

from langgraph.graph import END, START, StateGraph
from langgraph.graph.state import CompiledStateGraph

from langchain_composio_skills import compat
from langchain_composio_skills.adapter.tracing import STEP_POLICY
from langchain_composio_skills.errors import SetupError
from langchain_composio_skills.nodes import protocol
from langchain_composio_skills.nodes.node import Node, NodeAdapter, SkillGraph
from langchain_composio_skills.options import AgentOptions, GraphOptions, Settings
from langchain_composio_skills.state import SkillContext, SkillInput, SkillOutput, SkillState

Routes = dict[Node, tuple[str, ...]]
ROUTES: Routes = {
    protocol.search: ("branch_on_skill", "execute_steps", "finish"),
    protocol.branch_on_skill: ("connect", "tool_search"),
    protocol.tool_search: ("branch_on_skill",),
    protocol.connect: ("schema_load", "wait_for_connection", "tool_search"),
    protocol.wait_for_connection: ("connect",),
    protocol.schema_load: ("execute_steps", "tool_search"),
    protocol.execute_steps: (
        "approve",
        "finish",
        "search",
        "tool_search",
        "connect",
        "schema_load",
        "paginate",
        "execute_steps",
    ),
    protocol.approve: ("call_tools", "approve"),
    protocol.call_tools: ("paginate", "execute_steps", "call_tools"),
    protocol.paginate: ("paginate", "execute_steps", "call_tools"),
    protocol.finish: (END,),
}

Builder = StateGraph[Any, Any, Any, Any]
Agent = CompiledStateGraph[Any, Any, Any, Any]


def build_skill_graph(model: Any, **options: Unpack[GraphOptions]) -> Builder:
    """The skill graph, not yet compiled, for you to extend. See `create_skill_agent`."""
    if misplaced := options.keys() & {"name", "checkpointer", "store"}:
        raise SetupError(f"Pass {', '.join(sorted(misplaced))} to .compile(), or use create_skill_agent.")
    return wire(Settings(required(model), **options))


def create_skill_agent(model: Any, **options: Unpack[AgentOptions]) -> Agent:
    """An agent that finds Composio tools for a request, follows their skill, and reports how far it got.

    Args:
        model: A chat model that can call tools, or `"provider:name"` if `langchain` is installed.
        **options: Those of `AgentOptions`, such as `composio`, `writes`, `checkpointer` and `store`.

    Raises:
        SetupError: An option is wrong. A missing key or user is raised by the run, before anything is sent.
    """
    return compile_graph(wire(Settings(required(model), **options)), options, "composio_skills")


def wire(
    settings: Settings,
    routes: Routes = ROUTES,
    schemas: tuple[Any, Any, Any] = (SkillState, SkillInput, SkillOutput),
    renamed: dict[str, str] | None = None,
) -> Builder:
    """A graph that begins at the first node of `routes`. `schemas` are its state, input and output.

    `renamed` sends a route elsewhere, for a template that lacks the node.
    """
    graph: Builder = StateGraph(schemas[0], SkillContext, input_schema=schemas[1], output_schema=schemas[2])
    for node, destinations in routes.items():
        adapter = NodeAdapter(node, settings, renamed or {})
        graph.add_node(node.__name__, adapter, destinations=destinations, trace_policy=STEP_POLICY)
    return graph.add_edge(START, next(iter(routes)).__name__)


def routes_with(hub: Node, *more: str, can_search: bool) -> Routes:
    """For a template: the agent's routes with its own `execute_steps`, which may also go to `more`."""
    left_out = () if can_search else ("search", "branch_on_skill", "tool_search")
    routes = {
        hub if node is protocol.execute_steps else node: to
        for node, to in ROUTES.items()
        if node.__name__ not in left_out
    }
    routes[hub] += more
    return {node: tuple(name for name in to if name not in left_out) for node, to in routes.items()}


def required(model: Any) -> Any:
    if model is None:
        raise SetupError('A model is needed: pass a chat model, or "provider:name".')
    return model


def compile_graph(graph: Builder, options: AgentOptions, name: str) -> Agent:
    compiled = graph.compile(options.get("checkpointer"), store=options.get("store"), name=options.get("name") or name)
    return compat.recast(compiled, SkillGraph)
