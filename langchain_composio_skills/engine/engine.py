"""What a driver calls. It hands steps to `submit`, and calls `advance` or else does each piece of work that is next."""

from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import partial
from itertools import islice, takewhile
from typing import TYPE_CHECKING, Literal

from langchain_composio_skills.engine import recovery, tables, transitions
from langchain_composio_skills.engine.answers import Question
from langchain_composio_skills.engine.catalog import Catalog, Connections
from langchain_composio_skills.engine.descriptions import describe
from langchain_composio_skills.engine.gate import Gate
from langchain_composio_skills.engine.ledger import calls_among
from langchain_composio_skills.engine.local import LocalSteps
from langchain_composio_skills.engine.once import Once
from langchain_composio_skills.engine.plans import Plans
from langchain_composio_skills.engine.policy import WritePolicy
from langchain_composio_skills.engine.prepare import prepare
from langchain_composio_skills.engine.questions import Questions
from langchain_composio_skills.engine.records import Records, Task, new_id
from langchain_composio_skills.engine.sender import Files, Sender
from langchain_composio_skills.engine.services import Clock, Rules, Services
from langchain_composio_skills.engine.shortfalls import Shortfall, Stop
from langchain_composio_skills.engine.status import Ending, ending_of
from langchain_composio_skills.engine.steps import (
    Asked,
    Bulk,
    Call,
    Cause,
    Local,
    Query,
    Request,
    Step,
    WithSql,
    kind_of,
)
from langchain_composio_skills.engine.transitions import Selection
from langchain_composio_skills.errors import SetupError
from langchain_composio_skills.files import Folder
from langchain_composio_skills.gateway import MetaTools, Reply, UserClient
from langchain_composio_skills.schemas import is_read
from langchain_composio_skills.skills import ToolInfo
from langchain_composio_skills.text import Json, digest
from langchain_composio_skills.threads import AT_ONCE
from langchain_composio_skills.writes.worker import Worker

if TYPE_CHECKING:
    from langchain_composio_skills.recipes.recipe import Recipe

_RULED_OUT = "This tool is not allowed for this user."

Work = Literal["connect", "load", "ask", "send", "page"]
_WRITES_AT_ONCE = 16
"""With `any_order`. It is also the most that a crash can leave in doubt."""


class Engine:
    """One task, while a driver has its records in hand. It changes them in place, and the driver saves them.

    A driver makes one for each node. None of its parts refers back to it, so it is freed with no garbage collection.
    """

    def __init__(self, records: Records, rules: Rules, services: Services, worker: Worker) -> None:
        self.records, self.rules, self.services, self.worker = records, rules, services, worker
        self.task, self.ledger, self.results = records.task, records.ledger, records.results
        self.clock = Clock(self.task, rules.limits)
        client = UserClient(
            rules.gateway,
            records.thread["owner"],
            rules.limits.attempts,
            self.clock.left,
            services.caller.sleep,
            request_seconds=rules.limits.request_seconds,
            store=services.store,
            on_wait=lambda tool, seconds: services.emit("waiting", tool=tool, seconds=seconds),
            options=services.session_options,
        )
        self.meta = MetaTools(client, self.task["workflow_id"], partial(_trace_meta, self.task, services))
        self.folder = Folder(rules.folder_of(client.user_id), rules.limits.file_bytes) if rules.folder_of else None
        self.catalog = Catalog(records.thread, rules, self.meta, self.folder)
        self.plans = Plans(self.task, self.catalog, self.ledger, services, in_host=rules.in_host)
        self.connections = Connections(self.catalog.toolkits, self.meta)
        files = Files(self.folder, self.catalog, client, worker.journal, self.task)
        self._sender = Sender(records, self.catalog, self.plans, rules, services, client, worker, files, self.clock)
        self._select = partial(
            tables.select, records=records, limits=rules.limits, clock=self.clock, timezone=services.zone_name
        )
        self._local = LocalSteps(records, rules, services, self.clock, files, self._select)
        policy = WritePolicy(rules, services, client.user_id, self.catalog, self.results)
        describe_write = partial(describe, results=self.results, sender=self._sender)
        add_entry = partial(recovery.add_entry, records, self.plans)
        self.once = Once(self.ledger, worker, services, client.user_id)
        self._gate = Gate(self.ledger, worker, self.plans, policy, describe_write, add_entry, services, self.once)

    # Steps in

    def begin(self, own_tools: list[ToolInfo]) -> None:
        """Make a thread ready for a new task: drop what is too old, and bind the tools that the program names."""
        self.results.trim(self.rules.limits)
        self.catalog.trim()
        self.catalog.add_custom(own_tools)
        self.catalog.bound[:0] = [tool.slug for tool in own_tools]
        self.load_named(pinned := self.catalog.permitted(self.rules.pinned))
        self.connections.learn_accounts(
            {toolkit: slug for slug in pinned if (toolkit := self.catalog.toolkit_of(slug))}
        )

    def recipes(self) -> list["Recipe"]:
        """Those that this run may use every tool of."""
        usable = []
        for recipe in self.rules.recipes.values():
            tools = {step["tool"] for step in recipe.as_json()["steps"] if "tool" in step} - self.rules.own_tools.keys()
            if len(self.catalog.permitted(tool.strip().upper() for tool in tools)) == len(tools):
                usable.append(recipe)
        return usable

    def begin_turn(self) -> None:
        """The steps that follow are asked together, by someone who has seen what came of the earlier ones."""
        self.task["turn"] += 1
        if self.task["wrote"]:  # a second worker that loaded this task half-way waits for the first, and its outcome
            self.take_lease()
        self._recover()
        self.catalog.note_pitfalls(self.services.pitfalls())

    def submit(self, asked: Asked, reference: str | None = None, *, fault: str | None = None) -> Step:
        """Queue a step. With a `fault`, such as broken arguments, it goes on the record as invalid instead."""
        slug = self.catalog.find(asked["tool"]) if "tool" in asked else None
        step = self._add_step({**asked, "tool": slug} if slug else asked, reference)
        if isinstance(step, Call) and not self.catalog.permits(step.tool):
            self.refuse(step, "blocked", _RULED_OUT, "denied")
        elif isinstance(step, Call) and not slug:
            checked = {name: digest(value) for name, value in step.arguments.items()}
            transitions.classify(step, write=not is_read(step.tool), checked=checked)
            self.refuse(step, "invalid", f"There is no tool {step.tool}.", "no_such_tool")
        elif fault:
            self.refuse(step, "invalid", fault)
        elif slug and slug not in self.catalog.bound:
            self.task["to_load"].append(slug)
        return step

    def is_alike(self, step: Step, asked: Asked) -> bool:
        """Whether this asks for the step's own tool, and for the same kind of step."""
        is_same_tool = not isinstance(step, Call) or self.catalog.find(asked.get("tool", "")) == step.tool
        return kind_of(asked) is type(step) and is_same_tool

    def keep_order(self, step: Step) -> None:
        """Have a step wait for a recipe that was asked for before it, whose own steps are queued only as it runs."""
        if running := [replay for replay in self.ledger.replays.values() if replay.answer is None]:
            transitions.put_behind(step, running[-1])

    def query(self, asked: Asked, reference: str | None = None) -> Step:
        """Run SQL over the results, and keep its rows as a new one. Raises `ResultError`."""
        selection = self.select_for(asked)  # SQL that fails leaves no step, and uses up no id
        step = self._add_step(asked, reference)
        assert isinstance(step, Query)
        transitions.select(step, selection)
        transitions.close(step)
        tables.keep_rows(step, selection.rows, selection.source_stop, self.results)
        return step

    def select_for(self, asked: Asked) -> Selection:
        """The rows that a step would have."""
        step = transitions.new_step(asked, "", 0)
        assert isinstance(step, WithSql)
        return self._select(step)

    def refuse(self, step: Step, outcome: Literal["invalid", "blocked"], why: str, cause: Cause | None = None) -> None:
        """End a step of any kind, in any phase, with whatever it has not done left undone."""
        if isinstance(step, Local):
            self._local.close(step, why)
        elif isinstance(step, Call):
            if step.phase == "queued":
                transitions.classify(step, write=not self.catalog.reads(step.tool, by_name=outcome == "blocked"))
            transitions.refuse(self.ledger, step, outcome, why, cause)

    def _add_step(self, asked: Asked, reference: str | None) -> Step:
        step = transitions.new_step(asked, new_id(self.records.thread), self.task["turn"], reference)
        transitions.add(self.ledger, step)
        return step

    # Work

    def advance(self) -> Question | None:
        """Work until a person is needed, and give the question for them; or until it is time to save; or to the end."""
        while work := self.make_ready():
            if work == "load":
                self.load()
            elif work in ("send", "page"):
                self.send(further_pages=work == "page")
            elif question := self.sign_in() if work == "connect" else self.question():
                return question
            if self.clock.is_time_to_save():
                break
        return None

    def make_ready(self) -> Work | None:
        """Prepare the open steps, put the writes through the gate, and give what is `next`."""
        self._block_ruled_out()
        while self.next() not in ("connect", "load"):
            self.prepare()
            for step in calls_among(self.ledger.open_steps()):
                self._pass_gate(step)
            self._close_finished()
            if self.ledger.open_steps() or not self.rules.more_steps(self):
                break
        return self.next()

    def next(self) -> Work | None:
        """What the open steps need now, after `make_ready`. None if all are closed. Asking changes nothing."""
        steps = self.ledger.open_steps()
        if steps and self.unconnected():
            return "connect"
        if self.task["to_load"]:
            return "load"
        if not steps:
            return None
        if any(step.phase == "asking" for step in steps):
            return "ask"
        return "page" if self._sendable(further_pages=True) and not self._sendable(further_pages=False) else "send"

    def is_sending_in_bulk(self) -> bool:
        """Whether a bulk call has requests that need only more time to be sent."""
        is_bulk = any(isinstance(step, Bulk) for step in self.ledger.open_steps()[:1])
        return is_bulk and not self.unconnected() and bool(self._sendable(further_pages=False))

    def prepare(self) -> None:
        """Steps that come after a judging or a save wait for it, since they may use its table or its file."""
        for step in self._leading_calls():
            if step.phase == "queued":
                prepare(step, self.ledger, self.catalog, self.rules, self._select)

    def unconnected(self) -> list[str]:
        """Toolkits that the open steps, or a plan that is about to start, need and are not known to have."""
        names = self.task["to_connect"] + [self.catalog.toolkit_of(step.label) for step in self.ledger.open_steps()]
        names += [name for query in self.plans.live if not query["started"] for name in self.plans.toolkits_of(query)]
        return self.connections.missing(names)

    def connect_first(self, slugs: Sequence[str]) -> None:
        """Have the user sign in for these tools before any call, rather than when each is first called."""
        self.task["to_connect"] = list(map(self.catalog.toolkit_of, slugs))

    def sign_in(self) -> Question | None:
        """Make the links that are needed, and give the question that shows them. None if nobody need sign in."""
        self.connections.look_up(self.unconnected())
        self.connections.make_links(self.unconnected())
        return self.connections.question(names) if (names := self.unconnected()) else None

    def load(self) -> dict[str, str]:
        """Bind the tools that are waiting to be. Gives those that cannot be used, and why."""
        slugs = [slug for slug in dict.fromkeys(self.task["to_load"]) if slug in self.catalog.tools]
        self.task["to_load"] = []
        faults = self.catalog.load(slugs)
        self.catalog.note_pitfalls(self.services.pitfalls())
        for step in calls_among(self.ledger.unclosed()):
            if step.tool in faults:
                transitions.classify(step, write=not is_read(step.tool))
                self.refuse(step, "invalid", f"{step.tool} {faults[step.tool]}.", "no_such_tool")
        self._close_finished()
        self.plans.reject_unusable(faults)
        return faults

    def load_named(self, slugs: Sequence[str]) -> None:
        """Bind tools that the program named. One that does not exist is the program's mistake."""
        if ruled_out := ", ".join(sorted(set(slugs) - set(self.catalog.permitted(slugs)))):
            text = "The task needs a tool that is not allowed for this user."
            raise Stop("blocked", text, f"The session's settings rule out {ruled_out}.")
        if new := [slug for slug in slugs if slug not in self.catalog.tools]:
            self.catalog.add_custom(tool for slug, tool in self.meta.client.custom_tools().items() if slug in new)
            self.catalog.add_by_name(new)
        self.task["to_load"] += slugs
        faults = " ".join(f"{slug} {fault}." for slug, fault in self.load().items())
        if unknown := [slug for slug in slugs if slug not in self.catalog.tools]:
            faults = faults or f"{', '.join(unknown)} is not an app tool."
            raise SetupError(f'{faults} To find a tool\'s slug, run: composio-skills plan "what you want to do"')
        if faults:
            raise Stop("no_tools", "A tool that the task needs could not be loaded.", faults)

    def question(self) -> Question | None:
        return Questions(self.ledger, self.results, self.catalog, self._gate).next()

    def send(self, *, further_pages: bool = False, only: Callable[[Step], bool] = lambda step: True) -> None:
        """Send what is ready: neighbouring reads together, and writes one by one in the order asked.

        Returns when something else must happen first, or when it is time for the driver to save. With `further_pages`
        it follows lists that have begun. It stops before a step that `only` turns down.
        """
        announced: set[str] = set()
        self._block_ruled_out()
        while (steps := self.ledger.open_steps()) and not self.unconnected() and only(steps[0]):
            if isinstance(steps[0], Local) and not further_pages:
                self.clock.check_limits()
                self.worker.journal.add_to_index()  # a judge's answers are kept beside the journal
                self._local.work(steps[0])
                return
            if isinstance(steps[0], Call):
                self._pass_gate(steps[0])
            if self._close_finished():
                continue
            sendable = self._sendable(further_pages=further_pages)
            requests = list(takewhile(lambda r: r.step == steps[0].id or only(self.ledger.step_of(r)), sendable))
            if not requests:
                return
            if not further_pages:
                self.clock.check_limits()
                self._announce(requests, announced)
            try:
                self._sender.send_together(requests)
            finally:
                self._close_finished()
            if further_pages or self.clock.is_time_to_save():
                return

    def _block_ruled_out(self) -> None:
        """What an earlier run could use, this one may not."""
        for step in calls_among(self.ledger.open_steps()):
            if not self.catalog.permits(step.tool):
                self.refuse(step, "blocked", _RULED_OUT, "denied")
        self._close_finished()

    def _leading_calls(self) -> list[Call]:
        return calls_among(takewhile(lambda step: isinstance(step, Call), self.ledger.open_steps()))

    def _sendable(self, *, further_pages: bool) -> list[Request]:
        """The requests to send next, all at once."""
        ready = list(takewhile(lambda step: step.phase == "ready", self._leading_calls()))
        if ready and ready[0].write:
            ready, most = ready[:1], _WRITES_AT_ONCE if isinstance(ready[0], Bulk) and ready[0].any_order else 1
        else:
            ready, most = list(takewhile(lambda step: not step.write, ready)), AT_ONCE
        requests = (request for step in ready for request in self.ledger.requests_of(step))
        waiting = (r for r in requests if (r.outcome and r.progress if further_pages else not r.outcome))
        return list(islice(waiting, most))

    def _announce(self, requests: list[Request], announced: set[str]) -> None:
        for request in requests:
            step = self.ledger.step_of(request)
            if step.id not in announced:
                announced.add(step.id)
                shown: Json = {"arguments": step.arguments if isinstance(step, Bulk) else request.arguments}
                shown |= {"requests": len(self.ledger.unsent(step))} if step.write or isinstance(step, Bulk) else {}
                self.services.emit("call_started", id=step.id, tool=step.tool, **shown)

    def _has_requests_left(self, step: Call) -> bool:
        return any(not request.outcome or request.progress for request in reversed(self.ledger.requests_of(step)))

    def _close_finished(self) -> bool:
        """Close the calls that have nothing left to send, and say whether there were any."""
        begun = (step for step in calls_among(self.ledger.open_steps()) if step.phase != "queued")
        finished = [step for step in begun if not self._has_requests_left(step)]
        for step in finished:
            transitions.close(step)
            self.services.emit("call_finished", **tables.close(step, self.records))
        return bool(finished)

    # Writes

    def take_lease(self) -> None:
        """Become the task's one worker. Others may have written while we were not."""
        self.worker.share(self.once.lease())
        if self.worker.has_lease:
            return
        if not self.worker.take_lease(self.services.caller.sleep, self.clock.left):
            raise Stop("limit", "Another worker was busy with this task for as long as we could wait.")
        self._recover()
        self.gate_again()

    def gate_again(self) -> None:
        """Withdraw every admission, since the journal or the policy may have changed."""
        for step in calls_among(self.ledger.unclosed()):
            transitions.return_to_gate(step)

    def _recover(self) -> None:
        # The journal holds a reply as the app gave it, which the program's hooks may be there to redact.
        recovery.recover(self.records, self.worker, self.plans, keep_replies=not self.services.has_hooks)

    def _pass_gate(self, step: Call) -> None:
        if step.write and step.phase in ("prepared", "ready") and self._has_requests_left(step):
            self.take_lease()
            if step.phase == "prepared":
                self._gate.check(step)

    # The end

    @property
    def is_stopped(self) -> bool:
        """Whether nothing more may be done: the task met a `Stop`, or another worker has finished it."""
        return bool(self.task["stop"] or self.task["finished_elsewhere"])

    def stop(self, stop: Stop) -> None:
        self.task["stop"] = (stop.status, stop.shortfall)

    def give_up(self, how: Literal["needs_input", "not_done"], message: str) -> None:
        """The asker gives up, and has told the user why in `message`. It can lower the status, and never raise it."""
        reason = f"{'The user must answer' if how == 'needs_input' else 'The job was not done'}: {message[:500]}"
        self.stop(Stop(how, "", reason, "needs_input" if how == "needs_input" else "failed"))

    def add_gap(self, shortfall: Shortfall) -> None:
        transitions.add_gap(self.ledger, shortfall)

    def abandon_steps(self, why: str = "The task ended before it was sent.", cause: Cause = "task_ended") -> None:
        """Close every step that is not closed. A write that the journal has keeps the outcome that it has there."""
        if steps := self.ledger.unclosed():
            with suppress(Exception):  # the store's failure may be why they are abandoned
                recovery.settle_from_journal(self.ledger, self.worker, self.ledger.requests.values())
        for step in steps:
            self.refuse(step, "blocked", why, cause)
            transitions.close(step)

    def ending(self) -> Ending:
        """How the task would end now. Asking changes nothing."""
        return ending_of(self.ledger, self.plans, self.task)

    def finish(self) -> Ending:
        """Close whatever is still open, and say how the task went."""
        self.task["finished"] = True
        self.abandon_steps()
        with suppress(Exception):  # the store's failure may be why the task is ending
            self._recover()
        return self.ending()

    def reopen(self) -> None:
        """Undo `finish`, since more is asked. The outcome that we stored would otherwise pass for another worker's."""
        self.task["finished"] = False
        self.task.pop("cut_short", None)
        if self.task["wrote"] and not self.is_stopped:
            self.worker.withdraw_outcome()

    def was_reopened(self) -> bool:
        """Whether the store knows that the task went on after it had finished."""
        return self.task["finished"] and self.task["wrote"] and self.worker.is_outcome_withdrawn()

    def output(self) -> Json:
        """The public record of the task so far."""
        return {**self.plans.output(), "skill_calls": self.ledger.calls(), "skill_steps": self.ledger.asked()}

    def store_outcome(self, output: Json) -> None:
        """After `finish`: keep the driver's output and ours for other workers, if the task wrote."""
        completed = output["skill_status"] == "completed"
        if made := {
            request.key for request in self.ledger.requests.values() if request.key and request.outcome == "ok"
        }:
            with suppress(Exception):  # without it the task is only carried needlessly
                self.worker.note_end(made, completed=completed)
        if self.task["wrote"]:
            with suppress(Exception):  # without it they go on from the journal, which is as safe
                outcome = recovery.pack_outcome(self.records, self.output() | output)
                self.worker.store_outcome(outcome, completed=completed)
        elif "now" in self.task and completed:
            self.worker.notes.remember("now", None)  # a task that only read is run anew

    def finish_as_stored(self) -> Json | None:
        """In place of `finish`: the output that another worker stored, if one has finished this task."""
        stored = self.worker.outcome() if self.task["finished_elsewhere"] else None
        self.task["finished"] |= stored is not None
        return recovery.unpack_outcome(self.records, stored) if stored else None


def _trace_meta(task: Task, services: Services, name: str, arguments: Json, send: Callable[[], Reply]) -> Reply:
    task["requests"] += 1
    return services.trace(name, arguments, send, _describe_meta)


def _describe_meta(reply: Reply) -> Json:
    """A meta tool's reply without its schemas, which are bulky, and its profiles, which are personal."""
    data = reply.data if isinstance(reply.data, dict) else {}
    if isinstance(data.get("results"), list):
        return {"results": data["results"]}
    if isinstance(data.get("results"), dict):
        return {"statuses": {name: r.get("status") for name, r in data["results"].items() if isinstance(r, dict)}}
    return {"loaded": list(data["tool_schemas"] or ())} if "tool_schemas" in data else data
