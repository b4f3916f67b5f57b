"""The nodes, in the protocol's order. Each does one piece of work on a `Run`, and gives the name of the next."""

import logging
import uuid
from typing import Any, cast

from langchain_core.messages import AIMessage, messages_from_dict
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.graph import END
from langgraph.store.memory import InMemoryStore

from langchain_composio_skills import compat
from langchain_composio_skills.adapter.identity import is_delegated, is_left_over, task_key
from langchain_composio_skills.engine import new_task, new_thread
from langchain_composio_skills.errors import SetupError
from langchain_composio_skills.gateway.meta import WORKBENCH
from langchain_composio_skills.nodes.run import UNSENT, Run
from langchain_composio_skills.recipes.replay import require_store
from langchain_composio_skills.skills import ToolInfo
from langchain_composio_skills.text import digest
from langchain_composio_skills.turn import briefing, prompts
from langchain_composio_skills.turn.chat import new_chat
from langchain_composio_skills.turn.tools import WORKBENCH_DESCRIPTION, WORKBENCH_SCHEMA
from langchain_composio_skills.writes.conversation import Conversation, EarlierTask, Place
from langchain_composio_skills.writes.worker import TaskKey

RETRY = "__composio_skills_retry"
"""The key in `configurable` which makes a run another attempt at its thread's last task."""

_NODE_FOR = {"connect": "connect", "load": "schema_load", "ask": "approve", "send": "approve", "page": "paginate"}
_WORKBENCH = ToolInfo(WORKBENCH, "", WORKBENCH_DESCRIPTION, WORKBENCH_SCHEMA)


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
    return after_sending(run)


def paginate(run: Run) -> str:
    """Follow pages without the model, several to a step, so that a killed run resumes near where it was."""
    run.engine.send(further_pages=True)
    return after_sending(run)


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


def announce_pause(run: Run, route: Any) -> None:
    """For a chat UI, if the next node will pause. A host's model has a message of its own there."""
    if not run.settings.chat_ui or run.settings.rules.in_host or not run.services.can_ask:
        return
    if route == "wait_for_connection":
        run.announce(run.engine.connections.question(run.engine.unconnected()))
    elif route == "approve" and (question := run.engine.question()):
        run.announce(question)


def waiting_work(run: Run) -> str | None:
    """The node for the work that is waiting: steps first, then searches."""
    if work := run.engine.make_ready():
        return _NODE_FOR[work]
    return waiting_search(run)


def waiting_search(run: Run) -> str | None:
    plans = run.engine.plans
    return "tool_search" if plans.must_search_again() else "search" if plans.wanted("auto") else None


def after_sending(run: Run) -> str:
    return {"send": "call_tools", "page": "paginate"}.get(run.engine.make_ready() or "", "execute_steps")


def ask_composio(run: Run, strategy: str) -> str:
    run.engine.clock.check_limits()
    run.engine.plans.search(strategy, run.engine.meta, run.settings.model_name)
    return "branch_on_skill"


def _is_further_search(run: Run) -> bool:
    if not run.has_unfinished_task or run.state.get("skill_queries"):
        return False
    same_request = run.engine.task["key"]["origin"] == task_key("", run.messages, run.config)["origin"]
    return same_request and bool(run.engine.plans.wanted("auto"))


def begin(run: Run, *, is_message: bool = True) -> None:
    """Raises `AlreadyFinished` if the run has a `skill_task_id` whose task is done.

    `is_message` is False for a task that no conversation leads up to, such as a recipe's.
    """
    settings, task_id = run.settings, _given_task_id(run)
    key = _key(run, task_id)
    if is_message and not task_id and run.services.thread_id and (settings.model or settings.rules.in_host):
        _place_in_conversation(run, key)
    is_retry = run.has_task and run.engine.task["key"]["journal"] == key["journal"]
    cut_short, abandoned = _abandoned(run) if settings.model and not is_retry else (None, [])
    thread = run.engine.records.thread if run.has_task else new_thread(run.owner())
    task = new_task(key, thread)
    if is_retry and not task_id:
        task["now"] = run.engine.task.get("now") or run.engine.task["key"]["started"] or key["started"]
    run.start_task(thread, task, new_chat())
    engine = run.engine
    _add_given_queries(run)
    settings.rules.gateway.require_key()
    run.services.session_options()  # bad options are refused even in a task that needs no session
    for recipe in settings.rules.recipes.values():
        require_store(recipe, run.services.store)
    _warn_of_store(run)
    run.update |= {key: None for key in ("skill_queries", "skill_task_id") if key in run.state}
    if compat.parent_step(run.config) and engine.plans.queries:
        run.update["skill_queries"] = []  # unlike None, this reaches the parent's copy
    run.update |= {"skill_status": None, "skill_reason": None}
    run.update |= {"structured_response": None} if settings.for_model.response_format else {}
    if task_id:
        engine.take_lease()
    engine.begin([*settings.rules.own_tools.values(), *[_WORKBENCH] * settings.for_model.workbench])
    if settings.model:
        earlier = briefing.earlier_results(engine, run.turn.writer)
        run.tell_model(*_opening(run), *earlier, *abandoned)
    untold = {key: entry for key, entry in engine.worker.carried().items() if entry["task"] != cut_short}
    run.tell_model(*briefing.made(untold, prompts.CARRIED))


def require_request(run: Run) -> None:
    if not run.messages:
        raise SetupError(
            'There is no request. Pass {"messages": [("user", "...")]} or {"skill_queries": [...]}; '
            "to resume, pass the thread_id of the paused run."
        )


def _given_task_id(run: Run) -> str | None:
    if run.state.get("skill_task_id") in (None, ""):
        return None
    task_id = str(run.state["skill_task_id"])
    journal = run.journal(digest(run.owner(), task_id), "")
    return None if compat.parent_step(run.config) and is_left_over(journal, run.messages, run.config) else task_id


def _key(run: Run, task_id: str | None) -> TaskKey:
    anchor, queries = None, run.state.get("skill_queries")
    if not (
        run.config.get("configurable", {}).get("thread_id") or run.services.store or compat.parent_step(run.config)
    ):
        anchor = uuid.uuid4().hex  # with nothing to resume from, a message that is sent again is a new request
    elif queries and run.has_task and run.messages:
        anchor = run.messages[-1].id  # given queries are a new request even when no new message comes with them
    key = task_key(run.owner(), run.messages, run.config, task_id=task_id, anchor=anchor)
    if not task_id and queries:
        key["job"] = digest(key["job"], queries)
    # The same words, after a task that never ended, are a retry of it.
    is_repeated = run.has_unfinished_task and run.engine.task["key"]["job"] == key["job"]
    if not task_id and (is_repeated or (run.has_task and run.config.get("configurable", {}).get(RETRY))):
        key["journal"] = run.engine.task["key"]["journal"]
    return key


def _place_in_conversation(run: Run, key: TaskKey) -> None:
    """Note where the request stands in its thread, and which earlier tasks it starts from.

    An edit forks the thread, which leaves the edited task on another branch; or else it removes messages from the end.
    Trimming and summarising remove them from the start.
    """
    ids = [] if is_delegated(run.messages, run.config) else [each.id for each in run.messages if each.type == "human"]
    info = run.services.runtime.execution_info
    place = Place(
        thread=str(run.services.thread_id),
        request=ids[-1] if ids else None,
        opening=ids[0] if ids else None,
        checkpoint=info.checkpoint_id if info else None,
        number=run.tasks_begun + 1,
    )

    def is_cut_out(earlier: EarlierTask) -> bool:
        if earlier["request"] not in ids and earlier["opening"] in ids:
            return True
        has_ended_here = earlier["number"] <= run.tasks_begun - run.has_unfinished_task
        return not has_ended_here and compat.has_checkpoint(run.config, earlier["checkpoint"])

    tasks = Conversation(run.store_of, run.owner(), place["thread"]).carried(is_cut_out)
    key["place"], key["carried"] = place, [task for task in tasks if task != key["journal"]]


def _abandoned(run: Run) -> tuple[str | None, list[str]]:
    """The task that this request cuts short, if any, and what to tell the model of it."""
    if run.has_unfinished_task:
        journal, waiting = run.engine.worker.journal, briefing.unsent(run.engine.ledger)
    # A mounted agent starts each turn with no state, so only the journal remembers.
    elif not run.has_task and compat.parent_step(run.config) and [m.type for m in run.messages[-2:-1]] == ["human"]:
        key = task_key(run.owner(), run.messages[:-1], run.config)
        journal = run.journal(key["journal"], key["origin"])
        waiting = journal.recall(UNSENT) or []
    else:
        return None, []
    return journal.task, briefing.abandoned(journal.entries(), waiting)


def _add_given_queries(run: Run) -> None:
    given: Any = run.state.get("skill_queries") or []
    if given and not run.settings.for_model.can_search:
        raise SetupError("This template does not search, so it takes no skill_queries.")
    try:
        run.engine.plans.add(given if isinstance(given, list | tuple) else [given])
    except ValueError as error:
        raise SetupError(f"skill_queries: {error}.") from None


def _warn_of_store(run: Run) -> None:
    saver, store = compat.checkpointer_of(run.config), run.services.store
    lasting = saver is not None and not isinstance(saver, InMemorySaver)
    forgetful = store is None or isinstance(store, InMemoryStore)
    if lasting and forgetful and run.settings.rules.writes != "deny" and not run.settings.warned_of_store:
        run.settings.warned_of_store = True
        logging.getLogger("langchain_composio_skills").warning(
            "The checkpointer outlives this process and the write journal does not, so a run resumed after a crash "
            "could repeat a write. Pass a lasting store=, such as SqliteStore or PostgresStore."
        )


def _opening(run: Run) -> list[str]:
    """Providers want a prompt to end with the user's turn."""
    if run.messages and run.messages[-1].type in ("human", "tool"):
        return []
    use_cases = "; ".join(f"{q['use_case']} {q['known_fields']}".strip() for q in run.engine.plans.queries)
    return [prompts.NO_MESSAGE.format(use_cases=use_cases) if use_cases else prompts.GO_ON]
