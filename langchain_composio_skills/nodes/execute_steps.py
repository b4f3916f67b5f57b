"""`execute_steps`: the hub. It gives the model a turn once nothing of the last one is left to do."""

from langchain_composio_skills.calls.check import check
from langchain_composio_skills.model.turn import take_turn
from langchain_composio_skills.nodes.branch_on_skill import after_review
from langchain_composio_skills.nodes.connect import unconnected
from langchain_composio_skills.runtime.run import Run
from langchain_composio_skills.task import catalog


def execute_steps(run: Run) -> str:
    if route := dispatch(run):
        return route
    for query in run.live:
        query["started"] = True
    take_turn(run)
    return "finish" if run.task["answer"] else dispatch(run) or "execute_steps"


def dispatch(run: Run) -> str | None:
    """The node for the work that is waiting: calls first, then searches."""
    if run.task["pending"] and unconnected(run):
        return "connect"
    if run.task["to_load"]:
        return "schema_load"
    for call in [call for call in run.task["pending"] if call["stage"] == "new"]:
        check(run, call)
    if run.task["pending"]:
        return "approve"
    return after_review(run) or ("search" if catalog.wanted(run, "auto") else None)
