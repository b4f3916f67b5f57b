"""Decides whether a write may be sent, must wait for a person, or is held back.

A step comes to the gate again after each answer, after a write in doubt, and in each run that takes it up. So what
counts is the policy and the journal as they are when the write is about to go.
"""

from collections.abc import Callable
from dataclasses import dataclass

from langchain_composio_skills.engine import transitions
from langchain_composio_skills.engine.ledger import Ledger
from langchain_composio_skills.engine.plans import Plans
from langchain_composio_skills.engine.repeats import assign_keys
from langchain_composio_skills.engine.rewordings import leave_out_sent_rows, reworded
from langchain_composio_skills.engine.services import Verdict
from langchain_composio_skills.engine.steps import Bulk, Call, Request
from langchain_composio_skills.text import Json
from langchain_composio_skills.writes.worker import Worker

SKIPPED = "An earlier call of this tool may have gone through, and the user chose not to risk another."
REWORDED = "This task has already made such a write, in other words."
_IN_DOUBT = "An earlier call of this tool may have gone through, and nobody is here to say."
_DENIED = "The program's policy forbids this write."


@dataclass
class Gate:
    ledger: Ledger
    worker: Worker
    plans: Plans
    policy: Callable[[Call, list[Json]], Verdict]
    """The strictest verdict on a step's requests, given by their arguments."""
    describe: Callable[[Call, list[Json]], Json]
    """What an approval shows of them."""
    can_ask: bool

    def check(self, step: Call) -> None:
        """Leaves a prepared write ready, asking, or with nothing left to send."""
        ledger, entries = self.ledger, self.worker.journal.entries()
        done = {key for key, entry in entries.items() if entry["state"] == "done"}
        done_by_siblings = {key for key in done if self.worker.is_sibling(entries[key]["origin"])}
        if any(not request.key for request in ledger.unsent(step)):
            if isinstance(step, Bulk) and step.collect and not step.again:
                leave_out_sent_rows(step, step.collect, ledger)
            assign_keys(step, ledger, done_by_siblings)
        for request in ledger.unsent(step):
            if request.key in done_by_siblings:
                transitions.mark_repeat(request, "another run")
        # The journal answers for a write that it has, so that one needs no approval.
        if self._unmade(step, done) and self._is_held_by_doubt(step):
            return
        for request in reworded(step, ledger):
            if request.key not in entries:
                transitions.settle(ledger, request, "blocked", REWORDED, cause="reworded")
        self._apply_policy(step, self._unmade(step, done))

    def _apply_policy(self, step: Call, new: list[Request]) -> None:
        arguments = [request.arguments for request in new]
        verdict = self.policy(step, arguments) if new else "allow"
        if verdict == "deny":
            transitions.refuse(self.ledger, step, "blocked", _DENIED, "denied")
        elif new and not step.approved and (jumped := self._jumped_steps(step)):
            transitions.send_back(self.ledger, step, jumped)
        elif verdict == "ask" and not step.approved:
            shown = self.describe(step, arguments)
            transitions.ask(step, {"type": "approval", "requests": [request.id for request in new], **shown})
        else:
            for request in new if verdict == "preview" else ():
                transitions.settle(self.ledger, request, "previewed")
            transitions.admit(step)

    def _unmade(self, step: Call, done: set[str]) -> list[Request]:
        return [request for request in self.ledger.unsent(step) if request.key not in done]

    def _is_held_by_doubt(self, step: Call) -> bool:
        """After a write of unknown outcome, only a person can let its tool be used again."""
        ledger = self.ledger
        settled = {request.key for request in ledger.requests.values() if request.outcome}
        # A claim that a crash left for this very request is not in the ledger yet: sending finds and reports it.
        own = {request.key for request in ledger.unsent(step)} - settled
        doubts = [
            {"key": key, "arguments": entry["arguments"], "at": entry["at"]}
            for key, entry in self.worker.journal.entries().items()
            if entry["state"] == "unknown" and entry["tool"] == step.tool
            if key not in own and key not in step.doubts_cleared
        ]
        if not doubts:
            return False
        if any(other.skipped and other.tool == step.tool and other is not step for other in ledger.call_steps()):
            transitions.refuse(ledger, step, "blocked", SKIPPED, "in_doubt")
        elif self.can_ask:
            transitions.ask(step, {"type": "outcome_unknown", **doubts[0]})
        else:
            transitions.refuse(ledger, step, "blocked", _IN_DOUBT, "in_doubt")
        return True

    def _jumped_steps(self, step: Call) -> list[str]:
        """A write that jumps a required read is sent back once. Made again in a later turn, it skips that read."""
        ledger = self.ledger
        jumped = self.plans.jumped_by(step.tool, {each.label for each in ledger.open_steps()})
        sent_back = (r for r in ledger.requests.values() if r.cause == "jumped" and r.tool == step.tool)
        if all(ledger.step_of(request).turn == step.turn for request in sent_back):
            return [each["text"] for each in jumped]
        for each in jumped:
            each["status"] = "skipped"
        return []
