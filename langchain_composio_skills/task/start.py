"""Begins a task: a clean slate, but for what follow-ups need of the thread."""

import logging
import uuid
from typing import Any

from langgraph.checkpoint.memory import InMemorySaver
from langgraph.store.memory import InMemoryStore

from langchain_composio_skills import prompts
from langchain_composio_skills.calls import record
from langchain_composio_skills.errors import SetupError
from langchain_composio_skills.gateway.meta import WORKBENCH
from langchain_composio_skills.model.builtin import WORKBENCH_DESCRIPTION, WORKBENCH_SCHEMA
from langchain_composio_skills.model.transcript import brief, view
from langchain_composio_skills.runtime.owner import owner
from langchain_composio_skills.runtime.run import Run
from langchain_composio_skills.skills import ToolInfo
from langchain_composio_skills.skills.plan import Query, new_query
from langchain_composio_skills.state import FORMAT_VERSION, Task, Thread
from langchain_composio_skills.task import catalog
from langchain_composio_skills.writes.identity import digest

TOOL_CALL = "composio_skills_tool_call"
"""Key in a human message's `response_metadata` by which `create_skill_tool` says which outer call it is."""

_KEPT_TOOLS = 100
_EARLIER_RESULT_TOKENS = 300


def begin(run: Run) -> None:
    previous = run.task if hasattr(run, "task") else None
    abandoned = _abandoned(run) if previous and not previous["finished"] else []
    if previous is None:
        run.thread = Thread(
            version=FORMAT_VERSION, owner=owner(run), next_id=1, tools={}, bound=[], toolkits={}, results={}
        )
    run.task = _new_task(run)
    run.task["queries"] = _given_queries(run)
    run.calls = []
    run.settings.gateway.require_key()
    _warn_of_store(run)
    _trim_thread(run)
    _add_named_tools(run)
    run.task["news"] = [*_opening(run), *_earlier_results(run), *abandoned]
    # Under a parent graph the inputs are emptied rather than removed, so that the parent's copies are too.
    nested = "|" in run.config.get("metadata", {}).get("langgraph_checkpoint_ns", "")
    blanks: dict[str, Any] = {"skill_queries": [], "skill_task_id": ""}
    run.update |= {key: blank if nested else None for key, blank in blanks.items() if key in run.state}
    run.update |= {"skill_status": None, "skill_reason": None}
    if run.settings.response_format:
        run.update["structured_response"] = None


def origin(run: Run) -> str:
    """What set this run off: an outer tool call, or else the last message."""
    last = run.messages[-1] if run.messages else None
    return str(last.response_metadata.get(TOOL_CALL, {}).get("id") or last.id) if last else ""


def _new_task(run: Run) -> Task:
    # Ids of state, tasks and checkpoints all change when a checkpoint is lost. The human message's id does not.
    humans = [position for position, message in enumerate(run.messages) if message.type == "human"]
    since = run.messages[humans[-1] :] if humans else []
    task_id = run.state.get("skill_task_id")
    thread_id = run.config.get("configurable", {}).get("thread_id")
    # Given queries are a new request even when no new message comes with them.
    is_new = hasattr(run, "task") and run.state.get("skill_queries") and len(since) > 1
    anchor = since[0].id if since and not is_new else origin(run) or uuid.uuid4().hex
    siblings = [] if task_id else [str(message.id) for message in since[:-1]]
    return Task(
        journal=digest(run.thread["owner"], *([str(task_id)] if task_id else [str(thread_id), anchor])),
        origin=origin(run),
        siblings=since[0].response_metadata.get(TOOL_CALL, {}).get("siblings", siblings) if since else [],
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
        answer=None,
        structured=None,
        stop=None,
        finished=False,
    )


def _given_queries(run: Run) -> list[Query]:
    given: Any = run.state.get("skill_queries") or []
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


def _earlier_results(run: Run) -> list[str]:
    """The newest are shown whole; once the budget of one result is spent, the rest are only named."""
    lines, budget = [], run.limits.result_tokens
    for id_, kept in reversed(run.thread["results"].items() if run.settings.model else {}.items()):
        heading = f"{id_} = {run.results[id_]['tool']} {brief(kept['call']) if kept['call'] else ''}"
        kept["cut"] = True
        lines.append(f"{heading}\n{view(run, id_, budget)}" if budget >= _EARLIER_RESULT_TOKENS else heading)
        budget -= len(lines[-1]) // 3
    return [prompts.EARLIER_RESULTS, *reversed(lines)] if lines else []


def _abandoned(run: Run) -> list[str]:
    """What became of the calls that the previous task left open."""
    entries, known = run.journal.entries(), {mark["key"] for mark in run.task["marks"].values()}
    fates = {"done": "was made", "unknown": "may have been made", "released": "may have been made"}
    lines = [
        prompts.ABANDONED_IN_DOUBT.format(fate=fates[e["state"]], call=f"{e['tool']} {brief(e['arguments'])}")
        for key, e in entries.items()
        if key not in known or e["state"] != "done"
    ][-10:]
    for call in run.task["pending"]:
        unsent = [each for each in call["requests"].values() if record.key_of(call, each) not in entries]
        if unsent or call["stage"] == "new":
            lines.append(prompts.ABANDONED.format(call=f"{call['tool']} {brief(call.get('bulk', call['arguments']))}"))
    return lines
