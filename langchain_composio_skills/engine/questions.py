"""What a person is asked, and what their answer does. The driver does the asking."""

import re
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from langchain_composio_skills.answers import Approve, Decisions, Edit, Reject, ResendAnswer, Responses, checked
from langchain_composio_skills.engine.catalog import Catalog
from langchain_composio_skills.engine.gate import REWORDED, SKIPPED, Gate
from langchain_composio_skills.engine.ledger import Ledger, Step, is_bulk
from langchain_composio_skills.engine.left_out import leave_out
from langchain_composio_skills.engine.results import Results
from langchain_composio_skills.engine.rewordings import same_target
from langchain_composio_skills.engine.shortfalls import Stop
from langchain_composio_skills.gateway import consents
from langchain_composio_skills.storable import require_storable
from langchain_composio_skills.text import Json, counted, digest, in_words

REJECTED = "The user rejected this call, so it was not sent."
_ADDRESS = re.compile(r"#[\w-]{1,60}|[\w.+-]{1,60}@[\w.-]{1,60}", re.ASCII)


@dataclass(frozen=True)
class Question:
    value: Json
    """What to show."""
    schema: Any
    """The type of the answer, which also refuses one that cannot be applied."""
    about: Any
    """Equal for two questions only if an answer to one is an answer to the other."""
    apply: Callable[[Any], None]
    unattended: Stop
    """How the task ends if nobody can be asked."""


def next_question(ledger: Ledger, results: Results, catalog: Catalog, gate: Gate) -> Question | None:
    """Composio's own questions come first, then doubts, then every approval as one question."""
    waiting = [(question["type"], step) for step in ledger.open_steps() if (question := step.get("question"))]
    if step := next((step for kind, step in waiting if kind == "input_required"), None):
        return _input_required(step, ledger)
    if step := next((step for kind, step in waiting if kind == "outcome_unknown"), None):
        return _outcome_unknown(step, ledger, gate)
    return _approval([step for _, step in waiting], ledger, results, catalog, gate) if waiting else None


def _approval(steps: list[Step], ledger: Ledger, results: Results, catalog: Catalog, gate: Gate) -> Question:
    def edited(step: Step, edit: Edit) -> Json:
        if edit.edited_action.name not in (None, step["tool"]):
            raise ValueError(f"an edit cannot change the tool: keep the name {step['tool']}")
        require_storable(edit.edited_action.args)
        return catalog.schema(step["tool"]).check(edit.edited_action.args)

    def check(answer: Decisions) -> None:
        if len(answer.decisions) != len(steps):
            raise ValueError(f"give one decision per action request: {len(steps)}, not {len(answer.decisions)}")
        for step, decision in zip(steps, answer.decisions, strict=True):
            if isinstance(decision, Reject) or _rows_left_out(step, decision) or is_bulk(step):
                continue
            if isinstance(decision, Edit) and gate.judge(step, [edited(step, decision)]) == "deny":
                raise ValueError("the program's write policy forbids the edited call")

    def apply(answer: Decisions) -> None:
        for step, decision in zip(steps, answer.decisions, strict=True):
            if isinstance(decision, Reject):
                ledger.refuse(
                    step, "rejected", f"{REJECTED} They said: {decision.message}" if decision.message else REJECTED
                )
                continue
            if is_bulk(step):
                leave_out(step, numbers := _rows_left_out(step, decision), ledger, results)
                ledger.update_step(step, question=None, approved=True, admitted=not numbers)
                continue
            request = ledger.unsent(step)[0]
            changed = isinstance(decision, Edit) and (arguments := edited(step, decision)) != request["arguments"]
            if changed:
                new = {"arguments": arguments, "identity": digest(step["tool"], step.get("account"), arguments)}
                ledger.update_request(request, **new, key=None, edited_from=request["identity"])
            ledger.update_step(step, question=None, approved=True, admitted=not changed)

    actions = [_action_request(step, ledger) for step in steps]
    configs = [
        {"action_name": step["tool"], "allowed_decisions": ["approve", "reject"]}
        if is_bulk(step)
        else {
            "action_name": step["tool"],
            "allowed_decisions": ["approve", "edit", "reject"],
            "args_schema": catalog.schema(step["tool"]).json_schema,
        }
        for step in steps
    ]
    text = f"This needs approval and was not sent: {'; '.join(_in_a_few_words(step, ledger) for step in steps)}."
    reason = "This needs approval and was not sent. Allow it with writes=, or run it interactively with a checkpointer:"
    stop = Stop("approval", text, "\n".join([reason, *(each["description"] for each in actions)]), "needs_approval")
    value = {"action_requests": actions, "review_configs": configs}
    return Question(value, checked(Decisions, check), [_about(step, ledger) for step in steps], apply, stop)


def _rows_left_out(step: Step, decision: Approve | Edit) -> set[int]:
    """Raises ValueError if they are no rows of this call. A form that can only edit may add `leave_out` to the args."""
    shown = (step["question"] or {})["args"]
    if isinstance(decision, Edit):
        if not is_bulk(step):
            return set()
        args = dict(decision.edited_action.args)
        numbers = args.pop("leave_out", None)
        if numbers is None or {**shown, **args} != shown or decision.edited_action.name not in (None, step["tool"]):
            raise ValueError("a bulk call cannot be edited: approve it with leave_out, or reject it with a message")
        decision = Approve(type="approve", leave_out=numbers)
    if decision.leave_out and not is_bulk(step):
        raise ValueError("leave_out is only for a bulk call")
    if not all(1 <= number <= shown["count"] for number in decision.leave_out):
        raise ValueError(f"leave_out takes row numbers from 1 to {shown['count']}")
    return set(decision.leave_out)


def _action_request(step: Step, ledger: Ledger) -> Json:
    question = step["question"] or {}
    requests = [ledger.requests[id_]["arguments"] for id_ in question["requests"]]
    action = {"name": step["tool"], "args": question["args"], "description": question["description"]}
    action |= {"collect": step["collect"]} if step.get("collect") else {}
    return {**action, "requests": requests} if is_bulk(step) else action


def _outcome_unknown(step: Step, ledger: Ledger, gate: Gate) -> Question:
    asked, unsent = step["question"] or {}, ledger.unsent(step)
    value = {"type": "outcome_unknown", "tool": step["tool"], "arguments": asked["arguments"]}
    if not is_bulk(step) and unsent[0]["arguments"] != asked["arguments"]:
        value["next_arguments"] = unsent[0]["arguments"]

    def apply(answer: ResendAnswer) -> None:
        ledger.update_step(step, question=None, doubts_cleared=[*step.get("doubts_cleared", ()), asked["key"]])
        if answer.action == "resend":
            # Any other write goes on past the doubtful one, which stays guarded.
            if any(request["key"] == asked["key"] for request in unsent):
                gate.worker.journal.allow_resend(asked["key"], asked.get("at"))
                ledger.update_step(step, approved=step.get("approved") or len(unsent) == 1)
            return
        ledger.update_step(step, skipped=True)
        # In a bulk call it is the doubtful request that is skipped; the others were never sent.
        doubtful = [request for request in unsent if same_target(request["arguments"], asked["arguments"])]
        doubtful = [request for request in doubtful if request["key"] == asked["key"]] or doubtful
        if not is_bulk(step) or len(doubtful) in (0, len(unsent)):
            ledger.refuse(step, "rejected", SKIPPED, "in_doubt")
            return
        for request in doubtful:
            if request["key"] == asked["key"]:
                ledger.settle(request, "repeat")
            else:
                ledger.settle(request, "blocked", REWORDED, cause="reworded")

    stop = Stop("approval", "A write may or may not have gone through, and a person must decide.", "", "needs_approval")
    return Question(value, ResendAnswer, [asked["key"], _about(step, ledger)], apply, stop)


def _input_required(step: Step, ledger: Ledger) -> Question:
    asked = step["question"] or {}
    forms = asked["requests"]

    def check(answer: Responses) -> None:
        if answer.responses.keys() != forms.keys():
            raise ValueError(f"give one response for each of: {', '.join(forms)}")

    def apply(answer: Responses) -> None:
        responses = answer.model_dump(exclude_none=True)["responses"]
        if consents(forms, responses):
            ledger.update_request(ledger.requests[asked["request"]], responses=responses)
            ledger.update_step(step, question=None)
            return
        ledger.refuse(step, "rejected", REJECTED)
        for request in ledger.requests_of(step):  # a list in mid-paging ends where it is
            if request.get("progress"):
                ledger.update_request(request, progress=None)

    asks = " ".join(str(form.get("message")) for form in forms.values())
    text = f"A person must answer Composio's question before this can run: {in_words(step['tool'])}."
    stop = Stop(
        "approval", text, f"Composio needs a person's answer before {step['tool']} can run: {asks}", "needs_approval"
    )
    value = {"type": "input_required", "tool": step["tool"], "requests": forms}
    return Question(value, checked(Responses, check), [forms, _about(step, ledger)], apply, stop)


def _about(step: Step, ledger: Ledger) -> list[str]:
    return [request["identity"] for request in ledger.unsent(step)]


def _in_a_few_words(step: Step, ledger: Ledger) -> str:
    """A write for the user to recognise. Only plain addresses are quoted, since other values may be an app's text."""
    if is_bulk(step):
        return f"{in_words(step['tool'])} ({counted(step['rows'], 'row')})"
    addresses = [
        v for v in ledger.unsent(step)[0]["arguments"].values() if isinstance(v, str) and _ADDRESS.fullmatch(v)
    ]
    return in_words(step["tool"]) + (f" ({', '.join(addresses)})" if addresses else "")
