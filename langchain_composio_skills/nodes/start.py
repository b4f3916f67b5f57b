"""Begins a task: a clean slate, but for what follow-ups need of the thread."""

import logging
import uuid
from typing import Any

from langgraph.checkpoint.memory import InMemorySaver
from langgraph.store.memory import InMemoryStore

from langchain_composio_skills import compat
from langchain_composio_skills.adapter.identity import is_left_over, task_key
from langchain_composio_skills.engine import new_task, new_thread
from langchain_composio_skills.errors import SetupError
from langchain_composio_skills.gateway.meta import WORKBENCH
from langchain_composio_skills.nodes.run import UNSENT, Run
from langchain_composio_skills.skills import ToolInfo
from langchain_composio_skills.text import digest
from langchain_composio_skills.turn import briefing, prompts
from langchain_composio_skills.turn.chat import new_chat
from langchain_composio_skills.turn.tools import WORKBENCH_DESCRIPTION, WORKBENCH_SCHEMA
from langchain_composio_skills.writes.worker import TaskKey

_WORKBENCH = ToolInfo(WORKBENCH, "", WORKBENCH_DESCRIPTION, WORKBENCH_SCHEMA)


def begin(run: Run) -> None:
    """Raises `AlreadyFinished` if the run has a `skill_task_id` whose task is done."""
    settings, task_id = run.settings, _given_task_id(run)
    key = _key(run, task_id)
    is_retry = run.has_task and run.engine.task["key"]["journal"] == key["journal"]
    abandoned = _abandoned(run) if settings.model and not is_retry else []
    thread = run.engine.records.thread if run.has_task else new_thread(run.owner())
    run.start_task(thread, new_task(key, thread), new_chat())
    engine = run.engine
    _add_given_queries(run)
    settings.rules.gateway.require_key()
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
    if not task_id and run.has_task and not run.engine.task["finished"] and run.engine.task["key"]["job"] == key["job"]:
        key["journal"] = run.engine.task["key"]["journal"]
    return key


def _abandoned(run: Run) -> list[str]:
    if run.has_task:
        engine = run.engine
        if engine.task["finished"]:
            return []
        return briefing.abandoned(engine.worker.journal.entries(), briefing.unsent(engine.ledger))
    # A mounted agent starts each turn with no state, so only the journal remembers.
    earlier = run.messages[:-1]
    if not compat.parent_step(run.config) or not earlier or earlier[-1].type != "human":
        return []
    key = task_key(run.owner(), earlier, run.config)
    journal = run.journal(key["journal"], key["origin"])
    return briefing.abandoned(journal.entries(), journal.recall(UNSENT) or [])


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
