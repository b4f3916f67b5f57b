"""Decides whether a write may be sent, must wait for a person, or is held back.

A step comes to the gate again after each answer, after a write in doubt, and in each run that takes it up. So what
counts is the policy and the journal as they are when the write is about to go.

A write is also held if it looks like a rewording of one that was made. That is suspected only where the asker has cause
to repeat itself: a write that it never saw itself make, and a bulk call that broke half-way. It is the one guess, so
what it holds is `blocked` and never counts as done. Asking for a held write once more, with `again`, says it is meant.

The writes that a task starts from, of earlier tasks in its conversation, come into its ledger only as it asks for them
again, so they have no bearing on a task that is about something else. No rewording of them is suspected, since the user
may have asked for it.
"""

import re
from collections import Counter, defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

from langchain_composio_skills.engine import recovery, transitions
from langchain_composio_skills.engine.answers import Always
from langchain_composio_skills.engine.ledger import Ledger
from langchain_composio_skills.engine.once import Once
from langchain_composio_skills.engine.plans import Plans
from langchain_composio_skills.engine.policy import WritePolicy
from langchain_composio_skills.engine.repeats import assign_keys, elements, unclaimed
from langchain_composio_skills.engine.services import Services
from langchain_composio_skills.engine.status import open_requests
from langchain_composio_skills.engine.steps import FROM_A_JOURNAL, Bulk, Call, Request, array_of
from langchain_composio_skills.text import Json, digest
from langchain_composio_skills.writes.journal import JournalEntry, write_key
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
    policy: WritePolicy
    describe: Callable[[Call, list[Json]], Json]
    """What an approval shows of a step's requests, given by their arguments."""
    add_entry: Callable[..., None]
    services: Services
    once: Once

    def check(self, step: Call) -> None:
        """Leaves a prepared write ready, asking, or with nothing left to send."""
        ledger, entries = self.ledger, self.worker.journal.entries()
        done = {key for key, entry in entries.items() if entry["state"] == "done"}
        done_by_siblings = {key for key in done if self.worker.is_sibling(entries[key]["origin"])}
        recovery.end_settled_doubts(ledger, self.worker)
        self.once.check(step)
        carried = {key: entry for key, entry in self.worker.carried().items() if entry["tool"] == step.tool}
        carried_done = {key for key, entry in carried.items() if entry["state"] == "done"}
        self.carry(step, *(key for key in _asked_again(step, carried, ledger) if key in carried_done))
        carried_done -= {request.key for request in ledger.requests.values()} if carried_done else set()
        if any(not request.key for request in ledger.unsent(step)):
            if isinstance(step, Bulk) and step.collect and not step.again:
                leave_out_sent_rows(step, step.collect, ledger)
            assign_keys(step, ledger, done_by_siblings | carried_done)
        made = {request.key: request for request in ledger.requests.values() if request.outcome == "ok"}
        for request in ledger.unsent(step):
            if request.key in made:  # it was in doubt when this request got its key
                transitions.hold_repeat(ledger, request, made[request.key].id)
            elif request.key in done_by_siblings:
                transitions.mark_repeat(request, "another run")
        # The journal answers for a write that it has, so that one needs no approval.
        # An item whose write is in doubt has been left out, and says nothing of the other items.
        if self._unmade(step, done) and not step.memory and self._is_held_by_doubt(step, carried):
            return
        for request in reworded(step, ledger):
            if request.key not in entries:
                transitions.settle(ledger, request, "blocked", REWORDED, cause="reworded")
        self._apply_policy(step, self._unmade(step, done))

    def carry(self, step: Call, *keys: str) -> None:
        """Put these writes in the ledger, if they are an earlier task's and are not there yet."""
        carried = self.worker.carried() if keys else {}
        known = {r.key for r in self.ledger.requests.values() if r.outcome in ("ok", "unknown")} if carried else ()
        lately = self.worker.made_lately().items() if keys else ()
        last_other = max(
            (each["at"] for key, each in lately if each["tool"] == step.tool and key not in carried), default=0
        )
        for key in keys:
            if key in carried and key not in known:
                # The journal holds a reply as the app gave it, which the program's hooks may be there to redact.
                keep_reply = not (self.services.has_hooks or isinstance(step, Bulk))
                self.add_entry(key, carried[key], keep_reply=keep_reply, may_be_undone=carried[key]["at"] < last_other)

    def _apply_policy(self, step: Call, new: list[Request]) -> None:
        """A bulk call gets the strictest verdict of its rows."""
        arguments = [request.arguments for request in new]
        verdicts = self.policy.verdicts(step, arguments) if new else []
        asking = [request.arguments for request, verdict in zip(new, verdicts, strict=True) if verdict == "ask"]
        approved = step.approved and step.approved_for in (None, self.policy.accounts(step))
        if "deny" in verdicts:
            transitions.refuse(self.ledger, step, "blocked", _DENIED, "denied")
        elif new and not step.approved and (jumped := self._jumped_steps(step)):
            transitions.send_back(self.ledger, step, jumped)
        elif "preview" in verdicts:
            for request in new:
                transitions.settle(self.ledger, request, "previewed")
            transitions.admit(step)
        elif asking and not approved and not self.policy.is_granted(step, asking):
            shown = self.describe(step, arguments) | {"accounts": self.policy.accounts(step)}
            transitions.ask(step, {"type": "approval", "requests": [request.id for request in new], **shown})
        else:
            for request, verdict in zip(new, verdicts, strict=True):
                transitions.allow(request, "policy" if verdict == "allow" else "approval" if approved else "grant")
            if new and approved and step.always:
                self.policy.grant(step, arguments, Always(**step.always))
            transitions.admit(step)

    def _unmade(self, step: Call, done: set[str]) -> list[Request]:
        return [request for request in self.ledger.unsent(step) if request.key not in done]

    def _is_held_by_doubt(self, step: Call, carried: dict[str, JournalEntry]) -> bool:
        """After a write of unknown outcome, only a person can let its tool be used again.

        An earlier task's write holds up only what goes to the same addresses.
        """
        ledger = self.ledger
        settled = {request.key for request in ledger.requests.values() if request.outcome}
        # A claim that a crash left for this very request is not in the ledger yet: sending finds and reports it.
        own = {request.key for request in ledger.unsent(step)} - settled
        # With no store, the journal may have been lost with another graph object.
        in_ledger: Json = {
            r.key: vars(r) | {"state": r.outcome}
            for r in ledger.requests.values()
            if r.key and r.outcome and r.key not in carried
        }
        doubts = [
            {"key": key, "arguments": entry["arguments"], "at": entry.get("at")}
            for key, entry in (in_ledger | self.worker.journal.entries()).items()
            if entry["state"] == "unknown" and entry["tool"] == step.tool
            if key not in own and key not in step.doubts_cleared
        ]
        doubts += [
            {"key": key, "arguments": entry["arguments"], "at": entry["at"], "task": entry["task"]}
            for key, entry in carried.items()
            if entry["state"] == "unknown" and key not in step.doubts_cleared
            if any(same_target(request.arguments, entry["arguments"]) for request in ledger.unsent(step))
        ]
        if not doubts:
            return False
        if any(other.skipped and other.tool == step.tool and other is not step for other in ledger.call_steps()):
            transitions.refuse(ledger, step, "blocked", SKIPPED, "in_doubt")
        elif self.services.can_ask:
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


_PROSE_NAME = re.compile(r"(text|body|subject|message|title|content|comment|summary|description|note)s?$", re.I)

Target = frozenset[tuple[str, str]]


def reworded(step: Call, ledger: Ledger) -> list[Request]:
    """The step's unsent requests that go where a suspect write went."""
    targets: dict[str, _Targets] = defaultdict(_Targets)
    """Under "" those that identify a write by themselves, and the others under the row that must match as well."""
    for request, identifies in _suspects(step, ledger):
        for row in [""] if identifies else request.row:
            targets[row].add(target(request.arguments))
    if not targets or step.memory or (isinstance(step, Bulk) and step.resumes):
        return []
    meant = {r.identity for r in ledger.requests.values() if step.again and r.cause == "reworded"}
    return [
        request
        for request in ledger.unsent(step)
        if request.identity not in meant
        and any(target(request.arguments) in targets[row] for row in ["", *request.row] if row in targets)
    ]


def _asked_again(step: Call, entries: dict[str, JournalEntry], ledger: Ledger) -> list[str]:
    """The keys of those entries that the step's unsent requests repeat, or with `collect` share a row with.

    With `again` a write is meant anew, unless its turn asks for it several times, as the earlier task's did.
    """
    requests = ledger.unsent(step)
    if step.again:
        held = Counter(
            r.identity for r in ledger.requests.values() if r.repeat_of and ledger.step_of(r).turn == step.turn
        )
        keys = (
            write_key(r.tool, step.account, r.arguments, held[r.identity] + 1) for r in requests if held[r.identity]
        )
        return [key for key in keys if key in entries]
    if not (entries and requests and (array := array_of(step))):
        return [request.identity for request in requests if request.identity in entries]
    rows, rest = elements(requests, requests[0], array), {**requests[0].arguments, array: None}
    return [
        key
        for key, entry in entries.items()
        if entry["account"] == step.account and {**entry["arguments"], array: None} == rest
        if any(digest(row) in rows for row in entry["arguments"].get(array, ()))
    ]


def leave_out_sent_rows(step: Bulk, array: str, ledger: Ledger) -> None:
    """Take out of a `collect` call the rows that suspect writes have sent, however those were batched."""
    requests = ledger.unsent(step)
    declined = [r for r in ledger.requests.values() if r.cause == "left_out" and r.tool == step.tool]
    earlier = [*_earlier_batches(step, ledger), *declined]
    sent = elements(earlier, requests[0], array)
    left = sent.copy()
    twins: dict[str, list[str]] = defaultdict(list)
    for batch in reversed(earlier):
        twins[batch.identity].append(batch.id)
    emptied = []
    for request in requests if sent else ():
        kept = []
        for element in request.arguments[array]:
            if left[key := digest(element)]:
                left[key] -= 1
            else:
                kept.append(element)
        if kept:
            transitions.change_arguments(step, request, {**request.arguments, array: kept})
        else:
            emptied.append(request)
    if left_out := sent - left:
        # Only the oldest batches that held those rows are taken, since a later call with `again` may be for the rest.
        resumed, unexplained = [], left_out.copy()
        for batch in earlier:
            if shared := elements([batch], requests[0], array) & unexplained:
                unexplained -= shared
                resumed.append(batch.id)
        transitions.resume_rows(step, resumed, left_out.total())
        for request in emptied:
            transitions.hold_repeat(ledger, request, (twins[request.identity] or resumed[:1]).pop())


def target(arguments: Json) -> Target:
    """Where a write goes: its arguments without wording, flags and blanks."""
    return frozenset(
        (name, ",".join(sorted(map(_address, value))) if isinstance(value, list) else _address(value))
        for name, value in arguments.items()
        if value not in (None, "", []) and not isinstance(value, bool) and not _is_wording(name, value)
    )


def same_target(one: Json, other: Json) -> bool:
    return target(one) <= target(other) or target(other) <= target(one)


def _suspects(step: Call, ledger: Ledger) -> list[tuple[Request, bool]]:
    """This tool's successes that may be asked for again, each with whether its target alone identifies it."""
    alike = _alike(step, ledger)
    # One step of a recipe is compared with another exactly, before it comes here.
    lost = {
        id_ for id_, each in alike.items() if each.origin == "recovered" and not (each.in_recipe and step.in_recipe)
    }
    found = [(request, True) for request in unclaimed(ledger) if request.step in lost]
    for other in alike.values() if _broke_half_way(alike, ledger) else ():
        if isinstance(other, Bulk) and other.closed:
            requests = ledger.requests_of(other)
            distinct = len({target(request.arguments) for request in requests}) == len(requests) > 1
            found += [(request, distinct) for request in requests if request.outcome == "ok"]
    return found


def _earlier_batches(step: Call, ledger: Ledger) -> list[Request]:
    """The requests, made or queued, whose rows a `collect` call must not send again."""

    def batches(each: Call) -> list[Sequence[str]]:
        return [request.row for request in ledger.requests_of(each)]

    alike = _alike(step, ledger)
    # Once rows were left out of a call, its batches are not those that were asked for, and keys cannot find a repeat.
    was_resumed = any(isinstance(each, Bulk) and each.resumes for each in alike.values())
    if (was_resumed and batches(step) in map(batches, alike.values())) or _broke_half_way(alike, ledger):
        requests = (request for each in alike.values() for request in ledger.requests_of(each))
        return [request for request in requests if request.key and request.outcome in (None, "ok")]
    return [request for request in unclaimed(ledger) if request.step in alike]


def _alike(step: Call, ledger: Ledger) -> dict[str, Call]:
    """By id, the other bulk calls and recovered writes of the step's tool and account."""
    return {
        other.id: other
        for other in ledger.call_steps()
        if (other.tool, other.account) == (step.tool, step.account) and other is not step
        if isinstance(other, Bulk) or other.origin in FROM_A_JOURNAL
    }


def _broke_half_way(steps: dict[str, Call], ledger: Ledger) -> bool:
    """Whether one of these is a bulk call that has ended with a row still open."""
    ended = {id_ for id_, step in steps.items() if isinstance(step, Bulk) and step.closed}
    return bool(ended) and any(request.step in ended and request.row for request in open_requests(ledger))


def _is_wording(name: str, value: Any) -> bool:
    """Whether an argument is content, which a model words differently each time, rather than an address."""
    if isinstance(value, list):
        return any(isinstance(item, list | dict) for item in value)
    return isinstance(value, dict) or (isinstance(value, str) and (" " in value or bool(_PROSE_NAME.search(name))))


def _address(value: Any) -> str:
    return str(value).lstrip("#@").casefold()


class _Targets:
    """A set that answers `same_target` without comparing with each member, as two bulk calls of 2,000 rows need."""

    def __init__(self) -> None:
        self._by_names: dict[frozenset[str], set[Target]] = defaultdict(set)

    def add(self, target: Target) -> None:
        self._by_names[frozenset(dict(target))].add(target)

    def __contains__(self, target: Target) -> bool:
        for names, members in self._by_names.items():
            shared = frozenset(item for item in target if item[0] in names)
            if shared in members or (dict(target).keys() < names and any(shared <= member for member in members)):
                return True
        return False
