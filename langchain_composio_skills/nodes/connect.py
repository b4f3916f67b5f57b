"""`connect` makes sign-in links, and `wait_for_connection` waits, so that resuming makes no new link."""

from collections.abc import Iterable
from functools import partial

from langchain_core.messages import HumanMessage

from langchain_composio_skills import prompts
from langchain_composio_skills.answers import ConnectionAnswer
from langchain_composio_skills.model import transcript
from langchain_composio_skills.model.builtin import builtin
from langchain_composio_skills.model.client import call_model
from langchain_composio_skills.model.turn import report_mismatch
from langchain_composio_skills.nodes.branch_on_skill import after_review
from langchain_composio_skills.nodes.schema_load import load
from langchain_composio_skills.runtime.pauses import ask
from langchain_composio_skills.runtime.run import Run, Stop
from langchain_composio_skills.skills.plan import Query, needed_toolkits
from langchain_composio_skills.state import Json
from langchain_composio_skills.task import catalog


def connect(run: Run) -> str:
    if not unconnected(run):
        return "schema_load"
    # Nobody is asked to sign in for a tool that does not exist, or for a plan that the model would reject.
    load(run)
    refresh(run, [name for name in unconnected(run) if "active" not in run.thread["toolkits"].get(name, {})])
    if route := after_review(run) or _review(run):
        return route
    _make_links(run, unconnected(run))
    if not (links := _links(run)):
        return "schema_load"
    if not run.can_pause:
        where = "; ".join(f"{link['toolkit']} at {link['url']}" for link in links)
        raise Stop(f"Sign in, then run the task again: {where}", "needs_connection")
    return "wait_for_connection"


def wait_for_connection(run: Run) -> str:
    names = unconnected(run)
    answer = ask(run, {"type": "connection_required", "connections": _links(run)}, ConnectionAnswer)
    if answer and answer.action == "decline":
        raise Stop(f"The sign-in to {', '.join(names)} was declined.")
    refresh(run, names)  # never taken on trust
    return "connect"


def unconnected(run: Run) -> list[str]:
    """Toolkits that the queued calls, or a plan that is about to start, need and are not known to have."""
    names = run.task["to_connect"] + [catalog.toolkit_of(run, call["tool"]) for call in run.task["pending"]]
    names += [name for query in run.live if not query["started"] for name in _needs(run, query)]
    return [name for name in dict.fromkeys(names) if name and not run.thread["toolkits"].get(name, {}).get("active")]


def refresh(run: Run, names: list[str]) -> None:
    """Look up whether the user has signed in."""
    for name, active in run.meta.connections(names).items():
        run.thread["toolkits"].setdefault(name, {})["active"] = active


def _needs(run: Run, query: Query) -> list[str]:
    return needed_toolkits(query, partial(catalog.toolkit_of, run))


def _review(run: Run) -> str | None:
    missing = unconnected(run)
    plans = [q for q in run.live if q["has_skill"] and not q["reviewed"] and set(_needs(run, q)) & set(missing)]
    if not plans:
        return None
    question = HumanMessage(prompts.REVIEW.format(toolkits=", ".join(missing)))
    message = call_model(run, [*transcript.prompt(run), question], [builtin("report_mismatch")], stream=False)
    for query in run.live:
        query["reviewed"] = True
    for call in message.tool_calls:
        if call["name"] == "report_mismatch" and (open_plans := [q for q in plans if q["stage"] == "live"]):
            report_mismatch(run, call["args"], open_plans)
    return after_review(run)


def _make_links(run: Run, names: Iterable[str]) -> None:
    toolkits = run.thread["toolkits"]
    stale = {name: toolkits[name].pop("stale", False) for name in names}
    for afresh in sorted(set(stale.values())):
        for name, result in run.meta.connect([n for n in stale if stale[n] == afresh], afresh=afresh).items():
            if "error" in result:
                raise Stop(f"{name} could not be connected: {result['error']}")
            if "url" in result:
                toolkits[name]["url"] = result["url"]
            else:
                toolkits[name]["active"] = True


def _links(run: Run) -> list[Json]:
    return [{"toolkit": name, "url": run.thread["toolkits"][name]["url"]} for name in unconnected(run)]
