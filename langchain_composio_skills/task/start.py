"""Begins a task: a clean slate, but for what follow-ups need of the thread."""

import logging
from typing import Any

from langgraph.checkpoint.memory import InMemorySaver
from langgraph.store.memory import InMemoryStore

from langchain_composio_skills import prompts
from langchain_composio_skills.errors import SetupError
from langchain_composio_skills.gateway.meta import WORKBENCH
from langchain_composio_skills.model.builtin import WORKBENCH_DESCRIPTION, WORKBENCH_SCHEMA
from langchain_composio_skills.runtime.owner import owner
from langchain_composio_skills.runtime.run import Run
from langchain_composio_skills.skills import ToolInfo
from langchain_composio_skills.skills.plan import Query, new_query
from langchain_composio_skills.state import FORMAT_VERSION, Task, Thread
from langchain_composio_skills.task import catalog, history, identity

_KEPT_TOOLS = 100


def begin(run: Run) -> None:
    if "skill_thread" not in run.state:
        run.thread = Thread(
            version=FORMAT_VERSION, owner=owner(run), next_id=1, tools={}, bound=[], toolkits={}, results={}
        )
    abandoned = history.abandoned(run)
    run.task = _new_task(run)
    run.task["queries"] = _given_queries(run)
    run.calls = []
    run.settings.gateway.require_key()
    _warn_of_store(run)
    _trim_thread(run)
    _add_named_tools(run)
    if run.settings.model:
        run.task["news"] = [*_opening(run), *history.earlier_results(run), *abandoned]
    run.update |= {key: None for key in ("skill_queries", "skill_task_id") if key in run.state}
    if run.parent_step and run.task["queries"]:
        run.update["skill_queries"] = []  # unlike None, this reaches the parent's copy
    run.update |= {"skill_status": None, "skill_reason": None}
    if run.settings.response_format:
        run.update["structured_response"] = None


def _new_task(run: Run) -> Task:
    return Task(
        journal=identity.journal_key(run, run.messages, identity.given_task_id(run)),
        origin=identity.origin(run, run.messages),
        siblings=identity.siblings(run),
        worker=run.settings.worker,
        first_id=run.thread["next_id"],
        workflow_id=None,
        queries=[],
        transcript=[],
        news=[],
        pending=[],
        to_load=[],
        to_connect=[],
        marks={},
        lists={},
        rulings=[],
        sent_back={},
        gaps=[],
        turns=0,
        searches=0,
        repairs=0,
        bytes=0,
        seconds=0,
        wrote=False,
        reminded=False,
        answer=None,
        structured=None,
        stop=None,
        finished=False,
    )


def _given_queries(run: Run) -> list[Query]:
    given: Any = run.state.get("skill_queries") or []
    if given and not run.settings.can_search:
        raise SetupError("This template does not search, so it takes no skill_queries.")
    try:
        return [new_query(raw, n) for n, raw in enumerate(given if isinstance(given, list | tuple) else [given], 1)]
    except ValueError as error:
        raise SetupError(f"skill_queries: {error}.") from None


def _warn_of_store(run: Run) -> None:
    lasting = run.checkpointer is not None and not isinstance(run.checkpointer, InMemorySaver)
    forgetful = run.runtime.store is None or isinstance(run.runtime.store, InMemoryStore)
    if lasting and forgetful and run.settings.writes != "deny" and not run.settings.warned_of_store:
        run.settings.warned_of_store = True
        logging.getLogger("langchain_composio_skills").warning(
            "The checkpointer outlives this process and the write journal does not, so a run resumed after a crash "
            "could repeat a write. Pass a lasting store=, such as SqliteStore or PostgresStore."
        )


def _trim_thread(run: Run) -> None:
    thread, total = run.thread, 0
    for age, (id_, kept) in enumerate(reversed(list(thread["results"].items()))):
        total += kept["bytes"]
        if age >= run.limits.kept_results or total > run.limits.bytes:
            run.drop(id_)
    for age, (slug, tool) in enumerate(reversed(list(thread["tools"].items()))):
        if age >= _KEPT_TOOLS or not tool["toolkit"]:
            catalog.remove(run, slug)
    for toolkit in thread["toolkits"].values():
        if not toolkit.get("active"):
            toolkit.pop("active", None)  # the user may have signed in since


def _add_named_tools(run: Run) -> None:
    named = list(run.settings.tool_infos.values())
    named += [ToolInfo(WORKBENCH, "", WORKBENCH_DESCRIPTION, WORKBENCH_SCHEMA)] if run.settings.workbench else []
    for info in named:
        catalog.add(run, info)
    run.thread["bound"][:0] = [info.slug for info in named]


def _opening(run: Run) -> list[str]:
    """Providers want a prompt to end with the user's turn."""
    if run.messages and run.messages[-1].type in ("human", "tool"):
        return []
    use_cases = "; ".join(f"{q['use_case']} {q['known_fields']}".strip() for q in run.task["queries"])
    return [prompts.NO_MESSAGE.format(use_cases=use_cases) if use_cases else prompts.GO_ON]
