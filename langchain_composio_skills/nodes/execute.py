"""The nodes that run steps: `execute_steps`, `approve`, `call_tools` and `paginate`."""

from langchain_composio_skills.nodes.run import Run

_NODES = {"connect": "connect", "load": "schema_load", "ask": "approve", "send": "approve", "page": "paginate"}


def execute_steps(run: Run) -> str:
    """The hub. It gives the model a turn once nothing of the last one is left to do."""
    if route := waiting_work(run):
        return route
    for query in run.engine.plans.live:
        query["started"] = True
    return "finish" if run.model.take_turn() else waiting_work(run) or "execute_steps"


def approve(run: Run) -> str:
    """Ask a person whatever must be asked before the steps are sent, one question at a time."""
    if question := run.engine.question():
        run.ask(question)
    return "approve" if run.engine.next() == "ask" else "call_tools"


def call_tools(run: Run) -> str:
    run.engine.send()
    return _after_sending(run)


def paginate(run: Run) -> str:
    """Follow pages without the model, several to a step, so that a killed run resumes near where it was."""
    run.engine.send(further_pages=True)
    return _after_sending(run)


def waiting_work(run: Run) -> str | None:
    """The node for the work that is waiting: steps first, then searches."""
    if work := run.engine.next():
        return _NODES[work]
    plans = run.engine.plans
    return "tool_search" if plans.must_search_again() else "search" if plans.wanted("auto") else None


def _after_sending(run: Run) -> str:
    return {"send": "call_tools", "page": "paginate"}.get(run.engine.next() or "", "execute_steps")
