"""What a driver calls. It hands steps to `submit`, and does what `next` says until nothing is left."""

from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import partial
from itertools import islice, takewhile
from typing import Literal, cast

from langchain_composio_skills.engine import outcome, recovery, rows, tables
from langchain_composio_skills.engine.catalog import Catalog
from langchain_composio_skills.engine.connections import Connections
from langchain_composio_skills.engine.describe import describe
from langchain_composio_skills.engine.ending import Ending, ending_of, made_requests
from langchain_composio_skills.engine.files import Files
from langchain_composio_skills.engine.gate import Gate
from langchain_composio_skills.engine.ledger import Asked, Cause, Request, Step, is_bulk, is_local, name_of
from langchain_composio_skills.engine.local import LocalSteps, local_shortfalls
from langchain_composio_skills.engine.lookups import Lookups
from langchain_composio_skills.engine.plans import Plans
from langchain_composio_skills.engine.prepare import prepare
from langchain_composio_skills.engine.questions import Question, next_question
from langchain_composio_skills.engine.records import Records, new_id
from langchain_composio_skills.engine.sender import Sender
from langchain_composio_skills.engine.services import Clock, Rules, Services
from langchain_composio_skills.engine.shortfalls import Shortfall, Stop
from langchain_composio_skills.engine.status import Assessment, assess
from langchain_composio_skills.engine.transport import Transport
from langchain_composio_skills.errors import SetupError
from langchain_composio_skills.files.folder import Folder
from langchain_composio_skills.gateway import MetaTools, Reply, UserClient
from langchain_composio_skills.results import Result
from langchain_composio_skills.schemas import is_read
from langchain_composio_skills.skills import ToolInfo
from langchain_composio_skills.text import Json, digest
from langchain_composio_skills.threads import AT_ONCE
from langchain_composio_skills.writes.policy import Verdict, WriteCall, verdict_on
from langchain_composio_skills.writes.worker import Worker

Next = Literal["connect", "load", "ask", "send", "page"]
_WRITES_AT_ONCE = 16
"""With `any_order`. It is also the most that a crash can leave in doubt."""


class Engine:
    """One task, while a driver has its records in hand. It changes them in place, and the driver saves them."""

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
        )
        self.meta = MetaTools(client, self.task["workflow_id"], self._trace_meta)
        self.folder = Folder(rules.folder_of(client.user_id), rules.limits.file_bytes) if rules.folder_of else None
        self.catalog = Catalog(records.thread, rules, self.meta, self.folder)
        files = Files(self.folder, self.catalog, client, worker.journal, self.task)
        self._local = LocalSteps(records, rules, services, self.clock, files, self.select)
        self.plans = Plans(self.task, self.catalog, self.ledger, services)
        self.connections = Connections(self.catalog.toolkits, self.meta)
        transport = Transport(self.task, rules, services, client, worker, files)
        self._lookups = Lookups(self.ledger, self.catalog, transport, services)
        self._sender = Sender(records, self.catalog, self.plans, transport, self.clock, worker.seen)
        self._gate = Gate(self.ledger, worker, self.plans, self._judge, services.can_ask)

    # Steps in

    def begin(self, own_tools: list[ToolInfo]) -> None:
        """Make a thread ready for a new task: drop what is too old, and bind the tools that the program names."""
        self.results.trim(self.rules.limits)
        self.catalog.trim()
        self.catalog.add_custom(own_tools)
        self.catalog.bound[:0] = [tool.slug for tool in own_tools]
        self.load_named(self.rules.pinned)

    def begin_turn(self) -> None:
        """The steps that follow are asked together, by someone who has seen what came of the earlier ones."""
        self.task["turn"] += 1
        if self.task["wrote"]:  # a second worker that loaded this task half-way waits for the first, and its outcome
            self.take_lease()
        self.recover()

    def submit(self, asked: Asked, reference: str | None = None, *, fault: str | None = None) -> Step:
        """Queue a step. With a `fault`, such as broken arguments, it goes on the record as invalid instead."""
        if is_local(asked):
            step = self.ledger.update_step(self._add_step(asked, reference), write=False)
            if fault:
                self._local.close(step, fault)
            return step
        slug = self.catalog.find(asked["tool"])
        step = self._add_step({"arguments": {}, **asked, "tool": slug or asked["tool"]}, reference)
        if slug is None:
            checked = {name: digest(value) for name, value in step["arguments"].items()}
            self.ledger.update_step(step, write=not is_read(step["tool"]), checked=checked)
            self.ledger.refuse(step, "invalid", f"There is no tool {step['tool']}.", "no_such_tool")
        elif fault:
            self.ledger.update_step(step, write=not self.catalog.reads(slug))
            self.ledger.refuse(step, "invalid", fault)
        elif slug not in self.catalog.bound:
            self.task["to_load"].append(slug)
        return step

    def query(self, asked: Asked, reference: str | None = None) -> Step:
        """Run SQL over the results, and keep its rows as a new one. Raises `ResultError`."""
        items, source = self.select(cast("Step", asked))
        step = self.ledger.update_step(self._add_step(asked, reference), **source, write=False, closed=True)
        stop = source["source_stop"]
        result = Result(tool="query_results", data=None, items=items, pages=1, complete=stop is None, stop_reason=stop)
        self.results.keep(step["id"], result, {"sql": asked["sql"]})
        return step

    def select(self, step: Step) -> tuple[list[Json], Step]:
        return rows.select(step, self.results, self.ledger, self.rules.limits, self.clock.left())

    def _add_step(self, asked: Asked, reference: str | None) -> Step:
        known = {"turn": self.task["turn"], **({"reference": reference} if reference else {})}
        return self.ledger.update_step(Step(id=new_id(self.records.thread)), **asked, **known)

    # What comes next

    def next(self) -> Next | None:
        """Take every step as far as it goes with no request, and say what it then takes. None: all are closed."""
        self._close_finished()
        if self.ledger.open_steps() and self.unconnected():
            return "connect"
        if self.task["to_load"]:
            return "load"
        self.prepare()
        for step in self.ledger.open_steps():
            self._admit(step)
        self._close_finished()
        if not (steps := self.ledger.open_steps()):
            return self.next() if self.rules.more_steps(self) else None
        if any(step.get("question") for step in steps):
            return "ask"
        return "send" if is_local(steps[0]) or self._batch(steps, further_pages=False) else "page"

    def is_sending(self) -> bool:
        """Whether there are requests that need only more time to be sent."""
        return not self.unconnected() and bool(self._batch(self.ledger.open_steps(), further_pages=False))

    def prepare(self) -> None:
        """Steps that come after a judging or a save wait for it, since they may use its table or its file."""
        for step in takewhile(lambda step: not is_local(step), self.ledger.open_steps()):
            if "write" not in step:
                prepare(step, self.ledger, self.catalog, self.rules, self.select)

    def unconnected(self) -> list[str]:
        """Toolkits that the open steps, or a plan that is about to start, need and are not known to have."""
        names = self.task["to_connect"] + [self.catalog.toolkit_of(name_of(s)) for s in self.ledger.open_steps()]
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
        for step in self.ledger.open_steps():
            if step.get("tool") in faults:
                self.ledger.update_step(step, write=not is_read(step["tool"]))
                self.ledger.refuse(step, "invalid", f"{step['tool']} {faults[step['tool']]}.", "no_such_tool")
        self._close_finished()
        self.plans.reject_unusable(faults)
        return faults

    def load_named(self, slugs: Sequence[str]) -> None:
        """Bind tools that the program named. One that does not exist is the program's mistake."""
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
        return next_question(self.ledger, self.results, self.catalog, self._gate)

    def send(self, *, further_pages: bool = False) -> None:
        """Send what is ready: neighbouring reads together, and writes one by one in the order asked.

        Returns when something else must happen first, or when it is time for the driver to save. With `further_pages`
        it follows lists that have begun.
        """
        announced = set()
        while not self.unconnected():
            steps = self.ledger.open_steps()
            if steps and is_local(steps[0]) and not further_pages:
                self.clock.check_limits()
                self._local.work(steps[0])
                return
            if steps and steps[0].get("write"):
                self._admit(steps[0])
            if self._close_finished():
                continue
            if not (batch := self._batch(steps, further_pages=further_pages)):
                return
            if not further_pages:
                self.clock.check_limits()
                for step in (self.ledger.steps[request["step"]] for request in batch):
                    if step["id"] not in announced:
                        announced.add(step["id"])
                        self._announce(step)
            try:
                self._sender.send(batch)
            finally:
                self._close_finished()
            if further_pages or self.clock.is_time_to_save():
                return

    def _batch(self, steps: list[Step], *, further_pages: bool) -> list[Request]:
        """The requests to send next, all at once."""
        if steps and steps[0].get("write"):
            ready = steps[:1] if steps[0].get("admitted") and not steps[0].get("question") else []
        else:
            calls = takewhile(lambda step: not is_local(step), steps)
            ready = list(takewhile(lambda step: step.get("write") is False and not step.get("question"), calls))
        requests = (request for step in ready for request in self.ledger.requests_of(step))
        waiting = (
            r for r in requests if (r.get("progress") and "outcome" in r if further_pages else "outcome" not in r)
        )
        if ready and ready[0]["write"]:
            return list(islice(waiting, _WRITES_AT_ONCE if ready[0].get("any_order") else 1))
        return list(islice(waiting, AT_ONCE))

    def _announce(self, step: Step) -> None:
        shown: Json = {"arguments": step["arguments"] if is_bulk(step) else self.ledger.unsent(step)[0]["arguments"]}
        shown |= {"requests": len(self.ledger.unsent(step))} if step["write"] or is_bulk(step) else {}
        self.services.emit("call_started", id=step["id"], tool=step["tool"], **shown)

    def _close_finished(self) -> bool:
        """Close the steps that have nothing left to send, and say whether there were any."""
        prepared = (step for step in self.ledger.open_steps() if "write" in step and not is_local(step))
        finished = [
            step
            for step in prepared
            if all("outcome" in each and not each.get("progress") for each in reversed(self.ledger.requests_of(step)))
        ]
        for step in finished:
            self.ledger.update_step(step, closed=True, question=None)
            self.services.emit("call_finished", **tables.close(step, self.records))
        return bool(finished)

    # Writes

    def take_lease(self) -> None:
        """Become the task's one worker. Others may have written while we were not, so writes pass the gate again."""
        if self.worker.has_lease:
            return
        if not self.worker.take_lease(self.services.caller.sleep, self.clock.left):
            raise Stop("limit", "Another worker was busy with this task for as long as we could wait.")
        self.recover()
        ours = {
            request.get("key")
            for request in self.ledger.requests.values()
            if "origin" not in self.ledger.steps[request["step"]]
        }
        for step in self.ledger.open_steps() if self.worker.journal.entries().keys() - ours else ():
            self.ledger.update_step(step, admitted=False)

    def recover(self) -> None:
        # The journal holds a reply as the app gave it, which the program's hooks may be there to redact.
        recovery.recover(self.records, self.worker, self.plans, keep_replies=not self.services.has_hooks)

    def _admit(self, step: Step) -> None:
        if (
            not step.get("write")
            or step.get("question")
            or all("outcome" in r for r in reversed(self.ledger.requests_of(step)))
        ):
            return
        self.take_lease()
        if not step.get("admitted") or self.rules.writes == "preview":  # even one that an earlier run admitted
            self._gate.admit(step)
        if (question := step.get("question")) and question["type"] == "approval":
            requests = [self.ledger.requests[id_]["arguments"] for id_ in question["requests"]]
            self.ledger.update_step(
                step, question=question | describe(step, requests, self.results, partial(self._lookups.look_up, step))
            )

    def _judge(self, step: Step, requests: list[Json]) -> Verdict:
        who, account = self.records.thread["owner"], step.get("account")
        calls = [WriteCall(tool=step["tool"], arguments=each, account=account, user_id=who) for each in requests]
        return verdict_on(self.rules.writes, calls, self.services.caller)

    # The end

    def stop(self, stop: Stop) -> None:
        self.task["stop"] = (stop.status, stop.shortfall)

    def end(self, how: Literal["needs_input", "not_done"], message: str) -> None:
        """The asker gives up, and has told the user why in `message`. It can lower the status, and never raise it."""
        reason = f"{'The user must answer' if how == 'needs_input' else 'The job was not done'}: {message[:500]}"
        why = Shortfall(kind=how, tool=None, text="", reason=reason)
        self.task["stop"] = ("needs_input" if how == "needs_input" else "failed", why)

    def usage(self) -> dict[str, int]:
        """The engine's part of `skill_usage`. A driver adds its own model's."""
        nothing = dict.fromkeys(("model_calls", "input_tokens", "output_tokens"), 0)
        return {**nothing, **self.task["spent"], "requests": self.task["requests"]}

    def assess(self) -> Assessment:
        shortfalls, remarks = assess(self.ledger)
        shortfalls += local_shortfalls(self.ledger)
        return Assessment([*self.plans.shortfalls(worked=bool(made_requests(self.ledger))), *shortfalls], remarks)

    def needs_caveat(self) -> bool:
        return any(each["text"] for found in self.assess() for each in found)

    def give_up_open_steps(self, why: str = "The task ended before it was sent.", cause: Cause = "task_ended") -> None:
        if self.ledger.open_steps():
            with suppress(Exception):  # the store's failure may be why they are given up
                recovery.settle_from_journal(self.records, self.worker)
        for step in self.ledger.open_steps():
            if is_local(step):
                self._local.close(step, why)
                continue
            self.ledger.update_step(step, write=step.get("write", not is_read(step["tool"])), closed=True)
            self.ledger.refuse(step, "blocked", why, cause)

    def finish(self) -> Ending:
        """Close whatever is still open, and say how the task went."""
        self.task["finished"] = True
        self.give_up_open_steps()
        with suppress(Exception):  # the store's failure may be why the task is ending
            self.recover()
        return ending_of(self.ledger, self.assess(), self.task["stop"])

    def store_outcome(self, output: Json) -> None:
        """After `finish`: keep the driver's output and ours for other workers, if the task wrote."""
        if self.task["wrote"]:
            ours = {**self.plans.output(), "skill_calls": self.ledger.calls(), "skill_steps": self.ledger.asked()}
            with suppress(Exception):  # without it they go on from the journal, which is as safe
                self.worker.store_outcome(
                    outcome.pack(self.records, ours | output), completed=output["skill_status"] == "completed"
                )

    def finish_as_stored(self) -> Json | None:
        """In place of `finish`: the output that another worker stored, if one has finished this task."""
        stored = self.worker.outcome() if self.task["finished_elsewhere"] else None
        self.task["finished"] |= stored is not None
        return outcome.unpack(self.records, stored) if stored else None

    def _trace_meta(self, name: str, arguments: Json, send: Callable[[], Reply]) -> Reply:
        self.task["requests"] += 1
        return self.services.trace(name, arguments, send, _describe_meta)


def _describe_meta(reply: Reply) -> Json:
    """A meta tool's reply without its schemas, which are bulky, and its profiles, which are personal."""
    data = reply.data if isinstance(reply.data, dict) else {}
    if isinstance(data.get("results"), list):
        return {"results": data["results"]}
    if isinstance(data.get("results"), dict):
        return {"statuses": {name: r.get("status") for name, r in data["results"].items() if isinstance(r, dict)}}
    return {"loaded": list(data["tool_schemas"] or ())} if "tool_schemas" in data else data
