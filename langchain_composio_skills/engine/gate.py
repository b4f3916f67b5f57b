"""Decides whether a write may be sent, must wait for a person, or is held back.

A step can come to the gate more than once, since an answer or a change in the journal sends it back here.
"""

from collections.abc import Callable
from dataclasses import dataclass

from langchain_composio_skills.engine.ledger import Ledger, Request, Step, name_of
from langchain_composio_skills.engine.plans import Plans
from langchain_composio_skills.engine.repeats import assign_keys
from langchain_composio_skills.engine.rewordings import leave_out_sent_rows, reworded
from langchain_composio_skills.text import Json
from langchain_composio_skills.writes.policy import Verdict
from langchain_composio_skills.writes.worker import Worker

SKIPPED = "An earlier call of this tool may have gone through, and the user chose not to risk another."
REWORDED = "This task has already made such a write, in other words."
_IN_DOUBT = "An earlier call of this tool may have gone through, and nobody is here to say."
_DENIED = "The program's policy forbids this write."
_JUMPED = "It jumped a required step of the plan."


@dataclass
class Gate:
    ledger: Ledger
    worker: Worker
    plans: Plans
    judge: Callable[[Step, list[Json]], Verdict]
    can_ask: bool

    def admit(self, step: Step) -> None:
        """Leaves the step admitted, with a question for a person, or with nothing left to send."""
        ledger, entries = self.ledger, self.worker.journal.entries()
        done = {key for key, entry in entries.items() if entry["state"] == "done"}
        if any(not request.get("key") for request in ledger.unsent(step)):
            if step.get("collect") and not step.get("again"):
                leave_out_sent_rows(step, ledger)
            assign_keys(step, ledger, {key for key in done if self.worker.is_sibling(entries[key]["origin"])})
        for request in ledger.unsent(step):
            if request["key"] in done and self.worker.is_sibling(entries[request["key"]]["origin"]):
                ledger.update_request(request, repeat_of="another run")
        # The journal answers for a write that it has, so that one needs no approval.
        if self._unmade(step, done) and self._is_held_by_doubt(step):
            return
        for request in reworded(step, ledger):
            if request["key"] not in entries:
                ledger.settle(request, "blocked", REWORDED, cause="reworded")
        new = self._unmade(step, done)
        verdict = self.judge(step, [request["arguments"] for request in new]) if new else "allow"
        if verdict == "deny":
            ledger.refuse(step, "blocked", _DENIED, "denied")
        elif new and not step.get("approved") and self._jumps_a_step(step):
            ledger.refuse(step, "invalid", _JUMPED, "jumped")
        elif verdict == "preview":
            for request in new:
                ledger.settle(request, "previewed")
            ledger.update_step(step, admitted=True)
        elif verdict == "ask" and not step.get("approved"):
            ledger.update_step(step, question={"type": "approval", "requests": [request["id"] for request in new]})
        else:
            ledger.update_step(step, admitted=True)

    def _unmade(self, step: Step, done: set[str]) -> list[Request]:
        return [request for request in self.ledger.unsent(step) if request["key"] not in done]

    def _is_held_by_doubt(self, step: Step) -> bool:
        """After a write of unknown outcome, only a person can let its tool be used again."""
        settled = {request.get("key") for request in self.ledger.requests.values() if "outcome" in request}
        # A claim that a crash left for this very request is not in the ledger yet: sending finds and reports it.
        own = {request["key"] for request in self.ledger.unsent(step)} - settled
        doubts = [
            (key, entry)
            for key, entry in self.worker.journal.entries().items()
            if entry["state"] == "unknown" and entry["tool"] == step["tool"]
            if key not in own and key not in step.get("doubts_cleared", ())
        ]
        if not doubts:
            return False
        if any(s.get("skipped") and s["tool"] == step["tool"] and s is not step for s in self.ledger.steps.values()):
            self.ledger.refuse(step, "blocked", SKIPPED, "in_doubt")
        elif self.can_ask:
            key, entry = doubts[0]
            question = {"type": "outcome_unknown", "key": key, "arguments": entry["arguments"], "at": entry["at"]}
            self.ledger.update_step(step, question=question)
        else:
            self.ledger.refuse(step, "blocked", _IN_DOUBT, "in_doubt")
        return True

    def _jumps_a_step(self, step: Step) -> bool:
        """A write that jumps a required read is sent back once. Made again in a later turn, it skips that read."""
        jumped = self.plans.jumped_by(step["tool"], set(map(name_of, self.ledger.open_steps())))
        sent_back = (
            r for r in self.ledger.requests.values() if r.get("cause") == "jumped" and r["tool"] == step["tool"]
        )
        if jumped and all(self.ledger.steps[request["step"]]["turn"] == step["turn"] for request in sent_back):
            self.ledger.update_step(step, jumped=[each["text"] for each in jumped])
            return True
        for each in jumped:
            each["status"] = "skipped"
        return False
