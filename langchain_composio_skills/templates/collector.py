"""One read, paged to the end, with no model."""

from typing import Annotated, Any, Unpack

from langchain_core.messages import AIMessage, message_to_dict
from langgraph.graph import START, StateGraph
from typing_extensions import TypedDict

from langchain_composio_skills.calls import record
from langchain_composio_skills.calls.check import check
from langchain_composio_skills.errors import SetupError
from langchain_composio_skills.graph import Agent, Builder, compile_graph
from langchain_composio_skills.model.toolbox import extra_name
from langchain_composio_skills.nodes.execute_steps import dispatch
from langchain_composio_skills.options import AgentOptions, Settings
from langchain_composio_skills.runtime.node import add_nodes
from langchain_composio_skills.runtime.run import Run
from langchain_composio_skills.schemas import compile_schema
from langchain_composio_skills.state import Clearable, Json, SkillContext, SkillOutput, SkillState
from langchain_composio_skills.task import catalog, start
from langchain_composio_skills.templates.named import ROUTES_WITHOUT_SEARCH, load_named


class CollectorInput(TypedDict, total=False):
    tool: Annotated[str | None, Clearable]
    arguments: Annotated[Json | None, Clearable]


class CollectorState(SkillState, CollectorInput, total=False):
    pass


def create_collector(**options: Unpack[AgentOptions]) -> Agent:
    """A graph from `{"tool": slug, "arguments": {...}}` to every item of that list. It refuses writes.

    The list is `skill_results[skill_calls[0]["id"]]`. Among the arguments, `fetch` may ask for only so many items, and
    `account` picks one of several.
    """
    settings = Settings(None, **options)
    settings.writes, settings.can_search = "deny", False
    routes = {step: to for step, to in ROUTES_WITHOUT_SEARCH.items() if step.__name__ != "execute_steps"}
    routes |= {request: ("connect",), execute_steps: ("approve", "connect", "finish")}
    graph: Builder = StateGraph(CollectorState, SkillContext, input_schema=CollectorInput, output_schema=SkillOutput)
    add_nodes(graph, settings, routes)
    return compile_graph(graph.add_edge(START, "request"), options, "composio_collector")


def request(run: Run) -> str:
    state: Any = run.state
    slug, arguments = state.get("tool"), state.get("arguments") or {}
    if not isinstance(slug, str) or not slug.strip() or not isinstance(arguments, dict):
        raise SetupError('The collector takes {"tool": "GMAIL_FETCH_EMAILS", "arguments": {...}}.')
    start.begin(run)
    run.update |= {"tool": None, "arguments": None}
    slug = slug if slug in run.settings.tools else slug.strip().upper()
    load_named(run, [slug])
    fetch = extra_name("fetch", compile_schema(run.thread["tools"][slug]["schema"]).parameters)
    record.queue(run, slug, {fetch: "all", **arguments})
    if not catalog.reads(run, slug):
        error = f"the collector only reads, and {slug} counts as a write; if it is a read, name it in reads="
        record.refuse(run, run.task["pending"][0], "blocked", error)
    for call in run.task["pending"]:
        check(run, call)  # before anyone is asked to sign in
    return "connect"


def execute_steps(run: Run) -> str:
    if route := dispatch(run):
        return route
    if result := run.results.get(run.calls[0]["id"]):
        got = f"{len(result['items']):,} items in {result['pages']:,} pages" if "items" in result else "one record"
        run.task["answer"] = message_to_dict(AIMessage(f"Collected {got} from {result['tool']}."))
    return "finish"
