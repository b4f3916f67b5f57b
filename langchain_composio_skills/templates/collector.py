"""One read, paged to the end, with no model."""

from typing import Annotated, Any, Unpack

from typing_extensions import TypedDict

from langchain_composio_skills.errors import SetupError
from langchain_composio_skills.graph import Agent, compile_graph, routes_with, wire
from langchain_composio_skills.nodes.protocol import begin, waiting_work
from langchain_composio_skills.nodes.run import Run
from langchain_composio_skills.options import AgentOptions, Settings
from langchain_composio_skills.state import Clearable, SkillOutput, SkillState
from langchain_composio_skills.text import Json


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
    refusing: AgentOptions = {**options, "writes": "deny"}
    settings = Settings(None, can_search=False, **refusing)
    routes = {request: ("connect", "finish"), **routes_with(execute_steps, can_search=False)}
    graph = wire(settings, routes, (CollectorState, CollectorInput, SkillOutput))
    return compile_graph(graph, options, "composio_collector")


def request(run: Run) -> str:
    state: Any = run.state
    slug, arguments = state.get("tool"), state.get("arguments") or {}
    if not isinstance(slug, str) or not slug.strip() or not isinstance(arguments, dict):
        raise SetupError('The collector takes {"tool": "GMAIL_FETCH_EMAILS", "arguments": {...}}.')
    begin(run)
    run.update |= {"tool": None, "arguments": None}
    engine, slug = run.engine, slug if slug in run.settings.tools else slug.strip().upper()
    engine.load_named([slug])
    step = engine.submit({"tool": slug, "arguments": arguments, "fetch": "all"})
    engine.prepare()  # before anyone is asked to sign in
    if step.write:
        error = f"the collector only reads, and {slug} counts as a write; if it is a read, name it in reads="
        engine.refuse(step, "blocked", error, "denied")
    return "connect" if engine.make_ready() else "finish"


def execute_steps(run: Run) -> str:
    if route := waiting_work(run):
        return route
    if result := run.engine.results.by_id.get(next(iter(run.engine.ledger.steps))):
        got = f"{len(result['items']):,} items in {result['pages']:,} pages" if "items" in result else "one record"
        run.answer(f"Collected {got} from {result['tool']}.")
    return "finish"
