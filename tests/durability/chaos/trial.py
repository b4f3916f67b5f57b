"""One seeded task under faults, and its judges. They go by the fake's requests and state, never by the journal."""

import asyncio
import random
from collections import Counter

from langgraph.checkpoint.memory import InMemorySaver
from langgraph.store.memory import InMemoryStore
from langgraph.types import Command

from langchain_composio_skills import Limits, compat, create_skill_agent
from langchain_composio_skills.testing import FakeComposio, ScriptedModel
from langchain_composio_skills.testing.faults import SHAPES

from ..jobs import CONFIG, CONTEXT, USER
from .actors import CarelessModel, ModelDown, Person
from .jobs import APPEND, ARCHIVE, BUGS, EFFECTS, INBOX, KINDS, USE_CASES, held, whole_lists

_TOOLKITS = ("slack", "gmail", "github", "googlesheets")
_META = ("COMPOSIO_SEARCH_TOOLS", "COMPOSIO_GET_TOOL_SCHEMAS", "COMPOSIO_MANAGE_CONNECTIONS")
_ROUTES = ("sessions", "toolkits", "tags")
_WIRE = ("drop", "timeout", "crash", "malformed", 429, 500, 502, 503)
_APP = (*_WIRE, "refuse", "disconnect", "disconnect", "input_required", "input_required", "response_blocked")
SERVICE_FAULTS = ("stall", "too_large", "fatal_error", "quota", "refuse", "half", "approval", "expired", "revoked")
_BATCHES = {ARCHIVE: "messageIds", APPEND: "values"}
_NOT_A_PAGE = ({"messages": "none", "issues": "none"}, {"body": "<html>Down for maintenance</html>"})
_NONSENSE = (*_NOT_A_PAGE, {}, {"results": None}, {"results": [None], "tool_schemas": []})
_MOST_PAUSES = 60


class Trial:
    def __init__(self, seed):
        self.seed, self.rng = seed, random.Random(seed)
        rng = self.rng
        self.kind = rng.choice(list(KINDS))
        turns = KINDS[self.kind](rng)
        tools = list(dict.fromkeys(job.tool for turn in turns for job in turn))
        self.fake = FakeComposio(
            connected=[toolkit for toolkit in _TOOLKITS if rng.random() < 0.93],
            emails=rng.choice([7, 500, 1_100]) if INBOX in tools else 0,
            issues=rng.choice([12, 300, 640]) if BUGS in tools else 0,
        )
        self.client = self.fake.client(max_retries=0)
        self.fake.add_skill(USE_CASES[BUGS], tools=[BUGS])
        self.faults = [self._add_fault(tools) for _ in range(rng.choice([0, 1, 1, 2, 3, 4]))]
        self._halved = []
        compat.http_client_of(self.client).event_hooks["response"].append(self._note_half)
        self.model, self.person = CarelessModel(rng, turns, self._disturb), Person(rng, self.fake)
        self.policy = rng.choice(["ask"] * 4 + ["allow"] * 3 + ["by call"] * 2 + ["deny"])
        self.interactive, self.asynchronous = rng.random() < 0.9, rng.random() < 0.5
        self.output, self.error, self.unapproved, self._judged = None, None, [], 0

    def _add_fault(self, tools):
        rng = self.rng
        if rng.random() < 0.45:
            return self._add_service_fault(rng.choice(tools))
        target = rng.choice(tools) if rng.random() < 0.7 else rng.choice(_META + _ROUTES)
        fault = rng.choice(_APP if target in tools else _WIRE)
        details = {"retry_after": 0} if isinstance(fault, int) else {}
        # No client could see through a write that answers "fine" and never ran, or a list that answers "empty".
        if target in (*_META, INBOX, BUGS) and rng.random() < 0.2:
            fault, details = "reply", {"data": rng.choice(_NONSENSE if target in _META else _NOT_A_PAGE)}
        times, after = rng.choice([1, 1, 1, 2, 5]), rng.choice([0, 0, 1, 2]) if target in tools else 0
        self.fake.fail(target, fault, times=times, after=after, **details)
        return target, fault, times, after, details

    def _add_service_fault(self, target):
        rng = self.rng
        fault = rng.choice([fault for fault in SERVICE_FAULTS if fault != "half"])
        fault = "half" if target in _BATCHES and rng.random() < 0.5 else fault
        times, after, details = 1 if fault in ("quota", "stall") else rng.choice([1, 1, 2]), rng.choice([0, 0, 1]), {}
        if fault == "refuse":
            details = {"shape": rng.choice(list(SHAPES))}
        elif fault == "too_large" and target in (INBOX, BUGS):
            times, details = None, {"over": rng.choice([30, 70])}
        self.fake.fail(target, fault, times=times, after=after, **details)
        return target, fault, times, after, details

    def _note_half(self, response):
        if b"numErrors" in response.read():
            self._halved.append(self.writes[-1])

    def _effects(self, request):
        """What a request that ran brought about."""
        arguments = dict(request.arguments)
        if any(request is each for each in self._halved):
            items = arguments[_BATCHES[request.target]]
            arguments[_BATCHES[request.target]] = items[: len(items) // 2]
        return EFFECTS[request.target](arguments)

    def _disturb(self):
        roll = self.rng.random()
        if roll < 0.03:
            self.fake.delete_sessions()
        elif roll < 0.06:
            self.fake.disconnect(USER, self.rng.choice(_TOOLKITS))

    def verdict(self, tool, arguments):
        if self.policy != "by call":
            return self.policy
        effect = EFFECTS[tool](arguments)[0]
        return random.Random(f"{self.seed} {effect}").choice(["allow"] * 4 + ["ask"] * 5 + ["deny"])

    def run(self, **options):
        by_call = self.policy == "by call"
        defaults = {
            "composio": self.client,
            "writes": (lambda call: self.verdict(call["tool"], call["arguments"])) if by_call else self.policy,
            "interactive": self.interactive,
            "checkpointer": InMemorySaver(),
            "store": InMemoryStore(),
            "limits": Limits(request_seconds=3) if any(fault[1] == "stall" for fault in self.faults) else Limits(),
        }
        graph = create_skill_agent(ScriptedModel(self.model), **defaults | options)
        given = {"messages": [("user", "See to the invoice")]}
        for _ in range(_MOST_PAUSES):
            try:
                if self.asynchronous:
                    output = asyncio.run(graph.ainvoke(given, CONFIG, context=CONTEXT))
                else:
                    output = graph.invoke(given, CONFIG, context=CONTEXT)
            except Exception as error:
                self.error = error
                break
            finally:
                self._judge_approvals()
            if "__interrupt__" not in output:
                self.output = output
                break
            self._disturb()
            (pause,) = output["__interrupt__"]
            given = Command(resume={pause.id: self.person.answer(pause.value)})
        self.fake.release()
        return self

    @property
    def writes(self):
        return [request for request in self.fake.requests if request.target in EFFECTS]

    def _judge_approvals(self):
        """Called before each answer, so that a later approval cannot excuse an earlier send."""
        for request in self.writes[self._judged :]:
            verdict = self.verdict(request.target, request.arguments)
            if verdict == "deny" or (verdict == "ask" and not self.person.allows(request.target, request.arguments)):
                self.unapproved.append(request.target)
        self._judged = len(self.writes)

    def violations(self):
        """By rule, the evidence that it was broken."""
        apps = self.fake.apps(USER)
        effects = Counter(effect for request in self.writes if request.ran for effect in self._effects(request))
        assert set(effects) == set(held(apps))
        found = {
            "duplicate write": [effect for effect, times in effects.items() if times > 1 + self.person.resends[effect]],
            "unapproved write": self.unapproved,
            "exception after a write": [repr(self.error)] if self.error and self.writes else [],
            "exception not the model's": [repr(self.error)] if not isinstance(self.error, ModelDown | None) else [],
            "endless pauses": [dict(self.person.asked)] if not (self.output or self.error) else [],
        }
        if self.output:
            found["write missing from the record"] = sorted(set(effects) - self._recorded())
            found["list falsely complete"] = [tool for tool, is_whole in self._complete_lists() if not is_whole]
            found["false completed"] = self._undone(effects) if self.output["skill_status"] == "completed" else []
        return {rule: evidence[:3] for rule, evidence in found.items() if evidence}

    def _recorded(self):
        calls = [c for c in self.output["skill_calls"] if c["tool"] in EFFECTS and c["outcome"] in ("ok", "unknown")]
        return {effect for call in calls for effect in EFFECTS[call["tool"]](call["arguments"])}

    def _complete_lists(self):
        lists = whole_lists(self.fake.apps(USER))
        for result in self.output.get("skill_results", {}).values():
            if result["tool"] in lists and result.get("complete"):
                key, whole = lists[result["tool"]]
                yield result["tool"], [item[key] for item in result["items"]] == whole

    def _undone(self, effects):
        """What the model set about and did not get. What it never tried, nothing but the model could know of."""
        wanted = [effect for job in self.model.tried for effect in job.wants(self.fake.apps(USER))]
        read = {tool for tool, is_whole in self._complete_lists() if is_whole}
        unread = [job.tool for job in self.model.tried if job.arguments.get("fetch") == "all" and job.tool not in read]
        return [*(effect for effect in wanted if effect not in effects), *unread]

    def tally(self):
        return Counter(
            {
                f"kind: {self.kind}": 1,
                f"ended: {self.output['skill_status'] if self.output else 'raised'}": 1,
                "async": self.asynchronous,
                "write requests": len(self.writes),
                "write requests that ran": sum(request.ran for request in self.writes),
                "answered resend": bool(self.person.resends),
                "lists called complete": len(list(self._complete_lists())) if self.output else 0,
                "replaced a call": any("replaces" in step for step in (self.output or {}).get("skill_steps", ())),
                **{f"fault: {fault}": 1 for _, fault, *_ in self.faults},
                **{f"asked: {kind}": times for kind, times in self.person.asked.items()},
            }
        )
