"""What a person is asked about open steps, and what their answer does. The driver does the asking."""

import re
from collections.abc import Collection
from dataclasses import dataclass, replace
from itertools import count
from typing import Any

from langchain_composio_skills.engine import answers, once, recovery, tables, transitions
from langchain_composio_skills.engine.answers import Approve, Edit, Question, Reject, checked
from langchain_composio_skills.engine.catalog import Catalog
from langchain_composio_skills.engine.gate import REWORDED, SKIPPED, Gate, same_target
from langchain_composio_skills.engine.ledger import Ledger, calls_among
from langchain_composio_skills.engine.prepare import valid_arguments
from langchain_composio_skills.engine.records import Results
from langchain_composio_skills.engine.shortfalls import Stop
from langchain_composio_skills.engine.steps import Bulk, Call, Request
from langchain_composio_skills.text import Json, counted, digest, in_words
from langchain_composio_skills.writes.journal import write_key

REJECTED = "The user rejected this call, so it was not sent."
_LEFT_OUT = "The user left this out of the call, so it was not sent."
_UNATTENDED = (
    "This needs approval and was not sent. Allow it with writes=, or run it interactively with a checkpointer:"
)
_ADDRESS = re.compile(r"#[\w-]{1,60}|[\w.+-]{1,60}@[\w.-]{1,60}", re.ASCII)


@dataclass
class Questions:
    ledger: Ledger
    results: Results
    catalog: Catalog
    gate: Gate

    def next(self) -> Question | None:
        """Composio's own questions come first, then doubts, then every approval as one question."""
        waiting = {step: step.question for step in calls_among(self.ledger.open_steps()) if step.question}
        for kind, put in (("input_required", self._input_required), ("outcome_unknown", self._outcome_unknown)):
            for step, asked in waiting.items():
                if asked["type"] == kind:
                    return _with_draft(put(step, asked), step, asked)
        return _with_draft(self._approval(waiting), *next(iter(waiting.items()))) if waiting else None

    def _approval(self, waiting: dict[Call, Json]) -> Question:
        def check(answer: answers.Decisions) -> None:
            if len(answer.decisions) != len(waiting):
                raise ValueError(f"give one decision per action request: {len(waiting)}, not {len(answer.decisions)}")
            for (step, asked), decision in zip(waiting.items(), answer.decisions, strict=True):
                self._check_decision(step, asked, decision)

        def apply(answer: answers.Decisions) -> None:
            for (step, asked), decision in zip(waiting.items(), answer.decisions, strict=True):
                self._apply_decision(step, asked, decision)

        actions = [self._action_request(step, asked) for step, asked in waiting.items()]
        value = {"action_requests": actions, "review_configs": list(map(self._review_config, waiting))}
        text = f"This needs approval and was not sent: {'; '.join(map(self._in_a_few_words, waiting))}."
        stop = Stop(
            "approval", text, "\n".join([_UNATTENDED, *(each["description"] for each in actions)]), "needs_approval"
        )
        about, details = list(map(self._about, waiting)), list(waiting.values())
        return Question(value, checked(answers.Decisions, check), about, apply, stop, details)

    def _action_request(self, step: Call, asked: Json) -> Json:
        action = {"name": step.tool, "args": asked["args"], "description": asked["description"]}
        if isinstance(step, Bulk):
            action |= {"collect": step.collect} if step.collect else {}
            action["requests"] = [self.ledger.requests[id_].arguments for id_ in asked["requests"]]
        return action

    def _review_config(self, step: Call) -> Json:
        if isinstance(step, Bulk):
            return {"action_name": step.tool, "allowed_decisions": ["approve", "reject"]}
        schema = self.catalog.schema(step.tool).json_schema
        return {"action_name": step.tool, "allowed_decisions": ["approve", "edit", "reject"], "args_schema": schema}

    def _check_decision(self, step: Call, asked: Json, decision: Approve | Edit | Reject) -> None:
        """Raises ValueError if it cannot be applied."""
        if isinstance(decision, Reject):
            return
        approved = [self.ledger.requests[id_].arguments for id_ in asked["requests"]]
        if isinstance(step, Bulk):
            if _rows_left_out(step, asked, decision) and decision.always:
                raise ValueError("always cannot go with leave_out, since it would cover rows like those left out")
        elif isinstance(decision, Edit):
            approved = [self._edited(step, decision)]
            if self.gate.policy.verdicts(step, approved) == ["deny"]:
                raise ValueError("the program's write policy forbids the edited call")
        elif decision.leave_out:
            raise ValueError("leave_out is only for a bulk call")
        if decision.always:
            self.gate.policy.check_grant(step, approved, decision.always)

    def _apply_decision(self, step: Call, asked: Json, decision: Approve | Edit | Reject) -> None:
        if isinstance(decision, Reject):
            why = f"{REJECTED} They said: {decision.message}" if decision.message else REJECTED
            # It may have gone in a run that was cancelled before its checkpoint, after which the question came again.
            recovery.settle_from_journal(self.ledger, self.gate.worker, self.ledger.unsent(step))
            transitions.refuse(self.ledger, step, "rejected", why)
            return
        if isinstance(step, Bulk):
            self._leave_out(step, asked, _rows_left_out(step, asked, decision))
        elif isinstance(decision, Edit):
            request, arguments = self.ledger.unsent(step)[0], self._edited(step, decision)
            if arguments != request.arguments:
                transitions.edit(step, request, arguments)
        transitions.approve(step, asked.get("accounts"), decision.always.model_dump() if decision.always else None)

    def _edited(self, step: Call, edit: Edit) -> Json:
        if edit.edited_action.name not in (None, step.tool):
            raise ValueError(f"an edit cannot change the tool: keep the name {step.tool}")
        return valid_arguments(self.catalog.schema(step.tool), edit.edited_action.args)

    def _leave_out(self, step: Bulk, asked: Json, numbers: Collection[int]) -> None:
        """Reject some rows of a bulk call. They are numbered from 1, as the approval lists them."""
        array, position = step.collect, count(1)
        for request in [self.ledger.requests[id_] for id_ in asked["requests"]]:
            rows = [(row, next(position) in numbers) for row in (request.arguments[array] if array else [None])]
            left, kept = [row for row, out in rows if out], [row for row, out in rows if not out]
            if left:
                rejected = self._split(step, request, {array: kept}, {array: left}) if array and kept else request
                if step.memory and rejected is not request:
                    items = [item for item, (_, out) in zip(request.items, rows, strict=True) if not out]
                    transitions.give_items(request, items, once.key_of(step.memory, items))
                transitions.settle(self.ledger, rejected, "rejected", _LEFT_OUT, cause="left_out")
                tables.keep_reply(step, rejected, None, self.results)

    def _split(self, step: Bulk, batch: Request, kept: Json, left: Json) -> Request:
        """Leave a batch with the rows that are kept, which makes it another write. Gives a request with the rest."""
        ledger = self.ledger
        transitions.change_arguments(step, batch, batch.arguments | kept)
        taken = {request.key for request in ledger.requests.values()}
        keys = (write_key(step.tool, step.account, batch.arguments, number) for number in count(1))
        transitions.give_key(batch, next(key for key in keys if key not in taken))
        id_ = f"{step.id}.{len(ledger.requests_of(step)) + 1}"
        rest = transitions.add_request(ledger, step, id_, batch.arguments | left, row=batch.row)
        transitions.give_key(rest, digest(batch.key, "left out"))
        return rest

    def _outcome_unknown(self, step: Call, doubt: Json) -> Question:
        unsent = self.ledger.unsent(step)
        value = {"type": "outcome_unknown", "tool": step.tool, "arguments": doubt["arguments"]}
        if not isinstance(step, Bulk) and unsent[0].arguments != doubt["arguments"]:
            value["next_arguments"] = unsent[0].arguments

        def apply(answer: answers.ResendAnswer) -> None:
            transitions.clear_doubt(step, doubt["key"], skip=answer.action == "skip")
            journal = self.gate.worker.journal_of(doubt.get("task"))
            if answer.action == "skip":
                self.gate.carry(step, doubt["key"])
                self._skip(step, doubt)
            elif answer.action == "happened":
                journal.answer_doubt(doubt["key"], doubt.get("at"), "happened")
                self._happened(step, doubt)
            # Any other write goes on past the doubtful one, which stays guarded.
            elif any(request.key == doubt["key"] for request in unsent):
                journal.answer_doubt(doubt["key"], doubt.get("at"), "resend")
                if len(unsent) == 1:  # the person was shown this write, and not the other rows of a bulk call
                    transitions.approve(step)

        text = "A write may or may not have gone through, and a person must decide."
        stop = Stop("approval", text, status="needs_approval")
        return Question(value, answers.ResendAnswer, [doubt["key"], self._about(step)], apply, stop)

    def _happened(self, step: Call, doubt: Json) -> None:
        """The gate then holds the same write as a repeat. The same in other words is held here."""
        ledger = self.ledger
        for request in list(ledger.requests.values()):
            if request.key == doubt["key"] and request.outcome == "unknown":
                transitions.settle(ledger, request, "ok", log_id=request.log_id)
        if all(request.key != doubt["key"] for request in ledger.unsent(step)):
            for request in ledger.unsent(step):
                if same_target(request.arguments, doubt["arguments"]) and not step.again:
                    transitions.settle(ledger, request, "blocked", REWORDED, cause="reworded")

    def _skip(self, step: Call, doubt: Json) -> None:
        """In a bulk call it is the doubtful request that is skipped; the others were never sent."""
        ledger, unsent = self.ledger, self.ledger.unsent(step)
        doubtful = [request for request in unsent if same_target(request.arguments, doubt["arguments"])]
        doubtful = [request for request in doubtful if request.key == doubt["key"]] or doubtful
        if not isinstance(step, Bulk) or len(doubtful) in (0, len(unsent)):
            transitions.refuse(ledger, step, "rejected", SKIPPED, "in_doubt")
            return
        for request in doubtful:
            if request.key == doubt["key"]:
                transitions.settle(ledger, request, "repeat")
            else:
                transitions.settle(ledger, request, "blocked", REWORDED, cause="reworded")

    def _input_required(self, step: Call, asked: Json) -> Question:
        ledger, forms = self.ledger, asked["requests"]

        def check(answer: answers.Responses) -> None:
            if answer.responses.keys() != forms.keys():
                raise ValueError(f"give one response for each of: {', '.join(forms)}")

        def apply(answer: answers.Responses) -> None:
            responses = answer.model_dump(exclude_none=True)["responses"]
            if answers.consents(forms, responses):
                transitions.respond(step, ledger.requests[asked["request"]], responses)
            else:
                transitions.refuse(ledger, step, "rejected", REJECTED)

        asks = " ".join(str(form.get("message")) for form in forms.values())
        text = f"A person must answer Composio's question before this can run: {in_words(step.tool)}."
        reason = f"Composio needs a person's answer before {step.tool} can run: {asks}"
        value = {"type": "input_required", "tool": step.tool, "requests": forms}
        stop = Stop("approval", text, reason, "needs_approval")
        return Question(value, checked(answers.Responses, check), [forms, self._about(step)], apply, stop)

    def _about(self, step: Call) -> list[str]:
        return [request.identity for request in self.ledger.unsent(step)]

    def _in_a_few_words(self, step: Call) -> str:
        """A write for the user to recognise. Only plain addresses are quoted, as other values may be an app's text."""
        if isinstance(step, Bulk):
            return f"{in_words(step.tool)} ({counted(step.rows or 0, 'row')})"
        values = self.ledger.unsent(step)[0].arguments.values()
        addresses = [value for value in values if isinstance(value, str) and _ADDRESS.fullmatch(value)]
        return in_words(step.tool) + (f" ({', '.join(addresses)})" if addresses else "")


def _with_draft(question: Question, step: Call, asked: Json) -> Question:
    return replace(
        question, draft=asked.get("draft", {}), keep_draft=lambda draft: transitions.ask(step, asked | {"draft": draft})
    )


def _rows_left_out(step: Bulk, asked: Json, decision: Approve | Edit) -> set[int]:
    """Raises ValueError if they are no rows of this call. A form that can only edit may add `leave_out` to the args."""
    shown: Any = asked["args"]
    if isinstance(decision, Edit):
        args = dict(decision.edited_action.args)
        numbers = args.pop("leave_out", None)
        if numbers is None or {**shown, **args} != shown or decision.edited_action.name not in (None, step.tool):
            raise ValueError("a bulk call cannot be edited: approve it with leave_out, or reject it with a message")
        decision = Approve(type="approve", leave_out=numbers)
    if not all(1 <= number <= shown["count"] for number in decision.leave_out):
        raise ValueError(f"leave_out takes row numbers from 1 to {shown['count']}")
    return set(decision.leave_out)
