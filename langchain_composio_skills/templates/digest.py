"""Read-only agents over several sources, then a writer that has only the tools that the program names.

The readers see the apps' text and cannot write; the writer can write and cannot search. So text planted in a source can
sway what the digest says, and the arguments of the named tools, but can reach no other tool.
"""

from collections.abc import Collection, Sequence
from typing import Annotated, Any, Unpack

from langchain_core.messages import HumanMessage
from langchain_core.runnables import Runnable, RunnableConfig
from langchain_core.runnables.config import patch_config
from langgraph.types import Command, Send

from langchain_composio_skills.adapter.tracing import STEP_POLICY
from langchain_composio_skills.engine import Stop
from langchain_composio_skills.engine.recovery import adopt
from langchain_composio_skills.engine.shortfalls import shortfall
from langchain_composio_skills.errors import SetupError
from langchain_composio_skills.graph import (
    Agent,
    compile_graph,
    create_skill_agent,
    required,
    routes_with,
    wire,
)
from langchain_composio_skills.nodes import protocol
from langchain_composio_skills.nodes.protocol import begin, require_request
from langchain_composio_skills.nodes.run import Run
from langchain_composio_skills.options import AgentOptions, Settings, as_list
from langchain_composio_skills.results import fence
from langchain_composio_skills.state import SkillInput, SkillOutput, SkillState
from langchain_composio_skills.text import Json
from langchain_composio_skills.turn.chat import spend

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
    settings = Settings(required(model), can_search=False, **options)
    reading: AgentOptions = {**options, "name": "reader", "checkpointer": None, "system_prompt": READER_PROMPT}
    reading |= {"writes": "deny", "tools": (), "workbench": False, "response_format": None}
    reader = create_skill_agent(settings.model, **reading)

    def prepare(run: Run) -> str:
        begin(run)
        require_request(run)
        run.engine.load_named(slugs)
        run.engine.connect_first(slugs)  # so that a missing connection cannot leave the delivery half done
        run.update |= {"skill_sources": requests, "skill_reports": None}
        return "connect"

    routes = routes_with(execute_steps, "read_source", can_search=False)
    routes = {prepare: ("connect",), brief_writer: ("execute_steps",), **routes}
    graph = wire(settings, routes, (DigestState, SkillInput, SkillOutput))
    graph.add_node("read_source", _Source(reader), trace_policy=STEP_POLICY).add_edge("read_source", "brief_writer")
    return compile_graph(graph, options, "composio_digest")


def execute_steps(run: Run) -> str | list[Send]:
    """Send the readers out, the first time; from then on, the writer's turns."""
    state: Any = run.state
    engine = run.engine
    if not state["skill_sources"]:
        route = protocol.execute_steps(run)
        delivery = {slug for slug in engine.catalog.bound if engine.catalog.toolkit_of(slug)}
        if route == "finish" and delivery and delivery.isdisjoint(call["tool"] for call in engine.ledger.calls()):
            reason = "The writer called none of its tools, so nothing was delivered."
            engine.add_gap(shortfall("not_delivered", "The digest was written, but nothing was delivered.", reason))
        return route
    run.update["skill_sources"] = []
    engine.connect_first([])
    return [Send("read_source", {"request": each, "user_id": run.owner()}) for each in state["skill_sources"]]


class _Source(Runnable[Any, Command[Any]]):
    """Runs a reader. A `RunnableLambda` would trace its results once more."""

    def __init__(self, reader: Agent) -> None:
        self.name, self._reader = "read_source", reader

    def invoke(self, input: Json, config: RunnableConfig | None = None, **kwargs: Any) -> Command[Any]:
        return _report(input, self._reader.invoke(**_asking(input, config)))

    async def ainvoke(self, input: Json, config: RunnableConfig | None = None, **kwargs: Any) -> Command[Any]:
        return _report(input, await self._reader.ainvoke(**_asking(input, config)))


def _asking(source: Json, config: RunnableConfig | None) -> Json:
    """A reader inherits the run's context, which need not name the user. Releases 0.2 and 0.3 saved one instead."""
    config = patch_config(config, configurable={"user_id": source.get("context", source)["user_id"]})
    return {"input": {"messages": [HumanMessage(source["request"])]}, "config": config}


def _report(source: Json, output: Any) -> Command[Any]:
    report = {key: output[f"skill_{key}"] for key in ("status", "reason", "calls", "results", "usage")}
    report |= {"request": source["request"], "answer": str(output["messages"][-1].text)}
    return Command(update={"skill_reports": [report]})


def brief_writer(run: Run) -> str:
    """Hand the readers' answers and results to the writer, or stop before any write if a source could not be read."""
    state: Any = run.state
    reports = state["skill_reports"]
    run.update["skill_reports"] = None
    engine, limits = run.engine, run.settings.rules.limits
    budget = max(300, limits.result_tokens // max(1, sum(len(report["results"]) for report in reports)))
    for report in reports:
        ids = adopt(engine.records, report["calls"], report["results"])
        spend(run.chat, report.get("usage", {}))
        shown = [run.turn.writer.view(id_, budget) for id_ in ids]
        run.tell_model("\n".join([f"Source: {report['request']}", fence(report["answer"]), *shown]))
        if report["status"] != "completed" or not ids:
            source, reason = f'Source "{report["request"]}"', report["reason"] or "nothing was read."
            # A reader's reason for stopping at a sign-in is the link itself.
            text = reason if report["status"] == "needs_connection" else "what was read of it is incomplete."
            engine.add_gap(shortfall("source", f"{source}: {text}", f"{source}: {reason}"))
    if waiting := [report for report in reports if report["status"].startswith("needs_")]:
        raise Stop("source", "A source could not be read, so nothing was written.", status=waiting[0]["status"])
    if not any(report["results"] for report in reports):
        raise Stop("source", "No source could be read, so nothing was written.")
    return "execute_steps"
