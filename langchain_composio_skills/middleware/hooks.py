"""What the middleware does at the start of the host's run, after each reply of its model, and at the end."""

from contextlib import suppress
from typing import Any

from langchain_core.messages import AIMessage, RemoveMessage
from langgraph.graph.message import REMOVE_ALL_MESSAGES

from langchain_composio_skills.engine.shortfalls import shortfall
from langchain_composio_skills.middleware import dispatch
from langchain_composio_skills.middleware.app_call import FAULTS
from langchain_composio_skills.middleware.history import answer_open_calls
from langchain_composio_skills.middleware.model_call import CONCLUDES, record_unmade_calls
from langchain_composio_skills.middleware.turn_graph import makes_a_step, submit
from langchain_composio_skills.model import briefing
from langchain_composio_skills.model.builtin import offered
from langchain_composio_skills.model.transcript import spend
from langchain_composio_skills.model.warnings import out_of_turns
from langchain_composio_skills.nodes.finish import caveats_for, report
from langchain_composio_skills.nodes.run import Run
from langchain_composio_skills.nodes.start import begin


def begin_task(run: Run) -> None:
    unfinished = run.has_task and not run.engine.task["finished"]
    made = briefing.abandoned(run.engine.worker.journal.entries(), []) if unfinished else []
    if len(mended := answer_open_calls(run.messages, made)) > len(run.messages):
        run.update["messages"] = [RemoveMessage(id=REMOVE_ALL_MESSAGES), *mended]
    with run.ending_early():
        begin(run)
        run.chat["folder"] = briefing.folder(run.engine) if run.settings.rules.pinned else []


def queue_steps(run: Run) -> None:
    """Give the turn's steps their ids, in the model's order, before the host starts them all at once."""
    engine, reply = run.engine, next(each for each in reversed(run.messages) if isinstance(each, AIMessage))
    if not (engine.task["stop"] or engine.task["finished_elsewhere"]):
        spend(run.chat, {"model_calls": 1, **(reply.usage_metadata or {})})
    engine.task["finished"] = False  # another `after_agent` may have sent the host back to its model
    calls: list[Any] = [*reply.tool_calls, *reply.invalid_tool_calls]
    run.chat["answer"] = None if calls else {"id": reply.id}
    ours = {dispatch.CALL_TOOL, *offered(engine.rules), *engine.rules.recipes, *engine.catalog.tools}
    if any(call["name"] in ours for call in calls):  # the host's other turns are its own affair
        with run.ending_early():
            engine.begin_turn()
            if engine.task["turn"] > engine.rules.limits.model_turns:
                raise out_of_turns(engine.rules.limits)
    faults = reply.response_metadata.get(FAULTS, {})
    for call in (dispatch.as_call_tool(call, reply) for call in reply.tool_calls):
        if makes_a_step(engine, call["name"]):
            with suppress(ValueError):  # it is raised again when the call runs, and the model is told then
                submit(engine, call, faults.get(call["id"]))
    own_text = reply.text[: reply.response_metadata.get(CONCLUDES)]
    record_unmade_calls(engine, reply.model_copy(update={"content": own_text}))


def record_what_the_host_did(run: Run, state: Any) -> None:
    """Calls that the host answered without running them, and tasks of subagents that fell short."""
    run.engine.give_up_open_steps("The agent's own middleware did not let this call run.", "denied")
    if state.get("skill_status") not in (None, "completed"):
        reason = f"A subagent ended {state['skill_status']}: {state.get('skill_reason')}"
        run.engine.ledger.add_gap(shortfall("subagent", "A part of the task was not done.", reason))


def end_task(run: Run) -> None:
    if stored := run.engine.finish_as_stored():
        run.update |= {key: value for key, value in stored.items() if key.startswith("skill_")}
        return
    last = run.messages[-1]
    if last.type == "ai" and not run.chat["answer"] and run.engine.ledger.steps:
        reason = "The agent's run ended before its model had answered, as at a limit of the agent's own."
        run.engine.ledger.add_gap(shortfall("limit", "The task was stopped before its end.", reason))
    ending, answer = run.engine.finish(), str(last.text)
    # The run may have ended with no answer to add them to, as with `response_format` or a limit of the host's.
    if CONCLUDES not in last.response_metadata and (added := caveats_for(run, ending, answered=True)):
        run.update["messages"], answer = [AIMessage(added)], f"{answer}\n\n{added}"
    report(run, ending, answer)
