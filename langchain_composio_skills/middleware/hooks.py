"""What we do in the host's own steps: begin a task, accept each of the model's replies, and end the task.

Another middleware can jump past any of these, so each first catches up with what has happened since the last.
"""

from collections.abc import Collection
from dataclasses import dataclass
from itertools import dropwhile

from langchain_core.messages import AIMessage, AnyMessage, RemoveMessage, ToolMessage
from langgraph.graph.message import REMOVE_ALL_MESSAGES

from langchain_composio_skills import compat
from langchain_composio_skills.engine import Engine, Rules
from langchain_composio_skills.engine.shortfalls import shortfall
from langchain_composio_skills.middleware import dispatch
from langchain_composio_skills.middleware.state import CLEARED
from langchain_composio_skills.model.history import answer_open_calls
from langchain_composio_skills.model.replies import call_in_text
from langchain_composio_skills.nodes.protocol import begin
from langchain_composio_skills.nodes.run import Run
from langchain_composio_skills.recipes import replay
from langchain_composio_skills.storable import error_text
from langchain_composio_skills.turn import briefing, calls, prompts
from langchain_composio_skills.turn.chat import spend
from langchain_composio_skills.turn.tools import CALL_TOOL, IMMEDIATE_TOOLS, QUEUED_TOOLS

CONCLUDES = "composio_skills_concludes"
"""Key in the `response_metadata` of an answer that has been given our last words: the length of its own text."""
FOLLOWS = "composio_skills_follows"
"""Key in a reply's `response_metadata`: the task's `position` when it was made. Accepting it moves the task on."""
HOSTS = "composio_skills_hosts"
"""Key in a reply's `response_metadata`: the tools that it calls which are the host's, though named like ours."""


@dataclass
class SoFar:
    """What our hooks know of the host's run that its state does not tell."""

    model_error: BaseException | None = None
    """What the model's last call raised. Another middleware may have made a message of it."""
    has_ended: bool = False


def is_ours(name: str, rules: Rules, apps: Collection[str], hosts: Collection[str]) -> bool:
    """A call that was meant for us is ours even if there is no such tool, lest it pass for made."""
    is_known = name in (CALL_TOOL, *IMMEDIATE_TOOLS, *QUEUED_TOOLS) or name in rules.recipes or name in apps
    return name not in hosts and (is_known or bool(calls.SLUG.fullmatch(name)))


def begin_task(run: Run) -> None:
    """If a new message has taken the place of a resume, each open call is told what was and was not sent."""
    if run.has_task and run.engine.was_reopened():  # and that run raised or paused before it could save so
        run.engine.task["finished"] = False
    made = briefing.abandoned(run.engine.worker.journal.entries(), []) if run.has_unfinished_task else []
    told = [prompts.CUT_SHORT, *made, prompts.NOTHING_ELSE_SENT if made else prompts.NOTHING_SENT]
    mended = answer_open_calls(_believed(run), "\n".join(told))
    if list(map(id, mended)) != list(map(id, run.messages)):
        run.update["messages"] = [RemoveMessage(id=REMOVE_ALL_MESSAGES), *mended]
    with run.ending_early():
        begin(run)
        run.chat["folder"] = briefing.folder(run.engine) if run.settings.rules.pinned else []
    _clear_status(run)


def _believed(run: Run) -> list[AnyMessage]:
    """The messages, less what a client has made up as the replies to calls of ours that were still open."""
    asked = next((each for each in reversed(run.messages) if isinstance(each, AIMessage)), None)
    if not (asked and run.has_unfinished_task):
        return run.messages
    engine, hosts = run.engine, asked.response_metadata.get(HOSTS, ())
    ours = {call["id"] for call in asked.tool_calls if is_ours(call["name"], engine.rules, engine.catalog.tools, hosts)}
    unanswered = ours - set(run.chat.get("answered", ()))
    return [each for each in run.messages if not (isinstance(each, ToolMessage) and each.tool_call_id in unanswered)]


def catch_up(run: Run) -> bool:
    """Check whose run it is, and record what the host has done since our last hook. False if there is no task."""
    run.owner()
    if run.has_unfinished_task:
        record_what_the_host_did(run)
    return run.has_task


def position(run: Run) -> list[float]:
    """Which task it is, and how many replies it had accepted when it was last saved."""
    return [run.state["skill_task"]["key"]["started"], run.state["skill_chat"]["spent"].get("model_calls", 0)]


def so_far(run: Run) -> SoFar:
    return compat.shared_by_run(run.config, "composio_skills_so_far", SoFar(), lambda _: None)


def reopen_if_finished(run: Run) -> None:
    """Another `after_agent` has sent the host back to its model."""
    if run.engine.task["finished"]:
        run.engine.reopen()
        run.chat["answer"] = None
        _clear_status(run)


def accept_reply(run: Run) -> None:
    """Give the turn's steps their ids, in the model's order, before the host starts them all at once."""
    reply = next(each for each in reversed(run.messages) if isinstance(each, AIMessage))
    accept_missed_replies(run, apart_from=reply)
    if {call["id"] for call in reply.tool_calls} - _accept(run, reply):
        run.engine.task["host_worked"] = True
        run.workplace.release()  # a subagent may need the task's lease


def accept_missed_replies(run: Run, apart_from: AIMessage | None = None) -> None:
    """Those that a hook took the run past. Their calls were not made, unless it jumped straight to the tools."""
    now, made = position(run), run.chat.get("answered", [])
    for reply in run.messages:
        if isinstance(reply, AIMessage) and reply is not apart_from and reply.response_metadata.get(FOLLOWS) == now:
            _accept(run, reply, made)
            record_what_the_host_did(run)


def _accept(run: Run, reply: AIMessage, made: Collection[str] = ()) -> set[str]:
    reopen_if_finished(run)
    if not run.engine.is_stopped:
        spend(run.chat, {"model_calls": 1})
    run.chat["started"], run.chat["answered"] = {}, []
    run.chat["answer"] = None if reply.tool_calls or reply.invalid_tool_calls else {"id": reply.id}
    return queue_steps(run, reply, made)


def record_what_the_host_did(run: Run) -> None:
    """Calls that the host answered without running them, and what its subagents have made of their parts."""
    engine, status = run.engine, run.state.get("skill_status")
    engine.abandon_steps(prompts.WITHHELD, "denied")
    if not engine.is_stopped:
        replay.abandon(engine, prompts.WITHHELD)
    if status in ("completed", "partial"):
        engine.task["helped"] = True
    if status not in (None, "completed"):
        reason = f"A subagent fell short: {run.state.get('skill_reason') or status}"
        engine.add_gap(shortfall("subagent", "A part of the task was not done.", reason))


def end_task(run: Run) -> None:
    if so_far(run).has_ended:
        reopen_if_finished(run)
    so_far(run).has_ended = True
    if run.engine.task["finished"]:  # it is an earlier request's, as a `before_agent` jumped past ours
        _clear_status(run)
        return
    accept_missed_replies(run)
    last = run.messages[-1]
    if so_far(run).model_error or (last.type == "ai" and not _is_answered(run)):
        record_no_answer(run)
    # The run may have ended with no answer to add our words to, as with `response_format` or a limit of the host's.
    if added := run.conclude(str(last.text), has_last_words=CONCLUDES in last.response_metadata):
        run.update["messages"] = [AIMessage(added)]


def _is_answered(run: Run) -> bool:
    """Whether the model has answered, and no hook has asked more of it since."""
    if not (answer := run.chat["answer"]):
        return False
    since = dropwhile(lambda each: not each.id or each.id != answer["id"], run.messages)
    return all(each.type != "human" for each in since)


def record_no_answer(run: Run) -> None:
    """The last message is the host's own. If we have had no call, it needs no words of ours."""
    error = so_far(run).model_error
    cause = error_text(error) if error else "as at a limit of its own"
    reason = f"The agent's run ended before its model had answered ({cause})."
    text = "The task was stopped before its end." if run.engine.task["turn"] else ""
    run.engine.task["cut_short"] = shortfall("error" if error else "limit", text, reason)


def _clear_status(run: Run) -> None:
    run.update |= {"skill_status": None, "skill_reason": CLEARED if run.state.get("skill_reason") else None}


def queue_steps(run: Run, reply: AIMessage, made: Collection[str] = ()) -> set[str]:
    """Gives the ids of the calls that are ours."""
    engine, turn, hosts = run.engine, run.turn, reply.response_metadata.get(HOSTS, ())
    ours = [call for call in turn.accept(reply) if is_ours(call["name"], engine.rules, engine.catalog.tools, hosts)]
    ours = dispatch.as_asked(ours, reply)
    if ours:  # the host's other turns are its own affair
        with run.ending_early():
            engine.begin_turn()
            if engine.task["turn"] > engine.rules.limits.model_turns:
                raise turn.out_of_turns()
    for call in ours:
        if call["id"] not in made:
            calls.expect(engine, call)
    if not reply.tool_calls:
        _record_call_in_text(engine, AIMessage(reply.text[: reply.response_metadata.get(CONCLUDES)]))
    return {call["id"] for call in ours}


def _record_call_in_text(engine: Engine, reply: AIMessage) -> None:
    """The host takes a call that was written as text for an answer, so the model gets no turn in which to mend it."""
    is_a_call = call_in_text(reply, [CALL_TOOL, "for_each", *engine.catalog.tools])
    if is_a_call and (slug := calls.slug_in(engine, reply.text)) in engine.catalog.tools:
        engine.submit({"tool": str(slug)}, fault="The model did not write it as a valid tool call.")
