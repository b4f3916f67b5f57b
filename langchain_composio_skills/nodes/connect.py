"""`connect` makes sign-in links, and `wait_for_connection` waits, so that resuming makes no new link."""

from langchain_composio_skills.nodes.run import Run
from langchain_composio_skills.nodes.search import schema_load


def connect(run: Run) -> str:
    engine = run.engine
    if not engine.unconnected():
        return "schema_load"
    # Nobody is asked to sign in for a tool that does not exist, or for a plan that the model would reject.
    if schema_load(run) == "tool_search":
        return "tool_search"
    engine.connections.look_up(engine.unconnected())
    if run.settings.model:
        run.model.review_plans(engine.unconnected())
    if engine.plans.must_search_again():
        return "tool_search"
    if not (question := engine.sign_in()):
        return "schema_load"
    if not run.services.can_ask:
        raise question.unattended
    return "wait_for_connection"


def wait_for_connection(run: Run) -> str:
    run.ask(run.engine.connections.question(run.engine.unconnected()))
    return "connect"
