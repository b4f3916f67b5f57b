"""The nodes, in the protocol's order. Each does one piece of work on a `Run`, and gives the name of the next."""

from typing import cast

from langchain_core.messages import AIMessage, messages_from_dict
from langgraph.graph import END

from langchain_composio_skills.adapter.identity import task_key
from langchain_composio_skills.nodes.run import Run
from langchain_composio_skills.nodes.start import begin, require_request

_NODE_FOR = {"connect": "connect", "load": "schema_load", "ask": "approve", "send": "approve", "page": "paginate"}


def search(run: Run) -> str:
    """Begin a task with the given queries or the model's, or make a further search that the model asked for."""
    if not _is_further_search(run):
        begin(run)
        if not run.engine.plans.queries:
            require_request(run)
            if run.model.take_turn():
                return "finish"
            if run.engine.ledger.open_steps() or not run.engine.plans.queries:
                return "execute_steps"
    return ask_composio(run, "auto")


def branch_on_skill(run: Run) -> str:
    """For each query: a skill came, only tools came, or the result does not match."""
    run.engine.plans.branch()
    return "tool_search" if run.engine.plans.must_search_again() else "connect"


def tool_search(run: Run) -> str:
    """Ask again, for tools and no plan, where a result did not match."""
    return ask_composio(run, "tool_search")


def connect(run: Run) -> str:
    """Make sign-in links. The next node waits, so that resuming makes no new link."""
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


def schema_load(run: Run) -> str:
    """Fetch the schemas that are needed and missing, in one batch, and bind their tools."""
    run.tell_model(*(f"{slug} {fault}." for slug, fault in run.engine.load().items()))
    return "tool_search" if run.engine.plans.must_search_again() else "execute_steps"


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
    return "approve" if run.engine.make_ready() == "ask" else "call_tools"


def call_tools(run: Run) -> str:
    run.engine.send()
    return _after_sending(run)


def paginate(run: Run) -> str:
    """Follow pages without the model, several to a step, so that a killed run resumes near where it was."""
    run.engine.send(further_pages=True)
    return _after_sending(run)


def finish(run: Run) -> str:
    """No model call: the final message, and a status computed from the ledger."""
    chat = run.chat
    # The answer keeps its id, so that a stream that has had its tokens does not get it again.
    answer = cast("AIMessage", messages_from_dict([chat["answer"]])[0]) if chat["answer"] else AIMessage("")
    if added := run.conclude(str(answer.text)):
        answer = AIMessage("\n\n".join(filter(None, [answer.text, added])), usage_metadata=answer.usage_metadata)
    run.update["messages"] = [answer.model_copy(update={"name": run.settings.name})]
    chat["transcript"], chat["answer"] = [], None
    return END


def waiting_work(run: Run) -> str | None:
    """The node for the work that is waiting: steps first, then searches."""
    if work := run.engine.make_ready():
        return _NODE_FOR[work]
    plans = run.engine.plans
    return "tool_search" if plans.must_search_again() else "search" if plans.wanted("auto") else None


def _after_sending(run: Run) -> str:
    return {"send": "call_tools", "page": "paginate"}.get(run.engine.make_ready() or "", "execute_steps")


def ask_composio(run: Run, strategy: str) -> str:
    run.engine.clock.check_limits()
    run.engine.plans.search(strategy, run.engine.meta, run.settings.model_name)
    return "branch_on_skill"


def _is_further_search(run: Run) -> bool:
    if not run.has_task or run.engine.task["finished"] or run.state.get("skill_queries"):
        return False
    same_request = run.engine.task["key"]["origin"] == task_key("", run.messages, run.config)["origin"]
    return same_request and bool(run.engine.plans.wanted("auto"))
