"""Read-only agents over several sources, then a writer that has only the tools that the program names.

The readers see the apps' text and cannot write; the writer can write and cannot search. So text planted in a source can
sway what the digest says, and the arguments of the named tools, but can reach no other tool.
"""

from collections.abc import Collection, Sequence
from typing import Annotated, Any, Unpack

from langchain_core.messages import HumanMessage
from langchain_core.runnables import Runnable, RunnableConfig
from langgraph.graph import START, StateGraph
from langgraph.types import Command, Send

from langchain_composio_skills.errors import SetupError
from langchain_composio_skills.graph import Agent, Builder, compile_graph, create_skill_agent, required
from langchain_composio_skills.model.transcript import view
from langchain_composio_skills.nodes import execute_steps as agent_steps
from langchain_composio_skills.nodes.search import require_request
from langchain_composio_skills.options import AgentOptions, Settings, as_list
from langchain_composio_skills.results import fence
from langchain_composio_skills.runtime.node import add_nodes
from langchain_composio_skills.runtime.run import Run, Stop
from langchain_composio_skills.runtime.tracing import STEP_POLICY
from langchain_composio_skills.state import Json, SkillContext, SkillInput, SkillOutput, SkillState
from langchain_composio_skills.task import catalog, start
from langchain_composio_skills.templates.named import ROUTES_WITHOUT_SEARCH, load_named

READER_PROMPT = 'You only read. Get all that is asked for (fetch="all" for a whole list), then sum it up briefly.'


def _gather(reports: list[Json], new: list[Json] | None) -> list[Json]:
    return [] if new is None else [*reports, *new]


class DigestState(SkillState, total=False):
    skill_sources: list[str]
    """Still to be read."""
    skill_reports: Annotated[list[Json], _gather]


def create_digest(
    model: Any, *, sources: Sequence[str], deliver: Collection[str] = (), **options: Unpack[AgentOptions]
) -> Agent:
    """A graph that reads every source in parallel, then does what the input message says with what was read.

    Args:
        model: Plays the readers and the writer.
        sources: One request per source, such as "All open bugs in the GitHub repository acme/api".
        deliver: The slugs of the only Composio tools that the writer has. With none, the digest is the answer.
        **options: As for `create_skill_agent`. `writes`, `tools` and `response_format` apply to the writer alone.
    """
    requests, slugs = as_list(sources), [slug.strip().upper() for slug in as_list(deliver)]
    if not requests or not all(isinstance(request, str) and request.strip() for request in requests):
        raise SetupError('sources= takes one or more requests, as in sources=["Unread email in Gmail"].')
    settings = Settings(required(model), **options)
    settings.can_search = False
    reading: AgentOptions = {**options, "name": "reader", "checkpointer": None, "system_prompt": READER_PROMPT}
    reading |= {"writes": "deny", "tools": (), "workbench": False, "response_format": None}
    reader = create_skill_agent(settings.model, **reading)

    def prepare(run: Run) -> str:
        start.begin(run)
        require_request(run)
        load_named(run, slugs)
        # Signing in comes first, so that a missing connection cannot leave the delivery half done.
        run.task["to_connect"] = [catalog.toolkit_of(run, slug) for slug in slugs]
        run.update |= {"skill_sources": requests, "skill_reports": None}
        return "connect"

    routes = {step: to for step, to in ROUTES_WITHOUT_SEARCH.items() if step is not agent_steps.execute_steps}
    routes[execute_steps] = ("read_source", *ROUTES_WITHOUT_SEARCH[agent_steps.execute_steps])
    graph: Builder = StateGraph(DigestState, SkillContext, input_schema=SkillInput, output_schema=SkillOutput)
    add_nodes(graph, settings, {prepare: ("connect",), brief_writer: ("execute_steps",), **routes})
    graph.add_node("read_source", _Source(reader), trace_policy=STEP_POLICY)
    graph.add_edge(START, "prepare").add_edge("read_source", "brief_writer")
    return compile_graph(graph, options, "composio_digest")


def execute_steps(run: Run) -> str | list[Send]:
    """Send the readers out, the first time; from then on, the writer's turns."""
    state: Any = run.state
    if not state["skill_sources"]:
        route = agent_steps.execute_steps(run)
        delivery = {slug for slug in run.thread["bound"] if catalog.toolkit_of(run, slug)}
        if route == "finish" and delivery and delivery.isdisjoint(call["tool"] for call in run.calls):
            run.task["gaps"].append("The writer called none of its tools, so nothing was delivered.")
        return route
    run.update["skill_sources"], run.task["to_connect"] = [], []
    return [Send("read_source", {"request": each, "user_id": run.thread["owner"]}) for each in state["skill_sources"]]


class _Source(Runnable[Any, Command[Any]]):
    """Runs a reader. A `RunnableLambda` would trace its results once more."""

    def __init__(self, reader: Agent) -> None:
        self.name, self._reader = "read_source", reader

    def invoke(self, input: Json, config: RunnableConfig | None = None, **kwargs: Any) -> Command[Any]:
        return _report(input, self._reader.invoke(_request(input), config, context={"user_id": input["user_id"]}))

    async def ainvoke(self, input: Json, config: RunnableConfig | None = None, **kwargs: Any) -> Command[Any]:
        output = await self._reader.ainvoke(_request(input), config, context={"user_id": input["user_id"]})
        return _report(input, output)


def _request(source: Json) -> Json:
    return {"messages": [HumanMessage(source["request"])]}


def _report(source: Json, output: Any) -> Command[Any]:
    report = {key: output[f"skill_{key}"] for key in ("status", "reason", "calls", "results")}
    report |= {"request": source["request"], "answer": str(output["messages"][-1].text)}
    return Command(update={"skill_reports": [report]})


def brief_writer(run: Run) -> str:
    """Hand the readers' answers and results to the writer, or stop before any write if a source could not be read."""
    state: Any = run.state
    reports = state["skill_reports"]
    run.update["skill_reports"] = None
    budget = max(300, run.limits.result_tokens // max(1, sum(len(report["results"]) for report in reports)))
    for report in reports:
        ids = _adopt(run, report)
        shown = [view(run, id_, budget) for id_ in ids]
        run.task["news"].append("\n".join([f"Source: {report['request']}", fence(report["answer"]), *shown]))
        if report["status"] != "completed" or not ids:
            run.task["gaps"].append(f'Source "{report["request"]}": {report["reason"] or "nothing was read."}')
    if waiting := [report for report in reports if report["status"].startswith("needs_")]:
        raise Stop("A source could not be read, so nothing was written.", waiting[0]["status"])
    if not any(report["results"] for report in reports):
        raise Stop("No source could be read, so nothing was written.")
    return "execute_steps"


def _adopt(run: Run, report: Json) -> list[str]:
    """Take a reader's successful calls and its results into this task, under new ids."""
    ids = {old: run.new_id() for old in report["results"]}
    for old, result in report["results"].items():
        run.keep(ids[old], result)
    for call in report["calls"]:
        old, dot, row = call["id"].partition(".")
        if call["outcome"] == "ok" and old in ids:
            run.calls.append({**call, "id": f"{ids[old]}{dot}{row}"})  # type: ignore[typeddict-item]
            run.task["marks"][run.calls[-1]["id"]] = {"turn": 0, "key": None}
    run.task["first_id"] = run.thread["next_id"]  # as with an earlier task's lists, acting on a short one is noticed
    return list(ids.values())
