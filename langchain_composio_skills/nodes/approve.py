"""`approve`: asks a person whatever must be asked before the queued calls are sent, one interrupt at a time."""

from typing import Any

from langchain_composio_skills import prompts
from langchain_composio_skills.answers import Decisions, Edit, Reject, ResendAnswer, Responses, checked
from langchain_composio_skills.calls import gate, record
from langchain_composio_skills.model.transcript import brief
from langchain_composio_skills.runtime.pauses import ask
from langchain_composio_skills.runtime.run import Run, Stop
from langchain_composio_skills.schemas import compile_schema
from langchain_composio_skills.state import Call, Json, Ruling
from langchain_composio_skills.task import history
from langchain_composio_skills.writes.identity import Targets, target


def approve(run: Run) -> str:
    for stage, settle in (("input", _elicit), ("doubt", _confirm_resend), ("ask", _review)):
        if calls := [call for call in run.task["pending"] if call["stage"] == stage]:
            if run.parent_step:
                run.journal.set_note(history.WAITING, history.waiting(run))
            settle(run, calls)
            break
    waiting = any(call["stage"] in ("input", "doubt", "ask") for call in run.task["pending"])
    return "approve" if waiting else "call_tools"


def _ask(run: Run, question: Json, schema: Any, calls: list[Call]) -> Any:
    return ask(run, question, schema, about=[list(call["requests"].values()) for call in calls])


def _review(run: Run, calls: list[Call]) -> None:
    if not run.can_pause:
        described = "\n".join(call["question"]["description"] for call in calls)
        fix = "Allow it with writes=, or run it interactively with a checkpointer"
        raise Stop(f"This needs approval and was not sent. {fix}:\n{described}", "needs_approval")

    def check(answer: Decisions) -> None:
        if len(answer.decisions) != len(calls):
            raise ValueError(f"give one decision per action request: {len(calls)}, not {len(answer.decisions)}")
        for call, decision in zip(calls, answer.decisions, strict=True):
            if isinstance(decision, Edit):
                _edited(run, call, decision)

    question = {"action_requests": [c["question"] for c in calls], "review_configs": [_config(run, c) for c in calls]}
    answer = _ask(run, question, checked(Decisions, check), calls)
    for call, decision in zip(calls, answer.decisions, strict=True) if answer else ():
        keys = [record.key_of(call, arguments) for arguments in call["requests"].values()]
        if isinstance(decision, Reject):
            text = (prompts.REJECTED_WITH_MESSAGE if decision.message else prompts.REJECTED).format(**dict(decision))
            # With a message the person invites another version; without one, rewording is not worth their time.
            targets = [] if decision.message else [target(arguments) for arguments in call["requests"].values()]
            run.task["rulings"].append(Ruling(tool=call["tool"], keys=keys, targets=targets, text=text))
            record.refuse(run, call, "rejected", text)
            continue
        if isinstance(decision, Edit) and (arguments := _edited(run, call, decision)) != call["arguments"]:
            call["arguments"] = call["requests"][call["id"]] = arguments
            call["note"] = prompts.EDITED.format(arguments=brief(arguments, 2_000))
            run.task["rulings"].append(Ruling(tool=call["tool"], keys=keys, targets=[], text=call["note"]))
        call["stage"], call["approved"] = "ready", True


def _config(run: Run, call: Call) -> Json:
    if "bulk" in call:
        return {"action_name": call["tool"], "allowed_decisions": ["approve", "reject"]}
    schema = compile_schema(run.thread["tools"][call["tool"]]["schema"]).parameters
    return {"action_name": call["tool"], "allowed_decisions": ["approve", "edit", "reject"], "args_schema": schema}


def _edited(run: Run, call: Call, edit: Edit) -> Json:
    if "bulk" in call:
        raise ValueError("a bulk call cannot be edited: reject it with a message that says what to change")
    if edit.edited_action.name not in (None, call["tool"]):
        raise ValueError(f"an edit cannot change the tool: keep the name {call['tool']}")
    arguments = compile_schema(run.thread["tools"][call["tool"]]["schema"]).check(edit.edited_action.args)
    if gate.verdict(run, call, [arguments]) == "deny":
        raise ValueError("the program's write policy forbids the edited call")
    return arguments


def _confirm_resend(run: Run, calls: list[Call]) -> None:
    call = calls[0]
    doubtful, wanted = call["question"]["arguments"], list(call["requests"].values())
    question = {"type": "outcome_unknown", "tool": call["tool"], "arguments": doubtful}
    if wanted != [doubtful] and "bulk" not in call:
        question["next_arguments"] = wanted[0]
    if not (answer := _ask(run, question, ResendAnswer, [call])):
        return
    doubted = Targets([target(doubtful)])
    rest = {id_: arguments for id_, arguments in call["requests"].items() if target(arguments) not in doubted}
    if answer.action == "resend" and len(rest) < len(wanted):
        run.journal.release(call["question"]["key"])
        call["approved"] = call.get("approved", False) or wanted == [doubtful]
    elif answer.action == "resend":
        call["cleared"] = True  # it goes elsewhere, so the doubtful write stays guarded
    else:
        run.task["rulings"].append(Ruling(tool=call["tool"], keys=[], targets=[{}], text=prompts.SKIPPED))
        # In a bulk call it is the doubtful request that is skipped; the others were never sent.
        if "bulk" not in call or len(rest) in (0, len(wanted)):
            record.refuse(run, call, "rejected", prompts.SKIPPED)
            return
        call["requests"], call["cleared"] = rest, True
    gate.admit(run, call)


def _elicit(run: Run, calls: list[Call]) -> None:
    call = calls[0]
    requests = call["question"]["requests"]
    if not run.can_pause:
        asks = " ".join(str(request.get("message")) for request in requests.values())
        raise Stop(f"Composio needs a person's answer before {call['tool']} can run: {asks}", "needs_approval")

    def check(answer: Responses) -> None:
        if answer.responses.keys() != requests.keys():
            raise ValueError(f"give one response for each of: {', '.join(requests)}")

    question = {"type": "input_required", "tool": call["tool"], "requests": requests}
    if not (answer := _ask(run, question, checked(Responses, check), [call])):
        return
    if all(response.action == "accept" for response in answer.responses.values()):
        call["stage"] = call["question"]["then"]
        call["responses"] = answer.model_dump(exclude_none=True)["responses"]
    elif call["question"]["then"] == "paging":
        record.close(run, call, prompts.REJECTED, error=True)
    else:
        targets = [target(arguments) for arguments in call["requests"].values()]
        run.task["rulings"].append(Ruling(tool=call["tool"], keys=[], targets=targets, text=prompts.REJECTED))
        record.refuse(run, call, "rejected", prompts.REJECTED)
