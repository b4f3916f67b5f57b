"""The nodes that find tools: `search`, `branch_on_skill`, `tool_search` and `schema_load`."""

from langchain_composio_skills.nodes.run import Run
from langchain_composio_skills.nodes.start import begin, require_request
from langchain_composio_skills.runtime.task_key import task_key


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


def schema_load(run: Run) -> str:
    """Fetch the schemas that are needed and missing, in one batch, and bind their tools."""
    run.tell_model(*(f"{slug} {fault}." for slug, fault in run.engine.load().items()))
    return "tool_search" if run.engine.plans.must_search_again() else "execute_steps"


def ask_composio(run: Run, strategy: str) -> str:
    run.engine.clock.check_limits()
    run.engine.plans.search(strategy, run.engine.meta, run.settings.model_name)
    return "branch_on_skill"


def _is_further_search(run: Run) -> bool:
    if not run.has_task or run.engine.task["finished"] or run.state.get("skill_queries"):
        return False
    same_request = run.engine.task["key"]["origin"] == task_key("", run.messages, run.config)["origin"]
    return same_request and bool(run.engine.plans.wanted("auto"))
